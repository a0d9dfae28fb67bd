/* A query's page as text. */
#include "controlplane/query/query.h"
#include "operators/connectors/console/grid.h"
#include "operators/expression/value.h"
#include "operators/formats/codec/encoding.h"
#include "operators/text/utf8.h"

/* A column that JSON cannot hold is written as CAST to STRING gives it. */
static const struct type *json_schema(struct arena *arena, const struct type *row)
{
    struct field *fields = arena_copy(arena, row->fields, row->field_count * sizeof *fields);
    for (uint32_t c = 0; c < row->field_count; c++) {
        if (type_find(fields[c].type, type_has_non_string_key))
            fields[c].type = type_of(TYPE_VARCHAR);
    }
    return type_row(arena, fields, row->field_count);
}

static void cast_to_text(struct query *query, const struct batch *batch, uint32_t c)
{
    const struct plan_endpoint *sink = query->table.sink;
    for (uint32_t row = 0; row < batch->rows; row++) {
        struct bytes text = {0};
        value_write(&text, sink->written->fields[c].type, column_get(&batch->columns[c], row),
                    sink->zone);
        batch->columns[c].bytes[row] = arena_take(&query->arena, &text);
    }
}

void query_write_json(struct query *query, char separator, struct bytes *out)
{
    static const struct option_pair OPTIONS[] = {{"json.encode.decimal-as-plain-number", "true"},
                                                 {"json.map-null-key.mode", "LITERAL"}};
    const struct plan_endpoint *sink = query->table.sink;
    const struct format *json = format_find("json", &query->error);
    struct format_request request = {sink->table->name,
                                     json_schema(&query->arena, sink->written),
                                     {COUNT_OF(OPTIONS), OPTIONS},
                                     "json.",
                                     sink->zone};
    const void *writer = json->plan_encoder(&query->arena, &request, &query->error);
    assert(writer);
    struct encode_cursor cursor = {out, QUICK_DAY_START};
    size_t start = out->size;
    for (uint32_t b = 0; b < query->batch_count; b++) {
        const struct batch *batch = query->batches[b];
        for (uint32_t c = 0; c < batch->column_count; c++) {
            if (request.schema->fields[c].type != sink->written->fields[c].type)
                cast_to_text(query, batch, c);
        }
        for (uint32_t row = 0; row < batch->rows; row++) {
            if (out->size > start)
                bytes_append_char(out, separator);
            json->encode(writer, batch, row, &cursor);
        }
    }
    bytes_free(&cursor.spare);
}

/* Fits the grid to each row, or writes each. */
static void visit_rows(struct query *query, struct grid *grid, bool fits, struct bytes *out)
{
    struct value *values = ARENA_NEW(&query->arena, struct value, grid->row->field_count);
    for (uint32_t b = 0; b < query->batch_count; b++) {
        const struct batch *batch = query->batches[b];
        for (uint32_t row = 0; row < batch->rows; row++) {
            for (uint32_t c = 0; c < batch->column_count; c++)
                values[c] = column_get(&batch->columns[c], row);
            if (fits)
                grid_fit_row(grid, values, out);
            else
                grid_write_row(grid, ROW_INSERT, values, out);
        }
    }
}

static void put_text(struct query *query, json_t *reply, const char *name, struct bytes *text)
{
    struct slice valid = utf8_mended(&query->arena, arena_take(&query->arena, text));
    json_object_set_new(reply, name, json_stringn(valid.data, valid.size));
    *text = (struct bytes){0};
}

json_t *query_grid(struct query *query, const json_t *widths)
{
    const struct plan_endpoint *sink = query->table.sink;
    struct grid grid = grid_new(&query->arena, sink->written, sink->zone, false);
    struct bytes text = {0};
    if (!widths)
        visit_rows(query, &grid, true, &text);
    text.size = 0;
    json_t *fitted = json_array(), *reply = json_pack("{so}", "widths", fitted);
    for (uint32_t c = 0; c < sink->written->field_count; c++) {
        uint8_t earlier = (uint8_t)json_integer_value(json_array_get(widths, c));
        grid.widths[c] = MAX(grid.widths[c], earlier);
        json_array_append_new(fitted, json_integer((json_int_t)grid.widths[c]));
    }
    grid_write_heading(&grid, &text);
    put_text(query, reply, "heading", &text);
    visit_rows(query, &grid, false, &text);
    put_text(query, reply, "text", &text);
    grid_write_rule(&grid, &text);
    put_text(query, reply, "rule", &text);
    return reply;
}
