/* What the parts of match_checkpoint share. */
#pragma once

#include "checkpoint/storage/match.h"
#include "checkpoint/task/operator.h"

struct matcher {
    struct arena *arena;
    const struct graph *graph;
    struct folder folder;
    const struct manifest *manifest;
    struct match *match;
    const struct node **heirs; /* by saved node */
    const char **losses;       /* likewise: why it lost its heir, or NULL */
};

struct key_search {
    struct arena *arena;
    uint32_t stream, count;
    struct slice *keys;
};

static inline const char *or_empty(const char *text)
{
    return text ? text : "";
}

static inline bool same_text(const char *a, const char *b)
{
    return strcmp(or_empty(a), or_empty(b)) == 0;
}

static inline bool is_free(const struct matcher *matcher, const struct node *node)
{
    return !matcher->match->nodes[node->index].saved;
}

uint32_t names_shared(struct name_list a, struct name_list b);
bool identity_has_same_meaning(const struct identity *saved, const struct identity *now);
/* Of two with the same meaning: the saved premises if they differ, or else NULL. */
const char *identity_other_premises(const struct identity *saved, const struct identity *now);
bool widths_have_shrunk(uint32_t old_count, const uint32_t *old, uint32_t count,
                        const uint32_t *widths);
bool is_of_kind(const struct node *node, const char *meaning);
uint64_t saved_entry_count(const struct manifest_node *saved);
/* The same place if that still fits. The inputs of a node without state may have moved. */
uint32_t saved_find_input(const struct manifest_node *saved, uint32_t index,
                          const struct node *node);
const char *saved_describe_state(struct arena *arena, const struct manifest_node *saved);
/* For a table of few entries, none of which is ever deleted. It leaves damage to the restore, which
 * reads the same blocks and knows what to advise. */
struct key_search matcher_read_keys(const struct matcher *matcher,
                                    const struct manifest_table *table);
/* Whether the rows of `earlier` can have reached `later`. A manifest has no edges. */
bool saved_may_have_fed(const struct manifest_node *earlier, const struct manifest_node *later);
/* The nodes whose rows reach this one, by index. */
const bool *matcher_find_upstream(const struct matcher *matcher, const struct node *node);
void matcher_refuse(struct matcher *matcher, const struct manifest_node *saved, const char *what,
                    const char *why, bool is_firm);

/* match_outline.c */

bool outlines_agree(const struct outline *saved, const struct outline *now);
/* Of two that agree: why the saved state cannot be carried over, or else NULL, with `*edit` set if
 * it has to be rewritten. */
const char *outline_objection(struct arena *arena, const struct outline *saved,
                              const struct outline *now, const struct state_edit **edit);
/* The place that each column of the input had in the rows in flight, or NULL if they do not fit. */
const uint32_t *outline_find_columns(struct arena *arena, const struct outline *saved,
                                     const struct outline *now);
/* Whether the aggregates of a node before it have been edited. Its meaning need not show that. */
bool matcher_follows_edit(const struct matcher *matcher, const struct node *node);
/* Why the state of a node that was paired by its outline does not fit the aggregates before it, or
 * NULL. */
const char *matcher_doubt_outline(const struct matcher *matcher, const struct node *node);

/* match_renames.c */

/* A copy in which the sources that the job has only renamed have their new names, or NULL. */
const struct manifest *manifest_rename_sources(struct arena *arena, const struct graph *graph,
                                               const struct manifest *manifest);

/* match_pairing.c */

void matcher_pair(struct matcher *matcher);
/* Names the node that has most likely taken the saved one's place, and how it differs. */
const char *matcher_explain_loss(const struct matcher *matcher, const struct manifest_node *saved);
/* Says which operator before `node` is not as it was before `saved`. */
const char *matcher_explain_upstream(const struct matcher *matcher,
                                     const struct manifest_node *saved, const struct node *node);
bool differs_only_upstream(const char *was, const char *now);
/* Shows two texts of `node` without their hashes, and names what has changed before it. */
const char *matcher_explain_difference(const struct matcher *matcher, const struct node *node,
                                       const char *why, const char *was, const char *now);

/* match_rules.c */

void matcher_judge(struct matcher *matcher, const struct node *node);
/* Rule 3. Returns whether it has refused. */
bool matcher_refuse_to_forget_input(struct matcher *matcher, const struct manifest_node *lost,
                                    const char *why);
/* The end of its input took its watermark to the end of time, where all new rows would be late. */
void matcher_reopen_event_time(struct matcher *matcher, const struct node *node);
