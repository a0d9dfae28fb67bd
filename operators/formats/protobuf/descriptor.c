#include "operators/formats/protobuf/descriptor.h"

#include <ctype.h>
#include <stdlib.h>

#define MOST_SHOWN_NAMES 12

/* The numbers of the fields of descriptor.proto. */
enum { SET_FILE = 1, NAME = 1 };
enum { FILE_PACKAGE = 2, FILE_MESSAGE = 4, FILE_ENUM, FILE_OPTIONS = 8, FILE_SYNTAX = 12 };
enum { JAVA_PACKAGE = 1, JAVA_OUTER_CLASS = 8, JAVA_MULTIPLE_FILES = 10 };
enum { TYPE_FIELD = 2, TYPE_MESSAGE, TYPE_ENUM, TYPE_OPTIONS = 7, TYPE_ONEOF };
enum { VALUE_NUMBER = 2, OPTION_PACKED = 2, OPTION_MAP_ENTRY = 7 };
enum {
    FIELD_NUMBER = 3,
    FIELD_LABEL,
    FIELD_KIND,
    FIELD_TYPE,
    FIELD_DEFAULT,
    FIELD_OPTIONS,
    FIELD_ONEOF
};
enum { LABEL_REQUIRED = 2, LABEL_REPEATED };

struct parsing {
    struct arena *arena;
    struct proto_set *set;
    struct proto_file file;
    bool is_proto3;
    const char *flaw;
};

/* What the types within a file or a message share. */
struct scope {
    const char *name, *class_name; /* what theirs start with */
    uint32_t depth;
    struct slice indexes;
};

static struct value find(struct parsing *self, struct slice message, uint32_t number,
                         enum wire_type type)
{
    struct wire in = wire_of(message);
    struct value value = proto_find(&in, proto_tag(number, type));
    self->flaw = self->flaw ? self->flaw : in.flaw;
    return value;
}

static int64_t number_in(struct parsing *self, struct slice message, uint32_t number)
{
    return find(self, message, number, WIRE_VARINT).i64;
}

static struct slice bytes_in(struct parsing *self, struct slice message, uint32_t number)
{
    return find(self, message, number, WIRE_BYTES).bytes;
}

static const char *text_in(struct parsing *self, struct slice message, uint32_t number)
{
    return arena_copy_slice(self->arena, utf8_mended(self->arena, bytes_in(self, message, number)))
        .data;
}

static void describe_kind(struct proto_field *field)
{
    static const struct {
        enum wire_type wire_type;
        struct written written;
    } KINDS[] = {
        [PROTO_DOUBLE] = {WIRE_EIGHT, {WRITTEN_FLOATING, 64}},
        {WIRE_FOUR, {WRITTEN_FLOATING, 32}},
        {WIRE_VARINT, {WRITTEN_INTEGER, 64}},
        {WIRE_VARINT, {WRITTEN_UNSIGNED, 64}},
        {WIRE_VARINT, {WRITTEN_INTEGER, 32}},
        {WIRE_EIGHT, {WRITTEN_UNSIGNED, 64}},
        {WIRE_FOUR, {WRITTEN_UNSIGNED, 32}},
        {WIRE_VARINT, {WRITTEN_BOOLEAN}},
        {WIRE_BYTES, {WRITTEN_TEXT}},
        {WIRE_GROUP},
        {WIRE_BYTES},
        {WIRE_BYTES, {WRITTEN_BYTES}},
        {WIRE_VARINT, {WRITTEN_UNSIGNED, 32}},
        {WIRE_VARINT, {WRITTEN_INTEGER, 32}},
        {WIRE_FOUR, {WRITTEN_INTEGER, 32}},
        {WIRE_EIGHT, {WRITTEN_INTEGER, 64}},
        {WIRE_VARINT, {WRITTEN_INTEGER, 32}},
        {WIRE_VARINT, {WRITTEN_INTEGER, 64}},
    };
    field->wire_type = KINDS[field->kind].wire_type;
    field->written = KINDS[field->kind].written;
}

