#include "operators/formats/binary/snappy.h"

#include "operators/formats/binary/wire.h"

enum { LITERAL, NEAR_COPY, COPY, FAR_COPY };

#define STRIDE 16
#define LONGEST_SHORT_LITERAL 60
#define LONGEST_COPY 64
#define FRAGMENT_BYTES ((size_t)1 << 16)
#define HASH_BITS 14

static ALWAYS_INLINE void repeat(char *out, size_t offset, size_t length)
{
    const char *from = out - offset;
    if (LIKELY(offset >= STRIDE)) {
        memcpy(out, from, STRIDE);
        for (size_t at = STRIDE; at < length; at += STRIDE)
            memcpy(out + at, from + at, STRIDE);
    } else if (offset >= sizeof(uint64_t)) {
        memcpy(out, from, sizeof(uint64_t));
        for (size_t at = sizeof(uint64_t); at < length; at += sizeof(uint64_t))
            memcpy(out + at, from + at, sizeof(uint64_t));
    } else {
        for (size_t at = 0; at < length; at++)
            out[at] = from[at];
    }
}

bool snappy_unpack(struct slice body, char *start, size_t size)
{
    const char *in = body.data, *in_end = in + body.size;
    char *out = start, *end = start + size;
    while (in < in_end) {
        uint64_t word = word_load(in), kind = word & 3, length = (word >> 2 & 63) + 1;
        if (kind == LITERAL) {
            size_t more = length > LONGEST_SHORT_LITERAL ? length - LONGEST_SHORT_LITERAL : 0;
            if (UNLIKELY(more))
                length = (word >> 8 & (((uint64_t)1 << 8 * more) - 1)) + 1;
            in += 1 + more;
            if (UNLIKELY((ptrdiff_t)length > in_end - in || length > (size_t)(end - out)))
                return false;
            memcpy(out, in, STRIDE);
            if (UNLIKELY(length > STRIDE))
                memcpy(out, in, length);
            in += length;
        } else {
            bool is_near = kind == NEAR_COPY;
            size_t offset = is_near ? (word >> 8 & 0xFF) | (word & 0xE0) << 3 : word >> 8 & 0xFFFF;
            length = is_near ? (word >> 2 & 7) + 4 : length;
            in += 1 + kind;
            if (UNLIKELY(kind == FAR_COPY)) {
                offset = (uint32_t)(word >> 8);
                in++;
            }
            if (UNLIKELY(offset - 1 >= (size_t)(out - start) || length > (size_t)(end - out)))
                return false;
            repeat(out, offset, length);
        }
        out += length;
    }
    return in == in_end && out == end;
}

/* Of up to a fragment. With `has_slack`, a short one is moved whole. */
static ALWAYS_INLINE char *write_literal(char *out, const char *from, size_t length, bool has_slack)
{
    if (length > LONGEST_SHORT_LITERAL) {
        out = mempcpy(
            out, &(uint32_t){(LONGEST_SHORT_LITERAL + 1) << 2 | (uint32_t)(length - 1) << 8}, 3);
    } else {
        *out = (char)((length - 1) << 2);
        out += length > 0;
    }
    if (has_slack && length <= STRIDE)
        return (char *)memcpy(out, from, STRIDE) + length;
    return mempcpy(out, from, length);
}

static ALWAYS_INLINE char *write_copy(char *out, size_t offset, size_t length)
{
    for (size_t part; length; length -= part) {
        part = MIN(length, LONGEST_COPY);
        bool is_near = part - 4 < 8 && offset < 2048;
        uint32_t word = (uint32_t)(is_near ? NEAR_COPY | (part - 4) << 2 | offset >> 8 << 5 |
                                                 (offset & 0xFF) << 8
                                           : COPY | (part - 1) << 2 | offset << 8);
        out = (char *)memcpy(out, &word, sizeof word) + 3 - is_near;
    }
    return out;
}

static ALWAYS_INLINE size_t match_length(const char *at, const char *earlier, const char *last)
{
    size_t length = 0;
    for (; at + length <= last; length += sizeof(uint64_t)) {
        uint64_t difference = word_load(at + length) ^ word_load(earlier + length);
        if (difference)
            return length + (size_t)__builtin_ctzll(difference) / 8;
    }
    return length;
}

/* Greedy, by a table of where each hash of six bytes was last seen. It takes longer steps while
 * nothing matches. */
static char *pack_fragment(const char *start, size_t size, char *out)
{
    uint16_t seen[1 << HASH_BITS] = {0};
    const char *literal = start, *last = start + (size > STRIDE ? size - STRIDE : 0);
    for (size_t place = 1, misses = 32; place + STRIDE <= size;) {
        const char *at = start + place;
        uint64_t six = word_load(at) << 16;
        uint16_t *slot = &seen[six * 0x9E3779B97F4A7C15 >> (64 - HASH_BITS)];
        const char *earlier = start + *slot;
        *slot = (uint16_t)place;
        if (six != word_load(earlier) << 16) {
            place += misses++ / 32;
            continue;
        }
        size_t length = match_length(at, earlier, last);
        out = write_copy(write_literal(out, literal, (size_t)(at - literal), true),
                         (size_t)(at - earlier), length);
        literal = at + length;
        place += length;
        misses = 32;
    }
    return write_literal(out, literal, (size_t)(start + size - literal), false);
}

char *snappy_pack(struct slice in, char *out)
{
    out = varint_write(out, in.size);
    for (size_t at = 0; at < in.size; at += FRAGMENT_BYTES)
        out = pack_fragment(in.data + at, MIN(in.size - at, FRAGMENT_BYTES), out);
    return out;
}
