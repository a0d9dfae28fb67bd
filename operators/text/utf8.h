/* Characters. What is called `text` here is valid UTF-8, and what is called `bytes` may not be. */
#pragma once

#include "dataplane/arena.h"
#include "dataplane/bytes.h"
#include "operators/text/text.h"

#define REPLACEMENT_CHARACTER 0xFFFD

static inline bool utf8_starts_character(char byte)
{
    return (byte & 0xC0) != 0x80;
}

/* Of the character that starts with `lead`. */
static inline size_t utf8_character_size(char lead)
{
    uint8_t byte = (uint8_t)lead;
    return 1U + (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0);
}

/* The size of the byte-order mark that the bytes start with, or zero. */
static inline size_t byte_order_mark_size(struct slice bytes)
{
    return text_starts_with(bytes, "\xEF\xBB\xBF") ? 3 : 0;
}

bool utf8_is_ascii(struct slice bytes);
/* In characters. */
size_t utf8_length(struct slice text);
/* The offset after the first `count` characters, or the size if there are fewer. */
size_t utf8_offset(struct slice text, uint64_t count);
/* As many whole characters from the start as fit in `size` bytes. */
struct slice utf8_clip(struct slice text, size_t size);
/* Reads the character at `*offset`, and moves past it. A stray byte reads as U+FFFD. */
int32_t utf8_next(struct slice bytes, size_t *offset);
/* Writes up to four bytes, and returns their end. */
char *utf8_write(char *out, int32_t character);

/* The first byte that is not part of valid UTF-8, or NULL. */
const char *utf8_find_invalid(struct slice bytes);

/* For bytes after which VECTOR_BYTES more can be read. Most are a few of ASCII. */
static ALWAYS_INLINE bool utf8_is_valid_padded(struct slice bytes)
{
    if (!bytes.size) /* which may lie anywhere */
        return true;
    uint32_t high_bits = 0;
    size_t at = 0;
    for (; at + VECTOR_BYTES < bytes.size; at += VECTOR_BYTES)
        high_bits |= vector_bits(vector_load(bytes.data + at));
    high_bits |= vector_bits(vector_load(bytes.data + at)) & ((1U << (bytes.size - at)) - 1);
    return LIKELY(!high_bits) || !utf8_find_invalid(bytes);
}

/* With U+FFFD for what is not UTF-8. */
void utf8_append_mended(struct bytes *out, struct slice bytes);
/* The same. It makes a copy only if there is something to mend. */
struct slice utf8_mended(struct arena *arena, struct slice bytes);

/* The start of some bytes, safe to show on one line of a terminal. */
struct excerpt {
    char text[72];
};

struct excerpt excerpt_of(struct slice bytes);
