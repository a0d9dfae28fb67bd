/* Keys are compared by their bits, but 0.0 equals -0.0, and NaNs come in many patterns. */
#include <math.h>

#include "controlplane/sql/plan/planner.h"

static bool has_floats(const struct type *type)
{
    for (uint32_t i = 0; type_is_nested(type) && i < type->field_count; i++) {
        if (has_floats(type->fields[i].type))
            return true;
    }
    return type_is_floating(type);
}

/* CASE WHEN x <> x THEN NaN ELSE x + 0 END */
const struct expr *float_key(struct planner *planner, const struct expr *value, bool nans_match)
{
    struct arena *arena = planner->arena;
    const struct type *type = value->type;
    if (!has_floats(type) || !planner_rewrites(planner))
        return value;
    if (type_is_nested(type))
        return LOGIC(arena, "PLAIN FLOATS", value);
    const struct expr *of_nan =
        expr_literal(arena, type, nans_match ? (struct value){.f64 = NAN} : VALUE_NULL);
    const struct expr *sum =
        LOGIC(arena, "+", value, expr_literal(arena, type, (struct value){.f64 = 0}));
    return LOGIC(arena, "CASE", LOGIC(arena, "<>", value, value), of_nan, sum);
}

const struct expr *float_key_operand(const struct expr *expr)
{
    if (expr_is_call(expr, "PLAIN FLOATS"))
        return expr->args[0];
    if (!expr_is_call(expr, "CASE") || expr->arg_count != 3 || !type_is_floating(expr->type))
        return expr;
    const struct expr *test = expr->args[0], *of_nan = expr->args[1], *sum = expr->args[2];
    bool is_key =
        expr_is_call(test, "<>") && expr_is_call(sum, "+") && of_nan->kind == EXPR_LITERAL &&
        !of_nan->literal.null && isnan(of_nan->literal.f64) && sum->args[1]->kind == EXPR_LITERAL &&
        !sum->args[1]->literal.null && sum->args[1]->literal.f64 == 0 &&
        expr_equal(test->args[0], test->args[1]) && expr_equal(test->args[0], sum->args[0]);
    return is_key ? sum->args[0] : expr;
}

void mend_float_keys(struct planner *planner, struct relation *relation)
{
    if (!relation->input_count || planner->as_written)
        return;
    const struct type *schema = relation->inputs[0]->schema;
    bool *is_key = ARENA_NEW(planner->arena, bool, schema->field_count);
    columns_mark(relation->key, is_key);
    for (uint32_t i = 0; i < relation->calls.count; i++) {
        const struct aggregate_call *call = &relation->calls.calls[i];
        if (call->distinct || strcmp(call->name, "COLLECT") == 0)
            columns_mark(call_arguments(call), is_key);
    }
    if (relation->class->mark_keys)
        relation->class->mark_keys(relation, is_key);
    const struct expr **columns = NULL;
    for (uint32_t i = 0; i < schema->field_count; i++) {
        if (!is_key[i] || !has_floats(schema->fields[i].type))
            continue;
        columns = columns ? columns : expr_columns(planner->arena, schema, 0);
        columns[i] = float_key(planner, columns[i], true);
    }
    if (columns)
        relation->inputs[0] =
            relation_project(planner->arena, relation->inputs[0], schema, columns);
}
