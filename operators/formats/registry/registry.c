#include "operators/formats/registry/registry.h"

#include <inttypes.h>

#include "operators/text/ascii.h"
#include "operators/text/json_tree.h"

#define MOST_REFERENCES 1000
#define TEXT_LIMIT_BYTES ((size_t)16 << 20)

bool registry_refuse_message(struct decode_cursor *cursor, const char *plain_format)
{
    return cursor_reject_or_ignore(
        cursor, cursor->end, cursor->at,
        registry_id_of(cursor_rest(cursor))
            ? "this connector cannot ask a schema registry; use 'kafka'"
            : arena_printf(cursor->target->scratch,
                           "the message does not start with a zero byte and a schema's id; if it "
                           "was written without a registry, use the format '%s'",
                           plain_format));
}

static bool is_plain(char c)
{
    return is_letter(c) || is_digit(c) || c == '-' || c == '_' || c == '.';
}

static const char *subject_path(struct arena *arena, const char *subject, const char *rest)
{
    char *escaped = arena_alloc(arena, 3 * strlen(subject) + 1);
    *percent_write(escaped, slice_of(subject), is_plain) = '\0';
    return arena_printf(arena, "/subjects/%s%s", escaped, rest);
}

/* NULL if the table has no single topic either. */
static const char *table_subject(struct arena *arena, const struct format_request *request,
                                 struct format_settings settings)
{
    const char *given = setting_text(settings, "subject");
    const struct option_pair *topic = options_pair(request->options, NULL, "topic");
    if (given || !topic || strchr(topic->value, ';'))
        return given;
    return arena_printf(arena, "%.*s-%s", SLICE_ARGS(text_trim(slice_of(topic->value))),
                        has_prefix(request->prefix, "key.") ? "key" : "value");
}

static const char *needed_subject(struct arena *arena, const struct format_request *request,
                                  struct format_settings settings, struct error *error)
{
    const char *subject = table_subject(arena, request, settings);
    if (!subject)
        error_set(error, "the table has no single topic, so it needs '%ssubject'", request->prefix);
    return subject;
}

/* Appends the schemas that an answer refers to, each once, and then its own. */
static bool gather(struct registry *registry, const json_t *answer, json_t *seen,
                   struct bytes *text, struct error *error)
{
    struct arena *arena = &registry->web.arena;
    size_t index;
    json_t *reference;
    json_array_foreach(json_object_get(answer, "references"), index, reference)
    {
        const char *path = subject_path(arena, json_member_text(reference, "subject"),
                                        arena_printf(arena, "/versions/%" JSON_INTEGER_FORMAT,
                                                     json_member_integer(reference, "version")));
        if (json_object_get(seen, path))
            continue;
        json_object_set_new(seen, path, json_true());
        if (json_object_size(seen) > MOST_REFERENCES || text->size > TEXT_LIMIT_BYTES)
            return error_set(error, "a schema refers to over %d others, or to over 16 MB",
                             MOST_REFERENCES);
        const json_t *inner = registry_call(registry, path, NULL, error);
        if (!inner || !gather(registry, inner, seen, text, error))
            return false;
    }
    bytes_append_text(text, text->size ? "\n" : "");
    bytes_append_text(text, json_member_text(answer, "schema"));
    return json_is_string(json_object_get(answer, "schema")) ||
           error_set_transient(error, "an answer holds no schema");
}

static const json_t *find(struct registry *registry, const char *path, struct registered *found,
                          struct error *error)
{
    const json_t *answer = registry_call(registry, path, NULL, error);
    const char *kind = json_member_text(answer, "schemaType");
    struct bytes text = {0};
    bool ok = answer && gather(registry, answer, json_keep(&registry->web.arena, json_object()),
                               &text, error);
    *found = (struct registered){*kind ? kind : "AVRO", arena_take(&registry->web.arena, &text),
                                 registry->web.status == 404};
    if (strcmp(found->kind, "AVRO") != 0)
        found->text = slice_of(json_member_text(answer, "schema"));
    return ok ? answer : NULL;
}

bool registry_find_id(struct registry *registry, uint32_t id, struct registered *found,
                      struct error *error)
{
    if (find(registry, arena_printf(&registry->web.arena, "/schemas/ids/%" PRIu32, id), found,
             error))
        return true;
    return found->is_missing &&
           error_append(error,
                        "; messages with the schema id %" PRIu32 " wait until it has that one, so "
                        "check '%surl', or pass over them with 'scan.skip-offsets'",
                        id, registry->request->prefix);
}

