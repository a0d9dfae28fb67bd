/* Filters and projections. A calc does both. */
#include "controlplane/sql/plan/operators/operators.h"
#include "operators/plugin/plugin.h"

/* Of a name that is made from an expression. */
#define NAME_BYTES_MAX 48

static bool reads_watermark(const struct expr *expr)
{
    return expr_has_call(expr, "CURRENT_WATERMARK");
}

bool calc_reads_watermark(const struct step *calc)
{
    return step_has_expr(calc, reads_watermark);
}

bool calc_is_paced(const struct step *calc)
{
    return step_has_expr(calc, plugin_gives_rows_in);
}

static bool is_volatile(const struct expr *expr)
{
    return !expr_is_deterministic(expr);
}

bool calc_is_idle(const struct step *step)
{
    if (step->class != &CALC_STEP || step->condition ||
        step_width(step) != step_width(step->inputs[0].from))
        return false;
    for (uint32_t i = 0; i < step_width(step); i++) {
        if (step->outputs[i]->kind != EXPR_COLUMN || step->outputs[i]->column != i)
            return false;
    }
    return true;
}

static void count_uses(const struct expr *expr, uint32_t *uses)
{
    if (expr->kind == EXPR_COLUMN)
        uses[expr->column]++;
    for (uint32_t i = 0; i < expr->arg_count; i++)
        count_uses(expr->args[i], uses);
}

static bool is_free(const struct expr *expr)
{
    return expr->kind != EXPR_CALL || (expr_is_call(expr, "FIELD") && is_free(expr->args[0]));
}

/* Not if a value would be computed twice: that costs time, and a random one would differ. Nor
 * if a paced calc might then have to remember. */
static bool can_merge(struct arena *arena, const struct step *calc, const struct step *below)
{
    if (calc_is_paced(calc) && step_has_expr(below, is_volatile))
        return false;
    uint32_t *uses = ARENA_NEW(arena, uint32_t, step_width(below));
    for (uint32_t i = 0; i <= step_width(calc); i++) {
        const struct expr *expr = i < step_width(calc) ? calc->outputs[i] : calc->condition;
        if (!expr)
            continue;
        if (!expr_fits(expr, below->outputs))
            return false;
        count_uses(expr, uses);
    }
    for (uint32_t i = 0; i < step_width(below); i++) {
        if (uses[i] > 1 && !is_free(below->outputs[i]))
            return false;
    }
    return true;
}

static void merge(struct arena *arena, struct step *calc, const struct step *below)
{
    struct expr_list terms = {0};
    conjuncts_add(arena, &terms, below->condition);
    if (calc->condition)
        conjuncts_add(arena, &terms, expr_substitute(arena, calc->condition, below->outputs));
    const struct expr **outputs = ARENA_NEW(arena, const struct expr *, step_width(calc));
    for (uint32_t i = 0; i < step_width(calc); i++)
        outputs[i] = expr_substitute(arena, calc->outputs[i], below->outputs);
    calc->condition = conjuncts_join(arena, terms);
    calc->outputs = outputs;
    calc->inputs[0].from = below->inputs[0].from;
}

static void derive_traits(struct step *calc, const struct step *from)
{
    for (uint32_t i = 0; i < step_width(calc); i++) {
        const struct expr *output = calc->outputs[i];
        if (expr_is_call(output, "CAST") && type_equal(output->type, output->args[0]->type))
            output = output->args[0];
        if (output->kind == EXPR_COLUMN)
            calc->traits[i] = from->traits[output->column];
        else if (expr_is_call(output, "PROCTIME"))
            calc->traits[i].time = ATTRIBUTE_PROCESSING_TIME;
    }
}

static bool reads_only(const struct expr *expr, struct column_list columns)
{
    for (uint32_t i = 0; i < expr->arg_count; i++) {
        if (!reads_only(expr->args[i], columns))
            return false;
    }
    return expr->kind != EXPR_COLUMN || column_list_find(columns, expr->column) != NO_COLUMN;
}

static uint32_t find_output(const struct step *calc, uint32_t column)
{
    for (uint32_t i = 0; i < step_width(calc); i++) {
        const struct expr *output = expr_unwidened(calc->outputs[i]);
        if (output->kind == EXPR_COLUMN && output->column == column)
            return i;
    }
    return NO_COLUMN;
}

static void derive_unique_key(struct arena *arena, struct step *calc, const struct step *from)
{
    /* A filter on other columns may pass a -U and drop its +U. */
    if (!from->is_unique ||
        (from->updater && calc->condition && !reads_only(calc->condition, from->unique_key)))
        return;
    for (uint32_t i = 0; i < from->unique_key.count; i++) {
        uint32_t column = find_output(calc, from->unique_key.indexes[i]);
        if (column == NO_COLUMN)
            return;
        columns_add(arena, &calc->unique_key, column);
    }
    calc->is_unique = true;
}

