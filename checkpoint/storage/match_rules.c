/* What must hold for a job to keep, or to drop, saved state.
 *
 * 1. State that was built from a lost node's rows is not kept beside those of its replacement.
 * 2. State that relies on the end of an input is not kept if the input may give more.
 * 3. Nor is it dropped if the input gives nothing more.
 * 4. An aggregate is not given the retractions of rows from before its time.
 * 5. The retraction of a row that a sink has received still reaches it, as that same row.
 */
#include "checkpoint/storage/matcher.h"

static bool replaces(const struct node *node, const struct manifest_node *lost)
{
    struct name_list sources = lost->identity.sources;
    return is_of_kind(node, lost->identity.meaning) &&
           (sources.count ? names_shared(sources, node->identity.sources)
                          : !node->identity.sources.count);
}

/* Rule 1: a new node upstream, in the place of one whose state is lost. Sources come first. */
static const struct node *find_restarted(const struct matcher *matcher, const struct node *node)
{
    const struct manifest_node *saved = matcher->match->nodes[node->index].saved;
    const bool *is_upstream = matcher_find_upstream(matcher, node);
    const struct node *found = NULL;
    for (uint32_t s = 0; s < matcher->manifest->node_count; s++) {
        const struct manifest_node *lost = &matcher->manifest->nodes[s];
        if (matcher->heirs[s] || !saved_entry_count(lost) || !saved_may_have_fed(lost, saved))
            continue;
        for (uint32_t n = 0; n < node->index; n++) {
            const struct node *other = matcher->graph->nodes[n];
            if (is_upstream[n] && is_free(matcher, other) && replaces(other, lost) &&
                (!found || found->input_count))
                found = other;
        }
    }
    return found;
}

/* Whether a node may give rows even though its predecessor had come to its end. */
static bool may_give_more(const struct matcher *matcher, const struct node *node)
{
    const bool *is_upstream = matcher_find_upstream(matcher, node);
    for (uint32_t n = 0; n <= node->index; n++) {
        const struct node *other = matcher->graph->nodes[n];
        if ((is_upstream[n] || other == node) && !other->input_count &&
            (is_free(matcher, other) || matcher->match->nodes[n].is_edited))
            return true;
    }
    return node->is_endless;
}

/* An input whose end the saved node relied on, and that may give more or may not; or NO_INPUT. */
static uint32_t find_ended_input(const struct matcher *matcher, const struct manifest_node *saved,
                                 const struct node *node, bool gives_more)
{
    for (uint32_t t = 0; t < saved->table_count; t++) {
        if (!same_text(saved->tables[t].name, ENDED_INPUTS_TABLE))
            continue;
        struct key_search search = matcher_read_keys(matcher, &saved->tables[t]);
        for (const struct slice *key = search.keys; key != search.keys + search.count; key++) {
            uint32_t input = key->size ? (uint8_t)key->data[key->size - 1] : NO_INPUT;
            if (input < node->input_count &&
                may_give_more(matcher, node->inputs[input].from) == gives_more)
                return input;
        }
    }
    return NO_INPUT;
}

void matcher_reopen_event_time(struct matcher *matcher, const struct node *node)
{
    struct node_match *match = &matcher->match->nodes[node->index];
    struct manifest_node *copy = arena_copy(matcher->arena, match->saved, sizeof *copy);
    copy->floors = ARENA_NEW(matcher->arena, struct band, copy->floor_count);
    copy->floor_count = 0;
    for (uint32_t i = 0; i < match->saved->floor_count; i++) {
        if (match->saved->floors[i].watermark_ms != TIME_MAX)
            copy->floors[copy->floor_count++] = match->saved->floors[i];
    }
    if (copy->floor_count < match->saved->floor_count && may_give_more(matcher, node) &&
        !(matcher->manifest->flags & MANIFEST_DRAINING))
        match->saved = copy;
}

