#include "operators/formats/avro/write.h"

#include "operators/expression/nested.h"
#include "operators/formats/binary/wire.h"

#define NO_BRANCH (-1)

/* A place in the schema, and what fills it. */
struct avro_target {
    const struct selection *from; /* NULL for a field that only the schema has */
    struct slice constant;        /* then its default */
    uint32_t field;               /* of the ROW around it */
    int32_t null_branch, value_branch;
    const struct avro_type *type; /* within the union, if there is one */
    struct conversion conversion;
    bool is_plain;             /* a scalar that always fits as it is */
    struct avro_target *parts; /* one for each of the type's, or of the fields of a union's ROW */
};

struct planning {
    struct arena *arena;
    const struct zone *zone, *instant_zone;
};

static bool plan_target(const struct planning *self, struct avro_target *target, const char *field,
                        const struct avro_type *type, struct error *error);

static int32_t null_branch_of(const struct avro_type *type)
{
    for (uint32_t i = 0; type->kind == AVRO_UNION && i < type->count; i++) {
        if (type->types[i]->kind == AVRO_NULL)
            return (int32_t)i;
    }
    return NO_BRANCH;
}

static bool plan_unfilled(struct arena *arena, const struct avro_type *record, uint32_t field,
                          struct slice *constant, struct error *error)
{
    if (avro_default(arena, record, field, constant))
        return true;
    int32_t branch = null_branch_of(record->types[field]);
    struct bytes encoded = {0};
    if (branch != NO_BRANCH)
        zigzag_append(&encoded, branch);
    *constant = arena_take(arena, &encoded);
    return branch != NO_BRANCH || record->types[field]->is_empty ||
           error_set(error, "the schema's field '%s' has no default, and no column fills it",
                     excerpt_of(slice_of(record->names[field])).text);
}

static bool plan_record(const struct planning *self, struct avro_target *target,
                        struct error *error)
{
    const struct avro_type *record = target->type;
    const struct selection *row = target->from;
    uint32_t *places = selection_match(self->arena, row, record->names, record->count, error);
    for (uint32_t field = 0; places && field < row->type->field_count; field++) {
        uint32_t i = places[field];
        if (i == NO_FIELD)
            return error_set(error, "the schema has no field for column '%s'",
                             row->fields[field].name);
        target->parts[i] = (struct avro_target){&row->fields[field], .field = field};
        if (!plan_target(self, &target->parts[i], record->names[i], record->types[i], error))
            return false;
    }
    for (uint32_t i = 0; places && i < record->count; i++) {
        if (!target->parts[i].from &&
            !plan_unfilled(self->arena, record, i, &target->parts[i].constant, error))
            return false;
    }
    return places;
}

static bool plan_value(const struct planning *self, struct avro_target *target, const char *field,
                       const struct avro_type *type, struct error *error)
{
    const struct type *column = target->from->type;
    static const enum avro_kind PLAIN[TYPE_KIND_COUNT] = {[TYPE_BOOLEAN] = AVRO_BOOLEAN,
                                                          [TYPE_INT] = AVRO_INT,
                                                          [TYPE_BIGINT] = AVRO_LONG,
                                                          [TYPE_DOUBLE] = AVRO_DOUBLE,
                                                          [TYPE_VARCHAR] = AVRO_STRING};
    target->is_plain = type->is_plain && type->kind == PLAIN[column->kind];
    target->type = type;
    target->parts = ARENA_NEW(self->arena, struct avro_target, type->count);
    if (type->kind == AVRO_RECORD && column->kind == TYPE_ROW)
        return plan_record(self, target, error);
    bool is_map = column->kind == TYPE_MAP && !type_has_non_string_key(column);
    if (type->kind == (is_map ? AVRO_MAP : AVRO_ARRAY) && (is_map || column->kind == TYPE_ARRAY)) {
        target->parts->from = &target->from->fields[is_map];
        return plan_target(self, target->parts, field, type->types[0], error);
    }
    struct written written = avro_written_for(type, column);
    return (type->kind > AVRO_NULL && type->kind < AVRO_RECORD &&
            conversion_plan_back(&target->conversion, written, column,
                                 written.kind == WRITTEN_INSTANT ? self->instant_zone
                                                                 : self->zone)) ||
           avro_refuse(self->arena, target->from, field, type, error);
}

/* For a ROW whose fields are named after a union's branches. */
static bool plan_choice(const struct planning *self, struct avro_target *target,
                        const struct avro_type *type, struct error *error)
{
    const struct selection *row = target->from;
    uint32_t *places = selection_match(self->arena, row, type->names, type->count, error);
    target->type = type;
    target->parts = ARENA_NEW(self->arena, struct avro_target, row->type->field_count);
    for (uint32_t i = 0; places && i < row->type->field_count; i++) {
        target->parts[i] =
            (struct avro_target){&row->fields[i], .value_branch = (int32_t)places[i]};
        if (places[i] == NO_FIELD || !plan_value(self, &target->parts[i], type->names[places[i]],
                                                 type->types[places[i]], error))
            return false;
    }
    return places;
}

