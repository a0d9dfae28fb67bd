/* The binlog's events: where each lies, and which transaction it is part of. */
#include <libdeflate.h>

#include "operators/connectors/cdc/mysql/binlog.h"
#include "operators/text/text.h"

enum event_type {
    EVENT_QUERY = 2,
    EVENT_ROTATE = 4,
    EVENT_FORMAT = 15,
    EVENT_XID = 16,
    EVENT_LOAD_QUERY = 18,
    EVENT_TABLE_MAP = 19,
    EVENT_WRITE_V1 = 23,
    EVENT_UPDATE_V1 = 24,
    EVENT_DELETE_V1 = 25,
    EVENT_INCIDENT = 26,
    EVENT_HEARTBEAT = 27,
    EVENT_WRITE = 30,
    EVENT_UPDATE = 31,
    EVENT_DELETE = 32,
    EVENT_GTID = 33,
    EVENT_ANONYMOUS_GTID = 34,
    EVENT_PREVIOUS_GTIDS = 35,
    EVENT_XA_PREPARE = 38,
    EVENT_PARTIAL_UPDATE = 39,
    EVENT_COMPRESSED = 40,
    EVENT_TAGGED_GTID = 42,
    EVENT_MARIADB_GTID = 162,
    EVENT_MARIADB_GTID_LIST = 163,
    EVENT_MARIADB_FIRST_COMPRESSED = 165,
    EVENT_MARIADB_LAST_COMPRESSED = 171,
};

#define CHECKSUM_BYTES 4
#define FLAG_ARTIFICIAL 0x20
#define MARIADB_STANDALONE 1
#define MARIADB_PREPARED_XA 64
#define LOAD_HEADER_BYTES 13
#define START_OVER "and start the job over with --fresh"

struct event {
    uint32_t time, server, end;
    uint8_t type;
    uint16_t flags;
    struct cursor body;
};

void binlog_place_set(struct binlog_place *place, struct slice file, uint64_t offset)
{
    size_t size = MIN(file.size, sizeof place->file - 1);
    *(char *)mempcpy(place->file, file.data, size) = '\0';
    const char *dot = strrchr(place->file, '.');
    place->position = (dot ? strtoull(dot + 1, NULL, 10) : 0) << OFFSET_BITS | offset;
    place->created = 0;
}

static void move_mark(struct capture *capture)
{
    struct binlog *binlog = capture->log;
    if (!binlog->has_rotated && binlog->mark.position == binlog->at.position)
        return;
    if (binlog->has_rotated)
        binlog->mark = binlog->at;
    binlog->mark.position = binlog->at.position;
    binlog->has_rotated = false;
    capture_end_transaction(capture);
}

static void begin_transaction(struct binlog *binlog, const struct event *event, bool is_standalone)
{
    binlog->transaction = is_standalone ? AFTER_GTID : INSIDE;
    binlog->gtid = (struct gtid_range){0};
    binlog->is_xa = binlog->has_touched = false;
    binlog->is_early = event->time < binlog->start_ms / 1000;
}

static void end_transaction(struct capture *capture)
{
    struct binlog *binlog = capture->log;
    binlog->gtids.is_known &= binlog->gtid.last != 0;
    if (binlog->gtids.is_known)
        gtids_add(&binlog->gtids, binlog->gtid, binlog->is_mariadb);
    binlog->transaction = OUTSIDE;
}

static void take_gtid(struct binlog *binlog, struct event *event)
{
    struct gtid_range gtid = {0};
    uint64_t flags = MARIADB_STANDALONE;
    struct slice source = {"", 0};
    if (event->type == EVENT_GTID) {
        take_little(&event->body, 1);
        source = take_slice(&event->body, sizeof gtid.source);
        gtid.first = gtid.last = take_little(&event->body, 8);
    } else if (event->type == EVENT_MARIADB_GTID) {
        gtid = (struct gtid_range){.first = event->server, .last = take_little(&event->body, 8)};
        source = take_slice(&event->body, sizeof(uint32_t));
        flags = take_little(&event->body, 1);
    }
    memcpy(gtid.source, source.data, source.size);
    begin_transaction(binlog, event, flags & MARIADB_STANDALONE);
    binlog->gtid = gtid;
    binlog->is_xa = flags & MARIADB_PREPARED_XA;
}

