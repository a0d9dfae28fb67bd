/* The values of providers that take no arguments. A job that resumes should get the rows that it
 * would have got, so a change to a list goes in the changelog. */
#pragma once

#include "operators/connectors/faker/phrase.h"

/* `name` is in lower case, without underscores: "internet.uuid". NULL if it has no values. */
const struct phrase *words_known(struct arena *arena, const char *name);
/* A choice of words that depend only on the name. */
const struct phrase *words_made_up(struct arena *arena, const char *name);
