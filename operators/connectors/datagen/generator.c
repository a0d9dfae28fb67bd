#include "operators/connectors/datagen/generator.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "dataplane/hash.h"
#include "operators/connectors/common/table.h"
#include "operators/expression/nested.h"
#include "operators/expression/number.h"

#define DEFAULT_STRING_LENGTH 100
#define DEFAULT_COLLECTION_LENGTH 3
#define VALUE_LIMIT_BYTES (16 << 20)
/* Each key is compared with those before it. */
#define MAP_LENGTH_LIMIT 1000
#define US_PER_SECOND 1000000LL
#define GOLDEN_GAMMA 0x9e3779b97f4a7c15ULL

struct generator {
    const struct type *type;
    const struct zone *zone;
    uint64_t seed;
    bool is_sequence;
    int128 least; /* or a sequence's start */
    uint128 span; /* the most, less the least */
    double low, high;
    int64_t max_past_us;
    uint32_t length; /* of a string or a collection */
    bool length_varies;
    double null_rate;
    const struct generator **fields;
    bool counts_items; /* a MULTISET that has no generator for its counts */
    struct value_maker maker;
};

const struct option_pair *generator_option(struct generator_request *request, const char *key,
                                           const char *name)
{
    const char *full = arena_printf(request->arena, "%s.%s", key, name);
    const struct option_pair *found = NULL;
    for (uint32_t i = 0; i < request->options.count; i++) {
        if (strcmp(request->options.pairs[i].key, full) == 0) {
            found = &request->options.pairs[i];
            request->is_read[i] = true;
        }
    }
    return found;
}

/* The greatest value of an exact type, unscaled. The least is one below its negative, or for a
 * DECIMAL the negative itself. */
static int128 type_most(const struct type *type)
{
    static const int64_t MOST[TYPE_KIND_COUNT] = {
        [TYPE_BOOLEAN] = 1,     [TYPE_TINYINT] = INT8_MAX,          [TYPE_SMALLINT] = INT16_MAX,
        [TYPE_INT] = INT32_MAX, [TYPE_INTERVAL_MONTHS] = INT32_MAX,
    };
    if (type->kind == TYPE_DECIMAL)
        return decimal_power_of_ten(type->precision) - 1;
    return MOST[type->kind] ? MOST[type->kind] : INT64_MAX;
}

static int128 type_least(const struct type *type)
{
    return -type_most(type) - (type->kind != TYPE_DECIMAL);
}

static bool read_exact(struct generator_request *request, const struct option_pair *pair,
                       const struct type *type, int128 *value, struct error *error)
{
    int64_t whole = 0;
    if (!pair)
        return true;
    bool ok = type->kind == TYPE_DECIMAL ? decimal_parse(slice_of(pair->value), type->precision,
                                                         type->scale, value) == DECIMAL_OK
                                         : integer_parse(slice_of(pair->value), &whole);
    if (type->kind != TYPE_DECIMAL)
        *value = whole;
    return (ok && *value >= type_least(type) && *value <= type_most(type)) ||
           table_refuse(
               pair, arena_printf(request->arena, "a value of %s", type_name(request->arena, type)),
               error);
}

static bool plan_sequence(struct generator_request *request, const char *key,
                          const struct option_pair *kind, struct generator *generator,
                          struct error *error)
{
    const struct type *type = generator->type;
    if (!type_is_numeric(type) && !type_is_string(type) && !type_is_binary(type))
        return table_refuse(kind, "'random', since only numbers and strings have sequences", error);
    const struct option_pair *start = generator_option(request, key, "start");
    const struct option_pair *end = generator_option(request, key, "end");
    if (!start || !end)
        return error_set(error, "%s: a sequence needs '%s.start' and '%s.end'", kind->where, key,
                         key);
    const struct type *bounds =
        type_is_integer(type) || type->kind == TYPE_DECIMAL ? type : type_of(TYPE_BIGINT);
    int128 last = 0, step = type->kind == TYPE_DECIMAL ? decimal_power_of_ten(type->scale) : 1;
    if (!read_exact(request, start, bounds, &generator->least, error) ||
        !read_exact(request, end, bounds, &last, error))
        return false;
    if (last < generator->least)
        return table_refuse(end, "at least the start", error);
    uint128 steps = ((uint128)last - (uint128)generator->least) / (uint128)step;
    if (steps < request->row_limit)
        request->row_limit = (uint64_t)steps + 1;
    generator->is_sequence = true;
    return true;
}

