/* Expressions. From the loosest: OR, AND, NOT, comparisons and IS, + and -, then * / % and ||. */
#include "controlplane/sql/parse/parser.h"

struct term *term_new(struct parser *parser, enum term_kind kind, const char *name,
                      struct span start)
{
    struct term *term = ARENA_NEW(parser->arena, struct term, 1);
    *term = (struct term){kind, 1, parser_since(parser, start), {name, start}};
    return term;
}

struct term *term_add(struct parser *parser, struct term *term, struct term *arg)
{
    *ARENA_APPEND(parser->arena, term->args.items, term->args.count) = arg;
    term->span = parser_since(parser, term->span);
    term->depth = MAX(term->depth, arg->depth + 1);
    parser_check_depth(parser, term->depth);
    return term;
}

/* Starts a term whose first argument is already read. */
static struct term *after(struct parser *parser, enum term_kind kind, const char *name,
                          struct term *first)
{
    return term_add(parser, term_new(parser, kind, name, first->span), first);
}

static struct term *negate_if(struct parser *parser, bool negated, struct term *term)
{
    return negated ? after(parser, TERM_OPERATOR, "NOT", term) : term;
}

static struct term *close_with(struct parser *parser, struct term *term, const char *closing)
{
    parser_expect(parser, closing);
    term->span = parser_since(parser, term->span);
    return term;
}

/* Adds terms, with commas between them, up to a closing bracket. */
static struct term *add_list(struct parser *parser, struct term *term, const char *closing)
{
    do
        term_add(parser, term, parse_term(parser));
    while (parser_accept(parser, ","));
    return close_with(parser, term, closing);
}

static struct term *parse_case(struct parser *parser)
{
    struct term *term = term_new(parser, TERM_OPERATOR, "CASE", parser_take(parser).span);
    if (!parser_sees(parser, "WHEN")) {
        term->kind = TERM_SIMPLE_CASE;
        term_add(parser, term, parse_term(parser));
    }
    parser_expect(parser, "WHEN");
    do {
        /* WHEN 1, 2 THEN x is kept as the operator WHEN over the values. */
        struct term *when = parse_term(parser);
        if (term->kind == TERM_SIMPLE_CASE) {
            when = after(parser, TERM_OPERATOR, "WHEN", when);
            while (parser_accept(parser, ","))
                term_add(parser, when, parse_term(parser));
        }
        term_add(parser, term, when);
        parser_expect(parser, "THEN");
        term_add(parser, term, parse_term(parser));
    } while (parser_accept(parser, "WHEN"));
    bool has_else = parser_accept(parser, "ELSE");
    term_add(parser, term, has_else ? parse_term(parser) : term_null(parser, type_of(TYPE_NULL)));
    return close_with(parser, term, "END");
}

/* What stands in brackets: a query, or the operator ROW over one or more terms. */
static struct term *parse_bracketed(struct parser *parser)
{
    struct span start = parser_here(parser);
    parser_expect(parser, "(");
    struct term *term = term_new(parser, TERM_SUBQUERY, NULL, start);
    if (parser_sees_query(parser)) {
        term->query = parse_query(parser);
        return close_with(parser, term, ")");
    }
    struct term *first = parse_term(parser);
    if (first->kind == TERM_SUBQUERY && !parser_sees(parser, ",")) {
        term->query = parse_query_after(parser, first->query);
        return close_with(parser, term, ")");
    }
    term = term_add(parser, term_new(parser, TERM_OPERATOR, "ROW", start), first);
    return parser_accept(parser, ",") ? add_list(parser, term, ")") : close_with(parser, term, ")");
}

static bool sees_call_of_rows(struct parser *parser, uint32_t distance)
{
    static const char *const CALLS[] = {"FIRST (", "LAST (", "COUNT (", "SUM (",
                                        "AVG (",   "MIN (",  "MAX ("};
    for (size_t i = 0; i < COUNT_OF(CALLS); i++) {
        if (parser_sees_at(parser, distance, CALLS[i]))
            return true;
    }
    return false;
}

