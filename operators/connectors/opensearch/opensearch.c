/* Plans the OpenSearch sink. */
#include "operators/connectors/opensearch/opensearch.h"

#include "dataplane/clock.h"
#include "operators/connectors/common/web_client.h"
#include "operators/formats/json/write.h"
#include "operators/text/json.h"

#define RETRIES "What may pass is tried again, at intervals that grow to 2 s"
#define CONFIRMS "Every checkpoint waits for the server's confirmations"

const struct option_spec OPENSEARCH_OPTIONS[] = {
    {"hosts", OPTION_SECRET, NULL,
     "URLs with `;` between them, such as `http://localhost:9200`. The next is tried when one "
     "fails",
     .required = true},
    {"index", OPTION_TEXT, NULL,
     "A name, which may hold `{column}`, `{column|yyyy-MM-dd}` or `{now()|yyyy-MM-dd}`",
     .required = true},
    {"document-id.key-delimiter", OPTION_TEXT, "_", "Joins the values of a key in a document's id"},
    {"format", OPTION_CHOICE, "json", "Of the documents", .choices = "json"},
    {"username", OPTION_SECRET, NULL, "To log in as"},
    {"password", OPTION_SECRET, NULL, "Of that user"},
    WEB_TLS_OPTIONS("properties."),
    {"allow-insecure", OPTION_BOOLEAN, "false", "Do not check the server's certificate"},
    {"connection.path-prefix", OPTION_TEXT, NULL, "What every request's path starts with"},
    {"connection.timeout", OPTION_DURATION, "5 s", "How long connecting may take",
     .least = NS_PER_MS},
    {"socket.timeout", OPTION_DURATION, "90 s",
     "How long a request may take, before it is sent again", .least = NS_PER_MS},
    {"connection.max-retry-timeout", OPTION_DURATION, "60 s",
     "How long a start waits for a server that is down", .least = NS_PER_SECOND},
    {"sink.bulk-flush.max-actions", OPTION_INTEGER, "1000",
     "Send a request at this many changes; 0 or -1 for 10,000", .least = -1, .most = 50000},
    {"sink.bulk-flush.max-size", OPTION_SIZE, "2 mb", "Or at this size; 0 for 64 MB"},
    {"sink.bulk-flush.interval", OPTION_DURATION, "1 s",
     "Or once a change is this old; 0 for never"},
    {"sink.partial-update", OPTION_BOOLEAN, "false",
     "Keep a document's other fields; a delete then sets the table's own to null. Such updates "
     "have no version"},
    {"sink.rejected-rows", OPTION_CHOICE, "fail",
     "What becomes of a row that the server rejects; `keep` puts it in the index "
     "`weir_rejected_rows`",
     .choices = "fail|skip|keep"},
    {"failure-handler", OPTION_CHOICE, "fail", "`ignore` is `skip`, unless that option is set",
     .choices = "fail|ignore|retry-rejected|retry_rejected"},
    {"sink.delivery-guarantee", OPTION_CHOICE, NULL,
     "Every checkpoint waits for confirmations. `exactly-once` is refused without a PRIMARY KEY",
     .choices = "none|at-least-once|at_least_once|exactly-once|exactly_once"},
    {"document-type", .harmless = "Since Elasticsearch 7, documents have no type"},
    {"sink.flush-on-checkpoint", OPTION_BOOLEAN, .harmless = CONFIRMS},
    {"sink.bulk-flush.backoff.*", .harmless = RETRIES},
    {"connection.request-timeout", OPTION_DURATION,
     .harmless = "A sink has one connection of its own"},
    {0},
};

static bool check_key(struct arena *arena, const struct table_definition *table,
                      struct error *error)
{
    for (uint32_t i = 0; i < table->primary_key.count; i++) {
        const struct field *field = &table->physical->fields[table->primary_key.indexes[i]];
        if (type_is_binary(field->type) || field->type->kind > TYPE_TIMESTAMP_LTZ)
            return error_set(
                error,
                "column '%s' is %s, which cannot be part of a document's id; cast it to STRING",
                field->name, type_name(arena, field->type));
    }
    const char *guarantee =
        options_text(table->options, OPENSEARCH_OPTIONS, "sink.delivery-guarantee");
    return table->primary_key.count || !guarantee ||
           !text_is_one_of(slice_of(guarantee), "exactly-once|exactly_once") ||
           error_set(error,
                     "rows without a key are written again after a crash; declare a PRIMARY KEY, "
                     "or remove 'sink.delivery-guarantee'");
}

