#include "operators/formats/changes/events.h"

const struct envelope DEBEZIUM_ENVELOPE = {
    {"before", "after", "op"},
    {{"c", CHANGE_INSERT},
     {"r", CHANGE_INSERT},
     {"u", CHANGE_UPDATE},
     {"d", CHANGE_DELETE},
     {"t", CHANGE_TRUNCATE},
     {"m", CHANGE_NONE}},
    "give the source table REPLICA IDENTITY FULL",
};

void envelope_fields(const struct envelope *envelope, const struct type *row, struct field *fields)
{
    for (uint32_t i = 0; i < EVENT_FIELD_COUNT; i++)
        fields[i] = (struct field){envelope->names[i], i == EVENT_OP ? type_of(TYPE_VARCHAR) : row};
}

struct slice change_placeholder(struct arena *arena, const struct format_request *request)
{
    static const struct option_spec OPTIONS[] = {CHANGE_OPTIONS, {0}};
    struct format_settings settings = format_settings_of(arena, request, OPTIONS);
    return slice_of(setting_text(settings, "unavailable-value-placeholder"));
}

void change_reader_open(struct change_reader *reader, struct decoder *owner,
                        const struct envelope *envelope, const char *plain_format,
                        uint32_t string_count)
{
    struct arena *arena = &owner->arena;
    const struct format_request *request = &owner->plan->request;
    uint32_t width = request->path_count, first = EVENT_FIELD_COUNT + string_count;
    struct column *columns = ARENA_NEW(arena, struct column, first + 2 * width);
    uint32_t *times = ARENA_NEW(arena, uint32_t, width);
    *reader = (struct change_reader){
        envelope,
        request,
        plain_format,
        columns,
        first + 2 * width,
        .rows = {columns + first, columns + first + width},
        .metadata = ARENA_NEW(arena, struct value, request->metadata.count),
        .skips_truncate = setting_integer(owner->plan->settings, "skip-truncate"),
        .placeholders = ARENA_NEW(arena, struct placeholder, width),
        .times.indexes = times};
    for (uint32_t i = 0; i < first; i++)
        columns[i] = column_repeat(arena, LAYOUT_BYTES, VALUE_NULL, DECODE_ROWS_PER_RECORD);
    struct slice placeholder =
        owner->format->placeholder ? change_placeholder(arena, request) : slice_of("");
    for (uint32_t i = 0; i < width; i++) {
        const struct type *type = field_path_type(request->schema, request->paths[i]);
        reader->rows[EVENT_BEFORE][i] =
            column_repeat(arena, type_layout(type), VALUE_NULL, DECODE_ROWS_PER_RECORD);
        reader->rows[EVENT_AFTER][i] =
            column_repeat(arena, type_layout(type), VALUE_NULL, DECODE_ROWS_PER_RECORD);
        reader->placeholders[i] = placeholder_of(arena, type, placeholder);
        bool is_time = request->has_key && type_is_timestamp(type);
        for (uint32_t k = 0; k < request->key_paths.count; k++)
            is_time &= request->key_paths.indexes[k] != i;
        if (is_time)
            times[reader->times.count++] = i;
    }
}

static bool has(const struct change_reader *reader, enum event_field field)
{
    return !reader->columns[field].nulls[0];
}

static struct slice op_word(const struct change_reader *reader)
{
    return has(reader, EVENT_OP) ? reader->columns[EVENT_OP].bytes[0] : slice_of("");
}

enum change change_reader_op(const struct change_reader *reader)
{
    struct slice word = op_word(reader);
    for (const struct operation *op = reader->envelope->operations; word.size && op->word; op++) {
        /* Most words are one letter. */
        if (op->word[0] == word.data[0] &&
            (word.size == 1 ? !op->word[1] : text_is(word, op->word)))
            return op->change;
    }
    return CHANGE_UNKNOWN;
}

static void add_row(const struct change_reader *reader, struct decode_cursor *cursor,
                    enum event_field field, enum row_kind kind)
{
    struct batch *batch = cursor->target->batch;
    const struct column *from = reader->rows[field];
    struct column *to = batch->columns;
    uint32_t width = reader->request->path_count, row = batch->rows;
    for (uint32_t i = 0; i < width; i++)
        column_set(&to[i], row, column_get(&from[i], 0));
    for (uint32_t i = 0; i < reader->request->metadata.count; i++)
        column_set(&to[width + i], row, reader->metadata[i]);
    cursor_add_row(cursor, kind);
}

/* Takes the large values that an update left out from its old row. False if one is not there. */
static bool fill_placeholders(const struct change_reader *reader)
{
    struct column *before = reader->rows[EVENT_BEFORE], *after = reader->rows[EVENT_AFTER];
    for (uint32_t i = 0; i < reader->request->path_count; i++) {
        if (!placeholder_is_at(reader->placeholders[i], &after[i], 0))
            continue;
        if (before[i].nulls[0] || placeholder_is_at(reader->placeholders[i], &before[i], 0))
            return false;
        after[i].bytes[0] = before[i].bytes[0];
    }
    return true;
}

