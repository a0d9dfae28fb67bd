/* The OpenSearch sink on the workers: it gives each row its index, its id and its document. */
#include "dataplane/row.h"
#include "operators/connectors/opensearch/opensearch.h"
#include "operators/expression/value.h"
#include "operators/text/utf8.h"

/* Flink's ids have a time as Java writes it: without zero seconds, and with digits in threes. */
static void write_java_time(struct bytes *out, const struct type *type, struct value value)
{
    struct moment moment =
        type->kind == TYPE_TIME ? time_moment_of_millis(value.i64) : moment_of_value(type, value);
    int digits = moment.nanos % 1000 ? 9 : moment.nanos % 1000000 ? 6 : moment.nanos ? 3 : 0;
    char text[CALENDAR_TEXT_BYTES], *end = moment_write(text, moment, 'T', digits);
    const char *start = text + (type->kind == TYPE_TIME ? strlen("1970-01-01T") : 0);
    end -= !digits && moment.seconds % 60 == 0 ? strlen(":00") : 0;
    bytes_append(out, start, (size_t)(end - start));
}

static bool write_id(const struct opensearch_sink *spec, const struct batch *batch, uint32_t row,
                     struct bytes *out, struct error *error)
{
    struct column_list key = spec->table->primary_key;
    for (uint32_t i = 0; i < key.count; i++) {
        const struct field *field = &spec->table->physical->fields[key.indexes[i]];
        struct value value = column_get(&batch->columns[key.indexes[i]], row);
        bytes_append(out, spec->delimiter.data, i ? spec->delimiter.size : 0);
        if (i < spec->guarded_count && type_is_string(field->type) &&
            text_find(value.bytes, spec->delimiter, 0) != TEXT_NOT_FOUND)
            return error_set(
                error,
                "'%s' in column '%s' has the '_' that joins a key's values, so two keys "
                "could get one document; set 'document-id.key-delimiter' to something "
                "that they lack, or to '_' if that cannot happen",
                excerpt_of(value.bytes).text, field->name);
        if (field->type->kind == TYPE_BOOLEAN)
            bytes_append_text(out, value.i64 ? "true" : "false");
        else if (field->type->kind == TYPE_TIME || type_is_timestamp(field->type))
            write_java_time(out, field->type, value);
        else
            value_write(out, field->type, value, NULL);
    }
    return true;
}

static bool write_records(struct op *op, const struct batch *batch, struct error *error)
{
    const struct opensearch_sink *spec = op->spec;
    struct bytes *text = op->state, *out = operator_write(op);
    struct eval eval = {op->scratch, error, operator_wall_ms(op)};
    struct column indexes;
    if (!expr_eval(spec->index, &eval, batch, &indexes))
        return false;
    for (uint32_t row = 0; row < batch->rows; row++) {
        if (batch->kinds[row] == ROW_UPDATE_BEFORE)
            continue;
        text->size = 0;
        if (!write_id(spec, batch, row, text, error))
            return false;
        field_append(out, LAYOUT_BYTES, column_get(&indexes, row));
        field_append(
            out, LAYOUT_BYTES,
            (struct value){.bytes = bytes_slice(text), .null = !spec->table->primary_key.count});
        text->size = 0;
        bool has_document = batch->kinds[row] != ROW_DELETE &&
                            encoder_write_message(&spec->encoder, batch, row, text, error);
        field_append(out, LAYOUT_BYTES,
                     (struct value){.bytes = bytes_slice(text), .null = !has_document});
    }
    return true;
}

static uint32_t process(struct op *op, uint32_t input UNUSED, const struct batch *batch)
{
    struct error error;
    error_clear(&error);
    if (!write_records(op, batch, &error))
        table_fail(op, ((const struct opensearch_sink *)op->spec)->table, "%s", error.text);
    return batch->rows;
}

static void close_sink(struct op *op)
{
    bytes_free(op->state);
}

const struct operator_class OPENSEARCH_SINK_OPERATOR = {
    .state_size = sizeof(struct bytes),
    .is_sink = true,
    .writer = &OPENSEARCH_WRITER,
    .process = process,
    .close = close_sink,
};
