/* Formats turn bytes into rows and back, on the workers. A format is made of parts:
 *
 *     a codec      one record to or from a row. It is all that a broker's message needs
 *     a framing    where records start and end in a file or a connection (framing/)
 *     an envelope  makes row kinds of a record's old row, new row and operation (changes/)
 *
 * A decoder follows the table's schema, skips the fields that nobody reads, and builds no tree.
 * Connectors use the functions at the end, and never a format's own. */
#pragma once

#include "dataplane/bytes.h"
#include "operators/expression/calendar.h"
#include "operators/options.h"

/* This many bytes after a decoder's input can be read, whatever they hold. */
#define DECODE_PADDING_BYTES 64
/* The most rows that one record gives: an update's two halves, which stay in one batch. */
#define DECODE_ROWS_PER_RECORD 2

/* A column, or a field within ROWs: indexes from the outside in. */
struct field_path {
    uint32_t depth;
    const uint32_t *indexes;
    /* It names a ROW, and only whether that is NULL counts. A codec may read it whole all the same.
     */
    bool is_probe;
};

struct format_request {
    const char *table;         /* its name, for messages */
    const struct type *schema; /* the record's columns */
    struct options options;    /* all of the table's, already checked */
    const char *prefix;        /* of this format's keys: "json.", "value.json." */
    const struct zone *zone;
    /* Decoding: the fields to produce, a column each. None is within another but a probe. */
    uint32_t path_count;
    const struct field_path *paths;
    /* Decoding: fields of the format's metadata to produce, a column each after the paths'. */
    struct column_list metadata;
    /* Decoding: whether any record of the table has named one of its columns. The table's decoders
     * share it, and set it atomically. If it is NULL, the plan has one of its own. */
    bool *has_named_column;
    /* Decoding: rows are normalised by this key downstream, so a missing old row is no error. */
    bool has_key;
    /* Decoding: and all of them are, so the format's placeholder may stay in an update, to be
     * replaced from state. `key_paths` are the paths that belong to the key. */
    bool keeps_placeholders;
    struct column_list key_paths;
    size_t record_limit_bytes;
    bool is_for_files;
    bool is_inferred; /* nobody chose the schema, so no other may lose digits to it */
    /* Decoding: if this is FALSE for some rows' bounds, the query drops them all. Its input has
     * BOUND_COUNT columns for each path, any of which is NULL if it is not known. May be NULL. */
    const struct expr *range_filter;
};

/* The first two have the path's type, and leave NaN out. The others are BOOLEANs. */
enum bound { BOUND_LEAST, BOUND_MOST, BOUND_HAS_NULL, BOUND_HAS_VALUE, BOUND_COUNT };

/* The columns of a table that declares none. */
struct inferred {
    const char *lone_name; /* the caller's, for a value that has no name of its own */
    const struct type *row;
    const char *origin; /* "schema 7 of subject 'orders-value'" */
    /* What the table's options gain, so that it reads and writes by the same schema. */
    uint32_t option_count;
    struct option_pair *options;
    uint32_t partition_count; /* columns that folders name */
    const char **partitions;
    struct column_list key; /* of a database's table */
};

/* Where rows go, and who hears of the records that give none. */
struct decode_target {
    struct arena *scratch;
    /* Its first columns are the request's paths. The decoder appends rows, setting those columns
     * and the kind. Strings may point into the input. */
    struct batch *batch;
    uint32_t capacity;
    /* If not NULL, receives the line on which each row's record starts. */
    uint64_t *lines;
    /* A record cannot be read. `line` and `column` count from 1, and `reason` ends with what to do.
     * Returns whether to go on. */
    bool (*reject)(void *context, struct slice record, uint64_t line, uint64_t column,
                   const char *reason);
    void *context;
    uint64_t ignored;         /* counts records and fields dropped under ignore-parse-errors */
    uint64_t ignored_records; /* the records among those */
    const void *fetched;      /* what the format's fetcher found for this message */
};

/* A file or a connection: bytes in which a framing finds the records. */
struct decode_stream {
    const char *name;
    struct slice data; /* from a record's start; the decoder moves it past what it has used */
    bool is_last;      /* nothing follows `data` */
    uint64_t line;     /* lines before `data`; the decoder keeps it up */
    /* What the decoder has learnt of this stream, such as its header: empty at the start, and saved
     * with the position. It stays valid when the paths change. */
    struct bytes *memo;
};

enum decode_status {
    DECODE_FULL,    /* the batch is full, or a batch's worth of records gave no row: call again */
    DECODE_STARVED, /* what is left is not a whole record; if is_last, nothing is left */
    DECODE_STOPPED, /* `reject` said so */
};

struct container_file;
struct decoder;
struct decode_plan;
struct decode_cursor;
struct encoder;
struct encode_cursor;

/* A framing that must parse to find a record's end, as JSON's and CSV's do, belongs to its codec
 * and reads the row in the same pass. */
struct framing {
    enum decode_status (*read)(struct decoder *, struct decode_cursor *);
    /* Appends the codec's records for the rows from `first` up to `end`, and what delimits them. */
    void (*write)(const struct encoder *, const struct batch *, uint32_t first, uint32_t end,
                  struct encode_cursor *);
    /* Optional: appends what starts each stream, such as a header. */
    void (*write_preamble)(const void *plan, struct bytes *out);
    /* It reads UTF-8 in lines, so files and standard input are decompressed and converted for it,
     * and half a line of a broken connection is dropped. Otherwise it gets the bytes untouched. */
    bool is_text;
};

