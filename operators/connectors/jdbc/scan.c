/* The bounded source. Each split is one SELECT, in the order of the primary key if there is one, so
 * that it can go on after the last key that was read. A subtask's splits take turns on one session.
 *
 * Without a key, the SELECT is made again, and as many rows as were read are passed over. They must
 * be the same rows, since only then is the rest exactly what was not read.
 *
 * A split's memo is its last key, as fields (dataplane/row.h) of the server's text, or without a
 * key a struct digest. Its offset counts the bytes of its rows, each as a struct row_header and
 * fields. All three are part of the stored format.
 */
#include <inttypes.h>

#include "dataplane/clock.h"
#include "dataplane/hash.h"
#include "dataplane/memory.h"
#include "dataplane/row.h"
#include "operators/connectors/common/retry.h"
#include "operators/connectors/common/table.h"
#include "operators/connectors/jdbc/jdbc.h"
#include "operators/connectors/jdbc/records.h"
#include "operators/connectors/jdbc/statement.h"
#include "operators/connectors/source/source.h"

struct scan_config {
    const struct table_definition *table;
    struct column_list columns;
    size_t record_limit_bytes;
    const struct zone *zone;
    const char *partition_column; /* or NULL */
    uint32_t part_count;
    int64_t lower_bound, upper_bound;
};

struct row_header {
    uint32_t key_size, columns_size;
    uint32_t is_too_long; /* so its columns are left out */
};

/* Of the rows so far, in any order. */
struct digest {
    uint64_t size_bytes; /* short of the split's offset by what was read without a digest */
    uint64_t sum;
};

/* The start of a split's rows. */
struct prefix {
    uint64_t size_bytes;
    struct digest digest;
};

struct scan_lane {
    struct jdbc_session session;
    struct split **splits;
    uint32_t split_count, done_count;
    /* Of the current split. */
    struct bytes last_key;
    struct prefix read, seen; /* by all its queries, and by this one */
    struct bytes passed;      /* the end of what this one has passed over */
};

struct scan_reader {
    struct source *source;
    const struct scan_config *config;
    struct arena arena;
    struct jdbc_session describer;
    struct retry retry;
    const char *select; /* the start of the query */
    const struct jdbc_column *key, *columns, *partition;
    struct scan_lane *lanes;
    uint32_t lane_count, done_count;
    /* Of the current row. */
    struct bytes row;
    struct arena scratch;
};

static int64_t part_start(const struct scan_config *config, uint64_t part)
{
    int128 width = (int128)config->upper_bound - config->lower_bound + 1;
    return (int64_t)(config->lower_bound + width * part / config->part_count);
}

static bool send_query(struct scan_reader *reader, struct scan_lane *lane, struct error *error)
{
    const struct scan_config *config = reader->config;
    uint32_t key_count = config->table->primary_key.count, count = 0;
    struct arena arena = {0};
    struct slice *parameters = NULL;
    const struct jdbc_dialect *dialect = jdbc_dialect(&lane->session);
    struct bytes sql = {0};
    bytes_printf(&sql, "%s WHERE true", reader->select);
    if (reader->partition) {
        uint64_t part = lane->splits[lane->done_count]->start.tag;
        bool is_last = part + 1 == config->part_count;
        int64_t end = is_last ? config->upper_bound : part_start(config, part + 1);
        const int64_t bounds[] = {part_start(config, part), end};
        const char *operators[] = {">=", is_last ? "<=" : "<"};
        for (size_t i = 0; i < COUNT_OF(bounds); i++) {
            *ARENA_APPEND(&arena, parameters, count) =
                slice_of(arena_printf(&arena, "%" PRId64, bounds[i]));
            bytes_append_text(&sql, " AND ");
            dialect->append_comparison(&sql, reader->partition, operators[i], count,
                                       type_of(TYPE_BIGINT));
        }
    }
    if (lane->last_key.size) {
        bytes_append_text(&sql, " AND ");
        jdbc_append_key_bound(&sql, dialect, reader->key, key_count, count + 1, true);
        jdbc_add_key(&arena, bytes_slice(&lane->last_key), &parameters, &count);
    }
    for (uint32_t i = 0; i < key_count; i++)
        bytes_printf(&sql, "%s%u", i ? ", " : " ORDER BY ", i + 1);
    lane->seen = key_count ? lane->read : (struct prefix){0};
    lane->passed.size = 0;
    /* Rows without a digest are the first release's, whose text for the same rows is in UTC. */
    bool lacks_digest = !key_count && lane->read.digest.size_bytes < lane->read.size_bytes;
    lane->session.zone = lacks_digest ? NULL : config->zone;
    bool ok = jdbc_session_ask(&lane->session, bytes_text(&sql), parameters, count, error);
    bytes_free(&sql);
    arena_free(&arena);
    return ok;
}

