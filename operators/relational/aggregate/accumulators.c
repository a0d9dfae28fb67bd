#include "operators/relational/aggregate/slots.h"

/* Runs `function(kind, ...)` with the kind as a constant, where its steps are inline. */
#define FOR_INLINE_KIND(kind, function, ...)                                                       \
    switch (kind) {                                                                                \
    case SLOT_COUNT:                                                                               \
        function(SLOT_COUNT, __VA_ARGS__);                                                         \
        break;                                                                                     \
    case SLOT_INTEGER_SUM:                                                                         \
        function(SLOT_INTEGER_SUM, __VA_ARGS__);                                                   \
        break;                                                                                     \
    case SLOT_WIDENED_SUM:                                                                         \
        function(SLOT_WIDENED_SUM, __VA_ARGS__);                                                   \
        break;                                                                                     \
    case SLOT_EXACT_SUM:                                                                           \
        function(SLOT_EXACT_SUM, __VA_ARGS__);                                                     \
        break;                                                                                     \
    case SLOT_FLOATING_SUM:                                                                        \
        function(SLOT_FLOATING_SUM, __VA_ARGS__);                                                  \
        break;                                                                                     \
    case SLOT_DECIMAL_SUM:                                                                         \
        function(SLOT_DECIMAL_SUM, __VA_ARGS__);                                                   \
        break;                                                                                     \
    default:                                                                                       \
        function(SLOT_INTEGER_EXTREME, __VA_ARGS__);                                               \
    }

struct changes changes_new(struct arena *arena, const struct batch *batch)
{
    return (struct changes){
        .batch = batch,
        .rows = arena_alloc(arena, batch->rows * sizeof(uint16_t)),
        .owners = arena_alloc(arena, batch->rows * sizeof(struct entry *)),
        .actions = arena_alloc(arena, batch->rows),
    };
}

static bool is_plain(const struct accumulator *self)
{
    return self->kind != SLOT_OTHER && !self->distinct;
}

static bool takes_row(const struct accumulator *self, const struct batch *batch, uint32_t row)
{
    const struct aggregate_call *call = self->call;
    if (call->filter != NO_COLUMN) {
        const struct column *filter = &batch->columns[call->filter];
        if (filter->nulls[row] || !filter->i64[row])
            return false;
    }
    if (self->function->keeps_nulls)
        return true;
    for (uint32_t i = 0; i < call->arg_count; i++) {
        if (batch->columns[call->args[i]].nulls[row])
            return false;
    }
    return true;
}

/* A flag for each row of the batch that the call passes over. */
static const uint8_t *find_skipped(struct arena *scratch, const struct accumulator *self,
                                   const struct batch *batch)
{
    static const uint8_t NONE[BATCH_ROWS];
    const struct aggregate_call *call = self->call;
    if (call->filter == NO_COLUMN && call->arg_count <= 1 && !self->function->keeps_nulls)
        return call->arg_count ? batch->columns[call->args[0]].nulls : NONE;
    uint8_t *skipped = arena_alloc(scratch, batch->rows);
    const size_t rows = batch->rows;
    memset(skipped, 0, rows);
    if (call->filter != NO_COLUMN) {
        const struct column filter = batch->columns[call->filter];
        for (size_t row = 0; row < rows; row++)
            skipped[row] = filter.nulls[row] | !(uint8_t)filter.i64[row];
    }
    for (uint32_t i = 0; i < call->arg_count && !self->function->keeps_nulls; i++) {
        const uint8_t *nulls = batch->columns[call->args[i]].nulls;
        for (size_t row = 0; row < rows; row++)
            skipped[row] |= nulls[row];
    }
    return skipped;
}

/* The changes that concern a call. Listed without a branch, since a FILTER is hard to predict. */
struct picks {
    uint32_t count;
    uint32_t *places; /* in the list of changes */
};

static struct picks pick_changes(struct arena *scratch, const struct changes *changes,
                                 const uint8_t *skipped)
{
    struct picks picks = {0, arena_alloc(scratch, changes->count * sizeof(uint32_t))};
    const uint16_t *rows = changes->rows;
    const uint8_t *actions = changes->actions;
    for (uint32_t i = 0, count = changes->count; i < count; i++) {
        picks.places[picks.count] = i;
        picks.count += !skipped[rows[i]] | (actions[i] == ACTION_CLEAR);
    }
    return picks;
}

