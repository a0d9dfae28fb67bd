/* One connection to MySQL or MariaDB, through libmariadb's calls that do not block. A pipeline is
 * one query of many statements, whose parameters are written out. */
#include <errmsg.h>
#include <inttypes.h>
#include <mysql.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>

#include "dataplane/clock.h"
#include "dataplane/memory.h"
#include "operators/connectors/common/secret.h"
#include "operators/connectors/jdbc/mysql/mysql.h"
#include "operators/connectors/jdbc/statement.h"
#include "operators/expression/number.h"
#include "operators/text/ascii.h"
#include "operators/text/utf8.h"

/* The library runs each call on a stack of its own, which must do for the resolver and for TLS. */
#define CALL_STACK_BYTES ((size_t)512 * 1024)
#define YEAR_SECONDS "31536000"

/* The call that is under way, or has just ended. */
enum call { CALL_NONE, CALL_CONNECT, CALL_QUERY, CALL_FETCH, CALL_NEXT_RESULT };

struct connection {
    MYSQL *handle;
    enum call call;
    int awaited; /* MYSQL_WAIT_ flags, or zero once the call has ended */
    bool is_logged_in, is_row_taken;
    /* What the calls give. */
    MYSQL *connected;
    int status;
    MYSQL_ROW row;
    MYSQL_RES *result;

    struct arena login; /* what the call to connect reads */
    const char *statement;
    struct bytes query;
    uint64_t packet_limit_bytes;
};

/* Codes of errors, and starts of SQLSTATEs. */
static const unsigned PASSING[] = {1021, 1040, 1053, 1114, 1129, 1203, 1205, 1213, 1226, 1290,
                                   1317, 1412, 1792, 1836, 1927, 1969, 3024, 4031, 0};
static const unsigned ABOUT_A_ROW[] = {1118, 1265, 1366, 1369, 1526, 3819, 0};
static const unsigned LOGIN_REFUSED[] = {1044, 1045, 1049, 1130, 1251, 1698, 1820,
                                         1862, 2059, 3118, 3159, 4151, 0};
#define STATES_ABOUT_A_ROW "22|23|44|45"

static struct connection *state_of(const struct jdbc_session *session)
{
    return session->connection;
}

MYSQL *my_handle(const struct jdbc_session *session)
{
    return state_of(session)->handle;
}

bool my_is_mariadb(const struct jdbc_session *session)
{
    return mariadb_connection(my_handle(session));
}

unsigned long my_version(const struct jdbc_session *session)
{
    return mysql_get_server_version(my_handle(session));
}

static bool is_among(unsigned code, const unsigned *codes)
{
    while (*codes && *codes != code)
        codes++;
    return *codes != 0;
}

bool my_fail(struct jdbc_session *session, struct error *error)
{
    MYSQL *handle = my_handle(session);
    unsigned code = mysql_errno(handle);
    const char *state = mysql_sqlstate(handle);
    struct arena arena = {0};
    const char *text = jdbc_excerpt(&arena, slice_of(mysql_error(handle)));
    bool is_login = !state_of(session)->is_logged_in;
    bool distrusts = code == CR_SSL_CONNECTION_ERROR && !strstr(text, "eof") &&
                     !strstr(text, "reset") && !strstr(text, "pipe");
    session->rejected_row =
        is_among(code, ABOUT_A_ROW) || text_is_one_of((struct slice){state, 2}, STATES_ABOUT_A_ROW);
    if (is_login && (is_among(code, LOGIN_REFUSED) || distrusts))
        error_set(error, "%s; check %s, 'username' and 'password'", text,
                  session->server->address_option);
    else if (is_login || is_among(code, PASSING) || has_prefix(state, "08") ||
             (code >= CR_MIN_ERROR && code <= CR_MAX_ERROR))
        error_set_transient(error, "%s", text);
    else if (strstr(text, MYSQL_CLASH_GUARD " +"))
        error_set(error,
                  "the table has a row of another key that a unique index or its collation "
                  "takes for the same, as 'a' and 'A' are under most collations; give such "
                  "columns a binary one, such as %s",
                  my_is_mariadb(session) ? "utf8mb4_nopad_bin" : "utf8mb4_0900_bin");
    else
        error_set(error, "%s", text);
    arena_free(&arena);
    return false;
}

