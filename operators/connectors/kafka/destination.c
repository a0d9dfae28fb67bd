#include "operators/connectors/kafka/destination.h"

#include <stdio.h>
#include <stdlib.h>

#include "dataplane/clock.h"
#include "dataplane/log.h"

/* A topic that was just made takes a moment to appear. */
#define APPEARANCE_NS (KAFKA_REQUEST_MS * NS_PER_MS)
#define APPEARANCE_PAUSE_NS (20 * NS_PER_MS)
/* Kafka 4's default for message.timestamp.after.max.ms. */
#define USUAL_AFTER_MS (3600 * 1000LL)
#define REASON_BYTES 512

/* Also stores the fewest replicas that a partition has. One that is being moved has more. */
static rd_kafka_resp_err_t topic_status(struct kafka_client *client, const char *name,
                                        int *replica_count)
{
    rd_kafka_topic_t *topic = rd_kafka_topic_new(client->handle, name, NULL);
    const rd_kafka_metadata_t *metadata;
    rd_kafka_resp_err_t code =
        rd_kafka_metadata(client->handle, false, topic, &metadata, KAFKA_REQUEST_MS);
    rd_kafka_topic_destroy(topic);
    if (code)
        return code;
    code = metadata->topic_cnt ? metadata->topics[0].err : RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    for (int p = 0; !code && p < metadata->topics[0].partition_cnt; p++) {
        int count = metadata->topics[0].partitions[p].replica_cnt;
        *replica_count = p ? MIN(*replica_count, count) : count;
    }
    rd_kafka_metadata_destroy(metadata);
    return code;
}

static rd_kafka_resp_err_t await_topic(struct kafka_client *client, const char *name,
                                       int *replica_count)
{
    for (int64_t deadline_ns = 0;;) {
        rd_kafka_resp_err_t code = topic_status(client, name, replica_count);
        if (!deadline_ns)
            deadline_ns = clock_now_ns() + APPEARANCE_NS;
        if ((code != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART &&
             code != RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE) ||
            clock_now_ns() >= deadline_ns)
            return code;
        clock_sleep_ns(APPEARANCE_PAUSE_NS);
    }
}

static bool find_topic(struct kafka_setup_clients *setup, struct kafka_client *client,
                       const char *name, int *replica_count, struct error *error)
{
    rd_kafka_resp_err_t code = topic_status(client, name, replica_count);
    if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) {
        /* Only a producer's question makes the broker create a topic. */
        client = kafka_setup_client(setup, SETUP_PRODUCER, error);
        if (!client)
            return false;
        code = await_topic(client, name, replica_count);
    }
    if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
        return error_set(error, "topic '%s' does not exist, and the broker does not create it",
                         name);
    return !code || kafka_client_fail(client, code, error, "cannot find topic '%s'", name);
}

struct topic_settings {
    bool is_known; /* not every user may read them */
    char cleanup[32];
    size_t limit_bytes;
    int least_in_sync;
    bool stamps_records;
    struct kafka_time_limits time;
};

static void take_setting(const char *name, const char *value, struct topic_settings *settings)
{
    int64_t number = strtoll(value, NULL, 10);
    bool is_both_ways = strcmp(name, "message.timestamp.difference.max.ms") == 0;
    if (is_both_ways || strcmp(name, "message.timestamp.before.max.ms") == 0)
        settings->time.before_ms = MIN(settings->time.before_ms, number);
    if (is_both_ways || strcmp(name, "message.timestamp.after.max.ms") == 0)
        settings->time.after_ms = MIN(settings->time.after_ms, number);
    if (strcmp(name, "message.timestamp.type") == 0)
        settings->stamps_records = strcmp(value, "LogAppendTime") == 0;
    if (strcmp(name, "cleanup.policy") == 0)
        snprintf(settings->cleanup, sizeof settings->cleanup, "%s", value);
    if (strcmp(name, "max.message.bytes") == 0)
        settings->limit_bytes = (size_t)number;
    if (strcmp(name, "min.insync.replicas") == 0)
        settings->least_in_sync = (int)number;
}