static void disinherit(struct matcher *matcher, const struct node *node, const char *why)
{
    struct node_match *match = &matcher->match->nodes[node->index];
    size_t s = (size_t)(match->saved - matcher->manifest->nodes);
    matcher->heirs[s] = NULL;
    matcher->losses[s] = why;
    match->saved = NULL;
    match->edit = NULL;
}

/* The nodes before it have been judged. */
static void judge_state(struct matcher *matcher, const struct node *node)
{
    struct arena *arena = matcher->arena;
    const struct manifest_node *saved = matcher->match->nodes[node->index].saved;
    const struct identity *old = &saved->identity, *now = &node->identity;
    if (!node->input_count) {
        matcher->match->nodes[node->index].is_edited =
            !identity_has_same_meaning(old, now) || identity_other_premises(old, now);
        return;
    }
    const struct node *restarted = find_restarted(matcher, node);
    uint32_t input = find_ended_input(matcher, saved, node, true);
    const char *premises = identity_other_premises(old, now), *own = now->premises, *doubt = NULL;
    if (!identity_has_same_meaning(old, now) || matcher_follows_edit(matcher, node)) {
        own = now->outline.premises;
        premises = same_text(old->outline.premises, own) ? NULL : or_empty(old->outline.premises);
        doubt = matcher_doubt_outline(matcher, node);
    }
    if (restarted && !restarted->input_count)
        matcher_refuse(
            matcher, saved, saved_describe_state(arena, saved),
            arena_printf(arena,
                         "it has taken in the rows of %s, which would start over and give them "
                         "again; to read more, keep that as it was and add a table with UNION "
                         "ALL",
                         restarted->name),
            true);
    else if (input != NO_INPUT)
        matcher_refuse(
            matcher, saved, saved_describe_state(arena, saved),
            arena_printf(arena,
                         "its %s input had ended, so the other's rows were not kept, and the "
                         "rows that it would get now could never meet them",
                         input ? "right" : "left"),
            true);
    else if (restarted)
        disinherit(matcher, node,
                   arena_printf(arena, "it was built from the rows of %s, which starts empty",
                                restarted->name));
    else if (doubt)
        disinherit(matcher, node, doubt);
    else if (premises && saved_entry_count(saved))
        disinherit(matcher, node,
                   matcher_explain_difference(matcher, node, "it would not fit the rows to come",
                                              *premises ? premises : "-",
                                              *or_empty(own) ? own : "-"));
}

bool matcher_refuse_to_forget_input(struct matcher *matcher, const struct manifest_node *lost,
                                    const char *why)
{
    for (uint32_t n = 0; n < matcher->graph->node_count; n++) {
        const struct node *node = matcher->graph->nodes[n];
        if (!is_free(matcher, node) || !replaces(node, lost) ||
            !names_shared(lost->identity.sinks, node->identity.sinks))
            continue;
        uint32_t input = find_ended_input(matcher, lost, node, false);
        if (input == NO_INPUT)
            continue;
        matcher_refuse(
            matcher, lost, saved_describe_state(matcher->arena, lost),
            arena_printf(matcher->arena,
                         "%s\n      Its %s input has ended, so a new one would never get those "
                         "rows; rename that input's table to have it read again",
                         why, input ? "right" : "left"),
            true);
        return true;
    }
    return false;
}

/* Rule 4: a kept node that may retract, through `node`, rows that an aggregate has not had.
 * `aggregate` is what was saved of that, or NULL if it starts empty. */
static const struct manifest_node *find_retractor(const struct matcher *matcher,
                                                  const struct node *node,
                                                  const struct manifest_node *aggregate)
{
    for (const struct node_input *in = node->inputs; in < node->inputs + node->input_count; in++) {
        if (in->port != PORT_MAIN || !in->from->retracts)
            continue;
        const struct manifest_node *saved = matcher->match->nodes[in->from->index].saved;
        if (saved && saved_entry_count(saved) &&
            (!aggregate || names_shared(saved->identity.sources, aggregate->identity.sources) <
                               saved->identity.sources.count))
            return saved;
        saved =
            in->from->strays == STRAYS_PASS ? find_retractor(matcher, in->from, aggregate) : NULL;
        if (saved)
            return saved;
    }
    return NULL;
}

