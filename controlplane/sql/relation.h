/* A bound script: what each statement means, with names resolved and types checked, before any
 * choice of operators. The binder makes it, and the planner reads it.
 *
 * Relations form trees: each use of a table, a view or a WITH query gets its own copy. The planner
 * finds what they share.
 */
#pragma once

#include "controlplane/config/settings.h"
#include "controlplane/sql/script.h"
#include "operators/connectors/connector.h"
#include "operators/plugin/plugin.h"
#include "operators/relational/specs.h"

/* A CREATE TABLE. Every use without an OPTIONS hint points at the same one. */
struct catalog_table {
    struct table_definition definition;
    const struct type *schema;         /* all columns, as declared */
    const struct expr *const *columns; /* each over the stored columns */
    uint32_t time_column;              /* of `schema`, or NO_COLUMN */
    const struct expr *watermark;      /* over `schema` */
};

/* The kinds of relation, each with the columns that it gives. Their classes are in plan/operators/.
 */
struct relation_class;
extern const struct relation_class SCAN_RELATION;    /* the table's schema */
extern const struct relation_class VALUES_RELATION;  /* also a SELECT without FROM */
extern const struct relation_class FILTER_RELATION;  /* the input's columns */
extern const struct relation_class PROJECT_RELATION; /* `outputs` */
/* UNION ALL of inputs that have its types. The other set operations are built from aggregates and
 * joins. */
extern const struct relation_class UNION_RELATION;
extern const struct relation_class AGGREGATE_RELATION; /* the key, then the calls; also DISTINCT */
/* The input's columns, then window_start, window_end and window_time. The older GROUP BY TUMBLE
 * is this under an aggregate whose key holds all three. */
extern const struct relation_class WINDOW_RELATION;
extern const struct relation_class OVER_RELATION; /* the input's columns, then the calls */
/* The left's columns, then the right's unless it is a semi or anti join. */
extern const struct relation_class JOIN_RELATION;
extern const struct relation_class UNNEST_RELATION;  /* as unnest_spec, keeping every column */
extern const struct relation_class PROCESS_RELATION; /* as process_spec */
extern const struct relation_class MATCH_RELATION;   /* as match_spec */
extern const struct relation_class SORT_RELATION;    /* ORDER BY, LIMIT or both */
/* Its input, of which the other forks with its id have copies. */
extern const struct relation_class FORK_RELATION;

struct relation {
    const struct relation_class *class;
    const struct type *schema;
    struct span span; /* what an error about it points at */
    uint32_t input_count;
    struct relation **inputs;
    struct column_list key;      /* its GROUP BY or PARTITION BY */
    struct aggregate_list calls; /* of an OVER, also ROW_NUMBER, RANK, DENSE_RANK and LAG */
    union {
        struct {
            const struct catalog_table *table;
        } scan;
        struct values_spec values;
        struct {
            const struct expr *condition;
        } filter;
        struct {
            const struct expr *const *outputs;
        } project;
        struct {
            int64_t ttl_ms; /* from a STATE_TTL hint, or -1 */
        } aggregate;
        /* time_column is always a column, and zone is unset: the planner knows which columns are
         * event time and processing time. */
        struct window window;
        struct {
            struct sort_order order;
            bool by_rows;
            int64_t preceding;
        } over;
        struct {
            enum join_kind kind;
            /* Over both sides' columns; NULL for a cross join. NOT IN is an anti join on
             * OR(a = b, a IS NULL, b IS NULL), and a scalar subquery is a left join. */
            const struct expr *condition;
            uint32_t as_of_column; /* the left's column in FOR SYSTEM_TIME AS OF, or NO_COLUMN */
            int64_t ttl_ms[2];     /* from a STATE_TTL hint, or -1 */
            struct options lookup_hint;
            /* Set by the planner: how many of the condition's first terms are from ON. */
            uint32_t on_term_count;
            /* Of a left join whose right side is only the UNNEST of a value of the left, and whose
             * ON reads only the left and the right's last `element_count` columns. */
            const struct expr *collection; /* or NULL */
            uint32_t element_count;
            bool ordinality;
        } join;
        struct {
            uint32_t column;
            bool outer, ordinality;
            const struct expr *condition; /* over its own columns, or NULL */
        } unnest;
        struct {
            struct plugin_use *use;
            struct column_list columns;
            uint32_t time_column;
        } process;
        struct {
            struct pattern *pattern;
            struct column_list columns;
            struct sort_order order; /* it starts with the time */
            bool needs_event_time;
        } match;
        struct {
            struct sort_order order;
            int64_t offset;
            int64_t limit; /* or -1 */
        } sort;
        struct {
            uint32_t id;
            bool is_first; /* of the branches of the union above */
        } fork;
    };
};

/* A copy of `pattern` over no input, one or two. */
struct relation *relation_over(struct arena *arena, struct relation pattern, struct relation *first,
                               struct relation *second);
struct relation *relation_project(struct arena *arena, struct relation *input,
                                  const struct type *schema, const struct expr *const *outputs);
/* It has the same inputs, in a list of its own. */
struct relation *relation_copy(struct arena *arena, const struct relation *relation);

static inline bool join_keeps_right(enum join_kind kind)
{
    return kind != JOIN_SEMI && kind != JOIN_ANTI;
}

/* Whether a join may give NULLs in place of a row of the left (0) or the right (1). */
static inline bool join_pads(enum join_kind kind, uint32_t side)
{
    return kind == JOIN_FULL || kind == (side ? JOIN_LEFT : JOIN_RIGHT);
}

/* An INSERT, or a bare SELECT. */
struct bound_statement {
    /* Has the columns of struct sink_spec's input, already cast to their types. */
    struct relation *query;
    const struct catalog_table *sink; /* NULL for a bare SELECT */
    struct span span;
    const struct zone *zone; /* these two as they were set at the statement */
    int64_t ttl_ms;
    bool overwrites;
    /* The partition that it overwrites even with no rows, as in struct overwrite; or NULL. */
    const struct expr *const *partition;
};

/* What a statement prints without a job: one of a table, a text and a plan. */
struct bound_report {
    const struct type *row;
    uint32_t row_count;
    struct value *cells; /* row by row */
    const char *text;
    struct bound_statement *explained;
};

struct bound_script {
    const struct script *script;
    const struct script_index *index;
    uint32_t statement_count;
    struct bound_statement *statements;
    uint32_t report_count;
    struct bound_report *reports;
    bool is_alone; /* a statement or a set of them in a session, which has the terminal to itself */
    /* The table that table.exec.bad-rows.table names, or NULL. */
    const struct catalog_table *dead_letters;
    int64_t
        *fixed_now_ms; /* of its struct expr_context: the job's start in batch mode, else zero */
};

/* Parses and binds a whole script, and applies its SETs to `settings`. */
bool sql_bind(struct arena *arena, const struct script *script, struct settings *settings,
              struct bound_script *bound, struct error *error);
