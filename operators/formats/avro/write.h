/* Rows to Avro's records, under the table's schema or one that is given. */
#pragma once

#include "operators/formats/avro/schema.h"
#include "operators/formats/binary/compression.h"

struct avro_writer {
    const char *schema;
    const struct avro_target *root;
    enum compression compression; /* of a file's blocks */
};

/* Without a `schema` in the writer, it derives one. It reads `timestamp_mapping.legacy`. */
bool avro_writer_plan(struct arena *arena, const struct format_request *request,
                      struct format_settings settings, bool is_nullable, struct avro_writer *writer,
                      struct error *error);
/* Fails if the schema cannot hold a value. */
bool avro_write_record(const struct avro_writer *writer, const struct batch *batch, uint32_t row,
                       struct bytes *out, struct error *error);
