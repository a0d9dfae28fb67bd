/* The name of a row's index: text, and in braces a column or the time, with a pattern after a bar.
 */
#include "operators/connectors/opensearch/opensearch.h"
#include "operators/text/text.h"

struct naming {
    struct expr_context context;
    const struct sink_spec *sink;
    struct error *error;
};

static const struct expr *literal(const struct naming *self, struct slice text)
{
    return expr_literal(self->context.arena, type_of(TYPE_VARCHAR), (struct value){.bytes = text});
}

static const struct expr *call(const struct naming *self, const char *name, const struct expr *a,
                               const struct expr *b)
{
    return a ? expr_call(&self->context, name, (const struct expr *[]){a, b}, 2, NULL, self->error)
             : NULL;
}

static const struct expr *find_value(const struct naming *self, const char *name)
{
    const struct table_definition *table = self->sink->table;
    uint32_t column = type_field_index(table->physical, name);
    bool is_clock = text_is_one_of(slice_of(name), "now()|current_timestamp");
    if (column == NO_COLUMN && !is_clock)
        error_set(self->error, "it names '%s', which is no column", name);
    /* An update would leave the old document in its old index, and a delete could miss it. */
    if (self->sink->changelog != CHANGELOG_APPEND &&
        column_list_find(table->primary_key, column) == NO_COLUMN)
        error_set(self->error,
                  "rows are updated, so it may only name columns of the PRIMARY KEY, and not '%s'",
                  name);
    if (error_is_set(self->error))
        return NULL;
    return column == NO_COLUMN
               ? expr_call(&self->context, "NOW", NULL, 0, NULL, self->error)
               : expr_column(self->context.arena, column, self->sink->input->fields[column].type);
}

static const struct expr *plan_part(const struct naming *self, struct slice inner)
{
    static const char *const PATTERNS[TYPE_KIND_COUNT] = {[TYPE_DATE] = "yyyy_MM_dd",
                                                          [TYPE_TIME] = "HH_mm_ss",
                                                          [TYPE_TIMESTAMP] = "yyyy_MM_dd_HH_mm_ss",
                                                          [TYPE_TIMESTAMP_LTZ] =
                                                              "yyyy_MM_dd_HH_mm_ss"};
    struct arena *arena = self->context.arena;
    size_t bar = MIN(text_find(inner, slice_of("|"), 0), inner.size);
    const char *name = arena_copy_slice(arena, text_trim(text_between(inner, 0, bar))).data;
    const struct expr *value = find_value(self, name);
    const char *usual = value ? PATTERNS[value->type->kind] : NULL;
    if (value && !usual &&
        (bar < inner.size || type_is_nested(value->type) || type_is_binary(value->type)))
        error_set(self->error, "it cannot spell column '%s' so, which is %s", name,
                  type_name(arena, value->type));
    if (!value || error_is_set(self->error))
        return NULL;
    if (!type_is_timestamp(value->type))
        value = expr_cast(&self->context, value, type_of(usual ? TYPE_TIMESTAMP : TYPE_VARCHAR),
                          CAST_EXPLICIT, NULL, self->error);
    if (usual)
        value =
            call(self, "DATE_FORMAT", value,
                 literal(self, bar < inner.size ? text_after(inner, bar + 1) : slice_of(usual)));
    return call(self, "COALESCE", value, literal(self, slice_of("null")));
}

const struct expr *opensearch_plan_index(struct arena *arena, const struct sink_spec *sink,
                                         const struct zone *zone, struct error *error)
{
    struct naming self = {{arena, zone}, sink, error};
    const struct option_pair *pair = options_pair(sink->table->options, NULL, "index");
    const struct expr *name = NULL;
    for (const char *at = pair->value; !error_is_set(error) && (*at || !name);) {
        bool is_text = *at != '{';
        struct slice text = {at + !is_text, strcspn(at + !is_text, is_text ? "{" : "}")};
        at = text.data + text.size;
        if (!is_text && !*at++)
            error_set(error, "a '{' is not closed");
        else if (is_text &&
                 (!text.size ||
                  strcspn(text.data, "ABCDEFGHIJKLMNOPQRSTUVWXYZ \\/*?\"<>|,#:}") < text.size))
            error_set(error, "a name is in lower case, without spaces or any of \\/*?\"<>|,#:");
        const struct expr *part = error_is_set(error) ? NULL
                                  : is_text           ? literal(&self, text)
                                                      : plan_part(&self, text);
        name = name && part ? call(&self, "||", name, part) : part;
    }
    if (!name)
        error_prefix(error, "%s: 'index': ", pair->where);
    return name;
}
