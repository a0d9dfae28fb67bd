/* Columns, FIRST, LAST, PREV and aggregates in MATCH_RECOGNIZE. */
#include "controlplane/sql/bind/match.h"

/* LAST and PREV keep a value for each row that they reach over. */
#define MOST_ROWS_BACK 100

static const struct expr *new_column(struct binder *binder, const struct type *type)
{
    return expr_column(binder->arena, binder_new_id(binder), type);
}

static bool same_slot(const struct slot *a, const struct slot *b)
{
    bool is_same = strcmp(a->function, b->function) == 0 && a->variable == b->variable &&
                   a->offset == b->offset && a->args.count == b->args.count;
    for (uint32_t i = 0; is_same && i < a->args.count; i++)
        is_same = expr_equal(a->args.items[i], b->args.items[i]);
    return is_same;
}

/* One being made. */
struct making {
    struct binder *binder;
    struct match_values *values;
    struct span span;
};

#define DO(name, ...) CALL(making->binder, making->span, name, __VA_ARGS__)

static const struct expr *slot_for(const struct making *making, struct slot slot);

static const struct expr *count_of(const struct making *making, uint32_t variable,
                                   struct expr_list args)
{
    return slot_for(making, (struct slot){"COUNT", variable, args});
}

static const struct expr *bigint(const struct making *making, int64_t value)
{
    return expr_integer(making->binder->arena, TYPE_BIGINT, value);
}

static const struct type *slot_type(struct binder *binder, const struct slot *slot)
{
    if (strcmp(slot->function, "COUNT") == 0)
        return type_with_not_null(binder->arena, type_of(TYPE_BIGINT), true);
    const struct type *type = binder_nullable(binder, slot->args.items[0]->type);
    if (strcmp(slot->function, "LISTAGG") == 0)
        return type_of(TYPE_VARCHAR);
    if (strcmp(slot->function, "ARRAY_AGG") == 0)
        return type_array(binder->arena, type);
    if (strcmp(slot->function, "SUM") != 0)
        return type;
    /* With 38 digits, + would round. */
    if (type->kind == TYPE_DECIMAL)
        return type_sized(binder->arena, TYPE_DECIMAL, MAX(37, type->scale), type->scale);
    return type_is_integer(type)    ? type_of(TYPE_BIGINT)
           : type_is_floating(type) ? type_of(TYPE_DOUBLE)
                                    : type;
}

static const struct expr *count_update(const struct making *making, const struct slot *slot)
{
    const struct expr *update = DO("+", slot->column, bigint(making, 1));
    for (uint32_t i = 0; i < slot->args.count; i++)
        update = DO("CASE", DO("IS NULL", slot->args.items[i]), slot->column, update);
    return update;
}

static const struct expr *slot_update(const struct making *making, struct slot slot)
{
    struct binder *binder = making->binder;
    const char *name = slot.function;
    if (strcmp(name, "COUNT") == 0)
        return count_update(making, &slot);
    const struct expr *old = slot.column, *value = binder_reuse(binder, slot.args.items[0]);
    if (strcmp(name, "LAST") == 0)
        return slot.offset-- ? slot_for(making, slot) : value;
    if (strcmp(name, "FIRST") == 0) {
        const struct expr *count = count_of(making, slot.variable, (struct expr_list){0});
        return DO("CASE", DO("=", count, bigint(making, slot.offset)), value, old);
    }
    if (strcmp(name, "ARRAY_AGG") == 0)
        return DO("COALESCE", DO("ARRAY_APPEND", old, value), DO("ARRAY", value));
    value = binder_cast(binder, making->span, value, old->type);
    if (IS_ANY(name, "MIN", "MAX"))
        return DO("CASE", DO(name[1] == 'I' ? "<" : ">", value, old), value,
                  DO("COALESCE", old, value));
    if (strcmp(name, "FIRST_VALUE") == 0)
        return DO("COALESCE", old, value);
    if (strcmp(name, "LAST_VALUE") == 0)
        return DO("COALESCE", value, old);
    if (strcmp(name, "SUM") == 0)
        return DO("COALESCE", binder_cast(binder, making->span, DO("+", old, value), old->type),
                  old, value);
    const struct expr *separator = slot.args.count > 1
                                       ? slot.args.items[1]
                                       : expr_literal(binder->arena, type_of(TYPE_VARCHAR),
                                                      (struct value){.bytes = slice_of(",")});
    return DO("COALESCE", DO("||", DO("||", old, separator), value), old, value);
}