static bool is_numeral(struct slice text)
{
    double number;
    return text.size && is_digit(text.data[text.size - 1]) && double_parse(text, &number);
}

/* The session's sql_mode gives a backslash no meaning. */
void my_append_literal(struct bytes *out, struct slice text, bool is_number)
{
    if (is_number && is_numeral(text)) {
        bytes_append(out, text.data, text.size);
        return;
    }
    if (text.size && (memchr(text.data, 0, text.size) || utf8_find_invalid(text))) {
        bytes_append_text(out, utf8_find_invalid(text) ? "X'" : "_utf8mb4 X'");
        hex_append(out, text);
    } else {
        bytes_append_char(out, '\'');
        for (size_t i = 0; i < text.size; i++) {
            if (text.data[i] == '\'')
                bytes_append_char(out, '\'');
            bytes_append_char(out, text.data[i]);
        }
    }
    bytes_append_char(out, '\'');
}

static void resume(struct connection *own)
{
    int ready = own->awaited & (MYSQL_WAIT_READ | MYSQL_WAIT_WRITE);
    if (own->call == CALL_CONNECT)
        own->awaited = mysql_real_connect_cont(&own->connected, own->handle, ready);
    else if (own->call == CALL_QUERY)
        own->awaited = mysql_real_query_cont(&own->status, own->handle, ready);
    else if (own->call == CALL_FETCH)
        own->awaited = mysql_fetch_row_cont(&own->row, own->result, ready);
    else
        own->awaited = mysql_next_result_cont(&own->status, own->handle, ready);
}

/* Without its socket, a call ends at once, and freeing a result cannot wait for its rows. */
static void client_close(struct jdbc_session *session)
{
    struct connection *connection = state_of(session);
    while (connection->call != CALL_NONE) {
        shutdown(mysql_get_socket(connection->handle), SHUT_RDWR);
        if (!connection->awaited)
            break;
        resume(connection);
    }
    mysql_free_result(connection->result);
    mysql_close(connection->handle);
    arena_free(&connection->login);
    bytes_free(&connection->query);
    free(connection);
}

static struct pollfd client_socket(const struct jdbc_session *session)
{
    return (struct pollfd){mysql_get_socket(my_handle(session)),
                           state_of(session)->awaited & MYSQL_WAIT_WRITE ? POLLOUT : POLLIN};
}

static bool client_exchange(struct jdbc_session *session, struct error *error)
{
    struct connection *own = state_of(session);
    struct pollfd socket = client_socket(session);
    if ((own->call != CALL_NONE && !own->awaited) || poll(&socket, 1, 0) <= 0)
        return true;
    if (own->call == CALL_NONE)
        return error_set_transient(error, "the server has closed the connection");
    resume(own);
    return true;
}

static bool client_prepare(struct jdbc_session *session, const char *sql,
                           struct error *error UNUSED)
{
    assert(!session->is_in_pipeline);
    session->is_in_pipeline = true;
    state_of(session)->statement = sql;
    state_of(session)->query.size = 0;
    return true;
}

static bool client_execute(struct jdbc_session *session, const struct slice *parameters,
                           uint32_t count, struct error *error UNUSED)
{
    struct connection *own = state_of(session);
    bytes_append_text(&own->query, own->query.size ? ";" : "");
    if (count)
        jdbc_fill(&own->query, own->statement, parameters, count, my_append_literal);
    else
        bytes_append_text(&own->query, own->statement);
    return true;
}