static struct term *parse_column(struct parser *parser)
{
    struct names path = parse_path(parser, "an expression");
    if (parser_sees(parser, "("))
        parser_fail(parser, path_span(path), "unknown function '%s.%s'", path.items[0].text,
                    path.items[path.count - 1].text);
    bool is_star = parser_accept(parser, ". *");
    struct term *term = term_new(parser, is_star ? TERM_STAR : TERM_NAME, NULL, path_span(path));
    term->path = path;
    return term;
}

static bool sees_call(struct parser *parser)
{
    static const char *const RESERVED_FUNCTIONS[] = {"LEFT", "RIGHT", "LIKE", NULL};
    return (parser_sees_name(parser) || parser_sees_any(parser, RESERVED_FUNCTIONS)) &&
           parser_sees_at(parser, 1, "(");
}

static struct term *parse_primary(struct parser *parser)
{
    static const char *const CLOCKS[] = {"CURRENT_TIMESTAMP", "CURRENT_DATE", "CURRENT_TIME",
                                         "LOCALTIMESTAMP",    "LOCALTIME",    NULL};
    struct span start = parser_here(parser);
    struct term *term = parse_literal(parser);
    if (term)
        return term;
    if (parser_sees(parser, "(")) {
        term = parse_bracketed(parser);
        if (term->args.count != 1)
            return term;
        term->args.items[0]->span = term->span;
        return parse_interval_between(parser, term->args.items[0]);
    }
    if (parser_sees(parser, "CASE"))
        return parse_case(parser);
    if (parser_sees(parser, "EXISTS (")) {
        parser_take(parser);
        struct query *query = parse_bracketed_query(parser);
        term = term_new(parser, TERM_EXISTS, NULL, start);
        term->query = query;
        return term;
    }
    if (parser_accept(parser, "ROW ("))
        return add_list(parser, term_new(parser, TERM_OPERATOR, "ROW", start), ")");
    if (parser_accept(parser, "ARRAY ["))
        return add_list(parser, term_new(parser, TERM_OPERATOR, "ARRAY", start), "]");
    if (parser_accept(parser, "MAP ["))
        return add_list(parser, term_new(parser, TERM_OPERATOR, "MAP", start), "]");
    if (parser_sees(parser, "MULTISET ["))
        parser_refuse(parser, start, "MULTISET");
    /* With one row for each match, these two change nothing. */
    if (parser->is_in_match && (parser_sees(parser, "RUNNING") || parser_sees(parser, "FINAL")) &&
        sees_call_of_rows(parser, 1))
        parser_take(parser);
    if (sees_call(parser))
        return parse_call(parser);
    const char *clock = parser_accept_any(parser, CLOCKS);
    return clock ? term_new(parser, TERM_CALL, clock, start) : parse_column(parser);
}

static struct term *parse_postfix(struct parser *parser)
{
    struct term *term = parse_primary(parser);
    for (;;) {
        if (parser_accept(parser, "[")) {
            term = after(parser, TERM_OPERATOR, "ITEM", term);
            close_with(parser, term_add(parser, term, parse_term(parser)), "]");
        } else if (parser_accept(parser, ".")) {
            struct name name = parse_name(parser, "a field name");
            term = after(parser, TERM_FIELD, NULL, term);
            term->name = name;
        } else if (parser_sees(parser, "::")) {
            parser_fail(parser, parser_here(parser),
                        "'::' is not supported; write CAST(x AS type)");
        } else {
            return term;
        }
    }
}

static struct term *parse_signed(struct parser *parser)
{
    while (parser_accept(parser, "+"))
        continue;
    if (!parser_sees(parser, "-") || parser_peek(parser, 1).kind == TOKEN_NUMBER)
        return parse_postfix(parser);
    struct term *term = term_new(parser, TERM_OPERATOR, "NEGATE", parser_take(parser).span);
    parser_descend(parser);
    term_add(parser, term, parse_signed(parser));
    parser_ascend(parser);
    return term;
}

static struct term *parse_chain(struct parser *parser, const char *const *signs,
                                struct term *(*parse_link)(struct parser *))
{
    struct term *term = parse_link(parser);
    for (const char *sign; (sign = parser_accept_any(parser, signs));) {
        term = after(parser, TERM_OPERATOR, sign, term);
        term_add(parser, term, parse_link(parser));
    }
    return term;
}

