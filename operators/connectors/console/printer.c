#include "operators/connectors/console/printer.h"

#include <inttypes.h>

#include "operators/connectors/common/table.h"

static const struct type *with_kind(struct arena *arena, const struct type *row)
{
    const char *name = "op";
    while (type_field_index(row, name) != NO_COLUMN)
        name = arena_printf(arena, "_%s", name);
    struct field *fields = ARENA_NEW(arena, struct field, row->field_count + 1);
    fields[0] = (struct field){name, type_of(TYPE_VARCHAR)};
    memcpy(fields + 1, row->fields, row->field_count * sizeof *fields);
    return type_row(arena, fields, row->field_count + 1);
}

bool printer_plan(struct printer *printer, struct arena *arena, const struct type *row,
                  bool shows_kinds, const struct connector_settings *settings, struct error *error)
{
    static struct option_pair json[] = {{"format", "json", "the result"}},
                              csv[] = {{"format", "csv", "the result"},
                                       {"csv.header", "true", "the result"}};
    *printer = (struct printer){grid_new(arena, row, settings->zone, shows_kinds)};
    if (settings->result_mode < RESULT_JSON)
        return true;
    struct table_definition table = {"result", "the result",
                                     shows_kinds ? with_kind(arena, row) : row};
    table.options = settings->result_mode == RESULT_JSON ? (struct options){COUNT_OF(json), json}
                                                         : (struct options){COUNT_OF(csv), csv};
    struct encoder *encoder = ARENA_NEW(arena, struct encoder, 1);
    printer->encoder = encoder;
    return table_plan_encoder(arena, arena_copy(arena, &table, sizeof table), settings,
                              (struct column_list){0}, encoder, error);
}

void printer_begin(struct printer *printer, struct arena *arena, struct bytes *out)
{
    if (!printer->encoder) {
        grid_write_heading(&printer->grid, out);
        return;
    }
    if (printer->encoder->preamble.size)
        bytes_append(out, printer->encoder->preamble.data, printer->encoder->preamble.size);
    printer->batch = batch_new(arena, type_shape(arena, printer->grid.row), 1);
    batch_add_row(printer->batch, ROW_INSERT, 0, 0);
}

void printer_add(struct printer *printer, const struct value *values, struct bytes *out)
{
    printer->row_count++;
    if (!printer->encoder) {
        grid_write_row(&printer->grid, ROW_INSERT, values, out);
        return;
    }
    for (uint32_t c = 0; c < printer->batch->column_count; c++)
        column_set(&printer->batch->columns[c], 0, values[c]);
    encoder_write_stream(printer->encoder, printer->batch, 0, 1, out);
}

void printer_end(const struct printer *printer, struct bytes *out)
{
    if (printer->encoder)
        return;
    if (printer->row_count)
        grid_write_rule(&printer->grid, out);
    bytes_printf(out, "%" PRIu64 " row%s\n", printer->row_count,
                 printer->row_count == 1 ? "" : "s");
}
