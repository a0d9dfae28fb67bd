/* What DEFINE and MEASURES ask of a match's rows becomes slots and lags: see struct pattern. Each
 * has an id, like a column. A slot that DEFINE reads counts the row in question as taken. */
#pragma once

#include "controlplane/sql/bind/binder.h"

#define ANY_VARIABLE UINT32_MAX

struct slot {
    const char *function; /* with the next three, what it is */
    uint32_t variable;    /* whose rows it follows, or ANY_VARIABLE */
    struct expr_list args;
    int64_t offset;
    const struct expr *column;
    const struct expr *update; /* over the slots as they were, and the row */
};

struct match_values {
    const struct match_clause *syntax;
    uint32_t slot_count;
    struct slot *slots;
    struct expr_list lags, lagged; /* each lag, and the column or lag that it follows */
    const struct expr *order_time, *match_time;
    bool reads_match_time;
};

/* Where a term stands in DEFINE or MEASURES. */
struct match_place {
    struct match_values *values;
    bool is_measure;
    const char *inside; /* FIRST, LAST or an aggregate, or NULL */
    int64_t offset;     /* of that FIRST or LAST */
    int64_t lag;        /* of the PREV around it */
    /* In an aggregate: the variable that its columns name. */
    struct aggregated {
        bool has_variable;
        uint32_t variable;
    } * aggregated;
};
