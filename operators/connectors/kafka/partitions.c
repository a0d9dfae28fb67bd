#include "operators/connectors/kafka/partitions.h"

#include <stdlib.h>

#include "dataplane/hash.h"
#include "operators/connectors/kafka/origin.h"

/* In place of a time: the group's offset. */
#define COMMITTED RD_KAFKA_OFFSET_STORED

static bool wants_topic(const struct kafka_table *table, const char *name)
{
    for (uint32_t i = 0; i < table->topic_count; i++) {
        if (strcmp(table->topics[i], name) == 0)
            return true;
    }
    return table->matcher && !has_prefix(name, "__") && !has_prefix(name, KAFKA_MARKER_PREFIX) &&
           name_pattern_matches(table->matcher, slice_of(name));
}

static bool wants_partition(const struct kafka_scan *scan, int32_t number)
{
    for (uint32_t i = 0; i < scan->range_count; i++) {
        if (number >= scan->ranges[i].first && number <= scan->ranges[i].last)
            return true;
    }
    return scan->range_count == 0;
}

bool kafka_reads_all(const struct kafka_scan *scan, struct name_list partitions)
{
    const struct kafka_table *table = &scan->table;
    struct arena arena = {0};
    bool ok = true;
    for (uint32_t i = 0; ok && i < partitions.count; i++) {
        const char *name = partitions.names[i], *dash = strrchr(name, '-');
        struct slice topic = arena_copy_slice(&arena, (struct slice){name, (size_t)(dash - name)});
        ok = wants_topic(table, topic.data) &&
             wants_partition(scan, (int32_t)strtol(dash + 1, NULL, 10));
    }
    arena_free(&arena);
    return ok;
}

/* Stores an offset for each partition. It is negative if the group has none, or no record is as
 * late as `when`. */
static bool ask_offsets(struct kafka_client *client, struct kafka_partitions partitions,
                        int64_t when, int64_t *offsets, struct error *error)
{
    if (partitions.count == 0)
        return true;
    rd_kafka_topic_partition_list_t *list =
        rd_kafka_topic_partition_list_new((int)partitions.count);
    for (uint32_t i = 0; i < partitions.count; i++) {
        const struct kafka_partition *partition = &partitions.items[i];
        rd_kafka_topic_partition_list_add(list, partition->topic, partition->number)->offset = when;
    }
    rd_kafka_resp_err_t code =
        when == COMMITTED ? rd_kafka_committed(client->handle, list, KAFKA_REQUEST_MS)
                          : rd_kafka_offsets_for_times(client->handle, list, KAFKA_REQUEST_MS);
    bool must_exist = when == RD_KAFKA_OFFSET_BEGINNING || when == RD_KAFKA_OFFSET_END;
    const char *topic = partitions.items[0].topic;
    for (uint32_t i = 0; !code && i < partitions.count; i++) {
        topic = partitions.items[i].topic;
        const rd_kafka_topic_partition_t *answer =
            rd_kafka_topic_partition_list_find(list, topic, partitions.items[i].number);
        offsets[i] = answer->offset;
        code = answer->err;
        if (!code && must_exist && answer->offset < 0)
            code = RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
    }
    rd_kafka_topic_partition_list_destroy(list);
    return !code || kafka_client_fail(client, code, error, "cannot get %s offsets of topic '%s'",
                                      when == COMMITTED ? "the group's" : "the", topic);
}

bool kafka_find_offset(struct kafka_client *client, const char *topic, int32_t number, int64_t when,
                       int64_t *offset, struct error *error)
{
    struct kafka_partition partition = {topic, number};
    return ask_offsets(client, (struct kafka_partitions){1, &partition}, when, offset, error);
}

static bool check_named_topics(const struct kafka_table *table, const rd_kafka_metadata_t *metadata,
                               struct error *error)
{
    for (uint32_t i = 0; i < table->topic_count; i++) {
        struct suggestion best = suggestion_for(table->topics[i]);
        int t = 0;
        while (t < metadata->topic_cnt && strcmp(metadata->topics[t].topic, table->topics[i]) != 0)
            suggestion_offer(&best, metadata->topics[t++].topic);
        if (t == metadata->topic_cnt) {
            error_set(error, "topic '%s' does not exist, or this user may not see it",
                      table->topics[i]);
            return error_suggest(error, &best);
        }
    }
    return true;
}

static bool add_topic(const struct kafka_scan *scan, const rd_kafka_metadata_topic_t *topic,
                      struct arena *arena, struct kafka_partitions *partitions, struct error *error)
{
    for (int p = 0; p < topic->partition_cnt; p++) {
        if (topic->partitions[p].leader < 0 && wants_partition(scan, topic->partitions[p].id))
            return error_set_transient(error, "partition %s-%d has no leader", topic->topic,
                                       topic->partitions[p].id);
    }
    const char *name = arena_strdup(arena, topic->topic);
    for (int32_t number = 0; number < topic->partition_cnt; number++) {
        if (!wants_partition(scan, number))
            continue;
        *ARENA_APPEND(arena, partitions->items, partitions->count) =
            (struct kafka_partition){name, number, .end = KAFKA_NO_END};
        partitions->signature += hash_bytes(name, strlen(name)) | 1;
    }
    return true;
}