/* The first branch that can hold every value of the column, or else the first that can hold some.
 */
static bool plan_union(const struct planning *self, struct avro_target *target, const char *field,
                       const struct avro_type *type, struct error *error)
{
    struct error *ignored = ARENA_NEW(self->arena, struct error, 1);
    if (*field && target->from->type->kind == TYPE_ROW && avro_without_null(type) == type &&
        plan_choice(self, target, type, ignored))
        return true;
    for (int is_picky = 1; is_picky >= 0; is_picky--) {
        for (uint32_t i = 0; i < type->count; i++) {
            const struct avro_type *branch = type->types[i];
            bool is_narrow = branch->kind == AVRO_ENUM || branch->kind == AVRO_FIXED ||
                             (branch->kind == AVRO_INT && target->from->type->kind == TYPE_BIGINT);
            target->value_branch = (int32_t)i;
            error_clear(ignored);
            if (branch == avro_without_null(type))
                return plan_value(self, target, field, branch, error);
            if (!(is_picky && is_narrow) && plan_value(self, target, field, branch, ignored))
                return true;
        }
    }
    return selection_refuse(self->arena, target->from, field, "a union", NULL, error);
}

static bool plan_target(const struct planning *self, struct avro_target *target, const char *field,
                        const struct avro_type *type, struct error *error)
{
    target->null_branch = null_branch_of(type);
    target->value_branch = NO_BRANCH;
    return (type->kind == AVRO_UNION ? plan_union : plan_value)(self, target, field, type, error);
}

bool avro_writer_plan(struct arena *arena, const struct format_request *request,
                      struct format_settings settings, bool is_nullable, struct avro_writer *writer,
                      struct error *error)
{
    bool is_legacy = setting_integer(settings, "timestamp_mapping.legacy");
    const char *given = writer->schema;
    writer->schema =
        given ? given : avro_schema_of(arena, request->schema, is_legacy, is_nullable, error);
    const struct avro_type *schema =
        writer->schema ? avro_schema_parse(arena, slice_of(writer->schema), error) : NULL;
    if (schema && request->schema->field_count == 1 &&
        avro_without_null(schema)->kind < AVRO_RECORD)
        schema = avro_wrap(arena, request->schema->fields[0].name, schema);
    struct avro_target *root = ARENA_NEW(arena, struct avro_target, 1);
    root->from = selection_of_all(arena, request->schema);
    writer->root = root;
    struct planning planning = {arena, request->zone, is_legacy ? NULL : request->zone};
    return (schema && plan_target(&planning, root, "", schema, error)) ||
           (given && error_prefix(error, "the table does not go with its Avro schema: "));
}

static bool write_value(const struct avro_target *target, struct value value, struct bytes *out,
                        struct error *error);

static bool refuse(const struct avro_target *target, const char *what, struct error *error)
{
    return error_set(error,
                     "a row has %s in column '%s', which its field in the Avro schema cannot hold; "
                     "filter such rows out, or mend them in the query",
                     what, target->from->name);
}

static ALWAYS_INLINE void write_bytes(struct slice bytes, struct bytes *out)
{
    zigzag_append(out, (int64_t)bytes.size);
    bytes_append(out, bytes.data, bytes.size);
}

static bool write_row(const struct avro_target *record, struct slice row, struct bytes *out,
                      struct error *error)
{
    struct nested_reader reader = {0};
    uint32_t next = UINT32_MAX;
    for (uint32_t i = 0; i < record->type->count; i++) {
        const struct avro_target *part = &record->parts[i];
        struct value value = VALUE_NULL;
        if (part->from && next > part->field) {
            reader = nested_open(record->from->type, row);
            next = 0;
        }
        for (; part->from && next <= part->field; next++)
            nested_next(&reader, &value);
        if (!write_value(part, value, out, error))
            return false;
    }
    return true;
}

static bool write_items(const struct avro_target *target, struct slice items, struct bytes *out,
                        struct error *error)
{
    const struct type *type = target->from->type;
    struct nested_reader reader = nested_open(type, items);
    if (items.size)
        zigzag_append(out, (int64_t)(nested_count(type, items) / type->field_count));
    for (struct value value; nested_next(&reader, &value);) {
        if (type->kind == TYPE_MAP) {
            if (value.null)
                return refuse(target, "a NULL key", error);
            write_bytes(value.bytes, out);
            nested_next(&reader, &value);
        }
        if (!write_value(target->parts, value, out, error))
            return false;
    }
    zigzag_append(out, 0);
    return true;
}

static bool write_choice(const struct avro_target *target, struct slice row, struct bytes *out,
                         struct error *error)
{
    struct nested_reader reader = nested_open(target->from->type, row);
    size_t start = out->size;
    struct value value;
    for (const struct avro_target *part = target->parts; nested_next(&reader, &value); part++) {
        if (!value.null && out->size > start)
            return refuse(target, "values for two branches of a union", error);
        if (!value.null && !write_value(part, value, out, error))
            return false;
    }
    return out->size > start || write_value(target, VALUE_NULL, out, error);
}

