#include "checkpoint/storage/match.h"

#include <inttypes.h>

#include "checkpoint/storage/matcher.h"

struct identity identity_to_save(struct arena *arena, const struct node *node)
{
    struct identity saved = node->identity;
    saved.meaning =
        arena_printf(arena, "%s\n%s", or_empty(saved.meaning), or_empty(saved.premises));
    return saved;
}

static void refuse_node(struct matcher *matcher, const struct manifest_node *saved, const char *why)
{
    uint64_t rows = manifest_node_in_flight_rows(saved);
    const char *what = NULL;
    if (saved->receipt_count)
        what = "output that may not be committed yet";
    else if (saved->table_count)
        what = saved_describe_state(matcher->arena, saved);
    else if (rows)
        what = arena_printf(matcher->arena, "%" PRIu64 " rows in flight", rows);
    if (what)
        matcher_refuse(matcher, saved, what, why, false);
}

static void match_inputs(struct matcher *matcher, const struct manifest_node *saved,
                         const struct node *node)
{
    struct node_match *match = &matcher->match->nodes[node->index];
    match->inputs = ARENA_NEW(matcher->arena, uint32_t, saved->input_count);
    for (uint32_t i = 0; i < saved->input_count; i++) {
        uint64_t rows = saved->inputs[i].in_flight_rows;
        match->inputs[i] = saved_find_input(saved, i, node);
        if (rows && match->inputs[i] == NO_INPUT) {
            match->columns = outline_find_columns(matcher->arena, &saved->identity.outline,
                                                  &node->identity.outline);
            match->inputs[i] = match->columns ? 0 : NO_INPUT;
        }
        if (rows && match->inputs[i] == NO_INPUT)
            matcher_refuse(
                matcher, saved, arena_printf(matcher->arena, "%" PRIu64 " rows in flight", rows),
                "the columns or the key of its input have changed; run the old job again and "
                "end it with `weir stop`, which first processes them",
                false);
        else if (rows)
            match->has_in_flight = true;
    }
}

static void match_as_named(struct arena *arena, const struct graph *graph, struct folder folder,
                           const struct manifest *manifest, struct match *match)
{
    *match = (struct match){.nodes = ARENA_NEW(arena, struct node_match, graph->node_count)};
    if (!manifest)
        return;
    struct matcher matcher = {
        .arena = arena,
        .graph = graph,
        .folder = folder,
        .manifest = manifest,
        .match = match,
        .heirs = ARENA_NEW(arena, const struct node *, manifest->node_count),
        .losses = ARENA_NEW(arena, const char *, manifest->node_count),
    };
    matcher_pair(&matcher);
    for (uint32_t n = 0; n < graph->node_count; n++)
        matcher_judge(&matcher, graph->nodes[n]);
    for (uint32_t s = 0; s < manifest->node_count; s++) {
        const struct manifest_node *saved = &manifest->nodes[s];
        if (matcher.heirs[s]) {
            match_inputs(&matcher, saved, matcher.heirs[s]);
            matcher_reopen_event_time(&matcher, matcher.heirs[s]);
            continue;
        }
        const char *why =
            matcher.losses[s] ? matcher.losses[s] : matcher_explain_loss(&matcher, saved);
        if (!matcher_refuse_to_forget_input(&matcher, saved, why))
            refuse_node(&matcher, saved, why);
    }
}

static bool is_firm(const struct match *match)
{
    for (uint32_t i = 0; i < match->refusal_count; i++) {
        if (match->refusals[i].is_firm)
            return true;
    }
    return false;
}

/* Where an edit can only be right if a table is read again, a new name asks for that. */
void match_checkpoint(struct arena *arena, const struct graph *graph, struct folder folder,
                      const struct manifest *manifest, struct match *match)
{
    const struct manifest *renamed =
        manifest ? manifest_rename_sources(arena, graph, manifest) : NULL;
    match_as_named(arena, graph, folder, renamed ?: manifest, match);
    if (!renamed || !is_firm(match))
        return;
    struct match read_again;
    match_as_named(arena, graph, folder, manifest, &read_again);
    if (!is_firm(&read_again))
        *match = read_again;
}

bool match_allows_start(const struct match *match, bool drops_unclaimed)
{
    return !match->refusal_count || (drops_unclaimed && !is_firm(match));
}

#define DROP_ADVICE                                                                                \
    "Undo the edit; or empty the sinks and start over with --fresh; or set "                       \
    "execution.state-recovery.ignore-unclaimed-state=true to drop what is listed"

const char *match_advice(const struct match *match)
{
    if (is_firm(match))
        return "Undo the edit; or empty the sinks and start over with --fresh";
    for (uint32_t i = 0; i < match->refusal_count; i++) {
        if (!match->refusals[i].saved->input_count)
            return DROP_ADVICE ". A source that takes the place of a dropped one starts over, so "
                               "the sinks get a second time whatever it reads again";
    }
    return DROP_ADVICE ", so that it starts empty and sees only the rows from here on";
}
