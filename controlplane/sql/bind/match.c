/* MATCH_RECOGNIZE: a relation that gives each match's slots, under a projection of the measures. */
#include "controlplane/sql/bind/match.h"

static bool lists_column(struct expr_list list, const struct expr *column)
{
    for (uint32_t i = 0; i < list.count; i++) {
        if (list.items[i]->column == column->column)
            return true;
    }
    return false;
}

static struct expr_list slot_columns(struct binder *binder, const struct match_values *values)
{
    struct expr_list columns = {0};
    for (uint32_t s = 0; s < values->slot_count; s++)
        expr_list_add(binder, &columns, values->slots[s].column);
    return columns;
}

/* The slots, once a variable has taken the row. */
static struct expr_list slots_after(struct binder *binder, const struct match_values *values,
                                    uint32_t variable)
{
    struct expr_list after = {0};
    for (const struct slot *slot = values->slots; slot < values->slots + values->slot_count; slot++)
        expr_list_add(
            binder, &after,
            binder_reuse(binder, slot->variable == variable || slot->variable == ANY_VARIABLE
                                     ? slot->update
                                     : slot->column));
    return after;
}

/* Over the slots as they were, and the row. NULL for a variable that takes any row. */
static const struct expr *bind_definition(struct binder *binder, const struct scope *input,
                                          struct match_values *values, uint32_t variable)
{
    const struct term *term = values->syntax->variables[variable].condition;
    if (!term)
        return NULL;
    struct clause clause = {"DEFINE", input, .without_subqueries = true,
                            .match = &(struct match_place){values}};
    const struct expr *condition = bind_condition(binder, &clause, term);
    return binder_replace_columns(binder, (struct expr_list){1, &condition},
                                  slot_columns(binder, values),
                                  slots_after(binder, values, variable))
        .items[0];
}

/* Drops the slots that were only read as the row in question, and adds to `read` what the others
 * read. */
static void keep_read_slots(struct binder *binder, struct match_values *values,
                            struct expr_list *read)
{
    for (uint32_t s = values->slot_count; s--;) {
        if (lists_column(*read, values->slots[s].column))
            binder_list_columns(binder, values->slots[s].update, read);
    }
    uint32_t kept = 0;
    for (uint32_t s = 0; s < values->slot_count; s++) {
        if (lists_column(*read, values->slots[s].column))
            values->slots[kept++] = values->slots[s];
    }
    values->slot_count = kept;
}

/* The expressions of a pattern, while they hold ids. */
struct operands {
    struct expr_list ids, places;
    struct field *fields;
};

static void add_operand(struct binder *binder, struct operands *operands, const struct expr *column,
                        const char *name)
{
    uint32_t place = operands->ids.count;
    expr_list_add(binder, &operands->ids, column);
    expr_list_add(binder, &operands->places, expr_column(binder->arena, place, column->type));
    *ARENA_APPEND(binder->arena, operands->fields, place) = (struct field){name, column->type};
}

static struct expr_list placed(struct binder *binder, const struct operands *operands,
                               struct expr_list exprs)
{
    return binder_replace_columns(binder, exprs, operands->ids, operands->places);
}

/* "price", for messages. */
static const char *operand_text(struct binder *binder, const struct operands *operands,
                                const struct expr *expr)
{
    struct type row = {TYPE_ROW, .field_count = operands->ids.count, .fields = operands->fields};
    return expr_sql(binder->arena, placed(binder, operands, (struct expr_list){1, &expr}).items[0],
                    schema_names(binder->arena, &row));
}

/* "LAST(A.price, 1)". */
static const char *slot_name(struct binder *binder, const struct match_values *values,
                             const struct operands *operands, const struct slot *slot)
{
    struct arena *arena = binder->arena;
    const char *text = slot->args.count ? operand_text(binder, operands, slot->args.items[0]) : "*";
    if (slot->variable != ANY_VARIABLE)
        text = text_join(arena, values->syntax->variables[slot->variable].variable.name, ".", text);
    if (slot->offset)
        text = arena_printf(arena, "%s, %d", text, (int)slot->offset);
    return arena_printf(arena, "%s(%s)", slot->function, text);
}

