/* Rows to Parquet files. The workers take the rows apart into each leaf's entries (shred.c), and
 * the staging thread makes pages (chunk.c) and row groups (writer.c) of those.
 *
 * An entry is a byte for its definition level, one for its repetition level if the leaf repeats,
 * and its plain value unless it is NULL. A boolean takes a byte. A piece is its count of rows, and
 * for each leaf the size of its entries and those. Counts and sizes take eight bytes. */
#pragma once

#include "operators/formats/binary/compression.h"
#include "operators/formats/container.h"
#include "operators/formats/parquet/schema.h"

/* A value on the way from a column down to a leaf. */
struct shred_level {
    const struct selection *value;
    uint32_t field; /* of the value before it, or of the row */
    bool is_optional;
};

struct written_leaf {
    struct parquet_node node;
    struct conversion conversion;
    uint32_t level_count;
    const struct shred_level *levels;
    uint32_t name_count;
    struct slice names; /* its path, as the items of Thrift's list */
};

struct parquet_write_plan {
    enum compression compression;
    bool has_dictionaries;
    size_t group_bytes, page_bytes;
    /* Of timestamps. */
    bool uses_int96;
    int32_t digits; /* zero for each column's own */
    const struct zone *zone;

    uint32_t leaf_count, element_count;
    struct written_leaf *leaves;
    struct slice elements; /* the schema, as the items of Thrift's list */
};

/* describe.c. Sets the last four. */
bool parquet_describe(struct arena *arena, const struct type *row, struct parquet_write_plan *plan,
                      struct error *error);

bool parquet_shred(const void *context, const struct batch *batch, uint32_t first, uint32_t end,
                   struct bytes *out, struct error *error);

/* Appends the pages to `out`, where they lie at `offset` of the file, and the chunk's description
 * to `description`. Returns their size before compression. */
uint64_t parquet_write_chunk(const struct parquet_write_plan *plan, const struct written_leaf *leaf,
                             struct slice entries, uint64_t offset, struct bytes *out,
                             struct bytes *description);

void *parquet_writer_open(const void *plan, struct bytes *out);
size_t parquet_writer_write(void *context, struct slice pieces, struct bytes *out);
void parquet_writer_flush(void *context, struct bytes *out);
void parquet_writer_ending(void *context, struct bytes *ending);
void parquet_writer_close(void *context);
