/* Values as Kafka Connect writes them in JSON: decimals in base64, and dates and times as counts.
 * What they mean comes from the record's schema or from an option, and never from their looks. */
#pragma once

#include "operators/formats/json/syntax.h"

struct json_node;

enum connect_unit {
    UNIT_UNKNOWN,
    UNIT_SECONDS,
    UNIT_MILLIS,
    UNIT_MICROS,
    UNIT_NANOS,
    UNIT_BY_PRECISION, /* Debezium's default: milliseconds up to 3 digits, then micro, then nano */
    UNIT_DAYS,
};

enum connect_decimals { DECIMALS_UNKNOWN, DECIMALS_STRING, DECIMALS_BASE64 };

/* What a Z after a timestamp means. With time.precision.mode=isostring, it means nothing. */
enum connect_stamps { STAMPS_UNKNOWN, STAMPS_ZONELESS, STAMPS_ZONED };

/* What the options say, for the fields that no schema describes. */
struct connect_rules {
    enum connect_unit timestamp_unit, time_unit;
    enum connect_decimals decimals;
    enum connect_stamps stamps;
};

/* What the schema says of one field. Zeroed, nothing. */
struct connect_meaning {
    enum connect_unit unit;
    enum connect_decimals decimals;
    int32_t scale;
    enum connect_stamps stamps;
};

/* Has a node and all within it read by these rules. */
void connect_adopt(struct json_node *node, const struct connect_rules *rules);
/* Sets the meanings within an envelope's payload from the text of its schema. */
void connect_apply_schema(struct json_node *payload, struct slice schema);

/* False if the type cannot hold the count. */
bool connect_convert_count(const struct type *type, int64_t count, enum connect_unit unit,
                           struct value *value);
/* The TIMESTAMP_LTZ(3) that an event's `key` holds as seconds or milliseconds, or else a fault. */
struct value connect_read_instant(struct json_reader *reader, const char *at, const char *key,
                                  struct value text, enum connect_unit unit);
/* Reads the atom at `at`, or adds a fault. Returns false if it is ordinary JSON for its type, which
 * `text` then holds. */
bool connect_read(struct json_reader *reader, const struct json_node *node, const char *at,
                  enum json_atom atom, struct slice *text, struct value *value);
/* Reads {"scale": 2, "value": "BNI="}, a NUMERIC that was declared without a scale. */
const char *connect_read_scaled(struct json_reader *reader, const struct json_node *node,
                                const char *at, uint32_t depth, struct value *value);
