/* A row group's chunks to columns. */
#pragma once

#include "operators/formats/binary/nest.h"
#include "operators/formats/codec/decoding.h"
#include "operators/formats/container.h"

struct parquet_decoder {
    struct decoder common;
    struct leaf_cursor **cursors; /* for each leaf, of the most that a file has had */
    uint32_t cursor_count;
    struct nest nest;
};

enum decode_status parquet_decode(struct decoder *common, struct container_block *block,
                                  struct decode_target *target, struct error *error);
void parquet_close(struct decoder *common);