static bool read_settings(struct kafka_client *client, const char *name,
                          struct topic_settings *settings, struct error *error)
{
    *settings = (struct topic_settings){.limit_bytes = SIZE_MAX, .time = {INT64_MAX, INT64_MAX}};
    rd_kafka_queue_t *answers = rd_kafka_queue_new(client->handle);
    rd_kafka_ConfigResource_t *resource =
        rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, name);
    rd_kafka_DescribeConfigs(client->handle, &resource, 1, NULL, answers);
    rd_kafka_ConfigResource_destroy(resource);
    rd_kafka_resp_err_t code;
    rd_kafka_event_t *event = kafka_await_answer(answers, &code);
    size_t count = 0;
    const rd_kafka_ConfigResource_t **results =
        event ? rd_kafka_DescribeConfigs_result_resources(
                    rd_kafka_event_DescribeConfigs_result(event), &count)
              : NULL;
    if (count) {
        code = rd_kafka_ConfigResource_error(results[0]);
        const rd_kafka_ConfigEntry_t **entries =
            rd_kafka_ConfigResource_configs(results[0], &count);
        for (size_t i = 0; i < count; i++) {
            const char *value = rd_kafka_ConfigEntry_value(entries[i]);
            if (value)
                take_setting(rd_kafka_ConfigEntry_name(entries[i]), value, settings);
        }
    }
    rd_kafka_event_destroy(event);
    settings->is_known = settings->cleanup[0];
    bool may_pass =
        code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ||
        (code < RD_KAFKA_RESP_ERR_UNKNOWN && code != RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE);
    return !may_pass ||
           kafka_client_fail(client, code, error, "cannot read the settings of topic '%s'", name);
}

/* A sink without transactions can leave the question to the broker, since it completes no
 * checkpoint before the answer. */
static struct kafka_time_limits time_limits(const struct kafka_sink *sink,
                                            const struct topic_settings *settings)
{
    if (!settings->is_known && sink->transactional_id)
        return (struct kafka_time_limits){INT64_MAX, USUAL_AFTER_MS, .is_assumed = true};
    return settings->stamps_records ? (struct kafka_time_limits){INT64_MAX, INT64_MAX}
                                    : settings->time;
}

static bool register_schema(void *context, struct error *error)
{
    const struct encoder *encoder = context;
    return !encoder->format || !encoder->format->register_schema ||
           encoder->format->register_schema(encoder->plan, error);
}

bool kafka_register_schemas(const struct kafka_sink *sink, const struct stage *stage,
                            struct arena *arena, struct error *error)
{
    const char *name = sink->table.definition->name;
    struct retry retry = {stage, arena_printf(arena, "table '%s': the schema registry", name),
                          sink->table.retry_limit_ns};
    return retry_until(&retry, register_schema, (void *)&sink->key, error) &&
           retry_until(&retry, register_schema, (void *)&sink->value, error);
}

bool kafka_prepare_destination(struct kafka_setup_clients *setup, struct arena *arena,
                               struct kafka_destination *destination, struct error *error)
{
    const struct kafka_sink *sink = setup->sink;
    struct kafka_client *client = kafka_setup_client(setup, SETUP_COMMITTED, error);
    if (!client)
        return false;
    struct options options = sink->table.definition->options;
    /* A topic's limit is on compressed batches, so then it says nothing about a row. */
    bool compresses = options_pair(options, NULL, "properties.compression.type") ||
                      options_pair(options, NULL, "properties.compression.codec");
    bool has_own_limit = options_pair(options, NULL, "properties.message.max.bytes") ||
                         options_pair(options, NULL, "properties.max.request.size");
    *destination = (struct kafka_destination){
        .limit_bytes =
            (size_t)kafka_conf_number(rd_kafka_conf(client->handle), "message.max.bytes"),
        .time_limits = ARENA_NEW(arena, struct kafka_time_limits, sink->table.topic_count),
    };
    for (uint32_t i = 0; i < sink->table.topic_count; i++) {
        const char *name = sink->table.topics[i];
        int replica_count = 0;
        struct topic_settings settings;
        if (!find_topic(setup, client, name, &replica_count, error) ||
            !read_settings(client, name, &settings, error))
            return false;
        if (!compresses || !has_own_limit)
            destination->limit_bytes = MIN(destination->limit_bytes, settings.limit_bytes);
        destination->needs_key |= strstr(settings.cleanup, "compact") != NULL;
        destination->time_limits[i] = time_limits(sink, &settings);
        destination->replica_count = MAX(destination->replica_count, replica_count);
        destination->least_in_sync = MAX(destination->least_in_sync, settings.least_in_sync);
    }
    return true;
}

