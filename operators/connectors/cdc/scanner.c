/* Reads the tables that are in a pass, in chunks, over a few connections.
 *
 * 1. The server finds where a chunk ends, and which rows lie in it, so any key and collation will
 * do.
 * 2. A chunk is one SELECT. Its first row shows that it has its view, and waits there until the log
 *    has been read as far as the server then was.
 * 3. A pass goes on from the start of its first chunk that was not done. Rows that come twice do no
 *    harm.
 */
#include <inttypes.h>

#include "dataplane/clock.h"
#include "dataplane/log.h"
#include "dataplane/memory.h"
#include "operators/connectors/cdc/capture.h"
#include "operators/connectors/jdbc/statement.h"
#include "operators/expression/number.h"
#include "operators/text/text.h"

/* So that one finds the next chunk's end while another reads. */
#define LEAST_READERS 2
/* Whole numbers with so few gaps need no query for the next chunk's end, until one is sparse. */
#define DENSE_SPAN 3
#define SETTLE_POLL_NS (5 * NS_PER_MS)
#define SETTLE_NOTICE_NS (5 * NS_PER_SECOND)

enum chunk_state { CHUNK_SPLITTING, CHUNK_OPENING, CHUNK_WAITING, CHUNK_READING };

struct chunk_reader {
    struct jdbc_session session;
    struct captured *table; /* NULL while it has no chunk */
    enum chunk_state state;
    uint64_t serial;
    struct bytes from, to; /* keys; empty for the table's ends */
    struct bytes last_key; /* where no index keeps keys unique, and so rows come sorted */
    int64_t row_count;
    enum jdbc_reply held;
    uint64_t goal;
    int64_t goal_ns;
};

struct scanner {
    struct capture *capture;
    struct chunk_reader *readers;
    uint32_t reader_count;
    int64_t chunk_rows;
    uint64_t serial;
    bool is_busy;
    int64_t settling_since_ns, settle_due_ns;
    bool told_of_settling;
};

static void assign(struct bytes *to, const struct bytes *from)
{
    to->size = 0;
    bytes_append(to, from->data, from->size);
}

struct scanner *scanner_new(struct capture *capture)
{
    const struct stage *stage = source_stage(capture->source);
    struct scanner *scanner = ARENA_NEW(&capture->arena, struct scanner, 1);
    *scanner = (struct scanner){capture, .reader_count = MAX(stage->parallelism, LEAST_READERS)};
    scanner->chunk_rows = options_integer(capture->config->table->options, capture->class->options,
                                          "scan.incremental.snapshot.chunk.size");
    scanner->readers = ARENA_NEW(&capture->arena, struct chunk_reader, scanner->reader_count);
    for (uint32_t i = 0; i < scanner->reader_count; i++)
        scanner->readers[i].session = (struct jdbc_session){capture->server, stage};
    return scanner;
}

void scanner_free(struct scanner *scanner)
{
    for (uint32_t i = 0; scanner && i < scanner->reader_count; i++) {
        jdbc_session_close(&scanner->readers[i].session);
        bytes_free(&scanner->readers[i].from);
        bytes_free(&scanner->readers[i].to);
        bytes_free(&scanner->readers[i].last_key);
    }
}

void scanner_abandon(struct scanner *scanner, struct captured *table)
{
    for (uint32_t i = 0; i < scanner->reader_count; i++) {
        struct chunk_reader *reader = &scanner->readers[i];
        if (table && reader->table != table)
            continue;
        jdbc_session_close(&reader->session);
        reader->table = NULL;
    }
    const struct capture *capture = scanner->capture;
    for (uint32_t i = table ? table->index : 0;
         i < (table ? table->index + 1 : capture->table_count); i++) {
        struct captured *each = capture->tables[i];
        assign(&each->taken_to, &each->done_to);
        each->stride = 0;
        each->is_splitting = each->is_all_taken = false;
        each->pass_state = each->pass_state == PASS_SETTLING ? PASS_WAITING : each->pass_state;
    }
    scanner->is_busy = true;
}

bool scanner_is_busy(const struct scanner *scanner)
{
    return scanner->is_busy;
}

