#include "operators/connectors/source/emitter.h"

#include "dataplane/clock.h"
#include "dataplane/log.h"
#include "operators/connectors/common/table.h"
#include "operators/expression/nested.h"
#include "operators/expression/value.h"

#define HOUR_MS (3600 * 1000LL)
/* A jump is worth a notice if it dwarfs all the time that this many rows or more have covered. */
#define JUMP_AFTER_ROWS 100
#define JUMP_FACTOR 100

/* The output of one batch, which leaves in pieces with a watermark after each. */
struct pieces {
    const struct batch *output;
    const uint16_t *kept; /* the timed row of each output row, or NULL if they are the same */
    uint32_t sent;
    bool has_late_row;
};

struct emitter emitter_new(const struct scan_spec *spec, const struct connector_settings *settings)
{
    return (struct emitter){spec, settings, .watermark_ms = TIME_MIN, .first_ms = TIME_MIN};
}

void emitter_advance(struct op *op, struct emitter *emitter, int64_t watermark_ms)
{
    if (watermark_ms <= emitter->watermark_ms)
        return;
    emitter->watermark_ms = watermark_ms;
    operator_advance_watermark(op, watermark_ms);
}

static const char *time_text(struct op *op, int64_t time_ms)
{
    char *text = arena_alloc(op->scratch, CALENDAR_TEXT_BYTES + 1);
    *moment_write(text, (struct moment){.seconds = floor_div(time_ms, 1000)}, ' ', 0) = '\0';
    return text;
}

/* Keeps the origin's places in step with a batch that has lost rows. */
static void keep_places(struct op *op, struct batch_origin *origin, const uint16_t *kept,
                        uint32_t count)
{
    if (!origin->places.numbers)
        return;
    uint64_t *places = arena_alloc(op->scratch, count * sizeof *places);
    for (uint32_t i = 0; i < count; i++)
        places[i] = origin->places.numbers[kept[i]];
    origin->places.numbers = places;
}

static bool reject_row(struct op *op, const struct emitter *emitter, const struct batch *batch,
                       uint32_t row, const struct batch_origin *origin, const char *reason)
{
    struct bytes text = {0};
    for (uint32_t c = 0; c < batch->column_count; c++) {
        bytes_append_text(&text, c ? ", " : "");
        value_write(&text, emitter->spec->row.outputs[c]->type, column_get(&batch->columns[c], row),
                    emitter->settings->zone);
    }
    bool go_on = reject_record(
        op, emitter->settings->bad_rows, batch->groups[row], emitter->spec->table->name,
        row_place(op->scratch, &origin->places, row), reason, bytes_slice(&text));
    bytes_free(&text);
    return go_on;
}

/* Rejects the rows that `nulls` marks. Returns NULL if the job has failed. */
static const struct batch *without_nulls(struct op *op, const struct emitter *emitter,
                                         const struct batch *batch, struct batch_origin *origin,
                                         const uint8_t *nulls, bool spares_retractions,
                                         const char *reason)
{
    uint16_t kept[BATCH_ROWS];
    uint32_t count = 0;
    for (uint32_t row = 0; row < batch->rows; row++) {
        if (!nulls[row] || (spares_retractions && row_kind_retracts(batch->kinds[row])))
            kept[count++] = (uint16_t)row;
        else if (!reject_row(op, emitter, batch, row, origin, reason))
            return NULL;
    }
    keep_places(op, origin, kept, count);
    return batch_gather(op->scratch, batch, kept, count);
}

/* Whether a value of a NOT NULL type is NULL, or is a ROW with such a field. */
static bool breaks_not_null(const struct type *type, struct value value)
{
    if (value.null || type->kind != TYPE_ROW)
        return value.null;
    struct nested_reader fields = nested_open(type, value.bytes);
    for (const struct field *field = type->fields; nested_next(&fields, &value); field++) {
        if (field->type->not_null && breaks_not_null(field->type, value))
            return true;
    }
    return false;
}

static const uint8_t *find_breaches(struct op *op, const struct type *type,
                                    const struct column *column, uint32_t rows)
{
    if (type->kind != TYPE_ROW)
        return column->nulls;
    uint8_t *breaches = arena_alloc(op->scratch, rows);
    for (uint32_t row = 0; row < rows; row++)
        breaches[row] = breaks_not_null(type, column_get(column, row));
    return breaches;
}

