/* Builds ROW, ARRAY and MAP values, the inner ones first:
 *
 *     size_t start = nest_begin(nest);
 *     nest_add(nest, type, value) ...
 *     value = nest_end(nest, type, start);
 *
 * A few bytes of input can stand for a large value, so what one record builds is limited. */
#pragma once

#include "operators/expression/nested.h"
#include "operators/text/text.h"

/* A record may build this many times `limits.record-size`, counted at each level. */
#define NEST_GROWTH 8
#define NEST_TOO_LARGE "its nested values take over 8 times 'limits.record-size'"
/* A batch ends early once its records have built this much. */
#define NEST_BATCH_BYTES ((size_t)4 << 20)

/* Zeroed, it is ready for nest_start. Free its stack. */
struct nest {
    struct bytes stack;
    struct arena *scratch;
    size_t spent_bytes, limit_bytes;
};

/* Before each record. */
static inline void nest_start(struct nest *nest, struct arena *scratch, size_t record_limit_bytes)
{
    nest->scratch = scratch;
    nest->stack.size = nest->spent_bytes = 0;
    nest->limit_bytes = NEST_GROWTH * record_limit_bytes;
}

/* From then on, values come out NULL. */
static inline bool nest_is_over(const struct nest *nest)
{
    return nest->spent_bytes > nest->limit_bytes;
}

static inline size_t nest_begin(const struct nest *nest)
{
    return nest->stack.size;
}

static inline void nest_add_to(struct nest *nest, struct bytes *fields, const struct type *type,
                               struct value value)
{
    size_t size_before = fields->size;
    if (!nest_is_over(nest))
        field_append(fields, type_layout(type), value);
    nest->spent_bytes += fields->size - size_before;
}

static inline void nest_add(struct nest *nest, const struct type *type, struct value value)
{
    nest_add_to(nest, &nest->stack, type, value);
}

/* For fields that were gathered elsewhere. Of a MAP's equal keys, the later wins. */
static inline struct value nest_value(struct nest *nest, const struct type *type,
                                      struct slice fields)
{
    if (nest_is_over(nest))
        return VALUE_NULL;
    return (struct value){.bytes = type->kind == TYPE_MAP
                                       ? nested_merge_keys(nest->scratch, type, fields)
                                       : arena_copy_slice(nest->scratch, fields)};
}

static inline struct value nest_end(struct nest *nest, const struct type *type, size_t start)
{
    struct slice fields = text_between(bytes_slice(&nest->stack), start, nest->stack.size);
    nest->stack.size = start;
    return nest_value(nest, type, fields);
}
