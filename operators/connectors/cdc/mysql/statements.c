/* The statements that the binlog has as text. They were valid, so a few keywords tell what they do
 * to a table's rows and to the order of its columns. */
#include "dataplane/log.h"
#include "operators/connectors/cdc/mysql/binlog.h"
#include "operators/text/text.h"

#define NOT_COLUMNS "INDEX|KEY|CONSTRAINT|PRIMARY|UNIQUE|FOREIGN|FULLTEXT|SPATIAL|CHECK|PARTITION"
#define MODIFIERS "LOW_PRIORITY|HIGH_PRIORITY|DELAYED|IGNORE|QUICK|ONLINE|OFFLINE|INTO"

struct token {
    const char *text; /* empty at the end, and for a string */
    bool is_quoted, is_end;
};

struct statement {
    struct capture *capture;
    const char *database;
    struct slice rest;
    struct token token, next;
    struct error *error;
};

/* What ALTER TABLE has done. */
struct alteration {
    struct captured *table;
    const char **names;
    uint32_t count;
    bool changes_rows, renames_table;
};

static bool is_word_byte(char c)
{
    return is_letter(c) || is_digit(c) || c == '_' || c == '$' || c & 0x80;
}

/* The server runs what is in a comment that starts with an exclamation mark. */
static void skip_blanks(struct slice *text)
{
    for (;;) {
        *text = text_trim(*text);
        const char *end = NULL;
        if (text_take(text, "/*!") || text_take(text, "/*M!"))
            text_take_digits(text);
        else if (text_take(text, "/*"))
            end = "*/";
        else if (text_take(text, "#") || (text_starts_with(*text, "--") &&
                                          (text->size == 2 || (uint8_t)text->data[2] <= ' ')))
            end = "\n";
        else if (!text_take(text, "*/"))
            return;
        size_t at = end ? text_find(*text, slice_of(end), 0) : 0;
        *text = text_after(*text, at == TEXT_NOT_FOUND ? text->size : at + (end ? strlen(end) : 0));
    }
}

static struct token take_token(struct arena *arena, struct slice *text)
{
    skip_blanks(text);
    if (!text->size)
        return (struct token){"", .is_end = true};
    char quote = *text->data;
    size_t size = 1;
    if (quote != '`' && quote != '"' && quote != '\'') {
        while (is_word_byte(quote) && size < text->size && is_word_byte(text->data[size]))
            size++;
        *text = text_after(*text, size);
        return (struct token){
            arena_copy_slice(arena, (struct slice){text->data - size, size}).data};
    }
    struct bytes name = {0};
    for (; size < text->size &&
           (text->data[size] != quote || (++size < text->size && text->data[size] == quote));
         size++) {
        size += quote != '`' && text->data[size] == '\\' && size + 1 < text->size;
        if (quote != '\'')
            bytes_append_char(&name, text->data[size]);
    }
    *text = text_after(*text, size);
    return (struct token){arena_take(arena, &name).data, true};
}

static const char *advance(struct statement *self)
{
    const char *text = self->token.text;
    self->token = self->next;
    self->next = take_token(&self->capture->scratch, &self->rest);
    return text;
}

static bool is_one_of(struct token token, const char *words)
{
    return !token.is_quoted && !token.is_end && text_is_one_of(slice_of(token.text), words);
}

static bool accept(struct statement *self, const char *words)
{
    return is_one_of(self->token, words) && advance(self);
}

static void skip(struct statement *self, const char *words)
{
    while (accept(self, words))
        continue;
}

static void skip_condition(struct statement *self)
{
    if (accept(self, "IF"))
        skip(self, "NOT|EXISTS");
}

/* Takes a name. Returns whether it matches, and sets `table` if that is captured. */
static bool take_table(struct statement *self, struct captured **table)
{
    const char *database = self->database, *name = advance(self);
    if (accept(self, ".")) {
        database = name;
        name = advance(self);
    }
    bool matches = capture_matches(self->capture, database, name);
    *table = matches ? binlog_find_table(self->capture, database, name) : NULL;
    return matches;
}

