#include "operators/formats/protobuf/write.h"

#include "operators/expression/nested.h"
#include "operators/expression/number.h"

struct proto_target {
    struct proto_mapping mapping;
    struct value fallback; /* for a NULL in a list or a map, as the field holds it */
    uint64_t oneof_bit;    /* shared by the columns of a oneof that has several */
    const struct proto_writing *message;
};

struct proto_writing {
    const struct type *row;
    struct proto_target *targets; /* one for each of its fields */
};

struct planning {
    struct arena *arena;
    const struct zone *zone;
    struct slice null_text;
};

static bool check_required(const struct proto_type *type, const struct proto_writing *writing,
                           struct error *error)
{
    for (uint32_t n = 0; n < type->count; n++) {
        const struct proto_field *field = &type->fields[n];
        bool is_missing = field->is_required;
        for (uint32_t i = 0; is_missing && i < writing->row->field_count; i++)
            is_missing = writing->targets[i].mapping.field != field;
        if (is_missing)
            return error_set(error, "no column fills the required field '%s' of '%s'; add one",
                             field->name, type->name);
    }
    return true;
}

static bool number_oneofs(struct proto_writing *writing, struct error *error)
{
    struct proto_target *targets = writing->targets;
    uint64_t next_bit = 1;
    for (uint32_t i = 0; i < writing->row->field_count; i++) {
        uint32_t oneof = targets[i].mapping.field->oneof, first = 0;
        while (oneof != NO_ONEOF && targets[first].mapping.field->oneof != oneof)
            first++;
        if (oneof == NO_ONEOF || first == i)
            continue;
        if (!targets[first].oneof_bit) {
            targets[first].oneof_bit = next_bit;
            next_bit <<= 1;
        }
        if (!(targets[i].oneof_bit = targets[first].oneof_bit))
            return error_set(error,
                             "the columns fill over 64 oneofs of one message; leave some out");
    }
    return true;
}

static const struct proto_writing *plan(const struct planning *self, const struct proto_type *type,
                                        const struct selection *row, struct error *error)
{
    struct arena *arena = self->arena;
    struct proto_writing writing = {row->type,
                                    ARENA_NEW(arena, struct proto_target, row->type->field_count)};
    const uint32_t *places = proto_match(arena, row, type, error);
    for (uint32_t i = 0; places && i < row->type->field_count; i++) {
        const struct proto_field *field = &type->fields[places[i]];
        struct proto_target *target = &writing.targets[i];
        target->mapping = (struct proto_mapping){field, &row->fields[i]};
        if (!proto_map(arena, &target->mapping, self->zone, true, error) ||
            (target->mapping.shape == SHAPE_MESSAGE &&
             !(target->message = plan(self, field->type, target->mapping.item, error))))
            return NULL;
        target->fallback = field->kind == PROTO_STRING ? (struct value){.bytes = self->null_text}
                                                       : proto_default(arena, field);
    }
    return places && check_required(type, &writing, error) && number_oneofs(&writing, error)
               ? arena_copy(arena, &writing, sizeof writing)
               : NULL;
}

const struct proto_writing *proto_plan_writing(struct arena *arena,
                                               const struct format_request *request,
                                               const struct proto_type *message,
                                               struct slice null_text, struct error *error)
{
    return plan(&(struct planning){arena, request->zone, null_text}, message,
                selection_of_all(arena, request->schema), error);
}

static bool refuse(const struct proto_target *target, const char *what, struct error *error)
{
    return error_set(
        error,
        "a row has %s in column '%s', which its Protobuf field cannot hold; filter such "
        "rows out, or mend them in the query",
        what, target->mapping.column->name);
}

static ALWAYS_INLINE void write_tag(const struct proto_field *field, enum wire_type type,
                                    struct bytes *out)
{
    varint_append(out, proto_tag((uint32_t)field->number, type));
}

static ALWAYS_INLINE void write_scalar(const struct proto_field *field, struct value value,
                                       struct bytes *out)
{
    if (field->wire_type == WIRE_VARINT) {
        varint_append(out,
                      field->kind >= PROTO_SINT32 ? zigzag_of(value.i64) : (uint64_t)value.i64);
    } else if (field->wire_type == WIRE_BYTES) {
        varint_append(out, value.bytes.size);
        bytes_append(out, value.bytes.data, value.bytes.size);
    } else if (field->kind == PROTO_FLOAT) {
        float_append(out, value.f64);
    } else if (field->kind != PROTO_GROUP) {
        number_append(out, (uint64_t)value.i64, field->wire_type == WIRE_EIGHT ? 8 : 4);
    } else { /* an empty one */
        write_tag(field, WIRE_GROUP_END, out);
    }
}

/* A size comes before what it counts, and mostly takes one byte. */
static size_t begin_sized(struct bytes *out)
{
    bytes_append_char(out, 0);
    return out->size;
}

static void end_sized(struct bytes *out, size_t start)
{
    char head[VARINT_BYTES];
    size_t size = out->size - start, more = (size_t)(varint_write(head, size) - head) - 1;
    if (more) {
        bytes_reserve(out, more);
        memmove(out->data + start + more, out->data + start, size);
        out->size += more;
    }
    memcpy(out->data + start - 1, head, more + 1);
}

