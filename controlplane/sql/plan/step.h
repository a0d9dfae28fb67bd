/* A step is an operator that has been chosen, but whose columns may still change. Its class tells
 * the passes all that they need to know of its kind. Every class is in operators/.
 *
 * 1. A step names input columns only in the fields of struct step, so that pruning can renumber
 *    them. All else that its class needs is in `own`.
 * 2. Its columns are those that it passes on, then its aggregates, then any of its own.
 * 3. A class states only where it differs from the default: one input, whose rows it stores if that
 *    is keyed, and whose columns it passes on.
 */
#pragma once

#include "controlplane/sql/exprs.h"
#include "controlplane/sql/relation.h"

struct planner;
struct step;
struct meaning;

/* What the readers of a step ask of its retractions. */
struct demand {
    bool *exact;      /* the columns in which one must equal its row */
    bool of_versions; /* they go to a temporal join, which takes upserts by their key */
    bool of_state;    /* they are taken out of an operator's state, and not just passed to a sink */
};

struct step_class {
    const char *name; /* "TimeSort"; stored */
    const struct operator_class *runs;
    /* Completes the spec of the step's node, which is `own` at first. It may choose another class,
     * or set the planner's error. */
    void (*specify)(struct planner *planner, const struct step *step);

    /* Columns. */
    enum { PASSES_INPUT, PASSES_KEY, PASSES_COLUMNS } passes;
    bool is_join; /* it reads, and passes on, the columns of two inputs side by side */
    bool condition_reads_output; /* and not the input */
    /* In place of prune_operator. */
    struct step *(*prune)(struct planner *planner, struct step *step, const bool *wanted);
    /* Once all statements are planned, and so all its readers are known. */
    void (*finish)(struct planner *planner, struct step *step);

    /* Changes. */
    bool retracts_from_state;
    bool relays; /* see struct node */
    enum stray_effect strays;
    /* In place of protect_inputs. */
    void (*protect)(struct planner *planner, struct step *step, struct demand demand);
    const char *insert_only_advice; /* what to write for a table that cannot take its updates */
    /* If a column is the end of a window of processing time, and no row of that window leaves this
     * step late: the window's zone. */
    const struct zone *(*closing_zone)(const struct step *step, uint32_t column);

    /* Rows that come again, in a job that is only at-least-once. */
    const char *replay_effect; /* of an insert: "counts a replayed row twice" */
    bool (*escapes_replay_effect)(const struct step *step);
    bool takes_replayed_changes; /* without lasting harm, although it keeps state */

    /* Identity. All the text that these give is stored, so it never changes: see identity.h. */
    enum { STATE_IF_KEYED, STATE_ALWAYS, STATE_NEVER } keeps_state;
    bool leaves_no_trace; /* in the identities of the steps after it */
    bool hides_widening;  /* see column_is_widened */
    /* What it does besides its key, aggregates and condition, with names[c] for input column c:
     * "rows 1 to 3 by price DESC". Steps that agree in all of those are shared. */
    const char *(*parameters)(struct arena *arena, const struct step *step,
                              const char *const *names);
    /* Its parameters in its outline, if that has fewer. */
    const char *(*outline_parameters)(struct arena *arena, const struct step *step,
                                      const char *const *names);
    /* Set if its aggregates are matched one by one. Says what would corrupt one that is added,
     * "it would get the retractions of rows", or gives NULL. */
    const char *(*why_none_added)(const struct step *step);
    /* Parameters that may change without its state being lost. */
    const char *(*constants)(struct arena *arena, const struct step *step);
    /* The lineage of a column of its own, in place of "Name.1". */
    const char *(*own_column)(struct arena *arena, const struct step *step, uint32_t column);
    /* Adds what else it stores. */
    void (*add_meaning)(struct meaning *meaning, const struct step *step);
    /* Adds what else the state of its aggregates rests on to `text`. */
    const char *(*add_premises)(struct arena *arena, const struct step *step, const char *text);
    /* Writes the whole meaning of a source or a sink. */
    void (*identify)(struct meaning *meaning, const struct step *step);

    /* Sharing. */
    bool spans_statements;
    /* In what `parameters` leaves out. */
    bool (*equals)(const struct step *a, const struct step *b);

    /* EXPLAIN, which by default quotes its stored `parameters` and `constants` in explain_line. To
     * reword those, give it this instead. */
    const char *(*explain)(struct arena *arena, const struct step *step, const char *const *names);
};

enum time_attribute { ATTRIBUTE_NONE, ATTRIBUTE_EVENT_TIME, ATTRIBUTE_PROCESSING_TIME };
enum window_part { PART_NONE, PART_START, PART_END, PART_TIME };

/* What a column is, besides its type. */
struct column_trait {
    enum time_attribute time;
    enum window_part part;
    const struct window *window; /* set with `part` */
};

