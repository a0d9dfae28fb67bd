/* The Kafka sink on the workers: it encodes rows as records. It refuses a row that the broker
 * would, since once in a checkpoint, that row would fail every recovery. */
#include <inttypes.h>

#include "operators/connectors/kafka/destination.h"
#include "operators/connectors/kafka/record.h"

/* A batch's header and a record's lengths, with room to spare. */
#define FRAMING_BYTES 128

struct encoding {
    const struct kafka_sink *sink;
    const struct kafka_destination *destination;
    const struct batch *keys, *values;
    struct column metadata[METADATA_WRITABLE_COUNT];
    struct value subtask;
    int64_t now_ms;
};

/* Appends one field. Its size is not known ahead, so it always takes the long form. */
static bool append_encoded(const struct encoder *encoder, const struct batch *view, uint32_t row,
                           struct bytes *out, struct error *error)
{
    uint32_t size = 0;
    bytes_append_char(out, (char)FIELD_LONG_TAG);
    bytes_append(out, &size, sizeof size);
    size_t start = out->size;
    if (!view || !encoder_write_message(encoder, view, row, out, error)) {
        out->size -= 1 + sizeof size;
        field_append(out, LAYOUT_BYTES, VALUE_NULL);
        return false;
    }
    size = (uint32_t)(out->size - start);
    memcpy(out->data + start - sizeof size, &size, sizeof size);
    return true;
}

static struct value metadata_at(const struct encoding *encoding, enum kafka_metadata kind,
                                uint32_t row)
{
    return encoding->sink->metadata[kind] ? column_get(&encoding->metadata[kind], row) : VALUE_NULL;
}

static bool find_topic(const struct kafka_table *table, struct value name, struct value *place,
                       struct error *error)
{
    *place = VALUE_NULL;
    if (name.null)
        return table->topic_count == 1 ||
               error_set(error, "a row's topic is NULL, but the table has several");
    for (uint32_t i = 0; i < table->topic_count; i++) {
        *place = (struct value){.i64 = i};
        if (slice_equal(slice_of(table->topics[i]), name.bytes))
            return true;
    }
    return error_set(error, "a row's topic is '%.*s', which the option 'topic' does not list",
                     SLICE_ARGS(name.bytes));
}

/* Returns how many bytes the broker's framing of the headers adds at most, or -1. */
static int64_t check_headers(struct value headers, struct error *error)
{
    int64_t framing_bytes = 0;
    for (size_t at = 0; !headers.null && at < headers.bytes.size; framing_bytes += 10) {
        struct value name, value;
        const char *in = field_read(headers.bytes.data + at, LAYOUT_BYTES, &name);
        at = (size_t)(field_read(in, LAYOUT_BYTES, &value) - headers.bytes.data);
        if (name.null) {
            error_set(error, "a row has a header whose name is NULL");
            return -1;
        }
    }
    return framing_bytes;
}

static bool check_time(const struct encoding *encoding, const struct kafka_record *record,
                       struct error *error)
{
    if (record->timestamp_ms.null || !record->timestamp_ms.i64)
        return true;
    const struct kafka_time_limits *limits = &encoding->destination->time_limits[record->topic.i64];
    int64_t ahead_ms = record->timestamp_ms.i64 - encoding->now_ms;
    if (ahead_ms <= limits->after_ms && -ahead_ms <= limits->before_ms)
        return true;
    bool is_ahead = ahead_ms > 0;
    return error_set(error,
                     "a row's timestamp is %" PRId64 " ms %s the clock, but topic '%s' allows "
                     "%" PRId64
                     "; filter such rows out, or raise its message.timestamp.%s.max.ms%s",
                     is_ahead ? ahead_ms : -ahead_ms, is_ahead ? "ahead of" : "behind",
                     encoding->sink->table.topics[record->topic.i64],
                     is_ahead ? limits->after_ms : limits->before_ms, is_ahead ? "after" : "before",
                     limits->is_assumed ? " and let this user describe its configs" : "");
}

