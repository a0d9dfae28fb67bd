/* Change events: records that hold an old row, a new row and an operation. This turns those into
 * row kinds, whichever codec has read them. over_codec.h makes a format of it and a codec. */
#pragma once

#include "operators/formats/changes/placeholder.h"
#include "operators/formats/codec/decoding.h"

/* The option of every such format. */
#define TRUNCATE_OPTION                                                                            \
    {                                                                                              \
        "skip-truncate", OPTION_BOOLEAN, "false",                                                  \
            "Skip a truncate event, rather than refuse it. The table's rows stay in the results"   \
    }
/* Those of one that has a `placeholder`. */
#define CHANGE_OPTIONS                                                                             \
    TRUNCATE_OPTION,                                                                               \
    {                                                                                              \
        "unavailable-value-placeholder", OPTION_TEXT, "__debezium_unavailable_value",              \
            "The string that stands for a large value which an update left unchanged; empty for "  \
            "none"                                                                                 \
    }

enum change {
    CHANGE_INSERT,
    CHANGE_UPDATE,
    CHANGE_DELETE,
    /* From here on, an event has no rows. */
    CHANGE_TRUNCATE,
    CHANGE_NONE, /* such as a logical message */
    CHANGE_UNKNOWN,
};

enum event_field { EVENT_BEFORE, EVENT_AFTER, EVENT_OP, EVENT_FIELD_COUNT };

/* How one producer spells its events. */
struct envelope {
    const char *names[EVENT_FIELD_COUNT];
    /* In the order of enum change, up to one without a word. A change is written as its first. */
    struct operation {
        const char *word;
        enum change change;
    } operations[16];
    const char *old_row_advice;
};

extern const struct envelope DEBEZIUM_ENVELOPE;

struct change_reader {
    const struct envelope *envelope;
    const struct format_request *request;
    const char *plain_format; /* for advice */
    /* The codec reads an event into the first row of these: a probe of each of its rows, its
     * operation, the owner's strings, and then `rows`. */
    struct column *columns;
    uint32_t column_count;
    struct column *rows[2]; /* the old one and the new one, each with the request's paths */
    struct value *metadata; /* the owner sets the request's, for each event that has rows */

    bool skips_truncate;
    struct placeholder *placeholders; /* for each path */
    struct column_list times;         /* the timestamps outside the key */
};

/* Sets the first EVENT_FIELD_COUNT fields. */
void envelope_fields(const struct envelope *envelope, const struct type *row, struct field *fields);
/* A struct format's `placeholder`. */
struct slice change_placeholder(struct arena *arena, const struct format_request *request);

void change_reader_open(struct change_reader *reader, struct decoder *owner,
                        const struct envelope *envelope, const char *plain_format,
                        uint32_t string_count);
/* The operation of the event in the columns. */
enum change change_reader_op(const struct change_reader *reader);
/* Adds that event's rows at the cursor. Returns why it must be refused, or NULL. */
const char *change_reader_emit(const struct change_reader *reader, enum change change,
                               struct decode_cursor *cursor);
