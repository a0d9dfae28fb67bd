#include "checkpoint/storage/matcher.h"

#include <inttypes.h>

#include "checkpoint/storage/reader.h"

uint32_t names_shared(struct name_list a, struct name_list b)
{
    uint32_t shared = 0;
    for (uint32_t i = 0; i < a.count; i++) {
        uint32_t j = 0;
        while (j < b.count && !same_text(a.names[i], b.names[j]))
            j++;
        shared += j < b.count;
    }
    return shared;
}

bool identity_has_same_meaning(const struct identity *saved, const struct identity *now)
{
    size_t size = strlen(or_empty(now->meaning));
    return strncmp(saved->meaning, or_empty(now->meaning), size) == 0 &&
           (saved->meaning[size] == '\0' || saved->meaning[size] == '\n');
}

const char *identity_other_premises(const struct identity *saved, const struct identity *now)
{
    const char *rest = saved->meaning + strlen(or_empty(now->meaning));
    return *rest && !same_text(rest + 1, now->premises) ? rest + 1 : NULL;
}

bool widths_have_shrunk(uint32_t old_count, const uint32_t *old, uint32_t count,
                        const uint32_t *widths)
{
    bool is_narrower = old_count != count;
    for (uint32_t i = 0; !is_narrower && i < count; i++)
        is_narrower = widths[i] < old[i];
    return is_narrower;
}

bool saved_may_have_fed(const struct manifest_node *earlier, const struct manifest_node *later)
{
    const struct identity *from = &earlier->identity, *to = &later->identity;
    bool is_sink = !later->table_count && !to->sources.count; /* which lists no sources */
    return earlier < later &&
           (is_sink || names_shared(from->sources, to->sources) == from->sources.count) &&
           names_shared(from->sinks, to->sinks) == to->sinks.count;
}

uint64_t saved_entry_count(const struct manifest_node *saved)
{
    uint64_t entries = 0;
    for (uint32_t i = 0; i < saved->table_count; i++)
        entries += saved->tables[i].entry_count;
    return entries;
}

static bool wants_keys(void *context, const struct block_header *header)
{
    return header->kind == BLOCK_VALUES && header->stream == ((struct key_search *)context)->stream;
}

static bool take_keys(void *context, const struct block_header *header, struct slice payload)
{
    struct key_search *search = context;
    for (struct record record; payload.size;) {
        if (!record_read(&payload, header->kind, &record))
            return false;
        uint32_t i = 0;
        while (i < search->count && !slice_equal(search->keys[i], record.key))
            i++;
        if (i == search->count)
            *ARENA_APPEND(search->arena, search->keys, search->count) =
                arena_copy_slice(search->arena, record.key);
    }
    return true;
}

struct key_search matcher_read_keys(const struct matcher *matcher,
                                    const struct manifest_table *table)
{
    struct key_search search = {matcher->arena, table->stream};
    if (table->entry_count)
        checkpoint_read(matcher->folder, matcher->manifest,
                        &(struct block_visitor){wants_keys, take_keys, &search},
                        &(struct error){0});
    return search;
}

uint32_t saved_find_input(const struct manifest_node *saved, uint32_t index,
                          const struct node *node)
{
    const char *signature = saved->inputs[index].signature;
    if (index < node->input_count && same_text(signature, node->inputs[index].signature))
        return index;
    for (uint32_t i = 0; !saved->table_count && i < node->input_count; i++) {
        if (same_text(signature, node->inputs[i].signature))
            return i;
    }
    return NO_INPUT;
}

/* The first word of a meaning is the kind of operator. */
bool is_of_kind(const struct node *node, const char *meaning)
{
    const char *own = or_empty(node->identity.meaning);
    size_t size = strcspn(own, " \n");
    return size == strcspn(meaning, " \n") && strncmp(own, meaning, size) == 0;
}

const bool *matcher_find_upstream(const struct matcher *matcher, const struct node *node)
{
    bool *is_upstream = ARENA_NEW(matcher->arena, bool, matcher->graph->node_count);
    for (uint32_t n = node->index + 1; n-- > 0;) {
        const struct node *at = matcher->graph->nodes[n];
        for (uint32_t i = 0; (at == node || is_upstream[n]) && i < at->input_count; i++)
            is_upstream[at->inputs[i].from->index] = true;
    }
    return is_upstream;
}

void matcher_refuse(struct matcher *matcher, const struct manifest_node *saved, const char *what,
                    const char *why, bool is_firm)
{
    struct match *match = matcher->match;
    *ARENA_APPEND(matcher->arena, match->refusals, match->refusal_count) =
        (struct refusal){saved, what, why, is_firm};
}

const char *saved_describe_state(struct arena *arena, const struct manifest_node *saved)
{
    uint64_t entries = saved_entry_count(saved);
    return arena_printf(arena, "state (%" PRIu64 " entr%s)", entries, entries == 1 ? "y" : "ies");
}
