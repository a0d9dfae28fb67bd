#include "controlplane/sql/script.h"

#include <ctype.h>
#include <stdio.h>
#include <utf8proc.h>

#include "dataplane/printf.h"
#include "operators/connectors/common/secret.h"
#include "operators/text/utf8.h"

#define INDEX_STEP_BYTES 256
/* How much of a long line is shown, on either side of the start of the span. */
#define SHOWN_BYTES 100

/* Both count from 1, and a column is a character. */
struct place {
    uint32_t line, column;
};

struct script_index {
    const struct script *script;
    struct place *places; /* of every INDEX_STEP_BYTES-th byte */
};

static bool ends_line(char c)
{
    return c == '\n' || c == '\r';
}

static struct place advance(struct slice text, struct place place, size_t from, size_t to)
{
    for (size_t i = MAX(from, byte_order_mark_size(text)); i < MIN(to, text.size); i++) {
        bool starts_crlf = text.data[i] == '\r' && i + 1 < text.size && text.data[i + 1] == '\n';
        if (ends_line(text.data[i]) && !starts_crlf)
            place = (struct place){place.line + 1, 1};
        else if (utf8_starts_character(text.data[i]))
            place.column++;
    }
    return place;
}

/* Moves the span into it. */
static const struct script *part_of(const struct script *script, struct span *span)
{
    if (!script->part_count)
        return script;
    const struct script *part = &script->parts[script->part_count - 1];
    while (part->start > span->start)
        part--;
    span->start -= part->start;
    return part;
}

static struct place place_in(const struct script *script, struct span span)
{
    return advance(script->text, (struct place){1 + script->lines_before, 1}, 0, span.start);
}

const struct script_index *script_index_build(struct arena *arena, const struct script *script)
{
    size_t count = script->text.size / INDEX_STEP_BYTES + 1;
    struct script_index index = {script, ARENA_NEW(arena, struct place, count)};
    index.places[0] = (struct place){1, 1};
    for (size_t i = 1; i < count; i++)
        index.places[i] = advance(script->text, index.places[i - 1], (i - 1) * INDEX_STEP_BYTES,
                                  i * INDEX_STEP_BYTES);
    return arena_copy(arena, &index, sizeof index);
}

const char *script_where(struct arena *arena, const struct script_index *index, struct span span)
{
    const struct script *script = part_of(index->script, &span);
    size_t step = MIN(span.start, script->text.size) / INDEX_STEP_BYTES;
    struct place place = script != index->script ? place_in(script, span)
                                                 : advance(script->text, index->places[step],
                                                           step * INDEX_STEP_BYTES, span.start);
    return arena_printf(arena, "%s:%u:%u", script->name, place.line, place.column);
}

static struct slice line_around(struct slice text, size_t offset)
{
    size_t start = MIN(offset, text.size), end = start;
    while (start > byte_order_mark_size(text) && !ends_line(text.data[start - 1]))
        start--;
    while (end < text.size && !ends_line(text.data[end]))
        end++;
    return (struct slice){text.data + start, end - start};
}

/* "t.key" is an everyday column; "ssl.key'" is the end of an option's name. */
static bool starts_with_secret_word(struct slice text)
{
    return secret_word_starts(text) || text_take_ignoring_case(&text, ".key'") ||
           text_take_ignoring_case(&text, ".key.");
}

/* A secret's name before a quote or an '=', or a URL that may have a key in its user, its path or
 * its parameters. The script may be broken, so this does not rely on quotes coming in pairs. */
static bool names_a_secret(struct slice text)
{
    if (memmem(text.data, text.size, "url'", strlen("url'")))
        return true;
    bool after_word = false, after_gap = false, in_url = false;
    for (const char *at = text.data, *end = at + text.size; at < end; at++) {
        unsigned char c = *at;
        if (after_word && (c == '\'' || c == '"' || c == '`' || c == '=' || c == ':' || c > 127))
            return true;
        if (in_url && (c == '@' || c == '?' || c == '='))
            return true;
        in_url = (in_url && c != '\'') || (end - at >= 3 && memcmp(at, "://", 3) == 0);
        bool in_name = isalnum(c) || c == '.' || c == '-' || c == '_';
        after_word = (after_word && (c == ' ' || (in_name && !after_gap))) ||
                     starts_with_secret_word(slice_between(at, end));
        after_gap = c == ' ';
    }
    return false;
}

