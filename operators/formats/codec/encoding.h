/* What the encoders share: where a record goes, and scalars as Flink's formats write them. */
#pragma once

#include "operators/expression/number.h"
#include "operators/formats/format.h"
#include "operators/formats/scalars/quick.h"

/* Enough for encode_scalar. */
#define ENCODED_SCALAR_BYTES 64

/* Where records go, and what a codec may keep from one row to the next. */
struct encode_cursor {
    struct bytes *out;
    struct quick_day day;
    struct bytes spare;
    struct error *error; /* NULL in a stream */
};

struct scalar_style {
    char separator; /* between a timestamp's date and time */
    bool decimals_are_plain;
};

/* Writes any type but a string, bytes or a nested one, without quotes. Returns the end. */
char *encode_scalar(char *out, const struct type *type, struct value value,
                    struct scalar_style style);
/* The same for a TIMESTAMP or a TIMESTAMP_LTZ in microseconds. `day` starts as QUICK_DAY_START. */
char *encode_micros(char *out, const struct type *type, int64_t micros, struct scalar_style style,
                    struct quick_day *day);
/* The same for a DOUBLE. */
char *encode_double(char *out, double value);
