#include "controlplane/sql/plan/identity.h"

#include <inttypes.h>

#include "controlplane/sql/plan/planner.h"
#include "controlplane/sql/widening.h"
#include "operators/relational/aggregate/functions.h"

static const char **input_columns(struct arena *arena, const struct step_input *input)
{
    if (input->port == PORT_REJECTS)
        return schema_names(arena, step_input_schema(input));
    return input->from->lineage.columns;
}

static const char **operand_columns(struct arena *arena, const struct step *step)
{
    if (!step->class->is_join)
        return input_columns(arena, &step->inputs[0]);
    const char **columns = ARENA_NEW(arena, const char *, step_operands(arena, step)->field_count);
    for (uint32_t side = 0, count = 0; side < 2; side++) {
        const struct step *from = step->inputs[side].from;
        for (uint32_t i = 0; i < step_width(from); i++)
            columns[count++] = stored_bounded(
                arena, text_join(arena, side ? "right" : "left", ".", from->lineage.columns[i]));
    }
    return columns;
}

/* Such as its half, which had no fraction while the sum was an integer. */
static bool changes_with_widening(struct arena *arena, const struct step *from,
                                  const struct expr *expr)
{
    if (expr->kind == EXPR_COLUMN ||
        (expr_is_call(expr, "CAST") && expr->args[0]->kind == EXPR_COLUMN))
        return false;
    bool *read = ARENA_NEW(arena, bool, step_width(from));
    expr_mark_columns(expr, read);
    for (uint32_t i = 0; i < step_width(from); i++) {
        if (read[i] && column_is_widened(from, i))
            return true;
    }
    return false;
}

static const char **computed_columns(struct arena *arena, const struct step *step)
{
    const char **columns =
        stored_exprs(arena, step->outputs, step_width(step), step->lineage.operands);
    bool may_be_widened = false;
    const struct step *from = step->input_count ? step->inputs[0].from : NULL;
    for (uint32_t i = 0; from && step->inputs[0].port == PORT_MAIN && i < step_width(from); i++)
        may_be_widened |= column_is_widened(from, i);
    for (uint32_t i = 0; may_be_widened && i < step_width(step); i++) {
        if (changes_with_widening(arena, from, step->outputs[i]))
            columns[i] = stored_bounded(arena, arena_printf(arena, "widened(%s)", columns[i]));
    }
    return columns;
}

static const char **output_columns(struct arena *arena, const struct step *step)
{
    if (step->outputs)
        return computed_columns(arena, step);
    const char **operands = step->lineage.operands,
               **columns = ARENA_NEW(arena, const char *, step_width(step));
    struct column_list passed = step_passed(arena, step);
    uint32_t count = 0;
    for (uint32_t i = 0; i < passed.count; i++)
        columns[count++] = operands[passed.indexes[i]];
    for (uint32_t i = 0; i < step->aggregates.count; i++)
        columns[count++] =
            stored_bounded(arena, stored_call(arena, &step->aggregates.calls[i], operands));
    for (uint32_t own = 1; count < step_width(step); count++, own++)
        columns[count] = step->class->own_column
                             ? stored_bounded(arena, step->class->own_column(arena, step, count))
                             : arena_printf(arena, "%s.%u", step->class->name, own);
    return columns;
}

static const char **plain_columns(struct arena *arena, const struct step *step)
{
    struct step plain = *step;
    if (step->input_count && !step->class->is_join && step->inputs[0].port == PORT_MAIN)
        plain.lineage.operands = step->inputs[0].from->lineage.plain_columns;
    if (step->outputs) {
        const struct expr **outputs = ARENA_NEW(arena, const struct expr *, step_width(step));
        for (uint32_t i = 0; i < step_width(step); i++)
            outputs[i] = float_key_operand(step->outputs[i]);
        plain.outputs = outputs;
    }
    return output_columns(arena, &plain);
}

static const char *stored_condition(struct arena *arena, const struct step *step,
                                    const struct expr *term)
{
    const struct lineage *lineage = &step->lineage;
    return stored_expr(arena, term,
                       step->class->condition_reads_output ? lineage->columns : lineage->operands);
}

static void add_widths(struct meaning *meaning, const struct type *type)
{
    for (uint32_t i = 0; i < type->field_count; i++)
        add_widths(meaning, type->fields[i].type);
    if (!type_is_nested(type))
        *ARENA_APPEND(meaning->arena, meaning->widths, meaning->width_count) = type_width(type);
}

