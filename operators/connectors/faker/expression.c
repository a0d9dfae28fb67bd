#include "operators/connectors/faker/expression.h"

#include "operators/connectors/faker/regex.h"
#include "operators/connectors/faker/words.h"
#include "operators/expression/number.h"
#include "operators/text/utf8.h"

#define MILLIS_PER_YEAR (MILLIS_PER_DAY * 1461 / 4)
#define YEAR_LIMIT 1000
#define DIGIT_LIMIT 18

struct call {
    struct arena *arena;
    const char *name; /* in lower case, without underscores */
    struct slice *arguments;
    uint32_t count;
    struct error *error;
};

static bool read_integer(const struct call *call, uint32_t index, int64_t least, int64_t most,
                         int64_t *value)
{
    struct slice text = call->arguments[index];
    return (integer_parse(text, value) && *value >= least && *value <= most) ||
           error_set(call->error, "'%s' must be a whole number from %lld to %lld",
                     excerpt_of(text).text, (long long)least, (long long)most);
}

static const struct phrase *range_phrase(const struct call *call, enum phrase_kind kind, int128 a,
                                         int128 b, int scale)
{
    return phrase_new(call->arena, (struct phrase){kind, scale, MIN(a, b), MAX(a, b)});
}

static const struct phrase *regexify(const struct call *call)
{
    return regex_phrase(call->arena, call->arguments[0], call->error);
}

/* numerify fills in each '#', letterify each '?', and bothify both. */
static const struct phrase *fill_in(const struct call *call)
{
    struct slice text = call->arguments[0];
    if (text_find(text, slice_of("#{"), 0) != TEXT_NOT_FOUND) {
        error_set(call->error, "the argument cannot hold a call; put that beside this one");
        return NULL;
    }
    const struct phrase *digit = regex_phrase(call->arena, slice_of("[0-9]"), call->error);
    const struct phrase *letter = regex_phrase(call->arena, slice_of("[a-z]"), call->error);
    struct phrase sequence = {PHRASE_SEQUENCE};
    for (size_t at = 0, size; at < text.size; at += size) {
        size = utf8_character_size(text.data[at]);
        phrase_add(call->arena, &sequence,
                   text.data[at] == '#' && *call->name != 'l' ? digit
                   : text.data[at] == '?' && *call->name != 'n'
                       ? letter
                       : phrase_text(call->arena, text_between(text, at, at + size)));
    }
    return phrase_new(call->arena, sequence);
}

/* An option may hold calls. Their quotes double at each level, which keeps the nesting shallow. */
static const struct phrase *option(const struct call *call)
{
    struct phrase choice = {PHRASE_CHOICE};
    for (uint32_t i = 0; i < call->count; i++) {
        const struct phrase *part = expression_phrase(call->arena, call->arguments[i], call->error);
        if (!part)
            return NULL;
        phrase_add(call->arena, &choice, part);
    }
    return phrase_new(call->arena, choice);
}

static const struct phrase *number_between(const struct call *call)
{
    int64_t a, b;
    if (!read_integer(call, 0, INT64_MIN, INT64_MAX, &a) ||
        !read_integer(call, 1, INT64_MIN, INT64_MAX, &b))
        return NULL;
    return range_phrase(call, PHRASE_NUMBER, MIN(a, b), MAX(a, b) - (a != b), 0);
}

static const struct phrase *random_double(const struct call *call)
{
    int64_t scale, a, b;
    if (!read_integer(call, 0, 0, DIGIT_LIMIT, &scale) ||
        !read_integer(call, 1, INT64_MIN, INT64_MAX, &a) ||
        !read_integer(call, 2, INT64_MIN, INT64_MAX, &b))
        return NULL;
    int128 unit = decimal_power_of_ten((int)scale);
    return range_phrase(call, PHRASE_NUMBER, a * unit, b * unit, (int)scale);
}

static const struct phrase *random_number(const struct call *call)
{
    int64_t digits = 9;
    int is_exact = call->count == 2 ? text_index_in(call->arguments[1], "false|true") : 0;
    if (is_exact < 0)
        error_set(call->error, "the second argument must be 'true' or 'false'");
    if (is_exact < 0 || (call->count && !read_integer(call, 0, 1, DIGIT_LIMIT, &digits)))
        return NULL;
    int128 end = decimal_power_of_ten((int)digits);
    return range_phrase(call, PHRASE_NUMBER, is_exact ? end / 10 : 0, end - 1, 0);
}

