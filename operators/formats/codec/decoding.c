#include "operators/formats/codec/decoding.h"

#include <inttypes.h>
#include <stdio.h>

#include "dataplane/memory.h"

/* What a dead-letter table gets of a record that is over the limit. */
#define OVERSIZED_SAMPLE_BYTES 65536

struct format_settings format_settings_of(struct arena *arena, const struct format_request *request,
                                          const struct option_spec *specs)
{
    return (struct format_settings){options_with_prefix(arena, request->options, request->prefix),
                                    specs};
}

bool setting_is_stated(struct format_settings settings, const char *key)
{
    return option_find(settings.specs, key) && options_pair(settings.options, settings.specs, key);
}

const char *setting_text(struct format_settings settings, const char *key)
{
    return options_text(settings.options, settings.specs, key);
}

int64_t setting_integer(struct format_settings settings, const char *key)
{
    return options_integer(settings.options, settings.specs, key);
}

int setting_choice(struct format_settings settings, const char *key)
{
    return setting_is_stated(settings, key) ? 1 + (int)setting_integer(settings, key) : 0;
}

struct notes notes_new(struct arena *arena, const struct format_request *request)
{
    return (struct notes){arena_strdup(arena, request->table), NULL, ARENA_NEW(arena, uint32_t, 1)};
}

const struct type *field_path_type(const struct type *schema, struct field_path path)
{
    for (uint32_t i = 0; i < path.depth; i++)
        schema = schema->fields[path.indexes[i]].type;
    return schema;
}

struct decode_plan decode_plan_of(struct arena *arena, const struct format_request *request,
                                  const struct option_spec *specs)
{
    struct decode_plan plan = {*request, format_settings_of(arena, request, specs)};
    struct field_path *paths = ARENA_NEW(arena, struct field_path, request->path_count);
    for (uint32_t i = 0; i < request->path_count; i++) {
        struct field_path path = request->paths[i];
        path.indexes = arena_copy(arena, path.indexes, path.depth * sizeof *path.indexes);
        paths[i] = path;
    }
    plan.request.paths = paths;
    if (!request->has_named_column)
        plan.request.has_named_column = ARENA_NEW(arena, bool, 1);
    plan.sightings = sightings_new(arena, request);

    struct scalar_rules *rules = &plan.rules;
    rules->notes = notes_new(arena, request);
    rules->prefix = arena_strdup(arena, request->prefix);
    rules->zone = request->zone;
    rules->ignores_errors = setting_is_stated(plan.settings, "ignore-parse-errors") &&
                            setting_integer(plan.settings, "ignore-parse-errors");
    rules->date_order = setting_choice(plan.settings, "date-order");
    rules->standard_is_stated = setting_is_stated(plan.settings, "timestamp-format.standard");
    rules->is_iso =
        rules->standard_is_stated && setting_integer(plan.settings, "timestamp-format.standard");
    rules->quick_forms = rules->is_iso ? FORM_T : FORM_SPACE;
    return plan;
}

static struct decoder *open_decoder(const struct format *format, const struct decode_plan *plan,
                                    bool is_tentative)
{
    struct decoder *decoder = memory_zalloc(MAX(format->decoder_bytes, sizeof *decoder));
    *decoder = (struct decoder){format, plan, format_is_text(format, plan->request.schema)};
    decoder->rules = arena_copy(&decoder->arena, &plan->rules, sizeof plan->rules);
    if (is_tentative)
        decoder->rules->notes.has_doubts = ARENA_NEW(&decoder->arena, bool, 1);
    if (format->open)
        format->open(decoder);
    return decoder;
}

struct decoder *decoder_new(const struct format *format, const struct decode_plan *plan)
{
    return open_decoder(format, plan, false);
}

struct decoder *decoder_new_tentative(const struct format *format, const struct decode_plan *plan)
{
    return open_decoder(format, plan, true);
}

bool decoder_has_doubts(const struct decoder *decoder)
{
    return *decoder->rules->notes.has_doubts;
}

