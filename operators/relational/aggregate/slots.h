/* One call's state within an owner, and the steps on it. Private to the accumulators.
 *
 * The steps for sums and extremes are inline and take the kind apart from the call, so that a loop
 * which passes a constant compiles to that kind's few instructions. */
#pragma once

#include <math.h>

#include "operators/expression/number.h"
#include "operators/relational/aggregate/accumulators.h"
#include "operators/relational/aggregate/functions.h"

/* In place of the offset of an id. */
#define NO_ELEMENTS UINT32_MAX

enum slot_kind {
    SLOT_COUNT,           /* only the tally */
    SLOT_INTEGER_SUM,     /* i64 */
    SLOT_WIDENED_SUM,     /* the same, with a DECIMAL for a result */
    SLOT_FLOATING_SUM,    /* f64 */
    SLOT_EXACT_SUM,       /* struct float_pair, and exact sums: of floats that may be retracted */
    SLOT_DECIMAL_SUM,     /* i128 */
    SLOT_INTEGER_EXTREME, /* i64: MIN or MAX of anything that is held as one */
    SLOT_OTHER,           /* the rest, whose steps are not inline */
};

/* How the state of a SLOT_OTHER is held. */
enum holding {
    HELD_NOT,           /* a ranking */
    HELD_AS_VALUE,      /* struct held_value: MIN, MAX, FIRST_VALUE or LAST_VALUE */
    HELD_AS_EXACT_SUMS, /* a variance */
    HELD_AS_ELEMENTS,
};

/* The layouts that a stored owner may have. For one list of calls, they differ in size or not at
 * all. */
enum state_version {
    /* No carry, one f64 for any sum of floats, and for a variance the sum and that of the squares:
     * two f64, or for other types two numbers of quadruple precision. */
    VERSION_FIRST,
    VERSION_EXACT, /* a sum's carry is a word if its tally is, and otherwise shares the flag */
    VERSION_WIDE,  /* each carry is a word, since there is a SLOT_WIDENED_SUM */
};

struct float_pair {
    double high, low;
};

struct accumulator {
    enum slot_kind kind;
    enum fold fold;
    enum holding holding;
    enum layout layout; /* of the first argument */
    uint32_t offset, size;
    /* The tally says whether there are values. It is a word that counts them, or a flag. */
    uint32_t tally_offset;
    uint32_t carry_offset; /* zero if there is no word for it: see overflow.c */
    uint32_t index;        /* in the set */
    bool counted;
    bool distinct;
    bool wraps;
    bool single_precision;
    uint8_t spare_bits; /* of the 64 that an integer result's type does not have */
    const struct aggregate_function *function;
    const struct aggregate_call *call;
    const struct type *type; /* of the first argument */
    struct data_view seen;   /* for DISTINCT */
    /* Where nothing is retracted or merged, DISTINCT calls of one argument use the set of the first
     * of them, whose elements have a bit for each call in place of a number of copies. */
    const struct accumulator *seen_by;
    uint64_t seen_bit;
    struct data_view elements;
};

/* Places the calls as a version has them, and returns the size of an owner's value. */
uint32_t layout_calls(const struct accumulators *set, struct accumulator *each,
                      enum state_version version);

/* Fills in the calls of a set that has all but those and its views, and places them. */
void layout_describe(struct accumulators *set, const struct accumulator_options *options);
/* Copies a call's state from a saved owner, where it lay as `old`, into a zeroed place. */
void migrate_call(struct accumulators *set, const struct accumulator *self, struct entry *owner,
                  const struct accumulator *old, const struct entry *saved);
/* Rewrites all owners for the stage's edit. */
void edit_move_owners(struct accumulators *set);

/* Does one call's part of an action with a row. */
void slot_apply_row(struct accumulators *set, const struct accumulator *self, struct entry *owner,
                    const struct batch *batch, uint32_t row, enum action action);

/* The steps of HELD_AS_VALUE, which leave the tally to the caller. */
uint32_t held_size(enum layout layout);
void held_offer(struct accumulators *set, const struct accumulator *self, struct entry *owner,
                struct value value, uint64_t sequence);
