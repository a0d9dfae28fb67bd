/* Top-N, and what it becomes in the order of time or over windows: deduplication and window Top-N.
 * Each step owns its spec. That of a window Top-N starts with that of a Top-N. */
#include <inttypes.h>

#include "controlplane/sql/plan/operators/operators.h"
#include "dataplane/log.h"

#define RANK_UNBOUNDED INT64_MAX

static struct step *prune_top_n(struct planner *planner, struct step *step, const bool *wanted)
{
    struct top_n_spec *spec = step->own;
    if (spec->emit_rank && !wanted[step_width(step) - 1]) {
        spec->emit_rank = false;
        step->schema = type_row(planner->arena, step->schema->fields, step_width(step) - 1);
    }
    return prune_operator(planner, step, wanted);
}

static const struct zone *closing_zone(const struct step *step, uint32_t column)
{
    return closing_zone_of_key(step, column_list_find(step->inputs[0].key, column));
}

static bool keeps_one_row(const struct step *step)
{
    const struct top_n_spec *spec = step->own;
    return spec->last_rank <= 1;
}

static const char *stored_top_n(struct arena *arena, const struct step *step,
                                const char *const *names)
{
    const struct top_n_spec *spec = step->own;
    const char *text =
        arena_printf(arena, "%s %" PRId64 " to %" PRId64,
                     spec->emit_rank ? "numbered rows" : "rows", spec->first_rank, spec->last_rank);
    return text_join(arena, text, " by ", stored_order(arena, step, names));
}

static struct top_n_spec *complete_top_n(const struct step *step)
{
    const struct step_input *input = &step->inputs[0];
    struct top_n_spec *spec = step->own;
    spec->input = input->from->schema;
    spec->key = input->key;
    spec->order = step->order;
    spec->input_retracts = input->from->updater != NULL;
    spec->omits_old_rows = !step->old_rows_are_read;
    return spec;
}

static void specify_top_n(struct planner *planner, const struct step *step)
{
    struct top_n_spec *spec = complete_top_n(step);
    spec->ttl_ms = step->inputs[0].ttl_ms;
    spec->closing = step_closing(planner, step);
    step->node->ends_early = spec->is_final_when_full;
}

static const struct step_class TOP_N_STEP = {
    .name = "TopN",
    .runs = &TOP_N_OPERATOR,
    .specify = specify_top_n,
    .prune = prune_top_n,
    .retracts_from_state = true,
    .strays = STRAYS_VANISH,
    .closing_zone = closing_zone,
    .replay_effect = "gives a replayed row two ranks",
    .escapes_replay_effect = keeps_one_row,
    .parameters = stored_top_n,
};

static const char *stored_window_top_n(struct arena *arena, const struct step *step,
                                       const char *const *names)
{
    const struct window_top_n_spec *spec = step->own;
    const char *text =
        text_join(arena, stored_top_n(arena, step, names), " until ", stored_time(step, names));
    return text_join(arena, text, ", ", spec->later_wins_ties ? "the later of equals" : "");
}

static void specify_window(struct planner *planner UNUSED, const struct step *step)
{
    struct window_top_n_spec *spec = step->own;
    complete_top_n(step);
    spec->end_column = step->inputs[0].time_column;
}

static const struct step_class WINDOW_TOP_N_STEP = {
    .name = "WindowTopN",
    .runs = &WINDOW_TOP_N_OPERATOR,
    .specify = specify_window,
    .prune = prune_top_n,
    .replay_effect = "gives a replayed row two ranks",
    .escapes_replay_effect = keeps_one_row,
    .parameters = stored_window_top_n,
};

/* The first row by event time is kept back until the watermark has passed it. */
static const struct zone *deduplicated_zone(const struct step *step, uint32_t column)
{
    const struct deduplicate_spec *spec = step->own;
    return step->inputs[0].time_column == NO_COLUMN || spec->keep_last ? closing_zone(step, column)
                                                                       : NULL;
}

static const char *stored_deduplicate(struct arena *arena, const struct step *step,
                                      const char *const *names)
{
    const struct deduplicate_spec *spec = step->own;
    return arena_printf(arena, "%s row by %s", spec->keep_last ? "last" : "first",
                        stored_time(step, names));
}

