/* Queries: WITH, set operations, SELECT, VALUES, ORDER BY and LIMIT. */
#include "controlplane/sql/parse/parser.h"

static struct query *query_new(struct parser *parser, enum query_kind kind, struct span span)
{
    struct query *query = ARENA_NEW(parser->arena, struct query, 1);
    *query = (struct query){kind, span, .limit = -1};
    return query;
}

static struct query *query_over(struct parser *parser, enum query_kind kind, struct span span,
                                struct query *first)
{
    struct query *query = query_new(parser, kind, span);
    *ARENA_APPEND(parser->arena, query->operands, query->operand_count) = first;
    return query;
}

bool parser_sees_query(struct parser *parser)
{
    if (parser_sees(parser, "VALUES")) {
        /* It may also be a column. */
        return parser_sees_at(parser, 1, "(") || parser_sees_at(parser, 1, "ROW") ||
               parser_peek(parser, 1).kind == TOKEN_NUMBER ||
               parser_peek(parser, 1).kind == TOKEN_STRING;
    }
    return parser_sees(parser, "SELECT") || parser_sees(parser, "WITH") ||
           (parser_sees(parser, "TABLE") && !parser_sees_at(parser, 1, "("));
}

static struct term *parse_group_item(struct parser *parser)
{
    static const char *const FORMS[] = {"ROLLUP (", "CUBE (", "GROUPING SETS (", NULL};
    struct span start = parser_here(parser);
    if (parser_accept(parser, "( )"))
        return term_new(parser, TERM_OPERATOR, "ROW", start);
    const char *form = parser_accept_any(parser, FORMS);
    if (!form)
        return parse_term(parser);
    const char *name = form == FORMS[0] ? "ROLLUP" : form == FORMS[1] ? "CUBE" : "SETS";
    struct term *term = term_new(parser, TERM_GROUPING, name, start);
    parser_descend(parser);
    do
        term_add(parser, term, form == FORMS[2] ? parse_group_item(parser) : parse_term(parser));
    while (parser_accept(parser, ","));
    parser_ascend(parser);
    parser_expect(parser, ")");
    return term;
}

static void parse_select_items(struct parser *parser, struct select *select)
{
    do {
        struct select_item item = {0};
        if (parser_accept(parser, "*"))
            item.term = term_new(parser, TERM_STAR, NULL, parser->previous.span);
        else
            item.term = parse_term(parser);
        if (item.term->kind != TERM_STAR)
            item.alias = parse_alias(parser);
        *ARENA_APPEND(parser->arena, select->items, select->item_count) = item;
        parser_check_columns(parser, select->item_count);
    } while (parser_accept(parser, ","));
}

static void parse_named_windows(struct parser *parser, struct select *select)
{
    do {
        struct name name = parse_name(parser, "a window's name");
        parser_expect(parser, "AS");
        struct window_clause window = parse_window_clause(parser);
        window.name = name;
        *ARENA_APPEND(parser->arena, select->windows, select->window_count) = window;
        parser_check_depth(parser, select->window_count);
    } while (parser_accept(parser, ","));
}

static struct query *parse_select(struct parser *parser)
{
    struct query *query = query_new(parser, QUERY_SELECT, parser_take(parser).span);
    struct select *select = query->select = ARENA_NEW(parser->arena, struct select, 1);
    select->hints = parse_hints(parser, HINT_AFTER_SELECT);
    select->distinct = !parser_accept(parser, "ALL") && parser_accept(parser, "DISTINCT");
    parse_select_items(parser, select);
    if (parser_accept(parser, "FROM"))
        select->from = parse_from(parser);
    if (parser_accept(parser, "WHERE"))
        select->where = parse_term(parser);
    if (parser_accept(parser, "GROUP")) {
        parser_expect(parser, "BY");
        select->groups_once = parser_accept(parser, "DISTINCT");
        do
            term_list_add(parser, &select->group_by, parse_group_item(parser));
        while (parser_accept(parser, ","));
    }
    if (parser_accept(parser, "HAVING"))
        select->having = parse_term(parser);
    if (parser_accept(parser, "WINDOW"))
        parse_named_windows(parser, select);
    if (parser_accept(parser, "QUALIFY"))
        select->qualify = parse_term(parser);
    return query;
}

static struct query *parse_values(struct parser *parser)
{
    struct query *query = query_new(parser, QUERY_VALUES, parser_take(parser).span);
    do {
        struct term *row = term_new(parser, TERM_OPERATOR, "ROW", parser_here(parser));
        if (parser_accept(parser, "(") || parser_accept(parser, "ROW (")) {
            row->args = parse_terms(parser);
            parser_expect(parser, ")");
            row->span = parser_since(parser, row->span);
        } else {
            term_add(parser, row, parse_term(parser));
        }
        *ARENA_APPEND(parser->arena, query->rows.items, query->rows.count) = row;
    } while (parser_accept(parser, ","));
    return query;
}

