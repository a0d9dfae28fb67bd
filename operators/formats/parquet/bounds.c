/* Judges a row group by the statistics of its chunks. */
#include <math.h>

#include "operators/expression/expr.h"
#include "operators/formats/parquet/layout.h"
#include "operators/formats/parquet/leaf.h"

/* Whether the stored values sort as the column's do. */
static bool keeps_order(const struct parquet_leaf *leaf)
{
    struct written written = leaf->node->written;
    const struct type *type = leaf->to->type;
    if (type_is_timestamp(type))
        return written.kind < WRITTEN_TEXT &&
               ((written.kind == WRITTEN_INSTANT) == (type->kind == TYPE_TIMESTAMP_LTZ) ||
                zone_is_fixed(leaf->conversion.zone));
    return written.kind <= WRITTEN_BYTES ||
           (written.kind == WRITTEN_LONG_DECIMAL && type_is_numeric(type));
}

static struct value bound_of(const struct parquet_leaf *leaf, const struct thrift *statistics,
                             int id, struct arena *scratch)
{
    const struct parquet_node *node = leaf->node;
    struct value value = {.bytes = arena_copy_slice(scratch, thrift_bytes(statistics, id))};
    if (statistics->types[id] != THRIFT_BINARY || node->physical == PHYSICAL_BOOLEAN ||
        (node->width_bytes && value.bytes.size != node->width_bytes))
        return VALUE_NULL;
    struct wire in = wire_of(value.bytes);
    if (node->width_bytes)
        plain_read(node, &in, value.words, 1);
    bool is_nan = node->written.kind == WRITTEN_FLOATING && isnan(value.f64);
    return !is_nan && convert(&leaf->conversion, &value, scratch) ? value : VALUE_NULL;
}

static void find_bounds(const struct parquet_leaf *leaf, const struct thrift *meta, bool has_orders,
                        struct value *bounds, struct arena *scratch)
{
    struct thrift statistics = thrift_struct(meta, META_STATISTICS);
    int64_t null_count = thrift_number(&statistics, STATISTICS_NULLS);
    if (thrift_has(&statistics, STATISTICS_NULLS) && null_count >= 0) {
        bounds[BOUND_HAS_NULL] = (struct value){.i64 = null_count > 0};
        bounds[BOUND_HAS_VALUE] =
            (struct value){.i64 = null_count != thrift_number(meta, META_VALUES)};
    }
    /* The older bounds were compared as signed, whatever they held. */
    struct written written = leaf->node->written;
    bool is_new = has_orders && thrift_has(&statistics, STATISTICS_LEAST);
    if (!keeps_order(leaf) ||
        (!is_new && (written.kind == WRITTEN_UNSIGNED || written_layout(written) == LAYOUT_BYTES)))
        return;
    struct value least =
        bound_of(leaf, &statistics, is_new ? STATISTICS_LEAST : STATISTICS_OLD_LEAST, scratch);
    struct value most =
        bound_of(leaf, &statistics, is_new ? STATISTICS_MOST : STATISTICS_OLD_MOST, scratch);
    /* A writer that has put NaN into one bound may have left values out of the other. */
    if (!least.null && !most.null) {
        bounds[BOUND_LEAST] = least;
        bounds[BOUND_MOST] = most;
    }
}

bool parquet_may_match(const struct parquet_plan *plan, const struct parquet_layout *layout,
                       const struct thrift *metas, bool has_orders, struct arena *scratch)
{
    const struct format_request *request = &plan->common.request;
    if (!request->range_filter)
        return true;
    struct batch *batch = batch_new(scratch, (struct shape){0}, 1);
    batch_add_row(batch, ROW_INSERT, 0, 0);
    batch->columns = ARENA_NEW(scratch, struct column, (size_t)BOUND_COUNT * request->path_count);
    for (uint32_t c = 0; c < request->path_count; c++) {
        const struct parquet_step *step = &layout->columns[c];
        struct value bounds[BOUND_COUNT] = {VALUE_NULL, VALUE_NULL, VALUE_NULL, VALUE_NULL};
        if (step->node && step->node->kind == NODE_LEAF && !step->node->is_void)
            find_bounds(&layout->leaves[step->first_leaf], &metas[step->first_leaf], has_orders,
                        bounds, scratch);
        enum layout own = type_layout(field_path_type(request->schema, request->paths[c]));
        for (enum bound bound = 0; bound < BOUND_COUNT; bound++)
            batch->columns[batch->column_count++] =
                column_repeat(scratch, bound <= BOUND_MOST ? own : LAYOUT_WORD, bounds[bound], 1);
    }
    struct column verdict;
    struct eval eval = {scratch, &(struct error){0}};
    return !expr_eval(request->range_filter, &eval, batch, &verdict) || verdict.nulls[0] ||
           verdict.i64[0];
}
