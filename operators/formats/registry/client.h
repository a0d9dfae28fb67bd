/* Requests to a schema registry that speaks Confluent's API. Every call waits, and one thread uses
 * a client. An error is transient if the registry may only be away. */
#pragma once

#include "operators/connectors/common/web_client.h"
#include "operators/formats/codec/decoding.h"

#define REGISTRY_SERVER "the schema registry"

#define REGISTRY_OPTIONS(needs_url)                                                                \
    {"url",                                                                                        \
     OPTION_SECRET,                                                                                \
     NULL,                                                                                         \
     "The registry's URL, or several with `,` between them",                                       \
     .older_key = "schema-registry.url",                                                           \
     .required = (needs_url)},                                                                     \
        {"subject", OPTION_TEXT, NULL,                                                             \
         "Where a sink's schema goes, and columns come from; unset, `TOPIC-value` or `TOPIC-key`", \
         .older_key = "schema-registry.subject"},                                                  \
        {"basic-auth.credentials-source",                                                          \
         OPTION_CHOICE,                                                                            \
         NULL,                                                                                     \
         "Whether the login is in `basic-auth.user-info` or in the URL",                           \
         .choices = "USER_INFO|URL",                                                               \
         .older_key = "properties.basic.auth.credentials.source"},                                 \
        {"basic-auth.user-info", OPTION_SECRET, NULL, "As `user:password`",                        \
         .older_key = "properties.basic.auth.user.info"},                                          \
        {"bearer-auth.credentials-source",                                                         \
         OPTION_CHOICE,                                                                            \
         NULL,                                                                                     \
         "The token is in `bearer-auth.token`",                                                    \
         .choices = "STATIC_TOKEN",                                                                \
         .older_key = "properties.bearer.auth.credentials.source"},                                \
        {"bearer-auth.token", OPTION_SECRET, NULL, "A token to log in with",                       \
         .older_key = "properties.bearer.auth.token"},                                             \
        WEB_TLS_OPTIONS("properties.schema.registry.")

struct registry {
    const struct format_request *request;
    struct format_settings settings;
    struct web_client web; /* its arena holds every answer */
};

/* It reads secrets and files afresh, and makes no request. Once `*is_cancelled`, which may be NULL,
 * is set, a call fails soon. */
struct registry *registry_open(const struct format_request *request,
                               struct format_settings settings, const _Atomic bool *is_cancelled,
                               struct error *error);
/* Takes NULL too. */
void registry_close(struct registry *registry);

/* Posts `body`, or if that is NULL, gets. The path starts with a slash. */
const json_t *registry_call(struct registry *registry, const char *path, const json_t *body,
                            struct error *error);