/* The server would answer too long a query by closing the connection. */
static bool client_send(struct jdbc_session *session, struct error *error)
{
    struct connection *own = state_of(session);
    if (own->packet_limit_bytes && own->query.size + 2 > own->packet_limit_bytes) {
        session->is_in_pipeline = false;
        session->rejected_row = true;
        return error_set(error, "the statement is longer than the server's max_allowed_packet");
    }
    own->call = CALL_QUERY;
    own->awaited =
        mysql_real_query_start(&own->status, own->handle, own->query.data, own->query.size);
    return true;
}

static bool client_has_reply(const struct jdbc_session *session)
{
    return session->is_in_pipeline && !state_of(session)->awaited;
}

static void end_statement(struct connection *own)
{
    own->call = mysql_more_results(own->handle) ? CALL_NEXT_RESULT : CALL_NONE;
    if (own->call != CALL_NONE)
        own->awaited = mysql_next_result_start(&own->status, own->handle);
}

static enum jdbc_reply fail_statement(struct jdbc_session *session, struct error *error)
{
    state_of(session)->call = CALL_NONE;
    my_fail(session, error);
    return JDBC_FAILED;
}

static enum jdbc_reply take_row(struct jdbc_session *session, struct error *error)
{
    struct connection *own = state_of(session);
    if (own->row) {
        const unsigned long *sizes = mysql_fetch_lengths(own->result);
        for (uint32_t c = 0; c < session->row.width; c++)
            session->row.fields[c] = (struct value){
                .bytes = {own->row[c] ? own->row[c] : "", sizes[c]}, .null = !own->row[c]};
        return JDBC_ROW;
    }
    mysql_free_result(own->result);
    own->result = NULL;
    if (mysql_errno(own->handle))
        return fail_statement(session, error);
    end_statement(own);
    return JDBC_DONE;
}

static enum jdbc_reply client_take(struct jdbc_session *session, struct error *error)
{
    struct connection *own = state_of(session);
    while (client_has_reply(session)) {
        if (own->call == CALL_NONE) {
            session->is_in_pipeline = false;
            return JDBC_END;
        }
        if (own->call == CALL_FETCH) {
            if (own->is_row_taken &&
                (own->awaited = mysql_fetch_row_start(&own->row, own->result))) {
                own->is_row_taken = false;
                break;
            }
            own->is_row_taken = true;
            return take_row(session, error);
        }
        if (own->status)
            return fail_statement(session, error);
        if ((own->result = mysql_use_result(own->handle))) {
            jdbc_session_size_row(session, mysql_num_fields(own->result));
            own->call = CALL_FETCH;
            own->is_row_taken = true;
        } else {
            end_statement(own);
        }
    }
    return JDBC_PENDING;
}

static bool is_true(const struct jdbc_server *server, const char *keyword)
{
    const char *value = jdbc_server_get(server, keyword);
    return value && *value == 't';
}

static enum my_tls tls_mode(const struct jdbc_server *server)
{
    const char *mode = jdbc_server_get(server, "tls");
    if (mode)
        return (enum my_tls)text_index_in(slice_of(mode), MYSQL_TLS_MODES);
    if (is_true(server, "verifyServerCertificate"))
        return TLS_VERIFY_CA;
    if (jdbc_server_get(server, "serverSslCert"))
        return TLS_VERIFY_IDENTITY;
    if (is_true(server, "useSSL") || is_true(server, "requireSSL"))
        return TLS_REQUIRED;
    return jdbc_server_get(server, "useSSL") ? TLS_DISABLED : TLS_PREFERRED;
}

