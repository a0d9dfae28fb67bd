/* How Parquet packs the values of a page. Eight bytes after any input can be read. */
#pragma once

#include "operators/formats/parquet/schema.h"

/* Small numbers, in runs that either repeat one or pack their bits. */
struct runs {
    struct wire in;
    uint32_t bits;      /* of each, up to 32 */
    uint64_t left;      /* in the current run */
    const char *packed; /* NULL if that repeats `value` */
    uint64_t bit_offset;
    uint32_t value;
};

static inline uint32_t bits_for(uint32_t most)
{
    return most ? 32 - (uint32_t)__builtin_clz(most) : 0;
}

/* After a flaw, the numbers are zero. */
void runs_read(struct runs *runs, uint32_t *numbers, uint32_t count);
/* Takes the next `count` if it is quick to see that they are all `value`. */
bool runs_take_all(struct runs *runs, uint32_t value, uint32_t count);
void runs_write(struct bytes *out, const uint32_t *numbers, size_t count, uint32_t bits);

/* Rewrites a page's values, at most `most_count`, in the plain encoding. Returns a flaw, or NULL.
 */
const char *expand_values(const struct parquet_node *leaf, enum encoding encoding, struct slice in,
                          uint32_t most_count, struct bytes *plain);
