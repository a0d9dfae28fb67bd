#include "operators/connectors/opensearch/bulk.h"

#include <inttypes.h>
#include <stdlib.h>

#include "dataplane/clock.h"
#include "operators/text/json.h"
#include "operators/text/json_tree.h"

#define BULK_PATH "/_bulk?filter_path=error,items.*.status,items.*.error"
#define SHOWN_REASON_BYTES 500
#define CURRENT_VERSION "current version ["

static const char *const ACTIONS[] = {"index", "delete", "update", "update", "create"};

static bool is_stopping(const void *stage)
{
    return stage_is_stopping(stage);
}

static long milliseconds_of(struct options options, const char *key)
{
    return options_integer(options, OPENSEARCH_OPTIONS, key) / NS_PER_MS;
}

bool bulk_open(struct bulk *bulk, const struct opensearch_sink *spec, const struct stage *stage,
               struct error *error)
{
    struct options options = spec->table->options;
    struct web_client *web = &bulk->web;
    *web = (struct web_client){
        options, OPENSEARCH_OPTIONS, "", "hosts", "application/x-ndjson", is_stopping, stage};
    if (!web_open(web, error))
        return false;
    const char *given = options_text(options, OPENSEARCH_OPTIONS, "connection.path-prefix");
    struct slice prefix = slice_of(given ? given + strspn(given, "/") : "");
    prefix.size -= prefix.size && prefix.data[prefix.size - 1] == '/';
    bulk->prefix = arena_printf(&web->arena, "%s%.*s", prefix.size ? "/" : "", SLICE_ARGS(prefix));
    bool verifies = !options_boolean(options, OPENSEARCH_OPTIONS, "allow-insecure");
    curl_easy_setopt(web->easy, CURLOPT_SSL_VERIFYPEER, (long)verifies);
    curl_easy_setopt(web->easy, CURLOPT_SSL_VERIFYHOST, 2L * verifies);
    curl_easy_setopt(web->easy, CURLOPT_CONNECTTIMEOUT_MS,
                     milliseconds_of(options, "connection.timeout"));
    curl_easy_setopt(web->easy, CURLOPT_TIMEOUT_MS, milliseconds_of(options, "socket.timeout"));
    curl_easy_setopt(web->easy, CURLOPT_USERNAME, web_secret(web, "username", error));
    curl_easy_setopt(web->easy, CURLOPT_PASSWORD, web_secret(web, "password", error));
    return !error_is_set(error);
}

void bulk_close(struct bulk *bulk)
{
    web_close(&bulk->web);
    bytes_free(&bulk->body);
    arena_free(&bulk->scratch);
}

/* Of an answer, or of one of its items. */
static const char *type_in(const json_t *outcome)
{
    return json_member_text(json_object_get(outcome, "error"), "type");
}

static const char *reason_in(struct arena *arena, long status, const json_t *outcome)
{
    const json_t *fault = json_object_get(outcome, "error");
    const char *cause = json_member_text(json_object_get(fault, "caused_by"), "reason");
    const char *reason = arena_printf(arena, "%s: %s%s%s", type_in(outcome),
                                      json_member_text(fault, "reason"), *cause ? ": " : "", cause);
    if (!*type_in(outcome))
        return arena_printf(arena, "status %ld", status);
    return arena_printf(arena, "status %ld, %s", status,
                        json_quoted(arena, utf8_clip(slice_of(reason), SHOWN_REASON_BYTES)));
}

static bool refuse(struct bulk *bulk, long status, const json_t *outcome, struct error *error)
{
    const char *reason = reason_in(&bulk->scratch, status, outcome);
    if (web_status_may_pass(status))
        return error_set_transient(error, "%s", reason);
    return error_set(error, "%s; check %s", reason,
                     status == 401 || status == 403
                         ? "'username', 'password', and what that user may do"
                     : *type_in(outcome) ? "the index"
                                         : "'hosts' and 'connection.path-prefix'");
}

static bool blame_host(struct bulk *bulk, struct error *error)
{
    error_prefix(error, "%s: ", web_shown_url(&bulk->web, &bulk->scratch));
    web_next_url(&bulk->web);
    return false;
}

/* A user who may only write is forbidden this request, but has logged in. */
bool bulk_greet(void *context, struct error *error)
{
    struct bulk *bulk = context;
    const json_t *answer;
    return (web_request(&bulk->web, arena_printf(&bulk->scratch, "%s/", bulk->prefix),
                        (struct slice){0}, &bulk->scratch, &answer, error) &&
            (bulk->web.status == 200 || bulk->web.status == 403 ||
             refuse(bulk, bulk->web.status, answer, error))) ||
           blame_host(bulk, error);
}

static bool is_partial(const struct document_change *change)
{
    return change->action == ACTION_UPDATE || change->action == ACTION_ERASE;
}

