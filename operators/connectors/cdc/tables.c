/* The tables that are captured: what the catalog says of them, and their passes.
 *
 * A table's note is these fields, and is part of the stored format: its database, schema and name;
 * its identity and three editions; `definitions`, `layout` and `done_to`; and as numbers,
 * `passed_position` and `is_gone`. */
#include "dataplane/clock.h"
#include "dataplane/log.h"
#include "dataplane/memory.h"
#include "operators/connectors/cdc/capture.h"

#define START_OVER "start the job over with --fresh"

void table_send_note(struct capture *capture, struct captured *table, enum change_kind kind)
{
    const struct listed_table *listed = &table->listed;
    const char *database = capture->server->database;
    const char *texts[] = {database ? database : listed->schema,
                           database ? listed->schema : "",
                           listed->name,
                           listed->identity,
                           listed->edition,
                           listed->column_editions,
                           listed->storage};
    const struct bytes *parts[] = {&table->definitions, &table->layout, &table->done_to};
    struct bytes *note = &capture->note;
    note->size = 0;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        field_append(note, LAYOUT_BYTES, (struct value){.bytes = slice_of(texts[i])});
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        field_append(note, LAYOUT_BYTES, (struct value){.bytes = bytes_slice(parts[i])});
    field_append(note, LAYOUT_WORD, (struct value){.i64 = (int64_t)table->passed_position});
    field_append(note, LAYOUT_WORD, (struct value){.i64 = table->is_gone});
    source_send_change(capture->source, capture->split,
                       &(struct source_change){kind,
                                               table->index,
                                               capture->sent_serial,
                                               {table->swept_ms},
                                               .fields = bytes_slice(note)});
}

static struct captured *add_table(struct capture *capture)
{
    struct captured *table = NEW(struct captured, 1);
    table->index = capture->table_count;
    return *APPEND(capture->tables, capture->table_count) = table;
}

static void read_note(struct captured *table, const char *in)
{
    struct listed_table *listed = &table->listed;
    const char *database,
        **texts[] = {&database,        &listed->schema,          &listed->name,   &listed->identity,
                     &listed->edition, &listed->column_editions, &listed->storage};
    struct bytes *parts[] = {&table->definitions, &table->layout, &table->done_to};
    struct value value;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        in = field_read(in, LAYOUT_BYTES, &value);
        *texts[i] = arena_copy_slice(&table->arena, value.bytes).data;
    }
    listed->schema = *listed->schema ? listed->schema : database;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        in = field_read(in, LAYOUT_BYTES, &value);
        bytes_append(parts[i], value.bytes.data, value.bytes.size);
    }
    in = field_read(in, LAYOUT_WORD, &value);
    table->passed_position = (uint64_t)value.i64;
    field_read(in, LAYOUT_WORD, &value);
    table->is_gone = value.i64;
}

void tables_restore(struct capture *capture)
{
    for (struct kept_table kept;
         (kept = source_kept_table(capture->source, capture->table_count)).note.data;) {
        struct captured *table = add_table(capture);
        read_note(table, kept.note.data);
        table->pass = kept.pass;
        table->swept_ms = clock_wall_ms();
        table->pass_state = !kept.is_in_pass      ? PASS_NONE
                            : table->done_to.size ? PASS_SCANNING
                                                  : PASS_WAITING;
        if (table->is_gone && kept.is_in_pass)
            table_end_pass(capture, table);
    }
}

static void free_parts(struct captured *table)
{
    struct bytes *parts[] = {&table->definitions, &table->layout, &table->done_to,
                             &table->taken_to};
    for (size_t p = 0; p < COUNT_OF(parts); p++)
        bytes_free(parts[p]);
    arena_free(&table->arena);
}

void tables_free(struct capture *capture)
{
    for (uint32_t i = 0; i < capture->table_count; i++) {
        free_parts(capture->tables[i]);
        free(capture->tables[i]);
    }
    free(capture->tables);
}

