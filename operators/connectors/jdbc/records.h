/* A sink's rows between the workers and the server. They lie in spool files, so this is part of the
 * stored format.
 *
 *     without a key   a line of fields with tabs between, and backslash escapes: \N is NULL
 *     with a key      struct jdbc_change, then each field: a big-endian size of 32 bits, or -1 for
 *                     NULL, and the text. A deletion has only the key
 */
#pragma once

#include "operators/connectors/jdbc/driver.h"

struct jdbc_change {
    uint32_t size, key_size; /* of the fields */
    uint32_t is_deletion;
};

/* What the fields of a record are. A receipt has its own, as the job may be edited before a later
 * run commits it. */
struct jdbc_layout {
    uint32_t count, key_count; /* the key's columns come first */
    const char **names;
};

void jdbc_layout_write(struct bytes *out, const struct jdbc_layout *layout);
/* Moves `in` past it. The names point into `in`. */
bool jdbc_layout_read(struct arena *arena, struct slice *in, struct jdbc_layout *layout);

/* How a sink's rows become records. Both lists are in the layout's order. */
struct jdbc_encoding {
    const struct jdbc_driver *driver;
    const struct type *schema;
    const uint32_t *columns; /* of the batch */
    const struct jdbc_clock *clocks;
};

void jdbc_record_write(struct bytes *out, const struct jdbc_layout *layout,
                       const struct jdbc_encoding *encoding, const struct batch *batch,
                       uint32_t row);
/* Cuts the first record off `records`. */
struct slice jdbc_record_take(const struct jdbc_layout *layout, struct slice *records);
/* Appends a record as a line, without its newline. */
void jdbc_record_show(struct bytes *out, const struct jdbc_layout *layout, struct slice record);
/* Appends the fields of a line in the form that a change has them. */
void jdbc_line_to_fields(struct bytes *out, struct slice line);

static inline struct jdbc_change jdbc_change_of(struct slice record)
{
    struct jdbc_change change;
    memcpy(&change, record.data, sizeof change);
    return change;
}

/* The field of a change that starts at `at`, with its size. */
struct slice jdbc_change_field(const char *at);
/* Moves past it, and returns its text, which has no data for NULL. */
struct slice jdbc_change_take(const char **at);

/* Puts a backslash before each byte from `start` on for which `letters` has one, and writes that
 * letter in its place. A zero byte whose letter is '0' becomes \000. */
void jdbc_escape(struct bytes *out, size_t start, const char letters[256]);
/* Makes the bytes from `start` on a field of a line, with no tab or newline in it. */
void jdbc_escape_field(struct bytes *out, size_t start);
