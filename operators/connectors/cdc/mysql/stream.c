/* libmariadb can only wait for a binlog's next event, so a thread does that, and hands them over.
 */
#include <mysql.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "dataplane/memory.h"
#include "operators/connectors/cdc/mysql/binlog.h"

#define QUEUE_BYTES ((size_t)2 << 20)
#define END_OF_LOG 0xfe
#define ER_CANNOT_READ_BINLOG 1236
#define ER_NEEDS_PRIVILEGE 1227
#define ER_ACCESS_DENIED 1045

struct binlog_stream {
    struct jdbc_session *session;
    const char *user;
    int socket; /* a copy, as the library closes its own when it fails */
    int command;
    struct bytes request;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t has_room;
    struct bytes queue; /* each event after its size */
    bool is_closing;
    struct error error;

    struct bytes taken;
    size_t taken_offset;
};

static void explain(struct binlog_stream *stream, struct error *error)
{
    MYSQL *handle = my_handle(stream->session);
    unsigned code = mysql_errno(handle);
    if (code == ER_CANNOT_READ_BINLOG)
        error_set(
            error,
            "the server cannot send its binlog from the job's position (%.400s), so changes would "
            "be missed; empty the sinks "
            "and start over with --fresh, and if it was purged, raise binlog_expire_logs_seconds",
            mysql_error(handle));
    else if (code == ER_NEEDS_PRIVILEGE || code == ER_ACCESS_DENIED)
        error_set(error, "%s; have someone run: GRANT REPLICATION SLAVE ON *.* TO %s",
                  mysql_error(handle), stream->user);
    else if (code)
        my_fail(stream->session, error);
    else
        error_set_transient(error, "the server has ended the replication");
}

static void *pump(void *context)
{
    struct binlog_stream *stream = context;
    MYSQL *handle = my_handle(stream->session);
    bool goes_on =
        !handle->methods->db_command(handle, (enum enum_server_command)stream->command,
                                     stream->request.data, stream->request.size, 1, NULL);
    while (goes_on) {
        unsigned long size = mysql_net_read_packet(handle);
        if (size == packet_error || !size || *handle->net.read_pos == END_OF_LOG)
            break;
        pthread_mutex_lock(&stream->lock);
        bytes_append(&stream->queue, &(uint32_t){(uint32_t)size - 1}, sizeof(uint32_t));
        bytes_append(&stream->queue, handle->net.read_pos + 1, size - 1);
        while (stream->queue.size >= QUEUE_BYTES && !stream->is_closing)
            pthread_cond_wait(&stream->has_room, &stream->lock);
        goes_on = !stream->is_closing;
        pthread_mutex_unlock(&stream->lock);
    }
    pthread_mutex_lock(&stream->lock);
    explain(stream, &stream->error);
    pthread_mutex_unlock(&stream->lock);
    return NULL;
}

struct binlog_stream *binlog_stream_open(struct jdbc_session *session, const char *user,
                                         int command, struct slice request)
{
    struct binlog_stream *stream = NEW(struct binlog_stream, 1);
    *stream = (struct binlog_stream){session,
                                     user,
                                     dup(mysql_get_socket(my_handle(session))),
                                     command,
                                     .lock = PTHREAD_MUTEX_INITIALIZER,
                                     .has_room = PTHREAD_COND_INITIALIZER};
    bytes_append(&stream->request, request.data, request.size);
    if (stream->socket < 0 || pthread_create(&stream->thread, NULL, pump, stream))
        memory_exhausted();
    pthread_setname_np(stream->thread, "weir-binlog");
    return stream;
}

void binlog_stream_close(struct binlog_stream *stream)
{
    if (!stream)
        return;
    pthread_mutex_lock(&stream->lock);
    stream->is_closing = true;
    pthread_cond_signal(&stream->has_room);
    pthread_mutex_unlock(&stream->lock);
    shutdown(stream->socket, SHUT_RDWR);
    pthread_join(stream->thread, NULL);
    close(stream->socket);
    bytes_free(&stream->request);
    bytes_free(&stream->queue);
    bytes_free(&stream->taken);
    free(stream);
}

struct slice binlog_stream_next(struct binlog_stream *stream, struct error *error)
{
    if (stream->taken_offset == stream->taken.size) {
        struct bytes empty = {stream->taken.data, 0, stream->taken.capacity};
        pthread_mutex_lock(&stream->lock);
        stream->taken = stream->queue;
        stream->queue = empty;
        if (!stream->taken.size && error_is_set(&stream->error))
            *error = stream->error;
        pthread_cond_signal(&stream->has_room);
        pthread_mutex_unlock(&stream->lock);
        stream->taken_offset = 0;
        if (!stream->taken.size)
            return (struct slice){0};
    }
    uint32_t size;
    memcpy(&size, stream->taken.data + stream->taken_offset, sizeof size);
    stream->taken_offset += sizeof size + size;
    return (struct slice){stream->taken.data + stream->taken_offset - size, size};
}
