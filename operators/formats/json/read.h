/* The general path from JSON to columns: one pass that follows the schema, for any sound record. */
#pragma once

#include "operators/formats/columns/names.h"
#include "operators/formats/format.h"
#include "operators/formats/json/connect.h"
#include "operators/formats/json/syntax.h"

enum json_role {
    JSON_SKIPPED,
    JSON_WHOLE,  /* becomes one value */
    JSON_SPREAD, /* a ROW whose fields go to columns of their own */
    JSON_RAW,    /* its text goes to its column */
};

/* A place in the schema. A decoder has a tree of its own, since reading changes it. */
struct json_node {
    const struct type *type;
    struct slice key;
    const char *name; /* for messages: "device.geo.lat" */
    enum json_role role;
    /* Set if its fields are the table's columns: see struct format_request. */
    bool *has_named_column;
    bool *is_seen;    /* a column's flag in the sightings, until it is set */
    bool *has_object; /* likewise, for a ROW within a whole value */
    bool is_old_row;  /* it is matched with an earlier row by all its fields, so it may lack none */
    struct quick_type quick;
    /* NO_FIELD within a whole value. A spread ROW may have one, which is NULL when the ROW is. */
    uint32_t column;
    struct json_node *children; /* one for each of the type's fields */
    struct name_index names;
    const struct connect_rules *connect; /* NULL unless Kafka Connect wrote the value */
    struct connect_meaning meaning;
    struct slice known; /* an object, on one line, that a raw value is likely to repeat */

    /* Work space. A node is never read within itself. */
    struct json_node *follower; /* the sibling whose key came next last time */
    uint64_t visit;             /* counts this node's objects */
    /* The parent's last visit that gave it, that spelt it exactly, and that did but for case. */
    uint64_t seen_in, exact_in, cased_in;
    struct slice seen_key; /* of that visit, if it was not exact */
    struct value value;
    struct bytes items;
};

/* A value that the record's keys and brackets lie between. */
struct json_span {
    const char *start, *end;
    struct json_node *node; /* NULL if it was skipped */
    uint32_t depth;
};

/* Where a record goes, and how it was laid out. */
struct json_row {
    struct column *columns;
    uint32_t column_count, row;
    struct bytes spans;
    bool is_varied;  /* there are too many shapes to learn, so most records come this way */
    bool is_regular; /* any record with the same text between its values means the same */
};

/* Every node is skipped, until json_node_select says otherwise. */
void json_node_init(struct json_node *node, struct arena *arena, const struct type *type,
                    const char *name);
/* Returns the node at the end of the path. */
struct json_node *json_node_select(struct json_node *node, struct field_path path, uint32_t column);
void json_node_free(struct json_node *node);

/* Reads an object, and sets every column of the row. */
const char *json_read_record(struct json_reader *reader, struct json_node *root, const char *at,
                             struct json_row *row);
/* The same for an object within a record, whose faults it adds to. */
const char *json_read_part(struct json_reader *reader, struct json_node *root, const char *at,
                           struct json_row *row);
/* Reads a whole or a raw node's value. After a fault, that is NULL. */
const char *json_read_value(struct json_reader *reader, struct json_node *node, const char *at,
                            uint32_t depth, struct value *value);
