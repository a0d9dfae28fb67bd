/* OVER. In the order of time it is a step, which owns its spec. A ROW_NUMBER with a limit is a
 * Top-N, and any other order gives running totals. */
#include <inttypes.h>

#include "controlplane/sql/plan/operators/operators.h"
#include "operators/relational/aggregate/functions.h"

/* Each plans its input twice, so a few of them in a row reach this. */
#define MOST_RUNNING_TOTALS 100

static const char *stored_frame(struct arena *arena, const struct step *step,
                                const char *const *names)
{
    const struct over_spec *spec = step->own;
    const char *length = "UNBOUNDED";
    if (spec->preceding != FRAME_UNBOUNDED)
        length = spec->by_rows ? arena_printf(arena, "%" PRId64, spec->preceding)
                               : stored_duration(arena, spec->preceding);
    return arena_printf(arena, "by %s %s %s PRECEDING", stored_time(step, names),
                        spec->by_rows ? "ROWS" : "RANGE", length);
}

static const char *why_none_added(const struct step *step)
{
    const struct over_spec *spec = step->own;
    return spec->preceding == FRAME_UNBOUNDED ? NULL : "its frames would take rows out";
}

static void specify(struct planner *planner UNUSED, const struct step *step)
{
    const struct step_input *input = &step->inputs[0];
    struct over_spec *spec = step->own;
    spec->input = input->from->schema;
    spec->key = input->key;
    spec->time_column = input->time_column;
    spec->aggregates = step->aggregates;
    spec->ttl_ms = input->ttl_ms;
}

static const struct step_class OVER_STEP = {
    .name = "OverAggregate",
    .runs = &OVER_OPERATOR,
    .specify = specify,
    .strays = STRAYS_CORRUPT,
    .replay_effect = "puts a replayed row in its frames twice",
    .parameters = stored_frame,
    .why_none_added = why_none_added,
};

/* The first call that would follow the order of arrival, not that of the window, or NULL. */
static const struct aggregate_call *find_order_follower(struct aggregate_list list)
{
    for (uint32_t i = 0; i < list.count; i++) {
        enum fold fold = aggregate_find(list.calls[i].name)->fold;
        if (fold == FOLD_FIRST || fold == FOLD_LAST || fold == FOLD_LAG || fold == FOLD_LISTAGG ||
            fold == FOLD_ARRAY || fold == FOLD_JSON_ARRAY)
            return &list.calls[i];
    }
    return NULL;
}

#define TIME_ORDER                                                                                 \
    "an ORDER BY of one time attribute, ascending, which is a column with a WATERMARK or AS "      \
    "PROCTIME()"

/* Why an OVER that is not in the order of time has no running totals, or NULL if it has. */
static const char *running_totals_obstacle(struct arena *arena, const struct relation *relation,
                                           const struct step *from)
{
    struct sort_order order = relation->over.order;
    struct aggregate_list list = relation->calls;
    const struct aggregate_call *call = list.calls, *follower = find_order_follower(list);
    while (call + 1 < list.calls + list.count && ranks_ties(call->name))
        call++;
    if (follower)
        return arena_printf(arena, "%s with OVER needs " TIME_ORDER, follower->name);
    if (!order.count && !is_rank(call->name))
        return "an OVER window without ORDER BY is not supported: to give each row the result of "
               "its whole partition, compute that with GROUP BY in a subquery, and join the rows "
               "with it. With an ORDER BY, OVER gives a running total";
    if (relation->over.preceding != FRAME_UNBOUNDED)
        return "a frame that does not start at UNBOUNDED PRECEDING needs " TIME_ORDER;
    if (order.count == 1 && !type_is_nested(step_type(from, order.keys[0].column)) &&
        (!order.keys[0].descending || ranks_ties(call->name)))
        return NULL;
    if (!is_rank(call->name))
        return "an aggregate's OVER window must be ordered by one column, ascending, that is no "
               "ARRAY, MAP or ROW; order it by one expression, such as -x for x DESC";
    return arena_printf(arena,
                        "%s in this order is not supported: order it by one column%s, or write a "
                        "Top-N, which is ROW_NUMBER() alone in a subquery with a limit outside, "
                        "such as WHERE rownum <= 10",
                        call->name, ranks_ties(call->name) ? "" : ", ascending");
}

static struct step *lower_running_totals(struct planner *planner, const struct relation *relation)
{
    if (++planner->running_total_count > MOST_RUNNING_TOTALS)
        planner_fail_at(planner, relation->span,
                        "too many OVER windows are ordered by a column that is not a time "
                        "attribute; let them share one window, or order them by time");
    return lower(planner, running_totals(planner, relation));
}

static struct step *lower_frames(struct planner *planner, const struct relation *relation,
                                 struct step *from)
{
    struct sort_order order = relation->over.order;
    if (order.count != 1 || !from->traits[order.keys[0].column].time || order.keys[0].descending) {
        const char *obstacle = running_totals_obstacle(planner->arena, relation, from);
        if (obstacle)
            planner_fail_at(planner, relation->span, "%s", obstacle);
        return lower_running_totals(planner, relation);
    }
    uint32_t time = order.keys[0].column;
    if (from->updater)
        refuse_updates(planner, relation->span, "an OVER window", from);
    struct step *step = step_extend(planner, &OVER_STEP, from, relation->schema);
    step_key_input(&step->inputs[0], relation->key);
    step->inputs[0].time_column =
        from->traits[time].time == ATTRIBUTE_EVENT_TIME ? time : NO_COLUMN;
    step->aggregates = relation->calls;
    step_name_results(planner, step, NULL);
    step->own = PLAN_NEW(planner, over_spec, .by_rows = relation->over.by_rows,
                         .preceding = relation->over.preceding);
    return step;
}

struct step *lower_over(struct planner *planner, const struct relation *relation,
                        const struct expr *filter)
{
    struct step *from = lower(planner, relation->inputs[0]);
    struct step *step = lower_top_n(planner, relation, from, filter);
    return step ? step : step_filter(planner, lower_frames(planner, relation, from), filter);
}

static struct step *lower_unfiltered(struct planner *planner, const struct relation *relation)
{
    return lower_over(planner, relation, NULL);
}

/* Running totals group by their order. */
static void mark_keys(const struct relation *relation, bool *is_key)
{
    if (!relation->over.by_rows && relation->over.order.count == 1 &&
        (relation->calls.count > 1 || strcmp(relation->calls.calls->name, "ROW_NUMBER") != 0))
        is_key[relation->over.order.keys->column] = true;
}

const struct relation_class OVER_RELATION = {lower_unfiltered, .mark_keys = mark_keys};
