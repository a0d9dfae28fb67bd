/* The partial matches of MATCH_RECOGNIZE, here called attempts, and how rows advance them.
 *
 * 1. Each row begins an attempt. One that can take a row in two ways becomes two, and one that
 *    cannot take it ends. A key's attempts are in order of their first row, then of preference.
 * 2. Of those with the same first row, the first to be complete ends the others.
 * 3. A complete one waits until all that began earlier have ended. It is then emitted, and ends
 *    those that AFTER MATCH SKIP passes over.
 */
#pragma once

#include "operators/relational/output.h"
#include "operators/relational/specs.h"

#define ATTEMPT_COMPLETE UINT32_MAX

/* Part of the stored format. Rows go by their number among those of the key. */
struct attempt_head {
    int64_t first_row, first_ms;
    int64_t resume_row; /* the first at which the next match may begin, or -1 */
    uint32_t variable;  /* that took the last row, or ATTEMPT_COMPLETE */
    uint32_t count;     /* of the rows that it took */
    uint64_t slots_size;
};

struct attempt {
    struct attempt_head head;
    const char *slots;
    struct attempt *next;
};

/* A key's state during one call. */
struct partition {
    struct slice key;
    uint16_t group;
    int64_t row_count, last_ms; /* of the rows so far */
    struct slice lags;          /* for the next row; empty before the first */
    struct attempt *attempts;
};

struct matcher {
    struct op *op;
    const struct match_spec *spec;
    struct shape operands;
    struct slice first_slots;
    uint32_t last_required; /* the last variable that needs a row */
    struct output out;
    int64_t budget;
};

void matcher_open(struct matcher *matcher, struct op *op);
/* Gives row i of the input to partitions[i], whose `last_ms` is that row's time. Returns false if
 * the job has failed. */
bool matcher_advance(struct matcher *matcher, struct partition *const *partitions,
                     const struct batch *rows);
/* Ends the attempts that no row of this time could be part of. TIME_MAX ends all. */
void matcher_expire(struct matcher *matcher, struct partition *partition, int64_t time_ms);

static inline int64_t attempt_deadline_ms(const struct pattern *pattern, int64_t first_ms)
{
    return pattern->within_ms ? first_ms + pattern->within_ms : TIME_MAX;
}
