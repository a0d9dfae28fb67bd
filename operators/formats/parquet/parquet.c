/* Parquet's files. */
#include "operators/formats/parquet/layout.h"
#include "operators/formats/parquet/read.h"
#include "operators/formats/parquet/write.h"

static const struct option_spec OPTIONS[] = {
    {"compression", OPTION_CHOICE, "snappy", "How the files that are written are compressed",
     .choices = "uncompressed|snappy|zstd|gzip|lz4_raw"}, /* in the order of enum compression */
    {"utc-timezone", OPTION_BOOLEAN, "false",
     "Where a file has an instant or an INT96 and the table a TIMESTAMP, or the reverse, use UTC's "
     "clock and not the job's"},
    {"write.int64.timestamp", OPTION_BOOLEAN, "true",
     "If false, timestamps are written as the obsolete INT96, which old versions of Hive need"},
    {"timestamp.time.unit", OPTION_CHOICE, NULL,
     "The unit that timestamps are written in; unset, the coarsest that holds each column",
     .choices = "millis|micros|nanos"},
    {"block.size", OPTION_SIZE, "16 mb", "The most that a row group holds, before it is encoded",
     .least = 1, .most = (int64_t)256 << 20},
    {"page.size", OPTION_SIZE, "1 mb", "Finish a page at this size", .least = 1,
     .most = (int64_t)64 << 20},
    {"enable.dictionary", OPTION_BOOLEAN, "true", "Write a dictionary where that is smaller"},
    {"writer.version", .harmless = "Pages of version 1 are written, which every reader takes"},
    {"dictionary.page.size", .harmless = "A chunk has a dictionary if that takes up to 1 MB"},
    {"batch-size", OPTION_INTEGER, .harmless = "How many rows Flink reads at once"},
    {0},
};

static const struct zone *zone_of(const struct format_request *request,
                                  struct format_settings settings)
{
    return setting_integer(settings, "utc-timezone") ? NULL : request->zone;
}

static const struct decode_plan *
plan_decoder(struct arena *arena, const struct format_request *request, struct error *error UNUSED)
{
    struct parquet_plan plan = {decode_plan_of(arena, request, OPTIONS),
                                selection_of(arena, request)};
    plan.zone = zone_of(request, plan.common.settings);
    return arena_copy(arena, &plan, sizeof plan);
}

static const void *plan_encoder(struct arena *arena, const struct format_request *request,
                                struct error *error)
{
    struct format_settings settings = format_settings_of(arena, request, OPTIONS);
    struct parquet_write_plan plan = {
        .compression = setting_integer(settings, "compression"),
        .has_dictionaries = setting_integer(settings, "enable.dictionary"),
        .group_bytes = (size_t)setting_integer(settings, "block.size"),
        .page_bytes = (size_t)setting_integer(settings, "page.size"),
        .uses_int96 = !setting_integer(settings, "write.int64.timestamp"),
        .digits = 3 * setting_choice(settings, "timestamp.time.unit"),
        .zone = zone_of(request, settings),
    };
    if (plan.uses_int96 && plan.digits)
        error_set(error, "an INT96 always holds nanoseconds; remove '%stimestamp.time.unit'",
                  request->prefix);
    return !error_is_set(error) && parquet_describe(arena, request->schema, &plan, error)
               ? arena_copy(arena, &plan, sizeof plan)
               : NULL;
}

static bool infer(struct arena *arena, const struct format_request *request UNUSED,
                  const struct container_file *file, struct inferred *inferred, struct error *error)
{
    return file ? (inferred->row = parquet_file_type(file, arena, error)) != NULL
                : error_set(error, "there is no file at its path");
}

static const struct container CONTAINER = {
    .open = parquet_open,
    .read_block = parquet_read_block,
    .decode = parquet_decode,
    .encode = parquet_shred,
    .writer = {parquet_writer_open, parquet_writer_write, parquet_writer_flush,
               parquet_writer_ending, parquet_writer_close},
};

const struct format PARQUET_FORMAT = {
    .name = "parquet",
    .help = "Parquet's files of columns",
    .options = OPTIONS,
    .is_binary = format_is_always_binary,
    .infer = infer,
    .plan_decoder = plan_decoder,
    .plan_encoder = plan_encoder,
    .decoder_bytes = sizeof(struct parquet_decoder),
    .close = parquet_close,
    .container = &CONTAINER,
};
