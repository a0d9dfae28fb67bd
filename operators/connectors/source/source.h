/* The frame of every source that reads from outside. A connector supplies a reader, which runs on a
 * service thread and moves bytes for the workers to decode, or rows if it has values already.
 *
 *     reader --- chunks, one ring for each subtask ---> decode, scan_spec, watermark ---> rows
 *            <-- the same chunks, with how far they got ---
 *
 * 1. A split is one ordered input: a file, a partition, a connection. It is a byte stream, or a run
 *    of messages, of rows or of a container's blocks. It keeps its routing group for life.
 * 2. A split's position is a state entry, changed in the step that emits the rows before it.
 * 3. A split holds the watermark back from the moment it is added, until it ends or is idle. So
 *    does a source that has no split and is not sealed, until the idle timeout.
 * 4. What the reader says about the splits of one subtask arrives in the order it was said.
 * 5. Bytes in flight are bounded, as long as the reader asks source_has_room before it reads.
 *
 * Unless it says otherwise, a function that takes a `struct source` is for the reader's own calls.
 */
#pragma once

#include "operators/connectors/connector.h"
#include "operators/formats/container.h"

/* The most that one chunk of a stream holds: large enough to make a read's fixed cost vanish. */
#define SOURCE_CHUNK_BYTES ((size_t)256 * 1024)

struct source;

/* A hash_bytes of some of a stream's bytes. */
struct fingerprint {
    uint64_t size_bytes, hash;
};

/* The value of a split's entry, before the decoder's memo. It is part of the stored format. */
struct split_position {
    uint64_t offset; /* of the next byte, message or block */
    uint64_t line;   /* lines or rows before that, or the records taken from that block */
    int64_t watermark_ms;
    uint64_t tag; /* the reader's own, such as a file's size */
    /* The stream's first bytes, and those just before `offset`, to tell that it is the same one. Of
     * messages, `last` is the message_fingerprint of the one before `offset`, and `first` is what
     * source_set_origin gave, or zero. */
    struct fingerprint first, last;
    uint64_t ended;
};

/* Moves a stream's position past `text`. The two fingerprints cover so many bytes at most. */
void position_advance(struct split_position *position, struct slice text, size_t first_bytes,
                      size_t last_bytes);

/* What the reader sees of a split. */
struct split {
    const char *name;    /* shown in messages; with `serial`, unique in the source */
    struct slice serial; /* of a namesake */
    uint32_t subtask;
    struct split_position start; /* as restored, or as added */
    void *context;               /* the reader's own */
};

struct reader_class {
    /* Its splits cannot be read again, so they have no entries and are gone after a crash. */
    bool is_transient;
    /* Rows are due when the reader got them, rather than when a worker gets to them. */
    bool is_live;
    /* The option that lists single messages to pass over, as SPLIT@OFFSET; or NULL. */
    const char *skip_option;

    /* On the control thread, before any row is read. `restored` includes the splits that have
     * ended. Splits that it adds are part of the run's first checkpoint. Returns NULL to fail. */
    void *(*open)(struct source *, struct split *const *restored, size_t restored_count,
                  struct error *);
    /* As a service's step: returns whether it did anything. Setting `error` fails the run. */
    bool (*step)(void *reader, struct error *error);
    /* Optional: a worker has finished with a chunk, which took the split this far. */
    void (*consumed)(void *reader, struct split *, uint64_t offset, int64_t watermark_ms);
    /* Optional: a durable checkpoint covers all of the split that lies before `offset`. */
    void (*acknowledge)(void *reader, struct split *, uint64_t offset);
    /* Optional: the last call on the service thread, after the last `acknowledge`. */
    void (*stop)(void *reader);
    /* Optional, on the control thread. A transient reader outlives a rescale, with its source and
     * its splits. It has no stage from `pause` on, and another one from `resume` on. */
    void (*pause)(void *reader);
    void (*resume)(void *reader);
    /* Optional, on the control thread, for a reader with one split that is not transient. If `park`
     * returns true after a run, however that ended, the next run calls `unpark` in place of `open`.
     * `restored` may be NULL. `objection` says why the job must not go on in another process. */
    bool (*park)(void *reader, struct error *objection);
    void (*unpark)(void *reader, struct source *, struct split *restored);
    /* On the control thread. */
    void (*close)(void *reader);
};

/* The physical columns that one format carries. */
struct source_part {
    const struct format *format; /* NULL for a key that is not read, and for a reader of rows */
    const char *prefix;          /* of the format's options: "csv.", "key.json." */
    struct column_list columns;
    const char *name_prefix; /* what the columns' names have before the fields' names, or NULL */
};

/* A column that neither part carries is an extra, whose value the reader supplies. The extras are
 * the fields of `metadata`, then `row_columns`, then, with a format, a STRING for each physical
 * column that is left, in order. They are cast to the types that the table declares. */
struct source_request {
    const struct reader_class *reader;
    const void *config; /* the reader's own */
    struct source_part value;
    struct source_part key;      /* of messages. A column in both parts is read from the key */
    const struct type *metadata; /* a ROW whose fields are named by metadata key, or NULL */
    /* For a reader of rows: the physical columns that the scan's paths lie in. */
    struct column_list row_columns;
    bool is_upsert;  /* a message is +U, or -D if it has no value */
    bool is_ordered; /* all splits go to one subtask, so they keep the reader's order */
    /* See changes.h; it needs `is_ordered`. Only one that scans can find the values a row lacks. */
    bool sends_changes, scans_tables;
    /* Above zero, a message is dropped if its `id` has been seen. Ids are entries, kept this long
     * after they were last seen, and until source_settle_ids. It needs `is_ordered`, and offsets
     * that rise across the whole source. */
    int64_t id_ttl_ms;
};

