/* One leaf's entries to a chunk: a dictionary if that is smaller, pages, and statistics. */
#include <math.h>

#include "dataplane/hash.h"
#include "dataplane/memory.h"
#include "operators/formats/parquet/encodings.h"
#include "operators/formats/parquet/write.h"

#define DICTIONARY_LIMIT_BYTES ((size_t)1 << 20)
#define PAGE_ROWS 20000
#define LONGEST_BOUND_BYTES 512

struct entry {
    uint32_t defined, repeated;
    struct slice plain; /* empty for NULL */
};

struct dictionary {
    struct bytes plain;
    uint32_t count, mask;
    struct slot {
        uint64_t key;    /* a value of up to eight bytes, or a hash */
        uint32_t number; /* the index plus one */
        uint32_t offset;
    } * slots;
    struct bytes indexes; /* a uint32_t for each value */
};

struct bounds {
    struct slice least, most;
};

struct chunk_writer {
    const struct parquet_write_plan *plan;
    const struct parquet_node *leaf;
    struct bytes *out;
    struct dictionary dictionary;
    bool has_dictionary;
    struct bounds bounds;
    uint64_t entry_count, null_count, unpacked_bytes, dictionary_bytes;
    /* Of the page. Levels are gathered as uint32_t. */
    struct bytes definitions, repetitions, values, page, packed;
};

static ALWAYS_INLINE struct entry next_entry(const struct parquet_node *leaf, const char **at)
{
    struct entry entry = {(uint8_t)(*at)[0], leaf->repeated ? (uint8_t)(*at)[1] : 0};
    entry.plain.data = *at + (leaf->repeated ? 2 : 1);
    if (entry.defined == leaf->defined)
        entry.plain.size = leaf->width_bytes
                               ? leaf->width_bytes
                               : sizeof(uint32_t) + (uint32_t)word_load(entry.plain.data);
    *at = entry.plain.data + entry.plain.size;
    return entry;
}

static ALWAYS_INLINE int64_t integer_of(struct slice plain)
{
    return plain.size == sizeof(int32_t) ? (int32_t)word_load(plain.data)
                                         : (int64_t)word_load(plain.data);
}

static ALWAYS_INLINE double double_of(struct slice plain)
{
    struct wire in = wire_of(plain);
    return plain.size == sizeof(float) ? wire_float(&in)
                                       : (struct value){.i64 = integer_of(plain)}.f64;
}

static ALWAYS_INLINE bool is_less(enum physical physical, struct slice a, struct slice b)
{
    if (physical == PHYSICAL_INT32 || physical == PHYSICAL_INT64)
        return integer_of(a) < integer_of(b);
    if (physical == PHYSICAL_FLOAT || physical == PHYSICAL_DOUBLE)
        return double_of(a) < double_of(b);
    if (physical == PHYSICAL_BYTES)
        return slice_compare(text_after(a, sizeof(uint32_t)), text_after(b, sizeof(uint32_t))) < 0;
    return *a.data != *b.data ? *a.data < *b.data : memcmp(a.data, b.data, a.size) < 0;
}

static ALWAYS_INLINE void widen_bounds(struct bounds *bounds, enum physical physical,
                                       struct slice plain)
{
    if ((physical == PHYSICAL_FLOAT || physical == PHYSICAL_DOUBLE) && isnan(double_of(plain)))
        return;
    if (!bounds->most.size)
        *bounds = (struct bounds){plain, plain};
    else if (is_less(physical, bounds->most, plain))
        bounds->most = plain;
    else if (is_less(physical, plain, bounds->least))
        bounds->least = plain;
}

static ALWAYS_INLINE uint32_t home_of(uint64_t key, uint32_t mask)
{
    return (uint32_t)((key ^ key >> 32) * 0x9E3779B97F4A7C15 >> 40) & mask;
}

static void grow_dictionary(struct dictionary *dictionary)
{
    uint32_t mask = dictionary->slots ? 4 * dictionary->mask + 3 : 255;
    struct slot *slots = NEW(struct slot, (size_t)mask + 1);
    for (uint32_t i = 0; dictionary->slots && i <= dictionary->mask; i++) {
        uint32_t at = home_of(dictionary->slots[i].key, mask);
        while (dictionary->slots[i].number && slots[at].number)
            at = (at + 1) & mask;
        if (dictionary->slots[i].number)
            slots[at] = dictionary->slots[i];
    }
    free(dictionary->slots);
    dictionary->slots = slots;
    dictionary->mask = mask;
}

