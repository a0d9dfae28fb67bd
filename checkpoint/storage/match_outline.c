/* Matches a node's aggregates and input columns one by one. See struct outline. */
#include "checkpoint/storage/matcher.h"

bool outlines_agree(const struct outline *saved, const struct outline *now)
{
    return *or_empty(now->meaning) && same_text(saved->meaning, now->meaning);
}

static uint32_t count_named(struct part_list parts, uint32_t end, const char *name)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < end; i++)
        count += same_text(parts.items[i].name, name);
    return count;
}

/* Fills in the place that each part had. Only their order tells parts of one name apart. */
static const char *place_parts(struct arena *arena, struct part_list saved, struct part_list now,
                               uint32_t *places)
{
    for (uint32_t i = 0; i < now.count; i++) {
        const struct outline_part *part = &now.items[i];
        uint32_t namesakes = count_named(saved, saved.count, part->name);
        places[i] = NO_PART;
        if (!namesakes)
            continue;
        if (namesakes != count_named(now, now.count, part->name))
            return arena_printf(arena,
                                "it has %s more or less often than before, and cannot tell which "
                                "is which",
                                part->name);
        uint32_t place = 0, skipped = count_named(now, i, part->name);
        while (!same_text(saved.items[place].name, part->name) || skipped--)
            place++;
        const struct outline_part *old = &saved.items[place];
        if (!same_text(old->types, part->types))
            return arena_printf(arena, "%s has another type\n      was:%s\n      now:%s",
                                part->name, old->types, part->types);
        if (widths_have_shrunk(old->width_count, old->widths, part->width_count, part->widths))
            return arena_printf(arena, "a type has become narrower, in %s", part->name);
        places[i] = place;
    }
    return NULL;
}

static bool are_in_place(const uint32_t *places, struct part_list saved, struct part_list now)
{
    for (uint32_t i = 0; i < now.count; i++) {
        if (places[i] != i)
            return false;
    }
    return saved.count == now.count;
}

static const char *object_to_calls(struct arena *arena, const struct outline *saved,
                                   const struct outline *now, const uint32_t *places)
{
    const struct outline_part *old = saved->calls.items, *calls = now->calls.items;
    for (uint32_t i = 0; i < now->calls.count; i++) {
        if (places[i] == NO_PART && now->why_none_added)
            return arena_printf(arena,
                                "%s is new, and %s that it has never had; compute it in a "
                                "statement of its own",
                                calls[i].name, now->why_none_added);
        for (uint32_t j = 0; places[i] != NO_PART && j < i; j++) {
            if (places[j] != NO_PART && calls[i].kin && calls[j].kin &&
                (calls[i].kin == calls[j].kin) != (old[places[i]].kin == old[places[j]].kin))
                return arena_printf(arena,
                                    "%s and %s would share their values in another way; write "
                                    "their arguments as they were",
                                    calls[j].name, calls[i].name);
        }
    }
    return NULL;
}

static const char *place_stored_columns(struct arena *arena, const struct outline *now,
                                        struct state_edit *edit)
{
    uint32_t *places = ARENA_NEW(arena, uint32_t, now->columns.count);
    const char *why = place_parts(arena, edit->saved->columns, now->columns, places);
    for (uint32_t i = 0; !why && i < now->columns.count; i++) {
        if (places[i] == NO_PART && !now->columns.items[i].may_be_null)
            why = arena_printf(arena, "the rows that it holds lack the column %s",
                               now->columns.items[i].name);
    }
    if (!why && !are_in_place(places, edit->saved->columns, now->columns))
        edit->columns = places;
    return why;
}

