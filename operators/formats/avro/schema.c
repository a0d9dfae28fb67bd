#include "operators/formats/avro/schema.h"

#include "operators/formats/binary/wire.h"
#include "operators/text/ascii.h"
#include "operators/text/json_tree.h"

static const struct avro_type KINDS[] = {
    {AVRO_NULL, "null", .is_empty = true},
    {AVRO_BOOLEAN, "boolean", {WRITTEN_BOOLEAN}},
    {AVRO_INT, "int", {WRITTEN_INTEGER, 32}},
    {AVRO_LONG, "long", {WRITTEN_INTEGER, 64}},
    {AVRO_FLOAT, "float", {WRITTEN_FLOATING, 32}},
    {AVRO_DOUBLE, "double", {WRITTEN_FLOATING, 64}},
    {AVRO_BYTES, "bytes", {WRITTEN_BYTES}},
    {AVRO_STRING, "string", {WRITTEN_TEXT}},
    {AVRO_FIXED, "fixed", {WRITTEN_BYTES}},
    {AVRO_ENUM, "enum", {WRITTEN_TEXT}},
    {AVRO_RECORD, "record"},
    {AVRO_ARRAY, "array"},
    {AVRO_MAP, "map"},
    {AVRO_UNION, "union"},
};

/* By "logicalType", or else by Kafka Connect's "connect.name". Avro says to ignore any other. */
static const struct logical_type {
    const char *name;
    enum avro_kind kind;
    struct written written;
} LOGICAL_TYPES[] = {
    {"date", AVRO_INT, {WRITTEN_DATE, 32}},
    {"time-millis", AVRO_INT, {WRITTEN_TIME, 32, 3}},
    {"time-micros", AVRO_LONG, {WRITTEN_TIME, 64, 6}},
    {"timestamp-millis", AVRO_LONG, {WRITTEN_INSTANT, 64, 3}},
    {"timestamp-micros", AVRO_LONG, {WRITTEN_INSTANT, 64, 6}},
    {"timestamp-nanos", AVRO_LONG, {WRITTEN_INSTANT, 64, 9}},
    {"local-timestamp-millis", AVRO_LONG, {WRITTEN_LOCAL, 64, 3}},
    {"local-timestamp-micros", AVRO_LONG, {WRITTEN_LOCAL, 64, 6}},
    {"local-timestamp-nanos", AVRO_LONG, {WRITTEN_LOCAL, 64, 9}},
    {"io.debezium.time.Date", AVRO_INT, {WRITTEN_DATE, 32}},
    {"io.debezium.time.Time", AVRO_INT, {WRITTEN_TIME, 32, 3}},
    {"io.debezium.time.MicroTime", AVRO_LONG, {WRITTEN_TIME, 64, 6}},
    {"io.debezium.time.NanoTime", AVRO_LONG, {WRITTEN_TIME, 64, 9}},
    {"io.debezium.time.Timestamp", AVRO_LONG, {WRITTEN_LOCAL, 64, 3}},
    {"io.debezium.time.MicroTimestamp", AVRO_LONG, {WRITTEN_LOCAL, 64, 6}},
    {"io.debezium.time.NanoTimestamp", AVRO_LONG, {WRITTEN_LOCAL, 64, 9}},
    {"io.debezium.time.ZonedTimestamp", AVRO_STRING, {WRITTEN_TEXT_INSTANT, 0, 6}},
};

struct parser {
    struct arena *arena;
    json_t *places; /* of the named types, by full name */
    const struct avro_type **named;
    uint32_t named_count, depth;
    struct error *error;
};

static const struct avro_type *parse_type(struct parser *parser, const json_t *json,
                                          const char *space);

static void *refuse(struct parser *parser, const char *before, const char *name, const char *after)
{
    error_set(parser->error, "%s '%s' %s", before, excerpt_of(slice_of(name)).text, after);
    return NULL;
}

static const char *full_name(struct parser *parser, const char *name, const char *space)
{
    return strchr(name, '.') || !*space ? arena_strdup(parser->arena, name)
                                        : arena_printf(parser->arena, "%s.%s", space, name);
}

static const struct avro_type *find_named(struct parser *parser, const char *name,
                                          const char *space)
{
    const json_t *place = json_object_get(parser->places, full_name(parser, name, space));
    place = place ? place : json_object_get(parser->places, name);
    return place ? parser->named[json_integer_value(place)]
                 : refuse(parser, "the type", name, "is not defined");
}

