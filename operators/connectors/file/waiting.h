/* The partitions that have rows, and whose success file is not yet due. A restore finds them again
 * by their folders, since a savepoint holds no receipts. */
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

/* `arrived_ms` is no earlier than its first row. Fails if the folder's time cannot be read. */
bool waiting_add(struct waiting *waiting, const char *folder, int64_t arrived_ms,
                 struct arena *scratch, struct error *error);
/* Begins a seal. */
void waiting_advance(struct waiting *waiting, int64_t watermark_ms);
bool waiting_is_due(const struct waiting *waiting, const char *folder);
/* Lists those that are due, after their files, and forgets them. */
void waiting_seal(struct waiting *waiting, struct bytes *receipt);
void waiting_free(struct waiting *waiting);
