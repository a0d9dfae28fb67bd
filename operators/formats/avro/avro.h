/* What the formats that are built on Avro share. */
#pragma once

#include "operators/formats/avro/read.h"
#include "operators/formats/avro/write.h"
#include "operators/formats/codec/encoding.h"
#include "operators/formats/container.h"

#define AVRO_COMMON_OPTIONS                                                                        \
    {"schema", OPTION_TEXT, NULL,                                                                  \
     "An Avro schema to write with. For reading, it gives defaults and aliases, and is that of "   \
     "messages which name none"},                                                                  \
    {                                                                                              \
        "timestamp_mapping.legacy", OPTION_BOOLEAN, "true",                                        \
            "A TIMESTAMP is a `timestamp-*` on UTC's clock. If false, it is written as a "         \
            "`local-timestamp-*`, and an instant is read on the job's clock"                       \
    }

/* In the order of enum compression, with a gap for each that Avro lacks. */
#define AVRO_CODECS "null|snappy|zstandard|||deflate|bzip2|xz"

struct avro_plan *avro_plan_decoder(struct arena *arena, const struct format_request *request,
                                    const struct option_spec *specs, struct error *error);

/* container.c. Its writer's plan is a struct avro_writer. */
extern const struct container AVRO_CONTAINER;
const struct avro_type *avro_file_schema(const struct container_file *file, struct arena *arena,
                                         struct error *error);

/* fetcher.c. What it finds is a struct avro_step. */
void *avro_fetcher_open(const struct decode_plan *plan, struct error *error);
bool avro_fetcher_find(void *context, struct slice message, const void **found);
bool avro_fetcher_step(void *context, struct error *error);
void avro_fetcher_close(void *context);
