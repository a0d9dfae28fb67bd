/* Lays a table's columns over a writer's schema, by Avro's rules of resolution. */
#include "operators/formats/avro/read.h"
#include "operators/text/json_tree.h"

/* Unions of records multiply. */
#define MOST_STEPS 200000

struct compiler {
    struct arena *arena;
    const struct avro_plan *plan;
    uint32_t step_count;
};

/* A writer's value, the column that it is for, and that one's type in the table's own schema. */
struct pairing {
    const char *field;
    const struct avro_type *written;
    const struct selection *to;
    const struct avro_type *own; /* or NULL */
    bool is_branch;              /* of a union of several types */
};

static const uint8_t OPS[] = {
    [AVRO_NULL] = OP_NULL,   [AVRO_BOOLEAN] = OP_BOOLEAN, [AVRO_INT] = OP_LONG,
    [AVRO_LONG] = OP_LONG,   [AVRO_FLOAT] = OP_FLOAT,     [AVRO_DOUBLE] = OP_DOUBLE,
    [AVRO_BYTES] = OP_BYTES, [AVRO_STRING] = OP_BYTES,    [AVRO_FIXED] = OP_FIXED,
    [AVRO_ENUM] = OP_ENUM,   [AVRO_RECORD] = OP_SKIP,     [AVRO_ARRAY] = OP_SKIP,
    [AVRO_MAP] = OP_SKIP,    [AVRO_UNION] = OP_SKIP};

static bool compile(struct compiler *self, struct pairing pairing, struct avro_step *step,
                    struct error *error);

static struct avro_step skipping(const struct avro_type *type)
{
    const struct avro_type *inner = avro_without_null(type);
    bool is_optional = inner != type && type->count == 2 && inner->kind != AVRO_NULL;
    inner = is_optional ? inner : type;
    return (struct avro_step){OPS[inner->kind],
                              is_optional ? 2 * (type->types[1] == inner) : NOT_OPTIONAL, NO_COLUMN,
                              .written = inner};
}

static struct avro_step *add_steps(struct compiler *self, struct avro_step *step, enum avro_op op,
                                   uint32_t count)
{
    struct avro_step *steps = ARENA_NEW(self->arena, struct avro_step, count);
    self->step_count += count;
    step->op = op;
    step->count = count;
    step->steps = steps;
    return steps;
}

static bool has_alias(const struct avro_type *record, uint32_t field, const char *name)
{
    const json_t *aliases = json_object_get(json_array_get(record->fields, field), "aliases");
    for (size_t i = 0; i < json_array_size(aliases); i++) {
        const char *alias = json_string_value(json_array_get(aliases, i));
        if (alias && strcmp(alias, name) == 0)
            return true;
    }
    return false;
}

/* A writer's field that no other column has taken, and that was or will be called so. */
static uint32_t find_by_alias(const struct avro_type *written, const uint32_t *columns,
                              const char *name, const struct avro_type *own, uint32_t own_field)
{
    for (uint32_t i = 0; i < written->count; i++) {
        if (columns[i] == NO_FIELD &&
            (has_alias(written, i, name) ||
             (own_field != NO_FIELD && has_alias(own, own_field, written->names[i]))))
            return i;
    }
    return NO_FIELD;
}

static uint32_t place_of(const struct selection *row, uint32_t field)
{
    return row->role == SELECTION_SPREAD ? row->fields[field].column : field;
}

/* Adds a step for a field that only the table's own schema has, if that has a default. */
static bool add_default(struct compiler *self, struct avro_step *record, uint32_t field,
                        const struct avro_type *own, uint32_t own_field, struct error *error)
{
    const struct selection *to = &record->to->fields[field];
    struct avro_step step = {.present = NOT_OPTIONAL, place_of(record->to, field), .to = to};
    if (own_field == NO_FIELD || !avro_default(self->arena, own, own_field, &step.constant))
        return false;
    if (to->role == SELECTION_SKIPPED)
        return true;
    struct pairing pairing = {own->names[own_field], own->types[own_field], to};
    compile(self, pairing, add_steps(self, &step, OP_DEFAULT, 1), error);
    ((struct avro_step *)record->steps)[record->count++] = step;
    return true;
}

