/* Reads a server's message. Past its end everything is zero or empty, and `is_short` says so. */
#pragma once

#include "dataplane/base.h"

struct cursor {
    const char *at, *end;
    bool is_short;
};

static inline struct cursor cursor_of(struct slice bytes)
{
    return (struct cursor){bytes.data, bytes.data + bytes.size};
}

static inline size_t cursor_left(const struct cursor *in)
{
    return (size_t)(in->end - in->at);
}

static inline struct slice take_slice(struct cursor *in, size_t size)
{
    if (UNLIKELY(size > cursor_left(in))) {
        in->is_short = true;
        in->at = in->end;
        size = 0;
    }
    in->at += size;
    return (struct slice){in->at - size, size};
}

/* Numbers of up to 8 bytes. */
static ALWAYS_INLINE uint64_t take_little(struct cursor *in, size_t size)
{
    uint64_t number = 0;
    struct slice bytes = take_slice(in, size);
    if (LIKELY(bytes.size == size))
        memcpy(&number, bytes.data, size);
    return number;
}

static ALWAYS_INLINE uint64_t take_big(struct cursor *in, size_t size)
{
    return size ? __builtin_bswap64(take_little(in, size)) >> (64 - 8 * size) : 0;
}

static inline const char *take_terminated(struct cursor *in)
{
    struct slice text = take_slice(in, strnlen(in->at, cursor_left(in)) + 1);
    return text.size ? text.data : "";
}
