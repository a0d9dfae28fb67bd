/* The aggregate functions, in one table that gives the checks, the types and the reference. */
#pragma once

#include "operators/relational/specs.h"

/* What is worked out from a function's rows. */
enum fold {
    FOLD_COUNT,
    FOLD_SUM,
    FOLD_SUM0,
    FOLD_AVG,
    FOLD_MIN,
    FOLD_MAX,
    FOLD_FIRST,
    FOLD_LAST,
    FOLD_SINGLE,
    FOLD_LISTAGG,
    FOLD_ARRAY,
    FOLD_COLLECT,
    FOLD_JSON_ARRAY,  /* of JSON texts */
    FOLD_JSON_OBJECT, /* of a key, and the JSON object that has only that member or none */
    FOLD_PERCENTILE,
    FOLD_VARIANCE,
    FOLD_LAG,
    /* These follow from a row's place in its partition, so only OVER can give them. */
    FOLD_ROW_NUMBER,
    FOLD_RANK,
    FOLD_DENSE_RANK,
};

struct aggregate_function {
    const char *name;
    enum fold fold;
    uint32_t min_args, max_args;
    /* Checks the arguments, whose number is right, and gives the result's type or NULL. */
    const struct type *(*bind)(struct arena *arena, const struct aggregate_call *call,
                               const struct type *first, struct error *error);
    const char *usage, *help;
    bool keeps_nulls;       /* otherwise a row with a NULL argument is passed over */
    bool of_sample, rooted; /* kinds of variance */
};

/* Ends with a row that has no name. */
extern const struct aggregate_function AGGREGATE_FUNCTIONS[];

/* NULL if there is none of that name. */
const struct aggregate_function *aggregate_find(const char *name);

/* What decides how a call's state is laid out, as a text that is part of the stored format. */
const char *aggregate_write_recipe(struct arena *arena, const struct aggregate_call *call,
                                   const struct type *input);

/* Whether its result is worked out from all of its values each time. */
static inline bool fold_reads_all(enum fold fold)
{
    return fold >= FOLD_LISTAGG && fold <= FOLD_JSON_OBJECT;
}

/* Whether its result depends on which value came earlier. LAST_VALUE(DISTINCT x) promises none. */
static inline bool fold_follows_arrival(enum fold fold)
{
    return fold == FOLD_FIRST || fold == FOLD_LISTAGG || fold == FOLD_ARRAY;
}

static inline bool fold_is_ranking(enum fold fold)
{
    return fold >= FOLD_ROW_NUMBER;
}
