/* What the server must be set to, where a job starts, and whether it can go on from its mark.
 *
 * A mark is these fields: the server; the binlog's file, when that was created, and the position;
 * and the set of transactions, or NULL if that is not known. */
#include <inttypes.h>
#include <stdlib.h>

#include "dataplane/clock.h"
#include "dataplane/memory.h"
#include "operators/connectors/cdc/mysql/binlog.h"
#include "operators/connectors/common/table.h"
#include "operators/text/text.h"

#define COM_BINLOG_DUMP 18
#define COM_BINLOG_DUMP_GTID 30
#define THROUGH_GTID 4
#define FIRST_OFFSET 4
#define OFFSET_MASK ((UINT64_C(1) << OFFSET_BITS) - 1)
/* Semi-synchronous replication holds a commit back for ten seconds, by default. */
#define SETTLE_LIMIT_NS (12 * NS_PER_SECOND)
#define SPECIFIC "scan.startup.specific-offset."
#define START_OVER "so changes would be missed; empty the sinks and start over with --fresh"

static const struct requirement {
    const char *name, *values, *remedy;
} REQUIREMENTS[] = {
    {"log_bin", "ON", "start the server with log_bin set"},
    {"binlog_format", "ROW",
     "run SET GLOBAL binlog_format = ROW, set it in the server's configuration too, and let "
     "writers connect anew"},
    {"binlog_row_image", "FULL|FULL_NODUP",
     "run SET GLOBAL binlog_row_image = FULL, set it in the server's configuration too, and let "
     "writers connect anew"},
    {"binlog_row_value_options", "", "run SET PERSIST binlog_row_value_options = ''"},
    {"binlog_transaction_compression", "OFF",
     "run SET PERSIST binlog_transaction_compression = OFF"},
    {"log_bin_compress", "OFF",
     "run SET GLOBAL log_bin_compress = OFF, and set it in the server's configuration too"},
};

static const char VARIABLES[] =
    "SHOW GLOBAL VARIABLES WHERE variable_name IN ('log_bin', 'binlog_format', 'binlog_row_image', "
    "'binlog_row_value_options', 'binlog_transaction_compression',"
    " 'log_bin_compress', 'binlog_checksum', 'gtid_mode', 'server_uuid', 'server_id', "
    "'log_slave_updates', 'log_replica_updates', 'lower_case_table_names')";

enum { STATUS_FILE, STATUS_OFFSET, STATUS_ONLY, STATUS_IGNORED, STATUS_GTIDS };

/* In the rows of a SHOW; or NULL. */
static const char *value_of(const struct jdbc_rows *rows, const char *name)
{
    for (uint32_t i = 0; i < rows->count; i++) {
        if (strcasecmp(jdbc_text(rows, i, 0), name) == 0)
            return jdbc_text(rows, i, 1);
    }
    return NULL;
}

static bool has_value(const struct jdbc_rows *rows, const char *name, const char *value)
{
    return value_of(rows, name) && strcmp(value_of(rows, name), value) == 0;
}

static bool check_options(const struct capture_config *config, struct error *error)
{
    struct options options = config->table->options;
    const struct option_pair *time = options_pair(options, NULL, "scan.startup.timestamp-millis"),
                             *file = options_pair(options, NULL, SPECIFIC "file"),
                             *set = options_pair(options, NULL, SPECIFIC "gtid-set");
    if ((config->mode == START_TIMESTAMP) != (time != NULL))
        return error_set(error, "'scan.startup.timestamp-millis' and the 'scan.startup.mode' "
                                "'timestamp' go together; set both, or neither");
    if ((config->mode == START_SPECIFIC) != (file || set) ||
        (!file && options_pair(options, NULL, SPECIFIC "pos")))
        return error_set(error, "the 'scan.startup.mode' 'specific-offset' goes with '" SPECIFIC
                                "file' and 'pos', or with 'gtid-set'; set both, or neither");
    return true;
}

static void *create(struct capture *capture)
{
    struct binlog *binlog = ARENA_NEW(&capture->arena, struct binlog, 1);
    *binlog = (struct binlog){{capture->server, source_stage(capture->source)}, .server = ""};
    binlog->start_ms = options_integer(capture->config->table->options, MYSQL_CDC_OPTIONS,
                                       "scan.startup.timestamp-millis");
    return binlog;
}

