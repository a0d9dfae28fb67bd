#include "operators/formats/binary/selection.h"

#include "dataplane/memory.h"
#include "operators/expression/nested.h"

#define MOST_SHOWN_NAMES 12

static void grow(struct arena *arena, struct selection *node, const struct type *type,
                 const char *name, bool is_inferred)
{
    *node = (struct selection){type, name, .is_inferred = is_inferred, .column = NO_COLUMN,
                               .fields = ARENA_NEW(arena, struct selection, type->field_count)};
    for (uint32_t i = 0; i < type->field_count; i++)
        grow(arena, &node->fields[i], type->fields[i].type, nested_name(arena, type, name, i),
             is_inferred);
}

static void select_whole(struct selection *node)
{
    node->role = SELECTION_WHOLE;
    for (uint32_t i = 0; i < node->type->field_count; i++)
        select_whole(&node->fields[i]);
}

const struct selection *selection_of(struct arena *arena, const struct format_request *request)
{
    struct selection *root = ARENA_NEW(arena, struct selection, 1);
    grow(arena, root, request->schema, "", request->is_inferred);
    root->role = SELECTION_SPREAD;
    for (uint32_t column = 0; column < request->path_count; column++) {
        struct field_path path = request->paths[column];
        struct selection *node = root;
        for (uint32_t i = 0; i < path.depth; i++) {
            node = &node->fields[path.indexes[i]];
            node->role = SELECTION_SPREAD;
        }
        if (!path.is_probe)
            select_whole(node);
        node->column = column;
    }
    return root;
}

const struct selection *selection_of_all(struct arena *arena, const struct type *schema)
{
    struct selection *root = ARENA_NEW(arena, struct selection, 1);
    grow(arena, root, schema, "", false);
    select_whole(root);
    return root;
}

uint32_t *selection_match(struct arena *arena, const struct selection *row,
                          const char *const *names, uint32_t count, struct error *error)
{
    uint32_t width = row->type->field_count, *places = ARENA_NEW(arena, uint32_t, width);
    struct closest {
        enum name_likeness likeness;
        const char *rival;
    } *closest = ARENA_NEW(arena, struct closest, width);
    struct name_index index = name_index_build(arena, row->type);
    for (uint32_t field = 0; field < width; field++)
        places[field] = NO_FIELD;
    for (uint32_t i = 0; i < count; i++) {
        struct name_match match = name_index_find_key(&index, slice_of(names[i]));
        if (match.field == NO_FIELD)
            continue;
        if (places[match.field] == NO_FIELD || match.likeness > closest[match.field].likeness) {
            places[match.field] = i;
            closest[match.field] = (struct closest){match.likeness};
        } else if (match.likeness == closest[match.field].likeness) {
            closest[match.field].rival = names[i];
        }
    }
    for (uint32_t field = 0; field < width; field++) {
        if (closest[field].rival && row->fields[field].role != SELECTION_SKIPPED) {
            error_set(error,
                      "the fields '%s' and '%s' could both be column '%s'; name the column after "
                      "one of them",
                      excerpt_of(slice_of(names[places[field]])).text,
                      excerpt_of(slice_of(closest[field].rival)).text, row->fields[field].name);
            return NULL;
        }
    }
    return places;
}

static bool list_names(const char *const *names, uint32_t count, struct error *error)
{
    for (uint32_t i = 0; i < MIN(count, MOST_SHOWN_NAMES); i++)
        error_append(error, "%s'%s'", i ? ", " : "; its fields are ",
                     excerpt_of(slice_of(names[i])).text);
    return count > MOST_SHOWN_NAMES && error_append(error, " and more");
}

static uint32_t first_unplaced(const uint32_t *places, uint32_t width)
{
    bool *is_placed = NEW(bool, width + 1);
    for (uint32_t i = 0; i < width; i++)
        is_placed[MIN(places[i], width)] = places[i] < width;
    uint32_t first = 0;
    while (is_placed[first])
        first++;
    free(is_placed);
    return first;
}

bool selection_check_missing(const struct selection *row, const uint32_t *places,
                             const char *const *names, uint32_t count, const struct notes *notes,
                             struct error *error)
{
    struct bytes missing = {0};
    uint32_t found_count = 0, missing_count = 0;
    for (uint32_t i = 0; i < row->type->field_count && !error_is_set(error); i++) {
        const struct selection *field = &row->fields[i];
        found_count += places[i] != NO_FIELD;
        if (places[i] != NO_FIELD || field->role == SELECTION_SKIPPED)
            continue;
        bytes_printf(&missing, "%s'%s'", missing_count++ ? ", " : "", field->name);
        if (field->type->not_null)
            error_set(error, "the schema has no field for column '%s', which is NOT NULL",
                      field->name);
    }
    if (row->type->field_count && !found_count)
        error_set(error, "no field of the schema names a column%s%s%s", *row->name ? " in '" : "",
                  row->name, *row->name ? "'" : "");
    if (missing_count && !error_is_set(error))
        NOTE_ONCE(notes, NOTE_MISSING_FIELD,
                  "a schema has no field for column%s %s, so %s NULL in that schema's rows",
                  missing_count > 1 ? "s" : "", bytes_text(&missing),
                  missing_count > 1 ? "they are" : "it is");
    if (row->is_inferred && found_count < count && !error_is_set(error))
        NOTE_ONCE(
            notes, NOTE_EXTRA_FIELD,
            "the field '%s' is not read, since the schema that gave the table its columns lacks "
            "it; declare the columns to get it",
            excerpt_of(slice_of(names[first_unplaced(places, row->type->field_count)])).text);
    bytes_free(&missing);
    return !error_is_set(error) || list_names(names, count, error);
}

bool selection_refuse(struct arena *arena, const struct selection *selection, const char *field,
                      const char *what, const struct type *fitting, struct error *error)
{
    error_set(error, "the field '%s' is %s, which does not go with column '%s' (%s)",
              excerpt_of(slice_of(field)).text, what, selection->name,
              type_name(arena, selection->type));
    if (selection->is_inferred)
        error_append(error, "; declare the table's columns");
    return fitting ? error_append(error, "; declare it as %s", type_name(arena, fitting))
                   : error_append(error, "; leave the column out");
}
