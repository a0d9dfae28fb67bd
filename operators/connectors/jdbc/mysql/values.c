/* Values to and from MySQL's text. Bytes travel as they are, and a TIMESTAMP column's time in UTC.
 */
#include "operators/connectors/jdbc/mysql/mysql.h"
#include "operators/connectors/jdbc/scalars.h"
#include "operators/expression/nested.h"
#include "operators/expression/number.h"
#include "operators/text/utf8.h"

#define UNSIGNED_DIGITS 20

static bool check_types(struct arena *arena, const struct type *row, struct error *error)
{
    for (uint32_t i = 0; i < row->field_count; i++) {
        const struct type *type = row->fields[i].type;
        bool is_set = type->kind == TYPE_ARRAY && type_is_string(type->fields[0].type);
        if (!is_set && (type->kind >= TYPE_INTERVAL_MONTHS || type->kind == TYPE_NULL))
            return error_set(error,
                             "column '%s' is %s, which MySQL does not have; declare it as STRING, "
                             "and keep JSON in it",
                             row->fields[i].name, type_name(arena, type));
    }
    return true;
}

/* What no SET could tell apart from other members becomes a name that it refuses. */
static void write_set(struct bytes *out, const struct type *type, struct slice bytes)
{
    struct nested_reader reader = nested_open(type, bytes);
    const char *comma = "";
    for (struct value member; nested_next(&reader, &member); comma = ",") {
        bytes_append_text(out, comma);
        if (member.null || (member.bytes.size && memchr(member.bytes.data, ',', member.bytes.size)))
            bytes_append_text(out, "(NULL, or a member with a comma)");
        else
            bytes_append(out, member.bytes.data, member.bytes.size);
    }
}

static void write_value(struct bytes *out, const struct type *type, struct value value,
                        const struct jdbc_clock *clock)
{
    if (type->kind == TYPE_ARRAY)
        write_set(out, type, value.bytes);
    else if (type_layout(type) == LAYOUT_BYTES)
        bytes_append(out, value.bytes.data, value.bytes.size);
    else
        jdbc_scalar_write(out, type->kind == TYPE_BOOLEAN ? type_of(TYPE_INT) : type, value, clock,
                          "");
}

static struct slice read_set(struct slice text, const struct type *type, struct arena *arena)
{
    struct value *members = NULL;
    size_t count = 0;
    for (size_t start = 0, end; text.size && start <= text.size; start = end + 1) {
        end = MIN(text_find(text, slice_of(","), start), text.size);
        *ARENA_APPEND(arena, members, count) =
            (struct value){.bytes = text_between(text, start, end)};
    }
    return nested_join(arena, type, members, count);
}

static bool read_value(struct slice text, const struct type *type, const struct jdbc_clock *clock,
                       struct arena *arena, struct value *value)
{
    *value = (struct value){0};
    if (type_layout(type) == LAYOUT_BYTES) {
        value->bytes = type->kind == TYPE_ARRAY ? read_set(text, type, arena) : text;
        return type_is_binary(type) || !utf8_find_invalid(text);
    }
    if (type->kind == TYPE_BOOLEAN)
        return integer_parse(text, &value->i64) && (value->i64 == 0 || value->i64 == 1);
    value->null = (type->kind == TYPE_DATE || type_is_timestamp(type)) &&
                  text_starts_with(text, "0000-00-00");
    return value->null || jdbc_scalar_read(text, type, clock, value);
}

static const struct type *column_type(struct arena *arena, const struct jdbc_server *server,
                                      const struct jdbc_column *column)
{
    static const struct jdbc_type_name NAMES[] = {
        {"tinyint", TYPE_TINYINT},
        {"smallint", TYPE_SMALLINT},
        {"mediumint", TYPE_INT},
        {"int", TYPE_INT},
        {"bigint", TYPE_BIGINT},
        {"year", TYPE_INT},
        {"bit", TYPE_BIGINT},
        {"float", TYPE_FLOAT},
        {"double", TYPE_DOUBLE},
        {"decimal", TYPE_DECIMAL},
        {"date", TYPE_DATE},
        {"time", TYPE_TIME},
        {"datetime", TYPE_TIMESTAMP},
        {"timestamp", TYPE_TIMESTAMP_LTZ},
        {0},
    };
    struct slice name = slice_of(column->type);
    const char *is_bit = jdbc_server_get(server, "tinyInt1isBit");
    if (text_is_one_of(slice_of(column->full_type),
                       is_bit && strcmp(is_bit, "false") == 0 ? "bit(1)" : "tinyint(1)|bit(1)"))
        return type_of(TYPE_BOOLEAN);
    if (text_is(name, "set"))
        return type_array(arena, type_of(TYPE_VARCHAR));
    if (text_is_one_of(name, MYSQL_BINARY_TYPES))
        return type_of(TYPE_VARBINARY);
    const struct type *type = jdbc_scalar_type(arena, NAMES, name, column->full_type, 0);
    bool needs_more = (strstr(column->full_type, "unsigned") && !text_is(name, "mediumint")) ||
                      strcmp(column->full_type, "bit(64)") == 0;
    if (!type_is_integer(type) || !needs_more)
        return type;
    return type->kind == TYPE_BIGINT ? type_sized(arena, TYPE_DECIMAL, UNSIGNED_DIGITS, 0)
                                     : type_of(type->kind + 1);
}

const struct jdbc_values MYSQL_VALUES = {check_types, write_value, read_value, column_type};