static void destroy(struct capture *capture)
{
    free(((struct binlog *)capture->log)->gtids.ranges);
}

static void disconnect(struct capture *capture)
{
    struct binlog *binlog = capture->log;
    binlog_stream_close(binlog->stream);
    binlog->stream = NULL;
    jdbc_session_close(&binlog->session);
    binlog_forget_maps(binlog);
}

static const struct jdbc_rows *show(struct capture *capture, const char *sql, struct error *error)
{
    const struct binlog *binlog = capture->log;
    const struct jdbc_rows *rows = capture_query(capture, sql, NULL, error);
    if (!rows && error->kind == ERROR_PERMANENT && strstr(error->text, "denied"))
        error_append(error,
                     "; have someone run: GRANT REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO %s",
                     binlog->user);
    return rows;
}

static const struct jdbc_rows *read_status(struct capture *capture, struct binlog_place *place,
                                           struct error *error)
{
    const struct binlog *binlog = capture->log;
    const struct jdbc_rows *status = show(
        capture, binlog->has_old_words ? "SHOW MASTER STATUS" : "SHOW BINARY LOG STATUS", error);
    if (status && !status->count)
        error_set(error, "it has no binlog; %s", REQUIREMENTS[0].remedy);
    if (!status || !status->count)
        return NULL;
    binlog_place_set(place, slice_of(jdbc_text(status, 0, STATUS_FILE)),
                     strtoull(jdbc_text(status, 0, STATUS_OFFSET), NULL, 10));
    return status;
}

static bool position_now(struct capture *capture, uint64_t *position, struct error *error)
{
    struct binlog_place place = {0};
    bool ok = read_status(capture, &place, error);
    *position = place.position;
    return ok;
}

/* MariaDB says up to where its queries see. */
static bool read_seen_place(struct capture *capture, struct binlog_place *place,
                            struct error *error)
{
    const struct jdbc_rows *seen =
        capture_query(capture, "SHOW STATUS LIKE 'binlog_snapshot_%'", NULL, error);
    if (seen)
        binlog_place_set(place, slice_of(value_of(seen, "binlog_snapshot_file")),
                         strtoull(value_of(seen, "binlog_snapshot_position"), NULL, 10));
    return seen != NULL;
}

/* MySQL only says whether any transaction is between the log and its commit. */
static bool settle(struct capture *capture, bool begins, bool *is_settled, struct error *error)
{
    struct binlog *binlog = capture->log;
    struct binlog_place seen = {0};
    if (begins)
        binlog->settling_since_ns = clock_now_ns();
    if (binlog->is_mariadb) {
        bool ok = (!begins || position_now(capture, &binlog->settling_position, error)) &&
                  read_seen_place(capture, &seen, error);
        *is_settled = seen.position >= binlog->settling_position ||
                      clock_now_ns() - binlog->settling_since_ns > SETTLE_LIMIT_NS;
        return ok;
    }
    const struct jdbc_rows *busy = capture_query(
        capture,
        binlog->uses_gtids ? "SELECT 0, LENGTH(@@global.gtid_owned)"
                           : "SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'",
        NULL, error);
    *is_settled = busy && (*jdbc_text(busy, 0, 1) == '0' ||
                           clock_now_ns() - binlog->settling_since_ns > SETTLE_LIMIT_NS);
    return busy != NULL;
}

/* A replica's own transactions are all that its log has, unless it logs the others too. */
static bool check_replica(struct capture *capture, const struct jdbc_rows *variables,
                          struct error *error)
{
    if (!has_value(variables, "log_slave_updates", "OFF") &&
        !has_value(variables, "log_replica_updates", "OFF"))
        return true;
    const struct binlog *binlog = capture->log;
    const struct jdbc_rows *applied =
        show(capture,
             binlog->is_mariadb
                 ? "SHOW GLOBAL STATUS WHERE variable_name = 'Slave_running' AND value = 'ON'"
                 : "SHOW REPLICA STATUS",
             error);
    return applied && (!applied->count ||
                       error_set(error, "it is a replica that does not log what it applies; start "
                                        "it with log_slave_updates, or read its source"));
}

