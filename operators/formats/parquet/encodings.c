#include "operators/formats/parquet/encodings.h"

#include "operators/formats/binary/compression.h"

#define GROUP 8
#define BROKEN_DELTAS "a page's deltas are damaged"

static void start_run(struct runs *runs)
{
    uint64_t head = wire_varint(&runs->in), count = MIN(head >> 1, UINT32_MAX);
    runs->packed = NULL;
    runs->value = 0;
    runs->left = head & 1 ? GROUP * count : count;
    if (!(head & 1)) {
        runs->value = (uint32_t)wire_number(&runs->in, (runs->bits + 7) / 8);
    } else if (runs->bits) {
        /* Some writers leave out the padding of the last group. */
        struct slice bytes = wire_take(&runs->in, MIN(count * runs->bits, wire_left(&runs->in)));
        runs->packed = bytes.data;
        runs->bit_offset = 0;
        runs->left = 8 * bytes.size / runs->bits;
    }
    if (runs->in.flaw)
        *runs = (struct runs){runs->in, .left = UINT64_MAX};
}

void runs_read(struct runs *runs, uint32_t *restrict numbers, uint32_t count)
{
    for (uint32_t taken; count; count -= taken, numbers += taken, runs->left -= taken) {
        if (!runs->left)
            start_run(runs);
        taken = (uint32_t)MIN(count, runs->left);
        const char *packed = runs->packed;
        uint64_t at = runs->bit_offset, bits = runs->bits, mask = ((uint64_t)1 << bits) - 1;
        for (uint32_t i = 0; packed && i < taken; i++, at += bits)
            numbers[i] = (uint32_t)(word_load(packed + at / 8) >> at % 8 & mask);
        for (uint32_t i = 0, value = runs->value; !packed && i < taken; i++)
            numbers[i] = value;
        runs->bit_offset = at;
    }
}

bool runs_take_all(struct runs *runs, uint32_t value, uint32_t count)
{
    if (!runs->left)
        start_run(runs);
    bool are_all = !runs->packed && runs->value == value && runs->left >= count;
    runs->left -= are_all ? count : 0;
    return are_all;
}

static size_t run_length(const uint32_t *numbers, size_t most)
{
    size_t length = 1;
    while (length < most && numbers[length] == numbers[0])
        length++;
    return length;
}

static void write_packed(struct bytes *out, const uint32_t *numbers, size_t count, uint32_t bits)
{
    size_t group_count = (count + GROUP - 1) / GROUP, size = group_count * bits;
    varint_append(out, group_count << 1 | 1);
    char *at = memset(bytes_reserve(out, size + sizeof(uint64_t)), 0, size);
    uint64_t word = 0;
    for (size_t i = 0, filled = 0; i < count; i++) {
        word |= (uint64_t)numbers[i] << filled;
        filled += bits;
        memcpy(at, &word, sizeof word);
        at += filled / 8;
        word >>= filled & ~7U;
        filled %= 8;
    }
    out->size += size;
}

void runs_write(struct bytes *out, const uint32_t *numbers, size_t count, uint32_t bits)
{
    for (size_t taken; count; count -= taken, numbers += taken) {
        if ((taken = run_length(numbers, count)) >= GROUP) {
            varint_append(out, taken << 1);
            number_append(out, numbers[0], (bits + 7) / 8);
            continue;
        }
        taken = GROUP;
        while (taken < count && run_length(numbers + taken, MIN(count - taken, GROUP)) < GROUP)
            taken += GROUP;
        taken = MIN(taken, count);
        write_packed(out, numbers, taken, bits);
    }
}

static uint64_t load_bits(const char *packed, uint64_t at, unsigned bits)
{
    uint64_t word = word_load(packed + at / 8) >> at % 8;
    if (at % 8 + bits > 64)
        word |= (uint64_t)(uint8_t)packed[at / 8 + 8] << (64 - at % 8);
    return bits < 64 ? word & (((uint64_t)1 << bits) - 1) : word;
}

