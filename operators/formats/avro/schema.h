/* Avro's schemas, read from their JSON. A schema is read-only, and lives in an arena. */
#pragma once

#include <jansson.h>

#include "operators/formats/binary/selection.h"
#include "operators/formats/binary/written.h"

#define AVRO_SCHEMA_LIMIT_BYTES ((size_t)16 << 20)

enum avro_kind {
    AVRO_NULL,
    AVRO_BOOLEAN,
    AVRO_INT,
    AVRO_LONG,
    AVRO_FLOAT,
    AVRO_DOUBLE,
    AVRO_BYTES,
    AVRO_STRING,
    AVRO_FIXED,
    AVRO_ENUM,
    /* From here on, a type holds others. */
    AVRO_RECORD,
    AVRO_ARRAY,
    AVRO_MAP,
    AVRO_UNION,
};

struct avro_type {
    enum avro_kind kind;
    const char *name;       /* a named type's full name, or else its kind's */
    struct written written; /* of one that holds no others */
    bool is_plain;          /* it has no logical type */
    bool is_empty;          /* its values take no bytes */
    bool is_scaled_decimal; /* Debezium's record of a scale and digits */
    uint32_t size_bytes;    /* of a fixed */
    /* A record's fields, an enum's symbols, a union's branches, or an array's or a map's one. */
    uint32_t count;
    const char **names;             /* a branch's is its type's, without the namespace */
    const struct avro_type **types; /* not for symbols */
    const json_t *fields;           /* a record's, for their aliases and defaults */
};

/* The text may start with other schemas, whose named types the last one uses. */
const struct avro_type *avro_schema_parse(struct arena *arena, struct slice text,
                                          struct error *error);
/* The schema that Flink gives a table, as text. Without `is_legacy`, a TIMESTAMP is local. */
const char *avro_schema_of(struct arena *arena, const struct type *row, bool is_legacy,
                           bool is_nullable, struct error *error);
/* The ROW that holds a schema's values best. One that is no record becomes the column `lone_name`.
 */
const struct type *avro_columns_of(struct arena *arena, const struct avro_type *schema,
                                   const char *lone_name, struct error *error);

/* The one branch of a union that is not null, if there is just one. Otherwise the type itself. */
const struct avro_type *avro_without_null(const struct avro_type *type);
/* A record with just that field, whose values have the same bytes as the field's. */
const struct avro_type *avro_wrap(struct arena *arena, const char *name,
                                  const struct avro_type *type);
/* What a value means for that column. Without a logical type, it has the one that Flink would give
 * the column, as Avro's rules for a reader's schema say. */
struct written avro_written_for(const struct avro_type *type, const struct type *column);
/* A field's default, encoded. False if it has none, or one that is not of its type. */
bool avro_default(struct arena *arena, const struct avro_type *record, uint32_t field,
                  struct slice *encoded);
/* As selection_refuse. */
bool avro_refuse(struct arena *arena, const struct selection *selection, const char *field,
                 const struct avro_type *type, struct error *error);
