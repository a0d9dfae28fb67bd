/* Plans the kafka and upsert-kafka connectors. */
#include "operators/connectors/kafka/kafka.h"

#include <ctype.h>
#include <inttypes.h>

#include "dataplane/clock.h"
#include "operators/connectors/common/value_format.h"
#include "operators/connectors/kafka/partitions.h"
#include "operators/connectors/kafka/properties.h"

#define TOPIC_LIMIT_BYTES 249

#define EVERY_CHANGE "Every change is written, which leaves each key with the same last value"

const struct option_spec KAFKA_OPTIONS[] = {
    {"topic", OPTION_TEXT, NULL, "A topic, or several with `;` between them"},
    {"topic-pattern", OPTION_TEXT, NULL,
     "Read the topics whose whole name matches this regular expression, but none that starts with "
     "`__` or `_weir-`"},
    {"properties.bootstrap.servers", OPTION_TEXT, NULL, "Brokers, as `host:port,host:port`",
     .required = true},
    {"properties.group.id", OPTION_TEXT, NULL,
     "The group for `group-offsets`. It gets a source's offsets after each checkpoint"},
    {"properties.*", OPTION_SECRET, NULL, "A setting of librdkafka, or of the Java client"},
    {"connection.max-retry-timeout", OPTION_DURATION, "60 s",
     "How long a run waits for the cluster when it starts", .least = NS_PER_MS},
    {"format", OPTION_TEXT, NULL, "The format of a message's value"},
    {"value.format", OPTION_TEXT, NULL,
     "The same, and its options start with `value.`. A table may have both if they name one "
     "format"},
    {"key.format", OPTION_TEXT, NULL, "The format of a message's key"},
    {"key.fields", OPTION_TEXT, NULL,
     "The key's columns, with `;` between them; `upsert-kafka` uses the primary key"},
    {"key.fields-prefix", OPTION_TEXT, NULL,
     "What the key's columns have before the names of its fields. It needs `EXCEPT_KEY`"},
    {"value.fields-include", OPTION_CHOICE, "ALL", "Whether the value has the key's columns too",
     .choices = "ALL|EXCEPT_KEY"},
    {"scan.startup.mode", OPTION_CHOICE, NULL,
     "Where a new job starts; unset, `group-offsets`, or `earliest-offset` for `upsert-kafka`",
     .choices = "group-offsets|latest-offset|timestamp|specific-offsets|earliest-offset"},
    {"scan.startup.specific-offsets", OPTION_TEXT, NULL,
     "As `partition:0,offset:42;partition:1,offset:300`. Other partitions start at the group's "
     "offset, or their oldest"},
    {"scan.startup.timestamp-millis", OPTION_INTEGER, NULL,
     "Milliseconds since 1970. A partition with no record that late uses its end"},
    {"scan.bounded.mode", OPTION_CHOICE, "unbounded", "The place before which the job ends",
     .choices = "group-offsets|latest-offset|timestamp|specific-offsets|unbounded"},
    {"scan.bounded.specific-offsets", OPTION_TEXT, NULL,
     "As for the start. Other partitions end at their latest offset"},
    {"scan.bounded.timestamp-millis", OPTION_INTEGER, NULL, "As for the start"},
    {"scan.topic-partition-discovery.interval", OPTION_DURATION, "5 min",
     "Look for new partitions and topics at least this often; 0 for only when a run starts"},
    {"scan.partitions", OPTION_TEXT, NULL, "Read only these partitions, such as `0-3,8`"},
    {"scan.missing-offsets", OPTION_CHOICE, "fail",
     "What to do when records were deleted before they were read; `skip` logs how many",
     .choices = "fail|skip"},
    {"scan.replaced-topic", OPTION_CHOICE, NULL,
     "Where to go on in a topic that was made anew, or on another cluster; unset, `fail`, or "
     "`earliest-offset` if missing offsets are skipped",
     .choices = "fail|earliest-offset|saved-offsets"},
    {KAFKA_SKIP_OPTION, OPTION_TEXT, NULL,
     "Messages to pass over, as `orders-0@17;orders-3@200-250`"},
    {"sink.delivery-guarantee", OPTION_CHOICE, "at-least-once", "What a crash does to the output",
     .choices = "none|at-least-once|exactly-once"},
    {"sink.transactional-id-prefix", OPTION_TEXT, NULL,
     "Needed for `exactly-once`. The id is `PREFIX-TABLE`, and no two jobs may share it"},
    {"sink.marker-topic", OPTION_TEXT, NULL,
     "Where `exactly-once` notes how far it has got; unset, `_weir-PREFIX-TABLE`"},
    {"sink.partitioner", OPTION_CHOICE, "default",
     "`default` hashes keys as the Java client does, `fixed` gives each subtask one partition, and "
     "`round-robin` spreads rows that have no key evenly",
     .choices = "default|fixed|round-robin"},
    {"sink.transaction-naming-strategy", .harmless = "A sink has one transactional id for good"},
    {"sink.buffer-flush.max-rows", OPTION_INTEGER, .harmless = EVERY_CHANGE},
    {"sink.buffer-flush.interval", OPTION_DURATION, .harmless = EVERY_CHANGE},
    {0},
};

