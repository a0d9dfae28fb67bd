#include "operators/formats/protobuf/read.h"

#include "operators/expression/number.h"

/* Fields with numbers below this are found in a table. */
#define DENSE_NUMBERS 512
#define WRONG_WIRE_TYPE "a field is not of its type"

struct proto_step {
    struct proto_mapping mapping; /* without a column, if the field is not read */
    uint32_t slot, oneof_slot;
    bool is_plain; /* the last of its values is all that counts */
    bool is_null_if_absent;
    struct value fallback;
    const struct proto_reading *message;
};

struct proto_reading {
    const struct proto_type *type;
    const struct selection *row;
    struct proto_step *steps; /* one for each of the type's fields */
    const uint32_t *places;   /* of the row's fields among those */
    uint32_t dense_count;
    const struct proto_step **by_number;
};

struct proto_slot {
    uint64_t visit; /* of the last message that had the field */
    struct value value;
    struct bytes gathered; /* a list's items, or the parts of a message that came in several */
    uint32_t member;       /* of a oneof: the slot of the field that is set */
};

static const struct proto_reading *compile(struct arena *arena, struct proto_plan *plan,
                                           const struct proto_type *type,
                                           const struct selection *row, struct error *error);

static bool compile_step(struct arena *arena, struct proto_plan *plan, struct proto_step *step,
                         bool is_in_entry, struct error *error)
{
    struct proto_mapping *mapping = &step->mapping;
    const struct proto_field *field = mapping->field;
    if (!proto_map(arena, mapping, plan->common.request.zone, false, error))
        return false;
    step->is_plain &= !field->is_repeated && mapping->shape <= SHAPE_NAME;
    step->is_null_if_absent =
        (field->has_presence || field->is_repeated) && !plan->reads_defaults && !is_in_entry;
    step->fallback = proto_default(arena, field);
    return mapping->shape != SHAPE_MESSAGE ||
           (step->message = compile(arena, plan, field->type, mapping->item, error));
}

static const struct proto_reading *compile(struct arena *arena, struct proto_plan *plan,
                                           const struct proto_type *type,
                                           const struct selection *row, struct error *error)
{
    struct proto_reading self = {type, row, ARENA_NEW(arena, struct proto_step, type->count),
                                 proto_match(arena, row, type, error)};
    uint32_t first_oneof = plan->slot_count;
    plan->slot_count += type->oneof_count;
    for (uint32_t i = 0; i < type->count; i++) {
        const struct proto_field *field = &type->fields[i];
        self.steps[i] = (struct proto_step){{field},
                                            plan->slot_count++,
                                            first_oneof + field->oneof,
                                            .is_plain = field->oneof == NO_ONEOF};
        if (field->number < DENSE_NUMBERS)
            self.dense_count = MAX(self.dense_count, (uint32_t)field->number + 1);
    }
    self.by_number = ARENA_NEW(arena, const struct proto_step *, self.dense_count);
    for (uint32_t i = 0; i < type->count; i++) {
        if (type->fields[i].number < DENSE_NUMBERS)
            self.by_number[type->fields[i].number] = &self.steps[i];
    }
    for (uint32_t i = 0; self.places && i < row->type->field_count; i++) {
        struct proto_step *step = &self.steps[self.places[i]];
        if (row->fields[i].role == SELECTION_SKIPPED)
            continue;
        step->mapping.column = &row->fields[i];
        if (!compile_step(arena, plan, step, row->type->kind == TYPE_MAP, error))
            return NULL;
    }
    return self.places ? arena_copy(arena, &self, sizeof self) : NULL;
}

bool proto_compile(struct arena *arena, struct proto_plan *plan, struct error *error)
{
    return (plan->root = compile(arena, plan, plan->message,
                                 selection_of(arena, &plan->common.request), error));
}

