/* The filesystem sink's staging thread: it appends rows to one hidden file in each partition, rolls
 * those files, and makes them durable at each seal. committer.c publishes them. */
#include <inttypes.h>

#include "checkpoint/state/tree.h"
#include "dataplane/clock.h"
#include "dataplane/log.h"
#include "dataplane/memory.h"
#include "operators/connectors/file/claims.h"
#include "operators/connectors/file/listing.h"
#include "operators/connectors/file/overwrite.h"
#include "operators/connectors/file/waiting.h"

#define WRITE_BYTES ((size_t)128 * 1024)
/* With many partitions, these bound the memory and the descriptors that they take. */
#define ALL_BUFFERS_BYTES ((size_t)32 << 20)
#define ALL_HELD_BYTES ((size_t)256 << 20)
#define OPEN_FILE_LIMIT 64
/* A manifest stores the open files' endings. These bound the rows in those, and their whole size.
 */
#define SEALED_HELD_BYTES ((size_t)4 << 20)
#define ALL_ENDINGS_BYTES ((size_t)16 << 20)

struct part {
    struct tree_node node; /* by folder, while it takes rows */
    struct link link;      /* among all that are not yet sealed as finished, oldest first */
    char *folder, *name, *folder_path, *path;
    struct disk_file *file; /* NULL between writes, past the limit */
    struct bytes buffer;
    void *packing;       /* the packer's, until it is finished */
    size_t held_bytes;   /* by that */
    struct bytes ending; /* empty once it is out of date */
    uint64_t written_bytes, synced_bytes;
    int64_t started_ns, latest_ns;
    bool exists, is_sealed, is_finished;
};

struct file_writer {
    struct committer committer;
    const struct file_sink_spec *spec;
    const struct container_writer *packer; /* or NULL */
    struct waiting waiting;
    const struct stage *stage;
    struct disk *disk;
    struct tree active;
    struct link parts;
    uint64_t run_id, part_count, next_number;
    size_t buffered_bytes, held_bytes;
    uint32_t open_count, packing_count;
    struct arena scratch;
};

static int folder_order(const void *key, const struct tree_node *node)
{
    return slice_compare(*(const struct slice *)key,
                         slice_of(CONTAINER_OF(node, struct part, node)->folder));
}

static struct part *part_new(struct file_writer *writer, const char *folder, const char *name)
{
    struct part *part = NEW(struct part, 1);
    part->folder = memory_strdup(folder);
    part->name = memory_strdup(name);
    part->folder_path = memory_strdup(path_join(&writer->scratch, writer->spec->path, folder));
    part->path = memory_strdup(path_join(&writer->scratch, part->folder_path, name));
    list_insert_before(&writer->parts, &part->link);
    return part;
}

static void close_file(struct file_writer *writer, struct part *part)
{
    if (!part->file)
        return;
    writer->disk->close(part->file);
    part->file = NULL;
    writer->open_count--;
}

static void part_free(struct file_writer *writer, struct part *part)
{
    close_file(writer, part);
    if (part->packing)
        writer->packer->close(part->packing);
    list_remove(&part->link);
    bytes_free(&part->ending);
    bytes_free(&part->buffer);
    free(part->folder);
    free(part->name);
    free(part->folder_path);
    free(part->path);
    free(part);
}

static bool open_file(struct file_writer *writer, struct part *part, struct error *error)
{
    struct disk *disk = writer->disk;
    if (part->file)
        return true;
    if (!part->exists && part->folder[0] && !disk->make_folder(disk, part->folder_path, error))
        return false;
    part->file = disk->open(disk, part->path, part->exists ? DISK_UPDATE : DISK_CREATE, error);
    part->exists |= part->file != NULL;
    writer->open_count += part->file != NULL;
    return part->file != NULL;
}

