/* The OpenSearch sink's staging thread: it gathers changes, and sends them until each is settled.
 */
#include <inttypes.h>

#include "dataplane/clock.h"
#include "dataplane/log.h"
#include "dataplane/memory.h"
#include "dataplane/row.h"
#include "operators/connectors/common/retry.h"
#include "operators/connectors/opensearch/bulk.h"
#include "operators/text/json.h"

#define MOST_CHANGES 10000
#define MOST_BYTES ((size_t)64 << 20)
#define REJECTS_INDEX "weir_rejected_rows"

struct opensearch_writer {
    const struct opensearch_sink *spec;
    struct bulk bulk;
    struct retry retry;
    size_t most_count, most_bytes;
    int64_t interval_ns;
    uint64_t run_mark, id_count; /* make the ids of rows without a key */

    /* What has been gathered, in order. */
    struct arena arena;
    struct document_change *changes;
    size_t count, size_bytes;
    int64_t oldest_ns;

    /* Since the last seal. */
    uint64_t rejected_count;
    struct bytes first_rejection;
};

static struct slice new_id(struct opensearch_writer *writer)
{
    return slice_of(arena_printf(&writer->arena, "%016" PRIx64 "-%010" PRIx64, writer->run_mark,
                                 writer->id_count++));
}

static int by_document(const struct document_change *a, const struct document_change *b)
{
    int order = slice_compare(a->id, b->id);
    return order ? order : slice_compare(a->index, b->index);
}

static int by_document_and_place(const void *left, const void *right)
{
    const struct document_change *a = *(void *const *)left, *b = *(void *const *)right;
    int order = by_document(a, b);
    return order ? order : COMPARE(a, b);
}

/* Of a document's changes, the last is sent, and the one before stands by in case that is rejected.
 * If they add up, the first is sent, and the next stands by to follow it. */
static void link_changes(struct opensearch_writer *writer)
{
    struct document_change **sorted =
        ARENA_NEW(&writer->arena, struct document_change *, writer->count);
    for (size_t i = 0; i < writer->count; i++)
        sorted[i] = &writer->changes[i];
    qsort(sorted, writer->count, sizeof *sorted, by_document_and_place);
    size_t later = writer->spec->is_cumulative;
    for (size_t i = 0; i + 1 < writer->count; i++) {
        if (by_document(sorted[i], sorted[i + 1]) == 0) {
            sorted[i + 1 - later]->standby = sorted[i + later];
            sorted[i + later]->is_done = true;
        }
    }
}

/* Returns whether there was one. */
static bool call_standbys(struct opensearch_writer *writer)
{
    bool any = false;
    for (struct document_change *change = writer->changes; change < writer->changes + writer->count;
         change++) {
        if (change->was_sent && change->standby &&
            (change->rejection || writer->spec->is_cumulative)) {
            change->standby->is_done = false;
            change->standby = NULL;
            any = true;
        }
    }
    return any;
}

static bool attempt(void *context, struct error *error)
{
    struct opensearch_writer *writer = context;
    return bulk_send(&writer->bulk, writer->changes, writer->count, &writer->arena, error);
}

/* The row is a string there, so that no mapping can refuse it again. */
static struct document_change record_of(struct opensearch_writer *writer,
                                        const struct document_change *change)
{
    const char *keys[] = {"target", "id", "reason", "record"};
    struct slice values[] = {change->index, change->id, slice_of(change->rejection),
                             change->document};
    struct bytes text = {0};
    bytes_printf(&text, "{\"rejected_at\":%" PRId64, clock_wall_ms());
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        bytes_printf(&text, ",\"%s\":", keys[i]);
        json_append_string(&text, values[i]);
    }
    bytes_append_char(&text, '}');
    return (struct document_change){ACTION_CREATE, slice_of(REJECTS_INDEX), new_id(writer),
                                    arena_take(&writer->arena, &text)};
}

/* Leaves as the changes what there is to keep. */
static bool settle_rejections(struct opensearch_writer *writer, enum rejected_rows policy,
                              struct error *error)
{
    size_t kept_count = 0;
    for (size_t i = 0; i < writer->count; i++) {
        struct document_change change = writer->changes[i];
        if (change.rejection && policy == REJECTED_FAIL)
            return error_set(error,
                             "index '%s' rejects document '%s' (%s): %s; mend the query or the "
                             "mapping, or set 'sink.rejected-rows' to 'keep' or 'skip'",
                             excerpt_of(change.index).text, excerpt_of(change.id).text,
                             excerpt_of(change.document).text, change.rejection);
        if (change.rejection && !writer->rejected_count++)
            bytes_append_text(&writer->first_rejection, change.rejection);
        if (change.rejection && policy == REJECTED_KEEP)
            writer->changes[kept_count++] = record_of(writer, &change);
    }
    writer->count = kept_count;
    return true;
}