static const char *after_text(const char *at, const char *end, const char *wanted)
{
    const char *found = memmem(at, end - at, wanted, strlen(wanted));
    return found ? found + strlen(wanted) : end;
}

/* Whether a line holds part of the value of a secret option that is named on an earlier line. */
static bool continues_a_secret(struct slice text, struct slice line)
{
    const char *end = text.data + text.size;
    bool secret = false;
    for (const char *at = text.data; at < line.data;) {
        const char *start = at++;
        if (*start == '\'') {
            at = after_text(at, end, "'");
            secret = secret || names_a_secret((struct slice){start, at - start});
        } else if (*start == '`') {
            at = after_text(at, end, "`");
        } else if (*start == '-' && at < end && *at == '-') {
            at = after_text(at, end, "\n");
        } else if (*start == '/' && end - at > 1 && *at == '*' && at[1] != '+') {
            at = after_text(at + 1, end, "*/");
        } else if (*start == ',' || *start == ')' || *start == ';') {
            secret = false;
        }
    }
    return secret;
}

bool script_line_is_secret(const struct script *script, struct span span)
{
    script = part_of(script, &span);
    struct slice line = line_around(script->text, span.start);
    return names_a_secret(line) || continues_a_secret(script->text, line);
}

/* Appends text that is safe for a terminal, and returns the cells that it takes. */
static int append_shown(struct error *error, const char *at, const char *end)
{
    int cells = 0;
    while (at < end) {
        size_t size = 0;
        int32_t code = utf8_next(slice_between(at, end), &size);
        bool is_stray = code == REPLACEMENT_CHARACTER && size == 1;
        bool plain = !is_stray && utf8proc_category(code) != UTF8PROC_CATEGORY_CC &&
                     utf8proc_category(code) != UTF8PROC_CATEGORY_CF;
        if (plain)
            error_append(error, "%.*s", (int)size, at);
        else
            error_append(error, "%c", *at == '\t' ? ' ' : '?');
        cells += plain ? utf8proc_charwidth(code) : 1;
        at += size;
    }
    return cells;
}

static void append_excerpt(struct error *error, struct slice line, const char *start, size_t size)
{
    const char *first = line.data, *line_end = line.data + line.size;
    while (first < start && (*first == ' ' || *first == '\t'))
        first++;
    const char *from = start - MIN(start - first, SHOWN_BYTES);
    const char *to = start + MIN(line_end - start, SHOWN_BYTES);
    while (from > first && from < start && !utf8_starts_character(*from))
        from++;
    while (to > start && to < line_end && !utf8_starts_character(*to))
        to--;
    const char *end = start + MIN(size, (size_t)(to - start));

    error_append(error, "\n  %s", from > first ? "..." : "");
    int indent = append_shown(error, from, start) + (from > first ? 3 : 0);
    int width = append_shown(error, start, end);
    append_shown(error, end, to);
    error_append(error, "%s\n  %*s^", to < line_end ? "..." : "", indent, "");
    for (int i = 1; i < width; i++)
        error_append(error, "^");
}

bool script_locate(const struct script *script, struct span span, struct error *error)
{
    script = part_of(script, &span);
    struct place place = place_in(script, span);
    error_prefix(error, "%s:%u:%u: ", script->name, place.line, place.column);
    struct slice line = line_around(script->text, span.start);
    if (line.size == 0 || script_line_is_secret(script, span))
        return false;

    /* A suggestion reads best beside the word that it would replace. */
    char advice[256] = "";
    char *suggestion = strstr(error->text, "; did you mean ");
    if (suggestion && strlen(suggestion) < sizeof advice) {
        snprintf(advice, sizeof advice, "%s", suggestion + 1);
        *suggestion = '\0';
    }
    append_excerpt(error, line, script->text.data + MIN(span.start, script->text.size), span.size);
    return error_append(error, "%s", advice);
}

bool script_error(const struct script *script, struct span span, struct error *error,
                  const char *format, ...)
{
    if (error_is_set(error))
        return false;
    char text[sizeof error->text];
    FORMAT_INTO(text, sizeof text, format);
    error_set(error, "%s", text);
    return script_locate(script, span, error);
}
