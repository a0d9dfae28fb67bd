/* What every decoder has: its plan, its place in a stream, and the way that it refuses a record. */
#pragma once

#include "operators/formats/codec/faults.h"
#include "operators/formats/columns/sightings.h"
#include "operators/formats/format.h"
#include "operators/formats/scalars/quick.h"

/* A record that is unfinished after this many bytes is watched for its end, and is not parsed
 * again each time that more of it arrives. */
#define LONG_RECORD_BYTES 1024

/* Options that several formats have. */
#define IGNORE_ERRORS_OPTION                                                                       \
    {                                                                                              \
        "ignore-parse-errors", OPTION_BOOLEAN, "false",                                            \
            "Count an error and go on: a bad value is NULL, and a broken record is dropped"        \
    }
#define DATE_ORDER_OPTION                                                                          \
    {                                                                                              \
        "date-order", OPTION_CHOICE, NULL,                                                         \
            "How to read a date such as 01/02/2024, which is otherwise refused",                   \
            .choices = "day-first|month-first"                                                     \
    }

/* A format's options, without their prefix. */
struct format_settings {
    struct options options;
    const struct option_spec *specs;
};

struct decode_plan {
    struct format_request request;
    struct format_settings settings;
    struct scalar_rules rules;
    struct sightings *sightings;
    bool is_fixed_width; /* every record has the same size, so a CR before a newline is data */
};

struct decoder {
    const struct format *format;
    const struct decode_plan *plan;
    bool is_text;
    struct arena arena;         /* for the codec, until the decoder is freed */
    struct scalar_rules *rules; /* a copy of the plan's; `open` may move it to one of its own */
};

/* The message, or the part of a stream, that one call works on. */
struct decode_cursor {
    const char *at, *end;
    bool is_last;
    uint64_t line;         /* newlines before `at` */
    const char *start;     /* where `at` began */
    uint64_t start_column; /* characters on the line before `start` */
    uint32_t barren;       /* records of this call that gave no row */
    struct decode_target *target;
    const struct scalar_rules *rules;
    bool is_binary;     /* so a newline is data */
    size_t limit_bytes; /* of a record */
    struct bytes *memo; /* the stream's; NULL for a message */
};

/* How far the search for a long record's end has got. It lives in the stream's memo, and only ever
 * saves work: a decoder that parsed on every call would give the same rows. */
struct record_watch {
    uint64_t parsed_bytes; /* how much there was at the last parse; zero if nothing is watched */
    uint64_t scanned_bytes;
};

struct format_settings format_settings_of(struct arena *arena, const struct format_request *request,
                                          const struct option_spec *specs);
bool setting_is_stated(struct format_settings settings, const char *key);
const char *setting_text(struct format_settings settings, const char *key);
/* Also a boolean, or the index of a choice. */
int64_t setting_integer(struct format_settings settings, const char *key);
/* The same plus one, or zero if it is not set. */
int setting_choice(struct format_settings settings, const char *key);
struct notes notes_new(struct arena *arena, const struct format_request *request);

const struct type *field_path_type(const struct type *schema, struct field_path path);

/* Copies the request, and reads the options above where `specs` has them. */
struct decode_plan decode_plan_of(struct arena *arena, const struct format_request *request,
                                  const struct option_spec *specs);

/* The framing's struct at the start of the memo, which is all zero at the start of a stream. It
 * moves if the memo grows. */
void *cursor_memo(const struct decode_cursor *cursor, size_t size);
/* Moves on, counting the lines on the way. */
void cursor_move(struct decode_cursor *cursor, const char *to);
/* The number of characters before `at` on its line. */
uint64_t cursor_column(const struct decode_cursor *cursor, const char *at);
/* Whether the caller should return DECODE_FULL, rather than read a record of so many rows. */
bool cursor_is_full(const struct decode_cursor *cursor, uint32_t rows);

static inline struct slice cursor_rest(const struct decode_cursor *cursor)
{
    return slice_between(cursor->at, cursor->end);
}

/* Passes a byte-order mark, which takes no column. Files that were joined end to end have one at
 * each one's start. Returns whether there was one. */
static inline bool cursor_skip_byte_order_mark(struct decode_cursor *cursor)
{
    size_t size = byte_order_mark_size(cursor_rest(cursor));
    if (LIKELY(!size))
        return false;
    cursor->start_column = cursor_column(cursor, cursor->at);
    cursor->start = cursor->at += size;
    return true;
}

/* Adds the row whose columns have just been set. Its record starts at the cursor. */
static ALWAYS_INLINE void cursor_add_row(const struct decode_cursor *cursor, enum row_kind kind)
{
    struct batch *batch = cursor->target->batch;
    if (cursor->target->lines)
        cursor->target->lines[batch->rows] = cursor->line + 1;
    batch->kinds[batch->rows++] = kind;
}

/* These are about the record from the cursor up to `end`, with a fault at `fault`. They do not move
 * the cursor. Those that return a value return whether to go on. */
bool cursor_reject(struct decode_cursor *cursor, const char *end, const char *fault,
                   const char *reason);
/* Rejects the record, or under ignore-parse-errors, counts it. */
bool cursor_reject_or_ignore(struct decode_cursor *cursor, const char *end, const char *fault,
                             const char *reason);
/* For a record that has faults: refuses it if they drop it, and otherwise counts them. */
bool cursor_report_faults(struct decode_cursor *cursor, const char *end, struct faults *faults);
/* Refuses the record, whose byte at `fault` is not UTF-8 text. */
bool cursor_refuse_text(struct decode_cursor *cursor, const char *end, const char *fault);
/* Rejects the start of a record that is longer than the limit. `advice` may be empty. */
bool cursor_reject_oversized(struct decode_cursor *cursor, const char *advice);

/* A schema registry's serializer writes a zero byte and the schema's id before each message. The
 * id's high byte is zero too, which tells it from UTF-16. */
#define REGISTRY_PREFIX_BYTES 5

static inline bool has_registry_prefix(struct slice message)
{
    return message.size >= REGISTRY_PREFIX_BYTES && !message.data[0] && !message.data[1];
}

/* Refuses the message at the cursor, which has that prefix. Returns whether to go on. */
bool cursor_refuse_registry(struct decode_cursor *cursor);

enum progress { PROGRESS_MADE, PROGRESS_STARVED, PROGRESS_STOPPED };

/* For a decoder that returns after this step. If it made progress, it returns for lack of room. */
static inline enum decode_status decode_status_of(enum progress progress)
{
    return progress == PROGRESS_MADE      ? DECODE_FULL
           : progress == PROGRESS_STARVED ? DECODE_STARVED
                                          : DECODE_STOPPED;
}

/* A zero byte at either end of a line, or NULL. UTF-16 and UTF-32 have one beside each newline, and
 * may otherwise pass for UTF-8. */
static inline const char *line_find_zero(struct slice line)
{
    const char *last = line.data + line.size - 1;
    return !line.size ? NULL : !*line.data ? line.data : !*last ? last : NULL;
}

/* Appends the reason to refuse the byte at `at`. */
void explain_invalid_text(struct bytes *out, const char *at);

/* Whether a watched record can be left alone, unless its end lies in the bytes that have come
 * since. Those then count as scanned. */
bool record_watch_holds(struct record_watch *watch, const struct decode_cursor *cursor,
                        struct slice *unscanned);