/* Returns whether the value is new. */
static ALWAYS_INLINE bool enter(struct dictionary *dictionary, struct slice plain, bool is_word)
{
    if (2 * dictionary->count >= dictionary->mask)
        grow_dictionary(dictionary);
    uint64_t key = is_word ? word_load(plain.data) << (64 - 8 * plain.size)
                           : hash_bytes(plain.data, plain.size);
    struct slot *slot;
    for (uint32_t at = home_of(key, dictionary->mask); (slot = &dictionary->slots[at])->number;
         at = (at + 1) & dictionary->mask) {
        if (slot->key == key &&
            (is_word ||
             slice_starts_with(text_after(bytes_slice(&dictionary->plain), slot->offset), plain)))
            break;
    }
    bool is_new = !slot->number;
    if (is_new) {
        *slot = (struct slot){key, ++dictionary->count, (uint32_t)dictionary->plain.size};
        bytes_append(&dictionary->plain, plain.data, plain.size);
    }
    number_append(&dictionary->indexes, slot->number - 1, sizeof(uint32_t));
    return is_new;
}

static uint32_t index_bits(const struct dictionary *dictionary)
{
    return bits_for(MAX(dictionary->count, 2) - 1);
}

static bool dictionary_pays(const struct dictionary *dictionary, size_t plain_bytes)
{
    size_t index_bytes = dictionary->indexes.size / sizeof(uint32_t) * index_bits(dictionary) / 8;
    return dictionary->plain.size + index_bytes < plain_bytes;
}

/* A dictionary that has not paid within a page is given up. */
static ALWAYS_INLINE void survey(struct chunk_writer *self, struct slice entries,
                                 const struct parquet_node leaf)
{
    struct dictionary *dictionary = &self->dictionary;
    bool is_word = leaf.width_bytes && leaf.width_bytes <= sizeof(uint64_t);
    bool has_dictionary = self->plan->has_dictionaries && leaf.physical != PHYSICAL_BOOLEAN;
    struct bounds bounds = {0};
    size_t plain_bytes = 0, entry_count = 0, value_count = 0;
    for (const char *at = entries.data; at < entries.data + entries.size; entry_count++) {
        struct slice plain = next_entry(&leaf, &at).plain;
        if (!plain.size)
            continue;
        plain_bytes += plain.size;
        value_count++;
        if (!has_dictionary || enter(dictionary, plain, is_word))
            widen_bounds(&bounds, leaf.physical, plain);
        if (has_dictionary)
            has_dictionary = dictionary->plain.size <= DICTIONARY_LIMIT_BYTES &&
                             (value_count != PAGE_ROWS || dictionary_pays(dictionary, plain_bytes));
    }
    self->bounds = bounds;
    self->entry_count = entry_count;
    self->null_count = entry_count - value_count;
    self->has_dictionary = has_dictionary && dictionary_pays(dictionary, plain_bytes);
}

static void write_page(struct chunk_writer *self, enum page_kind kind, struct slice page,
                       size_t count)
{
    self->packed.size = 0;
    compress_append(self->plan->compression, page, &self->packed);
    size_t start = self->out->size;
    struct thrift_writer header = {self->out};
    thrift_add_i32(&header, HEADER_KIND, kind);
    thrift_add_i32(&header, HEADER_UNPACKED_BYTES, (int64_t)page.size);
    thrift_add_i32(&header, HEADER_STORED_BYTES, (int64_t)self->packed.size);
    thrift_add_i32(&header, HEADER_CHECKSUM, crc32_of(bytes_slice(&self->packed)));
    struct thrift_writer own = thrift_add_struct(&header, HEADER_KINDS + (int)kind);
    thrift_add_i32(&own, DATA_VALUES, (int64_t)count);
    thrift_add_i32(&own, DATA_ENCODING,
                   kind == PAGE_DATA && self->has_dictionary ? ENCODING_DICTIONARY
                                                             : ENCODING_PLAIN);
    if (kind == PAGE_DATA) {
        thrift_add_i32(&own, DATA_DEFINITION_ENCODING, ENCODING_RUNS);
        thrift_add_i32(&own, DATA_REPETITION_ENCODING, ENCODING_RUNS);
    }
    thrift_end(&own);
    thrift_end(&header);
    self->unpacked_bytes += self->out->size - start + page.size;
    bytes_append(self->out, self->packed.data, self->packed.size);
}

