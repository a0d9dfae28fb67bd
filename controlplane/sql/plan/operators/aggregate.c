/* GROUP BY, unless it has a window that closes. */
#include "controlplane/sql/plan/operators/operators.h"
#include "operators/relational/aggregate/functions.h"

bool aggregates_ignore_repeats(const struct step *step)
{
    for (uint32_t i = 0; i < step->aggregates.count; i++) {
        const struct aggregate_call *call = &step->aggregates.calls[i];
        if (!call->distinct && !IS_ANY(call->name, "MIN", "MAX", "FIRST_VALUE", "LAST_VALUE"))
            return false;
    }
    return true;
}

/* A DOUBLE in its place would retract other digits than have gone out. */
static const char *add_premises(struct arena *arena, const struct step *step, const char *text)
{
    for (uint32_t i = 0; i < step->aggregates.count; i++) {
        const struct aggregate_call *call = &step->aggregates.calls[i];
        enum fold fold = aggregate_find(call->name)->fold;
        if (call->type->kind == TYPE_FLOAT && (fold <= FOLD_AVG || fold == FOLD_VARIANCE))
            text = text_join(arena, text, "; ", text_join(arena, call->name, " ", "gives a FLOAT"));
    }
    return text;
}

const char *aggregates_get_retractions(const struct step *step)
{
    return step->inputs[0].from->updater ? "it would get the updates and deletes of rows" : NULL;
}

static void specify(struct planner *planner, const struct step *step)
{
    const struct step_input *input = &step->inputs[0];
    step->node->spec = PLAN_NEW(
        planner, group_aggregate_spec, .input = input->from->schema, .key = input->key,
        .aggregates = step->aggregates, .input_retracts = input->from->updater != NULL,
        .is_mini_batch = settings_boolean(planner->settings, "table.exec.mini-batch.enabled"),
        .omits_old_rows = !step->old_rows_are_read, .ttl_ms = input->ttl_ms,
        .closing = step_closing(planner, step));
}

static const struct step_class GROUP_AGGREGATE_STEP = {
    .name = "GroupAggregate",
    .runs = &GROUP_AGGREGATE_OPERATOR,
    .specify = specify,
    .passes = PASSES_KEY,
    .prune = prune_aggregate,
    .retracts_from_state = true,
    .strays = STRAYS_CORRUPT,
    .insert_only_advice = "group by the window_start and window_end of a window",
    .closing_zone = closing_zone_of_key,
    .replay_effect = "counts a replayed row twice",
    .escapes_replay_effect = aggregates_ignore_repeats,
    .add_premises = add_premises,
    .why_none_added = aggregates_get_retractions,
};

/* The rows, each with a last column that is TRUE, and one more row that is all NULL. */
static struct relation *with_blank_row(struct arena *arena, struct relation *rows)
{
    uint32_t width = rows->schema->field_count;
    const struct expr **outputs = expr_columns(arena, rows->schema, 1);
    outputs[width] = expr_integer(arena, TYPE_BOOLEAN, true);
    const struct expr **nulls = ARENA_NEW(arena, const struct expr *, width + 1);
    struct field *fields = ARENA_NEW(arena, struct field, width + 1);
    for (uint32_t i = 0; i <= width; i++) {
        fields[i] = (struct field){i < width ? rows->schema->fields[i].name : "is_row",
                                   type_with_not_null(arena, outputs[i]->type, false)};
        nulls[i] = expr_literal(arena, fields[i].type, VALUE_NULL);
    }
    const struct type *schema = type_row(arena, fields, width + 1);

    struct relation blank = {&VALUES_RELATION, schema, rows->span,
                             .values = {.row_count = 1, .cells = nulls}};
    return relation_over(arena, (struct relation){&UNION_RELATION, schema, rows->span},
                         relation_project(arena, rows, schema, outputs),
                         relation_over(arena, blank, NULL, NULL));
}

/* An equal aggregate that gives a row even over none. The blank row makes the group, and passes no
 * call's filter. */
static const struct relation *over_blank_row(struct arena *arena, const struct relation *aggregate)
{
    struct relation pattern = *aggregate, *rows = with_blank_row(arena, aggregate->inputs[0]);
    struct aggregate_list list = aggregate->calls;
    struct aggregate_call *calls = arena_copy(arena, list.calls, list.count * sizeof *calls);
    for (uint32_t i = 0; i < list.count; i++) {
        if (calls[i].filter == NO_COLUMN)
            calls[i].filter = rows->schema->field_count - 1;
    }
    pattern.calls.calls = calls;
    return relation_over(arena, pattern, rows, NULL);
}

static struct step *lower_aggregate(struct planner *planner, const struct relation *relation)
{
    if (planner->is_batch && !relation->key.count)
        relation = over_blank_row(planner->arena, relation);
    struct step *from = lower(planner, relation->inputs[0]);
    struct step *step = lower_window_aggregate(planner, relation, from);
    if (step)
        return step;
    step = step_new(planner, &GROUP_AGGREGATE_STEP, relation->schema);
    struct step_input *input = step_add_input(planner, step, from);
    step_key_input(input, relation->key);
    if (relation->aggregate.ttl_ms >= 0)
        input->ttl_ms = relation->aggregate.ttl_ms;
    step->aggregates = relation->calls;
    step_name_results(planner, step, NULL);
    if (step->aggregates.count)
        step->updater = step;
    step->is_unique = true;
    step->unique_key = columns_first(planner->arena, relation->key.count);
    return step;
}

const struct relation_class AGGREGATE_RELATION = {lower_aggregate};