static bool is_catching_up(const struct scan_lane *lane)
{
    return lane->seen.size_bytes < lane->read.size_bytes;
}

static bool refuse_other_rows(struct error *error)
{
    return error_set(error,
                     "the scan cannot go on where it was: it has no PRIMARY KEY, and the rows that "
                     "it had read have changed or moved, or the job reads other columns of them. "
                     "Empty the sinks and start over with --fresh; a scan that declares a key "
                     "goes on whatever changes");
}

/* A checkpoint that lacks the digest has a fingerprint of the last bytes. */
static bool has_same_ending(const struct scan_lane *lane)
{
    struct fingerprint last = lane->splits[lane->done_count]->start.last;
    size_t size = MIN(last.size_bytes, lane->passed.size);
    return lane->read.digest.size_bytes ||
           hash_bytes(lane->passed.data + lane->passed.size - size, size) == last.hash;
}

/* For a keyless row that was read before. */
static bool pass_over(struct scan_lane *lane, struct slice row, struct error *error)
{
    if (lane->seen.size_bytes + lane->splits[lane->done_count]->start.last.size_bytes >
        lane->read.size_bytes)
        bytes_append(&lane->passed, row.data, row.size);
    return is_catching_up(lane) ||
           (memcmp(&lane->seen, &lane->read, sizeof lane->read) == 0 && has_same_ending(lane)) ||
           refuse_other_rows(error);
}

/* As a line of COPY's text format. */
static struct slice row_text(struct arena *arena, struct slice fields)
{
    struct bytes line = {0};
    for (const char *in = fields.data; in < fields.data + fields.size;) {
        if (in > fields.data)
            bytes_append_char(&line, '\t');
        struct value text;
        size_t start = line.size;
        in = field_read(in, LAYOUT_BYTES, &text);
        if (text.null) {
            bytes_append_text(&line, "\\N");
        } else {
            bytes_append(&line, text.bytes.data, text.bytes.size);
            jdbc_escape_field(&line, start);
        }
    }
    return arena_take(arena, &line);
}

static void send_row(struct scan_reader *reader, const struct scan_lane *lane,
                     struct row_header header)
{
    const struct scan_config *config = reader->config;
    struct arena *scratch = &reader->scratch;
    struct slice key = {reader->row.data + sizeof header, header.key_size};
    struct slice columns = {key.data + key.size, header.columns_size};
    struct slice digest = {(const char *)&lane->read.digest, sizeof lane->read.digest};
    struct value *values = arena_alloc(scratch, config->columns.count * sizeof *values);
    struct source_row row = {ROW_INSERT, values, lane->read.size_bytes, key.size ? key : digest};
    if (header.is_too_long)
        row.fault = "the row is longer than limits.record-size; raise that";
    const char *in = columns.data;
    for (uint32_t c = 0; !row.fault && c < config->columns.count; c++) {
        const struct field *field = &config->table->physical->fields[config->columns.indexes[c]];
        struct value text;
        in = field_read(in, LAYOUT_BYTES, &text);
        row.fault = jdbc_field_read(lane->session.server->driver, text, field,
                                    (struct jdbc_clock){config->zone, reader->columns[c].is_zoned},
                                    scratch, &values[c]);
    }
    if (row.fault)
        row.record = row_text(scratch, header.is_too_long ? key : columns);
    source_send_row(reader->source, lane->splits[lane->done_count], &row);
    arena_reset(scratch);
}