static void clear(struct accumulators *set, const struct accumulator *self, struct entry *owner)
{
    if (self->distinct)
        collection_drop(self->seen.collection, owner);
    /* LAG looks back past the frame. */
    if (slot_has_elements(self) && self->fold != FOLD_LAG)
        collection_drop(self->elements.collection, owner);
    if (self->carry_offset)
        overflow_carry(set, self, owner, -slot_carry(self, owner));
    if (slot_has_tally(self)) {
        memset(slot_of(self, owner), 0, self->size);
        slot_add_to_tally(self, owner, -slot_tally(self, owner));
    }
}

static ALWAYS_INLINE void trace_result(struct accumulators *set, const struct accumulator *self,
                                       enum slot_kind kind, const struct entry *owner,
                                       const struct column *trace, uint32_t slot)
{
    struct value result = slot_result(set, self, kind, owner);
    trace->nulls[slot] = result.null;
    if (kind == SLOT_DECIMAL_SUM || kind == SLOT_WIDENED_SUM)
        trace->i128[slot] = result.i128;
    else
        trace->i64[slot] = result.i64;
}

/* Works on copies of the descriptions, since a write to a flag could alias the originals. */
static ALWAYS_INLINE void apply_copy(enum slot_kind kind, struct accumulators *set,
                                     const struct accumulator self, const struct changes *list,
                                     const struct column *trace_column)
{
    const struct accumulator *original = &set->each[self.index];
    const struct changes changes = *list;
    const struct column trace = trace_column ? *trace_column : (struct column){0};
    const uint8_t *skipped = find_skipped(set->views.op->scratch, original, changes.batch);
    const void *data = kind == SLOT_COUNT ? NULL : changes.batch->columns[self.call->args[0]].data;
    struct picks picks = {changes.count};
    if (!trace_column && self.call->filter != NO_COLUMN)
        picks = pick_changes(set->views.op->scratch, list, skipped);
    for (uint32_t pick = 0; pick < picks.count; pick++) {
        uint32_t i = picks.places ? picks.places[pick] : pick;
        struct entry *owner = changes.owners[i];
        uint32_t row = changes.rows[i];
        uint8_t action = changes.actions[i];
        if (trace_column)
            trace_result(set, &self, kind, owner, &trace, 2 * i);
        struct value value = {0};
        if (kind == SLOT_DECIMAL_SUM)
            value.i128 = ((const int128 *)data)[row];
        else if (kind != SLOT_COUNT)
            memcpy(&value.i64, (const int64_t *)data + row, sizeof value.i64);
        if (LIKELY(action == ACTION_ADD && !skipped[row]))
            slot_change(set, &self, kind, owner, value, 1);
        else if (action == ACTION_CLEAR)
            clear(set, original, owner);
        else if (!skipped[row])
            slot_change(set, &self, kind, owner, value, -1);
        if (trace_column)
            trace_result(set, &self, kind, owner, &trace, 2 * i + 1);
    }
}

/* The two commonest calls get loops in which the compiler knows their tally and their carry. */
static ALWAYS_INLINE void apply_plain(enum slot_kind kind, struct accumulators *set,
                                      const struct accumulator *original,
                                      const struct changes *changes, const struct column *trace)
{
    struct accumulator self = *original;
    self.counted |= kind == SLOT_COUNT;
    if (kind == SLOT_INTEGER_SUM && self.fold == FOLD_SUM && !self.counted && !self.carry_offset) {
        self.fold = FOLD_SUM;
        self.counted = false;
        self.carry_offset = 0;
        apply_copy(kind, set, self, changes, trace);
        return;
    }
    apply_copy(kind, set, self, changes, trace);
}

/* The arguments that a call keeps. Literals are left out. */
static struct slice encode_payload(struct arena *scratch, const struct accumulator *self,
                                   const struct batch *batch, uint32_t row)
{
    const struct aggregate_call *call = self->call;
    size_t bound = 0;
    for (uint32_t i = 0; i < call->arg_count; i++) {
        const struct column *column = &batch->columns[call->args[i]];
        bound += field_bound(column->layout, column_get(column, row));
    }
    char *start = arena_alloc(scratch, bound), *end = start;
    for (uint32_t i = 0; i < call->arg_count; i++) {
        const struct column *column = &batch->columns[call->args[i]];
        if (i != 1 || self->fold == FOLD_COUNT || self->fold == FOLD_JSON_OBJECT)
            end = field_write(end, column->layout, column_get(column, row));
    }
    return (struct slice){start, (size_t)(end - start)};
}

static struct entry *shared_element(struct accumulators *set, const struct accumulator *self,
                                    struct entry *owner, struct slice payload)
{
    struct entry *element;
    view_obtain(&set->views, &self->seen_by->seen, &owner, &payload, 1, &element);
    return element;
}

