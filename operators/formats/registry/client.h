/* Requests to a schema registry that speaks Confluent's API. Every call waits, and one thread uses
 * a client. An error is transient if the registry may only be away. */
#pragma once

#include <jansson.h>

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
        {"ssl.truststore.location", OPTION_TEXT, NULL,                                             \
         "The certificates to trust, in PEM or PKCS#12; unset, the system's",                      \
         .older_key = "properties.schema.registry.ssl.truststore.location"},                       \
        {"ssl.truststore.password", OPTION_SECRET, NULL, "Of that file, if it is PKCS#12",         \
         .older_key = "properties.schema.registry.ssl.truststore.password"},                       \
        {"ssl.keystore.location", OPTION_TEXT, NULL,                                               \
         "The client's certificate and key, in PEM or PKCS#12",                                    \
         .older_key = "properties.schema.registry.ssl.keystore.location"},                         \
    {                                                                                              \
        "ssl.keystore.password", OPTION_SECRET, NULL, "Of that file",                              \
            .older_key = "properties.schema.registry.ssl.keystore.password"                        \
    }

struct registry {
    struct arena arena; /* holds every answer */
    const struct format_request *request;
    struct format_settings settings;
    long status; /* of the last answer, or zero */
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