/* The plan relies on NOT NULL. A delete by key needs no more than its key. */
static const struct batch *without_forbidden_nulls(struct op *op, const struct emitter *emitter,
                                                   const struct batch *batch,
                                                   struct batch_origin *origin)
{
    const struct scan_spec *spec = emitter->spec;
    struct column_list key = spec->table->primary_key;
    for (uint32_t p = 0; batch && p < spec->path_count; p++) {
        const struct type *type = spec->row.outputs[p]->type;
        if (!type->not_null)
            continue;
        const uint8_t *nulls = find_breaches(op, type, &batch->columns[p], batch->rows);
        if (LIKELY(!memchr(nulls, 1, batch->rows)))
            continue;
        bool is_key = column_list_find(key, spec->paths[p].indexes[0]) != NO_COLUMN;
        const char *reason = arena_printf(
            op->scratch,
            "column '%s'%s is NULL or missing, but it %s; name it as the data does, %s",
            spec->row.input->fields[p].name, type->kind == TYPE_ROW ? ", or a field of it," : "",
            is_key ? "belongs to the PRIMARY KEY" : "is declared NOT NULL",
            is_key ? "or mend the row" : "mend the row, or remove the NOT NULL");
        batch = without_nulls(op, emitter, batch, origin, nulls, key.count && !is_key, reason);
    }
    return batch;
}

static const struct batch *without_untimed(struct op *op, const struct emitter *emitter,
                                           const struct batch *batch, struct batch_origin *origin)
{
    const uint8_t *nulls = batch->columns[emitter->spec->time_column].nulls;
    if (LIKELY(!memchr(nulls, 1, batch->rows)))
        return batch;
    /* A delete by key, such as a tombstone, takes its row and its time from state downstream. */
    return without_nulls(op, emitter, batch, origin, nulls,
                         emitter->spec->table->primary_key.count > 0,
                         "the WATERMARK column is NULL, but every row needs an event time; mend "
                         "the row, or compute the column with COALESCE");
}

/* The clock, as the time column would show it. */
static int64_t clock_ms(struct op *op, const struct emitter *emitter)
{
    int64_t now_ms = operator_wall_ms(op);
    if (emitter->spec->row.outputs[emitter->spec->time_column]->type->kind == TYPE_TIMESTAMP_LTZ)
        return now_ms;
    return now_ms + 1000LL * zone_offset_at(emitter->settings->zone, floor_div(now_ms, 1000));
}

/* The latest time of a row that moves the watermark. */
static int64_t horizon_ms(struct op *op, const struct emitter *emitter)
{
    int64_t limit_ms = emitter->settings->future_limit_ms;
    return limit_ms ? clock_ms(op, emitter) + limit_ms : TIME_MAX;
}

/* A row would take its split's watermark to `to_ms`, which is far. Returns whether it may. */
static bool allow_leap(struct op *op, struct emitter *emitter, const struct batch_origin *origin,
                       uint32_t row, int64_t time_ms, int64_t from_ms, int64_t to_ms)
{
    int64_t ahead_ms = time_ms - clock_ms(op, emitter),
            limit_ms = emitter->settings->future_limit_ms;
    if (limit_ms && ahead_ms > limit_ms) {
        if (!emitter->told_of_future)
            log_warning("%s: the row is dated %s, past table.exec.source.future-limit; such rows "
                        "are kept, but do not move the watermark",
                        row_place(op->scratch, &origin->places, row), time_text(op, time_ms));
        emitter->told_of_future = true;
        return false;
    }
    if (from_ms == TIME_MIN) {
        emitter->first_ms = emitter->first_ms == TIME_MIN ? to_ms : MIN(emitter->first_ms, to_ms);
        return true;
    }
    if (emitter->first_ms == TIME_MIN)
        emitter->first_ms = from_ms;
    bool into_future = ahead_ms > HOUR_MS && from_ms <= time_ms - ahead_ms;
    bool out_of_scale = emitter->rows + row >= JUMP_AFTER_ROWS &&
                        (to_ms - from_ms) / JUMP_FACTOR > from_ms - emitter->first_ms;
    if (!emitter->told_of_jump && to_ms - from_ms > HOUR_MS && (into_future || out_of_scale)) {
        log_warning("%s: the row moves the watermark from %s to %s, so rows before that are late%s",
                    row_place(op->scratch, &origin->places, row), time_text(op, from_ms),
                    time_text(op, to_ms),
                    into_future ? "; a lower table.exec.source.future-limit guards against that"
                                : "");
        emitter->told_of_jump = true;
    }
    return true;
}