/* Its column. A slot comes after those that its update reads. */
static const struct expr *slot_for(const struct making *making, struct slot slot)
{
    struct binder *binder = making->binder;
    struct match_values *values = making->values;
    binder_spend(binder, values->slot_count / 16);
    for (uint32_t i = 0; i < values->slot_count; i++) {
        if (same_slot(&values->slots[i], &slot))
            return values->slots[i].column;
    }
    slot.column = new_column(binder, slot_type(binder, &slot));
    slot.update = binder_cast(binder, making->span, slot_update(making, slot), slot.column->type);
    *ARENA_APPEND(binder->arena, values->slots, values->slot_count) = slot;
    binder_check_columns(binder, values->slot_count, making->span);
    return slot.column;
}

static const struct expr *lag_of(const struct making *making, const struct expr *column)
{
    struct binder *binder = making->binder;
    struct match_values *values = making->values;
    for (uint32_t i = 0; i < values->lags.count; i++) {
        if (values->lagged.items[i]->column == column->column)
            return values->lags.items[i];
    }
    const struct expr *lag = new_column(binder, binder_nullable(binder, column->type));
    expr_list_add(binder, &values->lags, lag);
    expr_list_add(binder, &values->lagged, column);
    binder_check_columns(binder, values->lags.count, making->span);
    return lag;
}

static void note_aggregated(struct binder *binder, const struct match_place *place,
                            uint32_t variable, struct span span)
{
    if (place->aggregated->has_variable && place->aggregated->variable != variable)
        binder_fail(binder, span, "all columns in %s must be of one pattern variable",
                    place->inside);
    *place->aggregated = (struct aggregated){true, variable};
}

static const struct expr *bind_column(struct binder *binder, const struct clause *clause,
                                      const struct term *term)
{
    const struct match_place *place = clause->match;
    struct making making = {binder, place->values, term->span};
    struct names path = term->path;
    uint32_t variable =
        path.count > 1 ? match_find_variable(place->values->syntax, path.items[0].text) : NO_COLUMN;
    if (variable == NO_COLUMN)
        variable = ANY_VARIABLE;
    else
        path = (struct names){path.count - 1, path.items + 1};
    /* Fields are taken afterwards, so that they can be NULL. */
    const struct expr *value = bind_name(binder, clause, path), *column = value;
    uint32_t field_count = 0;
    for (; expr_is_call(column, "FIELD"); field_count++)
        column = column->args[0];
    if (column->kind != EXPR_COLUMN)
        return value;
    for (int64_t i = 0; i < place->lag; i++)
        column = lag_of(&making, column);
    if (place->aggregated) {
        note_aggregated(binder, place, variable, term->span);
    } else {
        struct slot slot = {place->inside ? place->inside : "LAST", variable,
                            .offset = place->offset};
        expr_list_add(binder, &slot.args, column);
        column = slot_for(&making, slot);
    }
    for (uint32_t i = path.count - field_count; i < path.count; i++)
        column = bind_field(binder, column, path.items[i]);
    return column;
}

static void check_call(struct binder *binder, const struct term *term, const char *outer)
{
    if (term->call.distinct || term->call.filter || term->call.ignores_nulls)
        binder_fail(binder, term->span,
                    "in MATCH_RECOGNIZE, %s takes no DISTINCT, FILTER or IGNORE NULLS",
                    term->name.text);
    if (outer)
        binder_fail(binder, term->span, "%s cannot stand inside %s", term->name.text, outer);
}

static int64_t bind_offset(struct binder *binder, const struct term *term, int64_t fallback,
                           int64_t most)
{
    if (term->args.count < 1 || term->args.count > 2)
        binder_fail(binder, term->span, "%s takes a value, and perhaps a number of rows",
                    term->name.text);
    if (term->args.count == 1)
        return fallback;
    const struct expr *offset = bind_constant(binder, "a number of rows", term->args.items[1]);
    if (offset->kind != EXPR_LITERAL || !type_is_integer(offset->type) || offset->literal.null ||
        offset->literal.i64 < 0 || offset->literal.i64 > most)
        binder_fail(binder, term->args.items[1]->span, "%s takes a number of rows from 0 to %d",
                    term->name.text, (int)most);
    return offset->literal.i64;
}

/* It chooses the row of each column inside it. */
static const struct expr *bind_navigation(struct binder *binder, const struct clause *clause,
                                          const struct term *term)
{
    const char *name = term->name.text;
    struct match_place place = *clause->match;
    struct clause inner = *clause;
    inner.match = &place;
    if (strcmp(name, "PREV") == 0) {
        check_call(binder, term, place.lag ? "PREV" : NULL);
        place.lag = bind_offset(binder, term, 1, MOST_ROWS_BACK);
    } else {
        check_call(binder, term, place.inside);
        place.inside = name;
        place.offset = bind_offset(binder, term, 0, *name == 'L' ? MOST_ROWS_BACK : INT32_MAX);
    }
    return bind_term(binder, &inner, term->args.items[0]);
}

