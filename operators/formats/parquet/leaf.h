/* Reads the pages of one leaf's chunk. Strings point into the current page. */
#pragma once

#include "operators/formats/parquet/encodings.h"
#include "operators/formats/parquet/layout.h"

/* Zeroed, it is ready for leaf_open. Its flaw is that of `pages`. */
struct leaf_reader {
    const struct parquet_leaf *leaf;
    struct wire pages;
    enum compression compression;
    uint64_t unread_count; /* entries in the pages that follow */

    struct arena dictionary_arena;
    struct bytes dictionary_page;
    struct column dictionary;
    uint32_t dictionary_count;
    bool is_dictionary_converted;

    uint32_t left_count; /* entries of the current page */
    struct bytes unpacked, expanded;
    struct runs definitions, repetitions;
    enum { VALUES_PLAIN, VALUES_INDEXES, VALUES_BITS } form;
    struct runs values; /* plain ones are just its `in` */
};

/* Fills `count` slots with plain values of any type but a boolean. */
void plain_read(const struct parquet_node *leaf, struct wire *in, void *slots, uint32_t count);

void leaf_open(struct leaf_reader *reader, const struct parquet_leaf *leaf,
               const struct parquet_chunk *chunk, struct slice pages);
/* How many entries can be read at once, after turning the page if need be. Zero at the end. */
uint32_t leaf_ready_count(struct leaf_reader *reader);

/* Whether this page's values come as the column has them. Otherwise they need its conversion. */
static inline bool leaf_is_converted(const struct leaf_reader *reader)
{
    return reader->leaf->node->is_void ||
           (reader->form == VALUES_INDEXES && reader->is_dictionary_converted);
}

static inline enum layout leaf_layout(const struct leaf_reader *reader)
{
    return leaf_is_converted(reader) ? type_layout(reader->leaf->to->type)
                                     : written_layout(reader->leaf->node->written);
}

/* Reads up to BATCH_ROWS entries into a column of leaf_layout. Both lists of levels may be NULL if
 * the leaf does not repeat. */
void leaf_read(struct leaf_reader *reader, uint32_t count, struct column *column,
               uint32_t *definitions, uint32_t *repetitions);
void leaf_free(struct leaf_reader *reader);
