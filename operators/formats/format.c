#include "operators/formats/format.h"

#include "operators/text/text.h"

#define EACH_FORMAT(X)                                                                             \
    X(JSON_FORMAT)                                                                                 \
    X(CSV_FORMAT)                                                                                  \
    X(DEBEZIUM_JSON_FORMAT)                                                                        \
    X(CANAL_JSON_FORMAT)                                                                           \
    X(MAXWELL_JSON_FORMAT)                                                                         \
    X(JSON_REGISTRY_FORMAT)                                                                        \
    X(AVRO_FORMAT)                                                                                 \
    X(AVRO_CONFLUENT_FORMAT)                                                                       \
    X(DEBEZIUM_AVRO_CONFLUENT_FORMAT)                                                              \
    X(PROTOBUF_FORMAT)                                                                             \
    X(PARQUET_FORMAT)                                                                              \
    X(RAW_FORMAT)                                                                                  \
    X(XML_FORMAT)

#define DECLARE(name) extern const struct format name;
#define ADDRESS(name) &(name),
EACH_FORMAT(DECLARE)
const struct format *const FORMATS[] = {EACH_FORMAT(ADDRESS) NULL};

const struct format *format_find(const char *name, struct error *error)
{
    struct suggestion best = suggestion_for(name);
    for (size_t i = 0; FORMATS[i]; i++) {
        if (strcmp(FORMATS[i]->name, name) == 0)
            return FORMATS[i];
        suggestion_offer(&best, FORMATS[i]->name);
    }
    bool is_of_flink = text_is_one_of(slice_of(name), "orc|ogg-json|sequence-file");
    error_set(error, is_of_flink ? "weir does not have the format '%s'" : "unknown format '%s'",
              name);
    for (size_t i = 0; FORMATS[i]; i++)
        error_append(error, "%s%s", i ? ", " : " (the formats are ", FORMATS[i]->name);
    error_append(error, ")");
    if (!is_of_flink)
        error_suggest(error, &best);
    return NULL;
}

const struct option_spec *format_options(struct arena *arena, const struct format *format,
                                         const char *prefix)
{
    size_t count = 0;
    while (format->options[count].key)
        count++;
    struct option_spec *specs = arena_copy(arena, format->options, (count + 1) * sizeof *specs);
    for (size_t i = 0; i < count; i++) {
        specs[i].key = arena_printf(arena, "%s%s", prefix, specs[i].key);
        if (specs[i].older_key)
            specs[i].older_key = arena_printf(arena, "%s%s", prefix, specs[i].older_key);
    }
    return specs;
}

bool format_is_always_binary(const struct type *schema UNUSED)
{
    return true;
}

bool format_is_text(const struct format *format, const struct type *schema)
{
    return !format->is_binary || !format->is_binary(schema);
}

bool format_check_framing(const struct format *format, struct error *error)
{
    if (format->container && !format->framing)
        return error_set(error, "the format '%s' is no stream; use the connector 'filesystem'%s",
                         format->name, format->decode ? ", or one that has messages" : "");
    return format->framing ||
           error_set(error,
                     "the format '%s' does not say where a record ends, so it needs a connector "
                     "that has messages, such as 'kafka'",
                     format->name);
}