void held_merge(struct accumulators *set, const struct accumulator *self, struct entry *into,
                const struct entry *from);
struct value held_result(const struct accumulator *self, const struct entry *owner);

/* Those of HELD_AS_EXACT_SUMS and of SLOT_EXACT_SUM do too. */
void variance_change(struct accumulators *set, const struct accumulator *self, struct entry *owner,
                     struct value value, int64_t sign);
void variance_merge(struct accumulators *set, const struct accumulator *self, struct entry *into,
                    const struct entry *from);
struct value variance_result(struct accumulators *set, const struct accumulator *self,
                             const struct entry *owner);
void float_sum_change(struct accumulators *set, const struct accumulator *self, struct entry *owner,
                      double value, int64_t sign);
void float_sum_merge(struct accumulators *set, const struct accumulator *self, struct entry *into,
                     const struct entry *from);
double float_sum_divide(const struct accumulator *self, const struct entry *owner, int64_t divisor);

/* A result does not fit its type: counts that, or fails the job. */
void overflow_report(struct accumulators *set, const struct accumulator *self);
void overflow_carry(struct accumulators *set, const struct accumulator *self, struct entry *owner,
                    int64_t carry);
/* The steps of a sum that is outside its type. The first follows the addition. */
void overflow_integer_step(struct accumulators *set, const struct accumulator *self,
                           struct entry *owner, bool has_wrapped);
void overflow_decimal_step(struct accumulators *set, const struct accumulator *self,
                           struct entry *owner, int128 term);
int64_t overflow_integer_result(struct accumulators *set, const struct accumulator *self,
                                const struct entry *owner);
struct value overflow_decimal_result(struct accumulators *set, const struct accumulator *self,
                                     const struct entry *owner);

/* The steps of HELD_AS_ELEMENTS. A payload is the encoded arguments. A sequence of zero is now. */
void elements_declare(struct accumulators *set, struct accumulator *self);
void elements_add(struct accumulators *set, const struct accumulator *self, struct entry *owner,
                  struct slice payload, struct element element);
void elements_retract(struct accumulators *set, const struct accumulator *self, struct entry *owner,
                      struct slice payload);
/* Takes a payload out of the call's list, if that has it from the arrival with this sequence. */
void elements_forget_arrival(const struct accumulator *self, struct entry *owner,
                             struct slice payload, uint64_t sequence);
struct value elements_result(struct accumulators *set, const struct accumulator *self,
                             const struct entry *owner);
/* The result of a fold that reads all of its elements. */
struct value summary_result(struct accumulators *set, const struct accumulator *self,
                            const struct entry *owner);
double percentile_weigh(const void *view, const struct entry *element);
struct value percentile_result(struct accumulators *set, const struct accumulator *self,
                               const struct entry *owner);
/* Counts copies of a payload in or out of a set, and returns whether it thereby came or went. */
bool elements_count(struct accumulators *set, const struct data_view *collection,
                    struct entry *owner, struct slice payload, struct element change);

static inline struct value result_of_bytes(const struct accumulators *set, struct slice bytes)
{
    return (struct value){.bytes = arena_copy_slice(set->views.op->scratch, bytes)};
}

static inline bool slot_has_tally(const struct accumulator *self)
{
    return self->kind != SLOT_OTHER || self->holding == HELD_AS_VALUE ||
           self->holding == HELD_AS_EXACT_SUMS;
}

static inline bool slot_has_carry(const struct accumulator *self)
{
    return self->kind == SLOT_INTEGER_SUM || self->kind == SLOT_WIDENED_SUM ||
           self->kind == SLOT_DECIMAL_SUM;
}

static inline bool slot_has_own_set(const struct accumulator *self)
{
    return self->distinct && (!self->seen_by || self->seen_by->index == self->index);
}

static inline bool slot_has_elements(const struct accumulator *self)
{
    return self->elements.id_offset != NO_ELEMENTS;
}

static ALWAYS_INLINE void *slot_of(const struct accumulator *self, const struct entry *owner)
{
    return (char *)entry_value(owner) + self->offset;
}

