/* Rewrites restored owners that are laid out in another of the versions in slots.h. */
#include "dataplane/memory.h"
#include "operators/relational/aggregate/exact_sums.h"

/* A sum that was no longer finite has lost its other values. It stays so until they have all gone,
 * as if it held more NaNs or infinities than will ever be retracted. */
#define LOST_SPECIALS (INT64_C(1) << 40)

typedef __float128 quad __attribute__((aligned(8)));

/* Past this, a quad has no fraction, and may not fit an int128. */
#define QUAD_WHOLE_LIMIT 0x1p120

static quad truncated(quad number)
{
    return number < QUAD_WHOLE_LIMIT && number > -QUAD_WHOLE_LIMIT ? (quad)(int128)number : number;
}

/* These three give a variance as the first version does. That has gone out, so its retraction must
 * have the same digits. */
static struct value floating_variance(const struct accumulator *self, const double *moments,
                                      int64_t count, int64_t divisor)
{
    double variance = (moments[1] - moments[0] * moments[0] / count) / divisor;
    if (variance < 0)
        variance = 0;
    double result = self->function->rooted ? sqrt(variance) : variance;
    return (struct value){.f64 = self->single_precision ? (float)result : result};
}

static struct value integer_variance(const struct accumulator *self, const quad *moments,
                                     int64_t count, int64_t divisor)
{
    quad spread = moments[1] - truncated(moments[0] * moments[0] / count);
    quad variance = spread > 0 ? truncated(spread / divisor) : 0;
    quad result = self->function->rooted ? (quad)sqrtl((long double)variance) : variance;
    return (struct value){
        .i64 = slot_wrap(self, (int64_t)(int128)MIN(result, (quad)QUAD_WHOLE_LIMIT))};
}

static struct value decimal_variance(const struct accumulator *self, const quad *moments,
                                     int64_t count, int64_t divisor)
{
    quad unit = (quad)decimal_power_of_ten(self->type->scale);
    quad result_unit = (quad)decimal_power_of_ten(self->call->type->scale), million = 1e6;
    quad mean_part = truncated(moments[0] * moments[0] * million / (unit * unit * count) + 0.5);
    quad spread = truncated(moments[1] * million / (unit * unit) + 0.5) - mean_part;
    quad millionths = spread > 0 ? truncated(spread / divisor + 0.5) : 0;
    quad result = self->function->rooted
                      ? (quad)sqrtl((long double)(millionths / million)) * result_unit
                      : millionths * (result_unit / million);
    result += 0.5;
    return result < (quad)decimal_power_of_ten(DECIMAL_MAX_PRECISION)
               ? (struct value){.i128 = (int128)result}
               : VALUE_NULL;
}

/* Three doubles have all the bits of a quad. */
static void set_from_quad(struct exact *number, quad value)
{
    for (int i = 0; i < 3; i++) {
        struct exact part;
        exact_set_double(&part, (double)value);
        exact_add(number, &part, 1);
        value -= (double)value;
    }
}

static void enter_moments(const struct accumulator *self, struct exact_sums *exact_sums,
                          const void *slot, int64_t count)
{
    const double *doubles = slot;
    const quad *quads = slot;
    bool is_floating = type_is_floating(self->type);
    if (is_floating && !(isfinite(doubles[0]) && isfinite(doubles[1]))) {
        exact_sums->specials[SPECIAL_NAN] = LOST_SPECIALS;
    } else {
        set_from_quad(&exact_sums->sum, is_floating ? doubles[0] : quads[0]);
        set_from_quad(&exact_sums->squares, is_floating ? doubles[1] : quads[1]);
    }
    int64_t divisor = count - self->function->of_sample;
    exact_sums->is_pinned = divisor > 0;
    if (exact_sums->is_pinned)
        exact_sums->pinned = is_floating ? floating_variance(self, doubles, count, divisor)
                             : self->layout == LAYOUT_WORD
                                 ? integer_variance(self, quads, count, divisor)
                                 : decimal_variance(self, quads, count, divisor);
}

static void open_exact_sums(struct accumulators *set, const struct accumulator *self,
                            struct entry *owner, const void *old_slot)
{
    struct exact_sums exact_sums;
    exact_sums_read(self, owner, &exact_sums);
    struct float_pair *pair = slot_of(self, owner);
    if (self->fold == FOLD_VARIANCE) {
        enter_moments(self, &exact_sums, old_slot, slot_tally(self, owner));
    } else if (!isfinite(pair->high)) {
        exact_sums_enter(self, &exact_sums, (struct value){.f64 = pair->high}, LOST_SPECIALS);
        pair->high = 0;
    }
    exact_sums_write(set, self, owner, &exact_sums);
}

