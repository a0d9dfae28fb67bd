/* MATCH_RECOGNIZE, and all that can be checked of a pattern without its table. */
#include "controlplane/sql/parse/parser.h"

static void parse_measures(struct parser *parser, struct match_clause *match)
{
    do {
        struct select_item item = {parse_term(parser)};
        parser_expect(parser, "AS");
        item.alias = parse_name(parser, "a name for the measure");
        *ARENA_APPEND(parser->arena, match->measures, match->measure_count) = item;
        parser_check_columns(parser, match->measure_count);
    } while (parser_accept(parser, ","));
}

/* Returns the variable that it names, if it does. */
static struct name parse_skip(struct parser *parser, struct match_clause *match)
{
    if (!parser_accept(parser, "AFTER"))
        return (struct name){0};
    parser_expect(parser, "MATCH SKIP");
    if (parser_accept(parser, "PAST")) {
        parser_expect(parser, "LAST ROW");
        match->skip = SKIP_PAST_LAST_ROW;
        return (struct name){0};
    }
    parser_expect(parser, "TO");
    if (parser_accept(parser, "NEXT ROW"))
        return (struct name){0};
    match->skip = parser_accept(parser, "FIRST") ? SKIP_TO_FIRST : SKIP_TO_LAST;
    if (match->skip == SKIP_TO_LAST)
        parser_accept(parser, "LAST");
    return parse_name(parser, "a pattern variable");
}

static uint32_t parse_repeats(struct parser *parser)
{
    int64_t count = parse_count(parser, "a number of rows");
    if (count > INT32_MAX)
        parser_fail(parser, parser->previous.span, "a quantifier counts to at most %d", INT32_MAX);
    return (uint32_t)count;
}

/* After the opening brace. */
static void parse_range(struct parser *parser, struct pattern_variable *variable, struct span start)
{
    parser_reject(parser, "-", "{- -} is not supported in PATTERN");
    variable->least = variable->most = parser_sees(parser, ",") ? 0 : parse_repeats(parser);
    if (parser_accept(parser, ","))
        variable->most = parser_sees(parser, "}") ? PATTERN_UNBOUNDED : parse_repeats(parser);
    parser_expect(parser, "}");
    if (!variable->most || variable->most < variable->least)
        parser_fail(parser, parser_since(parser, start),
                    "this quantifier allows no row; write {least,most}");
}

static void parse_quantifier(struct parser *parser, struct pattern_variable *variable)
{
    struct span start = parser_here(parser);
    const char *sign = parser_accept_any(parser, (const char *[]){"*", "+", "?", "{", NULL});
    variable->least = !sign || *sign == '+';
    variable->most = !sign || *sign == '?' ? 1 : PATTERN_UNBOUNDED;
    if (sign && *sign == '{')
        parse_range(parser, variable, start);
    variable->is_reluctant = sign && parser_accept(parser, "?");
    /* As in Flink, an optional row may also be left to the next variable. */
    variable->is_greedy =
        !variable->is_reluctant && variable->least < variable->most && variable->most > 1;
}

static void parse_variable(struct parser *parser, struct match_clause *match)
{
    parser_reject(parser, "|",
                  "alternatives are not supported in PATTERN; use one variable, with OR in DEFINE");
    if (parser_sees(parser, "(") || parser_sees(parser, "PERMUTE ("))
        parser_fail(parser, parser_here(parser),
                    "groups are not supported in PATTERN; list its variables one after another");
    struct name name = parse_name(parser, "a pattern variable");
    if (match_find_variable(match, name.text) != NO_COLUMN)
        parser_fail(parser, name.span, "PATTERN has '%s' twice; give each variable its own name",
                    name.text);
    struct variable_clause *added =
        ARENA_APPEND(parser->arena, match->variables, match->variable_count);
    *added = (struct variable_clause){{name.text}};
    parser_check_columns(parser, match->variable_count);
    parse_quantifier(parser, &added->variable);
    const struct pattern_variable *variable = &added->variable;
    if (!variable->least && ((variable->most > 1 && variable->most != PATTERN_UNBOUNDED) ||
                             (variable->most == 1 && variable->is_reluctant)))
        flink_note(parser->lexer.script, name.span, "Flink lacks the quantifiers ?? and {,m}");
    if (!variable->least && match->variable_count > 1 && added[-1].variable.is_greedy)
        flink_note(parser->lexer.script, name.span,
                   "Flink takes no optional variable after a greedy one");
}