struct captured *tables_find(const struct capture *capture, const char *identity)
{
    for (uint32_t i = 0; i < capture->table_count; i++) {
        struct captured *table = capture->tables[i];
        if (!table->is_gone && strcmp(table->listed.identity, identity) == 0)
            return table;
    }
    return NULL;
}

static void begin_pass(struct capture *capture, struct captured *table, enum change_kind kind)
{
    table->pass++;
    table->swept_ms = clock_wall_ms();
    table->pass_state = PASS_WAITING;
    table->done_to.size = 0;
    scanner_abandon(capture->scanner, table);
    table_send_note(capture, table, kind);
}

void table_begin_pass(struct capture *capture, struct captured *table, bool is_ahead)
{
    if (capture->config->mode > START_SNAPSHOT) {
        table_send_note(capture, table, CHANGE_NOTE);
        return;
    }
    if (is_ahead)
        table->passed_position = capture->listed_position;
    begin_pass(capture, table, CHANGE_BEGIN_PASS);
}

void tables_grant_pass(struct capture *capture)
{
    uint32_t index, pass;
    if (source_wants_pass(capture->source, &index, &pass) && capture->tables[index]->pass == pass &&
        !capture->tables[index]->pass_state)
        begin_pass(capture, capture->tables[index], CHANGE_REPEAT_PASS);
}

void table_end_pass(struct capture *capture, struct captured *table)
{
    table->pass_state = PASS_NONE;
    table->done_to.size = 0;
    table_send_note(capture, table, CHANGE_END_PASS);
    capture->owes_mark = true;
}

/* A pass that finds nothing. */
void table_truncate(struct capture *capture, struct captured *table, uint32_t place,
                    int64_t time_ms)
{
    begin_pass(capture, table, CHANGE_BEGIN_PASS);
    capture_count(capture, place);
    table->swept_ms = time_ms;
    table_end_pass(capture, table);
}

bool table_refuse_column(const struct captured *table, const char *column, const char *what,
                         struct error *error)
{
    return error_set(error,
                     "column '%s' of %s.%s, which the job reads, %s; declare the table as it is "
                     "now, and " START_OVER,
                     column, table->listed.schema, table->listed.name, what);
}

static const char *take_text(struct arena *arena, const char **in)
{
    struct value value;
    *in = field_read(*in, LAYOUT_BYTES, &value);
    return arena_copy_slice(arena, value.bytes).data;
}

static const struct jdbc_column *find_column(const struct jdbc_relation *relation, const char *name)
{
    for (uint32_t i = 0; i < relation->column_count; i++) {
        if (strcmp(relation->columns[i].name, name) == 0)
            return &relation->columns[i];
    }
    return NULL;
}

static bool check_definitions(struct capture *capture, const struct captured *table,
                              struct error *error)
{
    struct arena *arena = &capture->scratch;
    const struct bytes *saved = &table->definitions;
    for (const char *in = saved->data; saved->size && in < saved->data + saved->size;) {
        const char *name = take_text(arena, &in), *was = take_text(arena, &in);
        const struct jdbc_column *column = find_column(&table->relation, name);
        if (!column)
            return table_refuse_column(table, name, "has been dropped or renamed", error);
        if (!has_prefix(capture->class->define(arena, column), was))
            return table_refuse_column(table, name,
                                       arena_printf(arena,
                                                    "has been retyped or replaced, and is now %s",
                                                    column->full_type),
                                       error);
    }
    return true;
}

/* Rows would come under the old key and the new one. */
static bool check_key(struct capture *capture, const struct captured *table, struct error *error)
{
    if (!table->definitions.size)
        return true;
    const char *in = table->definitions.data, *end = in + table->definitions.size;
    uint32_t count = table->key_count + capture->config->columns.count, same = 0;
    for (; same < count && in < end &&
           strcmp(take_text(&capture->scratch, &in), captured_column(table, same)->name) == 0;
         same++)
        take_text(&capture->scratch, &in);
    return (same == count && in == end) ||
           error_set(error, "the key of %s has changed; " START_OVER, table->listed.quoted);
}