static bool is_passed(const struct statement *self, const struct captured *table)
{
    return ((struct binlog *)self->capture->log)->at.position <= table->passed_position;
}

/* Without a snapshot, nothing can tell which rows there are now. */
static bool read_again(struct statement *self, struct captured *table, bool has_other_columns)
{
    struct capture *capture = self->capture;
    if (capture->config->mode != START_INITIAL)
        return error_set(self->error,
                         "a statement may have changed rows of %s that the log leaves "
                         "out; read it with its snapshot, or from a later start, "
                         "and start the job over with --fresh",
                         table->listed.quoted);
    log_info(
        "%s: a statement may have changed rows of %s that the log leaves out, so it is read again",
        capture->server->label, table->listed.quoted);
    if (has_other_columns)
        return binlog_start_anew(capture, table, self->error);
    table_begin_pass(capture, table, false);
    return true;
}

/* For statements that create, drop or rename tables: each that they name may be another one now. */
static bool take_replaced(struct statement *self, bool only_first, bool replaces)
{
    do {
        struct captured *table;
        if (!take_table(self, &table))
            continue;
        if (!tables_refresh(self->capture, self->error) ||
            (table && replaces && !table->is_gone && !is_passed(self, table) &&
             !read_again(self, table, true)))
            return false;
    } while (!only_first && accept(self, ",|TO|AS"));
    return true;
}

static bool take_dropped_database(struct statement *self)
{
    struct capture *capture = self->capture;
    const char *database = advance(self);
    if (!capture_matches(capture, database, NULL) || !tables_refresh(capture, self->error))
        return !error_is_set(self->error);
    for (uint32_t i = 0; i < capture->table_count; i++) {
        struct captured *table = capture->tables[i];
        if (!table->is_gone && strcasecmp(table->listed.schema, database) == 0 &&
            !is_passed(self, table) && !read_again(self, table, true))
            return false;
    }
    return true;
}

static bool is_read(const struct statement *self, const struct captured *table, const char *name)
{
    for (uint32_t i = 0; i < table->key_count + self->capture->config->columns.count; i++) {
        if (strcasecmp(captured_column(table, i)->name, name) == 0)
            return true;
    }
    return false;
}

static uint32_t find_name(const struct alteration *done, const char *name)
{
    uint32_t at = 0;
    while (at < done->count && strcasecmp(done->names[at], name) != 0)
        at++;
    return at;
}

/* Returns where it was, or the end. */
static uint32_t remove_name(struct alteration *done, const char *name)
{
    uint32_t at = find_name(done, name);
    if (at < done->count)
        memmove(done->names + at, done->names + at + 1, (--done->count - at) * sizeof *done->names);
    return at;
}

/* Goes to the comma or the parenthesis that ends a clause. Returns where FIRST or AFTER puts its
 * column, or else `place`. */
static uint32_t finish_clause(struct statement *self, struct alteration *done, uint32_t place)
{
    for (int depth = 0; !self->token.is_end && (depth || !is_one_of(self->token, ",|)"));) {
        depth += is_one_of(self->token, "(") - is_one_of(self->token, ")");
        if (!depth && is_one_of(self->token, "FIRST"))
            place = 0;
        if (!depth && accept(self, "AFTER"))
            place = find_name(done, self->token.text) + 1;
        advance(self);
    }
    return MIN(place, done->count);
}

/* The layout may have a change already, so each is safe to repeat. */
static void place_column(struct statement *self, struct alteration *done, const char *old,
                         const char *new)
{
    uint32_t at = finish_clause(self, done,
                                remove_name(done, find_name(done, old) < done->count ? old : new));
    const char **names = ARENA_NEW(&self->capture->scratch, const char *, done->count + 1);
    for (uint32_t i = 0; i <= done->count; i++)
        names[i] = i == at ? new : done->names[i - (i > at)];
    done->names = names;
    done->count++;
}

