/* A regular expression in an option, which must match the whole of a name. */
#pragma once

#include "dataplane/arena.h"
#include "dataplane/error.h"

/* Any thread may use it, until the arena is freed. An error names the option `key`. */
const struct name_pattern *name_pattern_compile(struct arena *arena, const char *key,
                                                const char *text, struct error *error);
bool name_pattern_matches(const struct name_pattern *pattern, struct slice name);
