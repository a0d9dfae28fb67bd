/* A datagram is one record. Text ends in a newline on the way out, and may on the way in, so that
 * tools which work by lines can be at the other end. */
#pragma once

#include "operators/connectors/common/table.h"

/* The record in a datagram that has arrived. Empty if there is none. */
struct slice datagram_record(struct slice datagram, bool is_text);
/* Appends a row's datagram, which is empty if the row has no record. */
bool datagram_encode(const struct encoder *encoder, bool is_text, const struct batch *batch,
                     uint32_t row, struct bytes *out, struct error *error);