/* A transaction that has also changed a table without transactions is logged even if it is undone.
 */
static bool mend_rollback(struct capture *capture, struct error *error)
{
    if (!capture_begin_event(capture) || !capture_is_new(capture, 0) ||
        !((struct binlog *)capture->log)->has_touched)
        return true;
    if (capture->config->mode != START_INITIAL)
        return error_set(error, "the binlog has rows that were then rolled back; read the table "
                                "with its snapshot, " START_OVER);
    for (uint32_t i = 0; i < capture->table_count; i++) {
        if (!capture->tables[i]->is_gone)
            table_begin_pass(capture, capture->tables[i], false);
    }
    capture_count(capture, 0);
    return true;
}

static bool take_query(struct capture *capture, struct event *event, struct error *error)
{
    struct binlog *binlog = capture->log;
    struct cursor *in = &event->body;
    take_slice(in, 8); /* the thread, and how long it took */
    size_t database_size = take_little(in, 1);
    take_slice(in, 2); /* its error */
    size_t status_size = take_little(in, 2);
    take_slice(in, status_size + (event->type == EVENT_LOAD_QUERY ? LOAD_HEADER_BYTES : 0));
    struct slice database = take_slice(in, database_size + 1),
                 sql = take_slice(in, cursor_left(in));
    if (in->is_short)
        return true;
    if (text_is(sql, "BEGIN") || text_starts_with(sql, "XA START")) {
        binlog->transaction = INSIDE;
        binlog->is_xa = *sql.data == 'X';
        return true;
    }
    bool ok =
        text_starts_with(sql, "ROLLBACK")
            ? mend_rollback(capture, error)
            : text_is(sql, "COMMIT") || binlog_take_statement(capture, database.data, sql, error);
    if (ok && (binlog->transaction != INSIDE || text_is(sql, "COMMIT") || text_is(sql, "ROLLBACK")))
        end_transaction(capture);
    return ok;
}

/* A server that was reset, or another with the same id, has other files under the same names. */
static bool take_format(struct binlog *binlog, const struct event *event, struct error *error)
{
    const struct binlog_place *mark = &binlog->mark;
    bool is_other = binlog->awaits_first_file && mark->created &&
                    strcmp(mark->file, binlog->at.file) == 0 && mark->created != event->time;
    bool is_older = binlog->awaits_first_file && mark->created && binlog->is_mariadb &&
                    binlog->at.position >> OFFSET_BITS < mark->position >> OFFSET_BITS;
    binlog->awaits_first_file = false;
    binlog->at.created = event->time;
    binlog->has_rotated = true;
    return (!is_other && !is_older) ||
           error_set(error,
                     "%s is not the file that the job has read, so this is another server, or its "
                     "binlog was reset; empty the sinks, " START_OVER,
                     mark->file);
}