const char *registry_subject_of(struct registry *registry, uint32_t id)
{
    struct arena *arena = &registry->web.arena;
    const char *own = table_subject(arena, registry->request, registry->settings), *subject = NULL;
    const json_t *uses =
        registry_call(registry, arena_printf(arena, "/schemas/ids/%" PRIu32 "/versions", id), NULL,
                      &(struct error){0});
    for (size_t i = 0; i < json_array_size(uses); i++) {
        const char *each = json_member_text(json_array_get(uses, i), "subject");
        subject = !subject || (own && strcmp(own, each) == 0) ? each : subject;
    }
    return subject ? subject : own ? own : "?";
}

struct latest_schema registry_latest(struct arena *arena, const struct format_request *request,
                                     struct format_settings settings, const char *kind,
                                     struct error *error)
{
    const char *subject = needed_subject(arena, request, settings, error);
    struct latest_schema latest = {0};
    struct registry *registry = subject ? registry_open(request, settings, NULL, error) : NULL;
    struct registered found;
    const json_t *answer =
        registry ? find(registry, subject_path(arena, subject, "/versions/latest"), &found, error)
                 : NULL;
    if (answer) {
        latest.id = (uint32_t)json_member_integer(answer, "id");
        latest.origin =
            arena_printf(arena, "schema %" PRIu32 " of subject '%s'", latest.id, subject);
        /* Not every registry names the kind. */
        if (json_object_get(answer, "schemaType") && strcmp(found.kind, kind) != 0)
            error_set(error, "%s is a %s schema; use that format", latest.origin, found.kind);
        else
            latest.text = arena_copy_slice(arena, found.text).data;
    } else if (registry && found.is_missing) {
        error->kind = ERROR_PERMANENT;
    }
    registry_close(registry);
    return latest;
}

bool registry_enter(struct registry *registry, const char *subject, const char *kind,
                    const char *text, json_t *references, uint32_t *id, json_int_t *version,
                    struct error *error)
{
    struct arena *arena = &registry->web.arena;
    const json_t *body =
        json_keep(arena, json_pack("{ssss*sO*}", "schema", text, "schemaType",
                                   strcmp(kind, "AVRO") != 0 ? kind : NULL, "references",
                                   json_array_size(references) ? references : NULL));
    bool registers = setting_integer(registry->settings, "properties.auto.register.schemas");
    const json_t *answer = registry_call(
        registry, subject_path(arena, subject, registers ? "/versions" : ""), body, error);
    if (answer && registers && version)
        answer = registry_call(registry, subject_path(arena, subject, ""), body, error);
    json_int_t number = json_member_integer(answer, "id");
    if (number > 0 && number <= INT32_MAX) {
        *id = (uint32_t)number;
        if (version)
            *version = json_member_integer(answer, "version");
        return true;
    }
    error_set_transient(error, "an answer holds no id");
    if (registry->web.status == 409)
        return error_prefix(error,
                            "the table's schema is not compatible with subject '%s'; mend the "
                            "columns, or set '%ssubject': ",
                            subject, registry->request->prefix);
    if (registry->web.status != 404 || registers)
        return false;
    error->kind = ERROR_PERMANENT;
    return error_prefix(error,
                        "subject '%s' does not have the table's schema, and the table may not "
                        "register it; have it registered, or give the table one that is: ",
                        subject);
}

struct registration *registration_plan(struct arena *arena, const struct format_request *request,
                                       struct format_settings settings, struct error *error)
{
    struct registration plan = {*request, settings,
                                .id = (uint32_t)setting_integer(settings, "schema-id")};
    if (!plan.id && !(plan.subject = needed_subject(arena, request, settings, error)))
        return NULL;
    return arena_copy(arena, &plan, sizeof plan);
}

bool registration_run(struct registration *registration,
                      bool (*enter)(struct registry *, const char *subject, const void *schema,
                                    uint32_t *id, struct error *),
                      const void *schema, struct error *error)
{
    if (registration->id)
        return true;
    struct registry *registry =
        registry_open(&registration->request, registration->settings, NULL, error);
    bool ok = registry && enter(registry, registration->subject, schema, &registration->id, error);
    registry_close(registry);
    return ok;
}