static struct expr_list bind_arguments(struct binder *binder, const struct clause *clause,
                                       const struct term *term, uint32_t *variable)
{
    struct aggregated aggregated = {.variable = ANY_VARIABLE};
    struct match_place place = *clause->match;
    place.inside = term->name.text;
    place.aggregated = &aggregated;
    struct clause inner = *clause;
    inner.match = &place;
    const struct term *first = term->args.count == 1 ? term->args.items[0] : NULL;
    struct expr_list args = {0};
    if (!first || first->kind != TERM_STAR || strcmp(term->name.text, "COUNT") != 0) {
        args = bind_terms(binder, &inner, term->args);
    } else if (first->path.count) {
        aggregated.variable = match_find_variable(place.values->syntax, first->path.items[0].text);
        if (aggregated.variable == NO_COLUMN || first->path.count > 1)
            binder_fail(binder, first->span, "PATTERN has no variable '%s'",
                        first->path.items[first->path.count - 1].text);
    }
    *variable = aggregated.variable;
    return args;
}

static const struct expr *bind_aggregate(struct binder *binder, const struct clause *clause,
                                         const struct term *term)
{
    const char *name = term->name.text;
    if (!IS_ANY(name, "COUNT", "SUM", "AVG", "MIN", "MAX", "FIRST_VALUE", "LAST_VALUE", "LISTAGG",
                "ARRAY_AGG"))
        binder_fail(binder, term->span,
                    "%s is not supported in MATCH_RECOGNIZE; there are COUNT, SUM, AVG, MIN, MAX, "
                    "FIRST_VALUE, LAST_VALUE, LISTAGG and ARRAY_AGG",
                    name);
    check_call(binder, term, clause->match->inside);
    const struct making *making = &(struct making){binder, clause->match->values, term->span};
    bool is_average = strcmp(name, "AVG") == 0;
    struct slot slot = {is_average ? "SUM" : name};
    slot.args = bind_arguments(binder, clause, term, &slot.variable);
    const struct type *type = call_make(binder, name, slot.args, false, term->span).call.type;
    const struct expr *value = slot_for(making, slot);
    if (is_average && type->kind == TYPE_DECIMAL)
        value = binder_cast(binder, term->span, value,
                            type_sized(binder->arena, TYPE_DECIMAL, 38, value->type->scale));
    if (is_average)
        value = DO("/", value, count_of(making, slot.variable, slot.args));
    return binder_cast(binder, term->span, value, type);
}

static const struct expr *bind_match_time(struct binder *binder, const struct clause *clause,
                                          const struct term *term)
{
    struct match_values *values = clause->match->values;
    if (!clause->match->is_measure)
        binder_fail(binder, term->span, "%s stands only in MEASURES", term->name.text);
    check_call(binder, term, clause->match->inside);
    if (strcmp(term->name.text, "MATCH_PROCTIME") == 0) {
        if (term->args.count)
            binder_fail(binder, term->span, "MATCH_PROCTIME takes no argument");
        return binder_call(binder, term->span, "PROCTIME", NULL, 0);
    }
    struct clause plain = {clause->name, clause->scope, .without_subqueries = true};
    if (term->args.count > 1 ||
        (term->args.count &&
         !expr_equal(bind_term(binder, &plain, term->args.items[0]), values->order_time)))
        binder_fail(binder, term->span,
                    "MATCH_ROWTIME takes the time column of ORDER BY, or nothing");
    values->reads_match_time = true;
    return values->match_time;
}

const struct expr *bind_match_value(struct binder *binder, const struct clause *clause,
                                    const struct term *term)
{
    if (term->kind == TERM_NAME)
        return bind_column(binder, clause, term);
    if (term->kind != TERM_CALL || term->call.over)
        return NULL;
    const char *name = term->name.text;
    if (IS_ANY(name, "FIRST", "LAST", "PREV"))
        return bind_navigation(binder, clause, term);
    if (IS_ANY(name, "MATCH_ROWTIME", "MATCH_PROCTIME"))
        return bind_match_time(binder, clause, term);
    if (IS_ANY(name, "NEXT", "CLASSIFIER", "MATCH_NUMBER", "CURRENT_WATERMARK"))
        binder_fail(binder, term->span, "%s is not supported in MATCH_RECOGNIZE", name);
    return aggregate_exists(name) ? bind_aggregate(binder, clause, term) : NULL;
}