struct step *step_calc(struct planner *planner, struct step *from, const struct expr *filter,
                       const struct expr *const *outputs, uint32_t count, const struct type *names)
{
    if (calc_blocks(filter, outputs, count))
        return step_blocking_calc(planner, from, filter, outputs, count, names);
    struct arena *arena = planner->arena;
    struct field *fields = ARENA_NEW(arena, struct field, count);
    const char **inputs = schema_names(arena, from->schema);
    for (uint32_t i = 0; i < count; i++) {
        fields[i].type = outputs[i]->type;
        if (names && i < names->field_count && field_is_named(&names->fields[i]))
            fields[i].name = names->fields[i].name;
        else
            fields[i].name = text_clip(arena, expr_sql(arena, outputs[i], inputs), NAME_BYTES_MAX);
    }
    struct step *calc = step_new(planner, &CALC_STEP, type_row(arena, fields, count));
    step_add_input(planner, calc, from);
    calc->condition = filter;
    calc->outputs = outputs;
    derive_traits(calc, from);
    derive_unique_key(arena, calc, from);
    while (from->class == &CALC_STEP && !from->reader_count && can_merge(arena, calc, from)) {
        merge(arena, calc, from);
        from = calc->inputs[0].from;
    }
    return calc_is_idle(calc) ? from : calc;
}

struct step *step_filter(struct planner *planner, struct step *from, const struct expr *filter)
{
    if (!filter)
        return from;
    return step_calc(planner, from, filter, expr_columns(planner->arena, from->schema, 0),
                     step_width(from), NULL);
}

struct step *step_select(struct planner *planner, struct step *from, struct column_list columns,
                         const struct type *names)
{
    const struct expr **outputs = ARENA_NEW(planner->arena, const struct expr *, columns.count);
    for (uint32_t i = 0; i < columns.count; i++) {
        uint32_t column = columns.indexes[i];
        outputs[i] = expr_column(planner->arena, column, step_type(from, column));
    }
    return step_calc(planner, from, NULL, outputs, columns.count, names);
}

struct step *step_compute(struct planner *planner, struct step *from, struct expr_list values,
                          const struct type *names, struct column_list *places)
{
    const struct expr **outputs = expr_columns(planner->arena, from->schema, values.count);
    uint32_t width = step_width(from);
    for (uint32_t i = 0; i < values.count; i++) {
        bool is_column = values.items[i]->kind == EXPR_COLUMN;
        columns_add(planner->arena, places, is_column ? values.items[i]->column : width);
        if (!is_column)
            outputs[width++] = values.items[i];
    }
    return step_calc(planner, from, NULL, outputs, width, names);
}

static struct step *prune(struct planner *planner, struct step *calc, const bool *wanted)
{
    struct arena *arena = planner->arena;
    struct step *from = calc->inputs[0].from;

    compute_before_unnest(planner, calc, wanted);
    bool *read = ARENA_NEW(arena, bool, step_width(from));
    step_mark_reads(calc, wanted, read);
    const uint32_t *places = places_of(arena, read, step_width(from));
    const struct expr **outputs = ARENA_NEW(arena, const struct expr *, step_width(calc));
    uint32_t count = 0;
    for (uint32_t i = 0; i < step_width(calc); i++) {
        if (wanted[i])
            outputs[count++] = expr_remap(arena, calc->outputs[i], places);
    }
    return step_calc(planner, prune_columns(planner, from, read),
                     expr_remap(arena, calc->condition, places), outputs, count,
                     schema_keep(arena, calc->schema, wanted));
}

/* Whether a retraction comes in the routing group of its row, and not in that of another split. */
static bool keeps_groups(const struct step *step)
{
    if (!step->updater || (step->input_count && step->inputs[0].keyed))
        return true;
    for (uint32_t i = 0; i < step->input_count; i++) {
        if (!keeps_groups(step->inputs[i].from))
            return false;
    }
    return step->input_count > 0;
}

/* The calc is given just the columns that it reads, by a calc of their own that a source may take
 * over. So no other reader of its input changes what it stores. */
static void make_remember(struct planner *planner, struct step *calc)
{
    struct arena *arena = planner->arena;
    struct step *from = calc->inputs[0].from, *select = step_new(planner, &CALC_STEP, from->schema);
    step_add_input(planner, select, from);
    bool *read = ARENA_NEW(arena, bool, step_width(from));
    step_mark_reads(calc, NULL, read);
    step_remap(arena, calc, step_give_columns(arena, select, from->schema, read));
    calc->inputs[0].from = select;
    calc->remembers = true;
    if (!keeps_groups(from) && planner_rewrites(planner))
        step_key_input(&calc->inputs[0], columns_first(arena, step_width(select)));
}

