#include "operators/formats/avro/read.h"

#include "operators/expression/number.h"

#define NO_BRANCH "it names a branch or a symbol that its schema lacks"

static struct value read_compound(struct avro_reader *reader, const struct avro_step *step,
                                  struct wire *in);

/* A negative size comes out as one that no input has. */
static ALWAYS_INLINE struct slice read_bytes(struct wire *in)
{
    return wire_take(in, (uint64_t)zigzag_undo(wire_small_varint(in)));
}

/* Returns `count` after a flaw. */
static uint32_t read_index(struct wire *in, uint32_t count)
{
    uint64_t index = (uint64_t)zigzag_undo(wire_small_varint(in));
    wire_fail(in, index < count ? NULL : NO_BRANCH);
    return in->flaw ? count : (uint32_t)index;
}

/* The number of items in an array's or a map's next block. */
static uint64_t read_count(struct avro_reader *reader, struct wire *in)
{
    uint64_t count = (uint64_t)zigzag_undo(wire_small_varint(in));
    if ((int64_t)count < 0) {
        count = -count;
        wire_varint(in);
    }
    wire_fail(in, count <= reader->items_left ? NULL : "it counts more items than it has bytes");
    reader->items_left -= in->flaw ? 0 : count;
    return in->flaw ? 0 : count;
}

static void skip(struct avro_reader *reader, const struct avro_type *type, struct wire *in,
                 uint32_t depth)
{
    static const uint8_t SIZES[] = {[AVRO_BOOLEAN] = 1, [AVRO_FLOAT] = 4, [AVRO_DOUBLE] = 8};
    wire_fail(in, depth > 10 * SCHEMA_DEEPEST ? "it is nested over 1,000 deep" : NULL);
    if (type->is_empty || in->flaw)
        return;
    switch (type->kind) {
    case AVRO_INT:
    case AVRO_LONG:
    case AVRO_ENUM:
        wire_varint(in);
        break;
    case AVRO_BYTES:
    case AVRO_STRING:
        read_bytes(in);
        break;
    case AVRO_RECORD:
        for (uint32_t i = 0; i < type->count && !in->flaw; i++)
            skip(reader, type->types[i], in, depth + 1);
        break;
    case AVRO_ARRAY:
    case AVRO_MAP:
        for (uint64_t left = 0; !in->flaw && (left || (left = read_count(reader, in))); left--) {
            if (type->kind == AVRO_MAP)
                read_bytes(in);
            skip(reader, type->types[0], in, depth + 1);
        }
        break;
    case AVRO_UNION: {
        uint32_t index = read_index(in, type->count);
        if (!in->flaw)
            skip(reader, type->types[index], in, depth + 1);
        break;
    }
    default:
        wire_take(in, type->kind == AVRO_FIXED ? type->size_bytes : SIZES[type->kind]);
    }
}

static struct value misfit(struct avro_reader *reader, const struct avro_step *step)
{
    if (!reader->problem)
        reader->problem =
            conversion_explain(&step->conversion, step->to->name, reader->nest.scratch);
    return VALUE_NULL;
}

static struct slice read_symbol(const struct avro_type *type, struct wire *in)
{
    uint32_t index = read_index(in, type->count);
    return in->flaw ? wire_take(in, 0) : slice_of(type->names[index]);
}

static ALWAYS_INLINE struct value read_value(struct avro_reader *reader,
                                             const struct avro_step *step, struct wire *in)
{
    struct value value = {0};
    if (step->present != NOT_OPTIONAL) {
        uint64_t branch = wire_small_varint(in);
        if (branch != step->present) {
            wire_fail(in, branch == 2U - step->present ? NULL : NO_BRANCH);
            return VALUE_NULL;
        }
    }
    if (step->op == OP_LONG) {
        value.i64 = wire_zigzag(in);
    } else if (step->op == OP_BYTES) {
        value.bytes = read_bytes(in);
    } else if (step->op == OP_DOUBLE) {
        value.i64 = (int64_t)wire_number(in, sizeof(double));
    } else if (step->op == OP_FLOAT) {
        value.f64 = wire_float(in);
    } else if (step->op == OP_BOOLEAN) {
        value.i64 = (int64_t)wire_number(in, 1);
        wire_fail(in, value.i64 > 1 ? "a boolean is neither 0 nor 1" : NULL);
    } else if (step->op == OP_FIXED) {
        value.bytes = wire_take(in, step->written->size_bytes);
    } else if (step->op == OP_ENUM) {
        value.bytes = read_symbol(step->written, in);
    } else {
        return read_compound(reader, step, in);
    }
    return LIKELY(convert(&step->conversion, &value, reader->nest.scratch)) ? value
                                                                            : misfit(reader, step);
}

static struct value read_any(struct avro_reader *reader, const struct avro_step *step,
                             struct wire *in)
{
    return read_value(reader, step, in);
}

static ALWAYS_INLINE void spread(struct avro_reader *reader, const struct avro_step *record,
                                 struct wire *in)
{
    struct column *columns = reader->columns;
    uint32_t row = reader->row;
    for (const struct avro_step *step = record->steps, *end = step + record->count; step < end;
         step++) {
        struct value value = read_value(reader, step, in);
        if (step->place != NO_COLUMN)
            column_set(&columns[step->place], row, value);
    }
}

