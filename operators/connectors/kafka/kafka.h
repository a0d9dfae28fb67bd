/* What planning (kafka.c, scan.c) hands to the running parts of the Kafka connectors. */
#pragma once

#include "operators/connectors/common/table.h"
#include "operators/connectors/source/source.h"
#include "operators/text/pattern.h"

/* The topics that hold markers start with this, and no 'topic-pattern' matches them. */
#define KAFKA_MARKER_PREFIX "_weir-"

#define KAFKA_SKIP_OPTION "scan.skip-offsets"

extern const struct option_spec KAFKA_OPTIONS[];

struct kafka_table {
    const struct table_definition *definition;
    bool is_upsert;
    uint32_t topic_count;
    const char **topics;
    const char *pattern; /* instead of topics */
    const struct name_pattern *matcher;
    int64_t retry_limit_ns; /* with a cluster that does not answer when a run starts */
};

/* In the order of the options' choices. */
enum kafka_place {
    PLACE_GROUP,
    PLACE_LATEST,
    PLACE_TIMESTAMP,
    PLACE_SPECIFIC,
    PLACE_EARLIEST,
    PLACE_NOWHERE = PLACE_EARLIEST, /* as an end: there is none */
};

struct kafka_offset {
    int32_t partition;
    int64_t offset;
};

/* Where reading starts or ends. */
struct kafka_bound {
    enum kafka_place place;
    int64_t timestamp_ms;
    uint32_t offset_count;
    struct kafka_offset *offsets;
};

struct kafka_range {
    int32_t first, last;
};

/* Some offsets of the partition TOPIC-NUMBER. */
struct kafka_skip {
    const char *partition;
    int64_t first, last;
};

/* In the order of 'scan.replaced-topic'. */
enum kafka_replaced { REPLACED_FAILS, REPLACED_STARTS_OVER, REPLACED_KEEPS_OFFSETS };

enum kafka_metadata {
    METADATA_TOPIC,
    METADATA_HEADERS,
    METADATA_TIMESTAMP, /* a sink can write these first three */
    METADATA_PARTITION,
    METADATA_OFFSET,
    METADATA_TIMESTAMP_TYPE,
    METADATA_LEADER_EPOCH,
    METADATA_COUNT,
    METADATA_WRITABLE_COUNT = METADATA_PARTITION,
};

struct kafka_scan {
    struct kafka_table table;
    const char *group; /* or NULL */
    struct kafka_bound start, end;
    /* For a partition without a usable group offset: earliest or latest. PLACE_GROUP refuses it. */
    enum kafka_place reset;
    uint32_t range_count; /* zero for all partitions */
    struct kafka_range *ranges;
    int64_t discovery_interval_ns; /* zero for never, and for a bounded scan */
    bool has_watermark;
    bool skips_missing;
    enum kafka_replaced replaced;
    uint32_t skip_count;
    struct kafka_skip *skips;
    uint32_t extra_count;
    enum kafka_metadata extras[METADATA_COUNT]; /* those that the table declares */
};

static inline bool kafka_scan_is_bounded(const struct kafka_scan *scan)
{
    return scan->end.place != PLACE_NOWHERE;
}

/* In the order of 'sink.partitioner'. */
enum kafka_partitioner { PARTITIONER_DEFAULT, PARTITIONER_FIXED, PARTITIONER_ROUND_ROBIN };

struct kafka_sink {
    struct kafka_table table;
    struct encoder key, value;                            /* the key's format may be NULL */
    const struct expr *metadata[METADATA_WRITABLE_COUNT]; /* over the input, or NULL */
    enum kafka_partitioner partitioner;
    enum guarantee guarantee;
    const char *transactional_id, *marker_topic; /* for exactly-once */
};

/* scan.c: reads the source's options. `scan->table` is set. */
bool kafka_plan_scan(struct arena *arena, struct kafka_scan *scan, struct error *error);

extern const struct reader_class KAFKA_READER;
extern const struct operator_class KAFKA_SINK_OPERATOR, KAFKA_TRANSACTIONAL_SINK_OPERATOR;
extern const struct sink_writer_class KAFKA_WRITER, KAFKA_TRANSACTIONAL_WRITER;