static bool starts_column(struct statement *self)
{
    bool is_other =
        is_one_of(self->token, NOT_COLUMNS) || (is_one_of(self->token, "PERIOD|SYSTEM|VECTOR") &&
                                                is_one_of(self->next, "FOR|VERSIONING|INDEX|KEY"));
    accept(self, "COLUMN");
    skip_condition(self);
    return !is_other;
}

static void take_added(struct statement *self, struct alteration *done)
{
    bool is_list = accept(self, "(");
    do {
        bool is_column = !is_list || !is_one_of(self->token, NOT_COLUMNS);
        const char *name = advance(self);
        if (is_column && find_name(done, name) == done->count)
            place_column(self, done, name, name);
        finish_clause(self, done, 0);
    } while (is_list && accept(self, ","));
}

static bool take_clause(struct statement *self, struct alteration *done)
{
    struct token verb = self->token;
    const char *old = NULL, *new = NULL;
    advance(self);
    if (is_one_of(verb, "DROP|TRUNCATE|EXCHANGE|DISCARD|IMPORT|CONVERT") &&
        is_one_of(self->token, "PARTITION|TABLESPACE|TABLE")) {
        done->changes_rows = true;
    } else if (is_one_of(verb, "ADD") && starts_column(self)) {
        take_added(self, done);
    } else if (is_one_of(verb, "DROP") && starts_column(self)) {
        remove_name(done, old = advance(self));
    } else if (is_one_of(verb, "RENAME") && !is_one_of(self->token, "COLUMN|INDEX|KEY")) {
        done->renames_table = true;
    } else if (is_one_of(verb, "MODIFY|CHANGE|RENAME") && starts_column(self)) {
        new = old = advance(self);
        if (is_one_of(verb, "CHANGE") || (is_one_of(verb, "RENAME") && accept(self, "TO")))
            new = advance(self);
        place_column(self, done, old, new);
        done->changes_rows |=
            is_read(self, done->table, old) && self->capture->config->mode == START_INITIAL;
    }
    finish_clause(self, done, 0);
    return !old || (new &&strcasecmp(old, new) == 0) || !is_read(self, done->table, old) ||
           table_refuse_column(done->table, old, "has been dropped or renamed", self->error);
}

/* Another table may become a captured one, or swap rows with one. */
static bool take_other_alteration(struct statement *self)
{
    while (!self->token.is_end) {
        bool names_table =
            (is_one_of(self->token, "RENAME") && !is_one_of(self->next, "COLUMN|INDEX|KEY")) ||
            is_one_of(self->token, "TABLE");
        advance(self);
        if (names_table)
            accept(self, "TO|AS");
        if (names_table && !take_replaced(self, true, true))
            return false;
    }
    return true;
}

/* With IGNORE, it deletes the rows that break a new constraint. */
static bool take_alteration(struct statement *self, bool ignores)
{
    struct capture *capture = self->capture;
    struct alteration done = {.changes_rows = ignores};
    skip_condition(self);
    take_table(self, &done.table);
    if (accept(self, "WAIT"))
        advance(self);
    accept(self, "NOWAIT");
    struct statement again = *self;
    if (!done.table || is_passed(self, done.table))
        return take_other_alteration(&again);
    done.count = layout_read(&capture->scratch, done.table, &done.names);
    while (!self->token.is_end) {
        if (!accept(self, ",|)") && !take_clause(self, &done))
            return false;
    }
    /* The refresh can fail and come again, so the layout changes after it. */
    if (!tables_refresh(capture, self->error) || !take_other_alteration(&again))
        return false;
    if (done.table->is_gone)
        return true;
    layout_write(done.table, done.names, done.count);
    table_send_note(capture, done.table, CHANGE_NOTE);
    return (!done.changes_rows && !done.renames_table) ||
           read_again(self, done.table, done.renames_table);
}

