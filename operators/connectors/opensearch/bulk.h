/* One attempt to have the server make some changes. */
#pragma once

#include "operators/connectors/common/web_client.h"
#include "operators/connectors/opensearch/opensearch.h"

enum action { ACTION_INDEX, ACTION_DELETE, ACTION_UPDATE, ACTION_ERASE, ACTION_CREATE };

struct document_change {
    enum action action;
    struct slice index, id, document;
    bool is_done, was_sent;
    struct document_change *standby; /* of the same document: see link_changes */
    const char *rejection;           /* if it is done and was not made, the server's reason */
};

struct bulk {
    struct web_client web;
    const char *prefix; /* of paths */
    int64_t version;    /* the last that was sent, or that the server has told of */
    struct bytes body;
    struct arena scratch;
};

/* It makes no request. Close it even if this fails. */
bool bulk_open(struct bulk *bulk, const struct opensearch_sink *spec, const struct stage *stage,
               struct error *error);
/* Whether a server answers, and takes the login. */
bool bulk_greet(void *bulk, struct error *error);
/* Sends those that are not done, and succeeds if all now are. Rejections lie in `arena`. */
bool bulk_send(struct bulk *bulk, struct document_change *changes, size_t count,
               struct arena *arena, struct error *error);
void bulk_close(struct bulk *bulk);
