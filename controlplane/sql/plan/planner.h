/* The planner's passes, which plan.c runs. Each is a walk that asks the class of a relation or of a
 * step (step.h) what to do with it. An error ends planning by a jump to plan.c.
 *
 * In batch mode the operators are those of a stream, and so are checkpoints and recovery. But:
 * 1. Every source is bounded, and gives no watermark before its end. So no row is late.
 * 2. A step that updates is followed by one that waits for its final rows. So what comes after it
 *    only sees inserts, and never computes on a result that is later taken back.
 * 3. No state expires.
 * 4. An aggregate without a key gives one row, even over none.
 * 5. The ORDER BY of an INSERT is the order in which its rows are written.
 */
#pragma once

#include <setjmp.h>

#include "controlplane/sql/plan.h"
#include "controlplane/sql/plan/step.h"

struct relation_class {
    /* Chooses its steps, and gives them their schemas, keys and changes. The one that is returned
     * has the relation's columns. */
    struct step *(*lower)(struct planner *planner, const struct relation *relation);
    /* Optional: a filter's term as its inputs would see it, or NULL if that cannot pass. */
    const struct expr *(*term_below)(struct arena *arena, const struct relation *relation,
                                     const struct expr *term);
    /* Optional: does the work of push_filters, in place of `term_below`. */
    struct relation *(*push_filters)(struct planner *planner, const struct relation *relation,
                                     struct expr_list terms);
    /* Optional: marks the input columns that it groups by, besides its key. */
    void (*mark_keys)(const struct relation *relation, bool *is_key);
    /* Optional: in place of asking all its inputs. */
    bool (*is_bounded)(struct planner *planner, const struct relation *relation);
};

struct planner {
    struct arena *arena;
    const struct script *script;
    const struct settings *settings;
    struct error *error;
    struct plan *plan;
    jmp_buf escape;
    const struct bound_statement *statement; /* the one being planned */
    enum bad_rows bad_rows;
    bool is_batch;
    bool needs_changes; /* what is being lowered feeds a join FOR SYSTEM_TIME AS OF */
    bool as_written;    /* leaves out the rewrites that change what is stored */
    struct fork *forks; /* the latest first */
    uint32_t source_count, sink_count, step_count;
    uint32_t running_total_count; /* in this statement */
    struct source **sources;
    struct sink **sinks;
    struct step **steps; /* those that share_steps has kept, each after its inputs */
};

/* plan.c. This is for an error that another module has set. */
_Noreturn void planner_escape(struct planner *planner);
#define planner_fail(planner, ...)                                                                 \
    (error_set((planner)->error, __VA_ARGS__), planner_escape(planner))
#define planner_fail_at(planner, span, ...)                                                        \
    (script_error((planner)->script, (span), (planner)->error, __VA_ARGS__),                       \
     planner_escape(planner))
/* "job.sql:14:8". */
const char *planner_where(const struct planner *planner, struct span span);
/* Asked just before a rewrite that changes what is stored: whether to make it. */
bool planner_rewrites(struct planner *planner);

/* push_filters.c. Returns a tree that equals `relation` filtered by `terms`, and leaves it as it
 * is. */
struct relation *push_filters(struct planner *planner, const struct relation *relation,
                              struct expr_list terms);
struct relation *filtered(struct arena *arena, struct relation *input, struct expr_list terms);

/* float_keys.c. A value with the same bits wherever it is equal. A bare NaN becomes NULL unless
 * `nans_match`. A type with no FLOAT or DOUBLE in it is returned as it is. */
const struct expr *float_key(struct planner *planner, const struct expr *value, bool nans_match);
/* What float_key made an expression of, or else that itself. */
const struct expr *float_key_operand(const struct expr *expr);
/* Does that to the columns of its input that a relation groups, partitions or counts apart. */
void mend_float_keys(struct planner *planner, struct relation *relation);

/* lower.c */
struct step *lower(struct planner *planner, const struct relation *relation);
bool relation_is_bounded(struct planner *planner, const struct relation *relation);
struct connector_settings planner_connector_settings(const struct planner *planner);
/* These refuse `user` ("TUMBLE") a column that is not a time attribute, and an input that updates.
 */
_Noreturn void refuse_plain_time(struct planner *planner, struct span span, const char *user,
                                 const char *column);
_Noreturn void refuse_updates(struct planner *planner, struct span span, const char *user,
                              const struct step *from);

/* prune_columns.c. Returns steps that give just the wanted columns, in their order, and in which no
 * row is wider than its readers need. NULL wants them all. Traits and unique keys mean nothing
 * afterwards. */
struct step *prune_columns(struct planner *planner, struct step *step, const bool *wanted);
/* Keeps the columns that the step names or that are wanted of it, and all its own. */
struct step *prune_operator(struct planner *planner, struct step *step, const bool *wanted);
/* The same, and its input gets the columns in the order in which the step uses them. */
struct step *prune_aggregate(struct planner *planner, struct step *step, const bool *wanted);
/* Narrows an input to the columns in `read`, to which it adds those that the step names. */
void prune_input(struct planner *planner, struct step *step, uint32_t input, bool *read);
/* Ends the pruning of a step that still has the `given` columns. NULL gives them all. */
struct step *prune_outputs(struct planner *planner, struct step *step, const bool *given,
                           const bool *wanted);

/* protect_retractions.c. Makes calcs remember where a clock or a random number would spoil a
 * retraction, and refuses what cannot. `step` is pruned. */
void protect_retractions(struct planner *planner, struct step *step, struct demand demand);
/* Demands whole rows of each input, or the key of one that gives upserts. */
void protect_inputs(struct planner *planner, struct step *step, struct demand demand);
/* Demands these columns of `from`, or with `whole_rows` all. */
struct demand demand_of(struct arena *arena, const struct step *from, struct column_list columns,
                        bool whole_rows);
/* The first call that reads a clock or a random number, or NULL. `expr` may be NULL. */
const struct expr *find_volatile(const struct expr *expr);
_Noreturn void refuse_retractions(struct planner *planner, const char *what,
                                  const struct step *updater, const char *remedy);
_Noreturn void refuse_volatile(struct planner *planner, const struct expr *call, const char *place,
                               const struct step *updater, const char *remedy);

/* share_steps.c. Enters a tree in planner->steps, and fills in `readers`. Returns its root. */
struct step *share_steps(struct planner *planner, struct step *step);

/* build_nodes.c */
void finish_steps(struct planner *planner);
/* Adds the nodes of a step, and of all before it, to the plan. */
void build_nodes(struct planner *planner, struct step *step);
/* No kernel may get a column of another physical type than it reads. An expression may be NULL. */
void check_reads(struct planner *planner, const struct expr *const *exprs, size_t count,
                 const struct type *row);

/* explain.c. Nothing that is stored or shared depends on these. */
const char *explain_name(struct arena *arena, const struct step *step);
const char *explain_detail(struct arena *arena, const struct step *step);
/* Its outputs, its aggregates, `words`, and its condition. */
const char *explain_line(struct arena *arena, const struct step *step, const char *const *names,
                         const char *words);
const char *explain_outputs(struct arena *arena, const struct step *step, const char *const *names);
