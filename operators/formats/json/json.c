/* JSON objects, one for each row. */
#include "operators/formats/json/decoder.h"
#include "operators/formats/json/write.h"

static const struct option_spec OPTIONS[] = {
    JSON_PLAIN_OPTIONS,
    {"decode.json-parser.enabled", OPTION_BOOLEAN,
     .harmless = "Chooses between two parsers of Flink's"},
    {0},
};

const struct decode_plan *json_plan_plain(struct arena *arena, const struct format_request *request,
                                          const struct option_spec *specs, struct error *error)
{
    struct decode_plan plan = decode_plan_of(arena, request, specs);
    if (plan.rules.ignores_errors && setting_integer(plan.settings, "fail-on-missing-field")) {
        error_set(error,
                  "table '%s' sets both '%sfail-on-missing-field' and '%signore-parse-errors'; "
                  "remove one",
                  request->table, request->prefix, request->prefix);
        return NULL;
    }
    return json_check_types(arena, request, error) ? arena_copy(arena, &plan, sizeof plan) : NULL;
}

static const struct decode_plan *
plan_decoder(struct arena *arena, const struct format_request *request, struct error *error)
{
    return json_plan_plain(arena, request, OPTIONS, error);
}

void json_open_plain(struct decoder *common)
{
    const struct decode_plan *plan = common->plan;
    struct json_decoder *decoder = (struct json_decoder *)common;
    json_decoder_init(decoder, plan->request.schema);
    json_decoder_select(decoder, &decoder->root, &plan->request, 0);
    decoder->row.column_count = plan->request.path_count;
    decoder->reader.needs_every_field = setting_integer(plan->settings, "fail-on-missing-field");
}

static const void *plan_encoder(struct arena *arena, const struct format_request *request,
                                struct error *error)
{
    return json_writer_plan(arena, request, OPTIONS, error);
}

const struct format JSON_FORMAT = {
    .name = "json",
    .help = "A JSON object for each row",
    .options = OPTIONS,
    .plan_decoder = plan_decoder,
    .plan_encoder = plan_encoder,
    .decoder_bytes = sizeof(struct json_decoder),
    .open = json_open_plain,
    .close = json_close,
    .decode = json_decode,
    .encode = json_encode,
    .framing = &JSON_FRAMING,
};