bool kafka_list_partitions(struct kafka_client *client, const struct kafka_scan *scan,
                           enum kafka_breadth breadth, struct arena *arena,
                           struct kafka_partitions *partitions, struct error *error)
{
    const rd_kafka_metadata_t *metadata;
    rd_kafka_resp_err_t code = rd_kafka_metadata(client->handle, breadth != TOPICS_IN_USE, NULL,
                                                 &metadata, KAFKA_REQUEST_MS);
    if (code)
        return kafka_client_fail(client, code, error, "cannot list the topics");
    kafka_client_forget_trouble(client);
    bool ok = breadth != TOPICS_ALL_INSISTING || check_named_topics(&scan->table, metadata, error);
    *partitions = (struct kafka_partitions){0};
    for (int t = 0; ok && t < metadata->topic_cnt; t++) {
        const rd_kafka_metadata_topic_t *topic = &metadata->topics[t];
        if (topic->err == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ||
            !wants_topic(&scan->table, topic->topic))
            continue;
        ok = topic->err ? kafka_client_fail(client, topic->err, error, "topic '%s'", topic->topic)
                        : add_topic(scan, topic, arena, partitions, error);
    }
    rd_kafka_metadata_destroy(metadata);
    return ok;
}

bool kafka_measure_partitions(struct kafka_client *client, struct arena *arena,
                              struct kafka_partitions partitions, struct error *error)
{
    int64_t *oldest = ARENA_NEW(arena, int64_t, partitions.count);
    int64_t *latest = ARENA_NEW(arena, int64_t, partitions.count);
    if (!ask_offsets(client, partitions, RD_KAFKA_OFFSET_BEGINNING, oldest, error) ||
        !ask_offsets(client, partitions, RD_KAFKA_OFFSET_END, latest, error))
        return false;
    for (uint32_t i = 0; i < partitions.count; i++) {
        partitions.items[i].start = partitions.items[i].oldest = oldest[i];
        partitions.items[i].latest = latest[i];
    }
    return kafka_find_origins(client, arena, partitions, error);
}

/* Stores the offsets that a bound states itself. The others are negative. */
static bool ask_bound(struct kafka_client *client, const struct kafka_scan *scan,
                      const struct kafka_bound *bound, struct kafka_partitions partitions,
                      int64_t *offsets, struct error *error)
{
    for (uint32_t i = 0; i < partitions.count; i++)
        offsets[i] = -1;
    if (bound->place == PLACE_TIMESTAMP)
        return ask_offsets(client, partitions, bound->timestamp_ms, offsets, error);
    bool falls_back = bound->place == PLACE_SPECIFIC && bound == &scan->start && scan->group;
    if ((bound->place == PLACE_GROUP || falls_back) &&
        !ask_offsets(client, partitions, COMMITTED, offsets, error))
        return false;
    for (uint32_t s = 0; s < bound->offset_count; s++) {
        const struct kafka_offset *stated = &bound->offsets[s];
        uint32_t i = 0;
        while (i < partitions.count && partitions.items[i].number != stated->partition)
            i++;
        if (i < partitions.count)
            offsets[i] = stated->offset;
        else if (wants_partition(scan, stated->partition))
            return error_set(error, "'specific-offsets' names partition %d, which '%s' lacks",
                             stated->partition, scan->table.topics[0]);
    }
    return true;
}

static bool refuse_groupless(const struct kafka_scan *scan, const struct kafka_partition *partition,
                             const char *advice, struct error *error)
{
    return error_set(error, "group '%s' has no offset for partition %s-%d; %s", scan->group,
                     partition->topic, partition->number, advice);
}

static bool place_start(const struct kafka_scan *scan, struct kafka_partition *partition,
                        int64_t stated, struct error *error)
{
    enum kafka_place place = scan->start.place;
    if (place == PLACE_GROUP && stated < partition->start && scan->reset != PLACE_GROUP) {
        place = scan->reset;
        stated = -1;
    }
    if (stated >= 0)
        partition->start = stated;
    else if (place == PLACE_LATEST || place == PLACE_TIMESTAMP)
        partition->start = partition->latest;
    else if (place == PLACE_GROUP)
        return refuse_groupless(scan, partition,
                                "set 'properties.auto.offset.reset' to 'earliest' or 'latest', or "
                                "choose another 'scan.startup.mode'",
                                error);
    return true;
}

bool kafka_place_partitions(struct kafka_client *client, const struct kafka_scan *scan, bool is_new,
                            struct arena *arena, struct kafka_partitions partitions,
                            struct error *error)
{
    int64_t *starts = ARENA_NEW(arena, int64_t, partitions.count);
    int64_t *ends = ARENA_NEW(arena, int64_t, partitions.count);
    /* The latest offsets are known already, so a record that arrives meanwhile lies past them. */
    if ((is_new && !ask_bound(client, scan, &scan->start, partitions, starts, error)) ||
        !ask_bound(client, scan, &scan->end, partitions, ends, error))
        return false;
    for (uint32_t i = 0; i < partitions.count; i++) {
        struct kafka_partition *partition = &partitions.items[i];
        if (is_new && !place_start(scan, partition, starts[i], error))
            return false;
        if (scan->end.place == PLACE_GROUP && ends[i] < 0)
            return refuse_groupless(scan, partition, "choose another 'scan.bounded.mode'", error);
        if (kafka_scan_is_bounded(scan))
            partition->end = ends[i] >= 0 ? ends[i] : partition->latest;
    }
    return true;
}