static bool check_identity(struct capture *capture, const char *server, struct error *error)
{
    struct binlog *binlog = capture->log;
    if (strcmp(binlog->server, server) == 0)
        return true;
    if (*binlog->server && (!binlog->gtids.is_known || !binlog->gtids.count || !binlog->uses_gtids))
        return error_set(error,
                         "this is another server than the checkpoint has read, and without GTIDs "
                         "its positions are other ones, " START_OVER ", or check 'hostname'");
    /* After a failover, positions mean nothing, and a transaction may be in other events. */
    if (*binlog->server) {
        binlog->mark.created = 0;
        capture->sent_serial = 0;
        for (uint32_t i = 0; i < capture->table_count; i++)
            capture->tables[i]->passed_position = 0;
    }
    binlog->server = arena_strdup(&capture->arena, server);
    return true;
}

static bool check(struct capture *capture, struct error *error)
{
    struct binlog *binlog = capture->log;
    const struct jdbc_rows *user =
        capture_query(capture, "SELECT " MYSQL_CURRENT_USER, NULL, error);
    const struct jdbc_rows *variables =
        user ? capture_query(capture, VARIABLES, NULL, error) : NULL;
    if (!variables)
        return false;
    if (!binlog->user)
        binlog->user = arena_strdup(&capture->arena, jdbc_text(user, 0, 0));
    for (const struct requirement *each = REQUIREMENTS;
         each < REQUIREMENTS + COUNT_OF(REQUIREMENTS); each++) {
        const char *value = value_of(variables, each->name);
        if (value && (*each->values ? !text_is_one_of(slice_of(value), each->values) : *value))
            return error_set(error, "its %s is %s; %s", each->name, value, each->remedy);
    }
    bool is_mariadb = my_is_mariadb(&capture->control);
    if (*binlog->server && is_mariadb != binlog->is_mariadb)
        return error_set(error, "this is another server than the checkpoint has read, " START_OVER
                                ", or check 'hostname'");
    binlog->is_mariadb = is_mariadb;
    binlog->has_old_words = is_mariadb || my_version(&capture->control) < 80200;
    binlog->uses_gtids = is_mariadb || has_value(variables, "gtid_mode", "ON");
    binlog->has_checksums = !has_value(variables, "binlog_checksum", "NONE");
    capture->ignores_case = !has_value(variables, "lower_case_table_names", "0");
    return check_replica(capture, variables, error) &&
           check_identity(capture, value_of(variables, is_mariadb ? "server_id" : "server_uuid"),
                          error);
}

static bool begin_at_end(struct capture *capture, struct error *error)
{
    struct binlog *binlog = capture->log;
    const struct jdbc_rows *rows = read_status(capture, &binlog->mark, error);
    if (!rows || !binlog->uses_gtids)
        return rows != NULL;
    if (binlog->is_mariadb) {
        const char *place[] = {binlog->mark.file, jdbc_text(rows, 0, STATUS_OFFSET), NULL};
        rows = capture_query(capture, "SELECT BINLOG_GTID_POS($1, #2)", place, error);
    }
    uint32_t column = binlog->is_mariadb ? 0 : STATUS_GTIDS;
    if (rows && !rows->fields[column].null)
        gtids_parse(&binlog->gtids, jdbc_text(rows, 0, column), binlog->is_mariadb);
    return rows != NULL;
}

static bool begin(struct capture *capture, struct error *error)
{
    struct binlog *binlog = capture->log;
    const char *file = capture_option(capture, SPECIFIC "file"),
               *set = capture_option(capture, SPECIFIC "gtid-set");
    if (capture->config->mode == START_INITIAL || capture->config->mode == START_LATEST)
        return begin_at_end(capture, error);
    if (set && (!binlog->uses_gtids || !gtids_parse(&binlog->gtids, set, binlog->is_mariadb) ||
                !binlog->gtids.count))
        return table_refuse(
            options_pair(capture->config->table->options, NULL, SPECIFIC "gtid-set"),
            binlog->is_mariadb
                ? "a position such as '0-1-100'"
                : "a set such as @@gtid_executed shows, of a server whose gtid_mode is ON",
            error);
    const struct jdbc_rows *files = file || set ? NULL : show(capture, "SHOW BINARY LOGS", error);
    if (files && files->count)
        file = jdbc_text(files, 0, 0);
    binlog_place_set(&binlog->mark, slice_of(file ? file : ""),
                     (uint64_t)options_integer(capture->config->table->options, MYSQL_CDC_OPTIONS,
                                               SPECIFIC "pos"));
    return !error_is_set(error);
}

