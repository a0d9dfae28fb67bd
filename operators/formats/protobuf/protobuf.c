/* Protocol Buffers' messages, with or without a schema registry's prefix. */
#include "dataplane/disk.h"
#include "operators/formats/codec/encoding.h"
#include "operators/formats/protobuf/read.h"
#include "operators/formats/protobuf/write.h"
#include "operators/formats/registry/registry.h"
#include "operators/text/ascii.h"
#include "operators/text/json_tree.h"

#define SET_LIMIT_BYTES ((size_t)16 << 20)

static const struct option_spec OPTIONS[] = {
    {"message-class-name", OPTION_TEXT, NULL,
     "The type of the messages: its Java class, such as `com.shop.Orders$Order`, or `shop.Order`",
     .required = true},
    {"descriptor-set", OPTION_TEXT, NULL,
     "Needed: the file that `protoc --include_imports --descriptor_set_out=FILE` writes"},
    {"ignore-parse-errors", OPTION_BOOLEAN, "false", "Count a bad message, and go on"},
    {"read-default-values", OPTION_BOOLEAN, "false",
     "Read an absent field as its default, and never as NULL"},
    {"write-null-string-literal", OPTION_TEXT, "",
     "What stands for a NULL string in an ARRAY or a MAP"},
    {"check-message-index", OPTION_BOOLEAN, "true",
     "Refuse a message whose registry's prefix names another place in the `.proto` file"},
    REGISTRY_OPTIONS(false),
    REGISTRY_SINK_OPTIONS,
    {0},
};

struct proto_writer {
    struct proto_set set;
    const struct proto_type *message;
    const struct proto_writing *root;
    struct registration *registration; /* NULL for no prefix */
};

static const struct proto_type *load(struct arena *arena, const struct format_request *request,
                                     struct proto_set *set, struct error *error)
{
    struct format_settings settings = format_settings_of(arena, request, OPTIONS);
    const char *given = setting_text(settings, "descriptor-set");
    if (!given) {
        error_set(
            error,
            "weir loads no Java class; run `protoc --include_imports --descriptor_set_out=FILE "
            "NAME.proto`, and set '%sdescriptor-set' to that file",
            request->prefix);
        return NULL;
    }
    const char *path = disk_path_of(arena, given, error);
    struct bytes bytes = {0};
    bool is_read = path && disk_read_up_to(disk_system(), path, SET_LIMIT_BYTES, &bytes, error);
    struct slice contents = arena_take(arena, &bytes);
    const struct proto_type *message =
        is_read && proto_set_read(arena, contents, set, error)
            ? proto_set_find(set, setting_text(settings, "message-class-name"), error)
            : NULL;
    if (!message && is_read)
        error_prefix(error, "%s: ", path);
    return message;
}

static const struct decode_plan *
plan_decoder(struct arena *arena, const struct format_request *request, struct error *error)
{
    struct proto_plan plan = {decode_plan_of(arena, request, OPTIONS),
                              load(arena, request, &(struct proto_set){0}, error)};
    plan.reads_defaults = setting_integer(plan.common.settings, "read-default-values");
    plan.checks_index = setting_integer(plan.common.settings, "check-message-index");
    return plan.message && proto_compile(arena, &plan, error)
               ? arena_copy(arena, &plan, sizeof plan)
               : NULL;
}

static const void *plan_encoder(struct arena *arena, const struct format_request *request,
                                struct error *error)
{
    struct format_settings settings = format_settings_of(arena, request, OPTIONS);
    struct proto_writer writer = {0};
    if ((writer.message = load(arena, request, &writer.set, error)))
        writer.root = proto_plan_writing(
            arena, request, writer.message,
            slice_of(setting_text(settings, "write-null-string-literal")), error);
    if (setting_is_stated(settings, "url") || setting_is_stated(settings, "schema-id"))
        writer.registration = registration_plan(arena, request, settings, error);
    return error_is_set(error) ? NULL : arena_copy(arena, &writer, sizeof writer);
}