static void add_stored_type(struct meaning *meaning, const struct type *type, bool was_integer)
{
    const struct type *named = was_integer ? type_of(TYPE_BIGINT) : type;
    bytes_printf(&meaning->text, " %s",
                 stored_bounded(meaning->arena, type_representation(meaning->arena, named)));
    add_widths(meaning, type);
}

void meaning_add_type(struct meaning *meaning, const struct type *type)
{
    add_stored_type(meaning, type, false);
}

static bool is_sorted_by(const struct step *step, uint32_t column)
{
    for (uint32_t i = 0; i < step->order.count; i++) {
        if (step->order.keys[i].column == column)
            return true;
    }
    return false;
}

/* `storer` is the step that keeps them as a row's fields, or NULL. */
static void add_columns(struct meaning *meaning, const char *label, const struct step_input *input,
                        struct column_list columns, const char **names, const struct step *storer)
{
    bytes_printf(&meaning->text, "%s(", label);
    for (uint32_t i = 0; i < columns.count; i++) {
        uint32_t column = columns.indexes[i];
        bytes_printf(&meaning->text, "%s%s", i ? ", " : "", names[column]);
        add_stored_type(meaning, step_input_schema(input)->fields[column].type,
                        storer && column_is_widened(input->from, column) &&
                            !is_sorted_by(storer, column));
    }
    bytes_append_char(&meaning->text, ')');
}

void meaning_add_row(struct meaning *meaning, const char *label, const struct step_input *input)
{
    add_columns(meaning, label, input,
                columns_first(meaning->arena, step_input_schema(input)->field_count),
                input_columns(meaning->arena, input), NULL);
}

const char *identity_signature(struct arena *arena, const struct step_input *input,
                               const char **names)
{
    struct meaning signature = {arena};
    add_columns(&signature, "", input, columns_first(arena, step_input_schema(input)->field_count),
                names, NULL);
    if (input->keyed)
        add_columns(&signature, " by ", input, input->key, names, NULL);
    return arena_take(arena, &signature.text).data;
}

static void add_call_types(struct meaning *meaning, const struct step *step,
                           const struct aggregate_call *call)
{
    bool keeps_widened = call_keeps_widened(step, call);
    for (uint32_t arg = 0; arg < call->arg_count; arg++)
        add_stored_type(meaning, step_type(step->inputs[0].from, call->args[arg]), keeps_widened);
    bytes_append_text(&meaning->text, " to");
    add_stored_type(meaning, call->type, keeps_widened || call_is_widened(step, call));
}

static void add_aggregates(struct meaning *meaning, const struct step *step)
{
    for (uint32_t i = 0; i < step->aggregates.count; i++) {
        const struct aggregate_call *call = &step->aggregates.calls[i];
        bytes_printf(&meaning->text, "%s%s", i ? ", " : ": ",
                     stored_call(meaning->arena, call, step->lineage.operands));
        add_call_types(meaning, step, call);
    }
}

/* Of a union, only the first. */
static uint32_t traced_input_count(const struct step *step)
{
    return step->class->is_join ? 2 : MIN(step->input_count, 1);
}

static uint64_t *hash_in(const struct meaning *meaning, struct step *step)
{
    return meaning->is_outline ? &step->lineage.outline : &step->lineage.upstream;
}

/* Beyond 64, the calls that share a DISTINCT set are split by their order. */
static bool has_call_parts(const struct step *step)
{
    uint32_t distinct_count = 0;
    for (uint32_t i = 0; i < step->aggregates.count; i++)
        distinct_count += step->aggregates.calls[i].distinct;
    return step->class->why_none_added && distinct_count <= 64;
}

static void add_operator(struct meaning *meaning, struct step *step)
{
    struct arena *arena = meaning->arena;
    const struct step_class *class = step->class;
    bool has_parts = meaning->is_outline && has_call_parts(step);
    const char *parameters = meaning->is_outline && class->outline_parameters
                                 ? class->outline_parameters(arena, step, step->lineage.operands)
                                 : stored_parameters(arena, step, step->lineage.operands);
    bytes_append_text(&meaning->text, text_join(arena, class->name, " ", parameters));
    for (uint32_t i = 0; step_keeps_state(step) && i < step->input_count; i++) {
        const struct step_input *input = &step->inputs[i];
        const char **names = input->from->lineage.columns;
        add_columns(meaning, i ? " with key " : " key ", input, input->key, names, NULL);
        if (class->is_join && input->time_column != NO_COLUMN)
            bytes_printf(&meaning->text, " at %s", names[input->time_column]);
        if (class->passes != PASSES_KEY && !has_parts)
            add_columns(meaning, " storing ", input, columns_first(arena, step_width(input->from)),
                        names, step);
        if (input->from->updater)
            bytes_append_text(&meaning->text, " of changes");
    }
    if (!has_parts)
        add_aggregates(meaning, step);
    if (class->add_meaning)
        class->add_meaning(meaning, step);
    for (uint32_t i = 0; i < traced_input_count(step); i++) {
        const struct step_input *input = &step->inputs[i];
        if (input->port == PORT_MAIN && *hash_in(meaning, input->from))
            bytes_printf(&meaning->text, " %s #%016" PRIx64, i ? "and" : "after",
                         *hash_in(meaning, input->from));
    }
    if (!class->leaves_no_trace)
        *hash_in(meaning, step) = stored_hash(bytes_text(&meaning->text));
    else if (step->inputs[0].port == PORT_MAIN)
        *hash_in(meaning, step) = *hash_in(meaning, step->inputs[0].from);
    if (!step_keeps_state(step))
        meaning_add_row(meaning, " of ", &step->inputs[0]);
}