/* Two references may both bring a definition along. The later one holds from there on. */
static const char *define(struct parser *parser, struct avro_type *type, const json_t *json,
                          const char *space)
{
    const char *own = json_string_value(json_object_get(json, "namespace"));
    if (!*json_member_text(json, "name"))
        return refuse(parser, "a type", type->name, "has no name");
    type->name = full_name(parser, json_member_text(json, "name"), own ? own : space);
    json_object_set_new_nocheck(parser->places, type->name, json_integer(parser->named_count));
    *ARENA_APPEND(parser->arena, parser->named, parser->named_count) = type;
    const char *dot = strrchr(type->name, '.');
    return dot ? arena_copy_slice(parser->arena, slice_between(type->name, dot)).data : "";
}

static void make_room(struct arena *arena, struct avro_type *type, size_t count)
{
    type->count = (uint32_t)count;
    type->names = ARENA_NEW(arena, const char *, count);
    type->types = ARENA_NEW(arena, const struct avro_type *, count);
}

static bool parse_record(struct parser *parser, struct avro_type *type, const json_t *json,
                         const char *space)
{
    type->fields = json_object_get(json, "fields");
    if (!json_is_array(type->fields))
        return refuse(parser, "the record", type->name, "has no list of fields");
    make_room(parser->arena, type, json_array_size(type->fields));
    bool is_empty = true;
    for (uint32_t i = 0; i < type->count; i++) {
        const json_t *field = json_array_get(type->fields, i);
        if (!*(type->names[i] = json_member_text(field, "name")))
            return refuse(parser, "a field of", type->name, "has no name");
        if (!(type->types[i] = parse_type(parser, json_object_get(field, "type"), space)))
            return false;
        is_empty &= type->types[i]->is_empty;
    }
    type->is_empty = is_empty;
    type->is_scaled_decimal = strcmp(type->name, "io.debezium.data.VariableScaleDecimal") == 0 &&
                              type->count == 2 && type->types[0]->kind == AVRO_INT &&
                              type->types[1]->kind == AVRO_BYTES;
    return true;
}

static bool parse_enum(struct parser *parser, struct avro_type *type, const json_t *symbols)
{
    make_room(parser->arena, type, json_array_size(symbols));
    for (uint32_t i = 0; i < type->count; i++) {
        const char *symbol = json_string_value(json_array_get(symbols, i));
        if (!symbol)
            return refuse(parser, "a symbol of", type->name, "is no string");
        type->names[i] = arena_strdup(parser->arena, symbol);
    }
    return true;
}

static bool parse_union(struct parser *parser, struct avro_type *type, const json_t *json,
                        const char *space)
{
    make_room(parser->arena, type, json_array_size(json));
    for (uint32_t i = 0; i < type->count; i++) {
        const struct avro_type *branch = parse_type(parser, json_array_get(json, i), space);
        if (!branch || branch->kind == AVRO_UNION)
            return error_set(parser->error, "a union lies directly in a union");
        const char *dot = strrchr(branch->name, '.');
        type->types[i] = branch;
        type->names[i] = dot ? dot + 1 : branch->name;
    }
    return true;
}

static void read_logical_type(struct avro_type *type, const json_t *json)
{
    const char *name = json_member_text(json, "logicalType");
    name = *name ? name : json_member_text(json, "connect.name");
    json_int_t precision = json_member_integer(json, "precision");
    json_int_t scale = json_member_integer(json, "scale");
    struct written plain = type->written;
    /* Kafka Connect gives a precision of 64 to a decimal whose own it does not know. */
    if (plain.kind == WRITTEN_BYTES && strcmp(name, "decimal") == 0 && precision > 0 && scale >= 0)
        type->written =
            (struct written){WRITTEN_LONG_DECIMAL, (int32_t)MIN(MAX(precision, scale), INT16_MAX),
                             (int32_t)MIN(scale, INT16_MAX)};
    if (type->size_bytes == UUID_BYTES && strcmp(name, "uuid") == 0)
        type->written.kind = WRITTEN_UUID;
    for (size_t i = 0; i < COUNT_OF(LOGICAL_TYPES); i++) {
        if (LOGICAL_TYPES[i].kind == type->kind && strcmp(LOGICAL_TYPES[i].name, name) == 0)
            type->written = LOGICAL_TYPES[i].written;
    }
    type->is_plain = type->written.kind == plain.kind;
}

