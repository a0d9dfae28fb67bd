/* How another thread reads the rows that a running operator holds.
 *
 * 1. The desk outlasts runs. An inquiry names its run, and no task of another takes it up.
 * 2. An inquiry belongs to its asker, except while a task has swapped its address for
 *    INQUIRY_READING, which lasts for one slice. So no task waits, and an asker can always give up.
 *
 *     asker's --inquiry_post--> addressed <--a slice--> reading --the last slice--> asker's
 */
#pragma once

#include <stdatomic.h>

#include "checkpoint/task/held.h"

#define DESK_INQUIRIES 16

struct inquiry {
    _Alignas(CACHE_LINE_BYTES) _Atomic uint64_t address;
    bool has_key;
    struct slice key;
    uint32_t most_rows;
    int64_t deadline_ns; /* the task answers with what it has by then, after at least one slice */
    struct held_cursor cursor;
    struct held_rows rows;
    bool is_exhausted;
};

/* All zero between runs. */
struct desk_run {
    _Alignas(8) uint32_t number;
    uint16_t parallelism, group_count;
};

struct desk {
    _Alignas(CACHE_LINE_BYTES) _Atomic uint32_t taken; /* a bit for each inquiry */
    _Atomic struct desk_run run;
    struct inquiry inquiries[DESK_INQUIRIES];
};

/* Takes NULL too. */
void desk_free(struct desk *desk);

/* For askers. An inquiry with no rows, or NULL if all are taken. */
struct inquiry *inquiry_take(struct desk *desk);
void inquiry_post(struct inquiry *inquiry, struct desk_run run, uint32_t node, uint32_t subtask);
bool inquiry_is_answered(const struct inquiry *inquiry);
/* Answered or not. It may wait for a slice. */
void inquiry_return(struct desk *desk, struct inquiry *inquiry);

/* For a task whose head holds rows. Returns whether it did anything. */
bool desk_serve(struct desk *desk, struct op *head);