static void specify_deduplicate(struct planner *planner, const struct step *step)
{
    const struct step_input *input = &step->inputs[0];
    struct deduplicate_spec *spec = step->own;
    spec->input = input->from->schema;
    spec->key = input->key;
    spec->time_column = input->time_column;
    spec->omits_old_rows = !step->old_rows_are_read;
    spec->ttl_ms = input->ttl_ms;
    spec->closing = step_closing(planner, step);
}

const struct step_class DEDUPLICATE_STEP = {
    .name = "Deduplicate",
    .runs = &DEDUPLICATE_OPERATOR,
    .specify = specify_deduplicate,
    .strays = STRAYS_VANISH,
    .closing_zone = deduplicated_zone,
    .parameters = stored_deduplicate,
};

struct ranks {
    int64_t first, last;
};

static bool is_column(const struct expr *expr, uint32_t column)
{
    expr = expr_unwidened(expr);
    return expr->kind == EXPR_COLUMN && expr->column == column;
}

/* Narrows `ranks` if the term compares the rank with an integer. */
static bool take_rank_bound(const struct expr *term, uint32_t rank, struct ranks *ranks)
{
    if (term->kind != EXPR_CALL || term->arg_count != 2)
        return false;
    bool flipped = is_column(term->args[1], rank);
    const struct expr *bound = term->args[!flipped];
    if (!is_column(term->args[flipped], rank) || bound->kind != EXPR_LITERAL ||
        bound->literal.null || !type_is_integer(bound->type))
        return false;
    int64_t value = MAX(MIN(bound->literal.i64, RANK_UNBOUNDED - 2), 0);
    bool equal = expr_is_call(term, "=");
    bool below = expr_is_call(term, flipped ? ">" : "<");
    bool beyond = expr_is_call(term, flipped ? "<" : ">");
    bool caps = equal || below || expr_is_call(term, flipped ? ">=" : "<=");
    bool floors = equal || beyond || expr_is_call(term, flipped ? "<=" : ">=");
    if (caps)
        ranks->last = MIN(ranks->last, value - below);
    if (floors)
        ranks->first = MAX(ranks->first, value + beyond);
    return caps || floors;
}

/* Whether the term keeps the rank at or below another column. */
static bool caps_by_column(const struct expr *term, uint32_t rank)
{
    bool flipped = CALLS_ANY(term, ">", ">=");
    if (!flipped && !CALLS_ANY(term, "<", "<="))
        return false;
    return is_column(term->args[flipped], rank) &&
           expr_unwidened(term->args[!flipped])->kind == EXPR_COLUMN;
}

static enum time_attribute time_of_order(const struct step *from, struct sort_order order)
{
    return order.count == 1 ? from->traits[order.keys[0].column].time : ATTRIBUTE_NONE;
}

/* `schema` has the rank last, or is the input's. */
static struct step *top_n(struct planner *planner, struct step *from, const struct type *schema,
                          struct column_list key, struct sort_order order, struct ranks ranks)
{
    struct step *step = step_extend(planner, &TOP_N_STEP, from, schema);
    step_key_input(&step->inputs[0], key);
    step_name_results(planner, step, "ROW_NUMBER()");
    step->order = order;
    bool emit_rank = schema->field_count > step_width(from);
    step->own = PLAN_NEW(planner, top_n_spec, .first_rank = ranks.first, .last_rank = ranks.last,
                         .emit_rank = emit_rank);
    if (order.count)
        step->updater = step;
    step->is_unique = emit_rank || ranks.first == ranks.last;
    for (uint32_t i = 0; i < key.count; i++)
        columns_add(planner->arena, &step->unique_key, key.indexes[i]);
    if (emit_rank)
        columns_add(planner->arena, &step->unique_key, step_width(from));
    return step;
}

static void make_deduplicate(struct planner *planner, struct step *step)
{
    struct step_input *input = &step->inputs[0];
    struct sort_key time = step->order.keys[0];
    step->class = &DEDUPLICATE_STEP;
    step->order = (struct sort_order){0};
    step->own = PLAN_NEW(planner, deduplicate_spec, .keep_last = time.descending);
    step->updater = time.descending ? step : NULL;
    if (input->from->traits[time.column].time == ATTRIBUTE_EVENT_TIME)
        input->time_column = time.column;
}

