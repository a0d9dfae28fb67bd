/* Every connector, in the order in which help and messages name them. */
#include "operators/connectors/connector.h"

#define EACH_CONNECTOR(X)                                                                          \
    X(FILESYSTEM_CONNECTOR)                                                                        \
    X(KAFKA_CONNECTOR)                                                                             \
    X(UPSERT_KAFKA_CONNECTOR)                                                                      \
    X(RABBITMQ_CONNECTOR)                                                                          \
    X(JDBC_CONNECTOR)                                                                              \
    X(POSTGRES_CDC_CONNECTOR)                                                                      \
    X(MYSQL_CDC_CONNECTOR)                                                                         \
    X(OPENSEARCH_CONNECTOR)                                                                        \
    X(OPENSEARCH_2_CONNECTOR)                                                                      \
    X(ELASTICSEARCH_7_CONNECTOR)                                                                   \
    X(HTTP_CONNECTOR)                                                                              \
    X(SOCKET_CONNECTOR)                                                                            \
    X(DPDK_CONNECTOR)                                                                              \
    X(STDIN_CONNECTOR)                                                                             \
    X(STDOUT_CONNECTOR)                                                                            \
    X(DATAGEN_CONNECTOR)                                                                           \
    X(FAKER_CONNECTOR)                                                                             \
    X(PRINT_CONNECTOR)                                                                             \
    X(BLACKHOLE_CONNECTOR)

#define DECLARE(name) extern const struct connector name;
#define ADDRESS(name) &(name),

EACH_CONNECTOR(DECLARE)

const struct connector *const CONNECTORS[] = {EACH_CONNECTOR(ADDRESS) NULL};
