#include "operators/formats/parquet/read.h"

#include "dataplane/memory.h"
#include "operators/formats/parquet/leaf.h"

#define AHEAD 256
#define OUT_OF_STEP "its levels do not match the other columns'"

/* A leaf within a nested value is read a little ahead, and taken entry by entry. */
struct leaf_cursor {
    struct leaf_reader reader;
    uint32_t at, count;
    uint32_t definitions[AHEAD], repetitions[AHEAD];
    struct column values;
    int128 slots[AHEAD];
    uint8_t nulls[AHEAD];
};

/* One batch. */
struct reading {
    struct parquet_decoder *decoder;
    const struct parquet_layout *layout;
    struct decode_target *target;
    uint32_t count, row;
    const struct parquet_leaf **misfits; /* for each row, once one has a value that does not fit */
};

static void open_group(struct parquet_decoder *decoder, const struct parquet_layout *layout,
                       const struct parquet_group *group, struct slice block)
{
    while (decoder->cursor_count < layout->leaf_count)
        *APPEND(decoder->cursors, decoder->cursor_count) = NEW(struct leaf_cursor, 1);
    struct wire in = wire_of(block);
    for (uint32_t i = 0; i < layout->leaf_count; i++) {
        struct leaf_cursor *cursor = decoder->cursors[i];
        cursor->at = cursor->count = 0;
        leaf_open(&cursor->reader, &layout->leaves[i], &group->chunks[i],
                  wire_take(&in, group->chunks[i].size_bytes));
    }
}

static void note_misfit(struct reading *self, uint32_t row, const struct parquet_leaf *leaf)
{
    if (!self->misfits)
        self->misfits = ARENA_NEW(self->target->scratch, const struct parquet_leaf *, self->count);
    if (!self->misfits[row])
        self->misfits[row] = leaf;
}

static void read_flat(struct reading *self, struct leaf_reader *reader, struct column *column)
{
    const struct conversion *conversion = &reader->leaf->conversion;
    struct arena *scratch = self->target->scratch;
    if (leaf_is_converted(reader) || conversion->op == CONVERT_NOTHING) {
        leaf_read(reader, self->count, column, NULL, NULL);
        return;
    }
    struct column raw = column_new(scratch, leaf_layout(reader), self->count);
    leaf_read(reader, self->count, &raw, NULL, NULL);
    if (convert_column(conversion, &raw, column, self->count, scratch))
        return;
    for (uint32_t row = 0; row < self->count; row++) {
        if (column->nulls[row] != raw.nulls[row])
            note_misfit(self, row, reader->leaf);
    }
}

static bool has_entry(struct leaf_cursor *cursor)
{
    if (LIKELY(cursor->at < cursor->count))
        return true;
    uint32_t ready_count = leaf_ready_count(&cursor->reader);
    cursor->at = 0;
    cursor->count = MIN(ready_count, AHEAD);
    if (cursor->count) {
        cursor->values =
            (struct column){leaf_layout(&cursor->reader), {cursor->slots}, cursor->nulls};
        leaf_read(&cursor->reader, cursor->count, &cursor->values, cursor->definitions,
                  cursor->repetitions);
    }
    return cursor->count;
}

/* Takes an entry that must have that repetition level. Returns whether there was one. */
static bool take_entry(struct leaf_cursor *cursor, uint32_t repetition)
{
    bool is_sound = has_entry(cursor) && cursor->repetitions[cursor->at++] == repetition;
    if (UNLIKELY(!is_sound)) {
        wire_fail(&cursor->reader.pages, OUT_OF_STEP);
        cursor->at = cursor->count;
    }
    return is_sound;
}

static struct value take_value(struct reading *self, struct leaf_cursor *cursor,
                               uint32_t repetition)
{
    if (!take_entry(cursor, repetition))
        return VALUE_NULL;
    const struct parquet_leaf *leaf = cursor->reader.leaf;
    struct value value = column_get(&cursor->values, cursor->at - 1);
    if (value.null || leaf_is_converted(&cursor->reader) ||
        convert(&leaf->conversion, &value, self->target->scratch))
        return value;
    note_misfit(self, self->row, leaf);
    return VALUE_NULL;
}

static struct value assemble(struct reading *self, const struct parquet_step *step,
                             uint32_t repetition);

static void add_fields(struct reading *self, const struct parquet_step *step, uint32_t repetition)
{
    const struct type *type = step->to->type;
    for (uint32_t i = 0; i < type->field_count; i++)
        nest_add(&self->decoder->nest, type->fields[i].type,
                 assemble(self, &step->parts[i], repetition));
}

/* `repetition` is the level of the value's first entry in each of its leaves. */
static struct value assemble(struct reading *self, const struct parquet_step *step,
                             uint32_t repetition)
{
    const struct parquet_node *node = step->node;
    if (!node)
        return VALUE_NULL;
    struct leaf_cursor **cursors = self->decoder->cursors, *first = cursors[step->first_leaf];
    if (node->kind == NODE_LEAF)
        return take_value(self, first, repetition);
    uint32_t level = has_entry(first) ? first->definitions[first->at] : 0;
    if (level < node->defined + (node->kind != NODE_ROW)) {
        for (uint32_t i = step->first_leaf; i < step->end_leaf; i++)
            take_entry(cursors[i], repetition);
        return (struct value){.bytes = {""}, .null = level < node->defined};
    }
    struct nest *nest = &self->decoder->nest;
    size_t start = nest_begin(nest);
    add_fields(self, step, repetition);
    while (node->kind != NODE_ROW && !nest_is_over(nest) && has_entry(first) &&
           first->repetitions[first->at] == node->repeated)
        add_fields(self, step, node->repeated);
    wire_fail(&first->reader.pages, nest_is_over(nest) ? NEST_TOO_LARGE : NULL);
    return nest_end(nest, step->to->type, start);
}