static struct term *parse_product(struct parser *parser)
{
    static const char *const SIGNS[] = {"*", "/", "%", "||", NULL};
    return parse_chain(parser, SIGNS, parse_signed);
}

struct term *parse_operand(struct parser *parser)
{
    static const char *const SIGNS[] = {"+", "-", NULL};
    return parse_chain(parser, SIGNS, parse_product);
}

static struct term *parse_is(struct parser *parser, struct term *left)
{
    static const char *const TESTS[] = {"NULL",          "TRUE", "FALSE", "UNKNOWN",
                                        "DISTINCT FROM", "JSON", NULL};
    static const char *const JSON_KINDS[] = {"VALUE", "OBJECT", "ARRAY", "SCALAR", NULL};
    bool negated = parser_accept(parser, "NOT");
    const char *test = parser_expect_any(parser, TESTS);
    const char *name =
        arena_printf(parser->arena, "IS %s", strcmp(test, "UNKNOWN") ? test : "NULL");
    struct term *term = after(parser, TERM_OPERATOR, name, left);
    if (strcmp(test, "DISTINCT FROM") == 0)
        term_add(parser, term, parse_operand(parser));
    if (strcmp(test, "JSON") == 0) {
        const char *kind = parser_accept_any(parser, JSON_KINDS);
        term_add(parser, term, term_string(parser, term->span, slice_of(kind ? kind : "VALUE")));
    }
    return negate_if(parser, negated, term);
}

static struct term *any_of(struct parser *parser, struct term *left, const char *sign,
                           struct query *query)
{
    struct term *term = after(parser, TERM_ANY, sign, left);
    term->query = query;
    return term;
}

static struct term *parse_in(struct parser *parser, struct term *left)
{
    struct term *list = parse_bracketed(parser);
    if (list->kind == TERM_SUBQUERY)
        return any_of(parser, left, "=", list->query);
    struct term *term = after(parser, TERM_OPERATOR, "IN", left);
    for (uint32_t i = 0; i < list->args.count; i++)
        term_add(parser, term, list->args.items[i]);
    return term;
}

static struct term *parse_between(struct parser *parser, struct term *left)
{
    bool symmetric = !parser_accept(parser, "ASYMMETRIC") && parser_accept(parser, "SYMMETRIC");
    struct term *term = after(parser, TERM_BETWEEN, symmetric ? "SYMMETRIC" : NULL, left);
    term_add(parser, term, parse_operand(parser));
    parser_expect(parser, "AND");
    return term_add(parser, term, parse_operand(parser));
}

static struct term *parse_pattern(struct parser *parser, const char *name, struct term *left)
{
    struct term *term = after(parser, TERM_OPERATOR, name, left);
    term_add(parser, term, parse_operand(parser));
    return parser_accept(parser, "ESCAPE") ? term_add(parser, term, parse_operand(parser)) : term;
}

static struct term *parse_overlaps(struct parser *parser, struct term *left)
{
    struct term *periods[] = {left, parse_operand(parser)};
    struct term *term = term_new(parser, TERM_OPERATOR, "OVERLAPS", left->span);
    for (size_t i = 0; i < COUNT_OF(periods); i++) {
        if (!term_is_operator(periods[i], "ROW") || periods[i]->args.count != 2)
            parser_fail(parser, periods[i]->span, "OVERLAPS takes (start, end) on either side");
        term_add(parser, term, periods[i]->args.items[0]);
        term_add(parser, term, periods[i]->args.items[1]);
    }
    return term;
}

/* NULL if no comparison sign comes next. */
static struct term *parse_comparison(struct parser *parser, struct term *left)
{
    static const struct {
        const char *written, *sign, *opposite;
    } SIGNS[] = {{"=", "=", "<>"},  {"<>", "<>", "="}, {"!=", "<>", "="}, {"<", "<", ">="},
                 {"<=", "<=", ">"}, {">", ">", "<="},  {">=", ">=", "<"}};
    static const char *const QUANTIFIERS[] = {"ALL (", "ANY (", "SOME (", NULL};
    for (size_t i = 0; i < COUNT_OF(SIGNS); i++) {
        if (!parser_accept(parser, SIGNS[i].written))
            continue;
        if (*SIGNS[i].written == '!')
            flink_note(parser->lexer.script, parser->previous.span, "Flink lacks !=; write <>");
        if (!parser_sees_any(parser, QUANTIFIERS)) {
            struct term *term = after(parser, TERM_OPERATOR, SIGNS[i].sign, left);
            return term_add(parser, term, parse_operand(parser));
        }
        bool all = parser_sees(parser, "ALL");
        parser_take(parser);
        struct query *query = parse_bracketed_query(parser);
        return negate_if(parser, all,
                         any_of(parser, left, all ? SIGNS[i].opposite : SIGNS[i].sign, query));
    }
    return NULL;
}

