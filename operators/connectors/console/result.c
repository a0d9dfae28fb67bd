/* Where a bare SELECT goes. Endless input is shown change by change. Bounded input is kept in
 * state, and at the end it is handed to the staging thread, which sorts and prints it.
 *
 * An entry's key is the row, after its arrival if the input only appends. */
#include <unistd.h>

#include "dataplane/memory.h"
#include "dataplane/row.h"
#include "operators/connectors/console/result_rows.h"

#define PRINT_BYTES ((size_t)64 * 1024)

static const struct option_spec OPTIONS[] = {{0}};

struct result_table {
    struct table_definition definition;
    struct option_pair connector;
    uint32_t shown_count;
    struct sort_order order;
};

struct result_subtask {
    struct table *rows;
    uint64_t next_arrival;
    struct bytes key;
};

struct final_table {
    struct stage *stage;
    struct result_reader reader;
    struct arena arena;
    struct final_row *rows;
    size_t count;
};

/* If the rows can change, each starts with its kind. */
static void encode_changes(struct op *op, const struct batch *batch)
{
    const struct result_spec *spec = op->spec;
    uint32_t first = spec->printer.grid.shows_kinds, count = spec->printer.grid.row->field_count;
    struct batch *shown = batch_like(op->scratch, batch, first + count);
    memcpy(shown->columns + first, batch->columns, count * sizeof *batch->columns);
    shown->kinds = arena_zalloc(op->scratch, batch->rows);
    if (first)
        shown->columns[0] = column_new(op->scratch, LAYOUT_BYTES, batch->rows);
    for (uint32_t row = 0; first && row < batch->rows; row++)
        column_set(shown->columns, row,
                   (struct value){.bytes = slice_of(row_kind_name(batch->kinds[row]))});
    encoder_write_stream(spec->printer.encoder, shown, 0, shown->rows, operator_write(op));
}

static uint32_t changes_process(struct op *op, uint32_t input UNUSED, const struct batch *batch)
{
    const struct printer *printer = &((const struct result_spec *)op->spec)->printer;
    const struct grid *grid = &printer->grid;
    if (printer->encoder) {
        encode_changes(op, batch);
        return batch->rows;
    }
    struct value *values = ARENA_NEW(op->scratch, struct value, grid->row->field_count);
    for (uint32_t row = 0; row < batch->rows; row++) {
        for (uint32_t c = 0; c < grid->row->field_count; c++)
            values[c] = column_get(&batch->columns[c], row);
        grid_write_row(grid, batch->kinds[row], values, operator_write(op));
    }
    return batch->rows;
}

static const struct operator_class CHANGES_OPERATOR = {
    .is_sink = true,
    .writer = &TERMINAL_WRITER,
    .process = changes_process,
};

static void result_open(struct op *op)
{
    struct result_subtask *subtask = op->state;
    const struct result_spec *spec = op->spec;
    subtask->rows = operator_table(
        op, &(struct table_options){.name = spec->only_appends ? "rows" : "row counts"});
}

static void note_arrival(void *context, struct entry *entry)
{
    struct result_subtask *subtask = context;
    const struct tally *tally = entry_value(entry);
    subtask->next_arrival = MAX(subtask->next_arrival, tally->arrival + 1);
}

static void result_restored(struct op *op)
{
    table_each(((struct result_subtask *)op->state)->rows, note_arrival, op->state);
}

static uint32_t result_process(struct op *op, uint32_t input UNUSED, const struct batch *batch)
{
    struct result_subtask *subtask = op->state;
    const struct result_spec *spec = op->spec;
    const struct slice *rows = rows_encode_all(op->scratch, batch);
    struct bytes *key = &subtask->key;
    for (uint32_t row = 0; row < batch->rows && !operator_has_failed(op); row++) {
        key->size = 0;
        if (spec->only_appends)
            bytes_append(key, &subtask->next_arrival, sizeof subtask->next_arrival);
        bytes_append(key, rows[row].data, rows[row].size);
        struct entry *entry = table_find(subtask->rows, bytes_slice(key));
        if (!entry && row_kind_retracts(batch->kinds[row]))
            continue;
        if (!entry) {
            entry = table_add(subtask->rows, bytes_slice(key), batch->groups[row],
                              sizeof(struct tally));
            ((struct tally *)entry_value(entry))->arrival = subtask->next_arrival++;
        }
        struct tally *tally = table_touch(subtask->rows, entry);
        tally->count += row_kind_retracts(batch->kinds[row]) ? -1 : 1;
        if (tally->count == 0)
            table_delete(subtask->rows, entry);
    }
    return batch->rows;
}

static void hand_over(void *context, struct entry *entry)
{
    struct op *op = context;
    bool only_appends = ((const struct result_spec *)op->spec)->only_appends;
    size_t prefix_bytes = only_appends ? sizeof(uint64_t) : 0;
    struct slice key = entry_key(entry);
    struct row_frame frame = {*(struct tally *)entry_value(entry), key.size - prefix_bytes};
    struct bytes *out = operator_write(op);
    bytes_append(out, &frame, sizeof frame);
    bytes_append(out, key.data + prefix_bytes, frame.size_bytes);
}

/* One long step, but it is the task's last: no row waits behind it. */
static void result_finish(struct op *op)
{
    if (op->subtask != 0)
        return;
    table_each(((struct result_subtask *)op->state)->rows, hand_over, op);
    bytes_append(operator_write(op), &(struct row_frame){0}, sizeof(struct row_frame));
}

static void result_close(struct op *op)
{
    bytes_free(&((struct result_subtask *)op->state)->key);
}

