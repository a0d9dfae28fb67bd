/* What the binder's files share.
 *
 * 1. While a query is bound, an EXPR_COLUMN holds an id that is unique in the script, not a
 *    position. A flow is a relation with the ids of its columns; ids become positions only when an
 *    expression is put into a relation.
 * 2. An id that a flow lacks is a column of an enclosing query, or the value of a subquery that is
 *    not joined yet. The flow_ functions deal with both, so their callers need not.
 * 3. Everything lives in the arena, so a failure needs no clean-up: it sets the error and jumps
 *    back to sql_bind. No function here returns a failure.
 */
#pragma once

#include <setjmp.h>

#include "controlplane/sql/exprs.h"
#include "controlplane/sql/flink_notes.h"
#include "controlplane/sql/parse/syntax.h"
#include "controlplane/sql/relation.h"

struct flow {
    struct relation *relation;
    const uint32_t *ids;
    uint32_t height; /* of the relation's tree */
    /* Conditions that read an enclosing query. They are carried up, and end in the join that
     * brings the two queries together. */
    struct expr_list correlation;
};

/* What is known about an id. */
struct column_facts {
    const struct flow *home;     /* set once a subquery has read it: a flow that has it */
    const struct flow *subquery; /* the subquery that gives it, to be joined when it is needed */
    bool counts_rows;    /* it is the number of that subquery's rows, not one of its columns */
    struct name mention; /* the last time that it was named */
    uint32_t likely_position;
};

struct binder {
    struct arena *arena;
    const struct script *script;
    const struct script_index *index;
    struct settings *settings;
    struct expr_context context;
    uint32_t depth_limit, column_limit;
    uint64_t size_limit_bytes;

    struct error *error;
    jmp_buf *escape;
    uint32_t depth;
    uint64_t spent_bytes;
    struct span span; /* of the statement */

    uint32_t doubled_count; /* the subqueries of IN that are read twice */
    uint32_t id_count;
    struct column_facts *facts;
    struct catalog *catalog;
    const struct with_entry *with; /* the WITH queries in sight, innermost first */
};

/* A bound query. Its columns are not computed until someone asks. */
struct query_result {
    struct flow flow;
    struct span span;
    struct expr_list exprs;
    struct name *names; /* with the span of each column's expression */
    bool single_row;    /* it has at most one row for each row of the enclosing query */
    /* A lone aggregate used as a value: `exprs` are right even if the flow has no row. */
    bool outlives_rows;
};

struct with_entry {
    const struct with_entry *next;
    const char *name;
    struct query_result result;
};

struct scope_column {
    const char *table; /* or NULL */
    const char *name;
    uint32_t id;
    const struct type *type;
    bool qualified_only; /* USING has merged it with another */
};

/* A FROM clause, or part of one, and the names that it offers. */
struct scope {
    const struct scope *parent; /* the enclosing query's */
    struct flow flow;
    const struct flow *second; /* the right side, while ON is bound */
    uint32_t count;
    struct scope_column *columns;
    /* Set where expressions are over groups: in SELECT and later clauses, outside aggregates. */
    struct grouping *grouping;
};

/* Where an expression stands. */
struct clause {
    const char *name; /* for errors: "WHERE" */
    const struct scope *scope;
    struct over_calls *overs;           /* NULL where OVER is not allowed */
    const struct query_result *aliases; /* the select list, where its names may be used */
    bool aliases_first;
    bool without_subqueries;
    const struct match_place *match; /* in DEFINE and MEASURES */
};

/* An aggregate, or a function with OVER. */
struct bound_call {
    struct aggregate_call call; /* its `args` and `filter` are not set yet */
    const struct expr *args[AGGREGATE_MAX_ARGS];
    const struct expr *filter;
    uint32_t id;
};

struct bound_calls {
    uint32_t count;
    struct bound_call *items;
};

struct group_key {
    const struct expr *expr;
    const struct expr *column; /* what stands for it after grouping */
};

/* A WHERE or a HAVING. */
struct predicate {
    struct span span;
    struct expr_list tests;
    uint32_t semi_join_count;
    struct semi_join {
        enum join_kind kind;
        struct flow flow;
        struct span span;
    } * semi_joins;
};

