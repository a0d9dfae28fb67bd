/* Which fields go with which columns. */
#include <stdlib.h>

#include "operators/formats/protobuf/descriptor.h"

#define MOST_TYPES 100000

static const struct written TIMESTAMP = {WRITTEN_INSTANT, 64, 9};

static bool holds_message(const struct proto_field *field)
{
    return field->kind == PROTO_MESSAGE || field->kind == PROTO_GROUP;
}

static bool is_timestamp(const struct proto_type *type)
{
    return strcmp(type->name, "google.protobuf.Timestamp") == 0;
}

static bool is_wrapper(const struct proto_type *type)
{
    return strcmp(type->file.name, "google/protobuf/wrappers.proto") == 0 && type->count == 1 &&
           !holds_message(type->fields);
}

static bool check_type(const struct proto_field *field, struct error *error)
{
    return field->type || (!holds_message(field) && field->kind != PROTO_ENUM) ||
           error_set(error,
                     "the descriptor set lacks the type '%s'; make it with --include_imports",
                     excerpt_of(slice_of(field->type_name)).text);
}

struct inference {
    struct arena *arena;
    uint32_t depth, type_count;
    struct error *error;
};

static const struct type *infer_field(struct inference *self, const struct proto_field *field);

/* NULL for one that holds nothing. */
static const struct type *infer_message(struct inference *self, const struct proto_type *message)
{
    if (++self->depth > SCHEMA_DEEPEST || (self->type_count += message->count) > MOST_TYPES)
        error_set(self->error, "the message '%s' holds itself, or too much else",
                  excerpt_of(slice_of(message->name)).text);
    struct field *fields = ARENA_NEW(self->arena, struct field, message->count);
    uint32_t count = 0;
    for (uint32_t i = 0; i < message->count && !error_is_set(self->error); i++) {
        fields[count] = (struct field){message->names[i], infer_field(self, &message->fields[i])};
        count += fields[count].type != NULL;
    }
    self->depth--;
    return count ? type_row(self->arena, fields, count) : NULL;
}

static const struct type *infer_field(struct inference *self, const struct proto_field *field)
{
    struct arena *arena = self->arena;
    if (!check_type(field, self->error))
        return NULL;
    const struct type *type = field->kind == PROTO_ENUM   ? type_of(TYPE_VARCHAR)
                              : !holds_message(field)     ? written_type(arena, field->written)
                              : is_timestamp(field->type) ? written_type(arena, TIMESTAMP)
                              : is_wrapper(field->type)
                                  ? written_type(arena, field->type->fields->written)
                                  : infer_message(self, field->type);
    if (!type || !field->is_repeated)
        return type;
    if (!holds_message(field) || !field->type->is_map_entry || type->kind != TYPE_ROW)
        return type_array(arena, type);
    return type->field_count == 2 ? type_map(arena, type->fields[0].type, type->fields[1].type)
                                  : NULL;
}

const struct type *proto_columns_of(struct arena *arena, const struct proto_type *message,
                                    struct error *error)
{
    const struct type *row = infer_message(&(struct inference){arena, .error = error}, message);
    if (!row)
        error_set(error, "the message has no field that holds a value");
    return error_is_set(error) ? NULL : row;
}

static bool map_item(struct proto_mapping *mapping, const struct zone *zone, bool is_for_writing)
{
    const struct proto_field *field = mapping->field;
    const struct type *type = mapping->item->type;
    struct written written = field->written;
    if (field->kind == PROTO_ENUM && type_is_string(type)) {
        mapping->shape = SHAPE_NAME;
        return true;
    }
    if (holds_message(field) && type_is_nested(type)) {
        mapping->shape = SHAPE_MESSAGE;
        return type->kind == TYPE_ROW || (mapping->item == mapping->column && field->is_repeated);
    }
    if (holds_message(field)) {
        bool is_time = is_timestamp(field->type) && type_is_timestamp(type);
        if (!is_time && !is_wrapper(field->type))
            return false;
        mapping->shape = is_time ? SHAPE_TIMESTAMP : SHAPE_WRAPPER;
        written = is_time ? TIMESTAMP : field->type->fields->written;
    }
    return (is_for_writing ? conversion_plan_back : conversion_plan)(&mapping->conversion, written,
                                                                     type, zone);
}

