#include "operators/formats/json/connect.h"

#include "operators/expression/number.h"
#include "operators/formats/json/read.h"
#include "operators/text/ascii.h"
#include "operators/text/json_tree.h"

/* An unscaled decimal of 1,000 digits, PostgreSQL's most with a stated precision, has 416 bytes. */
#define LONGEST_DECIMAL_BYTES 420
#define DECIMAL_TEXT_BYTES 1100

void connect_adopt(struct json_node *node, const struct connect_rules *rules)
{
    node->connect = rules;
    for (uint32_t i = 0; i < node->type->field_count; i++)
        connect_adopt(&node->children[i], rules);
}

static struct connect_meaning meaning_of(const json_t *schema)
{
    static const struct {
        const char *name;
        enum connect_unit unit;
    } UNITS[] = {
        {"io.debezium.time.Date", UNIT_DAYS},
        {"io.debezium.time.Time", UNIT_MILLIS},
        {"io.debezium.time.MicroTime", UNIT_MICROS},
        {"io.debezium.time.NanoTime", UNIT_NANOS},
        {"io.debezium.time.Timestamp", UNIT_MILLIS},
        {"io.debezium.time.MicroTimestamp", UNIT_MICROS},
        {"io.debezium.time.NanoTimestamp", UNIT_NANOS},
        {"org.apache.kafka.connect.data.Date", UNIT_DAYS},
        {"org.apache.kafka.connect.data.Time", UNIT_MILLIS},
        {"org.apache.kafka.connect.data.Timestamp", UNIT_MILLIS},
    };
    const char *name = json_member_text(schema, "name");
    for (size_t i = 0; i < COUNT_OF(UNITS); i++) {
        if (strcmp(name, UNITS[i].name) == 0)
            return (struct connect_meaning){UNITS[i].unit};
    }
    int64_t scale;
    const json_t *parameters = json_object_get(schema, "parameters");
    if (strcmp(name, "org.apache.kafka.connect.data.Decimal") == 0 &&
        integer_parse(slice_of(json_member_text(parameters, "scale")), &scale) &&
        scale == (int32_t)scale)
        return (struct connect_meaning){.decimals = DECIMALS_BASE64, .scale = (int32_t)scale};
    if (strcmp(json_member_text(schema, "type"), "string") != 0)
        return (struct connect_meaning){0};
    bool is_zoneless = strcmp(name, "io.debezium.time.IsoTimestamp") == 0;
    return (struct connect_meaning){.decimals = DECIMALS_STRING,
                                    .stamps = is_zoneless ? STAMPS_ZONELESS : STAMPS_ZONED};
}

/* `schema` may be NULL, or anything. */
static void describe(struct json_node *node, const json_t *schema)
{
    node->meaning = meaning_of(schema);
    enum type_kind kind = node->type->kind;
    const json_t *inner = json_object_get(schema, kind == TYPE_ARRAY ? "items" : "values");
    for (uint32_t i = 0; i < node->type->field_count; i++)
        describe(&node->children[i], kind == TYPE_ROW ? NULL : inner);
    const json_t *fields = kind == TYPE_ROW ? json_object_get(schema, "fields") : NULL;
    /* The closest names go last, so that they win. */
    for (int likeness = LIKE_BUT_BLANKS; likeness <= LIKE_EXACTLY; likeness++) {
        for (size_t i = 0; i < json_array_size(fields); i++) {
            const json_t *field = json_array_get(fields, i);
            struct name_match match =
                name_index_find_key(&node->names, slice_of(json_member_text(field, "field")));
            if (match.field != NO_FIELD && (int)match.likeness == likeness)
                describe(&node->children[match.field], field);
        }
    }
}

void connect_apply_schema(struct json_node *payload, struct slice schema)
{
    json_t *tree = schema.size ? json_loadb(schema.data, schema.size,
                                            JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL)
                               : NULL;
    describe(payload, tree);
    json_decref(tree);
}

/* Writes a big-endian two's complement integer in decimal, backwards from `end`. */
static char *write_big_integer(char *end, struct slice bytes)
{
    uint8_t magnitude[LONGEST_DECIMAL_BYTES];
    bool is_negative = bytes.data[0] & 0x80;
    unsigned carry = is_negative;
    for (size_t i = bytes.size; i-- > 0; carry >>= 8) {
        carry += (uint8_t)(is_negative ? ~bytes.data[i] : bytes.data[i]);
        magnitude[i] = (uint8_t)carry;
    }
    for (size_t first = 0; first < bytes.size;) {
        unsigned rest = 0;
        for (size_t i = first; i < bytes.size; i++) {
            rest = rest << 8 | magnitude[i];
            magnitude[i] = (uint8_t)(rest / 10);
            rest %= 10;
        }
        *--end = (char)('0' + rest);
        while (first < bytes.size && magnitude[first] == 0)
            first++;
    }
    if (is_negative)
        *--end = '-';
    return end;
}

