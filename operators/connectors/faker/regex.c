#include "operators/connectors/faker/regex.h"

#include "operators/text/utf8.h"

#define DEPTH_LIMIT 32
#define COUNT_LIMIT 10000
/* A draw looks at each of a class's ranges. */
#define RANGE_LIMIT 256
/* `*`, `+` and `{n,}` repeat up to this many times more than they must. */
#define OPEN_REPEATS 8
#define FIRST_SURROGATE 0xD800
#define LAST_SURROGATE 0xDFFF

struct parser {
    struct arena *arena;
    struct slice pattern, rest;
    int depth;
    struct error *error;
};

static bool refuse(struct parser *parser, const char *problem)
{
    size_t place = utf8_length(slice_between(parser->pattern.data, parser->rest.data));
    return error_set(parser->error, "at character %zu of the regular expression, %s", place,
                     problem);
}

static bool next_is(const struct parser *parser, const char *characters)
{
    return parser->rest.size && *parser->rest.data && strchr(characters, *parser->rest.data);
}

static int32_t take_character(struct parser *parser)
{
    size_t size = 0;
    int32_t character = utf8_next(parser->rest, &size);
    parser->rest = text_after(parser->rest, size);
    return character;
}

static void add_range(struct parser *parser, struct phrase *class, int32_t first, int32_t last)
{
    if (first < FIRST_SURROGATE && last > LAST_SURROGATE) {
        add_range(parser, class, first, FIRST_SURROGATE - 1);
        first = LAST_SURROGATE + 1;
    }
    *ARENA_APPEND(parser->arena, class->ranges, class->count) =
        (struct character_range){first, last};
}

/* Adds the printable ASCII that is not in `others`. */
static void add_all_but(struct parser *parser, struct phrase *class, const struct phrase *others)
{
    for (int32_t character = ' ', first = ' '; character <= '~' + 1; character++) {
        bool is_out = character > '~';
        for (uint32_t i = 0; i < others->count; i++)
            is_out |= character >= others->ranges[i].first && character <= others->ranges[i].last;
        if (is_out && first < character)
            add_range(parser, class, first, character - 1);
        if (is_out)
            first = character + 1;
    }
}

/* Takes \d, \w, \s or one of their opposites, if that is next. */
static bool take_named_class(struct parser *parser, struct phrase *class)
{
    static const char *const NAMES[] = {"\\d", "\\w", "\\s", "\\D", "\\W", "\\S"};
    static const char *const ENDS[] = {"09", "09AZ__az", "  "};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        if (!text_take(&parser->rest, NAMES[i]))
            continue;
        struct phrase others = {0};
        for (const char *end = ENDS[i % 3]; *end; end += 2)
            add_range(parser, i < 3 ? class : &others, end[0], end[1]);
        if (i >= 3)
            add_all_but(parser, class, &others);
        return true;
    }
    return false;
}

/* One character, which may be escaped. */
static bool take_literal(struct parser *parser, int32_t *character)
{
    bool is_escaped = text_take(&parser->rest, "\\");
    if (!parser->rest.size)
        return refuse(parser, "nothing follows a '\\'; write '\\\\' for the character itself");
    char first = *parser->rest.data;
    *character = take_character(parser);
    if (!is_escaped || !(is_letter(first) || is_digit(first)))
        return true;
    *character = first == 't' ? '\t' : first == 'n' ? '\n' : first == 'r' ? '\r' : 0;
    return *character ||
           refuse(parser, "this escape is not supported here; there are \\d, \\w, \\s, "
                          "\\D, \\W, \\S, \\t, \\n and \\r");
}

static bool take_class_item(struct parser *parser, struct phrase *class)
{
    int32_t first = 0, last = 0;
    if (!parser->rest.size)
        return refuse(parser, "a '[' is not closed; add a ']'");
    if (class->count >= RANGE_LIMIT)
        return refuse(parser, "a class has over 256 items; use ranges");
    if (text_take(&parser->rest, "[") || text_take(&parser->rest, "&&"))
        return refuse(parser, "classes cannot be combined; put a '\\' before the character itself");
    if (take_named_class(parser, class))
        return true;
    if (!take_literal(parser, &first))
        return false;
    bool is_range = parser->rest.size > 1 && !text_starts_with(parser->rest, "-]") &&
                    text_take(&parser->rest, "-");
    if (is_range && !take_literal(parser, &last))
        return false;
    if (is_range && last < first)
        return refuse(parser, "a range runs backwards; swap its ends");
    add_range(parser, class, first, is_range ? last : first);
    return true;
}

