#include "operators/connectors/console/result_rows.h"

#include "dataplane/row.h"
#include "operators/expression/value.h"

struct result_reader result_reader_new(struct arena *arena, const struct result_spec *spec)
{
    uint32_t count = spec->row->field_count;
    return (struct result_reader){
        spec, {ARENA_NEW(arena, struct value, count), ARENA_NEW(arena, struct value, count)}};
}

struct final_row result_take_row(struct slice records, size_t *at)
{
    struct final_row row;
    memcpy(&row.frame, records.data + *at, sizeof row.frame);
    row.bytes = (struct slice){records.data + *at + sizeof row.frame, row.frame.size_bytes};
    *at += sizeof row.frame + row.bytes.size;
    return row;
}

static const struct value *values_of(const struct result_reader *reader,
                                     const struct final_row *row, int side)
{
    const struct type *type = reader->spec->row;
    const char *in = row->bytes.data;
    for (uint32_t c = 0; c < type->field_count; c++)
        in = field_read(in, type_layout(type->fields[c].type), &reader->values[side][c]);
    return reader->values[side];
}

static int compare_by_key(const struct result_reader *reader, struct sort_key key)
{
    struct value a = reader->values[0][key.column], b = reader->values[1][key.column];
    if (a.null || b.null)
        return key.nulls_first ? b.null - a.null : a.null - b.null;
    const struct type *type = reader->spec->row->fields[key.column].type;
    return key.descending ? value_compare(type, b, a) : value_compare(type, a, b);
}

/* By ORDER BY. Then rows that were only appended keep their order, and others go by their values,
 * since the order of their last updates means nothing. */
int result_compare(const struct result_reader *reader, const struct final_row *a,
                   const struct final_row *b)
{
    const struct result_spec *spec = reader->spec;
    int order = 0;
    if (spec->order.count || !spec->only_appends) {
        values_of(reader, a, 0);
        values_of(reader, b, 1);
    }
    for (uint32_t i = 0; !order && i < spec->order.count; i++)
        order = compare_by_key(reader, spec->order.keys[i]);
    for (uint32_t c = 0; !order && !spec->only_appends && c < spec->printer.grid.row->field_count;
         c++)
        order = compare_by_key(reader, (struct sort_key){c, .nulls_first = true});
    return order ? order : COMPARE(a->frame.tally.arrival, b->frame.tally.arrival);
}

const struct value *result_values(const struct result_reader *reader, const struct final_row *row)
{
    return values_of(reader, row, 0);
}