/* Appends each number in `width` bytes. The sums wrap, as the writer's differences did. */
static void expand_deltas(struct wire *in, uint32_t most_count, size_t width, struct bytes *out)
{
    uint64_t block_count = wire_varint(in), part_count = wire_varint(in), left = wire_varint(in);
    uint64_t number = (uint64_t)wire_zigzag(in), each = part_count ? block_count / part_count : 0;
    if (left > most_count || !each || each % GROUP || each > INT32_MAX)
        wire_fail(in, BROKEN_DELTAS);
    wire_fail(in, left * width > BLOCK_LIMIT_BYTES ? BLOCK_TOO_LARGE : NULL);
    if (left) {
        number_append(out, number, width);
        left--;
    }
    while (left && !in->flaw) {
        uint64_t least = (uint64_t)wire_zigzag(in);
        struct slice widths = wire_take(in, part_count);
        for (size_t part = 0; part < widths.size && left && !in->flaw; part++) {
            unsigned bits = (uint8_t)widths.data[part];
            wire_fail(in, bits > 64 ? BROKEN_DELTAS : NULL);
            const char *packed = wire_take(in, each / 8 * bits).data;
            for (uint64_t i = 0; i < each && left && !in->flaw; i++, left--)
                number_append(out, number += least + load_bits(packed, i * bits, bits), width);
        }
    }
}

/* Each value is a prefix of the one before, if there are prefixes, and then its own bytes. */
static void expand_strings(struct wire *in, const struct parquet_node *leaf, bool has_prefixes,
                           uint32_t most_count, struct bytes *out)
{
    struct bytes numbers[2] = {0};
    if (has_prefixes)
        expand_deltas(in, most_count, sizeof(uint32_t), &numbers[0]);
    expand_deltas(in, most_count, sizeof(uint32_t), &numbers[1]);
    struct wire prefixes = wire_of(bytes_slice(&numbers[0])),
                lengths = wire_of(bytes_slice(&numbers[1]));
    wire_fail(in, has_prefixes && numbers[0].size != numbers[1].size ? BROKEN_DELTAS : NULL);
    for (size_t size = 0; wire_left(&lengths) && !in->flaw;) {
        size_t prefix = wire_number(&prefixes, sizeof(uint32_t)), before = out->size - size;
        struct slice own = wire_take(in, wire_number(&lengths, sizeof(uint32_t)));
        wire_fail(in, prefix > size ? BROKEN_DELTAS : NULL);
        size = prefix + own.size;
        wire_fail(in, leaf->width_bytes && size != leaf->width_bytes ? BROKEN_DELTAS : NULL);
        wire_fail(in, out->size + size > BLOCK_LIMIT_BYTES ? BLOCK_TOO_LARGE : NULL);
        if (in->flaw)
            break;
        if (!leaf->width_bytes)
            number_append(out, size, sizeof(uint32_t));
        char *room = bytes_reserve(out, size);
        memcpy(mempcpy(room, out->data + before, prefix), own.data, own.size);
        out->size += size;
    }
    bytes_free(&numbers[0]);
    bytes_free(&numbers[1]);
}

static void join_streams(struct wire *in, size_t width, struct bytes *out)
{
    size_t size = wire_left(in), count = size / width;
    char *room = bytes_reserve(out, size);
    for (size_t stream = 0; count && stream < width; stream++) {
        for (size_t i = 0; i < count; i++)
            room[i * width + stream] = in->at[stream * count + i];
    }
    out->size = count * width;
    wire_fail(in, size % width ? CUT_SHORT : NULL);
}

const char *expand_values(const struct parquet_node *leaf, enum encoding encoding, struct slice in,
                          uint32_t most_count, struct bytes *plain)
{
    struct wire wire = wire_of(in);
    bool is_integer = leaf->physical == PHYSICAL_INT32 || leaf->physical == PHYSICAL_INT64;
    bool has_prefixes = encoding == ENCODING_DELTA_BYTES;
    plain->size = 0;
    if (!in.size) /* as some writers have it for a page of NULLs */
        return NULL;
    if (encoding == ENCODING_DELTAS && is_integer)
        expand_deltas(&wire, most_count, leaf->width_bytes, plain);
    else if ((has_prefixes || encoding == ENCODING_DELTA_LENGTHS) &&
             leaf->physical >= PHYSICAL_BYTES)
        expand_strings(&wire, leaf, has_prefixes, most_count, plain);
    else if (encoding == ENCODING_SPLIT_BYTES && leaf->width_bytes)
        join_streams(&wire, leaf->width_bytes, plain);
    else
        wire_fail(&wire, "a page has an unknown encoding");
    bytes_reserve(plain, DECODE_PADDING_BYTES);
    return wire.flaw;
}
