/* From the database's text to changes. A key is its columns' text, as fields. */
#include "operators/connectors/cdc/capture.h"
#include "operators/connectors/jdbc/records.h"

static struct slice write_key(struct bytes *key, const struct captured *table,
                              const struct value *texts)
{
    key->size = 0;
    for (uint32_t k = 0; k < table->key_count; k++)
        field_append(key, LAYOUT_BYTES, texts[k]);
    return bytes_slice(key);
}

/* As a line of COPY's text format. */
static void show_row(struct bytes *line, const struct value *texts, uint32_t count)
{
    line->size = 0;
    for (uint32_t c = 0; c < count; c++) {
        bytes_append_text(line, c ? "\t" : "");
        size_t start = line->size;
        bytes_append(line, texts[c].bytes.data, texts[c].null ? 0 : texts[c].bytes.size);
        jdbc_escape_field(line, start);
        bytes_append_text(line, texts[c].null ? "\\N" : "");
    }
}

/* Returns the row's fault, or NULL. With one, `fields` shows the row. */
static const char *write_fields(struct capture *capture, const struct captured *table,
                                struct row_texts row, struct bytes *fields)
{
    const struct capture_config *config = capture->config;
    const char *fault = NULL;
    fields->size = 0;
    bytes_reserve(fields, 0);
    for (uint32_t c = 0, at = table->key_count; !fault && c < config->columns.count; c++, at++) {
        const struct field *field = &config->table->physical->fields[config->columns.indexes[c]];
        struct value value = VALUE_NULL;
        if (!row.lacks || !row.lacks[at])
            fault = jdbc_field_read(capture->class->driver, row.texts[at], field,
                                    (struct jdbc_clock){config->zone, table->columns[c].is_zoned},
                                    &capture->row_arena, &value);
        if (!fault)
            field_append(fields, type_layout(field->type), value);
    }
    if (UNLIKELY(fields->size > config->settings.record_limit_bytes)) {
        show_row(fields, row.texts, table->key_count);
        return "the row is longer than limits.record-size; raise that";
    }
    if (fault)
        show_row(fields, row.texts + table->key_count, config->columns.count);
    return fault;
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
    }
    change.old_fields = old_fields_of(capture, table, old, !new.texts || change.old_key.size);
    send_change(capture, &change);
}