/* These are no secrets, and a plan depends on them. */
static const char *const EARLY_KEYS[] = {
    "properties.acks",
    "properties.auto.offset.reset",
    "properties.commit.offsets.on.checkpoint",
    "properties.enable.auto.commit",
    "properties.group.id",
    "properties.partitioner.ignore.keys",
    "properties.ssl.*store.type",
    "properties.transaction.two.phase.commit.enable",
    NULL,
};

static const char *option(const struct table_definition *table, const char *key)
{
    return options_text(table->options, KAFKA_OPTIONS, key);
}

static int64_t choice(const struct table_definition *table, const char *key)
{
    return options_integer(table->options, KAFKA_OPTIONS, key);
}

/* The words between the ';' of a list. `list` may be NULL. */
static uint32_t split_list(struct arena *arena, const char *list, const char ***words)
{
    uint32_t count = 0;
    *words = NULL;
    while (list && *(list += strspn(list, "; "))) {
        struct slice word = {list, strcspn(list, ";")};
        list += word.size;
        while (word.data[word.size - 1] == ' ')
            word.size--;
        *ARENA_APPEND(arena, *words, count) = arena_copy_slice(arena, word).data;
    }
    return count;
}

static bool is_topic_character(char c)
{
    return isalnum((unsigned char)c) || c == '.' || c == '_' || c == '-';
}

static bool check_topic(const char *name, struct error *error)
{
    size_t size = 0;
    while (is_topic_character(name[size]))
        size++;
    return (size && !name[size] && size <= TOPIC_LIMIT_BYTES) ||
           error_set(error,
                     "'%s' cannot name a topic: use up to %d letters, digits, '.', '_' and '-', "
                     "and put ';' between topics",
                     name, TOPIC_LIMIT_BYTES);
}

static bool plan_table(struct arena *arena, const struct table_definition *definition,
                       struct kafka_table *table, struct error *error)
{
    *table = (struct kafka_table){
        .definition = definition,
        .is_upsert = strcasecmp(options_pair(definition->options, NULL, "connector")->value,
                                "upsert-kafka") == 0,
        .pattern = option(definition, "topic-pattern"),
        .retry_limit_ns = choice(definition, "connection.max-retry-timeout"),
    };
    table->topic_count = split_list(arena, option(definition, "topic"), &table->topics);
    if (!table->topic_count == !table->pattern)
        return error_set(error, "set either 'topic' or 'topic-pattern'");
    if (table->pattern &&
        !(table->matcher = name_pattern_compile(arena, "topic-pattern", table->pattern, error)))
        return false;
    for (uint32_t i = 0; i < table->topic_count; i++) {
        if (!check_topic(table->topics[i], error))
            return false;
    }
    return kafka_properties_check(definition->options, error);
}

static const char *topics_text(struct arena *arena, const struct kafka_table *table)
{
    const char *text = table->pattern ? arena_printf(arena, "/%s/", table->pattern) : NULL;
    for (uint32_t i = 0; i < table->topic_count; i++)
        text = i ? arena_printf(arena, "%s;%s", text, table->topics[i]) : table->topics[i];
    return text;
}

