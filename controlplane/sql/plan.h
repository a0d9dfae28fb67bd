/* From a script to a graph of operators. All of a script's statements form one job. */
#pragma once

#include "checkpoint/task/graph.h"
#include "controlplane/sql/relation.h"

struct plan_endpoint {
    const struct table_definition *table;
    const struct node *node;
    bool is_sink;
    struct table_traits traits;
    const struct type *written; /* a sink's columns */
    const struct zone *zone;    /* likewise */
    bool drops_nulls; /* a sink leaves out the rows that break NOT NULL, and does not fail */
};

/* An operator whose result would be wrong for good if rows were replayed. */
struct plan_hazard {
    const struct node *node;
    const char *effect; /* "counts a replayed row twice" */
};

struct plan {
    struct graph graph;
    bool bounded; /* every source is */
    uint32_t endpoint_count;
    struct plan_endpoint *endpoints;
    uint32_t hazard_count;
    struct plan_hazard *hazards;
    const struct bound_script *bound;
    bool is_rewritten; /* the script as written is planned otherwise */
};

/* Binds and plans. The plan lives in `arena`, and does not depend on the parallelism. */
bool sql_plan(struct arena *arena, const struct script *script, struct settings *settings,
              struct plan *plan, struct error *error);
/* `as_written` leaves out the rewrites that change what operators store: joins keep their order and
 * their ORs, each grouping set has its own input, nothing moves before an UNNEST, and keys
 * go by their bits, even those of floats and of rounded DECIMALs. It is for saved state that fits
 * such a plan. */
bool sql_plan_again(struct arena *arena, const struct bound_script *bound, bool as_written,
                    const struct settings *settings, struct plan *plan, struct error *error);