static ALWAYS_INLINE int64_t slot_tally(const struct accumulator *self, const struct entry *owner)
{
    const char *tally = (const char *)entry_value(owner) + self->tally_offset;
    return self->counted ? *(const int64_t *)tally : *tally & 1;
}

static ALWAYS_INLINE void slot_add_to_tally(const struct accumulator *self, struct entry *owner,
                                            int64_t count)
{
    char *tally = (char *)entry_value(owner) + self->tally_offset;
    if (self->counted)
        *(int64_t *)tally += count;
    else
        *tally |= 1;
}

static ALWAYS_INLINE int64_t slot_wrap(const struct accumulator *self, int64_t number)
{
    return (int64_t)((uint64_t)number << self->spare_bits) >> self->spare_bits;
}

static ALWAYS_INLINE int64_t slot_carry(const struct accumulator *self, const struct entry *owner)
{
    const int8_t *value = entry_value(owner);
    if (self->carry_offset)
        return *(const int64_t *)(value + self->carry_offset);
    return self->counted ? 0 : value[self->tally_offset] >> 1;
}

static ALWAYS_INLINE int128 slot_integer_sum(const struct accumulator *self,
                                             const struct entry *owner)
{
    return slot_carry(self, owner) * ((int128)1 << 64) + *(const int64_t *)slot_of(self, owner);
}

/* In place of a DECIMAL sum that went past 38 digits while results wrapped. */
#define DECIMAL_SUM_LOST ((int128)((uint128)1 << 127))

/* What is not inline gets the set's own description, so that a loop's copy stays in registers. */
#define SLOT_ORIGINAL (&set->each[self->index])

static ALWAYS_INLINE void slot_add_decimal(struct accumulators *set, const struct accumulator *self,
                                           struct entry *owner, int128 term)
{
    int128 *sum = slot_of(self, owner);
    __int128 total;
    if (UNLIKELY(
            __builtin_add_overflow(*sum, term, &total) ||
            (total != (int64_t)total && (!decimal_fits(total, DECIMAL_MAX_PRECISION) ||
                                         *sum == DECIMAL_SUM_LOST || term == DECIMAL_SUM_LOST))))
        overflow_decimal_step(set, SLOT_ORIGINAL, owner, term);
    else
        *sum = total;
}

/* What rounding took off `sum`, which is a + b. It is NaN if that is not finite. */
static ALWAYS_INLINE double rounding_error(double a, double b, double sum)
{
    double b_part = sum - a;
    return (a - (sum - b_part)) + (b - b_part);
}

static ALWAYS_INLINE void slot_add_exactly(struct accumulators *set, const struct accumulator *self,
                                           struct entry *owner, double value, int64_t sign)
{
    struct float_pair *pair = slot_of(self, owner);
    double term = sign < 0 ? -value : value, high = pair->high + term;
    double error = rounding_error(pair->high, term, high), low = pair->low + error;
    /* Also what was retracted without having come leaves with the last value. */
    if (sign < 0 && slot_tally(self, owner) == 1) {
        *pair = (struct float_pair){0};
        collection_drop(SLOT_ORIGINAL->elements.collection, owner);
    } else if (LIKELY(rounding_error(pair->low, error, low) == 0)) {
        *pair = (struct float_pair){high, low};
    } else {
        float_sum_change(set, SLOT_ORIGINAL, owner, value, sign);
    }
}

