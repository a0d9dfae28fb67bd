/* The parser's hold on the tokens, its errors, and the smallest pieces of the grammar. */
#include "controlplane/sql/parse/parser.h"

#include <ctype.h>
#include <stdio.h>

#include "operators/expression/number.h"

/* Words that cannot be a column in an expression, or an alias without AS. Flink reserves hundreds
 * more; these are the ones that would make a statement ambiguous or an error obscure. */
static const char *const RESERVED[] = {
    "AND",    "AS",    "BETWEEN", "BY",      "CASE",      "CREATE", "CROSS", "DISTINCT",
    "ELSE",   "END",   "EXCEPT",  "FETCH",   "FOR",       "FROM",   "FULL",  "GROUP",
    "HAVING", "IN",    "INNER",   "INSERT",  "INTERSECT", "INTO",   "IS",    "JOIN",
    "LEFT",   "LIKE",  "LIMIT",   "MINUS",   "NATURAL",   "NOT",    "NULL",  "ON",
    "OR",     "ORDER", "OUTER",   "QUALIFY", "RIGHT",     "SELECT", "TABLE", "THEN",
    "UNION",  "USING", "WHEN",    "WHERE",   "WITH",      NULL};
/* These may be columns, but where an alias could stand they start a clause. */
static const char *const CLAUSE_WORDS[] = {"OFFSET",      "WINDOW", "MATCH_RECOGNIZE", "PARTITION",
                                           "TABLESAMPLE", "PIVOT",  "UNPIVOT",         NULL};
/* Offered for a misspelt word, before the two lists above. */
static const char *const LIKELY_KEYWORDS[] = {
    "FROM",    "VALUES",   "VIEW", "TEMPORARY", "WATERMARK",  "EXECUTE", "STATEMENT",
    "PRIMARY", "INTERVAL", "DROP", "BEGIN",     "DESCRIPTOR", NULL};

struct token parser_peek(struct parser *parser, uint32_t distance)
{
    assert(distance < PARSER_LOOKAHEAD);
    while (parser->ahead_count <= distance) {
        if (!lexer_next(&parser->lexer, &parser->ahead[parser->ahead_count++], parser->error))
            longjmp(*parser->escape, 1);
    }
    return parser->ahead[distance];
}

struct token parser_take(struct parser *parser)
{
    if (parser_peek(parser, 0).hint.size)
        parse_hints(parser, HINT_ELSEWHERE);
    parser->previous = parser_peek(parser, 0);
    memmove(parser->ahead, parser->ahead + 1, --parser->ahead_count * sizeof parser->ahead[0]);
    return parser->previous;
}

bool parser_sees_at(struct parser *parser, uint32_t distance, const char *words)
{
    for (;; distance++, words++) {
        struct token token = parser_peek(parser, distance);
        if (token.kind != TOKEN_WORD && token.kind != TOKEN_SYMBOL)
            return false;
        const char *text = parser->lexer.script->text.data + token.span.start;
        for (uint32_t i = 0; i < token.span.size; i++, words++) {
            if (toupper((unsigned char)text[i]) != *words)
                return false;
        }
        if (*words != ' ')
            return *words == '\0';
    }
}

bool parser_sees(struct parser *parser, const char *words)
{
    return parser_sees_at(parser, 0, words);
}

bool parser_accept(struct parser *parser, const char *words)
{
    if (!parser_sees(parser, words))
        return false;
    for (const char *word = words; word; word = strchr(word + 1, ' '))
        parser_take(parser);
    return true;
}

void parser_expect(struct parser *parser, const char *words)
{
    while (*words) {
        char word[32];
        size_t size = strcspn(words, " ");
        snprintf(word, sizeof word, "%.*s", (int)size, words);
        if (!parser_accept(parser, word))
            parser_fail_expected(parser, isalpha((unsigned char)word[0])
                                             ? word
                                             : arena_printf(parser->arena, "'%s'", word));
        words += size + (words[size] == ' ');
    }
}

const char *parser_sees_any(struct parser *parser, const char *const *choices)
{
    while (*choices && !parser_sees(parser, *choices))
        choices++;
    return *choices;
}

const char *parser_accept_any(struct parser *parser, const char *const *choices)
{
    while (*choices && !parser_accept(parser, *choices))
        choices++;
    return *choices;
}

const char *parser_expect_any(struct parser *parser, const char *const *choices)
{
    const char *choice = parser_accept_any(parser, choices);
    if (choice)
        return choice;
    const char *list = choices[0];
    for (size_t i = 1; choices[i]; i++)
        list =
            arena_printf(parser->arena, "%s%s%s", list, choices[i + 1] ? ", " : " or ", choices[i]);
    parser_fail_expected(parser, list);
}

struct span parser_here(struct parser *parser)
{
    return parser_peek(parser, 0).span;
}

struct span parser_since(const struct parser *parser, struct span first)
{
    return span_through(first, parser->previous.span);
}

void parser_fail_at(struct parser *parser, struct span span)
{
    script_locate(parser->lexer.script, span, parser->error);
    longjmp(*parser->escape, 1);
}

