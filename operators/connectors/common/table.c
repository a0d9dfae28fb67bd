#include "operators/connectors/common/table.h"

#include "dataplane/memory.h"
#include "dataplane/printf.h"
#include "operators/connectors/common/value_format.h"
#include "operators/text/text.h"

const struct option_spec TABLE_OPTIONS[] = {
    {"connector", OPTION_TEXT, NULL, "Where the table's rows come from or go", .required = true},
    {"scan.watermark.idle-timeout", OPTION_DURATION, NULL,
     "Replaces `table.exec.source.idle-timeout` for this table"},
    {"scan.watermark.alignment.group", OPTION_TEXT, NULL,
     "Tables with the same name here keep in step, by event time. Each needs a `WATERMARK`"},
    {"scan.watermark.alignment.max-drift", OPTION_DURATION, NULL,
     "A split waits while its watermark is this far ahead of the group's lowest"},
    {"scan.watermark.alignment.update-interval", OPTION_DURATION,
     .harmless = "Watermarks are compared before every batch, which is within any interval"},
    {"scan.watermark.emit.strategy", OPTION_CHOICE, .choices = "on-event|on-periodic",
     .harmless = "The watermark moves after every row, as a periodic one may too"},
    {"scan.parallelism", OPTION_INTEGER, .least = 1,
     .harmless = "Every operator has the job's parallelism"},
    {"sink.parallelism", OPTION_INTEGER, .least = 1,
     .harmless = "Every operator has the job's parallelism"},
    {0},
};

bool table_blame(const struct table_definition *table, struct error *error)
{
    size_t size = strlen(table->where);
    if (strncmp(error->text, table->where, size) == 0 && error->text[size] == ':')
        return false;
    /* A message about one option already starts with that option's place. */
    for (uint32_t i = 0; i < table->options.count; i++) {
        const char *where = table->options.pairs[i].where;
        if (where && has_prefix(error->text, where))
            return false;
    }
    char *mention = memory_printf("table '%s'", table->name);
    if (!strstr(error->text, mention))
        error_prefix(error, "%s: ", mention);
    free(mention);
    return error_prefix(error, "%s: ", table->where);
}

void table_fail(struct op *op, const struct table_definition *table, const char *format, ...)
{
    struct error error = {ERROR_PERMANENT};
    FORMAT_INTO(error.text, sizeof error.text, format);
    table_blame(table, &error);
    operator_fail(op, &error);
}

bool table_refuse(const struct option_pair *pair, const char *wanted, struct error *error)
{
    return error_set(error, "%s: '%s' is '%s', but must be %s", pair->where, pair->key, pair->value,
                     wanted);
}

static bool is_of_files(const struct table_definition *table)
{
    const struct option_pair *pair = options_pair(table->options, NULL, "connector");
    return pair && text_is_one_of(slice_of(pair->value), "filesystem");
}

const struct format *table_format(struct arena *arena, const struct table_definition *table,
                                  const char *key, const char **prefix, struct error *error)
{
    const struct option_pair *pair = options_pair(table->options, NULL, key);
    if (!pair) {
        error_set(error, "%s: table '%s' needs the option '%s'", table->where, table->name, key);
        return NULL;
    }
    const struct format *format = format_find(pair->value, error);
    if (format && !format->decode && !is_of_files(table))
        error_set(error, "the format '%s' is one of whole files; use the connector 'filesystem'",
                  format->name);
    if (!format || error_is_set(error)) {
        error_prefix(error, "%s: ", pair->where);
        return NULL;
    }
    *prefix =
        arena_printf(arena, "%.*s%s.", (int)(strlen(key) - strlen("format")), key, format->name);
    return format;
}

const struct format *table_stream_format(struct arena *arena, const struct table_definition *table,
                                         struct error *error)
{
    const char *prefix;
    const struct format *format = table_format(arena, table, "format", &prefix, error);
    return format && format_check_framing(format, error) ? format : NULL;
}

struct format_request table_format_request(struct arena *arena,
                                           const struct table_definition *table,
                                           const struct connector_settings *settings,
                                           const char *prefix, struct column_list columns,
                                           const char *name_prefix)
{
    struct field *fields = ARENA_NEW(arena, struct field, columns.count);
    for (uint32_t i = 0; i < columns.count; i++) {
        fields[i] = table->physical->fields[columns.indexes[i]];
        if (name_prefix && has_prefix(fields[i].name, name_prefix))
            fields[i].name += strlen(name_prefix);
    }
    return (struct format_request){
        .table = table->name,
        .schema = type_row(arena, fields, columns.count),
        .options = table->options,
        .prefix = prefix,
        .zone = settings->zone,
        .has_key = table->primary_key.count > 0,
        .record_limit_bytes = settings->record_limit_bytes,
        .is_for_files = is_of_files(table),
        .is_inferred = table->columns_origin != NULL,
    };
}

bool table_infer(struct arena *arena, const struct table_definition *table,
                 const struct connector_settings *settings, const char *key,
                 const struct container_file *file, struct inferred *inferred, struct error *error)
{
    const char *prefix;
    const struct format *format = table_format(arena, table, key, &prefix, error);
    if (!format || !format->infer)
        return format;
    struct format_request request =
        table_format_request(arena, table, settings, prefix, (struct column_list){0}, NULL);
    return format->infer(arena, &request, file, inferred, error);
}

