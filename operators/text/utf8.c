#include "operators/text/utf8.h"

#include <stdio.h>
#include <utf8proc.h>

bool utf8_is_ascii(struct slice bytes)
{
    uint64_t seen = 0, word;
    size_t i = 0;
    for (; i + sizeof word <= bytes.size; i += sizeof word) {
        memcpy(&word, bytes.data + i, sizeof word);
        seen |= word;
    }
    for (; i < bytes.size; i++)
        seen |= (uint8_t)bytes.data[i];
    return !(seen & 0x8080808080808080ULL);
}

size_t utf8_length(struct slice text)
{
    if (utf8_is_ascii(text))
        return text.size;
    size_t length = 0;
    for (size_t i = 0; i < text.size; i++)
        length += utf8_starts_character(text.data[i]);
    return length;
}

size_t utf8_offset(struct slice text, uint64_t count)
{
    if (count >= text.size)
        return text.size;
    if (utf8_is_ascii(text_between(text, 0, count)))
        return count;
    size_t offset = 0;
    for (; count && offset < text.size; count--)
        offset += utf8_character_size(text.data[offset]);
    return MIN(offset, text.size);
}

struct slice utf8_clip(struct slice text, size_t size)
{
    if (size >= text.size)
        return text;
    while (size && !utf8_starts_character(text.data[size]))
        size--;
    return (struct slice){text.data, size};
}

int32_t utf8_next(struct slice bytes, size_t *offset)
{
    const uint8_t *at = (const uint8_t *)bytes.data + *offset;
    int32_t character = *at;
    ssize_t size =
        character < 0x80 ? 1 : utf8proc_iterate(at, (ssize_t)(bytes.size - *offset), &character);
    *offset += size > 0 ? (size_t)size : 1;
    return size > 0 ? character : REPLACEMENT_CHARACTER;
}

char *utf8_write(char *out, int32_t character)
{
    return out + utf8proc_encode_char(character, (uint8_t *)out);
}

/* The size of the valid character at `at`, or zero. */
static size_t character_size(const char *at, size_t left)
{
    int32_t code;
    ssize_t size = utf8proc_iterate((const uint8_t *)at, (ssize_t)left, &code);
    return size > 0 ? (size_t)size : 0;
}

const char *utf8_find_invalid(struct slice bytes)
{
    for (size_t i = 0; i < bytes.size;) {
        const char *at = bytes.data + i;
        size_t left = bytes.size - i, size = 1;
        if (*at & 0x80)
            size = character_size(at, left);
        else if (left >= VECTOR_BYTES)
            size = (size_t)__builtin_ctz(vector_bits(vector_load(at)) | 1U << VECTOR_BYTES);
        if (size == 0)
            return at;
        i += size;
    }
    return NULL;
}

/* As in Java, one U+FFFD stands for all of a character that starts well and breaks off. */
static size_t broken_size(struct slice bytes)
{
    char probe[4] = {bytes.data[0], '\x80', '\x80', '\x80'};
    size_t size = 1;
    for (; size < MIN(bytes.size, sizeof probe); size++) {
        probe[size] = bytes.data[size];
        if (!character_size(probe, sizeof probe))
            break;
    }
    return size;
}

void utf8_append_mended(struct bytes *out, struct slice bytes)
{
    for (const char *invalid; (invalid = utf8_find_invalid(bytes));) {
        bytes_append(out, bytes.data, (size_t)(invalid - bytes.data));
        bytes_append_text(out, "\uFFFD");
        bytes = slice_between(invalid, bytes.data + bytes.size);
        bytes = text_after(bytes, broken_size(bytes));
    }
    bytes_append(out, bytes.data, bytes.size);
}

struct slice utf8_mended(struct arena *arena, struct slice bytes)
{
    if (!utf8_find_invalid(bytes))
        return bytes;
    struct bytes mended = {0};
    utf8_append_mended(&mended, bytes);
    return arena_take(arena, &mended);
}

struct excerpt excerpt_of(struct slice bytes)
{
    struct excerpt excerpt = {0};
    size_t used = 0, longest = sizeof excerpt.text - sizeof "\\xFF...";
    while (bytes.size && used < longest) {
        uint8_t first = (uint8_t)bytes.data[0];
        size_t size = character_size(bytes.data, bytes.size);
        bool is_control = first < ' ' || first == 0x7F ||
                          (first == 0xC2 && size && (uint8_t)bytes.data[1] < 0xA0);
        if (size == 0 || is_control) {
            used += (size_t)snprintf(excerpt.text + used, 5, "\\x%02X", first);
            size = 1;
        } else {
            memcpy(excerpt.text + used, bytes.data, size);
            used += size;
        }
        bytes = text_after(bytes, size);
    }
    if (bytes.size)
        memcpy(excerpt.text + used, "...", 3);
    return excerpt;
}