/* Where an owner has the id of a DISTINCT call's set, which may be another call's. */
static uint32_t seen_offset(const struct accumulator *self)
{
    return (self->seen_by ? self - self->index + self->seen_by->index : self)->seen.id_offset;
}

void migrate_call(struct accumulators *set, const struct accumulator *self, struct entry *owner,
                  const struct accumulator *old, const struct entry *saved)
{
    char *to = entry_value(owner);
    const char *from = entry_value(saved);
    memcpy(to + self->offset, from + old->offset, MIN(self->size, old->size));
    if (slot_has_tally(self) && slot_tally(old, saved))
        slot_add_to_tally(self, owner, slot_tally(old, saved));
    if (slot_has_carry(self))
        overflow_carry(set, self, owner, slot_carry(old, saved));
    if (self->distinct)
        memcpy(to + seen_offset(self), from + seen_offset(old), sizeof(uint64_t));
    if (slot_has_elements(old))
        memcpy(to + self->elements.id_offset, from + old->elements.id_offset, sizeof(uint64_t));
    else if (slot_has_elements(self))
        open_exact_sums(set, self, owner, from + old->offset);
}

static void note_if_stray(void *context, struct entry *owner)
{
    struct accumulators *set = context;
    if (owner->value_size != set->value_bytes)
        *APPEND(set->migrated, set->migrated_count) = owner;
}

static void move_owners(struct accumulators *set, enum state_version version)
{
    struct accumulator *old = memory_copy(set->each, set->count * sizeof *old);
    uint32_t old_bytes = layout_calls(set, old, version);
    struct entry *saved = memory_zalloc(sizeof *saved + old_bytes);
    for (size_t i = 0; i < set->migrated_count && old_bytes != set->value_bytes; i++) {
        if (set->migrated[i]->value_size != old_bytes)
            continue;
        memcpy(entry_value(saved), entry_value(set->migrated[i]), old_bytes);
        struct entry *owner = set->migrated[i] =
            table_resize(set->views.owners, set->migrated[i], set->value_bytes);
        memset((char *)entry_value(owner) + set->calls_offset, 0,
               set->value_bytes - set->calls_offset);
        for (uint32_t call = 0; call < set->count; call++)
            migrate_call(set, &set->each[call], owner, &old[call], saved);
    }
    free(saved);
    free(old);
}

/* A frame still has its rows, so it need not keep the errors of those that have left. */
static void sum_frame_again(struct accumulators *set, const struct accumulator *self,
                            struct entry *owner)
{
    struct arena *scratch = set->views.op->scratch;
    struct batch *batch = batch_new(scratch, type_shape(scratch, set->input), 1);
    slot_apply_row(set, self, owner, batch, 0, ACTION_CLEAR);
    const struct entry *row = collection_first(set->frame->collection, owner);
    for (int64_t left = *accumulators_rows(set, owner); left > 0; left--) {
        row_decode(list_payload(row).data, batch->columns, batch->column_count, 0);
        row = collection_next(set->frame->collection, row);
        slot_apply_row(set, self, owner, batch, 0, ACTION_ADD);
    }
    arena_reset(scratch);
}

void accumulators_op_migrate(struct op *op)
{
    struct accumulators *set = op->state;
    if (op->stage->edit) {
        edit_move_owners(set);
        return;
    }
    /* The commonest aggregates have one layout, and need no walk over their owners. */
    if (!set->has_version_tag)
        return;
    table_each(set->views.owners, note_if_stray, set);
    move_owners(set, VERSION_FIRST);
    move_owners(set, VERSION_EXACT);
    if (!set->frame)
        accumulators_migrate_frames(set);
}

void accumulators_migrate_frames(struct accumulators *set)
{
    for (const struct accumulator *self = set->each; self < set->each + set->count; self++) {
        bool has_exact_sums = slot_has_elements(self) && self->holding != HELD_AS_ELEMENTS;
        for (size_t i = 0; set->frame && has_exact_sums && i < set->migrated_count; i++)
            sum_frame_again(set, self, set->migrated[i]);
    }
    free(set->migrated);
    set->migrated = NULL;
    set->migrated_count = 0;
}
