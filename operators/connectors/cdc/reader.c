/* The source's reader: its start, its place in the log, and outages.
 *
 * That place is a mark and a serial. After a restart the log is read again from the mark, and what
 * has a serial up to the saved one is passed over. So a checkpoint may fall inside a transaction of
 * any size. A serial is the number of an event since the mark, and of a change within that. */
#include "dataplane/clock.h"
#include "dataplane/memory.h"
#include "operators/connectors/cdc/capture.h"

#define EVENT_SERIALS (UINT64_C(1) << 26)
/* A mark costs about as much as a row, and a restart reads everything after it again. */
#define EVENTS_PER_MARK 256
#define IDLE_MARK_NS NS_PER_SECOND
#define LISTING_NS (2 * NS_PER_SECOND)

bool capture_begin_event(struct capture *capture)
{
    capture->event_serial += EVENT_SERIALS;
    return capture->event_serial + EVENT_SERIALS > capture->sent_serial;
}

bool capture_is_new(const struct capture *capture, uint32_t place)
{
    return capture->event_serial + place > capture->sent_serial;
}

void capture_count(struct capture *capture, uint32_t place)
{
    capture->sent_serial = capture->event_serial + place;
}

static void send_mark(struct capture *capture)
{
    struct source_change mark = {CHANGE_MARK};
    capture->note.size = 0;
    capture->class->write_mark(capture, &capture->note, &mark.offset);
    mark.fields = bytes_slice(&capture->note);
    capture->event_serial -= capture->whole_serial;
    bool is_ahead = capture->sent_serial >= capture->whole_serial + EVENT_SERIALS;
    mark.serial = capture->sent_serial =
        is_ahead ? capture->sent_serial - capture->whole_serial : 0;
    capture->whole_serial = 0;
    capture->owes_mark = capture->has_moved = false;
    capture->marked_ns = clock_now_ns();
    source_send_change(capture->source, capture->split, &mark);
}

void capture_end_transaction(struct capture *capture)
{
    capture->whole_serial = capture->event_serial;
    capture->has_moved = true;
    if (capture->sent_serial && capture->whole_serial >= EVENTS_PER_MARK * EVENT_SERIALS)
        send_mark(capture);
}

/* Where other tables alone have changed, the mark follows now and then, so that no log is kept. */
static void mark_if_due(struct capture *capture)
{
    if (capture->owes_mark ||
        (capture->has_moved &&
         (capture->sent_serial || clock_now_ns() - capture->marked_ns >= IDLE_MARK_NS)))
        send_mark(capture);
}

const struct jdbc_rows *capture_query(struct capture *capture, const char *sql,
                                      const char *const *parameters, struct error *error)
{
    return jdbc_client(&capture->control)
        ->query(&capture->control, &capture->scratch, sql, parameters, error);
}

static bool has_log(const struct capture *capture)
{
    return capture->config->mode != START_SNAPSHOT;
}

static void disconnect(struct capture *capture)
{
    capture->class->disconnect(capture);
    jdbc_session_close(&capture->control);
    scanner_abandon(capture->scanner, NULL);
    capture->is_connected = false;
}

static bool measure(struct capture *capture, struct error *error)
{
    struct operator_counters *counters = &source_stage(capture->source)->operators[0]->counters;
    uint64_t held_bytes;
    capture->measured_ns = clock_now_ns();
    if (!capture->class->measure(capture, &held_bytes, error))
        return false;
    counter_set(&counters->held_log_bytes, held_bytes);
    counter_set(&counters->has_held_log, 1);
    return true;
}

static bool begin(struct capture *capture, struct error *error)
{
    if (has_log(capture) && !capture->class->begin(capture, error))
        return false;
    uint64_t offset;
    capture->note.size = 0;
    capture->class->write_mark(capture, &capture->note, &offset);
    const char *name = arena_printf(&capture->scratch, "%s.%s",
                                    capture_option(capture, capture->class->schema_option),
                                    capture_option(capture, "table-name"));
    capture->split =
        source_start_changes(capture->source, name, bytes_slice(&capture->note), offset);
    return true;
}

/* The log is checked before the tables, which another server would have others of. */
static bool attempt_connect(void *context, struct error *error)
{
    struct capture *capture = context;
    if (capture->has_moved)
        send_mark(capture);
    capture->event_serial = 0;
    capture->is_connected = jdbc_session_open(&capture->control, error) &&
                            (!has_log(capture) || capture->class->check(capture, error)) &&
                            (capture->split || begin(capture, error)) &&
                            (!has_log(capture) || capture->class->connect(capture, error)) &&
                            tables_refresh(capture, error);
    capture->owes_mark = true;
    if (!capture->is_connected)
        disconnect(capture);
    if (error->kind == ERROR_PERMANENT)
        error_prefix(error, "%s: ", capture->server->label);
    return capture->is_connected;
}

