/* CREATE FUNCTION, and the types that a plugin declares. */
#include "controlplane/sql/parse/parser.h"

void parse_function_name(struct parser *parser, struct statement *statement, const char *lenience)
{
    statement->lenient = parser_accept(parser, lenience);
    statement->path = parse_path(parser, "a name");
    if (statement->path.count > 1)
        parser_fail(parser, path_span(statement->path),
                    "a function belongs to no database; give it a name of one part");
}

static struct name parse_quoted(struct parser *parser, const char *what)
{
    struct span span = parser_here(parser);
    return (struct name){parse_string(parser, what), span};
}

void parse_create_function(struct parser *parser, struct statement *statement)
{
    static const char *const LANGUAGES[] = {"LANGUAGE JAVA", "LANGUAGE SCALA", "LANGUAGE PYTHON",
                                            NULL};
    statement->kind = STATEMENT_CREATE_FUNCTION;
    parse_function_name(parser, statement, "IF NOT EXISTS");
    parser_expect(parser, "AS");
    statement->symbol = parse_quoted(parser, "a symbol in single quotes");
    bool is_c = parser_accept(parser, "LANGUAGE C");
    if (!is_c && parser_sees(parser, "LANGUAGE") && !parser_sees_any(parser, LANGUAGES)) {
        parser_take(parser);
        parser_fail_expected(parser, "C");
    }
    /* In Flink, a function with no LANGUAGE is a Java class. */
    if (!is_c && !parser_sees(parser, "USING LIBRARY")) {
        parser_accept_any(parser, LANGUAGES);
        for (const char *before = "USING"; parser_accept(parser, before); before = ",") {
            parser_expect_any(parser, (const char *[]){"JAR", "ARTIFACT", NULL});
            parse_string(parser, "a file in single quotes");
        }
        if (parser_accept(parser, "WITH"))
            parse_properties(parser);
        return;
    }
    flink_note(parser->lexer.script, statement->symbol.span,
               "Flink runs no C function; write %s in Java", statement->path.items[0].text);
    parser_expect(parser, "USING LIBRARY");
    statement->library = parse_quoted(parser, "a file in single quotes");
}

static const struct type *parse_fields(struct parser *parser)
{
    struct type row = {0};
    while (parser_peek(parser, 0).kind != TOKEN_END) {
        if (row.field_count)
            parser_expect(parser, ",");
        parse_field(parser, &row, "a name and a type", "");
    }
    return type_row(parser->arena, row.fields, row.field_count);
}

const struct type *parser_read_declaration(struct parser *parser, bool is_list, struct error *error)
{
    jmp_buf escape;
    parser->error = error;
    parser->escape = &escape;
    if (setjmp(escape)) {
        parser->escape = NULL;
        return NULL;
    }
    const struct type *type = is_list ? parse_fields(parser) : parse_data_type(parser);
    if (parser_peek(parser, 0).kind != TOKEN_END)
        parser_fail_expected(parser, "nothing more");
    parser->escape = NULL;
    return type;
}
