/* The routes that tell which tables the job writes, and what rows they have. Flink has neither. */
#include <microhttpd.h>

#include "controlplane/http/routes.h"
#include "controlplane/job/control.h"
#include "controlplane/query/query.h"
#include "dataplane/clock.h"

/* A worker that is awake has looked up a key by then, which a sleep would take longer over. */
#define SPIN_NS (30 * NS_PER_US)

static json_t *table_json(struct arena *arena, const struct plan_endpoint *sink)
{
    struct held_table table;
    struct error error = {0};
    bool is_held = held_table_find(arena, sink, &table, &error);
    const struct field *fields = sink->written->fields;
    json_t *columns = json_array();
    for (uint32_t c = 0; c < sink->written->field_count; c++)
        json_array_append_new(columns,
                              json_pack("{so so}", "name", json_text(fields[c].name), "type",
                                        json_text(type_name(arena, fields[c].type))));
    json_t *key = is_held && held_table_has_key(&table) ? json_array() : json_null();
    for (uint32_t k = 0; json_is_array(key) && k < table.holder->held_key.count; k++)
        json_array_append_new(key, json_text(fields[table.key[k]].name));
    return json_pack("{so so so so}", "name", json_text(sink->table->name), "columns", columns,
                     "key", key, "refusal", json_text(is_held ? NULL : error.text));
}

json_t *rest_tables(struct call *call)
{
    const struct plan *plan = call->view->plan;
    struct arena arena = {0};
    json_t *tables = json_array();
    for (uint32_t i = 0; i < plan->endpoint_count; i++) {
        if (plan->endpoints[i].is_sink)
            json_array_append_new(tables, table_json(&arena, &plan->endpoints[i]));
    }
    arena_free(&arena);
    return json_pack("{so}", "tables", tables);
}

/* The rows are not parsed again, which would round a DECIMAL. */
static void answer_page(struct call *call, struct query *query)
{
    call->content_type = CALL_JSON;
    bytes_append_text(call->answer, "{\"rows\":[");
    query_write_json(query, ',', call->answer);
    if (query->cursor)
        bytes_printf(call->answer, "],\"cursor\":\"%s\"}\n", query->cursor);
    else
        bytes_append_text(call->answer, "],\"cursor\":null}\n");
}

json_t *rest_query(struct call *call)
{
    json_t *body = call_read_object(call);
    if (!body)
        return NULL;
    struct query *query = query_start(call->view->plan, call->view->config.assembly.desk, body);
    json_decref(body);
    for (int64_t start_ns = clock_now_ns(); !query_step(query);) {
        if (clock_now_ns() - start_ns > SPIN_NS)
            clock_sleep_ns(QUERY_POLL_NS);
    }
    if (!error_is_set(&query->error))
        answer_page(call, query);
    else
        call_refuse(call,
                    query->error.kind == ERROR_TRANSIENT ? MHD_HTTP_SERVICE_UNAVAILABLE
                                                         : MHD_HTTP_BAD_REQUEST,
                    "%s", query->error.text);
    query_free(query);
    return NULL;
}
