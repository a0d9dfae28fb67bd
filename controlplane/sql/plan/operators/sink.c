/* The ends of a job: the tables that statements write, the result of a bare SELECT, and the dead
 * letters. The step owns a struct sink. */
#include <inttypes.h>

#include "controlplane/sql/plan/operators/operators.h"
#include "operators/relational/evaluate.h"

/* In the order of table.exec.sink.upsert-materialize's choices. */
enum materialize { MATERIALIZE_AUTO, MATERIALIZE_NONE, MATERIALIZE_FORCE };

static void specify_materialize(struct planner *planner, const struct step *step)
{
    const struct step_input *input = &step->inputs[0];
    step->node->spec = PLAN_NEW(planner, upsert_spec, .input = input->from->schema,
                                .key = input->key, .ttl_ms = input->ttl_ms);
}

static const struct step_class MATERIALIZE_STEP = {
    .name = "Materialize",
    .runs = &MATERIALIZE_OPERATOR,
    .specify = specify_materialize,
    .retracts_from_state = true,
    .relays = true,
};

/* Without the cast to a table's column, which comes and goes as a sum is widened. */
static const char *uncast_lineage(struct arena *arena, const struct step *step, uint32_t column)
{
    if (step->outputs && expr_is_call(step->outputs[column], "CAST"))
        return stored_expr(arena, step->outputs[column]->args[0], step->lineage.operands);
    return step->lineage.columns[column];
}

/* How a table's rows must be made, if a retraction is to find them: a {part} for each branch that
 * updates. */
static const char *sink_premises(struct arena *arena, const struct sink *sink,
                                 const struct step *from)
{
    const char *text = "";
    if (!from->updater || sink->traits.ignores_old_rows)
        return text;
    if (from->class == &UNION_STEP) {
        for (uint32_t i = 0; i < from->input_count; i++)
            text =
                arena_printf(arena, "%s%s", text, sink_premises(arena, sink, from->inputs[i].from));
        return text;
    }
    for (uint32_t i = 0; i < step_width(from); i++) {
        if (sink->traits.changelog != CHANGELOG_UPSERT ||
            column_list_find(sink->table->primary_key, i) != NO_COLUMN)
            text = text_join(arena, text, ", ", uncast_lineage(arena, from, i));
    }
    text = text_join(arena, text, "; ", identity_premises_after(arena, from, false));
    if (from->lineage.upstream)
        text = arena_printf(arena, "%s after #%016" PRIx64, text, from->lineage.upstream);
    return arena_printf(arena, "{%s}", stored_bounded(arena, text));
}

/* The same for an outline. A table that takes whole rows has a {part} for each column of a branch,
 * so that its columns can move or go. */
static void outline_premises(struct arena *arena, struct bytes *out, const struct sink *sink,
                             const struct step *from, const char *branch)
{
    if (!from->updater || sink->traits.ignores_old_rows)
        return;
    if (from->class == &UNION_STEP) {
        for (uint32_t i = 0; i < from->input_count; i++)
            outline_premises(arena, out, sink, from->inputs[i].from,
                             arena_printf(arena, "%s%u.", branch, i));
        return;
    }
    bool is_upsert = sink->traits.changelog == CHANGELOG_UPSERT;
    const char *rest =
        arena_printf(arena, "%s after #%016" PRIx64,
                     stored_bounded(arena, identity_premises_after(arena, from, true)) ?: "",
                     from->lineage.outline);
    for (uint32_t i = 0; i < step_width(from); i++) {
        if (!is_upsert || column_list_find(sink->table->primary_key, i) != NO_COLUMN)
            bytes_printf(out, "{%s%s = %s, in a key of %u; %s}", branch,
                         sink->input->fields[i].name, uncast_lineage(arena, from, i),
                         is_upsert ? sink->table->primary_key.count : 0, rest);
    }
}

/* Adds a sink's name to the identity of every node that feeds it. */
static void name_sink(struct arena *arena, const struct step *step, const char *name)
{
    if (!identity_add_name(arena, &step->node->identity.sinks, name))
        return;
    /* All statements share the dead letters, so those tell no two nodes apart. */
    for (uint32_t i = 0; i < step->input_count; i++) {
        if (step->inputs[i].port == PORT_MAIN)
            name_sink(arena, step->inputs[i].from, name);
    }
}