static bool plan_range(struct generator_request *request, const char *key,
                       struct generator *generator, struct error *error)
{
    const struct type *type = generator->type;
    const struct option_pair *min = generator_option(request, key, "min");
    const struct option_pair *max = generator_option(request, key, "max");
    if (type_is_floating(type)) {
        double most = type->kind == TYPE_FLOAT ? FLT_MAX : DBL_MAX;
        generator->high = max ? strtod(max->value, NULL) : most;
        generator->low = min ? strtod(min->value, NULL) : generator->high >= 0 ? 0 : -most;
        if (fabs(generator->low) > most || fabs(generator->high) > most)
            return table_refuse(fabs(generator->low) > most ? min : max, "a value of FLOAT", error);
        return generator->low <= generator->high ||
               table_refuse(max, "at least the minimum", error);
    }
    int128 most = type_most(type);
    if (!read_exact(request, max, type, &most, error))
        return false;
    bool is_signed = type_is_integer(type) || most < 0;
    generator->least = is_signed ? type_least(type) : 0;
    if (!read_exact(request, min, type, &generator->least, error))
        return false;
    generator->span = (uint128)most - (uint128)generator->least;
    return generator->least <= most || table_refuse(max, "at least the minimum", error);
}

static bool plan_string(struct generator_request *request, const char *key,
                        struct generator *generator, struct error *error)
{
    const struct type *type = generator->type;
    const struct option_pair *length = generator_option(request, key, "length");
    const struct option_pair *varies = generator_option(request, key, "var-len");
    bool is_fixed = type->kind == TYPE_CHAR || type->kind == TYPE_BINARY;
    generator->length = type->precision == TYPE_UNLIMITED ? DEFAULT_STRING_LENGTH : type->precision;
    if (length)
        generator->length = (uint32_t)strtoul(length->value, NULL, 10);
    if (length && (is_fixed ? generator->length != (uint32_t)type->precision
                            : generator->length > (uint32_t)type->precision))
        return table_refuse(length, is_fixed ? "the type's length" : "within the type's length",
                            error);
    generator->length_varies = varies && strcasestr(varies->value, "true");
    return !(is_fixed && generator->length_varies) ||
           table_refuse(varies, "false for a type of fixed length", error);
}

static const struct generator *plan_field(struct generator_request *request, const char *key,
                                          const char *owner, const struct type *type,
                                          struct error *error);

static bool plan_nested(struct generator_request *request, const char *key, const char *owner,
                        struct generator *generator, struct error *error)
{
    const struct type *type = generator->type;
    const struct option_pair *length =
        type->kind == TYPE_ROW ? NULL : generator_option(request, key, "length");
    generator->length = length ? (uint32_t)strtoul(length->value, NULL, 10)
                        : type->kind == TYPE_ROW || request->plan_value ? 1
                                                                        : DEFAULT_COLLECTION_LENGTH;
    if (type->kind == TYPE_MAP && generator->length > MAP_LENGTH_LIMIT)
        return table_refuse(
            length, arena_printf(request->arena, "at most %d for a MAP", MAP_LENGTH_LIMIT), error);
    generator->fields = ARENA_NEW(request->arena, const struct generator *, type->field_count);
    generator->counts_items = type->is_multiset && request->plan_value;
    for (uint32_t i = 0; i < type->field_count - generator->counts_items; i++) {
        const char *name = type->kind == TYPE_ROW     ? type->fields[i].name
                           : type->kind == TYPE_ARRAY ? "element"
                           : i == 0                   ? "key"
                                                      : "value";
        const char *inner = arena_printf(request->arena, "%s.%s", key, name);
        bool is_element = type->kind == TYPE_ARRAY || type->is_multiset;
        generator->fields[i] =
            plan_field(request, inner, is_element ? owner : inner, type->fields[i].type, error);
        if (!generator->fields[i])
            return false;
    }
    return true;
}

