/* A single value as a writer's schema describes it, and its way to a column and back.
 *
 * 1. The schema decides what a value means: its unit, its scale, whether it is an instant.
 * 2. Whether a kind can fill a type is settled by the schema, and whether a value fits by the row.
 * 3. Digits past the column's are treated as in text: a DECIMAL is rounded, and a time is cut. */
#pragma once

#include "operators/expression/calendar.h"
#include "operators/text/utf8.h"

enum written_kind {
    /* Held in a word. */
    WRITTEN_BOOLEAN,
    WRITTEN_INTEGER,
    WRITTEN_UNSIGNED,
    WRITTEN_FLOATING,
    WRITTEN_DECIMAL,
    WRITTEN_DATE,
    WRITTEN_TIME,
    WRITTEN_LOCAL, /* a timestamp on no particular clock */
    WRITTEN_INSTANT,
    /* Held as bytes. */
    WRITTEN_TEXT,
    WRITTEN_BYTES,
    WRITTEN_LONG_DECIMAL, /* big-endian */
    WRITTEN_UUID,
    WRITTEN_HALF,         /* a float of 16 bits */
    WRITTEN_INT96,        /* an instant, as nanoseconds of its day and a Julian day */
    WRITTEN_TEXT_INSTANT, /* in ISO 8601 */
};

struct written {
    enum written_kind kind;
    int32_t precision; /* bits, or a decimal's digits */
    int32_t scale;     /* a decimal's, or the digits of a second */
};

static inline enum layout written_layout(struct written written)
{
    return written.kind >= WRITTEN_TEXT ? LAYOUT_BYTES : LAYOUT_WORD;
}

/* The type that holds such values best. */
const struct type *written_type(struct arena *arena, struct written written);
/* The reverse, for any type that is not nested. False for an interval or a bare NULL. */
bool written_of_type(const struct type *type, struct written *written);

enum conversion_op {
    CONVERT_NOTHING,
    CONVERT_SCALE,  /* a word within the bounds, times the factor */
    CONVERT_WIDEN,  /* a word within the bounds, to a DECIMAL of its scale */
    CONVERT_MILLIS, /* microseconds within the bounds, cut to whole milliseconds */
    CONVERT_TEXT,
    CONVERT_OTHER,
    CONVERT_SPELL, /* to the text of its written_type */
};

struct conversion {
    enum conversion_op op;
    int64_t least, most, factor;
    struct written written;
    const struct type *type;
    const struct zone *zone; /* the clock of a timestamp that is an instant on one side only */
};

/* For reading, and for writing. False if no such value can go that way. */
bool conversion_plan(struct conversion *conversion, struct written written, const struct type *type,
                     const struct zone *zone);
bool conversion_plan_back(struct conversion *conversion, struct written written,
                          const struct type *type, const struct zone *zone);
/* Whether reading may round a number, or cut a timestamp. */
bool conversion_loses_digits(const struct conversion *conversion);

bool convert_other(const struct conversion *conversion, struct value *value, struct arena *scratch);
/* For a timestamp that the format has put together itself. */
bool convert_moment(const struct conversion *conversion, struct moment moment, struct value *value);

/* For a value that is not NULL. False if it does not fit. */
static ALWAYS_INLINE bool convert(const struct conversion *conversion, struct value *value,
                                  struct arena *scratch)
{
    enum conversion_op op = conversion->op;
    if (op == CONVERT_NOTHING)
        return true;
    if (op == CONVERT_TEXT)
        return utf8_is_valid_padded(value->bytes);
    if (op > CONVERT_TEXT) {
        struct value copy = *value; /* so that the other ways can keep it in registers */
        bool fits = convert_other(conversion, &copy, scratch);
        *value = copy;
        return fits;
    }
    int64_t number = value->i64;
    if (UNLIKELY(number < conversion->least || number > conversion->most))
        return false;
    value->i64 =
        op == CONVERT_MILLIS ? number - floor_mod(number, 1000) : number * conversion->factor;
    value->words[1] = number >> 63;
    return true;
}

/* For `count` rows. Returns false if some do not fit, and makes those NULL. */
bool convert_column(const struct conversion *conversion, const struct column *from,
                    struct column *to, uint32_t count, struct arena *scratch);

/* What is wrong with a value that did not fit `column`, and what to do. */
const char *conversion_explain(const struct conversion *conversion, const char *column,
                               struct arena *scratch);

/* The reverse of `convert`. Either kind of decimal comes out as an i128. */
bool convert_back(const struct conversion *conversion, struct value *value);
struct moment convert_back_moment(const struct conversion *conversion, struct value value);

#define JULIAN_DAY_OF_1970 2440588
#define INT96_BYTES 12
