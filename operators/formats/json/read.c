#include "operators/formats/json/read.h"

#include "operators/expression/nested.h"
#include "operators/expression/number.h"
#include "operators/formats/columns/sightings.h"
#include "operators/text/json.h"

/* A record with more values than this is not worth learning. */
#define MOST_SPANS 2048
#define MOST_SHOWN_KEYS 12

void json_node_init(struct json_node *node, struct arena *arena, const struct type *type,
                    const char *name)
{
    *node = (struct json_node){
        .type = type, .name = name, .quick = quick_type_of(type), .column = NO_FIELD};
    node->children = ARENA_NEW(arena, struct json_node, type->field_count);
    for (uint32_t i = 0; i < type->field_count; i++) {
        const struct field *field = &type->fields[i];
        json_node_init(&node->children[i], arena, field->type, nested_name(arena, type, name, i));
        node->children[i].key = slice_of(field->name);
    }
    if (type->kind == TYPE_ROW)
        node->names = name_index_build(arena, type);
}

static void select_whole(struct json_node *node)
{
    node->role = JSON_WHOLE;
    for (uint32_t i = 0; i < node->type->field_count; i++)
        select_whole(&node->children[i]);
}

struct json_node *json_node_select(struct json_node *node, struct field_path path, uint32_t column)
{
    for (uint32_t i = 0; i < path.depth; i++) {
        node->role = JSON_SPREAD;
        node = &node->children[path.indexes[i]];
    }
    if (path.is_probe)
        node->role = JSON_SPREAD;
    else
        select_whole(node);
    node->column = column;
    return node;
}

void json_node_free(struct json_node *node)
{
    for (uint32_t i = 0; i < node->type->field_count; i++)
        json_node_free(&node->children[i]);
    bytes_free(&node->items);
}

static const char *refuse_shape(struct json_reader *reader, const struct json_node *node,
                                const char *at, uint32_t depth)
{
    const char *end = json_skip(&reader->scanner, at, depth);
    struct bytes *reason = end ? faults_add(&reader->faults, at, false) : NULL;
    enum type_kind kind = node->type->kind;
    if (reason)
        bytes_printf(reason,
                     "'%s' in column '%s' (%s) is not %s; mend the value, or declare the column as "
                     "a STRING",
                     excerpt_of(slice_between(at, end)).text, node->name,
                     type_name(reader->scanner.scratch, node->type),
                     kind == TYPE_ARRAY           ? "an array"
                     : type_is_nested(node->type) ? "an object"
                     : type_is_binary(node->type) ? "a base64 string"
                                                  : "a single value");
    return end;
}

/* As json_read_value, for values that no learnt shape covers. */
static const char *read_often(struct json_reader *reader, struct json_node *node, const char *at,
                              uint32_t depth, struct value *value)
{
    const char *end =
        node->role == JSON_RAW
            ? NULL
            : json_read_quickly(reader, node->quick, at, reader->scanner.end, &value->i128, 0);
    value->null = false;
    return end && end < reader->scanner.end ? end : json_read_value(reader, node, at, depth, value);
}

/* Marks the fields that the rest of an object spells exactly, or but for case. `at` is at a
 * member's value. */
static void look_for_closer_keys(struct json_reader *reader, struct json_node *node, const char *at,
                                 uint32_t depth)
{
    uint64_t lines = reader->scanner.lines;
    uint32_t faults = reader->faults.count;
    bool is_fatal = reader->faults.is_fatal;
    at = json_skip(&reader->scanner, at, depth);
    while (json_next_item(&reader->scanner, &at, false, '}')) {
        struct slice key;
        if (!(at = json_read_key(&reader->scanner, at, &key)))
            break;
        struct name_match match = name_index_find_key(&node->names, key);
        if (match.likeness == LIKE_EXACTLY)
            node->children[match.field].exact_in = node->visit;
        else if (match.likeness == LIKE_BUT_CASE && match.field != NO_FIELD)
            node->children[match.field].cased_in = node->visit;
        at = json_skip(&reader->scanner, at, depth);
    }
    /* The real pass meets the same faults. */
    reader->scanner.lines = lines;
    reader->faults.count = faults;
    reader->faults.is_fatal = is_fatal;
    reader->is_cut_short = false;
}

/* How far one object has been read. */
struct object_walk {
    struct json_node *node, *previous;
    uint32_t depth; /* of its members */
    bool has_looked_ahead, is_regular, names_a_field;
};