static bool plan_random(struct generator_request *request, const char *key, const char *owner,
                        struct generator *generator, struct error *error)
{
    const struct type *type = generator->type;
    if (type_is_nested(type))
        return plan_nested(request, key, owner, generator, error);
    if (request->plan_value)
        return request->plan_value(request, key, owner, type, &generator->maker, error);
    if (type_is_string(type) || type_is_binary(type))
        return plan_string(request, key, generator, error);
    if (type_is_numeric(type) || type->kind == TYPE_INTERVAL_MONTHS ||
        type->kind == TYPE_INTERVAL_MILLIS)
        return plan_range(request, key, generator, error);
    const struct option_pair *past =
        type_is_timestamp(type) ? generator_option(request, key, "max-past") : NULL;
    if (past && parse_duration_ns(past->value, &generator->max_past_us))
        generator->max_past_us /= 1000;
    generator->span = 1; /* for a BOOLEAN */
    return true;
}

static const struct generator *plan_field(struct generator_request *request, const char *key,
                                          const char *owner, const struct type *type,
                                          struct error *error)
{
    struct generator *generator = ARENA_NEW(request->arena, struct generator, 1);
    *generator = (struct generator){type, request->zone,
                                    hash_word(request->seed ^ hash_bytes(key, strlen(key)))};
    const struct option_pair *kind = generator_option(request, key, "kind");
    const struct option_pair *nulls = generator_option(request, key, "null-rate");
    generator->null_rate = nulls ? strtod(nulls->value, NULL) : 0;
    if (generator->null_rate < 0 || generator->null_rate > (type->not_null ? 0 : 1))
        table_refuse(nulls, type->not_null ? "0 for a NOT NULL column" : "from 0 to 1", error);
    else if (kind && strcasestr(kind->value, "sequence"))
        plan_sequence(request, key, kind, generator, error);
    else if (plan_random(request, key, owner, generator, error) &&
             generator_value_bytes(generator) > VALUE_LIMIT_BYTES)
        error_set(error, "a value would be over 16 MB; lower '%s.length'", key);
    return error_is_set(error) ? NULL : generator;
}

const struct generator *generator_plan(struct generator_request *request, const char *key,
                                       const struct type *type, struct error *error)
{
    return plan_field(request, key, key, type, error);
}

double generator_value_bytes(const struct generator *generator)
{
    if (generator->maker.make)
        return 8 + generator->maker.most_bytes;
    double size = generator->fields ? 0 : 1;
    for (uint32_t i = 0;
         generator->fields && i < generator->type->field_count - generator->counts_items; i++)
        size += generator_value_bytes(generator->fields[i]);
    return 8 + size * generator->length;
}

static inline uint64_t row_bits(uint64_t seed, uint64_t number)
{
    return hash_word(seed + number * GOLDEN_GAMMA);
}

/* From 0 up to 1. */
static inline double fraction_of(uint64_t bits)
{
    return (double)(int64_t)(bits >> 11) * 0x1p-53;
}

/* From 0 to `span`, inclusive. */
static inline uint64_t scale_bits(uint64_t bits, uint64_t span)
{
    return (uint64_t)(((uint128)bits * span + bits) >> 64);
}