static bool send_gathered(struct opensearch_writer *writer, struct error *error)
{
    if (writer->spec->table->primary_key.count)
        link_changes(writer);
    for (enum rejected_rows policy = writer->spec->rejected_rows; writer->count;
         policy = REJECTED_FAIL) {
        bool ok;
        do
            ok = retry_until(&writer->retry, attempt, writer, error);
        while (ok && call_standbys(writer));
        if (!ok || !settle_rejections(writer, policy, error))
            return table_blame(writer->spec->table, error);
    }
    arena_reset(&writer->arena);
    writer->changes = NULL;
    writer->size_bytes = 0;
    return true;
}

static bool writer_flush(void *context, struct error *error)
{
    struct opensearch_writer *writer = context;
    return !writer->count || !writer->interval_ns ||
           clock_now_ns() - writer->oldest_ns < writer->interval_ns || send_gathered(writer, error);
}

static bool writer_write(void *context, struct slice records, struct error *error)
{
    struct opensearch_writer *writer = context;
    struct arena *arena = &writer->arena;
    for (const char *at = records.data; at < records.data + records.size;) {
        struct value index, id, document;
        const char *start = at;
        at = field_read(field_read(field_read(at, LAYOUT_BYTES, &index), LAYOUT_BYTES, &id),
                        LAYOUT_BYTES, &document);
        if (!writer->count)
            writer->oldest_ns = clock_now_ns();
        struct slice eraser = writer->spec->eraser;
        enum action action = id.null       ? ACTION_CREATE
                             : eraser.size ? (document.null ? ACTION_ERASE : ACTION_UPDATE)
                                           : (document.null ? ACTION_DELETE : ACTION_INDEX);
        *ARENA_APPEND(arena, writer->changes, writer->count) = (struct document_change){
            action, arena_copy_slice(arena, index.bytes),
            id.null ? new_id(writer) : arena_copy_slice(arena, id.bytes),
            document.null ? eraser : arena_copy_slice(arena, document.bytes)};
        writer->size_bytes += (size_t)(at - start);
        if ((writer->count >= writer->most_count || writer->size_bytes >= writer->most_bytes) &&
            !send_gathered(writer, error))
            return false;
    }
    return writer_flush(writer, error);
}

static bool writer_seal(void *context, uint64_t id UNUSED, enum seal_reason reason UNUSED,
                        struct bytes *receipt UNUSED, struct error *error)
{
    struct opensearch_writer *writer = context;
    if (writer->count && !send_gathered(writer, error))
        return false;
    if (writer->rejected_count)
        log_warning("table '%s': the server rejected %" PRIu64 " row%s, %s; the first: %s",
                    writer->spec->table->name, writer->rejected_count,
                    writer->rejected_count == 1 ? "" : "s",
                    writer->spec->rejected_rows == REJECTED_KEEP ? "kept in " REJECTS_INDEX
                                                                 : "skipped",
                    bytes_text(&writer->first_rejection));
    writer->rejected_count = writer->first_rejection.size = 0;
    return true;
}

static void writer_close(void *context)
{
    struct opensearch_writer *writer = context;
    bulk_close(&writer->bulk);
    arena_free(&writer->arena);
    bytes_free(&writer->first_rejection);
    free(writer);
}

static void *writer_open(const struct sink_start *start, struct error *error)
{
    struct opensearch_writer *writer = NEW(struct opensearch_writer, 1);
    const struct table_definition *table = (writer->spec = start->stage->node->spec)->table;
    int64_t most_count =
        options_integer(table->options, OPENSEARCH_OPTIONS, "sink.bulk-flush.max-actions");
    size_t most_bytes =
        (size_t)options_integer(table->options, OPENSEARCH_OPTIONS, "sink.bulk-flush.max-size");
    writer->most_count = most_count > 0 ? (size_t)most_count : MOST_CHANGES;
    writer->most_bytes = most_bytes ? most_bytes : MOST_BYTES;
    writer->interval_ns =
        options_integer(table->options, OPENSEARCH_OPTIONS, "sink.bulk-flush.interval");
    arc4random_buf(&writer->run_mark, sizeof writer->run_mark);
    bool ok = bulk_open(&writer->bulk, writer->spec, start->stage, error);
    writer->retry = (struct retry){
        start->stage, arena_printf(&writer->bulk.web.arena, "table '%s': its server", table->name),
        options_integer(table->options, OPENSEARCH_OPTIONS, "connection.max-retry-timeout")};
    if (!ok || !retry_until(&writer->retry, bulk_greet, &writer->bulk, error)) {
        table_blame(table, error);
        writer_close(writer);
        return NULL;
    }
    writer->retry.limit_ns = 0;
    return writer;
}

const struct sink_writer_class OPENSEARCH_WRITER = {
    .open = writer_open,
    .write = writer_write,
    .flush = writer_flush,
    .seal = writer_seal,
    .close = writer_close,
};