/* The value that a field's bits stand for. */
static ALWAYS_INLINE struct value meaning_of(enum proto_kind kind, struct value value)
{
    switch (kind) {
    case PROTO_FLOAT: {
        float number;
        memcpy(&number, &value.i64, sizeof number);
        value.f64 = number;
        break;
    }
    case PROTO_INT32:
    case PROTO_SFIXED32:
    case PROTO_ENUM:
        value.i64 = (int32_t)value.i64;
        break;
    case PROTO_UINT32:
        value.i64 = (uint32_t)value.i64;
        break;
    case PROTO_SINT32:
        value.i64 = zigzag_undo((uint32_t)value.i64);
        break;
    case PROTO_SINT64:
        value.i64 = zigzag_undo((uint64_t)value.i64);
        break;
    case PROTO_BOOL:
        value.i64 = value.i64 != 0;
        break;
    default:
        break;
    }
    return value;
}

static struct value misfit(struct proto_decoder *decoder, const struct proto_step *step)
{
    if (!decoder->problem)
        decoder->problem = conversion_explain(&step->mapping.conversion, step->mapping.column->name,
                                              decoder->nest.scratch);
    return VALUE_NULL;
}

/* A number that the enum lacks, as a newer writer's may be, comes as its digits. */
static struct value name_of(const struct proto_type *type, int64_t number, struct arena *scratch)
{
    for (uint32_t i = 0; i < type->count; i++) {
        if (type->fields[i].number == number)
            return (struct value){.bytes = slice_of(type->names[i])};
    }
    char *text = arena_alloc(scratch, NUMBER_TEXT_BYTES);
    return (struct value){.bytes = slice_between(text, integer_write(text, number))};
}

static struct value read_message(struct proto_decoder *decoder, const struct proto_reading *reading,
                                 struct wire *in);

static struct value read_compound(struct proto_decoder *decoder, const struct proto_step *step,
                                  struct value value, struct wire *outer)
{
    const struct proto_mapping *mapping = &step->mapping;
    if (mapping->shape == SHAPE_NAME)
        return name_of(mapping->field->type, value.i64, decoder->nest.scratch);
    struct wire in = wire_of(value.bytes), again = in;
    bool fits = true;
    if (mapping->shape == SHAPE_MESSAGE) {
        value = read_message(decoder, step->message, &in);
    } else if (mapping->shape == SHAPE_WRAPPER) {
        const struct proto_field *inner = mapping->field->type->fields;
        value = proto_find(&in, proto_tag(1, inner->wire_type));
        value = value.null ? proto_default(decoder->nest.scratch, inner)
                           : meaning_of(inner->kind, value);
        fits = convert(&mapping->conversion, &value, decoder->nest.scratch);
    } else {
        struct moment moment = {proto_find(&in, proto_tag(1, WIRE_VARINT)).i64,
                                (int32_t)proto_find(&again, proto_tag(2, WIRE_VARINT)).i64};
        fits = moment.nanos >= 0 && moment.nanos < NANOS_PER_SECOND &&
               convert_moment(&mapping->conversion, moment, &value);
    }
    wire_fail(outer, in.flaw);
    return fits ? value : misfit(decoder, step);
}

static ALWAYS_INLINE struct value read_item(struct proto_decoder *decoder,
                                            const struct proto_step *step, struct value value,
                                            struct wire *in)
{
    if (step->mapping.shape != SHAPE_SCALAR)
        return read_compound(decoder, step, value, in);
    return LIKELY(convert(&step->mapping.conversion, &value, decoder->nest.scratch))
               ? value
               : misfit(decoder, step);
}

static void add_item(struct proto_decoder *decoder, const struct proto_step *step,
                     struct value value, struct wire *in)
{
    struct nest *nest = &decoder->nest;
    struct bytes *items = &decoder->slots[step->slot].gathered;
    value = read_item(decoder, step, meaning_of(step->mapping.field->kind, value), in);
    if (step->mapping.item != step->mapping.column)
        nest_add_to(nest, items, step->mapping.item->type, value);
    else if (!value.null) /* an entry's fields are a MAP's */
        bytes_append(items, value.bytes.data, value.bytes.size);
    wire_fail(in, nest_is_over(nest) ? NEST_TOO_LARGE : NULL);
}

/* Any list of numbers may be packed, whatever its descriptor says. */
static void add_packed(struct proto_decoder *decoder, const struct proto_step *step,
                       struct slice packed, struct wire *outer)
{
    struct wire in = wire_of(packed);
    while (wire_left(&in))
        add_item(decoder, step, proto_take(&in, step->mapping.field->wire_type), &in);
    wire_fail(outer, in.flaw);
}

