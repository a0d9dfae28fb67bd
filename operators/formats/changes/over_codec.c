#include "operators/formats/changes/over_codec.h"

#include "dataplane/row.h"
#include "operators/formats/codec/encoding.h"

struct change_plan {
    struct decode_plan common;
    const struct envelope *envelope;
    const struct format *codec;
    const struct decode_plan *events;
};

struct change_writer {
    struct encoder events;
    struct slice words[2]; /* for a row that adds, and for one that retracts */
};

static struct format_request event_request(struct arena *arena,
                                           const struct format_request *request,
                                           const struct envelope *envelope)
{
    struct field *fields = ARENA_NEW(arena, struct field, EVENT_FIELD_COUNT);
    envelope_fields(envelope, request->schema, fields);
    return (struct format_request){
        request->table,   type_row(arena, fields, EVENT_FIELD_COUNT),
        request->options, request->prefix,
        request->zone,    .record_limit_bytes = request->record_limit_bytes};
}

static struct field_path path_within(struct arena *arena, uint32_t field, struct field_path path)
{
    uint32_t *indexes = ARENA_NEW(arena, uint32_t, 1 + path.depth);
    for (uint32_t i = 0; i <= path.depth; i++)
        indexes[i] = i ? path.indexes[i - 1] : field;
    return (struct field_path){1 + path.depth, indexes,
                               .is_probe = !path.depth && field != EVENT_OP};
}

const struct decode_plan *change_plan_decoder(struct arena *arena,
                                              const struct format_request *request,
                                              const struct option_spec *specs,
                                              const struct envelope *envelope,
                                              const struct format *codec, struct error *error)
{
    struct format_request events = event_request(arena, request, envelope);
    struct field_path *paths =
        ARENA_NEW(arena, struct field_path, EVENT_FIELD_COUNT + 2 * request->path_count);
    for (uint32_t field = 0; field < EVENT_FIELD_COUNT; field++)
        paths[events.path_count++] = path_within(arena, field, (struct field_path){0});
    for (uint32_t field = EVENT_BEFORE; field <= EVENT_AFTER; field++) {
        for (uint32_t i = 0; i < request->path_count; i++)
            paths[events.path_count++] = path_within(arena, field, request->paths[i]);
    }
    events.paths = paths;
    struct change_plan plan = {decode_plan_of(arena, request, specs), envelope, codec,
                               codec->plan_decoder(arena, &events, error)};
    if (!plan.events)
        return NULL;
    /* A stream of inserts has no old row, which is no sign of a misspelt column. */
    note_withhold(&plan.events->rules.notes, NOTE_UNSEEN_COLUMN);
    return arena_copy(arena, &plan, sizeof plan);
}

const struct decode_plan *change_codec_plan(const struct decode_plan *plan)
{
    return ((const struct change_plan *)plan)->events;
}

void change_open(struct decoder *common)
{
    struct change_decoder *decoder = (struct change_decoder *)common;
    const struct change_plan *plan = (const struct change_plan *)common->plan;
    decoder->codec = decoder_new(plan->codec, plan->events);
    change_reader_open(&decoder->reader, common, plan->envelope, plan->codec->name, 0);
}

void change_close(struct decoder *common)
{
    decoder_free(((struct change_decoder *)common)->codec);
}

bool change_decode(struct decoder *common, struct decode_cursor *cursor)
{
    const struct change_decoder *decoder = (const struct change_decoder *)common;
    const struct change_reader *reader = &decoder->reader;
    struct decode_target *target = cursor->target, events = *target;
    /* A copy, since a codec may grow its batch. The first row is in the reader's arrays by then. */
    struct column *columns =
        arena_copy(target->scratch, reader->columns, reader->column_count * sizeof *columns);
    events.batch = batch_new(target->scratch, (struct shape){0}, DECODE_ROWS_PER_RECORD);
    events.batch->columns = columns;
    events.batch->column_count = reader->column_count;
    events.capacity = DECODE_ROWS_PER_RECORD;
    events.lines = NULL;
    struct decode_cursor within = *cursor;
    within.target = &events;
    within.rules = decoder->codec->rules;
    bool goes_on = decoder->codec->format->decode(decoder->codec, &within);
    target->ignored = events.ignored;
    target->ignored_records = events.ignored_records;
    cursor->barren += !events.batch->rows;
    if (!goes_on || !events.batch->rows)
        return goes_on;
    const char *problem = events.batch->rows > 1
                              ? "the record has several events; send each as a record of its own"
                              : change_reader_emit(reader, change_reader_op(reader), cursor);
    return !problem || cursor_reject_or_ignore(cursor, cursor->end, cursor->at, problem);
}

static struct slice word_for(const struct envelope *envelope, enum change change)
{
    const struct operation *op = envelope->operations;
    while (op->change != change)
        op++;
    return slice_of(op->word);
}

const void *change_plan_encoder(struct arena *arena, const struct format_request *request,
                                const struct envelope *envelope, const struct format *codec,
                                struct error *error)
{
    struct format_request events = event_request(arena, request, envelope);
    struct change_writer writer = {
        .words = {word_for(envelope, CHANGE_INSERT), word_for(envelope, CHANGE_DELETE)}};
    return encoder_plan(arena, codec, &events, &writer.events, error)
               ? arena_copy(arena, &writer, sizeof writer)
               : NULL;
}

bool change_encode(const void *context, const struct batch *batch, uint32_t row,
                   struct encode_cursor *cursor)
{
    const struct change_writer *writer = context;
    cursor->spare.size = 0;
    for (uint32_t i = 0; i < batch->column_count; i++)
        field_append(&cursor->spare, batch->columns[i].layout, column_get(&batch->columns[i], row));
    bool retracts = row_kind_retracts(batch->kinds[row]);
    struct slice values[] = {bytes_slice(&cursor->spare), bytes_slice(&cursor->spare),
                             writer->words[retracts]};
    uint8_t nulls[] = {!retracts, retracts, false}, kind = ROW_INSERT;
    struct column columns[EVENT_FIELD_COUNT];
    for (uint32_t i = 0; i < EVENT_FIELD_COUNT; i++)
        columns[i] =
            (struct column){.layout = LAYOUT_BYTES, .bytes = &values[i], .nulls = &nulls[i]};
    struct batch event = {1, EVENT_FIELD_COUNT, columns, &kind};
    return encoder_write_message(&writer->events, &event, 0, cursor->out, cursor->error);
}

bool change_register_schema(const void *plan, struct error *error)
{
    const struct encoder *events = &((const struct change_writer *)plan)->events;
    return events->format->register_schema(events->plan, error);
}
