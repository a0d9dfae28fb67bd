#include "controlplane/sql/bind/catalog.h"

#include "operators/connectors/jdbc/catalog.h"

struct catalog *catalog_new(struct binder *binder)
{
    struct catalog *catalog = ARENA_NEW(binder->arena, struct catalog, 1);
    locations_start(binder, catalog);
    return catalog;
}

/* The link to an object, or to the end of the list. */
static struct catalog_entry **find_link(struct binder *binder, struct location location,
                                        const char *name, bool temporary)
{
    struct catalog_entry **link = &binder->catalog->entries;
    uint64_t passed = 0;
    for (; *link; link = &(*link)->next, passed++) {
        if ((*link)->temporary == temporary && strcmp((*link)->name, name) == 0 &&
            location_equal((*link)->location, location))
            break;
    }
    binder_spend(binder, passed / ENTRIES_PER_BYTE);
    return link;
}

struct catalog_entry *catalog_find(struct binder *binder, struct names path)
{
    struct location location = location_of(binder, path);
    const char *name = path.items[path.count - 1].text;
    struct catalog_entry *entry = *find_link(binder, location, name, true);
    return entry ? entry : *find_link(binder, location, name, false);
}

static struct catalog_entry *ask_server(struct binder *binder, struct location location,
                                        struct names path)
{
    struct catalog_entry *entry = ARENA_NEW(binder->arena, struct catalog_entry, 1);
    *entry = (struct catalog_entry){NULL,
                                    location,
                                    path.items[path.count - 1].text,
                                    path_span(path),
                                    .is_of_server = true,
                                    .columns_origin = location.catalog->name};
    struct options options;
    if (!jdbc_catalog_table(binder->arena, location.catalog->server, location.database, entry->name,
                            &options, binder->error))
        longjmp(*binder->escape, 1);
    struct statement create = {0};
    struct property_list *list = &create.table.options;
    for (const struct option_pair *pair = options.pairs; options.count--; pair++)
        *ARENA_APPEND(binder->arena, list->items, list->count) =
            (struct property){pair->key, pair->value, entry->span};
    table_create(binder, entry, &create, NULL);
    return entry;
}

struct catalog_entry *catalog_get(struct binder *binder, struct names path)
{
    struct catalog_entry *entry = catalog_find(binder, path);
    struct location location = location_of(binder, path);
    if (entry || location.catalog->server.count)
        return entry ? entry : ask_server(binder, location, path);
    const char *name = path.items[path.count - 1].text;
    struct suggestion best = suggestion_for(name);
    for (const struct with_entry *with = binder->with; with; with = with->next)
        suggestion_offer(&best, with->name);
    for (entry = binder->catalog->entries; entry; entry = entry->next) {
        const char *catalog =
            entry->location.catalog == location.catalog ? "" : entry->location.catalog->name;
        if (location_equal(entry->location, location))
            suggestion_offer(&best, entry->name);
        else if (strcmp(entry->name, name) == 0)
            best = (struct suggestion){name, arena_printf(binder->arena, "%s%s%s.%s", catalog,
                                                          *catalog ? "." : "",
                                                          entry->location.database, name)};
    }
    error_set(binder->error, "unknown table '%s'", name);
    if (strcmp(location.database, CATALOG_DEFAULT_DATABASE) != 0)
        error_append(binder->error, " in database '%s'", location.database);
    binder_fail_suggesting(binder, path_span(path), &best);
}

/* The script's own. */
static struct catalog_entry *get_to_change(struct binder *binder, const struct statement *statement)
{
    bool may_be_missing =
        statement->lenient &&
        (statement->temporary || !location_of(binder, statement->path).catalog->server.count);
    struct catalog_entry *entry = catalog_find(binder, statement->path);
    if (!entry && may_be_missing)
        return NULL;
    if (entry ? entry->is_of_server : location_of(binder, statement->path).catalog->server.count)
        binder_fail(binder, path_span(statement->path),
                    "weir does not drop or rename a server's tables; do that in the database");
    return catalog_get(binder, statement->path);
}

struct catalog_entry *catalog_get_table(struct binder *binder, struct names path)
{
    struct catalog_entry *entry = catalog_get(binder, path);
    if (entry->query)
        binder_fail(binder, path_span(path), "'%s' is a view, and a table is needed here",
                    entry->name);
    return entry;
}

static _Noreturn void refuse_duplicate(struct binder *binder, const struct catalog_entry *old,
                                       struct span span)
{
    binder_fail(binder, span, "%s '%s' already exists, from %s", old->query ? "view" : "table",
                old->name, binder_where(binder, old->span));
}