/* Of a oneof, the last member counts. The parts of a message add up. */
static void gather_other(struct proto_decoder *decoder, const struct proto_step *step,
                         uint64_t visit, enum wire_type type, struct value value, struct wire *in)
{
    const struct proto_field *field = step->mapping.field;
    struct proto_slot *slot = &decoder->slots[step->slot];
    bool is_packed = type != field->wire_type;
    if (is_packed && (type != WIRE_BYTES || !field->is_repeated || field->kind == PROTO_GROUP)) {
        wire_fail(in, WRONG_WIRE_TYPE);
        return;
    }
    if (field->oneof != NO_ONEOF) {
        struct proto_slot *oneof = &decoder->slots[step->oneof_slot];
        if (oneof->visit == visit && oneof->member != step->slot)
            decoder->slots[oneof->member].visit = 0;
        *oneof = (struct proto_slot){visit, .member = step->slot};
    }
    if (!step->mapping.column || (is_packed && !value.bytes.size))
        return;
    bool is_first = slot->visit != visit;
    slot->visit = visit;
    slot->gathered.size = is_first ? 0 : slot->gathered.size;
    if (is_packed) {
        add_packed(decoder, step, value.bytes, in);
    } else if (field->is_repeated) {
        add_item(decoder, step, value, in);
    } else if (is_first || step->mapping.shape <= SHAPE_NAME) {
        slot->value = value;
    } else {
        if (!slot->gathered.size)
            bytes_append(&slot->gathered, slot->value.bytes.data, slot->value.bytes.size);
        bytes_append(&slot->gathered, value.bytes.data, value.bytes.size);
    }
}

static const struct proto_step *find_sparse(const struct proto_reading *reading, uint64_t number)
{
    for (uint32_t i = 0; number >= DENSE_NUMBERS && i < reading->type->count; i++) {
        if ((uint64_t)reading->type->fields[i].number == number)
            return &reading->steps[i];
    }
    return NULL;
}

static ALWAYS_INLINE void gather(struct proto_decoder *decoder, const struct proto_reading *reading,
                                 uint64_t visit, struct wire *in)
{
    while (wire_left(in)) {
        uint64_t tag = wire_small_varint(in), number = tag >> 3;
        struct value value = proto_take(in, tag);
        const struct proto_step *step = number < reading->dense_count
                                            ? reading->by_number[number]
                                            : find_sparse(reading, number);
        if (UNLIKELY(!step)) {
            wire_fail(in,
                      number && number <= MOST_FIELD_NUMBER ? NULL : "a field has no valid number");
        } else if (LIKELY(step->is_plain && (tag & 7) == step->mapping.field->wire_type)) {
            struct proto_slot *slot = &decoder->slots[step->slot];
            slot->visit = visit;
            slot->value.words[0] = value.words[0];
            slot->value.words[1] = value.words[1];
        } else {
            gather_other(decoder, step, visit, tag & 7, value, in);
        }
    }
}

static ALWAYS_INLINE struct value read_default(struct proto_decoder *decoder,
                                               const struct proto_step *step, struct wire *in)
{
    decoder->default_depth++;
    struct value value = read_item(decoder, step, step->fallback, in);
    decoder->default_depth--;
    return value;
}

static ALWAYS_INLINE struct value finish(struct proto_decoder *decoder,
                                         const struct proto_step *step, uint64_t visit,
                                         struct wire *in)
{
    const struct proto_field *field = step->mapping.field;
    const struct proto_slot *slot = &decoder->slots[step->slot];
    struct slice gathered = bytes_slice(&slot->gathered);
    if (slot->visit != visit) {
        if (UNLIKELY(field->is_required) && !decoder->default_depth)
            wire_fail(in, "it lacks a required field");
        return step->is_null_if_absent ? VALUE_NULL
               : field->is_repeated    ? (struct value){.bytes = {""}}
                                       : read_default(decoder, step, in);
    }
    if (field->is_repeated)
        return nest_value(&decoder->nest, step->mapping.column->type, gathered);
    struct value value = {.words = {slot->value.words[0], slot->value.words[1]}};
    if (UNLIKELY(gathered.size))
        value.bytes = arena_copy_slice(decoder->nest.scratch, gathered);
    return read_item(decoder, step, meaning_of(field->kind, value), in);
}

