/* Answers lookups over a few connections, in batches. A batch is a pipeline (driver.h) that
 * executes the statement for each key.
 *
 *     closed -> connected -> table described -> answering
 *
 * 1. A lookup that fails ends its batch. Those behind it go back to the queue, as if never sent.
 * 2. Lookups wait in one queue for a connection that has no batch, so a slow query holds up only
 *    those that were already behind it. They wait there while the server is down, too.
 * 3. A connection is opened only when the others are busy.
 */
#include "dataplane/clock.h"
#include "dataplane/list.h"
#include "dataplane/memory.h"
#include "operators/connectors/common/retry.h"
#include "operators/connectors/jdbc/jdbc.h"
#include "operators/connectors/jdbc/statement.h"
#include "operators/connectors/lookup/client.h"

#define BATCH_LIMIT 64

struct jdbc_lookup_plan {
    struct lookup_spec spec;
    const struct zone *zone;
};

struct query {
    struct link link;
    struct lookup_request *request; /* NULL once it has ended */
    int64_t queued_ns;
    bool is_sent;
};

enum member_state { MEMBER_CONNECTING, MEMBER_DESCRIBING, MEMBER_ANSWERING };

/* One of the pool's connections. */
struct member {
    struct jdbc_session session;
    enum member_state state;
    struct arena arena; /* of the relation */
    struct jdbc_relation relation;
    struct bytes statement;
    const struct jdbc_column *key, *columns;
    struct link queries; /* sent, oldest first */
    int64_t heard_ns;    /* since when it has owed an answer */
};

struct pool {
    struct lookup_start start;
    const struct lookup_spec *spec;
    const struct jdbc_server *server;
    struct arena arena, scratch;
    struct retry retry;
    struct link waiting;
    struct member *members;
    struct pollfd *sockets;
    uint32_t member_count;
    uint32_t query_count; /* waiting or sent */
    struct bytes key_text;
};

static struct query *oldest(const struct link *queries)
{
    return list_is_empty(queries) ? NULL : CONTAINER_OF(queries->next, struct query, link);
}

static void finish(struct query *query, const struct error *error)
{
    if (query->request)
        lookup_finish(query->request,
                      !error                           ? LOOKUP_ANSWERED
                      : error->kind == ERROR_TRANSIENT ? LOOKUP_RETRY
                                                       : LOOKUP_FAILED,
                      error);
    query->request = NULL;
}

static void drop(struct pool *pool, struct query *query, const struct error *error)
{
    pool->query_count--;
    finish(query, error);
    list_remove(&query->link);
    free(query);
}

/* Ends the queries of a list that were queued no later than `until_ns`. */
static void drop_until(struct pool *pool, struct link *queries, int64_t until_ns,
                       const struct error *error)
{
    for (struct query *query; (query = oldest(queries)) && query->queued_ns <= until_ns;)
        drop(pool, query, error);
}

static void close_member(struct pool *pool, struct member *member, const struct error *error)
{
    drop_until(pool, &member->queries, INT64_MAX, error);
    jdbc_session_close(&member->session);
    arena_free(&member->arena);
    member->relation = (struct jdbc_relation){0};
    member->state = MEMBER_CONNECTING;
}

static bool any_member_answers(const struct pool *pool)
{
    for (uint32_t i = 0; i < pool->member_count; i++) {
        if (pool->members[i].state == MEMBER_ANSWERING)
            return true;
    }
    return false;
}

static void lose_member(struct pool *pool, struct member *member, const struct error *cause)
{
    /* Only a failure to connect again makes it an outage. */
    bool was_answering = member->state == MEMBER_ANSWERING;
    close_member(pool, member, cause);
    if (was_answering)
        return;
    if (any_member_answers(pool)) {
        /* As when the server allows no more connections: the others carry on. */
        pool->retry.due_ns = clock_now_ns() + NS_PER_SECOND;
    } else if (cause->kind == ERROR_PERMANENT) {
        drop_until(pool, &pool->waiting, INT64_MAX, cause);
    } else {
        retry_failed(&pool->retry, cause->text);
        drop_until(pool, &pool->waiting, clock_now_ns() - pool->server->retry_limit_ns, cause);
    }
}

