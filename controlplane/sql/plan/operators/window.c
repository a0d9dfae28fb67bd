/* Window functions, and GROUP BY with a window. Each step owns a struct window, whose time_column
 * only tells the two kinds of time apart. An aggregate whose rows come with their window attached
 * has its window_start for a `column`. */
#include "controlplane/sql/plan/operators/operators.h"

#define WINDOW_COLUMN_COUNT 3

static uint32_t first_window_column(const struct step *step)
{
    return step_width(step) - WINDOW_COLUMN_COUNT;
}

static void protect(struct planner *planner, struct step *step, struct demand demand)
{
    const struct window *window = step->own;
    const struct step *updater = step->inputs[0].from->updater;
    if (step->column == NO_COLUMN && window->time_column == NO_COLUMN && updater)
        refuse_retractions(planner, "a window by processing time goes by the clock", updater,
                           "use windows of event time, or GROUP BY a period of the clock, such as "
                           "FLOOR(PROCTIME() TO MINUTE), which keeps the period of each row");
    protect_inputs(planner, step, demand);
}

static const struct zone *closing_zone(const struct step *step, uint32_t column)
{
    const struct window *window = step->own;
    bool is_end = column == first_window_column(step) + PART_END - PART_START;
    return is_end && window->time_column == NO_COLUMN ? window->zone : NULL;
}

static const char *stored_window(struct arena *arena, const struct step *step,
                                 const char *const *names)
{
    static const char *const KINDS[] = {"TUMBLE", "HOP", "CUMULATE", "SESSION"};
    const struct window *window = step->own;
    if (step->column != NO_COLUMN)
        return arena_printf(arena, "WINDOW(%s, %s)", names[step->column], stored_time(step, names));
    const char *args = stored_time(step, names);
    if (window->kind == WINDOW_HOP || window->kind == WINDOW_CUMULATE)
        args = text_join(arena, args, ", ", stored_duration(arena, window->step_ms));
    args = text_join(arena, args, ", ", stored_duration(arena, window->size_ms));
    if (window->offset_ms)
        args = text_join(arena, args, ", offset ", stored_duration(arena, window->offset_ms));
    if (window->zone)
        args = text_join(arena, args, ", ", zone_name(window->zone));
    return arena_printf(arena, "%s(%s)", KINDS[window->kind], args);
}

static const char *stored_column(struct arena *arena UNUSED, const struct step *step,
                                 uint32_t column)
{
    static const char *const PARTS[] = {"window_start", "window_end", "window_time"};
    return PARTS[column - first_window_column(step)];
}

static struct window window_of(const struct step *step)
{
    struct window window = *(const struct window *)step->own;
    if (window.time_column != NO_COLUMN)
        window.time_column = step->inputs[0].time_column;
    return window;
}

static void specify_assign(struct planner *planner, const struct step *step)
{
    const struct step_input *input = &step->inputs[0];
    struct window window = window_of(step);
    step->node->class = window.kind == WINDOW_SESSION  ? &SESSION_ASSIGN_OPERATOR
                        : window.kind == WINDOW_TUMBLE ? &TUMBLE_ASSIGN_OPERATOR
                                                       : &WINDOW_ASSIGN_OPERATOR;
    step->node->spec =
        PLAN_NEW(planner, window_assign_spec, input->from->schema, window, input->key);
}

static const struct step_class WINDOW_ASSIGN_STEP = {
    .name = "WindowAssign",
    .specify = specify_assign,
    .protect = protect,
    .closing_zone = closing_zone,
    .parameters = stored_window,
    .own_column = stored_column,
};

static void specify_aggregate(struct planner *planner, const struct step *step)
{
    const struct step_input *input = &step->inputs[0];
    struct window window = window_of(step);
    bool attached = step->column != NO_COLUMN;
    step->node->class = window.kind == WINDOW_SESSION && !attached ? &SESSION_AGGREGATE_OPERATOR
                                                                   : &WINDOW_AGGREGATE_OPERATOR;
    step->node->spec =
        PLAN_NEW(planner, window_aggregate_spec, .input = input->from->schema, .key = input->key,
                 .aggregates = step->aggregates, .window = window,
                 .input_retracts = input->from->updater != NULL, .attached = attached,
                 .start_column = step->column, .end_column = input->time_column);
}

