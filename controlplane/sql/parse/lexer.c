#include "controlplane/sql/parse/lexer.h"

#include <ctype.h>
#include <utf8proc.h>

#include "operators/text/utf8.h"

/* Characters that word processors and web pages put into copied SQL. */
static const struct {
    int32_t first, last;
    const char *name, *advice;
} IMPOSTORS[] = {
    {0x00a0, 0x00a0, "a no-break space", "use an ordinary space"},
    {0x202f, 0x202f, "a no-break space", "use an ordinary space"},
    {0x2000, 0x200a, "a typographic space", "use an ordinary space"},
    {0x3000, 0x3000, "a full-width space", "use an ordinary space"},
    {0x200b, 0x200f, "a zero-width character", "remove it"},
    {0x2018, 0x201f, "a curly quote", "use ' around a string and ` around a name"},
    {0x00b4, 0x00b4, "an acute accent", "use ' around a string and ` around a name"},
    {'"', '"', "a double quote", "use ' around a string and ` around a name"},
    {0x2010, 0x2015, "a typographic dash", "use - for a minus and -- for a comment"},
    {0x2212, 0x2212, "a typographic minus", "use -"},
    {0xff01, 0xff5e, "a full-width character", "use its ASCII form"},
};

/* The size of the character at `at`, in a script that is known to be UTF-8. */
static int character_at(const struct lexer *lexer, uint32_t at, int32_t *code)
{
    size_t next = at;
    *code = utf8_next(lexer->script->text, &next);
    return (int)(next - at);
}

static unsigned char byte_at(const struct lexer *lexer, uint32_t at)
{
    return at < lexer->end ? lexer->script->text.data[at] : 0;
}

static struct slice rest_of(const struct lexer *lexer)
{
    return text_between(lexer->script->text, MIN(lexer->at, lexer->end), lexer->end);
}

static bool looking_at(const struct lexer *lexer, const char *text)
{
    return text_starts_with(rest_of(lexer), text);
}

bool lexer_start(struct lexer *lexer, const struct script *script, struct error *error)
{
    *lexer = (struct lexer){script, 0, (uint32_t)script->text.size};
    if (looking_at(lexer, "\xff\xfe") || looking_at(lexer, "\xfe\xff"))
        return error_set(error, "%s:1:1: the script is in UTF-16; save it as UTF-8", script->name);
    struct slice text = {script->text.data,
                         lexer->end ? strnlen(script->text.data, lexer->end) : 0};
    const char *invalid = utf8_find_invalid(text);
    uint32_t at = (uint32_t)(invalid ? (size_t)(invalid - text.data) : text.size);
    return at == lexer->end ||
           script_error(script, (struct span){at, 1}, error,
                        "the byte 0x%02X is not UTF-8 text; save the script as UTF-8",
                        byte_at(lexer, at));
}

static bool skip_block_comment(struct lexer *lexer, struct span *hint, struct error *error)
{
    uint32_t start = lexer->at;
    bool is_hint = looking_at(lexer, "/*+");
    for (lexer->at += 2; !looking_at(lexer, "*/"); lexer->at++) {
        if (lexer->at >= lexer->end)
            return script_error(lexer->script, (struct span){start, 2}, error,
                                "this comment is never closed with */");
    }
    if (is_hint && hint->size)
        return script_error(lexer->script, (struct span){start, 3}, error,
                            "put all the hints in one comment, with commas between them");
    if (is_hint)
        *hint = (struct span){start + 3, lexer->at - start - 3};
    lexer->at += 2;
    return true;
}

static bool skip_blanks(struct lexer *lexer, struct span *hint, struct error *error)
{
    for (;;) {
        if (isspace(byte_at(lexer, lexer->at))) {
            lexer->at++;
        } else if (byte_order_mark_size(rest_of(lexer))) {
            /* Joining files leaves byte-order marks in the middle too. */
            lexer->at += byte_order_mark_size(rest_of(lexer));
        } else if (looking_at(lexer, "--") || looking_at(lexer, "//")) {
            while (lexer->at < lexer->end && !looking_at(lexer, "\n") && !looking_at(lexer, "\r"))
                lexer->at++;
        } else if (!looking_at(lexer, "/*")) {
            return true;
        } else if (!skip_block_comment(lexer, hint, error)) {
            return false;
        }
    }
}

/* The size of the next character if it can be part of a word, else zero. */
static int word_character_size(const struct lexer *lexer)
{
    int32_t code = byte_at(lexer, lexer->at);
    if (code < 0x80)
        return isalnum(code) || code == '_' || code == '$';
    int size = character_at(lexer, lexer->at, &code);
    utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NO ? size : 0;
}

static void skip_digits(struct lexer *lexer)
{
    while (isdigit(byte_at(lexer, lexer->at)))
        lexer->at++;
}

static void skip_number(struct lexer *lexer)
{
    skip_digits(lexer);
    if (looking_at(lexer, ".")) {
        lexer->at++;
        skip_digits(lexer);
    }
    unsigned char sign = byte_at(lexer, lexer->at + 1);
    uint32_t exponent = lexer->at + 1 + (sign == '+' || sign == '-');
    if (toupper(byte_at(lexer, lexer->at)) == 'E' && isdigit(byte_at(lexer, exponent))) {
        lexer->at = exponent;
        skip_digits(lexer);
    }
}