static void read_base64(struct json_reader *reader, const struct json_node *node, const char *at,
                        struct slice text, int64_t scale, struct value *value)
{
    struct slice bytes;
    if (!base64_parse(reader->scanner.scratch, text, &bytes) || bytes.size == 0 ||
        bytes.size > LONGEST_DECIMAL_BYTES) {
        faults_printf(&reader->faults, at, false,
                      "'%s' in column '%s' is not a decimal in base64; check the connector's "
                      "decimal.handling.mode against '%sdecimal-encoding'",
                      excerpt_of(text).text, node->name, reader->rules.prefix);
        return;
    }
    char buffer[DECIMAL_TEXT_BYTES], *exponent = buffer + sizeof buffer - NUMBER_TEXT_BYTES - 1;
    *exponent = 'E';
    struct slice number =
        slice_between(write_big_integer(exponent, bytes), integer_write(exponent + 1, -scale));
    const struct type *type = node->type;
    enum scalar_problem problem = scalar_read_number(&reader->rules, type, node->name, number,
                                                     reader->scanner.scratch, value);
    if (problem)
        *value = faults_add_value(&reader->faults, at, type, node->name, number, problem,
                                  reader->scanner.scratch);
}

static bool read_decimal(struct json_reader *reader, const struct json_node *node, const char *at,
                         struct slice text, struct value *value)
{
    struct slice unused;
    if (node->meaning.decimals == DECIMALS_BASE64) {
        read_base64(reader, node, at, text, node->meaning.scale, value);
    } else if (node->type->kind != TYPE_DECIMAL || node->meaning.decimals == DECIMALS_STRING ||
               node->connect->decimals == DECIMALS_STRING) {
        return false;
    } else if (node->connect->decimals == DECIMALS_BASE64) {
        read_base64(reader, node, at, text, node->type->scale, value);
    } else if (text.size && base64_parse(reader->scanner.scratch, text, &unused)) {
        faults_printf(&reader->faults, at, false,
                      "'%s' in column '%s' may be a decimal in base64, and no schema gives its "
                      "scale; include the schema, or set '%sdecimal-encoding' to 'base64' (for "
                      "the connector's decimal.handling.mode=precise) or to 'string'",
                      excerpt_of(text).text, node->name, reader->rules.prefix);
    } else {
        return false;
    }
    return true;
}

static enum connect_unit unit_of(const struct json_node *node)
{
    const struct type *type = node->type;
    if (node->meaning.unit)
        return node->meaning.unit;
    if (type->kind == TYPE_DATE)
        return UNIT_DAYS;
    enum connect_unit unit =
        type->kind == TYPE_TIME ? node->connect->time_unit : node->connect->timestamp_unit;
    if (unit != UNIT_BY_PRECISION)
        return unit;
    return type->precision <= 3 ? UNIT_MILLIS : type->precision <= 6 ? UNIT_MICROS : UNIT_NANOS;
}

bool connect_convert_count(const struct type *type, int64_t count, enum connect_unit unit,
                           struct value *value)
{
    static const int64_t PER_SECOND[] = {[UNIT_SECONDS] = 1,
                                         [UNIT_MILLIS] = 1000,
                                         [UNIT_MICROS] = 1000000,
                                         [UNIT_NANOS] = NANOS_PER_SECOND};
    struct moment moment = {0};
    if (unit == UNIT_DAYS && __builtin_mul_overflow(count, SECONDS_PER_DAY, &moment.seconds))
        return false;
    if (unit != UNIT_DAYS) {
        int64_t rate = PER_SECOND[unit];
        moment = (struct moment){floor_div(count, rate),
                                 (int32_t)(floor_mod(count, rate) * (NANOS_PER_SECOND / rate))};
    }
    bool is_time = type->kind == TYPE_TIME;
    if (moment.seconds < (is_time ? 0 : FIRST_SECOND) ||
        moment.seconds >= (is_time ? SECONDS_PER_DAY : END_SECOND))
        return false;
    if (type->kind == TYPE_DATE && (moment.nanos || moment.seconds % SECONDS_PER_DAY))
        return false;
    *value = time_from_local(type, moment, NULL);
    return true;
}

