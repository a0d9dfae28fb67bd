/* A message as a run of fields, each a tag with a number and a wire type, and then its value. */
#pragma once

#include "dataplane/batch.h"
#include "operators/formats/binary/wire.h"

enum wire_type {
    WIRE_VARINT,
    WIRE_EIGHT,
    WIRE_BYTES,
    WIRE_GROUP,
    WIRE_GROUP_END,
    WIRE_FOUR,
};

#define MOST_FIELD_NUMBER ((1U << 29) - 1)

/* What lies between the tags of a group. */
struct slice proto_take_group(struct wire *in, uint64_t number, uint32_t depth);

/* Sets the value's word, or its bytes. */
static ALWAYS_INLINE struct value proto_take(struct wire *in, uint64_t tag)
{
    struct value value = {0};
    enum wire_type type = tag & 7;
    if (type == WIRE_VARINT)
        value.i64 = (int64_t)wire_varint(in);
    else if (type == WIRE_BYTES)
        value.bytes = wire_take(in, wire_small_varint(in));
    else if (type == WIRE_EIGHT)
        value.i64 = (int64_t)wire_number(in, 8);
    else if (type == WIRE_FOUR)
        value.i64 = (int64_t)wire_number(in, 4);
    else if (type == WIRE_GROUP)
        value.bytes = proto_take_group(in, tag >> 3, 0);
    else
        wire_fail(in, "a field has an unknown wire type");
    return value;
}

static inline uint64_t proto_tag(uint32_t number, enum wire_type type)
{
    return (uint64_t)number << 3 | type;
}

/* Moves past the next field with that tag. False if there is none. */
bool proto_seek(struct wire *in, uint64_t tag, struct value *value);
/* The last one, or NULL. */
struct value proto_find(struct wire *in, uint64_t tag);
