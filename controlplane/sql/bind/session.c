#include "controlplane/sql/session.h"

#include "controlplane/sql/bind/walk.h"
#include "operators/text/utf8.h"

struct sql_session {
    struct walk walk;
    struct bound_script bound;
    struct script script;
    struct script *parts;
    struct bytes text;
    struct statement statement;
};

/* Runs a step of the binder. If that fails, it is put back as it was between statements. */
static bool attempt(struct sql_session *session, void (*step)(struct sql_session *),
                    struct error *error)
{
    struct binder *binder = &session->walk.binder;
    const struct location current = binder->catalog->current;
    const uint32_t setting_count = binder->settings->count;
    jmp_buf escape;
    binder->escape = &escape;
    binder->error = error;
    binder->spent_bytes = 0;
    if (setjmp(escape) == 0)
        step(session);
    binder->escape = NULL;
    if (!error_is_set(error))
        return true;
    binder->catalog->current = current;
    binder->settings->count = MIN(binder->settings->count, setting_count);
    binder->with = NULL;
    binder->depth = 0;
    return false;
}

/* This also moves the clock of batch mode on. */
static void follow_settings(struct sql_session *session)
{
    walk_follow_settings(&session->walk);
}

struct sql_session *sql_session_open(struct arena *arena, struct settings *settings,
                                     struct error *error)
{
    struct sql_session *session = ARENA_NEW(arena, struct sql_session, 1);
    session->script = (struct script){"weir sql", slice_of("")};
    session->bound = (struct bound_script){&session->script, .is_alone = true};
    session->walk = (struct walk){.binder = {arena, &session->script, NULL, settings, {arena}},
                                  .parser = {arena},
                                  .bound = &session->bound,
                                  .settings_floor = settings->count};
    session->walk.binder.catalog = catalog_new(&session->walk.binder);
    return attempt(session, follow_settings, error) ? session : NULL;
}

void sql_session_close(struct sql_session *session)
{
    if (session)
        bytes_free(&session->text);
}

bool sql_session_feed(struct sql_session *session, const char *name, uint32_t lines_before,
                      struct slice text, struct error *error)
{
    struct binder *binder = &session->walk.binder;
    struct parser *parser = &session->walk.parser;
    parser->ahead_count = 0;
    parser->lexer.at = parser->lexer.end;
    if (text.size > (size_t)settings_integer(binder->settings, "limits.script-size") ||
        text.size >= INT32_MAX - session->text.size)
        return error_set(error, "%s is longer than limits.script-size; raise that", name);
    size_t mark_size = byte_order_mark_size(text);
    text = arena_copy_slice(binder->arena,
                            (struct slice){text.data + mark_size, text.size - mark_size});
    struct script part = {arena_strdup(binder->arena, name), text,
                          .start = (uint32_t)session->text.size, .lines_before = lines_before};
    if (!lexer_start(&(struct lexer){0}, &part, error))
        return false;
    uint32_t count = session->script.part_count;
    *ARENA_APPEND(binder->arena, session->parts, count) = part;
    bytes_append(&session->text, text.data, text.size);
    bytes_append_char(&session->text, '\n');
    session->script =
        (struct script){part.name, bytes_slice(&session->text), count, session->parts};
    session->bound.index = binder->index = script_index_build(binder->arena, &session->script);
    parser->lexer = (struct lexer){&session->script, part.start, part.start + (uint32_t)text.size};
    return true;
}

static void bind_next(struct sql_session *session)
{
    struct walk *walk = &session->walk;
    walk_follow_settings(walk);
    if (!parser_next_statement(&walk->parser, &session->statement, walk->binder.error) ||
        session->statement.kind == STATEMENT_NONE)
        return;
    walk_apply(walk, &session->statement);
    if (!walk->open_set.size && (session->bound.statement_count || session->statement.is_explained))
        walk_finish_job(walk);
}

const struct bound_script *sql_session_next(struct sql_session *session, struct error *error)
{
    static const struct bound_script NOTHING;
    struct walk *walk = &session->walk;
    struct parser *parser = &walk->parser;
    if (!walk->open_set.size) {
        session->bound.statement_count = session->bound.report_count = 0;
        walk->turns = (struct turns){0};
    }
    uint32_t start = parser->ahead_count ? parser->ahead[0].span.start : parser->lexer.at;
    session->statement = (struct statement){0};
    if (!attempt(session, bind_next, error)) {
        parser_skip_statement(parser, start);
        return NULL;
    }
    if (session->statement.kind == STATEMENT_NONE)
        return NULL;
    return walk->open_set.size ? &NOTHING : &session->bound;
}

static void end_script(struct sql_session *session)
{
    walk_apply(&session->walk, &(struct statement){STATEMENT_NONE});
}

bool sql_session_check_end(struct sql_session *session, struct error *error)
{
    return attempt(session, end_script, error);
}

bool sql_session_is_in_set(const struct sql_session *session)
{
    return session->walk.open_set.size;
}

const char *sql_session_created_name(const struct sql_session *session)
{
    const struct statement *statement = &session->statement;
    bool creates = statement->kind == STATEMENT_CREATE_TABLE ||
                   statement->kind == STATEMENT_CREATE_VIEW ||
                   statement->kind == STATEMENT_CREATE_CATALOG;
    return creates ? statement->path.items[statement->path.count - 1].text : NULL;
}

void sql_session_each_name(struct sql_session *session,
                           void (*visit)(void *context, const char *name), void *context)
{
    const struct catalog *catalog = session->walk.binder.catalog;
    for (const struct catalog_entry *entry = catalog->entries; entry; entry = entry->next) {
        visit(context, entry->name);
        for (uint32_t c = 0; c < entry->clause.column_count; c++)
            visit(context, entry->clause.columns[c].name.text);
        for (uint32_t c = 0; c < entry->result.exprs.count; c++)
            visit(context, entry->result.names[c].text);
    }
    for (const struct function_entry *entry = catalog->functions; entry; entry = entry->next)
        visit(context, entry->plugin.name);
}

void sql_session_each_table(struct sql_session *session,
                            void (*visit)(void *context, const struct table_definition *table),
                            void *context)
{
    for (const struct catalog_entry *entry = session->walk.binder.catalog->entries; entry;
         entry = entry->next) {
        if (entry->table)
            visit(context, &entry->table->definition);
    }
}
