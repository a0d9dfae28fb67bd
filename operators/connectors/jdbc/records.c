#include "operators/connectors/jdbc/records.h"

#include <endian.h>

#define NULL_SIZE UINT32_MAX

void jdbc_layout_write(struct bytes *out, const struct jdbc_layout *layout)
{
    uint32_t counts[] = {layout->count, layout->key_count};
    bytes_append(out, counts, sizeof counts);
    for (uint32_t i = 0; i < layout->count; i++)
        bytes_append(out, layout->names[i], strlen(layout->names[i]) + 1);
}

bool jdbc_layout_read(struct arena *arena, struct slice *in, struct jdbc_layout *layout)
{
    uint32_t counts[2];
    if (in->size < sizeof counts)
        return false;
    memcpy(counts, in->data, sizeof counts);
    const char *at = in->data + sizeof counts, *end = in->data + in->size;
    if (counts[0] > in->size || counts[1] > counts[0])
        return false;
    *layout = (struct jdbc_layout){counts[0], counts[1], ARENA_NEW(arena, const char *, counts[0])};
    for (uint32_t i = 0; i < layout->count; i++, at++) {
        layout->names[i] = at;
        if (!(at = memchr(at, 0, (size_t)(end - at))))
            return false;
    }
    *in = (struct slice){at, (size_t)(end - at)};
    return true;
}

void jdbc_escape(struct bytes *out, size_t start, const char letters[256])
{
    size_t extra = 0;
    for (size_t i = start; i < out->size; i++)
        extra += letters[(uint8_t)out->data[i]] != 0;
    if (LIKELY(extra == 0))
        return;
    const char *at = out->data + start, *end = out->data + out->size;
    for (; letters[0] && (at = memchr(at, 0, (size_t)(end - at))); at++)
        extra += strlen("00");
    char *from = bytes_reserve(out, extra), *to = from + extra;
    out->size += extra;
    while (to != from) {
        char c = *--from, letter = letters[(uint8_t)c];
        if (letter == '0')
            to = memset(to - 2, '0', 2);
        *--to = (char)(letter ? letter : c);
        if (letter)
            *--to = '\\';
    }
}

void jdbc_escape_field(struct bytes *out, size_t start)
{
    static const char LETTERS[256] = {
        ['\0'] = '0', ['\\'] = '\\', ['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r'};
    jdbc_escape(out, start, LETTERS);
}

static inline void write_value(struct bytes *out, const struct jdbc_encoding *encoding, uint32_t i,
                               struct value value)
{
    encoding->driver->values->write(out, encoding->schema->fields[encoding->columns[i]].type, value,
                                    &encoding->clocks[i]);
}

static void write_line(struct bytes *out, uint32_t count, const struct jdbc_encoding *encoding,
                       const struct batch *batch, uint32_t row)
{
    for (uint32_t i = 0; i < count; i++) {
        const struct column *column = &batch->columns[encoding->columns[i]];
        size_t start = out->size;
        if (column->nulls[row]) {
            bytes_append(out, "\\N", 2);
        } else {
            write_value(out, encoding, i, column_get(column, row));
            if (column->layout == LAYOUT_BYTES)
                jdbc_escape_field(out, start);
        }
        bytes_append_char(out, i + 1 < count ? '\t' : '\n');
    }
}

static void write_element(struct bytes *out, const struct jdbc_encoding *encoding, uint32_t i,
                          struct value value)
{
    uint32_t size = NULL_SIZE;
    size_t start = out->size;
    bytes_append(out, &size, sizeof size);
    if (value.null)
        return;
    write_value(out, encoding, i, value);
    size = htobe32((uint32_t)(out->size - start - sizeof size));
    memcpy(out->data + start, &size, sizeof size);
}

void jdbc_record_write(struct bytes *out, const struct jdbc_layout *layout,
                       const struct jdbc_encoding *encoding, const struct batch *batch,
                       uint32_t row)
{
    if (!layout->key_count) {
        write_line(out, layout->count, encoding, batch, row);
        return;
    }
    struct jdbc_change change = {.is_deletion = batch->kinds[row] == ROW_DELETE};
    size_t start = out->size;
    bytes_append(out, &change, sizeof change);
    for (uint32_t i = 0; i < (change.is_deletion ? layout->key_count : layout->count); i++) {
        write_element(out, encoding, i, column_get(&batch->columns[encoding->columns[i]], row));
        change.size = (uint32_t)(out->size - start - sizeof change);
        if (i < layout->key_count)
            change.key_size = change.size;
    }
    memcpy(out->data + start, &change, sizeof change);
}

struct slice jdbc_record_take(const struct jdbc_layout *layout, struct slice *records)
{
    size_t size;
    if (layout->key_count) {
        size = sizeof(struct jdbc_change) + jdbc_change_of(*records).size;
    } else {
        const char *newline = memchr(records->data, '\n', records->size);
        assert(newline);
        size = (size_t)(newline + 1 - records->data);
    }
    assert(size <= records->size);
    struct slice record = {records->data, size};
    *records = (struct slice){records->data + size, records->size - size};
    return record;
}

/* Undoes jdbc_escape_field, from the byte after a backslash. Moves `at` to the escape's last. */
static char unescape(const char **at)
{
    static const char PLAIN[256] = {['\\'] = '\\', ['t'] = '\t', ['n'] = '\n', ['r'] = '\r'};
    uint8_t letter = (uint8_t) * *at;
    *at += letter == '0' ? strlen("00") : 0;
    return PLAIN[letter];
}

void jdbc_line_to_fields(struct bytes *out, struct slice line)
{
    for (const char *at = line.data; at < line.data + line.size; at++) {
        uint32_t size = NULL_SIZE;
        size_t start = out->size;
        bytes_append(out, &size, sizeof size);
        if (at[0] == '\\' && at[1] == 'N') {
            at += strlen("\\N");
            continue;
        }
        for (; *at != '\t' && *at != '\n'; at++) {
            char c = *at;
            if (c == '\\') {
                at++;
                c = unescape(&at);
            }
            bytes_append_char(out, c);
        }
        size = htobe32((uint32_t)(out->size - start - sizeof size));
        memcpy(out->data + start, &size, sizeof size);
    }
}

struct slice jdbc_change_field(const char *at)
{
    uint32_t size;
    memcpy(&size, at, sizeof size);
    return (struct slice){at, sizeof size + (size == NULL_SIZE ? 0 : be32toh(size))};
}

struct slice jdbc_change_take(const char **at)
{
    struct slice field = jdbc_change_field(*at);
    *at += field.size;
    if (memcmp(field.data, &(uint32_t){NULL_SIZE}, sizeof(uint32_t)) == 0)
        return (struct slice){0};
    return (struct slice){field.data + sizeof(uint32_t), field.size - sizeof(uint32_t)};
}

void jdbc_record_show(struct bytes *out, const struct jdbc_layout *layout, struct slice record)
{
    if (!layout->key_count) {
        bytes_append(out, record.data, record.size - 1);
        return;
    }
    const char *first = record.data + sizeof(struct jdbc_change);
    for (const char *at = first; at < record.data + record.size;) {
        if (at > first)
            bytes_append_char(out, '\t');
        struct slice text = jdbc_change_take(&at);
        size_t start = out->size;
        bytes_append(out, text.data, text.size);
        jdbc_escape_field(out, start);
        if (!text.data)
            bytes_append_text(out, "\\N");
    }
}
