#include "operators/connectors/file/waiting.h"

#include "dataplane/clock.h"
#include "dataplane/log.h"
#include "dataplane/memory.h"
#include "operators/connectors/file/partition.h"
#include "operators/text/utf8.h"

#define PATIENCE_MS 10000

struct partition {
    struct tree_node node;
    int64_t
        time_ms; /* from which the delay counts; TIME_MAX if only the input's end makes it due */
    char folder[];
};

static struct partition *partition_at(const struct tree_node *node)
{
    return node ? CONTAINER_OF(node, struct partition, node) : NULL;
}

static int by_folder(const void *folder, const struct tree_node *node)
{
    return strcmp(folder, partition_at(node)->folder);
}

static const struct partition *find(const struct waiting *waiting, const char *folder)
{
    const struct tree_node *node = tree_seek(&waiting->partitions, by_folder, folder);
    return node && by_folder(folder, node) == 0 ? partition_at(node) : NULL;
}

static bool find_time(const struct file_sink_spec *spec, const char *folder, int64_t *time_ms,
                      struct arena *scratch, struct error *error)
{
    const struct table_definition *table = spec->table;
    struct batch *batch = batch_new(scratch, (struct shape){0}, 1);
    batch_add_row(batch, ROW_INSERT, 0, 0);
    batch->columns = ARENA_NEW(scratch, struct column, table->partition_key.count);
    bool *is_used = ARENA_NEW(scratch, bool, table->partition_key.count);
    expr_mark_columns(spec->success.time, is_used);
    *time_ms = TIME_MAX;
    for (uint32_t i = 0; i < table->partition_key.count; i++) {
        struct value value = {0};
        const char *name = table->physical->fields[table->partition_key.indexes[i]].name;
        if (!partition_find(scratch, arena_printf(scratch, "%s/", folder), name, &value.bytes) ||
            (is_used[i] && text_is(value.bytes, spec->null_partition)))
            return true;
        batch->columns[batch->column_count++] = column_repeat(scratch, LAYOUT_BYTES, value, 1);
    }
    struct column time;
    struct eval eval = {scratch, &(struct error){0}};
    if (!expr_eval(spec->success.time, &eval, batch, &time) || time.nulls[0]) {
        error_set(error,
                  "the partition '%s' gives no time; set '" EXTRACTOR "timestamp-pattern', such as "
                  "'$dt $hr:00:00', or '" EXTRACTOR "timestamp-formatter'",
                  excerpt_of(slice_of(folder)).text);
        return table_blame(table, error);
    }
    struct moment moment = moment_of_value(spec->success.time->type, column_get(&time, 0));
    *time_ms = 1000 * zone_to_utc(spec->success.zone, moment.seconds) + moment.nanos / NS_PER_MS;
    return true;
}

bool waiting_add(struct waiting *waiting, const char *folder, int64_t arrived_ms,
                 struct arena *scratch, struct error *error)
{
    if (!waiting->spec->success.waits || find(waiting, folder))
        return true;
    int64_t time_ms = arrived_ms;
    if (waiting->spec->success.time && !find_time(waiting->spec, folder, &time_ms, scratch, error))
        return false;
    struct partition *partition = memory_zalloc(sizeof *partition + strlen(folder) + 1);
    partition->time_ms = time_ms;
    memcpy(partition->folder, folder, strlen(folder) + 1);
    tree_insert(&waiting->partitions, &partition->node, by_folder, folder);
    waiting->first_ms = waiting->first_ms ? waiting->first_ms : clock_wall_ms();
    return true;
}

void waiting_advance(struct waiting *waiting, int64_t watermark_ms)
{
    waiting->watermark_ms = watermark_ms;
    waiting->now_ms = clock_wall_ms();
    waiting->has_warned |= watermark_ms != TIME_MIN || !waiting->spec->success.time;
    if (waiting->has_warned || !waiting->first_ms ||
        waiting->now_ms - waiting->first_ms < PATIENCE_MS)
        return;
    log_warning("table '%s': its success files wait for a watermark, and none has come for 10 s; "
                "give every source a WATERMARK, or set 'table.exec.source.idle-timeout'",
                waiting->spec->table->name);
    waiting->has_warned = true;
}

static bool is_due(const struct waiting *waiting, const struct partition *partition)
{
    const struct success_policy *success = &waiting->spec->success;
    return waiting->watermark_ms == TIME_MAX ||
           (partition->time_ms != TIME_MAX &&
            (success->time ? waiting->watermark_ms : waiting->now_ms) >
                partition->time_ms + success->delay_ms);
}

bool waiting_is_due(const struct waiting *waiting, const char *folder)
{
    const struct partition *partition = find(waiting, folder);
    return partition && is_due(waiting, partition);
}

static void forget(struct waiting *waiting, struct partition *partition)
{
    tree_remove(&waiting->partitions, &partition->node);
    free(partition);
}

void waiting_seal(struct waiting *waiting, struct bytes *receipt)
{
    for (struct tree_node *node = tree_first(&waiting->partitions), *next; node; node = next) {
        struct partition *partition = partition_at(node);
        next = tree_next(node);
        if (!is_due(waiting, partition))
            continue;
        receipt_append(receipt,
                       &(struct staged_file){partition->folder, "", .number = PARTITION_IS_DUE});
        forget(waiting, partition);
    }
}

void waiting_free(struct waiting *waiting)
{
    for (struct partition *partition; (partition = partition_at(tree_first(&waiting->partitions)));)
        forget(waiting, partition);
}