static struct operands list_operands(struct binder *binder, const struct match_values *values,
                                     const struct flow *flow, struct column_list columns)
{
    struct operands operands = {0};
    for (uint32_t c = 0; c < columns.count; c++)
        add_operand(binder, &operands, flow_column(binder, flow, columns.indexes[c]),
                    flow->relation->schema->fields[columns.indexes[c]].name);
    for (uint32_t i = 0; i < values->lags.count; i++)
        add_operand(binder, &operands, values->lags.items[i],
                    arena_printf(binder->arena, "PREV(%s)",
                                 operand_text(binder, &operands, values->lagged.items[i])));
    for (uint32_t s = 0; s < values->slot_count; s++)
        add_operand(binder, &operands, values->slots[s].column,
                    slot_name(binder, values, &operands, &values->slots[s]));
    return operands;
}

/* The flow's columns that the conditions, the measures, or the slots and lags that those need,
 * read. */
static struct column_list find_read_columns(struct binder *binder, struct match_values *values,
                                            const struct flow *flow, struct expr_list conditions,
                                            struct expr_list measures)
{
    struct expr_list read = {0};
    const struct expr_list lists[] = {conditions, measures, values->lagged};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (uint32_t j = 0; j < lists[i].count; j++) {
            if (lists[i].items[j])
                binder_list_columns(binder, lists[i].items[j], &read);
        }
    }
    keep_read_slots(binder, values, &read);
    for (uint32_t s = 0; s < values->slot_count; s++) {
        if (values->slots[s].args.count)
            binder_list_columns(binder, values->slots[s].args.items[0], &read);
    }
    struct column_list columns = {0};
    for (uint32_t c = 0; c < flow_width(flow); c++) {
        if (lists_column(read, flow_column(binder, flow, c)))
            columns_add(binder->arena, &columns, c);
    }
    return columns;
}

static int64_t bind_within(struct binder *binder, const struct term *term)
{
    int64_t within_ms = term ? bind_duration_ms(binder, "WITHIN", term) : 0;
    if (term && within_ms <= 0)
        binder_fail(binder, term->span, "WITHIN must be longer than zero");
    return within_ms;
}

static struct pattern *make_pattern(struct binder *binder, const struct match_values *values,
                                    const struct operands *operands, struct expr_list conditions,
                                    struct span span)
{
    struct arena *arena = binder->arena;
    const struct match_clause *syntax = values->syntax;
    struct pattern_variable *variables =
        ARENA_NEW(arena, struct pattern_variable, conditions.count);
    for (uint32_t v = 0; v < conditions.count; v++) {
        variables[v] = syntax->variables[v].variable;
        if (conditions.items[v])
            variables[v].condition =
                placed(binder, operands, (struct expr_list){1, &conditions.items[v]}).items[0];
        variables[v].slots = placed(binder, operands, slots_after(binder, values, v)).items;
    }
    struct column_list lags = {0};
    struct expr_list lagged = placed(binder, operands, values->lagged);
    for (uint32_t i = 0; i < lagged.count; i++)
        columns_add(arena, &lags, lagged.items[i]->column);
    struct pattern pattern = {conditions.count,
                              variables,
                              type_row(arena, operands->fields, operands->ids.count),
                              lags,
                              values->slot_count,
                              bind_within(binder, syntax->within),
                              syntax->skip,
                              syntax->skip_variable,
                              binder_where(binder, span)};
    return arena_copy(arena, &pattern, sizeof pattern);
}

static const struct expr *bind_plain_column(struct binder *binder, const struct scope *input,
                                            const char *clause_name, const struct term *term)
{
    struct clause clause = {clause_name, input, .without_subqueries = true};
    const struct expr *expr = bind_term(binder, &clause, term);
    if (expr->kind != EXPR_COLUMN)
        binder_fail(binder, term->span,
                    "%s of MATCH_RECOGNIZE takes columns; compute this in a subquery", clause_name);
    return expr;
}

static struct sort_order bind_order(struct binder *binder, const struct scope *input,
                                    struct match_values *values)
{
    struct order_list list = values->syntax->order;
    struct sort_key *keys = ARENA_NEW(binder->arena, struct sort_key, list.count);
    for (uint32_t i = 0; i < list.count; i++) {
        const struct order_item *item = &list.items[i];
        const struct expr *column = bind_plain_column(binder, input, "ORDER BY", item->term);
        if (type_is_nested(column->type))
            binder_fail(binder, item->term->span, "cannot sort by %s",
                        type_name(binder->arena, column->type));
        if (i == 0 && (!type_is_timestamp(column->type) || item->descending))
            binder_fail(binder, item->term->span,
                        "ORDER BY of MATCH_RECOGNIZE must start with a time attribute, ascending");
        keys[i] = (struct sort_key){flow_position(binder, &input->flow, column->column),
                                    item->descending, item->nulls_first};
    }
    values->order_time = flow_column(binder, &input->flow, keys[0].column);
    values->match_time = expr_column(
        binder->arena, binder_new_id(binder),
        type_with_not_null(binder->arena,
                           type_sized(binder->arena, values->order_time->type->kind, 3, 0), true));
    return (struct sort_order){list.count, keys};
}

