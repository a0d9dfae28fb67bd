/* Goes through a table's keys in slices, while it changes.
 *
 * A key's place is its hash with the bits in another order, which does not depend on how far the
 * index has grown. So a scan meets a key that stays exactly once, and any other at most once, and
 * all that it remembers is a place. Places mean nothing to another process, or for unhashed
 * entries.
 */
#pragma once

#include "checkpoint/state/store.h"

struct scan_slice {
    uint32_t count;
    struct numbered *keys; /* with their places, in order */
    uint64_t next;         /* the place to go on from, or zero after the last slice */
};

/* The next two dozen keys or so, from a place on. A scan starts at zero. */
struct scan_slice table_scan(const struct table *table, struct arena *arena, uint64_t from);