static bool changes_key(const struct change_reader *reader)
{
    struct column_list key = reader->request->key_paths;
    for (uint32_t i = 0; i < key.count; i++) {
        const struct column *before = &reader->rows[EVENT_BEFORE][key.indexes[i]];
        const struct column *after = &reader->rows[EVENT_AFTER][key.indexes[i]];
        if (before->nulls[0] || after->nulls[0] ||
            (after->layout == LAYOUT_BYTES
                 ? !slice_equal(before->bytes[0], after->bytes[0])
                 : memcmp(before->data, after->data, layout_width(after->layout)) != 0))
            return true;
    }
    return false;
}

/* In an old row that has only its key, Debezium gives a NOT NULL column its type's zero. A temporal
 * join would take that for the time of the delete. */
static void clear_zero_times(const struct change_reader *reader)
{
    static const char ZERO[sizeof(int128)];
    for (uint32_t i = 0; i < reader->times.count; i++) {
        struct column *time = &reader->rows[EVENT_BEFORE][reader->times.indexes[i]];
        time->nulls[0] =
            time->nulls[0] || memcmp(time->data, ZERO, layout_width(time->layout)) == 0;
    }
}

static const char *explain_unknown(const struct change_reader *reader, struct arena *scratch)
{
    const struct operation *op = reader->envelope->operations;
    const char *words = op->word;
    for (op++; op->word && op->change <= CHANGE_DELETE; op++) {
        bool is_last = !op[1].word || op[1].change > CHANGE_DELETE;
        words = arena_printf(scratch, "%s%s%s", words, is_last ? " or " : ", ", op->word);
    }
    return arena_printf(
        scratch,
        "the event's \"%s\" is '%s', not %s; if the records are plain rows, use the format '%s'",
        reader->envelope->names[EVENT_OP], excerpt_of(op_word(reader)).text, words,
        reader->plain_format);
}

static const char *pass_over(const struct change_reader *reader, enum change change,
                             struct decode_cursor *cursor)
{
    if (change == CHANGE_UNKNOWN)
        return explain_unknown(reader, cursor->target->scratch);
    if (change == CHANGE_TRUNCATE && !reader->skips_truncate)
        return arena_printf(
            cursor->target->scratch,
            "the source table was truncated, and its rows cannot be retracted; start "
            "again from a new snapshot, or set '%sskip-truncate' to keep them",
            cursor->rules->prefix);
    if (change == CHANGE_TRUNCATE) {
        NOTE_ONCE(&cursor->rules->notes, NOTE_TRUNCATE,
                  "skipping a truncate event, so the results keep the rows that it removed");
        cursor->target->ignored++;
    }
    cursor->barren++;
    return NULL;
}

const char *change_reader_emit(const struct change_reader *reader, enum change change,
                               struct decode_cursor *cursor)
{
    if (change > CHANGE_DELETE)
        return pass_over(reader, change, cursor);
    const char *const *names = reader->envelope->names;
    bool has_before = has(reader, EVENT_BEFORE), has_after = change != CHANGE_DELETE,
         is_update = change == CHANGE_UPDATE;
    if (has_after && !has(reader, EVENT_AFTER))
        return arena_printf(cursor->target->scratch, "the event has no \"%s\" row; mend the event",
                            names[EVENT_AFTER]);
    if (!has_before && (!has_after || (is_update && !reader->request->has_key)))
        return arena_printf(cursor->target->scratch, "the %s has no \"%s\" row; %s%s",
                            is_update ? "update" : "delete", names[EVENT_BEFORE],
                            is_update ? "declare a PRIMARY KEY and start over with --fresh, or "
                                      : "",
                            reader->envelope->old_row_advice);
    if (has_after && !fill_placeholders(reader)) {
        if (!is_update || !reader->request->keeps_placeholders ||
            (has_before && changes_key(reader)))
            return "the event has a placeholder for a large value that did not change; give the "
                   "source table REPLICA IDENTITY FULL";
        has_before = false; /* retracting the old row would drop the value from state */
    }
    /* A temporal join has no use for a -U, and would keep a key that the row has left. */
    bool deletes = !has_after || (is_update && has_before && changes_key(reader));
    if (deletes)
        clear_zero_times(reader);
    if (deletes || (is_update && has_before))
        add_row(reader, cursor, EVENT_BEFORE, deletes ? ROW_DELETE : ROW_UPDATE_BEFORE);
    if (has_after)
        add_row(reader, cursor, EVENT_AFTER, is_update && !deletes ? ROW_UPDATE_AFTER : ROW_INSERT);
    return NULL;
}