/* The library checks the chain if it is given an authority, and the name too if it is to verify. */
static void set_options(MYSQL *handle, const struct jdbc_server *server)
{
    enum my_tls tls = tls_mode(server);
    const char *authority = jdbc_server_get(server, "serverSslCert");
    mysql_options(handle, MYSQL_OPT_NONBLOCK, &(size_t){CALL_STACK_BYTES});
    mysql_options(handle, MYSQL_OPT_PROTOCOL, &(unsigned){MYSQL_PROTOCOL_TCP});
    mysql_options(handle, MYSQL_OPT_LOCAL_INFILE, &(unsigned){0});
    mysql_options(handle, MYSQL_SET_CHARSET_NAME, "utf8mb4");
    mysql_options(handle, MYSQL_OPT_SSL_ENFORCE, &(my_bool){(my_bool)(tls != TLS_DISABLED)});
    mysql_options(handle, MYSQL_OPT_SSL_VERIFY_SERVER_CERT,
                  &(my_bool){(my_bool)(tls == TLS_VERIFY_IDENTITY)});
    if (tls >= TLS_VERIFY_CA)
        mysql_options(handle, authority ? MYSQL_OPT_SSL_CA : MYSQL_OPT_SSL_CAPATH,
                      authority ? authority : "/etc/ssl/certs");
}

static void start_library(void)
{
    mysql_library_init(0, NULL, NULL);
}

/* While the password's file cannot be read, the first password stands. */
static void begin_connecting(struct jdbc_session *session)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
    const struct jdbc_server *server = session->server;
    struct connection *own = session->connection = NEW(struct connection, 1);
    if (!(own->handle = mysql_init(NULL)))
        memory_exhausted();
    set_options(own->handle, server);
    const char *password = server->password ? secret_resolve(&own->login, "password",
                                                             server->password, &(struct error){0})
                                            : NULL;
    const struct jdbc_address *address = &server->addresses[session->address];
    own->call = CALL_CONNECT;
    own->awaited = mysql_real_connect_start(
        &own->connected, own->handle, address->host, jdbc_server_get(server, "user"),
        password ? password : jdbc_server_get(server, "password"), server->database,
        (unsigned)strtoul(address->port, NULL, 10), NULL, CLIENT_MULTI_STATEMENTS);
}

/* They end a connection whose other end has vanished within about a minute. */
static void start_keepalives(int socket)
{
    static const int OPTIONS[][3] = {{SOL_SOCKET, SO_KEEPALIVE, 1},
                                     {IPPROTO_TCP, TCP_KEEPIDLE, 20},
                                     {IPPROTO_TCP, TCP_KEEPINTVL, 10},
                                     {IPPROTO_TCP, TCP_KEEPCNT, 4},
                                     {IPPROTO_TCP, TCP_USER_TIMEOUT, 60000}};
    for (size_t i = 0; i < COUNT_OF(OPTIONS); i++)
        setsockopt(socket, OPTIONS[i][0], OPTIONS[i][1], &OPTIONS[i][2], sizeof(int));
}

/* A value that does not fit is an error, and digits of a second are cut. Rows may wait for as long
 * as backpressure lasts. A long wait for a lock becomes a line in the log. */
static bool send_settings(struct jdbc_session *session, struct error *error)
{
    bool is_mariadb = my_is_mariadb(session);
    int64_t timeout_ms = MIN(session->statement_timeout_ms, INT32_MAX);
    char *sql = arena_printf(
        &state_of(session)->login,
        "SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_BACKSLASH_ESCAPES,"
        "NO_ENGINE_SUBSTITUTION%s', time_zone = '+00:00', autocommit = 1, sql_select_limit = "
        "18446744073709551615, sql_safe_updates = 0, sql_auto_is_null = 0, "
        "innodb_lock_wait_timeout = 10, lock_wait_timeout = 10, "
        "net_write_timeout = " YEAR_SECONDS ", wait_timeout = " YEAR_SECONDS ", %s = %" PRId64
        "%s; "
        "SET NAMES utf8mb4; SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED; "
        "SELECT @@read_only, @@max_allowed_packet",
        is_mariadb ? "" : ",TIME_TRUNCATE_FRACTIONAL",
        is_mariadb ? "max_statement_time" : "max_execution_time", timeout_ms,
        is_mariadb ? " / 1000" : "");
    return jdbc_session_ask(session, sql, NULL, 0, error);
}