/* TABLE t is SELECT * FROM t. */
static struct query *parse_whole_table(struct parser *parser)
{
    struct query *query = query_new(parser, QUERY_SELECT, parser_take(parser).span);
    struct select_item star = {term_new(parser, TERM_STAR, NULL, query->span)};
    struct select select = {.item_count = 1,
                            .items = arena_copy(parser->arena, &star, sizeof star),
                            .from = parse_table_name(parser)};
    query->select = arena_copy(parser->arena, &select, sizeof select);
    return query;
}

static struct query *parse_simple_query(struct parser *parser)
{
    if (parser_sees(parser, "SELECT"))
        return parse_select(parser);
    if (parser_sees(parser, "VALUES"))
        return parse_values(parser);
    if (parser_sees(parser, "TABLE"))
        return parse_whole_table(parser);
    if (!parser_sees(parser, "("))
        parser_fail_expected(parser, "a query");
    return parse_bracketed_query(parser);
}

struct query *parse_bracketed_query(struct parser *parser)
{
    parser_expect(parser, "(");
    struct query *query = parse_query(parser);
    parser_expect(parser, ")");
    return query;
}

static bool accept_set_operator(struct parser *parser, bool intersections, enum query_kind *kind)
{
    *kind = intersections                  ? QUERY_INTERSECT
            : parser_sees(parser, "UNION") ? QUERY_UNION
                                           : QUERY_EXCEPT;
    if (intersections)
        return parser_accept(parser, "INTERSECT");
    return parser_accept(parser, "UNION") || parser_accept(parser, "EXCEPT") ||
           parser_accept(parser, "MINUS");
}

/* INTERSECT binds more tightly than the others. A run of one operator is one query. */
static struct query *parse_set_operations(struct parser *parser, struct query *first,
                                          bool intersections)
{
    struct query *query = intersections ? first : parse_set_operations(parser, first, true);
    uint32_t runs = 0;
    for (enum query_kind kind; accept_set_operator(parser, intersections, &kind);) {
        struct span span = parser->previous.span;
        bool all = !parser_accept(parser, "DISTINCT") && parser_accept(parser, "ALL");
        if (runs == 0 || query->kind != kind || query->all != all) {
            parser_check_depth(parser, parser->depth + ++runs);
            query = query_over(parser, kind, span, query);
            query->all = all;
        }
        struct query *operand = parse_simple_query(parser);
        if (!intersections)
            operand = parse_set_operations(parser, operand, true);
        *ARENA_APPEND(parser->arena, query->operands, query->operand_count) = operand;
    }
    return query;
}

static void parse_limits(struct parser *parser, struct query *query)
{
    static const char *const ROWS[] = {"ROWS", "ROW", NULL};
    static const char *const FIRST[] = {"FIRST", "NEXT", NULL};
    if (parser_accept(parser, "LIMIT") && !parser_accept(parser, "ALL"))
        query->limit = parse_count(parser, "a number of rows");
    if (parser_accept(parser, "OFFSET")) {
        query->offset = parse_count(parser, "a number of rows");
        parser_accept_any(parser, ROWS);
    }
    if (query->limit < 0 && parser_accept(parser, "LIMIT"))
        query->limit = parse_count(parser, "a number of rows");
    if (query->limit < 0 && parser_accept(parser, "FETCH")) {
        parser_expect_any(parser, FIRST);
        query->limit = parser_sees_any(parser, ROWS) ? 1 : parse_count(parser, "a number of rows");
        parser_expect_any(parser, ROWS);
        parser_expect(parser, "ONLY");
    }
    if (query->limit > INT64_MAX / 4 || query->offset > INT64_MAX / 4)
        parser_fail(parser, parser->previous.span, "this number of rows is too large");
}

struct query *parse_query_after(struct parser *parser, struct query *first)
{
    static const char *const ENDINGS[] = {"ORDER", "LIMIT", "OFFSET", "FETCH", NULL};
    struct query *query = parse_set_operations(parser, first, false);
    if (!parser_sees_any(parser, ENDINGS))
        return query;
    if (query->order_span.size)
        query = query_over(parser, QUERY_NESTED, query->span, query);
    struct span start = parser_here(parser);
    if (parser_accept(parser, "ORDER")) {
        parser_expect(parser, "BY");
        query->order = parse_order(parser);
    }
    parse_limits(parser, query);
    query->order_span = parser_since(parser, start);
    return query;
}

struct query *parse_query(struct parser *parser)
{
    parser_descend(parser);
    struct named_query *with = NULL;
    uint32_t with_count = 0;
    if (parser_sees(parser, "WITH RECURSIVE") && !parser_sees_at(parser, 2, "AS"))
        parser_refuse(parser, parser_peek(parser, 1).span, "WITH RECURSIVE");
    while (parser_accept(parser, with_count ? "," : "WITH")) {
        struct named_query named = {parse_name(parser, "a name for the query")};
        if (parser_sees(parser, "("))
            named.columns = parse_column_names(parser);
        parser_expect(parser, "AS");
        named.query = parse_bracketed_query(parser);
        *ARENA_APPEND(parser->arena, with, with_count) = named;
    }
    struct query *query = parse_query_after(parser, parse_simple_query(parser));
    if (with_count) {
        if (query->with_count)
            query = query_over(parser, QUERY_NESTED, query->span, query);
        query->with = with;
        query->with_count = with_count;
    }
    parser_ascend(parser);
    return query;
}