/* NULL if nothing that tests `left` comes next. */
static struct term *parse_test(struct parser *parser, struct term *left)
{
    static const char *const NEGATED[] = {"NOT IN", "NOT BETWEEN", "NOT LIKE", "NOT SIMILAR", NULL};
    if (parser_accept(parser, "IS"))
        return parse_is(parser, left);
    if (parser_accept(parser, "OVERLAPS"))
        return parse_overlaps(parser, left);
    if (parser_sees(parser, "ILIKE") || parser_sees(parser, "NOT ILIKE"))
        parser_fail(parser, parser_here(parser), "ILIKE is not supported; write LOWER(x) LIKE");
    bool negated = parser_sees_any(parser, NEGATED) && parser_accept(parser, "NOT");
    if (parser_accept(parser, "IN"))
        return negate_if(parser, negated, parse_in(parser, left));
    if (parser_accept(parser, "BETWEEN"))
        return negate_if(parser, negated, parse_between(parser, left));
    if (parser_accept(parser, "LIKE"))
        return negate_if(parser, negated, parse_pattern(parser, "LIKE", left));
    if (negated || parser_sees(parser, "SIMILAR TO")) {
        parser_expect(parser, "SIMILAR TO");
        return negate_if(parser, negated, parse_pattern(parser, "SIMILAR", left));
    }
    return parse_comparison(parser, left);
}

static struct term *parse_negation(struct parser *parser)
{
    if (parser_sees(parser, "NOT")) {
        struct term *term = term_new(parser, TERM_OPERATOR, "NOT", parser_take(parser).span);
        parser_descend(parser);
        term_add(parser, term, parse_negation(parser));
        parser_ascend(parser);
        return term;
    }
    struct term *term = parse_operand(parser);
    for (struct term *test; (test = parse_test(parser, term));)
        term = test;
    return term;
}

/* A chain of AND or of OR is one term, however long. */
static struct term *parse_logic(struct parser *parser, const char *word,
                                struct term *(*parse_link)(struct parser *))
{
    struct term *term = parse_link(parser);
    if (parser_sees(parser, word))
        term = after(parser, TERM_OPERATOR, word, term);
    while (parser_accept(parser, word))
        term_add(parser, term, parse_link(parser));
    return term;
}

static struct term *parse_conjunction(struct parser *parser)
{
    return parse_logic(parser, "AND", parse_negation);
}

struct term *parse_term(struct parser *parser)
{
    parser_descend(parser);
    struct term *term = parse_logic(parser, "OR", parse_conjunction);
    parser_ascend(parser);
    return term;
}

void term_list_add(struct parser *parser, struct term_list *list, struct term *term)
{
    *ARENA_APPEND(parser->arena, list->items, list->count) = term;
    parser_check_columns(parser, list->count);
}

struct term_list parse_terms(struct parser *parser)
{
    struct term_list list = {0};
    do
        term_list_add(parser, &list, parse_term(parser));
    while (parser_accept(parser, ","));
    return list;
}

struct order_list parse_order(struct parser *parser)
{
    struct order_list list = {0};
    do {
        struct order_item item = {parse_term(parser)};
        item.descending = !parser_accept(parser, "ASC") && parser_accept(parser, "DESC");
        item.nulls_first = parser_accept(parser, "NULLS FIRST") ||
                           (!parser_accept(parser, "NULLS LAST") && !item.descending);
        *ARENA_APPEND(parser->arena, list.items, list.count) = item;
        parser_check_columns(parser, list.count);
    } while (parser_accept(parser, ","));
    return list;
}
