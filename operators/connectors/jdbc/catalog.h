/* CREATE CATALOG of the type 'jdbc': each table of a server is a jdbc table that declares no
 * columns.
 */
#pragma once

#include "operators/options.h"

extern const struct option_spec JDBC_CATALOG_OPTIONS[];

/* The options of one table, from those of the catalog, which have been checked. */
bool jdbc_catalog_table(struct arena *arena, struct options catalog, const char *database,
                        const char *name, struct options *table, struct error *error);