static const struct step_class WINDOW_AGGREGATE_STEP = {
    .name = "WindowAggregate",
    .specify = specify_aggregate,
    .passes = PASSES_KEY,
    .prune = prune_aggregate,
    .retracts_from_state = true,
    .strays = STRAYS_CORRUPT,
    .protect = protect,
    .closing_zone = closing_zone,
    .replay_effect = "counts a replayed row twice",
    .escapes_replay_effect = aggregates_ignore_repeats,
    .why_none_added = aggregates_get_retractions,
    .parameters = stored_window,
    .own_column = stored_column,
};

static void mark_window_columns(struct step *step, const struct window *window)
{
    struct column_trait *traits = &step->traits[first_window_column(step)];
    bool by_clock = window->time_column == NO_COLUMN;
    traits[0] = (struct column_trait){ATTRIBUTE_NONE, PART_START, window};
    traits[1] = (struct column_trait){ATTRIBUTE_NONE, PART_END, window};
    traits[2] = (struct column_trait){by_clock ? ATTRIBUTE_PROCESSING_TIME : ATTRIBUTE_EVENT_TIME,
                                      PART_TIME, window};
}

static struct step *lower_window(struct planner *planner, const struct relation *relation)
{
    struct step *from = lower(planner, relation->inputs[0]);
    struct window window = relation->window;
    const struct field *time = &relation->inputs[0]->schema->fields[window.time_column];
    enum time_attribute attribute = from->traits[window.time_column].time;
    if (attribute == ATTRIBUTE_NONE)
        refuse_plain_time(planner, relation->span, "a window", time->name);
    if (attribute == ATTRIBUTE_PROCESSING_TIME)
        window.time_column = NO_COLUMN;
    bool is_local = window.time_column == NO_COLUMN || time->type->kind == TYPE_TIMESTAMP_LTZ;
    window.zone = is_local ? planner->statement->zone : NULL;

    struct step *step = step_extend(planner, &WINDOW_ASSIGN_STEP, from, relation->schema);
    step->own = arena_copy(planner->arena, &window, sizeof window);
    step->inputs[0].time_column = window.time_column;
    if (window.kind == WINDOW_SESSION)
        step_key_input(&step->inputs[0], relation->key);
    for (uint32_t i = 0; i < step_width(from); i++)
        step->traits[i].part = PART_NONE;
    mark_window_columns(step, step->own);
    return step;
}

static const struct expr *term_below(struct arena *arena UNUSED, const struct relation *relation,
                                     const struct expr *term)
{
    bool reads_window = expr_sides(term, relation->inputs[0]->schema->field_count) & SIDES_RIGHT;
    return reads_window || relation->window.kind == WINDOW_SESSION ? NULL : term;
}

const struct relation_class WINDOW_RELATION = {lower_window, term_below};

uint32_t find_window_part(const struct step *step, struct column_list columns,
                          enum window_part part)
{
    for (uint32_t i = 0; i < columns.count; i++) {
        if (step->traits[columns.indexes[i]].part == part)
            return columns.indexes[i];
    }
    return NO_COLUMN;
}

/* Rebuilds the calcs above a window function on that function's input, with NULLs for the window's
 * columns and with its time column added last. Returns NULL if anything else lies between, or if a
 * filter or a column in `used` depends on the window. */