static int64_t subtask_watermark(const struct emitter *emitter, const struct batch_origin *origin,
                                 int64_t split_ms)
{
    return MAX(emitter->watermark_ms, MIN(split_ms, origin->others_ms));
}

/* Emits what the timed rows before `end` gave. */
static void send_piece(struct op *op, struct pieces *pieces, uint32_t end)
{
    uint32_t first = pieces->sent, last = end;
    if (pieces->kept) {
        for (last = first; last < pieces->output->rows && pieces->kept[last] < end;)
            last++;
    }
    if (last > first) {
        if (pieces->has_late_row)
            operator_fence(op);
        operator_emit(op, last - first == pieces->output->rows
                              ? pieces->output
                              : batch_slice(op->scratch, pieces->output, first, last - first));
    }
    pieces->sent = last;
    pieces->has_late_row = false;
}

/* The usual case: even the watermark that follows the whole batch is behind all its rows, and has
 * not leapt. Then it moves the split's watermark and returns true. */
static bool pass_if_punctual(struct op *op, const struct emitter *emitter,
                             const struct batch *timed, struct column marks,
                             struct batch_origin *origin)
{
    if (memchr(marks.nulls, 1, timed->rows))
        return false;
    const int64_t *times_us = timed->columns[emitter->spec->time_column].i64;
    int64_t earliest_us = INT64_MAX, latest_us = INT64_MIN, highest_us = INT64_MIN;
    for (uint32_t row = 0, rows = timed->rows; row < rows; row++) {
        earliest_us = MIN(earliest_us, times_us[row]);
        latest_us = MAX(latest_us, times_us[row]);
        highest_us = MAX(highest_us, marks.i64[row]);
    }
    int64_t split_ms = MAX(origin->watermark_ms, floor_div(highest_us, 1000));
    if (split_ms > origin->watermark_ms + HOUR_MS ||
        floor_div(latest_us, 1000) > horizon_ms(op, emitter) ||
        floor_div(earliest_us, 1000) <= subtask_watermark(emitter, origin, split_ms))
        return false;
    origin->watermark_ms = split_ms;
    return true;
}

/* A row that is ahead of the subtask's watermark is late for nobody, so the watermark only has to
 * be passed on before a row that is not. */
static void cut_at_late_rows(struct op *op, struct emitter *emitter, const struct batch *timed,
                             struct column marks, struct pieces *pieces,
                             struct batch_origin *origin)
{
    const int64_t *times_us = timed->columns[emitter->spec->time_column].i64;
    int64_t latest_ms = horizon_ms(op, emitter);
    int64_t split_ms = origin->watermark_ms, others_ms = origin->others_ms;
    int64_t subtask_ms = subtask_watermark(emitter, origin, split_ms);
    for (uint32_t row = 0; row < timed->rows; row++) {
        int64_t time_ms = floor_div(times_us[row], 1000);
        if (UNLIKELY(time_ms <= subtask_ms)) {
            if (subtask_ms > emitter->watermark_ms) {
                send_piece(op, pieces, row);
                if (operator_has_failed(op))
                    return;
                emitter_advance(op, emitter, subtask_ms);
            }
            pieces->has_late_row = true;
        }
        int64_t mark_ms = marks.nulls[row] ? TIME_MIN : floor_div(marks.i64[row], 1000);
        mark_ms = MAX(mark_ms, split_ms);
        if (UNLIKELY(mark_ms > split_ms + HOUR_MS || time_ms > latest_ms) &&
            !allow_leap(op, emitter, origin, row, time_ms, split_ms, mark_ms))
            continue;
        split_ms = mark_ms;
        subtask_ms = MAX(subtask_ms, MIN(split_ms, others_ms));
    }
    origin->watermark_ms = split_ms;
}

