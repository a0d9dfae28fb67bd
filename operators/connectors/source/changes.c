/* The service's side of changes.h. */
#include "operators/connectors/source/mirror.h"
#include "operators/connectors/source/service.h"

struct split *source_start_changes(struct source *source, const char *name, struct slice memo,
                                   uint64_t offset)
{
    struct split_position position = {.offset = offset, .watermark_ms = TIME_MIN};
    struct source_split *split = service_new_split(source, slice_of(name), 0, &position, 1);
    bytes_append(&split->read.memo, memo.data, memo.size);
    subtask_adopt(subtask_at(source, 0), split);
    return &split->public;
}

static char *put(char *out, struct slice bytes)
{
    return bytes.size ? mempcpy(out, bytes.data, bytes.size) : out;
}

void source_send_change(struct source *source, struct split *split,
                        const struct source_change *change)
{
    struct source_split *own = split_of(split);
    int64_t quiet_since_ns = own->service.quiet_since_ns;
    struct chunk *chunk = service_filling_chunk(source, own, CHUNK_CHANGES);
    own->service.quiet_since_ns = change->kind == CHANGE_MARK ? quiet_since_ns : 0;
    struct slice table = {(const char *)&change->table, sizeof change->table};
    struct slice old_table = {table.data, change->old_key.size ? table.size : 0};
    struct slice fault = {change->fault, change->fault ? strlen(change->fault) + 1 : 0};
    struct change_header header = {change->serial,
                                   change->time_ms,
                                   change->table,
                                   (uint32_t)(table.size + change->key.size),
                                   (uint32_t)(old_table.size + change->old_key.size),
                                   (uint32_t)change->fields.size,
                                   (uint32_t)change->lacks.size,
                                   (uint32_t)change->old_fields.size,
                                   (uint32_t)fault.size,
                                   change->kind,
                                   change->old_fields.data != NULL,
                                   change->may_clash};
    size_t size = sizeof header + header.key_size + header.old_key_size + header.fields_size +
                  header.lacks_size + header.old_fields_size + header.fault_size;
    char *out = mempcpy(bytes_reserve(&chunk->data, size), &header, sizeof header);
    prefetch_ahead(out);
    out = put(put(put(put(out, table), change->key), old_table), change->old_key);
    put(put(put(put(out, change->fields), change->lacks), change->old_fields), fault);
    chunk->data.size += size;
    chunk->message_count++;
    source->lanes[0].in_flight_bytes += size;
    if (chunk->data.size >= SOURCE_CHUNK_BYTES / 2)
        service_send_filling(source, own);
}
