/* Finds the source tables that an edit has renamed: one name has gone and another has come, with
 * the same options and a sink in common, and no third could be meant. */
#include "checkpoint/storage/matcher.h"

static bool is_renamed_to(const struct graph *graph, const struct manifest *manifest,
                          const struct manifest_node *saved, const struct node *node)
{
    const struct identity *old = &saved->identity, *now = &node->identity;
    bool fits = !saved->input_count && !node->input_count && old->sources.count == 1 &&
                outlines_agree(&old->outline, &now->outline) &&
                names_shared(old->sinks, now->sinks);
    for (uint32_t n = 0; fits && n < graph->node_count; n++)
        fits = !names_shared(old->sources, graph->nodes[n]->identity.sources);
    for (uint32_t s = 0; fits && s < manifest->node_count; s++)
        fits = !names_shared(now->sources, manifest->nodes[s].identity.sources);
    return fits;
}

static const struct node *find_renamed(const struct graph *graph, const struct manifest *manifest,
                                       const struct manifest_node *saved)
{
    const struct node *found = NULL;
    uint32_t count = 0;
    for (uint32_t n = 0; n < graph->node_count; n++) {
        if (is_renamed_to(graph, manifest, saved, graph->nodes[n])) {
            found = graph->nodes[n];
            count++;
        }
    }
    for (uint32_t s = 0; found && s < manifest->node_count; s++)
        count += is_renamed_to(graph, manifest, &manifest->nodes[s], found);
    return count == 2 ? found : NULL;
}

static void rename_in(struct arena *arena, struct name_list *list, const char *old, const char *now)
{
    const char **names = ARENA_NEW(arena, const char *, list->count);
    for (uint32_t i = 0; i < list->count; i++)
        names[i] = same_text(list->names[i], old) ? now : list->names[i];
    list->names = names;
}

const struct manifest *manifest_rename_sources(struct arena *arena, const struct graph *graph,
                                               const struct manifest *manifest)
{
    struct manifest *copy = NULL;
    for (uint32_t s = 0; s < manifest->node_count; s++) {
        const struct identity *old = &manifest->nodes[s].identity;
        const struct node *node = find_renamed(graph, manifest, &manifest->nodes[s]);
        if (!node)
            continue;
        if (!copy) {
            copy = arena_copy(arena, manifest, sizeof *copy);
            copy->nodes = arena_copy(arena, copy->nodes, copy->node_count * sizeof *copy->nodes);
        }
        copy->nodes[s].identity.meaning = arena_printf(arena, "%s%s", node->identity.meaning,
                                                       or_empty(strrchr(old->meaning, '\n')));
        for (uint32_t i = 0; i < copy->node_count; i++)
            rename_in(arena, &copy->nodes[i].identity.sources, old->sources.names[0],
                      node->identity.sources.names[0]);
    }
    return copy;
}