static void write_instant(const struct conversion *conversion, struct value value,
                          struct bytes *out)
{
    char text[CALENDAR_TEXT_BYTES],
        *end = moment_write(text, convert_back_moment(conversion, value), 'T', -1);
    *end = 'Z';
    write_bytes(slice_between(text, end + 1), out);
}

static bool write_symbol(const struct avro_target *target, struct slice text, struct bytes *out,
                         struct error *error)
{
    for (uint32_t i = 0; i < target->type->count; i++) {
        if (text_is(text, target->type->names[i])) {
            zigzag_append(out, i);
            return true;
        }
    }
    return refuse(target, "a string that is none of the enum's symbols", error);
}

/* A value of the kind bytes or fixed. False if it has not the size of the latter. */
static bool write_binary(const struct avro_target *target, struct value value, struct bytes *out)
{
    bool is_decimal = target->conversion.written.kind == WRITTEN_LONG_DECIMAL;
    size_t least = is_decimal ? big_endian_size(value.i128) : value.bytes.size;
    size_t size = target->type->kind == AVRO_FIXED ? target->type->size_bytes : least;
    if (is_decimal ? least > size : least != size)
        return false;
    if (target->type->kind == AVRO_BYTES)
        zigzag_append(out, (int64_t)size);
    if (is_decimal)
        big_endian_append(out, value.i128, size);
    else
        bytes_append(out, value.bytes.data, size);
    return true;
}

static bool write_value(const struct avro_target *target, struct value value, struct bytes *out,
                        struct error *error)
{
    if (!target->from) {
        bytes_append(out, target->constant.data, target->constant.size);
        return true;
    }
    int32_t branch = value.null ? target->null_branch : target->value_branch;
    if (branch != NO_BRANCH)
        zigzag_append(out, branch);
    if (value.null)
        return branch != NO_BRANCH || refuse(target, "NULL", error);
    if (UNLIKELY(target->conversion.written.kind == WRITTEN_TEXT_INSTANT &&
                 target->conversion.op)) {
        write_instant(&target->conversion, value, out);
        return true;
    }
    if (target->conversion.op && !convert_back(&target->conversion, &value))
        return refuse(target, "a value out of range", error);
    switch (target->type->kind) {
    case AVRO_BOOLEAN:
        number_append(out, (uint64_t)value.i64, 1);
        return true;
    case AVRO_FLOAT:
        float_append(out, value.f64);
        return true;
    case AVRO_DOUBLE:
        number_append(out, (uint64_t)value.i64, sizeof(double));
        return true;
    case AVRO_STRING:
        write_bytes(value.bytes, out);
        return true;
    case AVRO_BYTES:
    case AVRO_FIXED:
        return write_binary(target, value, out) || refuse(target, "a value of another size", error);
    case AVRO_ENUM:
        return write_symbol(target, value.bytes, out, error);
    case AVRO_UNION:
        return write_choice(target, value.bytes, out, error);
    case AVRO_RECORD:
        return write_row(target, value.bytes, out, error);
    case AVRO_ARRAY:
    case AVRO_MAP:
        return write_items(target, value.bytes, out, error);
    default:
        zigzag_append(out, value.i64);
        return true;
    }
}

/* The commonest values go without a call. Returns whether this was one. */
static ALWAYS_INLINE bool write_plain(const struct avro_target *target, struct value value,
                                      struct bytes *out)
{
    if (value.null || !target->is_plain)
        return false;
    enum avro_kind kind = target->type->kind;
    char *at = bytes_reserve(out, 2 * VARINT_BYTES + (kind == AVRO_STRING ? value.bytes.size : 0));
    if (target->value_branch != NO_BRANCH)
        at = varint_write(at, zigzag_of(target->value_branch));
    if (kind == AVRO_STRING)
        at = mempcpy(varint_write(at, 2 * value.bytes.size),
                     value.bytes.size ? value.bytes.data : "", value.bytes.size);
    else if (kind == AVRO_INT || kind == AVRO_LONG)
        at = varint_write(at, zigzag_of(value.i64));
    else
        at = (char *)memcpy(at, &value.i64, sizeof value.i64) + (kind == AVRO_DOUBLE ? 8 : 1);
    out->size = (size_t)(at - out->data);
    return true;
}

bool avro_write_record(const struct avro_writer *writer, const struct batch *batch, uint32_t row,
                       struct bytes *out, struct error *error)
{
    const struct avro_target *root = writer->root;
    if (root->value_branch != NO_BRANCH)
        zigzag_append(out, root->value_branch);
    for (const struct avro_target *part = root->parts; part < root->parts + root->type->count;
         part++) {
        struct value value =
            part->from ? column_get(&batch->columns[part->field], row) : VALUE_NULL;
        if (!write_plain(part, value, out) && !write_value(part, value, out, error))
            return false;
    }
    return true;
}