/* If the partition holds a window of event time. */
static bool make_window_top_n(struct planner *planner, struct step *step, struct span span)
{
    struct step_input *input = &step->inputs[0];
    const struct step *from = input->from;
    uint32_t start = find_window_part(from, input->key, PART_START);
    uint32_t end = find_window_part(from, input->key, PART_END);
    if (start == NO_COLUMN || end == NO_COLUMN)
        return false;
    const struct window *window = from->traits[end].window;
    if (window->time_column == NO_COLUMN) {
        if (!step_closing(planner, step).zone)
            log_warning("%s: a step between these windows of processing time and the rank can give "
                        "their rows at any time, so the rank keeps every window's rows; rank them "
                        "before that step, or set table.exec.state.ttl to free them",
                        planner_where(planner, span));
        return false;
    }
    struct column_list key = {0};
    for (uint32_t i = 0; i < input->key.count; i++) {
        uint32_t column = input->key.indexes[i];
        /* Only sessions can end together and start apart. */
        if (column != end && (column != start || window->kind == WINDOW_SESSION))
            columns_add(planner->arena, &key, column);
    }
    const struct top_n_spec *top = step->own;
    bool keeps_last =
        top->last_rank == 1 && time_of_order(from, step->order) && step->order.keys[0].descending;
    step->class = &WINDOW_TOP_N_STEP;
    step->own = PLAN_NEW(planner, window_top_n_spec, *top, .zone = window->zone,
                         .later_wins_ties = keeps_last);
    step->updater = NULL;
    input->key = key;
    input->time_column = end;
    return true;
}

static struct step *with_constant_rank(struct planner *planner, struct step *step,
                                       const struct type *schema, int64_t rank)
{
    const struct expr *value = expr_literal(planner->arena, schema->fields[step_width(step)].type,
                                            (struct value){.i64 = rank});
    return step_compute(planner, step, (struct expr_list){1, &value}, schema,
                        &(struct column_list){0});
}

static struct step *no_rows(struct planner *planner, struct step *from)
{
    return step_filter(planner, from, expr_integer(planner->arena, TYPE_BOOLEAN, false));
}

static struct step *lower_ranks(struct planner *planner, const struct relation *relation,
                                struct step *from, struct ranks ranks)
{
    if (ranks.first > ranks.last)
        return with_constant_rank(planner, no_rows(planner, from), relation->schema, 1);
    bool one_rank = ranks.first == ranks.last;
    struct step *step = top_n(planner, from, one_rank ? from->schema : relation->schema,
                              relation->key, relation->over.order, ranks);
    if (!from->updater && !make_window_top_n(planner, step, relation->span) && ranks.last == 1 &&
        time_of_order(from, step->order))
        make_deduplicate(planner, step);
    return one_rank ? with_constant_rank(planner, step, relation->schema, ranks.first) : step;
}

struct step *lower_top_n(struct planner *planner, const struct relation *over, struct step *from,
                         const struct expr *filter)
{
    struct aggregate_list calls = over->calls;
    struct ranks ranks = {1, RANK_UNBOUNDED};
    struct expr_list terms = {0}, others = {0};
    if (calls.count == 1 && strcmp(calls.calls[0].name, "ROW_NUMBER") == 0)
        conjuncts_add(planner->arena, &terms, filter);
    for (uint32_t i = 0; i < terms.count; i++) {
        if (!take_rank_bound(terms.items[i], step_width(from), &ranks))
            conjuncts_add(planner->arena, &others, terms.items[i]);
        /* Every row is then ranked, and the term filters them. */
        if (caps_by_column(terms.items[i], step_width(from)))
            ranks.last = MIN(ranks.last, RANK_OF_ALL_ROWS);
    }
    if (ranks.last == RANK_UNBOUNDED)
        return NULL;
    return step_filter(planner, lower_ranks(planner, over, from, ranks),
                       conjuncts_join(planner->arena, others));
}

struct step *lower_limit(struct planner *planner, const struct relation *sort, struct step *from)
{
    int64_t offset = sort->sort.offset, limit = sort->sort.limit;
    bool is_empty = limit == 0 || offset == RANK_UNBOUNDED;
    if (is_empty && !planner_rewrites(planner))
        return no_rows(planner, from);
    struct ranks ranks = {1, 0};
    struct sort_order order = {0};
    if (!is_empty) {
        ranks = (struct ranks){offset + 1, offset + MIN(limit, RANK_UNBOUNDED - offset)};
        order = sort->sort.order;
    }
    struct step *step = top_n(planner, from, from->schema, (struct column_list){0}, order, ranks);
    if (is_empty || !step->updater) {
        ((struct top_n_spec *)step->own)->is_final_when_full = true;
        step->inputs[0].ttl_ms = 0; /* or it would forget that it has ended */
    }
    return step;
}