static bool write_out(struct file_writer *writer, struct part *part, struct slice data,
                      struct error *error)
{
    if (data.size == 0)
        return true;
    if (!open_file(writer, part, error) ||
        !writer->disk->write(part->file, data.data, data.size, part->written_bytes, error))
        return false;
    part->written_bytes += data.size;
    if (writer->open_count > OPEN_FILE_LIMIT)
        close_file(writer, part);
    return true;
}

static bool drain(struct file_writer *writer, struct part *part, struct error *error)
{
    bool ok = write_out(writer, part, bytes_slice(&part->buffer), error);
    writer->buffered_bytes -= part->buffer.size;
    bytes_free(&part->buffer);
    return ok;
}

static void add_to_buffer(struct file_writer *writer, struct part *part, struct slice data)
{
    bytes_append(&part->buffer, data.data, data.size);
    writer->buffered_bytes += data.size;
}

/* Gives the packer some pieces. Without any, it writes what it holds. */
static void pack(struct file_writer *writer, struct part *part, struct slice pieces)
{
    size_t size_before = part->buffer.size, held_bytes = 0;
    if (pieces.size)
        held_bytes = writer->packer->write(part->packing, pieces, &part->buffer);
    else
        writer->packer->flush(part->packing, &part->buffer);
    writer->buffered_bytes += part->buffer.size - size_before;
    writer->held_bytes += held_bytes - part->held_bytes;
    part->held_bytes = held_bytes;
    bytes_free(&part->ending);
}

static void hold_at_most(struct file_writer *writer, size_t most_bytes)
{
    if (writer->held_bytes <= most_bytes)
        return;
    LIST_EACH(link, &writer->parts) {
        struct part *part = CONTAINER_OF(link, struct part, link);
        if (part->packing && part->held_bytes > most_bytes / writer->packing_count)
            pack(writer, part, (struct slice){0});
    }
}

static struct slice ending_of(const struct file_writer *writer, struct part *part)
{
    if (part->packing && writer->packer->ending && !part->ending.size)
        writer->packer->ending(part->packing, &part->ending);
    return bytes_slice(&part->ending);
}

static void finish(struct file_writer *writer, struct part *part)
{
    if (!part->is_finished)
        tree_remove(&writer->active, &part->node);
    part->is_finished = true;
    if (!part->packing)
        return;
    pack(writer, part, (struct slice){0});
    add_to_buffer(writer, part, ending_of(writer, part));
    bytes_free(&part->ending);
    writer->packer->close(part->packing);
    part->packing = NULL;
    writer->packing_count--;
}

static struct part *active_part(struct file_writer *writer, struct slice folder, int64_t now_ns,
                                struct error *error)
{
    static const char *const SUFFIXES[] = {
        "", [COMPRESSION_ZSTD] = ".zst", [COMPRESSION_GZIP] = ".gz"};
    struct tree_node *node = tree_seek(&writer->active, folder_order, &folder);
    if (node && folder_order(&folder, node) == 0)
        return CONTAINER_OF(node, struct part, node);
    struct arena *scratch = &writer->scratch;
    const char *name =
        arena_printf(scratch, "%s%" PRIu64 "-%" PRIu64 "%s" STAGED_SUFFIX,
                     committer_staged_prefix(&writer->committer, scratch), writer->run_id,
                     writer->part_count++, SUFFIXES[writer->spec->compression]);
    struct part *part = part_new(writer, arena_copy_slice(scratch, folder).data, name);
    part->started_ns = now_ns;
    tree_insert(&writer->active, &part->node, folder_order, &folder);
    if (writer->packer) {
        part->packing = writer->packer->open(writer->spec->packer_plan, &part->buffer);
        writer->buffered_bytes += part->buffer.size;
        writer->packing_count++;
    } else {
        add_to_buffer(writer, part, writer->spec->encoder.preamble);
    }
    return waiting_add(&writer->waiting, part->folder, clock_wall_ms(), scratch, error) ? part
                                                                                        : NULL;
}

