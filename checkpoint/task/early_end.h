/* A node that will never emit again, such as a LIMIT that is reached, is spent. So is every node
 * whose rows go only to spent ones.
 *
 * 1. A spent operator is not called again on a worker, but for `checkpointing`. Its task finishes,
 *    drops its input, and still takes its part in checkpoints.
 * 2. This is no state. A task snapshots before its consumers, so a checkpoint that lacks a dropped
 *    row has the entries by which the node ended, and `restored` ends it again.
 * 3. Consumers are spent before their producers. So the end of a spent task's output closes no
 *    window, and is in no saved watermark but those after the node that ended.
 */
#pragma once

#include "checkpoint/task/graph.h"

/* `is_spent` is by node. Adds the nodes that feed only those that it has. Dead letters keep no node
 * going. */
void graph_spread_spent(struct arena *scratch, const struct graph *graph, bool *is_spent);