/* While planning. The part is that of the option `format_key`, and has every physical column but
 * those in `except`. */
bool source_part_of(struct arena *arena, const struct table_definition *table,
                    const char *format_key, struct column_list except, struct source_part *part,
                    struct error *error);
/* Sets the node's class and spec. */
bool source_plan(struct arena *arena, const struct scan_spec *scan,
                 const struct connector_settings *settings, const struct source_request *request,
                 struct node *node, struct error *error);
/* The `config` that it was planned with. */
const void *source_node_config(const struct node *node);

/* After a run: sets `handover` if the stage is a source whose reader parks. */
void source_park(struct stage *stage, struct handover *handover, struct error *objection);

struct stage *source_stage(const struct source *source);
const void *source_config(const struct source *source);
const struct decode_plan *source_value_plan(const struct source *source);

/* In `open`: the memo (see struct decode_stream and struct source_row) at a restored split's
 * position. */
struct slice source_restored_memo(struct split *split);

/* In `open`: gives a restored split another tag, and takes it up again if it had ended. */
void source_reopen_split(struct source *source, struct split *split, uint64_t tag);

/* Gives a new split to the subtask with the least `weight` so far. */
struct split *source_add_split(struct source *source, const char *name, uint64_t offset,
                               uint64_t tag, uint64_t weight);
/* The same for a split from offset zero whose name another may have. `serial` tells them apart, and
 * is not shown. */
struct split *source_add_namesake(struct source *source, const char *name, struct slice serial,
                                  uint64_t tag, uint64_t weight);
/* Changes the tag in a split's entry, also after the split's end. */
void source_set_tag(struct source *source, struct split *split, uint64_t tag);
/* Saves two numbers that tell a run of messages from a later one with the same name. */
void source_set_origin(struct source *source, struct split *split, struct fingerprint origin);
/* For a reader whose splits appear unannounced, and which calls this in `open` too. The watermark
 * goes no further than `limit_ms`: the source_furthest_watermark from before it last looked for
 * splits. So none of their rows is late for having been found late. */
void source_limit_watermark(struct source *source, int64_t limit_ms);
/* No split will be added, so a subtask finishes when its splits have ended. */
void source_seal(struct source *source);
/* Nothing follows what was sent. A transient split is freed, so the reader forgets it at once. */
void source_end_split(struct source *source, struct split *split);
/* The reader could have read from the split, and found nothing. It is idle once that has been so
 * for the idle timeout, so say it each time. */
void source_report_quiet(struct source *source, struct split *split);
/* Its server is away, so the time until the next report of quiet does not count. */
void source_report_unreachable(struct source *source, struct split *split);
void source_report_progress(struct source *source, uint64_t done, uint64_t total);

bool source_has_room(const struct source *source, uint32_t subtask);
/* The same for one split, which has none while it is too far ahead of its alignment group, or
 * waits for a fetcher. Only for a reader that then goes on to its other splits. */
bool source_split_has_room(const struct source *source, struct split *split);
/* For a reader that must go on reading without room, and so keeps a bound of its own. */
size_t source_in_flight_bytes(const struct source *source, uint32_t subtask);

/* For a stream or blocks: the extras of all its rows. Set them before its first bytes. They are
 * copied. */
void source_set_extras(struct source *source, struct split *split, const struct value *extras);
/* Room for SOURCE_CHUNK_BYTES. It stays the same until source_send_bytes. */
char *source_buffer(struct source *source);
/* Sends the start of that room as the stream's next bytes. They may end anywhere. */
void source_send_bytes(struct source *source, struct split *split, size_t size);
/* Empty room for a container's block, of any size. */
struct bytes *source_block_buffer(struct source *source);
/* Sends that as the block's data. Its layout is in use until `consumed`. */
void source_send_block(struct source *source, struct split *split, struct container_block block,
                       uint64_t next_offset);

struct source_message {
    struct slice key, value; /* `data` is NULL for an absent one */
    const struct value *extras;
    uint64_t offset; /* rises within a split, which resumes at the one after */
    struct slice id; /* see id_ttl_ms */
    /* If not NULL, the message is a bad row for this reason, which ends with what to do. */
    const char *fault;
    /* It was there before the reader last looked for splits, so it may pass the watermark's limit.
     */
    bool is_backlog;
};

/* Copies a message. It leaves by the end of the reader's step. One with neither a key nor a value
 * only moves the position. */
void source_send_message(struct source *source, struct split *split,
                         const struct source_message *message);
/* No message that was sent with a lower offset will come again, so its id may expire. Each run
 * starts at zero, and the reader goes back to zero whenever it cannot be sure. */
void source_settle_ids(struct source *source, uint64_t offset);
/* Of a message's value. Its hash is never that of a split that has read nothing, zero. */
struct fingerprint message_fingerprint(struct slice value);

struct source_row {
    enum row_kind kind; /* a -U and the row after it stay in one batch, if sent in one step */
    const struct value *extras; /* NULL only moves the position */
    /* The split's position after this row. Both are the reader's own. */
    uint64_t offset;
    struct slice memo;
    /* If not NULL, the row is a bad row for this reason, and `record` shows it. */
    const char *fault;
    struct slice record;
};

/* Copies a row. It leaves by the end of the reader's step. */
void source_send_row(struct source *source, struct split *split, const struct source_row *row);

/* For a status page, on any thread while the job runs: appends the name of the split that holds
 * this subtask's watermark back, or nothing if it awaits one. False if it holds nothing back, or
 * the operator is not such a source. */
bool source_watermark_holder(const struct op *op, struct bytes *name);
/* Likewise, the highest watermark that one of its splits has had. False if it is not such a source.
 */
bool source_furthest_watermark(const struct op *op, int64_t *watermark_ms);
