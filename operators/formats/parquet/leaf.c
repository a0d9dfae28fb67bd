#include "operators/formats/parquet/leaf.h"

#define MOST_DICTIONARY_ENTRIES (1 << 24)
#define BROKEN_PAGE "a page is damaged"

static void read_fours(const struct parquet_node *leaf, const char *restrict at,
                       int64_t *restrict slots, uint32_t count)
{
    if (leaf->physical == PHYSICAL_FLOAT) {
        for (uint32_t i = 0; i < count; i++) {
            float number;
            memcpy(&number, at + i * sizeof number, sizeof number);
            memcpy(&slots[i], &(double){number}, sizeof(double));
        }
        return;
    }
    int64_t mask = leaf->written.kind == WRITTEN_UNSIGNED ? (int64_t)UINT32_MAX : -1;
    for (uint32_t i = 0; i < count; i++) {
        int32_t number;
        memcpy(&number, at + i * sizeof number, sizeof number);
        slots[i] = number & mask;
    }
}

void plain_read(const struct parquet_node *leaf, struct wire *in, void *slots, uint32_t count)
{
    struct slice *strings = slots;
    size_t width = leaf->width_bytes;
    if (!width) {
        struct wire own = *in;
        for (uint32_t i = 0; i < count; i++)
            strings[i] = wire_take(&own, wire_number(&own, sizeof(uint32_t)));
        *in = own;
        return;
    }
    const char *at = wire_take(in, count * width).data;
    if (in->flaw)
        return;
    if (written_layout(leaf->written) == LAYOUT_BYTES) {
        for (uint32_t i = 0; i < count; i++)
            strings[i] = (struct slice){at + i * width, width};
    } else if (width == sizeof(int64_t)) {
        memcpy(slots, at, count * width);
    } else {
        read_fours(leaf, at, slots, count);
    }
}

void leaf_open(struct leaf_reader *reader, const struct parquet_leaf *leaf,
               const struct parquet_chunk *chunk, struct slice pages)
{
    reader->leaf = leaf;
    reader->pages = wire_of(pages);
    reader->compression = chunk->compression;
    reader->unread_count = chunk->value_count;
    reader->left_count = reader->dictionary_count = 0;
    reader->is_dictionary_converted = false;
}

static struct slice unpack(struct leaf_reader *reader, struct slice stored, uint64_t size,
                           struct bytes *buffer)
{
    if (reader->compression == COMPRESSION_NONE || !size)
        return (struct slice){stored.data, size ? stored.size : 0};
    wire_fail(&reader->pages, decompress(reader->compression, stored, size, buffer));
    wire_fail(&reader->pages, buffer->size == size ? NULL : BROKEN_PAGE);
    return bytes_slice(buffer);
}

/* Its entries are converted once, unless one does not fit. No row may use that one. */
static void read_dictionary(struct leaf_reader *reader, const struct thrift *header,
                            struct slice page)
{
    const struct parquet_leaf *leaf = reader->leaf;
    struct arena *arena = &reader->dictionary_arena;
    uint64_t count = (uint64_t)thrift_number(header, DATA_VALUES);
    if (count > MIN(page.size, MOST_DICTIONARY_ENTRIES) || reader->dictionary_count ||
        leaf->node->physical == PHYSICAL_BOOLEAN)
        wire_fail(&reader->pages, "a dictionary is damaged, or has over 16 million entries");
    if (reader->pages.flaw || leaf->node->is_void)
        return;
    arena_reset(arena);
    struct column raw = column_new(arena, written_layout(leaf->node->written), (uint32_t)count);
    struct column converted = column_new(arena, type_layout(leaf->to->type), (uint32_t)count);
    struct wire in = wire_of(page);
    plain_read(leaf->node, &in, raw.data, (uint32_t)count);
    wire_fail(&reader->pages, in.flaw);
    memset(raw.nulls, 0, count);
    reader->dictionary_count = (uint32_t)count;
    reader->is_dictionary_converted =
        !in.flaw && convert_column(&leaf->conversion, &raw, &converted, (uint32_t)count, arena);
    reader->dictionary = reader->is_dictionary_converted ? converted : raw;
}