/* The keyword that a word is a slip for, or NULL. */
static const char *keyword_near(struct parser *parser, struct token token)
{
    if (token.kind != TOKEN_WORD)
        return NULL;
    struct suggestion best =
        suggestion_for(token_content(parser->arena, parser->lexer.script, token).data);
    const char *const *const lists[] = {LIKELY_KEYWORDS, RESERVED, CLAUSE_WORDS};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (const char *const *word = lists[i]; *word; word++)
            suggestion_offer(&best, *word);
    }
    return best.distance == 1 ? best.name : NULL;
}

void parser_fail_expected(struct parser *parser, const char *expected)
{
    const struct script *script = parser->lexer.script;
    struct token token = parser_peek(parser, 0);
    if (token.kind == TOKEN_END)
        parser_fail(parser, parser->previous.span, "syntax error: expected %s after this",
                    expected);
    if (script_line_is_secret(script, token.span))
        parser_fail(parser, token.span, "syntax error: expected %s", expected);
    if (token.kind >= TOKEN_STRING && token.kind <= TOKEN_BINARY_STRING)
        parser_fail(parser, token.span, "syntax error: expected %s, found a string", expected);

    const char *found = token_content(parser->arena, script, token).data;
    const char *advice = "";
    /* A misspelt keyword often passes for an alias, and the error comes one token later. */
    const char *meant = keyword_near(parser, token);
    const char *meant_before = keyword_near(parser, parser->previous);
    if (meant)
        advice = arena_printf(parser->arena, "; did you mean '%s'?", meant);
    else if (meant_before && !script_line_is_secret(script, parser->previous.span))
        advice = arena_printf(parser->arena, "; did you mean '%s' for '%s'?", meant_before,
                              token_content(parser->arena, script, parser->previous).data);
    parser_fail(parser, token.span, "syntax error: expected %s, found '%.80s'%s", expected, found,
                advice);
}

void parser_refuse(struct parser *parser, struct span span, const char *feature)
{
    parser_fail(parser, span, "%s is not supported", feature);
}

void parser_reject(struct parser *parser, const char *words, const char *message)
{
    if (parser_sees(parser, words))
        parser_fail(parser, parser_here(parser), "%s", message);
}

void parser_check_depth(struct parser *parser, uint32_t depth)
{
    if (depth > parser->depth_limit)
        parser_fail(parser, parser->previous.span,
                    "this is nested more than %u deep; simplify it, or raise "
                    "'limits.expression-depth'",
                    parser->depth_limit);
}

void parser_check_columns(struct parser *parser, uint32_t count)
{
    if (count > parser->column_limit)
        parser_fail(parser, parser->previous.span,
                    "there are more than %u columns; use fewer, or raise 'limits.columns'",
                    parser->column_limit);
}

void parser_descend(struct parser *parser)
{
    parser_check_depth(parser, ++parser->depth);
}

void parser_ascend(struct parser *parser)
{
    parser->depth--;
}

bool parser_sees_name(struct parser *parser)
{
    enum token_kind kind = parser_peek(parser, 0).kind;
    return kind == TOKEN_QUOTED_NAME || (kind == TOKEN_WORD && !parser_sees_any(parser, RESERVED));
}

struct name parse_name(struct parser *parser, const char *what)
{
    struct token token = parser_peek(parser, 0);
    if (token.kind != TOKEN_WORD && token.kind != TOKEN_QUOTED_NAME)
        parser_fail_expected(parser, what);
    struct slice text = token_content(parser->arena, parser->lexer.script, parser_take(parser));
    if (text.size == 0)
        parser_fail(parser, token.span, "a name cannot be empty");
    if (parser->lexer.script->notes && token.kind == TOKEN_WORD && !parser_sees(parser, "("))
        flink_note_name(parser->lexer.script, (struct name){text.data, token.span});
    return (struct name){text.data, token.span};
}

struct names parse_path(struct parser *parser, const char *what)
{
    struct names path = {0};
    if (!parser_sees_name(parser))
        parser_fail_expected(parser, what);
    do {
        struct name name = parse_name(parser, what);
        *ARENA_APPEND(parser->arena, path.items, path.count) = name;
        parser_check_depth(parser, path.count);
    } while (!parser_sees(parser, ". *") && parser_accept(parser, "."));
    return path;
}

struct names parse_column_names(struct parser *parser)
{
    struct names names = {0};
    parser_expect(parser, "(");
    do {
        struct name name = parse_name(parser, "a column name");
        for (uint32_t i = 0; i < names.count; i++) {
            if (strcmp(names.items[i].text, name.text) == 0)
                parser_fail(parser, name.span, "column '%s' is listed twice", name.text);
        }
        *ARENA_APPEND(parser->arena, names.items, names.count) = name;
        parser_check_columns(parser, names.count);
    } while (parser_accept(parser, ","));
    parser_expect(parser, ")");
    return names;
}