/* Takes in a value that stands for `count` of them, or with a count of -1, takes one out. */
static ALWAYS_INLINE void slot_change(struct accumulators *set, const struct accumulator *self,
                                      enum slot_kind kind, struct entry *owner, struct value value,
                                      int64_t count)
{
    void *slot = slot_of(self, owner);
    if (kind == SLOT_INTEGER_SUM || kind == SLOT_WIDENED_SUM) {
        int64_t *sum = slot, total;
        bool wrapped = count < 0 ? __builtin_sub_overflow(*sum, value.i64, &total)
                                 : __builtin_add_overflow(*sum, value.i64, &total);
        *sum = total;
        /* The sum behind an AVG has all 64 bits. */
        if (UNLIKELY(wrapped || (slot_wrap(self, total) != total && self->fold != FOLD_AVG)))
            overflow_integer_step(set, SLOT_ORIGINAL, owner, wrapped);
    } else if (kind == SLOT_FLOATING_SUM) {
        *(double *)slot += value.f64;
    } else if (kind == SLOT_EXACT_SUM) {
        slot_add_exactly(set, self, owner, value.f64, count);
    } else if (kind == SLOT_DECIMAL_SUM) {
        slot_add_decimal(set, self, owner, count < 0 ? -value.i128 : value.i128);
    } else if (kind == SLOT_INTEGER_EXTREME) {
        int64_t *best = slot;
        int64_t better = self->fold == FOLD_MIN ? MIN(*best, value.i64) : MAX(*best, value.i64);
        *best = slot_tally(self, owner) ? better : value.i64;
    }
    slot_add_to_tally(self, owner, count);
}

static ALWAYS_INLINE struct value slot_decimal_result(struct accumulators *set,
                                                      const struct accumulator *self,
                                                      const struct entry *owner, int64_t count)
{
    int128 sum = *(const int128 *)slot_of(self, owner), result = sum;
    if (UNLIKELY(slot_carry(self, owner) ||
                 (sum != (int64_t)sum && !decimal_fits(sum, DECIMAL_MAX_PRECISION)) ||
                 (self->fold == FOLD_AVG &&
                  !decimal_divide(sum, self->type->scale, count, 0, DECIMAL_MAX_PRECISION,
                                  self->call->type->scale, &result))))
        return overflow_decimal_result(set, SLOT_ORIGINAL, owner);
    return (struct value){.i128 = result};
}

static ALWAYS_INLINE double slot_floating_result(struct accumulators *set,
                                                 const struct accumulator *self,
                                                 enum slot_kind kind, const struct entry *owner,
                                                 int64_t count)
{
    const double *parts = slot_of(self, owner);
    double number = kind == SLOT_EXACT_SUM ? parts[0] + parts[1] : parts[0];
    if (self->fold == FOLD_AVG)
        number /= (double)count;
    if (kind == SLOT_EXACT_SUM &&
        UNLIKELY(collection_any(self->elements.collection, owner) || isinf(number)))
        number = float_sum_divide(SLOT_ORIGINAL, owner, self->fold == FOLD_AVG ? count : 1);
    return self->single_precision ? (float)number : number;
}

static ALWAYS_INLINE struct value slot_result(struct accumulators *set,
                                              const struct accumulator *self, enum slot_kind kind,
                                              const struct entry *owner)
{
    if (kind == SLOT_OTHER) {
        if (self->holding == HELD_AS_ELEMENTS)
            return elements_result(set, self, owner);
        if (self->holding == HELD_AS_EXACT_SUMS)
            return variance_result(set, self, owner);
        return self->holding == HELD_AS_VALUE ? held_result(self, owner) : VALUE_NULL;
    }
    int64_t count = slot_tally(self, owner);
    if (kind == SLOT_COUNT)
        return (struct value){.i64 = count};
    if (count <= 0)
        return (struct value){.i128 = 0, .null = self->fold != FOLD_SUM0};
    if (kind == SLOT_DECIMAL_SUM)
        return slot_decimal_result(set, self, owner, count);
    if (kind == SLOT_WIDENED_SUM)
        return (struct value){.i128 = slot_integer_sum(self, owner)};
    if (kind == SLOT_FLOATING_SUM || kind == SLOT_EXACT_SUM)
        return (struct value){.f64 = slot_floating_result(set, self, kind, owner, count)};
    int64_t number = *(const int64_t *)slot_of(self, owner);
    if (kind == SLOT_INTEGER_SUM) {
        if (self->fold == FOLD_AVG)
            number /= count;
        if (UNLIKELY(slot_carry(self, owner) || slot_wrap(self, number) != number))
            number = overflow_integer_result(set, SLOT_ORIGINAL, owner);
    }
    return (struct value){.i64 = number};
}
