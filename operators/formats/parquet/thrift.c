#include "operators/formats/parquet/thrift.h"

#define DEEPEST 32
#define LONG_LIST 15
#define DAMAGED "its description is damaged"

static void skip(struct wire *in, unsigned type, unsigned depth);

static void read_fields(struct wire *in, struct thrift *self, unsigned depth)
{
    uint64_t id = 0;
    for (unsigned head; (head = (unsigned)wire_number(in, 1));) {
        unsigned type = head & 15;
        id = head >> 4 ? id + (head >> 4) : (uint64_t)wire_zigzag(in);
        const char *start = in->at;
        if (type != THRIFT_TRUE && type != THRIFT_FALSE)
            skip(in, type, depth + 1);
        if (self && id < THRIFT_FIELDS && !in->flaw) {
            self->types[id] = (uint8_t)type;
            self->encoded[id] = slice_between(start, in->at);
        }
    }
}

static uint64_t read_list_head(struct wire *in, unsigned *type)
{
    unsigned head = (unsigned)wire_number(in, 1);
    *type = head & 15;
    return head >> 4 == LONG_LIST ? wire_varint(in) : head >> 4;
}

/* Every item of a list takes a byte at least. */
static void skip(struct wire *in, unsigned type, unsigned depth)
{
    if (depth > DEEPEST || type == THRIFT_ABSENT || type > THRIFT_UUID) {
        wire_fail(in, DAMAGED);
    } else if (type >= THRIFT_I16 && type <= THRIFT_I64) {
        wire_varint(in);
    } else if (type == THRIFT_BINARY) {
        wire_take(in, wire_varint(in));
    } else if (type == THRIFT_LIST || type == THRIFT_SET) {
        for (uint64_t left = read_list_head(in, &type); left && !in->flaw; left--)
            skip(in, type, depth + 1);
    } else if (type == THRIFT_MAP) {
        uint64_t left = wire_varint(in);
        for (unsigned types = left ? (unsigned)wire_number(in, 1) : 0; left && !in->flaw; left--) {
            skip(in, types >> 4, depth + 1);
            skip(in, types & 15, depth + 1);
        }
    } else if (type == THRIFT_STRUCT) {
        read_fields(in, NULL, depth);
    } else {
        wire_take(in, type == THRIFT_UUID ? 16 : type == THRIFT_DOUBLE ? 8 : 1);
    }
}

struct thrift thrift_read(struct wire *in)
{
    struct thrift self = {0};
    read_fields(in, &self, 0);
    return self;
}

static struct wire encoded_as(const struct thrift *self, int id, enum thrift_type type)
{
    return wire_of(self->types[id] == type ? self->encoded[id] : (struct slice){0});
}

int64_t thrift_number(const struct thrift *self, int id)
{
    enum thrift_type type = self->types[id];
    struct wire in = wire_of(self->encoded[id]);
    return type == THRIFT_BYTE                        ? (int8_t)wire_number(&in, 1)
           : type >= THRIFT_I16 && type <= THRIFT_I64 ? wire_zigzag(&in)
                                                      : type == THRIFT_TRUE;
}

struct slice thrift_bytes(const struct thrift *self, int id)
{
    struct wire in = encoded_as(self, id, THRIFT_BINARY);
    return wire_take(&in, wire_varint(&in));
}

struct thrift thrift_struct(const struct thrift *self, int id)
{
    struct wire in = encoded_as(self, id, THRIFT_STRUCT);
    return thrift_read(&in);
}

size_t thrift_structs(const struct thrift *self, int id, struct wire *items)
{
    unsigned type;
    *items = encoded_as(self, id, THRIFT_LIST);
    uint64_t count = read_list_head(items, &type);
    return type == THRIFT_STRUCT ? count : 0;
}

int thrift_choice(const struct thrift *self)
{
    for (int id = 1; id < THRIFT_FIELDS; id++) {
        if (thrift_has(self, id))
            return id;
    }
    return 0;
}

void thrift_add(struct thrift_writer *self, int id, enum thrift_type type)
{
    bytes_append_char(self->out, (char)((id - self->last_id) << 4 | (int)type));
    self->last_id = id;
}

void thrift_add_i32(struct thrift_writer *self, int id, int64_t number)
{
    thrift_add(self, id, THRIFT_I32);
    zigzag_append(self->out, (int32_t)number);
}

void thrift_add_i64(struct thrift_writer *self, int id, uint64_t number)
{
    thrift_add(self, id, THRIFT_I64);
    zigzag_append(self->out, (int64_t)number);
}

void thrift_add_bytes(struct thrift_writer *self, int id, struct slice bytes)
{
    thrift_add(self, id, THRIFT_BINARY);
    varint_append(self->out, bytes.size);
    bytes_append(self->out, bytes.data, bytes.size);
}

void thrift_add_list(struct thrift_writer *self, int id, enum thrift_type type, size_t count)
{
    thrift_add(self, id, THRIFT_LIST);
    bytes_append_char(self->out, (char)(MIN(count, LONG_LIST) << 4 | type));
    if (count >= LONG_LIST)
        varint_append(self->out, count);
}

struct thrift_writer thrift_add_struct(struct thrift_writer *self, int id)
{
    thrift_add(self, id, THRIFT_STRUCT);
    return (struct thrift_writer){self->out};
}

void thrift_add_mark(struct thrift_writer *self, int id)
{
    thrift_add(self, id, THRIFT_STRUCT);
    thrift_end(self);
}

void thrift_end(struct thrift_writer *self)
{
    bytes_append_char(self->out, THRIFT_ABSENT);
}