static const char *key_names(struct scan_reader *reader)
{
    struct bytes names = {0};
    for (uint32_t i = 0; i < reader->config->table->primary_key.count; i++)
        bytes_printf(&names, "%s%s", i ? ", " : "", reader->key[i].quoted);
    return arena_take(&reader->scratch, &names).data;
}

static bool take_row(struct scan_reader *reader, struct scan_lane *lane, struct error *error)
{
    struct bytes *row = &reader->row;
    int key_count = (int)reader->config->table->primary_key.count;
    struct row_header header = {0};
    bool has_null_key = false;
    row->size = 0;
    bytes_append(row, &header, sizeof header);
    for (int c = 0, count = (int)lane->session.row.width; c < count; c++) {
        struct value text = lane->session.row.fields[c];
        field_append(row, LAYOUT_BYTES, text);
        if (c < key_count) {
            header.key_size = (uint32_t)(row->size - sizeof header);
            has_null_key |= text.null;
        }
    }
    struct slice key = {row->data + sizeof header, header.key_size};
    if (has_null_key || (key_count && slice_equal(key, bytes_slice(&lane->last_key))))
        return error_set(error,
                         "the PRIMARY KEY (%s) %s, so a scan could not resume by it; declare the "
                         "table's real key, or none",
                         key_names(reader),
                         has_null_key ? "is NULL in a row" : "is the same in two rows");
    lane->last_key.size = 0;
    bytes_append(&lane->last_key, key.data, key.size);
    size_t key_end = sizeof header + key.size;
    header.is_too_long = row->size - key_end > reader->config->record_limit_bytes;
    if (header.is_too_long)
        row->size = key_end;
    header.columns_size = (uint32_t)(row->size - key_end);
    memcpy(row->data, &header, sizeof header);

    bool was_read = is_catching_up(lane);
    if (!key_count &&
        lane->seen.size_bytes >= lane->read.size_bytes - lane->read.digest.size_bytes) {
        lane->seen.digest.size_bytes += row->size;
        lane->seen.digest.sum += hash_bytes(row->data, row->size);
    }
    lane->seen.size_bytes += row->size;
    if (was_read)
        return pass_over(lane, bytes_slice(row), error);
    lane->read = lane->seen;
    send_row(reader, lane, header);
    return true;
}

static void begin_split(const struct scan_reader *reader, struct scan_lane *lane)
{
    lane->read = (struct prefix){0};
    lane->last_key.size = 0;
    if (lane->done_count == lane->split_count) {
        jdbc_session_close(&lane->session);
        return;
    }
    const struct split *split = lane->splits[lane->done_count];
    const struct slice *memo = split->context;
    if (!memo)
        return;
    lane->read.size_bytes = split->start.offset;
    if (reader->config->table->primary_key.count)
        bytes_append(&lane->last_key, memo->data, memo->size);
    else
        memcpy(&lane->read.digest, memo->data, MIN(memo->size, sizeof lane->read.digest));
}

static void end_split(struct scan_reader *reader, struct scan_lane *lane)
{
    source_end_split(reader->source, lane->splits[lane->done_count++]);
    source_report_progress(reader->source, ++reader->done_count, reader->config->part_count);
    begin_split(reader, lane);
}

/* Takes up to about a chunk of rows. */
static bool receive(struct scan_reader *reader, struct scan_lane *lane, bool *moved,
                    struct error *error)
{
    struct jdbc_session *session = &lane->session;
    const struct jdbc_client *client = jdbc_client(session);
    bool ok = true;
    uint64_t limit_bytes = lane->seen.size_bytes + SOURCE_CHUNK_BYTES / 2;
    while (ok && session->is_in_pipeline && lane->seen.size_bytes < limit_bytes) {
        enum jdbc_reply reply = client->take(session, error);
        if (reply == JDBC_PENDING)
            reply = client->exchange(session, error) ? client->take(session, error) : JDBC_BROKEN;
        if (reply == JDBC_PENDING)
            break;
        *moved |= reply != JDBC_BROKEN;
        if (reply == JDBC_ROW)
            ok = take_row(reader, lane, error);
        else if (reply == JDBC_END && is_catching_up(lane))
            ok = refuse_other_rows(error);
        else if (reply == JDBC_END)
            end_split(reader, lane);
        else
            ok = reply == JDBC_DONE;
    }
    if (ok && *moved && !is_catching_up(lane))
        retry_succeeded(&reader->retry);
    return ok;
}

