/* Bytes spelled in ASCII: base64, hexadecimal, and percent escapes.
 *
 * A function that writes is given room enough, and returns the end of what it wrote. One that
 * parses puts its result in the arena.
 */
#pragma once

#include "dataplane/arena.h"
#include "dataplane/bytes.h"
#include "operators/text/text.h"

static inline size_t base64_bound(size_t size)
{
    return (size + 2) / 3 * 4 + 1;
}

/* With padding. It needs base64_bound bytes. */
char *base64_write(char *out, struct slice bytes);
/* Takes only whole, padded groups of the standard alphabet. */
bool base64_parse(struct arena *arena, struct slice text, struct slice *bytes);

#define HEX_LOWER "0123456789abcdef"
#define HEX_UPPER "0123456789ABCDEF"

/* 0 to 15, or -1. */
static inline int hex_value(char digit)
{
    char letter = (char)(digit | 0x20);
    return is_digit(digit) ? digit - '0' : letter >= 'a' && letter <= 'f' ? letter - 'a' + 10 : -1;
}

/* Two of `digits` for each byte. */
char *hex_write(char *out, struct slice bytes, const char *digits);
/* In lower case. */
void hex_append(struct bytes *out, struct slice bytes);
bool hex_parse(struct arena *arena, struct slice text, struct slice *bytes);

#define UUID_BYTES 16

struct slice uuid_spell(struct arena *arena, const char bytes[UUID_BYTES]);
/* The UUID of that version whose other bits are these. */
struct slice uuid_text(struct arena *arena, const uint8_t bits[UUID_BYTES], int version);

/* Writes "%XX" for each byte that is not plain, so it needs three times their size. */
char *percent_write(char *out, struct slice bytes, bool (*is_plain)(char c));
/* `plus` is what a '+' stands for: a space in a form, and elsewhere itself. A '%' that starts no
 * escape stays as it is, and makes it return false. */
bool percent_parse(struct arena *arena, struct slice text, char plus, struct slice *bytes);