static int by_order(const void *left, const void *right, void *reader)
{
    return result_compare(reader, left, right);
}

static bool print_table(struct final_table *table, struct error *error)
{
    const struct result_reader *reader = &table->reader;
    struct printer printer = reader->spec->printer;
    struct bytes text = {0};
    if (table->count)
        qsort_r(table->rows, table->count, sizeof *table->rows, by_order, &table->reader);
    printer.grid = grid_new(&table->arena, printer.grid.row, printer.grid.zone, false);
    for (size_t i = 0; !printer.encoder && i < table->count; i++)
        grid_fit_row(&printer.grid, result_values(reader, &table->rows[i]), &text);
    text.size = 0;
    printer_begin(&printer, &table->arena, &text);
    bool ok = true;
    for (size_t i = 0; ok && i < table->count; i++) {
        for (int64_t copy = 0; ok && copy < table->rows[i].frame.tally.count; copy++) {
            printer_add(&printer, result_values(reader, &table->rows[i]), &text);
            if (text.size >= PRINT_BYTES) {
                ok = terminal_write(table->stage, STDOUT_FILENO, bytes_slice(&text), error);
                text.size = 0;
            }
        }
    }
    printer_end(&printer, &text);
    ok = ok && terminal_write(table->stage, STDOUT_FILENO, bytes_slice(&text), error);
    bytes_free(&text);
    return ok;
}

static void *final_table_open(const struct sink_start *start, struct error *error UNUSED)
{
    struct final_table *table = NEW(struct final_table, 1);
    table->stage = start->stage;
    table->reader = result_reader_new(&table->arena, start->stage->node->spec);
    return table;
}

static bool final_table_write(void *context, struct slice records, struct error *error)
{
    struct final_table *table = context;
    records = arena_copy_slice(&table->arena, records);
    for (size_t at = 0; at < records.size;) {
        struct final_row row = result_take_row(records, &at);
        if (row.frame.tally.count)
            *APPEND(table->rows, table->count) = row;
        else
            return print_table(table, error);
    }
    return true;
}

static void final_table_close(void *context)
{
    struct final_table *table = context;
    arena_free(&table->arena);
    free(table->rows);
    free(table);
}

static const struct sink_writer_class FINAL_TABLE_WRITER = {
    .open = final_table_open,
    .write = final_table_write,
    .close = final_table_close,
};

static const struct operator_class FINAL_TABLE_OPERATOR = {
    .state_size = sizeof(struct result_subtask),
    .is_sink = true,
    .writer = &FINAL_TABLE_WRITER,
    .open = result_open,
    .restored = result_restored,
    .process = result_process,
    .finish = result_finish,
    .close = result_close,
};

const struct table_definition *connector_result_table(struct arena *arena,
                                                      const struct type *schema,
                                                      uint32_t shown_count, struct sort_order order,
                                                      const char *where)
{
    struct result_table *table = ARENA_NEW(arena, struct result_table, 1);
    *table = (struct result_table){{"result", where, schema, .options = {1, &table->connector}},
                                   {"connector", RESULT_CONNECTOR.name, where},
                                   shown_count,
                                   order};
    return &table->definition;
}

static bool describe_sink(struct arena *arena UNUSED, const struct table_definition *table UNUSED,
                          const struct connector_settings *settings UNUSED,
                          struct table_traits *traits, struct error *error UNUSED)
{
    *traits = terminal_traits("result", CHANGELOG_RETRACT);
    return true;
}

/* Rows wait for the end if there is one, unless they are to be seen as they come, or are final and
 * need no common width. */
static const struct operator_class *choose_class(const struct result_spec *spec,
                                                 enum result_mode mode)
{
    if (mode == RESULT_TABLE && isatty(STDOUT_FILENO))
        return &LIVE_TABLE_OPERATOR;
    bool may_stream = mode == RESULT_CHANGELOG || (mode > RESULT_CHANGELOG && spec->only_appends);
    return spec->is_bounded && (!may_stream || spec->order.count) ? &FINAL_TABLE_OPERATOR
                                                                  : &CHANGES_OPERATOR;
}

static bool plan_sink(struct arena *arena, const struct sink_spec *sink,
                      const struct connector_settings *settings, struct node *node,
                      struct error *error)
{
    struct result_spec *spec = ARENA_NEW(arena, struct result_spec, 1);
    const struct type *row = sink->table->physical;
    const struct result_table *table = CONTAINER_OF(sink->table, struct result_table, definition);
    *spec = (struct result_spec){
        .row = row,
        .terminal = {STDOUT_FILENO},
        .order = table->order,
        .only_appends = sink->changelog == CHANGELOG_APPEND,
        .is_bounded = sink->input_is_bounded,
    };
    node->class = choose_class(spec, settings->result_mode);
    node->spec = spec;
    bool shows_kinds = node->class == &CHANGES_OPERATOR &&
                       (settings->result_mode < RESULT_JSON || !spec->only_appends);
    if (!printer_plan(&spec->printer, arena, type_row(arena, row->fields, table->shown_count),
                      shows_kinds, settings, error))
        return error_prefix(error, "%s: ", sink->table->where);
    struct bytes heading = {0};
    struct printer first = spec->printer;
    if (node->class == &CHANGES_OPERATOR)
        grid_fit_types(&spec->printer.grid);
    printer_begin(&first, arena, &heading);
    spec->terminal.heading = arena_take(arena, &heading);
    return true;
}

const struct connector RESULT_CONNECTOR = {
    .name = "select result",
    .help = "Shows the result of a bare SELECT",
    .options = OPTIONS,
    .describe_sink = describe_sink,
    .plan_sink = plan_sink,
};
