/* The partitions that have rows, and whose success file is not yet due. Each seal's receipt lists
 * them all, so they outlast a crash. */
#pragma once

#include "checkpoint/state/tree.h"
#include "operators/connectors/file/committer.h"

/* Set the first, and zero the rest. */
struct waiting {
    const struct file_sink_spec *spec;
    struct tree partitions;
    int64_t watermark_ms, now_ms; /* of the seal */
    int64_t first_ms;             /* by the clock, when this run's first partition came */
    bool has_warned;
};

/* Fails if the folder's time cannot be read. */
bool waiting_add(struct waiting *waiting, const char *folder, struct arena *scratch,
                 struct error *error);
/* For a PARTITION_WAITS of the restored receipt. */
bool waiting_resume(struct waiting *waiting, const struct staged_file *entry, struct arena *scratch,
                    struct error *error);
/* Begins a seal. */
void waiting_advance(struct waiting *waiting, int64_t watermark_ms);
bool waiting_is_due(const struct waiting *waiting, const char *folder);
/* Lists them, after their files, and forgets those that are due. */
void waiting_seal(struct waiting *waiting, struct bytes *receipt);
void waiting_free(struct waiting *waiting);
