/* Rows for people or for programs, as the result mode has it: a table, JSON lines or CSV. */
#pragma once

#include "operators/connectors/connector.h"
#include "operators/connectors/console/grid.h"
#include "operators/formats/format.h"

/* Each user prints through a copy of the one that was planned. */
struct printer {
    struct grid grid;
    const struct encoder *encoder; /* NULL for a table */
    struct batch *batch;
    uint64_t row_count;
};

/* With `shows_kinds`, a column "op" comes first, and only printer_begin is of use. */
bool printer_plan(struct printer *printer, struct arena *arena, const struct type *row,
                  bool shows_kinds, const struct connector_settings *settings, struct error *error);

/* Fit the grid first. */
void printer_begin(struct printer *printer, struct arena *arena, struct bytes *out);
void printer_add(struct printer *printer, const struct value *values, struct bytes *out);
void printer_end(const struct printer *printer, struct bytes *out);
