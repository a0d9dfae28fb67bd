/* Avro without a registry: files, which hold their schema, and bare messages, which do not. */
#include "operators/formats/avro/avro.h"

static const struct option_spec OPTIONS[] = {
    {"codec", OPTION_CHOICE, "snappy", "How the files that are written are compressed",
     .choices = "null|snappy|zstandard|zstd|deflate|bzip2|xz"},
    AVRO_COMMON_OPTIONS,
    {"encoding", .only = "binary",
     .refusal = "Avro's JSON encoding is not read or written; use the format 'json'"},
    {0},
};

struct avro_plan *avro_plan_decoder(struct arena *arena, const struct format_request *request,
                                    const struct option_spec *specs, struct error *error)
{
    struct avro_plan plan = {decode_plan_of(arena, request, specs), selection_of(arena, request)};
    const char *given = setting_text(plan.common.settings, "schema");
    if (given && !(plan.own = avro_schema_parse(arena, slice_of(given), error))) {
        error_prefix(error, "'%sschema': ", request->prefix);
        return NULL;
    }
    if (!setting_integer(plan.common.settings, "timestamp_mapping.legacy"))
        plan.zone = request->zone;
    return arena_copy(arena, &plan, sizeof plan);
}

static const struct avro_type *own_schema(struct arena *arena, const struct avro_plan *plan,
                                          struct error *error)
{
    if (plan->own)
        return plan->own;
    bool is_legacy = setting_integer(plan->common.settings, "timestamp_mapping.legacy");
    const char *text = avro_schema_of(arena, plan->common.request.schema, is_legacy, false, error);
    return text ? avro_schema_parse(arena, slice_of(text), error) : NULL;
}

static const struct decode_plan *
plan_decoder(struct arena *arena, const struct format_request *request, struct error *error)
{
    struct avro_plan *plan = avro_plan_decoder(arena, request, OPTIONS, error);
    if (!plan || request->is_for_files)
        return plan ? &plan->common : NULL;
    const struct avro_type *schema = own_schema(arena, plan, error);
    plan->message = schema ? avro_compile(arena, plan, schema, error) : NULL;
    return plan->message ? &plan->common : NULL;
}

static bool decode(struct decoder *decoder, struct decode_cursor *cursor)
{
    return avro_decode_message(decoder, ((const struct avro_plan *)decoder->plan)->message, cursor,
                               cursor->at);
}

static const void *plan_encoder(struct arena *arena, const struct format_request *request,
                                struct error *error)
{
    struct format_settings settings = format_settings_of(arena, request, OPTIONS);
    struct slice codec = slice_of(setting_text(settings, "codec"));
    struct avro_writer writer = {setting_text(settings, "schema"),
                                 .compression = text_is_one_of(codec, "zstd")
                                                    ? COMPRESSION_ZSTD
                                                    : text_index_in(codec, AVRO_CODECS)};
    if (setting_is_stated(settings, "codec") && !request->is_for_files)
        error_set(error, "only files are compressed; remove '%scodec'", request->prefix);
    return !error_is_set(error) && avro_writer_plan(arena, request, settings, false, &writer, error)
               ? arena_copy(arena, &writer, sizeof writer)
               : NULL;
}

static bool encode(const void *writer, const struct batch *batch, uint32_t row,
                   struct encode_cursor *cursor)
{
    return avro_write_record(writer, batch, row, cursor->out, cursor->error);
}

static bool infer(struct arena *arena, const struct format_request *request,
                  const struct container_file *file, struct inferred *inferred, struct error *error)
{
    const char *given = setting_text(format_settings_of(arena, request, OPTIONS), "schema");
    if (!given && !file)
        return error_set(error, "bare Avro messages name no schema, and '%sschema' is not set",
                         request->prefix);
    const struct avro_type *schema = given ? avro_schema_parse(arena, slice_of(given), error)
                                           : avro_file_schema(file, arena, error);
    if (given)
        inferred->origin = arena_printf(arena, "'%sschema'", request->prefix);
    return schema && (inferred->row = avro_columns_of(arena, schema, inferred->lone_name, error));
}

const struct format AVRO_FORMAT = {
    .name = "avro",
    .help = "Avro's container files, or messages of the table's own schema",
    .options = OPTIONS,
    .is_binary = format_is_always_binary,
    .infer = infer,
    .plan_decoder = plan_decoder,
    .plan_encoder = plan_encoder,
    .decoder_bytes = sizeof(struct avro_decoder),
    .close = avro_close,
    .decode = decode,
    .encode = encode,
    .container = &AVRO_CONTAINER,
};