static bool take_event(struct capture *capture, struct event *event, struct error *error)
{
    struct binlog *binlog = capture->log;
    struct cursor *in = &event->body;
    switch (event->type) {
    case EVENT_WRITE:
    case EVENT_WRITE_V1:
        return binlog_take_rows(capture, in, ROW_INSERT, event->type == EVENT_WRITE, error);
    case EVENT_UPDATE:
    case EVENT_UPDATE_V1:
        return binlog_take_rows(capture, in, ROW_UPDATE_AFTER, event->type == EVENT_UPDATE, error);
    case EVENT_DELETE:
    case EVENT_DELETE_V1:
        return binlog_take_rows(capture, in, ROW_DELETE, event->type == EVENT_DELETE, error);
    case EVENT_TABLE_MAP:
        binlog->transaction = INSIDE;
        binlog_take_map(capture, take_slice(in, cursor_left(in)));
        return true;
    case EVENT_GTID:
    case EVENT_ANONYMOUS_GTID:
    case EVENT_TAGGED_GTID:
    case EVENT_MARIADB_GTID:
        take_gtid(binlog, event);
        return true;
    case EVENT_XID:
    case EVENT_XA_PREPARE:
        end_transaction(capture);
        return true;
    case EVENT_QUERY:
    case EVENT_LOAD_QUERY:
        return take_query(capture, event, error);
    case EVENT_ROTATE: {
        uint64_t offset = take_little(in, 8);
        binlog_place_set(&binlog->at, take_slice(in, cursor_left(in)), offset);
        binlog->has_rotated = true;
        return true;
    }
    case EVENT_FORMAT:
        return take_format(binlog, event, error);
    case EVENT_PREVIOUS_GTIDS:
    case EVENT_MARIADB_GTID_LIST:
        if (!binlog->gtids.is_known && binlog->uses_gtids && !(event->flags & FLAG_ARTIFICIAL))
            gtids_read(&binlog->gtids, *in, binlog->is_mariadb);
        return true;
    case EVENT_INCIDENT:
        return binlog->start_ms / 1000 > event->time ||
               error_set(error,
                         "the binlog says that it has lost events; empty the sinks, " START_OVER);
    case EVENT_PARTIAL_UPDATE:
        return binlog_take_rows(capture, in, ROW_UPDATE_BEFORE, true, error);
    case EVENT_COMPRESSED:
        if (binlog->is_early)
            end_transaction(capture);
        return binlog->is_early ||
               error_set(error, "a session has compressed its transaction; turn "
                                "binlog_transaction_compression off, " START_OVER);
    case EVENT_MARIADB_FIRST_COMPRESSED ... EVENT_MARIADB_LAST_COMPRESSED:
        return error_set(
            error, "the binlog is compressed; run SET GLOBAL log_bin_compress = OFF, " START_OVER);
    default:
        return true;
    }
}

/* A file's first event says whether the others have checksums. It has room for one in any case. */
static bool open_event(struct binlog *binlog, struct slice bytes, struct event *event)
{
    struct cursor in = cursor_of(bytes);
    event->time = (uint32_t)take_little(&in, 4);
    event->type = (uint8_t)take_little(&in, 1);
    event->server = (uint32_t)take_little(&in, 4);
    take_little(&in, 4); /* its size */
    event->end = (uint32_t)take_little(&in, 4);
    event->flags = (uint16_t)take_little(&in, 2);
    event->body = in;
    if (event->type == EVENT_FORMAT && cursor_left(&in) > CHECKSUM_BYTES)
        binlog->has_checksums = in.end[-CHECKSUM_BYTES - 1];
    if (event->type == EVENT_FORMAT || !binlog->has_checksums)
        return !in.is_short;
    if (cursor_left(&in) < CHECKSUM_BYTES)
        return false;
    event->body.end = in.at = in.end - CHECKSUM_BYTES;
    return take_little(&in, CHECKSUM_BYTES) ==
           libdeflate_crc32(0, bytes.data, bytes.size - CHECKSUM_BYTES);
}

/* An event's header has 32 bits of its end, which a huge transaction overflows. One that the server
 * makes up has none. */
static void move_past(struct binlog *binlog, const struct event *event)
{
    uint32_t step = event->end - (uint32_t)binlog->at.position;
    if (event->end && (step < UINT32_C(1) << 31 || (event->type == EVENT_HEARTBEAT &&
                                                    event->end > (uint32_t)binlog->at.position)))
        binlog->at.position += step;
}

bool binlog_read(struct capture *capture, bool *moved, struct error *error)
{
    struct binlog *binlog = capture->log;
    for (size_t taken_bytes = 0; taken_bytes < SOURCE_CHUNK_BYTES;) {
        struct slice bytes = binlog_stream_next(binlog->stream, error);
        struct event event;
        if (!bytes.data)
            return !error_is_set(error);
        bool is_whole = open_event(binlog, bytes, &event);
        move_past(binlog, &event);
        binlog->time_ms = event.time * INT64_C(1000);
        if (is_whole && !take_event(capture, &event, error))
            return false;
        if (!is_whole || event.body.is_short)
            return error_set(error,
                             "the event of type %d that ends at %s:%u is damaged; check the "
                             "server's disk, " START_OVER,
                             event.type, binlog->at.file, event.end);
        if (binlog->transaction == OUTSIDE && !binlog->awaits_first_file)
            move_mark(capture);
        *moved |= event.type != EVENT_HEARTBEAT;
        taken_bytes += bytes.size;
    }
    return true;
}
