/* Datafaker's expressions: text with calls in it, such as #{number.numberBetween '1','9'}. */
#pragma once

#include "operators/connectors/faker/phrase.h"

/* `text` outlives the phrase. Returns NULL if it is refused; the message does not say where. */
const struct phrase *expression_phrase(struct arena *arena, struct slice text, struct error *error);
