/* Turns a source's chunks into batches that have a column for each of the scan's paths. */
#include <inttypes.h>

#include "dataplane/hash.h"
#include "operators/connectors/common/table.h"
#include "operators/connectors/source/mirror.h"
#include "operators/relational/evaluate.h"
#include "operators/text/text.h"

#define FIRST_FINGERPRINT_BYTES 4096
#define LAST_FINGERPRINT_BYTES 256

struct decoding {
    struct op *op;
    const struct source_spec *spec;
    struct source_split *split;
    bool has_lines;
    uint64_t offset; /* of the current message */
    uint64_t rejected_count;
};

static bool reject(void *context, struct slice record, uint64_t line, uint64_t column,
                   const char *reason)
{
    struct decoding *decoding = context;
    decoding->rejected_count++;
    counter_add(&decoding->op->counters.rows_scanned, 1);
    struct arena *scratch = decoding->op->scratch;
    const char *name = decoding->split->public.name;
    const char *position =
        decoding->has_lines ? arena_printf(scratch, "%s:%" PRIu64 ":%" PRIu64, name, line, column)
                            : arena_printf(scratch, "%s@%" PRIu64, name, decoding->offset);
    const char *skip_option = decoding->spec->request.reader->skip_option;
    if (skip_option && decoding->spec->settings.bad_rows == BAD_ROWS_FAIL)
        reason = arena_printf(scratch, "%s; to skip this message alone, add '%s' to '%s'", reason,
                              position, skip_option);
    return reject_record(decoding->op, decoding->spec->settings.bad_rows, decoding->split->group,
                         decoding->spec->scan.table->name, position, reason, record);
}

static struct decode_target target_new(struct decoding *decoding, struct shape shape,
                                       uint32_t capacity)
{
    struct arena *scratch = decoding->op->scratch;
    return (struct decode_target){
        .scratch = scratch,
        .batch = batch_new(scratch, shape, capacity),
        .capacity = capacity,
        .reject = reject,
        .context = decoding,
    };
}

static void place_columns(struct batch *read, const struct planned_part *part,
                          const struct batch *decoded)
{
    for (uint32_t c = 0; c < part->shape.count; c++)
        read->columns[part->columns[c]] = decoded->columns[c];
}

/* The rows of the value's batch, in the split's group, with the value's columns in place. */
static struct batch *read_batch(const struct decoding *decoding, const struct chunk *chunk,
                                const struct batch *values)
{
    struct batch *read = batch_like(decoding->op->scratch, values, decoding->spec->scan.path_count);
    int64_t due_ns = chunk->due_ns ? chunk->due_ns : operator_now_ns(decoding->op);
    uint16_t group = decoding->split->group;
    for (uint32_t row = 0, rows = read->rows; row < rows; row++) {
        read->groups[row] = group;
        read->due_ns[row] = due_ns;
    }
    place_columns(read, &decoding->spec->value, values);
    return read;
}

static bool cast_column(const struct decoding *decoding, const struct expr *cast,
                        const struct batch *supplied, struct column *column)
{
    struct op *op = decoding->op;
    struct error error;
    error_clear(&error);
    struct eval eval = {op->scratch, &error, operator_wall_ms(op)};
    if (expr_eval(cast, &eval, supplied, column))
        return true;
    error_prefix(&error,
                 "%s: a partition or metadata column of table '%s': ", decoding->split->public.name,
                 decoding->spec->scan.table->name);
    operator_fail(op, &error);
    return false;
}

static bool place_metadata(const struct decoding *decoding, struct batch *read,
                           const struct batch *values)
{
    const struct planned_part *part = &decoding->spec->value;
    const uint32_t *columns = part->columns + part->shape.count - part->metadata_count;
    for (uint32_t i = 0; read->rows && i < part->metadata_count; i++) {
        if (!cast_column(decoding, part->metadata_exprs[i], values, &read->columns[columns[i]]))
            return false;
    }
    return true;
}

/* `extra_rows` has the row of `extras` for each of the read batch's. If it is NULL, there is one
 * for them all. */
static bool place_extras(const struct decoding *decoding, struct batch *read,
                         const struct batch *extras, const uint16_t *extra_rows)
{
    const struct source_spec *spec = decoding->spec;
    struct arena *scratch = decoding->op->scratch;
    for (uint32_t c = 0; c < spec->extra.shape.count; c++) {
        struct column *column = &read->columns[spec->extra.columns[c]];
        if (!cast_column(decoding, spec->extra_exprs[c], extras, column))
            return false;
        if (extras->rows != read->rows)
            *column = extra_rows ? column_gather(scratch, column, extra_rows, read->rows)
                                 : column_repeat(scratch, column->layout, column_get(column, 0),
                                                 read->rows);
    }
    return true;
}

