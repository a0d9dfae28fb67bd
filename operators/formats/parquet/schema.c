#include "operators/formats/parquet/schema.h"

#define MOST_ELEMENTS 100000

/* As the footer has it. */
struct element {
    struct parquet_node node;
    bool is_repeated;
    enum node_kind annotation;
    struct element *children;
};

struct parsing {
    struct arena *arena;
    struct wire in;
    size_t left_count;
    uint32_t chunk_count;
};

static struct written written_of_decimal(enum physical physical, int64_t precision, int64_t scale)
{
    return (struct written){physical <= PHYSICAL_INT64 ? WRITTEN_DECIMAL : WRITTEN_LONG_DECIMAL,
                            (int32_t)MIN(MAX(precision, MAX(scale, 1)), INT16_MAX),
                            (int32_t)MIN((uint64_t)scale, INT16_MAX)};
}

static struct written written_of_logical(const struct thrift *logical, struct written plain,
                                         enum physical physical)
{
    enum logical choice = thrift_choice(logical);
    struct thrift own = thrift_struct(logical, choice), unit = thrift_struct(&own, 2);
    int32_t digits = 3 * MIN(MAX(thrift_choice(&unit), 1), 3);
    switch (choice) {
    case LOGICAL_STRING:
    case LOGICAL_ENUM:
    case LOGICAL_JSON:
        return (struct written){WRITTEN_TEXT};
    case LOGICAL_DECIMAL:
        return written_of_decimal(physical, thrift_number(&own, 2), thrift_number(&own, 1));
    case LOGICAL_DATE:
        return (struct written){WRITTEN_DATE, 32};
    case LOGICAL_TIME:
        return (struct written){WRITTEN_TIME, 64, digits};
    case LOGICAL_TIMESTAMP:
        return (struct written){thrift_number(&own, 1) ? WRITTEN_INSTANT : WRITTEN_LOCAL, 64,
                                digits};
    case LOGICAL_INTEGER:
        return (struct written){thrift_number(&own, 2) ? WRITTEN_INTEGER : WRITTEN_UNSIGNED,
                                (int32_t)MIN((uint64_t)thrift_number(&own, 1), 64)};
    case LOGICAL_UUID:
        return (struct written){WRITTEN_UUID};
    case LOGICAL_HALF:
        return (struct written){WRITTEN_HALF, 16};
    default:
        return plain;
    }
}

static struct written written_of_converted(const struct thrift *element, struct written plain,
                                           enum physical physical)
{
    int64_t choice = thrift_number(element, ELEMENT_CONVERTED);
    if (choice == CONVERTED_STRING || choice == CONVERTED_ENUM || choice == CONVERTED_JSON)
        return (struct written){WRITTEN_TEXT};
    if (choice == CONVERTED_DECIMAL)
        return written_of_decimal(physical, thrift_number(element, ELEMENT_PRECISION),
                                  thrift_number(element, ELEMENT_SCALE));
    if (choice == CONVERTED_DATE)
        return (struct written){WRITTEN_DATE, 32};
    if (choice >= CONVERTED_TIME_MILLIS && choice <= CONVERTED_TIMESTAMP_MICROS)
        return (struct written){choice < CONVERTED_TIMESTAMP_MILLIS ? WRITTEN_TIME
                                                                    : WRITTEN_INSTANT,
                                64, choice % 2 ? 3 : 6};
    if (choice >= CONVERTED_UINT8 && choice < CONVERTED_JSON)
        return (struct written){choice < CONVERTED_INT8 ? WRITTEN_UNSIGNED : WRITTEN_INTEGER,
                                8 << (choice - CONVERTED_UINT8) % 4};
    return plain;
}

/* An annotation that does not go with the stored values is passed over, as the specification says.
 */
