/* The faker connector: datagen's rows, with the values of Datafaker's expressions. A lookup finds
 * one row for any key: the row whose number is the key's hash, with that key in it. */
#include "dataplane/hash.h"
#include "dataplane/memory.h"
#include "operators/connectors/common/table.h"
#include "operators/connectors/datagen/datagen.h"
#include "operators/connectors/faker/field.h"
#include "operators/connectors/lookup/client.h"

static const struct option_spec OPTIONS[] = {
    DATAGEN_ROW_OPTIONS,
    {"fields.*.expression", OPTION_TEXT, NULL,
     "What the column's values are. Every column needs one"},
    {"fields.*.length", OPTION_INTEGER, "1",
     "How many items are drawn for an ARRAY, a MAP or a MULTISET", .most = INT32_MAX},
    {"fields.*.null-rate", OPTION_NUMBER, "0", "The share of values that are NULL"},
    {0},
};

static bool describe_source(struct arena *arena, const struct table_definition *table,
                            const struct connector_settings *settings, struct table_traits *traits,
                            struct error *error)
{
    return datagen_describe("faker", faker_plan_field, arena, table, settings, traits, error);
}

static bool plan_source(struct arena *arena, const struct scan_spec *scan,
                        const struct connector_settings *settings, struct node *node,
                        struct error *error)
{
    return datagen_plan(faker_plan_field, arena, scan, settings, node, error);
}

struct fake_lookup {
    struct lookup_spec spec;
    const struct datagen_spec *rows;
};

struct fake_client {
    const struct fake_lookup *lookup;
    struct arena scratch;
};

static void *client_open(const struct lookup_start *start, struct error *error UNUSED)
{
    struct fake_client *client = NEW(struct fake_client, 1);
    client->lookup = start->plan;
    return client;
}

static void client_start(void *context, struct lookup_request *request)
{
    struct fake_client *client = context;
    const struct lookup_spec *spec = &client->lookup->spec;
    const struct field *fields = spec->table->physical->fields;
    /* The answer's buffer holds the key first, to be hashed. */
    for (uint32_t i = 0; i < spec->key.count; i++)
        field_append(&request->rows, type_layout(fields[spec->key.indexes[i]].type),
                     request->key[i]);
    uint64_t number = hash_bytes(request->rows.data, request->rows.size);
    request->rows.size = 0;
    for (uint32_t i = 0; i < spec->columns.count; i++) {
        uint32_t column = spec->columns.indexes[i], place = column_list_find(spec->key, column);
        field_append(&request->rows, type_layout(fields[column].type),
                     place == NO_COLUMN
                         ? datagen_value(client->lookup->rows, column, number, &client->scratch)
                         : request->key[place]);
    }
    arena_reset(&client->scratch);
    request->row_count = 1;
    lookup_finish(request, LOOKUP_ANSWERED, NULL);
}

/* No request outlasts its start, so there is none to move on or to abandon. */
static void client_poll(void *context UNUSED, int wait_ms UNUSED)
{
}
static void client_abandon(void *context UNUSED, struct lookup_request *request UNUSED)
{
}

static void client_close(void *context)
{
    arena_free(&((struct fake_client *)context)->scratch);
    free(context);
}

static const struct lookup_client_class CLIENT = {client_open, client_start, client_poll,
                                                  client_abandon, client_close};

static bool plan_lookup(struct arena *arena, const struct lookup_spec *spec,
                        const struct connector_settings *settings, struct lookup_plan *plan,
                        struct error *error)
{
    struct fake_lookup *lookup = ARENA_NEW(arena, struct fake_lookup, 1);
    *lookup = (struct fake_lookup){
        *spec, datagen_plan_table(faker_plan_field, arena, spec->table, settings, error)};
    plan->client = &CLIENT;
    plan->plan = lookup;
    return lookup->rows;
}

const struct connector FAKER_CONNECTOR = {
    .name = "faker",
    .help = "Makes rows from Datafaker's expressions at a steady rate",
    .options = OPTIONS,
    .describe_source = describe_source,
    .plan_source = plan_source,
    .plan_lookup = plan_lookup,
};