static bool send_query(struct scanner *scanner, struct chunk_reader *reader, struct error *error)
{
    struct capture *capture = scanner->capture;
    const struct captured *table = reader->table;
    const struct jdbc_dialect *dialect = jdbc_dialect(&reader->session);
    struct slice *parameters = NULL;
    uint32_t count = 0;
    struct bytes sql = {0};
    bytes_append_text(&sql, "SELECT ");
    jdbc_append_selected(&sql, table->key, table->key_count, 0);
    for (uint32_t c = 0; reader->state != CHUNK_SPLITTING && c < capture->config->columns.count;
         c++) {
        if (!table->columns[c].key_place)
            jdbc_append_selected(&sql, &table->columns[c], 1, 1);
    }
    bytes_printf(&sql, " FROM %s", table->listed.from);
    const struct bytes *bounds[] = {&reader->from, &reader->to};
    for (size_t i = 0; i < COUNT_OF(bounds); i++) {
        if (!bounds[i]->size)
            continue;
        bytes_append_text(&sql, count ? " AND " : " WHERE ");
        jdbc_append_key_bound(&sql, dialect, table->key, table->key_count, count + 1, i == 0);
        jdbc_add_key(&capture->scratch, bytes_slice(bounds[i]), &parameters, &count);
    }
    reader->last_key.size = 0;
    bool is_sorted = reader->state == CHUNK_SPLITTING || !table->key_has_index;
    for (uint32_t k = 0; is_sorted && k < table->key_count; k++)
        bytes_printf(&sql, "%s%s.%s", k ? ", " : " ORDER BY ", table->listed.quoted,
                     table->key[k].quoted);
    if (reader->state == CHUNK_SPLITTING)
        bytes_printf(&sql, " LIMIT 1 OFFSET %" PRId64, scanner->chunk_rows - 1);
    return jdbc_client(&reader->session)
        ->stream(&reader->session, arena_take(&capture->scratch, &sql).data, parameters, count,
                 error);
}

static bool open_chunk(struct scanner *scanner, struct chunk_reader *reader, struct error *error)
{
    struct captured *table = reader->table;
    assign(&table->taken_to, &reader->to);
    table->is_splitting = false;
    table->is_all_taken = !reader->to.size;
    reader->state = CHUNK_OPENING;
    return send_query(scanner, reader, error);
}

static const struct type *key_type(struct capture *capture, const struct captured *table)
{
    return capture->class->driver->values->type_of(&capture->scratch, capture->server, table->key);
}

static int64_t highest_of(struct capture *capture, const struct captured *table)
{
    return INT64_MAX >> (64 - (8 << (key_type(capture, table)->kind - TYPE_TINYINT)));
}

/* With room to add a stride. */
static bool whole_number_of(struct capture *capture, const struct captured *table,
                            const struct bytes *key, int64_t *number)
{
    struct value text;
    if (table->key_count != 1 || !key->size || !type_is_integer(key_type(capture, table)))
        return false;
    field_read(key->data, LAYOUT_BYTES, &text);
    return integer_parse(text.bytes, number) && *number > INT64_MIN / 2 && *number < INT64_MAX / 2;
}

/* Without an index, each chunk would read the whole table, so there is one. */
static bool begin_chunk(struct scanner *scanner, struct chunk_reader *reader,
                        struct captured *table, struct error *error)
{
    reader->table = table;
    reader->serial = scanner->serial++;
    reader->state = CHUNK_SPLITTING;
    reader->to.size = 0;
    assign(&reader->from, &table->taken_to);
    table->is_splitting = true;
    reader->row_count = 0;
    int64_t from;
    if (table->stride && whole_number_of(scanner->capture, table, &reader->from, &from) &&
        from + table->stride <= highest_of(scanner->capture, table)) {
        char text[NUMBER_TEXT_BYTES];
        field_append(&reader->to, LAYOUT_BYTES,
                     (struct value){
                         .bytes = slice_between(text, integer_write(text, from + table->stride))});
    }
    return (table->key_has_index && !reader->to.size ? send_query : open_chunk)(scanner, reader,
                                                                                error);
}