static const struct phrase *digits(const struct call *call)
{
    int64_t count;
    if (!read_integer(call, 0, 1, PHRASE_LIMIT_BYTES, &count))
        return NULL;
    return phrase_repeat(call->arena, words_known(call->arena, "number.digit"), count, count);
}

static const struct phrase *signed_number(const struct call *call)
{
    return strstr(call->name, "positive") ? range_phrase(call, PHRASE_NUMBER, 1, INT32_MAX, 0)
                                          : range_phrase(call, PHRASE_NUMBER, INT32_MIN, -1, 0);
}

static const struct phrase *past_or_future(const struct call *call)
{
    static const int64_t UNITS_MS[] = {1, 1000, 60000, 3600000, MILLIS_PER_DAY};
    int unit =
        text_index_in(call->arguments[call->count - 1], "milliseconds|seconds|minutes|hours|days");
    if (unit < 0) {
        error_set(call->error,
                  "the last argument must be MILLISECONDS, SECONDS, MINUTES, HOURS or DAYS");
        return NULL;
    }
    int64_t most, least = 0;
    if (!read_integer(call, 0, 0, YEAR_LIMIT * MILLIS_PER_YEAR / UNITS_MS[unit], &most) ||
        (call->count == 3 && !read_integer(call, 1, 0, most, &least)))
        return NULL;
    int64_t step_ms = strstr(call->name, "past") ? -UNITS_MS[unit] : UNITS_MS[unit];
    return range_phrase(call, PHRASE_TIME, least * step_ms, most * step_ms, 0);
}

static const struct phrase *birthday(const struct call *call)
{
    int64_t least = 18, most = 65;
    if (call->count && (!read_integer(call, 0, 0, YEAR_LIMIT, &least) ||
                        !read_integer(call, 1, least, YEAR_LIMIT, &most)))
        return NULL;
    return range_phrase(call, PHRASE_TIME, -least * MILLIS_PER_YEAR, -most * MILLIS_PER_YEAR, 0);
}

#define TAKES(count) (1U << (count))
#define TIME_ARGUMENTS "'most','UNIT' or 'most','least','UNIT'"

static const struct method {
    const char *name;
    const struct phrase *(*build)(const struct call *call);
    uint32_t counts; /* a bit for each number of arguments; the last is for all greater ones too */
    const char *arguments;
} METHODS[] = {
    {"regexify", regexify, TAKES(1), "one regular expression"},
    {"numerify", fill_in, TAKES(1), "one text"},
    {"letterify", fill_in, TAKES(1), "one text"},
    {"bothify", fill_in, TAKES(1), "one text"},
    {"Options.option", option, ~TAKES(0), "one text or more"},
    {"number.numberBetween", number_between, TAKES(2), "'least','end'"},
    {"number.randomDouble", random_double, TAKES(3), "'decimals','least','most'"},
    {"number.randomNumber", random_number, TAKES(0) | TAKES(1) | TAKES(2),
     "nothing, 'digits' or 'digits','true'"},
    {"number.digits", digits, TAKES(1), "'count'"},
    {"number.positive", signed_number, TAKES(0), "no arguments"},
    {"number.negative", signed_number, TAKES(0), "no arguments"},
    {"date.past", past_or_future, TAKES(2) | TAKES(3), TIME_ARGUMENTS},
    {"date.future", past_or_future, TAKES(2) | TAKES(3), TIME_ARGUMENTS},
    {"date.birthday", birthday, TAKES(0) | TAKES(2), "nothing, or 'youngest','oldest'"},
    {"time.past", past_or_future, TAKES(2) | TAKES(3), TIME_ARGUMENTS},
    {"time.future", past_or_future, TAKES(2) | TAKES(3), TIME_ARGUMENTS},
};

