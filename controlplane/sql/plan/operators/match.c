/* MATCH_RECOGNIZE. The step owns a struct pattern, whose first operands are its `columns`. Its
 * conditions and WITHIN may change, as a filter may, while its partial matches are kept. */
#include "controlplane/sql/plan/operators/operators.h"

/* names[c] for the operands that are input columns, and numbers for the others. */
static const char **stored_operands(struct arena *arena, const struct step *step,
                                    const char *const *names)
{
    const struct pattern *pattern = step->own;
    uint32_t count = pattern->operands->field_count;
    const char **operands = ARENA_NEW(arena, const char *, count);
    for (uint32_t c = 0; c < count; c++)
        operands[c] = c < step->columns.count ? names[step->columns.indexes[c]]
                                              : arena_printf(arena, "$%u", c - step->columns.count);
    return operands;
}

static const char *quantifier(struct arena *arena, const struct pattern_variable *variable)
{
    const char *most =
        variable->most == PATTERN_UNBOUNDED ? "" : arena_printf(arena, "%u", variable->most);
    return arena_printf(arena, "{%u,%s}%s", variable->least, most,
                        variable->is_reluctant ? "?" : "");
}

static const char *const SKIPS[] = {"to next row", "past last row", "to first", "to last"};

static const char *stored_pattern(struct arena *arena, const struct step *step,
                                  const char *const *names)
{
    const struct pattern *pattern = step->own;
    const char **operands = stored_operands(arena, step, names);
    const char *text = text_join(arena, arena_printf(arena, "by %s", stored_time(step, names)),
                                 ", ", stored_order(arena, step, names));
    for (uint32_t v = 0; v < pattern->variable_count; v++) {
        const struct pattern_variable *variable = &pattern->variables[v];
        const char **slots = stored_exprs(arena, variable->slots, pattern->slot_count, operands);
        text = arena_printf(arena, "%s %s[%s]", stored_bounded(arena, text),
                            quantifier(arena, variable),
                            text_list(arena, slots, pattern->slot_count, ", "));
    }
    return arena_printf(arena, "%s lags [%s] skip %s %u", text,
                        stored_columns(arena, pattern->lags, operands), SKIPS[pattern->skip],
                        pattern->skip_variable);
}

static const char *stored_conditions(struct arena *arena, const struct step *step)
{
    const struct pattern *pattern = step->own;
    const char **operands =
        stored_operands(arena, step, schema_names(arena, step->inputs[0].from->schema));
    const char *text = pattern->within_ms ? stored_duration(arena, pattern->within_ms) : "";
    for (uint32_t v = 0; v < pattern->variable_count; v++) {
        const struct expr *condition = pattern->variables[v].condition;
        text = text_join(arena, stored_bounded(arena, text), ", ",
                         condition ? stored_expr(arena, condition, operands) : "TRUE");
    }
    return text;
}

static void add_meaning(struct meaning *meaning, const struct step *step)
{
    const struct type *operands = ((const struct pattern *)step->own)->operands;
    meaning_add_row(meaning, " storing ", &step->inputs[0]);
    for (uint32_t c = step->columns.count; c < operands->field_count; c++)
        meaning_add_type(meaning, operands->fields[c].type);
}

static const char *explain(struct arena *arena, const struct step *step, const char *const *names)
{
    const struct pattern *pattern = step->own;
    const char *text = "";
    for (uint32_t v = 0; v < pattern->variable_count; v++) {
        const struct pattern_variable *variable = &pattern->variables[v];
        bool is_single = variable->least == 1 && variable->most == 1;
        text = text_join(arena, text, " ",
                         arena_printf(arena, "%s%s", variable->name,
                                      is_single ? "" : quantifier(arena, variable)));
    }
    if (pattern->within_ms)
        text = text_join(arena, text, " within ", stored_duration(arena, pattern->within_ms));
    bool names_target = pattern->skip == SKIP_TO_FIRST || pattern->skip == SKIP_TO_LAST;
    return text_join(arena,
                     arena_printf(arena, "%s by %s; skip %s", text, stored_time(step, names),
                                  SKIPS[pattern->skip]),
                     " ", names_target ? pattern->variables[pattern->skip_variable].name : "");
}

static void specify(struct planner *planner, const struct step *step)
{
    const struct pattern *pattern = step->own;
    const struct step_input *input = &step->inputs[0];
    for (uint32_t v = 0; v < pattern->variable_count; v++) {
        const struct pattern_variable *variable = &pattern->variables[v];
        check_reads(planner, &variable->condition, 1, pattern->operands);
        check_reads(planner, variable->slots, pattern->slot_count, pattern->operands);
    }
    step->node->spec =
        PLAN_NEW(planner, match_spec, input->from->schema, input->key, input->time_column,
                 step->order, step->columns, *pattern,
                 (uint32_t)settings_integer(planner->settings, "limits.partial-matches"),
                 input->ttl_ms, planner->bad_rows, step->statement->zone);
}

static const struct step_class MATCH_STEP = {
    .name = "Match",
    .runs = &MATCH_OPERATOR,
    .specify = specify,
    .passes = PASSES_KEY,
    .replay_effect = "takes a replayed row for another row of its pattern",
    .parameters = stored_pattern,
    .constants = stored_conditions,
    .add_meaning = add_meaning,
    .equals = step_same_own,
    .explain = explain,
};

static void check_pattern(struct planner *planner, const struct pattern *pattern)
{
    for (uint32_t v = 0; v < pattern->variable_count; v++) {
        check_not_blocking(planner, pattern->variables[v].condition, "DEFINE");
        for (uint32_t s = 0; s < pattern->slot_count; s++)
            check_not_blocking(planner, pattern->variables[v].slots[s], "an aggregate of a match");
    }
}

static struct step *lower_match(struct planner *planner, const struct relation *relation)
{
    struct pattern *pattern = relation->match.pattern;
    struct sort_order order = relation->match.order;
    uint32_t time = order.keys[0].column;
    struct step *from = lower(planner, relation->inputs[0]);
    enum time_attribute attribute = from->traits[time].time;
    const char *time_name = relation->inputs[0]->schema->fields[time].name;
    if (from->updater)
        refuse_updates(planner, relation->span, "MATCH_RECOGNIZE", from);
    /* In batch mode, no watermark comes before the end, so any timestamp will do. */
    if (attribute == ATTRIBUTE_NONE && !planner->is_batch)
        refuse_plain_time(planner, relation->span, "ORDER BY of MATCH_RECOGNIZE", time_name);
    bool by_clock = attribute == ATTRIBUTE_PROCESSING_TIME;
    if (by_clock && relation->match.needs_event_time)
        planner_fail_at(planner, relation->span,
                        "MATCH_ROWTIME needs event time, and '%s' is processing time; use "
                        "MATCH_PROCTIME()",
                        time_name);
    check_pattern(planner, pattern);
    struct step *step = step_new(planner, &MATCH_STEP, relation->schema);
    struct step_input *input = step_add_input(planner, step, from);
    step_key_input(input, relation->key);
    input->time_column = by_clock ? NO_COLUMN : time;
    if (!pattern->lags.count)
        input->ttl_ms = 0;
    /* The operator sorts by milliseconds first. */
    bool is_finer = !by_clock && step_type(from, time)->precision > 3;
    step->order = is_finer ? order : (struct sort_order){order.count - 1, order.keys + 1};
    step->columns = relation->match.columns;
    step->own = pattern;
    step->rejects = true;
    if (!by_clock)
        step->traits[step_width(step) - 1].time = ATTRIBUTE_EVENT_TIME;
    return step;
}

const struct relation_class MATCH_RELATION = {lower_match};
