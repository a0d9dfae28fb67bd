/* A table's hash index, which grows a segment at a time (extendible hashing).
 *
 *     hash:  | directory: as many bits as its depth, from bit 20 up | tag: 10 | home: 10 |
 *     slot:  | tag and home: 20 | the entry's address, divided by 8: 44 |
 *
 * A segment is probed linearly, without wrapping round, and its last slot stays empty. The tag
 * spares nearly all probes a look at the wrong entry. The next directory is built a little with
 * each insert, so that doubling copies nothing.
 *
 * A segment splits when a probe runs long, which is at about three quarters full. It keeps no
 * count, as that would cost each insert a second cache miss.
 */
#pragma once

#include "checkpoint/state/table.h"

#define SEGMENT_SLOTS 1022 /* with the header, 8 KiB: one of jemalloc's size classes */
#define SEGMENT_HOMES 1004
#define INDEX_FRAGMENT_BITS 20
#define INDEX_ADDRESS_BITS 44

struct segment {
    uint64_t slots[SEGMENT_SLOTS];
    /* In order of making. A split only moves entries to the last segment, so a walk that takes one
     * whole segment at a time misses none, whatever happens in between. */
    struct segment *next;
    uint32_t depth;
};
static_assert(sizeof(struct segment) <= 8192, "a segment fits its size class");

struct index {
    struct segment **directory;
    uint64_t mask;
    struct segment **doubled; /* the next directory; both its halves are valid up to `copied` */
    uint64_t copied;
    struct segment *first, *last;
    size_t segment_count;
};

void index_init(struct index *index);
/* Leaves the entries alone. */
void index_free(struct index *index);
/* Gives an unused index the segments that about `count` entries will need. It makes them all at
 * once, so it is only for a restore. */
void index_reserve(struct index *index, uint64_t count);
void index_insert(struct index *index, struct entry *entry, uint64_t hash);
void index_remove(struct index *index, const struct entry *entry, uint64_t hash);
/* Lists a segment's entries and draws them into the cache. Returns how many there are. */
uint32_t segment_entries(const struct segment *segment, struct entry *entries[SEGMENT_SLOTS]);

static inline struct segment *index_segment(const struct index *index, uint64_t hash)
{
    return index->directory[(hash >> INDEX_FRAGMENT_BITS) & index->mask];
}

static inline uint32_t slot_home(uint64_t hash)
{
    return (uint32_t)((hash & 1023) * SEGMENT_HOMES) >> 10;
}

static inline bool slot_matches(uint64_t slot, uint64_t hash)
{
    return (slot ^ hash << INDEX_ADDRESS_BITS) >> INDEX_ADDRESS_BITS == 0;
}

static inline struct entry *slot_entry(uint64_t slot)
{
    return (struct entry *)(slot << INDEX_FRAGMENT_BITS >> (INDEX_FRAGMENT_BITS - 3));
}
