/* Asks the cluster which partitions a source has, and turns its start and end into offsets. Each
 * function that takes a client makes one attempt, and may wait for a few requests. */
#pragma once

#include "operators/connectors/kafka/client.h"

#define KAFKA_NO_END INT64_MAX

struct kafka_partition {
    const char *topic;
    int32_t number;
    int64_t start, end;
    int64_t oldest, latest;
    struct fingerprint origin; /* see origin.h */
};

struct kafka_partitions {
    uint32_t count;
    struct kafka_partition *items;
    uint64_t signature; /* of their names, in any order */
};

/* Whether the scan takes each of these partitions, which are named TOPIC-NUMBER. */
bool kafka_reads_all(const struct kafka_scan *scan, struct name_list partitions);

enum kafka_breadth {
    TOPICS_IN_USE, /* which is cheap even on a large cluster */
    TOPICS_ALL,
    TOPICS_ALL_INSISTING, /* a topic that the table names must exist */
};

/* Only their names. Each must have a leader. */
bool kafka_list_partitions(struct kafka_client *client, const struct kafka_scan *scan,
                           enum kafka_breadth breadth, struct arena *arena,
                           struct kafka_partitions *partitions, struct error *error);
/* Fills in the rest. Each starts at its oldest record, and has no end. */
bool kafka_measure_partitions(struct kafka_client *client, struct arena *arena,
                              struct kafka_partitions partitions, struct error *error);
/* Moves their ends to where the table's bound is now, and for a new job their starts too. */
bool kafka_place_partitions(struct kafka_client *client, const struct kafka_scan *scan, bool is_new,
                            struct arena *arena, struct kafka_partitions partitions,
                            struct error *error);
/* `when` is a time in milliseconds, RD_KAFKA_OFFSET_BEGINNING or RD_KAFKA_OFFSET_END. */
bool kafka_find_offset(struct kafka_client *client, const char *topic, int32_t number, int64_t when,
                       int64_t *offset, struct error *error);