static struct value read_row(struct avro_reader *reader, const struct avro_step *record,
                             struct wire *in)
{
    const struct type *type = record->to->type;
    struct value *values = arena_alloc(reader->nest.scratch, type->field_count * sizeof *values);
    for (uint32_t i = 0; i < type->field_count; i++)
        values[i] = VALUE_NULL;
    for (const struct avro_step *step = record->steps; step < record->steps + record->count;
         step++) {
        struct value value = read_any(reader, step, in);
        if (step->place != NO_COLUMN)
            values[step->place] = value;
    }
    size_t start = nest_begin(&reader->nest);
    for (uint32_t i = 0; i < type->field_count; i++)
        nest_add(&reader->nest, type->fields[i].type, values[i]);
    return nest_end(&reader->nest, type, start);
}

static struct value read_items(struct avro_reader *reader, const struct avro_step *step,
                               struct wire *in)
{
    struct nest *nest = &reader->nest;
    const struct type *type = step->to->type;
    size_t start = nest_begin(nest);
    for (uint64_t left = 0; !in->flaw && (left || (left = read_count(reader, in))); left--) {
        if (type->kind == TYPE_MAP) {
            struct value key = {.bytes = read_bytes(in)};
            if (!reader->problem && utf8_find_invalid(key.bytes))
                reader->problem =
                    arena_printf(nest->scratch, "a key in column '%s' is not UTF-8 text; mend it",
                                 step->to->name);
            nest_add(nest, type->fields[0].type, key);
        }
        nest_add(nest, type->fields[type->field_count - 1].type, read_any(reader, step->steps, in));
        wire_fail(in, nest_is_over(nest) ? NEST_TOO_LARGE : NULL);
    }
    return nest_end(nest, type, start);
}

static struct value read_scaled_decimal(struct avro_reader *reader, const struct avro_step *step,
                                        struct wire *in)
{
    struct conversion conversion = step->conversion;
    int64_t scale = wire_zigzag(in);
    struct value value = {.bytes = read_bytes(in)};
    conversion.written.scale = (int32_t)scale;
    return scale >= 0 && scale <= DECIMAL_MAX_PRECISION &&
                   convert_other(&conversion, &value, reader->nest.scratch)
               ? value
               : misfit(reader, step);
}

static struct value read_compound(struct avro_reader *reader, const struct avro_step *step,
                                  struct wire *in)
{
    switch (step->op) {
    case OP_SCALED_DECIMAL:
        return read_scaled_decimal(reader, step, in);
    case OP_SPREAD:
        spread(reader, step, in);
        return (struct value){.bytes = {""}};
    case OP_ROW:
        return read_row(reader, step, in);
    case OP_ITEMS:
        return read_items(reader, step, in);
    case OP_UNION: {
        uint32_t index = read_index(in, step->count);
        return in->flaw ? VALUE_NULL : read_any(reader, &step->steps[index], in);
    }
    case OP_DEFAULT: {
        struct wire constant = wire_of(step->constant);
        reader->items_left += step->constant.size;
        struct value value = read_any(reader, step->steps, &constant);
        wire_fail(in, constant.flaw);
        return value;
    }
    case OP_MISFIT:
        reader->problem = reader->problem ? reader->problem : step->constant.data;
        /* fallthrough */
    default:
        skip(reader, step->written, in, 0);
        return VALUE_NULL;
    }
}

bool avro_read_record(struct avro_reader *reader, const struct avro_step *root, struct wire *in,
                      const struct decode_target *target, size_t limit_bytes)
{
    const struct batch *batch = target->batch;
    nest_start(&reader->nest, target->scratch, limit_bytes);
    reader->columns = batch->columns;
    reader->row = batch->rows;
    reader->items_left = wire_left(in) + AVRO_MOST_EMPTY_ITEMS;
    reader->problem = NULL;
    for (uint32_t i = 0, count = batch->column_count; i < count; i++)
        reader->columns[i].nulls[reader->row] = 1;
    bool has_row = true;
    if (root->op == OP_SPREAD && root->present == NOT_OPTIONAL)
        spread(reader, root, in);
    else
        has_row = !read_any(reader, root, in).null;
    wire_fail(in, nest_is_over(&reader->nest) ? NEST_TOO_LARGE : NULL);
    return has_row;
}

void avro_close(struct decoder *common)
{
    struct avro_decoder *decoder = (struct avro_decoder *)common;
    bytes_free(&decoder->reader.nest.stack);
    bytes_free(&decoder->unpacked);
}

bool avro_decode_message(struct decoder *common, const struct avro_step *root,
                         struct decode_cursor *cursor, const char *body)
{
    struct avro_reader *reader = &((struct avro_decoder *)common)->reader;
    struct wire in = {body, cursor->end};
    bool has_row = avro_read_record(reader, root, &in, cursor->target, cursor->limit_bytes);
    wire_fail(&in, wire_left(&in) ? "bytes are left after its record" : NULL);
    if (UNLIKELY(in.flaw)) {
        bool is_registered = body == cursor->at && has_registry_prefix(cursor_rest(cursor));
        reader->problem = arena_printf(
            cursor->target->scratch, "the message is damaged, or is not of its Avro schema: %s; %s",
            in.flaw,
            body > cursor->at ? "check what wrote it"
            : is_registered   ? "it starts as a schema registry's do, so try 'avro-confluent'"
                              : "declare the writer's columns in its order, or set the format's "
                                "option 'schema'");
    }
    if (UNLIKELY(reader->problem))
        return cursor_reject(cursor, cursor->end, cursor->at, reader->problem);
    if (has_row)
        cursor_add_row(cursor, ROW_INSERT);
    return true;
}