static struct step *without_window(struct planner *planner, struct step *step, const bool *used)
{
    struct arena *arena = planner->arena;
    if (step->class != &CALC_STEP && step->class != &WINDOW_ASSIGN_STEP)
        return NULL;
    struct step *from = step->inputs[0].from;
    uint32_t width = step_width(step);
    if (step->class == &WINDOW_ASSIGN_STEP) {
        const struct expr **outputs = expr_columns(arena, from->schema, WINDOW_COLUMN_COUNT + 1);
        for (uint32_t i = step_width(from); i < width; i++) {
            if (used[i])
                return NULL;
            outputs[i] = expr_null(arena, step_type(step, i));
        }
        uint32_t time = step->inputs[0].time_column;
        outputs[width] = outputs[time == NO_COLUMN ? width - 1 : time];
        return step_calc(planner, from, NULL, outputs, width + 1, step->schema);
    }
    bool *read = ARENA_NEW(arena, bool, step_width(from));
    step_mark_reads(step, used, read);
    from = without_window(planner, from, read);
    if (!from)
        return NULL;
    const struct expr **outputs = ARENA_NEW(arena, const struct expr *, width + 1);
    memcpy(outputs, step->outputs, width * sizeof *outputs);
    uint32_t time = step_width(from) - 1;
    outputs[width] = expr_column(arena, time, step_type(from, time));
    return step_calc(planner, from, step->condition, outputs, width + 1, step->schema);
}

/* A filter on the window's columns alone drops whole windows, so it can follow the aggregate, which
 * then still shares slices. Moves such terms to `after`, as terms over those three columns. */
static struct step *defer_window_filter(struct arena *arena, struct step *calc,
                                        struct expr_list *after)
{
    if (calc->class != &CALC_STEP || calc->inputs[0].from->class != &WINDOW_ASSIGN_STEP ||
        step_has_expr(calc, expr_needs_guard))
        return calc;
    uint32_t first = first_window_column(calc->inputs[0].from);
    struct expr_list terms = {0}, before = {0};
    conjuncts_add(arena, &terms, calc->condition);
    for (uint32_t i = 0; i < terms.count; i++) {
        const struct expr *term = terms.items[i];
        if (expr_sides(term, first) == SIDES_RIGHT && expr_is_deterministic(term))
            conjuncts_add(arena, after, expr_shift(arena, term, first, -(int32_t)first));
        else
            conjuncts_add(arena, &before, term);
    }
    struct step *copy = arena_copy(arena, calc, sizeof *calc);
    copy->condition = conjuncts_join(arena, before);
    return copy;
}

/* A float that is made a key again stays the key that it was. */
static const struct expr *without_float_key(struct planner *planner, const struct expr *expr)
{
    if (expr_is_call(expr, "PLAIN FLOATS"))
        return expr->args[0];
    if (!expr_is_call(expr, "CASE") || !expr_is_call(expr->args[0], "<>"))
        return expr;
    const struct expr *value = expr->args[0]->args[0];
    return expr_equal(expr, float_key(planner, value, true)) ? value : expr;
}

/* A session aggregate makes its own sessions for each key, so they must be the function's. */
static bool key_is_partition(struct planner *planner, const struct step *step,
                             struct column_list key)
{
    for (; step->class == &CALC_STEP; step = step->inputs[0].from) {
        struct column_list below = {0};
        for (uint32_t i = 0; i < key.count; i++) {
            const struct expr *output = without_float_key(planner, step->outputs[key.indexes[i]]);
            if (output->kind != EXPR_COLUMN)
                return false;
            columns_add(planner->arena, &below, output->column);
        }
        key = below;
    }
    return columns_cover(key, step->inputs[0].key) && columns_cover(step->inputs[0].key, key);
}

/* The input for an aggregate that assigns windows itself, or NULL if it must take them attached. */
static struct step *sliced_input(struct planner *planner, struct step *from, struct column_list key,
                                 struct aggregate_list aggregates, const struct window *window)
{
    bool *used = ARENA_NEW(planner->arena, bool, step_width(from));
    columns_mark(key, used);
    for (uint32_t i = 0; i < aggregates.count; i++) {
        const struct aggregate_call *call = &aggregates.calls[i];
        columns_mark(call_arguments(call), used);
        if (call->filter != NO_COLUMN)
            used[call->filter] = true;
    }
    struct step *sliced = without_window(planner, from, used);
    if (sliced && window->kind == WINDOW_SESSION && !key_is_partition(planner, from, key))
        return NULL;
    return sliced;
}

