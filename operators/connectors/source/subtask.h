/* What the parts of the source frame share: plan_columns.c, start_stop.c, service.c (the service's
 * side), and subtask.c and decode.c (the workers' side). A chunk belongs to whoever popped it last.
 */
#pragma once

#include <pthread.h>

#include "checkpoint/state/tree.h"
#include "dataplane/ring.h"
#include "dataplane/row.h"
#include "operators/connectors/common/retry.h"
#include "operators/connectors/source/emitter.h"
#include "operators/connectors/source/pace.h"
#include "operators/connectors/source/predecode.h"
#include "operators/connectors/source/source.h"

/* Room before a stream's bytes for the unfinished record of the chunk before. */
#define CHUNK_HEADROOM_BYTES ((size_t)16 * 1024)
/* So that a chunk of messages is decoded in one step, and no snapshot falls inside it. */
#define CHUNK_MESSAGE_LIMIT (BATCH_ROWS / DECODE_ROWS_PER_RECORD)

/* The parts that have a format. */
enum { PART_VALUE, PART_KEY, PART_KEYLESS, PART_COUNT };

/* The paths that one origin fills: its column i is the read batch's column `columns[i]`. */
struct planned_part {
    const struct format *format;
    const struct decode_plan *plan;
    struct shape shape;
    uint32_t *columns;
    /* The last columns may be the format's metadata. These cast them to their declared types. */
    uint32_t metadata_count;
    const struct expr **metadata_exprs;
    bool *has_named_column; /* see struct format_request */
    const char *server;     /* its fetcher's, with the table's name */
};

struct source_spec {
    struct source_request request;
    struct scan_spec scan;
    struct connector_settings settings;
    struct aligner_spec alignment;
    union {
        struct {
            struct planned_part value, key;
            /* The value of an upsert that has no key, with the key's columns. */
            struct planned_part keyless;
        };
        struct planned_part parts[PART_COUNT];
    };
    bool fetches; /* one of their formats has a fetcher */
    struct planned_part extra;
    struct shape extras;             /* as the reader supplies them */
    const struct expr **extra_exprs; /* over those, for each column of `extra` */
};

enum chunk_kind {
    CHUNK_BYTES,
    CHUNK_MESSAGES,
    CHUNK_ROWS,
    CHUNK_BLOCK,
    CHUNK_CHANGES,
    CHUNK_ADD, /* this and the rest are signals */
    CHUNK_TAG,
    CHUNK_ORIGIN,
    CHUNK_IDLE,
    CHUNK_ACTIVE, /* the split has messages, although they wait */
    CHUNK_END,
    CHUNK_SEAL,
    CHUNK_AWAIT, /* the source's last split is about to end, so this subtask stands in for the next
                  */
    CHUNK_AWAITED,
};

struct fetched {
    const void *parts[PART_COUNT];
};

/* Starts each row of a chunk. Its memo follows, then its extras or its fault and record. */
struct row_prefix {
    uint64_t offset;
    uint32_t memo_size;
    uint8_t kind;
    bool is_bad, has_values;
};

/* A message of a chunk is these as fields (dataplane/row.h), then its extras. */
struct chunk_message {
    struct value offset, key, value, id, fault;
};

struct chunk {
    struct link link; /* in one of the service's lists */
    enum chunk_kind kind;
    struct source_split *split;
    struct bytes data;
    uint32_t message_count; /* or the rows that are not yet taken */
    size_t taken_bytes;     /* of rows */
    size_t queued_bytes;    /* its share of its lane's */
    int64_t due_ns;
    uint64_t tag;
    struct fingerprint origin;
    struct container_block block;
    uint64_t next_offset; /* of the block after it */
    bool is_backlog;      /* as its last message is */
    /* What the worker reports. Any checkpoint with a higher id covers the chunk. */
    uint64_t offset, after_checkpoint;
    int64_t watermark_ms;
};

static inline bool chunk_has_data(const struct chunk *chunk)
{
    return chunk->kind < CHUNK_ADD;
}

/* Of CHUNK_BYTES. */
static inline struct slice chunk_text(const struct chunk *chunk)
{
    return (struct slice){chunk->data.data + CHUNK_HEADROOM_BYTES,
                          chunk->data.size - CHUNK_HEADROOM_BYTES};
}

/* Returns the start of the message's extras. */
static ALWAYS_INLINE const char *chunk_read_message(const char *in, struct chunk_message *message)
{
    in = field_read(in, LAYOUT_WORD, &message->offset);
    in = field_read(in, LAYOUT_BYTES, &message->key);
    in = field_read(in, LAYOUT_BYTES, &message->value);
    in = field_read(in, LAYOUT_BYTES, &message->id);
    return field_read(in, LAYOUT_BYTES, &message->fault);
}

/* If the source fetches, each message has a struct fetched past the end of the data, unaligned. */
static inline char *chunk_fetched(const struct chunk *chunk, uint32_t message)
{
    return chunk->data.data + chunk->data.size + message * sizeof(struct fetched);
}

struct source_split {
    struct split public;
    size_t key_size; /* of its entry's key: the name, then a zero and its serial if it has one */
    uint16_t group;
    struct bytes extras; /* a stream's, as fields */