uint32_t decode_plan_lesson_count(const struct decode_plan *plan)
{
    return sightings_lookalike_count(plan->sightings);
}

void decoder_free(struct decoder *decoder)
{
    if (!decoder)
        return;
    if (decoder->format->close)
        decoder->format->close(decoder);
    arena_free(&decoder->arena);
    free(decoder);
}

static struct decode_cursor cursor_open(const struct decoder *decoder,
                                        const struct decode_stream *stream,
                                        struct decode_target *target)
{
    static const char NOTHING[DECODE_PADDING_BYTES];
    const char *at = stream->data.data ? stream->data.data : NOTHING;
    decoder->rules->notes.source = stream->name;
    return (struct decode_cursor){.at = at,
                                  .end = at + stream->data.size,
                                  .is_last = stream->is_last,
                                  .line = stream->line,
                                  .start = at,
                                  .target = target,
                                  .rules = decoder->rules,
                                  .is_binary = !decoder->is_text && !stream->memo,
                                  .limit_bytes = decoder->plan->request.record_limit_bytes,
                                  .memo = stream->memo};
}

bool decoder_read_message(struct decoder *decoder, struct slice message,
                          struct decode_target *target)
{
    struct decode_cursor cursor =
        cursor_open(decoder, &(struct decode_stream){.data = message, .is_last = true}, target);
    return message.size > cursor.limit_bytes ? cursor_reject_oversized(&cursor, "")
                                             : decoder->format->decode(decoder, &cursor);
}

enum decode_status decoder_read_stream(struct decoder *decoder, struct decode_stream *stream,
                                       struct decode_target *target)
{
    struct decode_cursor cursor = cursor_open(decoder, stream, target);
    enum decode_status status = decoder->format->framing->read(decoder, &cursor);
    stream->data = cursor_rest(&cursor);
    stream->line = cursor.line;
    return status;
}

static void *widened(struct arena *arena, const void *items, size_t width, uint32_t count,
                     uint32_t capacity)
{
    return memcpy(arena_alloc(arena, capacity * width), items, count * width);
}

void decode_target_grow(struct decode_target *target)
{
    struct arena *arena = target->scratch;
    struct batch *batch = target->batch;
    uint32_t count = batch->rows, capacity = 2 * target->capacity;
    batch->kinds = widened(arena, batch->kinds, sizeof *batch->kinds, count, capacity);
    batch->groups = widened(arena, batch->groups, sizeof *batch->groups, count, capacity);
    batch->due_ns = widened(arena, batch->due_ns, sizeof *batch->due_ns, count, capacity);
    for (uint32_t c = 0; c < batch->column_count; c++) {
        struct column *column = &batch->columns[c];
        column->data = widened(arena, column->data, layout_width(column->layout), count, capacity);
        column->nulls = widened(arena, column->nulls, 1, count, capacity);
    }
    if (target->lines)
        target->lines = widened(arena, target->lines, sizeof *target->lines, count, capacity);
    target->capacity = capacity;
}

void *cursor_memo(const struct decode_cursor *cursor, size_t size)
{
    struct bytes *memo = cursor->memo;
    if (memo->size < size) {
        memo->size = 0;
        memset(bytes_reserve(memo, size), 0, size);
        memo->size = size;
    }
    return memo->data;
}

void cursor_move(struct decode_cursor *cursor, const char *to)
{
    cursor->line += text_count_lines(slice_between(cursor->at, to));
    cursor->at = to;
}

uint64_t cursor_column(const struct decode_cursor *cursor, const char *at)
{
    const char *newline = memrchr(cursor->start, '\n', (size_t)(at - cursor->start));
    if (newline)
        return utf8_length(slice_between(newline + 1, at));
    return cursor->start_column + utf8_length(slice_between(cursor->start, at));
}

bool cursor_is_full(const struct decode_cursor *cursor, uint32_t rows)
{
    return cursor->target->batch->rows + rows > cursor->target->capacity ||
           cursor->barren >= BATCH_ROWS;
}

static uint64_t line_of(const struct decode_cursor *cursor, const char *at)
{
    return cursor->line + 1 + text_count_lines(slice_between(cursor->at, at));
}