/* Returns whether the element is new to the call. */
static bool claim_element(struct accumulators *set, const struct accumulator *self,
                          struct entry *element)
{
    if (element_header(element)->copies & self->seen_bit)
        return false;
    ((struct element *)table_touch(set->views.elements, element))->copies |= self->seen_bit;
    return true;
}

/* For a payload that DISTINCT, if any, has let through. */
static void fold_payload(struct accumulators *set, const struct accumulator *self,
                         struct entry *owner, struct slice payload, struct element change)
{
    if (self->holding == HELD_AS_ELEMENTS) {
        if (change.copies < 0)
            elements_retract(set, self, owner, payload);
        else
            elements_add(set, self, owner, payload, change);
        return;
    }
    struct value value = {0};
    if (self->kind != SLOT_COUNT)
        field_read(payload.data, self->layout, &value);
    if (self->holding == HELD_AS_VALUE)
        held_offer(set, self, owner, value, change.sequence);
    else if (self->holding == HELD_AS_EXACT_SUMS)
        variance_change(set, self, owner, value, change.copies);
    slot_change(set, self, self->kind, owner, value, change.copies);
}

/* Takes the copies of a payload in, or one of them out. */
static void change_payload(struct accumulators *set, const struct accumulator *self,
                           struct entry *owner, struct slice payload, struct element change)
{
    if (self->distinct) {
        if (self->seen_by ? !claim_element(set, self, shared_element(set, self, owner, payload))
                          : !elements_count(set, &self->seen, owner, payload, change))
            return;
        change.copies = change.copies < 0 ? -1 : 1;
    }
    fold_payload(set, self, owner, payload, change);
}

/* No data if the call passes the row over. */
static struct slice payload_of_row(struct accumulators *set, const struct accumulator *self,
                                   const struct batch *batch, uint32_t row)
{
    if (fold_is_ranking(self->fold) || !takes_row(self, batch, row))
        return (struct slice){0};
    return encode_payload(set->views.op->scratch, self, batch, row);
}

static void act(struct accumulators *set, const struct accumulator *self, struct entry *owner,
                struct slice payload, enum action action)
{
    if (action == ACTION_CLEAR)
        clear(set, self, owner);
    else if (payload.data)
        change_payload(set, self, owner, payload,
                       (struct element){.copies = action == ACTION_ADD ? 1 : -1});
}

static void apply_payloads(struct accumulators *set, uint32_t call, const struct changes *changes,
                           struct column *trace)
{
    const struct accumulator *self = &set->each[call];
    struct slice *payloads = arena_alloc(set->views.op->scratch, changes->count * sizeof *payloads);
    for (uint32_t i = 0; i < changes->count; i++)
        payloads[i] = payload_of_row(set, self, changes->batch, changes->rows[i]);
    if (self->distinct)
        view_prefetch(&set->views, &self->seen, changes->owners, payloads, changes->count);
    else if (self->holding == HELD_AS_ELEMENTS && !self->elements.is_list)
        view_prefetch(&set->views, &self->elements, changes->owners, payloads, changes->count);
    for (uint32_t i = 0; i < changes->count; i++) {
        struct entry *owner = changes->owners[i];
        if (trace)
            column_set(trace, 2 * i, accumulators_result(set, owner, call));
        act(set, self, owner, payloads[i], changes->actions[i]);
        if (trace)
            column_set(trace, 2 * i + 1, accumulators_result(set, owner, call));
    }
}

/* What the calls that share a set have found out about a batch. */
struct shared_batch {
    const struct slice *payloads; /* by row; NULL until the first of them needs it */
    struct entry **elements;      /* by change, as far as known */
};

/* Finds or makes the elements of those picks that no earlier call has needed. */
static void obtain_shared(struct accumulators *set, const struct accumulator *self,
                          const struct changes *changes, struct picks picks,
                          struct shared_batch *shared)
{
    struct arena *scratch = set->views.op->scratch;
    if (!shared->payloads) {
        shared->payloads =
            rows_encode(scratch, changes->batch, (struct column_list){1, self->call->args});
        shared->elements = ARENA_NEW(scratch, struct entry *, changes->count);
    }
    struct slice *unknown = NULL;
    for (uint32_t pick = 0; pick < picks.count; pick++) {
        uint32_t i = picks.places[pick];
        if (shared->elements[i])
            continue;
        if (!unknown)
            unknown = ARENA_NEW(scratch, struct slice, changes->count);
        unknown[i] = shared->payloads[changes->rows[i]];
    }
    if (unknown)
        view_obtain(&set->views, &self->seen_by->seen, changes->owners, unknown, changes->count,
                    shared->elements);
}