struct entering {
    struct registry *registry;
    const struct proto_set *set;
    json_t *versions; /* of the imports so far, by name */
};

static bool enter_file(struct entering *self, const char *subject, struct slice descriptor,
                       uint32_t *id, json_int_t *version, struct error *error);

/* As Confluent's clients do, an import goes under its own name. */
static json_t *enter_import(struct entering *self, const char *name, struct error *error)
{
    const struct proto_file *file = self->set->files, *end = file + self->set->file_count;
    while (file < end && strcmp(file->name, name) != 0)
        file++;
    if (!json_object_get(self->versions, name)) {
        json_int_t version = 0;
        json_object_set_new(self->versions, name, json_integer(0));
        if (file == end)
            error_set(error, "the descriptor set lacks '%s'; make it with --include_imports", name);
        else if (enter_file(self, name, file->descriptor, &(uint32_t){0}, &version, error))
            json_object_set_new(self->versions, name, json_integer(version));
    }
    return json_pack("{sssssO?}", "name", name, "subject", name, "version",
                     json_object_get(self->versions, name));
}

static bool enter_file(struct entering *self, const char *subject, struct slice descriptor,
                       uint32_t *id, json_int_t *version, struct error *error)
{
    struct arena *arena = &self->registry->web.arena;
    json_t *references = json_keep(arena, json_array());
    struct value name;
    for (struct wire in = wire_of(descriptor);
         !error_is_set(error) && proto_seek(&in, PROTO_IMPORT_TAG, &name);) {
        if (!text_starts_with(name.bytes, "google/protobuf/")) /* every registry has those */
            json_array_append_new(
                references, enter_import(self, arena_copy_slice(arena, name.bytes).data, error));
    }
    char *text = arena_alloc(arena, base64_bound(descriptor.size));
    *base64_write(text, descriptor) = '\0';
    return !error_is_set(error) && registry_enter(self->registry, subject, "PROTOBUF", text,
                                                  references, id, version, error);
}

static bool enter_schema(struct registry *registry, const char *subject, const void *context,
                         uint32_t *id, struct error *error)
{
    const struct proto_writer *writer = context;
    struct entering self = {registry, &writer->set, json_keep(&registry->web.arena, json_object())};
    return enter_file(&self, subject, writer->message->file.descriptor, id, NULL, error);
}

static bool register_schema(const void *plan, struct error *error)
{
    const struct proto_writer *writer = plan;
    return !writer->registration ||
           registration_run(writer->registration, enter_schema, writer, error);
}

static bool encode(const void *plan, const struct batch *batch, uint32_t row,
                   struct encode_cursor *cursor)
{
    const struct proto_writer *writer = plan;
    if (writer->registration) {
        registration_append_prefix(writer->registration, cursor->out);
        bytes_append(cursor->out, writer->message->indexes.data, writer->message->indexes.size);
    }
    return proto_write(writer->root, batch, row, cursor->out, cursor->error);
}

static bool infer(struct arena *arena, const struct format_request *request,
                  const struct container_file *file UNUSED, struct inferred *inferred,
                  struct error *error)
{
    const struct proto_type *message = load(arena, request, &(struct proto_set){0}, error);
    if (message)
        inferred->origin = arena_printf(arena, "the message '%s'", message->name);
    return message && (inferred->row = proto_columns_of(arena, message, error));
}

const struct format PROTOBUF_FORMAT = {
    .name = "protobuf",
    .help = "Messages of one type of Protocol Buffers",
    .options = OPTIONS,
    .is_binary = format_is_always_binary,
    .infer = infer,
    .plan_decoder = plan_decoder,
    .plan_encoder = plan_encoder,
    .decoder_bytes = sizeof(struct proto_decoder),
    .open = proto_open,
    .close = proto_close,
    .decode = proto_decode,
    .encode = encode,
    .register_schema = register_schema,
};
