#include "operators/text/json_tree.h"

#include <stdlib.h>

#include "operators/text/json.h"

const char *json_member_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

json_int_t json_member_integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static void release(void *json)
{
    json_decref(json);
}

json_t *json_keep(struct arena *arena, json_t *json)
{
    arena_defer(arena, release, json);
    return json;
}

const char *json_compact(struct arena *arena, const json_t *json)
{
    char *dumped = json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY);
    const char *text = arena_strdup(arena, dumped ? dumped : "");
    free(dumped);
    return text;
}

const char *json_quoted(struct arena *arena, struct slice text)
{
    struct bytes out = {0};
    json_append_string(&out, text);
    return arena_take(arena, &out).data;
}