struct step_input {
    struct step *from;
    enum port port;
    bool keyed;
    struct column_list key;
    /* Or NO_COLUMN. Where rows already have their window, this is its end. */
    uint32_t time_column;
    int64_t ttl_ms;
    bool takes_upserts; /* a retraction need only have the key of its row */
};

/* Where a step's rows come from, in terms that outlast an edit of the script. */
struct lineage {
    const char **operands, **columns; /* what it reads, and what it gives */
    /* The columns without float_key, which one DISTINCT call puts on the argument of others. */
    const char **plain_columns;
    uint64_t upstream; /* a hash of the operators that shaped the rows; zero for none */
    uint64_t outline;  /* the same of their outlines */
};

struct step {
    const struct step_class *class;
    void *own;           /* often its operator's spec, without what names input columns */
    const char *subject; /* what its name shows in place of its key, or NULL */
    const struct type *schema;
    const struct bound_statement *statement;
    uint32_t input_count;
    struct step_input *inputs;

    struct column_trait *traits;
    const struct step *updater; /* the step that its updates come from; NULL if it only inserts */
    bool bounded;
    /* Rows differ in `unique_key`, and each -U is followed by a +U of the same key. */
    bool is_unique;
    struct column_list unique_key;
    bool old_rows_are_read; /* its -U rows matter to some step after it; set once all are made */
    bool rejects;           /* it may come upon a bad row, even if no expression fails */

    const struct expr *condition;      /* or NULL */
    const struct expr *const *outputs; /* if it computes all its columns */
    bool remembers;                    /* it retracts just the outputs that it has emitted */
    struct aggregate_list aggregates;
    struct sort_order order;
    uint32_t column; /* or NO_COLUMN; this and `columns` mean what its class says */
    struct column_list columns;

    struct step *shared; /* what share_steps has made of it */
    uint32_t reader_count;
    struct step **readers;
    struct lineage lineage;
    struct node *node;
};

static inline uint32_t step_width(const struct step *step)
{
    return step->schema->field_count;
}

static inline const struct type *step_type(const struct step *step, uint32_t column)
{
    return step->schema->fields[column].type;
}

/* A copy of a struct's initialiser, in the planner's arena. */
#define PLAN_NEW(planner, type, ...)                                                               \
    ((struct type *)arena_copy((planner)->arena, &(struct type){__VA_ARGS__}, sizeof(struct type)))

/* A step with plain columns and no input yet. */
struct step *step_new(struct planner *planner, const struct step_class *class,
                      const struct type *schema);
/* Adds an input that is not keyed. The step takes on its updates and its boundedness. */
struct step_input *step_add_input(struct planner *planner, struct step *step, struct step *from);
/* A step with one input, whose columns come first in `schema` and keep their traits. */
struct step *step_extend(struct planner *planner, const struct step_class *class, struct step *from,
                         const struct type *schema);
void step_key_input(struct step_input *input, struct column_list key);
/* Names its unnamed columns after what they hold. One of its own is called `own_name`. */
void step_name_results(struct planner *planner, struct step *step, const char *own_name);
/* Has it compute just the marked columns of a row. Returns the place of each. */
const uint32_t *step_give_columns(struct arena *arena, struct step *step, const struct type *row,
                                  const bool *marked);

const struct type *step_input_schema(const struct step_input *input);
/* The columns that its expressions read: its first input's, or those of both sides of a join. */
const struct type *step_operands(struct arena *arena, const struct step *step);
/* The operands that it passes on. */
struct column_list step_passed(struct arena *arena, const struct step *step);
uint32_t step_first_aggregate(const struct step *step);
bool step_keeps_state(const struct step *step);
/* Whether its condition or any of its outputs passes a test. */
bool step_has_expr(const struct step *step, bool (*test)(const struct expr *));
/* Marks what its condition and its `wanted` outputs read. NULL wants them all. */
void step_mark_reads(const struct step *step, const bool *wanted, bool *read);
/* Has its condition and its outputs read column places[c] in place of column c. */
void step_remap(struct arena *arena, struct step *step, const uint32_t *places);
/* Its condition and its outputs, over `input`, for a spec. */
struct calc_spec step_calc_spec(const struct planner *planner, const struct step *step,
                                const struct type *input);
/* For step_class.equals. */
bool step_same_own(const struct step *a, const struct step *b);

/* No watermark closes a window of processing time, so a rank, a join or a GROUP BY over it is an
 * ordinary one, which updates. But it may forget a window once TIME_SETTLED has passed its end,
 * provided that no step on the way from the window can give a row of it later: one that keeps rows
 * back, or whose own key spans windows. This finds such an end in a step's key. */
struct closing step_closing(struct planner *planner, const struct step *step);
const struct zone *step_closing_zone(const struct step *step, uint32_t column);
/* For step_class.closing_zone: of a place in its key, and of an input column that it passes on at
 * once. */
const struct zone *closing_zone_of_key(const struct step *step, uint32_t place);
const struct zone *closing_zone_of_input(const struct step *step, uint32_t column);
