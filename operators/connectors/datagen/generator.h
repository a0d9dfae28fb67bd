/* Makes a column's values from row numbers. A value depends only on its row's number and the
 * generator's seed, so any subtask can make any row, as often as needed. */
#pragma once

#include "operators/connectors/connector.h"

struct generator;

/* The rows numbered first, first + stride, and so on. */
struct row_run {
    uint64_t first, stride;
    uint32_t count;
    /* The time of row n, in UTC, is `origin_us` + n * `period_us`. */
    int64_t origin_us;
    double period_us;
};

struct generator_request;

/* Another connector's way to make the values of a field that is not nested. */
struct value_maker {
    /* A function of its arguments alone. `bits` are random, and `time_us` is the row's time. */
    struct value (*make)(const void *plan, uint64_t bits, int64_t time_us, struct arena *arena);
    const void *plan;
    uint32_t most_bytes;
};

/* `owner` is the key of the ARRAY or MULTISET whose element the field is, or else `key` again. */
typedef bool value_planner(struct generator_request *request, const char *key, const char *owner,
                           const struct type *type, struct value_maker *maker, struct error *error);

struct generator_request {
    struct arena *arena;
    struct options options;
    const struct zone *zone;
    uint64_t seed;
    /* NULL for datagen's own values. With it, a collection has one item unless its 'length' is set,
     * and a MULTISET counts the items that were drawn. */
    value_planner *plan_value;
    /* Planning lowers the first to the shortest sequence, and sets is_read[i] for each pair that it
     * has a use for. */
    uint64_t row_limit;
    bool *is_read;
};

/* `key` is what the field's options start with: "fields.price". */
const struct generator *generator_plan(struct generator_request *request, const char *key,
                                       const struct type *type, struct error *error);
/* The option `key`.`name`, which is marked as read; or NULL. */
const struct option_pair *generator_option(struct generator_request *request, const char *key,
                                           const char *name);
/* An instant as a DATE, a TIME or a timestamp. */
struct value generator_time(const struct type *type, const struct zone *zone, int64_t time_us);
/* About how many bytes a value takes. */
double generator_value_bytes(const struct generator *generator);
struct column generator_run(const struct generator *generator, struct row_run run,
                            struct arena *arena);
