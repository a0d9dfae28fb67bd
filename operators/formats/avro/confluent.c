/* Avro messages behind a schema registry's prefix: plain rows, and Debezium's change events. */
#include <inttypes.h>

#include "operators/formats/avro/avro.h"
#include "operators/formats/changes/over_codec.h"
#include "operators/formats/fetcher.h"
#include "operators/formats/registry/registry.h"
#include "operators/text/json_tree.h"

#define CONFLUENT_OPTIONS                                                                          \
    REGISTRY_OPTIONS(true), REGISTRY_SINK_OPTIONS, AVRO_COMMON_OPTIONS,                            \
    {                                                                                              \
        "properties.use.latest.version", OPTION_BOOLEAN, "false",                                  \
            "A sink writes with the subject's latest schema, as of the job's start",               \
            .older_key = "use.latest.version"                                                      \
    }

static const struct option_spec OPTIONS[] = {CONFLUENT_OPTIONS, {0}};
static const struct option_spec EVENT_OPTIONS[] = {CHANGE_OPTIONS, CONFLUENT_OPTIONS, {0}};

struct confluent_writer {
    struct avro_writer avro;
    struct registration *registration;
};

static const struct decode_plan *
plan_decoder(struct arena *arena, const struct format_request *request, struct error *error)
{
    struct avro_plan *plan = avro_plan_decoder(arena, request, OPTIONS, error);
    return plan ? &plan->common : NULL;
}

static bool decode(struct decoder *decoder, struct decode_cursor *cursor)
{
    const struct avro_step *root = cursor->target->fetched;
    if (LIKELY(root))
        return avro_decode_message(decoder, root, cursor, cursor->at + REGISTRY_PREFIX_BYTES);
    return cursor->at == cursor->end || registry_refuse_message(cursor, "avro");
}

static const void *plan_writer(struct arena *arena, const struct format_request *request,
                               bool is_nullable, struct error *error)
{
    struct format_settings settings = format_settings_of(arena, request, OPTIONS);
    struct latest_schema given = {setting_text(settings, "schema")};
    if (!given.text && setting_integer(settings, "properties.use.latest.version") &&
        !(given = registry_latest(arena, request, settings, "AVRO", error)).text)
        return NULL;
    struct confluent_writer writer = {{given.text},
                                      registration_plan(arena, request, settings, error)};
    if (!writer.registration ||
        !avro_writer_plan(arena, request, settings, is_nullable, &writer.avro, error))
        return NULL;
    if (given.id)
        writer.registration->id = given.id;
    if (writer.registration->id ||
        json_keep(arena, json_loads(writer.avro.schema, JSON_DECODE_ANY, NULL)))
        return arena_copy(arena, &writer, sizeof writer);
    error_set(error, "'%sschema' holds several schemas; register them, and set '%sschema-id'",
              request->prefix, request->prefix);
    return NULL;
}

static const void *plan_encoder(struct arena *arena, const struct format_request *request,
                                struct error *error)
{
    return plan_writer(arena, request, false, error);
}

static bool enter_schema(struct registry *registry, const char *subject, const void *schema,
                         uint32_t *id, struct error *error)
{
    return registry_enter(registry, subject, "AVRO", schema, NULL, id, NULL, error);
}

static bool register_schema(const void *plan, struct error *error)
{
    const struct confluent_writer *writer = plan;
    return registration_run(writer->registration, enter_schema, writer->avro.schema, error);
}

static bool encode(const void *plan, const struct batch *batch, uint32_t row,
                   struct encode_cursor *cursor)
{
    const struct confluent_writer *writer = plan;
    registration_append_prefix(writer->registration, cursor->out);
    return avro_write_record(&writer->avro, batch, row, cursor->out, cursor->error);
}

static void add_option(struct arena *arena, const struct format_request *request,
                       struct inferred *inferred, const char *key, const char *value)
{
    *ARENA_APPEND(arena, inferred->options, inferred->option_count) =
        (struct option_pair){arena_printf(arena, "%s%s", request->prefix, key), value};
}

