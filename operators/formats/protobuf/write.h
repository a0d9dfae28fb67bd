/* Rows to messages. */
#pragma once

#include "operators/formats/protobuf/descriptor.h"

/* `null_text` stands for a NULL string in a list or a map, which can hold no NULL. */
const struct proto_writing *proto_plan_writing(struct arena *arena,
                                               const struct format_request *request,
                                               const struct proto_type *message,
                                               struct slice null_text, struct error *error);
/* Fails if the message cannot hold a value. */
bool proto_write(const struct proto_writing *writing, const struct batch *batch, uint32_t row,
                 struct bytes *out, struct error *error);
