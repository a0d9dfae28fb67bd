#include "operators/formats/binary/written.h"

#include <math.h>

#include "operators/expression/number.h"
#include "operators/expression/value.h"
#include "operators/formats/binary/wire.h"
#include "operators/formats/scalars/scalar.h"
#include "operators/text/ascii.h"

static bool is_decimal(struct written written)
{
    return written.kind == WRITTEN_DECIMAL || written.kind == WRITTEN_LONG_DECIMAL;
}

static bool is_whole(struct written written)
{
    return written.kind == WRITTEN_INTEGER || written.kind == WRITTEN_UNSIGNED;
}

static bool is_instant(struct written written)
{
    return written.kind == WRITTEN_INSTANT || written.kind >= WRITTEN_INT96;
}

static bool is_timestamp(struct written written)
{
    return written.kind == WRITTEN_LOCAL || is_instant(written);
}

const struct type *written_type(struct arena *arena, struct written written)
{
    int32_t bits = written.precision + (written.kind == WRITTEN_UNSIGNED);
    switch (written.kind) {
    case WRITTEN_BOOLEAN:
        return type_of(TYPE_BOOLEAN);
    case WRITTEN_INTEGER:
    case WRITTEN_UNSIGNED:
        return bits > 64 ? type_sized(arena, TYPE_DECIMAL, 20, 0)
                         : type_of(TYPE_TINYINT + (bits > 8) + (bits > 16) + (bits > 32));
    case WRITTEN_FLOATING:
    case WRITTEN_HALF:
        return type_of(bits > 32 ? TYPE_DOUBLE : TYPE_FLOAT);
    case WRITTEN_DECIMAL:
    case WRITTEN_LONG_DECIMAL:
        return type_sized(arena, TYPE_DECIMAL, MIN(written.precision, DECIMAL_MAX_PRECISION),
                          MIN(written.scale, DECIMAL_MAX_PRECISION));
    case WRITTEN_DATE:
        return type_of(TYPE_DATE);
    case WRITTEN_TIME:
        return type_sized(arena, TYPE_TIME, 3, 0);
    case WRITTEN_LOCAL:
    case WRITTEN_INT96:
        return type_sized(arena, TYPE_TIMESTAMP, written.scale, 0);
    case WRITTEN_INSTANT:
    case WRITTEN_TEXT_INSTANT:
        return type_sized(arena, TYPE_TIMESTAMP_LTZ, written.scale, 0);
    default:
        return type_of(written.kind == WRITTEN_BYTES ? TYPE_VARBINARY : TYPE_VARCHAR);
    }
}

bool written_of_type(const struct type *type, struct written *written)
{
    static const struct written KINDS[TYPE_TIMESTAMP_LTZ + 1] = {
        [TYPE_BOOLEAN] = {WRITTEN_BOOLEAN},
        [TYPE_TINYINT] = {WRITTEN_INTEGER, 8},
        [TYPE_SMALLINT] = {WRITTEN_INTEGER, 16},
        [TYPE_INT] = {WRITTEN_INTEGER, 32},
        [TYPE_BIGINT] = {WRITTEN_INTEGER, 64},
        [TYPE_FLOAT] = {WRITTEN_FLOATING, 32},
        [TYPE_DOUBLE] = {WRITTEN_FLOATING, 64},
        [TYPE_CHAR] = {WRITTEN_TEXT},
        [TYPE_VARCHAR] = {WRITTEN_TEXT},
        [TYPE_BINARY] = {WRITTEN_BYTES},
        [TYPE_VARBINARY] = {WRITTEN_BYTES},
        [TYPE_DATE] = {WRITTEN_DATE, 32},
        [TYPE_TIME] = {WRITTEN_TIME, 32, 3},
        [TYPE_TIMESTAMP] = {WRITTEN_LOCAL, 64},
        [TYPE_TIMESTAMP_LTZ] = {WRITTEN_INSTANT, 64}};
    if (type->kind == TYPE_NULL || type->kind >= COUNT_OF(KINDS))
        return false;
    *written = KINDS[type->kind];
    if (type->kind == TYPE_DECIMAL)
        *written = (struct written){WRITTEN_LONG_DECIMAL, type->precision, type->scale};
    if (type_is_timestamp(type))
        written->scale = type->precision <= 3 ? 3 : type->precision <= 6 ? 6 : 9;
    return true;
}