static bool advance(struct scan_reader *reader, struct scan_lane *lane, bool *moved,
                    struct error *error)
{
    struct jdbc_session *session = &lane->session;
    if (!session->connection && !retry_is_due(&reader->retry))
        return true;
    if (!jdbc_session_connect(session, error))
        return false;
    if (!session->is_ready)
        return true;
    return (session->is_in_pipeline || send_query(reader, lane, error)) &&
           receive(reader, lane, moved, error);
}

/* Leaves `error` clear if the lane can try again. */
static void recover(struct scan_reader *reader, struct scan_lane *lane, const struct error *cause,
                    struct error *error)
{
    const struct jdbc_server *server = lane->session.server;
    jdbc_session_close(&lane->session);
    if (cause->kind == ERROR_PERMANENT) {
        error_set(error, "%s: %s", server->label, cause->text);
    } else {
        retry_failed(&reader->retry, cause->text);
        if (clock_now_ns() - reader->retry.since_ns >= server->retry_limit_ns)
            error_set_transient(error, "%s is unavailable: %s", server->label, cause->text);
    }
}

static bool reader_step(void *context, struct error *error)
{
    struct scan_reader *reader = context;
    bool any_moved = false;
    for (uint32_t i = 0; i < reader->lane_count && !error_is_set(error); i++) {
        struct scan_lane *lane = &reader->lanes[i];
        struct error cause;
        bool moved = false;
        error_clear(&cause);
        if (lane->done_count < lane->split_count && source_has_room(reader->source, i) &&
            !advance(reader, lane, &moved, &cause))
            recover(reader, lane, &cause, error);
        any_moved |= moved;
    }
    return any_moved;
}

static bool find_partition(struct scan_reader *reader, const struct jdbc_relation *relation,
                           struct error *error)
{
    const struct jdbc_column *column =
        jdbc_relation_column(relation, reader->config->partition_column, error);
    if (column && !column->is_numeric)
        return error_set(error, "'scan.partition.column' must be numeric, but %s is %s",
                         column->quoted, column->type);
    reader->partition = column;
    return column != NULL;
}

static bool attempt_describe(void *context, struct error *error)
{
    struct scan_reader *reader = context;
    const struct scan_config *config = reader->config;
    const struct table_definition *table = config->table;
    struct jdbc_relation relation;
    struct arena *arena = &reader->arena;
    const char *name = reader->describer.server->table_name;
    if (!jdbc_relation_load(&reader->describer, arena, name, &relation, error) ||
        !(reader->key = jdbc_relation_pick(arena, &relation, table, table->primary_key, error)) ||
        !(reader->columns = jdbc_relation_pick(arena, &relation, table, config->columns, error)))
        return false;
    struct bytes list = {0};
    jdbc_append_selected(&list, reader->key, table->primary_key.count, 0);
    jdbc_append_selected(&list, reader->columns, config->columns.count, table->primary_key.count);
    reader->select =
        arena_printf(arena, "SELECT %s FROM %s",
                     list.size ? bytes_text(&list) : jdbc_dialect(&reader->describer)->no_column,
                     relation.quoted);
    bytes_free(&list);
    return !config->partition_column || find_partition(reader, &relation, error);
}

static void queue_split(struct scan_reader *reader, struct split *split)
{
    struct scan_lane *lane = &reader->lanes[split->subtask];
    *ARENA_APPEND(&reader->arena, lane->splits, lane->split_count) = split;
}

static void resume_split(struct scan_reader *reader, struct split *split)
{
    struct slice memo = arena_copy_slice(&reader->arena, source_restored_memo(split));
    split->context = arena_copy(&reader->arena, &memo, sizeof memo);
    queue_split(reader, split);
}

static void add_splits(struct scan_reader *reader)
{
    const struct scan_config *config = reader->config;
    const char *table = options_text(config->table->options, JDBC_OPTIONS, "table-name");
    for (uint32_t part = 0; part < config->part_count; part++) {
        const char *name = config->partition_column
                               ? arena_printf(&reader->arena, "%s[%u]", table, part + 1)
                               : table;
        queue_split(reader, source_add_split(reader->source, name, 0, part, 1));
    }
}

