/* Takes rows apart into the entries of each leaf. */
#include "operators/expression/nested.h"
#include "operators/formats/parquet/write.h"

struct levels {
    uint32_t defined, repeated;
    uint32_t list_count; /* around the value */
};

static ALWAYS_INLINE void add_levels(const struct written_leaf *leaf, struct levels levels,
                                     struct bytes *out)
{
    number_append(out, levels.defined | levels.repeated << 8, leaf->node.repeated ? 2 : 1);
}

static ALWAYS_INLINE bool add_value(const struct written_leaf *leaf, struct value value,
                                    struct bytes *out)
{
    enum physical physical = leaf->node.physical;
    if (physical == PHYSICAL_BYTES) {
        number_append(out, value.bytes.size, sizeof(uint32_t));
        bytes_append(out, value.bytes.data, value.bytes.size);
    } else if (physical == PHYSICAL_FLOAT) {
        float_append(out, value.f64);
    } else if (physical == PHYSICAL_FIXED) {
        big_endian_append(out, value.i128, leaf->node.width_bytes);
    } else if (physical == PHYSICAL_INT96) {
        struct moment moment = convert_back_moment(&leaf->conversion, value);
        int64_t nanos =
            floor_mod(moment.seconds, SECONDS_PER_DAY) * NANOS_PER_SECOND + moment.nanos;
        number_append(out, (uint64_t)nanos, sizeof nanos);
        number_append(out,
                      (uint64_t)(floor_div(moment.seconds, SECONDS_PER_DAY) + JULIAN_DAY_OF_1970),
                      sizeof(uint32_t));
    } else {
        if (leaf->node.written.kind >= WRITTEN_LOCAL && !convert_back(&leaf->conversion, &value))
            return false;
        number_append(out, (uint64_t)value.i64, leaf->node.width_bytes);
    }
    return true;
}

static bool shred_within(const struct written_leaf *leaf, const struct shred_level *level,
                         struct slice fields, struct levels levels, struct bytes *out,
                         struct error *error);

static ALWAYS_INLINE bool shred(const struct written_leaf *leaf, const struct shred_level *level,
                                struct value value, struct levels levels, struct bytes *out,
                                struct error *error)
{
    if (value.null) {
        add_levels(leaf, levels, out);
        return level->is_optional ||
               error_set(error,
                         "a row has a NULL key in column '%s', which Parquet cannot hold; filter "
                         "such rows out, or mend them in the query",
                         leaf->levels->value->name);
    }
    levels.defined += level->is_optional;
    if (type_is_nested(level->value->type))
        return shred_within(leaf, level, value.bytes, levels, out, error);
    add_levels(leaf, levels, out);
    return add_value(leaf, value, out) ||
           error_set(error,
                     "a time in column '%s' lies outside the years 1678 to 2261, which is all that "
                     "Parquet's nanoseconds hold; declare a TIMESTAMP(6)",
                     level->value->name);
}

static bool shred_within(const struct written_leaf *leaf, const struct shred_level *level,
                         struct slice fields, struct levels levels, struct bytes *out,
                         struct error *error)
{
    const struct type *type = level->value->type;
    if (type->kind != TYPE_ROW) {
        if (!fields.size)
            add_levels(leaf, levels, out);
        levels.defined++;
        levels.list_count++;
    }
    struct nested_reader reader = nested_open(type, fields);
    struct value value;
    for (uint32_t field = 0; nested_next(&reader, &value); field = reader.field) {
        if (field != level[1].field)
            continue;
        if (!shred(leaf, level + 1, value, levels, out, error))
            return false;
        if (type->kind == TYPE_ROW)
            break;
        levels.repeated = levels.list_count;
    }
    return true;
}

/* A column of numbers that are stored as they are. Returns the first row that is left to do. */
static uint32_t shred_words(const struct written_leaf *leaf, const struct column *column,
                            uint32_t first, uint32_t end, struct bytes *out)
{
    if (column->layout != LAYOUT_WORD || leaf->node.physical == PHYSICAL_FLOAT ||
        leaf->node.written.kind >= WRITTEN_LOCAL || !leaf->levels->is_optional)
        return first;
    const int64_t *words = column->i64;
    const uint8_t *nulls = column->nulls;
    size_t width = leaf->node.width_bytes;
    char *at = bytes_reserve(out, (end - first) * (1 + sizeof *words));
    for (uint32_t row = first; row < end; row++) {
        bool has_value = !nulls[row];
        *at = (char)has_value;
        memcpy(at + 1, &words[row], sizeof *words);
        at += 1 + has_value * width;
    }
    out->size = (size_t)(at - out->data);
    return end;
}

bool parquet_shred(const void *context, const struct batch *batch, uint32_t first, uint32_t end,
                   struct bytes *out, struct error *error)
{
    const struct parquet_write_plan *plan = context;
    number_append(out, end - first, sizeof(uint64_t));
    for (const struct written_leaf *leaf = plan->leaves; leaf < plan->leaves + plan->leaf_count;
         leaf++) {
        const struct column *column = &batch->columns[leaf->levels->field];
        number_append(out, 0, sizeof(uint64_t));
        size_t start = out->size;
        for (uint32_t row = shred_words(leaf, column, first, end, out); row < end; row++) {
            if (!shred(leaf, leaf->levels, column_get(column, row), (struct levels){0}, out, error))
                return false;
        }
        memcpy(out->data + start - sizeof(uint64_t), &(uint64_t){out->size - start},
               sizeof(uint64_t));
    }
    return true;
}
