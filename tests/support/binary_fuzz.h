/* What the binary formats' fuzzers check. The input brings its own schema, and gives the table's
 * columns. */
#pragma once

#include "tests/support/format_fuzz.h"

/* For all the columns of `row`, in UTC. */
struct format_request fuzz_request(struct arena *arena, const struct type *row);
/* It drops bad rows. */
struct decode_target fuzz_target(struct arena *arena, const struct type *row);
void fuzz_show_rows(struct bytes *out, const struct type *row, const struct batch *batch);

/* Appends the rows of a container's file, as fuzz_show_rows does. */
bool fuzz_read_file(const char *format_name, struct slice contents, struct bytes *out,
                    struct error *error);
/* The rows that can be read must come back the same once they are written. */
void fuzz_container(const char *format_name, const uint8_t *data, size_t size);