struct slice table_placeholder(struct arena *arena, const struct table_definition *table)
{
    struct format_request request = {.table = table->name, .options = table->options};
    struct error absent = {0};
    const char *key = value_format_key(table, &absent);
    const struct format *format =
        key ? table_format(arena, table, key, &request.prefix, &absent) : NULL;
    return format && format->placeholder ? format->placeholder(arena, &request) : (struct slice){0};
}

bool table_check_metadata(const struct table_definition *table, const struct type *offered,
                          bool is_sink, struct error *error)
{
    uint32_t count = offered ? offered->field_count : 0;
    for (uint32_t m = 0; m < table->metadata_count; m++) {
        const struct metadata_column *column = &table->metadata[m];
        bool is_known =
            is_sink ? column->is_virtual : value_metadata_find(table, column->key) != NO_COLUMN;
        if (is_known || type_field_index(offered, column->key) != NO_COLUMN)
            continue;
        error_set(error, "column '%s': the connector cannot %s the metadata '%s'", column->name,
                  is_sink ? "write" : "read", column->key);
        for (uint32_t i = 0; i < count; i++)
            error_append(error, "%s'%s'", i ? ", " : "; it has ", offered->fields[i].name);
        if (is_sink)
            error_append(error, "; declare the column VIRTUAL");
        else
            value_metadata_list(table, error);
        return table_blame(table, error);
    }
    return true;
}

bool table_plan_metadata(struct arena *arena, const struct table_definition *table,
                         const struct connector_settings *settings, const struct type *offered,
                         const struct expr **values, struct error *error)
{
    struct expr_context context = {arena, settings->zone};
    if (!table_check_metadata(table, offered, true, error))
        return false;
    for (uint32_t m = 0, input = table->physical->field_count; m < table->metadata_count; m++) {
        const struct metadata_column *column = &table->metadata[m];
        if (column->is_virtual)
            continue;
        uint32_t i = type_field_index(offered, column->key);
        const struct type *type = type_with_not_null(arena, column->type, false);
        values[i] = expr_cast(&context, expr_column(arena, input++, type), offered->fields[i].type,
                              CAST_EXPLICIT, NULL, error);
        if (!values[i])
            return error_prefix(error, "column '%s': ", column->name);
    }
    return true;
}

uint32_t table_metadata_mask(const struct table_definition *table, const struct type *offered)
{
    uint32_t mask = 0;
    for (uint32_t m = 0; m < table->metadata_count; m++) {
        uint32_t i = type_field_index(offered, table->metadata[m].key);
        mask |= i == NO_COLUMN ? 0 : 1U << i;
    }
    return mask;
}

struct field table_stored_column(const struct table_definition *table, uint32_t column)
{
    if (column < table->physical->field_count)
        return table->physical->fields[column];
    const struct metadata_column *metadata =
        &table->metadata[column - table->physical->field_count];
    return (struct field){metadata->name, metadata->type};
}

uint32_t column_list_find(struct column_list list, uint32_t column)
{
    if (column < list.count && list.indexes[column] == column)
        return column;
    for (uint32_t i = 0; i < list.count; i++) {
        if (list.indexes[i] == column)
            return i;
    }
    return NO_COLUMN;
}

struct column_list column_list_except(struct arena *arena, uint32_t count,
                                      struct column_list except)
{
    uint32_t *indexes = ARENA_NEW(arena, uint32_t, count), kept = 0;
    for (uint32_t column = 0; column < count; column++) {
        if (column_list_find(except, column) == NO_COLUMN)
            indexes[kept++] = column;
    }
    return (struct column_list){kept, indexes};
}

bool table_plan_encoder(struct arena *arena, const struct table_definition *table,
                        const struct connector_settings *settings, struct column_list except,
                        struct encoder *encoder, struct error *error)
{
    const char *prefix;
    const struct format *format = table_format(arena, table, "format", &prefix, error);
    if (!format)
        return false;
    if (format->register_schema &&
        !options_pair(table->options, NULL, arena_printf(arena, "%sschema-id", prefix)) &&
        (format->fetcher ||
         options_pair(table->options, NULL, arena_printf(arena, "%surl", prefix))))
        return error_set(
            error,
            "only Kafka's sinks register a schema; use the connector 'kafka', or set '%sschema-id'",
            prefix);
    encoder->columns = column_list_except(arena, table->physical->field_count, except);
    struct format_request request =
        table_format_request(arena, table, settings, prefix, encoder->columns, NULL);
    return encoder_plan(arena, format, &request, encoder, error);
}

const struct batch *table_encoder_view(struct arena *arena, const struct encoder *encoder,
                                       const struct batch *batch)
{
    struct batch *view = batch_like(arena, batch, encoder->columns.count);
    for (uint32_t c = 0; c < view->column_count; c++)
        view->columns[c] = batch->columns[encoder->columns.indexes[c]];
    return view;
}
