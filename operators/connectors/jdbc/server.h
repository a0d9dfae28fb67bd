/* Where a table's server is and how to log in: its JDBC URL and options. */
#pragma once

#include "operators/connectors/jdbc/driver.h"

struct jdbc_address {
    const char *host, *port;
};

struct jdbc_parameter {
    const char *keyword, *value;
};

enum jdbc_target { JDBC_ANY, JDBC_PRIMARY, JDBC_SECONDARY };

struct jdbc_server {
    const struct jdbc_driver *driver;
    const char *label;          /* "table 'orders': PostgreSQL at db:5432" */
    const char *address_option; /* for messages: "'url'" */
    struct jdbc_address *addresses;
    uint32_t address_count;
    struct jdbc_parameter *parameters; /* for the client; the later of two wins */
    uint32_t parameter_count;
    const char *password;    /* the option as it is written, or NULL. Its file may change */
    const char *table_name;  /* as the option has it */
    const char *database;    /* or NULL */
    const char *search_path; /* or NULL */
    enum jdbc_target target;
    int64_t connect_timeout_ns, retry_limit_ns;
};

/* While planning: checks the columns, and as much of the URL as is known without reading secrets.
 */
bool jdbc_check_table(struct arena *arena, const struct table_definition *table, bool is_sink,
                      struct error *error);
/* Reads the secrets. No error shows the URL, since it may hold one. */
const struct jdbc_server *
jdbc_server_resolve(struct arena *arena, const struct table_definition *table, struct error *error);

/* For a server that no URL describes: takes one of the driver's URL parameters. */
bool jdbc_server_apply(struct arena *arena, struct jdbc_server *server, const char *name,
                       const char *value, struct error *error);
/* Then, once it has its addresses: takes the table's 'username' and 'password'. */
bool jdbc_server_complete(struct arena *arena, struct jdbc_server *server,
                          const struct table_definition *table, struct error *error);

void jdbc_server_add(struct arena *arena, struct jdbc_server *server, const char *keyword,
                     const char *value);
/* Or NULL. */
const char *jdbc_server_get(const struct jdbc_server *server, const char *keyword);
/* Whether a parameter's keyword has `word` in it. */
bool jdbc_server_has(const struct jdbc_server *server, const char *word);