static bool is_listed(const char *list, const char *name)
{
    size_t size = strlen(name);
    for (const char *at = list; (at = strstr(at, name)); at++) {
        if ((at == list || at[-1] == ',') && (!at[size] || at[size] == ','))
            return true;
    }
    return false;
}

bool binlog_check_filters(struct capture *capture, const char *database, struct error *error)
{
    const struct jdbc_rows *status = read_status(capture, &(struct binlog_place){0}, error);
    if (!status)
        return false;
    const char *only = jdbc_text(status, 0, STATUS_ONLY);
    return (*only ? is_listed(only, database)
                  : !is_listed(jdbc_text(status, 0, STATUS_IGNORED), database)) ||
           error_set(error,
                     "its binlog leaves out the database '%s'; restart it without binlog_do_db and "
                     "binlog_ignore_db",
                     database);
}

/* A server would send all that it has to a reader whose transactions it has never heard of. */
static bool check_transactions(struct capture *capture, const char *own, struct error *error)
{
    const struct binlog *binlog = capture->log;
    const struct jdbc_rows *rows =
        binlog->is_mariadb
            ? capture_query(capture, "SELECT @@gtid_binlog_pos", NULL, error)
            : capture_query(capture, "SELECT GTID_SUBSET($1, @@global.gtid_executed)",
                            (const char *[]){own, NULL}, error);
    if (!rows)
        return false;
    bool has_all = *jdbc_text(rows, 0, 0) == '1';
    if (binlog->is_mariadb) {
        struct gtids all = {0};
        gtids_parse(&all, jdbc_text(rows, 0, 0), true);
        uint32_t domain_count = all.count;
        for (uint32_t i = 0; i < binlog->gtids.count; i++)
            gtids_add(&all, binlog->gtids.ranges[i], true);
        has_all = all.count == domain_count;
        free(all.ranges);
    }
    return has_all ||
           error_set(error,
                     "it lacks transactions that the job has read (%.300s): it is another server, "
                     "was reset or is behind, " START_OVER ", or check 'hostname'",
                     own);
}

static struct slice dump_request(struct arena *arena, const struct binlog *binlog, bool by_set)
{
    uint32_t id = 0;
    arc4random_buf(&id, sizeof id);
    id |= UINT32_C(1) << 31;
    struct bytes request = {0}, set = {0};
    if (by_set && !binlog->is_mariadb) {
        gtids_write(&set, &binlog->gtids);
        bytes_append(&request, &(uint16_t){THROUGH_GTID}, 2);
        bytes_append(&request, (uint32_t[]){id, 0, FIRST_OFFSET, 0, (uint32_t)set.size},
                     5 * sizeof(uint32_t));
        bytes_append(&request, set.data, set.size);
        bytes_free(&set);
    } else {
        bytes_append(&request, &(uint32_t){by_set ? FIRST_OFFSET : (uint32_t)binlog->mark.position},
                     4);
        bytes_append(&request, &(uint16_t){0}, 2);
        bytes_append(&request, &id, sizeof id);
        bytes_append_text(&request, by_set ? "" : binlog->mark.file);
    }
    return arena_take(arena, &request);
}

/* No request can name an offset past 4 GB, but a transaction that ends there ends its file too. */
static bool connect_stream(struct capture *capture, struct error *error)
{
    struct binlog *binlog = capture->log;
    struct arena *arena = &capture->scratch;
    binlog->gtids.is_known &= binlog->uses_gtids;
    bool by_set = binlog->gtids.is_known && binlog->gtids.count;
    if (!by_set && (binlog->mark.position & OFFSET_MASK) > UINT32_MAX) {
        int stem = (int)(strrchr(binlog->mark.file, '.') - binlog->mark.file);
        binlog_place_set(&binlog->mark,
                         slice_of(arena_printf(arena, "%.*s.%06" PRIu64, stem, binlog->mark.file,
                                               (binlog->mark.position >> OFFSET_BITS) + 1)),
                         FIRST_OFFSET);
    }
    const char *own = by_set ? gtids_text(arena, &binlog->gtids, binlog->is_mariadb) : "";
    const char *setup = arena_printf(
        arena,
        "SET @master_binlog_checksum = $1, @source_binlog_checksum = $1, @master_heartbeat_period "
        "= 1000000000, @source_heartbeat_period = 1000000000, @mariadb_slave_capability = 4%s",
        by_set && binlog->is_mariadb ? ", @slave_connect_state = $2, @slave_gtid_strict_mode = 1"
                                     : "");
    const char *parameters[] = {binlog->has_checksums ? "CRC32" : "NONE", own, NULL};
    if ((by_set && !check_transactions(capture, own, error)) ||
        !jdbc_session_open(&binlog->session, error) ||
        !MYSQL_JDBC_CLIENT.query(&binlog->session, arena, setup, parameters, error))
        return false;
    binlog->at = (struct binlog_place){0};
    binlog->transaction = OUTSIDE;
    binlog->awaits_first_file = true;
    binlog->stream =
        binlog_stream_open(&binlog->session, binlog->user,
                           by_set && !binlog->is_mariadb ? COM_BINLOG_DUMP_GTID : COM_BINLOG_DUMP,
                           dump_request(arena, binlog, by_set));
    return true;
}

