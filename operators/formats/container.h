/* Files with a layout of their own, such as Avro's and Parquet's. The filesystem connector does
 * all I/O and keeps the positions. A container only knows where things lie.
 *
 *     reading   service thread: open, read_block  --- blocks --->  workers: decode
 *     writing   workers: encode  --- pieces --->  staging thread: writer
 *
 * 1. A block is what decodes by itself, such as a row group. A split is a run of blocks that one
 *    subtask reads. A position is a block's offset and a count of its records, so both must mean
 *    the same whatever the query.
 * 2. An error here fails the job. The caller adds the file's name.
 * 3. A file may stay open across checkpoints. After a crash, it is cut back to its size at the last
 *    one, and gets the ending that it had then.
 */
#pragma once

#include "operators/formats/format.h"

struct container_file {
    uint64_t size_bytes;
    /* Appends exactly `size` bytes. It refuses what lies outside the file before it allocates. */
    bool (*read)(const struct container_file *, uint64_t offset, uint64_t size, struct bytes *out,
                 struct error *);
};

/* The offsets of the blocks at which a second, third or later split may start, rising. */
struct container_splits {
    size_t count;
    uint64_t *offsets;
};

struct container_block {
    const void *layout;
    uint64_t offset;
    struct slice data; /* with DECODE_PADDING_BYTES after it */
    uint64_t taken;    /* records that `decode` has passed: zero at the first call for a block */
};

/* One for each file that is being written. `out` takes that file's next bytes. */
struct container_writer {
    void *(*open)(const void *plan, struct bytes *out);
    /* Takes whole pieces, and may hold them back until it has a block. Returns how many bytes it
     * holds. */
    size_t (*write)(void *writer, struct slice pieces, struct bytes *out);
    /* Makes a block of what it holds. */
    void (*flush)(void *writer, struct bytes *out);
    /* Appends what makes the file whole if no more comes: the rows that it holds, and the footer.
     * It goes on holding them. If this is NULL, a file is whole after each `flush`. */
    void (*ending)(void *writer, struct bytes *ending);
    void (*close)(void *writer);
};

struct container {
    /* Reads the header or the footer, and returns the file's layout, or NULL. That lies in `arena`,
     * which outlasts the file's blocks, and does not change, since workers read it too.
     * `splits` may be NULL. */
    const void *(*open)(const struct decode_plan *, const struct container_file *,
                        struct arena *arena, struct container_splits *, struct error *);
    /* Appends what the plan needs of the block at `*offset`, which is zero for the first: only some
     * columns, or nothing to skip it. Moves `*offset` to the next block, or to the file's size. */
    bool (*read_block)(const void *layout, const struct container_file *, uint64_t *offset,
                       struct bytes *block, struct error *);
    /* Passes no more records than the target's capacity, which may be one, and counts them in
     * `taken`. Each gives a row at most, and its line is its number in the file, as far as that is
     * known. Returns DECODE_STARVED at the block's end, and DECODE_STOPPED after an error too. */
    enum decode_status (*decode)(struct decoder *, struct container_block *, struct decode_target *,
                                 struct error *);

    /* Appends the rows from `first` up to `end` as one piece, in any form that the writer knows.
     * Fails if the format cannot hold one. */
    bool (*encode)(const void *plan, const struct batch *, uint32_t first, uint32_t end,
                   struct bytes *out, struct error *);
    struct container_writer writer;
};
