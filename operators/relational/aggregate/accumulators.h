/* The running state of a list of aggregates, for each of many owners (groups, slices, sessions).
 *
 * 1. An owner is an entry of the views' table of owners. Zeroed, it is the state of no rows.
 * 2. Touch an owner before changing it through this module.
 * 3. The layout is part of the stored format. It depends on how types are held, not on their width.
 * 4. Under a time to live, a DISTINCT value expires by itself once it stops coming, and so does one
 *    that MIN, MAX, FIRST_VALUE or LAST_VALUE keeps in reserve. That changes no result by itself.
 *
 *     owner's value    | the caller's | rows, if they retract | words of each call | flags |
 */
#pragma once

#include "operators/relational/aggregate/data_view.h"
#include "operators/relational/output.h"
#include "operators/relational/specs.h"

struct accumulator_options {
    const struct type *input;
    struct aggregate_list aggregates;
    bool retracts;
    struct table_options owners; /* with the size of the caller's own links */
    uint32_t value_bytes;        /* the caller's own, a multiple of 8 */
    struct data_view *extra;     /* one more for each owner, or NULL; this sets its id_offset */
    bool merges;                 /* the caller uses accumulators_merge */
    bool numbered;               /* the caller uses views_next_sequence */
};

struct accumulators {
    struct data_views views;
    const struct type *input;
    const struct data_view *frame; /* OVER's rows, if they leave again: it holds the first ones */
    uint32_t count;
    struct accumulator *each;
    bool retracts, merges;
    bool has_lists; /* some result grows with the number of rows */
    bool has_version_tag;
    /* While the first is set, a result that overflows only sets the second. */
    bool defers_overflow, has_overflowed;
    uint32_t rows_offset, calls_offset;
    uint32_t value_bytes; /* of an owner, in all */
    struct bytes text;
    struct entry **migrated; /* the owners that were restored in another layout, until their frames
                                have followed */
    size_t migrated_count;
    const struct accumulator *former; /* the saved calls, if the stage has an edit */
};

void accumulators_open(struct accumulators *set, struct op *op,
                       const struct accumulator_options *options);
/* An operator's `migrate`, if its state starts with its accumulators. */
void accumulators_op_migrate(struct op *op);
/* Its `restored`, or a part of that. */
void accumulators_op_restored(struct op *op);
/* In `restored`, where there may be a `frame`. */
void accumulators_migrate_frames(struct accumulators *set);

enum action {
    ACTION_ADD,
    ACTION_RETRACT,
    ACTION_CLEAR, /* retracts the last row, which leaves nothing whatever that row holds */
    ACTION_NONE,  /* retracts from no rows */
};

/* How many rows an owner holds. It is only kept where rows retract. */
static inline int64_t *accumulators_rows(const struct accumulators *set, const struct entry *owner)
{
    return (int64_t *)((char *)entry_value(owner) + set->rows_offset);
}

static inline bool accumulators_are_emptied(const struct accumulators *set,
                                            const struct entry *owner)
{
    return set->retracts && *accumulators_rows(set, owner) == 0;
}

/* Counts a row in or out, and says what accumulators_apply is to do with it. */
static inline enum action accumulators_admit(const struct accumulators *set, struct entry *owner,
                                             uint8_t kind)
{
    if (!set->retracts)
        return ACTION_ADD;
    int64_t *rows = accumulators_rows(set, owner);
    if (!row_kind_retracts(kind)) {
        ++*rows;
        return ACTION_ADD;
    }
    if (*rows == 0)
        return ACTION_NONE;
    return --*rows ? ACTION_RETRACT : ACTION_CLEAR;
}

/* Admitted rows of a batch, in order. */
struct changes {
    const struct batch *batch;
    uint32_t count;
    uint16_t *rows;
    struct entry **owners;
    uint8_t *actions; /* never ACTION_NONE */
};

/* With room for all of the batch's rows. */
struct changes changes_new(struct arena *arena, const struct batch *batch);

static inline void changes_add(struct changes *changes, uint32_t row, struct entry *owner,
                               enum action action)
{
    uint32_t i = changes->count;
    changes->count += action != ACTION_NONE;
    changes->rows[i] = (uint16_t)row;
    changes->owners[i] = owner;
    changes->actions[i] = (uint8_t)action;
}

/* Works through one call at a time. `trace` is NULL, or has a column for each call, which receives
 * the results before and after change i in its slots 2i and 2i + 1. */
void accumulators_apply(struct accumulators *set, const struct changes *changes,
                        struct column *trace);
/* Admits and applies one row. */
void accumulators_apply_row(struct accumulators *set, struct entry *owner,
                            const struct batch *batch, uint32_t row, uint8_t kind);

/* A result's bytes lie in the operator's scratch memory, and the slot of a NULL is zero. */
struct value accumulators_result(struct accumulators *set, const struct entry *owner,
                                 uint32_t call);
/* Draws the tops of the owners' collections into the cache. */
void accumulators_prefetch(const struct accumulators *set, struct entry *const *owners,
                           uint32_t count);
/* Puts the results of owner i in slot 2i + `side` of a trace. */
void accumulators_trace(struct accumulators *set, struct entry *const *owners, uint32_t count,
                        struct column *trace, uint32_t side);
/* Gives a column for each call. */
void accumulators_output(struct accumulators *set, const struct entry *owner, struct output *out);
/* The number of elements that the results are made of. */
uint64_t accumulators_result_cost(const struct accumulators *set, const struct entry *owner);

/* How far a merge has got. It is zero at the start and at the end, and fit to be stored. */
struct merge_cursor {
    uint64_t call, rank;
};

/* Adds the rows of `from` to `into`, as if in their order of arrival. Takes each element off
 * `budget`, and returns false if that ran out first: `from` must then stay as it is until the merge
 * is done. With no data view, it never stops, and `into` need not be in the table. */
bool accumulators_merge(struct accumulators *set, struct entry *into, const struct entry *from,
                        struct merge_cursor *cursor, int64_t *budget);
/* In `restored`, for a merge that was under way in a stage that has an edit: does the rest of each
 * call's part, and leaves the cursor after the last. */
void accumulators_catch_up(struct accumulators *set, struct entry *into, const struct entry *from,
                           struct merge_cursor *cursor);
