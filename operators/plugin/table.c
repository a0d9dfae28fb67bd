/* A table function's call. Its rows are one ARRAY of ROWs, which an UNNEST takes apart in slices.
 */
#include "operators/plugin/call.h"

/* A million rows of three numbers fit. */
#define ROWS_LIMIT_BYTES ((size_t)32 << 20)

struct table_rows {
    const struct type *columns;
    struct bytes all, row;
};

void table_rows_add(struct weir_call *call, const struct weir_value *columns)
{
    struct table_rows *rows = call->rows;
    rows->row.size = 0;
    for (uint32_t c = 0; c < rows->columns->field_count; c++) {
        const struct field *field = &rows->columns->fields[c];
        struct value value;
        if (error_is_set(&call->error) ||
            !value_from_plugin(call, field->name, field->type, columns[c], &value))
            return;
        field_append(&rows->row, type_layout(field->type), value);
    }
    field_append(&rows->all, LAYOUT_BYTES, (struct value){.bytes = bytes_slice(&rows->row)});
    if (rows->all.size > ROWS_LIMIT_BYTES)
        weir_fail(call, "the rows of one call take over 32 MB; spread them over several calls");
}

bool table_call(struct weir_call *call, const struct plugin *plugin,
                const struct weir_value *arguments, struct value *value)
{
    struct table_rows rows = {plugin->result};
    call->rows = &rows;
    plugin->function.table(call, arguments);
    call->rows = NULL;
    bool ok = !error_is_set(&call->error);
    if (ok)
        *value = (struct value){.bytes = arena_copy_slice(call->scratch, bytes_slice(&rows.all))};
    bytes_free(&rows.all);
    bytes_free(&rows.row);
    return ok;
}
