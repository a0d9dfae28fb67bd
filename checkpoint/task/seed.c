#include "checkpoint/task/task.h"
#include "dataplane/hash.h"

/* Of one step. The job's rows wait for the whole seed, so larger steps serve them better. */
#define SEED_ROWS 512
#define SEED_SLICES 32

void task_give_seed(struct task *task)
{
    struct op *head = &task_head(task)->op;
    struct held_rows rows = {0};
    bool is_done = false;
    task->seeding.is_giving = true;
    for (uint32_t i = 0; i < SEED_SLICES && rows.count < SEED_ROWS && !is_done; i++)
        is_done = held_read_slice(head, &task->seeding.cursor, &rows, SEED_ROWS);
    const char *encoded = arena_take(&task->scratch, &rows.encoded).data;
    while (rows.count) {
        struct batch *batch = held_decode(&task->scratch, head->node->outputs[PORT_MAIN], &encoded,
                                          &rows.count, 0, task->now_ns);
        /* Each takes its key's group, as its later changes do, or a rescale could reorder them. */
        routing_groups(batch, head->node->held_key, head->stage->group_count, batch->groups);
        operator_emit(head, batch);
    }
    if (!is_done)
        return;
    task->seeding = (struct seeding){0};
    atomic_fetch_sub(&task->run->seeding_count, 1);
}
