/* Requests to a service that has several URLs and answers in JSON. Every call waits, so it is not
 * for workers, and one thread uses a client. An error is transient if the service may only be away.
 */
#pragma once

#include <curl/curl.h>
#include <jansson.h>

#include "operators/options.h"

/* `older` starts the older names of these keys. */
#define WEB_TLS_OPTIONS(older)                                                                     \
    {"ssl.truststore.location", OPTION_TEXT, NULL,                                                 \
     "The certificates to trust, in PEM or PKCS#12; unset, the system's",                          \
     .older_key = older "ssl.truststore.location"},                                                \
        {"ssl.truststore.password", OPTION_SECRET, NULL, "Of that file, if it is PKCS#12",         \
         .older_key = older "ssl.truststore.password"},                                            \
        {"ssl.keystore.location", OPTION_TEXT, NULL,                                               \
         "The client's certificate and key, in PEM or PKCS#12",                                    \
         .older_key = older "ssl.keystore.location"},                                              \
    {                                                                                              \
        "ssl.keystore.password", OPTION_SECRET, NULL, "Of that file",                              \
            .older_key = older "ssl.keystore.password"                                             \
    }

/* Set the members up to `context`, and zero the rest. It must not move once it is open. */
struct web_client {
    struct options options; /* without `prefix`, which is for messages */
    const struct option_spec *specs;
    const char *prefix, *urls_key;
    const char *media_type; /* of what is posted */
    bool (*is_cancelled)(const void *context);
    const void *context;

    struct arena arena;
    const char **urls;
    uint32_t url_count, current;
    CURL *easy;  /* for the owner's own options, such as a login */
    long status; /* of the last answer, or zero */

    CURLM *multi;
    struct curl_slist *headers;
    struct bytes answer;
    char problem[CURL_ERROR_SIZE];
};

/* It reads secrets and files afresh, and makes no request. Close it even if this fails. */
bool web_open(struct web_client *client, struct error *error);
void web_close(struct web_client *client);
/* An option with its references resolved. NULL if it is not set, and after an error. */
const char *web_secret(struct web_client *client, const char *key, struct error *error);

/* Posts `body` to the current URL, or if its data is NULL, gets. The path starts with a slash.
 * Returns whether an answer came, of any status. That lies in `arena`, and is NULL if it is no
 * JSON.
 */
bool web_request(struct web_client *client, const char *path, struct slice body,
                 struct arena *arena, const json_t **answer, struct error *error);
/* The current one, as a message may show it. */
const char *web_shown_url(const struct web_client *client, struct arena *arena);

static inline void web_next_url(struct web_client *client)
{
    client->current = (client->current + 1) % client->url_count;
}

static inline bool web_status_may_pass(long status)
{
    return status == 408 || status == 429 || status >= 500;
}
