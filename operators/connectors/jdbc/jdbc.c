#include "operators/connectors/jdbc/jdbc.h"

#include <inttypes.h>

#include "dataplane/clock.h"
#include "operators/connectors/common/table.h"
#include "operators/connectors/jdbc/relation.h"
#include "operators/connectors/lookup/client.h"

#define STREAMS "A scan reads rows as they come, and never holds the whole result"
#define COMMITS "Rows wait on disk for their checkpoint, and are then written once"

const struct option_spec JDBC_OPTIONS[] = {
    {"url", OPTION_SECRET, NULL,
     "`jdbc:postgresql://host:port/database?name=value`, or `jdbc:mysql://` or `jdbc:mariadb://`. "
     "Several hosts, with commas between, are "
     "tried in turn, and a sink passes over those that are read-only",
     .required = true},
    {"table-name", OPTION_TEXT, NULL,
     "A table or view, as SQL names it: `orders`, `sales.orders`, or in PostgreSQL `\"Orders\"`",
     .required = true},
    {"username", OPTION_TEXT, NULL, "The role to log in as; unset, PostgreSQL's `PGUSER` applies"},
    {"password", OPTION_SECRET, NULL,
     "Its password; unset, PostgreSQL's `PGPASSWORD` and `~/.pgpass` apply"},
    {"connection.max-retry-timeout", OPTION_DURATION, "60 s",
     "How long a start, a scan or a lookup waits for a server that is down",
     .least = NS_PER_SECOND},
    {"scan.partition.column", OPTION_TEXT, NULL, "A numeric column that splits a scan"},
    {"scan.partition.num", OPTION_INTEGER, NULL, "Into how many parts", .least = 1, .most = 65536},
    {"scan.partition.lower-bound", OPTION_INTEGER, NULL, "The least value that is read",
     .least = INT64_MIN},
    {"scan.partition.upper-bound", OPTION_INTEGER, NULL, "The greatest value that is read",
     .least = INT64_MIN},
    {"lookup.connections", OPTION_INTEGER, "4", "The most connections that a lookup join opens",
     .least = 1, .most = 256},
    {"sink.rejected-rows", OPTION_CHOICE, "fail",
     "What becomes of a row that the database rejects; `keep` puts it in `weir_rejected_rows`",
     .choices = "fail|skip|keep"},
    {"sink.bookkeeping-schema", OPTION_TEXT, NULL,
     "The schema of `weir_commits` and `weir_rejected_rows`, if not that of the table"},
    {"driver", .harmless = "`url` names the database, and weir has its own client for each"},
    {"scan.fetch-size", OPTION_INTEGER, .least = INT32_MIN, .harmless = STREAMS},
    {"scan.auto-commit", OPTION_BOOLEAN, .harmless = STREAMS},
    {"sink.buffer-flush.max-rows", OPTION_INTEGER, .harmless = COMMITS},
    {"sink.buffer-flush.interval", OPTION_DURATION, .harmless = COMMITS},
    {"sink.max-retries", OPTION_INTEGER, .harmless = COMMITS},
    {0},
};

static bool describe_source(struct arena *arena, const struct table_definition *table,
                            const struct connector_settings *settings UNUSED,
                            struct table_traits *traits, struct error *error)
{
    /* A saved position is a key within a partition. */
    struct options options = table->options;
    const char *meaning =
        arena_printf(arena, "jdbc %s", options_text(options, JDBC_OPTIONS, "table-name"));
    for (uint32_t i = 0; i < table->primary_key.count; i++)
        meaning = arena_printf(arena, "%s%s%s", meaning, i ? ", " : " by ",
                               table->physical->fields[table->primary_key.indexes[i]].name);
    const char *column = options_text(options, JDBC_OPTIONS, "scan.partition.column");
    if (column)
        meaning = arena_printf(
            arena, "%s in %" PRId64 " parts of %s from %" PRId64 " to %" PRId64, meaning,
            options_integer(options, JDBC_OPTIONS, "scan.partition.num"), column,
            options_integer(options, JDBC_OPTIONS, "scan.partition.lower-bound"),
            options_integer(options, JDBC_OPTIONS, "scan.partition.upper-bound"));
    *traits = (struct table_traits){
        .changelog = CHANGELOG_APPEND,
        .bounded = true,
        .guarantee = GUARANTEE_EXACTLY_ONCE,
        .meaning = meaning,
    };
    return jdbc_check_table(arena, table, false, error);
}

static bool describe_sink(struct arena *arena, const struct table_definition *table,
                          const struct connector_settings *settings UNUSED,
                          struct table_traits *traits, struct error *error)
{
    /* The server is not part of the meaning: its marker shows whether it is the same one. */
    *traits = (struct table_traits){
        .changelog = table->primary_key.count ? CHANGELOG_UPSERT : CHANGELOG_APPEND,
        .guarantee = GUARANTEE_EXACTLY_ONCE,
        .meaning = arena_printf(arena, "jdbc %s",
                                options_text(table->options, JDBC_OPTIONS, "table-name")),
    };
    return jdbc_check_table(arena, table, true, error);
}

bool jdbc_infer(struct jdbc_session *session, struct arena *arena, const char *name,
                struct inferred *inferred, struct error *error)
{
    struct jdbc_relation relation;
    if (!jdbc_relation_load(session, arena, name, &relation, error))
        return false;
    struct field *fields = ARENA_NEW(arena, struct field, relation.column_count);
    for (uint32_t i = 0; i < relation.column_count; i++)
        fields[i] = (struct field){
            relation.columns[i].name,
            session->server->driver->values->type_of(arena, session->server, &relation.columns[i])};
    inferred->row = type_row(arena, fields, relation.column_count);
    inferred->key = jdbc_relation_key(arena, &relation);
    inferred->origin = relation.quoted;
    return true;
}

struct inference {
    struct jdbc_session session;
    struct arena *arena;
    struct inferred *inferred;
};

static bool attempt_infer(void *context, struct error *error)
{
    struct inference *self = context;
    return jdbc_infer(&self->session, self->arena, self->session.server->table_name, self->inferred,
                      error);
}

static bool infer_columns(struct arena *arena, const struct table_definition *table,
                          const struct connector_settings *settings UNUSED,
                          struct inferred *inferred, struct error *error)
{
    struct inference self = {{jdbc_server_resolve(arena, table, error)}, arena, inferred};
    bool ok =
        self.session.server && jdbc_session_transact(&self.session, 0, attempt_infer, &self, error);
    jdbc_session_close(&self.session);
    return ok;
}

const struct connector JDBC_CONNECTOR = {
    .name = "jdbc",
    .help = "A table of PostgreSQL, MySQL or MariaDB: scanned, looked up, or written exactly once",
    .options = JDBC_OPTIONS,
    .late_keys = "username",
    .describe_source = describe_source,
    .plan_source = jdbc_plan_scan,
    .describe_sink = describe_sink,
    .plan_sink = jdbc_plan_sink,
    .infer_columns = infer_columns,
    .plan_lookup = jdbc_plan_lookup,
};
