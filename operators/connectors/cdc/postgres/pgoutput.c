/* The messages of a replication stream, in version 1 of pgoutput's protocol. Each transaction comes
 * whole, once it has committed. */
#include "dataplane/clock.h"
#include "dataplane/memory.h"
#include "operators/connectors/cdc/cursor.h"
#include "operators/connectors/cdc/postgres/wal.h"

/* From 1970 to 2000, where the server's times start. */
#define EPOCH_MS INT64_C(946684800000)
/* Where the data starts, where the log ends, and the time. */
#define DATA_HEADER_BYTES 24

void wal_forget_relations(struct wal *wal)
{
    for (uint32_t i = 0; i < wal->relation_count; i++) {
        bytes_free(&wal->relations[i].message);
        free(wal->relations[i].places);
    }
    free(wal->relations);
    wal->relations = NULL;
    wal->relation_count = 0;
}

static int by_oid(const void *a, const void *b)
{
    return COMPARE(((const struct wal_relation *)a)->oid, ((const struct wal_relation *)b)->oid);
}

static struct wal_relation *find_relation(const struct wal *wal, uint32_t oid)
{
    return wal->relation_count ? bsearch(&(struct wal_relation){oid}, wal->relations,
                                         wal->relation_count, sizeof *wal->relations, by_oid)
                               : NULL;
}

/* It comes before a table's first row, and after the table has been altered. */
static void take_relation(struct wal *wal, struct cursor in)
{
    uint32_t oid = (uint32_t)take_big(&in, 4);
    if (!find_relation(wal, oid)) {
        *APPEND(wal->relations, wal->relation_count) = (struct wal_relation){oid};
        qsort(wal->relations, wal->relation_count, sizeof *wal->relations, by_oid);
    }
    struct wal_relation *relation = find_relation(wal, oid);
    relation->message.size = 0;
    bytes_append(&relation->message, in.at, (size_t)(in.end - in.at));
    free(relation->places);
    relation->places = NULL;
    relation->listed_count = 0;
    relation->is_checked = false;
}