const char *outline_objection(struct arena *arena, const struct outline *saved,
                              const struct outline *now, const struct state_edit **edit)
{
    if (widths_have_shrunk(saved->width_count, saved->widths, now->width_count, now->widths))
        return "a type has become narrower";
    uint32_t *places = ARENA_NEW(arena, uint32_t, now->calls.count);
    struct state_edit found = {saved, places};
    const char *why = place_parts(arena, saved->calls, now->calls, places)
                          ?: object_to_calls(arena, saved, now, places);
    if (!why && now->stores_columns)
        why = place_stored_columns(arena, now, &found);
    if (!why && (found.columns || !are_in_place(places, saved->calls, now->calls)))
        *edit = arena_copy(arena, &found, sizeof found);
    return why;
}

const uint32_t *outline_find_columns(struct arena *arena, const struct outline *saved,
                                     const struct outline *now)
{
    uint32_t *places = ARENA_NEW(arena, uint32_t, now->columns.count + 1);
    bool fits = *or_empty(now->routing) && same_text(saved->routing, now->routing) &&
                !place_parts(arena, saved->columns, now->columns, places);
    for (uint32_t i = 0; fits && i < now->columns.count; i++)
        fits = places[i] != NO_PART;
    return fits ? places : NULL;
}

static const char *list_missing(struct arena *arena, struct part_list parts,
                                struct part_list others)
{
    const char *text = NULL;
    for (uint32_t i = 0; i < parts.count; i++) {
        if (!count_named(others, others.count, parts.items[i].name))
            text = arena_printf(arena, "%s%s%s", or_empty(text), text ? ", " : "",
                                parts.items[i].name);
    }
    return text;
}

const char *match_added_calls(struct arena *arena, const struct node *node,
                              const struct state_edit *edit)
{
    return edit ? list_missing(arena, node->identity.outline.calls, edit->saved->calls) : NULL;
}

const char *match_removed_calls(struct arena *arena, const struct node *node,
                                const struct state_edit *edit)
{
    return edit ? list_missing(arena, edit->saved->calls, node->identity.outline.calls) : NULL;
}

/* A column's name does not say which operator gave it, as when a SUM moves to another OVER. */
static const char *find_impostor(const struct manifest_node *saved, const struct node *other,
                                 const struct state_edit *edit)
{
    struct part_list calls = other->identity.outline.calls;
    for (uint32_t c = 0; edit && c < calls.count; c++) {
        for (uint32_t i = 0; edit->calls[c] == NO_PART && i < saved->input_count; i++) {
            if (strstr(or_empty(saved->inputs[i].signature), calls.items[c].name))
                return calls.items[c].name;
        }
    }
    return NULL;
}

bool matcher_follows_edit(const struct matcher *matcher, const struct node *node)
{
    const bool *is_upstream = matcher_find_upstream(matcher, node);
    for (uint32_t n = 0; n < node->index; n++) {
        if (is_upstream[n] && matcher->match->nodes[n].edit)
            return true;
    }
    return false;
}

const char *matcher_doubt_outline(const struct matcher *matcher, const struct node *node)
{
    const struct manifest_node *saved = matcher->match->nodes[node->index].saved;
    const bool *is_upstream = matcher_find_upstream(matcher, node);
    bool follows_calls = false;
    for (uint32_t n = 0; n < node->index; n++) {
        const struct node *other = matcher->graph->nodes[n];
        if (!is_upstream[n] || !other->input_count || !other->identity.outline.meaning)
            continue;
        follows_calls |= other->identity.outline.calls.count > 0;
        if (is_free(matcher, other))
            return matcher_explain_upstream(matcher, saved, node);
        const char *name = find_impostor(saved, other, matcher->match->nodes[n].edit);
        if (name)
            return arena_printf(matcher->arena, "its %s would come from %s, where that is new",
                                name, other->name);
    }
    for (uint32_t s = 0; follows_calls && s < matcher->manifest->node_count; s++) {
        const struct manifest_node *lost = &matcher->manifest->nodes[s];
        if (!matcher->heirs[s] && lost->identity.outline.calls.count &&
            saved_may_have_fed(lost, saved))
            return arena_printf(matcher->arena, "it was built from the rows of %s, which has gone",
                                lost->name);
    }
    return NULL;
}