/* `may_lack` is for the stand-in of a union's branch. */
static bool compile_record(struct compiler *self, struct pairing pairing, bool may_lack,
                           struct avro_step *step, struct error *error)
{
    static const struct avro_type NONE = {AVRO_RECORD};
    const struct avro_type *written = pairing.written, *own = pairing.own;
    const struct selection *row = pairing.to;
    uint32_t width = row->type->field_count;
    own = own && own->kind == AVRO_RECORD ? own : &NONE;
    uint32_t *places = selection_match(self->arena, row, written->names, written->count, error);
    uint32_t *own_places = selection_match(self->arena, row, own->names, own->count, error);
    if (!places || !own_places)
        return false;
    struct avro_step *steps = add_steps(
        self, step, row->role == SELECTION_SPREAD ? OP_SPREAD : OP_ROW, written->count + width);
    step->count = written->count;
    uint32_t *columns = arena_alloc(self->arena, written->count * sizeof *columns);
    memset(columns, 0xFF, written->count * sizeof *columns);
    for (uint32_t field = 0; field < width; field++) {
        if (places[field] != NO_FIELD)
            columns[places[field]] = field;
    }
    for (uint32_t field = 0; field < width; field++) {
        if (places[field] == NO_FIELD &&
            (places[field] = find_by_alias(written, columns, row->type->fields[field].name, own,
                                           own_places[field])) != NO_FIELD)
            columns[places[field]] = field;
    }
    bool has_any = false;
    for (uint32_t i = 0; i < written->count; i++) {
        uint32_t field = columns[i];
        steps[i] = skipping(written->types[i]);
        has_any |= field != NO_FIELD;
        if (field == NO_FIELD || row->fields[field].role == SELECTION_SKIPPED)
            continue;
        struct pairing inner = {written->names[i], written->types[i], &row->fields[field],
                                own_places[field] == NO_FIELD ? NULL
                                                              : own->types[own_places[field]]};
        if (!compile(self, inner, &steps[i], error))
            return false;
        steps[i].place = place_of(row, field);
    }
    /* Defaults alone would make rows of any schema at all. */
    for (uint32_t field = 0; has_any && field < width; field++) {
        if (places[field] == NO_FIELD &&
            add_default(self, step, field, own, own_places[field], error))
            places[field] = 0;
    }
    return !error_is_set(error) &&
           (may_lack || selection_check_missing(row, places, written->names, written->count,
                                                &self->plan->common.rules.notes, error));
}

/* Whether a ROW is for the branch's own field, rather than for the fields of a record. */
static bool has_field_for(struct compiler *self, const struct selection *row, const char *branch)
{
    struct name_index index = name_index_build(self->arena, row->type);
    return name_index_find(&index, slice_of(branch)).field != NO_FIELD;
}

static bool compile_branch(struct compiler *self, struct pairing pairing, uint32_t index,
                           struct avro_step *step, struct error *error)
{
    const struct avro_type *branch = pairing.written->types[index];
    const char *name = pairing.written->names[index];
    pairing.is_branch = avro_without_null(pairing.written) == pairing.written;
    pairing.written = branch;
    if (!pairing.is_branch || branch->kind == AVRO_NULL || pairing.to->type->kind != TYPE_ROW ||
        !has_field_for(self, pairing.to, name))
        return compile(self, pairing, step, error);
    pairing.written = avro_wrap(self->arena, name, branch);
    *step = skipping(pairing.written);
    step->to = pairing.to;
    return compile_record(self, pairing, true, step, error);
}