static bool place_columns(struct capture *capture, struct wal_relation *relation,
                          struct error *error)
{
    const struct captured *table = relation->table;
    uint32_t count = table->key_count + capture->config->columns.count;
    uint32_t *places = memset(arena_alloc(&capture->scratch, count * sizeof *places), 0xff,
                              count * sizeof *places);
    struct cursor in = cursor_of(bytes_slice(&relation->message));
    take_terminated(&in); /* its schema, name and replica identity */
    take_terminated(&in);
    take_big(&in, 1);
    relation->width = (uint32_t)take_big(&in, 2);
    for (uint32_t place = 0; place < relation->width; place++) {
        bool is_identity = take_big(&in, 1) & 1;
        const char *name = take_terminated(&in);
        take_big(&in, 8); /* its type and modifier */
        for (uint32_t i = 0; i < count; i++) {
            if (strcmp(captured_column(table, i)->name, name) != 0)
                continue;
            if (i < table->key_count && !is_identity)
                return table_refuse_column(
                    table, name, "is its key, but was not in its replica identity", error);
            places[i] = place;
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        if (places[i] == UINT32_MAX)
            return table_refuse_column(table, captured_column(table, i)->name,
                                       "is not in the log, as it was dropped or is not published",
                                       error);
    }
    relation->places = memory_copy(places, count * sizeof *places);
    return true;
}

/* Sets `found` unless the job has no use for this transaction's changes to the table. The catalog
 * is read again if it may be older than the table's description. */
static bool resolve(struct capture *capture, uint32_t oid, struct wal_relation **found,
                    struct error *error)
{
    const struct wal *wal = capture->log;
    struct wal_relation *relation = find_relation(wal, oid);
    *found = NULL;
    if (!relation)
        return error_set(error,
                         "the server has sent a change of a table that it has not described");
    if (UNLIKELY(!relation->is_checked) && wal->commit_lsn >= capture->listed_position &&
        !tables_refresh(capture, error))
        return false;
    relation->is_checked = true;
    if (UNLIKELY(relation->listed_count != capture->table_count)) {
        relation->listed_count = capture->table_count;
        relation->table = tables_find(capture, arena_printf(&capture->scratch, "%u", oid));
    }
    if (!relation->table || relation->table->is_gone ||
        wal->commit_lsn < relation->table->passed_position)
        return true;
    *found = relation;
    return relation->places || place_columns(capture, relation, error);
}

/* An old row of kind 'K' has only its replica identity, and NULL for the rest. */
static struct row_texts take_row(struct capture *capture, const struct wal_relation *relation,
                                 struct cursor *in, bool is_key)
{
    uint32_t count = relation->table->key_count + capture->config->columns.count;
    struct value *cells =
                     arena_alloc(&capture->row_arena, (relation->width + count) * sizeof *cells),
                 *texts = cells + relation->width;
    bool *omitted = arena_alloc(&capture->row_arena, relation->width + count),
         *lacks = omitted + relation->width;
    bool lacks_any = false;
    in->is_short |= take_big(in, 2) != relation->width;
    for (uint32_t c = 0; c < relation->width; c++) {
        char kind = (char)take_big(in, 1);
        cells[c] =
            kind == 't' ? (struct value){.bytes = take_slice(in, take_big(in, 4))} : VALUE_NULL;
        omitted[c] = kind == 'u' || (is_key && kind == 'n');
    }
    for (uint32_t i = 0; i < count; i++) {
        texts[i] = cells[relation->places[i]];
        lacks_any |= lacks[i] = omitted[relation->places[i]];
    }
    return (struct row_texts){texts, lacks_any ? lacks : NULL};
}

static bool take_change(struct capture *capture, char kind, struct cursor *in, struct error *error)
{
    struct wal_relation *relation;
    if (!capture_begin_event(capture) || !capture_is_new(capture, 0))
        return true;
    if (!resolve(capture, (uint32_t)take_big(in, 4), &relation, error) || !relation)
        return !error_is_set(error);
    struct row_texts old = {0}, new = {0};
    char part = (char)take_big(in, 1);
    if (part != 'N')
        old = take_row(capture, relation, in, part == 'K');
    if (part != 'N' && kind != 'D')
        take_big(in, 1);
    if (kind != 'D')
        new = take_row(capture, relation, in, false);
    /* A large value that did not change is left out, but the old row may have it. */
    for (uint32_t i = 0;
         new.lacks &&old.texts &&i < relation->table->key_count + capture->config->columns.count;
         i++) {
        if (new.lacks[i] && !(old.lacks && old.lacks[i])) {
            new.texts[i] = old.texts[i];
            new.lacks[i] = false;
        }
    }
    if (in->is_short)
        return true;
    capture_count(capture, 0);
    capture_send_logged(capture, relation->table, ((struct wal *)capture->log)->commit_ms, old,
                        new);
    return true;
}

static bool take_truncate(struct capture *capture, struct cursor *in, struct error *error)
{
    uint32_t count = (uint32_t)take_big(in, 4);
    take_big(in, 1); /* CASCADE and RESTART IDENTITY */
    capture_begin_event(capture);
    for (uint32_t i = 0; i < count && !in->is_short; i++) {
        struct wal_relation *relation = NULL;
        uint32_t oid = (uint32_t)take_big(in, 4);
        if (capture_is_new(capture, i) && !resolve(capture, oid, &relation, error))
            return false;
        if (relation)
            table_truncate(capture, relation->table, i, ((struct wal *)capture->log)->commit_ms);
    }
    return true;
}

static void move_to(struct capture *capture, uint64_t lsn)
{
    struct wal *wal = capture->log;
    if (lsn <= wal->lsn)
        return;
    wal->lsn = lsn;
    capture_end_transaction(capture);
}

static bool take_data(struct capture *capture, struct cursor *in, struct error *error)
{
    struct wal *wal = capture->log;
    take_slice(in, DATA_HEADER_BYTES);
    char kind = (char)take_big(in, 1);
    switch (kind) {
    case 'B':
        wal->is_in_transaction = true;
        wal->commit_lsn = take_big(in, 8);
        wal->commit_ms = (int64_t)take_big(in, 8) / 1000 + EPOCH_MS;
        return true;
    case 'C':
        wal->is_in_transaction = false;
        take_slice(in, 1 + 8); /* flags, and where the commit starts */
        move_to(capture, take_big(in, 8));
        return true;
    case 'R':
        take_relation(wal, *in);
        return true;
    case 'I':
    case 'U':
    case 'D':
        return take_change(capture, kind, in, error);
    case 'T':
        return take_truncate(capture, in, error);
    default: /* a type's name, or a transaction's origin */
        return true;
    }
}

/* Between transactions, it says that no other commit lies before its position. */
static void take_keepalive(struct capture *capture, struct cursor *in)
{
    struct wal *wal = capture->log;
    uint64_t lsn = take_big(in, 8);
    take_big(in, 8); /* the time */
    wal->owes_reply |= take_big(in, 1) != 0;
    wal->heard_ns = clock_now_ns();
    wal->received_lsn = MAX(wal->received_lsn, lsn);
    if (!wal->is_in_transaction)
        move_to(capture, lsn);
}

static bool take_end(struct wal *wal, struct arena *arena, struct error *error)
{
    postgres_await(&wal->stream, 1, arena, error);
    return error_set_transient(error, "the server has ended the replication");
}

bool wal_read(struct capture *capture, bool *moved, struct error *error)
{
    struct wal *wal = capture->log;
    PGconn *connection = postgres_connection(&wal->stream);
    uint64_t lsn_before = wal->lsn;
    bool ok = true, has_asked = false;
    for (size_t taken_bytes = 0; ok && taken_bytes < SOURCE_CHUNK_BYTES;) {
        char *message;
        int size = PQgetCopyData(connection, &message, 1);
        if (size < 0)
            return take_end(wal, &capture->scratch, error);
        if (size == 0 && has_asked)
            break;
        if ((has_asked = size == 0)) {
            ok = POSTGRES_CLIENT.exchange(&wal->stream, error);
            continue;
        }
        struct cursor in = cursor_of((struct slice){message + 1, (size_t)size - 1});
        if (*message == 'k')
            take_keepalive(capture, &in);
        else
            ok = take_data(capture, &in, error);
        if (in.is_short)
            ok = error_set(error, "the server has sent a message that pgoutput does not have");
        *moved |= *message != 'k';
        taken_bytes += (size_t)size;
        PQfreemem(message);
    }
    if (wal->lsn != lsn_before)
        wal->moved_ns = clock_now_ns();
    return ok;
}