static struct proto_field read_field(struct parsing *self, struct slice bytes, uint32_t oneof_count)
{
    int64_t number = number_in(self, bytes, FIELD_NUMBER),
            kind = number_in(self, bytes, FIELD_KIND);
    int64_t label = number_in(self, bytes, FIELD_LABEL);
    struct value oneof = find(self, bytes, FIELD_ONEOF, WIRE_VARINT);
    if (number < 1 || number > MOST_FIELD_NUMBER || kind < PROTO_DOUBLE || kind > PROTO_SINT64 ||
        (!oneof.null && (uint64_t)oneof.i64 >= oneof_count)) {
        self->flaw = "a field is damaged";
        return (struct proto_field){0};
    }
    struct proto_field field = {text_in(self, bytes, NAME),
                                (int32_t)number,
                                (enum proto_kind)kind,
                                .is_repeated = label == LABEL_REPEATED,
                                .is_required = label == LABEL_REQUIRED,
                                .oneof = oneof.null ? NO_ONEOF : (uint32_t)oneof.i64,
                                .fallback = find(self, bytes, FIELD_DEFAULT, WIRE_BYTES),
                                .type_name = text_in(self, bytes, FIELD_TYPE)};
    describe_kind(&field);
    struct value packed =
        find(self, bytes_in(self, bytes, FIELD_OPTIONS), OPTION_PACKED, WIRE_VARINT);
    field.is_packed = field.is_repeated && field.wire_type != WIRE_BYTES && kind != PROTO_GROUP &&
                      (packed.null ? self->is_proto3 : packed.i64);
    field.has_presence = !self->is_proto3 || !oneof.null || kind == PROTO_MESSAGE;
    return field;
}

static void read_fields(struct parsing *self, struct slice bytes, struct proto_type *type)
{
    struct value each;
    for (struct wire in = wire_of(bytes);
         proto_seek(&in, proto_tag(TYPE_ONEOF, WIRE_BYTES), &each);)
        type->oneof_count++;
    for (struct wire in = wire_of(bytes);
         proto_seek(&in, proto_tag(TYPE_FIELD, WIRE_BYTES), &each);) {
        *ARENA_APPEND(self->arena, type->fields, type->count) =
            type->is_enum ? (struct proto_field){text_in(self, each.bytes, NAME),
                                                 (int32_t)number_in(self, each.bytes, VALUE_NUMBER)}
                          : read_field(self, each.bytes, type->oneof_count);
    }
    type->names = ARENA_NEW(self->arena, const char *, type->count);
    for (uint32_t i = 0; i < type->count; i++)
        type->names[i] = type->fields[i].name;
    type->is_map_entry = number_in(self, bytes_in(self, bytes, TYPE_OPTIONS), OPTION_MAP_ENTRY) &&
                         type->count == 2 && !type->fields[0].is_repeated &&
                         !type->fields[1].is_repeated;
}

/* A count and the indexes, or for the first message a zero. */
static struct slice counted_indexes(struct arena *arena, struct scope scope)
{
    struct bytes out = {0};
    if (scope.depth > 1 || scope.indexes.data[0])
        zigzag_append(&out, scope.depth);
    bytes_append(&out, scope.indexes.data, scope.indexes.size);
    return arena_take(arena, &out);
}

static void read_types(struct parsing *self, struct slice parent, uint32_t number, bool is_enum,
                       struct scope scope)
{
    struct arena *arena = self->arena;
    struct wire in = wire_of(parent);
    struct value each;
    for (int64_t index = 0; !self->flaw && proto_seek(&in, proto_tag(number, WIRE_BYTES), &each);
         index++) {
        const char *name = text_in(self, each.bytes, NAME);
        struct bytes indexes = {0};
        bytes_append(&indexes, scope.indexes.data, scope.indexes.size);
        zigzag_append(&indexes, index);
        struct proto_type type = {arena_printf(arena, "%s%s", scope.name, name),
                                  arena_printf(arena, "%s%s", scope.class_name, name), is_enum,
                                  .file = self->file};
        struct scope inner = {arena_printf(arena, "%s.", type.name),
                              arena_printf(arena, "%s$", type.class_name), scope.depth + 1,
                              arena_take(arena, &indexes)};
        type.indexes = counted_indexes(arena, inner);
        read_fields(self, each.bytes, &type);
        *ARENA_APPEND(arena, self->set->types, self->set->type_count) = type;
        if (inner.depth > SCHEMA_DEEPEST || strlen(type.name) + strlen(type.class_name) > 4096)
            self->flaw = "a type is nested over 100 deep, or its name is too long";
        if (!is_enum) {
            read_types(self, each.bytes, TYPE_MESSAGE, false, inner);
            read_types(self, each.bytes, TYPE_ENUM, true, inner);
        }
    }
}

/* As protoc names it: "shop/order_items.proto" gives "OrderItems". */
static const char *outer_class(struct parsing *self)
{
    const char *slash = strrchr(self->file.name, '/'), *at = slash ? slash + 1 : self->file.name;
    const char *dot = strrchr(at, '.');
    char *name = arena_zalloc(self->arena, strlen(at) + 1), *out = name;
    for (bool starts_word = true; *at && at != dot; starts_word = !is_letter(*at++)) {
        if (is_letter(*at) || is_digit(*at))
            *out++ = (char)(starts_word ? toupper(*at) : *at);
    }
    return name;
}