static bool find_key_columns(struct arena *arena, const struct table_definition *table,
                             struct column_list *columns, struct error *error)
{
    const char **names;
    uint32_t count = split_list(arena, option(table, "key.fields"), &names);
    uint32_t *indexes = ARENA_NEW(arena, uint32_t, count);
    const struct type *physical = table->physical;
    for (uint32_t i = 0; i < count; i++) {
        struct suggestion best = suggestion_for(names[i]);
        uint32_t column = 0;
        while (column < physical->field_count &&
               strcmp(physical->fields[column].name, names[i]) != 0)
            suggestion_offer(&best, physical->fields[column++].name);
        if (column == physical->field_count) {
            error_set(error, "'key.fields' names '%s', which is not a physical column", names[i]);
            return error_suggest(error, &best);
        }
        indexes[i] = column;
    }
    *columns = (struct column_list){count, indexes};
    return true;
}

static bool plan_key(struct arena *arena, const struct kafka_table *kafka, struct source_part *key,
                     struct error *error)
{
    const struct table_definition *table = kafka->definition;
    *key = (struct source_part){.name_prefix = option(table, "key.fields-prefix")};
    if (!find_key_columns(arena, table, &key->columns, error))
        return false;
    if (kafka->is_upsert && (key->columns.count || !table->primary_key.count))
        return error_set(error, "'upsert-kafka' takes a message's key from the table's PRIMARY "
                                "KEY; declare one, and leave 'key.fields' out");
    if (kafka->is_upsert)
        key->columns = table->primary_key;
    if (!key->columns.count)
        return !option(table, "key.format") ||
               error_set(error, "'key.format' needs 'key.fields', which lists the key's columns");
    key->format = table_format(arena, table, "key.format", &key->prefix, error);
    if (!key->format)
        return false;
    if (key->format->is_changelog)
        return error_set(error, "a key cannot be '%s'; use 'json'", key->format->name);
    for (uint32_t i = 0; key->name_prefix && i < key->columns.count; i++) {
        const char *name = table->physical->fields[key->columns.indexes[i]].name;
        if (!has_prefix(name, key->name_prefix))
            return error_set(error, "the key's column '%s' must start with 'key.fields-prefix'",
                             name);
    }
    return true;
}

static bool plan_parts(struct arena *arena, const struct kafka_table *kafka,
                       struct source_part *key, struct source_part *value, struct error *error)
{
    const struct table_definition *table = kafka->definition;
    bool excepts_key = choice(table, "value.fields-include");
    if (!plan_key(arena, kafka, key, error))
        return false;
    const char *format_key = value_format_key(table, error);
    if (!format_key)
        return false;
    if (key->name_prefix && !excepts_key)
        return error_set(error, "'key.fields-prefix' needs 'value.fields-include' = 'EXCEPT_KEY'");
    if (!source_part_of(arena, table, format_key,
                        excepts_key ? key->columns : (struct column_list){0}, value, error))
        return false;
    if (kafka->is_upsert && value->format->is_changelog)
        return error_set(error,
                         "'upsert-kafka' holds whole rows, not '%s'; use the connector 'kafka'",
                         value->format->name);
    if (!kafka->is_upsert && !value->format->is_changelog && table->primary_key.count)
        return error_set(error,
                         "'%s' messages cannot keep a PRIMARY KEY unique; remove it, or use the "
                         "connector 'upsert-kafka'",
                         value->format->name);
    return true;
}