static void describe_leaf(struct parsing *self, const struct thrift *element,
                          struct parquet_node *leaf)
{
    static const struct written PLAIN[] = {{WRITTEN_BOOLEAN},      {WRITTEN_INTEGER, 32},
                                           {WRITTEN_INTEGER, 64},  {WRITTEN_INT96, 0, 9},
                                           {WRITTEN_FLOATING, 32}, {WRITTEN_FLOATING, 64},
                                           {WRITTEN_BYTES},        {WRITTEN_BYTES}};
    static const uint8_t WIDTHS[] = {0, 4, 8, INT96_BYTES, 4, 8, 0};
    uint64_t physical = (uint64_t)thrift_number(element, ELEMENT_PHYSICAL);
    int64_t width = thrift_number(element, ELEMENT_WIDTH);
    if (physical > PHYSICAL_FIXED ||
        (physical == PHYSICAL_FIXED && (width < 1 || width > INT32_MAX))) {
        wire_fail(&self->in, "a column has an unknown type");
        return;
    }
    struct thrift logical = thrift_struct(element, ELEMENT_LOGICAL);
    struct written plain = PLAIN[physical];
    struct written meant = thrift_choice(&logical) ? written_of_logical(&logical, plain, physical)
                           : thrift_has(element, ELEMENT_CONVERTED)
                               ? written_of_converted(element, plain, physical)
                               : plain;
    bool fits = written_layout(meant) == written_layout(plain) &&
                (plain.kind == WRITTEN_INTEGER || plain.kind == WRITTEN_BYTES);
    leaf->kind = NODE_LEAF;
    leaf->chunk = self->chunk_count++;
    leaf->physical = physical;
    leaf->width_bytes = physical == PHYSICAL_FIXED ? (uint32_t)width : WIDTHS[physical];
    leaf->written = fits ? meant : plain;
    leaf->is_void = thrift_choice(&logical) == LOGICAL_NULL;
}

static enum node_kind annotation_of(const struct thrift *element)
{
    struct thrift logical = thrift_struct(element, ELEMENT_LOGICAL);
    int64_t converted = thrift_number(element, ELEMENT_CONVERTED);
    if (thrift_has(&logical, LOGICAL_LIST) || converted == CONVERTED_LIST)
        return NODE_LIST;
    bool is_map = thrift_has(&logical, LOGICAL_MAP) || converted == CONVERTED_MAP ||
                  converted == CONVERTED_ENTRIES;
    return is_map ? NODE_MAP : NODE_ROW;
}

/* `parent` is NULL for the root. */
static void read_element(struct parsing *self, const struct element *parent, struct element *own,
                         uint32_t depth)
{
    struct thrift element = thrift_read(&self->in);
    uint64_t count = (uint64_t)thrift_number(&element, ELEMENT_CHILDREN);
    int64_t repetition = thrift_number(&element, ELEMENT_REPETITION);
    struct slice name = utf8_mended(self->arena, thrift_bytes(&element, ELEMENT_NAME));
    own->node = (struct parquet_node){NODE_ROW, arena_copy_slice(self->arena, name).data};
    own->annotation = NODE_ROW;
    if (parent) {
        own->is_repeated = repetition == REPEATED;
        own->annotation = annotation_of(&element);
        own->node.defined = parent->node.defined + (repetition != REQUIRED);
        own->node.repeated = parent->node.repeated + own->is_repeated;
    }
    if (parent && !count && thrift_has(&element, ELEMENT_PHYSICAL))
        describe_leaf(self, &element, &own->node);
    wire_fail(&self->in, count <= self->left_count ? NULL : "it counts more columns than it has");
    wire_fail(&self->in, depth <= SCHEMA_DEEPEST ? NULL : "it is nested over 100 deep");
    if (self->in.flaw)
        return;
    self->left_count -= count;
    own->node.count = (uint32_t)count;
    own->children = ARENA_NEW(self->arena, struct element, count);
    for (uint32_t i = 0; i < count; i++)
        read_element(self, own, &own->children[i], depth + 1);
}

