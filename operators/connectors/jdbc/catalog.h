/* CREATE CATALOG of the type 'jdbc': each table of a server is a jdbc table that declares no
 * columns.
 */
#pragma once

#include "operators/options.h"

extern const struct option_spec JDBC_CATALOG_OPTIONS[];

/* The options of one table, from those of the catalog, which have been checked. */
bool jdbc_catalog_table(struct arena *arena, struct options catalog, const char *database,
                        const char *name, struct options *table, struct error *error);
/* Asks the server for its databases, or for the tables of one. The list ends with NULL. */
const char **jdbc_catalog_list(struct arena *arena, struct options catalog, const char *database,
                               bool of_tables, struct error *error);