static bool follow_log(struct capture *capture, bool *moved, struct error *error)
{
    const struct log_class *class = capture->class;
    if (class->tend && !class->tend(capture, error))
        return false;
    if (clock_now_ns() - capture->measured_ns >= LISTING_NS &&
        (!measure(capture, error) || (!class->logs_ddl && !tables_refresh(capture, error))))
        return false;
    if (!source_has_room(capture->source, 0))
        return true;
    tables_grant_pass(capture);
    uint64_t sent_before = capture->sent_serial;
    if (!class->read(capture, moved, error))
        return false;
    if (capture->sent_serial == sent_before && !scanner_is_busy(capture->scanner))
        source_report_quiet(capture->source, capture->split);
    return true;
}

static void recover(struct capture *capture, const struct error *cause, struct error *error)
{
    if (cause->kind == ERROR_PERMANENT) {
        error_set(error, "%s", cause->text);
    } else if (has_log(capture) && !capture->config->settings.retained_count &&
               capture->class->has_slot) {
        error_set_transient(
            error, "%s: %s; without checkpoints, the job's slot has gone with its connection",
            capture->server->label, cause->text);
    } else if (!stage_is_stopping(capture->retry.stage)) {
        retry_failed(&capture->retry, cause->text);
        source_report_unreachable(capture->source, capture->split);
    }
}

static bool reader_step(void *context, struct error *error)
{
    struct capture *capture = context;
    if (capture->has_ended || (!capture->is_connected && (!retry_is_due(&capture->retry) ||
                                                          stage_is_stopping(capture->retry.stage))))
        return false;
    struct error cause;
    bool moved = false;
    error_clear(&cause);
    arena_reset(&capture->scratch);
    if (!capture->is_connected) {
        if (attempt_connect(capture, &cause))
            retry_succeeded(&capture->retry);
        else
            recover(capture, &cause, error);
        return capture->is_connected;
    }
    if ((has_log(capture) && !follow_log(capture, &moved, &cause)) ||
        !scanner_step(capture->scanner, &moved, &cause)) {
        disconnect(capture);
        if (cause.kind == ERROR_PERMANENT)
            error_prefix(&cause, "%s: ", capture->server->label);
        recover(capture, &cause, error);
        return false;
    }
    mark_if_due(capture);
    if ((capture->has_ended = !has_log(capture) && !scanner_is_busy(capture->scanner))) {
        source_end_split(capture->source, capture->split);
        disconnect(capture);
    }
    return moved;
}

static void reader_acknowledge(void *context, struct split *split UNUSED, uint64_t offset)
{
    struct capture *capture = context;
    if (capture->class->acknowledge)
        capture->class->acknowledge(capture, offset);
}

static void reader_stop(void *context)
{
    struct capture *capture = context;
    if (capture->log && capture->class->leave)
        capture->class->leave(capture);
}

static void reader_close(void *context)
{
    struct capture *capture = context;
    reader_stop(capture);
    if (capture->log) {
        capture->class->disconnect(capture);
        capture->class->destroy(capture);
    }
    jdbc_session_close(&capture->control);
    scanner_free(capture->scanner);
    tables_free(capture);
    struct bytes *parts[] = {&capture->key, &capture->old_key, &capture->fields,
                             &capture->old_fields, &capture->note};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        bytes_free(parts[i]);
    arena_free(&capture->row_arena);
    arena_free(&capture->scratch);
    arena_free(&capture->arena);
    free(capture);
}

static bool start(struct capture *capture, struct error *error)
{
    const struct stage *stage = source_stage(capture->source);
    if (!(capture->server = capture_server(&capture->arena, capture->config, error)))
        return false;
    capture->control = (struct jdbc_session){capture->server, stage};
    capture->retry = (struct retry){stage, capture->server->label, capture->server->retry_limit_ns};
    capture->log = capture->class->create(capture);
    capture->scanner = scanner_new(capture);
    if (capture->split) {
        capture->sent_serial = capture->split->start.line;
        capture->class->read_mark(capture, source_restored_memo(capture->split));
        tables_restore(capture);
    }
    scanner_abandon(capture->scanner, NULL);
    return retry_until(&capture->retry, attempt_connect, capture, error);
}

static void *reader_open(struct source *source, struct split *const *restored,
                         size_t restored_count, struct error *error)
{
    const struct capture_config *config = source_config(source);
    struct capture *capture = NEW(struct capture, 1);
    *capture =
        (struct capture){source, config, config->log, .split = restored_count ? restored[0] : NULL};
    capture->has_ended = capture->split && capture->split->start.ended;
    if (!capture->has_ended && !start(capture, error)) {
        reader_close(capture);
        return NULL;
    }
    source_limit_watermark(source, TIME_MIN);
    if (config->mode == START_SNAPSHOT)
        source_seal(source);
    return capture;
}

const struct reader_class CAPTURE_READER = {
    .is_live = true,
    .open = reader_open,
    .step = reader_step,
    .acknowledge = reader_acknowledge,
    .stop = reader_stop,
    .close = reader_close,
};