void decode_begin_bytes(struct source_subtask *subtask)
{
    struct chunk *chunk = subtask->chunk;
    struct bytes *tail = &chunk->split->read.tail;
    bool is_last = chunk->kind == CHUNK_END;
    subtask->unread_is_tail = is_last || tail->size > CHUNK_HEADROOM_BYTES;
    if (!subtask->unread_is_tail) {
        char *start = chunk->data.data + CHUNK_HEADROOM_BYTES - tail->size;
        if (tail->size)
            memcpy(start, tail->data, tail->size);
        subtask->unread =
            (struct slice){start, chunk->data.size - CHUNK_HEADROOM_BYTES + tail->size};
        return;
    }
    if (!is_last)
        bytes_append(tail, chunk_text(chunk).data, chunk_text(chunk).size);
    memset(bytes_reserve(tail, DECODE_PADDING_BYTES), 0, DECODE_PADDING_BYTES);
    subtask->unread = bytes_slice(tail);
}

void decode_end_bytes(struct source_subtask *subtask)
{
    struct bytes *tail = &subtask->chunk->split->read.tail;
    struct slice unread = subtask->unread;
    if (subtask->unread_is_tail && unread.data != tail->data)
        memmove(tail->data, unread.data, unread.size);
    tail->size = subtask->unread_is_tail ? unread.size : 0;
    if (!subtask->unread_is_tail && unread.size)
        bytes_append(tail, unread.data, unread.size);
}

void position_advance(struct split_position *position, struct slice text, size_t first_bytes,
                      size_t last_bytes)
{
    if (text.size == 0)
        return;
    size_t first = MIN(text.size, first_bytes), last = MIN(text.size, last_bytes);
    if (position->offset == 0)
        position->first = (struct fingerprint){first, hash_bytes(text.data, first)};
    position->last = (struct fingerprint){last, hash_bytes(text.data + text.size - last, last)};
    position->offset += text.size;
}

/* For rows of a stream or a block, whose extras are the split's. */
static struct decoded complete_rows(const struct decoding *decoding, const struct chunk *chunk,
                                    const struct decode_target *target, enum decode_status status)
{
    struct op *op = decoding->op;
    counter_add(&op->counters.bad_rows, target->ignored);
    counter_add(&op->counters.rows_scanned, target->ignored_records);
    struct batch *read = read_batch(decoding, chunk, target->batch);
    if (status == DECODE_STOPPED || !place_metadata(decoding, read, target->batch))
        return (struct decoded){0};
    if (decoding->spec->extra.shape.count && read->rows) {
        struct batch *extras = batch_new(op->scratch, decoding->spec->extras, 1);
        row_decode(chunk->split->extras.data, extras->columns, extras->column_count,
                   batch_add_row(extras, ROW_INSERT, chunk->split->group, 0));
        if (!place_extras(decoding, read, extras, NULL))
            return (struct decoded){0};
    }
    return (struct decoded){read, target->lines, status == DECODE_STARVED};
}

static void pass_text(struct source_subtask *subtask, size_t size_bytes, uint64_t line)
{
    struct split_position *position = &subtask->chunk->split->read.position;
    position_advance(position, (struct slice){subtask->unread.data, size_bytes},
                     FIRST_FINGERPRINT_BYTES, LAST_FINGERPRINT_BYTES);
    subtask->unread = text_after(subtask->unread, size_bytes);
    position->line = line;
}

static struct decoded take_predecoded(const struct decoding *decoding,
                                      struct source_subtask *subtask)
{
    const struct predecoded *piece = subtask->predecoded;
    uint64_t line = decoding->split->read.position.line, *lines = piece->target.lines;
    for (uint32_t row = 0, rows = piece->target.batch->rows; row < rows; row++)
        lines[row] += line;
    pass_text(subtask, piece->size_bytes, line + piece->line_count);
    subtask->predecoded = piece->next;
    return complete_rows(decoding, subtask->chunk, &piece->target,
                         subtask->unread.size ? DECODE_FULL : DECODE_STARVED);
}

struct decoded decode_bytes(struct op *op, struct source_subtask *subtask, uint32_t wanted_rows)
{
    struct source_split *split = subtask->chunk->split;
    struct split_position *position = &split->read.position;
    struct decoding decoding = {op, subtask->spec, split, .has_lines = true};
    if (subtask->predecoded)
        return take_predecoded(&decoding, subtask);

