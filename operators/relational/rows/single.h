/* One row for each key, in one entry, and the changelog of it: what deduplication, Top-1 and
 * normalising have in common. */
#pragma once

#include "operators/relational/output.h"
#include "operators/relational/rows/closing.h"

struct single_options {
    const struct type *input;
    struct column_list key;
    struct sort_order order; /* a row that comes earlier in it replaces the key's row */
    bool later_wins_ties, omits_old_rows;
    bool emit_rank; /* a last column that is always 1 */
    int64_t ttl_ms;
    struct closing closing;
};

struct single_rows {
    struct single_options options;
    struct table *table;
    struct closings closings; /* for the operator's `fire` */
};

void single_rows_open(struct single_rows *single, struct op *op, struct single_options options);
/* A retraction deletes its key's row, whatever its other columns hold. */
void single_rows_process(struct single_rows *single, struct op *op, const struct batch *batch);

/* An operator's `held_keys` and `read_held`, if its state starts with its single rows. */
struct table *single_rows_held_keys(struct op *op);
uint64_t single_rows_read_held(struct op *op, const struct entry *key, uint64_t first,
                               struct held_rows *rows);
