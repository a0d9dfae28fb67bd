/* The relational operators, and what the planner tells each of them.
 *
 * 1. Expressions are computed by a calc upstream. The others name input columns by index.
 * 2. The planner keys each input by the spec's `key`, and gives matching keys equal types.
 * 3. Streams carry full retractions: an update is -U of the whole old row, then +U. The two may be
 *    parted by a filter or an exchange. Retracting a row that is not there does nothing.
 * 4. A time column is a TIMESTAMP or TIMESTAMP_LTZ word. Watermarks are its milliseconds.
 * 5. `ttl_ms` of zero keeps state for ever.
 * 6. With `omits_old_rows`, the output only reaches sinks that ignore -U, so none need be emitted.
 */
#pragma once

#include "checkpoint/task/operator.h"
#include "operators/expression/expr.h"

/* What happens to a row that cannot be read or computed. */
enum bad_rows { BAD_ROWS_FAIL, BAD_ROWS_SKIP, BAD_ROWS_DEAD_LETTER };

/* Filters, then projects. */
struct calc_spec {
    const struct type *input;
    const struct expr *filter; /* or NULL */
    uint32_t output_count;
    const struct expr *const *outputs;
    enum bad_rows bad_rows;
    const struct zone *zone;
};
extern const struct operator_class CALC_OPERATOR;
/* For CURRENT_WATERMARK. It heads its chain, and so sees the watermark of its own input. */
extern const struct operator_class WATERMARK_CALC_OPERATOR;
/* For values that may be huge. It heads its chain, and computes a row at a time. */
extern const struct operator_class PACED_CALC_OPERATOR;

/* A calc that keeps what it made of each live row, and retracts just that. A retraction must come
 * in its row's group. Where a clock or chance decides what passes, a -U leaves as a -D, since its
 * +U may not pass. */
struct remembering_calc_spec {
    struct calc_spec calc;
    const struct type *memory; /* an INT, the input's columns, a BOOLEAN, then the outputs */
    int64_t ttl_ms;
};
/* It heads its chain, so it serves for CURRENT_WATERMARK too. */
extern const struct operator_class REMEMBERING_CALC_OPERATOR;

/* Passes on the rows of all its inputs. It has no spec. */
extern const struct operator_class UNION_OPERATOR;

/* A source of constant rows, all in group 0. */
struct values_spec {
    uint32_t row_count;
    const struct expr *const *cells; /* row by row, of the output's types, reading no column */
};
extern const struct operator_class VALUES_OPERATOR;

/* The input's columns, then an ARRAY's element (a ROW's fields) or a MAP's key and value, then
 * perhaps the position from 1, as an INT. */
struct unnest_spec {
    const struct type *input;
    uint32_t column;
    struct column_list kept; /* the input's columns that are passed on */
    bool outer;              /* an empty or NULL collection gives one padded row */
    bool ordinality;
    /* Over the output. If it has a filter, a row none of whose elements passes is padded too. */
    struct calc_spec judge;
};
extern const struct operator_class UNNEST_OPERATOR;

#define AGGREGATE_MAX_ARGS 3

struct aggregate_call {
    const char *name;   /* in upper case */
    uint32_t arg_count; /* zero for COUNT(*) */
    uint32_t args[AGGREGATE_MAX_ARGS];
    /* The arguments that are literals, else NULL: LISTAGG's separator, LAG's offset. They are in
     * `args` as well. */
    const struct expr *constants[AGGREGATE_MAX_ARGS];
    bool distinct;
    uint32_t filter; /* a BOOLEAN column, or NO_COLUMN */
    const struct type *type;
    /* For messages, and NULL if the script has no such call: its place, and its first argument. */
    const char *where, *argument;
};

/* Whether a name is that of an aggregate, counting LAG. */
bool aggregate_exists(const char *name);
void aggregate_offer_names(struct suggestion *suggestion);
/* Checks a call's arguments against the input, and returns its result's type, or NULL. */
const struct type *aggregate_result_type(struct arena *arena, const struct aggregate_call *call,
                                         const struct type *input, struct error *error);

struct aggregate_list {
    uint32_t count;
    const struct aggregate_call *calls;
    bool wraps; /* a result that does not fit its type is Flink's, and does not fail the job */
};

/* Where a key holds the end of a window of processing time. Its state goes, and nothing is emitted,
 * once all of that window's rows have come. */
struct closing {
    const struct zone *zone; /* NULL if the key has no such column */
    struct shape before;     /* the key's columns before it */
};