bool proto_map(struct arena *arena, struct proto_mapping *mapping, const struct zone *zone,
               bool is_for_writing, struct error *error)
{
    const struct proto_field *field = mapping->field;
    const struct selection *column = mapping->column;
    if (!check_type(field, error))
        return false;
    bool is_array = field->is_repeated && column->type->kind == TYPE_ARRAY;
    bool is_map =
        column->type->kind == TYPE_MAP && holds_message(field) && field->type->is_map_entry;
    mapping->item = is_array ? column->fields : column;
    if ((!field->is_repeated || is_array || is_map) && map_item(mapping, zone, is_for_writing))
        return true;
    struct inference inference = {arena, .error = &(struct error){0}};
    const struct type *fitting = infer_field(&inference, field);
    return selection_refuse(arena, column, field->name, "of another type",
                            error_is_set(inference.error) ? NULL : fitting, error);
}

const uint32_t *proto_match(struct arena *arena, const struct selection *row,
                            const struct proto_type *message, struct error *error)
{
    static const uint32_t KEY_AND_VALUE[] = {0, 1};
    if (row->type->kind == TYPE_MAP)
        return KEY_AND_VALUE;
    const uint32_t *places = selection_match(arena, row, message->names, message->count, error);
    for (uint32_t i = 0; places && i < row->type->field_count; i++) {
        if (places[i] != NO_FIELD)
            continue;
        struct suggestion best = suggestion_for(row->type->fields[i].name);
        for (uint32_t n = 0; n < message->count; n++)
            suggestion_offer(&best, message->names[n]);
        error_set(error, "the message '%s' has no field for column '%s'", message->name,
                  row->fields[i].name);
        error_suggest(error, &best);
        return NULL;
    }
    return places;
}

/* A default of bytes has C's escapes, with numbers in octal. */
static struct slice unescape(struct arena *arena, const char *text)
{
    char *start = arena_alloc(arena, strlen(text)), *out = start;
    while (*text) {
        unsigned byte = (uint8_t)*text++;
        if (byte == '\\' && is_digit(*text)) {
            byte = 0;
            for (int i = 0; i < 3 && is_digit(*text); i++)
                byte = 8 * byte + (unsigned)(*text++ - '0');
        } else if (byte == '\\' && *text) {
            byte = *text == 'n' ? '\n' : *text == 'r' ? '\r' : *text == 't' ? '\t' : (uint8_t)*text;
            text++;
        }
        *out++ = (char)byte;
    }
    return slice_between(start, out);
}

struct value proto_default(struct arena *arena, const struct proto_field *field)
{
    struct slice text = arena_copy_slice(arena, field->fallback.bytes);
    if (field->kind == PROTO_ENUM) {
        uint32_t i = field->type->count - 1;
        while (i && !text_is(text, field->type->names[i]))
            i--;
        return (struct value){.i64 = field->type->fields[i].number};
    }
    if (field->wire_type == WIRE_BYTES || field->wire_type == WIRE_GROUP)
        return (struct value){.bytes = field->kind == PROTO_STRING  ? text
                                       : field->kind == PROTO_BYTES ? unescape(arena, text.data)
                                                                    : (struct slice){text.data, 0}};
    if (field->written.kind == WRITTEN_FLOATING)
        return (struct value){.f64 = field->kind == PROTO_FLOAT ? strtof(text.data, NULL)
                                                                : strtod(text.data, NULL)};
    return (struct value){.i64 = field->kind == PROTO_BOOL
                                     ? text_is(text, "true")
                                     : (int64_t)strtoull(text.data, NULL, 10)};
}
