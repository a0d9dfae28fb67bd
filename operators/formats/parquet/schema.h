/* A file's schema as a tree of values, whichever of the layouts of lists its writer has used.
 *
 * Only leaves are stored. Each entry of a leaf has a definition level, which says how far down its
 * path there is a value, and a repetition level, which says in which list it starts a new item. */
#pragma once

#include "operators/formats/binary/selection.h"
#include "operators/formats/binary/written.h"
#include "operators/formats/parquet/numbers.h"
#include "operators/formats/parquet/thrift.h"

enum node_kind { NODE_LEAF, NODE_ROW, NODE_LIST, NODE_MAP };

struct parquet_node {
    enum node_kind kind;
    const char *name;
    uint32_t defined;  /* the least level at which it is not NULL; one more, and a list has items */
    uint32_t repeated; /* the level of a list's further items, or the most that a leaf has */
    uint32_t count;    /* a map may lack its value */
    struct parquet_node *children;

    uint32_t chunk; /* a leaf's place in a row group */
    enum physical physical;
    uint32_t width_bytes; /* of a plain value, if that is fixed */
    struct written written;
    bool is_void; /* its type holds only NULL */
};

const struct parquet_node *parquet_schema_read(struct arena *arena, const struct thrift *footer,
                                               uint32_t *chunk_count, struct error *error);
/* The type that holds its values best, or NULL if it holds none. */
const struct type *parquet_type_of(struct arena *arena, const struct parquet_node *node);