static void parse_pattern(struct parser *parser, struct match_clause *match)
{
    struct span start = parser_here(parser);
    parser_expect(parser, "PATTERN (");
    do
        parse_variable(parser, match);
    while (!parser_accept(parser, ")"));
    for (uint32_t v = match->variable_count; v--;) {
        const struct pattern_variable *variable = &match->variables[v].variable;
        if (variable->is_greedy)
            parser_fail(parser, parser_since(parser, start),
                        "no row ends the run of '%s'; add a variable after it that takes the first "
                        "row past it, or make its quantifier reluctant with ?",
                        variable->name);
        if (variable->least)
            return;
    }
    parser_fail(parser, parser_since(parser, start),
                "this pattern matches no rows at all; make one variable need a row");
}

static uint32_t find_variable(struct parser *parser, const struct match_clause *match,
                              struct name name)
{
    uint32_t index = match_find_variable(match, name.text);
    if (index == NO_COLUMN)
        parser_fail(parser, name.span, "PATTERN has no variable '%s'", name.text);
    return index;
}

static void resolve_skip(struct parser *parser, struct match_clause *match, struct name target)
{
    match->skip_variable = find_variable(parser, match, target);
    if (!match->skip_variable &&
        (match->skip == SKIP_TO_FIRST || match->variables[0].variable.most == 1))
        parser_fail(parser, target.span,
                    "this is the first row of a match, which would be found again and again; write "
                    "AFTER MATCH SKIP TO NEXT ROW");
}

static void parse_definitions(struct parser *parser, struct match_clause *match)
{
    parser_expect(parser, "DEFINE");
    do {
        struct name name = parse_name(parser, "a pattern variable");
        struct variable_clause *variable = &match->variables[find_variable(parser, match, name)];
        if (variable->condition)
            parser_fail(parser, name.span, "'%s' is defined twice; join the two with AND",
                        name.text);
        parser_expect(parser, "AS");
        variable->condition = parse_term(parser);
    } while (parser_accept(parser, ","));
}

struct from_item *parse_match(struct parser *parser, struct from_item *input)
{
    struct from_item *item = from_new(parser, FROM_MATCH, parser_here(parser));
    struct match_clause *match = item->match = ARENA_NEW(parser->arena, struct match_clause, 1);
    match->input = input;
    parser_expect(parser, "MATCH_RECOGNIZE (");
    parser->is_in_match = true;
    if (parser_accept(parser, "PARTITION BY"))
        match->partition = parse_terms(parser);
    parser_expect(parser, "ORDER BY");
    match->order = parse_order(parser);
    if (parser_accept(parser, "MEASURES"))
        parse_measures(parser, match);
    parser_reject(parser, "ALL ROWS", "ALL ROWS PER MATCH is not supported; there is ONE ROW");
    if (parser_accept(parser, "ONE"))
        parser_expect(parser, "ROW PER MATCH");
    struct name target = parse_skip(parser, match);
    parse_pattern(parser, match);
    if (target.text)
        resolve_skip(parser, match, target);
    if (parser_accept(parser, "WITHIN"))
        match->within = parse_operand(parser);
    if (parser_sees(parser, "SUBSET"))
        parser_refuse(parser, parser_here(parser), "SUBSET");
    parse_definitions(parser, match);
    parser_expect(parser, ")");
    parser->is_in_match = false;
    return item;
}