enum query_use {
    QUERY_USE_STATEMENT, /* only here does ORDER BY without LIMIT mean anything */
    QUERY_USE_TABLE,
    QUERY_USE_VALUE,
};

/* binder.c */
#define binder_fail(binder, span, ...)                                                             \
    (error_set((binder)->error, __VA_ARGS__), binder_fail_at((binder), (span)))
/* For an error that another module has set. */
_Noreturn void binder_fail_at(struct binder *binder, struct span span);
/* For an error that is set, about a name that was not found. */
_Noreturn void binder_fail_suggesting(struct binder *binder, struct span span,
                                      const struct suggestion *suggestion);
const char *binder_where(struct binder *binder, struct span span);
void binder_check_depth(struct binder *binder, uint32_t depth, struct span span);
void binder_check_columns(struct binder *binder, uint32_t count, struct span span);
/* Counts work against limits.script-size, since a short script can stand for a huge one. */
void binder_spend(struct binder *binder, uint64_t bytes);
/* Counts one more use of an expression, and returns it. */
const struct expr *binder_reuse(struct binder *binder, const struct expr *expr);
uint32_t binder_new_id(struct binder *binder);
const struct expr *binder_call(struct binder *binder, struct span span, const char *name,
                               const struct expr *const *args, uint32_t count);
#define CALL(binder, span, name, ...)                                                              \
    binder_call((binder), (span), (name), (const struct expr *[]){__VA_ARGS__},                    \
                COUNT_OF(((const struct expr *[]){__VA_ARGS__})))
/* AND or OR of one or more. */
const struct expr *binder_combine(struct binder *binder, struct span span, const char *name,
                                  struct expr_list list);
/* IS NOT DISTINCT FROM, for each pair. */
struct expr_list binder_match(struct binder *binder, const struct expr *const *left,
                              const struct expr *const *right, uint32_t count, struct span span);
const struct expr *binder_cast(struct binder *binder, struct span span, const struct expr *expr,
                               const struct type *type);
const struct type *binder_nullable(struct binder *binder, const struct type *type);
void expr_list_add(struct binder *binder, struct expr_list *list, const struct expr *expr);
/* Replaces each part for which `replace` does not give NULL, from the top down. */
const struct expr *binder_rewrite(struct binder *binder, const struct expr *expr,
                                  const struct expr *(*replace)(struct binder *,
                                                                const struct expr *, void *),
                                  void *context);
/* Replaces each of the columns in `from` by its counterpart in `to`. */
struct expr_list binder_replace_columns(struct binder *binder, struct expr_list exprs,
                                        struct expr_list from, struct expr_list to);
/* Adds the columns that an expression reads to a list, unless they are in it. */
void binder_list_columns(struct binder *binder, const struct expr *expr, struct expr_list *columns);

/* flow.c. Columns that a function adds come last, so positions stay valid. */
static inline uint32_t flow_width(const struct flow *flow)
{
    return flow->relation->schema->field_count;
}
/* Or NO_COLUMN. */
uint32_t flow_position(const struct binder *binder, const struct flow *flow, uint32_t id);
const struct expr *flow_column(struct binder *binder, const struct flow *flow, uint32_t position);
bool flow_has_any(struct binder *binder, const struct flow *flow, const struct expr *expr);
bool flow_has_all(struct binder *binder, const struct flow *flow, const struct expr *expr);
/* Turns ids into positions. The flow has them all. */
const struct expr *flow_localize(struct binder *binder, const struct flow *flow,
                                 const struct expr *expr);
/* Makes a relation of `pattern` over the inputs. With no `ids`, its columns get new ones. */
struct flow flow_make(struct binder *binder, struct relation pattern, const struct flow *inputs,
                      uint32_t input_count, const uint32_t *ids);
/* The same, for a relation that has its input's columns and then `count` more. */
struct flow flow_extend(struct binder *binder, struct relation pattern, struct flow input,
                        const struct field *fields, const uint32_t *ids, uint32_t count);
/* One row, with a column that has no name in SQL. */
struct flow flow_single_row(struct binder *binder, struct span span);
/* Its own tree, with the same ids. */
struct flow flow_copy(struct binder *binder, struct flow flow);
/* Exactly these columns, which the flow must be able to compute. */
struct flow flow_project(struct binder *binder, struct flow flow, struct expr_list exprs,
                         const struct name *names, const uint32_t *ids, struct span span);
