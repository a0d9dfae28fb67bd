/* The format of a table's records, which a broker's table may name in two ways. */
#pragma once

#include "operators/connectors/connector.h"

/* "format" or "value.format". A table may have both if they agree; then it is the one whose prefix
 * the format's options have. Otherwise, and if it has neither, this returns NULL. */
const char *value_format_key(const struct table_definition *table, struct error *error);
/* NULL if the table names none that exists; checking its options then says why. */
const struct format *value_format_of(const struct table_definition *table);
/* The field of the format's metadata that a key such as "value.source.timestamp" names, or
 * NO_COLUMN. */
uint32_t value_metadata_find(const struct table_definition *table, const char *key);
/* Appends the keys that value_metadata_find knows to a message. */
void value_metadata_list(const struct table_definition *table, struct error *error);
