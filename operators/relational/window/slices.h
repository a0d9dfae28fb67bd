/* The state of a window aggregate. Private to sliced.c, which fills the slices, and series.c.
 *
 * 1. A slice is a stretch of time in which no window starts or ends. It owns the accumulators of
 *    one key's rows in that stretch, so a row costs the same however many windows hold it.
 * 2. Under TUMBLE, and where rows bring their window, a slice is a window and has a timer.
 * 3. Under HOP and CUMULATE, a key's slices form a series: a collection of them, and one timer for
 * the next window to close. Closing it merges its slices.
 *
 *     slice's key    | end | start, if the rows bring it | the key's fields |
 *     series' key    | the key's fields |
 */
#pragma once

#include "operators/relational/aggregate/accumulators.h"
#include "operators/relational/window/times.h"

/* Keys whose state is drawn into the cache in one go, so that the misses overlap. */
#define FETCHED_TOGETHER 32

struct slicer {
    struct accumulators set; /* its owners are the slices */
    struct op *op;
    const struct window *window;
    struct table *series;            /* NULL if each slice is a window */
    const struct collection *slices; /* of a series */
    struct timers *timers;
    int64_t slice_ms;
};

/* Reads a time off the front of a slice's key. */
static inline int64_t slice_key_take_ms(struct slice *key)
{
    struct value time;
    const char *rest = field_read(key->data, LAYOUT_WORD, &time);
    *key = (struct slice){rest, key->size - (size_t)(rest - key->data)};
    return time.i64;
}

/* Emits a window's row, unless all its rows were retracted. Takes the work off `budget`. */
void slicer_emit(struct slicer *slicer, struct output *out, const struct entry *owner,
                 struct slice key, int64_t start_ms, int64_t end_ms, int64_t *budget);

void series_open(struct slicer *slicer);
/* Settles a merge that was under way when the aggregates were edited. The context is the slicer. */
void series_follow_edit(void *context, struct entry *series);

/* Takes in new slices, each of which has a window that is still open. */
void series_add_slices(struct slicer *slicer, struct entry *const *slices, uint32_t count);
void series_prefetch_closing(struct slicer *slicer, struct entry *const *series, uint32_t count);
/* Closes the window of a series that is due, or gets as far as `budget` allows. */
void series_fire(struct slicer *slicer, struct entry *series, struct output *out, int64_t *budget);