static void read_file(struct parsing *self, struct slice bytes)
{
    struct arena *arena = self->arena;
    self->file = (struct proto_file){text_in(self, bytes, NAME), bytes};
    *ARENA_APPEND(arena, self->set->files, self->set->file_count) = self->file;
    struct slice syntax = bytes_in(self, bytes, FILE_SYNTAX),
                 options = bytes_in(self, bytes, FILE_OPTIONS);
    self->is_proto3 = text_is(syntax, "proto3");
    if (text_is(syntax, "editions"))
        self->flaw = "a file has an edition, and not the syntax proto2 or proto3";
    const char *package = text_in(self, bytes, FILE_PACKAGE),
               *java = text_in(self, options, JAVA_PACKAGE);
    const char *outer = text_in(self, options, JAVA_OUTER_CLASS);
    java = *java ? java : package;
    outer = number_in(self, options, JAVA_MULTIPLE_FILES) ? "" : *outer ? outer : outer_class(self);
    struct scope scope = {
        arena_printf(arena, "%s%s", package, *package ? "." : ""),
        arena_printf(arena, "%s%s%s%s", java, *java ? "." : "", outer, *outer ? "$" : "")};
    read_types(self, bytes, FILE_MESSAGE, false, scope);
    read_types(self, bytes, FILE_ENUM, true, scope);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct proto_type *)a)->name, ((const struct proto_type *)b)->name);
}

static const struct proto_type *type_named(const struct proto_set *set, const char *name)
{
    return bsearch(&(struct proto_type){name + (*name == '.')}, set->types, set->type_count,
                   sizeof *set->types, by_name);
}

bool proto_set_read(struct arena *arena, struct slice bytes, struct proto_set *set,
                    struct error *error)
{
    struct parsing self = {arena, set};
    struct wire in = wire_of(bytes);
    for (struct value file; !self.flaw && proto_seek(&in, proto_tag(SET_FILE, WIRE_BYTES), &file);)
        read_file(&self, file.bytes);
    wire_fail(&in, self.flaw);
    wire_fail(&in, set->type_count ? NULL : "it has no message");
    if (in.flaw)
        return error_set(error,
                         "this is no descriptor set that weir can read (%s); make one with `protoc "
                         "--include_imports --descriptor_set_out=FILE NAME.proto`",
                         in.flaw);
    qsort(set->types, set->type_count, sizeof *set->types, by_name);
    for (const struct proto_type *type = set->types; type < set->types + set->type_count; type++) {
        for (uint32_t i = 0; !type->is_enum && i < type->count; i++) {
            struct proto_field *field = &type->fields[i];
            const struct proto_type *found = type_named(set, field->type_name);
            bool is_message = field->kind == PROTO_MESSAGE || field->kind == PROTO_GROUP;
            if (found && (found->is_enum ? field->kind == PROTO_ENUM && found->count : is_message))
                field->type = found;
        }
    }
    return true;
}

/* protoc adds "OuterClass" to a file's class if a type has its name. People write '.' for '$'. */
static bool is_class(const char *class_name, struct slice given)
{
    for (bool is_outer = true; *class_name; is_outer &= *class_name++ != '$') {
        if (*class_name == '$' && is_outer)
            text_take(&given, "OuterClass");
        if (!slice_take(&given, (struct slice){class_name, 1}) &&
            !(*class_name == '$' && text_take(&given, ".")))
            return false;
    }
    return !given.size;
}

const struct proto_type *proto_set_find(const struct proto_set *set, const char *name,
                                        struct error *error)
{
    const struct proto_type *found = type_named(set, name), *end = set->types + set->type_count;
    for (const struct proto_type *type = set->types; !found && type < end; type++)
        found = is_class(type->class_name, slice_of(name)) ? type : NULL;
    if (found && !found->is_enum)
        return found;
    error_set(error, "there is no message '%s'", name);
    uint32_t shown_count = 0;
    for (const struct proto_type *type = set->types; type < end && shown_count < MOST_SHOWN_NAMES;
         type++) {
        if (!type->is_enum && !type->is_map_entry && !has_prefix(type->name, "google.protobuf."))
            error_append(error, "%s'%s'", shown_count++ ? ", " : "; there are ",
                         excerpt_of(slice_of(type->name)).text);
    }
    return NULL;
}
