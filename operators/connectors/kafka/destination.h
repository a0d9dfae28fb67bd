/* Finds or makes a sink's topics, and learns what they accept. Each function makes one attempt. */
#pragma once

#include "operators/connectors/kafka/setup_clients.h"

/* How far a record's time may lie from the broker's clock. */
struct kafka_time_limits {
    int64_t before_ms, after_ms;
    bool is_assumed; /* the broker does not tell */
};

/* The writer makes this its stage's `shared`, for the workers. */
struct kafka_destination {
    size_t limit_bytes;                    /* of a message, and of a batch of them */
    bool needs_key;                        /* a topic is compacted */
    struct kafka_time_limits *time_limits; /* in the table's order */
    /* The highest among the topics. The second is zero if the broker does not tell. */
    int replica_count, least_in_sync;
};

/* Has the formats register their schemas, if they need to. This one waits out an outage. */
bool kafka_register_schemas(const struct kafka_sink *sink, const struct stage *stage,
                            struct arena *arena, struct error *error);
/* A broker that creates topics on first use creates these. */
bool kafka_prepare_destination(struct kafka_setup_clients *setup, struct arena *arena,
                               struct kafka_destination *destination, struct error *error);
/* Makes a compacted topic with one partition, as safe as the destination. One that exists must be
 * compacted. */
bool kafka_ensure_marker_topic(struct kafka_setup_clients *setup,
                               const struct kafka_destination *destination, struct error *error);
