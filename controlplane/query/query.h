/* One page of the rows that a sink has now, read from the running job's state. Any thread but a
 * worker may ask. The workers only copy rows out, and all else is done by the asker.
 *
 * A request is {"table": NAME, "where": {COLUMN: VALUE}, "limit": ROWS, "cursor": TEXT}.
 */
#pragma once

#include <jansson.h>

#include "checkpoint/task/inquiry.h"
#include "controlplane/query/held_table.h"

#define QUERY_MOST_ROWS 10000

struct condition {
    uint32_t column;
    struct value value;
};

struct query {
    struct arena arena;
    struct held_table table;
    /* The page, once it is done. An error is transient if the same request may work later. */
    const struct batch **batches;
    uint32_t batch_count, row_count;
    const char *cursor; /* of the next page, or NULL after the last */
    struct error error;

    uint32_t condition_count;
    struct condition *conditions;
    uint32_t limit;
    struct desk *desk;
    struct desk_run run;
    uint32_t subtask, end_subtask;
    struct inquiry *inquiry;
    int64_t posted_ns, deadline_ns;
    bool has_woken;
};

/* It keeps nothing of the request. */
struct query *query_start(const struct plan *plan, struct desk *desk, const json_t *request);
/* Returns whether the page is done, or has failed. Call it again after QUERY_POLL_NS if not. */
bool query_step(struct query *query);
#define QUERY_POLL_NS 30000
/* Also gives up one that is not done. Takes NULL too. */
void query_free(struct query *query);

/* render.c. Appends the page's rows as JSON objects, with `separator` between them. */
void query_write_json(struct query *query, char separator, struct bytes *out);
/* The page as part of a table of text: {"heading", "text", "rule", "widths"}. `widths` is NULL, or
 * that of an earlier page. */
json_t *query_grid(struct query *query, const json_t *widths);