bool cursor_reject(struct decode_cursor *cursor, const char *end, const char *fault,
                   const char *reason)
{
    while (!cursor->is_binary && end > cursor->at && (end[-1] == '\n' || end[-1] == '\r'))
        end--;
    fault = MIN(fault, end);
    cursor->barren++;
    struct decode_target *target = cursor->target;
    return target->reject(target->context, slice_between(cursor->at, end), line_of(cursor, fault),
                          cursor_column(cursor, fault) + 1, reason);
}

/* Counts what ignore-parse-errors hides, and warns of the first. */
static void cursor_ignore(struct decode_cursor *cursor, uint64_t count, const char *fault,
                          const char *reason)
{
    cursor->target->ignored += count;
    NOTE_ONCE(&cursor->rules->notes, NOTE_IGNORED,
              "'%signore-parse-errors' hides errors, the first at line %" PRIu64 ", column %" PRIu64
              ": %s",
              cursor->rules->prefix, line_of(cursor, fault), cursor_column(cursor, fault) + 1,
              reason);
}

bool cursor_reject_or_ignore(struct decode_cursor *cursor, const char *end, const char *fault,
                             const char *reason)
{
    if (!cursor->rules->ignores_errors)
        return cursor_reject(cursor, end, fault, reason);
    cursor->barren++;
    cursor->target->ignored_records++;
    cursor_ignore(cursor, 1, fault, reason);
    return true;
}

bool cursor_report_faults(struct decode_cursor *cursor, const char *end, struct faults *faults)
{
    if (faults_drop_record(faults))
        return cursor_reject_or_ignore(cursor, end, faults->at, bytes_text(&faults->reason));
    cursor_ignore(cursor, faults->count, faults->at, bytes_text(&faults->reason));
    return true;
}

bool cursor_reject_oversized(struct decode_cursor *cursor, const char *advice)
{
    size_t limit_bytes = cursor->limit_bytes;
    char reason[256];
    snprintf(reason, sizeof reason,
             "the record is longer than %zu bytes; %sraise 'limits.record-size' if it is sound",
             limit_bytes, advice);
    return cursor_reject(cursor, cursor->at + MIN(limit_bytes, OVERSIZED_SAMPLE_BYTES), cursor->at,
                         reason);
}

bool cursor_refuse_registry(struct decode_cursor *cursor)
{
    return cursor_reject_or_ignore(
        cursor, cursor->end, cursor->at,
        "the message starts with a schema registry's prefix, and what follows may be Avro or "
        "Protobuf; use the format 'avro-confluent' or 'protobuf'");
}

void explain_invalid_text(struct bytes *out, const char *at)
{
    if (*at == 0)
        bytes_append_text(
            out, "the text has a zero byte, as UTF-16 does; convert the text, or name a file's "
                 "encoding with the option 'encoding', such as 'encoding' = 'UTF-16LE'");
    else
        bytes_printf(
            out,
            "the byte 0x%02X is not UTF-8; convert the text, or name a file's encoding with "
            "the option 'encoding', such as 'encoding' = 'windows-1252'",
            (uint8_t)*at);
}

bool cursor_refuse_text(struct decode_cursor *cursor, const char *end, const char *fault)
{
    struct bytes reason = {0};
    explain_invalid_text(&reason, fault);
    bool goes_on = cursor_reject_or_ignore(cursor, end, fault, bytes_text(&reason));
    bytes_free(&reason);
    return goes_on;
}

bool record_watch_holds(struct record_watch *watch, const struct decode_cursor *cursor,
                        struct slice *unscanned)
{
    struct slice rest = cursor_rest(cursor);
    *unscanned = text_after(rest, MIN(watch->scanned_bytes, rest.size));
    watch->scanned_bytes = MAX(watch->scanned_bytes, rest.size);
    /* Parsing again at each doubling finds a fault that hides the end, at a linear cost in all. */
    return !cursor->is_last && rest.size < 2 * watch->parsed_bytes &&
           rest.size <= cursor->limit_bytes;
}
