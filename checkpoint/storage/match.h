/* Decides what a job, which may have been edited, keeps of a checkpoint. See struct identity. */
#pragma once

#include "checkpoint/storage/folder.h"

#define NO_INPUT UINT32_MAX

/* An operator that has relied on the end of an input says so in a table of this name. The last byte
 * of each key is such an input, and no edit may give it more rows. */
#define ENDED_INPUTS_TABLE "ended inputs"

struct node_match {
    const struct manifest_node *saved; /* NULL if the node is new */
    /* For each of the saved node's inputs: which input gets its rows in flight, or NO_INPUT. */
    uint32_t *inputs;
    /* If the rows in flight have other columns than the input: the place that each had. */
    const uint32_t *columns;
    const struct state_edit *edit; /* or NULL */
    bool has_in_flight;
    bool is_edited; /* a source that goes on, but reads other input than it did, or more */
};

/* Something saved that the job has no place for, or that would be wrong in its place. */
struct refusal {
    const struct manifest_node *saved;
    const char *what; /* "state (12 entries)" */
    const char *why;
    bool is_firm; /* dropping it would give wrong results too */
};

struct match {
    struct node_match *nodes; /* by node */
    struct refusal *refusals;
    uint32_t refusal_count;
};

/* `manifest` may be NULL. It reads the keys of a few small tables from `folder`. */
void match_checkpoint(struct arena *arena, const struct graph *graph, struct folder folder,
                      const struct manifest *manifest, struct match *match);
bool match_allows_start(const struct match *match, bool drops_unclaimed);
/* What to do about its refusals, as a sentence without its full stop. */
const char *match_advice(const struct match *match);

/* The names of the aggregates that an edit adds, and of those that it removes; or NULL. */
const char *match_added_calls(struct arena *arena, const struct node *node,
                              const struct state_edit *edit);
const char *match_removed_calls(struct arena *arena, const struct node *node,
                                const struct state_edit *edit);

/* What a manifest records of a node. */
struct identity identity_to_save(struct arena *arena, const struct node *node);
