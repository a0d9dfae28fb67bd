/* Finishes and checks steps, and turns them into the graph's nodes. */
#include "controlplane/sql/plan/operators/operators.h"
#include "controlplane/sql/widening.h"
#include "operators/relational/evaluate.h"

void finish_steps(struct planner *planner)
{
    for (uint32_t i = 0; i < planner->step_count; i++) {
        struct step *step = planner->steps[i];
        for (uint32_t input = 0; planner->is_batch && input < step->input_count; input++)
            step->inputs[input].ttl_ms = 0;
        if (step->class->finish)
            step->class->finish(planner, step);
    }
}

/* The accumulators choose their steps by the input's types, and write results of the call's. */
static bool call_fits(struct planner *planner, const struct step *step,
                      const struct aggregate_call *call, const struct type *column)
{
    const struct type *input = step_input_schema(&step->inputs[0]);
    struct error ignored = {0};
    const struct type *result = aggregate_result_type(planner->arena, call, input, &ignored);
    return result &&
           (type_same_representation(result, call->type) || call_is_widened(step, call)) &&
           type_same_representation(column, call->type) &&
           (call->filter == NO_COLUMN || input->fields[call->filter].type->kind <= TYPE_BOOLEAN);
}

static void finish_aggregates(struct planner *planner, struct step *step)
{
    struct aggregate_list *list = &step->aggregates;
    list->wraps = settings_integer(planner->settings, "table.exec.overflow") != 0;
    for (uint32_t i = 0; i < list->count; i++) {
        if (!call_fits(planner, step, &list->calls[i],
                       step_type(step, step_first_aggregate(step) + i)))
            planner_fail_at(planner, step->statement->span,
                            "the plan gives %s a column of another type than it reads, which "
                            "is a fault in weir; please report it with this statement",
                            list->calls[i].name);
    }
}

void check_reads(struct planner *planner, const struct expr *const *exprs, size_t count,
                 const struct type *row)
{
    for (size_t i = 0; i < count; i++) {
        if (exprs[i] && !expr_check(planner->arena, exprs[i], row, planner->error))
            planner_escape(planner);
    }
}

/* A source checks its own, which read no input. */
static void check_expressions(struct planner *planner, const struct step *step)
{
    if (!step->input_count)
        return;
    const struct type *row =
        step->class->condition_reads_output ? step->schema : step_operands(planner->arena, step);
    check_reads(planner, &step->condition, 1, row);
    check_reads(planner, step->outputs, step->outputs ? step_width(step) : 0, row);
    check_not_blocking(planner, step->condition, "the condition of a join");
}

/* What a replayed row would do to a step's result, or NULL if it does no lasting harm. */
static const char *replay_effect(const struct step *step)
{
    const struct step_class *class = step->class;
    bool tracks_rows =
        (step_keeps_state(step) || step->remembers) && !class->takes_replayed_changes;
    for (uint32_t i = 0; tracks_rows && i < step->input_count; i++) {
        if (step->inputs[i].from->updater)
            return "applies a replayed insert or retraction twice";
    }
    return class->escapes_replay_effect && class->escapes_replay_effect(step)
               ? NULL
               : class->replay_effect;
}

static void note_held_rows(struct arena *arena, const struct step *step)
{
    struct node *node = step->node;
    /* A deduplication that keeps the first row forgets all of it but the key. */
    node->holds_rows =
        node->class->read_held && (step->class != &DEDUPLICATE_STEP || step->updater);
    if (!node->holds_rows)
        return;
    struct column_list key = step->inputs[0].key;
    node->held_key = step->class->passes == PASSES_KEY ? columns_first(arena, key.count) : key;
}

void build_nodes(struct planner *planner, struct step *step)
{
    struct arena *arena = planner->arena;
    struct plan *plan = planner->plan;
    if (step->node)
        return;
    struct node *node = ARENA_NEW(arena, struct node, 1);
    node->input_count = step->input_count;
    node->inputs = ARENA_NEW(arena, struct node_input, step->input_count);
    for (uint32_t i = 0; i < step->input_count; i++) {
        struct step_input *input = &step->inputs[i];
        /* Narrowing a source can leave a calc with nothing to do. */
        while (calc_is_idle(input->from))
            input->from = input->from->inputs[0].from;
        build_nodes(planner, input->from);
        node->inputs[i] =
            (struct node_input){input->from->node, input->port,
                                input->keyed ? ROUTING_KEYED : ROUTING_FORWARD, input->key};
    }
    finish_aggregates(planner, step);
    step->node = node;
    node->index = plan->graph.node_count;
    *ARENA_APPEND(arena, plan->graph.nodes, plan->graph.node_count) = node;
    node->name = explain_name(arena, step);
    node->detail = explain_detail(arena, step);
    node->class = step->class->runs;
    node->spec = step->own;
    node->is_endless = !step->bounded;
    node->retracts = step->updater != NULL;
    node->strays = step->class->strays;
    node->relays = step->class->relays;
    node->outputs[PORT_MAIN] = type_shape(arena, step->schema);
    if (planner->bad_rows == BAD_ROWS_DEAD_LETTER)
        node->outputs[PORT_REJECTS] = type_shape(arena, reject_schema());
    identity_assign(arena, step);
    const char *effect = replay_effect(step);
    if (effect)
        *ARENA_APPEND(arena, plan->hazards, plan->hazard_count) =
            (struct plan_hazard){node, effect};
    check_expressions(planner, step);
    if (step->class->specify)
        step->class->specify(planner, step);
    if (error_is_set(planner->error))
        planner_escape(planner);
    note_held_rows(arena, step);
}
