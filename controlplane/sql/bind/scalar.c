/* From terms to typed expressions. */
#include "controlplane/sql/bind/catalog.h"

struct expr_list bind_terms(struct binder *binder, const struct clause *clause,
                            struct term_list terms)
{
    struct expr_list exprs = {0};
    for (uint32_t i = 0; i < terms.count; i++)
        expr_list_add(binder, &exprs, bind_term(binder, clause, terms.items[i]));
    return exprs;
}

struct expr_list bind_row(struct binder *binder, const struct clause *clause,
                          const struct term *term)
{
    struct term *lone = (struct term *)term;
    return bind_terms(binder, clause,
                      term_is_operator(term, "ROW") ? term->args : (struct term_list){1, &lone});
}

/* Rows compare field by field, so that a NULL field makes the answer unknown. */
static const struct expr *compare_rows(struct binder *binder, struct span span, const char *sign,
                                       struct expr_list left, struct expr_list right)
{
    if (*sign == '<' || *sign == '>')
        flink_note(binder->script, span, "Flink does not compare rows with < or >");
    if (left.count != right.count)
        binder_fail(binder, span, "cannot compare a row of %u values with one of %u", left.count,
                    right.count);
    bool is_equality = strcmp(sign, "=") == 0;
    bool is_order = sign[0] == '<' || sign[0] == '>';
    const char *strict = sign[0] == '<' ? "<" : ">";
    struct expr_list cases = {0};
    for (uint32_t i = 0; i < left.count; i++) {
        struct expr_list tests = {0};
        for (uint32_t same = 0; is_order && same < i; same++)
            expr_list_add(
                binder, &tests,
                binder_reuse(binder, CALL(binder, span, "=", left.items[same], right.items[same])));
        const char *name = is_order && i + 1 < left.count ? strict : sign;
        expr_list_add(binder, &tests, CALL(binder, span, name, left.items[i], right.items[i]));
        expr_list_add(binder, &cases, binder_combine(binder, span, "AND", tests));
    }
    return binder_combine(binder, span, is_equality ? "AND" : "OR", cases);
}

static bool compares_rows(const struct term *term)
{
    for (uint32_t i = 0; i < term->args.count; i++) {
        if (!term_is_operator(term->args.items[i], "ROW"))
            return false;
    }
    return IS_ANY(term->name.text, "=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM", "IN");
}

static const struct expr *bind_row_comparison(struct binder *binder, const struct clause *clause,
                                              const struct term *term)
{
    /* In Flink, <> between rows is never unknown. */
    const char *sign = term_is_operator(term, "IN")   ? "="
                       : term_is_operator(term, "<>") ? "IS DISTINCT FROM"
                                                      : term->name.text;
    struct expr_list left = bind_row(binder, clause, term->args.items[0]), cases = {0};
    for (uint32_t i = 1; i < term->args.count; i++) {
        struct expr_list right = bind_row(binder, clause, term->args.items[i]);
        const struct expr *test = compare_rows(binder, term->span, sign, left, right);
        expr_list_add(binder, &cases, i > 1 ? binder_reuse(binder, test) : test);
    }
    return binder_combine(binder, term->span, "OR", cases);
}

static const struct expr *within(struct binder *binder, struct span span, const struct expr *value,
                                 const struct expr *low, const struct expr *high)
{
    return CALL(binder, span, "AND", CALL(binder, span, ">=", value, low),
                CALL(binder, span, "<=", binder_reuse(binder, value), high));
}

static const struct expr *bind_between(struct binder *binder, const struct clause *clause,
                                       const struct term *term)
{
    const struct expr **args = bind_terms(binder, clause, term->args).items;
    const struct expr *test = within(binder, term->span, args[0], args[1], args[2]);
    if (!term->name.text)
        return test;
    const struct expr *reversed = within(binder, term->span, args[0], args[2], args[1]);
    return CALL(binder, term->span, "OR", test, binder_reuse(binder, reversed));
}

static const struct expr *bind_simple_case(struct binder *binder, const struct clause *clause,
                                           const struct term *term)
{
    const struct expr *subject = bind_term(binder, clause, term->args.items[0]);
    struct expr_list args = {0};
    for (uint32_t i = 1; i < term->args.count; i++) {
        const struct term *arg = term->args.items[i];
        if (!term_is_operator(arg, "WHEN")) {
            expr_list_add(binder, &args, bind_term(binder, clause, arg));
            continue;
        }
        struct expr_list tests = bind_terms(binder, clause, arg->args);
        for (uint32_t value = 0; value < tests.count; value++)
            tests.items[value] =
                CALL(binder, arg->span, "=", binder_reuse(binder, subject), tests.items[value]);
        expr_list_add(binder, &args, binder_combine(binder, arg->span, "OR", tests));
    }
    return binder_call(binder, term->span, "CASE", args.items, args.count);
}