static void write_mark(struct capture *capture, struct bytes *memo, uint64_t *offset)
{
    const struct binlog *binlog = capture->log;
    const struct value set = {
        .bytes = slice_of(gtids_text(&capture->scratch, &binlog->gtids, binlog->is_mariadb)),
        .null = !binlog->gtids.is_known};
    field_append(memo, LAYOUT_BYTES, (struct value){.bytes = slice_of(binlog->server)});
    field_append(memo, LAYOUT_BYTES, (struct value){.bytes = slice_of(binlog->mark.file)});
    field_append(memo, LAYOUT_WORD, (struct value){.i64 = binlog->mark.created});
    field_append(memo, LAYOUT_WORD,
                 (struct value){.i64 = (int64_t)(binlog->mark.position & OFFSET_MASK)});
    field_append(memo, LAYOUT_BYTES, set);
    *offset = binlog->mark.position;
}

/* Only MySQL's servers have a uuid. */
static void read_mark(struct capture *capture, struct slice memo)
{
    struct binlog *binlog = capture->log;
    struct value server, file, created, offset, set;
    const char *in = field_read(field_read(memo.data, LAYOUT_BYTES, &server), LAYOUT_BYTES, &file);
    field_read(field_read(field_read(in, LAYOUT_WORD, &created), LAYOUT_WORD, &offset),
               LAYOUT_BYTES, &set);
    binlog->server = arena_copy_slice(&capture->arena, server.bytes).data;
    binlog->is_mariadb = !strchr(binlog->server, '-');
    binlog_place_set(&binlog->mark, file.bytes, (uint64_t)offset.i64);
    binlog->mark.created = (uint32_t)created.i64;
    if (!set.null)
        gtids_parse(&binlog->gtids, arena_copy_slice(&capture->scratch, set.bytes).data,
                    binlog->is_mariadb);
}

static bool has_reached(struct capture *capture, uint64_t position, int64_t waited_ns UNUSED)
{
    return ((const struct binlog *)capture->log)->at.position >= position;
}

static bool measure(struct capture *capture, uint64_t *held_bytes, struct error *error)
{
    const struct binlog *binlog = capture->log;
    const struct jdbc_rows *files = show(capture, "SHOW BINARY LOGS", error);
    *held_bytes = 0;
    for (uint32_t i = 0; files && binlog->at.position && i < files->count; i++) {
        struct binlog_place end;
        binlog_place_set(&end, slice_of(jdbc_text(files, i, 0)),
                         strtoull(jdbc_text(files, i, 1), NULL, 10));
        if (end.position > binlog->at.position)
            *held_bytes += MIN(end.position - binlog->at.position, end.position & OFFSET_MASK);
    }
    return files != NULL;
}

const struct log_class MYSQL_LOG = {
    .driver = &MYSQL_DRIVER,
    .options = MYSQL_CDC_OPTIONS,
    .schema_option = "database-name",
    .parameter_prefix = "jdbc.properties.",
    .check_options = check_options,
    .create = create,
    .destroy = destroy,
    .list = binlog_list,
    .define = binlog_define,
    .adopt = binlog_adopt,
    .check_gone = binlog_check_gone,
    .position_now = position_now,
    .settle = settle,
    .check = check,
    .begin = begin,
    .write_mark = write_mark,
    .read_mark = read_mark,
    .connect = connect_stream,
    .disconnect = disconnect,
    .read = binlog_read,
    .has_reached = has_reached,
    .measure = measure,
    .logs_ddl = true,
};
