/* Numbers and runs of bytes, as the binary formats hold them. A reader trusts no length: after its
 * first flaw it stands at its end and gives zeros, so only a loop has to look. */
#pragma once

#include "dataplane/bytes.h"
#include "operators/text/text.h"

#define VARINT_BYTES 10
#define CUT_SHORT "it ends too soon"

struct wire {
    const char *at, *end;
    const char *flaw; /* a clause, such as CUT_SHORT; or NULL */
};

static inline struct wire wire_of(struct slice bytes)
{
    const char *at = bytes.size ? bytes.data : "";
    return (struct wire){at, at + bytes.size};
}

static inline size_t wire_left(const struct wire *in)
{
    return (size_t)(in->end - in->at);
}

/* Takes NULL for no flaw. */
static inline void wire_fail(struct wire *in, const char *flaw)
{
    in->flaw = in->flaw ? in->flaw : flaw;
    in->at = flaw ? in->end : in->at;
}

static ALWAYS_INLINE struct slice wire_take(struct wire *in, uint64_t size)
{
    if (UNLIKELY(size > wire_left(in))) {
        wire_fail(in, CUT_SHORT);
        size = 0;
    }
    in->at += size;
    return (struct slice){in->at - size, size};
}

/* Little-endian, of up to eight bytes. */
static ALWAYS_INLINE uint64_t wire_number(struct wire *in, size_t size)
{
    uint64_t number = 0;
    struct slice bytes = wire_take(in, size);
    if (LIKELY(bytes.size == size))
        memcpy(&number, bytes.data, size);
    return number;
}

static ALWAYS_INLINE double wire_float(struct wire *in)
{
    float number;
    memcpy(&number, &(uint32_t){(uint32_t)wire_number(in, sizeof number)}, sizeof number);
    return number;
}

static inline uint32_t big_endian_load(const char *at)
{
    uint32_t number;
    memcpy(&number, at, sizeof number);
    return __builtin_bswap32(number);
}

static inline uint64_t wire_long_varint(struct wire *in)
{
    uint64_t number = 0;
    for (unsigned shift = 0; in->at < in->end; shift += 7) {
        uint8_t byte = (uint8_t)*in->at++;
        if (shift == 63 && byte > 1) {
            wire_fail(in, "a number has over 64 bits");
            return 0;
        }
        number |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return number;
    }
    wire_fail(in, CUT_SHORT);
    return 0;
}

/* Sizes vary from row to row, so up to eight bytes take no branch of their own. */
static ALWAYS_INLINE uint64_t wire_varint(struct wire *in)
{
    if (UNLIKELY(wire_left(in) < sizeof(uint64_t)))
        return wire_long_varint(in);
    uint64_t word = word_load(in->at), stops = ~word & 0x8080808080808080;
    if (UNLIKELY(!stops))
        return wire_long_varint(in);
    in->at += __builtin_ctzll(stops) / 8 + 1;
    word &= (stops ^ (stops - 1)) & 0x7F7F7F7F7F7F7F7F;
    word = (word & 0x007F007F007F007F) | (word & 0x7F007F007F007F00) >> 1;
    word = (word & 0x00003FFF00003FFF) | (word & 0x3FFF00003FFF0000) >> 2;
    return (word & 0x0FFFFFFF) | (word >> 32) << 28;
}

/* The same, for one that mostly has a single byte. */
static ALWAYS_INLINE uint64_t wire_small_varint(struct wire *in)
{
    return LIKELY(in->at < in->end && *in->at >= 0) ? (uint64_t)*in->at++ : wire_long_varint(in);
}

static inline int64_t zigzag_undo(uint64_t number)
{
    return (int64_t)(number >> 1) ^ -(int64_t)(number & 1);
}

static inline uint64_t zigzag_of(int64_t number)
{
    return (uint64_t)number << 1 ^ (uint64_t)(number >> 63);
}

static ALWAYS_INLINE int64_t wire_zigzag(struct wire *in)
{
    return zigzag_undo(wire_varint(in));
}

static ALWAYS_INLINE char *varint_write(char *out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *out++ = (char)(number | 0x80);
    *out = (char)number;
    return out + 1;
}

static ALWAYS_INLINE void varint_append(struct bytes *out, uint64_t number)
{
    char *room = bytes_reserve(out, VARINT_BYTES);
    out->size += (size_t)(varint_write(room, number) - room);
}

static ALWAYS_INLINE void zigzag_append(struct bytes *out, int64_t number)
{
    varint_append(out, zigzag_of(number));
}

/* Little-endian, of up to eight bytes. */
static ALWAYS_INLINE void number_append(struct bytes *out, uint64_t number, size_t size)
{
    memcpy(bytes_reserve(out, sizeof number), &number, sizeof number);
    out->size += size;
}

static inline void float_append(struct bytes *out, double number)
{
    bytes_append(out, &(float){(float)number}, sizeof(float));
}

/* In two's complement. */
static inline void big_endian_append(struct bytes *out, int128 number, size_t size)
{
    char *room = bytes_reserve(out, size);
    out->size += size;
    for (; size; number >>= 8)
        room[--size] = (char)number;
}

/* The fewest bytes that hold it so. */
static inline size_t big_endian_size(int128 number)
{
    size_t size = 1;
    for (; number > INT8_MAX || number < INT8_MIN; number >>= 8)
        size++;
    return size;
}