static struct value sequence_value(const struct generator *generator, uint64_t number,
                                   struct arena *arena)
{
    const struct type *type = generator->type;
    int64_t whole = (int64_t)((uint64_t)generator->least + number);
    if (type->kind == TYPE_DECIMAL)
        return (struct value){.i128 =
                                  (int128)((uint128)generator->least +
                                           number * (uint128)decimal_power_of_ten(type->scale))};
    if (type_is_floating(type))
        return (struct value){.f64 = type->kind == TYPE_FLOAT ? (float)whole : (double)whole};
    if (type_is_integer(type))
        return (struct value){.i64 = whole};
    char *text = arena_alloc(arena, NUMBER_TEXT_BYTES);
    uint64_t big_endian = __builtin_bswap64((uint64_t)whole);
    char *end = type_is_string(type) ? integer_write(text, whole) : mempcpy(text, &big_endian, 8);
    return (struct value){.bytes = {text, (size_t)(end - text)}};
}

/* Strings are hexadecimal digits, made eight at a time. */
static struct value string_value(const struct generator *generator, uint64_t bits,
                                 struct arena *arena)
{
    size_t length = generator->length;
    if (generator->length_varies && length)
        length = 1 + random_below(&bits, length);
    char *text = arena_alloc(arena, length);
    for (size_t at = 0; at < length; at += 8) {
        uint64_t word = random_next(&bits);
        if (type_is_string(generator->type)) {
            word &= 0x0f0f0f0f0f0f0f0fULL;
            uint64_t letters = (word + 0x0606060606060606ULL) >> 4 & 0x0101010101010101ULL;
            word += 0x3030303030303030ULL + letters * ('a' - '0' - 10);
        }
        memcpy(text + at, &word, 8); /* blocks are rounded up to 16 bytes */
    }
    return (struct value){.bytes = {text, length}};
}

struct value generator_time(const struct type *type, const struct zone *zone, int64_t time_us)
{
    struct moment moment = {floor_div(time_us, US_PER_SECOND),
                            (int32_t)floor_mod(time_us, US_PER_SECOND) * 1000};
    if (type->kind != TYPE_TIMESTAMP_LTZ)
        moment.seconds += zone_offset_at(zone, moment.seconds);
    if (type->kind == TYPE_DATE)
        return (struct value){.i64 = floor_div(moment.seconds, SECONDS_PER_DAY)};
    if (type->kind != TYPE_TIME)
        return moment_to_value(type, moment);
    int64_t millis = floor_mod(moment.seconds, SECONDS_PER_DAY) * 1000 + moment.nanos / 1000000;
    int64_t unit = (int64_t)decimal_power_of_ten(MAX(3 - type->precision, 0));
    return (struct value){.i64 = millis - millis % unit};
}

static struct value time_value(const struct generator *generator, uint64_t bits, int64_t time_us)
{
    return generator_time(generator->type, generator->zone,
                          time_us - (int64_t)scale_bits(bits, (uint64_t)generator->max_past_us));
}

static struct value make_value(const struct generator *generator, uint64_t number, uint64_t salt,
                               int64_t time_us, struct arena *arena);

/* Its place among the keys and values, or `count`. */
static size_t find_key(const struct type *map, const struct value *values, size_t count,
                       struct value key)
{
    enum layout layout = type_layout(map->fields[0].type);
    for (size_t i = 0; i < count; i += 2) {
        if (values[i].null || key.null ? values[i].null == key.null
            : layout == LAYOUT_BYTES   ? slice_equal(values[i].bytes, key.bytes)
            : layout == LAYOUT_WIDE    ? values[i].i128 == key.i128
                                       : values[i].i64 == key.i64)
            return i;
    }
    return count;
}

static struct value nested_value(const struct generator *generator, uint64_t number, uint64_t bits,
                                 int64_t time_us, struct arena *arena)
{
    const struct type *type = generator->type;
    struct value *values =
        arena_alloc(arena, sizeof *values * generator->length * type->field_count);
    size_t count = 0;
    for (uint32_t item = 0; item < generator->length; item++) {
        uint64_t salt = random_next(&bits);
        for (uint32_t i = 0; i < type->field_count; i++)
            values[count + i] = generator->fields[i]
                                    ? make_value(generator->fields[i], number, salt, time_us, arena)
                                    : (struct value){0};
        size_t place =
            type->kind == TYPE_MAP ? find_key(type, values, count, values[count]) : count;
        if (generator->counts_items)
            values[place + 1].i64++;
        if (place == count)
            count += type->field_count;
    }
    return (struct value){.bytes = nested_join(arena, type, values, count)};
}

