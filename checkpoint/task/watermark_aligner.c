#include "checkpoint/task/watermark_aligner.h"

#include "checkpoint/task/run.h"
#include "dataplane/memory.h"

struct watermark_aligner {
    _Alignas(CACHE_LINE_BYTES) _Atomic int64_t watermark_ms;
    struct aligner_spec spec;
    const struct stage *stage;
    struct watermark_aligner *next;   /* in the run */
    struct watermark_aligner *fellow; /* in a ring of the group */
};

struct watermark_aligner *aligner_join(struct stage *stage, struct aligner_spec spec)
{
    if (!spec.group)
        return NULL;
    struct run *run = CONTAINER_OF(stage, struct stage_run, stage)->run;
    struct watermark_aligner *aligner = NEW(struct watermark_aligner, 1), *member = run->aligners;
    *aligner = (struct watermark_aligner){TIME_MIN, spec, stage, run->aligners, aligner};
    while (member && strcmp(member->spec.group, spec.group) != 0)
        member = member->next;
    if (member) {
        aligner->fellow = member->fellow;
        member->fellow = aligner;
    }
    return run->aligners = aligner;
}

void aligners_free(struct watermark_aligner *first)
{
    for (struct watermark_aligner *next; first; first = next) {
        next = first->next;
        free(first);
    }
}

void aligner_report(struct watermark_aligner *aligner, int64_t watermark_ms)
{
    if (aligner &&
        atomic_load_explicit(&aligner->watermark_ms, memory_order_relaxed) != watermark_ms)
        atomic_store_explicit(&aligner->watermark_ms, watermark_ms, memory_order_relaxed);
}

bool aligner_is_ahead(const struct watermark_aligner *aligner, int64_t watermark_ms)
{
    int64_t least_ms;
    if (!aligner || __builtin_sub_overflow(watermark_ms, aligner->spec.limit_ms, &least_ms))
        return false;
    const struct watermark_aligner *member = aligner;
    do {
        if (atomic_load_explicit(&member->watermark_ms, memory_order_relaxed) < least_ms &&
            !stage_is_spent(member->stage))
            return true;
    } while ((member = member->fellow) != aligner);
    return false;
}
