#include "operators/connectors/jdbc/relation.h"

#include <ctype.h>
#include <stdlib.h>

#include "operators/text/utf8.h"

#define EXCERPT_BYTES 200

static const char *copy(struct arena *arena, const struct value *row, enum jdbc_description field)
{
    return arena_copy_slice(arena, row[field].bytes).data;
}

static bool is_so(const struct value *row, enum jdbc_description field)
{
    return *row[field].bytes.data == 't' || *row[field].bytes.data == '1';
}

static const char *const *name_parameters(struct arena *arena, const struct jdbc_session *session,
                                          const char *name, struct error *error)
{
    const char *const *parameters = jdbc_dialect(session)->split_name(arena, name);
    if (!parameters)
        error_set(error, "'table-name' must name a table or a view, as SQL would");
    return parameters;
}

bool jdbc_relation_ask(struct jdbc_session *session, struct error *error)
{
    struct arena arena = {0};
    struct slice *parameters = NULL;
    uint32_t count = 0;
    const char *const *parts = name_parameters(&arena, session, session->server->table_name, error);
    for (const char *const *part = parts; part && *part; part++)
        *ARENA_APPEND(&arena, parameters, count) = slice_of(*part);
    bool ok = parts &&
              jdbc_session_ask(session, jdbc_dialect(session)->describe, parameters, count, error);
    arena_free(&arena);
    return ok;
}

void jdbc_relation_add(struct arena *arena, struct jdbc_relation *relation, const struct value *row)
{
    if (!relation->column_count) {
        const char *schema = copy(arena, row, DESCRIBED_SCHEMA);
        *relation = (struct jdbc_relation){
            .id = copy(arena, row, DESCRIBED_ID),
            .quoted = arena_printf(arena, "%s.%s", schema, row[DESCRIBED_TABLE].bytes.data),
            .quoted_schema = schema,
            .is_view = is_so(row, DESCRIBED_IS_VIEW),
            .takes_bulk = is_so(row, DESCRIBED_TAKES_BULK),
        };
    }
    *ARENA_APPEND(arena, relation->columns, relation->column_count) = (struct jdbc_column){
        .name = copy(arena, row, DESCRIBED_NAME),
        .quoted = copy(arena, row, DESCRIBED_QUOTED),
        .number = copy(arena, row, DESCRIBED_NUMBER),
        .type = copy(arena, row, DESCRIBED_TYPE),
        .key_type = copy(arena, row, DESCRIBED_KEY_TYPE),
        .selected = copy(arena, row, DESCRIBED_SELECTED),
        .full_type = copy(arena, row, DESCRIBED_FULL_TYPE),
        .charset = copy(arena, row, DESCRIBED_CHARSET),
        .collation = copy(arena, row, DESCRIBED_COLLATION),
        .key_place = (uint32_t)strtoul(row[DESCRIBED_KEY_PLACE].bytes.data, NULL, 10),
        .is_not_null = is_so(row, DESCRIBED_IS_NOT_NULL),
        .is_numeric = is_so(row, DESCRIBED_IS_NUMERIC),
        .is_zoned = is_so(row, DESCRIBED_IS_ZONED),
    };
}

bool jdbc_relation_check(const struct jdbc_relation *relation, const char *name,
                         struct error *error)
{
    return relation->column_count ||
           error_set(error,
                     "the database has no table '%s' that the user may see; create it, or check "
                     "its name, in which PostgreSQL needs double quotes around capitals",
                     name);
}

bool jdbc_relation_load(struct jdbc_session *session, struct arena *arena, const char *name,
                        struct jdbc_relation *relation, struct error *error)
{
    const char *const *parameters = name_parameters(arena, session, name, error);
    if (!parameters)
        return false;
    const struct jdbc_rows *rows = jdbc_client(session)->query(
        session, arena, jdbc_dialect(session)->describe, parameters, error);
    if (!rows && error->kind == ERROR_PERMANENT)
        error_prefix(error, "cannot look up the table or view of 'table-name': ");
    *relation = (struct jdbc_relation){0};
    for (uint32_t i = 0; rows && i < rows->count; i++)
        jdbc_relation_add(arena, relation, &rows->fields[i * rows->width]);
    return rows && jdbc_relation_check(relation, name, error);
}