static bool emit_batch(struct op *op, struct emitter *emitter, const struct batch *read,
                       struct batch_origin *origin)
{
    const struct scan_spec *spec = emitter->spec;
    uint16_t kept[BATCH_ROWS];
    const struct batch *rows = calc_apply(op, &spec->row, read, &origin->places, kept);
    if (rows && rows->rows < read->rows)
        keep_places(op, origin, kept, rows->rows);
    rows = without_forbidden_nulls(op, emitter, rows, origin);
    if (rows && spec->time_column != NO_COLUMN)
        rows = without_untimed(op, emitter, rows, origin);
    if (!rows || rows->rows == 0)
        return rows != NULL;

    struct pieces pieces = {.output = calc_apply(op, &spec->output, rows, &origin->places, kept)};
    if (!pieces.output)
        return false;
    if (pieces.output->rows < rows->rows)
        pieces.kept = kept;
    if (spec->time_column == NO_COLUMN) {
        send_piece(op, &pieces, rows->rows);
        return !operator_has_failed(op);
    }
    struct column marks;
    if (evaluate_column(op, spec->watermark, rows, &marks) &&
        !pass_if_punctual(op, emitter, rows, marks, origin))
        cut_at_late_rows(op, emitter, rows, marks, &pieces, origin);
    if (operator_has_failed(op))
        return false;
    send_piece(op, &pieces, rows->rows);
    emitter_advance(op, emitter, subtask_watermark(emitter, origin, origin->watermark_ms));
    emitter->rows += rows->rows;
    return !operator_has_failed(op);
}

bool emitter_emit(struct op *op, struct emitter *emitter, const struct batch *read,
                  struct batch_origin *origin)
{
    const uint64_t *places = origin->places.numbers;
    counter_add(&op->counters.rows_scanned, read->rows);
    for (uint32_t first = 0; first < read->rows; first += BATCH_ROWS) {
        uint32_t count = MIN(read->rows - first, BATCH_ROWS);
        origin->places.numbers = places ? places + first : NULL;
        if (!emit_batch(op, emitter,
                        count == read->rows ? read : batch_slice(op->scratch, read, first, count),
                        origin))
            return false;
    }
    return true;
}

bool scan_read_options(const struct scan_spec *spec, struct connector_settings *settings,
                       struct aligner_spec *alignment, struct error *error)
{
    static const char IDLE[] = "scan.watermark.idle-timeout";
    static const char GROUP[] = "scan.watermark.alignment.group";
    static const char DRIFT[] = "scan.watermark.alignment.max-drift";
    struct options options = spec->table->options;
    if (options_pair(options, NULL, IDLE))
        settings->idle_timeout_ms = options_integer(options, TABLE_OPTIONS, IDLE) / NS_PER_MS;
    const struct option_pair *group = options_pair(options, NULL, GROUP);
    const struct option_pair *limit = options_pair(options, NULL, DRIFT);
    const struct option_pair *given = group ? group : limit;
    if (!given)
        return true;
    if (!group || !limit)
        return error_set(error, "%s: '%s' needs '%s' as well; set both, or neither", given->where,
                         given->key, group ? DRIFT : GROUP);
    if (spec->time_column == NO_COLUMN)
        return error_set(error,
                         "%s: table '%s' has no watermark to align; declare one with WATERMARK "
                         "FOR, or remove the scan.watermark.alignment options",
                         given->where, spec->table->name);
    *alignment = (struct aligner_spec){group->value,
                                       options_integer(options, TABLE_OPTIONS, DRIFT) / NS_PER_MS};
    return true;
}

bool scan_reads_metadata(const struct scan_spec *scan, const char *key)
{
    uint32_t physical_count = scan->table->physical->field_count;
    for (uint32_t p = 0; p < scan->path_count; p++) {
        uint32_t column = scan->paths[p].indexes[0];
        if (column >= physical_count &&
            strcmp(scan->table->metadata[column - physical_count].key, key) == 0)
            return true;
    }
    return false;
}

const struct expr *scan_path_expr(const struct expr_context *context, const struct expr *column,
                                  struct field_path path, struct error *error)
{
    for (uint32_t level = 1; column && level < path.depth; level++) {
        struct value index = {.i64 = path.indexes[level]};
        const struct expr *args[] = {column,
                                     expr_literal(context->arena, type_of(TYPE_INT), index)};
        column = expr_call(context, "FIELD", args, 2, NULL, error);
    }
    return column;
}
