/* The jdbc connector's driver for MySQL and MariaDB, on libmariadb.
 *
 *     mysql.c    the driver, and its URL      dialect.c       its SQL
 *     client.c   a connection                 bookkeeping.c   weir's own tables
 *     values.c   values as text
 */
#pragma once

#include "operators/connectors/jdbc/applier.h"
#include "operators/connectors/jdbc/statement.h"

/* Those of the two Java drivers that a URL may have. */
extern const struct option_spec MYSQL_URL_PARAMETERS[];

/* They differ only in their names, and either speaks to either server. */
extern const struct jdbc_driver MYSQL_DRIVER, MARIADB_DRIVER;
extern const struct jdbc_client MYSQL_JDBC_CLIENT;
extern const struct jdbc_dialect MYSQL_DIALECT;
extern const struct jdbc_values MYSQL_VALUES;

/* The values of the server's parameter "tls". */
#define MYSQL_TLS_MODES "DISABLED|PREFERRED|REQUIRED|VERIFY_CA|VERIFY_IDENTITY"
enum my_tls { TLS_DISABLED, TLS_PREFERRED, TLS_REQUIRED, TLS_VERIFY_CA, TLS_VERIFY_IDENTITY };

#define MYSQL_BINARY_TYPES                                                                         \
    "binary|varbinary|tinyblob|blob|mediumblob|longblob|geometry|point|linestring|polygon|"        \
    "multipoint|multilinestring|multipolygon|geometrycollection|geomcollection|vector"

/* As GRANT names it. */
#define MYSQL_CURRENT_USER                                                                         \
    "CONCAT(QUOTE(SUBSTRING_INDEX(CURRENT_USER(), '@', 1)), '@', "                                 \
    "QUOTE(SUBSTRING_INDEX(CURRENT_USER(), '@', -1)))"

/* An upsert adds to this, which overflows, when it meets the row of another key. */
#define MYSQL_CLASH_GUARD "18446744073709551615"

/* The names that start with mysql_ are the library's. */
struct st_mysql *my_handle(const struct jdbc_session *session);
bool my_is_mariadb(const struct jdbc_session *session);
/* 80400 for 8.4. */
unsigned long my_version(const struct jdbc_session *session);
/* Sets the error from the connection's last. Returns false. */
bool my_fail(struct jdbc_session *session, struct error *error);
/* For jdbc_fill. */
void my_append_literal(struct bytes *out, struct slice text, bool is_number);

bool my_ensure_table(const struct jdbc_applier *applier, struct arena *arena, const char *schema,
                     enum jdbc_own_kind kind, struct jdbc_own_table *table, struct error *error);