struct name parse_alias(struct parser *parser)
{
    if (parser_accept(parser, "AS")) {
        if (parser_sees(parser, "FROM"))
            parser_fail_expected(parser, "a name after AS");
        return parse_name(parser, "a name after AS");
    }
    if (parser_sees_name(parser) && !parser_sees_any(parser, CLAUSE_WORDS))
        return parse_name(parser, "a name");
    return (struct name){0};
}

const char *parse_string(struct parser *parser, const char *what)
{
    enum token_kind kind = parser_peek(parser, 0).kind;
    if (kind == TOKEN_STRING)
        return token_content(parser->arena, parser->lexer.script, parser_take(parser)).data;
    if (kind != TOKEN_UNICODE_STRING && kind != TOKEN_ESCAPED_STRING)
        parser_fail_expected(parser, what);
    return arena_copy_slice(parser->arena, parse_literal(parser)->value.bytes).data;
}

void skip_comment(struct parser *parser)
{
    if (parser_accept(parser, "COMMENT"))
        parse_string(parser, "a comment in single quotes");
}

int64_t parse_count(struct parser *parser, const char *what)
{
    struct token token = parser_peek(parser, 0);
    struct slice text = {parser->lexer.script->text.data + token.span.start, token.span.size};
    int64_t count;
    if (token.kind != TOKEN_NUMBER || !integer_parse(text, &count))
        parser_fail_expected(parser, what);
    parser_take(parser);
    return count;
}

struct property parse_property(struct parser *parser)
{
    struct property property = {.span = parser_here(parser)};
    property.key = parse_string(parser, "a key in single quotes");
    parser_expect(parser, "=");
    property.value = parse_string(parser, "a value in single quotes");
    return property;
}

void parser_end_item(struct parser *parser)
{
    if (parser_sees(parser, ", )"))
        flink_note(parser->lexer.script, parser_here(parser), "Flink takes no comma before ')'");
    if (!parser_accept(parser, ",") && !parser_sees(parser, ")"))
        parser_fail_expected(parser, "',' or ')'");
}

struct property_list parse_properties(struct parser *parser)
{
    struct property_list list = {0};
    parser_expect(parser, "(");
    while (!parser_accept(parser, ")")) {
        struct property property = parse_property(parser);
        flink_note_option(parser->lexer.script, &property);
        *ARENA_APPEND(parser->arena, list.items, list.count) = property;
        parser_end_item(parser);
    }
    return list;
}

static struct property_list parse_hint_properties(struct parser *parser)
{
    struct property_list list = {0};
    parser_expect(parser, "(");
    do {
        struct property property = {.span = parser_here(parser)};
        property.key = parser_sees_name(parser) ? parse_name(parser, "a key").text
                                                : parse_string(parser, "a key in single quotes");
        parser_expect(parser, "=");
        property.value = parse_string(parser, "a value in single quotes");
        *ARENA_APPEND(parser->arena, list.items, list.count) = property;
    } while (parser_accept(parser, ","));
    parser_expect(parser, ")");
    return list;
}

/* Flink's other hints choose how a join is run, which changes no result. */
static const struct {
    const char *name;
    enum hint_place place;
} HINTS[] = {
    {"OPTIONS", HINT_AFTER_TABLE},
    {"STATE_TTL", HINT_AFTER_SELECT},
    {"LOOKUP", HINT_AFTER_SELECT},
};

/* Takes a word. Returns the hint that it names, or NULL for one that does not count. */
static const char *parse_hint_name(struct parser *parser, enum hint_place place)
{
    struct token token = parser_take(parser);
    if (token.kind != TOKEN_WORD || !parser_sees(parser, "("))
        return NULL;
    const char *word = token_content(parser->arena, parser->lexer.script, token).data;
    for (size_t i = 0; i < COUNT_OF(HINTS); i++) {
        struct suggestion best = suggestion_for(word);
        suggestion_offer(&best, HINTS[i].name);
        if (!best.name)
            continue;
        if (best.distance)
            parser_fail(parser, token.span, "unknown hint '%s'; did you mean '%s'?", word,
                        best.name);
        if (HINTS[i].place != place)
            parser_fail(parser, token.span,
                        "the hint %s does nothing here; put it straight after %s", best.name,
                        HINTS[i].place == HINT_AFTER_SELECT ? "SELECT"
                                                            : "the table's name, before any alias");
        return best.name;
    }
    return NULL;
}

struct hint_list parse_hints(struct parser *parser, enum hint_place place)
{
    struct span span = parser_peek(parser, 0).hint;
    parser->ahead[0].hint.size = 0;
    struct parser inner = *parser;
    inner.lexer = (struct lexer){parser->lexer.script, span.start, span.start + span.size};
    inner.ahead_count = 0;

    struct hint_list hints = {0};
    while (parser_peek(&inner, 0).kind != TOKEN_END) {
        const char *name = parse_hint_name(&inner, place);
        if (!name)
            continue;
        struct hint hint = {name, parse_hint_properties(&inner)};
        *ARENA_APPEND(parser->arena, hints.items, hints.count) = hint;
    }
    return hints;
}
