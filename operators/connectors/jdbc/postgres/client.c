/* One connection to PostgreSQL, in libpq's non-blocking mode. */
#include <inttypes.h>
#include <stdlib.h>

#include "dataplane/clock.h"
#include "dataplane/memory.h"
#include "operators/connectors/common/secret.h"
#include "operators/connectors/jdbc/postgres/postgres.h"
#include "operators/connectors/jdbc/statement.h"

/* The keepalives end a connection whose other end has vanished within about a minute. */
static const struct jdbc_parameter DEFAULTS[] = {
    {"fallback_application_name", "weir"},
    {"client_encoding", "UTF8"},
    {"keepalives_idle", "20"},
    {"keepalives_interval", "10"},
    {"keepalives_count", "4"},
    {"tcp_user_timeout", "60000"},
};

/* The two timeouts free the marker's row if a client vanishes, and make a long wait for a lock a
 * line in the log. A stronger synchronous_commit than `off` is the administrator's choice. */
static const char SETTINGS[] =
    "SELECT pg_catalog.set_config(name, value, $6) FROM (VALUES ('TimeZone', $5), "
    "('DateStyle', 'ISO, YMD'), ('IntervalStyle', 'postgres'), ('bytea_output', 'hex'), "
    "('extra_float_digits', '3'), ('array_nulls', 'on'), ('lock_timeout', '10s'), "
    "('idle_in_transaction_session_timeout', '1min'), "
    "('synchronous_commit', "
    "CASE pg_catalog.current_setting('synchronous_commit') WHEN 'off' THEN 'on' END), "
    "('statement_timeout', $1), ('search_path', $2), ('synchronize_seqscans', $3), "
    "('max_parallel_workers_per_gather', $4)) AS settings (name, value) "
    "WHERE value IS NOT NULL";

/* Starts of SQLSTATEs. */
static const char *const PASSING[] = {"08", "25006", "25P03", "25P04", "40001", "40003", "40P01",
                                      "53", "55006", "55P03", "57",    "58030", NULL};
static const char *const ABOUT_A_ROW[] = {"21", "22", "23", "44", "54", "P0", NULL};
static const char *const LOGIN_REFUSED[] = {"28", "3D000", "42501", "42704", "22023", NULL};

/* These have only their text: PgBouncer gives one state for everything, and libpq gives none. */
static const char *const SET_UP_WRONGLY[] = {"authentication failed",
                                             "no such database",
                                             "no such user",
                                             "unsupported startup parameter",
                                             "SSL required",
                                             "SSL was required",
                                             "certificate verify failed",
                                             "does not match host name",
                                             "certificate file",
                                             "private key file",
                                             "channel binding",
                                             "mode value",
                                             "channel_binding value",
                                             NULL};

static struct postgres_state *state_of(const struct jdbc_session *session)
{
    return session->connection;
}

PGconn *postgres_connection(const struct jdbc_session *session)
{
    return state_of(session)->handle;
}

static bool has_any(const char *text, const char *const *parts)
{
    while (*parts && !strstr(text, *parts))
        parts++;
    return *parts != NULL;
}

static bool is_among(const char *state, const char *const *starts)
{
    while (*starts && !has_prefix(state, *starts))
        starts++;
    return *starts != NULL;
}

static void ignore_notice(void *context UNUSED, const char *message UNUSED)
{
}

static void clear_result(void *result)
{
    PQclear(result);
}