static bool build_statement(struct pool *pool, struct member *member, struct error *error)
{
    const struct lookup_spec *spec = pool->spec;
    const struct jdbc_relation *relation = &member->relation;
    struct bytes *sql = &member->statement;
    const struct jdbc_dialect *dialect = jdbc_dialect(&member->session);
    struct arena *arena = &member->arena;
    if (!jdbc_relation_check(relation, pool->server->table_name, error) ||
        !(member->columns =
              jdbc_relation_pick(arena, relation, spec->table, spec->columns, error)) ||
        !(member->key = jdbc_relation_pick(arena, relation, spec->table, spec->key, error)))
        return false;
    sql->size = 0;
    bytes_printf(sql, "SELECT %s", spec->columns.count ? "" : dialect->no_column);
    jdbc_append_selected(sql, member->columns, spec->columns.count, 0);
    bytes_printf(sql, " FROM %s", relation->quoted);
    for (uint32_t i = 0; i < spec->key.count; i++) {
        bytes_append_text(sql, i ? " AND " : " WHERE ");
        dialect->append_comparison(sql, &member->key[i], "=", i + 1,
                                   spec->table->physical->fields[spec->key.indexes[i]].type);
    }
    return true;
}

static bool connect_member(struct member *member, struct error *error)
{
    struct jdbc_session *session = &member->session;
    if (!jdbc_session_connect(session, error) || !session->is_ready)
        return !error_is_set(error);
    member->state = MEMBER_DESCRIBING;
    member->heard_ns = clock_now_ns();
    return jdbc_relation_ask(session, error);
}

static bool take_description(struct pool *pool, struct member *member, enum jdbc_reply reply,
                             struct error *error)
{
    if (reply == JDBC_ROW)
        jdbc_relation_add(&member->arena, &member->relation, member->session.row.fields);
    if (reply != JDBC_END)
        return reply != JDBC_FAILED;
    if (!build_statement(pool, member, error))
        return false;
    member->state = MEMBER_ANSWERING;
    retry_succeeded(&pool->retry);
    pool->retry.due_ns = 0;
    return true;
}

static void take_row(struct pool *pool, const struct member *member, struct query *query)
{
    const struct lookup_spec *spec = pool->spec;
    struct lookup_request *request = query->request;
    const char *reason = NULL;
    for (uint32_t c = 0; !reason && c < spec->columns.count; c++) {
        const struct field *field = &spec->table->physical->fields[spec->columns.indexes[c]];
        struct value value;
        struct jdbc_clock clock = {member->session.zone, member->columns[c].is_zoned};
        reason = jdbc_field_read(pool->server->driver, member->session.row.fields[c], field, clock,
                                 &pool->scratch, &value);
        if (!reason)
            field_append(&request->rows, type_layout(field->type), value);
    }
    request->row_count++;
    if (!reason && request->rows.size > pool->start.answer_limit_bytes)
        reason = "the answer is longer than 'lookup.max-answer-size'; raise that";
    if (reason) {
        struct error error = {0};
        error_set(&error, "%s", reason);
        finish(query, &error);
    }
    arena_reset(&pool->scratch);
}

/* Puts the rest of a batch back at the head of the queue. */
static void requeue(struct pool *pool, struct member *member)
{
    struct link *head = pool->waiting.next;
    for (struct query *query; (query = oldest(&member->queries));) {
        if (query->request) {
            query->is_sent = false;
            list_remove(&query->link);
            list_insert_before(head, &query->link);
        } else {
            drop(pool, query, NULL);
        }
    }
}