static struct value read_message(struct proto_decoder *decoder, const struct proto_reading *reading,
                                 struct wire *in)
{
    const struct selection *row = reading->row;
    struct nest *nest = &decoder->nest;
    uint64_t visit = ++decoder->visit;
    gather(decoder, reading, visit, in);
    size_t start = nest_begin(nest);
    for (uint32_t i = 0; i < row->type->field_count; i++) {
        const struct selection *field = &row->fields[i];
        if (field->role == SELECTION_SKIPPED)
            continue;
        struct value value = finish(decoder, &reading->steps[reading->places[i]], visit, in);
        if (row->role == SELECTION_WHOLE)
            nest_add(nest, field->type, value);
        else if (field->column != NO_COLUMN)
            column_set(&decoder->batch->columns[field->column], decoder->batch->rows, value);
    }
    return row->role == SELECTION_WHOLE ? nest_end(nest, row->type, start)
                                        : (struct value){.bytes = {""}};
}

/* No message starts with a zero, so one that does has a registry's prefix. Returns whether it may
 * be of the table's type. */
static bool pass_prefix(const struct proto_plan *plan, struct wire *in)
{
    wire_take(in, REGISTRY_PREFIX_BYTES);
    const char *start = in->at;
    for (int64_t left = wire_zigzag(in); left && !in->flaw; left--)
        wire_varint(in);
    struct slice indexes = slice_between(start, in->at);
    if (slice_equal(indexes, (struct slice){"\2\0", 2})) /* the first, in full */
        indexes = text_after(indexes, 1);
    return in->flaw || !plan->checks_index || slice_equal(indexes, plan->message->indexes);
}

bool proto_decode(struct decoder *common, struct decode_cursor *cursor)
{
    struct proto_decoder *decoder = (struct proto_decoder *)common;
    const struct proto_plan *plan = (const struct proto_plan *)common->plan;
    struct arena *scratch = cursor->target->scratch;
    struct batch *batch = decoder->batch = cursor->target->batch;
    struct wire in = wire_of(cursor_rest(cursor));
    decoder->problem = NULL;
    if (wire_left(&in) && !*in.at && !pass_prefix(plan, &in))
        decoder->problem = arena_printf(scratch,
                                        "the message's prefix names another message of its file "
                                        "than '%s'; if that one has only "
                                        "moved in the file, set '%scheck-message-index' = 'false'",
                                        plan->message->name, cursor->rules->prefix);
    nest_start(&decoder->nest, scratch, cursor->limit_bytes);
    for (uint32_t i = 0, count = batch->column_count; i < count; i++)
        batch->columns[i].nulls[batch->rows] = 1;
    if (!decoder->problem)
        read_message(decoder, plan->root, &in);
    wire_fail(&in, nest_is_over(&decoder->nest) ? NEST_TOO_LARGE : NULL);
    if (UNLIKELY(in.flaw))
        decoder->problem =
            arena_printf(scratch, "the message is damaged, or is no '%s': %s; check what wrote it",
                         plan->message->name, in.flaw);
    if (UNLIKELY(decoder->problem))
        return cursor_reject_or_ignore(cursor, cursor->end, cursor->at, decoder->problem);
    cursor_add_row(cursor, ROW_INSERT);
    return true;
}

void proto_open(struct decoder *common)
{
    ((struct proto_decoder *)common)->slots = ARENA_NEW(
        &common->arena, struct proto_slot, ((const struct proto_plan *)common->plan)->slot_count);
}

void proto_close(struct decoder *common)
{
    struct proto_decoder *decoder = (struct proto_decoder *)common;
    for (uint32_t i = 0; i < ((const struct proto_plan *)common->plan)->slot_count; i++)
        bytes_free(&decoder->slots[i].gathered);
    bytes_free(&decoder->nest.stack);
}