static void append_change(struct bytes *body, const struct document_change *change, int64_t version)
{
    bytes_printf(body, "{\"%s\":{\"_index\":", ACTIONS[change->action]);
    json_append_string(body, change->index);
    bytes_append_text(body, ",\"_id\":");
    json_append_string(body, change->id);
    if (change->action <= ACTION_DELETE)
        bytes_printf(body, ",\"version\":%" PRId64 ",\"version_type\":\"external\"", version);
    bytes_append_text(body, "}}\n");
    if (change->action == ACTION_DELETE)
        return;
    if (is_partial(change))
        bytes_printf(body, "{\"doc_as_upsert\":%s,\"doc\":",
                     change->action == ACTION_UPDATE ? "true" : "false");
    bytes_append(body, change->document.data, change->document.size);
    bytes_append_text(body, is_partial(change) ? "}\n" : "\n");
}

/* A conflict means that the clock is behind that of the document's last writer, or for an update,
 * that another came between. Returns whether another try can win. */
static bool outbid(struct bulk *bulk, const struct document_change *change, const json_t *outcome)
{
    const char *found =
        strstr(json_member_text(json_object_get(outcome, "error"), "reason"), CURRENT_VERSION);
    int64_t version = found ? strtoll(found + strlen(CURRENT_VERSION), NULL, 10) : 0;
    if (is_partial(change) || version > INT64_MAX - (int64_t)UINT32_MAX)
        return is_partial(change);
    bulk->version = MAX(bulk->version, version);
    return true;
}

/* These have the status of a bad document, but no document would pass. */
static bool is_about_index(const json_t *outcome)
{
    const char *reason = json_member_text(json_object_get(outcome, "error"), "reason");
    return strcmp(type_in(outcome), "index_closed_exception") == 0 ||
           has_prefix(reason, "no write index") ||
           has_prefix(reason, "only write ops with an op_type");
}

static void judge(struct bulk *bulk, struct document_change *change, const json_t *outcome,
                  struct arena *arena, struct error *error)
{
    long status = (long)json_member_integer(outcome, "status");
    bool is_gone =
        status == 404 && (change->action == ACTION_DELETE || change->action == ACTION_ERASE);
    bool is_there = status == 409 && change->action == ACTION_CREATE;
    if (status / 100 == 2 || is_gone || is_there) {
        change->is_done = true;
    } else if (status == 409 && outbid(bulk, change, outcome)) {
        error_set_transient(error, "%s", reason_in(&bulk->scratch, status, outcome));
    } else if ((status == 400 || status == 409) && !is_about_index(outcome)) {
        change->is_done = true;
        change->rejection = reason_in(arena, status, outcome);
    } else {
        error_clear(error);
        refuse(bulk, status, outcome, error);
        error_prefix(error, "index '%s': ", excerpt_of(change->index).text);
    }
}

static bool judge_items(struct bulk *bulk, struct document_change *changes, size_t count,
                        const json_t *items, struct arena *arena, struct error *error)
{
    for (size_t i = 0, place = 0; i < count && error->kind != ERROR_PERMANENT; i++) {
        if (!changes[i].is_done)
            judge(bulk, &changes[i],
                  json_object_get(json_array_get(items, place++), ACTIONS[changes[i].action]),
                  arena, error);
    }
    return !error_is_set(error);
}

bool bulk_send(struct bulk *bulk, struct document_change *changes, size_t count,
               struct arena *arena, struct error *error)
{
    struct document_change *last = NULL;
    size_t sent_count = 0;
    bulk->version = MAX(bulk->version + 1, clock_wall_ms() * NS_PER_MS);
    bulk->body.size = 0;
    arena_reset(&bulk->scratch);
    for (size_t i = 0; i < count; i++) {
        if (!changes[i].is_done) {
            append_change(&bulk->body, last = &changes[i], bulk->version);
            last->was_sent = true;
            sent_count++;
        }
    }
    const json_t *answer;
    if (!last)
        return true;
    if (!web_request(&bulk->web, arena_printf(&bulk->scratch, "%s" BULK_PATH, bulk->prefix),
                     bytes_slice(&bulk->body), &bulk->scratch, &answer, error))
        return blame_host(bulk, error);
    long status = bulk->web.status;
    const json_t *items = json_object_get(answer, "items");
    if (status == 200 && json_array_size(items) == sent_count)
        return judge_items(bulk, changes, count, items, arena, error);
    /* A request that is too large, or has an id that is, is refused as a whole. */
    if (status != 413 && strcmp(type_in(answer), "action_request_validation_exception") != 0)
        return refuse(bulk, status, answer, error) || blame_host(bulk, error);
    if (sent_count > 1)
        return bulk_send(bulk, changes, count / 2, arena, error) &&
               bulk_send(bulk, changes + count / 2, count - count / 2, arena, error);
    last->is_done = true;
    last->rejection = reason_in(arena, status, answer);
    return true;
}
