#include "controlplane/config/option_tables.h"

#include "operators/connectors/common/table.h"
#include "operators/connectors/jdbc/catalog.h"
#include "operators/connectors/jdbc/mysql/mysql.h"
#include "operators/connectors/jdbc/postgres/postgres.h"
#include "operators/connectors/kafka/properties.h"
#include "operators/connectors/lookup/client.h"

const struct option_table *option_tables(struct arena *arena)
{
    struct option_table *tables = NULL;
    uint32_t count = 0;
    *ARENA_APPEND(arena, tables, count) = (struct option_table){"Any table", TABLE_OPTIONS};
    for (const struct connector *const *each = CONNECTORS; *each; each++) {
        if ((*each)->options != tables[count - 1].specs)
            *ARENA_APPEND(arena, tables, count) =
                (struct option_table){arena_printf(arena, "`%s`", (*each)->name), (*each)->options};
    }
    for (const struct format *const *each = FORMATS; *each; each++)
        *ARENA_APPEND(arena, tables, count) =
            (struct option_table){arena_printf(arena, "`%s`", (*each)->name), (*each)->options};
    const struct option_table others[] = {
        {"Kafka's `properties.*`", KAFKA_JAVA_PROPERTIES},
        {"A PostgreSQL URL", POSTGRES_URL_PARAMETERS},
        {"A MySQL URL", MYSQL_URL_PARAMETERS},
        {"A `jdbc` catalog", JDBC_CATALOG_OPTIONS},
        {"A table that is looked up", LOOKUP_OPTIONS},
        {"The `LOOKUP` hint", LOOKUP_HINT_OPTIONS},
        {0},
    };
    for (size_t i = 0; i < COUNT_OF(others); i++)
        *ARENA_APPEND(arena, tables, count) = others[i];
    return tables;
}