static bool plan_bounds(struct conversion *conversion, enum conversion_op op, int64_t least,
                        int64_t most, int64_t factor)
{
    *conversion = (struct conversion){
        op, least, most, factor, conversion->written, conversion->type, conversion->zone};
    return true;
}

static bool plan_number(struct conversion *conversion)
{
    struct written written = conversion->written;
    const struct type *type = conversion->type;
    bool is_count = written.kind >= WRITTEN_DATE && written.kind <= WRITTEN_INSTANT;
    if (type_is_integer(type) && (is_whole(written) || is_count)) {
        int64_t most = scalar_integer_limit(type);
        bool is_signed = written.kind != WRITTEN_UNSIGNED;
        return plan_bounds(conversion,
                           is_signed && most == INT64_MAX ? CONVERT_NOTHING : CONVERT_SCALE,
                           is_signed ? -most - 1 : 0, most, 1);
    }
    if (type->kind == TYPE_DECIMAL && written.kind == WRITTEN_DECIMAL &&
        type->scale == written.scale) {
        int64_t most = (int64_t)MIN(decimal_power_of_ten(type->precision) - 1, INT64_MAX);
        return plan_bounds(conversion, CONVERT_WIDEN, -most - (most == INT64_MAX), most, 1);
    }
    if (written.kind == WRITTEN_FLOATING) {
        conversion->op = CONVERT_NOTHING;
        return type->kind == TYPE_DOUBLE || (type->kind == TYPE_FLOAT && written.precision <= 32);
    }
    if (written.kind == WRITTEN_HALF)
        return type_is_floating(type);
    return is_whole(written) || (is_decimal(written) && written.scale <= DECIMAL_MAX_PRECISION &&
                                 (type->kind >= TYPE_DOUBLE || !written.scale));
}

static bool changes_clock(const struct conversion *conversion)
{
    const struct zone *zone = conversion->zone;
    return is_instant(conversion->written) != (conversion->type->kind == TYPE_TIMESTAMP_LTZ) &&
           !(zone_is_fixed(zone) && zone_offset_at(zone, 0) == 0);
}

static bool plan_timestamp(struct conversion *conversion)
{
    struct written written = conversion->written;
    int32_t precision = conversion->type->precision;
    if (written_layout(written) == LAYOUT_WORD && is_timestamp(written) && written.scale <= 6 &&
        (precision == 3 || precision == 6) && !changes_clock(conversion)) {
        int64_t rate = (int64_t)WORD_POWERS[written.scale];
        plan_bounds(conversion, written.scale > precision ? CONVERT_MILLIS : CONVERT_SCALE,
                    FIRST_SECOND * rate, END_SECOND * rate - 1, 1000000 / rate);
    }
    return is_timestamp(written);
}

bool conversion_plan(struct conversion *conversion, struct written written, const struct type *type,
                     const struct zone *zone)
{
    *conversion = (struct conversion){CONVERT_OTHER, .written = written, type, zone};
    bool is_text = written.kind == WRITTEN_TEXT || written.kind == WRITTEN_BYTES ||
                   written.kind == WRITTEN_TEXT_INSTANT;
    if (type_is_numeric(type))
        return plan_number(conversion);
    if (type_is_timestamp(type))
        return plan_timestamp(conversion);
    if (type->kind == TYPE_DATE)
        return written.kind == WRITTEN_DATE &&
               plan_bounds(conversion, CONVERT_SCALE, FIRST_SECOND / SECONDS_PER_DAY,
                           END_SECOND / SECONDS_PER_DAY - 1, 1);
    if (type->kind == TYPE_TIME)
        return written.kind == WRITTEN_TIME;
    if (type_is_string(type)) {
        conversion->op = is_text ? CONVERT_TEXT : CONVERT_OTHER;
        return is_text || written.kind == WRITTEN_UUID;
    }
    conversion->op = CONVERT_NOTHING;
    return type_is_binary(type) ? written_layout(written) == LAYOUT_BYTES
                                : type->kind == TYPE_BOOLEAN && written.kind == WRITTEN_BOOLEAN;
}

