/* Numbers, dates, times and intervals in the text that all the databases write and read. */
#pragma once

#include "operators/connectors/jdbc/driver.h"

/* A time for a zoned column is in UTC, and ends with `utc_suffix`. */
void jdbc_scalar_write(struct bytes *out, const struct type *type, struct value value,
                       const struct jdbc_clock *clock, const char *utc_suffix);
/* Not for a BOOLEAN. `value` starts zeroed. */
bool jdbc_scalar_read(struct slice text, const struct type *type, const struct jdbc_clock *clock,
                      struct value *value);
/* The same for a date or a timestamp that has been parsed. */
bool jdbc_moment_read(struct moment moment, const struct type *type, struct jdbc_clock clock,
                      struct value *value);

/* A name of the database's for a type, and what weir takes it for. A list ends with a zeroed one.
 */
struct jdbc_type_name {
    const char *name;
    enum type_kind kind;
};

/* `full_type` has any digits in parentheses; without them, a time has `fraction_digits`. A type
 * that is not listed is a STRING. */
const struct type *jdbc_scalar_type(struct arena *arena, const struct jdbc_type_name *names,
                                    struct slice name, const char *full_type, int fraction_digits);
