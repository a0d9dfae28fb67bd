/* Avro's records to columns. Each writer's schema is compiled once, against the fields that the
 * request reads, into a tree of steps in the order of the bytes. */
#pragma once

#include "operators/formats/avro/schema.h"
#include "operators/formats/binary/nest.h"
#include "operators/formats/binary/wire.h"

/* Items that take no bytes are counted against the input's size plus this. */
#define AVRO_MOST_EMPTY_ITEMS 65536

struct avro_plan {
    struct decode_plan common;
    const struct selection *selection;
    const struct avro_type *own; /* the option `schema`, for its defaults and aliases; or NULL */
    const struct zone *zone;     /* between an instant and a TIMESTAMP */
    const struct avro_step *message; /* for messages that name no schema */
};

enum avro_op {
    OP_LONG,
    OP_BYTES,
    OP_DOUBLE,
    OP_FLOAT,
    OP_BOOLEAN,
    OP_FIXED,
    OP_ENUM,
    /* From here on, a step has no conversion, or applies it by itself. */
    OP_NULL,
    OP_SCALED_DECIMAL,
    OP_SPREAD,
    OP_ROW,
    OP_ITEMS,
    OP_UNION,
    OP_DEFAULT, /* its one step reads `constant` */
    OP_SKIP,
    OP_MISFIT, /* a branch that cannot fill the column; `constant` says why */
};

#define NOT_OPTIONAL 0xFF

struct avro_step {
    uint8_t op;
    /* Of a union with null, whose other branch this step reads: the byte that names that one. */
    uint8_t present;
    uint32_t place; /* a column, or a field of the ROW around it; or NO_COLUMN */
    struct conversion conversion;
    const struct avro_type *written;
    const struct selection *to;
    uint32_t count;
    const struct avro_step *steps;
    struct slice constant;
};

/* compile.c. Any thread may call it. */
const struct avro_step *avro_compile(struct arena *arena, const struct avro_plan *plan,
                                     const struct avro_type *schema, struct error *error);

struct avro_reader {
    struct nest nest;
    struct column *columns;
    uint32_t row;
    uint64_t items_left;
    const char *problem; /* the first value that did not fit */
};

/* Sets the next row of the target's batch, but does not add it. Returns false if the record is
 * null. Then see the wire's flaw, and the reader's problem. */
bool avro_read_record(struct avro_reader *reader, const struct avro_step *root, struct wire *in,
                      const struct decode_target *target, size_t limit_bytes);

struct avro_decoder {
    struct decoder common;
    struct avro_reader reader;
    /* Of a file's block. */
    struct bytes unpacked;
    struct wire records;
    uint64_t record_count;
};

void avro_close(struct decoder *common);
/* As a format's `decode`, for a message whose record starts at `body`. */
bool avro_decode_message(struct decoder *common, const struct avro_step *root,
                         struct decode_cursor *cursor, const char *body);