/* A retraction must meet the filters that its row met. */
const char *identity_premises_after(struct arena *arena, const struct step *from, bool in_outline)
{
    const struct identity *identity = &from->node->identity;
    const char *text = in_outline ? identity->outline.premises : identity->premises;
    text = from->input_count ? text : NULL;
    struct expr_list terms = {0};
    conjuncts_add(arena, &terms, from->updater ? from->condition : NULL);
    for (uint32_t t = 0; t < terms.count; t++)
        text = text_join(
            arena, text, "; ",
            text_join(arena, "changes where", " ", stored_condition(arena, from, terms.items[t])));
    return text;
}

/* A union's later branch leaves no trace in a meaning, but its retractions must stay as they were
 * when its aggregates are edited. */
static const char *branch_premises(struct arena *arena, const struct step_input *input)
{
    const struct step *from = input->from;
    if (input->port != PORT_MAIN || !from->updater)
        return NULL;
    const char *columns =
        stored_columns(arena, columns_first(arena, step_width(from)), from->lineage.columns);
    return text_join(arena, identity_premises_after(arena, from, true), "; ",
                     arena_printf(arena, "a branch gives %s after #%016" PRIx64, columns,
                                  from->lineage.outline));
}

static const char *premises_of(struct arena *arena, const struct step *step, bool in_outline)
{
    const char *text = NULL;
    for (uint32_t i = 0; i < traced_input_count(step); i++) {
        if (step->inputs[i].port == PORT_MAIN)
            text = text_join(arena, text, "; ",
                             identity_premises_after(arena, step->inputs[i].from, in_outline));
    }
    for (uint32_t i = traced_input_count(step); in_outline && i < step->input_count; i++)
        text = text_join(arena, text, "; ", branch_premises(arena, &step->inputs[i]));
    if (step->class->add_premises && !(in_outline && has_call_parts(step)))
        text = step->class->add_premises(arena, step, text);
    return step_keeps_state(step) ? stored_bounded(arena, text) : text;
}

bool identity_add_name(struct arena *arena, struct name_list *list, const char *name)
{
    for (uint32_t i = 0; i < list->count; i++) {
        if (strcmp(list->names[i], name) == 0)
            return false;
    }
    const char **names = arena_grow(arena, list->names, list->count, sizeof *names);
    names[list->count++] = name;
    list->names = names;
    return true;
}

static struct outline_part part_of(const char *name, struct meaning *types)
{
    return (struct outline_part){name, arena_take(types->arena, &types->text).data,
                                 types->width_count, types->widths};
}

void identity_outline_input(struct arena *arena, const struct step *step, const char **names)
{
    struct outline *outline = &step->node->identity.outline;
    const struct step_input *input = &step->inputs[0];
    const struct type *row = step_input_schema(input);
    outline->columns = (struct part_list){row->field_count,
                                          ARENA_NEW(arena, struct outline_part, row->field_count)};
    for (uint32_t c = 0; c < row->field_count; c++) {
        struct meaning types = {arena};
        meaning_add_type(&types, row->fields[c].type);
        outline->columns.items[c] = part_of(names[c], &types);
        outline->columns.items[c].layout = type_layout(row->fields[c].type);
    }
    outline->routing =
        input->keyed ? arena_printf(arena, "by (%s)", stored_columns(arena, input->key, names))
                     : "forward";
}

