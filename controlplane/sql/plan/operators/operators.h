/* What the classes in this folder ask of each other, and what plan.c asks of sinks and forks. An
 * operator that no rewrite is about has nothing here. */
#pragma once

#include "controlplane/sql/plan/identity.h"
#include "controlplane/sql/plan/planner.h"

extern const struct step_class CALC_STEP, DEDUPLICATE_STEP, NORMALIZE_STEP, UNION_STEP;

/* calc.c. Filters and projects. It merges with a calc below where that is safe, and is left out if
 * it does nothing. The columns are named as in `names`, as far as that goes; it may be NULL. */
struct step *step_calc(struct planner *planner, struct step *from, const struct expr *filter,
                       const struct expr *const *outputs, uint32_t count, const struct type *names);
struct step *step_filter(struct planner *planner, struct step *from, const struct expr *filter);
struct step *step_select(struct planner *planner, struct step *from, struct column_list columns,
                         const struct type *names);
/* The columns of `from`, and after them those of the values that are not columns yet. `places` gets
 * the column of each value. */
struct step *step_compute(struct planner *planner, struct step *from, struct expr_list values,
                          const struct type *names, struct column_list *places);
bool calc_is_idle(const struct step *step);
bool calc_reads_watermark(const struct step *calc);
/* It calls a table function, and so takes a row at a time. */
bool calc_is_paced(const struct step *calc);

/* blocking_call.c. Whether step_calc must leave its work to step_blocking_calc, which gives each
 * call a step. */
bool calc_blocks(const struct expr *filter, const struct expr *const *outputs, uint32_t count);
struct step *step_blocking_calc(struct planner *planner, struct step *from,
                                const struct expr *filter, const struct expr *const *outputs,
                                uint32_t count, const struct type *names);
/* Refuses a blocking call in an expression that is not a calc's. `expr` may be NULL. */
void check_not_blocking(struct planner *planner, const struct expr *expr, const char *place);

/* unnest.c. If `calc` reads an UNNEST, computes before that what it would compute from the whole
 * collection for each element, at a cost of the square of its size. Neither has been pruned. */
void compute_before_unnest(struct planner *planner, struct step *calc, const bool *wanted);

/* aggregate.c. For step_class.escapes_replay_effect. */
bool aggregates_ignore_repeats(const struct step *step);
/* For step_class.why_none_added. */
const char *aggregates_get_retractions(const struct step *step);

/* window.c. The steps of a GROUP BY whose key holds a window that closes, or NULL for any other. */
struct step *lower_window_aggregate(struct planner *planner, const struct relation *relation,
                                    struct step *from);
/* The first of `columns` that is this part of a window, or NO_COLUMN. */
uint32_t find_window_part(const struct step *step, struct column_list columns,
                          enum window_part part);

/* over.c. `filter` is the condition just above the OVER, or NULL. */
struct step *lower_over(struct planner *planner, const struct relation *relation,
                        const struct expr *filter);

/* running_totals.c. An equal relation, for an OVER with an unbounded frame, ordered by one plain
 * column. */
struct relation *running_totals(struct planner *planner, const struct relation *over);

/* rank.c. The steps of a ROW_NUMBER that `filter` limits, or NULL for any other OVER. */
struct step *lower_top_n(struct planner *planner, const struct relation *over, struct step *from,
                         const struct expr *filter);
struct step *lower_limit(struct planner *planner, const struct relation *sort, struct step *from);
/* The limit of a Top-N that only numbers its rows. */
#define RANK_OF_ALL_ROWS INT32_MAX

/* time_sort.c. In order and from one subtask; with NO_COLUMN for a time, when `from` has ended. */
struct step *step_sort(struct planner *planner, struct step *from, uint32_t time_column,
                       struct sort_order order);

/* final_rows.c. It only inserts: the rows that are left of `from` when its input has ended. */
struct step *step_final_rows(struct planner *planner, struct step *from);

/* join_filters.c */
struct relation *push_into_joins(struct planner *planner, const struct relation *relation,
                                 struct expr_list terms);
/* join_order.c. Takes an equality that every branch of an OR has out of it. Returns whether there
 * was any. */
bool factor_equalities(struct arena *arena, struct expr_list *terms);
/* For a chain of inner joins, in which a comma or a CROSS JOIN would get no key from `terms`: joins
 * with no conditions, in an order that is better connected, under a projection that has the columns
 * of `top`. The conditions are then in `terms`. Returns NULL if the order is as good as any. */
struct relation *reorder_joins(struct arena *arena, const struct relation *top,
                               struct expr_list *terms);
/* lookup_join.c */
struct step *lower_lookup_join(struct planner *planner, const struct relation *relation,
                               struct step *left);

/* fork.c. Prunes what is under the forks of a pruned tree, and returns it without them. */
struct step *dissolve_forks(struct planner *planner, struct step *step);

/* scan.c */
/* A table that the job reads. */
struct source {
    const struct catalog_table *table;
    struct table_traits traits;
    struct connector_settings settings;
    struct scan_spec spec;
    struct slice placeholder; /* what its NORMALIZE replaces from state */
};

/* Whether a table upstream has its watermark on a TIMESTAMP_LTZ. */
bool step_follows_instants(struct planner *planner, const struct step *step);

/* sink.c */
/* A table that the job writes, and what each statement sends to it. */
struct sink {
    const struct table_definition *table;
    struct table_traits traits;
    struct connector_settings settings;
    const struct type *input;
    bool is_result;              /* of a bare SELECT */
    struct overwrite *overwrite; /* or NULL */
    uint32_t branch_count;
    struct step **branches;
};

/* The current statement's. If it or `order` is to sort the rows, `query` no longer does. */
struct sink *sink_of_statement(struct planner *planner, struct relation *query,
                               struct sort_order *order);
/* Gives a query's rows the order and the changes that its sink takes. */
struct step *sink_adapt(struct planner *planner, const struct sink *sink, struct step *step,
                        struct sort_order order);
struct demand sink_demand(struct arena *arena, const struct sink *sink, const struct step *step);
void sink_add_dead_letters(struct planner *planner);
/* The step that takes all its branches, or NULL if it has none. */
struct step *sink_step(struct planner *planner, struct sink *sink);
