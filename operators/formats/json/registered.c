/* JSON messages behind a schema registry's prefix. They name their own fields, so the registry is
 * asked only for the columns of a table that declares none. */
#include "operators/formats/binary/selection.h"
#include "operators/formats/json/decoder.h"
#include "operators/formats/registry/registry.h"
#include "operators/text/json_tree.h"

#define MOST_TYPES 100000

static const struct option_spec OPTIONS[] = {REGISTRY_OPTIONS(false), JSON_PLAIN_OPTIONS, {0}};

static const struct decode_plan *
plan_decoder(struct arena *arena, const struct format_request *request, struct error *error)
{
    return json_plan_plain(arena, request, OPTIONS, error);
}

static bool decode(struct decoder *decoder, struct decode_cursor *cursor)
{
    if (!registry_id_of(cursor_rest(cursor)))
        return cursor->at == cursor->end || registry_refuse_message(cursor, "json");
    cursor->start = cursor->at += REGISTRY_PREFIX_BYTES;
    return json_decode(decoder, cursor);
}

struct inference {
    struct arena *arena;
    const json_t *root;
    uint32_t type_count;
};

/* Within the same schema, as in "#/definitions/Address". */
static const json_t *follow(const struct inference *self, const char *pointer)
{
    const json_t *found = *pointer == '#' ? self->root : NULL;
    for (pointer += found != NULL; found && *pointer == '/'; pointer += strcspn(pointer, "/")) {
        pointer++;
        found = json_object_getn(found, pointer, strcspn(pointer, "/"));
    }
    return found;
}

static bool is_null(const json_t *choice)
{
    const char *name = json_string_value(choice);
    return strcmp(name ? name : json_member_text(choice, "type"), "null") == 0;
}

/* Of a list of types or of schemas, the one that is not null. NULL if there are several. */
static const json_t *only_choice(const json_t *list)
{
    size_t count = json_array_size(list);
    bool skips_first = is_null(json_array_get(list, 0));
    return count == 1U + (skips_first || is_null(json_array_get(list, 1)))
               ? json_array_get(list, skips_first)
               : NULL;
}

static const struct type *infer_scalar(struct arena *arena, const json_t *schema, struct slice kind)
{
    static const enum type_kind KINDS[] = {TYPE_VARCHAR, TYPE_BOOLEAN, TYPE_BIGINT, TYPE_DOUBLE};
    struct slice format =
        slice_of(text_is(kind, "string") ? json_member_text(schema, "format") : "");
    if (text_is(format, "date-time"))
        return type_sized(arena, TYPE_TIMESTAMP_LTZ, 3, 0);
    return type_of(text_is(format, "date")
                       ? TYPE_DATE
                       : KINDS[1 + text_index_in(kind, "boolean|integer|number")]);
}

/* What has no better type is a STRING, which takes any JSON. */
static const struct type *infer_type(struct inference *self, const json_t *schema, uint32_t depth)
{
    if (++self->type_count > MOST_TYPES || depth > SCHEMA_DEEPEST) {
        self->type_count = MOST_TYPES + 1;
        return type_of(TYPE_VARCHAR);
    }
    const json_t *choices =
        json_object_get(schema, json_object_get(schema, "oneOf") ? "oneOf" : "anyOf");
    if (json_object_get(schema, "$ref"))
        return infer_type(self, follow(self, json_member_text(schema, "$ref")), depth + 1);
    json_t *properties = json_object_get(schema, "properties"), *property;
    if (choices && !properties)
        return infer_type(self, only_choice(choices), depth + 1);
    struct field *fields = NULL;
    uint32_t count = 0;
    const char *key;
    json_object_foreach(properties, key, property)
    {
        struct field field = {arena_strdup(self->arena, key),
                              infer_type(self, property, depth + 1)};
        *ARENA_APPEND(self->arena, fields, count) = field;
    }
    if (count)
        return type_row(self->arena, fields, count);
    const json_t *type = json_object_get(schema, "type");
    const char *name = json_string_value(json_is_array(type) ? only_choice(type) : type);
    struct slice kind = slice_of(name ? name : "");
    if (!text_is_one_of(kind, "array|object"))
        return infer_scalar(self->arena, schema, kind);
    bool is_array = text_is(kind, "array");
    const struct type *inner = infer_type(
        self, json_object_get(schema, is_array ? "items" : "additionalProperties"), depth + 1);
    return is_array ? type_array(self->arena, inner)
                    : type_map(self->arena, type_of(TYPE_VARCHAR), inner);
}

static bool infer(struct arena *arena, const struct format_request *request,
                  const struct container_file *file UNUSED, struct inferred *inferred,
                  struct error *error)
{
    struct latest_schema latest =
        registry_latest(arena, request, format_settings_of(arena, request, OPTIONS), "JSON", error);
    inferred->origin = latest.origin;
    if (!latest.text)
        return false;
    struct inference self = {
        arena, json_keep(arena, json_loads(latest.text, JSON_DECODE_INT_AS_REAL, NULL))};
    inferred->row = infer_type(&self, self.root, 0);
    if (self.type_count > MOST_TYPES)
        return error_set(error, "%s holds itself, or too much else", inferred->origin);
    return inferred->row->kind == TYPE_ROW ||
           error_set(error, "%s is no JSON Schema of an object with properties", inferred->origin);
}

const struct format JSON_REGISTRY_FORMAT = {
    .name = "json-registry",
    .help = "JSON messages behind a schema registry's prefix",
    .options = OPTIONS,
    .is_binary = format_is_always_binary,
    .infer = infer,
    .plan_decoder = plan_decoder,
    .decoder_bytes = sizeof(struct json_decoder),
    .open = json_open_plain,
    .close = json_close,
    .decode = decode,
};
