/* A result that updates in place on a terminal. The staging thread keeps the rows, so this is only
 * for a job without checkpoints. At the end it prints them as an ordinary table.
 *
 * The cursor rests on an empty line above the table, so a warning takes that line and stays. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "checkpoint/state/tree.h"
#include "dataplane/clock.h"
#include "dataplane/memory.h"
#include "dataplane/row.h"
#include "operators/connectors/console/result_rows.h"

#define PAINT_INTERVAL_NS (100 * NS_PER_MS)
#define FIRST_ROWS_PRINTED 10000
#define LAST_ROWS_PRINTED 100
/* The empty line, the heading, the last rule, the count, and the prompt before all. */
#define OTHER_LINES 7
#define CLEAR_BELOW "\r\033[J"
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"

struct live_row {
    struct tree_node node;
    struct final_row row;
    char bytes[];
};

struct live_table {
    struct stage *stage;
    struct arena arena;
    struct result_reader reader;
    struct printer printer;
    struct tree rows;
    uint64_t row_count; /* with those that are not kept */
    uint64_t most_printed;
    bool keeps_all, shows_last, is_stale;
    int64_t due_ns;
    struct final_row sought;
};

static uint32_t live_process(struct op *op, uint32_t input UNUSED, const struct batch *batch)
{
    const struct slice *rows = rows_encode_all(op->scratch, batch);
    struct bytes *out = operator_write(op);
    for (uint32_t row = 0; row < batch->rows; row++) {
        struct row_frame frame = {{row_kind_retracts(batch->kinds[row]) ? -1 : 1}, rows[row].size};
        bytes_append(out, &frame, sizeof frame);
        bytes_append(out, rows[row].data, rows[row].size);
    }
    return batch->rows;
}

static const struct final_row *row_of(const struct tree_node *node)
{
    return &CONTAINER_OF(node, struct live_row, node)->row;
}

static int by_order(const void *context, const struct tree_node *node)
{
    const struct live_table *table = context;
    return result_compare(&table->reader, &table->sought, row_of(node));
}

static void drop_row(struct live_table *table, struct tree_node *node)
{
    tree_remove(&table->rows, node);
    free(CONTAINER_OF(node, struct live_row, node));
}

static void apply(struct live_table *table, struct final_row row)
{
    row.frame.tally.arrival = table->reader.spec->only_appends ? table->row_count : 0;
    table->sought = row;
    if (row.frame.tally.count < 0) {
        struct tree_node *node = tree_seek(&table->rows, by_order, table);
        if (node && by_order(table, node) == 0) {
            drop_row(table, node);
            table->row_count--;
        }
        return;
    }
    table->row_count++;
    struct live_row *added = memory_alloc(sizeof *added + row.bytes.size);
    added->row = (struct final_row){
        row.frame, {memcpy(added->bytes, row.bytes.data, row.bytes.size), row.bytes.size}};
    tree_insert(&table->rows, &added->node, by_order, table);
    if (!table->keeps_all && tree_count(&table->rows) > table->most_printed)
        drop_row(table, (table->shows_last ? tree_first : tree_last)(&table->rows));
}

static void write_table(struct live_table *table, uint64_t most_rows, struct bytes *out)
{
    uint64_t kept = tree_count(&table->rows), count = MIN(kept, most_rows);
    const struct tree_node *first = tree_at(&table->rows, table->shows_last ? kept - count : 0),
                           *node = first;
    struct printer *printer = &table->printer;
    struct bytes cell = {0};
    for (uint64_t i = 0; i < count; i++, node = tree_next(node))
        grid_fit_row(&printer->grid, result_values(&table->reader, row_of(node)), &cell);
    bytes_free(&cell);
    printer->row_count = 0;
    printer_begin(printer, &table->arena, out);
    for (node = first; printer->row_count < count; node = tree_next(node))
        printer_add(printer, result_values(&table->reader, row_of(node)), out);
    printer_end(printer, out);
    if (count < table->row_count) {
        out->size--;
        bytes_printf(out, ", the %s of %" PRIu64 "\n", table->shows_last ? "last" : "first",
                     table->row_count);
    }
}

static bool paint(void *context, struct error *error)
{
    struct live_table *table = context;
    if (!table->is_stale || clock_now_ns() < table->due_ns)
        return true;
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    int height = size.ws_row ? size.ws_row : 24, line_count = 0;
    struct bytes text = {0};
    bytes_append_text(&text, CLEAR_BELOW WRAP_OFF "\n");
    write_table(table, (uint64_t)MAX(height - OTHER_LINES, 1), &text);
    text.size--;
    for (size_t at = 0; at < text.size; at++)
        line_count += text.data[at] == '\n';
    bytes_printf(&text, WRAP_ON "\r\033[%dA", line_count);
    bool ok = terminal_write(table->stage, STDOUT_FILENO, bytes_slice(&text), error);
    bytes_free(&text);
    /* The first rows need not wait behind the empty table. */
    table->due_ns = table->row_count ? clock_now_ns() + PAINT_INTERVAL_NS : 0;
    table->is_stale = false;
    return ok;
}

static bool live_write(void *context, struct slice records, struct error *error)
{
    struct live_table *table = context;
    for (size_t at = 0; at < records.size;)
        apply(table, result_take_row(records, &at));
    table->is_stale = true;
    return paint(table, error);
}

static void *live_open(const struct sink_start *start, struct error *error UNUSED)
{
    const struct result_spec *spec = start->stage->node->spec;
    struct live_table *table = NEW(struct live_table, 1);
    *table = (struct live_table){
        start->stage, .printer = spec->printer, .keeps_all = !spec->only_appends,
        .shows_last = spec->only_appends && !spec->is_bounded, .is_stale = true};
    table->most_printed = table->shows_last ? LAST_ROWS_PRINTED : FIRST_ROWS_PRINTED;
    table->reader = result_reader_new(&table->arena, spec);
    return table;
}

static void live_close(void *context)
{
    struct live_table *table = context;
    struct bytes text = {0};
    bytes_append_text(&text, CLEAR_BELOW WRAP_ON);
    write_table(table, table->most_printed, &text);
    fwrite(text.data, 1, text.size, stdout);
    fflush(stdout);
    bytes_free(&text);
    while (table->rows.root)
        drop_row(table, table->rows.root);
    arena_free(&table->arena);
    free(table);
}

static const struct sink_writer_class LIVE_TABLE_WRITER = {
    .open = live_open,
    .write = live_write,
    .flush = paint,
    .close = live_close,
};

const struct operator_class LIVE_TABLE_OPERATOR = {
    .is_sink = true,
    .writer = &LIVE_TABLE_WRITER,
    .process = live_process,
};
