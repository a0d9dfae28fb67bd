/* The sink on the workers: it encodes each row as a message, and refuses what AMQP cannot carry. */
#include "operators/connectors/rabbitmq/rabbitmq.h"
#include "operators/expression/nested.h"

/* Headers share a frame with the other properties, which take up to 2 kB. */
#define HEADERS_LIMIT_BYTES (AMQP_DEFAULT_FRAME_SIZE - 4096)
#define HEADER_OVERHEAD_BYTES 6

static const char *check_headers(struct slice map)
{
    struct nested_reader reader = nested_open(WRITE_METADATA.fields[METADATA_HEADERS].type, map);
    size_t total = 0;
    for (struct value name, value; nested_next(&reader, &name) && nested_next(&reader, &value);) {
        if (name.null || name.bytes.size > SHORT_STRING_BYTES)
            return "has a name that is NULL or longer than 255 bytes";
        total += name.bytes.size + value.bytes.size + HEADER_OVERHEAD_BYTES;
    }
    return total > HEADERS_LIMIT_BYTES ? "takes more than 124 kB" : NULL;
}

/* Returns what is wrong with the value, or NULL. */
static const char *check_metadata(enum metadata which, struct value value)
{
    switch (which) {
    case METADATA_HEADERS:
        return check_headers(value.bytes);
    case METADATA_TIMESTAMP:
        return value.i64 < 0 ? "is before 1970" : NULL;
    case METADATA_PRIORITY:
        return value.i64 < 0 || value.i64 > UINT8_MAX ? "is not between 0 and 255" : NULL;
    default:
        return value.bytes.size > SHORT_STRING_BYTES ? "is longer than 255 bytes" : NULL;
    }
}

static bool write_message(const struct publisher_config *config, const struct batch *physical,
                          const struct column *metadata, uint32_t row, struct bytes *out,
                          struct error *error)
{
    size_t start = out->size;
    uint32_t size = 0;
    bytes_append(out, &size, sizeof size);
    for (enum metadata which = 0; which < METADATA_WRITABLE_COUNT; which++) {
        const struct field *field = &WRITE_METADATA.fields[which];
        struct value value =
            config->metadata[which] ? column_get(&metadata[which], row) : VALUE_NULL;
        const char *fault = value.null ? NULL : check_metadata(which, value);
        if (fault) {
            out->size = start;
            return error_set(error,
                             "a row's metadata '%s' %s, which AMQP cannot carry; mend it in the "
                             "query",
                             field->name, fault);
        }
        field_append(out, type_layout(field->type), value);
    }
    if (!encoder_write_message(&config->encoder, physical, row, out, error) &&
        error_is_set(error)) {
        out->size = start;
        return false;
    }
    size = (uint32_t)(out->size - start - sizeof size);
    memcpy(out->data + start, &size, sizeof size);
    return true;
}

static uint32_t sink_process(struct op *op, uint32_t input UNUSED, const struct batch *batch)
{
    const struct publisher_config *config = op->spec;
    struct error error;
    error_clear(&error);
    struct eval eval = {op->scratch, &error, operator_wall_ms(op)};
    struct column metadata[METADATA_WRITABLE_COUNT];
    bool ok = true;
    for (int i = 0; ok && i < METADATA_WRITABLE_COUNT; i++)
        ok = !config->metadata[i] || expr_eval(config->metadata[i], &eval, batch, &metadata[i]);
    const struct batch *physical = table_encoder_view(op->scratch, &config->encoder, batch);
    for (uint32_t row = 0; ok && row < batch->rows; row++)
        ok = write_message(config, physical, metadata, row, operator_write(op), &error);
    if (!ok) {
        table_blame(config->table, &error);
        operator_fail(op, &error);
    }
    return batch->rows;
}

const struct operator_class RABBITMQ_SINK_OPERATOR = {
    .is_sink = true,
    .writer = &RABBITMQ_WRITER,
    .process = sink_process,
};