static bool parse_parts(struct parser *parser, struct avro_type *type, const json_t *json,
                        const char *space)
{
    if (type->kind >= AVRO_FIXED && type->kind <= AVRO_RECORD &&
        !(space = define(parser, type, json, space)))
        return false;
    const json_t *size = json_object_get(json, "size");
    switch (type->kind) {
    case AVRO_RECORD:
        return parse_record(parser, type, json, space);
    case AVRO_ENUM:
        return parse_enum(parser, type, json_object_get(json, "symbols"));
    case AVRO_UNION:
        return parse_union(parser, type, json, space);
    case AVRO_ARRAY:
    case AVRO_MAP:
        make_room(parser->arena, type, 1);
        type->names[0] = type->kind == AVRO_MAP ? "values" : "items";
        return (type->types[0] = parse_type(parser, json_object_get(json, type->names[0]), space));
    case AVRO_FIXED:
        if (!json_is_integer(size) || (uint64_t)json_integer_value(size) > INT32_MAX)
            return refuse(parser, "the fixed", type->name, "has no size");
        type->size_bytes = (uint32_t)json_integer_value(size);
        type->is_empty = !type->size_bytes;
        /* fallthrough */
    default:
        read_logical_type(type, json);
        return true;
    }
}

static const struct avro_type *parse_type(struct parser *parser, const json_t *json,
                                          const char *space)
{
    while (json_is_object(json) && !json_is_string(json_object_get(json, "type")))
        json = json_object_get(json, "type");
    const char *name = json_is_array(json)    ? "union"
                       : json_is_string(json) ? json_string_value(json)
                                              : json_member_text(json, "type");
    enum avro_kind kind = 0, last = json_is_array(json)    ? AVRO_UNION
                                    : json_is_string(json) ? AVRO_STRING
                                                           : AVRO_MAP;
    while (kind <= last && strcmp(KINDS[kind].name, name) != 0)
        kind++;
    if (kind > last)
        return find_named(parser, name, space);
    if (parser->depth >= SCHEMA_DEEPEST) {
        error_set(parser->error, "it is nested over %d deep", SCHEMA_DEEPEST);
        return NULL;
    }
    struct avro_type *type = arena_copy(parser->arena, &KINDS[kind], sizeof *type);
    parser->depth++;
    bool ok = parse_parts(parser, type, json, space);
    parser->depth--;
    return ok ? type : NULL;
}

const struct avro_type *avro_schema_parse(struct arena *arena, struct slice text,
                                          struct error *error)
{
    struct parser parser = {arena, json_object(), .error = error};
    const struct avro_type *schema = NULL;
    do {
        json_error_t flaw;
        json_t *json = json_loadb(text.size ? text.data : "", text.size,
                                  JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &flaw);
        if (!json)
            error_set(error, "%s, at line %d", excerpt_of(slice_of(flaw.text)).text, flaw.line);
        schema = json ? parse_type(&parser, json_keep(arena, json), "") : NULL;
        text = schema ? text_trim(text_after(text, (size_t)flaw.position)) : (struct slice){0};
    } while (text.size);
    json_decref(parser.places);
    if (!schema)
        error_prefix(error, "the Avro schema is not valid: ");
    return schema;
}

const struct avro_type *avro_without_null(const struct avro_type *type)
{
    if (type->kind != AVRO_UNION || type->count - 1 > 1)
        return type;
    const struct avro_type *first = type->types[0], *last = type->types[type->count - 1];
    return first->kind == AVRO_NULL                   ? last
           : last == first || last->kind == AVRO_NULL ? first
                                                      : type;
}

const struct avro_type *avro_wrap(struct arena *arena, const char *name,
                                  const struct avro_type *type)
{
    struct avro_type *record = arena_copy(arena, &KINDS[AVRO_RECORD], sizeof *record);
    make_room(arena, record, 1);
    record->names[0] = name;
    record->types[0] = type;
    record->is_empty = type->is_empty;
    return record;
}

