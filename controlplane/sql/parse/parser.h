/* A recursive-descent parser for Flink's dialect. It reads one statement at a time, so that a SET
 * can change the limits for the next.
 *
 * Everything that it makes lives in the arena, so a failure needs no clean-up: it sets the error
 * and jumps back to parser_next_statement. No other function here returns a failure.
 */
#pragma once

#include <setjmp.h>

#include "controlplane/sql/flink_notes.h"
#include "controlplane/sql/parse/lexer.h"
#include "controlplane/sql/parse/syntax.h"

#define PARSER_LOOKAHEAD 6

struct parser {
    struct arena *arena;
    struct lexer lexer;
    uint32_t depth_limit, column_limit;

    struct error *error;
    jmp_buf *escape;
    uint32_t depth;
    bool is_in_match; /* in MATCH_RECOGNIZE */
    struct token previous;
    uint32_t ahead_count;
    struct token ahead[PARSER_LOOKAHEAD];
};

/* Set the first four fields of a zeroed parser. */
bool parser_next_statement(struct parser *parser, struct statement *statement, struct error *error);

/* After a failure: goes on behind the first semicolon that follows `start`. */
void parser_skip_statement(struct parser *parser, uint32_t start);

/* Reads all of a plugin's declaration instead: a type, or names and types, which give a ROW. */
const struct type *parser_read_declaration(struct parser *parser, bool is_list,
                                           struct error *error);

/* The rest is for the files of this folder. */

/* parser.c. `words` are keywords in upper case or symbols, with single spaces between them. */
struct token parser_peek(struct parser *parser, uint32_t distance);
struct token parser_take(struct parser *parser);
bool parser_sees_at(struct parser *parser, uint32_t distance, const char *words);
bool parser_sees(struct parser *parser, const char *words);
bool parser_accept(struct parser *parser, const char *words);
void parser_expect(struct parser *parser, const char *words);
/* `choices` ends with NULL. These give the first that comes next, or NULL. */
const char *parser_sees_any(struct parser *parser, const char *const *choices);
const char *parser_accept_any(struct parser *parser, const char *const *choices);
const char *parser_expect_any(struct parser *parser, const char *const *choices);
/* For a list in brackets: takes the comma after an item, unless the bracket closes. */
void parser_end_item(struct parser *parser);
/* The span of the next token, and the span from `first` to the last token taken. */
struct span parser_here(struct parser *parser);
struct span parser_since(const struct parser *parser, struct span first);

/* For an error that is set. */
_Noreturn void parser_fail_at(struct parser *parser, struct span span);
#define parser_fail(parser, span, ...)                                                             \
    (error_set((parser)->error, __VA_ARGS__), parser_fail_at((parser), (span)))
_Noreturn void parser_fail_expected(struct parser *parser, const char *expected);
_Noreturn void parser_refuse(struct parser *parser, struct span span, const char *feature);
/* Fails with a message if these words come next. */
void parser_reject(struct parser *parser, const char *words, const char *message);
void parser_check_depth(struct parser *parser, uint32_t depth);
void parser_check_columns(struct parser *parser, uint32_t count);
void parser_descend(struct parser *parser);
void parser_ascend(struct parser *parser);

/* Whether a name comes next, and not a word that goes on with the statement. */
bool parser_sees_name(struct parser *parser);
/* Any word is a name here, even a reserved one. `what` is for the error: "a column name". */
struct name parse_name(struct parser *parser, const char *what);
struct names parse_path(struct parser *parser, const char *what);
struct names parse_column_names(struct parser *parser); /* in brackets */
struct name parse_alias(struct parser *parser);         /* if there is one */
const char *parse_string(struct parser *parser, const char *what);
void skip_comment(struct parser *parser); /* COMMENT 'text', if it comes next */
int64_t parse_count(struct parser *parser, const char *what);
struct property parse_property(struct parser *parser);
struct property_list parse_properties(struct parser *parser); /* in brackets */
enum hint_place { HINT_AFTER_SELECT, HINT_AFTER_TABLE, HINT_ELSEWHERE };
/* Those that stand before the next token. One that belongs in another place is refused. */
struct hint_list parse_hints(struct parser *parser, enum hint_place place);

/* data_type.c */
const struct type *parse_data_type(struct parser *parser);
/* Adds a name and its type to `row`. `what` and `label` are for errors. */
void parse_field(struct parser *parser, struct type *row, const char *what, const char *label);

/* literal.c */
struct term *term_null(struct parser *parser, const struct type *type);
struct term *term_string(struct parser *parser, struct span span, struct slice text);
/* NULL if no literal comes next. */
struct term *parse_literal(struct parser *parser);
/* (a - b) DAY is the interval between two times. Returns `difference` if no such unit follows. */
struct term *parse_interval_between(struct parser *parser, struct term *difference);
/* The singular name of the unit of time that comes next, or NULL. */
const char *parse_time_unit(struct parser *parser);

/* term.c. A term's span runs from its start to the last token taken when it last grew. */
struct term *term_new(struct parser *parser, enum term_kind kind, const char *name,
                      struct span start);
struct term *term_add(struct parser *parser, struct term *term, struct term *arg);
void term_list_add(struct parser *parser, struct term_list *list, struct term *term);
struct term *parse_term(struct parser *parser);
/* A term without comparisons or logic, except in brackets. */
struct term *parse_operand(struct parser *parser);
struct term_list parse_terms(struct parser *parser);
struct order_list parse_order(struct parser *parser);

/* call.c */
struct term *parse_call(struct parser *parser);
struct window_clause parse_window_clause(struct parser *parser);

/* query.c */
bool parser_sees_query(struct parser *parser);
struct query *parse_query(struct parser *parser);
struct query *parse_bracketed_query(struct parser *parser);
/* Goes on with a query whose first operand, in brackets, was taken for something else. Returns
 * `first` if nothing of a query follows. */
struct query *parse_query_after(struct parser *parser, struct query *first);

/* from.c */
struct from_item *from_new(struct parser *parser, enum from_kind kind, struct span span);
struct from_item *parse_from(struct parser *parser);
struct from_item *parse_table_name(struct parser *parser);

/* match.c */
struct from_item *parse_match(struct parser *parser, struct from_item *input);

/* table_function.c */
struct from_item *parse_table_function(struct parser *parser);

/* function.c. `lenience` is IF EXISTS or IF NOT EXISTS. */
void parse_function_name(struct parser *parser, struct statement *statement, const char *lenience);
void parse_create_function(struct parser *parser, struct statement *statement);

/* create_table.c */
void parse_table_body(struct parser *parser, struct statement *statement);
/* What ALTER TABLE adds or modifies. */
void parse_altered_elements(struct parser *parser, struct table_clause *table);

/* show.c. Returns false if no SHOW or DESCRIBE comes next. */
bool parse_show(struct parser *parser, struct statement *statement);
