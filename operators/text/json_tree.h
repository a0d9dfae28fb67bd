/* Small helps for jansson's trees, which are for what is off the path of rows. Like the library's
 * own functions, they take NULL and the wrong kind of value. */
#pragma once

#include <jansson.h>

#include "dataplane/arena.h"

/* Empty if it is no string. */
const char *json_member_text(const json_t *object, const char *key);
json_int_t json_member_integer(const json_t *object, const char *key);
/* Hands the caller's reference to the arena. */
json_t *json_keep(struct arena *arena, json_t *json);
/* Without spaces. */
const char *json_compact(struct arena *arena, const json_t *json);
/* In quotes, and safe to show on one line. */
const char *json_quoted(struct arena *arena, struct slice text);
