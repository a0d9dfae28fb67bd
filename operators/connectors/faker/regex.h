/* The texts that a regular expression matches. */
#pragma once

#include "operators/connectors/faker/phrase.h"

/* `pattern` is valid UTF-8, and outlives the phrase. Returns NULL if it is refused. */
const struct phrase *regex_phrase(struct arena *arena, struct slice pattern, struct error *error);