static bool append(struct file_writer *writer, struct slice folder, struct slice rows,
                   int64_t now_ns, struct error *error)
{
    if (rows.size == 0)
        return true;
    struct part *part = active_part(writer, folder, now_ns, error);
    if (!part)
        return false;
    part->latest_ns = now_ns;
    if (writer->packer) {
        pack(writer, part, rows);
        rows.size = 0;
        if (part->held_bytes >= writer->spec->rolling.size_bytes)
            pack(writer, part, rows);
    }
    if (part->written_bytes + part->buffer.size + rows.size >= writer->spec->rolling.size_bytes)
        finish(writer, part);
    if (rows.size >= WRITE_BYTES / 4)
        return drain(writer, part, error) && write_out(writer, part, rows, error);
    add_to_buffer(writer, part, rows);
    return part->buffer.size < WRITE_BYTES || drain(writer, part, error);
}

static bool writer_write(void *context, struct slice records, struct error *error)
{
    struct file_writer *writer = context;
    int64_t now_ns = clock_now_ns();
    arena_reset(&writer->scratch);
    for (size_t at = 0; at < records.size;) {
        struct partition_frame frame = {0, records.size};
        if (writer->spec->table->partition_key.count) {
            memcpy(&frame, records.data + at, sizeof frame);
            at += sizeof frame;
        }
        struct slice folder = {records.data + at, frame.folder_bytes};
        struct slice rows = {folder.data + folder.size, frame.rows_bytes};
        if (!append(writer, folder, rows, now_ns, error))
            return false;
        at += folder.size + rows.size;
    }
    hold_at_most(writer, ALL_HELD_BYTES);
    if (writer->buffered_bytes < ALL_BUFFERS_BYTES)
        return true;
    LIST_EACH(link, &writer->parts) {
        if (!drain(writer, CONTAINER_OF(link, struct part, link), error))
            return false;
    }
    return true;
}

static bool make_durable(struct file_writer *writer, struct part *part, struct error *error)
{
    struct disk *disk = writer->disk;
    if (!drain(writer, part, error))
        return false;
    /* An overwrite's files take the place of others, so they are synced in any job. */
    if ((!writer->committer.is_durable && !writer->spec->overwrite) ||
        (part->is_sealed && part->synced_bytes == part->written_bytes))
        return true;
    if (!open_file(writer, part, error) || !disk->sync(part->file, error))
        return false;
    part->synced_bytes = part->written_bytes;
    if (writer->open_count > OPEN_FILE_LIMIT)
        close_file(writer, part);
    return part->is_sealed || disk->sync_folder(disk, part->folder_path, error);
}

static void writer_pass_watermark(void *context, int64_t watermark_ms)
{
    waiting_advance(&((struct file_writer *)context)->waiting, watermark_ms);
}

static bool writer_seal(void *context, uint64_t id UNUSED, enum seal_reason reason,
                        struct bytes *receipt, struct error *error)
{
    struct file_writer *writer = context;
    const struct rolling_policy *rolling = &writer->spec->rolling;
    int64_t now_ns = clock_now_ns();
    hold_at_most(writer, writer->packer && writer->packer->ending ? SEALED_HELD_BYTES : 0);
    for (struct link *link = writer->parts.next, *next; link != &writer->parts; link = next) {
        struct part *part = CONTAINER_OF(link, struct part, link);
        next = link->next;
        arena_reset(&writer->scratch);
        if (reason == SEAL_EVERYTHING || !rolling->is_set ||
            now_ns - part->started_ns >= rolling->age_ns ||
            now_ns - part->latest_ns >= rolling->quiet_ns ||
            waiting_is_due(&writer->waiting, part->folder) ||
            receipt->size + ending_of(writer, part).size > ALL_ENDINGS_BYTES)
            finish(writer, part);
        if (!make_durable(writer, part, error))
            return false;
        part->is_sealed = true;
        uint64_t number = part->is_finished ? writer->next_number++ : PART_STAYS_OPEN;
        receipt_append(receipt, &(struct staged_file){part->folder, part->name, part->written_bytes,
                                                      number, ending_of(writer, part)});
        if (part->is_finished)
            part_free(writer, part);
    }
    waiting_seal(&writer->waiting, receipt);
    return true;
}