static const struct phrase *call_phrase(const struct call *call)
{
    struct suggestion best = suggestion_for(call->name);
    for (const struct method *each = METHODS; each < METHODS + COUNT_OF(METHODS); each++) {
        suggestion_offer(&best, each->name);
        if (strcasecmp(each->name, call->name) != 0)
            continue;
        if (each->counts & TAKES(MIN(call->count, 31)))
            return each->build(call);
        error_set(call->error, "it takes %s", each->arguments);
        return NULL;
    }
    const struct phrase *known = words_known(call->arena, call->name);
    const char *dot = strchr(call->name, '.');
    /* A made-up word is of no use where a number or a time is meant. */
    if (!known && (!dot || dot == call->name || !dot[1] ||
                   text_is_one_of(slice_between(call->name, dot), "number|date|time|options"))) {
        error_set(call->error, "there is no such call");
        if (best.name)
            error_suggest(call->error, &best);
        else
            error_append(call->error, "; see those in docs/connectors.md");
        return NULL;
    }
    if (!call->count)
        return known ? known : words_made_up(call->arena, call->name);
    error_set(call->error, "it takes no arguments in weir; remove them, or use regexify");
    return NULL;
}

static void skip_spaces(struct slice *text)
{
    while (text->size && (uint8_t)*text->data <= ' ')
        *text = text_after(*text, 1);
}

static const char *take_name(struct arena *arena, struct slice *text)
{
    char *name = NULL;
    size_t size = 0;
    for (; text->size; *text = text_after(*text, 1)) {
        char c = *text->data;
        if (is_letter(c) || is_digit(c) || c == '.')
            *ARENA_APPEND(arena, name, size) = (char)(c | 0x20);
        else if (c != '_')
            break;
    }
    *ARENA_APPEND(arena, name, size) = '\0';
    return name;
}

/* What follows an opening quote. Two quotes stand for one. */
static bool take_argument(struct call *call, struct slice *text)
{
    char *argument = NULL;
    size_t size = 0;
    while (!text_take(text, "'") || text_starts_with(*text, "'")) {
        if (!text->size)
            return error_set(call->error, "an argument's quote is not closed; add one");
        *ARENA_APPEND(call->arena, argument, size) = *text->data;
        *text = text_after(*text, 1);
    }
    *ARENA_APPEND(call->arena, call->arguments, call->count) =
        (struct slice){size ? argument : "", size};
    return true;
}

static bool take_arguments(struct call *call, struct slice *text)
{
    bool wants_more = false;
    for (skip_spaces(text); (wants_more || !call->count) && text_take(text, "'");
         skip_spaces(text)) {
        if (!take_argument(call, text))
            return false;
        skip_spaces(text);
        wants_more = text_take(text, ",");
    }
    /* flink-faker's own example has a stray ")", and so do the scripts that follow it. */
    return (!wants_more && (text_take(text, "}") || (call->count && text_take(text, ")}")))) ||
           error_set(call->error,
                     "the call is malformed; write it as #{provider.method ''a'',''b''} in SQL");
}

/* What follows a "#{". */
static const struct phrase *take_call(struct arena *arena, struct slice *text, struct error *error)
{
    skip_spaces(text);
    const char *start = text->data;
    struct call call = {arena, take_name(arena, text), .error = error};
    struct slice name = slice_between(start, text->data);
    const struct phrase *phrase = take_arguments(&call, text) ? call_phrase(&call) : NULL;
    if (!phrase)
        error_prefix(error, "in #{%s}, ", excerpt_of(name).text);
    return phrase;
}

const struct phrase *expression_phrase(struct arena *arena, struct slice text, struct error *error)
{
    if (utf8_find_invalid(text)) {
        error_set(error, "it is not UTF-8; save it as that");
        return NULL;
    }
    struct phrase sequence = {PHRASE_SEQUENCE};
    while (text.size) {
        size_t plain = MIN(text_find(text, slice_of("#{"), 0), text.size);
        const struct phrase *part = plain ? phrase_text(arena, text_between(text, 0, plain)) : NULL;
        text = text_after(text, plain ? plain : 2);
        if (!part && !(part = take_call(arena, &text, error)))
            return NULL;
        phrase_add(arena, &sequence, part);
    }
    const struct phrase *phrase = phrase_new(arena, sequence);
    if (phrase->most_bytes <= PHRASE_LIMIT_BYTES)
        return phrase;
    error_set(error, "a value could be over %d bytes; lower its counts", PHRASE_LIMIT_BYTES);
    return NULL;
}