/* Returns false for an error that needs a new connection. */
static bool take_answer(struct pool *pool, struct member *member, enum jdbc_reply reply,
                        struct error *error)
{
    struct query *query = oldest(&member->queries);
    if (reply == JDBC_ROW && query->request) {
        take_row(pool, member, query);
    } else if (reply == JDBC_DONE) {
        drop(pool, query, NULL);
        member->heard_ns = clock_now_ns();
    } else if (reply == JDBC_END) {
        requeue(pool, member);
    } else if (reply == JDBC_FAILED) {
        if (error->kind == ERROR_TRANSIENT || !query)
            return false;
        drop(pool, query, error);
        error_clear(error);
    }
    return true;
}

static bool receive(struct pool *pool, struct member *member, struct error *error)
{
    struct jdbc_session *session = &member->session;
    bool ok = jdbc_client(session)->exchange(session, error);
    for (enum jdbc_reply reply;
         ok && (reply = jdbc_client(session)->take(session, error)) != JDBC_PENDING;)
        ok = reply != JDBC_BROKEN &&
             (member->state == MEMBER_ANSWERING ? take_answer : take_description)(pool, member,
                                                                                  reply, error);
    return ok;
}

static void advance(struct pool *pool, struct member *member, bool has_news)
{
    struct error error;
    error_clear(&error);
    bool ok = member->state != MEMBER_CONNECTING || connect_member(member, &error);
    if (ok &&
        (member->state == MEMBER_DESCRIBING || (member->state == MEMBER_ANSWERING && has_news)))
        ok = receive(pool, member, &error);
    if (ok && member->session.is_in_pipeline &&
        clock_now_ns() - member->heard_ns > pool->start.timeout_ns)
        ok = error_set_transient(&error, "the server has not answered within a lookup's timeout");
    if (!ok)
        lose_member(pool, member, &error);
}

static bool send_query(struct pool *pool, struct member *member, struct query *query,
                       struct error *error)
{
    const struct lookup_spec *spec = pool->spec;
    struct slice *parameters = ARENA_NEW(&pool->scratch, struct slice, spec->key.count);
    struct bytes *text = &pool->key_text;
    for (uint32_t i = 0; i < spec->key.count; i++) {
        text->size = 0;
        pool->server->driver->values->write(
            text, spec->table->physical->fields[spec->key.indexes[i]].type, query->request->key[i],
            &(struct jdbc_clock){member->session.zone, member->key[i].is_zoned});
        parameters[i] = arena_copy_slice(&pool->scratch, bytes_slice(text));
        /* No row has a zero byte in its text, and the server would see only what precedes it. */
        if (pool->server->driver->values->refuses_zero_bytes &&
            strlen(parameters[i].data) != text->size) {
            drop(pool, query, NULL);
            return true;
        }
    }
    list_remove(&query->link);
    list_insert_before(&member->queries, &query->link);
    query->is_sent = true;
    return jdbc_client(&member->session)
        ->execute(&member->session, parameters, spec->key.count, error);
}

/* A batch is one connection's share of all the lookups, so that slow ones run side by side. */
static void send_batch(struct pool *pool, struct member *member)
{
    struct jdbc_session *session = &member->session;
    struct error error = {0};
    uint32_t room = MIN((pool->query_count - 1) / pool->member_count + 1, BATCH_LIMIT);
    member->heard_ns = clock_now_ns();
    bool sent = jdbc_client(session)->prepare(session, bytes_text(&member->statement), &error);
    for (struct query *query; sent && room && (query = oldest(&pool->waiting)); room--)
        sent = send_query(pool, member, query, &error);
    arena_reset(&pool->scratch);
    if (!sent || !jdbc_client(session)->send(session, &error))
        lose_member(pool, member, &error);
}