    /* A record takes a byte at least, so a few bytes need no room for a whole batch. */
    size_t most_rows = (subtask->unread.size + 1) * DECODE_ROWS_PER_RECORD;
    uint32_t capacity = (uint32_t)MIN(most_rows, MAX(wanted_rows, DECODE_ROWS_PER_RECORD));
    struct decode_target target = target_new(&decoding, subtask->spec->value.shape, capacity);
    target.lines = arena_alloc(op->scratch, capacity * sizeof *target.lines);
    struct decode_stream stream = {split->public.name, subtask->unread,
                                   subtask->chunk->kind == CHUNK_END, position->line,
                                   &split->read.memo};
    enum decode_status status =
        decoder_read_stream(subtask->decoders[PART_VALUE], &stream, &target);
    if (status != DECODE_STOPPED)
        pass_text(subtask, subtask->unread.size - stream.data.size, stream.line);
    return complete_rows(&decoding, subtask->chunk, &target, status);
}

static bool rejected_before(void *context UNUSED, struct slice record UNUSED, uint64_t line UNUSED,
                            uint64_t column UNUSED, const char *reason UNUSED)
{
    return true;
}

/* After a restore, the records that the position has passed are decoded again, and dropped. */
struct decoded decode_block(struct op *op, struct source_subtask *subtask, uint32_t wanted_rows)
{
    struct chunk *chunk = subtask->chunk;
    struct container_block *block = &chunk->block;
    struct split_position *position = &chunk->split->read.position;
    struct decoding decoding = {op, subtask->spec, chunk->split, .has_lines = true};
    uint64_t passed = position->offset == block->offset ? position->line : 0;
    bool catches_up = block->taken < passed;
    uint32_t capacity = catches_up ? (uint32_t)MIN(passed - block->taken, BATCH_ROWS) : wanted_rows;
    struct decode_target target = target_new(&decoding, subtask->spec->value.shape, capacity);
    target.lines = arena_alloc(op->scratch, capacity * sizeof *target.lines);
    target.reject = catches_up ? rejected_before : reject;
    struct error error;
    error_clear(&error);
    enum decode_status status = subtask->spec->value.format->container->decode(
        subtask->decoders[PART_VALUE], block, &target, &error);
    if (error_is_set(&error)) {
        error_prefix(&error, "%s: ", chunk->split->public.name);
        operator_fail(op, &error);
    }
    if (catches_up)
        target = (struct decode_target){.batch = batch_slice(op->scratch, target.batch, 0, 0)};
    position->offset = status == DECODE_STARVED ? chunk->next_offset : block->offset;
    position->line = status == DECODE_STARVED ? 0 : MAX(block->taken, passed);
    return complete_rows(&decoding, chunk, &target, status);
}

struct decoded decode_rows(struct op *op, struct source_subtask *subtask, uint32_t wanted_rows)
{
    struct chunk *chunk = subtask->chunk;
    struct split_position *position = &chunk->split->read.position;
    struct decoding decoding = {op, subtask->spec, chunk->split, .has_lines = true};
    uint32_t capacity = MIN(chunk->message_count, MAX(wanted_rows, DECODE_ROWS_PER_RECORD));
    struct batch *extras = batch_new(op->scratch, subtask->spec->extras, capacity);
    uint64_t *lines = arena_alloc(op->scratch, capacity * sizeof *lines);
    const char *in = chunk->data.data + chunk->taken_bytes;
    struct slice memo = {0};
    for (uint32_t left = capacity; left; left--, chunk->message_count--) {
        struct row_prefix row;
        memcpy(&row, in, sizeof row);
        if (row.kind == ROW_UPDATE_BEFORE && left == 1 && chunk->message_count > 1)
            break;
        memo = (struct slice){in + sizeof row, row.memo_size};
        in = memo.data + memo.size;
        position->offset = row.offset;
        if (row.is_bad) {
            struct value fault, record;
            in = field_read(field_read(in, LAYOUT_BYTES, &fault), LAYOUT_BYTES, &record);
            if (!reject(&decoding, record.bytes, ++position->line, 1, fault.bytes.data))
                return (struct decoded){0};
        } else if (row.has_values) {
            in = row_decode(in, extras->columns, extras->column_count, extras->rows);
            lines[batch_add_row(extras, row.kind, chunk->split->group, 0)] = ++position->line;
        }
    }
    chunk->taken_bytes = (size_t)(in - chunk->data.data);
    chunk->split->read.memo.size = 0;
    bytes_append(&chunk->split->read.memo, memo.data, memo.size);

    struct batch *read = read_batch(&decoding, chunk, extras);
    if (read->rows && !place_extras(&decoding, read, extras, NULL))
        return (struct decoded){0};
    return (struct decoded){read, lines, chunk->message_count == 0};
}