/* Tables that it only reads come after these words. */
static bool refuse_rows_as_text(struct statement *self, bool has_one_target)
{
    do {
        struct captured *table;
        if (take_table(self, &table) && table && !is_passed(self, table))
            return error_set(self->error,
                             "a session has logged a change of %s as a statement, and not as rows; "
                             "keep binlog_format at ROW, and start the job over with --fresh",
                             table->listed.quoted);
    } while (!has_one_target && !self->token.is_end && !is_one_of(self->token, "SET|WHERE"));
    return true;
}

/* A view or a trigger may pass a change on to any table. */
static bool take_indirect_change(struct statement *self)
{
    static const char FIND[] =
        "SELECT 1 FROM information_schema.views WHERE table_schema = $1 AND table_name = $2 UNION "
        "SELECT 1 FROM information_schema.triggers WHERE event_object_schema = $1 AND "
        "event_object_table = $2";
    struct capture *capture = self->capture;
    accept(self, "FROM");
    const char *name[] = {self->database, advance(self), NULL};
    if (accept(self, ".")) {
        name[0] = name[1];
        name[1] = advance(self);
    }
    const struct jdbc_rows *found = capture_query(capture, FIND, name, self->error);
    for (uint32_t i = 0; found && found->count && i < capture->table_count; i++) {
        struct captured *table = capture->tables[i];
        if (!table->is_gone && !is_passed(self, table) && !read_again(self, table, false))
            return false;
    }
    return found != NULL;
}

static void skip_past(struct statement *self, const char *words)
{
    while (!self->token.is_end && !accept(self, words))
        advance(self);
}

static bool take_statement(struct statement *self)
{
    if (accept(self, "SET") && accept(self, "STATEMENT"))
        skip_past(self, "FOR");
    struct token verb = self->token;
    advance(self);
    if (is_one_of(verb, "LOAD"))
        skip_past(self, "TABLE");
    if (is_one_of(verb, "WITH"))
        skip_past(self, "UPDATE|DELETE");
    bool ignores = is_one_of(self->token, "IGNORE") || is_one_of(self->next, "IGNORE");
    skip(self, MODIFIERS);
    if (is_one_of(verb, "INSERT|REPLACE|LOAD|UPDATE|DELETE|WITH")) {
        struct statement again = *self;
        return refuse_rows_as_text(self, is_one_of(verb, "INSERT|REPLACE|LOAD")) &&
               take_indirect_change(&again);
    }
    bool replaces = !is_one_of(verb, "CREATE") || (accept(self, "OR") && accept(self, "REPLACE"));
    bool is_database = accept(self, "DATABASE|SCHEMA"),
         is_table = !is_database && accept(self, "TABLE|TABLES");
    struct captured *table;
    if (is_one_of(verb, "TRUNCATE") && take_table(self, &table) && table && !is_passed(self, table))
        table_truncate(self->capture, table, 1, ((struct binlog *)self->capture->log)->time_ms);
    if (is_table && is_one_of(verb, "ALTER"))
        return take_alteration(self, ignores);
    skip_condition(self);
    if (is_database && replaces && is_one_of(verb, "DROP|CREATE"))
        return take_dropped_database(self);
    return !is_table || !is_one_of(verb, "CREATE|DROP|RENAME") ||
           take_replaced(self, is_one_of(verb, "CREATE"), replaces);
}

/* It counts as two changes. With the first, earlier rows are past, as their layout is about to be.
 */
bool binlog_take_statement(struct capture *capture, const char *database, struct slice sql,
                           struct error *error)
{
    struct binlog *binlog = capture->log;
    if (!capture_begin_event(capture) || !capture_is_new(capture, 1) || binlog->is_early)
        return true;
    capture_count(capture, 0);
    struct statement self = {capture, database, sql, .error = error};
    advance(&self);
    advance(&self);
    if (is_one_of(self.token, "ALTER|CREATE|DROP|RENAME|SET"))
        binlog_forget_maps(binlog);
    if (!take_statement(&self))
        return false;
    capture_count(capture, 1);
    return true;
}
