/* Gives an upsert sink that an edit has put behind kept state the rows which that state holds.
 *
 * 1. The holder first works off its restored rows in flight, unheard by the sink. Then it emits
 * what it holds, in slices, unheard by its other consumers. Only then does it take more input.
 * 2. No checkpoint is triggered meanwhile. So one that knows of the sink covers all its seed, and
 *    after a crash before that, the sink is new again and has committed nothing.
 */
#pragma once

#include "checkpoint/task/held.h"

struct seeding {
    const bool *takers; /* by node; NULL unless the task's head has a seed left to give */
    bool is_giving;
    struct held_cursor cursor;
};

struct task;

/* In place of the head's own work, once its restored rows are done. */
void task_give_seed(struct task *task);
