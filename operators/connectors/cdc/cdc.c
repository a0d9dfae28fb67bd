/* The connectors postgres-cdc and mysql-cdc, as the planner sees them. */
#include "operators/connectors/cdc/capture.h"
#include "operators/connectors/common/secret.h"
#include "operators/connectors/common/table.h"
#include "operators/connectors/jdbc/jdbc.h"
#include "operators/expression/functions/regexp_search.h"

#define START_MODES                                                                                \
    "initial|snapshot|latest-offset|committed-offset|earliest-offset|timestamp|specific-offset"

extern const struct connector POSTGRES_CDC_CONNECTOR;

static const char *option_of(const struct capture_config *config, const char *key)
{
    return options_text(config->table->options, config->log->options, key);
}

const char *capture_option(const struct capture *capture, const char *key)
{
    return option_of(capture->config, key);
}

static bool has_schemas(const struct capture_config *config)
{
    return config->log == &POSTGRES_LOG;
}

/* A name such as `a$b` is no pattern for itself. */
static bool matches(struct capture *capture, const struct regexp *const patterns[2],
                    const char *key, const char *name)
{
    struct regexp_search search = {patterns[capture->ignores_case], slice_of(name),
                                   &capture->scratch};
    return strcmp(capture_option(capture, key), name) == 0 || regexp_next(&search);
}

bool capture_matches(struct capture *capture, const char *schema, const char *name)
{
    const struct capture_config *config = capture->config;
    return matches(capture, config->schema_patterns, config->log->schema_option, schema) &&
           (!name || matches(capture, config->table_patterns, "table-name", name));
}

static bool compile(struct arena *arena, const struct capture_config *config, const char *key,
                    const struct regexp *patterns[2], struct error *error)
{
    const char *problem = NULL;
    for (int i = 0; i < 2 && !problem; i++)
        patterns[i] = regexp_compile(
            arena,
            slice_of(arena_printf(arena, "\\A(?%s:%s)\\z", i ? "i" : "", option_of(config, key))),
            false, &problem);
    return !problem ||
           table_refuse(options_pair(config->table->options, config->log->options, key),
                        arena_printf(arena,
                                     "a name or a regular expression, such as 'orders_.*' (%s)",
                                     problem),
                        error);
}

static struct capture_config *configure(struct arena *arena, const struct table_definition *table,
                                        const struct connector_settings *settings,
                                        struct error *error)
{
    bool is_postgres = connector_named(options_pair(table->options, NULL, "connector")->value) ==
                       &POSTGRES_CDC_CONNECTOR;
    struct capture_config *config = ARENA_NEW(arena, struct capture_config, 1);
    *config = (struct capture_config){is_postgres ? &POSTGRES_LOG : &MYSQL_LOG, table,
                                      .settings = *settings, .zone = settings->zone};
    config->mode = (enum start_mode)text_index_in(slice_of(option_of(config, "scan.startup.mode")),
                                                  START_MODES);
    const char *zone = option_of(config, "server-time-zone");
    if (zone)
        config->zone = zone_load(arena, zone, error);
    return !error_is_set(error) &&
                   compile(arena, config, config->log->schema_option, config->schema_patterns,
                           error) &&
                   compile(arena, config, "table-name", config->table_patterns, error)
               ? config
               : NULL;
}

const struct jdbc_server *capture_server(struct arena *arena, const struct capture_config *config,
                                         struct error *error)
{
    const struct log_class *log = config->log;
    struct options options = config->table->options;
    struct jdbc_server *server = ARENA_NEW(arena, struct jdbc_server, 1);
    *server = (struct jdbc_server){
        log->driver, .address_option = "'hostname', 'database-name'",
        .database = has_schemas(config) ? option_of(config, "database-name") : NULL};
    server->connect_timeout_ns = server->retry_limit_ns =
        options_integer(options, log->options, "connect.timeout");
    *ARENA_APPEND(arena, server->addresses, server->address_count) = (struct jdbc_address){
        option_of(config, "hostname"),
        arena_printf(arena, "%d", (int)options_integer(options, log->options, "port"))};
    struct options parameters = options_with_prefix(arena, options, log->parameter_prefix);
    for (const struct option_pair *pair = parameters.pairs; parameters.count--; pair++) {
        const char *value = secret_resolve(arena, pair->key, pair->value, error);
        if (!value || !jdbc_server_apply(arena, server, pair->key, value, error)) {
            error_prefix(error, "%s: '%s*' takes what a URL would, and ", pair->where,
                         log->parameter_prefix);
            return NULL;
        }
    }
    return jdbc_server_complete(arena, server, config->table, error) ||
                   table_blame(config->table, error)
               ? server
               : NULL;
}