/* Adds a column for each expression that is not one yet, and gives their positions. */
uint32_t *flow_compute(struct binder *binder, struct flow *flow, struct expr_list exprs,
                       struct span span);
uint32_t flow_compute_one(struct binder *binder, struct flow *flow, const struct expr *expr,
                          struct span span);
struct flow flow_filter(struct binder *binder, struct flow flow, struct expr_list conditions,
                        struct span span);
/* The right's correlation becomes part of the condition. `pattern` has the kind and the hints. */
struct flow flow_join(struct binder *binder, struct relation pattern, struct flow left,
                      struct flow right, struct expr_list conditions);
struct relation flow_join_pattern(enum join_kind kind, struct span span);
struct flow flow_union(struct binder *binder, const struct flow *inputs, uint32_t count,
                       const uint32_t *ids, struct span span);

/* correlate.c */
/* Joins the subqueries whose values the expression reads. */
void flow_join_subqueries(struct binder *binder, struct flow *flow, const struct expr *expr);
/* Gives the flow all that the expressions read, and returns them as it can compute them. */
struct expr_list flow_supply(struct binder *binder, struct flow *flow, struct expr_list exprs,
                             struct span span);
/* Columns such that the correlation keeps or drops all rows that agree on them, so that a step
 * which is done for each group of them can go before it. They are added to `keys`. */
void flow_add_correlation_keys(struct binder *binder, struct flow *flow, struct column_list *keys,
                               struct span span);
/* Gives a row of NULLs to each row of the enclosing query that the correlation matches nothing for.
 */
struct flow flow_pad(struct binder *binder, struct flow flow, struct span span);
/* Computes the results, and takes away their correlation. In its place each gets a last column for
 * each of the enclosing query's that any of them read. Returns those. */
struct expr_list flow_share_domain(struct binder *binder, struct query_result *results,
                                   uint32_t count, struct span span);

/* result.c */
void result_add(struct binder *binder, struct query_result *result, const struct expr *expr,
                struct name name);
/* Computes the result's columns as the first of its flow. Every id is new. */
struct query_result result_compute(struct binder *binder, struct query_result result);
/* The same, on a tree of its own. */
struct query_result result_copy(struct binder *binder, struct query_result result);
struct query_result result_of_flow(struct binder *binder, struct flow flow, uint32_t count,
                                   struct span span);
struct query_result result_distinct(struct binder *binder, struct query_result result,
                                    int64_t ttl_ms);
/* As in Flink, a second column called id becomes id0. */
struct query_result result_with_unique_names(struct binder *binder, struct query_result result);
/* Does nothing if `names` is empty. */
struct query_result result_rename(struct binder *binder, struct query_result result,
                                  struct names names);

/* scope.c */
/* Offers the first `count` columns of a flow. */
struct scope scope_of_flow(struct binder *binder, const struct scope *parent, struct flow flow,
                           uint32_t count, const char *table);
/* The column that a name without a table stands for in this scope itself, or NULL. */
const struct scope_column *scope_find(struct binder *binder, const struct scope *scope,
                                      struct name name);
const struct expr *bind_name(struct binder *binder, const struct clause *clause, struct names path);
const struct expr *bind_field(struct binder *binder, const struct expr *row, struct name name);
void bind_star(struct binder *binder, const struct clause *clause, const struct term *star,
               struct query_result *result);

/* scalar.c */
const struct expr *bind_term(struct binder *binder, const struct clause *clause,
                             const struct term *term);
struct expr_list bind_terms(struct binder *binder, const struct clause *clause,
                            struct term_list terms);
bool scalar_function_exists(const char *name);
_Noreturn void refuse_function(struct binder *binder, struct name name);
/* The fields of a row in brackets, or else the one term. */
struct expr_list bind_row(struct binder *binder, const struct clause *clause,
                          const struct term *term);
const struct expr *bind_condition(struct binder *binder, const struct clause *clause,
                                  const struct term *term);