struct decoded decode_changes(struct op *op, struct source_subtask *subtask, uint32_t wanted_rows)
{
    struct decoding decoding = {op, subtask->spec, subtask->chunk->split};
    const struct batch *extras = mirror_apply(op, subtask, wanted_rows);
    struct batch *read = extras ? read_batch(&decoding, subtask->chunk, extras) : NULL;
    if (!read || (read->rows && !place_extras(&decoding, read, extras, NULL)))
        return (struct decoded){0};
    return (struct decoded){read, NULL, subtask->chunk->message_count == 0};
}

static void add_null_row(struct batch *batch, enum row_kind kind)
{
    uint32_t row = batch_add_row(batch, kind, 0, 0);
    for (uint32_t c = 0; c < batch->column_count; c++)
        column_set(&batch->columns[c], row, VALUE_NULL);
}

/* Between messages, `keys` has a row for each of `values`, if the table has a key's format. */
struct message_targets {
    struct decode_target values, keys;
    struct decode_target keyless; /* has no batch until it is needed */
    const void *keyless_fetched;
};

/* Adds a row, with those of its columns that `from` has. `to` and `from` are parts of one spec. */
static void add_shared_columns(struct decode_target *target, const struct planned_part *to,
                               const struct planned_part *from, const struct batch *batch,
                               uint32_t row)
{
    decode_target_reserve(target);
    add_null_row(target->batch, ROW_UPDATE_AFTER);
    for (uint32_t c = 0; c < to->shape.count; c++) {
        uint32_t found = column_list_find((struct column_list){from->shape.count, from->columns},
                                          to->columns[c]);
        if (found != NO_COLUMN)
            column_set(&target->batch->columns[c], target->batch->rows - 1,
                       column_get(&batch->columns[found], row));
    }
}

/* An upsert without a key takes the key's columns from its value. */
static bool decode_keyless(struct decoding *decoding, struct source_subtask *subtask,
                           struct slice value, struct message_targets *targets)
{
    const struct source_spec *spec = decoding->spec;
    if (!targets->keyless.batch)
        targets->keyless = target_new(decoding, spec->keyless.shape, DECODE_ROWS_PER_RECORD);
    struct batch *whole = targets->keyless.batch;
    whole->rows = 0;
    targets->keyless.fetched = targets->keyless_fetched;
    if (!decoder_read_message(subtask->decoders[PART_KEYLESS], value, &targets->keyless))
        return false;
    for (uint32_t row = 0; row < whole->rows; row++) {
        add_shared_columns(&targets->values, &spec->value, &spec->keyless, whole, row);
        add_shared_columns(&targets->keys, &spec->key, &spec->keyless, whole, row);
    }
    return true;
}

/* Repeats the last key until there are so many, or drops it. */
static void match_keys(struct decode_target *keys, uint32_t count)
{
    struct batch *batch = keys->batch;
    while (batch->rows < count) {
        decode_target_reserve(keys);
        uint32_t row = batch_add_row(batch, ROW_INSERT, 0, 0);
        for (uint32_t c = 0; c < batch->column_count; c++)
            column_set(&batch->columns[c], row, column_get(&batch->columns[c], row - 1));
    }
    batch->rows = count;
}

/* A key that cannot be read costs the whole message. One that is empty counts as none. */
static bool decode_keyed(struct decoding *decoding, struct source_subtask *subtask,
                         struct value key, struct value value, struct message_targets *targets)
{
    const struct source_spec *spec = decoding->spec;
    struct decode_target *keys = &targets->keys, *values = &targets->values;
    uint32_t first = values->batch->rows;
    uint64_t fault_count = decoding->rejected_count + keys->ignored;
    decode_target_reserve(keys);
    if (!key.null && !decoder_read_message(subtask->decoders[PART_KEY], key.bytes, keys))
        return false;
    uint32_t key_count = keys->batch->rows - first;
    if (key_count > 1 || (!key_count && decoding->rejected_count + keys->ignored > fault_count)) {
        keys->batch->rows = first;
        return !key_count || reject(decoding, key.bytes, 0, 0,
                                    "the message's key is an array of several; send one object");
    }
    if (!key_count && spec->request.is_upsert && !value.null)
        return decode_keyless(decoding, subtask, value.bytes, targets);
    if (!key_count)
        add_null_row(keys->batch, ROW_INSERT);
    if (value.null && spec->request.is_upsert && !key.null)
        add_null_row(values->batch, ROW_DELETE);
    if (!value.null && !decoder_read_message(subtask->decoders[PART_VALUE], value.bytes, values))
        return false;
    if (!value.null && spec->request.is_upsert)
        memset(values->batch->kinds + first, ROW_UPDATE_AFTER, values->batch->rows - first);
    match_keys(keys, values->batch->rows);
    return true;
}

