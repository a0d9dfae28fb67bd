/* Thrift's compact protocol, in which Parquet describes its files and pages. A struct is read one
 * level at a time, and a field that is absent, or of another type, reads as nothing. */
#pragma once

#include "operators/formats/binary/wire.h"

#define THRIFT_FIELDS 20 /* later ones are passed over */

enum thrift_type {
    THRIFT_ABSENT,
    THRIFT_TRUE,
    THRIFT_FALSE,
    THRIFT_BYTE,
    THRIFT_I16,
    THRIFT_I32,
    THRIFT_I64,
    THRIFT_DOUBLE,
    THRIFT_BINARY,
    THRIFT_LIST,
    THRIFT_SET,
    THRIFT_MAP,
    THRIFT_STRUCT,
    THRIFT_UUID,
};

struct thrift {
    uint8_t types[THRIFT_FIELDS];
    struct slice encoded[THRIFT_FIELDS];
};

/* It checks all that lies within, so the functions below meet no flaw. */
struct thrift thrift_read(struct wire *in);

static inline bool thrift_has(const struct thrift *self, int id)
{
    return self->types[id] != THRIFT_ABSENT;
}

/* Also a boolean. */
int64_t thrift_number(const struct thrift *self, int id);
struct slice thrift_bytes(const struct thrift *self, int id);
struct thrift thrift_struct(const struct thrift *self, int id);
/* Returns how many structs a list has, for thrift_read to take from `items`. */
size_t thrift_structs(const struct thrift *self, int id, struct wire *items);
/* The first field that is set, or zero. */
int thrift_choice(const struct thrift *self);

/* Writes one struct. Its ids must rise, by 15 at most. */
struct thrift_writer {
    struct bytes *out;
    int last_id;
};

/* Alone, it writes a boolean, or starts a value that the caller appends. */
void thrift_add(struct thrift_writer *self, int id, enum thrift_type type);
void thrift_add_i32(struct thrift_writer *self, int id, int64_t number);
void thrift_add_i64(struct thrift_writer *self, int id, uint64_t number);
void thrift_add_bytes(struct thrift_writer *self, int id, struct slice bytes);
void thrift_add_list(struct thrift_writer *self, int id, enum thrift_type type, size_t count);
struct thrift_writer thrift_add_struct(struct thrift_writer *self, int id);
/* An empty struct, as a union's member mostly is. */
void thrift_add_mark(struct thrift_writer *self, int id);
void thrift_end(struct thrift_writer *self);
