#include "operators/connectors/jdbc/mysql/mysql.h"

#include "dataplane/clock.h"
#include "operators/expression/number.h"
#include "operators/text/text.h"

#define CONNECT_TIMEOUT_LIMIT_MS 86400000

#define LOGIN "For the login"
#define TUNING "Only tunes how the Java driver talks to the server"
#define UNICODE "Text always travels as UTF-8"
#define ZONES "A TIMESTAMP travels in UTC, and is converted by table.local-time-zone"
#define RECONNECTS "weir always connects again, and keepalives end a connection that is dead"

const struct option_spec MYSQL_URL_PARAMETERS[] = {
    {"user", .help = LOGIN},
    {"password", .help = LOGIN},
    {"sslMode", .help = "`DISABLED`, `PREFERRED`, `REQUIRED`, `VERIFY_CA` or `VERIFY_IDENTITY`, or "
                        "MariaDB's names for them; unset, `PREFERRED`"},
    {"serverSslCert", .help = "A PEM file with the authority to trust. The mode is then "
                              "`VERIFY_IDENTITY`, unless it is set"},
    {"useSSL", .help = "The older way to say `REQUIRED`, or `DISABLED`"},
    {"requireSSL", .help = "The older way to say `REQUIRED`"},
    {"verifyServerCertificate", .help = "The older way to say `VERIFY_CA`"},
    {"connectTimeout", .help = "Milliseconds for one attempt on one host; unset, 10,000"},
    {"tinyInt1isBit", .help = "`false` makes a `TINYINT(1)` a number in a table without columns"},
    {"allowMultiQueries", .harmless = TUNING},
    {"allowPublicKeyRetrieval",
     .harmless = "The server's key is fetched if a login without TLS needs it"},
    {"cachePrepStmts", .harmless = TUNING},
    {"defaultFetchSize", .harmless = TUNING},
    {"nullCatalogMeansCurrent", .harmless = TUNING},
    {"prepStmtCache*", .harmless = TUNING},
    {"rewriteBatchedStatements", .harmless = TUNING},
    {"useCursorFetch", .harmless = TUNING},
    {"useServerPrepStmts", .harmless = TUNING},
    {"characterEncoding", .harmless = UNICODE},
    {"characterSetResults", .harmless = UNICODE},
    {"useUnicode", .harmless = UNICODE},
    {"connectionTimeZone", .harmless = ZONES},
    {"serverTimezone", .harmless = ZONES},
    {"useJDBCCompliantTimezoneShift", .harmless = ZONES},
    {"useLegacyDatetimeCode", .harmless = ZONES},
    {"autoReconnect", .harmless = RECONNECTS},
    {"failOverReadOnly", .harmless = RECONNECTS},
    {"maxReconnects", .harmless = RECONNECTS},
    {"socketTimeout", .harmless = RECONNECTS},
    {"tcpKeepAlive", .harmless = RECONNECTS},
    {"zeroDateTimeBehavior", .harmless = "A date of zeros is always NULL"},
    {0},
};

static bool apply_tls_mode(struct arena *arena, const char *value, struct jdbc_server *server,
                           struct error *error)
{
    static const char *const MODES[] = {"DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA",
                                        "VERIFY_IDENTITY"};
    int mode = text_index_in(slice_of(value),
                             MYSQL_TLS_MODES "|disable|prefer|trust|verify-ca|verify-full");
    if (mode < 0)
        return error_set(error, "the parameter 'sslMode' must be one of " MYSQL_TLS_MODES);
    jdbc_server_add(arena, server, "tls", MODES[(size_t)mode % COUNT_OF(MODES)]);
    return true;
}

static bool apply_parameter(struct arena *arena, const char *name, const char *value,
                            struct jdbc_server *server, struct error *error)
{
    int64_t timeout_ms;
    if (strcmp(name, "sslMode") == 0)
        return apply_tls_mode(arena, value, server, error);
    if (text_is_one_of(slice_of(name), "useSSL|requireSSL|verifyServerCertificate|tinyInt1isBit")) {
        int truth = text_index_in(slice_of(value), "false|true");
        if (truth < 0)
            return error_set(error, "the parameter '%s' must be true or false", name);
        value = truth ? "true" : "false";
    }
    if (strcmp(name, "connectTimeout") != 0)
        jdbc_server_add(arena, server, name, value);
    else if (!integer_parse(slice_of(value), &timeout_ms) || timeout_ms < 0 ||
             timeout_ms > CONNECT_TIMEOUT_LIMIT_MS)
        return error_set(error, "the parameter '%s' must be a number of milliseconds", name);
    else
        server->connect_timeout_ns =
            (timeout_ms ? timeout_ms : CONNECT_TIMEOUT_LIMIT_MS) * NS_PER_MS;
    return true;
}

#define DRIVER(name, scheme)                                                                       \
    {                                                                                              \
        name, scheme, 3306, MYSQL_URL_PARAMETERS, apply_parameter, &MYSQL_JDBC_CLIENT,             \
            &MYSQL_DIALECT, &MYSQL_VALUES                                                          \
    }

const struct jdbc_driver MYSQL_DRIVER = DRIVER("MySQL", "jdbc:mysql://");
const struct jdbc_driver MARIADB_DRIVER = DRIVER("MariaDB", "jdbc:mariadb://");