static bool writer_commit(void *context, struct receipt receipt, struct error *error)
{
    return committer_commit(&((struct file_writer *)context)->committer, receipt, error);
}

static bool writer_finish(void *context, struct error *error)
{
    const struct file_writer *writer = context;
    bool is_partial = writer->spec->overwrite && stage_is_draining(writer->stage);
    if (is_partial)
        log_warning("the job was drained, so INSERT OVERWRITE leaves %s as it was",
                    writer->spec->path);
    if (writer->spec->overwrite &&
        !(is_partial ? overwrite_discard : overwrite_replace)(&writer->committer, error))
        return false;
    return claims_leave(writer->disk, writer->spec->path, writer->committer.claim, error);
}

static void writer_close(void *context)
{
    struct file_writer *writer = context;
    while (!list_is_empty(&writer->parts)) {
        struct part *part = CONTAINER_OF(writer->parts.next, struct part, link);
        close_file(writer, part);
        if (part->exists && !(part->is_sealed && writer->committer.is_durable))
            writer->disk->remove(writer->disk, part->path, &(struct error){0});
        part_free(writer, part);
    }
    if (writer->spec->overwrite && !writer->committer.is_durable && writer->next_number)
        overwrite_discard(&writer->committer, &(struct error){0});
    waiting_free(&writer->waiting);
    committer_close(&writer->committer);
    arena_free(&writer->scratch);
    free(writer);
}

/* A file that a checkpoint left open is cut back to what it had then, and finished. */
static bool resume(struct file_writer *writer, const struct staged_file *file, struct error *error)
{
    struct part *part = part_new(writer, file->folder, file->name);
    part->exists = part->is_sealed = part->is_finished = true;
    part->written_bytes = file->size_bytes;
    add_to_buffer(writer, part, file->ending);
    struct disk_status status;
    if (!writer->disk->status(writer->disk, part->path, &status, error))
        return false;
    if (status.kind != DISK_FILE || status.size_bytes < file->size_bytes)
        return error_set(error,
                         "%s holds output that the checkpoint relies on, but is missing or "
                         "shortened; put it back, or start over with --fresh",
                         part->path);
    bool ok = open_file(writer, part, error) &&
              writer->disk->truncate(part->file, file->size_bytes, error);
    close_file(writer, part);
    return ok;
}

static void *writer_open(const struct sink_start *start, struct error *error)
{
    struct file_writer *writer = NEW(struct file_writer, 1);
    writer->spec = start->stage->node->spec;
    writer->packer = writer->spec->packer;
    writer->waiting.spec = writer->spec;
    writer->stage = start->stage;
    writer->disk = start->stage->disk;
    writer->run_id = start->next_id;
    list_init(&writer->parts);
    struct leftovers left;
    bool ok = committer_open(&writer->committer, start, &writer->scratch, &left, error);
    writer->next_number = left.next_number;
    for (size_t i = 0; ok && i < left.unmarked_count; i++) {
        struct disk_status folder;
        ok = writer->disk->status(writer->disk,
                                  path_join(&writer->scratch, writer->spec->path, left.unmarked[i]),
                                  &folder, error) &&
             waiting_add(&writer->waiting, left.unmarked[i], folder.modified_ms, &writer->scratch,
                         error);
    }
    for (size_t i = 0; ok && i < left.open.count; i++)
        ok = resume(writer, &left.open.files[i], error);
    if (ok)
        return writer;
    writer_close(writer);
    return NULL;
}

const struct sink_writer_class FILE_WRITER = {
    .open = writer_open,
    .write = writer_write,
    .pass_watermark = writer_pass_watermark,
    .seal = writer_seal,
    .commit = writer_commit,
    .finish = writer_finish,
    .close = writer_close,
};