bool conversion_loses_digits(const struct conversion *conversion)
{
    const struct type *type = conversion->type;
    struct written written = conversion->written;
    if (type_is_floating(type))
        return written.kind != WRITTEN_FLOATING && written.kind != WRITTEN_HALF &&
               (is_decimal(written) || written.precision > (type->kind == TYPE_FLOAT ? 16 : 32));
    return type->kind == TYPE_DECIMAL ? written.scale > type->scale
                                      : type_is_timestamp(type) && written.scale > type->precision;
}

static bool read_big_endian(struct slice bytes, int128 *number)
{
    if (bytes.size && bytes.size <= sizeof(int64_t)) {
        *number = (int64_t)__builtin_bswap64(word_load(bytes.data)) >> (64 - 8 * bytes.size);
        return true;
    }
    *number = bytes.size && bytes.data[0] < 0 ? -1 : 0;
    for (size_t i = 0; i < bytes.size; i++) {
        if (*number >> 119 != *number >> 127)
            return false;
        *number = *number * 256 + (uint8_t)bytes.data[i];
    }
    return bytes.size > 0;
}

static bool convert_number(const struct conversion *conversion, struct value *value)
{
    const struct type *type = conversion->type;
    struct written written = conversion->written;
    int128 number = written.kind == WRITTEN_UNSIGNED ? (int128)(uint64_t)value->i64 : value->i64;
    if ((written.kind == WRITTEN_LONG_DECIMAL && !read_big_endian(value->bytes, &number)) ||
        !decimal_fits(number, DECIMAL_MAX_PRECISION))
        return false;
    if (type->kind == TYPE_DECIMAL)
        return decimal_rescale(number, written.scale, type->precision, type->scale, &value->i128);
    if (type_is_floating(type)) {
        value->f64 =
            type->kind == TYPE_FLOAT ? (float)number : decimal_to_double(number, written.scale);
        return true;
    }
    value->i128 = number;
    return number <= scalar_integer_limit(type) && number >= -scalar_integer_limit(type) - 1;
}

static double half_of(struct slice bytes)
{
    struct wire in = wire_of(bytes);
    int bits = (int)wire_number(&in, 2), exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                                 : ldexp(fraction + (exponent ? 1024 : 0), MAX(exponent, 1) - 25);
    return bits >> 15 ? -size : size;
}

static struct moment moment_of_count(int64_t count, int32_t digits)
{
    int64_t rate = (int64_t)WORD_POWERS[digits];
    return (struct moment){floor_div(count, rate),
                           (int32_t)(floor_mod(count, rate) * (NANOS_PER_SECOND / rate))};
}

bool convert_moment(const struct conversion *conversion, struct moment moment, struct value *value)
{
    if (moment.seconds < FIRST_SECOND || moment.seconds >= END_SECOND)
        return false;
    bool was_instant = is_instant(conversion->written);
    if (was_instant && conversion->type->kind == TYPE_TIMESTAMP)
        moment.seconds += zone_offset_at(conversion->zone, moment.seconds);
    else if (!was_instant && conversion->type->kind == TYPE_TIMESTAMP_LTZ)
        moment.seconds = zone_to_utc(conversion->zone, moment.seconds);
    *value = moment_to_value(conversion->type, moment);
    return true;
}