/* A term that reads no column. `what` is for errors: "a window's size". */
const struct expr *bind_constant(struct binder *binder, const char *what, const struct term *term);
int64_t bind_duration_ms(struct binder *binder, const char *what, const struct term *term);

/* subquery.c */
const struct expr *bind_subquery(struct binder *binder, const struct clause *clause,
                                 const struct term *term);
struct predicate bind_predicate(struct binder *binder, const struct clause *clause,
                                const struct term *term);
struct flow predicate_apply(struct binder *binder, const struct predicate *predicate,
                            struct flow flow);

/* aggregate.c */
/* Checks a call's arguments, and gives it a type and an id. */
struct bound_call call_make(struct binder *binder, const char *name, struct expr_list args,
                            bool distinct, struct span span);
struct bound_call bind_call(struct binder *binder, const struct clause *clause,
                            const struct term *term);
/* Adds a call unless the list has its like, and returns its column. */
const struct expr *calls_add(struct binder *binder, struct bound_calls *calls,
                             struct bound_call call);
/* Computes the calls' arguments. */
struct aggregate_list flow_prepare_calls(struct binder *binder, struct flow *flow,
                                         struct bound_calls calls, struct span span);
struct flow flow_aggregate(struct binder *binder, struct flow flow, const struct group_key *keys,
                           uint32_t key_count, struct bound_calls calls, int64_t ttl_ms,
                           struct span span);

/* grouping.c */
bool term_has_aggregate(const struct term *term);
bool window_has_aggregate(const struct window_clause *window);
struct grouping *grouping_begin(struct binder *binder, const struct scope *scope,
                                const struct select *select, struct span span);
/* An aggregate, GROUPING, or TUMBLE_START and its kin. NULL if the call is none of them. */
const struct expr *bind_group_call(struct binder *binder, const struct clause *clause,
                                   const struct term *term);
/* Makes an expression nullable if it is a key that some grouping set leaves out. */
const struct expr *grouping_loosen(struct binder *binder, const struct grouping *grouping,
                                   const struct expr *expr);
/* The expression over the groups' columns. `grouping` may be NULL. */
const struct expr *grouping_rewrite(struct binder *binder, struct grouping *grouping,
                                    const struct expr *expr);
bool grouping_has_keys(const struct grouping *grouping);
struct flow grouping_finish(struct binder *binder, struct grouping *grouping, int64_t ttl_ms);

/* over.c */
/* Whether a function means nothing without OVER. */
bool function_needs_over(const char *name);
struct over_calls *over_begin(struct binder *binder, const struct select *select);
const struct expr *bind_over(struct binder *binder, const struct clause *clause,
                             const struct term *term);
bool over_is_empty(const struct over_calls *overs);
struct flow over_finish(struct binder *binder, const struct over_calls *overs, struct flow flow);
/* Keeps the rows that LIMIT and OFFSET would, for each row of the enclosing query. */
struct flow flow_limit_each(struct binder *binder, struct flow flow, struct sort_order order,
                            const struct query *query);

/* window.c. Adds window_start, window_end and window_time. */
struct flow bind_window(struct binder *binder, const struct scope *scope,
                        const struct window_arguments *arguments, struct expr_list partition,
                        struct span span);

/* match.c */
struct scope bind_match(struct binder *binder, const struct scope *parent,
                        const struct from_item *item);

/* match_values.c. A name, or a call that is about a match's rows. NULL for any other term. */
const struct expr *bind_match_value(struct binder *binder, const struct clause *clause,
                                    const struct term *term);

/* from.c */
struct scope bind_from(struct binder *binder, const struct scope *parent,
                       const struct from_item *item, struct hint_list hints);
/* What a STATE_TTL hint gives for a table or a subquery, or -1. */
int64_t hinted_ttl_ms(struct binder *binder, struct hint_list hints, const struct from_item *item);

/* select.c */
struct query_result bind_select(struct binder *binder, const struct scope *parent,
                                const struct query *query, enum query_use use);
/* ORDER BY and LIMIT of a query that is not a SELECT. */
struct query_result bind_ending(struct binder *binder, const struct scope *parent,
                                const struct query *query, enum query_use use,
                                struct query_result result);

/* query.c */
struct query_result bind_query(struct binder *binder, const struct scope *parent,
                               const struct query *query, enum query_use use);