static void add_output(struct binder *binder, struct query_result *result, const struct expr *expr,
                       struct name name)
{
    for (uint32_t i = 0; i < result->exprs.count; i++) {
        if (strcmp(result->names[i].text, name.text) == 0)
            binder_fail(binder, name.span,
                        "MATCH_RECOGNIZE already gives a column '%s'; choose another name",
                        name.text);
    }
    result_add(binder, result, expr, name);
}

/* Adds the key's columns to the result, under new ids. */
static struct column_list bind_key(struct binder *binder, const struct scope *input,
                                   struct term_list terms, struct query_result *result)
{
    struct column_list key = {0};
    for (uint32_t i = 0; i < terms.count; i++) {
        const struct term *term = terms.items[i];
        const struct expr *column = bind_plain_column(binder, input, "PARTITION BY", term);
        columns_add(binder->arena, &key, flow_position(binder, &input->flow, column->column));
        add_output(binder, result, expr_column(binder->arena, binder_new_id(binder), column->type),
                   (struct name){binder->facts[column->column].mention.text, term->span});
    }
    return key;
}

static struct flow add_relation(struct binder *binder, struct relation relation,
                                const struct flow *input, const struct match_values *values,
                                const struct query_result *result)
{
    const struct type *operands = relation.match.pattern->operands;
    uint32_t key_count = relation.key.count, width = key_count + values->slot_count + 1;
    struct field *fields = ARENA_NEW(binder->arena, struct field, width);
    uint32_t *ids = ARENA_NEW(binder->arena, uint32_t, width);
    for (uint32_t c = 0; c < width; c++) {
        const struct expr *column = c < key_count   ? result->exprs.items[c]
                                    : c + 1 < width ? values->slots[c - key_count].column
                                                    : values->match_time;
        const char *name = c < key_count ? result->names[c].text
                           : c + 1 < width
                               ? operands->fields[operands->field_count + 1 + c - width].name
                               : "MATCH_ROWTIME()";
        fields[c] = (struct field){name, column->type};
        ids[c] = column->column;
    }
    relation.schema = type_row(binder->arena, fields, width);
    return flow_make(binder, relation, input, 1, ids);
}

struct scope bind_match(struct binder *binder, const struct scope *parent,
                        const struct from_item *item)
{
    const struct match_clause *syntax = item->match;
    /* Its state is by key alone, so its table cannot depend on a row of an enclosing query. */
    struct scope input = bind_from(binder, NULL, syntax->input, (struct hint_list){0});
    struct match_values values = {syntax};
    struct query_result result = {.span = item->span};
    struct relation relation = {&MATCH_RELATION, .span = item->span};
    relation.key = bind_key(binder, &input, syntax->partition, &result);
    relation.match.order = bind_order(binder, &input, &values);

    struct expr_list conditions = {0};
    for (uint32_t v = 0; v < syntax->variable_count; v++)
        expr_list_add(binder, &conditions, bind_definition(binder, &input, &values, v));
    struct clause clause = {"MEASURES", &input, .without_subqueries = true,
                            .match = &(struct match_place){&values, .is_measure = true}};
    for (uint32_t i = 0; i < syntax->measure_count; i++)
        add_output(binder, &result, bind_term(binder, &clause, syntax->measures[i].term),
                   syntax->measures[i].alias);
    if (!result.exprs.count)
        binder_fail(binder, item->span, "MATCH_RECOGNIZE gives no column; add MEASURES");

    relation.match.columns =
        find_read_columns(binder, &values, &input.flow, conditions, result.exprs);
    struct operands operands = list_operands(binder, &values, &input.flow, relation.match.columns);
    relation.match.pattern = make_pattern(binder, &values, &operands, conditions, item->span);
    relation.match.needs_event_time = values.reads_match_time;
    result.flow = add_relation(binder, relation, &input.flow, &values, &result);
    result = result_compute(binder, result);
    return scope_of_flow(binder, parent, result.flow, result.exprs.count, NULL);
}
