/* What mirror.c, which keeps the rows of changes.h, shares with the rest of the frame. */
#pragma once

#include "operators/connectors/source/changes.h"
#include "operators/connectors/source/subtask.h"

/* Starts each change of a chunk. Its key, which starts with the table, and the rest follow. */
struct change_header {
    uint64_t serial;
    int64_t time_ms;
    uint32_t table;
    uint32_t key_size, old_key_size, fields_size, lacks_size, old_fields_size, fault_size;
    uint8_t kind;
    bool has_old_fields, may_clash;
};

/* A chunk's memory was last in another core's cache. */
static inline void prefetch_ahead(const char *change)
{
    prefetch(change + (size_t)16 * CACHE_LINE_BYTES);
    prefetch(change + (size_t)17 * CACHE_LINE_BYTES);
}

void mirror_open(struct op *op, struct source_subtask *subtask);
void mirror_restored(struct source_subtask *subtask);
void mirror_close(struct source_subtask *subtask);
/* Takes changes from the subtask's chunk, moves the split's position, and returns the extras of the
 * rows that they make, or NULL if the job has failed. */
struct batch *mirror_apply(struct op *op, struct source_subtask *subtask, uint32_t wanted_rows);