static void identify(struct meaning *meaning, const struct step *step)
{
    struct arena *arena = meaning->arena;
    const struct sink *sink = step->own;
    struct node *node = step->node;
    name_sink(arena, step, sink->table->name);
    bytes_printf(&meaning->text, "Sink %s: %s", sink->table->name, sink->traits.meaning);
    if (sink->is_result) {
        meaning_add_row(meaning, " storing ", &step->inputs[0]);
        return;
    }
    /* Rows on their way to a table, and its staged output, are that table's, wherever they came
     * from and however they were computed. */
    node->inputs[0].signature =
        identity_signature(arena, &step->inputs[0], schema_names(arena, sink->input));
    node->identity.sources = (struct name_list){0};
    node->identity.premises = sink_premises(arena, sink, step->inputs[0].from);
    struct bytes columns = {0};
    outline_premises(arena, &columns, sink, step->inputs[0].from, "");
    node->identity.outline.premises = arena_take(arena, &columns).data;
    identity_outline_input(arena, step, schema_names(arena, sink->input));
}

static void specify(struct planner *planner, const struct step *step)
{
    struct sink *sink = step->own;
    struct plan *plan = planner->plan;
    struct sink_spec *spec =
        PLAN_NEW(planner, sink_spec, sink->table, sink->input,
                 step->updater ? sink->traits.changelog : CHANGELOG_APPEND, step->bounded,
                 step_follows_instants(planner, step), sink->overwrite);
    *ARENA_APPEND(planner->arena, plan->endpoints, plan->endpoint_count) =
        (struct plan_endpoint){sink->table,
                               step->node,
                               true,
                               sink->traits,
                               sink->input,
                               sink->settings.zone,
                               sink->settings.drop_nulls};
    step->node->takes_upserts = sink->traits.changelog == CHANGELOG_UPSERT;
    connector_plan_sink(planner->arena, spec, &sink->settings, step->node, planner->error);
}

static const struct step_class SINK_STEP = {
    .name = "Sink",
    .specify = specify,
    .keeps_state = STATE_NEVER,
    .identify = identify,
};

/* The columns that are written. Any of them may be NULL until the sink has checked. */
static const struct type *written_columns(struct arena *arena, const struct table_definition *table)
{
    uint32_t count = 0, physical = table->physical->field_count;
    struct field *fields = ARENA_NEW(arena, struct field, physical + table->metadata_count);
    for (uint32_t i = 0; i < physical + table->metadata_count; i++) {
        struct field field = table_stored_column(table, i);
        if (i < physical || !table->metadata[i - physical].is_virtual)
            fields[count++] =
                (struct field){field.name, type_with_not_null(arena, field.type, false)};
    }
    return type_row(arena, fields, count);
}

static struct sink *sink_of(struct planner *planner, const struct table_definition *table)
{
    for (uint32_t i = 0; i < planner->sink_count; i++) {
        if (planner->sinks[i]->table == table)
            return planner->sinks[i];
    }
    struct sink *sink = ARENA_NEW(planner->arena, struct sink, 1);
    sink->table = table;
    sink->settings = planner_connector_settings(planner);
    sink->input = written_columns(planner->arena, table);
    if (!connector_describe_sink(planner->arena, table, &sink->settings, &sink->traits,
                                 planner->error))
        planner_escape(planner);
    *ARENA_APPEND(planner->arena, planner->sinks, planner->sink_count) = sink;
    return sink;
}

/* The column of a projection that is `column` of its input. It is added if there is none. */
static uint32_t expose_column(struct arena *arena, struct relation *project, uint32_t column)
{
    uint32_t count = project->schema->field_count;
    const struct expr **outputs = ARENA_NEW(arena, const struct expr *, count + 1);
    for (uint32_t i = 0; i < count; i++) {
        outputs[i] = project->project.outputs[i];
        if (outputs[i]->kind == EXPR_COLUMN && outputs[i]->column == column)
            return i;
    }
    const struct field *field = &project->inputs[0]->schema->fields[column];
    outputs[count] = expr_column(arena, column, field->type);
    project->project.outputs = outputs;
    project->schema = schema_extend(arena, project->schema, field, 1);
    return count;
}