static struct parquet_node as_value(struct arena *arena, const struct element *element);

static struct parquet_node list_of(struct arena *arena, const char *name,
                                   const struct element *repeated, struct parquet_node item)
{
    return (struct parquet_node){NODE_LIST,
                                 name,
                                 repeated->node.defined - 1,
                                 repeated->node.repeated,
                                 1,
                                 arena_copy(arena, &item, sizeof item)};
}

/* What repeats outside any list's annotation is a list by itself. */
static struct parquet_node as_field(struct arena *arena, const struct element *element)
{
    struct parquet_node value = as_value(arena, element);
    return element->is_repeated ? list_of(arena, value.name, element, value) : value;
}

static struct parquet_node *as_fields(struct arena *arena, const struct element *group)
{
    struct parquet_node *fields = ARENA_NEW(arena, struct parquet_node, group->node.count);
    for (uint32_t i = 0; i < group->node.count; i++)
        fields[i] = as_field(arena, &group->children[i]);
    return fields;
}

/* Older writers repeat the item itself, without a group around it. */
static bool is_bare_item(struct arena *arena, const struct element *repeated, const char *list_name)
{
    return repeated->node.count != 1 || repeated->children->is_repeated ||
           strcmp(repeated->node.name, "array") == 0 ||
           strcmp(repeated->node.name, arena_printf(arena, "%s_tuple", list_name)) == 0;
}

static struct parquet_node as_value(struct arena *arena, const struct element *element)
{
    struct parquet_node node = element->node;
    const struct element *inner = element->children;
    bool wraps = node.count == 1 && inner->is_repeated;
    if (wraps && element->annotation == NODE_LIST)
        return list_of(
            arena, node.name, inner,
            as_value(arena, is_bare_item(arena, inner, node.name) ? inner : inner->children));
    if (wraps && element->annotation == NODE_MAP && inner->node.count && inner->node.count <= 2)
        return (struct parquet_node){NODE_MAP,          node.name,
                                     node.defined,      inner->node.repeated,
                                     inner->node.count, as_fields(arena, inner)};
    node.children = as_fields(arena, element);
    return node;
}

const struct parquet_node *parquet_schema_read(struct arena *arena, const struct thrift *footer,
                                               uint32_t *chunk_count, struct error *error)
{
    struct parsing self = {arena};
    size_t count = thrift_structs(footer, FOOTER_SCHEMA, &self.in);
    wire_fail(&self.in, count > MOST_ELEMENTS ? "it has over 100,000 fields" : NULL);
    self.left_count = count ? count - 1 : 0;
    struct element root = {0};
    read_element(&self, NULL, &root, 0);
    if (self.in.flaw) {
        error_set(error, "the file's schema cannot be read: %s; write the file again",
                  self.in.flaw);
        return NULL;
    }
    *chunk_count = self.chunk_count;
    struct parquet_node node = as_value(arena, &root);
    return arena_copy(arena, &node, sizeof node);
}

const struct type *parquet_type_of(struct arena *arena, const struct parquet_node *node)
{
    if (node->kind == NODE_LEAF)
        return node->is_void ? type_of(TYPE_VARCHAR) : written_type(arena, node->written);
    struct field *fields = ARENA_NEW(arena, struct field, node->count);
    uint32_t count = 0;
    for (uint32_t i = 0; i < node->count; i++) {
        fields[count] =
            (struct field){node->children[i].name, parquet_type_of(arena, &node->children[i])};
        count += fields[count].type != NULL;
    }
    if (node->kind == NODE_ROW || count < node->count)
        return node->kind == NODE_ROW && count ? type_row(arena, fields, count) : NULL;
    return node->kind == NODE_LIST ? type_array(arena, fields[0].type)
                                   : type_map(arena, fields[0].type,
                                              count > 1 ? fields[1].type : type_of(TYPE_VARCHAR));
}