/* Of the columns that a step passes on: those that only its aggregates read, which skip a NULL. */
static void mark_dispensable(struct arena *arena, const struct step *step, struct part_list columns)
{
    bool *needed = ARENA_NEW(arena, bool, step_width(step));
    for (uint32_t r = 0; r < step->reader_count; r++) {
        if (!step->readers[r]->outputs || step->readers[r]->input_count != 1)
            return;
        step_mark_reads(step->readers[r], NULL, needed);
    }
    for (uint32_t i = 0; i < step->aggregates.count; i++) {
        const struct aggregate_call *call = &step->aggregates.calls[i];
        for (uint32_t arg = 0; arg < call->arg_count; arg++)
            needed[call->args[arg]] |= aggregate_find(call->name)->keeps_nulls;
    }
    for (uint32_t c = 0; step->reader_count && c < columns.count; c++)
        columns.items[c].may_be_null = !needed[c];
}

static void outline_calls(struct arena *arena, const struct step *step, struct outline *outline)
{
    uint32_t count = step->aggregates.count;
    outline->why_none_added = step->class->why_none_added(step);
    outline->stores_columns = step->class->passes != PASSES_KEY;
    outline->calls = (struct part_list){count, ARENA_NEW(arena, struct outline_part, count)};
    for (uint32_t i = 0; i < count; i++) {
        const struct aggregate_call *call = &step->aggregates.calls[i];
        struct meaning types = {arena};
        add_call_types(&types, step, call);
        struct step alone = *step;
        alone.aggregates = (struct aggregate_list){1, call};
        const char *premise =
            step->class->add_premises ? step->class->add_premises(arena, &alone, NULL) : NULL;
        if (premise)
            bytes_printf(&types.text, "; %s", premise);
        const char *name = stored_call(arena, call, step->inputs[0].from->lineage.plain_columns);
        /* A value that is stored or retracted must keep its bits. */
        if ((outline->why_none_added || outline->stores_columns) &&
            strcmp(name, stored_call(arena, call, step->lineage.operands)) != 0)
            bytes_append_text(&types.text, "; with 0.0 for -0.0, as a DISTINCT needs");
        struct outline_part *part = &outline->calls.items[i];
        *part = part_of(name, &types);
        part->kin = call->distinct && call->arg_count == 1 ? call->args[0] + 1 : 0;
        part->recipe = aggregate_write_recipe(arena, call, step->inputs[0].from->schema);
    }
    if (outline->stores_columns)
        mark_dispensable(arena, step, outline->columns);
}

/* A step without state has none, but it hands those of its input on. */
static void assign_outline(struct arena *arena, struct step *step)
{
    struct outline *outline = &step->node->identity.outline;
    struct meaning meaning = {arena, .is_outline = true};
    add_operator(&meaning, step);
    const char *text = arena_take(arena, &meaning.text).data;
    outline->premises = premises_of(arena, step, true);
    if (!step_keeps_state(step))
        return;
    outline->meaning = text;
    outline->width_count = meaning.width_count;
    outline->widths = meaning.widths;
    if (step->input_count == 1)
        identity_outline_input(arena, step, input_columns(arena, &step->inputs[0]));
    if (has_call_parts(step))
        outline_calls(arena, step, outline);
}

void identity_assign(struct arena *arena, struct step *step)
{
    struct identity *identity = &step->node->identity;
    struct lineage *lineage = &step->lineage;
    if (step->input_count)
        lineage->operands = operand_columns(arena, step);
    lineage->columns = output_columns(arena, step);
    lineage->plain_columns = plain_columns(arena, step);
    const char *filters = NULL;
    for (uint32_t i = 0; i < step->input_count; i++) {
        const struct step_input *input = &step->inputs[i];
        struct name_list sources = input->from->node->identity.sources;
        for (uint32_t name = 0; name < sources.count; name++)
            identity_add_name(arena, &identity->sources, sources.names[name]);
        filters = stored_bounded(
            arena, text_join(arena, filters, "; ", input->from->node->identity.filter));
        step->node->inputs[i].signature =
            identity_signature(arena, input, input_columns(arena, input));
    }
    if (step->condition)
        filters = text_join(arena, filters, "; ", stored_condition(arena, step, step->condition));
    if (step->class->constants)
        filters = text_join(arena, filters, "; ", step->class->constants(arena, step));
    identity->filter = stored_bounded(arena, filters);
    identity->premises = premises_of(arena, step, false);

    struct meaning meaning = {arena};
    if (step->class->identify)
        step->class->identify(&meaning, step);
    else
        add_operator(&meaning, step);
    identity->meaning = arena_take(arena, &meaning.text).data;
    identity->width_count = meaning.width_count;
    identity->widths = meaning.widths;
    if (!step->class->identify)
        assign_outline(arena, step);
}