/* A key that the value leaves out adds its own columns. */
static bool infer_columns(struct arena *arena, const struct table_definition *table,
                          const struct connector_settings *settings, struct inferred *inferred,
                          struct error *error)
{
    const char **names, *prefix = option(table, "key.fields-prefix");
    struct inferred key = {split_list(arena, option(table, "key.fields"), &names) ? names[0]
                                                                                  : "key"};
    bool needs_key = choice(table, "value.fields-include");
    if (!table_infer(arena, table, settings, value_format_key(table, error), NULL, inferred, error))
        return false;
    if (option(table, "key.format") &&
        !table_infer(arena, table, settings, "key.format", NULL, &key, error) && !needs_key &&
        error->kind == ERROR_PERMANENT)
        error_clear(error);
    for (uint32_t i = 0; i < key.option_count; i++)
        *ARENA_APPEND(arena, inferred->options, inferred->option_count) = key.options[i];
    if (!key.row || !needs_key)
        return !error_is_set(error);
    const struct type *value = inferred->row;
    struct field *fields =
        ARENA_NEW(arena, struct field, key.row->field_count + value->field_count);
    uint32_t count = 0;
    for (uint32_t i = 0; i < key.row->field_count; i++) {
        struct field field = key.row->fields[i];
        if (prefix && field.name != key.lone_name)
            field.name = arena_printf(arena, "%s%s", prefix, field.name);
        if (type_field_index(value, field.name) == NO_COLUMN)
            fields[count++] = field;
    }
    memcpy(fields + count, value->fields, value->field_count * sizeof *fields);
    inferred->row = type_row(arena, fields, count + value->field_count);
    inferred->origin = arena_printf(arena, "%s and %s", key.origin, inferred->origin);
    return true;
}

static enum changelog changelog_of(const struct kafka_table *table, const struct format *format)
{
    if (table->is_upsert)
        return CHANGELOG_UPSERT;
    return format->is_changelog ? CHANGELOG_RETRACT : CHANGELOG_APPEND;
}

/* The first `count` of them. */
static const struct type *metadata_type(struct arena *arena, uint32_t count)
{
    const struct type *text = type_of(TYPE_VARCHAR);
    const struct field fields[METADATA_COUNT] = {
        [METADATA_TOPIC] = {"topic", text},
        [METADATA_HEADERS] = {"headers", type_map(arena, text, type_of(TYPE_VARBINARY))},
        [METADATA_TIMESTAMP] = {"timestamp", type_of(TYPE_TIMESTAMP_LTZ)},
        [METADATA_PARTITION] = {"partition", type_of(TYPE_INT)},
        [METADATA_OFFSET] = {"offset", type_of(TYPE_BIGINT)},
        [METADATA_TIMESTAMP_TYPE] = {"timestamp-type", text},
        [METADATA_LEADER_EPOCH] = {"leader-epoch", type_of(TYPE_INT)},
    };
    return type_row(arena, arena_copy(arena, fields, sizeof fields), count);
}

/* The reader copies every extra of every message, so it gets only those that are declared. */
static const struct type *choose_extras(struct arena *arena, const struct type *offered,
                                        struct kafka_scan *scan)
{
    uint32_t declared = table_metadata_mask(scan->table.definition, offered);
    struct field *fields = ARENA_NEW(arena, struct field, METADATA_COUNT);
    for (uint32_t kind = 0; kind < METADATA_COUNT; kind++) {
        if (declared >> kind & 1) {
            fields[scan->extra_count] = offered->fields[kind];
            scan->extras[scan->extra_count++] = kind;
        }
    }
    return type_row(arena, fields, scan->extra_count);
}

static bool plan_request(struct arena *arena, const struct table_definition *table,
                         struct source_request *request, struct error *error)
{
    struct kafka_scan *scan = ARENA_NEW(arena, struct kafka_scan, 1);
    const struct type *offered = metadata_type(arena, METADATA_COUNT);
    *request = (struct source_request){&KAFKA_READER, scan};
    if (!table_check_metadata(table, offered, false, error) ||
        !plan_table(arena, table, &scan->table, error) || !kafka_plan_scan(arena, scan, error) ||
        !plan_parts(arena, &scan->table, &request->key, &request->value, error))
        return false;
    request->metadata = choose_extras(arena, offered, scan);
    request->is_upsert = scan->table.is_upsert;
    /* As in Flink, a column that both have is the value's. */
    if (!request->is_upsert && !choice(table, "value.fields-include"))
        request->key = (struct source_part){0};
    return true;
}