static void add_levels(struct bytes *page, const struct bytes *levels, uint32_t most)
{
    if (!most)
        return;
    number_append(page, 0, sizeof(uint32_t));
    size_t start = page->size;
    runs_write(page, (const uint32_t *)levels->data, levels->size / sizeof(uint32_t),
               bits_for(most));
    memcpy(page->data + start - sizeof(uint32_t), &(uint32_t){(uint32_t)(page->size - start)},
           sizeof(uint32_t));
}

static void add_booleans(struct bytes *page, struct slice bytes)
{
    size_t size = (bytes.size + 7) / 8;
    uint8_t *bits = memset(bytes_reserve(page, size), 0, size);
    for (size_t i = 0; i < bytes.size; i++)
        bits[i / 8] |= (uint8_t)(bytes.data[i] << i % 8);
    page->size += size;
}

/* A page starts with a row. Returns how many values it has. */
static ALWAYS_INLINE size_t gather_page(struct chunk_writer *self, const char **start,
                                        const char *end, const struct parquet_node leaf)
{
    size_t row_count = 0, value_count = 0, page_bytes = self->plan->page_bytes;
    struct bytes definitions = self->definitions, values = self->values;
    bool is_plain = !self->has_dictionary;
    const char *at = *start;
    definitions.size = self->repetitions.size = values.size = 0;
    for (const char *next = at; next < end; at = next) {
        struct entry entry = next_entry(&leaf, &next);
        if (!entry.repeated && (row_count++ == PAGE_ROWS || values.size >= page_bytes))
            break;
        number_append(&definitions, entry.defined, sizeof(uint32_t));
        if (leaf.repeated)
            number_append(&self->repetitions, entry.repeated, sizeof(uint32_t));
        if (is_plain && entry.plain.size <= sizeof(uint64_t))
            number_append(&values, word_load(entry.plain.data), entry.plain.size);
        else if (is_plain)
            bytes_append(&values, entry.plain.data, entry.plain.size);
        value_count += entry.plain.size > 0;
    }
    self->definitions = definitions;
    self->values = values;
    *start = at;
    return value_count;
}

/* `leaf` is a copy of the writer's, so that the commonest kinds get loops of their own. */
static ALWAYS_INLINE void write_pages(struct chunk_writer *self, struct slice entries,
                                      const struct parquet_node leaf)
{
    size_t start = self->out->size;
    survey(self, entries, leaf);
    if (self->has_dictionary)
        write_page(self, PAGE_DICTIONARY, bytes_slice(&self->dictionary.plain),
                   self->dictionary.count);
    self->dictionary_bytes = self->out->size - start;
    struct bytes *page = &self->page;
    size_t done_count = 0;
    for (const char *at = entries.data, *end = at + entries.size; at < end;) {
        size_t value_count = gather_page(self, &at, end, leaf);
        page->size = 0;
        add_levels(page, &self->repetitions, self->leaf->repeated);
        add_levels(page, &self->definitions, self->leaf->defined);
        if (self->has_dictionary) {
            number_append(page, index_bits(&self->dictionary), 1);
            runs_write(page, (const uint32_t *)self->dictionary.indexes.data + done_count,
                       value_count, index_bits(&self->dictionary));
        } else if (self->leaf->physical == PHYSICAL_BOOLEAN) {
            add_booleans(page, bytes_slice(&self->values));
        } else {
            bytes_append(page, self->values.data, self->values.size);
        }
        done_count += value_count;
        write_page(self, PAGE_DATA, bytes_slice(page), self->definitions.size / sizeof(uint32_t));
    }
}

