/* A format of change events, made of an envelope and any codec that holds ROWs. The codec sees only
 * records of ROW<old row, new row, operation>, and reads its own options under the format's prefix.
 *
 * The format has CHANGE_OPTIONS and the codec's, CHANGE_FORMAT_MEMBERS, and two plan functions that
 * call these. If it has a framing, that is one which serves any codec, such as LINE_FRAMING. */
#pragma once

#include "operators/formats/changes/events.h"

struct change_decoder {
    struct decoder common;
    struct decoder *codec;
    struct change_reader reader;
};

#define CHANGE_FORMAT_MEMBERS                                                                      \
    .is_changelog = true, .placeholder = change_placeholder,                                       \
    .decoder_bytes = sizeof(struct change_decoder), .open = change_open, .close = change_close,    \
    .decode = change_decode, .encode = change_encode

const struct decode_plan *change_plan_decoder(struct arena *arena,
                                              const struct format_request *request,
                                              const struct option_spec *specs,
                                              const struct envelope *envelope,
                                              const struct format *codec, struct error *error);
const void *change_plan_encoder(struct arena *arena, const struct format_request *request,
                                const struct envelope *envelope, const struct format *codec,
                                struct error *error);
const struct decode_plan *change_codec_plan(const struct decode_plan *plan);

void change_open(struct decoder *common);
void change_close(struct decoder *common);
bool change_decode(struct decoder *common, struct decode_cursor *cursor);
/* As in Flink, an update is written as a delete and an insert. */
bool change_encode(const void *context, const struct batch *batch, uint32_t row,
                   struct encode_cursor *cursor);
bool change_register_schema(const void *plan, struct error *error);