static void read_count(struct json_reader *reader, const struct json_node *node, const char *at,
                       struct slice text, struct value *value)
{
    enum connect_unit unit = unit_of(node);
    int64_t count;
    if (unit == UNIT_UNKNOWN)
        faults_printf(&reader->faults, at, false,
                      "%s in column '%s' is a count, and no schema gives its unit; include the "
                      "schema, or set '%s%s-unit'",
                      excerpt_of(text).text, node->name, reader->rules.prefix,
                      node->type->kind == TYPE_TIME ? "time" : "timestamp");
    else if (!integer_parse(text, &count) || !connect_convert_count(node->type, count, unit, value))
        faults_printf(&reader->faults, at, false,
                      "%s in column '%s' does not fit a %s; check its unit, or if it "
                      "stands for infinity, declare the column as a BIGINT",
                      excerpt_of(text).text, node->name,
                      type_name(reader->scanner.scratch, node->type));
}

/* For a TIMESTAMP that ends with a Z: drops that if it means nothing. False after a fault. */
static bool settle_zone(struct json_reader *reader, const struct json_node *node, const char *at,
                        struct slice *text)
{
    const struct scalar_rules *rules = &reader->rules;
    enum connect_stamps stamps =
        node->meaning.stamps ? node->meaning.stamps : node->connect->stamps;
    text->size -= stamps == STAMPS_ZONELESS;
    if (stamps || (zone_is_fixed(rules->zone) && zone_offset_at(rules->zone, 0) == 0))
        return true;
    faults_printf(&reader->faults, at, false,
                  "'%s' in column '%s' may be an instant or a local time, and no schema says "
                  "which; include the schema, or set '%stimestamp-encoding' to 'isostring' "
                  "(for the connector's time.precision.mode=isostring) or to 'zoned'",
                  excerpt_of(*text).text, node->name, rules->prefix);
    return false;
}

bool connect_read(struct json_reader *reader, const struct json_node *node, const char *at,
                  enum json_atom atom, struct slice *text, struct value *value)
{
    enum type_kind kind = node->type->kind;
    if (atom == ATOM_STRING && type_is_numeric(node->type))
        return read_decimal(reader, node, at, *text, value);
    if (atom == ATOM_STRING && kind == TYPE_TIMESTAMP && text->size &&
        text->data[text->size - 1] == 'Z')
        return !settle_zone(reader, node, at, text);
    if (atom != ATOM_NUMBER || kind < TYPE_DATE || kind > TYPE_TIMESTAMP_LTZ)
        return false;
    read_count(reader, node, at, *text, value);
    return true;
}

const char *connect_read_scaled(struct json_reader *reader, const struct json_node *node,
                                const char *at, uint32_t depth, struct value *value)
{
    const char *start = at;
    struct slice key, scale_text = {0}, digits = {0};
    JSON_EACH_ITEM(&reader->scanner, at, '}') {
        if (!(at = json_read_key(&reader->scanner, at, &key)))
            return NULL;
        enum json_atom atom;
        char first = json_peek(&reader->scanner, at);
        if (text_is(key, "scale") && (is_digit(first) || first == '-'))
            at = json_read_atom(&reader->scanner, at, &atom, &scale_text);
        else if (text_is(key, "value") && first == '"')
            at = json_read_string(&reader->scanner, at, &digits);
        else
            at = json_skip(&reader->scanner, at, depth + 1);
    }
    int64_t scale;
    if (at && scale_text.size && integer_parse(scale_text, &scale) && scale == (int32_t)scale)
        read_base64(reader, node, start, digits, scale, value);
    else if (at)
        faults_printf(&reader->faults, start, false,
                      "column '%s' has an object that is not a decimal's scale and value; "
                      "declare the column as a ROW or a STRING",
                      node->name);
    return at;
}

struct value connect_read_instant(struct json_reader *reader, const char *at, const char *key,
                                  struct value text, enum connect_unit unit)
{
    struct value instant = VALUE_NULL;
    int64_t count;
    if (!text.null && !(integer_parse(text.bytes, &count) &&
                        connect_convert_count(type_of(TYPE_TIMESTAMP_LTZ), count, unit, &instant)))
        faults_printf(&reader->faults, at, false,
                      "the event's \"%s\" is '%s', not %sseconds since 1970; mend the event", key,
                      excerpt_of(text.bytes).text, unit == UNIT_MILLIS ? "milli" : "");
    return instant;
}
