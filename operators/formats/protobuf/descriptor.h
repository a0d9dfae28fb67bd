/* The message types of a descriptor set, as `protoc --descriptor_set_out` writes it. */
#pragma once

#include "operators/formats/binary/selection.h"
#include "operators/formats/binary/written.h"
#include "operators/formats/protobuf/fields.h"

/* Numbered as in a descriptor. */
enum proto_kind {
    PROTO_DOUBLE = 1,
    PROTO_FLOAT,
    PROTO_INT64,
    PROTO_UINT64,
    PROTO_INT32,
    PROTO_FIXED64,
    PROTO_FIXED32,
    PROTO_BOOL,
    PROTO_STRING,
    PROTO_GROUP,
    PROTO_MESSAGE,
    PROTO_BYTES,
    PROTO_UINT32,
    PROTO_ENUM,
    PROTO_SFIXED32,
    PROTO_SFIXED64,
    PROTO_SINT32,
    PROTO_SINT64,
};

#define NO_ONEOF UINT32_MAX

/* Also a value of an enum, which has only a name and a number. */
struct proto_field {
    const char *name;
    int32_t number;
    enum proto_kind kind;
    enum wire_type wire_type;
    struct written written; /* of a scalar; an enum's is that of its numbers */
    bool is_repeated, is_packed, is_required;
    bool has_presence; /* otherwise, a default value is not written */
    uint32_t oneof;
    struct value fallback; /* proto2's default, as text; or NULL */
    const char *type_name;
    const struct proto_type *type; /* NULL for a scalar, and if the set lacks it */
};

struct proto_file {
    const char *name;
    struct slice descriptor;
};

struct proto_type {
    const char *name;       /* in full: "shop.Order.Item" */
    const char *class_name; /* "com.shop.Orders$Order$Item" */
    bool is_enum, is_map_entry;
    uint32_t count, oneof_count;
    struct proto_field *fields;
    const char **names;
    struct proto_file file;
    struct slice indexes; /* its place in the file, as a registry's prefix has it */
};

struct proto_set {
    uint32_t file_count, type_count;
    struct proto_file *files;
    struct proto_type *types; /* by name */
};

/* The tag of a file's imports. */
#define PROTO_IMPORT_TAG (3 << 3 | WIRE_BYTES)

bool proto_set_read(struct arena *arena, struct slice bytes, struct proto_set *set,
                    struct error *error);
/* By its own name, or by its class's. */
const struct proto_type *proto_set_find(const struct proto_set *set, const char *name,
                                        struct error *error);

/* mapping.c: what a field is to a column. */
enum proto_shape {
    SHAPE_SCALAR,
    SHAPE_NAME,      /* an enum, as a string */
    SHAPE_MESSAGE,   /* a ROW, or the entry of a MAP */
    SHAPE_TIMESTAMP, /* google.protobuf.Timestamp */
    SHAPE_WRAPPER,   /* such as google.protobuf.Int32Value, as its one field */
};

struct proto_mapping {
    const struct proto_field *field;
    const struct selection *column;
    const struct selection *item; /* what each value of the field is: the column, unless an ARRAY */
    enum proto_shape shape;
    struct conversion conversion;
};

/* Sets the last three, for reading or for writing. */
bool proto_map(struct arena *arena, struct proto_mapping *mapping, const struct zone *zone,
               bool is_for_writing, struct error *error);
/* For each field of a ROW, or the key and the value of a MAP, its place among the message's. */
const uint32_t *proto_match(struct arena *arena, const struct selection *row,
                            const struct proto_type *message, struct error *error);
/* The ROW that holds a message best. */
const struct type *proto_columns_of(struct arena *arena, const struct proto_type *message,
                                    struct error *error);
/* What an absent scalar stands for, as its field holds it. */
struct value proto_default(struct arena *arena, const struct proto_field *field);
