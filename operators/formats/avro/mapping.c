/* From a table's columns to an Avro schema, and back. */
#include "operators/formats/avro/schema.h"
#include "operators/text/json_tree.h"

/* A schema that uses a named type many times can be far larger when it is written out. */
#define MOST_TYPES 100000

struct derivation {
    struct arena *arena;
    bool is_legacy;
    struct error *error;
};

static json_t *derive(struct derivation *self, const struct type *type, const char *record_name,
                      const char *column);

static bool is_name(const char *name)
{
    const char *at = name;
    while (is_letter(*at) || *at == '_' || *at < 0 || (at > name && is_digit(*at)))
        at++;
    return at > name && !*at;
}

static json_t *derive_record(struct derivation *self, const struct type *row, const char *name,
                             const char *column)
{
    json_t *fields = json_array();
    for (uint32_t i = 0; i < row->field_count; i++) {
        struct field own = row->fields[i];
        if (!is_name(own.name))
            error_set(self->error,
                      "'%s' cannot name a field in Avro; use letters, digits and '_', and start "
                      "with no digit",
                      own.name);
        const char *inner = arena_printf(self->arena, "%s_%s", name, own.name);
        json_t *field = json_pack("{ssso?}", "name", own.name, "type",
                                  derive(self, own.type, inner, column ? column : own.name));
        if (!own.type->not_null)
            json_object_set_new(field, "default", json_null());
        json_array_append_new(fields, field);
    }
    return json_pack("{ssssss*so}", "type", "record", "name", name, "namespace",
                     column ? NULL : "org.apache.flink.avro.generated", "fields", fields);
}

static json_t *logical(const char *kind, const char *name)
{
    return json_pack("{ssss}", "type", kind, "logicalType", name);
}

static json_t *derive_scalar(struct derivation *self, struct written written)
{
    static const char *const UNITS[] = {"millis", "micros", "nanos"};
    switch (written.kind) {
    case WRITTEN_BOOLEAN:
        return json_string("boolean");
    case WRITTEN_INTEGER:
        return json_string(written.precision > 32 ? "long" : "int");
    case WRITTEN_FLOATING:
        return json_string(written.precision > 32 ? "double" : "float");
    case WRITTEN_LONG_DECIMAL:
        return json_pack("{sssssisi}", "type", "bytes", "logicalType", "decimal", "precision",
                         written.precision, "scale", written.scale);
    case WRITTEN_DATE:
        return logical("int", "date");
    case WRITTEN_TIME:
        return logical("int", "time-millis");
    case WRITTEN_LOCAL:
    case WRITTEN_INSTANT: {
        bool is_local = written.kind == WRITTEN_LOCAL && !self->is_legacy;
        return logical("long", arena_printf(self->arena, "%stimestamp-%s", is_local ? "local-" : "",
                                            UNITS[written.scale / 3 - 1]));
    }
    default:
        return json_string(written.kind == WRITTEN_TEXT ? "string" : "bytes");
    }
}

static json_t *derive(struct derivation *self, const struct type *type, const char *record_name,
                      const char *column)
{
    struct written written;
    json_t *schema = NULL;
    bool is_map = type->kind == TYPE_MAP;
    if (type->kind == TYPE_ROW)
        schema = derive_record(self, type, record_name, column);
    else if (type_is_nested(type) && !type_has_non_string_key(type))
        schema = json_pack("{ssso?}", "type", is_map ? "map" : "array", is_map ? "values" : "items",
                           derive(self, type->fields[is_map].type, record_name, column));
    else if (written_of_type(type, &written))
        schema = derive_scalar(self, written);
    else
        error_set(self->error, "column '%s' has a %s, which Avro cannot hold; %s", column,
                  type_name(self->arena, type),
                  is_map ? "give the MAP a STRING key" : "cast it to another type");
    return type->not_null ? schema : json_pack("[so?]", "null", schema);
}

const char *avro_schema_of(struct arena *arena, const struct type *row, bool is_legacy,
                           bool is_nullable, struct error *error)
{
    struct derivation self = {arena, is_legacy, error};
    json_t *schema = derive(&self, type_with_not_null(arena, row, !is_nullable), "record", NULL);
    const char *text = json_compact(arena, schema);
    json_decref(schema);
    return error_is_set(error) ? NULL : text;
}

struct inference {
    struct arena *arena;
    uint32_t depth, type_count;
    struct error *error;
};

static const struct type *infer(struct inference *self, const struct avro_type *type);

/* A union of several types becomes a ROW with a field for each. */
static const struct type *infer_row(struct inference *self, const struct avro_type *type)
{
    struct field *fields = ARENA_NEW(self->arena, struct field, type->count);
    uint32_t count = 0;
    for (uint32_t i = 0; i < type->count && !error_is_set(self->error); i++) {
        const struct type *inner = infer(self, type->types[i]);
        if (inner)
            fields[count++] = (struct field){type->names[i], inner};
    }
    return count ? type_row(self->arena, fields, count) : NULL;
}

/* NULL for a type that holds nothing. */
static const struct type *infer(struct inference *self, const struct avro_type *type)
{
    type = avro_without_null(type);
    if (++self->type_count > MOST_TYPES || self->depth > SCHEMA_DEEPEST)
        error_set(self->error, "the type '%s' holds itself, or too much else",
                  excerpt_of(slice_of(type->name)).text);
    if (error_is_set(self->error) || type->kind == AVRO_NULL)
        return NULL;
    if (type->is_scaled_decimal)
        return type_sized(self->arena, TYPE_DECIMAL, DECIMAL_MAX_PRECISION, 18);
    if (type->kind < AVRO_RECORD)
        return written_type(self->arena, type->written);
    self->depth++;
    bool is_row = type->kind == AVRO_RECORD || type->kind == AVRO_UNION;
    const struct type *inner = is_row ? infer_row(self, type) : infer(self, type->types[0]);
    self->depth--;
    return is_row || !inner         ? inner
           : type->kind == AVRO_MAP ? type_map(self->arena, type_of(TYPE_VARCHAR), inner)
                                    : type_array(self->arena, inner);
}

const struct type *avro_columns_of(struct arena *arena, const struct avro_type *schema,
                                   const char *lone_name, struct error *error)
{
    if (avro_without_null(schema)->kind != AVRO_RECORD)
        schema = avro_wrap(arena, lone_name, schema);
    const struct type *row =
        infer_row(&(struct inference){arena, .error = error}, avro_without_null(schema));
    if (!row)
        error_set(error, "the schema has no field that holds a value");
    return error_is_set(error) ? NULL : row;
}

bool avro_refuse(struct arena *arena, const struct selection *selection, const char *field,
                 const struct avro_type *type, struct error *error)
{
    struct error ignored = {0};
    const struct type *fitting = infer(&(struct inference){arena, .error = &ignored}, type);
    const char *what = arena_printf(arena, "of the type %s",
                                    excerpt_of(slice_of(avro_without_null(type)->name)).text);
    return selection_refuse(arena, selection, field, what, error_is_set(&ignored) ? NULL : fitting,
                            error);
}