/* Takes the ORDER BY at the top of a query over from it. The query gains a column for each key that
 * it did not select. */
static struct sort_order take_order(struct arena *arena, struct relation *query)
{
    if (query->class == &SORT_RELATION) {
        struct sort_order order = query->sort.order;
        if (query->sort.limit < 0 && query->sort.offset > 0)
            query->sort.limit = INT64_MAX;
        else if (query->sort.limit < 0)
            query->sort.order.count = 0;
        return order;
    }
    if (query->class != &PROJECT_RELATION)
        return (struct sort_order){0};
    struct sort_order order = take_order(arena, query->inputs[0]);
    struct sort_key *keys = ARENA_NEW(arena, struct sort_key, order.count);
    for (uint32_t i = 0; i < order.count; i++) {
        keys[i] = order.keys[i];
        keys[i].column = expose_column(arena, query, keys[i].column);
    }
    return (struct sort_order){order.count, keys};
}

static struct sink *result_sink(struct planner *planner, struct relation *query)
{
    struct sort_order order = {0};
    uint32_t shown_count = query->schema->field_count;
    if (relation_is_bounded(planner, query))
        order = take_order(planner->arena, query);
    const char *where = planner_where(planner, planner->statement->span);
    struct sink *sink = sink_of(
        planner, connector_result_table(planner->arena, query->schema, shown_count, order, where));
    sink->is_result = true;
    return sink;
}

static struct sink *table_sink(struct planner *planner, const struct bound_statement *statement)
{
    struct sink *sink = sink_of(planner, &statement->sink->definition);
    if (statement->overwrites && !sink->overwrite)
        sink->overwrite = ARENA_NEW(planner->arena, struct overwrite, 1);
    if (statement->overwrites && statement->partition)
        *ARENA_APPEND(planner->arena, sink->overwrite->named, sink->overwrite->named_count) =
            statement->partition;
    return sink;
}

struct sink *sink_of_statement(struct planner *planner, struct relation *query,
                               struct sort_order *order)
{
    const struct catalog_table *table = planner->statement->sink;
    if (table && planner->is_batch && !planner->as_written)
        *order = take_order(planner->arena, query);
    return table ? table_sink(planner, planner->statement) : result_sink(planner, query);
}

static _Noreturn void refuse_changes(struct planner *planner, const struct sink *sink,
                                     const struct step *step)
{
    const char *advice = step->bounded
                             ? "SET 'execution.runtime-mode' = 'batch' to write only the final rows"
                             : step->updater->class->insert_only_advice;
    planner_fail_at(planner, planner->statement->span,
                    "table '%s' only takes inserts, but %s updates and deletes rows; write to "
                    "a table that takes changes, such as one with 'format' = 'debezium-json' "
                    "or an upsert table with a primary key%s%s",
                    sink->table->name, explain_name(planner->arena, step->updater),
                    advice ? ", or " : "", advice ? advice : "");
}

static struct step *materialize_if_needed(struct planner *planner, const struct sink *sink,
                                          struct step *from)
{
    struct column_list key = sink->table->primary_key;
    int64_t choice = settings_integer(planner->settings, "table.exec.sink.upsert-materialize");
    bool same_key = from->is_unique && columns_cover(key, from->unique_key) &&
                    columns_cover(from->unique_key, key);
    if (sink->traits.changelog != CHANGELOG_UPSERT || !from->updater ||
        choice == MATERIALIZE_NONE || (choice == MATERIALIZE_AUTO && same_key))
        return from;
    struct step *step = step_extend(planner, &MATERIALIZE_STEP, from, sink->input);
    step_key_input(&step->inputs[0], key);
    return step;
}

struct step *sink_adapt(struct planner *planner, const struct sink *sink, struct step *step,
                        struct sort_order order)
{
    if (order.count) {
        struct column_list written =
            columns_first(planner->arena, planner->statement->query->schema->field_count);
        step = step_select(planner, step_sort(planner, step, NO_COLUMN, order), written, NULL);
        planner->plan->is_rewritten = true;
    }
    if (step->updater && sink->traits.changelog == CHANGELOG_APPEND)
        refuse_changes(planner, sink, step);
    return materialize_if_needed(planner, sink, step);
}

