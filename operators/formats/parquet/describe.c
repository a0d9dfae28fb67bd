/* The schema that a table's files get. */
#include "operators/expression/number.h"
#include "operators/formats/parquet/write.h"

/* A list takes two elements. */
#define MOST_LEVELS (SCHEMA_DEEPEST / 2)

struct describing {
    struct arena *arena;
    struct parquet_write_plan *plan;
    struct bytes elements, names;
    struct shred_level levels[MOST_LEVELS];
};

/* Adds the element's name to the path too. */
static void add_name(struct describing *self, struct thrift_writer *element, const char *name,
                     struct written_leaf *place)
{
    thrift_add_bytes(element, ELEMENT_NAME, slice_of(name));
    self->plan->element_count++;
    self->names.size = place->names.size;
    varint_append(&self->names, strlen(name));
    bytes_append_text(&self->names, name);
    place->names.size = self->names.size;
    place->name_count++;
}

static void add_group(struct describing *self, const char *name, enum repetition repetition,
                      uint32_t count, enum type_kind kind, struct written_leaf *place)
{
    struct thrift_writer element = {&self->elements};
    thrift_add_i32(&element, ELEMENT_REPETITION, repetition);
    add_name(self, &element, name, place);
    thrift_add_i32(&element, ELEMENT_CHILDREN, count);
    if (kind != TYPE_ROW) {
        thrift_add_i32(&element, ELEMENT_CONVERTED,
                       kind == TYPE_MAP ? CONVERTED_MAP : CONVERTED_LIST);
        struct thrift_writer logical = thrift_add_struct(&element, ELEMENT_LOGICAL);
        thrift_add_mark(&logical, kind == TYPE_MAP ? LOGICAL_MAP : LOGICAL_LIST);
        thrift_end(&logical);
    }
    thrift_end(&element);
}

static void choose_storage(const struct parquet_write_plan *plan, struct parquet_node *leaf)
{
    struct written *written = &leaf->written;
    bool is_long = written->precision > 32;
    leaf->physical = is_long ? PHYSICAL_INT64 : PHYSICAL_INT32;
    leaf->width_bytes = is_long ? 8 : 4;
    if (written->kind == WRITTEN_BOOLEAN) {
        leaf->physical = PHYSICAL_BOOLEAN;
        leaf->width_bytes = 1;
    } else if (written->kind == WRITTEN_FLOATING) {
        leaf->physical = is_long ? PHYSICAL_DOUBLE : PHYSICAL_FLOAT;
    } else if (written->kind == WRITTEN_LONG_DECIMAL) {
        leaf->physical = PHYSICAL_FIXED;
        leaf->width_bytes = (uint32_t)big_endian_size(decimal_power_of_ten(written->precision) - 1);
    } else if (written->kind >= WRITTEN_TEXT) {
        leaf->physical = PHYSICAL_BYTES;
        leaf->width_bytes = 0;
    } else if (written->kind >= WRITTEN_LOCAL && plan->uses_int96) {
        leaf->physical = PHYSICAL_INT96;
        leaf->width_bytes = INT96_BYTES;
        written->kind = WRITTEN_INT96;
    } else if (written->kind >= WRITTEN_LOCAL && plan->digits) {
        written->scale = plan->digits;
    }
}

static void annotate_time(struct thrift_writer *element, struct written written)
{
    bool is_time = written.kind == WRITTEN_TIME;
    if (written.scale < 9)
        thrift_add_i32(element, ELEMENT_CONVERTED,
                       (is_time ? CONVERTED_TIME_MILLIS : CONVERTED_TIMESTAMP_MILLIS) +
                           (written.scale == 6));
    struct thrift_writer logical = thrift_add_struct(element, ELEMENT_LOGICAL);
    struct thrift_writer own =
        thrift_add_struct(&logical, is_time ? LOGICAL_TIME : LOGICAL_TIMESTAMP);
    thrift_add(&own, 1, written.kind == WRITTEN_INSTANT ? THRIFT_TRUE : THRIFT_FALSE);
    struct thrift_writer unit = thrift_add_struct(&own, 2);
    thrift_add_mark(&unit, written.scale / 3);
    thrift_end(&unit);
    thrift_end(&own);
    thrift_end(&logical);
}