static void protect(struct planner *planner, struct step *calc, struct demand demand)
{
    const struct expr *call = find_volatile(calc->condition);
    for (uint32_t i = 0; !call && i < step_width(calc); i++)
        call = demand.exact[i] ? find_volatile(calc->outputs[i]) : NULL;
    if (call && calc->updater && demand.of_versions)
        refuse_volatile(planner, call, "the key or a filter of a versioned table", calc->updater,
                        "use it after the temporal join");
    if (call && calc->updater && calc_is_paced(calc))
        refuse_volatile(planner, call, "a table function's arguments", calc->updater,
                        "compute it in a subquery");
    if (call && calc->updater && !calc->remembers)
        make_remember(planner, calc);
    struct demand own =
        demand_of(planner->arena, calc->inputs[0].from, (struct column_list){0}, calc->remembers);
    own.of_versions = demand.of_versions;
    own.of_state = demand.of_state || calc->remembers;
    step_mark_reads(calc, demand.exact, own.exact);
    protect_retractions(planner, calc->inputs[0].from, own);
}

static const struct zone *closing_zone(const struct step *calc, uint32_t column)
{
    const struct expr *output = calc->outputs[column];
    return output->kind == EXPR_COLUMN ? closing_zone_of_input(calc, output->column) : NULL;
}

/* Only how the results are held, so that an expression can be mended. */
static const char *stored_memory(struct arena *arena, const struct step *calc,
                                 const char *const *names UNUSED)
{
    if (!calc->remembers)
        return "";
    return text_join(arena, "remembers", " ", type_representation(arena, calc->schema));
}

static void specify(struct planner *planner, const struct step *step)
{
    struct arena *arena = planner->arena;
    struct node *node = step->node;
    struct calc_spec calc = step_calc_spec(planner, step, step->inputs[0].from->schema);
    if (!step->remembers) {
        node->class = calc_is_paced(step)          ? &PACED_CALC_OPERATOR
                      : calc_reads_watermark(step) ? &WATERMARK_CALC_OPERATOR
                                                   : &CALC_OPERATOR;
        node->spec = arena_copy(arena, &calc, sizeof calc);
        return;
    }
    const struct field own[] = {{"group", type_of(TYPE_INT)}, {"passed", type_of(TYPE_BOOLEAN)}};
    const struct type *memory = schema_join(arena, type_row(arena, own, 1), calc.input);
    memory = schema_join(arena, schema_extend(arena, memory, &own[1], 1), step->schema);
    node->class = &REMEMBERING_CALC_OPERATOR;
    node->spec = PLAN_NEW(planner, remembering_calc_spec, calc, memory, step->inputs[0].ttl_ms);
}

const struct step_class CALC_STEP = {
    .name = "Calc",
    .specify = specify,
    .prune = prune,
    .relays = true,
    .protect = protect,
    .closing_zone = closing_zone,
    .leaves_no_trace = true,
    .parameters = stored_memory,
};

static void check_watermark_calls(struct planner *planner, const struct step *from,
                                  const struct expr *expr, struct span span)
{
    for (uint32_t i = 0; i < expr->arg_count; i++)
        check_watermark_calls(planner, from, expr->args[i], span);
    if (!expr_is_call(expr, "CURRENT_WATERMARK"))
        return;
    const struct expr *time = expr->args[0];
    if (time->kind != EXPR_COLUMN || from->traits[time->column].time != ATTRIBUTE_EVENT_TIME)
        planner_fail_at(
            planner, span,
            "CURRENT_WATERMARK takes a column of event time, as WATERMARK FOR declares");
}

static struct step *lower_filter(struct planner *planner, const struct relation *relation)
{
    if (relation->inputs[0]->class == &OVER_RELATION)
        return lower_over(planner, relation->inputs[0], relation->filter.condition);
    struct step *from = lower(planner, relation->inputs[0]);
    check_watermark_calls(planner, from, relation->filter.condition, relation->span);
    return step_filter(planner, from, relation->filter.condition);
}

static struct relation *push_filter(struct planner *planner, const struct relation *filter,
                                    struct expr_list terms)
{
    struct expr_list all = {0};
    conjuncts_add(planner->arena, &all, filter->filter.condition);
    conjuncts_add_all(planner->arena, &all, terms);
    return push_filters(planner, filter->inputs[0], all);
}

const struct relation_class FILTER_RELATION = {lower_filter, .push_filters = push_filter};

static struct step *lower_project(struct planner *planner, const struct relation *relation)
{
    struct step *from = lower(planner, relation->inputs[0]);
    for (uint32_t i = 0; i < relation->schema->field_count; i++)
        check_watermark_calls(planner, from, relation->project.outputs[i], relation->span);
    return step_calc(planner, from, NULL, relation->project.outputs, relation->schema->field_count,
                     relation->schema);
}

static const struct expr *term_below(struct arena *arena, const struct relation *project,
                                     const struct expr *term)
{
    const struct expr *const *outputs = project->project.outputs;
    return expr_fits(term, outputs) ? expr_substitute(arena, term, outputs) : NULL;
}

const struct relation_class PROJECT_RELATION = {lower_project, term_below};
