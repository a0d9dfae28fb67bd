/* The operators that keep nothing: the calcs and UNION_OPERATOR. */
#include "operators/relational/evaluate.h"
#include "operators/relational/output.h"

/* A paced calc yields after the row that takes its output past this. */
#define PACE_BYTES (64 * 1024)

static uint32_t calc_process(struct op *op, UNUSED uint32_t input, const struct batch *batch)
{
    const struct batch *output = calc_apply(op, op->spec, batch, NULL, NULL);
    if (output && output->rows)
        operator_emit(op, output);
    return batch->rows;
}

const struct operator_class CALC_OPERATOR = {.process = calc_process};
const struct operator_class WATERMARK_CALC_OPERATOR = {.yields = true, .process = calc_process};

static uint32_t paced_calc_process(struct op *op, UNUSED uint32_t input, const struct batch *batch)
{
    struct output out = output_open(op);
    uint32_t done = 0;
    for (size_t size = 0; done < batch->rows && size < PACE_BYTES; done++) {
        uint64_t bad_rows = counter_get(&op->counters.bad_rows);
        const struct batch *row =
            calc_apply(op, op->spec, batch_slice(op->scratch, batch, done, 1), NULL, NULL);
        if (!row)
            return done;
        if (counter_get(&op->counters.bad_rows) != bad_rows)
            size = PACE_BYTES; /* it may have failed for its size */
        if (!row->rows)
            continue;
        output_add(&out, row->kinds[0], row->groups[0], row->due_ns[0]);
        output_input(&out, row, 0);
        for (const struct column *at = row->columns; at < row->columns + row->column_count; at++)
            size += at->layout == LAYOUT_BYTES && !at->nulls[0] ? at->bytes[0].size : 0;
    }
    output_flush(&out);
    return done;
}

const struct operator_class PACED_CALC_OPERATOR = {.yields = true, .process = paced_calc_process};

static uint32_t union_process(struct op *op, UNUSED uint32_t input, const struct batch *batch)
{
    operator_emit(op, batch);
    return batch->rows;
}

const struct operator_class UNION_OPERATOR = {.process = union_process};
