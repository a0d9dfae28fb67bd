/* SHOW and DESCRIBE. */
#include "controlplane/sql/parse/parser.h"

static void parse_filter(struct parser *parser, struct name_filter *filter)
{
    static const char *const WORDS[] = {"LIKE", "ILIKE", NULL};
    filter->is_negated = parser_accept(parser, "NOT");
    const char *word = (filter->is_negated ? parser_expect_any : parser_accept_any)(parser, WORDS);
    if (!word)
        return;
    filter->ignores_case = word == WORDS[1];
    filter->pattern.span = parser_here(parser);
    filter->pattern.text = parse_string(parser, "a pattern in single quotes");
}

bool parse_show(struct parser *parser, struct statement *statement)
{
    /* In the order of their enum. */
    static const char *const SHOWN[] = {
        "CATALOGS",       "DATABASES",       "TABLES",           "VIEWS",  "COLUMNS", "FUNCTIONS",
        "USER FUNCTIONS", "CURRENT CATALOG", "CURRENT DATABASE", "CREATE", NULL};
    static const char *const OTHERS[] = {"JOBS",         "PARTITIONS",     "PROCEDURES",   "MODELS",
                                         "MATERIALIZED", "CREATE CATALOG", "CREATE MODEL", NULL};
    static const char *const PLACES[] = {"FROM", "IN", NULL};
    const char *verb =
        parser_accept_any(parser, (const char *[]){"SHOW", "DESCRIBE", "DESC", NULL});
    if (!verb)
        return false;
    statement->kind = STATEMENT_SHOW;
    if (*verb == 'D') {
        statement->shown = SHOW_COLUMNS;
        if (!parser_sees_at(parser, 1, ";") && !parser_sees_at(parser, 1, "."))
            parser_accept_any(parser, (const char *[]){"EXTENDED", "TABLE", NULL});
        statement->path = parse_path(parser, "a table");
        return true;
    }
    const char *other = parser_sees_any(parser, OTHERS);
    if (other)
        parser_fail(parser, parser_here(parser), "SHOW %s is not supported%s", other,
                    other == OTHERS[0] ? "; run `weir list`" : "");
    for (const char *word = parser_expect_any(parser, SHOWN); SHOWN[statement->shown] != word;)
        statement->shown++;
    if (statement->shown == SHOW_CREATE)
        parser_expect_any(parser, (const char *[]){"TABLE", "VIEW", NULL});
    if (statement->shown == SHOW_COLUMNS)
        parser_expect_any(parser, PLACES);
    bool may_have_place = statement->shown >= SHOW_DATABASES && statement->shown <= SHOW_VIEWS;
    if (statement->shown == SHOW_CREATE || statement->shown == SHOW_COLUMNS ||
        (may_have_place && parser_accept_any(parser, PLACES)))
        statement->path = parse_path(parser, "a name");
    if (statement->shown <= SHOW_USER_FUNCTIONS)
        parse_filter(parser, &statement->filter);
    return true;
}