static bool take_class(struct parser *parser, struct phrase *class)
{
    struct phrase others = {0};
    bool is_negated = text_take(&parser->rest, "^");
    do {
        if (!take_class_item(parser, is_negated ? &others : class))
            return false;
    } while (!text_take(&parser->rest, "]"));
    if (is_negated)
        add_all_but(parser, class, &others);
    return class->count || refuse(parser, "a class leaves no printable ASCII; list what it allows");
}

static const struct phrase *take_choice(struct parser *parser);

static const struct phrase *take_group(struct parser *parser)
{
    const struct phrase *inner = NULL;
    if (!text_take(&parser->rest, "?:") && text_take(&parser->rest, "?"))
        refuse(parser, "this kind of group is not supported; write (...) or (?:...)");
    else if (++parser->depth > DEPTH_LIMIT)
        refuse(parser, "groups are over 32 deep; remove some");
    else if ((inner = take_choice(parser)) && !text_take(&parser->rest, ")"))
        refuse(parser, "a '(' is not closed; add a ')'");
    parser->depth--;
    return error_is_set(parser->error) ? NULL : inner;
}

static const struct phrase *take_atom(struct parser *parser)
{
    struct phrase class = {PHRASE_CHARACTER};
    int32_t character = 0;
    if (text_take(&parser->rest, "("))
        return take_group(parser);
    if (next_is(parser, "*+?{^$")) {
        bool is_anchor = next_is(parser, "^$");
        take_character(parser);
        refuse(parser, is_anchor
                           ? "an anchor is not at an end; put a '\\' before the character itself"
                           : "there is nothing to repeat; put a '\\' before the character itself");
    } else if (text_take(&parser->rest, "[")) {
        take_class(parser, &class);
    } else if (text_take(&parser->rest, ".")) {
        add_range(parser, &class, ' ', '~');
    } else if (!take_named_class(parser, &class) && take_literal(parser, &character)) {
        char *text = arena_alloc(parser->arena, 4);
        return phrase_text(parser->arena, slice_between(text, utf8_write(text, character)));
    }
    return error_is_set(parser->error) ? NULL : phrase_new(parser->arena, class);
}

/* What follows a '{'. */
static bool take_counts(struct parser *parser, int32_t *least, int32_t *most)
{
    bool has_least = text_take_number(&parser->rest, 9, least);
    *most = *least;
    if (text_take(&parser->rest, ",") && !text_take_number(&parser->rest, 9, most))
        *most = *least + OPEN_REPEATS;
    if (MAX(*least, *most) > COUNT_LIMIT)
        return refuse(parser, "a count is over 10000; lower it");
    if (!has_least || !text_take(&parser->rest, "}"))
        return refuse(parser, "a count is malformed; write {n}, {n,} or {n,m}");
    return *least <= *most || refuse(parser, "a count runs backwards; swap its ends");
}

static const struct phrase *take_repeated(struct parser *parser)
{
    const struct phrase *atom = take_atom(parser);
    if (!atom || !next_is(parser, "?*+{"))
        return atom;
    int32_t sign = take_character(parser);
    int32_t least = sign == '+', most = sign == '?' ? 1 : least + OPEN_REPEATS;
    if (sign == '{' && !take_counts(parser, &least, &most))
        return NULL;
    return phrase_repeat(parser->arena, atom, least, most);
}

/* Outside any group, an alternative's anchors always hold. */
static bool take_end_anchor(struct parser *parser)
{
    return !parser->depth && (text_is(parser->rest, "$") || text_starts_with(parser->rest, "$|")) &&
           text_take(&parser->rest, "$");
}

static const struct phrase *take_choice(struct parser *parser)
{
    struct phrase choice = {PHRASE_CHOICE};
    do {
        struct phrase sequence = {PHRASE_SEQUENCE};
        if (!parser->depth)
            text_take(&parser->rest, "^");
        while (parser->rest.size && !next_is(parser, "|)") && !take_end_anchor(parser)) {
            const struct phrase *part = take_repeated(parser);
            if (!part)
                return NULL;
            phrase_add(parser->arena, &sequence, part);
        }
        phrase_add(parser->arena, &choice, phrase_new(parser->arena, sequence));
    } while (text_take(&parser->rest, "|"));
    return phrase_new(parser->arena, choice);
}

const struct phrase *regex_phrase(struct arena *arena, struct slice pattern, struct error *error)
{
    struct parser parser = {arena, pattern, pattern, 0, error};
    const struct phrase *phrase = take_choice(&parser);
    if (!phrase || !text_take(&parser.rest, ")"))
        return phrase;
    refuse(&parser, "a ')' closes no group; write '\\)' for the character itself");
    return NULL;
}
