/* FROM: tables, subqueries, UNNEST and joins. */
#include "controlplane/sql/parse/parser.h"

struct from_item *from_new(struct parser *parser, enum from_kind kind, struct span span)
{
    struct from_item *item = ARENA_NEW(parser->arena, struct from_item, 1);
    item->kind = kind;
    item->span = span;
    return item;
}

struct from_item *parse_table_name(struct parser *parser)
{
    struct names path = parse_path(parser, "a table");
    struct from_item *item = from_new(parser, FROM_TABLE, path_span(path));
    item->table.path = path;
    item->table.hints = parse_hints(parser, HINT_AFTER_TABLE);
    return item;
}

static struct from_item *parse_unnest(struct parser *parser, struct span start)
{
    struct from_item *item = from_new(parser, FROM_UNNEST, start);
    item->unnest.collection = parse_term(parser);
    parser_reject(parser, ",", "UNNEST of several collections is not supported");
    parser_expect(parser, ")");
    item->unnest.ordinality = parser_accept(parser, "WITH ORDINALITY");
    item->span = parser_since(parser, start);
    return item;
}

/* A subquery or a join, after its opening bracket. */
static struct from_item *parse_bracketed_item(struct parser *parser, struct span start)
{
    struct from_item *item;
    if (parser_sees_query(parser)) {
        item = from_new(parser, FROM_QUERY, start);
        item->query = parse_query(parser);
    } else {
        item = parse_from(parser);
        if (item->kind == FROM_QUERY && !item->alias.text)
            item->query = parse_query_after(parser, item->query);
    }
    parser_expect(parser, ")");
    return item;
}

static struct from_item *parse_bare_item(struct parser *parser)
{
    struct span start = parser_here(parser);
    if (parser_accept(parser, "("))
        return parse_bracketed_item(parser, start);
    if (parser_accept(parser, "UNNEST ("))
        return parse_unnest(parser, start);
    if (parser_accept(parser, "TABLE (")) {
        struct from_item *item = parse_table_function(parser);
        parser_expect(parser, ")");
        return item;
    }
    if (parser_sees_name(parser) && parser_sees_at(parser, 1, "("))
        return parse_table_function(parser);
    return parse_table_name(parser);
}

static void refuse_table_suffixes(struct parser *parser)
{
    static const char *const SUFFIXES[] = {"TABLESAMPLE", "PIVOT", "UNPIVOT", "LATERAL VIEW", NULL};
    const char *suffix = parser_sees_any(parser, SUFFIXES);
    if (suffix)
        parser_refuse(parser, parser_here(parser), suffix);
}

static void parse_aliases(struct parser *parser, struct from_item *item)
{
    refuse_table_suffixes(parser);
    struct name alias = parse_alias(parser);
    if (alias.text) {
        item->alias = alias;
        if (parser_sees(parser, "("))
            item->column_aliases = parse_column_names(parser);
    }
    refuse_table_suffixes(parser);
}

static struct from_item *parse_item(struct parser *parser)
{
    bool lateral = parser_accept(parser, "LATERAL");
    struct from_item *item = parse_bare_item(parser);
    item->lateral |= lateral;
    if (parser_accept(parser, "FOR")) {
        parser_expect(parser, "SYSTEM_TIME AS OF");
        item->as_of = parse_operand(parser);
    }
    parse_aliases(parser, item);
    if (parser_sees(parser, "MATCH_RECOGNIZE")) {
        item = parse_match(parser, item);
        parse_aliases(parser, item);
    }
    parser_reject(parser, "FOR SYSTEM_TIME", "FOR SYSTEM_TIME AS OF goes before the alias");
    return item;
}

/* Takes the words up to JOIN, if they come next. */
static bool accept_join_words(struct parser *parser, enum join_kind *kind)
{
    static const struct {
        const char *word;
        enum join_kind kind;
    } KINDS[] = {
        {"INNER", JOIN_INNER}, {"LEFT", JOIN_LEFT}, {"RIGHT", JOIN_RIGHT}, {"FULL", JOIN_FULL}};
    *kind = JOIN_INNER;
    for (size_t i = 0; i < COUNT_OF(KINDS); i++) {
        if (!parser_accept(parser, KINDS[i].word))
            continue;
        if (parser_sees(parser, "SEMI") || parser_sees(parser, "ANTI"))
            parser_fail(parser, parser_here(parser),
                        "SEMI JOIN and ANTI JOIN are not supported; write [NOT] EXISTS (...)");
        *kind = KINDS[i].kind;
        if (*kind != JOIN_INNER)
            parser_accept(parser, "OUTER");
        parser_expect(parser, "JOIN");
        return true;
    }
    return parser_accept(parser, "JOIN");
}

/* NULL if no join comes next. */
static struct from_item *parse_join(struct parser *parser, struct from_item *left)
{
    struct span start = parser_here(parser);
    if (parser_sees(parser, "CROSS APPLY") || parser_sees(parser, "OUTER APPLY"))
        parser_fail(parser, start, "APPLY is not supported; write JOIN LATERAL");
    enum join_kind kind = JOIN_INNER;
    bool cross = parser_accept(parser, ",") || parser_accept(parser, "CROSS JOIN");
    bool natural = !cross && parser_accept(parser, "NATURAL");
    if (!cross && !accept_join_words(parser, &kind)) {
        if (natural)
            parser_fail_expected(parser, "JOIN");
        return NULL;
    }
    struct from_item *item = from_new(parser, FROM_JOIN, parser_since(parser, start));
    item->join.kind = kind;
    item->join.natural = natural;
    item->join.left = left;
    item->join.right = parse_item(parser);
    if (cross || natural)
        return item;
    if (parser_accept(parser, "ON"))
        item->join.on = parse_term(parser);
    else if (parser_accept(parser, "USING"))
        item->join.using = parse_column_names(parser);
    else if (item->join.right->kind != FROM_UNNEST && !item->join.right->lateral)
        parser_fail_expected(parser, "ON or USING");
    return item;
}

/* As in Flink, a comma binds as tightly as JOIN. */
struct from_item *parse_from(struct parser *parser)
{
    uint32_t depth = parser->depth;
    parser_descend(parser);
    struct from_item *item = parse_item(parser);
    for (struct from_item *join; (join = parse_join(parser, item));) {
        parser_descend(parser);
        item = join;
    }
    parser->depth = depth;
    return item;
}