static rd_kafka_resp_err_t create_topic(struct kafka_client *client, const char *name,
                                        int replica_count, const struct kafka_setting *settings,
                                        size_t setting_count, char reason[REASON_BYTES])
{
    rd_kafka_NewTopic_t *topic =
        rd_kafka_NewTopic_new(name, 1, replica_count ? replica_count : -1, reason, REASON_BYTES);
    for (size_t i = 0; i < setting_count; i++)
        rd_kafka_NewTopic_set_config(topic, settings[i].name, settings[i].value);
    rd_kafka_queue_t *answers = rd_kafka_queue_new(client->handle);
    rd_kafka_CreateTopics(client->handle, &topic, 1, NULL, answers);
    rd_kafka_NewTopic_destroy(topic);
    rd_kafka_resp_err_t code;
    rd_kafka_event_t *event = kafka_await_answer(answers, &code);
    *reason = '\0';
    if (!event)
        return code;
    size_t count;
    const rd_kafka_topic_result_t **results =
        rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(event), &count);
    code = count ? rd_kafka_topic_result_error(results[0]) : RD_KAFKA_RESP_ERR__BAD_MSG;
    if (count && code && rd_kafka_topic_result_error_string(results[0]))
        snprintf(reason, REASON_BYTES, " (%s)", rd_kafka_topic_result_error_string(results[0]));
    rd_kafka_event_destroy(event);
    return code;
}

/* A managed service has limits of its own on a topic's settings. So while the topic is refused, the
 * setting that matters least is left to the broker. */
static rd_kafka_resp_err_t create_marker_topic(struct kafka_client *client, const char *name,
                                               const struct kafka_destination *destination,
                                               char reason[REASON_BYTES])
{
    char in_sync[16];
    snprintf(in_sync, sizeof in_sync, "%d", destination->least_in_sync);
    struct kafka_setting settings[3] = {{"cleanup.policy", "compact"}};
    size_t count = 1;
    if (destination->least_in_sync)
        settings[count++] = (struct kafka_setting){"min.insync.replicas", in_sync};
    /* Each start reads the whole topic, and only full segments are compacted. */
    settings[count++] = (struct kafka_setting){"segment.bytes", "2097152"};
    rd_kafka_resp_err_t code;
    do
        code = create_topic(client, name, destination->replica_count, settings, count, reason);
    while (
        (code == RD_KAFKA_RESP_ERR_POLICY_VIOLATION || code == RD_KAFKA_RESP_ERR_INVALID_CONFIG) &&
        --count);
    return code && code != RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS
               ? code
               : await_topic(client, name, &(int){0});
}

static bool check_compacted(struct kafka_client *client, const char *name, struct error *error)
{
    struct topic_settings settings;
    if (!read_settings(client, name, &settings, error))
        return false;
    if (!settings.is_known)
        log_warning("table '%s': the broker does not show the settings of the marker topic '%s'; "
                    "see to it that its cleanup.policy is 'compact'",
                    client->table->definition->name, name);
    return !settings.is_known || strcmp(settings.cleanup, "compact") == 0 ||
           error_set(error,
                     "the marker topic '%s' has cleanup.policy=%s, so it may lose the marker that "
                     "exactly-once rests on; set its cleanup.policy to 'compact' alone",
                     name, settings.cleanup);
}

bool kafka_ensure_marker_topic(struct kafka_setup_clients *setup,
                               const struct kafka_destination *destination, struct error *error)
{
    const char *name = setup->sink->marker_topic;
    struct kafka_client *client = kafka_setup_client(setup, SETUP_COMMITTED, error);
    if (!client)
        return false;
    char reason[REASON_BYTES] = "";
    rd_kafka_resp_err_t code = topic_status(client, name, &(int){0});
    if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
        code = create_marker_topic(client, name, destination, reason);
    if (!code)
        return check_compacted(client, name, error);
    kafka_client_fail(client, code, error, "cannot find or create the marker topic '%s'%s", name,
                      reason);
    return code > 0 && error->kind == ERROR_PERMANENT &&
           error_append(error, ", or name a compacted topic in 'sink.marker-topic'");
}
