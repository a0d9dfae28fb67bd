/* What start_stop.c needs of service.c. Only the service calls these, or the control thread while
 * no service runs. */
#pragma once

#include "operators/connectors/source/subtask.h"

#define LANE_SLOTS 256

/* How far a split had got between two snapshots of its subtask. */
struct coverage {
    struct link link;
    struct source_split *split;
    uint64_t offset, after_checkpoint;
};

static inline struct source_split *split_of(struct split *split)
{
    return CONTAINER_OF(split, struct source_split, public);
}

static inline struct source_subtask *subtask_at(const struct source *source, uint32_t index)
{
    return source->stage->operators[index]->state;
}

struct chunk *chunk_pop(struct link *list);
size_t chunk_weight(const struct chunk *chunk);
/* Sends a chunk of a split, after all that was sent for it before. */
void service_send(struct source *source, struct chunk *chunk);
void service_signal(struct source *source, struct split *split, struct chunk signal);
struct source_split *service_new_split(struct source *source, struct slice name, uint16_t group,
                                       const struct split_position *position, uint64_t weight);
void service_free_split(struct source_split *split);
/* The chunk that takes the split's next message, row or change. */
struct chunk *service_filling_chunk(struct source *source, struct source_split *split,
                                    enum chunk_kind kind);
void service_send_filling(struct source *source, struct source_split *split);
void service_publish_limit(struct source *source);
bool service_begins_to_await(struct source *source, uint32_t subtask);
void coverage_drop(struct coverage *coverage);
bool service_step(void *context);
int64_t service_rest_ns(void *context);
void service_stop(void *context);

/* fetch.c */
bool fetch_open(struct source *source, struct error *error);
void fetch_close(struct source *source);
/* Takes a chunk of a split if it has to wait. */
bool fetch_holds(struct source *source, struct chunk *chunk);
/* Moves all held chunks to the end of a list. */
void fetch_let_go(struct source *source, struct link *chunks);
/* While any chunk is held. Returns whether it did anything. */
bool fetch_step(struct source *source, struct error *error);