static const struct type *window_aggregate_schema(struct arena *arena,
                                                  const struct relation *relation,
                                                  struct column_list key,
                                                  const struct window *window)
{
    uint32_t count = 0, width = key.count + relation->calls.count;
    struct field *fields = ARENA_NEW(arena, struct field, width + WINDOW_COLUMN_COUNT);
    for (uint32_t i = 0; i < key.count; i++)
        fields[count++] = relation->inputs[0]->schema->fields[key.indexes[i]];
    for (uint32_t i = relation->key.count; i < relation->schema->field_count; i++)
        fields[count++] = relation->schema->fields[i];
    fields[count++] = (struct field){"window_start", type_of(TYPE_TIMESTAMP)};
    fields[count++] = (struct field){"window_end", type_of(TYPE_TIMESTAMP)};
    fields[count++] =
        (struct field){"window_time", type_of(window->zone ? TYPE_TIMESTAMP_LTZ : TYPE_TIMESTAMP)};
    return type_row(arena, fields, count);
}

static struct step *aggregate_windows(struct planner *planner, const struct relation *relation,
                                      struct step *from, uint32_t start, uint32_t end)
{
    struct arena *arena = planner->arena;
    const struct window *window = from->traits[end].window;
    struct column_list grouping = relation->key, key = {0}, order = {0};
    struct aggregate_list aggregates = relation->calls;
    for (uint32_t i = 0; i < grouping.count; i++) {
        const struct column_trait *trait = &from->traits[grouping.indexes[i]];
        if (!trait->part || trait->window != window)
            columns_add(arena, &key, grouping.indexes[i]);
    }
    struct step *step = step_new(planner, &WINDOW_AGGREGATE_STEP,
                                 window_aggregate_schema(arena, relation, key, window));
    struct expr_list after = {0};
    from = defer_window_filter(arena, from, &after);
    struct step *sliced = sliced_input(planner, from, key, aggregates, window);
    struct step_input *input = step_add_input(planner, step, sliced ? sliced : from);
    step_key_input(input, key);
    if (!sliced) {
        step->column = start;
        input->time_column = end;
    } else if (window->time_column != NO_COLUMN) {
        input->time_column = step_width(sliced) - 1;
    }
    step->aggregates = aggregates;
    step_name_results(planner, step, NULL);
    step->own = arena_copy(arena, window, sizeof *window);
    step->updater = NULL;
    mark_window_columns(step, window);

    uint32_t first_part = key.count + aggregates.count;
    for (uint32_t i = 0; i < grouping.count; i++) {
        uint32_t column = grouping.indexes[i], at = column_list_find(key, column);
        columns_add(arena, &order,
                    at != NO_COLUMN ? at : first_part + from->traits[column].part - PART_START);
    }
    for (uint32_t i = 0; i < aggregates.count; i++)
        columns_add(arena, &order, key.count + i);
    step = step_filter(planner, step,
                       expr_shift(arena, conjuncts_join(arena, after), 0, (int32_t)first_part));
    return step_select(planner, step, order, relation->schema);
}

/* No watermark says when all the rows of a window by processing time have come. So unless they come
 * straight from its function, they may come after its end, and are grouped like any others. */
static bool can_close(const struct step *from, const struct window *window)
{
    while (from->class == &CALC_STEP)
        from = from->inputs[0].from;
    return window->time_column != NO_COLUMN || from->class == &WINDOW_ASSIGN_STEP;
}

struct step *lower_window_aggregate(struct planner *planner, const struct relation *relation,
                                    struct step *from)
{
    uint32_t start = find_window_part(from, relation->key, PART_START);
    uint32_t end = find_window_part(from, relation->key, PART_END);
    if (start == NO_COLUMN || end == NO_COLUMN ||
        from->traits[start].window != from->traits[end].window ||
        !can_close(from, from->traits[end].window))
        return NULL;
    return aggregate_windows(planner, relation, from, start, end);
}