/* The key's columns, then the aggregates. With no aggregate, it is DISTINCT. */
struct group_aggregate_spec {
    const struct type *input;
    struct column_list key;
    struct aggregate_list aggregates;
    bool input_retracts;
    /* No consumer tells results in the middle of a batch from the last, so one update for each key
     * and batch is enough. */
    bool is_mini_batch;
    bool omits_old_rows;
    int64_t ttl_ms;
    struct closing closing;
};
extern const struct operator_class GROUP_AGGREGATE_OPERATOR;

enum window_kind { WINDOW_TUMBLE, WINDOW_HOP, WINDOW_CUMULATE, WINDOW_SESSION };

/* A window gives three columns: window_start and window_end, which are TIMESTAMP(3) on the local
 * clock, and window_time, which has the time column's type. */
struct window {
    enum window_kind kind;
    uint32_t time_column; /* NO_COLUMN for processing time */
    int64_t size_ms;      /* a session's gap */
    int64_t step_ms;      /* HOP's slide, CUMULATE's step */
    int64_t offset_ms;
    const struct zone *zone; /* NULL unless the time is a TIMESTAMP_LTZ or processing time */
};

/* The input's columns, then the window's three: a row for each window that holds the input row.
 * It is stateless and its input is not keyed, except for sessions. */
struct window_assign_spec {
    const struct type *input;
    struct window window;
    struct column_list key; /* a session's PARTITION BY */
};
extern const struct operator_class WINDOW_ASSIGN_OPERATOR;
/* The same for TUMBLE alone. It never yields, so it chains. */
extern const struct operator_class TUMBLE_ASSIGN_OPERATOR;
extern const struct operator_class SESSION_ASSIGN_OPERATOR;

/* The key's columns, the aggregates, then the window's three. For TUMBLE, HOP and CUMULATE, rows
 * are added to slices that windows share. */
struct window_aggregate_spec {
    const struct type *input;
    struct column_list key;
    struct aggregate_list aggregates;
    struct window window;
    bool input_retracts;
    /* The rows already have their window, in these columns; of `window`, only the zone and whether
     * time_column is NO_COLUMN count. */
    bool attached;
    uint32_t start_column, end_column;
};
extern const struct operator_class WINDOW_AGGREGATE_OPERATOR;
extern const struct operator_class SESSION_AGGREGATE_OPERATOR;

#define FRAME_UNBOUNDED INT64_MAX

/* The input's columns, then the aggregates, over a frame that ends at the current row. */
struct over_spec {
    const struct type *input;
    struct column_list key;
    uint32_t time_column; /* NO_COLUMN for processing time */
    bool by_rows;
    int64_t preceding;                /* rows or milliseconds, or FRAME_UNBOUNDED */
    struct aggregate_list aggregates; /* may hold LAG, and ROW_NUMBER, RANK and DENSE_RANK */
    int64_t ttl_ms;
};
extern const struct operator_class OVER_OPERATOR;

struct sort_key {
    uint32_t column;
    bool descending;
    bool nulls_first;
};

struct sort_order {
    uint32_t count;
    const struct sort_key *keys;
};

/* The input's columns, then perhaps the row number as a BIGINT. Ties go to the earlier arrival, so
 * with no order this is LIMIT. */
struct top_n_spec {
    const struct type *input;
    struct column_list key;
    struct sort_order order;
    int64_t first_rank, last_rank; /* from 1, inclusive */
    bool emit_rank;
    bool is_final_when_full; /* for node.ends_early */
    bool input_retracts, omits_old_rows;
    int64_t ttl_ms;
    struct closing closing;
};
extern const struct operator_class TOP_N_OPERATOR;

/* The first or last row of each key, of an input that only inserts. It only inserts itself if it
 * keeps the first: by event time, that row is emitted when the watermark has passed it. */
struct deduplicate_spec {
    const struct type *input;
    struct column_list key;
    uint32_t time_column; /* NO_COLUMN for the order of arrival */
    bool keep_last, omits_old_rows;
    int64_t ttl_ms;
    struct closing closing;
};
extern const struct operator_class DEDUPLICATE_OPERATOR;

/* Top-N of each key and window, emitted once, when the window closes. `top.key` leaves the window
 * out, and `top.input` only inserts. */
struct window_top_n_spec {
    struct top_n_spec top;
    uint32_t end_column;
    const struct zone *zone; /* as in struct window */
    bool later_wins_ties;    /* window deduplication that keeps the last row */
};
extern const struct operator_class WINDOW_TOP_N_OPERATOR;

