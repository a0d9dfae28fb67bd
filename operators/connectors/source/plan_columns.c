/* Works out where each column of a scan comes from: the value, the key, or the reader's extras. */
#include "operators/connectors/common/table.h"
#include "operators/connectors/common/value_format.h"
#include "operators/connectors/source/range_filter.h"
#include "operators/connectors/source/subtask.h"
#include "operators/formats/codec/decoding.h"
#include "operators/formats/fetcher.h"

bool source_part_of(struct arena *arena, const struct table_definition *table,
                    const char *format_key, struct column_list except, struct source_part *part,
                    struct error *error)
{
    *part = (struct source_part){
        .columns = column_list_except(arena, table->physical->field_count, except)};
    part->format = table_format(arena, table, format_key, &part->prefix, error);
    return part->format != NULL;
}

/* A stored column, cast from what the reader or the format supplies, and narrowed to the path. */
static const struct expr *cast_to_path(struct arena *arena, const struct source_spec *spec,
                                       const struct expr *supplied, struct field_path path,
                                       struct error *error)
{
    struct expr_context context = {arena, spec->settings.zone};
    struct field field = table_stored_column(spec->scan.table, path.indexes[0]);
    const struct expr *expr = expr_cast(&context, supplied, field.type, CAST_EXPLICIT, NULL, error);
    if (!(expr = scan_path_expr(&context, expr, path, error)))
        error_prefix(error, "column '%s': ", field.name);
    return expr;
}

/* Adds the paths that lie in the format's metadata to the part, whose `layouts` have room. */
static bool plan_metadata(struct arena *arena, const struct source_spec *spec, bool *taken,
                          struct planned_part *planned, uint8_t *layouts,
                          struct format_request *request, struct error *error)
{
    const struct scan_spec *scan = &spec->scan;
    const struct table_definition *table = scan->table;
    uint32_t *fields = ARENA_NEW(arena, uint32_t, scan->path_count), count = 0;
    planned->metadata_exprs = ARENA_NEW(arena, const struct expr *, scan->path_count);
    for (uint32_t p = 0; planned->format->metadata && p < scan->path_count; p++) {
        uint32_t stored = scan->paths[p].indexes[0], physical_count = table->physical->field_count;
        if (stored < physical_count)
            continue;
        fields[count] = value_metadata_find(table, table->metadata[stored - physical_count].key);
        if (fields[count] == NO_COLUMN)
            continue;
        const struct type *type = planned->format->metadata->fields[fields[count]].type;
        uint32_t column = planned->shape.count++;
        layouts[column] = type_layout(type);
        planned->columns[column] = p;
        taken[p] = true;
        if (!(planned->metadata_exprs[count++] = cast_to_path(
                  arena, spec, expr_column(arena, column, type), scan->paths[p], error)))
            return false;
    }
    planned->metadata_count = count;
    request->metadata = (struct column_list){count, fields};
    return true;
}

/* Plans the paths that lie in the part's columns and are not yet `taken`. */
static bool plan_part(struct arena *arena, struct source_spec *spec, const struct source_part *part,
                      bool *taken, struct planned_part *planned, struct error *error)
{
    if (!part->format)
        return true;
    const struct scan_spec *scan = &spec->scan;
    const struct table_definition *table = scan->table;
    struct field_path *paths = ARENA_NEW(arena, struct field_path, scan->path_count);
    uint8_t *layouts = ARENA_NEW(arena, uint8_t, scan->path_count);
    uint32_t *key_paths = ARENA_NEW(arena, uint32_t, scan->path_count);
    uint32_t count = 0, key_count = 0;
    planned->columns = ARENA_NEW(arena, uint32_t, scan->path_count);
    for (uint32_t p = 0; p < scan->path_count; p++) {
        struct field_path path = scan->paths[p];
        uint32_t field = column_list_find(part->columns, path.indexes[0]);
        if (taken[p] || field == NO_COLUMN)
            continue;
        uint32_t *indexes = arena_copy(arena, path.indexes, path.depth * sizeof *indexes);
        indexes[0] = field;
        paths[count] = (struct field_path){path.depth, indexes};
        layouts[count] = type_layout(field_path_type(table->physical, path));
        if (column_list_find(table->primary_key, path.indexes[0]) != NO_COLUMN)
            key_paths[key_count++] = count;
        planned->columns[count++] = p;
        taken[p] = true;
    }
    struct format_request *request = ARENA_NEW(arena, struct format_request, 1);
    *request = table_format_request(arena, table, &spec->settings, part->prefix, part->columns,
                                    part->name_prefix);
    request->path_count = count;
    request->paths = paths;
    request->keeps_placeholders = scan->keeps_placeholders;
    request->key_paths = (struct column_list){key_count, key_paths};
    if (part->format->container)
        request->range_filter = range_filter_of(
            arena, scan, (struct column_list){count, planned->columns}, spec->settings.zone);
    planned->format = part->format;
    if (part->format->fetcher) {
        spec->fetches = true;
        planned->server =
            arena_printf(arena, "table '%s': %s", table->name, part->format->fetcher->server);
    }
    planned->shape = (struct shape){count, layouts};
    request->has_named_column = planned->has_named_column;
    if (!plan_metadata(arena, spec, taken, planned, layouts, request, error))
        return false;
    planned->plan = part->format->plan_decoder(arena, request, error);
    return planned->plan != NULL;
}