static bool is_null(const struct generator *generator, uint64_t number, uint64_t salt)
{
    return fraction_of(row_bits(~generator->seed + salt, number)) < generator->null_rate;
}

/* `salt` tells apart the items of one collection. */
static struct value make_value(const struct generator *generator, uint64_t number, uint64_t salt,
                               int64_t time_us, struct arena *arena)
{
    const struct type *type = generator->type;
    if (type->kind == TYPE_NULL || (generator->null_rate > 0 && is_null(generator, number, salt)))
        return VALUE_NULL;
    if (generator->is_sequence)
        return sequence_value(generator, number, arena);
    uint64_t bits = row_bits(generator->seed + salt, number);
    if (generator->maker.make)
        return generator->maker.make(generator->maker.plan, bits, time_us, arena);
    if (type_is_nested(type))
        return nested_value(generator, number, bits, time_us, arena);
    if (type_layout(type) == LAYOUT_BYTES)
        return string_value(generator, bits, arena);
    if (type->kind >= TYPE_DATE && type->kind <= TYPE_TIMESTAMP_LTZ)
        return time_value(generator, bits, time_us);
    if (type_is_floating(type)) {
        double share = fraction_of(bits);
        double value = generator->low * (1 - share) + generator->high * share;
        value = MAX(generator->low, MIN(value, generator->high));
        return (struct value){.f64 = type->kind == TYPE_FLOAT ? (float)value : value};
    }
    uint128 step = generator->span > UINT64_MAX
                       ? ((uint128)bits << 64 | hash_word(bits)) % (generator->span + 1)
                       : scale_bits(bits, (uint64_t)generator->span);
    return (struct value){.i128 = (int128)((uint128)generator->least + step)};
}

static void run_integers(const struct generator *generator, struct row_run run,
                         struct column column)
{
    uint64_t least = (uint64_t)generator->least, span = (uint64_t)generator->span;
    uint64_t seed = generator->seed, number = run.first;
    if (generator->is_sequence) {
        for (uint32_t row = 0; row < run.count; row++, number += run.stride)
            column.i64[row] = (int64_t)(least + number);
    } else {
        for (uint32_t row = 0; row < run.count; row++, number += run.stride)
            column.i64[row] = (int64_t)(least + scale_bits(row_bits(seed, number), span));
    }
    memset(column.nulls, 0, run.count);
    for (uint32_t row = 0; generator->null_rate > 0 && row < run.count; row++)
        column.nulls[row] = is_null(generator, run.first + row * run.stride, 0);
}

struct column generator_run(const struct generator *generator, struct row_run run,
                            struct arena *arena)
{
    const struct type *type = generator->type;
    bool is_own = !generator->maker.make;
    if (is_own && type->kind >= TYPE_DATE && type->kind <= TYPE_TIMESTAMP_LTZ &&
        run.period_us == 0 && generator->max_past_us == 0 && generator->null_rate == 0)
        return column_repeat(arena, type_layout(type), time_value(generator, 0, run.origin_us),
                             run.count);
    struct column column = column_new(arena, type_layout(type), run.count);
    if (is_own && (type_is_integer(type) || type->kind == TYPE_BOOLEAN)) {
        run_integers(generator, run, column);
        return column;
    }
    for (uint32_t row = 0; row < run.count; row++) {
        uint64_t number = run.first + row * run.stride;
        int64_t time_us = run.origin_us + (int64_t)((double)number * run.period_us);
        column_set(&column, row, make_value(generator, number, 0, time_us, arena));
    }
    return column;
}
