/* Messages to columns. A message's fields come in any order and may repeat, so they are first
 * gathered in slots, and then made into values. */
#pragma once

#include "operators/formats/binary/nest.h"
#include "operators/formats/protobuf/descriptor.h"

struct proto_plan {
    struct decode_plan common;
    const struct proto_type *message;
    bool reads_defaults, checks_index;
    const struct proto_reading *root;
    uint32_t slot_count;
};

/* Sets the last two. */
bool proto_compile(struct arena *arena, struct proto_plan *plan, struct error *error);

struct proto_decoder {
    struct decoder common;
    struct proto_slot *slots;
    uint64_t visit;         /* counts the messages that were begun, inner ones too */
    uint32_t default_depth; /* within an absent message, no field is required */
    struct nest nest;
    struct batch *batch;
    const char *problem; /* the first value that did not fit */
};

void proto_open(struct decoder *common);
void proto_close(struct decoder *common);
bool proto_decode(struct decoder *common, struct decode_cursor *cursor);