static void apply_shared(struct accumulators *set, uint32_t call, const struct changes *changes,
                         struct column *trace, struct shared_batch *shared)
{
    const struct accumulator *self = &set->each[call];
    struct arena *scratch = set->views.op->scratch;
    const uint8_t *skipped = find_skipped(scratch, self, changes->batch);
    struct picks picks = pick_changes(scratch, changes, skipped);
    obtain_shared(set, self, changes, picks, shared);
    for (uint32_t step = 0; step < (trace ? changes->count : picks.count); step++) {
        uint32_t i = trace ? step : picks.places[step], row = changes->rows[i];
        struct entry *owner = changes->owners[i];
        if (trace)
            column_set(trace, 2 * i, accumulators_result(set, owner, call));
        if (!skipped[row] && claim_element(set, self, shared->elements[i]))
            fold_payload(set, self, owner, shared->payloads[row], (struct element){.copies = 1});
        if (trace)
            column_set(trace, 2 * i + 1, accumulators_result(set, owner, call));
    }
}

void accumulators_apply(struct accumulators *set, const struct changes *changes,
                        struct column *trace)
{
    struct shared_batch *shared = NULL;
    for (uint32_t call = 0; call < set->count; call++) {
        const struct accumulator *self = &set->each[call];
        struct column *column = trace ? &trace[call] : NULL;
        if (is_plain(self)) {
            FOR_INLINE_KIND(self->kind, apply_plain, set, self, changes, column)
        } else if (self->seen_by) {
            if (!shared)
                shared = ARENA_NEW(set->views.op->scratch, struct shared_batch, set->count);
            apply_shared(set, call, changes, column, &shared[self->seen_by - set->each]);
        } else {
            apply_payloads(set, call, changes, column);
        }
    }
}

void slot_apply_row(struct accumulators *set, const struct accumulator *self, struct entry *owner,
                    const struct batch *batch, uint32_t row, enum action action)
{
    struct slice payload =
        action == ACTION_CLEAR ? (struct slice){0} : payload_of_row(set, self, batch, row);
    act(set, self, owner, payload, action);
}

void accumulators_apply_row(struct accumulators *set, struct entry *owner,
                            const struct batch *batch, uint32_t row, uint8_t kind)
{
    enum action action = accumulators_admit(set, owner, kind);
    for (uint32_t call = 0; call < set->count && action != ACTION_NONE; call++) {
        const struct accumulator *self = &set->each[call];
        if (!is_plain(self) || action == ACTION_CLEAR) {
            slot_apply_row(set, self, owner, batch, row, action);
        } else if (takes_row(self, batch, row)) {
            struct value value = {0};
            if (self->kind != SLOT_COUNT)
                value = column_get(&batch->columns[self->call->args[0]], row);
            slot_change(set, self, self->kind, owner, value, action == ACTION_ADD ? 1 : -1);
        }
    }
}

struct value accumulators_result(struct accumulators *set, const struct entry *owner, uint32_t call)
{
    return slot_result(set, &set->each[call], set->each[call].kind, owner);
}

static ALWAYS_INLINE void trace_plain(enum slot_kind kind, struct accumulators *set,
                                      const struct accumulator *original,
                                      struct entry *const *owners, uint32_t count,
                                      struct column trace, uint32_t side)
{
    const struct accumulator self = *original;
    for (uint32_t i = 0; i < count; i++)
        trace_result(set, &self, kind, owners[i], &trace, 2 * i + side);
}

void accumulators_prefetch(const struct accumulators *set, struct entry *const *owners,
                           uint32_t count)
{
    for (const struct accumulator *self = set->each; self < set->each + set->count; self++) {
        for (uint32_t i = 0; self->holding == HELD_AS_ELEMENTS && i < count; i++) {
            const struct entry *top = collection_any(self->elements.collection, owners[i]);
            if (top) {
                const char *node = links_at(top, self->elements.collection->tree.node);
                prefetch(node);
                prefetch(node + CACHE_LINE_BYTES);
            }
        }
    }
}

void accumulators_trace(struct accumulators *set, struct entry *const *owners, uint32_t count,
                        struct column *trace, uint32_t side)
{
    for (uint32_t call = 0; call < set->count; call++) {
        const struct accumulator *self = &set->each[call];
        if (self->kind != SLOT_OTHER) {
            FOR_INLINE_KIND(self->kind, trace_plain, set, self, owners, count, trace[call], side)
            continue;
        }
        for (uint32_t i = 0; i < count; i++)
            column_set(&trace[call], 2 * i + side, accumulators_result(set, owners[i], call));
    }
}