    struct { /* the service's */
        struct link link;
        struct chunk *filling;
        bool is_held;              /* it has some of the source's `held_chunks` */
        struct coverage *coverage; /* the newest that is not acknowledged */
        int64_t quiet_since_ns;    /* zero while it has data */
        int64_t watermark_ms;      /* as of the last chunk that came back */
        bool is_idle, is_ended;
    } service;

    struct { /* the worker's */
        struct split_position position;
        struct entry *entry;
        struct tree_node node;
        bool holds_watermark, is_stream;
        struct bytes memo;
        struct bytes tail; /* what was received, and is not yet a whole record */
    } read;
};

/* The way to one subtask and back. */
struct lane {
    struct ring *outbound, *returns;
    struct link waiting; /* chunks that the ring has no slot for yet */
    uint32_t in_ring_count;
    _Atomic uint32_t unconfirmed_count; /* its share of the source's */
    size_t in_flight_bytes;             /* of memory */
    size_t queued_bytes;                /* of data */
    uint64_t weight, split_count;
};

struct source {
    struct stage *stage;
    const struct source_spec *spec;
    void *reader;
    bool is_running; /* until then, the control thread reaches into the subtasks */
    bool has_failed, is_sealed;
    struct lane *lanes;
    struct pace pace; /* the workers' */
    size_t lane_limit_bytes;
    struct link splits, spare_chunks, filling_chunks, coverages;
    struct link unread_chunks; /* between two runs */
    struct link held_chunks;   /* that wait for a fetcher, or behind one of their split that does */
    void *fetchers[PART_COUNT];
    struct retry fetch_retry;
    struct chunk *buffer;
    uint64_t unconfirmed_count; /* splits that their workers have not yet heard of */
    uint64_t live_count;        /* splits that the reader has not ended */
    uint32_t stand_in;          /* the subtask that awaits a split, if is_awaiting */
    bool is_awaiting;
    int64_t awaited_since_ns;
    int64_t wanted_limit_ms;
    counter limit_ms;           /* of the watermark: the wanted one, once no split is unconfirmed */
    pthread_mutex_t names_lock; /* keeps a split from being freed while its name is copied */
};

struct source_subtask {
    const struct source_spec *spec;
    struct table *table;
    struct table *ids;      /* each holds the offset at which it was last seen; or NULL */
    struct mirror *mirror;  /* or NULL */
    counter settled_offset; /* the service writes it */
    struct lane *lane;
    struct emitter emitter;
    struct decoder *decoders[PART_COUNT];
    struct tree holders;               /* splits, by watermark */
    const struct source_split *lowest; /* the first of those; read by other threads */
    counter furthest_ms;               /* the highest watermark that a split has had */
    int64_t resting_ms;                /* the highest watermark of an idle or ended split */
    int64_t limit_ms;                  /* the source's, or as far as a backlog has got */
    uint64_t live_count;
    uint64_t last_checkpoint;
    bool has_polled, is_sealed, is_idle;
    _Atomic bool is_awaiting; /* other threads read it */
    struct chunk *chunk;
    struct slice unread; /* in that chunk, or in its split's tail */
    bool unread_is_tail;
    struct predecoding predecoding;
    struct predecoded *predecoded; /* the rows of the start of `unread`, or NULL */
};

extern const struct operator_class SOURCE_OPERATOR;

/* start_stop.c */
bool source_start(struct stage *stage, struct error *error);
struct handover source_hand_over(struct stage *stage);
void source_release(struct stage *stage);

/* service.c */
void chunk_free(struct chunk *chunk);

/* subtask.c: takes on a split that is new, or whose entry was restored. */
void subtask_adopt(struct source_subtask *subtask, struct source_split *split);

/* Those without a split, unless the source may be about to finish. */
void subtasks_start_idle_if_unused(const struct stage *stage);

/* seen_ids.c */
void ids_open(struct op *op, struct source_subtask *subtask);
/* Records an id, and returns whether it was there already. */
bool ids_remember(struct source_subtask *subtask, struct slice id, uint16_t group, uint64_t offset);

/* decode.c */
struct decoded {
    const struct batch *batch; /* NULL if the job has failed */
    const uint64_t *places;
    bool chunk_is_used_up;
};

/* Joins the subtask's new chunk of a stream to the split's tail, and sets `unread`. The decoder
 * keeps the tail within the record limit. */
void decode_begin_bytes(struct source_subtask *subtask);
/* Makes `unread` the split's tail, once the rows that point into the old one are emitted. */
void decode_end_bytes(struct source_subtask *subtask);
/* These decode up to a batch from the subtask's chunk, and move the split's position. */
struct decoded decode_bytes(struct op *op, struct source_subtask *subtask, uint32_t wanted_rows);
struct decoded decode_block(struct op *op, struct source_subtask *subtask, uint32_t wanted_rows);
struct decoded decode_rows(struct op *op, struct source_subtask *subtask, uint32_t wanted_rows);
struct decoded decode_changes(struct op *op, struct source_subtask *subtask, uint32_t wanted_rows);
struct decoded decode_messages(struct op *op, struct source_subtask *subtask);