struct format {
    const char *name;
    const char *help;
    /* Without the prefix. */
    const struct option_spec *options;
    bool is_changelog; /* carries all four row kinds */
    /* What a record holds besides its row: a ROW whose fields are named by key, or NULL. */
    const struct type *metadata;
    /* Optional: whether records of this schema are not text, so that a newline in one is data. */
    bool (*is_binary)(const struct type *schema);
    /* Optional: the bytes that stand for a value which an update left unchanged; empty for none. */
    struct slice (*placeholder)(struct arena *, const struct format_request *);

    /* Optional: finds the columns. The request has no schema. `file` is the first one of a table of
     * a container's files, and otherwise NULL. It may wait for a server. */
    bool (*infer)(struct arena *, const struct format_request *, const struct container_file *file,
                  struct inferred *, struct error *);

    /* While planning: refuses types and options that cannot work, and returns a read-only plan. A
     * format that is only read has no `plan_encoder` and no `encode`. */
    const struct decode_plan *(*plan_decoder)(struct arena *, const struct format_request *,
                                              struct error *);
    const void *(*plan_encoder)(struct arena *, const struct format_request *, struct error *);

    /* A codec that keeps more than a struct decoder starts its own struct with one, and has all
     * three of these. It is zeroed before `open`. */
    size_t decoder_bytes;
    void (*open)(struct decoder *);
    void (*close)(struct decoder *);
    /* Adds the rows of the record that fills the cursor, or refuses it. The batch has room for
     * DECODE_ROWS_PER_RECORD; a record with more makes its own. Returns whether to go on. */
    bool (*decode)(struct decoder *, struct decode_cursor *);
    /* Appends a row's record and nothing else. The batch's columns are the schema's. Returns false,
     * with nothing appended, if the record is NULL. A codec without a framing may also fail, by
     * the cursor's error. */
    bool (*encode)(const void *plan, const struct batch *, uint32_t row, struct encode_cursor *);
    /* Optional: one attempt to settle what `encode` needs of a schema registry. It waits. */
    bool (*register_schema)(const void *plan, struct error *);

    const struct framing *framing; /* NULL if only messages can carry the records */
    /* For files with a layout of their own (container.h), in place of a framing; or NULL. */
    const struct container *container;
    /* Finds what a message needs from outside, such as its schema (fetcher.h); or NULL. */
    const struct fetcher *fetcher;
};

/* Ends with NULL. */
extern const struct format *const FORMATS[];

/* Doubles the capacity. The batch's arrays and `lines` move. */
void decode_target_grow(struct decode_target *target);

/* Makes room for one more record. */
static inline void decode_target_reserve(struct decode_target *target)
{
    while (UNLIKELY(target->batch->rows + DECODE_ROWS_PER_RECORD > target->capacity))
        decode_target_grow(target);
}

/* An unknown name is refused with a suggestion. */
const struct format *format_find(const char *name, struct error *error);
/* The format's options with `prefix` before each key, for options_check. */
const struct option_spec *format_options(struct arena *arena, const struct format *format,
                                         const char *prefix);
/* For `is_binary`. */
bool format_is_always_binary(const struct type *schema);
bool format_is_text(const struct format *format, const struct type *schema);
/* Refuses a format that has no framing. */
bool format_check_framing(const struct format *format, struct error *error);

/* One for each operator. */
struct decoder *decoder_new(const struct format *format, const struct decode_plan *plan);
/* One that leaves no trace outside itself and its target: no note, and no lesson for the plan's
 * other decoders. Where it would have, it has doubts, and its rows are void from that call on. */
struct decoder *decoder_new_tentative(const struct format *format, const struct decode_plan *plan);
bool decoder_has_doubts(const struct decoder *decoder);
/* Rises when a decoder learns something that changes how all of the plan's read later records. */
uint32_t decode_plan_lesson_count(const struct decode_plan *plan);
/* Takes NULL too. */
void decoder_free(struct decoder *decoder);
/* One record, such as a broker's message. The batch has room for DECODE_ROWS_PER_RECORD more rows,
 * and may grow, even past BATCH_ROWS. Returns false if `reject` said to stop. */
bool decoder_read_message(struct decoder *decoder, struct slice message,
                          struct decode_target *target);
enum decode_status decoder_read_stream(struct decoder *decoder, struct decode_stream *stream,
                                       struct decode_target *target);

struct encoder {
    const struct format *format;
    const void *plan;
    struct slice preamble;      /* what starts each file or connection */
    struct column_list columns; /* the caller's: where the schema's columns lie in its input */
};

bool encoder_plan(struct arena *arena, const struct format *format,
                  const struct format_request *request, struct encoder *encoder,
                  struct error *error);
/* Appends a row's record alone. Returns false, with nothing appended, if that is NULL. It also does
 * if the format cannot hold the row, and then sets `error`, which must be clear. */
bool encoder_write_message(const struct encoder *encoder, const struct batch *batch, uint32_t row,
                           struct bytes *out, struct error *error);
/* Appends the rows from `first` up to `end`, in the format's framing. */
void encoder_write_stream(const struct encoder *encoder, const struct batch *batch, uint32_t first,
                          uint32_t end, struct bytes *out);
