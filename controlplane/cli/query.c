/* `weir query`: asks a running job for a table's rows, a page at a time. */
#include "controlplane/query/query.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "controlplane/cli/command.h"
#include "controlplane/job/control.h"

/* Takes over `value`. */
static bool add_condition(json_t *where, struct slice column, json_t *value, struct error *error)
{
    if (json_object_getn(where, column.data, column.size)) {
        json_decref(value);
        return error_set(error, "column '%.*s' is given twice; ask for one value at a time",
                         SLICE_ARGS(column));
    }
    return json_object_setn_new(where, column.data, column.size, value) == 0 ||
           error_set(error, "a column or its value is not UTF-8");
}

static bool read_conditions(const struct arguments *arguments, json_t *where, struct error *error)
{
    for (const char *const *word = arguments->words + 2; *word; word++) {
        const char *sign = strchr(*word, '=');
        if (!sign)
            return error_set(error, "'%s' must be COLUMN=VALUE", *word);
        struct slice column = {*word, (size_t)(sign - *word)};
        if (!add_condition(where, column, json_string(sign + 1), error))
            return false;
    }
    for (uint32_t i = 0; i < arguments->flag_count; i++) {
        if (strcmp(arguments->flags[i].key, "null") == 0 &&
            !add_condition(where, slice_of(arguments->flags[i].value), json_null(), error))
            return false;
    }
    return true;
}

static void print_field(const json_t *reply, const char *name)
{
    const json_t *text = json_object_get(reply, name);
    if (json_string_length(text))
        fwrite(json_string_value(text), 1, json_string_length(text), stdout);
}

/* The first page that has rows sets a table's widths. */
static bool print_pages(const char *socket, json_t *request, struct error *error)
{
    for (bool is_last = false, has_rows = false; !is_last;) {
        json_t *reply = control_ask(socket, request, error);
        if (!reply)
            return false;
        json_t *cursor = json_object_get(reply, "cursor");
        has_rows |= json_string_length(json_object_get(reply, "text")) > 0;
        is_last = !json_is_string(cursor);
        if (!json_object_get(request, "widths") && (has_rows || is_last)) {
            print_field(reply, "heading");
            json_object_set(request, "widths", json_object_get(reply, "widths"));
        }
        print_field(reply, "text");
        if (is_last && has_rows)
            print_field(reply, "rule");
        json_object_set(json_object_get(request, "query"), "cursor", cursor);
        json_decref(reply);
        if (fflush(stdout) != 0 || ferror(stdout))
            return error_set_errno(error, errno, "cannot write the rows");
    }
    return true;
}

static bool query(const struct arguments *arguments, struct error *error)
{
    json_t *where = json_object();
    json_t *request =
        json_pack("{ss sb s{so so si}}", "command", "query", "grid",
                  isatty(STDOUT_FILENO) && !argument(arguments, "json"), "query", "table",
                  json_text(arguments->words[1]), "where", where, "limit", QUERY_MOST_ROWS);
    char *socket =
        read_conditions(arguments, where, error) ? control_find(arguments->words[0], error) : NULL;
    bool ok = socket && print_pages(socket, request, error);
    free(socket);
    json_decref(request);
    return ok;
}

const struct command QUERY_COMMAND = {
    "query",
    "JOB TABLE [COLUMN=VALUE]...",
    "Print the rows that a running job's sink has now",
    "JOB is its checkpoint folder, script, name, id or process id. The rows come from the state "
    "of\n"
    "the GROUP BY, Top-N, deduplication or changelog table that feeds TABLE, in no order. They are "
    "a\n"
    "table on a terminal, and JSON lines otherwise.",
    .flags = (const struct flag[]){{"null", 0, "COLUMN", "only rows in which that is NULL"},
                                   {"json", 0, NULL, "JSON lines, also on a terminal"},
                                   {0}},
    .run = query};