/* Where the older annotation says it all, readers need no other. */
static void annotate(struct thrift_writer *element, struct written written)
{
    if (written.kind >= WRITTEN_TIME && written.kind <= WRITTEN_INSTANT) {
        annotate_time(element, written);
    } else if (written.kind == WRITTEN_TEXT || written.kind == WRITTEN_DATE) {
        thrift_add_i32(element, ELEMENT_CONVERTED,
                       written.kind == WRITTEN_TEXT ? CONVERTED_STRING : CONVERTED_DATE);
    } else if (written.kind == WRITTEN_INTEGER && written.precision < 32) {
        thrift_add_i32(element, ELEMENT_CONVERTED, CONVERTED_INT8 + (written.precision == 16));
    } else if (written.kind == WRITTEN_LONG_DECIMAL) {
        thrift_add_i32(element, ELEMENT_CONVERTED, CONVERTED_DECIMAL);
        thrift_add_i32(element, ELEMENT_SCALE, written.scale);
        thrift_add_i32(element, ELEMENT_PRECISION, written.precision);
    }
}

static bool add_leaf(struct describing *self, const char *name, struct shred_level level,
                     struct written_leaf leaf, struct error *error)
{
    const struct type *type = level.value->type;
    if (!written_of_type(type, &leaf.node.written))
        return error_set(error,
                         "column '%s' is %s, which Parquet cannot hold; cast it to another type",
                         level.value->name, type_name(self->arena, type));
    choose_storage(self->plan, &leaf.node);
    conversion_plan_back(&leaf.conversion, leaf.node.written, type, self->plan->zone);
    struct thrift_writer element = {&self->elements};
    thrift_add_i32(&element, ELEMENT_PHYSICAL, leaf.node.physical);
    if (leaf.node.physical == PHYSICAL_FIXED)
        thrift_add_i32(&element, ELEMENT_WIDTH, leaf.node.width_bytes);
    thrift_add_i32(&element, ELEMENT_REPETITION, level.is_optional);
    add_name(self, &element, name, &leaf);
    annotate(&element, leaf.node.written);
    thrift_end(&element);
    leaf.names = arena_copy_slice(self->arena, bytes_slice(&self->names));
    leaf.levels = arena_copy(self->arena, self->levels, leaf.level_count * sizeof level);
    *ARENA_APPEND(self->arena, self->plan->leaves, self->plan->leaf_count) = leaf;
    return true;
}

/* `place` is as much of a leaf as the values around this one have settled. */
static bool add_value(struct describing *self, const char *name, struct shred_level level,
                      struct written_leaf place, struct error *error)
{
    const struct type *type = level.value->type;
    if (place.level_count == MOST_LEVELS || (type->kind == TYPE_ROW && !type->field_count))
        return error_set(error,
                         "column '%s' is an empty ROW, or is nested over %d deep; leave it out",
                         level.value->name, MOST_LEVELS);
    self->levels[place.level_count++] = level;
    place.node.defined += level.is_optional;
    if (!type_is_nested(type))
        return add_leaf(self, name, level, place, error);
    bool is_row = type->kind == TYPE_ROW, is_map = type->kind == TYPE_MAP;
    add_group(self, name, level.is_optional, is_row ? type->field_count : 1, type->kind, &place);
    if (!is_row) {
        add_group(self, is_map ? "key_value" : "list", REPEATED, type->field_count, TYPE_ROW,
                  &place);
        place.node.defined++;
        place.node.repeated++;
    }
    for (uint32_t i = 0; i < type->field_count; i++) {
        const char *inner = is_row    ? type->fields[i].name
                            : !is_map ? "element"
                            : i       ? "value"
                                      : "key";
        if (!add_value(self, inner, (struct shred_level){&level.value->fields[i], i, !is_map || i},
                       place, error))
            return false;
    }
    return true;
}

bool parquet_describe(struct arena *arena, const struct type *row, struct parquet_write_plan *plan,
                      struct error *error)
{
    struct describing self = {arena, plan};
    const struct selection *root = selection_of_all(arena, row);
    add_group(&self, "schema", REQUIRED, row->field_count, TYPE_ROW, &(struct written_leaf){0});
    bool ok = true;
    for (uint32_t i = 0; ok && i < row->field_count; i++) {
        struct shred_level level = {&root->fields[i], i, !row->fields[i].type->not_null};
        ok = add_value(&self, row->fields[i].name, level, (struct written_leaf){0}, error);
    }
    plan->elements = arena_take(arena, &self.elements);
    bytes_free(&self.names);
    return ok;
}