/* Whether a key that is not exact is the field's closest. `at` is at the key's value. */
static bool takes_other_spelling(struct json_reader *reader, struct object_walk *walk,
                                 struct json_node *field, enum name_likeness likeness,
                                 struct slice key, const char *at)
{
    uint64_t visit = walk->node->visit;
    if (field->role == JSON_SKIPPED ||
        (lookalikes_count(reader->lookalikes) &&
         lookalikes_have(reader->lookalikes, lookalike_hash(field->name, key))))
        return false;
    if (!walk->has_looked_ahead && field->exact_in != visit) {
        look_for_closer_keys(reader, walk->node, at, walk->depth);
        walk->has_looked_ahead = true;
    }
    if (likeness == LIKE_BUT_CASE)
        field->cased_in = visit;
    if (field->exact_in == visit || (likeness == LIKE_BUT_BLANKS && field->cased_in == visit)) {
        uint64_t hash = lookalike_hash(field->name, key);
        bytes_append(&reader->met, &hash, sizeof hash);
        return false;
    }
    if (field->seen_in == visit && !slice_equal(key, field->seen_key))
        faults_printf(&reader->faults, at, false,
                      "the keys '%s' and '%s' could both be column '%s'; name the column after "
                      "one of them",
                      excerpt_of(field->seen_key).text, excerpt_of(key).text, field->name);
    field->seen_key = key;
    NOTE_ONCE(&reader->rules.notes, NOTE_KEY_SPELLING, "reading the key '%s' as column '%s'",
              excerpt_of(key).text, field->name);
    return true;
}

/* The field that a key names, or NULL. `at` is at the key's value. */
static struct json_node *find_field(struct json_reader *reader, struct object_walk *walk,
                                    struct slice key, const char *at)
{
    struct json_node *node = walk->node;
    struct json_node *field = walk->previous ? walk->previous->follower : node->children;
    struct name_match match = {.likeness = LIKE_EXACTLY};
    if (!node->type->field_count)
        return NULL;
    if (!field || !slice_equal(field->key, key)) {
        match = name_index_find_key(&node->names, key);
        if (match.field == NO_FIELD)
            return NULL;
        field = &node->children[match.field];
    }
    walk->names_a_field = true;
    if (match.likeness != LIKE_EXACTLY)
        return takes_other_spelling(reader, walk, field, match.likeness, key, at) ? field : NULL;
    field->exact_in = node->visit;
    if (walk->previous)
        walk->previous->follower = field;
    return walk->previous = field;
}

static void clear_columns(const struct json_node *node, struct json_row *row)
{
    if (node->column != NO_FIELD)
        row->columns[node->column].nulls[row->row] = 1;
    for (uint32_t i = 0; node->role == JSON_SPREAD && i < node->type->field_count; i++)
        clear_columns(&node->children[i], row);
}

static void check_every_field(struct json_reader *reader, const struct json_node *node,
                              const char *at)
{
    for (uint32_t i = 0; i < node->type->field_count; i++) {
        const struct json_node *field = &node->children[i];
        if (field->role == JSON_SKIPPED || field->seen_in == node->visit)
            continue;
        if (node->is_old_row)
            faults_printf(&reader->faults, at, true,
                          "the old row lacks '%s', so it would match no earlier row; declare a "
                          "PRIMARY KEY and start over with --fresh, or give the source table "
                          "REPLICA IDENTITY FULL (or if "
                          "the events leave out NULLs, set '%sencode.ignore-null-fields')",
                          field->name, reader->rules.prefix);
        else
            faults_printf(&reader->faults, at, true,
                          "the field '%s' is missing; add it, or remove "
                          "'%sfail-on-missing-field' to read it as NULL",
                          field->name, reader->rules.prefix);
    }
}

/* The object at `start` is sound, has keys, and would be a row of NULLs. */
static void refuse_nameless(struct json_reader *reader, const char *start, uint32_t depth)
{
    struct bytes *reason = faults_add(&reader->faults, start, false);
    if (!reason)
        return;
    uint64_t lines = reader->scanner.lines;
    uint32_t count = 0;
    struct slice key;
    bytes_append_text(reason, "no key of the record names a column: it has ");
    const char *at = start;
    JSON_EACH_ITEM(&reader->scanner, at, '}') {
        at = json_skip(&reader->scanner, json_read_key(&reader->scanner, at, &key), depth);
        if (count < MOST_SHOWN_KEYS)
            bytes_printf(reason, "%s'%s'", count ? ", " : "", excerpt_of(key).text);
        count++;
    }
    bytes_printf(reason,
                 "%s; name the columns after the keys, with a ROW or an ARRAY for what is nested",
                 count > MOST_SHOWN_KEYS ? " and more" : "");
    reader->scanner.lines = lines;
}

static const char *read_object(struct json_reader *reader, struct json_node *node, const char *at,
                               uint32_t depth, struct json_row *row);

