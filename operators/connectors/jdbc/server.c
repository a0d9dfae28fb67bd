#include "operators/connectors/jdbc/server.h"

#include "dataplane/clock.h"
#include "operators/connectors/common/secret.h"
#include "operators/connectors/common/table.h"
#include "operators/connectors/jdbc/jdbc.h"
#include "operators/connectors/jdbc/mysql/mysql.h"
#include "operators/connectors/jdbc/postgres/postgres.h"
#include "operators/expression/number.h"
#include "operators/text/ascii.h"

#define CONNECT_TIMEOUT_NS (10 * NS_PER_SECOND)

static const struct jdbc_driver *const DRIVERS[] = {&POSTGRES_DRIVER, &MYSQL_DRIVER,
                                                    &MARIADB_DRIVER};

void jdbc_server_add(struct arena *arena, struct jdbc_server *server, const char *keyword,
                     const char *value)
{
    *ARENA_APPEND(arena, server->parameters, server->parameter_count) =
        (struct jdbc_parameter){keyword, value};
}

const char *jdbc_server_get(const struct jdbc_server *server, const char *keyword)
{
    for (uint32_t i = server->parameter_count; i--;) {
        if (strcmp(server->parameters[i].keyword, keyword) == 0)
            return server->parameters[i].value;
    }
    return NULL;
}

bool jdbc_server_has(const struct jdbc_server *server, const char *word)
{
    for (uint32_t i = 0; i < server->parameter_count; i++) {
        if (strstr(server->parameters[i].keyword, word))
            return true;
    }
    return false;
}

static const char *decode(struct arena *arena, const char *text, struct error *error)
{
    struct slice plain;
    if (percent_parse(arena, slice_of(text), ' ', &plain) && !memchr(plain.data, 0, plain.size))
        return arena_copy_slice(arena, plain).data;
    error_set(error, "'url' has a %% that starts no escape; write it as %%25");
    return NULL;
}

static bool parse_address(struct arena *arena, char *text, struct jdbc_server *server,
                          struct error *error)
{
    char *host = text, *bracket = *text == '[' ? strchr(text, ']') : NULL;
    char *colon = strchr(bracket ? bracket : text, ':');
    int64_t port = server->driver->default_port;
    if (colon)
        *colon = '\0';
    if (bracket && !bracket[1]) {
        host++;
        *bracket = '\0';
    }
    if (!*host || strpbrk(host, "[] ") ||
        (colon && (!integer_parse(slice_of(colon + 1), &port) || port < 1 || port > UINT16_MAX)))
        return error_set(error,
                         "'url' has no valid host and port; write it as "
                         "'%shost:%d/database'",
                         server->driver->scheme, server->driver->default_port);
    *ARENA_APPEND(arena, server->addresses, server->address_count) =
        (struct jdbc_address){host, arena_printf(arena, "%d", (int)port)};
    return true;
}

bool jdbc_server_apply(struct arena *arena, struct jdbc_server *server, const char *name,
                       const char *value, struct error *error)
{
    const struct jdbc_driver *driver = server->driver;
    const struct option_spec *spec = option_find(driver->url_parameters, name);
    if (spec)
        return spec->harmless || driver->apply_parameter(arena, spec->key, value, server, error);
    struct suggestion best = suggestion_for(name);
    for (spec = driver->url_parameters; spec->key; spec++)
        suggestion_offer(&best, spec->key);
    /* What looks like a name may be the rest of a password. */
    if (jdbc_server_has(server, "password"))
        error_set(error, "'url' has an unknown parameter after a password (write & as %%26)");
    else
        error_set(error, "'url' has the unknown parameter '%.*s'", option_shown_size(name), name);
    return error_suggest(error, &best);
}

static bool parse_parameter(struct arena *arena, char *text, struct jdbc_server *server,
                            struct error *error)
{
    const char *name = strsep(&text, "=");
    /* The server and libpq repeat a value that they do not like. */
    if (text && !strstr(name, "password") && strcasestr(text, "password="))
        return error_set(error, "'url' has a password inside another parameter; put & before it");
    const char *value = decode(arena, text ? text : "", error);
    return value && jdbc_server_apply(arena, server, name, value, error);
}