/* By its name, or by the digits that a reader made of an unknown number. */
static bool find_number(const struct proto_type *type, struct value *value)
{
    for (uint32_t i = 0; i < type->count; i++) {
        if (text_is(value->bytes, type->names[i])) {
            value->i64 = type->fields[i].number;
            return true;
        }
    }
    return integer_parse(value->bytes, &value->i64) && value->i64 == (int32_t)value->i64;
}

static ALWAYS_INLINE bool convert_scalar(const struct proto_target *target, struct value *value,
                                         struct error *error)
{
    const struct proto_mapping *mapping = &target->mapping;
    if (mapping->shape == SHAPE_NAME)
        return find_number(mapping->field->type, value) ||
               refuse(target, "a string that is none of the enum's names", error);
    return !mapping->conversion.op || convert_back(&mapping->conversion, value) ||
           refuse(target, "a value out of range", error);
}

static bool write_field(const struct proto_target *target, struct value value, uint64_t *oneofs,
                        struct bytes *out, struct error *error);
static bool write_item(const struct proto_target *target, struct value value, struct bytes *out,
                       struct error *error);

static bool write_contents(const struct proto_target *target, struct value value, struct bytes *out,
                           struct error *error)
{
    const struct proto_mapping *mapping = &target->mapping;
    if (mapping->shape == SHAPE_TIMESTAMP) {
        struct moment moment = convert_back_moment(&mapping->conversion, value);
        varint_append(out, proto_tag(1, WIRE_VARINT));
        varint_append(out, (uint64_t)moment.seconds);
        varint_append(out, proto_tag(2, WIRE_VARINT));
        varint_append(out, (uint64_t)moment.nanos);
        return true;
    }
    if (mapping->shape == SHAPE_WRAPPER) {
        const struct proto_field *inner = mapping->field->type->fields;
        if (!convert_scalar(target, &value, error))
            return false;
        write_tag(inner, inner->wire_type, out);
        write_scalar(inner, value, out);
        return true;
    }
    struct nested_reader reader = nested_open(target->message->row, value.bytes);
    uint64_t oneofs = 0;
    for (const struct proto_target *part = target->message->targets; nested_next(&reader, &value);
         part++) {
        if (!(target->message->row->kind == TYPE_MAP
                  ? write_item(part, value, out, error)
                  : write_field(part, value, &oneofs, out, error)))
            return false;
    }
    return true;
}

/* Writes even a default. In a packed list, it has no tag. */
static bool write_item(const struct proto_target *target, struct value value, struct bytes *out,
                       struct error *error)
{
    const struct proto_field *field = target->mapping.field;
    if (!field->is_packed)
        write_tag(field, field->wire_type, out);
    if (value.null || target->mapping.shape <= SHAPE_NAME) {
        bool ok = value.null || convert_scalar(target, &value, error);
        if (ok)
            write_scalar(field, value.null ? target->fallback : value, out);
        return ok;
    }
    size_t start = field->kind == PROTO_GROUP ? 0 : begin_sized(out);
    bool ok = write_contents(target, value, out, error);
    if (field->kind == PROTO_GROUP)
        write_tag(field, WIRE_GROUP_END, out);
    else
        end_sized(out, start);
    return ok;
}

static bool write_items(const struct proto_target *target, struct slice items, struct bytes *out,
                        struct error *error)
{
    const struct proto_field *field = target->mapping.field;
    const struct type *type = target->mapping.column->type;
    bool is_packed = field->is_packed && items.size;
    if (is_packed)
        write_tag(field, WIRE_BYTES, out);
    size_t start = is_packed ? begin_sized(out) : 0;
    struct nested_reader reader = nested_open(type, items);
    struct value value;
    for (const char *entry = reader.next; nested_next(&reader, &value); entry = reader.next) {
        if (type->kind == TYPE_MAP && nested_next(&reader, &value))
            value = (struct value){.bytes = slice_between(entry, reader.next)};
        if (!write_item(target, value, out, error))
            return false;
    }
    if (is_packed)
        end_sized(out, start);
    return true;
}

static bool write_field(const struct proto_target *target, struct value value, uint64_t *oneofs,
                        struct bytes *out, struct error *error)
{
    const struct proto_field *field = target->mapping.field;
    if (value.null)
        return !field->is_required || refuse(target, "NULL", error);
    if (UNLIKELY(*oneofs & target->oneof_bit))
        return refuse(target, "a second value for a oneof", error);
    *oneofs |= target->oneof_bit;
    if (field->is_repeated)
        return write_items(target, value.bytes, out, error);
    if (target->mapping.shape > SHAPE_NAME)
        return write_item(target, value, out, error);
    if (!convert_scalar(target, &value, error))
        return false;
    if (field->has_presence ||
        (field->wire_type == WIRE_BYTES ? value.bytes.size > 0 : value.i64 != 0)) {
        write_tag(field, field->wire_type, out);
        write_scalar(field, value, out);
    }
    return true;
}

bool proto_write(const struct proto_writing *writing, const struct batch *batch, uint32_t row,
                 struct bytes *out, struct error *error)
{
    uint64_t oneofs = 0;
    for (uint32_t i = 0; i < writing->row->field_count; i++) {
        if (!write_field(&writing->targets[i], column_get(&batch->columns[i], row), &oneofs, out,
                         error))
            return false;
    }
    return true;
}