/* libpq has no SQLSTATE for a failed login, except in a verbose message: "FATAL:  28P01: why". */
static const char *find_state(const char *message)
{
    for (const char *at = message; (at = strstr(at, ":  ")); at++) {
        if (strspn(at + 3, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") == 5 && at[8] == ':' && at[9])
            return at + 3;
    }
    return NULL;
}

static bool fail_connection(const struct jdbc_session *session, struct error *error)
{
    /* Later on, the message may still start with the error of an earlier statement. */
    const char *message = PQerrorMessage(postgres_connection(session));
    bool is_logging_in = !state_of(session)->is_logged_in;
    const char *state = is_logging_in ? find_state(message) : NULL;
    const char *reason = strstr(message, " failed: ");
    reason = state ? state + strlen("28P01: ") : reason ? reason + strlen(" failed: ") : message;
    int size = (int)strcspn(reason, "\n");
    if (PQconnectionNeedsPassword(postgres_connection(session)))
        return error_set(error, "the server wants a password; set the option 'password'");
    if ((state && is_among(state, LOGIN_REFUSED)) ||
        (is_logging_in && has_any(message, SET_UP_WRONGLY)))
        return error_set(error, "%.*s; check %s, 'username' and 'password'", size, reason,
                         session->server->address_option);
    return error_set_transient(error, "%.*s", size, size ? reason : "the connection was lost");
}

static bool field_is(const PGresult *result, int field, const char *wanted)
{
    const char *text = PQresultErrorField(result, field);
    return text && strcmp(text, wanted) == 0;
}

bool postgres_fail(struct jdbc_session *session, const PGresult *result, struct error *error)
{
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    /* A row that a policy refuses has the state of a missing right. */
    session->rejected_row = (state && is_among(state, ABOUT_A_ROW)) ||
                            field_is(result, PG_DIAG_SOURCE_FUNCTION, "ExecWithCheckOptions");
    if (!state)
        return fail_connection(session, error);
    struct arena arena = {0};
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
    const char *text = jdbc_excerpt(&arena, slice_of(message ? message : state));
    if (detail)
        text = arena_printf(&arena, "%s (%s)", text, jdbc_excerpt(&arena, slice_of(detail)));
    if (strcmp(state, "22023") == 0 && strstr(text, "TimeZone"))
        text = arena_printf(&arena, "%s; give table.local-time-zone a name that the server knows",
                            text);
    bool has_ended = field_is(result, PG_DIAG_SEVERITY_NONLOCALIZED, "FATAL") ||
                     field_is(result, PG_DIAG_SEVERITY_NONLOCALIZED, "PANIC");
    (has_ended || is_among(state, PASSING) ? error_set_transient : error_set)(error, "%s", text);
    arena_free(&arena);
    return false;
}

static void client_close(struct jdbc_session *session)
{
    struct postgres_state *connection = state_of(session);
    PQclear(connection->result);
    PQfreemem(connection->line);
    PQfinish(connection->handle);
    free(connection);
}

static struct pollfd client_socket(const struct jdbc_session *session)
{
    return (struct pollfd){PQsocket(postgres_connection(session)), state_of(session)->events};
}

static bool client_exchange(struct jdbc_session *session, struct error *error)
{
    int unsent = PQflush(postgres_connection(session));
    state_of(session)->events = unsent ? POLLIN | POLLOUT : POLLIN;
    return (unsent >= 0 && PQconsumeInput(postgres_connection(session))) ||
           postgres_fail(session, NULL, error);
}

static bool begin_connecting(struct jdbc_session *session, struct error *error)
{
    const struct jdbc_server *server = session->server;
    struct arena arena = {0};
    /* libpq passes over a NULL, so while the file cannot be read, the first password stands. */
    const struct jdbc_parameter last[] = {
        {"dbname", server->database},
        {"replication", session->replicates ? "database" : NULL},
        {"host", server->addresses[session->address].host},
        {"port", server->addresses[session->address].port},
        {"password", server->password
                         ? secret_resolve(&arena, "password", server->password, &(struct error){0})
                         : NULL},
    };
    size_t given_end = COUNT_OF(DEFAULTS) + server->parameter_count;
    size_t count = given_end + COUNT_OF(last);
    const char **keywords = ARENA_NEW(&arena, const char *, count + 1);
    const char **values = ARENA_NEW(&arena, const char *, count + 1);
    for (size_t i = 0; i < count; i++) {
        struct jdbc_parameter parameter = i < COUNT_OF(DEFAULTS) ? DEFAULTS[i]
                                          : i < given_end
                                              ? server->parameters[i - COUNT_OF(DEFAULTS)]
                                              : last[i - given_end];
        keywords[i] = parameter.keyword;
        values[i] = parameter.value;
    }
    struct postgres_state *connection = session->connection = NEW(struct postgres_state, 1);
    *connection =
        (struct postgres_state){PQconnectStartParams(keywords, values, 0), .events = POLLOUT};
    arena_free(&arena);
    if (PQstatus(connection->handle) == CONNECTION_BAD)
        return fail_connection(session, error);
    PQsetErrorVerbosity(connection->handle, PQERRORS_VERBOSE);
    PQsetNoticeProcessor(connection->handle, ignore_notice, NULL);
    return true;
}

static bool continue_connecting(struct jdbc_session *session, struct error *error)
{
    struct pollfd socket = client_socket(session);
    if (poll(&socket, 1, 0) <= 0)
        return true;
    PostgresPollingStatusType status = PQconnectPoll(postgres_connection(session));
    state_of(session)->events = status == PGRES_POLLING_READING ? POLLIN : POLLOUT;
    if (status != PGRES_POLLING_OK)
        return status != PGRES_POLLING_FAILED || fail_connection(session, error);
    state_of(session)->is_logged_in = true;
    return (PQsetnonblocking(postgres_connection(session), 1) == 0 &&
            PQsendQuery(postgres_connection(session), "SHOW transaction_read_only")) ||
           fail_connection(session, error);
}

/* A pooler logs clients in by itself, and tells them what its server once was. Only a query shows
 * that the server is there, and what it is now. */
static bool continue_probing(struct jdbc_session *session, struct error *error)
{
    bool ok = client_exchange(session, error);
    while (ok && !session->is_ready && !PQisBusy(postgres_connection(session))) {
        PGresult *result = PQgetResult(postgres_connection(session));
        if (!result)
            session->is_ready = true;
        else if (PQresultStatus(result) != PGRES_TUPLES_OK)
            ok = postgres_fail(session, result, error);
        else
            session->is_read_only = strcmp(PQgetvalue(result, 0, 0), "on") == 0;
        PQclear(result);
    }
    return ok;
}

static bool client_connect(struct jdbc_session *session, struct error *error)
{
    return (session->connection || begin_connecting(session, error)) &&
           (state_of(session)->is_logged_in || continue_connecting(session, error)) &&
           (!state_of(session)->is_logged_in || continue_probing(session, error));
}

/* The server reads an offset as POSIX does, westwards. A zone that is known only by its file is
 * given as its present offset. */
static const char *zone_setting(struct arena *arena, const struct zone *zone)
{
    if (!zone_is_fixed(zone) && *zone_name(zone) != '/')
        return zone_name(zone);
    int32_t east = zone_offset_at(zone, clock_wall_ms() / 1000) / 60, minutes = abs(east);
    if (!east)
        return "UTC";
    return arena_printf(arena, "<%c%02d%02d>%c%d:%02d", east > 0 ? '+' : '-', minutes / 60,
                        minutes % 60, east > 0 ? '-' : '+', minutes / 60, minutes % 60);
}

void postgres_append_literal(struct bytes *out, struct slice text, bool is_number UNUSED)
{
    static const char LETTERS[256] = {['\\'] = '\\'};
    bytes_append_text(out, text.data ? "E'" : "NULL");
    size_t start = out->size;
    for (size_t i = 0; i < text.size; i++)
        bytes_append(out, text.data[i] == '\'' ? "''" : &text.data[i], 1 + (text.data[i] == '\''));
    jdbc_escape(out, start, LETTERS);
    bytes_append_text(out, text.data ? "'" : "");
}

void postgres_append_settings(struct bytes *sql, const struct jdbc_session *session)
{
    struct arena arena = {0};
    const char *texts[] = {
        arena_printf(&arena, "%" PRId64, MIN(session->statement_timeout_ms, INT32_MAX)),
        session->server->search_path,
        session->keeps_order ? "off" : NULL,
        session->keeps_order ? "0" : NULL,
        zone_setting(&arena, session->zone),
        session->replicates ? "false" : "true"};
    struct slice parameters[COUNT_OF(texts)];
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        parameters[i] = texts[i] ? slice_of(texts[i]) : (struct slice){0};
    jdbc_fill(sql, SETTINGS, parameters, COUNT_OF(parameters), postgres_append_literal);
    arena_free(&arena);
}

static int send_settings(const struct jdbc_session *session)
{
    struct bytes sql = {0};
    postgres_append_settings(&sql, session);
    int sent = PQsendQueryParams(postgres_connection(session), bytes_text(&sql), 0, NULL, NULL,
                                 NULL, NULL, 0);
    bytes_free(&sql);
    return sent;
}

/* The statement has no name, so it ends with the transaction. */
static bool client_prepare(struct jdbc_session *session, const char *sql, struct error *error)
{
    PGconn *handle = postgres_connection(session);
    assert(!session->is_in_pipeline);
    session->is_in_pipeline = state_of(session)->awaits_settings = true;
    return (PQenterPipelineMode(handle) && send_settings(session) &&
            PQsendPrepare(handle, "", sql, 0, NULL)) ||
           postgres_fail(session, NULL, error);
}

/* Without the flush, an answer would wait for the rest of the pipeline. */
static bool client_execute(struct jdbc_session *session, const struct slice *parameters,
                           uint32_t count, struct error *error)
{
    PGconn *handle = postgres_connection(session);
    const char **texts = NEW(const char *, count + 1);
    for (uint32_t i = 0; i < count; i++)
        texts[i] = parameters[i].data;
    bool sent = PQsendQueryPrepared(handle, "", (int)count, texts, NULL, NULL, 0) &&
                PQsendFlushRequest(handle);
    free(texts);
    return sent || postgres_fail(session, NULL, error);
}

static bool client_send(struct jdbc_session *session, struct error *error)
{
    if (!PQpipelineSync(postgres_connection(session)))
        return postgres_fail(session, NULL, error);
    if (PQflush(postgres_connection(session)))
        state_of(session)->events |= POLLOUT;
    return true;
}

static void read_row(const PGresult *result, int row, uint32_t width, struct value *fields)
{
    for (int c = 0; c < (int)width; c++)
        fields[c] = (struct value){
            .bytes = {PQgetvalue(result, row, c), (size_t)PQgetlength(result, row, c)},
            .null = PQgetisnull(result, row, c)};
}

static bool client_has_reply(const struct jdbc_session *session)
{
    return session->is_in_pipeline && !PQisBusy(postgres_connection(session));
}

/* A failure to prepare the statement counts as that of its first execution. */
static enum jdbc_reply client_take(struct jdbc_session *session, struct error *error)
{
    struct postgres_state *connection = state_of(session);
    if (connection->is_streaming)
        return postgres_take_streamed(session, error);
    while (client_has_reply(session)) {
        PQclear(connection->result);
        const PGresult *result = connection->result = PQgetResult(connection->handle);
        if (!result) {
            /* Between two statements. */
            if (PQstatus(connection->handle) != CONNECTION_OK) {
                postgres_fail(session, NULL, error);
                return JDBC_BROKEN;
            }
            PQsetSingleRowMode(connection->handle);
            continue;
        }
        if (connection->awaits_settings) {
            connection->awaits_settings = false;
            if (PQresultStatus(result) == PGRES_TUPLES_OK)
                continue;
            postgres_fail(session, result, error);
            return JDBC_BROKEN;
        }
        switch (PQresultStatus(result)) {
        case PGRES_SINGLE_TUPLE:
            jdbc_session_size_row(session, (uint32_t)PQnfields(result));
            read_row(result, 0, session->row.width, session->row.fields);
            return JDBC_ROW;
        case PGRES_TUPLES_OK:
            assert(PQntuples(result) == 0);
            return JDBC_DONE;
        case PGRES_COMMAND_OK:
        case PGRES_PIPELINE_ABORTED:
            continue;
        case PGRES_PIPELINE_SYNC:
            session->is_in_pipeline = false;
            return JDBC_END;
        default:
            postgres_fail(session, result, error);
            return JDBC_FAILED;
        }
    }
    return JDBC_PENDING;
}

/* Sets `result` to the next one, or to NULL after the last. */
static bool await_next(struct jdbc_session *session, PGresult **result, struct error *error)
{
    for (bool has_read = false; PQisBusy(postgres_connection(session)); has_read = true) {
        if ((has_read && !jdbc_session_wait(session, error)) || !client_exchange(session, error))
            return false;
    }
    *result = PQgetResult(postgres_connection(session));
    return true;
}

const PGresult *postgres_await(struct jdbc_session *session, int was_sent, struct arena *arena,
                               struct error *error)
{
    session->rejected_row = false;
    const PGresult *last = NULL, *failure = NULL;
    struct error lost = {0};
    if (!was_sent)
        postgres_fail(session, NULL, &lost);
    for (PGresult *result; was_sent && await_next(session, &result, &lost) && result;) {
        arena_defer(arena, clear_result, result);
        last = result;
        if (PQresultStatus(result) == PGRES_COPY_IN || PQresultStatus(result) == PGRES_COPY_BOTH)
            break;
        if (PQresultStatus(result) == PGRES_FATAL_ERROR && !failure)
            failure = result;
    }
    if (error_is_set(&lost))
        error_set_transient(error, "%s", lost.text);
    else if (failure || !last)
        postgres_fail(session, failure, error);
    return error_is_set(&lost) || failure ? NULL : last;
}

static const struct jdbc_rows *client_query(struct jdbc_session *session, struct arena *arena,
                                            const char *sql, const char *const *parameters,
                                            struct error *error)
{
    PGconn *handle = postgres_connection(session);
    int count = 0;
    while (parameters && parameters[count])
        count++;
    int sent = parameters ? PQsendQueryParams(handle, sql, count, NULL, parameters, NULL, NULL, 0)
                          : PQsendQuery(handle, sql);
    const PGresult *result = postgres_await(session, sent, arena, error);
    if (!result)
        return NULL;
    struct jdbc_rows rows = {(uint32_t)PQntuples(result), (uint32_t)PQnfields(result)};
    rows.fields = ARENA_NEW(arena, struct value, (size_t)rows.count * rows.width);
    for (uint32_t row = 0; row < rows.count; row++)
        read_row(result, (int)row, rows.width, &rows.fields[row * rows.width]);
    return arena_copy(arena, &rows, sizeof rows);
}

static bool client_begin(struct jdbc_session *session, struct error *error)
{
    struct arena arena = {0};
    bool ok = jdbc_session_run(session, "BEGIN ISOLATION LEVEL read committed", error) &&
              postgres_await(session, send_settings(session), &arena, error);
    arena_free(&arena);
    return ok;
}

const struct jdbc_client POSTGRES_CLIENT = {
    .connect = client_connect,
    .close = client_close,
    .socket = client_socket,
    .exchange = client_exchange,
    .prepare = client_prepare,
    .execute = client_execute,
    .send = client_send,
    .stream = postgres_stream,
    .take = client_take,
    .has_reply = client_has_reply,
    .begin = client_begin,
    .query = client_query,
};
