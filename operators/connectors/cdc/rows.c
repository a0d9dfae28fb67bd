/* From the database's text to changes. A key is its columns' text, as fields. */
#include "operators/connectors/cdc/capture.h"
#include "operators/connectors/jdbc/records.h"
#include "operators/expression/value.h"

/* It reads the value as it was written, a word at a time: see column_get. */
static ALWAYS_INLINE void append_field(struct bytes *out, enum layout layout,
                                       const struct value *value)
{
    int64_t low = value->words[0], high = value->words[1];
    __asm__("" : "+r"(low), "+r"(high));
    field_append(out, layout, (struct value){.words = {low, high}, .null = value->null});
}

static struct slice write_key(struct bytes *key, const struct captured *table,
                              const struct value *texts)
{
    key->size = 0;
    for (uint32_t k = 0; k < table->key_count; k++)
        append_field(key, LAYOUT_BYTES, &texts[k]);
    return bytes_slice(key);
}

/* Some of its texts, as a line of COPY's text format. */
static void show_row(struct capture *capture, const struct captured *table, struct row_texts row,
                     uint32_t first, uint32_t end, struct bytes *line)
{
    line->size = 0;
    for (uint32_t i = first; i < end; i++) {
        bytes_append_text(line, i > first ? "\t" : "");
        size_t start = line->size;
        if (row.are_values && row.are_values[i])
            value_write(line, capture_field(capture, i - table->key_count)->type, row.texts[i],
                        NULL);
        else if (!row.texts[i].null)
            bytes_append(line, row.texts[i].bytes.data, row.texts[i].bytes.size);
        jdbc_escape_field(line, start);
        bytes_append_text(line, row.texts[i].null ? "\\N" : "");
    }
}

/* Returns the row's fault, or NULL. With one, `fields` shows the row. */
static const char *write_fields(struct capture *capture, const struct captured *table,
                                struct row_texts row, struct bytes *fields)
{
    const struct capture_config *config = capture->config;
    const struct jdbc_driver *driver = capture->class->driver;
    uint32_t end = table->key_count + config->columns.count;
    fields->size = 0;
    bytes_reserve(fields, 0);
    for (uint32_t c = 0, i = table->key_count; i < end; c++, i++) {
        const struct field *field = capture_field(capture, c);
        const struct value *text = &row.texts[i], *known = text;
        struct jdbc_clock clock = {config->zone, table->columns[c].is_zoned};
        struct value value = VALUE_NULL;
        if (!row.are_values || !row.are_values[i]) {
            known = &value;
            bool is_read = (row.lacks && row.lacks[i]) ||
                           (!text->null &&
                            driver->values->read(text->bytes, field->type, &clock,
                                                 &capture->row_arena, &value) &&
                            !value.null);
            const char *fault =
                is_read ? NULL
                        : jdbc_field_read(driver, *text, field, clock, &capture->row_arena, &value);
            if (UNLIKELY(fault)) {
                show_row(capture, table, row, table->key_count, end, fields);
                return fault;
            }
        }
        append_field(fields, type_layout(field->type), known);
    }
    if (LIKELY(fields->size <= config->settings.record_limit_bytes))
        return NULL;
    show_row(capture, table, row, 0, table->key_count, fields);
    return "the row is longer than limits.record-size; raise that";
}

static void send_change(struct capture *capture, const struct source_change *change)
{
    source_send_change(capture->source, capture->split, change);
    arena_reset(&capture->row_arena);
}

void capture_send_found(struct capture *capture, const struct captured *table, struct value *texts)
{
    struct source_change change = {CHANGE_FOUND, table->index, capture->sent_serial,
                                   .key = write_key(&capture->key, table, texts)};
    change.fault = write_fields(capture, table, (struct row_texts){texts}, &capture->fields);
    change.fields = bytes_slice(&capture->fields);
    send_change(capture, &change);
}

static struct slice lacks_of(const struct capture *capture, const struct captured *table,
                             struct row_texts row)
{
    struct slice lacks = {row.lacks ? (const char *)row.lacks + table->key_count : NULL,
                          capture->config->columns.count};
    return lacks.data && memchr(lacks.data, true, lacks.size) ? lacks : (struct slice){0};
}

/* Without a snapshot, the source may not know the row. A deletion that has only its key is of use
 * to a sink, but to no operator that keeps state. */
static struct slice old_fields_of(struct capture *capture, const struct captured *table,
                                  struct row_texts old, bool is_gone)
{
    if (capture->config->mode == START_INITIAL || !old.texts ||
        (lacks_of(capture, table, old).size && (!is_gone || capture->config->feeds_state)) ||
        write_fields(capture, table, old, &capture->old_fields))
        return (struct slice){0};
    return bytes_slice(&capture->old_fields);
}

void capture_send_logged(struct capture *capture, const struct captured *table, int64_t time_ms,
                         struct row_texts old, struct row_texts new)
{
    struct source_change change = {
        new.texts ? CHANGE_PUT : CHANGE_DELETE,
        table->index,
        capture->sent_serial,
        {time_ms},
        write_key(&capture->key, table, new.texts ? new.texts : old.texts)};
    if (new.texts) {
        change.fault = write_fields(capture, table, new, &capture->fields);
        change.fields = bytes_slice(&capture->fields);
        change.lacks = lacks_of(capture, table, new);
        if (old.texts && !slice_equal(write_key(&capture->old_key, table, old.texts), change.key))
            change.old_key = bytes_slice(&capture->old_key);
        change.may_clash = !table->key_has_index && (!old.texts || change.old_key.size);
    }
    change.old_fields = old_fields_of(capture, table, old, !new.texts || change.old_key.size);
    send_change(capture, &change);
}