static void define_columns(struct capture *capture, struct captured *table)
{
    table->definitions.size = 0;
    for (uint32_t i = 0; i < table->key_count + capture->config->columns.count; i++) {
        const struct jdbc_column *column = captured_column(table, i);
        const char *texts[] = {column->name, capture->class->define(&capture->scratch, column)};
        for (size_t t = 0; t < COUNT_OF(texts); t++)
            field_append(&table->definitions, LAYOUT_BYTES,
                         (struct value){.bytes = slice_of(texts[t])});
    }
}

/* The database's own, or else the one that the job declares. */
static bool choose_key(struct capture *capture, struct captured *table, struct error *error)
{
    const struct table_definition *declared = capture->config->table;
    struct column_list key = jdbc_relation_key(&table->arena, &table->relation);
    table->key_has_index = key.count;
    table->key_count = key.count ? key.count : declared->primary_key.count;
    if (!table->key_count)
        return error_set(error,
                         "%s has no key, so its changes cannot be matched to its rows; run: ALTER "
                         "TABLE %s ADD PRIMARY KEY (...), "
                         "or declare columns that are unique as the job's PRIMARY KEY",
                         table->listed.quoted, table->listed.quoted);
    table->key = key.count ? ARENA_NEW(&table->arena, struct jdbc_column, key.count)
                           : jdbc_relation_pick(&table->arena, &table->relation, declared,
                                                declared->primary_key, error);
    for (uint32_t i = 0; i < key.count; i++)
        table->key[i] = table->relation.columns[key.indexes[i]];
    return table->key != NULL;
}

static void keep_listed(struct captured *table, struct listed_table listed)
{
    const char **texts[] = {&listed.identity,        &listed.schema, &listed.name,
                            &listed.quoted,          &listed.from,   &listed.edition,
                            &listed.column_editions, &listed.storage};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = arena_strdup(&table->arena, *texts[i]);
    listed.stamp = listed.stamp ? arena_strdup(&table->arena, listed.stamp) : NULL;
    table->listed = listed;
}

static struct slice edition_of(struct arena *arena, const struct captured *table,
                               const struct jdbc_column *column)
{
    const char *at =
        strstr(table->listed.column_editions, arena_printf(arena, " %s:", column->number));
    return at ? (struct slice){at, 1 + strcspn(at + 1, " ")} : (struct slice){0};
}

static bool has_changed_behind(struct capture *capture, const struct captured *was,
                               const struct captured *now)
{
    if (!was->definitions.size || capture->config->mode == START_SNAPSHOT)
        return false;
    bool is_altered = false;
    for (uint32_t i = 0; i < now->key_count + capture->config->columns.count; i++)
        is_altered |= !slice_equal(edition_of(&capture->scratch, was, captured_column(now, i)),
                                   edition_of(&capture->scratch, now, captured_column(now, i)));
    return strcmp(was->listed.edition, now->listed.edition) != 0 ||
           (is_altered && strcmp(was->listed.storage, now->listed.storage) != 0);
}

/* A failure leaves the table as it was. */
static bool describe(struct capture *capture, struct captured *table,
                     const struct listed_table *listed, bool *is_behind, struct error *error)
{
    const struct capture_config *config = capture->config;
    struct captured next = *table;
    next.arena = (struct arena){0};
    keep_listed(&next, *listed);
    bool ok =
        jdbc_relation_load(&capture->control, &next.arena, listed->quoted, &next.relation, error) &&
        check_definitions(capture, &next, error) && choose_key(capture, &next, error) &&
        (next.columns = jdbc_relation_pick(&next.arena, &next.relation, config->table,
                                           config->columns, error)) &&
        check_key(capture, &next, error);
    if ((*is_behind = ok && has_changed_behind(capture, table, &next)) &&
        config->mode != START_INITIAL)
        ok = error_set(error,
                       "%s has been rewritten or published anew, so the log lacks some of its "
                       "changes; " START_OVER,
                       listed->quoted);
    if (!ok || !capture->class->adopt(capture, &next, error)) {
        arena_free(&next.arena);
        return false;
    }
    arena_free(&table->arena);
    *table = next;
    define_columns(capture, table);
    return true;
}

