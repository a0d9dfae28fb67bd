/* Schemas and subjects in a registry, and the prefix by which a message names its schema. */
#pragma once

#include "operators/formats/binary/wire.h"
#include "operators/formats/registry/client.h"

#define REGISTRY_SINK_OPTIONS                                                                      \
    {"properties.auto.register.schemas", OPTION_BOOLEAN, "true",                                   \
     "Whether a sink registers its schema. If false, the subject must have it already",            \
     .older_key = "auto.register.schemas"},                                                        \
        {"schema-id",                                                                              \
         OPTION_INTEGER,                                                                           \
         NULL,                                                                                     \
         "The id of a sink's schema, so that it asks no registry",                                 \
         .older_key = "properties.use.schema.id",                                                  \
         .least = 1,                                                                               \
         .most = INT32_MAX},                                                                       \
    {                                                                                              \
        "properties.*.subject.name.strategy",                                                      \
            .only = "io.confluent.kafka.serializers.subject.TopicNameStrategy",                    \
            .refusal = "A table has one subject; name it in the format's option `subject`"         \
    }

/* Zero if the message has no such prefix. */
static inline uint32_t registry_id_of(struct slice message)
{
    bool has_prefix = message.size >= REGISTRY_PREFIX_BYTES && !message.data[0];
    return has_prefix && message.data[1] >= 0 ? big_endian_load(message.data + 1) : 0;
}

/* Refuses the message at the cursor, for which no schema was found. Returns whether to go on. */
bool registry_refuse_message(struct decode_cursor *cursor, const char *plain_format);

/* It lasts until the client is closed. */
struct registered {
    const char *kind;  /* "AVRO", "PROTOBUF" or "JSON" */
    struct slice text; /* for Avro, with the schemas that it refers to before it */
    bool is_missing;   /* after a failure: the registry answered, and has no such schema */
};

bool registry_find_id(struct registry *registry, uint32_t id, struct registered *found,
                      struct error *error);
/* For a message: the registry's word if it has one, or else the table's. */
const char *registry_subject_of(struct registry *registry, uint32_t id);
/* The latest schema of the table's subject, which must be of that kind. It lies in `arena`. */
struct latest_schema {
    const char *text; /* NULL after an error */
    uint32_t id;
    const char *origin; /* as struct inferred has it */
};

struct latest_schema registry_latest(struct arena *arena, const struct format_request *request,
                                     struct format_settings settings, const char *kind,
                                     struct error *error);
/* Registers a schema, or only looks it up. `references` and `version` may be NULL. */
bool registry_enter(struct registry *registry, const char *subject, const char *kind,
                    const char *text, json_t *references, uint32_t *id, json_int_t *version,
                    struct error *error);

/* A sink's id. It is found once in a process, before any row is written. */
struct registration {
    struct format_request request;
    struct format_settings settings;
    const char *subject;
    uint32_t id;
};

struct registration *registration_plan(struct arena *arena, const struct format_request *request,
                                       struct format_settings settings, struct error *error);
bool registration_run(struct registration *registration,
                      bool (*enter)(struct registry *, const char *subject, const void *schema,
                                    uint32_t *id, struct error *),
                      const void *schema, struct error *error);

static inline void registration_append_prefix(const struct registration *registration,
                                              struct bytes *out)
{
    number_append(out, (uint64_t)__builtin_bswap32(registration->id) << 8, REGISTRY_PREFIX_BYTES);
}