static void open_values(struct leaf_reader *reader, int64_t encoding, struct wire in)
{
    const struct parquet_node *node = reader->leaf->node;
    bool is_boolean = node->physical == PHYSICAL_BOOLEAN;
    struct slice rest = slice_between(in.at, in.end);
    wire_fail(&reader->pages, in.flaw);
    reader->form = is_boolean ? VALUES_BITS : VALUES_PLAIN;
    reader->values = (struct runs){in, 1};
    if (encoding == ENCODING_DICTIONARY || encoding == ENCODING_OLD_DICTIONARY) {
        reader->form = VALUES_INDEXES;
        reader->values.bits = rest.size ? (uint32_t)wire_number(&reader->values.in, 1) : 0;
        wire_fail(&reader->pages, reader->values.bits > 32 ? BROKEN_PAGE : NULL);
    } else if (is_boolean && encoding == ENCODING_PLAIN) {
        reader->values = (struct runs){wire_of((struct slice){0}), 1, 8 * rest.size, rest.data};
    } else if (is_boolean && encoding == ENCODING_RUNS) {
        wire_take(&reader->values.in, MIN(rest.size, sizeof(uint32_t)));
    } else if (encoding != ENCODING_PLAIN) {
        wire_fail(&reader->pages, expand_values(node, (enum encoding)encoding, rest,
                                                reader->left_count, &reader->expanded));
        reader->values.in = wire_of(bytes_slice(&reader->expanded));
    }
}

/* A level that can only be zero is not stored. */
static struct runs levels_of(struct slice bytes, uint32_t most)
{
    return (struct runs){wire_of(bytes), bits_for(most), .left = most ? 0 : UINT64_MAX};
}

static struct runs take_levels(struct wire *in, int64_t encoding, uint32_t most)
{
    wire_fail(in, most && encoding != ENCODING_RUNS ? "a page has the obsolete encoding BIT_PACKED"
                                                    : NULL);
    return levels_of(wire_take(in, most ? wire_number(in, sizeof(uint32_t)) : 0), most);
}

static void open_page(struct leaf_reader *reader, const struct thrift *header, struct slice page)
{
    const struct parquet_node *node = reader->leaf->node;
    struct wire in = wire_of(page);
    reader->repetitions =
        take_levels(&in, thrift_number(header, DATA_REPETITION_ENCODING), node->repeated);
    reader->definitions =
        take_levels(&in, thrift_number(header, DATA_DEFINITION_ENCODING), node->defined);
    open_values(reader, thrift_number(header, DATA_ENCODING), in);
}

/* Here the levels are not compressed. */
static void open_page_v2(struct leaf_reader *reader, const struct thrift *header,
                         struct slice stored, uint64_t size)
{
    const struct parquet_node *node = reader->leaf->node;
    struct wire in = wire_of(stored);
    reader->repetitions = levels_of(
        wire_take(&in, (uint64_t)thrift_number(header, V2_REPETITION_BYTES)), node->repeated);
    reader->definitions = levels_of(
        wire_take(&in, (uint64_t)thrift_number(header, V2_DEFINITION_BYTES)), node->defined);
    wire_fail(&reader->pages, in.flaw);
    struct slice values = slice_between(in.at, in.end);
    if (header->types[V2_IS_COMPRESSED] != THRIFT_FALSE)
        values = unpack(reader, values, size - (stored.size - values.size), &reader->unpacked);
    open_values(reader, thrift_number(header, V2_ENCODING), wire_of(values));
}

static void turn_page(struct leaf_reader *reader)
{
    struct wire *pages = &reader->pages;
    struct thrift header = thrift_read(pages);
    struct slice stored = wire_take(pages, (uint64_t)thrift_number(&header, HEADER_STORED_BYTES));
    uint64_t size = (uint64_t)thrift_number(&header, HEADER_UNPACKED_BYTES);
    int64_t kind = thrift_number(&header, HEADER_KIND);
    if (thrift_has(&header, HEADER_CHECKSUM) &&
        (uint32_t)thrift_number(&header, HEADER_CHECKSUM) != crc32_of(stored))
        wire_fail(pages, "a page's checksum is wrong");
    if (pages->flaw || (kind != PAGE_DATA && kind != PAGE_DATA_V2 && kind != PAGE_DICTIONARY))
        return;
    struct thrift own = thrift_struct(&header, HEADER_KINDS + (int)kind);
    if (kind == PAGE_DICTIONARY) {
        wire_fail(pages, reader->dictionary_count ? BROKEN_PAGE : NULL);
        if (!pages->flaw)
            read_dictionary(reader, &own, unpack(reader, stored, size, &reader->dictionary_page));
        return;
    }
    uint64_t count = (uint64_t)thrift_number(&own, DATA_VALUES);
    wire_fail(pages, count > MIN(reader->unread_count, INT32_MAX) ? BROKEN_PAGE : NULL);
    if (pages->flaw)
        return;
    reader->unread_count -= reader->left_count = (uint32_t)count;
    if (kind == PAGE_DATA)
        open_page(reader, &own, unpack(reader, stored, size, &reader->unpacked));
    else
        open_page_v2(reader, &own, stored, size);
}

