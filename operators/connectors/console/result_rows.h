/* The rows of a bare SELECT, as the staging thread gets them and puts them in order. */
#pragma once

#include "operators/connectors/console/printer.h"
#include "operators/connectors/console/terminal.h"

struct result_spec {
    struct terminal_spec terminal;
    const struct type *row;
    struct printer printer; /* of the columns that are shown */
    struct sort_order order;
    bool only_appends, is_bounded;
};

struct tally {
    int64_t count;
    uint64_t arrival;
};

/* Precedes each row on its way to the staging thread. A count of zero is the end. */
struct row_frame {
    struct tally tally;
    uint64_t size_bytes;
};

struct final_row {
    struct row_frame frame;
    struct slice bytes;
};

struct result_reader {
    const struct result_spec *spec;
    struct value *values[2]; /* room for the two rows of a comparison */
};

struct result_reader result_reader_new(struct arena *arena, const struct result_spec *spec);
/* The row at `*at`, which moves past it. */
struct final_row result_take_row(struct slice records, size_t *at);
/* They last until the reader's next use. */
const struct value *result_values(const struct result_reader *reader, const struct final_row *row);
int result_compare(const struct result_reader *reader, const struct final_row *a,
                   const struct final_row *b);

/* live_table.c */
extern const struct operator_class LIVE_TABLE_OPERATOR;
