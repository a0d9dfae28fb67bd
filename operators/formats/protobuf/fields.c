#include "operators/formats/protobuf/fields.h"

#include "operators/formats/binary/selection.h"

struct slice proto_take_group(struct wire *in, uint64_t number, uint32_t depth)
{
    const char *start = in->at;
    wire_fail(in, depth > SCHEMA_DEEPEST ? "its groups are nested over 100 deep" : NULL);
    while (!in->flaw) {
        const char *end = in->at;
        uint64_t tag = wire_varint(in);
        if (tag == (number << 3 | WIRE_GROUP_END))
            return slice_between(start, end);
        if ((tag & 7) == WIRE_GROUP)
            proto_take_group(in, tag >> 3, depth + 1);
        else
            proto_take(in, tag);
    }
    return wire_take(in, 0);
}

bool proto_seek(struct wire *in, uint64_t tag, struct value *value)
{
    while (wire_left(in)) {
        uint64_t found = wire_varint(in);
        *value = proto_take(in, found);
        if (found == tag)
            return !in->flaw;
    }
    return false;
}

struct value proto_find(struct wire *in, uint64_t tag)
{
    struct value last = {.bytes = {""}, .null = true};
    for (struct value value; proto_seek(in, tag, &value);)
        last = value;
    last.i64 = last.null && (tag & 7) != WIRE_BYTES ? 0 : last.i64;
    return last;
}