static bool parse_url(struct arena *arena, const char *url, struct jdbc_server *server,
                      struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(DRIVERS); i++) {
        if (text_starts_with(slice_of(url), DRIVERS[i]->scheme))
            server->driver = DRIVERS[i];
    }
    if (!server->driver)
        return error_set(error,
                         "'url' must start with '%s', '%s' or '%s', as the jdbc connector speaks "
                         "to no other database",
                         DRIVERS[0]->scheme, DRIVERS[1]->scheme, DRIVERS[2]->scheme);
    char *query = arena_strdup(arena, url + strlen(server->driver->scheme));
    char *database = strsep(&query, "?");
    if (strchr(database, '@'))
        return error_set(error, "'url' has an @ before its parameters; give the user in the "
                                "options 'username' and 'password'");
    /* Errors name the host and the database, so neither may hold a stray password. */
    if (strchr(database, '='))
        return error_set(
            error,
            "'url' has an = before its parameters; start those with ?, and put & between them");
    for (char *addresses = strsep(&database, "/"); addresses;) {
        if (!parse_address(arena, strsep(&addresses, ","), server, error))
            return false;
    }
    if (database && *database && !(server->database = decode(arena, database, error)))
        return false;
    while (query) {
        char *parameter = strsep(&query, "&");
        if (*parameter && !parse_parameter(arena, parameter, server, error))
            return false;
    }
    return true;
}

bool jdbc_check_table(struct arena *arena, const struct table_definition *table, bool is_sink,
                      struct error *error)
{
    const char *url = options_text(table->options, JDBC_OPTIONS, "url");
    struct jdbc_server server = {secret_has_reference(url) ? DRIVERS[0] : NULL};
    return (server.driver || parse_url(arena, url, &server, error)) &&
           server.driver->values->check_types(arena, table->physical, error) &&
           table_check_metadata(table, NULL, is_sink, error);
}

static bool add_option(struct arena *arena, struct jdbc_server *server, struct options options,
                       const char *key, const char *keyword, struct error *error)
{
    const char *value = options_text(options, JDBC_OPTIONS, key);
    if (value && (value = secret_resolve(arena, key, value, error)))
        jdbc_server_add(arena, server, keyword, value);
    return !error_is_set(error);
}

bool jdbc_server_complete(struct arena *arena, struct jdbc_server *server,
                          const struct table_definition *table, struct error *error)
{
    struct options options = table->options;
    if (!server->connect_timeout_ns)
        server->connect_timeout_ns = CONNECT_TIMEOUT_NS;
    server->password = options_text(options, JDBC_OPTIONS, "password");
    server->label = arena_printf(arena, "table '%s': %s at ", table->name, server->driver->name);
    for (uint32_t i = 0; i < server->address_count; i++)
        server->label = arena_printf(arena, "%s%s%s:%s", server->label, i ? "," : "",
                                     server->addresses[i].host, server->addresses[i].port);
    return add_option(arena, server, options, "username", "user", error) &&
           add_option(arena, server, options, "password", "password", error) &&
           (!table->physical || server->driver->values->check_types(arena, table->physical, error));
}

const struct jdbc_server *
jdbc_server_resolve(struct arena *arena, const struct table_definition *table, struct error *error)
{
    struct options options = table->options;
    struct jdbc_server *server = ARENA_NEW(arena, struct jdbc_server, 1);
    server->address_option = "'url'";
    server->retry_limit_ns = options_integer(options, JDBC_OPTIONS, "connection.max-retry-timeout");
    server->table_name = options_text(options, JDBC_OPTIONS, "table-name");
    const char *url =
        secret_resolve(arena, "url", options_text(options, JDBC_OPTIONS, "url"), error);
    if (url && parse_url(arena, url, server, error) &&
        jdbc_server_complete(arena, server, table, error))
        return server;
    table_blame(table, error);
    return NULL;
}
