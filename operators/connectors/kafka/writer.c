/* The Kafka sink without transactions: rows leave as they come. Under at-least-once, a checkpoint
 * waits until the broker has confirmed all that precede it. */
#include "checkpoint/protocol/sink_writer.h"
#include "dataplane/memory.h"
#include "operators/connectors/kafka/producer.h"

struct plain_writer {
    const struct kafka_sink *sink;
    struct arena arena;
    struct retry retry;
    struct kafka_destination destination;
    struct kafka_setup_clients setup;
    struct kafka_producer producer;
};

static bool blame(const struct plain_writer *writer, struct error *error)
{
    return table_blame(writer->sink->table.definition, error);
}

static bool writer_write(void *context, struct slice records, struct error *error)
{
    struct plain_writer *writer = context;
    return kafka_producer_send(&writer->producer, records, error) || blame(writer, error);
}

static bool writer_flush(void *context, struct error *error)
{
    struct plain_writer *writer = context;
    return kafka_producer_check(&writer->producer, error) || blame(writer, error);
}

static bool writer_seal(void *context, uint64_t id UNUSED, enum seal_reason reason,
                        struct bytes *receipt UNUSED, struct error *error)
{
    struct plain_writer *writer = context;
    if (writer->sink->guarantee == GUARANTEE_NONE && reason == SEAL_PERIODIC)
        return true;
    return kafka_producer_drain(&writer->producer, error) || blame(writer, error);
}

static void writer_close(void *context)
{
    struct plain_writer *writer = context;
    kafka_setup_clients_close(&writer->setup);
    kafka_producer_close(&writer->producer);
    arena_free(&writer->arena);
    free(writer);
}

static bool connect_once(void *context, struct error *error)
{
    struct plain_writer *writer = context;
    return kafka_prepare_destination(&writer->setup, &writer->arena, &writer->destination, error) &&
           kafka_producer_open(&writer->producer, writer->sink, &writer->destination,
                               &writer->retry, error);
}

static void *writer_open(const struct sink_start *start, struct error *error)
{
    struct plain_writer *writer = NEW(struct plain_writer, 1);
    writer->sink = writer->setup.sink = start->stage->node->spec;
    writer->retry = kafka_retry(&writer->arena, start->stage, &writer->sink->table);
    if (!kafka_register_schemas(writer->sink, start->stage, &writer->arena, error) ||
        !retry_until(&writer->retry, connect_once, writer, error)) {
        blame(writer, error);
        writer_close(writer);
        return NULL;
    }
    kafka_setup_clients_close(&writer->setup);
    writer->retry.limit_ns = 0;
    start->stage->shared = &writer->destination;
    return writer;
}

const struct sink_writer_class KAFKA_WRITER = {
    .open = writer_open,
    .write = writer_write,
    .flush = writer_flush,
    .seal = writer_seal,
    .close = writer_close,
};