void accumulators_output(struct accumulators *set, const struct entry *owner, struct output *out)
{
    for (uint32_t call = 0; call < set->count; call++)
        output_value(out, accumulators_result(set, owner, call));
}

uint64_t accumulators_result_cost(const struct accumulators *set, const struct entry *owner)
{
    uint64_t cost = 0;
    for (uint32_t call = 0; set->has_lists && call < set->count; call++) {
        const struct accumulator *self = &set->each[call];
        if (fold_reads_all(self->fold))
            cost += collection_count(self->elements.collection, owner);
    }
    return cost;
}

static void merge_slot(struct accumulators *set, const struct accumulator *self, struct entry *into,
                       const struct entry *from)
{
    int64_t count = slot_tally(self, from);
    if (count <= 0)
        return;
    if (self->kind == SLOT_OTHER || self->kind == SLOT_EXACT_SUM) {
        if (self->kind == SLOT_EXACT_SUM)
            float_sum_merge(set, self, into, from);
        else
            (self->holding == HELD_AS_VALUE ? held_merge : variance_merge)(set, self, into, from);
        slot_add_to_tally(self, into, count);
        return;
    }
    if (slot_has_carry(self) && UNLIKELY(slot_carry(self, from)))
        overflow_carry(set, self, into, slot_carry(self, from));
    struct value value = {0};
    if (self->kind == SLOT_DECIMAL_SUM)
        value.i128 = *(const int128 *)slot_of(self, from);
    else if (self->kind != SLOT_COUNT)
        memcpy(&value.i64, slot_of(self, from), sizeof value.i64);
    slot_change(set, self, self->kind, into, value, count);
}

/* A DISTINCT value has the place of its first copy, which a later slice may hold. */
static bool move_forward(struct accumulators *set, const struct accumulator *self,
                         struct entry *owner, struct slice payload, struct element merged)
{
    struct entry *seen = view_find(&set->views, owner, &self->seen, payload);
    struct element known = seen ? *(const struct element *)entry_value(seen) : merged;
    if (known.sequence <= merged.sequence)
        return false;
    collection_remove(self->seen.collection, owner, seen);
    view_add(&set->views, owner, &self->seen,
             (struct element){{known.copies + merged.copies}, merged.sequence}, payload);
    elements_forget_arrival(self, owner, payload, known.sequence);
    fold_payload(set, self, owner, payload, (struct element){{1}, merged.sequence});
    return true;
}

static bool merge_elements(struct accumulators *set, const struct accumulator *self,
                           struct entry *into, const struct entry *from, uint64_t *rank,
                           int64_t *budget)
{
    const struct data_view *source = self->distinct ? &self->seen : &self->elements;
    const struct entry *entry = collection_at(source->collection, from, *rank);
    for (; entry; entry = collection_next(source->collection, entry), ++*rank) {
        if (--*budget < 0)
            return false;
        const struct element *element = entry_value(entry);
        struct slice payload = element_payload(source, entry);
        if (!self->distinct || !fold_follows_arrival(self->fold) ||
            !move_forward(set, self, into, payload, *element))
            change_payload(set, self, into, payload, *element);
    }
    *rank = 0;
    return true;
}

static bool merge_call(struct accumulators *set, const struct accumulator *self, struct entry *into,
                       const struct entry *from, uint64_t *rank, int64_t *budget)
{
    if (self->distinct || self->holding == HELD_AS_ELEMENTS)
        return merge_elements(set, self, into, from, rank, budget);
    merge_slot(set, self, into, from);
    return true;
}

void accumulators_catch_up(struct accumulators *set, struct entry *into, const struct entry *from,
                           struct merge_cursor *cursor)
{
    const uint32_t *places = set->views.op->stage->edit->calls;
    int64_t budget = INT64_MAX;
    for (uint32_t call = 0; call < set->count; call++) {
        uint64_t rank = places[call] == cursor->call ? cursor->rank : 0;
        if (places[call] != NO_PART && places[call] >= cursor->call)
            merge_call(set, &set->each[call], into, from, &rank, &budget);
    }
    *cursor = (struct merge_cursor){set->count};
}

bool accumulators_merge(struct accumulators *set, struct entry *into, const struct entry *from,
                        struct merge_cursor *cursor, int64_t *budget)
{
    for (; cursor->call < set->count; cursor->call++) {
        if (!merge_call(set, &set->each[cursor->call], into, from, &cursor->rank, budget))
            return false;
    }
    if (set->retracts)
        *accumulators_rows(set, into) += *accumulators_rows(set, from);
    cursor->call = 0;
    return true;
}
