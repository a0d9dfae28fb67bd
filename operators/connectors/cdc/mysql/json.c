/* MySQL's binary JSON, as the text that a SELECT gives. What is damaged gives bytes that are no
 * text, and so a bad row. */
#include <mysql.h>

#include "operators/connectors/cdc/mysql/binlog.h"
#include "operators/expression/number.h"
#include "operators/text/ascii.h"

enum json_kind {
    SMALL_OBJECT,
    LARGE_OBJECT,
    SMALL_ARRAY,
    LARGE_ARRAY,
    LITERAL,
    INT16,
    UINT16,
    INT32,
    UINT32,
    INT64,
    UINT64,
    DOUBLE,
    STRING,
    OPAQUE = 15,
};

/* The server's own is 100. */
#define DEPTH_LIMIT 128
#define BASE64_LINE_BYTES 57
/* Parts could point at each other, so the text has a bound. */
#define GROWTH_LIMIT 16

struct printing {
    struct bytes *out;
    size_t limit_bytes;
};

static bool append_value(struct printing *self, unsigned kind, struct cursor in, int depth);

static void append_string(struct bytes *out, struct slice text)
{
    static const char LETTERS[256] = {['"'] = '"',  ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f',
                                      ['\n'] = 'n', ['\r'] = 'r',  ['\t'] = 't'};
    bytes_append_char(out, '"');
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = (uint8_t)text.data[i];
        if (LETTERS[byte])
            bytes_append(out, (char[]){'\\', LETTERS[byte]}, 2);
        else if (byte < ' ')
            bytes_printf(out, "\\u%04x", byte);
        else
            bytes_append_char(out, (char)byte);
    }
    bytes_append_char(out, '"');
}

/* After its size, which has seven bits in each byte. */
static struct slice take_sized(struct cursor *in)
{
    uint64_t size = 0, byte = 0x80;
    for (int shift = 0; byte & 0x80 && shift < 35; shift += 7)
        size |= ((byte = take_little(in, 1)) & 0x7f) << shift;
    return take_slice(in, size);
}

static struct cursor at_offset(struct cursor whole, size_t offset)
{
    take_slice(&whole, offset);
    return whole;
}

/* Its count and size, an entry for each key, and one for each value, which holds a small one. */
static bool append_container(struct printing *self, unsigned kind, struct cursor whole, int depth)
{
    bool is_object = kind <= LARGE_OBJECT, ok = depth < DEPTH_LIMIT;
    size_t width = kind & 1 ? 4 : 2;
    struct cursor keys = whole;
    uint64_t count = take_little(&keys, width);
    take_little(&keys, width);
    struct cursor values = at_offset(keys, is_object ? count * (width + 2) : 0);
    bytes_append_char(self->out, is_object ? '{' : '[');
    for (uint64_t i = 0; ok && i < count; i++) {
        bytes_append_text(self->out, i ? ", " : "");
        if (is_object) {
            struct cursor key = at_offset(whole, take_little(&keys, width));
            append_string(self->out, take_slice(&key, take_little(&keys, 2)));
            bytes_append_text(self->out, ": ");
        }
        unsigned inner = (unsigned)take_little(&values, 1);
        struct cursor entry = cursor_of(take_slice(&values, width));
        bool is_inline = inner >= LITERAL && inner <= (width == 4 ? UINT32 : UINT16);
        ok = !values.is_short && self->out->size < self->limit_bytes &&
             append_value(self, inner,
                          is_inline ? entry : at_offset(whole, take_little(&entry, width)),
                          depth + 1);
    }
    bytes_append_char(self->out, is_object ? '}' : ']');
    return ok;
}

static void append_base64(struct bytes *out, unsigned type, struct slice data)
{
    bytes_printf(out, "\"base64:type%u:", type);
    for (size_t at = 0; at < data.size; at += BASE64_LINE_BYTES) {
        bytes_append_text(out, at ? "\\n" : "");
        char *room = bytes_reserve(out, base64_bound(BASE64_LINE_BYTES));
        out->size +=
            (size_t)(base64_write(room,
                                  text_between(data, at, MIN(at + BASE64_LINE_BYTES, data.size))) -
                     room);
    }
    bytes_append_char(out, '"');
}

/* A value of one of SQL's types. */
static void append_opaque(struct bytes *out, unsigned type, struct slice data)
{
    struct cursor in = cursor_of(data);
    char text[CELL_TEXT_BYTES], *end;
    if (type == MYSQL_TYPE_NEWDECIMAL) {
        int precision = (int)take_little(&in, 1), scale = (int)take_little(&in, 1);
        bytes_append(
            out, text,
            (size_t)(cell_write_decimal(text, take_slice(&in, cursor_left(&in)), precision, scale) -
                     text));
        return;
    }
    if (type == MYSQL_TYPE_TIME) {
        end = cell_write_time(text, (int64_t)take_little(&in, 8), 6);
    } else if (type == MYSQL_TYPE_DATE || type == MYSQL_TYPE_DATETIME ||
               type == MYSQL_TYPE_TIMESTAMP) {
        end = cell_write_datetime(text, (int64_t)take_little(&in, 8), 6);
        end = type == MYSQL_TYPE_DATE ? text + strlen("0000-00-00") : end;
    } else {
        append_base64(out, type, data);
        return;
    }
    append_string(out, slice_between(text, end));
}

static bool append_value(struct printing *self, unsigned kind, struct cursor in, int depth)
{
    static const char *const LITERALS[] = {"null", "true", "false", "\xff"};
    char text[CELL_TEXT_BYTES], *end = text;
    if (kind <= LARGE_ARRAY)
        return append_container(self, kind, in, depth);
    if (kind == LITERAL) {
        end = stpcpy(text, LITERALS[take_little(&in, 1) & 3]);
    } else if (kind <= UINT64) {
        struct slice cell = take_slice(&in, 2U << (kind - INT16) / 2);
        end = cell_write_number(text, cell, (struct cell_format){MYSQL_TYPE_LONGLONG},
                                (kind - INT16) & 1);
    } else if (kind == DOUBLE) {
        *(end = cell_write_number(text, take_slice(&in, 8), (struct cell_format){MYSQL_TYPE_DOUBLE},
                                  false)) = '\0';
        end = stpcpy(end, strpbrk(text, ".e") ? "" : ".0");
    } else if (kind == STRING) {
        append_string(self->out, take_sized(&in));
    } else {
        unsigned type = (unsigned)take_little(&in, 1);
        append_opaque(self->out, type, take_sized(&in));
    }
    bytes_append(self->out, text, (size_t)(end - text));
    return !in.is_short && (kind <= STRING || kind == OPAQUE);
}

void cell_append_json(struct bytes *out, struct slice cell)
{
    struct cursor in = cursor_of(cell);
    unsigned kind = (unsigned)take_little(&in, 1);
    if (!cell.size)
        bytes_append_text(out, "null");
    else if (!append_value(&(struct printing){out, out->size + GROWTH_LIMIT * cell.size}, kind, in,
                           0))
        bytes_append_char(out, '\xff');
}