/* A branch that cannot fill the column makes bad rows, unless no branch can. */
static bool compile_union(struct compiler *self, struct pairing pairing, struct avro_step *step,
                          struct error *error)
{
    const struct avro_type *written = pairing.written;
    struct avro_step *branches = add_steps(self, step, OP_UNION, written->count);
    struct error *cause = ARENA_NEW(self->arena, struct error, 1);
    const char *first_cause = NULL;
    bool has_any = false;
    for (uint32_t i = 0; i < written->count && self->step_count <= MOST_STEPS; i++) {
        error_clear(cause);
        if (compile_branch(self, pairing, i, &branches[i], cause)) {
            has_any |= written->types[i]->kind != AVRO_NULL;
            continue;
        }
        branches[i] =
            (struct avro_step){OP_MISFIT, NOT_OPTIONAL, .written = written->types[i],
                               .constant = slice_of(arena_strdup(self->arena, cause->text))};
        first_cause = first_cause ? first_cause : branches[i].constant.data;
    }
    return has_any || !first_cause || error_set(error, "%s", first_cause);
}

static bool compile_scalar(struct compiler *self, struct pairing pairing, struct avro_step *step)
{
    const struct type *type = pairing.to->type;
    struct written written = avro_written_for(pairing.written, type);
    const struct zone *zone =
        written.kind == WRITTEN_INSTANT ? self->plan->zone : self->plan->common.request.zone;
    if (conversion_plan(&step->conversion, written, type, zone))
        return !pairing.to->is_inferred || !conversion_loses_digits(&step->conversion);
    step->conversion.op = CONVERT_SPELL;
    return pairing.is_branch && type_is_string(type);
}

static bool compile(struct compiler *self, struct pairing pairing, struct avro_step *step,
                    struct error *error)
{
    if (self->step_count > MOST_STEPS)
        return false;
    *step = skipping(pairing.written);
    step->to = pairing.to;
    const struct avro_type *written = pairing.written = step->written;
    const struct type *type = pairing.to->type;
    const struct avro_type *own = pairing.own = pairing.own ? avro_without_null(pairing.own) : NULL;
    if (written->kind == AVRO_UNION)
        return compile_union(self, pairing, step, error);
    if (written->kind == AVRO_RECORD && type->kind == TYPE_ROW)
        return compile_record(self, pairing, false, step, error);
    if (written->is_scaled_decimal && (type->kind == TYPE_DECIMAL || type->kind == TYPE_DOUBLE)) {
        step->op = OP_SCALED_DECIMAL;
        return conversion_plan(&step->conversion, (struct written){WRITTEN_LONG_DECIMAL}, type,
                               NULL);
    }
    bool is_map = type->kind == TYPE_MAP && !type_has_non_string_key(type);
    if (written->kind == (is_map ? AVRO_MAP : AVRO_ARRAY) && (is_map || type->kind == TYPE_ARRAY)) {
        struct pairing item = {pairing.field, written->types[0], &pairing.to->fields[is_map],
                               own && own->kind == written->kind ? own->types[0] : NULL};
        return compile(self, item, add_steps(self, step, OP_ITEMS, 1), error);
    }
    return written->kind == AVRO_NULL ||
           (written->kind < AVRO_RECORD && compile_scalar(self, pairing, step)) ||
           avro_refuse(self->arena, pairing.to, pairing.field, written, error);
}

static bool holds_records(const struct avro_type *schema)
{
    for (uint32_t i = 0; schema->kind == AVRO_UNION && i < schema->count; i++) {
        if (schema->types[i]->kind == AVRO_RECORD)
            return true;
    }
    return schema->kind == AVRO_RECORD;
}

const struct avro_step *avro_compile(struct arena *arena, const struct avro_plan *plan,
                                     const struct avro_type *schema, struct error *error)
{
    const struct type *row = plan->selection->type;
    if (!holds_records(schema) && row->field_count != 1) {
        error_set(error, "the schema is a %s and no record, so it fills just one column",
                  excerpt_of(slice_of(schema->name)).text);
        return NULL;
    }
    if (!holds_records(schema))
        schema = avro_wrap(arena, row->fields[0].name, schema);
    struct compiler self = {arena, plan};
    struct avro_step *root = ARENA_NEW(arena, struct avro_step, 1);
    bool ok = compile(&self, (struct pairing){"", schema, plan->selection, plan->own}, root, error);
    if (self.step_count > MOST_STEPS) {
        error_clear(error);
        ok = error_set(error, "the schema has over %d fields, with its unions written out",
                       MOST_STEPS);
    }
    return ok ? root : NULL;
}
