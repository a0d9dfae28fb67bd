/* Carries restored owners over to an edited list of aggregates. See struct state_edit.
 *
 * A removed call's collections lose their ids, so the engine frees their elements. A recipe is the
 * function's name and five numbers: whether it is DISTINCT, how many arguments it has, the first
 * one's column and its place in CLASSES, and whether the result is a DECIMAL.
 */
#include "dataplane/memory.h"
#include "operators/relational/aggregate/slots.h"

/* For each class of argument, a type that is laid out as all of it are. */
static const enum type_kind CLASSES[] = {TYPE_BIGINT, TYPE_DOUBLE, TYPE_DECIMAL, TYPE_VARCHAR};

const char *aggregate_write_recipe(struct arena *arena, const struct aggregate_call *call,
                                   const struct type *input)
{
    uint32_t column = call->arg_count ? call->args[0] : 0, class = 0;
    const struct type *type = call->arg_count ? input->fields[column].type : type_of(TYPE_BIGINT);
    while (type_layout(type_of(CLASSES[class])) != type_layout(type) ||
           type_is_floating(type_of(CLASSES[class])) != type_is_floating(type))
        class ++;
    return arena_printf(arena, "%s %d %u %u %u %d", call->name, call->distinct, call->arg_count,
                        column, class, call->type->kind == TYPE_DECIMAL);
}

/* Makes a call that is laid out as the saved one was, and types its column in `fields`. */
static bool read_recipe(struct arena *arena, const char *recipe, struct aggregate_call *call,
                        struct field *fields, uint32_t field_count)
{
    enum { DISTINCT, ARG_COUNT, COLUMN, CLASS, GIVES_DECIMAL, NUMBER_COUNT };
    unsigned long numbers[NUMBER_COUNT];
    char *name = arena_strdup(arena, recipe), *name_end = name + strcspn(name, " "), *at = name_end;
    for (int i = 0; i < NUMBER_COUNT; i++)
        numbers[i] = strtoul(at, &at, 10);
    if (*at || numbers[CLASS] >= COUNT_OF(CLASSES) ||
        (numbers[ARG_COUNT] && numbers[COLUMN] >= field_count))
        return false;
    *name_end = '\0';
    *call = (struct aggregate_call){
        .name = name,
        .arg_count = (uint32_t)numbers[ARG_COUNT],
        .args = {(uint32_t)numbers[COLUMN]},
        .distinct = numbers[DISTINCT],
        .type = type_of(numbers[GIVES_DECIMAL] ? TYPE_DECIMAL : TYPE_BIGINT),
    };
    if (call->arg_count)
        fields[call->args[0]].type = type_of(CLASSES[numbers[CLASS]]);
    return aggregate_find(name) != NULL;
}

static bool describe_former(const struct accumulators *set, struct accumulators *former)
{
    struct arena *arena = &set->views.op->arena;
    const struct outline *saved = set->views.op->stage->edit->saved;
    uint32_t count = saved->calls.count, width = saved->columns.count;
    struct aggregate_call *calls = ARENA_NEW(arena, struct aggregate_call, count);
    struct field *fields = ARENA_NEW(arena, struct field, width);
    for (uint32_t i = 0; i < count; i++) {
        if (!read_recipe(arena, saved->calls.items[i].recipe, &calls[i], fields, width))
            return false;
    }
    *former = (struct accumulators){.count = count,
                                    .each = ARENA_NEW(arena, struct accumulator, count),
                                    .retracts = set->retracts,
                                    .calls_offset = set->calls_offset};
    layout_describe(former, &(struct accumulator_options){.input = type_row(arena, fields, width),
                                                          .aggregates = {count, calls},
                                                          .retracts = set->retracts,
                                                          .merges = set->merges});
    return true;
}

struct move {
    struct accumulators *set, former;
    struct entry **owners;
    size_t count;
    bool fits;
};

static void list_owner(void *context, struct entry *owner)
{
    struct move *move = context;
    move->fits &= owner->value_size == move->former.value_bytes;
    *APPEND(move->owners, move->count) = owner;
}

static void move_owner(const struct move *move, struct entry *owner, struct entry *saved)
{
    struct accumulators *set = move->set;
    const uint32_t *places = set->views.op->stage->edit->calls;
    memcpy(entry_value(saved), entry_value(owner), move->former.value_bytes);
    owner = table_resize(set->views.owners, owner, set->value_bytes);
    memset((char *)entry_value(owner) + set->calls_offset, 0, set->value_bytes - set->calls_offset);
    for (uint32_t call = 0; call < set->count; call++) {
        if (places[call] != NO_PART)
            migrate_call(set, &set->each[call], owner, &move->former.each[places[call]], saved);
    }
}

void edit_move_owners(struct accumulators *set)
{
    struct op *op = set->views.op;
    struct move move = {set};
    move.fits = describe_former(set, &move.former);
    table_each(set->views.owners, list_owner, &move);
    struct entry *saved = memory_zalloc(sizeof *saved + move.former.value_bytes);
    for (size_t i = 0; move.fits && i < move.count; i++)
        move_owner(&move, move.owners[i], saved);
    free(saved);
    free(move.owners);
    if (move.fits) {
        set->former = move.former.each;
        return;
    }
    struct error error = {0};
    error_set(&error,
              "the saved state of %s is not laid out as its checkpoint says; undo the edit of its "
              "aggregates, or empty the sinks and start over with --fresh",
              op->node->name);
    operator_fail(op, &error);
}

/* The bits of a shared set's element, as the calls now have them. */
static int64_t moved_bits(const struct accumulators *set, const struct accumulator *head,
                          int64_t bits)
{
    const uint32_t *places = set->views.op->stage->edit->calls;
    uint64_t moved = 0;
    for (const struct accumulator *self = head; self < set->each + set->count; self++) {
        uint32_t place = places[self->index];
        if (self->seen_by == head && place != NO_PART && (bits & set->former[place].seen_bit))
            moved |= self->seen_bit;
    }
    return (int64_t)moved;
}

static void move_bits(void *context, struct entry *owner)
{
    struct accumulators *set = context;
    for (const struct accumulator *head = set->each; head < set->each + set->count; head++) {
        const struct collection *seen = head->seen.collection;
        struct entry *element = head->seen_by == head ? collection_first(seen, owner) : NULL;
        for (; element; element = collection_next(seen, element)) {
            int64_t bits = moved_bits(set, head, element_header(element)->copies);
            if (bits != element_header(element)->copies)
                ((struct element *)table_touch(set->views.elements, element))->copies = bits;
        }
    }
}

void accumulators_op_restored(struct op *op)
{
    struct accumulators *set = op->state;
    if (set->former)
        table_each(set->views.owners, move_bits, set);
}