static bool describe_source(struct arena *arena, const struct table_definition *table,
                            const struct connector_settings *settings UNUSED,
                            struct table_traits *traits, struct error *error)
{
    struct source_request request;
    if (!plan_request(arena, table, &request, error))
        return false;
    const struct kafka_scan *scan = request.config;
    const char *meaning = arena_printf(arena, "kafka %s%s", topics_text(arena, &scan->table),
                                       kafka_scan_is_bounded(scan) ? " bounded" : "");
    for (const struct kafka_range *at = scan->ranges; at != scan->ranges + scan->range_count; at++)
        meaning = arena_printf(arena, "%s %d-%d", meaning, at->first, at->last);
    *traits = (struct table_traits){
        .changelog = changelog_of(&scan->table, request.value.format),
        .bounded = kafka_scan_is_bounded(scan),
        .guarantee = GUARANTEE_EXACTLY_ONCE,
        .meaning = meaning,
    };
    return true;
}

static const char *end_text(struct arena *arena, const struct kafka_bound *end)
{
    const char *text = arena_printf(arena, "end %d", end->place);
    if (end->place == PLACE_TIMESTAMP)
        text = arena_printf(arena, "%s at %" PRId64, text, end->timestamp_ms);
    for (const struct kafka_offset *at = end->offsets; at != end->offsets + end->offset_count; at++)
        text = arena_printf(arena, "%s %d@%" PRId64, text, at->partition, at->offset);
    return text;
}

/* Saved offsets hold for any topics and any end, as long as each of their partitions is still read.
 */
static bool resumes(const struct node *node, const char *meaning, struct name_list splits)
{
    const struct kafka_scan *scan = source_node_config(node);
    const char *own = node->identity.meaning;
    size_t connector_size = (size_t)(strstr(own, ": kafka ") - own) + strlen(": kafka ");
    return strncmp(meaning, own, connector_size) == 0 && kafka_reads_all(scan, splits);
}

static bool plan_source(struct arena *arena, const struct scan_spec *scan,
                        const struct connector_settings *settings, struct node *node,
                        struct error *error)
{
    struct source_request request;
    if (!plan_request(arena, scan->table, &request, error))
        return false;
    struct kafka_scan *own = (struct kafka_scan *)request.config;
    own->has_watermark = scan->time_column != NO_COLUMN;
    node->identity.premises = end_text(arena, &own->end);
    node->identity.resumes = resumes;
    return source_plan(arena, scan, settings, &request, node, error);
}

static bool plan_encoder(struct arena *arena, const struct table_definition *table,
                         const struct connector_settings *settings, const struct source_part *part,
                         struct encoder *encoder, struct error *error)
{
    if (!part->format)
        return true;
    struct format_request request = table_format_request(arena, table, settings, part->prefix,
                                                         part->columns, part->name_prefix);
    encoder->columns = part->columns;
    return encoder_plan(arena, part->format, &request, encoder, error);
}

static bool check_sink_topics(const struct kafka_sink *sink, struct error *error)
{
    if (sink->table.pattern || (sink->table.topic_count > 1 && !sink->metadata[METADATA_TOPIC]))
        return error_set(error, "a sink needs one 'topic', or a list of them and a column "
                                "METADATA FROM 'topic' that picks one for each row");
    return true;
}

static bool plan_transactions(struct arena *arena, struct kafka_sink *sink, struct error *error)
{
    const struct table_definition *table = sink->table.definition;
    const char *prefix = option(table, "sink.transactional-id-prefix");
    if (!prefix || !*prefix)
        return error_set(error, "'exactly-once' needs 'sink.transactional-id-prefix', a name that "
                                "no other job on the cluster uses");
    sink->transactional_id = arena_printf(arena, "%s-%s", prefix, table->name);
    char *topic = arena_printf(arena, KAFKA_MARKER_PREFIX "%s", sink->transactional_id);
    for (char *at = topic; *at; at++) {
        if (!is_topic_character(*at))
            *at = '-';
    }
    const char *chosen = option(table, "sink.marker-topic");
    sink->marker_topic = chosen ? chosen : topic;
    for (uint32_t i = 0; i < sink->table.topic_count; i++) {
        if (strcmp(sink->table.topics[i], sink->marker_topic) == 0)
            return error_set(error, "'sink.marker-topic' must not be a topic that rows go to");
    }
    return check_topic(sink->marker_topic, error);
}

