/* The script's tables and views. Nothing outlives the script, so a catalog and a database are only
 * prefixes for names, and TEMPORARY only lets an object hide one that is not. A catalog of a server
 * also has that server's tables, each from when it is first named. */
#pragma once

#include "controlplane/sql/bind/binder.h"

#define CATALOG_DEFAULT_DATABASE "default_database"
/* How many entries a search passes for the cost of one byte of script. */
#define ENTRIES_PER_BYTE 16

struct named_catalog {
    struct named_catalog *next;
    const char *name, *default_database;
    struct names databases;
    struct options server; /* empty unless it is of one, whose databases are not listed */
};

/* Where a name is looked up. */
struct location {
    struct named_catalog *catalog;
    const char *database;
};

struct catalog_entry {
    struct catalog_entry *next;
    struct location location;
    const char *name;
    struct span span;
    bool temporary;
    bool is_of_server;

    /* A table, with what LIKE brought in. */
    const char *columns_origin; /* see struct table_definition */
    struct table_clause clause;
    const struct catalog_table *table;
    const struct zone *zone; /* that `table` was bound in */

    /* A view. */
    const struct query *query;
    struct span query_text;
    struct names columns;
    struct location home; /* where its names are looked up */
    struct query_result result;
    uint32_t version; /* of the catalog when `result` was bound */
};

struct function_entry {
    struct function_entry *next;
    struct plugin plugin;
    struct span foreign; /* the class of one that is not in C, and so has only a name; or empty */
};

struct catalog {
    struct catalog_entry *entries;
    struct function_entry *functions;
    struct named_catalog *catalogs; /* the default one is the first */
    struct location current;
    /* Goes up when a view may no longer mean what it did. */
    uint32_t version;
};

/* catalog.c */
struct catalog *catalog_new(struct binder *binder);
struct catalog_entry *catalog_find(struct binder *binder, struct names path);
/* Both fail if there is no such object, and the second if it is a view. */
struct catalog_entry *catalog_get(struct binder *binder, struct names path);
struct catalog_entry *catalog_get_table(struct binder *binder, struct names path);
/* The entry that a CREATE is to fill and then add, or NULL if IF NOT EXISTS finds one. */
struct catalog_entry *catalog_prepare(struct binder *binder, const struct statement *statement);
void catalog_add(struct binder *binder, struct catalog_entry *entry);
struct flow catalog_read(struct binder *binder, struct names path, struct hint_list hints);
/* Any statement about views or names. */
void catalog_apply(struct binder *binder, const struct statement *statement);

/* location.c */
void locations_start(struct binder *binder, struct catalog *catalog);
/* Of an object, whose own name is the last. */
struct location location_of(struct binder *binder, struct names path);
bool location_equal(struct location a, struct location b);
/* Fails if there is no such database, or with an empty path gives the current one. */
struct location location_of_database(struct binder *binder, struct names path);
struct named_catalog *location_get_catalog(struct binder *binder, struct name name);
/* With as many prefixes as set it apart from an object of the default database. */
const char *entry_full_name(struct binder *binder, const struct catalog_entry *entry);
/* Any statement about catalogs or databases. */
void locations_apply(struct binder *binder, const struct statement *statement);

/* function.c */
void function_create(struct binder *binder, const struct statement *statement);
void function_drop(struct binder *binder, const struct statement *statement);
/* Or NULL. */
struct plugin *function_find(struct binder *binder, const char *name);
void function_offer_names(const struct binder *binder, struct suggestion *suggestion);
const struct expr *bind_plugin_call(struct binder *binder, const struct clause *clause,
                                    struct plugin *plugin, const struct term *term);
/* Whether an item of FROM calls a table function; and that call, as an ARRAY of its rows. */
bool calls_table_function(struct binder *binder, const struct from_item *item);
const struct expr *bind_table_call(struct binder *binder, const struct clause *clause,
                                   const struct from_item *item);
struct scope bind_process(struct binder *binder, const struct scope *parent,
                          const struct from_item *item);

/* table.c */
struct options bind_options(struct binder *binder, struct property_list properties);
/* Fails if there is no such column. `what` is for the error: "PRIMARY KEY". */
uint32_t table_get_column(struct binder *binder, const struct table_clause *clause,
                          struct name name, const char *what);
/* The table as it is in the current time zone, with any OPTIONS hint applied. */
const struct catalog_table *table_use(struct binder *binder, struct catalog_entry *entry,
                                      struct hint_list hints);
/* `query` is that of CREATE TABLE AS, or NULL. */
void table_create(struct binder *binder, struct catalog_entry *entry,
                  const struct statement *statement, const struct query_result *query);
/* Or the number of columns. */
uint32_t table_find_column(const struct table_clause *clause, const char *name);
/* A change without a value removes its key. */
struct property_list properties_change(struct binder *binder, struct property_list base,
                                       struct property_list changes);

/* alter.c */
void table_alter(struct binder *binder, const struct statement *statement);

/* show.c. It also takes a SET without a key. */
struct bound_report bind_show(struct binder *binder, const struct statement *statement);

/* insert.c. `columns` are those that the query fills; if there are none, it fills them all. */
struct relation *bind_insert(struct binder *binder, const struct catalog_entry *sink,
                             const struct statement *statement, struct names columns,
                             struct query_result query);
/* Makes a bound INSERT an INSERT OVERWRITE. */
void bind_overwrite(struct binder *binder, const struct catalog_entry *sink,
                    const struct statement *statement, struct bound_statement *bound);