struct column_list jdbc_relation_key(struct arena *arena, const struct jdbc_relation *relation)
{
    uint32_t *places = ARENA_NEW(arena, uint32_t, relation->column_count), count = 0;
    for (uint32_t i = 0; i < relation->column_count; i++) {
        uint32_t place = relation->columns[i].key_place;
        if (place > relation->column_count)
            return (struct column_list){0};
        if (place)
            places[place - 1] = i;
        count += place > 0;
    }
    return (struct column_list){count, places};
}

static bool folds_to(const char *name, const char *folded)
{
    for (; *name && tolower((uint8_t)*name) == (uint8_t)*folded; name++)
        folded++;
    return !*name && !*folded;
}

const struct jdbc_column *jdbc_relation_column(const struct jdbc_relation *relation,
                                               const char *name, struct error *error)
{
    const struct jdbc_column *folded = NULL, *alike = NULL;
    uint32_t alike_count = 0;
    struct suggestion best = suggestion_for(name);
    for (uint32_t i = 0; i < relation->column_count; i++) {
        const struct jdbc_column *column = &relation->columns[i];
        if (strcmp(column->name, name) == 0)
            return column;
        if (folds_to(name, column->name))
            folded = column;
        if (strcasecmp(name, column->name) == 0) {
            alike = column;
            alike_count++;
        }
    }
    if (folded || alike_count == 1)
        return folded ? folded : alike;
    for (uint32_t i = 0; i < relation->column_count; i++)
        suggestion_offer(&best, relation->columns[i].name);
    error_set(error, "%s has no column '%s'", relation->quoted, name);
    error_suggest(error, &best);
    return NULL;
}

struct jdbc_column *jdbc_relation_pick(struct arena *arena, const struct jdbc_relation *relation,
                                       const struct table_definition *table,
                                       struct column_list columns, struct error *error)
{
    struct jdbc_column *picked = ARENA_NEW(arena, struct jdbc_column, columns.count);
    for (uint32_t i = 0; i < columns.count; i++) {
        const char *name = table->physical->fields[columns.indexes[i]].name;
        const struct jdbc_column *column = jdbc_relation_column(relation, name, error);
        if (!column)
            return NULL;
        picked[i] = *column;
    }
    return picked;
}

const char *jdbc_field_read(const struct jdbc_driver *driver, struct value text,
                            const struct field *field, struct jdbc_clock clock, struct arena *arena,
                            struct value *value)
{
    *value = VALUE_NULL;
    bool fits = text.null || driver->values->read(text.bytes, field->type, &clock, arena, value);
    if (fits && value->null && field->type->not_null)
        return arena_printf(arena, "column '%s' is NULL; declare it without NOT NULL", field->name);
    if (fits)
        return NULL;
    return arena_printf(arena,
                        "column '%s' is %s, which cannot hold '%s'; declare a type that can, such "
                        "as %s",
                        field->name, type_name(arena, field->type), jdbc_excerpt(arena, text.bytes),
                        utf8_find_invalid(text.bytes) ? "BYTES" : "STRING");
}

const char *jdbc_excerpt(struct arena *arena, struct slice text)
{
    text = utf8_mended(arena, (struct slice){text.data, MIN(text.size, 2 * EXCERPT_BYTES)});
    size_t size = utf8_clip(text, EXCERPT_BYTES).size;
    char *line = arena_printf(arena, "%*s%s", (int)size, "", size < text.size ? "..." : "");
    for (size_t i = 0; i < size; i++) {
        if (!iscntrl((uint8_t)text.data[i]))
            line[i] = text.data[i];
    }
    return line;
}
