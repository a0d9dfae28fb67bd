/* UNION ALL. It also gathers the statements that write one table, and the dead letters. */
#include "controlplane/sql/plan/operators/operators.h"

static struct step *prune(struct planner *planner, struct step *step, const bool *wanted)
{
    for (uint32_t i = 0; i < step->input_count; i++)
        step->inputs[i].from = prune_columns(planner, step->inputs[i].from, wanted);
    return prune_outputs(planner, step, wanted, wanted);
}

static void protect(struct planner *planner, struct step *step, struct demand demand)
{
    for (uint32_t i = 0; i < step->input_count; i++)
        protect_retractions(planner, step->inputs[i].from, demand);
}

static const struct zone *closing_zone(const struct step *step, uint32_t column)
{
    const struct zone *zone = step_closing_zone(step->inputs[0].from, column);
    for (uint32_t i = 1; zone && i < step->input_count; i++)
        zone = step_closing_zone(step->inputs[i].from, column) == zone ? zone : NULL;
    return zone;
}

const struct step_class UNION_STEP = {
    .name = "Union",
    .runs = &UNION_OPERATOR,
    .prune = prune,
    .relays = true,
    .protect = protect,
    .closing_zone = closing_zone,
    .leaves_no_trace = true,
};

static bool same_window(const struct window *a, const struct window *b)
{
    return a->kind == b->kind && a->size_ms == b->size_ms && a->step_ms == b->step_ms &&
           a->offset_ms == b->offset_ms && a->zone == b->zone &&
           (a->time_column == NO_COLUMN) == (b->time_column == NO_COLUMN);
}

static void keep_common_trait(struct column_trait *trait, const struct column_trait *other)
{
    if (trait->time != other->time)
        trait->time = ATTRIBUTE_NONE;
    if (trait->part && (trait->part != other->part || !same_window(trait->window, other->window)))
        trait->part = PART_NONE;
}

static void add_branches(struct planner *planner, struct step *step,
                         const struct relation *relation)
{
    if (relation->class == &UNION_RELATION) {
        for (uint32_t i = 0; i < relation->input_count; i++)
            add_branches(planner, step, relation->inputs[i]);
        return;
    }
    struct step *branch = lower(planner, relation);
    for (uint32_t i = 0; i < step_width(step); i++) {
        if (step->input_count)
            keep_common_trait(&step->traits[i], &branch->traits[i]);
        else
            step->traits[i] = branch->traits[i];
    }
    step_add_input(planner, step, branch);
}

static struct step *lower_union(struct planner *planner, const struct relation *relation)
{
    struct step *step = step_new(planner, &UNION_STEP, relation->schema);
    add_branches(planner, step, relation);
    return step;
}

static const struct expr *term_below(struct arena *arena UNUSED,
                                     const struct relation *relation UNUSED,
                                     const struct expr *term)
{
    return term;
}

const struct relation_class UNION_RELATION = {lower_union, term_below};