static bool describe_sink(struct arena *arena, const struct table_definition *table,
                          const struct connector_settings *settings UNUSED,
                          struct table_traits *traits, struct error *error)
{
    bool has_key = table->primary_key.count > 0;
    *traits = (struct table_traits){
        .changelog = has_key ? CHANGELOG_UPSERT : CHANGELOG_APPEND,
        .guarantee = GUARANTEE_AT_LEAST_ONCE,
        .limit = has_key ? "after a crash, documents go through their latest changes again"
                         : "after a crash, the latest rows are added again",
        .meaning = "opensearch",
    };
    return table_check_metadata(table, NULL, true, error) && check_key(arena, table, error);
}

/* With two strings in a key, 'a_b' and 'c' would be the same document as 'a' and 'b_c'. */
static uint32_t count_guarded(const struct table_definition *table)
{
    uint32_t last = 0;
    for (uint32_t i = 0; i < table->primary_key.count; i++)
        last =
            type_is_string(table->physical->fields[table->primary_key.indexes[i]].type) ? i : last;
    return options_pair(table->options, NULL, "document-id.key-delimiter") ? 0 : last;
}

static bool is_map(const struct type *type)
{
    return type->kind == TYPE_MAP;
}

/* An update may reach a sink as a delete and an insert, which must not cost the others' fields. */
static bool plan_partial_updates(struct arena *arena, struct opensearch_sink *spec,
                                 struct error *error)
{
    const struct table_definition *table = spec->table;
    if (!options_boolean(table->options, OPENSEARCH_OPTIONS, "sink.partial-update"))
        return true;
    struct column_list own =
        column_list_except(arena, table->physical->field_count, table->primary_key);
    struct bytes eraser = {0};
    bytes_append_char(&eraser, '{');
    for (uint32_t i = 0; i < own.count; i++) {
        json_append_string(&eraser, slice_of(table->physical->fields[own.indexes[i]].name));
        bytes_append_text(&eraser, i + 1 < own.count ? ":null," : ":null");
    }
    bytes_append_char(&eraser, '}');
    spec->eraser = arena_take(arena, &eraser);
    spec->is_cumulative =
        json_writer_omits_nulls(spec->encoder.plan) || type_find(table->physical, is_map);
    return table->primary_key.count ||
           error_set(error, "'sink.partial-update' needs a PRIMARY KEY");
}

static bool plan_sink(struct arena *arena, const struct sink_spec *sink,
                      const struct connector_settings *settings, struct node *node,
                      struct error *error)
{
    const struct table_definition *table = sink->table;
    struct options options = table->options;
    bool ignores = options_integer(options, OPENSEARCH_OPTIONS, "failure-handler") == 1 &&
                   !options_pair(options, NULL, "sink.rejected-rows");
    struct opensearch_sink *spec = ARENA_NEW(arena, struct opensearch_sink, 1);
    *spec = (struct opensearch_sink){
        table,
        .index = opensearch_plan_index(arena, sink, settings->zone, error),
        .delimiter =
            slice_of(options_text(options, OPENSEARCH_OPTIONS, "document-id.key-delimiter")),
        .guarded_count = count_guarded(table),
        .rejected_rows = ignores
                             ? REJECTED_SKIP
                             : options_integer(options, OPENSEARCH_OPTIONS, "sink.rejected-rows"),
    };
    node->class = &OPENSEARCH_SINK_OPERATOR;
    node->spec = spec;
    if (!options_pair(options, NULL, "username") != !options_pair(options, NULL, "password"))
        error_set(error, "set both 'username' and 'password'");
    if (!spec->delimiter.size && table->primary_key.count > 1)
        error_set(
            error,
            "'document-id.key-delimiter' is empty, so (1, 23) and (12, 3) would be one document");
    struct column_list all =
        column_list_except(arena, table->physical->field_count, (struct column_list){0});
    struct format_request request =
        table_format_request(arena, table, settings, "json.", all, NULL);
    return !error_is_set(error) &&
           encoder_plan(arena, format_find("json", error), &request, &spec->encoder, error) &&
           plan_partial_updates(arena, spec, error);
}

#define MEMBERS                                                                                    \
    .options = OPENSEARCH_OPTIONS, .describe_sink = describe_sink, .plan_sink = plan_sink

const struct connector OPENSEARCH_CONNECTOR = {
    "opensearch", "Writes documents to OpenSearch or Elasticsearch", MEMBERS};
const struct connector OPENSEARCH_2_CONNECTOR = {"opensearch-2", "The same as `opensearch`",
                                                 MEMBERS};
const struct connector ELASTICSEARCH_7_CONNECTOR = {"elasticsearch-7", "The same as `opensearch`",
                                                    MEMBERS};