static void dispatch(struct pool *pool)
{
    struct member *closed = NULL;
    bool is_opening = false;
    for (struct member *member = pool->members; member < pool->members + pool->member_count;
         member++) {
        if (list_is_empty(&pool->waiting))
            return;
        if (!member->session.connection)
            closed = closed ? closed : member;
        else if (member->state != MEMBER_ANSWERING)
            is_opening = true;
        else if (!member->session.is_in_pipeline)
            send_batch(pool, member);
    }
    if (closed && !is_opening && !list_is_empty(&pool->waiting) &&
        clock_now_ns() >= pool->retry.due_ns)
        advance(pool, closed, false);
}

static void client_start(void *context, struct lookup_request *request)
{
    struct pool *pool = context;
    struct query *query = NEW(struct query, 1);
    *query = (struct query){.request = request, .queued_ns = clock_now_ns()};
    request->client_data = query;
    pool->query_count++;
    list_insert_before(&pool->waiting, &query->link);
}

static void client_poll(void *context, int wait_ms)
{
    struct pool *pool = context;
    const struct jdbc_client *client = pool->server->driver->client;
    dispatch(pool);
    for (uint32_t i = 0; i < pool->member_count; i++) {
        struct member *member = &pool->members[i];
        pool->sockets[i] =
            member->session.connection ? client->socket(&member->session) : (struct pollfd){-1};
        if (client->has_reply(&member->session))
            wait_ms = 0;
    }
    poll(pool->sockets, pool->member_count, wait_ms);
    for (uint32_t i = 0; i < pool->member_count; i++) {
        struct member *member = &pool->members[i];
        if (member->session.connection)
            advance(pool, member, pool->sockets[i].revents || client->has_reply(&member->session));
    }
    arena_reset(&pool->scratch);
}

static void client_abandon(void *context, struct lookup_request *request)
{
    struct query *query = request->client_data;
    query->request = NULL;
    if (!query->is_sent)
        drop(context, query, NULL);
}

static void client_close(void *context)
{
    struct pool *pool = context;
    for (uint32_t i = 0; i < pool->member_count; i++) {
        close_member(pool, &pool->members[i], NULL);
        bytes_free(&pool->members[i].statement);
    }
    bytes_free(&pool->key_text);
    arena_free(&pool->scratch);
    arena_free(&pool->arena);
    free(pool);
}

static void *client_open(const struct lookup_start *start, struct error *error)
{
    struct pool *pool = NEW(struct pool, 1);
    const struct jdbc_lookup_plan *plan = start->plan;
    *pool = (struct pool){*start, &plan->spec};
    const struct table_definition *table = pool->spec->table;
    list_init(&pool->waiting);
    if (!(pool->server = jdbc_server_resolve(&pool->arena, table, error))) {
        client_close(pool);
        return NULL;
    }
    pool->retry.server = pool->server->label;
    pool->member_count =
        (uint32_t)options_integer(table->options, JDBC_OPTIONS, "lookup.connections");
    pool->members = ARENA_NEW(&pool->arena, struct member, pool->member_count);
    pool->sockets = ARENA_NEW(&pool->arena, struct pollfd, pool->member_count);
    for (uint32_t i = 0; i < pool->member_count; i++) {
        pool->members[i].session =
            (struct jdbc_session){pool->server, .zone = plan->zone,
                                  .statement_timeout_ms = start->timeout_ns / NS_PER_MS};
        list_init(&pool->members[i].queries);
    }
    return pool;
}

static const struct lookup_client_class CLIENT = {
    .open = client_open,
    .start = client_start,
    .poll = client_poll,
    .abandon = client_abandon,
    .close = client_close,
};

bool jdbc_plan_lookup(struct arena *arena, const struct lookup_spec *lookup,
                      const struct connector_settings *settings, struct lookup_plan *plan,
                      struct error *error)
{
    plan->client = &CLIENT;
    struct jdbc_lookup_plan own = {*lookup, settings->zone};
    plan->plan = arena_copy(arena, &own, sizeof own);
    return jdbc_check_table(arena, lookup->table, false, error);
}
