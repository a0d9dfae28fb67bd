/* Finds the JSON records in a stream or a message, for every format that is built on JSON. */
#pragma once

#include "operators/formats/json/shapes.h"

/* The options of every such format. */
#define JSON_COMMON_OPTIONS                                                                        \
    IGNORE_ERRORS_OPTION, DATE_ORDER_OPTION,                                                       \
        {"timestamp-format.standard", OPTION_CHOICE, "SQL",                                        \
         "Whether timestamps have a space (SQL) or a T (ISO-8601). Unless it is set, both are "    \
         "read",                                                                                   \
         .choices = "SQL|ISO-8601"},                                                               \
        {"max-depth", OPTION_INTEGER,      "1000", "The deepest nesting in a record",              \
         .least = 4,  .most = JSON_DEEPEST},                                                       \
        {"encode.decimal-as-plain-number", OPTION_BOOLEAN, "false",                                \
         "Write a DECIMAL as 100 or 0.00000001, rather than 1E+2 or 1E-8"},                        \
        {"encode.ignore-null-fields", OPTION_BOOLEAN, "false", "Leave out fields that are NULL"},  \
        {"map-null-key.mode", OPTION_CHOICE, NULL,                                                 \
         "For a MAP's NULL key: DROP the entry, or write the LITERAL. Unless it is set, the "      \
         "literal comes with a warning. FAIL is refused",                                          \
         .choices = "FAIL|DROP|LITERAL"},                                                          \
    {                                                                                              \
        "map-null-key.literal", OPTION_TEXT, "null", "What stands for a MAP's NULL key"            \
    }

/* Those of one whose records are plain rows. */
#define JSON_PLAIN_OPTIONS                                                                         \
    {"fail-on-missing-field", OPTION_BOOLEAN, "false",                                             \
     "Refuse a record that lacks a field, rather than read it as NULL"},                           \
        JSON_COMMON_OPTIONS

struct json_decoder {
    struct decoder common;
    struct json_node root;
    struct json_shapes shapes;
    uint32_t lookalike_count; /* when the shapes were learnt */
    struct json_row row;
    struct sighter sighter;
    /* If NULL, a record is read straight into the batch. Otherwise it is read into columns that the
     * owner has put in `row`, and this makes rows of it or adds a fault. It also gets a bare
     * `null`, with every column NULL. */
    void (*deliver)(struct json_decoder *, struct decode_cursor *);
    struct json_reader reader;
};

/* Refuses a type that JSON cannot hold. */
bool json_check_types(struct arena *arena, const struct format_request *request,
                      struct error *error);

/* The owner then selects the columns from `root`, and sets the row's column count. */
void json_decoder_init(struct json_decoder *decoder, const struct type *record);
/* `record` holds the table's columns. The request's paths go to the row's from `first_column` on.
 */
void json_decoder_select(const struct json_decoder *decoder, struct json_node *record,
                         const struct format_request *request, uint32_t first_column);
/* Reads the record at `at` into `row`, by the fast path if it can. */
const char *json_decoder_read(struct json_decoder *decoder, const char *at);

/* The members of a struct format whose decoder starts with a struct json_decoder. */
void json_close(struct decoder *common);
bool json_decode(struct decoder *common, struct decode_cursor *cursor);
extern const struct framing JSON_FRAMING;
/* json.c: the further ones for plain rows. */
const struct decode_plan *json_plan_plain(struct arena *arena, const struct format_request *request,
                                          const struct option_spec *specs, struct error *error);
void json_open_plain(struct decoder *common);