struct catalog_entry *catalog_prepare(struct binder *binder, const struct statement *statement)
{
    struct catalog_entry entry = {.location = location_of(binder, statement->path),
                                  .name = statement->path.items[statement->path.count - 1].text,
                                  .span = path_span(statement->path),
                                  .temporary = statement->temporary};
    const struct catalog_entry *old =
        *find_link(binder, entry.location, entry.name, entry.temporary);
    if (old && !statement->replace && statement->lenient)
        return NULL;
    if (old &&
        (!statement->replace || (old->query != NULL) != (statement->kind == STATEMENT_CREATE_VIEW)))
        refuse_duplicate(binder, old, entry.span);
    return arena_copy(binder->arena, &entry, sizeof entry);
}

void catalog_add(struct binder *binder, struct catalog_entry *entry)
{
    struct catalog_entry **link = find_link(binder, entry->location, entry->name, entry->temporary);
    if (*link || *find_link(binder, entry->location, entry->name, false))
        binder->catalog->version++;
    entry->next = *link ? (*link)->next : NULL;
    *link = entry;
}

/* As in Flink, a view takes its tables and its time zone from where it is used. */
static void bind_view(struct binder *binder, struct catalog_entry *view)
{
    struct catalog *catalog = binder->catalog;
    const struct with_entry *with = binder->with;
    struct location current = catalog->current;
    binder->with = NULL;
    catalog->current = view->home;
    struct query_result result = bind_query(binder, NULL, view->query, QUERY_USE_TABLE);
    result = result_with_unique_names(binder, result);
    view->result = result_compute(binder, result_rename(binder, result, view->columns));
    view->version = catalog->version;
    catalog->current = current;
    binder->with = with;
}

struct flow catalog_read(struct binder *binder, struct names path, struct hint_list hints)
{
    struct catalog_entry *entry = catalog_get(binder, path);
    if (!entry->query) {
        const struct catalog_table *table = table_use(binder, entry, hints);
        struct relation pattern = {&SCAN_RELATION, table->schema, path_span(path), .scan = {table}};
        return flow_make(binder, pattern, NULL, 0, NULL);
    }
    for (uint32_t i = 0; i < hints.count; i++) {
        if (strcmp(hints.items[i].name, "OPTIONS") == 0)
            binder_fail(binder, path_span(path), "'%s' is a view, so it takes no OPTIONS hint",
                        entry->name);
    }
    if (entry->version != binder->catalog->version)
        bind_view(binder, entry);
    return result_copy(binder, entry->result).flow;
}

static void create_view(struct binder *binder, const struct statement *statement)
{
    struct catalog_entry *view = catalog_prepare(binder, statement);
    if (!view)
        return;
    view->query = statement->query;
    view->query_text = statement->query_text;
    view->columns = statement->columns;
    view->home = binder->catalog->current;
    bind_view(binder, view);
    catalog_add(binder, view);
}

static void drop(struct binder *binder, const struct statement *statement)
{
    struct catalog_entry *entry = get_to_change(binder, statement);
    if (!entry)
        return;
    if ((entry->query != NULL) != (statement->kind == STATEMENT_DROP_VIEW)) {
        if (statement->lenient)
            return;
        binder_fail(binder, path_span(statement->path), "'%s' is a %s", entry->name,
                    entry->query ? "view; use DROP VIEW" : "table; use DROP TABLE");
    }
    if (statement->temporary && !entry->temporary && statement->lenient)
        return;
    *find_link(binder, entry->location, entry->name, entry->temporary) = entry->next;
    binder->catalog->version++;
}

static void rename_entry(struct binder *binder, const struct statement *statement)
{
    struct catalog_entry *entry = get_to_change(binder, statement);
    if (!entry)
        return;
    const struct catalog_entry *old =
        *find_link(binder, entry->location, statement->new_name.text, entry->temporary);
    if (old)
        refuse_duplicate(binder, old, statement->new_name.span);
    entry->name = statement->new_name.text;
    entry->table = NULL;
    binder->catalog->version++;
}

void catalog_apply(struct binder *binder, const struct statement *statement)
{
    switch (statement->kind) {
    case STATEMENT_CREATE_VIEW:
        create_view(binder, statement);
        break;
    case STATEMENT_DROP_TABLE:
    case STATEMENT_DROP_VIEW:
        drop(binder, statement);
        break;
    case STATEMENT_RENAME:
        rename_entry(binder, statement);
        break;
    default:
        locations_apply(binder, statement);
    }
}