uint32_t leaf_ready_count(struct leaf_reader *reader)
{
    while (!reader->left_count && reader->unread_count && !reader->pages.flaw)
        turn_page(reader);
    return reader->pages.flaw ? 0 : reader->left_count;
}

static void look_up(struct leaf_reader *reader, const uint32_t *restrict indexes,
                    struct column *column, uint32_t count)
{
    uint32_t most = 0;
    for (uint32_t i = 0; i < count; i++)
        most = MAX(most, indexes[i]);
    if (count && most >= reader->dictionary_count) {
        wire_fail(&reader->pages, "a value is not in its dictionary");
    } else if (column->layout == LAYOUT_WORD) {
        int64_t *restrict slots = column->i64, *entries = reader->dictionary.i64;
        for (uint32_t i = 0; i < count; i++)
            slots[i] = entries[indexes[i]];
    } else {
        struct slice *restrict slots = column->bytes, *entries = reader->dictionary.bytes;
        for (uint32_t i = 0; i < count; i++)
            memcpy(&slots[i], &entries[indexes[i]], sizeof *slots);
    }
}

/* Fills the first slots. */
static void read_values(struct leaf_reader *reader, struct column *column, uint32_t count)
{
    uint32_t numbers[BATCH_ROWS];
    if (reader->form == VALUES_PLAIN)
        plain_read(reader->leaf->node, &reader->values.in, column->data, count);
    else
        runs_read(&reader->values, numbers, count);
    if (reader->form == VALUES_INDEXES)
        look_up(reader, numbers, column, count);
    for (uint32_t i = 0; reader->form == VALUES_BITS && i < count; i++)
        column->i64[i] = numbers[i] & 1;
}

/* Moves them to the rows that are not NULL. */
static ALWAYS_INLINE void spread(struct column *column, size_t width, size_t present_count,
                                 size_t count)
{
    char *slots = column->data;
    const uint8_t *nulls = column->nulls;
    while (count-- > present_count) {
        present_count -= !nulls[count];
        memmove(slots + count * width, slots + present_count * width, width);
    }
}

/* Returns how many are not NULL. */
static uint32_t read_nulls(struct leaf_reader *reader, uint32_t count, uint8_t *restrict nulls,
                           uint32_t *restrict levels)
{
    uint32_t defined = reader->leaf->node->defined, own[BATCH_ROWS], null_count = 0, most = 0;
    if (!levels && runs_take_all(&reader->definitions, defined, count)) {
        memset(nulls, 0, count);
        return count;
    }
    uint32_t *read = levels ? levels : own;
    runs_read(&reader->definitions, read, count);
    for (uint32_t i = 0; i < count; i++) {
        null_count += nulls[i] = read[i] != defined;
        most = MAX(most, read[i]);
    }
    wire_fail(&reader->pages, most > defined ? BROKEN_PAGE : NULL);
    return count - null_count;
}

void leaf_read(struct leaf_reader *reader, uint32_t count, struct column *column,
               uint32_t *definitions, uint32_t *repetitions)
{
    reader->left_count -= count;
    if (repetitions)
        runs_read(&reader->repetitions, repetitions, count);
    uint32_t present_count = read_nulls(reader, count, column->nulls, definitions);
    bool is_void = reader->leaf->node->is_void;
    if (!is_void)
        read_values(reader, column, present_count);
    if (column->layout == LAYOUT_WORD)
        spread(column, sizeof(int64_t), present_count, count);
    else
        spread(column, sizeof(int128), present_count, count);
    wire_fail(&reader->pages, reader->repetitions.in.flaw);
    wire_fail(&reader->pages, reader->definitions.in.flaw);
    wire_fail(&reader->pages, reader->values.in.flaw);
    if (is_void || reader->pages.flaw)
        memset(column->nulls, 1, count);
}

void leaf_free(struct leaf_reader *reader)
{
    arena_free(&reader->dictionary_arena);
    bytes_free(&reader->dictionary_page);
    bytes_free(&reader->unpacked);
    bytes_free(&reader->expanded);
}
