#include "operators/text/ascii.h"

#include <openssl/evp.h>

char *base64_write(char *out, struct slice bytes)
{
    /* The library adds a zero byte, which a caller's next write replaces. */
    return out + EVP_EncodeBlock((uint8_t *)out, (const uint8_t *)bytes.data, (int)bytes.size);
}

bool base64_parse(struct arena *arena, struct slice text, struct slice *bytes)
{
    size_t padding = 0;
    while (padding < MIN(text.size, 2) && text.data[text.size - 1 - padding] == '=')
        padding++;
    if (text.size % 4 || (text.size && memchr(text.data, '=', text.size - padding)))
        return false;
    char *out = arena_alloc(arena, text.size / 4 * 3);
    int size =
        text.size ? EVP_DecodeBlock((uint8_t *)out, (const uint8_t *)text.data, (int)text.size) : 0;
    *bytes = (struct slice){out, text.size / 4 * 3 - padding};
    return size == (int)(text.size / 4 * 3);
}

char *hex_write(char *out, struct slice bytes, const char *digits)
{
    for (size_t i = 0; i < bytes.size; i++) {
        *out++ = digits[(uint8_t)bytes.data[i] >> 4];
        *out++ = digits[bytes.data[i] & 15];
    }
    return out;
}

void hex_append(struct bytes *out, struct slice bytes)
{
    hex_write(bytes_reserve(out, 2 * bytes.size), bytes, HEX_LOWER);
    out->size += 2 * bytes.size;
}

/* The byte that two digits stand for, or a negative number. */
static int hex_pair(const char *at)
{
    return hex_value(at[1]) < 0 ? -1 : hex_value(at[0]) * 16 + hex_value(at[1]);
}

bool hex_parse(struct arena *arena, struct slice text, struct slice *bytes)
{
    char *out = arena_alloc(arena, text.size / 2);
    *bytes = (struct slice){out, text.size / 2};
    for (size_t i = 0; i < text.size / 2; i++) {
        int byte = hex_pair(text.data + 2 * i);
        if (byte < 0)
            return false;
        out[i] = (char)byte;
    }
    return text.size % 2 == 0;
}

struct slice uuid_spell(struct arena *arena, const char bytes[UUID_BYTES])
{
    static const size_t GROUP_BYTES[] = {4, 2, 2, 2, 6};
    char *start = arena_alloc(arena, (size_t)2 * UUID_BYTES + COUNT_OF(GROUP_BYTES)), *out = start;
    for (size_t group = 0, at = 0; group < COUNT_OF(GROUP_BYTES); at += GROUP_BYTES[group++]) {
        out = hex_write(out, (struct slice){bytes + at, GROUP_BYTES[group]}, HEX_LOWER);
        *out++ = '-';
    }
    return slice_between(start, out - 1);
}

struct slice uuid_text(struct arena *arena, const uint8_t bits[UUID_BYTES], int version)
{
    char bytes[UUID_BYTES];
    memcpy(bytes, bits, sizeof bytes);
    bytes[6] = (char)((bits[6] & 0x0F) | version << 4);
    bytes[8] = (char)((bits[8] & 0x3F) | 0x80);
    return uuid_spell(arena, bytes);
}

char *percent_write(char *out, struct slice bytes, bool (*is_plain)(char c))
{
    for (size_t i = 0; i < bytes.size; i++) {
        if (is_plain(bytes.data[i])) {
            *out++ = bytes.data[i];
        } else {
            *out++ = '%';
            out = hex_write(out, (struct slice){bytes.data + i, 1}, HEX_UPPER);
        }
    }
    return out;
}

bool percent_parse(struct arena *arena, struct slice text, char plus, struct slice *bytes)
{
    char *start = arena_alloc(arena, text.size), *out = start;
    bool is_sound = true;
    for (size_t at = 0; at < text.size; at++) {
        char c = text.data[at];
        int byte = c == '%' && text.size - at > 2 ? hex_pair(text.data + at + 1) : -1;
        is_sound &= c != '%' || byte >= 0;
        *out++ = (char)(byte >= 0 ? byte : c == '+' ? plus : c);
        at += byte >= 0 ? 2 : 0;
    }
    *bytes = slice_between(start, out);
    return is_sound;
}
