/* COPY's text format, to the server and from it. */
#include "operators/connectors/jdbc/postgres/postgres.h"
#include "operators/connectors/jdbc/statement.h"

#define COPY_PIECE_BYTES ((size_t)256 * 1024)

static bool flush(struct jdbc_session *session, struct error *error)
{
    while (POSTGRES_CLIENT.exchange(session, error)) {
        if (!(POSTGRES_CLIENT.socket(session).events & POLLOUT))
            return true;
        if (!jdbc_session_wait(session, error))
            break;
    }
    return false;
}

bool postgres_copy(struct jdbc_session *session, struct arena *arena, const char *sql,
                   struct slice data, struct error *error)
{
    PGconn *connection = postgres_connection(session);
    bool ok = jdbc_session_run(session, sql, error);
    for (size_t at = 0; ok && at < data.size; at += COPY_PIECE_BYTES) {
        int size = (int)MIN(data.size - at, COPY_PIECE_BYTES);
        ok = PQputCopyData(connection, data.data + at, size) == 1
                 ? flush(session, error)
                 : postgres_fail(session, NULL, error);
    }
    return ok && postgres_await(session, PQputCopyEnd(connection, NULL) == 1, arena, error);
}

/* The two statements are one transaction. */
bool postgres_stream(struct jdbc_session *session, const char *sql, const struct slice *parameters,
                     uint32_t count, struct error *error)
{
    struct postgres_state *state = session->connection;
    struct bytes text = {0};
    postgres_append_settings(&text, session);
    bytes_append_text(&text, "; COPY (");
    jdbc_fill(&text, sql, parameters, count, postgres_append_literal);
    bytes_append_text(&text, ") TO STDOUT");
    session->is_in_pipeline = state->is_streaming = true;
    bool sent = PQsendQuery(state->handle, bytes_text(&text));
    bytes_free(&text);
    return sent || postgres_fail(session, NULL, error);
}

/* In place. The server writes no other escapes than these. */
static size_t unescape(char *field, size_t size)
{
    static const char PLAIN[256] = {['\\'] = '\\', ['b'] = '\b', ['f'] = '\f', ['n'] = '\n',
                                    ['r'] = '\r',  ['t'] = '\t', ['v'] = '\v'};
    char *out = field;
    for (const char *in = field; in < field + size; in++)
        *out++ = (char)(*in == '\\' ? PLAIN[(uint8_t) * ++in] : *in);
    return (size_t)(out - field);
}

static void split_line(char *line, size_t size, struct jdbc_rows *row)
{
    char *end = line + size - 1;
    bool has_escapes = memchr(line, '\\', size);
    for (struct value *field = row->fields; field < row->fields + row->width; field++) {
        char *tab = memchr(line, '\t', (size_t)(end - line));
        size = (size_t)((tab ? tab : end) - line);
        field->null = has_escapes && size == 2 && line[0] == '\\' && line[1] == 'N';
        field->bytes = (struct slice){line, has_escapes ? unescape(line, size) : size};
        line = tab ? tab + 1 : end;
    }
    for (struct value *field = row->fields; field < row->fields + row->width; field++)
        ((char *)field->bytes.data)[field->bytes.size] = '\0';
}

enum jdbc_reply postgres_take_streamed(struct jdbc_session *session, struct error *error)
{
    struct postgres_state *state = session->connection;
    for (;;) {
        if (state->is_copying) {
            PQfreemem(state->line);
            int size = PQgetCopyData(state->handle, &state->line, 1);
            if (size > 0)
                split_line(state->line, (size_t)size, &session->row);
            if (size >= 0)
                return size ? JDBC_ROW : JDBC_PENDING;
            state->is_copying = false;
        }
        if (PQisBusy(state->handle))
            return JDBC_PENDING;
        PQclear(state->result);
        if (!(state->result = PQgetResult(state->handle))) {
            session->is_in_pipeline = state->is_streaming = false;
            return JDBC_END;
        }
        switch (PQresultStatus(state->result)) {
        case PGRES_TUPLES_OK:
            continue;
        case PGRES_COPY_OUT:
            jdbc_session_size_row(session, (uint32_t)PQnfields(state->result));
            state->is_copying = true;
            continue;
        case PGRES_COMMAND_OK:
            return JDBC_DONE;
        default:
            postgres_fail(session, state->result, error);
            return JDBC_FAILED;
        }
    }
}
