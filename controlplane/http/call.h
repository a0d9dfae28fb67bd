/* One request and its answer, on the HTTP thread. */
#pragma once

#include <jansson.h>

#include "controlplane/http/exchange.h"
#include "dataplane/bytes.h"

#define CALL_ARGUMENT_LIMIT 3
#define CALL_JSON "application/json; charset=UTF-8"

/* A header that is absent is NULL. */
struct request_headers {
    const char *host, *origin, *fetch_site, *authorization, *content_type;
};

struct call {
    int socket;
    const char *method, *path;
    const char *mode; /* from the query, or NULL */
    struct request_headers headers;
    struct slice body;

    struct exchange *exchange;
    const struct view *view;
    struct slice arguments[CALL_ARGUMENT_LIMIT]; /* the path's variable parts, in order */

    unsigned status;
    const char *content_type;
    const char *allow; /* for status 405 */
    struct bytes *answer;
};

/* The body, which is an object or empty. Answers the call if it is not, and returns NULL. */
json_t *call_read_object(struct call *call);
/* Takes over `value`. */
void call_answer(struct call *call, unsigned status, json_t *value);
/* Answers {"errors": [TEXT]}, and returns NULL, for a route or a check to pass on. */
void *call_refuse(struct call *call, unsigned status, const char *format, ...) PRINTF_LIKE(3, 4);

/* For json_pack's "I". */
#define WHOLE(number) ((json_int_t)(number))
#define WHOLE_MS(duration_ns) ((json_int_t)((duration_ns) / 1000000))