/* Returns false if the job has failed. */
static bool decode_message(struct decoding *decoding, struct source_subtask *subtask,
                           struct value key, struct value value, struct message_targets *targets)
{
    const struct source_spec *spec = decoding->spec;
    decode_target_reserve(&targets->values);
    if (spec->key.format)
        return decode_keyed(decoding, subtask, key, value, targets);
    return value.null ||
           decoder_read_message(subtask->decoders[PART_VALUE], value.bytes, &targets->values);
}

static void lend_fetched(struct message_targets *targets, const struct chunk *chunk,
                         uint32_t message)
{
    struct fetched fetched;
    memcpy(&fetched, chunk_fetched(chunk, message), sizeof fetched);
    targets->values.fetched = fetched.parts[PART_VALUE];
    targets->keys.fetched = fetched.parts[PART_KEY];
    targets->keyless_fetched = fetched.parts[PART_KEYLESS];
}

/* The message of each row, given the row at which each message ends. */
static const uint16_t *number_messages(struct arena *scratch, const uint32_t *ends, uint32_t count)
{
    uint16_t *numbers = arena_alloc(scratch, ends[count - 1] * sizeof *numbers);
    for (uint32_t m = 0, row = 0; m < count; m++) {
        while (row < ends[m])
            numbers[row++] = (uint16_t)m;
    }
    return numbers;
}

struct fingerprint message_fingerprint(struct slice value)
{
    size_t size = MIN(value.size, LAST_FINGERPRINT_BYTES);
    return (struct fingerprint){value.size, hash_bytes(size ? value.data : "", size) | 1};
}

struct decoded decode_messages(struct op *op, struct source_subtask *subtask)
{
    const struct source_spec *spec = subtask->spec;
    const struct chunk *chunk = subtask->chunk;
    struct decoding decoding = {op, spec, chunk->split};
    uint32_t capacity = chunk->message_count * DECODE_ROWS_PER_RECORD;
    struct message_targets targets = {target_new(&decoding, spec->value.shape, capacity),
                                      target_new(&decoding, spec->key.shape, capacity)};
    struct decode_target *values = &targets.values;
    /* The decoder's lines give way to offsets. */
    values->lines = arena_alloc(op->scratch, capacity * sizeof *values->lines);
    /* These two are of the messages that gave rows. */
    struct batch *extras = batch_new(op->scratch, spec->extras, chunk->message_count);
    uint32_t ends[CHUNK_MESSAGE_LIMIT];

    const char *in = chunk->data.data;
    struct chunk_message message = {0};
    for (uint32_t m = 0; m < chunk->message_count; m++) {
        in = chunk_read_message(in, &message);
        in = row_decode(in, extras->columns, extras->column_count, extras->rows);
        decoding.offset = (uint64_t)message.offset.i64;
        uint32_t row = values->batch->rows;
        if (!message.id.null &&
            ids_remember(subtask, message.id.bytes, chunk->split->group, decoding.offset))
            continue;
        if (UNLIKELY(spec->fetches))
            lend_fetched(&targets, chunk, m);
        if (message.fault.null
                ? !decode_message(&decoding, subtask, message.key, message.value, &targets)
                : !reject(&decoding, message.value.bytes, 0, 0, message.fault.bytes.data))
            return (struct decoded){0};
        if (row < values->batch->rows)
            ends[batch_add_row(extras, ROW_INSERT, chunk->split->group, 0)] = values->batch->rows;
        for (; row < values->batch->rows; row++)
            values->lines[row] = decoding.offset;
    }
    chunk->split->read.position.offset = decoding.offset + 1;
    chunk->split->read.position.last = message_fingerprint(message.value.bytes);
    counter_add(&op->counters.bad_rows,
                values->ignored + targets.keys.ignored + targets.keyless.ignored);
    counter_add(&op->counters.rows_scanned,
                values->ignored_records + targets.keyless.ignored_records);

    struct batch *read = read_batch(&decoding, chunk, values->batch);
    place_columns(read, &spec->key, targets.keys.batch);
    if (!place_metadata(&decoding, read, values->batch) ||
        (spec->extra.shape.count && extras->rows &&
         !place_extras(&decoding, read, extras, number_messages(op->scratch, ends, extras->rows))))
        return (struct decoded){0};
    return (struct decoded){read, values->lines, true};
}