static bool reads_old_rows(const struct sink *sink)
{
    return sink->traits.changelog != CHANGELOG_UPSERT && !sink->traits.ignores_old_rows;
}

struct demand sink_demand(struct arena *arena, const struct sink *sink, const struct step *step)
{
    return demand_of(arena, step, sink->table->primary_key, reads_old_rows(sink));
}

static const struct expr *dead_letter_column(struct planner *planner,
                                             const struct table_definition *table,
                                             const struct field *field)
{
    const struct type *rejects = reject_schema();
    struct suggestion best = suggestion_for(field->name);
    for (uint32_t i = 0; i < rejects->field_count; i++) {
        const struct field *offered = &rejects->fields[i];
        suggestion_offer(&best, offered->name);
        if (strcmp(offered->name, field->name) != 0)
            continue;
        if (type_same_representation(offered->type, field->type))
            return expr_column(planner->arena, i, offered->type);
        planner_fail(planner, "%s: column '%s' of the dead-letter table '%s' must be %s",
                     table->where, field->name, table->name,
                     type_name(planner->arena, offered->type));
    }
    error_set(planner->error,
              "%s: the dead-letter table '%s' cannot have a column '%s': it may have origin, "
              "position, reason and record, which are STRING, and raw, which is BYTES",
              table->where, table->name, field->name);
    error_suggest(planner->error, &best);
    planner_escape(planner);
}

void sink_add_dead_letters(struct planner *planner)
{
    const struct catalog_table *table = planner->plan->bound->dead_letters;
    if (!table)
        planner_fail(planner,
                     "%s: table.exec.bad-rows is dead-letter, so table.exec.bad-rows.table "
                     "must name a table",
                     planner->script->name);
    struct sink *sink = sink_of(planner, &table->definition);
    uint32_t width = sink->input->field_count;
    const struct expr **outputs = ARENA_NEW(planner->arena, const struct expr *, width);
    for (uint32_t i = 0; i < width; i++)
        outputs[i] = dead_letter_column(planner, sink->table, &sink->input->fields[i]);
    struct step *rejects = step_new(planner, &UNION_STEP, reject_schema());
    for (uint32_t i = 0; i < planner->step_count; i++) {
        struct step *step = planner->steps[i];
        if (step->rejects || step_has_expr(step, expr_can_fail))
            step_add_input(planner, rejects, step)->port = PORT_REJECTS;
    }
    rejects->updater = NULL;
    if (rejects->input_count)
        *ARENA_APPEND(planner->arena, sink->branches, sink->branch_count) =
            step_calc(planner, rejects, NULL, outputs, width, sink->input);
}

/* Marks all the steps before this one. */
static void demand_old_rows(const struct step *step)
{
    for (uint32_t i = 0; i < step->input_count; i++) {
        struct step *from = step->inputs[i].from;
        if (!from->old_rows_are_read)
            demand_old_rows(from);
        from->old_rows_are_read = true;
    }
}

struct step *sink_step(struct planner *planner, struct sink *sink)
{
    if (!sink->branch_count)
        return NULL;
    struct step *from = sink->branches[0];
    if (sink->branch_count > 1) {
        from = step_new(planner, &UNION_STEP, sink->input);
        for (uint32_t i = 0; i < sink->branch_count; i++)
            step_add_input(planner, from, sink->branches[i]);
    }
    struct step *step = step_new(planner, &SINK_STEP, type_row(planner->arena, NULL, 0));
    struct step_input *input = step_add_input(planner, step, from);
    struct column_list key = sink->table->primary_key;
    step->own = sink;
    step->subject = sink->table->name;
    /* A result is one table, so one subtask prints it. */
    if (sink->is_result ||
        (key.count && (from->updater || sink->traits.changelog == CHANGELOG_UPSERT)))
        step_key_input(input, key);
    /* A step that keeps state or filters needs all of its input's changes. */
    while (from->class == &CALC_STEP && !from->condition && !from->remembers)
        from = from->inputs[0].from;
    demand_old_rows(reads_old_rows(sink) ? step : from);
    return step;
}
