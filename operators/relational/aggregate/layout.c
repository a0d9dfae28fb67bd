/* Decides how each call's state is held, and where it lies in an owner. */
#include "operators/relational/aggregate/slots.h"

static enum slot_kind choose_kind(const struct accumulator *self, bool retracts)
{
    if (self->fold == FOLD_COUNT)
        return SLOT_COUNT;
    if (self->fold == FOLD_SUM || self->fold == FOLD_SUM0 || self->fold == FOLD_AVG) {
        if (self->layout == LAYOUT_WIDE)
            return SLOT_DECIMAL_SUM;
        if (type_is_floating(self->type))
            return retracts ? SLOT_EXACT_SUM : SLOT_FLOATING_SUM;
        return self->call->type->kind == TYPE_DECIMAL ? SLOT_WIDENED_SUM : SLOT_INTEGER_SUM;
    }
    bool is_extreme = self->fold == FOLD_MIN || self->fold == FOLD_MAX;
    if (is_extreme && !retracts && self->layout == LAYOUT_WORD && !type_is_floating(self->type))
        return SLOT_INTEGER_EXTREME;
    return SLOT_OTHER;
}

static enum holding choose_holding(const struct accumulator *self, bool retracts)
{
    if (self->kind != SLOT_OTHER || fold_is_ranking(self->fold))
        return HELD_NOT;
    switch (self->fold) {
    case FOLD_VARIANCE:
        return HELD_AS_EXACT_SUMS;
    case FOLD_MIN:
    case FOLD_MAX:
    case FOLD_FIRST:
    case FOLD_LAST:
        return retracts || self->layout == LAYOUT_BYTES ? HELD_AS_ELEMENTS : HELD_AS_VALUE;
    default:
        return HELD_AS_ELEMENTS;
    }
}

static void describe(struct accumulator *self, const struct aggregate_call *call,
                     const struct accumulator_options *options)
{
    self->call = call;
    self->function = aggregate_find(call->name);
    self->fold = self->function->fold;
    self->type = call->arg_count ? options->input->fields[call->args[0]].type : type_of(TYPE_NULL);
    self->layout = type_layout(self->type);
    self->kind = choose_kind(self, options->retracts);
    self->holding = choose_holding(self, options->retracts);
    self->distinct = call->distinct && self->fold != FOLD_MIN && self->fold != FOLD_MAX;
    self->seen.order = options->merges ? ORDER_BY_ARRIVAL : ORDER_NONE;
    self->counted = options->retracts || self->fold == FOLD_COUNT || self->fold == FOLD_AVG ||
                    self->fold == FOLD_VARIANCE;
    self->single_precision = self->type->kind == TYPE_FLOAT;
    self->wraps = options->aggregates.wraps && self->kind != SLOT_WIDENED_SUM;
    if (type_is_integer(call->type))
        self->spare_bits = 64 - (8 << (call->type->kind - TYPE_TINYINT));
}

static void share_distinct_set(const struct accumulators *set, struct accumulator *self)
{
    self->seen_by = self;
    self->seen_bit = 1;
    for (const struct accumulator *other = set->each; other < self; other++) {
        if (other->seen_by && other->call->args[0] == self->call->args[0]) {
            bool has_room = other->seen_bit << 1 != 0;
            self->seen_by = has_room ? other->seen_by : self;
            self->seen_bit = has_room ? other->seen_bit << 1 : 1;
        }
    }
}

static uint32_t take_bytes(uint32_t *end, uint32_t size)
{
    *end += size;
    return *end - size;
}

static uint32_t slot_size(const struct accumulator *self, enum state_version version)
{
    if (self->holding == HELD_AS_EXACT_SUMS && version == VERSION_FIRST)
        return 2 * (type_is_floating(self->type) ? sizeof(double) : sizeof(__float128));
    if (self->kind == SLOT_EXACT_SUM && version != VERSION_FIRST)
        return sizeof(struct float_pair);
    if (self->kind == SLOT_OTHER)
        return self->holding == HELD_AS_VALUE ? held_size(self->layout) : 0;
    return self->kind == SLOT_COUNT ? 0 : layout_width(self->layout);
}

static bool has_exact_sums(const struct accumulator *self, enum state_version version)
{
    return version != VERSION_FIRST &&
           (self->kind == SLOT_EXACT_SUM || self->holding == HELD_AS_EXACT_SUMS);
}