/* Returns the extra that feeds each stored column, and sets the extras' shape. */
static const struct expr **list_extras(struct arena *arena, struct source_spec *spec)
{
    const struct table_definition *table = spec->scan.table;
    const struct source_request *request = &spec->request;
    uint32_t physical_count = table->physical->field_count;
    uint32_t count = request->metadata ? request->metadata->field_count : 0;
    uint8_t *layouts =
        ARENA_NEW(arena, uint8_t, count + physical_count + request->row_columns.count);
    const struct expr **extras =
        ARENA_NEW(arena, const struct expr *, physical_count + table->metadata_count);
    for (uint32_t i = 0; i < count; i++) {
        const struct field *field = &request->metadata->fields[i];
        layouts[i] = type_layout(field->type);
        for (uint32_t m = 0; m < table->metadata_count; m++) {
            if (strcmp(table->metadata[m].key, field->name) == 0)
                extras[physical_count + m] = expr_column(arena, i, field->type);
        }
    }
    for (uint32_t i = 0; i < request->row_columns.count; i++) {
        const struct type *type = table->physical->fields[request->row_columns.indexes[i]].type;
        layouts[count] = type_layout(type);
        extras[request->row_columns.indexes[i]] = expr_column(arena, count++, type);
    }
    for (uint32_t c = 0; request->value.format && c < physical_count; c++) {
        if (column_list_find(request->value.columns, c) != NO_COLUMN ||
            column_list_find(request->key.columns, c) != NO_COLUMN)
            continue;
        layouts[count] = LAYOUT_BYTES;
        extras[c] = expr_column(arena, count++, type_of(TYPE_VARCHAR));
    }
    spec->extras = (struct shape){count, layouts};
    return extras;
}

static bool plan_extras(struct arena *arena, struct source_spec *spec, const bool *taken,
                        struct error *error)
{
    const struct scan_spec *scan = &spec->scan;
    const struct expr **extras = list_extras(arena, spec);
    spec->extra.columns = ARENA_NEW(arena, uint32_t, scan->path_count);
    spec->extra_exprs = ARENA_NEW(arena, const struct expr *, scan->path_count);
    for (uint32_t p = 0; p < scan->path_count; p++) {
        if (taken[p])
            continue;
        const struct expr *expr =
            cast_to_path(arena, spec, extras[scan->paths[p].indexes[0]], scan->paths[p], error);
        if (!expr)
            return false;
        spec->extra_exprs[spec->extra.shape.count] = expr;
        spec->extra.columns[spec->extra.shape.count++] = p;
    }
    if (!spec->extra.shape.count && !spec->request.sends_changes)
        spec->extras.count = 0;
    return true;
}

bool source_plan(struct arena *arena, const struct scan_spec *scan,
                 const struct connector_settings *settings, const struct source_request *request,
                 struct node *node, struct error *error)
{
    struct source_spec *spec = ARENA_NEW(arena, struct source_spec, 1);
    *spec = (struct source_spec){*request, *scan, *settings};
    bool *taken = ARENA_NEW(arena, bool, scan->path_count);
    spec->value.has_named_column = spec->keyless.has_named_column = ARENA_NEW(arena, bool, 1);
    node->class = &SOURCE_OPERATOR;
    node->spec = spec;
    return scan_read_options(scan, &spec->settings, &spec->alignment, error) &&
           table_check_metadata(scan->table, request->metadata, false, error) &&
           plan_part(arena, spec, &request->key, taken, &spec->key, error) &&
           plan_part(arena, spec, &request->value, taken, &spec->value, error) &&
           (!request->is_upsert ||
            plan_part(arena, spec, &request->value, ARENA_NEW(arena, bool, scan->path_count),
                      &spec->keyless, error)) &&
           plan_extras(arena, spec, taken, error);
}

const void *source_node_config(const struct node *node)
{
    return ((const struct source_spec *)node->spec)->request.config;
}
