/* Takes a script through its statements, in order. */
#include "controlplane/sql/bind/walk.h"
#include "dataplane/clock.h"
#include "dataplane/log.h"

#define ZONE_KEY "table.local-time-zone"
#define DEAD_LETTER_KEY "table.exec.bad-rows.table"
#define SIZE_KEY "limits.script-size"

/* For an error that already says where. */
static _Noreturn void give_up(struct binder *binder)
{
    longjmp(*binder->escape, 1);
}

static const struct option_pair *setting_pair(const struct binder *binder, const char *key)
{
    struct options options = {binder->settings->count, binder->settings->pairs};
    return options_pair(options, SETTINGS, key);
}

void walk_follow_settings(struct walk *walk)
{
    struct binder *binder = &walk->binder;
    const struct settings *settings = binder->settings;
    walk->parser.depth_limit = binder->depth_limit =
        (uint32_t)settings_integer(settings, "limits.expression-depth");
    walk->parser.column_limit = binder->column_limit =
        (uint32_t)settings_integer(settings, "limits.columns");
    /* A low limit is for the text; it does not stop a short script from using views. */
    binder->size_limit_bytes = MAX(settings_integer(settings, SIZE_KEY),
                                   settings_integer(&(struct settings){0}, SIZE_KEY));

    if (!walk->wraps) {
        binder->context.wraps = walk->wraps = ARENA_NEW(binder->arena, bool, 1);
        binder->context.fixed_now_ms = walk->bound->fixed_now_ms =
            ARENA_NEW(binder->arena, int64_t, 1);
    }
    *walk->bound->fixed_now_ms =
        settings_integer(settings, "execution.runtime-mode") ? clock_wall_ms() : 0;
    *walk->wraps = settings_integer(settings, "table.exec.overflow") != 0;

    const char *zone_name = settings_text(settings, ZONE_KEY);
    if (walk->zone_name && strcmp(walk->zone_name, zone_name) == 0)
        return;
    walk->zone_name = arena_strdup(binder->arena, zone_name);
    binder->context.zone = zone_load(binder->arena, zone_name, binder->error);
    binder->catalog->version++;
    if (!error_is_set(binder->error))
        return;
    const struct option_pair *pair = setting_pair(binder, ZONE_KEY);
    error_prefix(binder->error, "%s: ", pair ? pair->where : binder->script->name);
    give_up(binder);
}

static void add_report(struct walk *walk, struct bound_report report)
{
    *ARENA_APPEND(walk->binder.arena, walk->bound->reports, walk->bound->report_count) = report;
}

static void apply_setting(struct walk *walk, const struct statement *statement)
{
    struct binder *binder = &walk->binder;
    const struct property *property = statement->properties.items;
    /* Each change looks through the settings so far, and may load a time zone. */
    binder_spend(binder, 1024 + binder->settings->count);
    if (property && property->value)
        flink_note_setting(binder->script, property);
    if (statement->kind == STATEMENT_RESET)
        settings_reset(binder->settings, property ? property->key : NULL, walk->settings_floor);
    else if (!property)
        add_report(walk, bind_show(binder, statement));
    else if (!settings_set(binder->settings, property->key, property->value,
                           binder_where(binder, property->span), binder->error))
        give_up(binder);
    walk_follow_settings(walk);
}

static void add_statement(struct walk *walk, bool is_explained, struct relation *query,
                          const struct catalog_table *sink, struct span span)
{
    struct binder *binder = &walk->binder;
    int64_t ttl_ms = settings_integer(binder->settings, "table.exec.state.ttl") / NS_PER_MS;
    struct bound_statement bound = {query, sink, span, binder->context.zone, ttl_ms};
    if (is_explained) {
        add_report(walk, (struct bound_report){
                             .explained = arena_copy(binder->arena, &bound, sizeof bound)});
        return;
    }
    turns_add(binder, &walk->turns, &bound, walk->open_set);
    *ARENA_APPEND(binder->arena, walk->bound->statements, walk->bound->statement_count) = bound;
}

static void insert(struct walk *walk, const struct statement *statement)
{
    struct binder *binder = &walk->binder;
    struct catalog_entry *sink = catalog_get_table(binder, statement->path);
    const struct catalog_table *table = table_use(binder, sink, statement->hints);
    struct query_result query = bind_query(binder, NULL, statement->query, QUERY_USE_STATEMENT);
    add_statement(walk, statement->is_explained,
                  bind_insert(binder, sink, statement, statement->columns, query), table,
                  path_span(statement->path));
    const struct bound_script *bound = walk->bound;
    if (statement->replace)
        bind_overwrite(binder, sink, statement,
                       statement->is_explained ? bound->reports[bound->report_count - 1].explained
                                               : &bound->statements[bound->statement_count - 1]);
}

static void create_table(struct walk *walk, const struct statement *statement)
{
    struct binder *binder = &walk->binder;
    struct catalog_entry *entry = catalog_prepare(binder, statement);
    if (entry && !statement->query)
        table_create(binder, entry, statement, NULL);
    if (!statement->query)
        return;
    struct query_result query = bind_query(binder, NULL, statement->query, QUERY_USE_STATEMENT);
    query = result_with_unique_names(binder, query);
    if (entry)
        table_create(binder, entry, statement, &query);
    else
        entry = catalog_get_table(binder, statement->path);
    const struct catalog_table *table = table_use(binder, entry, (struct hint_list){0});
    struct names columns = {query.exprs.count, query.names};
    add_statement(walk, false, bind_insert(binder, entry, statement, columns, query), table,
                  path_span(statement->path));
}

