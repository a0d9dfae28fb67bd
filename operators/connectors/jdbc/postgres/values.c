/* Values to and from PostgreSQL's text, as the settings in client.c make it. Text lets the server
 * convert, so a STRING serves for uuid, jsonb or an enum too. */
#include "operators/connectors/jdbc/postgres/postgres.h"
#include "operators/connectors/jdbc/scalars.h"
#include "operators/expression/nested.h"
#include "operators/text/ascii.h"

/* PostgreSQL's own limit. */
#define ARRAY_DIMENSION_LIMIT 6

static void write_value(struct bytes *out, const struct type *type, struct value value,
                        const struct jdbc_clock *clock);
static bool read_value(struct slice text, const struct type *type, const struct jdbc_clock *clock,
                       struct arena *arena, struct value *value);

static bool check_types(struct arena *arena, const struct type *row, struct error *error)
{
    for (uint32_t i = 0; i < row->field_count; i++) {
        const struct type *type = row->fields[i].type;
        for (int depth = 0; type->kind == TYPE_ARRAY && depth < ARRAY_DIMENSION_LIMIT; depth++)
            type = type->fields[0].type;
        if (type_is_nested(type) || type->kind == TYPE_NULL)
            return error_set(error,
                             "column '%s' is %s, which PostgreSQL does not have; declare it as "
                             "STRING, and keep JSON in it",
                             row->fields[i].name, type_name(arena, row->fields[i].type));
    }
    return true;
}

static void write_array(struct bytes *out, const struct type *type, struct slice bytes,
                        const struct jdbc_clock *clock)
{
    static const char LETTERS[256] = {['\\'] = '\\', ['"'] = '"'};
    const struct type *element = type->fields[0].type;
    struct nested_reader reader = nested_open(type, bytes);
    bytes_append_char(out, '{');
    size_t first = out->size;
    for (struct value value; nested_next(&reader, &value);) {
        if (out->size > first)
            bytes_append_char(out, ',');
        if (value.null) {
            bytes_append_text(out, "NULL");
        } else if (element->kind == TYPE_ARRAY) {
            write_array(out, element, value.bytes, clock);
        } else {
            bytes_append_char(out, '"');
            size_t start = out->size;
            write_value(out, element, value, clock);
            jdbc_escape(out, start, LETTERS);
            bytes_append_char(out, '"');
        }
    }
    bytes_append_char(out, '}');
}

static void write_value(struct bytes *out, const struct type *type, struct value value,
                        const struct jdbc_clock *clock)
{
    if (type_is_string(type)) {
        bytes_append(out, value.bytes.data, value.bytes.size);
    } else if (type_is_binary(type)) {
        bytes_append_text(out, "\\x");
        hex_append(out, value.bytes);
    } else if (type->kind == TYPE_ARRAY) {
        write_array(out, type, value.bytes, clock);
    } else {
        jdbc_scalar_write(out, type, value, clock, "+00");
    }
}

static bool take_element(struct slice *text, const struct type *type,
                         const struct jdbc_clock *clock, struct arena *arena, struct value *value)
{
    size_t end = 0;
    if (!text_take(text, "\"")) {
        while (end < text->size && !strchr(",{}", text->data[end]))
            end++;
        struct slice bare = {text->data, end};
        *text = (struct slice){text->data + end, text->size - end};
        *value = VALUE_NULL;
        return text_is(bare, "NULL") || (end && read_value(bare, type, clock, arena, value));
    }
    while (end < text->size && text->data[end] != '"')
        end += 1 + (text->data[end] == '\\');
    if (end >= text->size)
        return false;
    char *plain = arena_alloc(arena, end);
    size_t size = 0;
    for (size_t i = 0; i < end; i++) {
        i += text->data[i] == '\\';
        plain[size++] = text->data[i];
    }
    *text = (struct slice){text->data + end + 1, text->size - end - 1};
    return read_value((struct slice){plain, size}, type, clock, arena, value);
}

static bool take_array(struct slice *text, const struct type *type, const struct jdbc_clock *clock,
                       struct arena *arena, struct value *value)
{
    const struct type *element = type->fields[0].type;
    struct value *values = NULL;
    size_t count = 0;
    if (!text_take(text, "{"))
        return false;
    while (!text_take(text, "}")) {
        if (count && !text_take(text, ","))
            return false;
        struct value *next = ARENA_APPEND(arena, values, count);
        if (!(element->kind == TYPE_ARRAY ? take_array(text, element, clock, arena, next)
                                          : take_element(text, element, clock, arena, next)) ||
            (next->null && element->not_null))
            return false;
    }
    *value = (struct value){.bytes = nested_join(arena, type, values, count)};
    return true;
}

static bool read_array(struct slice text, const struct type *type, const struct jdbc_clock *clock,
                       struct arena *arena, struct value *value)
{
    /* An array that does not start at 1 comes after its bounds: "[0:1]={7,8}". */
    const char *equals = text_take(&text, "[") ? memchr(text.data, '=', text.size) : NULL;
    if (equals)
        text = (struct slice){equals + 1, (size_t)(text.data + text.size - equals - 1)};
    return take_array(&text, type, clock, arena, value) && !text.size;
}

static bool read_value(struct slice text, const struct type *type, const struct jdbc_clock *clock,
                       struct arena *arena, struct value *value)
{
    *value = (struct value){0};
    switch (type->kind) {
    case TYPE_BOOLEAN:
        value->i64 = text_is(text, "t") || text_is(text, "true");
        return value->i64 || text_is(text, "f") || text_is(text, "false");
    case TYPE_CHAR:
    case TYPE_VARCHAR:
        value->bytes = text;
        return true;
    case TYPE_BINARY:
    case TYPE_VARBINARY:
        return text_take(&text, "\\x") && hex_parse(arena, text, &value->bytes);
    case TYPE_ARRAY:
        return read_array(text, type, clock, arena, value);
    default:
        return jdbc_scalar_read(text, type, clock, value);
    }
}

static const struct type *column_type(struct arena *arena, const struct jdbc_server *server UNUSED,
                                      const struct jdbc_column *column)
{
    static const struct jdbc_type_name NAMES[] = {
        {"boolean", TYPE_BOOLEAN},
        {"smallint", TYPE_SMALLINT},
        {"integer", TYPE_INT},
        {"bigint", TYPE_BIGINT},
        {"real", TYPE_FLOAT},
        {"double precision", TYPE_DOUBLE},
        {"numeric", TYPE_DECIMAL},
        {"bytea", TYPE_VARBINARY},
        {"date", TYPE_DATE},
        {"time without time zone", TYPE_TIME},
        {"timestamp without time zone", TYPE_TIMESTAMP},
        {"timestamp with time zone", TYPE_TIMESTAMP_LTZ},
        {0},
    };
    struct slice name = {column->type, strcspn(column->type, "[")};
    const struct type *type = jdbc_scalar_type(arena, NAMES, name, column->full_type, 6);
    return column->type[name.size] ? type_array(arena, type) : type;
}

const struct jdbc_values POSTGRES_VALUES = {check_types, write_value, read_value, column_type,
                                            .refuses_zero_bytes = true};