static void place_words(struct accumulator *self, enum state_version version, uint32_t *end)
{
    self->size = slot_size(self, version);
    self->offset = take_bytes(end, self->size);
    if (slot_has_tally(self) && self->counted)
        self->tally_offset = take_bytes(end, sizeof(int64_t));
    bool has_word = version == VERSION_WIDE || (version == VERSION_EXACT && self->counted);
    self->carry_offset = slot_has_carry(self) && has_word ? take_bytes(end, sizeof(int64_t)) : 0;
    if (slot_has_own_set(self))
        self->seen.id_offset = take_bytes(end, sizeof(uint64_t));
    self->elements.id_offset = self->holding == HELD_AS_ELEMENTS || has_exact_sums(self, version)
                                   ? take_bytes(end, sizeof(uint64_t))
                                   : NO_ELEMENTS;
}

/* One more byte tells any other layout from the first version's, whatever the words add up to. */
static bool needs_tag(const struct accumulators *set, const struct accumulator *each,
                      enum state_version version)
{
    for (uint32_t i = 0; i < set->count; i++) {
        if (each[i].carry_offset || has_exact_sums(&each[i], version))
            return true;
    }
    return false;
}

uint32_t layout_calls(const struct accumulators *set, struct accumulator *each,
                      enum state_version version)
{
    uint32_t end = set->calls_offset;
    for (uint32_t i = 0; i < set->count; i++)
        place_words(&each[i], version, &end);
    for (uint32_t i = 0; i < set->count; i++) {
        if (slot_has_tally(&each[i]) && !each[i].counted)
            each[i].tally_offset = take_bytes(&end, 1);
    }
    return end + needs_tag(set, each, version);
}

void layout_describe(struct accumulators *set, const struct accumulator_options *options)
{
    enum state_version version = VERSION_EXACT;
    for (uint32_t i = 0; i < set->count; i++) {
        struct accumulator *self = &set->each[i];
        self->index = i;
        describe(self, &options->aggregates.calls[i], options);
        if (self->distinct && self->call->arg_count == 1 && !set->retracts && !options->merges)
            share_distinct_set(set, self);
        if (self->kind == SLOT_WIDENED_SUM)
            version = VERSION_WIDE;
    }
    set->value_bytes = layout_calls(set, set->each, version);
    set->has_version_tag = needs_tag(set, set->each, version);
}

/* A set stays whole if a result is made from its values: those are kept in any case. */
static bool may_forget(const struct accumulators *set, const struct accumulator *self)
{
    for (const struct accumulator *user = self; user < set->each + set->count; user++) {
        if ((user == self || user->seen_by == self) && user->holding == HELD_AS_ELEMENTS &&
            (set->retracts || (user->fold != FOLD_FIRST && user->fold != FOLD_LAST)))
            return false;
    }
    return true;
}

static void declare_views(struct accumulators *set, struct accumulator *self)
{
    if (slot_has_own_set(self)) {
        self->seen.expiry = may_forget(set, self) ? EXPIRE_ALL : EXPIRE_NONE;
        views_declare(&set->views, &self->seen);
    }
    if (self->holding == HELD_AS_ELEMENTS) {
        elements_declare(set, self);
    } else if (slot_has_elements(self)) {
        self->elements.is_list = true;
        views_declare(&set->views, &self->elements);
    }
}

static void free_buffers(void *context)
{
    struct accumulators *set = context;
    bytes_free(&set->views.key);
    bytes_free(&set->text);
}

void accumulators_open(struct accumulators *set, struct op *op,
                       const struct accumulator_options *options)
{
    /* A frame retracts each of its rows in the end, and needs its values until then. */
    bool is_frame = options->extra && options->retracts;
    *set = (struct accumulators){
        .views = {.op = op, .element_ttl_ms = is_frame ? 0 : options->owners.ttl_ms},
        .input = options->input,
        .frame = is_frame ? options->extra : NULL,
        .count = options->aggregates.count,
        .each = ARENA_NEW(&op->arena, struct accumulator, options->aggregates.count),
        .retracts = options->retracts,
        .merges = options->merges,
        .calls_offset = options->value_bytes,
    };
    arena_defer(&op->arena, free_buffers, set);
    if (set->retracts)
        set->rows_offset = take_bytes(&set->calls_offset, sizeof(int64_t));
    if (options->extra) {
        options->extra->id_offset = take_bytes(&set->calls_offset, sizeof(uint64_t));
        views_declare(&set->views, options->extra);
    }
    layout_describe(set, options);
    bool numbered = options->numbered;
    for (uint32_t i = 0; i < set->count; i++) {
        numbered |= set->each[i].fold == FOLD_FIRST || set->each[i].fold == FOLD_LAST;
        declare_views(set, &set->each[i]);
    }
    views_open(&set->views, options->owners, numbered);
}