static bool append_record(const struct encoding *encoding, uint32_t row, bool is_tombstone,
                          struct bytes *out, struct error *error)
{
    const struct kafka_sink *sink = encoding->sink;
    struct kafka_record record = {
        .headers = metadata_at(encoding, METADATA_HEADERS, row),
        .timestamp_ms = metadata_at(encoding, METADATA_TIMESTAMP, row),
        .subtask = encoding->subtask,
    };
    int64_t header_bytes = check_headers(record.headers, error);
    if (header_bytes < 0 ||
        !find_topic(&sink->table, metadata_at(encoding, METADATA_TOPIC, row), &record.topic, error))
        return false;
    if (!record.timestamp_ms.null && record.timestamp_ms.i64 < 0)
        return error_set(error, "a row's timestamp is before 1970, which Kafka cannot hold");
    record.timestamp_ms.i64 /= 1000;
    if (!check_time(encoding, &record, error))
        return false;
    size_t start = out->size;
    if (!append_encoded(&sink->key, encoding->keys, row, out, error) &&
        encoding->destination->needs_key)
        return error_set(error, "a row has no key, which a compacted topic needs; set 'key.format' "
                                "and 'key.fields', and keep the key from being NULL");
    append_encoded(&sink->value, is_tombstone ? NULL : encoding->values, row, out, error);
    if (error_is_set(error))
        return false;
    kafka_record_append_rest(out, &record);
    size_t size_bytes = out->size - start + (size_t)header_bytes + FRAMING_BYTES;
    return size_bytes <= encoding->destination->limit_bytes ||
           error_set(error,
                     "a row needs a message of %zu bytes, but the limit is %zu; filter such rows "
                     "out, or raise the topic's max.message.bytes and "
                     "'properties.message.max.bytes'",
                     size_bytes, encoding->destination->limit_bytes);
}

static bool encode_batch(struct op *op, const struct batch *batch, struct error *error)
{
    const struct kafka_sink *sink = op->spec;
    struct encoding encoding = {
        .sink = sink,
        .destination = op->stage->shared,
        .keys = sink->key.format ? table_encoder_view(op->scratch, &sink->key, batch) : NULL,
        .values = table_encoder_view(op->scratch, &sink->value, batch),
        .subtask = {.i64 = op->subtask, .null = sink->partitioner != PARTITIONER_FIXED},
        .now_ms = operator_wall_ms(op),
    };
    for (size_t kind = 0; kind < METADATA_WRITABLE_COUNT; kind++) {
        struct eval eval = {op->scratch, error, encoding.now_ms};
        if (sink->metadata[kind] &&
            !expr_eval(sink->metadata[kind], &eval, batch, &encoding.metadata[kind]))
            return false;
    }
    struct bytes *out = operator_write(op);
    for (uint32_t row = 0; row < batch->rows; row++) {
        uint8_t kind = sink->table.is_upsert ? batch->kinds[row] : ROW_INSERT;
        size_t start = out->size;
        if (kind != ROW_UPDATE_BEFORE &&
            !append_record(&encoding, row, kind == ROW_DELETE, out, error)) {
            out->size = start;
            return false;
        }
    }
    return true;
}

static uint32_t process(struct op *op, uint32_t input UNUSED, const struct batch *batch)
{
    struct error error;
    error_clear(&error);
    if (!encode_batch(op, batch, &error)) {
        table_blame(((const struct kafka_sink *)op->spec)->table.definition, &error);
        operator_fail(op, &error);
    }
    return batch->rows;
}

const struct operator_class KAFKA_SINK_OPERATOR = {
    .is_sink = true,
    .writer = &KAFKA_WRITER,
    .process = process,
};

const struct operator_class KAFKA_TRANSACTIONAL_SINK_OPERATOR = {
    .is_sink = true,
    .writer = &KAFKA_TRANSACTIONAL_WRITER,
    .process = process,
};