static bool convert_int96(const struct conversion *conversion, struct value *value)
{
    struct wire in = wire_of(value->bytes);
    struct moment moment = moment_of_count((int64_t)wire_number(&in, 8), 9);
    moment.seconds +=
        ((int64_t)(int32_t)wire_number(&in, 4) - JULIAN_DAY_OF_1970) * SECONDS_PER_DAY;
    return convert_moment(conversion, moment, value);
}

static bool convert_text_instant(const struct conversion *conversion, struct value *value)
{
    struct scalar_rules rules = {.notes.given = &(uint32_t){UINT32_MAX}, .zone = conversion->zone};
    return !utf8_find_invalid(value->bytes) && value->bytes.size &&
           !scalar_read_temporal(&rules, conversion->type, "", value->bytes, value);
}

static bool spell(const struct conversion *conversion, struct value *value, struct arena *scratch)
{
    struct conversion own;
    const struct type *type = written_type(scratch, conversion->written);
    if (!conversion_plan(&own, conversion->written, type, conversion->zone) ||
        !convert(&own, value, scratch))
        return false;
    char *text = arena_alloc(scratch, VALUE_TEXT_BYTES);
    value->bytes = slice_between(text, value_write_short(text, type, *value, conversion->zone));
    return true;
}

bool convert_other(const struct conversion *conversion, struct value *value, struct arena *scratch)
{
    struct written written = conversion->written;
    if (conversion->op == CONVERT_SPELL)
        return spell(conversion, value, scratch);
    switch (written.kind) {
    case WRITTEN_HALF:
        value->f64 = half_of(value->bytes);
        return true;
    case WRITTEN_UUID:
        if (value->bytes.size != UUID_BYTES)
            return false;
        value->bytes = uuid_spell(scratch, value->bytes.data);
        return true;
    case WRITTEN_TIME: {
        struct moment moment = moment_of_count(value->i64, written.scale);
        *value = time_from_local(conversion->type, moment, NULL);
        return moment.seconds >= 0 && moment.seconds < SECONDS_PER_DAY;
    }
    case WRITTEN_LOCAL:
    case WRITTEN_INSTANT:
        return convert_moment(conversion, moment_of_count(value->i64, written.scale), value);
    case WRITTEN_INT96:
        return convert_int96(conversion, value);
    case WRITTEN_TEXT_INSTANT:
        return convert_text_instant(conversion, value);
    default:
        return convert_number(conversion, value);
    }
}

static ALWAYS_INLINE bool convert_each(struct conversion conversion, enum conversion_op op,
                                       struct column from, enum layout from_layout,
                                       struct column to, enum layout to_layout, uint32_t count,
                                       struct arena *scratch)
{
    bool all_fit = true;
    conversion.op = op;
    from.layout = from_layout;
    to.layout = to_layout;
    for (uint32_t row = 0; row < count; row++) {
        struct value value = column_get(&from, row);
        if (!value.null && UNLIKELY(!convert(&conversion, &value, scratch))) {
            value.null = true;
            all_fit = false;
        }
        column_set(&to, row, value);
    }
    return all_fit;
}

bool convert_column(const struct conversion *conversion, const struct column *from,
                    struct column *to, uint32_t count, struct arena *scratch)
{
#define CONVERT_EACH(op, from_layout, to_layout)                                                   \
    convert_each(*conversion, op, *from, from_layout, *to, to_layout, count, scratch)
    switch (conversion->op) {
    case CONVERT_SCALE:
        return CONVERT_EACH(CONVERT_SCALE, LAYOUT_WORD, LAYOUT_WORD);
    case CONVERT_TEXT:
        return CONVERT_EACH(CONVERT_TEXT, LAYOUT_BYTES, LAYOUT_BYTES);
    default:
        return CONVERT_EACH(conversion->op, from->layout, to->layout);
    }
}

const char *conversion_explain(const struct conversion *conversion, const char *column,
                               struct arena *scratch)
{
    const struct type *type = conversion->type;
    const char *why = "is out of range; declare a wider type";
    if (type_is_string(type))
        why = "is not UTF-8 text; declare the column as BYTES";
    else if (type->kind == TYPE_TIME)
        why = "is no time of day; declare a BIGINT to get its count";
    else if (!type_is_numeric(type))
        why = "is no time in the years 0 to 9999; declare a BIGINT to get its count";
    return arena_printf(scratch, "the value in column '%s' (%s) %s", column,
                        type_name(scratch, type), why);
}