static void reader_close(void *context)
{
    struct scan_reader *reader = context;
    for (uint32_t i = 0; i < reader->lane_count; i++) {
        jdbc_session_close(&reader->lanes[i].session);
        bytes_free(&reader->lanes[i].last_key);
        bytes_free(&reader->lanes[i].passed);
    }
    bytes_free(&reader->row);
    arena_free(&reader->scratch);
    arena_free(&reader->arena);
    free(reader);
}

static void *reader_open(struct source *source, struct split *const *restored,
                         size_t restored_count, struct error *error)
{
    const struct stage *stage = source_stage(source);
    struct scan_reader *reader = NEW(struct scan_reader, 1);
    *reader = (struct scan_reader){source, source_config(source), .lane_count = stage->parallelism};
    reader->lanes = ARENA_NEW(&reader->arena, struct scan_lane, reader->lane_count);
    for (size_t i = 0; i < restored_count; i++) {
        if (restored[i]->start.ended)
            reader->done_count++;
        else
            resume_split(reader, restored[i]);
    }
    if (restored_count == 0)
        add_splits(reader);
    source_seal(source);
    if (reader->done_count == reader->config->part_count)
        return reader;

    const struct jdbc_server *server =
        jdbc_server_resolve(&reader->arena, reader->config->table, error);
    reader->describer = (struct jdbc_session){server, stage};
    if (!server || !jdbc_session_transact(&reader->describer, server->retry_limit_ns,
                                          attempt_describe, reader, error)) {
        reader_close(reader);
        return NULL;
    }
    jdbc_session_close(&reader->describer);
    reader->retry = (struct retry){stage, server->label};
    for (uint32_t i = 0; i < reader->lane_count; i++) {
        reader->lanes[i].session = (struct jdbc_session){
            server, stage, .keeps_order = !reader->config->table->primary_key.count};
        begin_split(reader, &reader->lanes[i]);
    }
    return reader;
}

static const struct reader_class READER = {
    .open = reader_open,
    .step = reader_step,
    .close = reader_close,
};

static bool plan_partitions(struct scan_config *config, struct error *error)
{
    static const char *const KEYS[] = {"scan.partition.column", "scan.partition.num",
                                       "scan.partition.lower-bound", "scan.partition.upper-bound"};
    struct options options = config->table->options;
    const char *given = NULL, *missing = NULL;
    for (size_t i = 0; i < COUNT_OF(KEYS); i++)
        *(options_pair(options, JDBC_OPTIONS, KEYS[i]) ? &given : &missing) = KEYS[i];
    if (!given)
        return true;
    if (missing)
        return error_set(error, "'%s' needs '%s' too", given, missing);
    config->partition_column = options_text(options, JDBC_OPTIONS, KEYS[0]);
    config->part_count = (uint32_t)options_integer(options, JDBC_OPTIONS, KEYS[1]);
    config->lower_bound = options_integer(options, JDBC_OPTIONS, KEYS[2]);
    config->upper_bound = options_integer(options, JDBC_OPTIONS, KEYS[3]);
    return config->lower_bound <= config->upper_bound ||
           error_set(error, "'%s' is above '%s'; swap them", KEYS[2], KEYS[3]);
}

bool jdbc_plan_scan(struct arena *arena, const struct scan_spec *scan,
                    const struct connector_settings *settings, struct node *node,
                    struct error *error)
{
    const struct table_definition *table = scan->table;
    uint32_t *columns = ARENA_NEW(arena, uint32_t, scan->path_count);
    for (uint32_t p = 0; p < scan->path_count; p++)
        columns[p] = scan->paths[p].indexes[0];
    struct scan_config *config = ARENA_NEW(arena, struct scan_config, 1);
    *config = (struct scan_config){table,
                                   {scan->path_count, columns},
                                   settings->record_limit_bytes,
                                   settings->zone,
                                   .part_count = 1};
    struct source_request request = {&READER, config, .row_columns = config->columns};
    return plan_partitions(config, error) &&
           source_plan(arena, scan, settings, &request, node, error);
}