static bool finish_login(struct jdbc_session *session, struct error *error)
{
    struct connection *own = state_of(session);
    own->call = CALL_NONE;
    if (!own->connected)
        return my_fail(session, error);
    if (tls_mode(session->server) >= TLS_REQUIRED && !mysql_get_ssl_cipher(own->handle))
        return error_set(error,
                         "the server offers no TLS; set it up there, or set sslMode to DISABLED");
    own->is_logged_in = true;
    start_keepalives(mysql_get_socket(own->handle));
    return send_settings(session, error);
}

static bool client_connect(struct jdbc_session *session, struct error *error)
{
    if (!session->connection)
        begin_connecting(session);
    struct connection *own = state_of(session);
    if (!client_exchange(session, error) ||
        (own->call == CALL_CONNECT && !own->awaited && !finish_login(session, error)))
        return false;
    for (enum jdbc_reply reply; (reply = client_take(session, error)) != JDBC_PENDING;) {
        if (reply == JDBC_FAILED)
            return false;
        if (reply == JDBC_ROW) {
            session->is_read_only = !text_is_one_of(session->row.fields[0].bytes, "0|OFF");
            own->packet_limit_bytes = strtoull(jdbc_text(&session->row, 0, 1), NULL, 10);
        }
        session->is_ready = reply == JDBC_END;
    }
    return true;
}

static void keep_row(struct arena *arena, struct jdbc_rows *rows, const struct jdbc_rows *row)
{
    size_t count = (size_t)rows->count++ * (rows->width = row->width);
    for (uint32_t c = 0; c < row->width; c++)
        *ARENA_APPEND(arena, rows->fields, count) = (struct value){
            .bytes = arena_copy_slice(arena, row->fields[c].bytes), .null = row->fields[c].null};
}

static const struct jdbc_rows *client_query(struct jdbc_session *session, struct arena *arena,
                                            const char *sql, const char *const *parameters,
                                            struct error *error)
{
    struct slice *texts = NULL;
    uint32_t count = 0;
    for (; parameters && *parameters; parameters++)
        *ARENA_APPEND(arena, texts, count) = slice_of(*parameters);
    session->rejected_row = false;
    if (!jdbc_session_ask(session, sql, texts, count, error))
        return NULL;
    struct jdbc_rows rows = {0}, *last = ARENA_NEW(arena, struct jdbc_rows, 1);
    for (enum jdbc_reply reply; (reply = client_take(session, error)) != JDBC_END;) {
        if (reply == JDBC_PENDING &&
            !(jdbc_session_wait(session, error) && client_exchange(session, error)))
            return NULL;
        if (reply == JDBC_ROW)
            keep_row(arena, &rows, &session->row);
        if (reply == JDBC_DONE) {
            *last = rows;
            rows = (struct jdbc_rows){0};
        }
        last = reply == JDBC_FAILED ? NULL : last;
    }
    return last;
}

/* Few servers know zones by name. So a sink's defaults and triggers get the job's present offset.
 */
static bool client_begin(struct jdbc_session *session, struct error *error)
{
    int32_t east = session->writes ? zone_offset_at(session->zone, clock_wall_ms() / 1000) / 60 : 0;
    east = MAX(MIN(east, 13 * 60), -(12 * 60 + 59));
    char *sql = memory_printf("SET time_zone = '%c%02d:%02d'; START TRANSACTION",
                              east < 0 ? '-' : '+', abs(east) / 60, abs(east) % 60);
    bool ok = jdbc_session_run(session, sql, error);
    free(sql);
    return ok;
}

const struct jdbc_client MYSQL_JDBC_CLIENT = {
    .connect = client_connect,
    .close = client_close,
    .socket = client_socket,
    .exchange = client_exchange,
    .prepare = client_prepare,
    .execute = client_execute,
    .send = client_send,
    .stream = jdbc_session_ask,
    .take = client_take,
    .has_reply = client_has_reply,
    .begin = client_begin,
    .query = client_query,
};