static const struct expr *bind_cast(struct binder *binder, const struct clause *clause,
                                    const struct term *term)
{
    const struct expr *value = bind_term(binder, clause, term->args.items[0]);
    bool tries = strcmp(term->name.text, "TRY_CAST") == 0;
    /* Flink takes no notice of a TIME's precision. */
    const struct type *type = term->type->kind == TYPE_TIME ? type_of(TYPE_TIME) : term->type;
    type = type_with_not_null(binder->arena, type, value->type->not_null && !tries);
    const struct expr *cast =
        expr_cast(&binder->context, value, type, tries ? CAST_TRY : CAST_EXPLICIT,
                  binder_where(binder, term->span), binder->error);
    if (!cast)
        binder_fail_at(binder, term->span);
    return cast;
}

bool scalar_function_exists(const char *name)
{
    for (const struct function_family *family = FUNCTION_FAMILIES; family->functions; family++) {
        for (const struct function *function = family->functions; function->name; function++) {
            if (strcmp(function->name, name) == 0)
                return true;
        }
    }
    return false;
}

void refuse_function(struct binder *binder, struct name name)
{
    /* Flink has these, so they are not slips. */
    if (IS_ANY(name.text, "LEAD", "NTILE", "CUME_DIST", "PERCENT_RANK", "NTH_VALUE",
               "SOURCE_WATERMARK", "GROUP_ID", "APPROX_COUNT_DISTINCT"))
        binder_fail(binder, name.span, "the function %s is not supported", name.text);
    if (IS_ANY(name.text, "FIRST", "LAST", "PREV", "MATCH_ROWTIME", "MATCH_PROCTIME"))
        binder_fail(binder, name.span, "%s stands only in MATCH_RECOGNIZE", name.text);
    struct suggestion best = suggestion_for(name.text);
    aggregate_offer_names(&best);
    function_offer_names(binder, &best);
    for (const struct function_family *family = FUNCTION_FAMILIES; family->functions; family++) {
        for (const struct function *function = family->functions; function->name; function++)
            suggestion_offer(&best, function->name);
    }
    error_set(binder->error, "unknown function '%s'", name.text);
    binder_fail_suggesting(binder, name.span, &best);
}

static const struct expr *bind_function(struct binder *binder, const struct clause *clause,
                                        const struct term *term)
{
    struct plugin *plugin = function_find(binder, term->name.text);
    if (plugin)
        return bind_plugin_call(binder, clause, plugin, term);
    if (term->call.over)
        return bind_over(binder, clause, term);
    const struct expr *grouped = bind_group_call(binder, clause, term);
    if (grouped)
        return grouped;
    if (strcmp(term->name.text, "CURRENT_DATABASE") == 0 && term->args.count == 0)
        return expr_literal(binder->arena, type_of(TYPE_VARCHAR),
                            (struct value){.bytes = slice_of(binder->catalog->current.database)});
    if (strcmp(term->name.text, "CURRENT_WATERMARK") == 0 && strcmp(clause->name, "ON") == 0)
        binder_fail(binder, term->span, "CURRENT_WATERMARK is not supported in ON; use WHERE");
    if (!scalar_function_exists(term->name.text))
        refuse_function(binder, term->name);
    if (term->call.distinct || term->call.filter)
        binder_fail(binder, term->span, "%s is not an aggregate, so it takes no %s",
                    term->name.text, term->call.distinct ? "DISTINCT" : "FILTER");
    struct expr_list args = bind_terms(binder, clause, term->args);
    return binder_call(binder, term->span, term->name.text, args.items, args.count);
}

/* row['name'], or row[n] counting from 1. */
static const struct expr *bind_row_item(struct binder *binder, const struct term *term,
                                        const struct expr *row, const struct expr *key)
{
    struct span span = term->args.items[1]->span;
    bool is_constant = key->kind == EXPR_LITERAL && !key->literal.null;
    if (is_constant && type_is_string(key->type))
        return bind_field(
            binder, row,
            (struct name){arena_copy_slice(binder->arena, key->literal.bytes).data, span});
    if (!is_constant || !type_is_integer(key->type) || key->literal.i64 < 1 ||
        key->literal.i64 > row->type->field_count)
        binder_fail(binder, span,
                    "a ROW's field in brackets must be a constant: its name in quotes, or a number "
                    "from 1 to %u",
                    row->type->field_count);
    return CALL(binder, term->span, "FIELD", row,
                expr_integer(binder->arena, TYPE_INT, key->literal.i64 - 1));
}