static bool take_in(struct capture *capture, const struct listed_table *listed, struct error *error)
{
    struct captured *table = tables_find(capture, listed->identity), fresh = {capture->table_count};
    if (table && listed->stamp && table->listed.stamp &&
        strcmp(listed->stamp, table->listed.stamp) == 0)
        return true;
    bool is_new = !table, is_behind;
    if (!describe(capture, is_new ? &fresh : table, listed, &is_behind, error))
        return false;
    if (is_new)
        *(table = add_table(capture)) = fresh;
    if (is_behind)
        log_info("%s: %s has been rewritten or published anew, so it is read again",
                 capture->server->label, listed->quoted);
    if (is_new || is_behind)
        table_begin_pass(capture, table, true);
    else
        table_send_note(capture, table, CHANGE_NOTE);
    return true;
}

bool tables_list(struct capture *capture, bool prepares, struct listed_table **listed,
                 uint32_t *count, struct error *error)
{
    *listed = NULL;
    *count = 0;
    if (!capture->class->list(capture, prepares, listed, count, error))
        return false;
    const char *schema_option = capture->class->schema_option;
    return *count ||
           error_set(error,
                     "no table that the user may see matches '%s' = '%s' and 'table-name' = '%s'%s",
                     schema_option, capture_option(capture, schema_option),
                     capture_option(capture, "table-name"),
                     capture->table_count
                         ? " any more; create it again, and the job goes on with what it holds"
                         : "; each is a regular expression for a whole name, in its letter case");
}

bool tables_check(struct capture *capture, struct error *error)
{
    struct listed_table *listed;
    uint32_t count;
    bool ok = tables_list(capture, false, &listed, &count, error);
    for (uint32_t i = 0; ok && i < count; i++) {
        struct captured trial = {0};
        ok = describe(capture, &trial, &listed[i], &(bool){0}, error);
        free_parts(&trial);
    }
    return ok && tables_list(capture, true, &listed, &count, error);
}

static bool is_listed(const char *identity, const struct listed_table *listed, uint32_t count)
{
    while (count && strcmp(listed[count - 1].identity, identity) != 0)
        count--;
    return count != 0;
}

static bool let_go(struct capture *capture, struct captured *table, struct error *error)
{
    if (capture->class->check_gone && !capture->class->check_gone(capture, table, error))
        return false;
    log_warning("%s: %s.%s, or a partition of it, is gone, and so are its rows",
                capture->server->label, table->listed.schema, table->listed.name);
    table->is_gone = true;
    if (capture->config->mode != START_SNAPSHOT)
        begin_pass(capture, table, CHANGE_BEGIN_PASS);
    scanner_abandon(capture->scanner, table);
    table_end_pass(capture, table);
    return true;
}

/* Those that are gone come first, since another may have taken over their keys. One that cannot be
 * described may just have been dropped, so the next listing decides. */
bool tables_refresh(struct capture *capture, struct error *error)
{
    bool has_log = capture->config->mode != START_SNAPSHOT;
    const char *suspect = NULL;
    for (;;) {
        struct listed_table *listed;
        uint32_t count, taken = 0;
        if (!tables_list(capture, has_log, &listed, &count, error) ||
            (has_log && !capture->class->position_now(capture, &capture->listed_position, error)))
            return false;
        for (uint32_t i = 0; i < capture->table_count; i++) {
            struct captured *table = capture->tables[i];
            if (!table->is_gone && !is_listed(table->listed.identity, listed, count) &&
                (has_log || table->pass_state) && !let_go(capture, table, error))
                return false;
        }
        while (taken < count && take_in(capture, &listed[taken], error))
            taken++;
        if (taken == count || error->kind != ERROR_PERMANENT ||
            (suspect && is_listed(suspect, listed, count)))
            return taken == count;
        suspect = listed[taken].identity;
        error_clear(error);
    }
}
