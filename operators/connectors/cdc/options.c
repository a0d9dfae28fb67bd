/* The options of the two connectors, under the names of Flink CDC 3. */
#include "dataplane/clock.h"
#include "operators/connectors/cdc/capture.h"

#define ONE_WAY "The snapshot always runs in chunks of the whole key, beside the log, and is exact"
#define STREAMS "Rows are read as they come, and no chunk is held in memory"
#define RETRIES "weir connects again for as long as it takes, over as many connections as it needs"
#define HEARTBEATS "The job's position always follows the log, also while its tables are idle"
#define TYPES "A value is read as its column is declared"

#define SHARED_OPTIONS                                                                             \
    {"hostname", OPTION_TEXT, NULL, "The server", .required = true},                               \
        {"username", OPTION_TEXT, NULL, "The user to log in as", .required = true},                \
        {"password", OPTION_SECRET, NULL, "Its password"},                                         \
        {"table-name", OPTION_TEXT, NULL,                                                          \
         "A table's name, or a regular expression for whole names", .required = true},             \
        {"scan.incremental.snapshot.chunk.size", OPTION_INTEGER, "100000",                         \
         "Rows that one query of the snapshot reads", .least = 1},                                 \
        {"server-time-zone", OPTION_TEXT, NULL,                                                    \
         "The zone for a time that has one on just one side; unset, `table.local-time-zone`"},     \
        {"connect.timeout", OPTION_DURATION, "30 s",                                               \
         "How long one attempt to connect, and a start, wait for the server", .least = NS_PER_MS}, \
        {"changelog-mode", OPTION_CHOICE, .choices = "all|upsert",                                 \
         .harmless = "Old rows always come from the job's state"},                                 \
        {"scan.incremental.snapshot.enabled", OPTION_BOOLEAN, .harmless = ONE_WAY},                \
        {"scan.incremental.snapshot.chunk.key-column", .harmless = ONE_WAY},                       \
        {"scan.incremental.snapshot.backfill.skip", OPTION_BOOLEAN, .harmless = ONE_WAY},          \
        {"scan.incremental.snapshot.unbounded-chunk-first.enabled", OPTION_BOOLEAN,                \
         .harmless = ONE_WAY},                                                                     \
        {"scan.incremental.close-idle-reader.enabled", OPTION_BOOLEAN, .harmless = ONE_WAY},       \
        {"chunk-key.even-distribution.factor.*", OPTION_NUMBER, .harmless = ONE_WAY},              \
        {"chunk-meta.group.size", OPTION_INTEGER, .harmless = ONE_WAY},                            \
        {"debezium.snapshot.locking.mode", .harmless = ONE_WAY},                                   \
        {"scan.snapshot.fetch.size", OPTION_INTEGER, .harmless = STREAMS},                         \
        {"debezium.max.*", .harmless = STREAMS},                                                   \
        {"debezium.poll.interval.ms", .harmless = STREAMS},                                        \
        {"connect.max-retries", OPTION_INTEGER, .harmless = RETRIES},                              \
        {"connection.pool.size", OPTION_INTEGER, .harmless = RETRIES},                             \
        {"heartbeat.interval", OPTION_DURATION, .older_key = "heartbeat.interval.ms",              \
         .harmless = HEARTBEATS},                                                                  \
        {"debezium.heartbeat.interval.ms", .harmless = HEARTBEATS},                                \
        {"debezium.decimal.handling.mode", .harmless = TYPES},                                     \
        {"debezium.bigint.unsigned.handling.mode", .harmless = TYPES},                             \
        {"scan.newly-added-table.enabled", OPTION_BOOLEAN,                                         \
         .harmless = "A new table that matches is always captured"},                               \
        {"scan.read-changelog-as-append-only.enabled", OPTION_BOOLEAN, .only = "false",            \
         .refusal = "write the changes to a sink in the format debezium-json"},                    \
    {                                                                                              \
        "debezium.snapshot.mode", .only = "initial", .refusal = "set `scan.startup.mode`"          \
    }

#define NO_DEBEZIUM                                                                                \
    {                                                                                              \
        "debezium.*", .refusal = "weir reads the log itself, without Debezium, so remove it"       \
    }

const struct option_spec POSTGRES_CDC_OPTIONS[] = {
    SHARED_OPTIONS,
    {"port", OPTION_INTEGER, "5432", "Its port", .least = 1, .most = UINT16_MAX},
    {"database-name", OPTION_TEXT, NULL, "The database", .required = true},
    {"schema-name", OPTION_TEXT, "public", "A schema's name, or a regular expression"},
    {"slot.name", OPTION_TEXT, NULL,
     "The replication slot, which is this table's alone. A job with checkpoints needs it",
     .older_key = "debezium.slot.name"},
    {"scan.startup.mode", OPTION_CHOICE, "initial", "Where a fresh start begins",
     .choices = "initial|snapshot|latest-offset|committed-offset"},
    {"scan.lsn-commit.checkpoints-num-delay", OPTION_INTEGER, "3",
     "How many checkpoints the slot stays behind, and at least all that are retained",
     .most = 1000},
    {"debezium.publication.name", OPTION_TEXT, NULL,
     "The publication; unset, `weir_` and the slot's name"},
    {"debezium.publication.autocreate.mode", OPTION_CHOICE, "filtered",
     "Whether weir publishes the tables that it reads. It never publishes others",
     .choices = "filtered|all_tables|disabled"},
    {"debezium.database.*", OPTION_SECRET, NULL,
     "A [parameter of a URL](jdbc.md#postgresql), such as `debezium.database.sslmode`"},
    {"decoding.plugin.name", OPTION_CHOICE, .choices = "pgoutput|decoderbufs|wal2json",
     .older_key = "debezium.plugin.name",
     .harmless = "The plugin is always pgoutput, which every server has"},
    {"scan.include-partitioned-tables.enabled", OPTION_BOOLEAN,
     .harmless = "A partitioned table is always captured whole"},
    NO_DEBEZIUM,
    {0},
};

const struct option_spec MYSQL_CDC_OPTIONS[] = {
    SHARED_OPTIONS,
    {"port", OPTION_INTEGER, "3306", "Its port", .least = 1, .most = UINT16_MAX},
    {"database-name", OPTION_TEXT, NULL, "A database's name, or a regular expression",
     .required = true},
    {"scan.startup.mode", OPTION_CHOICE, "initial", "Where a fresh start begins",
     .choices = "initial|snapshot|latest-offset|earliest-offset|timestamp|specific-offset"},
    {"scan.startup.timestamp-millis", OPTION_INTEGER, NULL,
     "For `timestamp`: the first transaction is from that second on"},
    {"scan.startup.specific-offset.file", OPTION_TEXT, NULL,
     "For `specific-offset`: a binlog file"},
    {"scan.startup.specific-offset.pos", OPTION_INTEGER, "4", "The start of a transaction in it",
     .least = 4, .most = UINT32_MAX},
    {"scan.startup.specific-offset.gtid-set", OPTION_TEXT, NULL,
     "Or else the transactions that are done"},
    {"jdbc.properties.*", OPTION_SECRET, NULL,
     "A [parameter of a URL](jdbc.md#mysql-and-mariadb), such as `jdbc.properties.sslMode`"},
    {"scan.startup.specific-offset.skip-*", OPTION_INTEGER, .only = "0",
     .refusal = "start at a whole transaction"},
    {"server-id",
     .harmless =
         "Each connection takes a random id above 2^31, so that no two jobs end each other's"},
    {"debezium.binlog.buffer.size", .harmless = STREAMS},
    NO_DEBEZIUM,
    {0},
};
