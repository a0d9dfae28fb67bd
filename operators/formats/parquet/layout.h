/* What a query reads of one file: its columns laid over the file's schema, and where their chunks
 * lie. A block is a row group. Since chunks may lie anywhere, a block's offset is not that of its
 * bytes: the row groups share the file's size evenly. */
#pragma once

#include "operators/formats/binary/compression.h"
#include "operators/formats/container.h"
#include "operators/formats/parquet/schema.h"

struct parquet_plan {
    struct decode_plan common;
    const struct selection *selection;
    const struct zone *zone; /* between an instant and a TIMESTAMP */
};

struct parquet_leaf {
    const struct parquet_node *node;
    const struct selection *to;
    struct conversion conversion;
};

/* How a value is put together. */
struct parquet_step {
    const struct parquet_node *node; /* NULL if the file lacks it */
    const struct selection *to;
    uint32_t first_leaf, end_leaf;
    struct parquet_step *parts; /* one for each of the column's fields */
};

struct parquet_chunk {
    uint64_t offset, size_bytes, value_count;
    enum compression compression;
};

struct parquet_group {
    uint64_t first_row, row_count;
    struct parquet_chunk
        *chunks; /* one for each leaf; NULL if the query has no use for the group */
};

struct parquet_layout {
    struct parquet_step *columns; /* one for each of the request's paths */
    uint32_t leaf_count;
    struct parquet_leaf *leaves;
    size_t group_count;
    struct parquet_group *groups;
    uint64_t stride_bytes;
};

/* layout.c. A block holds the chunks of the leaves, in their order, and then one spare byte. */
const void *parquet_open(const struct decode_plan *common, const struct container_file *file,
                         struct arena *arena, struct container_splits *splits, struct error *error);
bool parquet_read_block(const void *context, const struct container_file *file, uint64_t *offset,
                        struct bytes *block, struct error *error);
const struct type *parquet_file_type(const struct container_file *file, struct arena *arena,
                                     struct error *error);

/* compile.c. Sets the columns and the leaves. */
bool parquet_compile(struct arena *arena, const struct parquet_plan *plan,
                     const struct parquet_node *root, struct parquet_layout *layout,
                     struct error *error);

/* bounds.c. Whether a row group may have a row that the query keeps, by the descriptions of its
 * leaves' chunks. `has_orders` is whether the footer says how the statistics sort. */
bool parquet_may_match(const struct parquet_plan *plan, const struct parquet_layout *layout,
                       const struct thrift *metas, bool has_orders, struct arena *scratch);