static void end_chunk(struct scanner *scanner, struct chunk_reader *done)
{
    struct captured *table = done->table;
    const struct chunk_reader *first = NULL;
    done->table = NULL;
    if (done->row_count * DENSE_SPAN < scanner->chunk_rows)
        table->stride = 0;
    for (const struct chunk_reader *reader = scanner->readers;
         reader < scanner->readers + scanner->reader_count; reader++) {
        if (reader->table == table && (!first || reader->serial < first->serial))
            first = reader;
    }
    if (!first && table->is_all_taken) {
        table_end_pass(scanner->capture, table);
        return;
    }
    assign(&table->done_to, first ? &first->from : &table->taken_to);
    table_send_note(scanner->capture, table, CHANGE_NOTE);
}

/* The key's columns are selected once. */
static size_t take_row(struct capture *capture, const struct captured *table,
                       const struct jdbc_rows *row)
{
    uint32_t count = capture->config->columns.count;
    struct value *texts =
        arena_alloc(&capture->row_arena, (table->key_count + count) * sizeof *texts);
    const struct value *next = row->fields + table->key_count;
    memcpy(texts, row->fields, table->key_count * sizeof *texts);
    for (uint32_t c = 0; c < count; c++) {
        uint32_t place = table->columns[c].key_place;
        texts[table->key_count + c] = place ? row->fields[place - 1] : *next++;
    }
    capture_send_found(capture, table, texts);
    return capture->key.size + capture->fields.size + sizeof(struct source_change);
}

static bool check_unique(const struct capture *capture, struct chunk_reader *reader,
                         struct error *error)
{
    if (slice_equal(bytes_slice(&reader->last_key), bytes_slice(&capture->key)))
        return error_set(error, "%s " KEY_IS_NOT_UNIQUE, reader->table->listed.quoted);
    assign(&reader->last_key, &capture->key);
    return true;
}

static enum jdbc_reply take(struct chunk_reader *reader, struct error *error)
{
    const struct jdbc_client *client = jdbc_client(&reader->session);
    enum jdbc_reply reply = client->take(&reader->session, error);
    if (reply != JDBC_PENDING)
        return reply;
    return client->exchange(&reader->session, error) ? client->take(&reader->session, error)
                                                     : JDBC_BROKEN;
}

static bool take_end(struct scanner *scanner, struct chunk_reader *reader, enum jdbc_reply reply,
                     struct error *error)
{
    for (uint32_t k = 0; reply == JDBC_ROW && k < reader->table->key_count; k++)
        field_append(&reader->to, LAYOUT_BYTES, reader->session.row.fields[k]);
    int64_t from, to;
    if (reply == JDBC_END &&
        whole_number_of(scanner->capture, reader->table, &reader->from, &from) &&
        whole_number_of(scanner->capture, reader->table, &reader->to, &to))
        reader->table->stride = (to - from) / DENSE_SPAN <= scanner->chunk_rows ? to - from : 0;
    return reply != JDBC_END || open_chunk(scanner, reader, error);
}

static bool hold(struct capture *capture, struct chunk_reader *reader, enum jdbc_reply reply,
                 struct error *error)
{
    reader->held = reply;
    reader->state = CHUNK_WAITING;
    reader->goal_ns = clock_now_ns();
    return capture->config->mode == START_SNAPSHOT ||
           capture->class->position_now(capture, &reader->goal, error);
}

static bool must_wait(struct capture *capture, const struct chunk_reader *reader)
{
    return capture->config->mode != START_SNAPSHOT &&
           !capture->class->has_reached(capture, reader->goal, clock_now_ns() - reader->goal_ns);
}