static bool is_nested(const struct parquet_step *step)
{
    return step->node && step->node->kind != NODE_LEAF;
}

/* They go first, since large values end the batch early. */
static void read_nested(struct reading *self)
{
    struct batch *batch = self->target->batch;
    struct nest *nest = &self->decoder->nest;
    size_t built_bytes = 0;
    for (self->row = 0; self->row < self->count && built_bytes < NEST_BATCH_BYTES; self->row++) {
        nest_start(nest, self->target->scratch,
                   self->decoder->common.plan->request.record_limit_bytes);
        for (uint32_t c = 0; c < batch->column_count; c++) {
            if (is_nested(&self->layout->columns[c]))
                column_set(&batch->columns[c], self->row,
                           assemble(self, &self->layout->columns[c], 0));
        }
        built_bytes += nest->spent_bytes;
    }
    self->count = self->row;
}

/* A batch ends where a flat column's page does, since its strings lie there. */
static void read_columns(struct reading *self)
{
    const struct parquet_step *steps = self->layout->columns;
    struct batch *batch = self->target->batch;
    bool has_nested = false;
    for (uint32_t c = 0; c < batch->column_count; c++) {
        has_nested |= is_nested(&steps[c]);
        if (steps[c].node && !is_nested(&steps[c])) {
            uint32_t ready_count =
                leaf_ready_count(&self->decoder->cursors[steps[c].first_leaf]->reader);
            self->count = MIN(self->count, ready_count);
        }
    }
    if (has_nested)
        read_nested(self);
    for (uint32_t c = 0; c < batch->column_count && self->count; c++) {
        if (!steps[c].node)
            memset(batch->columns[c].nulls, 1, self->count);
        else if (!is_nested(&steps[c]))
            read_flat(self, &self->decoder->cursors[steps[c].first_leaf]->reader,
                      &batch->columns[c]);
    }
}

static bool check_leaves(const struct reading *self, size_t number, bool is_done,
                         struct error *error)
{
    for (uint32_t i = 0; i < self->layout->leaf_count; i++) {
        struct leaf_cursor *cursor = self->decoder->cursors[i];
        struct leaf_reader *reader = &cursor->reader;
        if (is_done && (cursor->at < cursor->count || reader->left_count || reader->unread_count))
            wire_fail(&reader->pages, OUT_OF_STEP);
        if (reader->pages.flaw)
            return error_set(error,
                             "column '%s' of row group %zu cannot be read: %s; get a whole copy of "
                             "the file",
                             reader->leaf->to->name, number + 1, reader->pages.flaw);
    }
    return true;
}

/* Returns whether to go on. */
static bool add_rows(const struct reading *self, uint64_t rows_before)
{
    struct decode_target *target = self->target;
    struct batch *batch = target->batch;
    memset(batch->kinds, ROW_INSERT, self->count);
    if (!self->misfits) {
        for (uint64_t row = 0, *lines = target->lines, count = self->count; row < count; row++)
            lines[row] = rows_before + row + 1;
        batch->rows = self->count;
        return true;
    }
    for (uint32_t row = 0; row < self->count; row++) {
        const struct parquet_leaf *misfit = self->misfits[row];
        if (misfit && !target->reject(target->context, slice_of(""), rows_before + row + 1, 1,
                                      conversion_explain(&misfit->conversion, misfit->to->name,
                                                         target->scratch)))
            return false;
        for (uint32_t c = 0; !misfit && c < batch->column_count; c++)
            column_set(&batch->columns[c], batch->rows, column_get(&batch->columns[c], row));
        if (!misfit)
            target->lines[batch->rows++] = rows_before + row + 1;
    }
    return true;
}

enum decode_status parquet_decode(struct decoder *common, struct container_block *block,
                                  struct decode_target *target, struct error *error)
{
    const struct parquet_layout *layout = block->layout;
    size_t number = block->offset / layout->stride_bytes;
    const struct parquet_group *group = &layout->groups[number];
    struct reading self = {
        (struct parquet_decoder *)common, layout, target,
        (uint32_t)MIN(MIN(target->capacity, BATCH_ROWS), group->row_count - block->taken)};
    if (block->taken == 0)
        open_group(self.decoder, layout, group, block->data);
    read_columns(&self);
    uint64_t rows_before = group->first_row + block->taken;
    block->taken += self.count;
    bool is_done = block->taken == group->row_count;
    if (!check_leaves(&self, number, is_done, error) || !add_rows(&self, rows_before))
        return DECODE_STOPPED;
    return is_done ? DECODE_STARVED : DECODE_FULL;
}

void parquet_close(struct decoder *common)
{
    struct parquet_decoder *decoder = (struct parquet_decoder *)common;
    for (uint32_t i = 0; i < decoder->cursor_count; i++) {
        leaf_free(&decoder->cursors[i]->reader);
        free(decoder->cursors[i]);
    }
    free(decoder->cursors);
    bytes_free(&decoder->nest.stack);
}
