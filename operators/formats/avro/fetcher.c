/* Finds and compiles the schemas that messages name. A round of requests runs on a thread of its
 * own, so the source's other splits go on, and an id that the registry lacks holds up no other. */
#include <inttypes.h>
#include <pthread.h>

#include "checkpoint/state/tree.h"
#include "dataplane/memory.h"
#include "operators/formats/avro/avro.h"
#include "operators/formats/registry/registry.h"

struct schema {
    struct tree_node node;
    uint32_t id;
    bool is_known;
    /* The round's, until it has been joined. */
    struct arena arena;
    const struct avro_step *root;
};

struct round {
    pthread_t thread;
    struct schema **schemas; /* NULL between rounds */
    size_t count;
    _Atomic bool is_done, is_cancelled;
    struct error error;
};

struct schema_fetcher {
    const struct avro_plan *plan;
    struct tree schemas;
    struct schema *latest;
    struct round round;
};

static struct schema *schema_at(const struct tree_node *node)
{
    return node ? CONTAINER_OF(node, struct schema, node) : NULL;
}

static int by_id(const void *key, const struct tree_node *node)
{
    return COMPARE(*(const uint32_t *)key, schema_at(node)->id);
}

void *avro_fetcher_open(const struct decode_plan *plan, struct error *error)
{
    struct registry *registry = registry_open(&plan->request, plan->settings, NULL, error);
    if (!registry)
        return NULL;
    registry_close(registry);
    struct schema_fetcher *fetcher = NEW(struct schema_fetcher, 1);
    fetcher->plan = (const struct avro_plan *)plan;
    return fetcher;
}

bool avro_fetcher_find(void *context, struct slice message, const void **found)
{
    struct schema_fetcher *fetcher = context;
    uint32_t id = registry_id_of(message);
    if (!id)
        return true;
    struct schema *schema = fetcher->latest;
    if (!schema || schema->id != id)
        schema = schema_at(tree_seek(&fetcher->schemas, by_id, &id));
    if (!schema || schema->id != id) {
        schema = NEW(struct schema, 1);
        schema->id = id;
        tree_insert(&fetcher->schemas, &schema->node, by_id, &id);
    }
    fetcher->latest = schema;
    if (schema->is_known)
        *found = schema->root;
    return schema->is_known;
}

/* Returns whether to go on to the next. */
static bool fetch(const struct avro_plan *plan, struct registry *registry, struct schema *schema,
                  struct error *error)
{
    struct registered found;
    struct error cause = {0};
    bool has_text = registry_find_id(registry, schema->id, &found, &cause);
    if (has_text && strcmp(found.kind, "AVRO") != 0)
        error_set(&cause, "it is a %s schema; use that format", found.kind);
    else if (has_text) {
        const struct avro_type *type = avro_schema_parse(&schema->arena, found.text, &cause);
        schema->root = type ? avro_compile(&schema->arena, plan, type, &cause) : NULL;
    }
    if (has_text && !schema->root)
        error_prefix(&cause,
                     "schema %" PRIu32 " of subject '%s' cannot fill the table: ", schema->id,
                     registry_subject_of(registry, schema->id));
    if (!error_is_set(error) || cause.kind == ERROR_PERMANENT)
        *error = cause;
    return cause.kind != ERROR_PERMANENT && (has_text || found.is_missing);
}

static void *run_round(void *context)
{
    struct schema_fetcher *fetcher = context;
    struct round *round = &fetcher->round;
    const struct decode_plan *plan = &fetcher->plan->common;
    struct registry *registry =
        registry_open(&plan->request, plan->settings, &round->is_cancelled, &round->error);
    for (size_t i = 0; registry && i < round->count; i++) {
        if (!fetch(fetcher->plan, registry, round->schemas[i], &round->error))
            break;
    }
    registry_close(registry);
    round->is_done = true;
    return NULL;
}

static void clear_round(struct round *round)
{
    free(round->schemas);
    *round = (struct round){0};
}

static bool start_round(struct schema_fetcher *fetcher, struct error *error)
{
    struct round *round = &fetcher->round;
    for (struct tree_node *node = tree_first(&fetcher->schemas); node; node = tree_next(node)) {
        if (!schema_at(node)->is_known)
            *APPEND(round->schemas, round->count) = schema_at(node);
    }
    int code = round->count ? pthread_create(&round->thread, NULL, run_round, fetcher) : 0;
    if (code)
        clear_round(round);
    return code && error_set_errno(error, code, "cannot start a thread");
}

bool avro_fetcher_step(void *context, struct error *error)
{
    struct schema_fetcher *fetcher = context;
    struct round *round = &fetcher->round;
    if (!round->schemas)
        return start_round(fetcher, error);
    if (!round->is_done)
        return false;
    pthread_join(round->thread, NULL);
    bool has_answer = false;
    for (size_t i = 0; i < round->count; i++)
        has_answer |= round->schemas[i]->is_known = round->schemas[i]->root != NULL;
    *error = round->error;
    clear_round(round);
    return has_answer;
}

void avro_fetcher_close(void *context)
{
    struct schema_fetcher *fetcher = context;
    fetcher->round.is_cancelled = true;
    if (fetcher->round.schemas)
        pthread_join(fetcher->round.thread, NULL);
    clear_round(&fetcher->round);
    for (struct schema *schema; (schema = schema_at(tree_first(&fetcher->schemas)));) {
        tree_remove(&fetcher->schemas, &schema->node);
        arena_free(&schema->arena);
        free(schema);
    }
    free(fetcher);
}