static void show(struct walk *walk, const struct statement *statement)
{
    struct binder *binder = &walk->binder;
    struct query_result query = bind_query(binder, NULL, statement->query, QUERY_USE_STATEMENT);
    query = result_with_unique_names(binder, query);
    add_statement(walk, statement->is_explained, result_compute(binder, query).flow.relation, NULL,
                  statement->span);
}

static void check_statement_set(struct walk *walk, const struct statement *statement)
{
    struct binder *binder = &walk->binder;
    bool ends = statement->kind == STATEMENT_END_SET;
    if (walk->open_set.size && statement->kind == STATEMENT_NONE)
        binder_fail(binder, walk->open_set, "this statement set has no END");
    if (walk->open_set.size && !ends &&
        (statement->kind != STATEMENT_INSERT || statement->is_explained))
        binder_fail(binder, statement->span, "a statement set holds only INSERTs, up to its END");
    if (!walk->open_set.size && ends)
        binder_fail(binder, statement->span, "END has no statement set to end");
    if (ends || statement->kind == STATEMENT_BEGIN_SET)
        walk->open_set = ends ? (struct span){0} : statement->span;
}

void walk_apply(struct walk *walk, const struct statement *statement)
{
    walk->binder.span = statement->span;
    check_statement_set(walk, statement);
    switch (statement->kind) {
    case STATEMENT_NONE:
    case STATEMENT_BEGIN_SET:
    case STATEMENT_END_SET:
        break;
    case STATEMENT_SELECT:
        show(walk, statement);
        break;
    case STATEMENT_INSERT:
        insert(walk, statement);
        break;
    case STATEMENT_CREATE_TABLE:
        create_table(walk, statement);
        break;
    case STATEMENT_CREATE_FUNCTION:
        function_create(&walk->binder, statement);
        break;
    case STATEMENT_DROP_FUNCTION:
        function_drop(&walk->binder, statement);
        break;
    case STATEMENT_SHOW:
        add_report(walk, bind_show(&walk->binder, statement));
        break;
    case STATEMENT_FOR_JAVA:
        log_info("%s: %s has no effect in weir, which runs no Java",
                 binder_where(&walk->binder, statement->span), statement->symbol.text);
        break;
    case STATEMENT_ALTER_ADD:
    case STATEMENT_ALTER_MODIFY:
    case STATEMENT_ALTER_DROP:
    case STATEMENT_RENAME_COLUMN:
    case STATEMENT_ALTER_OPTIONS:
        table_alter(&walk->binder, statement);
        break;
    case STATEMENT_SET:
    case STATEMENT_RESET:
        apply_setting(walk, statement);
        break;
    default:
        catalog_apply(&walk->binder, statement);
    }
}

static const struct catalog_table *bind_dead_letters(struct binder *binder)
{
    const struct option_pair *pair = setting_pair(binder, DEAD_LETTER_KEY);
    if (!pair)
        return NULL;
    struct suggestion best = suggestion_for(pair->value);
    for (struct catalog_entry *entry = binder->catalog->entries; entry; entry = entry->next) {
        if (entry->query)
            continue;
        const char *full =
            arena_printf(binder->arena, "%s.%s", entry->location.database, entry->name);
        bool in_sight = location_equal(entry->location, binder->catalog->current);
        if (strcmp(full, pair->value) == 0 || (in_sight && strcmp(entry->name, pair->value) == 0))
            return table_use(binder, entry, (struct hint_list){0});
        suggestion_offer(&best, in_sight ? entry->name : full);
    }
    error_set(binder->error, "%s: '" DEAD_LETTER_KEY "' names '%s', but no such table is created",
              pair->where, pair->value);
    error_suggest(binder->error, &best);
    give_up(binder);
}

void walk_finish_job(struct walk *walk)
{
    turns_check_settings(&walk->binder, &walk->turns);
    walk->bound->dead_letters = bind_dead_letters(&walk->binder);
    turns_check_overwrites(&walk->binder, walk->bound);
}

static void walk_script(struct walk *walk)
{
    struct binder *binder = &walk->binder;
    binder->catalog = catalog_new(binder);
    walk_follow_settings(walk);
    struct statement statement;
    do {
        if (!parser_next_statement(&walk->parser, &statement, binder->error))
            give_up(binder);
        walk_apply(walk, &statement);
    } while (statement.kind != STATEMENT_NONE);
    walk_finish_job(walk);
    if (!walk->bound->statement_count && !walk->bound->report_count)
        error_set(binder->error, "%s: there is nothing to run; add an INSERT or a SELECT",
                  binder->script->name);
}

bool sql_bind(struct arena *arena, const struct script *script, struct settings *settings,
              struct bound_script *bound, struct error *error)
{
    int64_t limit_bytes = settings_integer(settings, SIZE_KEY);
    if (script->text.size > (size_t)limit_bytes)
        return error_set(error, "%s: the script is longer than %lld bytes; raise '" SIZE_KEY "'",
                         script->name, (long long)limit_bytes);
    *bound = (struct bound_script){script, script_index_build(arena, script)};
    jmp_buf escape;
    struct walk walk = {
        .binder =
            {arena, script, bound->index, settings, {arena}, .error = error, .escape = &escape},
        .parser = {arena},
        .bound = bound,
        .settings_floor = settings->count};
    if (!lexer_start(&walk.parser.lexer, script, error))
        return false;
    if (setjmp(escape) == 0)
        walk_script(&walk);
    return !error_is_set(error);
}