/* Reads a member of an object that is not read whole. `field` may be NULL. */
static const char *spread_member(struct json_reader *reader, struct json_node *field,
                                 const char *at, uint32_t depth, struct json_row *row)
{
    enum json_role role = field ? field->role : JSON_SKIPPED;
    char first = json_peek(&reader->scanner, at);
    /* A ROW that nobody reads is walked too, since its keys are as regular as any others. */
    if (first == '{' && field && field->type->kind == TYPE_ROW && role != JSON_WHOLE)
        return read_object(reader, field, at, depth, row);
    if (role == JSON_SPREAD)
        return first == 'n' ? json_skip(&reader->scanner, at, depth)
                            : refuse_shape(reader, field, at, depth);
    if (first == 'n' && field && field->type->kind == TYPE_ROW && role == JSON_SKIPPED)
        return json_skip(&reader->scanner, at, depth);
    struct json_span span = {at, NULL, role == JSON_SKIPPED ? NULL : field, depth};
    struct value value = VALUE_NULL;
    span.end = span.node ? (row->is_varied ? read_often : json_read_value)(reader, field, at, depth,
                                                                           &value)
                         : json_skip(&reader->scanner, at, depth);
    if (span.node)
        column_set(&row->columns[field->column], row->row, value);
    if (row->spans.size < MOST_SPANS * sizeof span)
        bytes_append(&row->spans, &span, sizeof span);
    else
        row->is_regular = false;
    return span.end;
}

/* Without a `row`, each field's value is left in its node. Of two equal keys, the later wins. */
static const char *read_object(struct json_reader *reader, struct json_node *node, const char *at,
                               uint32_t depth, struct json_row *row)
{
    if (depth >= reader->scanner.most_depth)
        return json_too_deep(&reader->scanner, at);
    struct object_walk walk = {node, .depth = depth + 1, .is_regular = true};
    struct slice key = {0};
    const char *start = at;
    node->visit++;
    if (node->has_object)
        sighting_note(node->has_object);
    JSON_EACH_ITEM(&reader->scanner, at, '}') {
        if (!(at = json_read_key(&reader->scanner, at, &key)))
            return NULL;
        struct json_node *field = find_field(reader, &walk, key, at);
        if (field && row && field->seen_in == node->visit) {
            clear_columns(field, row);
            walk.is_regular = false;
        }
        if (field) {
            field->seen_in = node->visit;
            if (field->is_seen)
                sighting_note(field->is_seen);
            field->is_seen = NULL;
        }
        at = row     ? spread_member(reader, field, at, walk.depth, row)
             : field ? read_often(reader, field, at, walk.depth, &field->value)
                     : json_skip(&reader->scanner, at, walk.depth);
    }
    if (at && node->has_named_column && key.data && node->type->field_count &&
        !__atomic_load_n(node->has_named_column, __ATOMIC_RELAXED) &&
        may_leave_trace(&reader->rules.notes)) {
        if (walk.names_a_field)
            sighting_note(node->has_named_column);
        else
            refuse_nameless(reader, start, walk.depth);
    }
    if (at && (reader->needs_every_field || node->is_old_row))
        check_every_field(reader, node, at - 1);
    if (row) {
        row->is_regular &= walk.is_regular;
        if (node->column != NO_FIELD)
            row->columns[node->column].nulls[row->row] = 0;
    }
    return at;
}

static const char *read_row(struct json_reader *reader, struct json_node *node, const char *at,
                            uint32_t depth)
{
    at = read_object(reader, node, at, depth, NULL);
    for (uint32_t i = 0; at && i < node->type->field_count; i++) {
        const struct json_node *field = &node->children[i];
        field_append(&node->items, type_layout(field->type),
                     field->seen_in == node->visit ? field->value : VALUE_NULL);
    }
    return at;
}

static const char *read_array(struct json_reader *reader, struct json_node *node, const char *at,
                              uint32_t depth)
{
    struct json_node *element = node->children;
    JSON_EACH_ITEM(&reader->scanner, at, ']') {
        struct value value = VALUE_NULL;
        at = read_often(reader, element, at, depth + 1, &value);
        field_append(&node->items, type_layout(element->type), value);
    }
    return at;
}

static const char *read_map(struct json_reader *reader, struct json_node *node, const char *at,
                            uint32_t depth)
{
    struct json_node *values = &node->children[1];
    JSON_EACH_ITEM(&reader->scanner, at, '}') {
        struct value key = {0}, value = VALUE_NULL;
        if (!(at = json_read_key(&reader->scanner, at, &key.bytes)))
            return NULL;
        at = read_often(reader, values, at, depth + 1, &value);
        field_append(&node->items, LAYOUT_BYTES, key);
        field_append(&node->items, type_layout(values->type), at ? value : VALUE_NULL);
    }
    return at;
}