static const struct kafka_sink *plan_spec(struct arena *arena, const struct table_definition *table,
                                          const struct connector_settings *settings,
                                          struct error *error)
{
    struct kafka_sink *sink = ARENA_NEW(arena, struct kafka_sink, 1);
    struct source_part key = {0}, value = {0};
    sink->partitioner = (enum kafka_partitioner)choice(table, "sink.partitioner");
    sink->guarantee = (enum guarantee)choice(table, "sink.delivery-guarantee");
    bool ok =
        plan_table(arena, table, &sink->table, error) &&
        plan_parts(arena, &sink->table, &key, &value, error) &&
        plan_encoder(arena, table, settings, &key, &sink->key, error) &&
        plan_encoder(arena, table, settings, &value, &sink->value, error) &&
        table_plan_metadata(arena, table, settings, metadata_type(arena, METADATA_WRITABLE_COUNT),
                            sink->metadata, error) &&
        check_sink_topics(sink, error) &&
        (sink->guarantee != GUARANTEE_EXACTLY_ONCE || plan_transactions(arena, sink, error));
    if (ok && sink->table.is_upsert && sink->partitioner != PARTITIONER_DEFAULT)
        ok = error_set(error, "'upsert-kafka' partitions by key; remove 'sink.partitioner'");
    return ok ? sink : NULL;
}

static bool describe_sink(struct arena *arena, const struct table_definition *table,
                          const struct connector_settings *settings, struct table_traits *traits,
                          struct error *error)
{
    static const char *const LIMITS[GUARANTEE_EXACTLY_ONCE + 1] = {
        [GUARANTEE_NONE] = "'sink.delivery-guarantee' is 'none'",
        [GUARANTEE_AT_LEAST_ONCE] =
            "a recovery writes rows again, unless 'sink.delivery-guarantee' is 'exactly-once'",
    };
    const struct kafka_sink *sink = plan_spec(arena, table, settings, error);
    if (!sink)
        return false;
    *traits = (struct table_traits){
        .changelog = changelog_of(&sink->table, sink->value.format),
        .guarantee = sink->guarantee,
        .limit = LIMITS[sink->guarantee],
        .meaning = arena_printf(arena, "kafka %s%s", topics_text(arena, &sink->table),
                                sink->transactional_id ? " exactly-once" : ""),
    };
    return true;
}

static bool plan_sink(struct arena *arena, const struct sink_spec *spec,
                      const struct connector_settings *settings, struct node *node,
                      struct error *error)
{
    const struct kafka_sink *sink = plan_spec(arena, spec->table, settings, error);
    if (!sink)
        return false;
    node->class =
        sink->transactional_id ? &KAFKA_TRANSACTIONAL_SINK_OPERATOR : &KAFKA_SINK_OPERATOR;
    node->spec = sink;
    return true;
}

const struct connector KAFKA_CONNECTOR = {
    .name = "kafka",
    .help = "Reads and writes Kafka topics, exactly once if asked",
    .options = KAFKA_OPTIONS,
    .late_keys = "properties.*",
    .early_keys = EARLY_KEYS,
    .describe_source = describe_source,
    .plan_source = plan_source,
    .describe_sink = describe_sink,
    .plan_sink = plan_sink,
    .infer_columns = infer_columns,
};

const struct connector UPSERT_KAFKA_CONNECTOR = {
    .name = "upsert-kafka",
    .help =
        "A Kafka topic as a table: a message replaces its key's row, and a tombstone deletes it",
    .options = KAFKA_OPTIONS,
    .late_keys = "properties.*",
    .early_keys = EARLY_KEYS,
    .shares_data_with = &KAFKA_CONNECTOR,
    .describe_source = describe_source,
    .plan_source = plan_source,
    .describe_sink = describe_sink,
    .plan_sink = plan_sink,
    .infer_columns = infer_columns,
};