static const struct expr *bind_operator(struct binder *binder, const struct clause *clause,
                                        const struct term *term)
{
    if (compares_rows(term))
        return bind_row_comparison(binder, clause, term);
    struct expr_list args = bind_terms(binder, clause, term->args);
    if (term_is_operator(term, "ITEM") && args.items[0]->type->kind == TYPE_ROW)
        return bind_row_item(binder, term, args.items[0], args.items[1]);
    return binder_call(binder, term->span, term->name.text, args.items, args.count);
}

static const struct expr *bind_by_kind(struct binder *binder, const struct clause *clause,
                                       const struct term *term)
{
    switch (term->kind) {
    case TERM_LITERAL:
        return expr_literal(binder->arena, term->type, term->value);
    case TERM_NAME:
        return bind_name(binder, clause, term->path);
    case TERM_FIELD:
        return bind_field(binder, bind_term(binder, clause, term->args.items[0]), term->name);
    case TERM_OPERATOR:
        return bind_operator(binder, clause, term);
    case TERM_CALL:
        return bind_function(binder, clause, term);
    case TERM_CAST:
        return bind_cast(binder, clause, term);
    case TERM_BETWEEN:
        return bind_between(binder, clause, term);
    case TERM_SIMPLE_CASE:
        return bind_simple_case(binder, clause, term);
    case TERM_SUBQUERY:
    case TERM_EXISTS:
    case TERM_ANY:
        return bind_subquery(binder, clause, term);
    case TERM_STAR:
    case TERM_GROUPING:
        break;
    }
    binder_fail(binder, term->span, "* stands only in a select list and in COUNT(*)");
}

const struct expr *bind_term(struct binder *binder, const struct clause *clause,
                             const struct term *term)
{
    binder_check_depth(binder, ++binder->depth, term->span);
    flink_note_term(binder->script, term);
    const struct expr *expr = clause->match ? bind_match_value(binder, clause, term) : NULL;
    expr = expr ? expr : bind_by_kind(binder, clause, term);
    binder->depth--;
    return clause->scope->grouping ? grouping_loosen(binder, clause->scope->grouping, expr) : expr;
}

const struct expr *bind_condition(struct binder *binder, const struct clause *clause,
                                  const struct term *term)
{
    const struct expr *condition = bind_term(binder, clause, term);
    if (condition->type->kind == TYPE_NULL)
        return expr_null(binder->arena, type_of(TYPE_BOOLEAN));
    if (condition->type->kind != TYPE_BOOLEAN)
        binder_fail(binder, term->span, "%s needs a BOOLEAN condition, but this is %s",
                    clause->name, type_name(binder->arena, condition->type));
    return condition;
}

const struct expr *bind_constant(struct binder *binder, const char *what, const struct term *term)
{
    if (term->kind == TERM_NAME)
        binder_fail(binder, term->span, "%s must be a constant", what);
    struct scope empty = {0};
    struct clause clause = {what, &empty, .without_subqueries = true};
    return bind_term(binder, &clause, term);
}

int64_t bind_duration_ms(struct binder *binder, const char *what, const struct term *term)
{
    /* Ten thousand years. Sums of a few such lengths and a time cannot overflow. */
    const int64_t longest_ms = INT64_C(3652500) * SECONDS_PER_DAY * 1000;
    const struct expr *expr = bind_constant(binder, what, term);
    if (expr->type->kind == TYPE_INTERVAL_MONTHS)
        binder_fail(binder, term->span,
                    "%s cannot be in months or years, whose lengths vary; use DAY", what);
    if (expr->kind != EXPR_LITERAL || expr->type->kind != TYPE_INTERVAL_MILLIS ||
        expr->literal.null)
        binder_fail(binder, term->span, "%s must be an interval, such as INTERVAL '10' SECOND",
                    what);
    if (expr->literal.i64 > longest_ms || expr->literal.i64 < -longest_ms)
        binder_fail(binder, term->span, "%s must be under 10,000 years", what);
    return expr->literal.i64;
}
