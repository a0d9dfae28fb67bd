#include "checkpoint/task/early_end.h"

#include "checkpoint/task/assembly.h"

void graph_spread_spent(struct arena *scratch, const struct graph *graph, bool *is_spent)
{
    bool *feeds_spent = ARENA_NEW(scratch, bool, graph->node_count);
    bool *feeds_live = ARENA_NEW(scratch, bool, graph->node_count);
    for (uint32_t n = graph->node_count; n-- > 0;) {
        const struct node *node = graph->nodes[n];
        is_spent[n] |= feeds_spent[n] && !feeds_live[n];
        for (uint32_t i = 0; i < node->input_count; i++) {
            if (node->inputs[i].port == PORT_MAIN)
                (is_spent[n] ? feeds_spent : feeds_live)[node->inputs[i].from->index] = true;
        }
    }
}

/* Its own store comes first, so of two nodes that end at once, one at least sees the other. */
void operator_end_early(struct op *op)
{
    assert(op->node->ends_early);
    const struct run *run = CONTAINER_OF(op->stage, struct stage_run, stage)->run;
    const struct assembly *assembly = CONTAINER_OF(run, struct assembly, run);
    const struct graph *graph = assembly->config.graph;
    if (atomic_exchange(&op->stage->is_spent, true))
        return;
    bool *is_spent = ARENA_NEW(op->scratch, bool, graph->node_count);
    for (uint32_t n = 0; n < graph->node_count; n++)
        is_spent[n] = stage_is_spent(&assembly->stages[n].stage);
    graph_spread_spent(op->scratch, graph, is_spent);
    for (uint32_t n = graph->node_count; n-- > 0;) {
        if (is_spent[n])
            atomic_store(&assembly->stages[n].stage.is_spent, true);
    }
}