static void add_bound(const struct parquet_node *leaf, struct thrift_writer *statistics, int id,
                      struct slice plain)
{
    thrift_add_bytes(statistics, id, text_after(plain, leaf->width_bytes ? 0 : sizeof(uint32_t)));
    /* Either zero stands for both. */
    if (leaf->written.kind == WRITTEN_FLOATING && double_of(plain) == 0)
        statistics->out->data[statistics->out->size - 1] = id == STATISTICS_LEAST ? '\x80' : '\0';
}

static void describe_statistics(const struct chunk_writer *self, struct thrift_writer *meta)
{
    struct thrift_writer statistics = thrift_add_struct(meta, META_STATISTICS);
    thrift_add_i64(&statistics, STATISTICS_NULLS, self->null_count);
    if (self->bounds.least.size &&
        MAX(self->bounds.least.size, self->bounds.most.size) <= LONGEST_BOUND_BYTES &&
        self->leaf->physical != PHYSICAL_INT96) {
        add_bound(self->leaf, &statistics, STATISTICS_MOST, self->bounds.most);
        add_bound(self->leaf, &statistics, STATISTICS_LEAST, self->bounds.least);
    }
    thrift_end(&statistics);
}

static void describe(const struct chunk_writer *self, const struct written_leaf *leaf,
                     uint64_t offset, uint64_t stored_bytes, struct bytes *out)
{
    static const int CODECS[] = PARQUET_CODECS;
    int codec = 0;
    while (CODECS[codec] != (int)self->plan->compression)
        codec++;
    struct thrift_writer chunk = {out};
    thrift_add_i64(&chunk, CHUNK_OFFSET, 0);
    struct thrift_writer meta = thrift_add_struct(&chunk, CHUNK_META);
    thrift_add_i32(&meta, META_PHYSICAL, leaf->node.physical);
    thrift_add_list(&meta, META_ENCODINGS, THRIFT_I32, 2U + self->has_dictionary);
    zigzag_append(out, ENCODING_PLAIN);
    zigzag_append(out, ENCODING_RUNS);
    if (self->has_dictionary)
        zigzag_append(out, ENCODING_DICTIONARY);
    thrift_add_list(&meta, META_PATH, THRIFT_BINARY, leaf->name_count);
    bytes_append(out, leaf->names.data, leaf->names.size);
    thrift_add_i32(&meta, META_CODEC, codec);
    thrift_add_i64(&meta, META_VALUES, self->entry_count);
    thrift_add_i64(&meta, META_UNPACKED_BYTES, self->unpacked_bytes);
    thrift_add_i64(&meta, META_STORED_BYTES, stored_bytes);
    thrift_add_i64(&meta, META_DATA_OFFSET, offset + self->dictionary_bytes);
    if (self->has_dictionary)
        thrift_add_i64(&meta, META_DICTIONARY_OFFSET, offset);
    describe_statistics(self, &meta);
    thrift_end(&meta);
    thrift_end(&chunk);
}

uint64_t parquet_write_chunk(const struct parquet_write_plan *plan, const struct written_leaf *leaf,
                             struct slice entries, uint64_t offset, struct bytes *out,
                             struct bytes *description)
{
    struct chunk_writer self = {plan, &leaf->node, out};
    size_t start = out->size;
    struct parquet_node node = leaf->node;
#define FLAT(kind, width)                                                                          \
    (struct parquet_node)                                                                          \
    {                                                                                              \
        .defined = node.defined, .physical = (kind), .width_bytes = (width)                        \
    }
    if (!node.repeated && node.physical == PHYSICAL_INT64)
        write_pages(&self, entries, FLAT(PHYSICAL_INT64, 8));
    else if (!node.repeated && node.physical == PHYSICAL_BYTES)
        write_pages(&self, entries, FLAT(PHYSICAL_BYTES, 0));
    else
        write_pages(&self, entries, node);
    describe(&self, leaf, offset, out->size - start, description);
    struct bytes *buffers[] = {&self.dictionary.plain,
                               &self.dictionary.indexes,
                               &self.definitions,
                               &self.repetitions,
                               &self.values,
                               &self.page,
                               &self.packed};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        bytes_free(buffers[i]);
    free(self.dictionary.slots);
    return self.unpacked_bytes;
}
