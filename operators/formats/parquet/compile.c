/* Lays a table's columns over a file's schema, by name. */
#include "operators/formats/parquet/layout.h"

struct compiler {
    struct arena *arena;
    const struct parquet_plan *plan;
    struct parquet_layout *layout;
};

static bool compile(struct compiler *self, const struct parquet_node *node,
                    const struct selection *to, struct parquet_step *step, struct error *error);

static bool compile_row(struct compiler *self, struct parquet_step *step, struct error *error)
{
    const struct parquet_node *node = step->node;
    const struct selection *row = step->to;
    const char **names = ARENA_NEW(self->arena, const char *, node->count);
    for (uint32_t i = 0; i < node->count; i++)
        names[i] = node->children[i].name;
    uint32_t *places = selection_match(self->arena, row, names, node->count, error);
    if (!places || !selection_check_missing(row, places, names, node->count,
                                            &self->plan->common.rules.notes, error))
        return false;
    for (uint32_t i = 0; i < row->type->field_count; i++) {
        const struct selection *field = &row->fields[i];
        if (places[i] != NO_FIELD && field->role != SELECTION_SKIPPED &&
            !compile(self, &node->children[places[i]], field, &step->parts[i], error))
            return false;
    }
    return true;
}

static bool compile_leaf(struct compiler *self, const struct parquet_step *step)
{
    struct parquet_leaf leaf = {step->node, step->to};
    if (!leaf.node->is_void &&
        (!conversion_plan(&leaf.conversion, leaf.node->written, leaf.to->type, self->plan->zone) ||
         (leaf.to->is_inferred && conversion_loses_digits(&leaf.conversion))))
        return false;
    *ARENA_APPEND(self->arena, self->layout->leaves, self->layout->leaf_count) = leaf;
    return true;
}

static bool compile(struct compiler *self, const struct parquet_node *node,
                    const struct selection *to, struct parquet_step *step, struct error *error)
{
    static const enum type_kind KINDS[] = {[NODE_ROW] = TYPE_ROW, TYPE_ARRAY, TYPE_MAP};
    *step = (struct parquet_step){
        node, to, self->layout->leaf_count,
        .parts = ARENA_NEW(self->arena, struct parquet_step, to->type->field_count)};
    bool ok =
        node->kind == NODE_LEAF ? compile_leaf(self, step) : to->type->kind == KINDS[node->kind];
    if (!ok) {
        const struct type *fitting = parquet_type_of(self->arena, node);
        return selection_refuse(self->arena, to, node->name, "of another type", fitting, error);
    }
    if (node->kind == NODE_ROW)
        ok = compile_row(self, step, error);
    for (uint32_t i = 0; ok && node->kind >= NODE_LIST && i < node->count; i++)
        ok = compile(self, &node->children[i], &to->fields[i], &step->parts[i], error);
    step->end_leaf = self->layout->leaf_count;
    if (to->column != NO_COLUMN)
        self->layout->columns[to->column] = *step;
    return ok && (step->end_leaf > step->first_leaf || to->role != SELECTION_WHOLE ||
                  selection_refuse(self->arena, to, node->name, "empty", NULL, error));
}

bool parquet_compile(struct arena *arena, const struct parquet_plan *plan,
                     const struct parquet_node *root, struct parquet_layout *layout,
                     struct error *error)
{
    layout->columns = ARENA_NEW(arena, struct parquet_step, plan->common.request.path_count);
    return compile(&(struct compiler){arena, plan, layout}, root, plan->selection,
                   &(struct parquet_step){0}, error);
}
