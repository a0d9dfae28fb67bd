#include "operators/connectors/common/datagram.h"

struct slice datagram_record(struct slice datagram, bool is_text)
{
    if (is_text && datagram.size && datagram.data[datagram.size - 1] == '\n') {
        datagram.size--;
        datagram.size -= datagram.size && datagram.data[datagram.size - 1] == '\r';
    }
    return datagram;
}

bool datagram_encode(const struct encoder *encoder, bool is_text, const struct batch *batch,
                     uint32_t row, struct bytes *out, struct error *error)
{
    encoder_write_message(encoder, batch, row, out, error);
    if (is_text)
        bytes_append_char(out, '\n');
    return !error_is_set(error);
}