/* Starts at the opening quote. */
static bool skip_quoted(struct lexer *lexer, bool backslash_escapes, struct error *error)
{
    uint32_t start = lexer->at++;
    unsigned char quote = byte_at(lexer, start);
    while (lexer->at < lexer->end) {
        unsigned char c = byte_at(lexer, lexer->at++);
        if (c == quote && byte_at(lexer, lexer->at) != quote)
            return true;
        lexer->at += c == quote || (c == '\\' && backslash_escapes);
    }
    const char *text = lexer->script->text.data;
    bool curly = memmem(text + start, lexer->end - start, "\xe2\x80\x99", 3) != NULL;
    return script_error(lexer->script, (struct span){start, 1}, error,
                        "this %s is never closed with %c%s", quote == '`' ? "name" : "string",
                        quote, curly ? "; a curly quote (U+2019) does not close it" : "");
}

static bool refuse_character(const struct lexer *lexer, struct error *error)
{
    int32_t code;
    struct span span = {lexer->at, character_at(lexer, lexer->at, &code)};
    for (size_t i = 0; i < COUNT_OF(IMPOSTORS); i++) {
        if (code >= IMPOSTORS[i].first && code <= IMPOSTORS[i].last)
            return script_error(lexer->script, span, error, "%s (U+%04X) cannot stand here; %s",
                                IMPOSTORS[i].name, code, IMPOSTORS[i].advice);
    }
    if (code == '#')
        return script_error(lexer->script, span, error, "unexpected '#'; a comment starts with --");
    if (code < 0x80 && isgraph(code))
        return script_error(lexer->script, span, error, "unexpected character '%c'", code);
    return script_error(lexer->script, span, error, "unexpected character U+%04X", code);
}

static bool skip_symbol(struct lexer *lexer, struct error *error)
{
    static const char *const SYMBOLS[] = {"<>", "!=", "<=", ">=", "||", "=>", "::", "(", ")",
                                          "[",  "]",  ",",  ".",  ";",  "+",  "-",  "*", "/",
                                          "%",  "=",  "<",  ">",  ":",  "?",  "{",  "}", "|"};
    for (size_t i = 0; i < COUNT_OF(SYMBOLS); i++) {
        if (looking_at(lexer, SYMBOLS[i])) {
            lexer->at += strlen(SYMBOLS[i]);
            return true;
        }
    }
    return refuse_character(lexer, error);
}

static bool skip_token(struct lexer *lexer, enum token_kind *kind, struct error *error)
{
    int first = toupper(byte_at(lexer, lexer->at)), second = byte_at(lexer, lexer->at + 1);
    if (first == '\'' || first == '`') {
        *kind = first == '`' ? TOKEN_QUOTED_NAME : TOKEN_STRING;
        return skip_quoted(lexer, false, error);
    }
    if (second == '\'' && (first == 'X' || first == 'E' || first == 'N')) {
        *kind = first == 'X'   ? TOKEN_BINARY_STRING
                : first == 'E' ? TOKEN_ESCAPED_STRING
                               : TOKEN_STRING;
        lexer->at++;
        return skip_quoted(lexer, first == 'E', error);
    }
    if (first == 'U' && second == '&' && byte_at(lexer, lexer->at + 2) == '\'') {
        *kind = TOKEN_UNICODE_STRING;
        lexer->at += 2;
        return skip_quoted(lexer, false, error);
    }
    if (isdigit(first) || (first == '.' && isdigit(second))) {
        *kind = TOKEN_NUMBER;
        skip_number(lexer);
        return true;
    }
    *kind = word_character_size(lexer) ? TOKEN_WORD : TOKEN_SYMBOL;
    for (int size = word_character_size(lexer); size; size = word_character_size(lexer))
        lexer->at += size;
    return *kind == TOKEN_WORD || skip_symbol(lexer, error);
}

bool lexer_next(struct lexer *lexer, struct token *token, struct error *error)
{
    *token = (struct token){TOKEN_END};
    if (!skip_blanks(lexer, &token->hint, error))
        return false;
    uint32_t start = lexer->at;
    if (start < lexer->end && !skip_token(lexer, &token->kind, error))
        return false;
    token->span = (struct span){start, lexer->at - start};
    return true;
}

struct slice token_content(struct arena *arena, const struct script *script, struct token token)
{
    const char *at = script->text.data + token.span.start;
    if (token.kind == TOKEN_WORD || token.kind == TOKEN_NUMBER || token.kind == TOKEN_SYMBOL)
        return arena_copy_slice(arena, (struct slice){at, token.span.size});
    const char *closing = at + token.span.size - 1;
    while (*at != *closing)
        at++;
    char *text = arena_alloc(arena, token.span.size), *out = text;
    for (at++; at < closing; at++) {
        if (token.kind == TOKEN_ESCAPED_STRING && *at == '\\')
            *out++ = *at++;
        else if (*at == *closing)
            at++;
        *out++ = *at;
    }
    *out = '\0';
    return (struct slice){text, out - text};
}
