/* ROW, ARRAY and MAP values, as bytes. This encoding is part of the stored format.
 *
 * A value is its fields (dataplane/row.h) one after another: a ROW's in order, an ARRAY's elements,
 * or a MAP's keys and values in turn, with no key twice. An empty ARRAY or MAP has no bytes. Build
 * one with field_append, or with nested_join.
 */
#pragma once

#include "dataplane/row.h"
#include "operators/expression/type.h"

struct nested_reader {
    const struct type *type;
    const char *next, *end;
    uint32_t field; /* which of the type's fields comes next */
};

static inline struct nested_reader nested_open(const struct type *type, struct slice bytes)
{
    return (struct nested_reader){type, bytes.data,
                                  bytes.size ? bytes.data + bytes.size : bytes.data};
}

/* False at the end. */
static inline bool nested_next(struct nested_reader *reader, struct value *value)
{
    if (reader->next == reader->end)
        return false;
    enum layout layout = type_layout(reader->type->fields[reader->field].type);
    reader->next = field_read(reader->next, layout, value);
    if (++reader->field == reader->type->field_count)
        reader->field = 0;
    return true;
}

static inline struct slice nested_join(struct arena *arena, const struct type *type,
                                       const struct value *values, size_t count)
{
    size_t bound = 0;
    for (size_t i = 0; i < count; i++)
        bound += field_bound(type_layout(type->fields[i % type->field_count].type), values[i]);
    char *start = arena_alloc(arena, bound), *out = start;
    for (size_t i = 0; i < count; i++)
        out = field_write(out, type_layout(type->fields[i % type->field_count].type), values[i]);
    return (struct slice){start, (size_t)(out - start)};
}

/* How many fields it has. A MAP has two for each entry. */
static inline size_t nested_count(const struct type *type, struct slice bytes)
{
    struct nested_reader reader = nested_open(type, bytes);
    size_t count = 0;
    for (struct value value; nested_next(&reader, &value);)
        count++;
    return count;
}

struct value_list {
    struct value *values;
    size_t count;
};

/* The reverse of nested_join. */
static inline struct value_list nested_split(struct arena *arena, const struct type *type,
                                             struct slice bytes)
{
    struct value_list list = {.count = nested_count(type, bytes)};
    list.values = arena_alloc(arena, list.count * sizeof *list.values);
    struct nested_reader reader = nested_open(type, bytes);
    for (size_t i = 0; i < list.count; i++)
        nested_next(&reader, &list.values[i]);
    return list;
}

/* The bytes of the values, one after another. Of ARRAYs, that makes an ARRAY. */
static inline struct slice nested_concatenate(struct arena *arena, const struct value *parts,
                                              size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += parts[i].bytes.size;
    char *start = arena_alloc(arena, size), *out = start;
    for (size_t i = 0; i < count; i++) {
        if (parts[i].bytes.size)
            out = mempcpy(out, parts[i].bytes.data, parts[i].bytes.size);
    }
    return (struct slice){start, size};
}

/* Makes a MAP of keys and values in turn, in the arena. Of equal keys, the first one keeps its
 * place and gets the last one's value. */
struct slice nested_merge_keys(struct arena *arena, const struct type *map, struct slice fields);
/* For messages: what a field of the value `name` is called, as in "device.tags[]". */
const char *nested_name(struct arena *arena, const struct type *type, const char *name,
                        uint32_t field);