/* The table keeps it, so that older messages get its defaults, and a sink adds no version. */
static const struct avro_type *latest_schema(struct arena *arena,
                                             const struct format_request *request,
                                             struct inferred *inferred, struct error *error)
{
    struct format_settings settings = format_settings_of(arena, request, OPTIONS);
    struct latest_schema found = {setting_text(settings, "schema"),
                                  .origin = arena_printf(arena, "'%sschema'", request->prefix)};
    if (!found.text && (found = registry_latest(arena, request, settings, "AVRO", error)).text) {
        add_option(arena, request, inferred, "schema", found.text);
        add_option(arena, request, inferred, "schema-id",
                   arena_printf(arena, "%" PRIu32, found.id));
    }
    inferred->origin = found.origin;
    return found.text ? avro_schema_parse(arena, slice_of(found.text), error) : NULL;
}

static bool infer(struct arena *arena, const struct format_request *request,
                  const struct container_file *file UNUSED, struct inferred *inferred,
                  struct error *error)
{
    const struct avro_type *schema = latest_schema(arena, request, inferred, error);
    return schema && (inferred->row = avro_columns_of(arena, schema, inferred->lone_name, error));
}

static const struct fetcher FETCHER = {REGISTRY_SERVER, avro_fetcher_open, avro_fetcher_find,
                                       avro_fetcher_step, avro_fetcher_close};

const struct format AVRO_CONFLUENT_FORMAT = {
    .name = "avro-confluent",
    .help = "Avro messages whose schemas are in a registry",
    .options = OPTIONS,
    .is_binary = format_is_always_binary,
    .infer = infer,
    .plan_decoder = plan_decoder,
    .plan_encoder = plan_encoder,
    .decoder_bytes = sizeof(struct avro_decoder),
    .close = avro_close,
    .decode = decode,
    .encode = encode,
    .register_schema = register_schema,
    .fetcher = &FETCHER,
};

static const struct decode_plan *
plan_event_decoder(struct arena *arena, const struct format_request *request, struct error *error)
{
    return change_plan_decoder(arena, request, EVENT_OPTIONS, &DEBEZIUM_ENVELOPE,
                               &AVRO_CONFLUENT_FORMAT, error);
}

/* Flink's events are a union with null, and a subject that it has written takes no other. */
static const void *plan_nullable(struct arena *arena, const struct format_request *request,
                                 struct error *error)
{
    return plan_writer(arena, request, true, error);
}

static const void *plan_event_encoder(struct arena *arena, const struct format_request *request,
                                      struct error *error)
{
    static const struct format EVENTS = {
        .plan_encoder = plan_nullable, .encode = encode, .register_schema = register_schema};
    return change_plan_encoder(arena, request, &DEBEZIUM_ENVELOPE, &EVENTS, error);
}

static bool infer_from_events(struct arena *arena, const struct format_request *request,
                              const struct container_file *file UNUSED, struct inferred *inferred,
                              struct error *error)
{
    const struct avro_type *events = latest_schema(arena, request, inferred, error);
    events = events ? avro_without_null(events) : NULL;
    for (uint32_t i = 0; events && events->kind == AVRO_RECORD && i < events->count; i++) {
        if (strcmp(events->names[i], DEBEZIUM_ENVELOPE.names[EVENT_AFTER]) == 0)
            return (inferred->row =
                        avro_columns_of(arena, events->types[i], inferred->lone_name, error));
    }
    return error_set(error, "%s has no field \"after\"; for plain rows, use 'avro-confluent'",
                     inferred->origin);
}

static void *open_event_fetcher(const struct decode_plan *plan, struct error *error)
{
    return avro_fetcher_open(change_codec_plan(plan), error);
}

static const struct fetcher EVENT_FETCHER = {REGISTRY_SERVER, open_event_fetcher, avro_fetcher_find,
                                             avro_fetcher_step, avro_fetcher_close};

const struct format DEBEZIUM_AVRO_CONFLUENT_FORMAT = {
    .name = "debezium-avro-confluent",
    .help = "Debezium's change events in Avro, with their schemas in a registry",
    .options = EVENT_OPTIONS,
    .is_binary = format_is_always_binary,
    .infer = infer_from_events,
    .plan_decoder = plan_event_decoder,
    .plan_encoder = plan_event_encoder,
    .register_schema = change_register_schema,
    .fetcher = &EVENT_FETCHER,
    CHANGE_FORMAT_MEMBERS,
};