struct written avro_written_for(const struct avro_type *type, const struct type *column)
{
    struct written usual;
    bool is_count = type->kind == AVRO_LONG ? type_is_timestamp(column)
                    : type->kind == AVRO_INT
                        ? column->kind == TYPE_DATE || column->kind == TYPE_TIME
                        : false;
    bool is_digits = type->written.kind == WRITTEN_BYTES && column->kind == TYPE_DECIMAL;
    return type->is_plain && (is_count || is_digits) && written_of_type(column, &usual)
               ? usual
               : type->written;
}

static bool encode_json(const struct avro_type *type, const json_t *json, struct bytes *out,
                        uint32_t *steps_left);

/* Each character stands for a byte. */
static bool encode_bytes(const struct avro_type *type, struct slice text, struct bytes *out)
{
    if (type->kind == AVRO_BYTES)
        zigzag_append(out, (int64_t)utf8_length(text));
    for (size_t at = 0; at < text.size;)
        bytes_append_char(out, (char)utf8_next(text, &at));
    return type->kind == AVRO_BYTES || utf8_length(text) == type->size_bytes;
}

static void encode_text(struct slice text, struct bytes *out)
{
    zigzag_append(out, (int64_t)text.size);
    bytes_append(out, text.data, text.size);
}

static bool encode_items(const struct avro_type *type, const json_t *json, struct bytes *out,
                         uint32_t *steps_left)
{
    bool ok = type->kind == AVRO_MAP ? json_is_object(json) : json_is_array(json);
    size_t count = json_array_size(json) + json_object_size(json);
    const char *key;
    json_t *item;
    if (count)
        zigzag_append(out, (int64_t)count);
    json_array_foreach(json, count, item) ok =
        ok && encode_json(type->types[0], item, out, steps_left);
    json_object_foreach((json_t *)json, key, item)
    {
        encode_text(slice_of(key), out);
        ok = ok && encode_json(type->types[0], item, out, steps_left);
    }
    zigzag_append(out, 0);
    return ok;
}

/* An enum's symbol, or the first branch of a union that fits. */
static bool encode_choice(const struct avro_type *type, const json_t *json, struct bytes *out,
                          uint32_t *steps_left)
{
    size_t start = out->size;
    for (uint32_t i = 0; i < type->count && *steps_left; i++, out->size = start) {
        zigzag_append(out, i);
        if (type->kind == AVRO_UNION
                ? encode_json(type->types[i], json, out, steps_left)
                : json_is_string(json) && strcmp(json_string_value(json), type->names[i]) == 0)
            return true;
    }
    return false;
}

static bool encode_json(const struct avro_type *type, const json_t *json, struct bytes *out,
                        uint32_t *steps_left)
{
    struct slice text = {json_string_value(json), json_string_length(json)};
    if (!*steps_left)
        return false;
    --*steps_left;
    switch (type->kind) {
    case AVRO_NULL:
        return json_is_null(json);
    case AVRO_BOOLEAN:
        bytes_append_char(out, json_is_true(json));
        return json_is_boolean(json);
    case AVRO_INT:
    case AVRO_LONG:
        zigzag_append(out, json_integer_value(json));
        return json_is_integer(json);
    case AVRO_FLOAT:
        float_append(out, json_number_value(json));
        return json_is_number(json);
    case AVRO_DOUBLE:
        bytes_append(out, &(double){json_number_value(json)}, sizeof(double));
        return json_is_number(json);
    case AVRO_STRING:
        encode_text(text, out);
        return text.data;
    case AVRO_BYTES:
    case AVRO_FIXED:
        return text.data && encode_bytes(type, text, out);
    case AVRO_ARRAY:
    case AVRO_MAP:
        return encode_items(type, json, out, steps_left);
    case AVRO_RECORD:
        for (uint32_t i = 0; json_is_object(json) && i < type->count; i++) {
            const json_t *value = json_object_get(json, type->names[i]);
            value = value ? value : json_object_get(json_array_get(type->fields, i), "default");
            if (!encode_json(type->types[i], value, out, steps_left))
                return false;
        }
        return json_is_object(json);
    default:
        return encode_choice(type, json, out, steps_left);
    }
}

bool avro_default(struct arena *arena, const struct avro_type *record, uint32_t field,
                  struct slice *encoded)
{
    const json_t *json = json_object_get(json_array_get(record->fields, field), "default");
    struct bytes out = {0};
    uint32_t steps_left = 4096; /* since a default may hold itself */
    bool ok = json && encode_json(record->types[field], json, &out, &steps_left);
    *encoded = arena_take(arena, &out);
    return ok;
}