/* An object or an array for a STRING, which Flink writes out again without its spaces. */
static const char *read_as_text(struct json_reader *reader, struct bytes *out, const char *at,
                                uint32_t depth)
{
    const char *end = json_skip(&reader->scanner, at, depth);
    while (end && at < end && !reader->faults.is_fatal) {
        if ((uint8_t)*at <= ' ' || strchr("{}[]:,", *at)) {
            bytes_append(out, at, (uint8_t)*at > ' ');
            at++;
            continue;
        }
        enum json_atom atom;
        struct slice text;
        at = json_read_atom(&reader->scanner, at, &atom, &text);
        if (atom == ATOM_STRING) {
            json_append_string(out, text);
        } else if (atom == ATOM_NUMBER) {
            char *room = bytes_reserve(out, numeral_bound(text));
            out->size += (size_t)(numeral_write(room, text, true) - room);
        } else {
            bytes_append(out, text.data, text.size);
        }
    }
    return end;
}

static const char *read_nested(struct json_reader *reader, struct json_node *node, const char *at,
                               uint32_t depth, struct value *value)
{
    enum type_kind kind = node->type->kind;
    if (depth >= reader->scanner.most_depth)
        return json_too_deep(&reader->scanner, at);
    node->items.size = 0;
    if (type_is_string(node->type))
        at = read_as_text(reader, &node->items, at, depth);
    else if (kind == TYPE_ARRAY && *at == '[')
        at = read_array(reader, node, at, depth);
    else if (kind == TYPE_ROW && *at == '{')
        at = read_row(reader, node, at, depth);
    else if (kind == TYPE_MAP && *at == '{')
        at = read_map(reader, node, at, depth);
    else if (node->connect && type_is_numeric(node->type) && *at == '{')
        return connect_read_scaled(reader, node, at, depth, value);
    else
        return refuse_shape(reader, node, at, depth);
    struct slice items = bytes_slice(&node->items);
    if (at)
        *value = (struct value){
            .bytes = kind == TYPE_MAP
                         ? nested_merge_keys(reader->scanner.scratch, node->type, items)
                         : arena_copy_slice(reader->scanner.scratch, items)};
    return at;
}

static const char *read_raw(struct json_reader *reader, const struct json_node *node,
                            const char *at, uint32_t depth, struct value *value)
{
    size_t size = MIN(node->known.size, (size_t)(reader->scanner.end - at));
    bool is_known = size && slice_equal((struct slice){at, size}, node->known);
    const char *end = is_known ? at + size : json_skip(&reader->scanner, at, depth);
    if (end)
        *value = (struct value){.bytes = slice_between(at, end)};
    return end;
}

const char *json_read_value(struct json_reader *reader, struct json_node *node, const char *at,
                            uint32_t depth, struct value *value)
{
    *value = VALUE_NULL;
    const struct type *type = node->type;
    char first = json_peek(&reader->scanner, at);
    if (node->role == JSON_RAW)
        return read_raw(reader, node, at, depth, value);
    if (first == 'n' || type->kind == TYPE_NULL)
        return json_skip(&reader->scanner, at, depth);
    if (first == '{' || first == '[')
        return read_nested(reader, node, at, depth, value);
    if (type_is_nested(type) || (type_is_binary(type) && first != '"'))
        return refuse_shape(reader, node, at, depth);

    enum json_atom atom;
    struct slice text;
    const char *end = json_read_atom(&reader->scanner, at, &atom, &text);
    if (!end || (node->connect && connect_read(reader, node, at, atom, &text, value)))
        return end;
    enum scalar_problem problem = (atom == ATOM_NUMBER ? scalar_read_number : scalar_read)(
        &reader->rules, type, node->name, text, reader->scanner.scratch, value);
    if (problem)
        *value = faults_add_value(&reader->faults, at, type, node->name, text, problem,
                                  reader->scanner.scratch);
    return end;
}

const char *json_read_record(struct json_reader *reader, struct json_node *root, const char *at,
                             struct json_row *row)
{
    json_reader_start(reader);
    return json_read_part(reader, root, at, row);
}

const char *json_read_part(struct json_reader *reader, struct json_node *root, const char *at,
                           struct json_row *row)
{
    row->spans.size = 0;
    row->is_regular = true;
    for (uint32_t i = 0; i < row->column_count; i++)
        row->columns[i].nulls[row->row] = 1;
    if (json_peek(&reader->scanner, at) != '{')
        return json_expected(&reader->scanner, at, "an object");
    return read_object(reader, root, at, 0, row);
}