static void judge_retractions(struct matcher *matcher, const struct node *node)
{
    const struct manifest_node *saved =
        find_retractor(matcher, node, matcher->match->nodes[node->index].saved);
    if (saved)
        matcher_refuse(
            matcher, saved, saved_describe_state(matcher->arena, saved),
            arena_printf(matcher->arena,
                         "it would update or delete rows that %s has never had, and so make its "
                         "results wrong; give that query a copy of the source table under "
                         "another name, which is read from its start",
                         node->name),
            true);
}

/* Rule 5: a table that has gained a key would forget the deletes of its earlier rows. */
static void judge_new_key(struct matcher *matcher, const struct node *node)
{
    const struct manifest_node *saved = find_retractor(matcher, node, NULL);
    if (saved && names_shared(saved->identity.sinks, node->identity.sinks))
        matcher_refuse(
            matcher, saved, saved_describe_state(matcher->arena, saved),
            arena_printf(matcher->arena,
                         "%s would not know the rows that were read so far, and so would lose "
                         "their updates and deletes; a table with a new PRIMARY KEY, or with "
                         "other columns beside one, must be read from its start",
                         node->name),
            true);
}

/* Whether each {part} of a sink's premises is among the others. */
static bool are_among(const char *parts, const char *others)
{
    for (size_t size; *parts; parts += size) {
        const char *next = strstr(parts, "}{");
        size = next ? (size_t)(next + 1 - parts) : strlen(parts);
        if (!memmem(others, strlen(others), parts, size))
            return false;
    }
    return true;
}

static bool has_kept_retractor(const struct matcher *matcher, const struct node *node)
{
    const bool *is_upstream = matcher_find_upstream(matcher, node);
    for (uint32_t n = 0; n < node->index; n++) {
        const struct manifest_node *saved = matcher->match->nodes[n].saved;
        if (is_upstream[n] && matcher->graph->nodes[n]->retracts && saved &&
            saved_entry_count(saved))
            return true;
    }
    return false;
}

/* Rule 5. It is not firm, since a job that is stuck on a row may need the edit. */
static void judge_sink(struct matcher *matcher, const struct node *node)
{
    const struct manifest_node *saved = matcher->match->nodes[node->index].saved;
    const char *was = identity_other_premises(&saved->identity, &node->identity);
    const char *now = or_empty(node->identity.premises);
    bool is_alike = !was || are_among(was, now) || are_among(now, was);
    if ((is_alike && !matcher_follows_edit(matcher, node)) || !has_kept_retractor(matcher, node))
        return;
    const char *old_columns = or_empty(saved->identity.outline.premises);
    const char *columns = or_empty(node->identity.outline.premises);
    bool columns_fit = *columns ? are_among(columns, old_columns) : is_alike;
    if (columns_fit && (!*columns || !matcher_doubt_outline(matcher, node)))
        return;
    if (!was) {
        was = old_columns;
        now = columns;
    }
    const char *why = "updates and deletes would be filtered or computed in another way, and so "
                      "miss the rows that it has received, which would stay";
    matcher_refuse(matcher, saved, "means to retract the earlier rows",
                   differs_only_upstream(was, now)
                       ? arena_printf(matcher->arena, "%s; %s", why,
                                      matcher_explain_upstream(matcher, saved, node))
                       : matcher_explain_difference(matcher, node, why, was, now),
                   false);
}

void matcher_judge(struct matcher *matcher, const struct node *node)
{
    const struct manifest_node *saved = matcher->match->nodes[node->index].saved;
    if (saved && saved->table_count)
        judge_state(matcher, node);
    else if (saved && node->class->is_sink)
        judge_sink(matcher, node);
    if (node->strays == STRAYS_CORRUPT)
        judge_retractions(matcher, node);
    else if (is_free(matcher, node) && is_of_kind(node, "Normalize"))
        judge_new_key(matcher, node);
}