static bool advance(struct scanner *scanner, struct chunk_reader *reader, bool *moved,
                    struct error *error)
{
    struct capture *capture = scanner->capture;
    for (size_t sent_bytes = 0; reader->table && sent_bytes < SOURCE_CHUNK_BYTES;) {
        bool was_held = reader->state == CHUNK_WAITING;
        if (was_held && must_wait(capture, reader))
            return true;
        enum jdbc_reply reply = was_held ? reader->held : take(reader, error);
        if (reply == JDBC_PENDING || reply == JDBC_FAILED || reply == JDBC_BROKEN)
            return reply == JDBC_PENDING;
        *moved = true;
        reader->state = was_held ? CHUNK_READING : reader->state;
        if (reader->state != CHUNK_READING) {
            if (!(reader->state == CHUNK_OPENING ? hold(capture, reader, reply, error)
                                                 : take_end(scanner, reader, reply, error)))
                return false;
        } else if (reply == JDBC_ROW) {
            reader->row_count++;
            sent_bytes += take_row(capture, reader->table, &reader->session.row);
            if (!reader->table->key_has_index && !check_unique(capture, reader, error))
                return false;
        } else if (reply == JDBC_END) {
            end_chunk(scanner, reader);
        }
    }
    return true;
}

/* The catalog may tell why a query has failed: its table is gone, or has other columns now. */
static bool excuse(struct capture *capture, const struct chunk_reader *reader, struct error *error)
{
    struct error cause = *error;
    error_clear(error);
    if (cause.kind == ERROR_PERMANENT && (!tables_refresh(capture, error) || !reader->table))
        return !error_is_set(error);
    *error = cause;
    return false;
}

static bool move_passes(struct capture *capture, unsigned from, unsigned to)
{
    bool any = false;
    for (uint32_t i = 0; i < capture->table_count; i++) {
        if (capture->tables[i]->pass_state == from) {
            capture->tables[i]->pass_state = to;
            any = true;
        }
    }
    return any;
}

/* A commit is in the log a moment before queries see it, and a pass must not start in between. */
static bool settle(struct scanner *scanner, struct error *error)
{
    struct capture *capture = scanner->capture;
    int64_t now_ns = clock_now_ns();
    bool goes_on = move_passes(capture, PASS_SETTLING, PASS_SETTLING), is_settled = true;
    if (goes_on ? now_ns < scanner->settle_due_ns
                : !move_passes(capture, PASS_WAITING, PASS_SETTLING))
        return true;
    if (!goes_on)
        scanner->settling_since_ns = now_ns;
    int64_t waited_ns = now_ns - scanner->settling_since_ns;
    scanner->settle_due_ns = now_ns + MIN(MAX(waited_ns / 4, SETTLE_POLL_NS), NS_PER_SECOND);
    if (capture->config->mode != START_SNAPSHOT &&
        !capture->class->settle(capture, !goes_on, &is_settled, error))
        return false;
    if (is_settled)
        move_passes(capture, PASS_SETTLING, PASS_SCANNING);
    if (!is_settled && waited_ns > SETTLE_NOTICE_NS && !scanner->told_of_settling)
        log_warning("%s: the snapshot waits for transactions that were open when it began",
                    capture->server->label);
    scanner->told_of_settling = waited_ns > SETTLE_NOTICE_NS;
    return true;
}

static struct captured *next_table(const struct capture *capture)
{
    for (uint32_t i = 0; i < capture->table_count; i++) {
        struct captured *table = capture->tables[i];
        if (table->pass_state == PASS_SCANNING && !table->is_splitting && !table->is_all_taken)
            return table;
    }
    return NULL;
}

static uint32_t count_passes(const struct capture *capture)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < capture->table_count; i++)
        count += capture->tables[i]->pass_state != PASS_NONE;
    return count;
}

bool scanner_step(struct scanner *scanner, bool *moved, struct error *error)
{
    struct capture *capture = scanner->capture;
    if (!scanner->is_busy)
        return true;
    if (!settle(scanner, error))
        return false;
    for (uint32_t i = 0; i < scanner->reader_count && source_has_room(capture->source, 0); i++) {
        struct chunk_reader *reader = &scanner->readers[i];
        struct captured *table = reader->table ? NULL : next_table(capture);
        if (table && (!jdbc_session_connect(&reader->session, error) ||
                      (reader->session.is_ready && !begin_chunk(scanner, reader, table, error))))
            return false;
        if (!advance(scanner, reader, moved, error) && !excuse(capture, reader, error))
            return false;
    }
    if (!count_passes(capture)) {
        scanner_abandon(scanner, NULL);
        scanner->is_busy = false;
    }
    return true;
}