bool conversion_plan_back(struct conversion *conversion, struct written written,
                          const struct type *type, const struct zone *zone)
{
    *conversion = (struct conversion){CONVERT_OTHER, .written = written, type, zone};
    if (is_whole(written) || written.kind == WRITTEN_DATE) {
        bool is_signed = written.kind != WRITTEN_UNSIGNED;
        uint64_t most = UINT64_MAX >> (64 - written.precision + is_signed);
        plan_bounds(conversion, type->kind == TYPE_DECIMAL ? CONVERT_OTHER : CONVERT_SCALE,
                    is_signed ? -(int64_t)most - 1 : 0, (int64_t)MIN(most, INT64_MAX), 1);
        return written.kind == WRITTEN_DATE
                   ? type->kind == TYPE_DATE
                   : type_is_integer(type) || (type->kind == TYPE_DECIMAL && !type->scale);
    }
    if (is_decimal(written))
        return (type_is_integer(type) || type->kind == TYPE_DECIMAL) &&
               type->scale <= written.scale && written.scale <= DECIMAL_MAX_PRECISION;
    if (written.kind == WRITTEN_TIME)
        return type->kind == TYPE_TIME;
    if (is_timestamp(written) && (written.kind != WRITTEN_TEXT_INSTANT || !type_is_string(type)))
        return type_is_timestamp(type);
    conversion->op = CONVERT_NOTHING;
    if (written.kind == WRITTEN_FLOATING)
        return type->kind == TYPE_FLOAT || (type->kind == TYPE_DOUBLE && written.precision > 32);
    if (written.kind == WRITTEN_BOOLEAN)
        return type->kind == TYPE_BOOLEAN;
    if (written.kind == WRITTEN_TEXT || written.kind == WRITTEN_TEXT_INSTANT)
        return type_is_string(type);
    return type_is_binary(type) || (type_is_string(type) && written.kind == WRITTEN_BYTES);
}

struct moment convert_back_moment(const struct conversion *conversion, struct value value)
{
    struct moment moment = moment_of_value(conversion->type, value);
    bool is_to_instant = is_instant(conversion->written);
    if (is_to_instant && conversion->type->kind == TYPE_TIMESTAMP)
        moment.seconds = zone_to_utc(conversion->zone, moment.seconds);
    else if (!is_to_instant && conversion->type->kind == TYPE_TIMESTAMP_LTZ)
        moment.seconds += zone_offset_at(conversion->zone, moment.seconds);
    return moment;
}

bool convert_back(const struct conversion *conversion, struct value *value)
{
    if (conversion->op == CONVERT_NOTHING)
        return true;
    if (conversion->op == CONVERT_SCALE)
        return value->i64 >= conversion->least && value->i64 <= conversion->most;
    struct written written = conversion->written;
    const struct type *type = conversion->type;
    if (is_whole(written))
        return value->i128 >= conversion->least &&
               value->i128 <= (written.kind == WRITTEN_UNSIGNED && written.precision == 64
                                   ? (int128)UINT64_MAX
                                   : conversion->most);
    if (is_decimal(written))
        return decimal_rescale(type->kind == TYPE_DECIMAL ? value->i128 : value->i64, type->scale,
                               MIN(written.precision, DECIMAL_MAX_PRECISION), written.scale,
                               &value->i128);
    struct moment moment = written.kind == WRITTEN_TIME ? time_moment_of_millis(value->i64)
                                                        : convert_back_moment(conversion, *value);
    value->i128 = (int128)moment.seconds * WORD_POWERS[written.scale] +
                  (uint32_t)moment.nanos / (uint32_t)WORD_POWERS[9 - written.scale];
    return value->i128 == value->i64;
}
