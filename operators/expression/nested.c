#include "operators/expression/nested.h"

#include "dataplane/hash.h"

struct slice nested_merge_keys(struct arena *arena, const struct type *map, struct slice fields)
{
    size_t count = nested_count(map, fields) / 2, size = 4, kept = 0;
    while (size < 2 * count)
        size *= 2;
    struct entry {
        const char *start;
        size_t key_bytes, size_bytes;
    } *entries = arena_alloc(arena, count * sizeof *entries);
    uint32_t *slots = ARENA_NEW(arena, uint32_t, size); /* an entry's index, plus one */
    struct nested_reader reader = nested_open(map, fields);
    while (count--) {
        struct value unused;
        const char *start = reader.next;
        nested_next(&reader, &unused);
        struct slice key = {start, (size_t)(reader.next - start)};
        nested_next(&reader, &unused);
        size_t slot = hash_bytes(key.data, key.size) & (size - 1);
        for (const struct entry *other; slots[slot]; slot = (slot + 1) & (size - 1)) {
            other = &entries[slots[slot] - 1];
            if (slice_equal((struct slice){other->start, other->key_bytes}, key))
                break;
        }
        if (!slots[slot])
            slots[slot] = (uint32_t)++kept;
        entries[slots[slot] - 1] = (struct entry){start, key.size, (size_t)(reader.next - start)};
    }
    char *merged = arena_alloc(arena, fields.size), *out = merged;
    for (size_t i = 0; i < kept; i++)
        out = mempcpy(out, entries[i].start, entries[i].size_bytes);
    return (struct slice){merged, (size_t)(out - merged)};
}

const char *nested_name(struct arena *arena, const struct type *type, const char *name,
                        uint32_t field)
{
    return type->kind != TYPE_ROW ? arena_printf(arena, "%s[]", name)
           : name[0]              ? arena_printf(arena, "%s.%s", name, type->fields[field].name)
                                  : type->fields[field].name;
}