static bool describe_source(struct arena *arena, const struct table_definition *table,
                            const struct connector_settings *settings, struct table_traits *traits,
                            struct error *error)
{
    const struct capture_config *config = configure(arena, table, settings, error);
    if (!config)
        return false;
    bool is_bounded = config->mode == START_SNAPSHOT;
    const char *schema =
        has_schemas(config) ? arena_printf(arena, ".%s", option_of(config, "schema-name")) : "";
    *traits = (struct table_traits){
        .changelog = is_bounded ? CHANGELOG_APPEND : CHANGELOG_RETRACT,
        .bounded = is_bounded,
        .keeps_rows = true,
        .guarantee = GUARANTEE_EXACTLY_ONCE,
        .meaning =
            arena_printf(arena, "%s %s%s.%s%s", has_schemas(config) ? "postgres-cdc" : "mysql-cdc",
                         option_of(config, "database-name"), schema,
                         option_of(config, "table-name"), is_bounded ? ", once" : ""),
    };
    return config->log->check_options(config, error) &&
           config->log->driver->values->check_types(arena, table->physical, error) &&
           table_check_metadata(table, change_metadata(arena, has_schemas(config)), false, error);
}

static bool plan_source(struct arena *arena, const struct scan_spec *scan,
                        const struct connector_settings *settings, struct node *node,
                        struct error *error)
{
    const struct table_definition *table = scan->table;
    struct capture_config *config = configure(arena, table, settings, error);
    if (!config)
        return false;
    uint32_t *columns = ARENA_NEW(arena, uint32_t, scan->path_count), count = 0;
    for (; count < scan->path_count && scan->paths[count].indexes[0] < table->physical->field_count;
         count++)
        columns[count] = scan->paths[count].indexes[0];
    config->columns = (struct column_list){count, columns};
    config->feeds_state = scan->feeds_state;
    struct source_request request = {
        &CAPTURE_READER,
        config,
        .metadata = table->metadata_count ? change_metadata(arena, has_schemas(config)) : NULL,
        .row_columns = config->columns,
        .is_ordered = true,
        .sends_changes = true,
        .scans_tables = config->mode <= START_SNAPSHOT};
    return source_plan(arena, scan, settings, &request, node, error);
}

struct inference {
    struct capture capture;
    struct arena *arena;
    struct inferred *inferred;
};

/* Tables that a pattern joins may have the same keys, so then the job's has none. */
static bool attempt_infer(void *context, struct error *error)
{
    struct inference *self = context;
    struct listed_table *listed;
    uint32_t count;
    if (!tables_list(&self->capture, false, &listed, &count, error) ||
        !jdbc_infer(&self->capture.control, self->arena, listed->quoted, self->inferred, error))
        return false;
    for (uint32_t i = 1; i < count; i++) {
        if (strcmp(listed[i].schema, listed->schema) != 0 ||
            strcmp(listed[i].name, listed->name) != 0)
            self->inferred->key.count = 0;
    }
    return true;
}

static bool infer_columns(struct arena *arena, const struct table_definition *table,
                          const struct connector_settings *settings, struct inferred *inferred,
                          struct error *error)
{
    const struct capture_config *config = configure(arena, table, settings, error);
    const struct jdbc_server *server = config ? capture_server(arena, config, error) : NULL;
    if (!server)
        return false;
    struct inference self = {
        {NULL, config, config->log, .server = server, .control = {server}}, arena, inferred};
    bool ok = jdbc_session_transact(&self.capture.control, 0, attempt_infer, &self, error);
    jdbc_session_close(&self.capture.control);
    arena_free(&self.capture.scratch);
    return ok;
}

#define CAPTURE_CONNECTOR(name_, help_, options_)                                                  \
    {                                                                                              \
        .name = (name_), .help = (help_), .options = (options_), .late_keys = "username",          \
        .describe_source = describe_source, .plan_source = plan_source,                            \
        .infer_columns = infer_columns                                                             \
    }

const struct connector POSTGRES_CDC_CONNECTOR = CAPTURE_CONNECTOR(
    "postgres-cdc", "PostgreSQL's tables: a snapshot, and then each change", POSTGRES_CDC_OPTIONS);
const struct connector MYSQL_CDC_CONNECTOR = CAPTURE_CONNECTOR(
    "mysql-cdc", "Tables of MySQL or MariaDB: a snapshot, and then each change", MYSQL_CDC_OPTIONS);