/* Emits rows in order of a time column, then of `order`, as the watermark passes. All in group 0.
 * With NO_COLUMN for a time, it emits them in `order` when its input has ended. */
struct time_sort_spec {
    const struct type *input;
    uint32_t time_column;
    struct sort_order order;
};
extern const struct operator_class TIME_SORT_OPERATOR;

#define PATTERN_UNBOUNDED UINT32_MAX

struct pattern_variable {
    const char *name;
    uint32_t least, most; /* rows in a run */
    bool is_greedy;       /* no row for which its condition holds goes to a later variable */
    bool is_reluctant; /* of two matches of the same rows, the one in which it takes fewer wins */
    const struct expr *condition;    /* or NULL */
    const struct expr *const *slots; /* as they are once it has taken the row */
};

enum match_skip { SKIP_TO_NEXT_ROW, SKIP_PAST_LAST_ROW, SKIP_TO_FIRST, SKIP_TO_LAST };

/* A partial match keeps no rows, but slots: the values that conditions and measures ask of its
 * rows. One that is NOT NULL starts as zero, and the others as NULL. Lags hold values of the key's
 * rows before the current one. */
struct pattern {
    uint32_t variable_count;
    const struct pattern_variable *variables;
    const struct type *operands; /* of its expressions: columns of the row, lags, then slots */
    struct column_list lags;     /* the operand of the row before that each is */
    uint32_t slot_count;
    int64_t within_ms; /* or zero */
    enum match_skip skip;
    uint32_t skip_variable;
    const char *where;
};

/* For each match: the key's columns, the slots, and the time at which it became certain. */
struct match_spec {
    const struct type *input;
    struct column_list key;
    uint32_t time_column;       /* NO_COLUMN for processing time */
    struct sort_order order;    /* among rows of one time */
    struct column_list columns; /* the first operands */
    struct pattern pattern;
    uint32_t most_attempts; /* of one key */
    int64_t ttl_ms;         /* of the lags of a key that has no partial match */
    enum bad_rows bad_rows;
    const struct zone *zone;
};
extern const struct operator_class MATCH_OPERATOR;

enum join_kind { JOIN_INNER, JOIN_LEFT, JOIN_RIGHT, JOIN_FULL, JOIN_SEMI, JOIN_ANTI };

struct join_side {
    const struct type *input;
    struct column_list key;
    bool retracts;
    uint32_t time_column; /* interval and temporal joins; for a window join, window_end */
    int64_t ttl_ms;
    bool is_bounded;
};

/* Input 0 is the left. The output is the left's columns, then the right's, except for semi and
 * anti joins. */
struct join_spec {
    enum join_kind kind;
    struct join_side sides[2];
    const bool *nulls_match;      /* for each key column: IS NOT DISTINCT FROM */
    const struct expr *condition; /* over both sides' columns, or NULL */
    /* Filters pairs by `condition`. A pair on which that fails is a bad row, and no match. */
    struct calc_spec judge;
    /* Interval join: lower_ms <= left time - right time <= upper_ms. */
    int64_t lower_ms, upper_ms;
    const struct zone *zone; /* window join: as in struct window */
    struct closing closing;  /* regular join */
    /* Temporal join: the right's primary key is its `key`, and only +I, +U and -D count there. */
};
extern const struct operator_class JOIN_OPERATOR;
extern const struct operator_class INTERVAL_JOIN_OPERATOR;
extern const struct operator_class WINDOW_JOIN_OPERATOR;
extern const struct operator_class TEMPORAL_JOIN_OPERATOR;

struct upsert_spec {
    const struct type *input;
    struct column_list key;
    int64_t ttl_ms;
    /* Normalising: in a +U, these bytes stand for the value in the key's last row. Empty for none.
     * Without such a row, the +U is a bad row of `table`. */
    struct slice placeholder;
    const char *table;
    enum bad_rows bad_rows;
};
/* Turns upserts (+I or +U replaces the key's row; -U and -D need only the key) into full
 * retractions. A repeated event gives nothing. */
extern const struct operator_class NORMALIZE_OPERATOR;
/* Before a sink whose key is not the input's: tracks the live rows of each key, however their
 * retractions were reordered, and emits the newest as +I or +U, or -D when none is left. */
extern const struct operator_class MATERIALIZE_OPERATOR;
/* Takes changes, keyed by all their columns, and inserts the rows that are left once its input has
 * ended. A drain is no such end. It has no spec. */
extern const struct operator_class FINAL_ROWS_OPERATOR;
