#include "controlplane/query/held_table.h"

#include "controlplane/sql/exprs.h"
#include "dataplane/clock.h"

const struct plan_endpoint *held_table_sink(const struct plan *plan, const char *name,
                                            struct error *error)
{
    for (uint32_t i = 0; i < plan->endpoint_count; i++) {
        if (plan->endpoints[i].is_sink && strcmp(plan->endpoints[i].table->name, name) == 0)
            return &plan->endpoints[i];
    }
    error_set(error, "the job writes no table '%.200s'; it writes", name);
    for (uint32_t i = 0, listed = 0; i < plan->endpoint_count; i++) {
        if (plan->endpoints[i].is_sink)
            error_append(error, "%s '%s'", listed++ ? "," : "", plan->endpoints[i].table->name);
    }
    return NULL;
}

static bool is_repeatable(const struct node *node)
{
    const struct calc_spec *calc = node->spec;
    bool is =
        node->class == &CALC_OPERATOR && (!calc->filter || expr_is_deterministic(calc->filter));
    for (uint32_t c = 0; is && c < calc->output_count; c++)
        is = expr_is_deterministic(calc->outputs[c]);
    return is;
}

static const char *why_not_held(const struct node *node)
{
    if (node->class == &UNION_OPERATOR)
        return "merges several queries; give each a table of its own";
    if (node->relays)
        return "reads a clock, a watermark or a random number, and so cannot compute them again; "
               "query a table without that";
    if (node->class == &DEDUPLICATE_OPERATOR)
        return "passes each key's first row on, and keeps only the key; keep the last row, or use "
               "GROUP BY with FIRST_VALUE";
    return "does not keep the rows that it gives; only a GROUP BY without a window, a Top-N, a "
           "deduplication or a changelog table with a primary key does";
}

static uint32_t shown_column(const struct held_table *table, uint32_t held)
{
    for (uint32_t shown = 0; shown < table->sink->written->field_count; shown++) {
        uint32_t column = shown;
        for (uint32_t i = 0; i < table->calc_count && column != NO_COLUMN; i++) {
            const struct expr *output = expr_unwidened(table->calcs[i]->outputs[column]);
            column = output->kind == EXPR_COLUMN ? output->column : NO_COLUMN;
        }
        if (column == held)
            return shown;
    }
    return NO_COLUMN;
}

bool held_table_find(struct arena *arena, const struct plan_endpoint *sink,
                     struct held_table *table, struct error *error)
{
    *table = (struct held_table){sink};
    const struct node *node = sink->node->inputs[0].from;
    for (; is_repeatable(node) && node->inputs[0].port == PORT_MAIN; node = node->inputs[0].from)
        *ARENA_APPEND(arena, table->calcs, table->calc_count) = node->spec;
    if (!node->holds_rows)
        return error_set(error,
                         "no state holds the rows of table '%s': they come from %s, which %s",
                         sink->table->name, node->name, why_not_held(node));
    table->holder = node;
    table->key = ARENA_NEW(arena, uint32_t, node->held_key.count);
    for (uint32_t k = 0; k < node->held_key.count; k++) {
        table->key[k] = shown_column(table, node->held_key.indexes[k]);
        if (sink->node->takes_upserts && !node->retracts &&
            column_list_find(sink->table->primary_key, table->key[k]) == NO_COLUMN)
            return error_set(
                error,
                "no state holds the rows of table '%s': those of %s replace each other "
                "there; give it that operator's key as its primary key",
                sink->table->name, node->name);
    }
    return true;
}

bool held_table_has_key(const struct held_table *table)
{
    struct column_list key = {table->holder->held_key.count, table->key};
    return column_list_find(key, NO_COLUMN) == NO_COLUMN;
}

static const struct batch *keep_unfailed(struct eval *eval, const struct batch *batch,
                                         uint16_t *rows, uint32_t count)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (!eval->failures || !eval->failures[rows[i]])
            rows[kept++] = rows[i];
    }
    if (eval->failures)
        memset(eval->failures, 0, batch->rows * sizeof *eval->failures);
    return kept == batch->rows ? batch : batch_gather(eval->scratch, batch, rows, kept);
}

static uint32_t list_all(uint16_t *rows, uint32_t count)
{
    for (uint32_t row = 0; row < count; row++)
        rows[row] = (uint16_t)row;
    return count;
}

/* Unlike calc_apply, this leaves no trace in the job: no count, no dead letter and no failure. A
 * row that would fail the job, as after an edit, fails the query. */
static const struct batch *apply(const struct calc_spec *calc, struct eval *eval,
                                 const struct batch *batch)
{
    eval->failures = calc->bad_rows == BAD_ROWS_FAIL
                         ? NULL
                         : ARENA_NEW(eval->scratch, const char *, batch->rows);
    uint16_t rows[BATCH_ROWS];
    uint32_t count = list_all(rows, batch->rows);
    if (calc->filter && !expr_select(calc->filter, eval, batch, rows, &count))
        return NULL;
    batch = keep_unfailed(eval, batch, rows, count);
    struct batch *output = batch_like(eval->scratch, batch, calc->output_count);
    for (uint32_t c = 0; c < calc->output_count; c++) {
        if (!expr_eval(calc->outputs[c], eval, batch, &output->columns[c]))
            return NULL;
    }
    return keep_unfailed(eval, output, rows, list_all(rows, output->rows));
}

const struct batch *held_table_rows(const struct held_table *table, struct arena *arena,
                                    const struct batch *held, struct error *error)
{
    struct eval eval = {arena, error, clock_wall_ms()};
    for (uint32_t i = table->calc_count; held && i-- > 0;)
        held = apply(table->calcs[i], &eval, held);
    if (!held)
        return NULL;
    const struct table_definition *sink = table->sink->table;
    eval.failures = ARENA_NEW(arena, const char *, held->rows);
    for (uint32_t c = 0; c < sink->physical->field_count; c++) {
        if (!sink->physical->fields[c].type->not_null &&
            column_list_find(sink->primary_key, c) == NO_COLUMN)
            continue;
        for (uint32_t row = 0; row < held->rows; row++) {
            if (!held->columns[c].nulls[row])
                continue;
            eval.failures[row] = "dropped by the sink";
            if (!table->sink->drops_nulls) {
                error_set(error, "a row has NULL in '%s', which table '%s' does not take",
                          sink->physical->fields[c].name, sink->name);
                return NULL;
            }
        }
    }
    uint16_t rows[BATCH_ROWS];
    return keep_unfailed(&eval, held, rows, list_all(rows, held->rows));
}
