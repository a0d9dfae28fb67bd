/* Where the state holds a sink's rows, and how they become the sink's. */
#pragma once

#include "controlplane/sql/plan.h"

struct held_table {
    const struct plan_endpoint *sink;
    const struct node *holder;
    uint32_t calc_count;
    const struct calc_spec **calcs; /* from the sink back to the holder */
    /* For each column of the holder's key: the sink's column that shows it as it is, or NO_COLUMN.
     */
    uint32_t *key;
};

const struct plan_endpoint *held_table_sink(const struct plan *plan, const char *name,
                                            struct error *error);
/* Fails with the reason if no state holds the rows. */
bool held_table_find(struct arena *arena, const struct plan_endpoint *sink,
                     struct held_table *table, struct error *error);
/* Whether the sink shows all of the key. */
bool held_table_has_key(const struct held_table *table);
/* The sink's rows for some of the holder's, or NULL. Bad rows are left out, as the job did. */
const struct batch *held_table_rows(const struct held_table *table, struct arena *arena,
                                    const struct batch *held, struct error *error);
