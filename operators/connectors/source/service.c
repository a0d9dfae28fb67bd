/* The service's side of a source: it places splits, carries the reader's chunks to the workers,
 * recycles them, and tells the reader what checkpoints have covered. */
#include "operators/connectors/source/service.h"

#include "dataplane/clock.h"
#include "dataplane/hash.h"
#include "dataplane/idle.h"
#include "dataplane/memory.h"

#define STREAM_CHUNK_CAPACITY (CHUNK_HEADROOM_BYTES + SOURCE_CHUNK_BYTES + DECODE_PADDING_BYTES)
/* More than any worker decodes. */
#define FASTEST_BYTES_PER_NS 8

struct stage *source_stage(const struct source *source)
{
    return source->stage;
}

const void *source_config(const struct source *source)
{
    return source->spec->request.config;
}

const struct decode_plan *source_value_plan(const struct source *source)
{
    return source->spec->value.plan;
}

struct slice source_restored_memo(struct split *split)
{
    return bytes_slice(&split_of(split)->read.memo);
}

void chunk_free(struct chunk *chunk)
{
    if (chunk)
        bytes_free(&chunk->data);
    free(chunk);
}

struct chunk *chunk_pop(struct link *list)
{
    if (list_is_empty(list))
        return NULL;
    struct chunk *chunk = CONTAINER_OF(list->next, struct chunk, link);
    list_remove(&chunk->link);
    return chunk;
}

static struct chunk *data_chunk(struct source *source, enum chunk_kind kind)
{
    struct chunk *chunk = chunk_pop(&source->spare_chunks);
    if (!chunk)
        chunk = NEW(struct chunk, 1);
    *chunk = (struct chunk){.kind = kind, .data = {chunk->data.data, 0, chunk->data.capacity}};
    return chunk;
}

size_t chunk_weight(const struct chunk *chunk)
{
    return sizeof *chunk + chunk->data.capacity;
}

/* No more chunks are out than either ring has slots, so neither side ever finds its ring full. */
static void fill_ring(struct lane *lane)
{
    while (lane->in_ring_count < LANE_SLOTS && !list_is_empty(&lane->waiting)) {
        ring_push(lane->outbound, chunk_pop(&lane->waiting));
        lane->in_ring_count++;
    }
}

static void lane_enqueue(struct lane *lane, struct chunk *chunk)
{
    lane->in_flight_bytes += chunk_weight(chunk);
    chunk->queued_bytes = chunk->kind == CHUNK_BYTES ? chunk_text(chunk).size : chunk->data.size;
    lane->queued_bytes += chunk->queued_bytes;
    list_insert_before(&lane->waiting, &chunk->link);
    fill_ring(lane);
}

void service_send(struct source *source, struct chunk *chunk)
{
    if (LIKELY(!source->spec->fetches) || !fetch_holds(source, chunk))
        lane_enqueue(&source->lanes[chunk->split->public.subtask], chunk);
}

void service_send_filling(struct source *source, struct source_split *split)
{
    struct chunk *chunk = split->service.filling;
    if (!chunk)
        return;
    split->service.filling = NULL;
    list_remove(&chunk->link);
    source->lanes[split->public.subtask].in_flight_bytes -= chunk->data.size;
    size_t fetched_bytes =
        source->spec->fetches ? chunk->message_count * sizeof(struct fetched) : 0;
    bytes_reserve(&chunk->data, fetched_bytes + DECODE_PADDING_BYTES);
    service_send(source, chunk);
}

void service_signal(struct source *source, struct split *split, struct chunk signal)
{
    struct chunk *chunk = NEW(struct chunk, 1);
    *chunk = signal;
    chunk->split = split_of(split);
    service_send_filling(source, chunk->split);
    service_send(source, chunk);
}

static void signal_subtask(struct source *source, uint32_t subtask, enum chunk_kind kind)
{
    struct chunk *chunk = NEW(struct chunk, 1);
    chunk->kind = kind;
    lane_enqueue(&source->lanes[subtask], chunk);
}

bool source_has_room(const struct source *source, uint32_t subtask)
{
    /* Rows sent now could move the watermark past a split that does not yet hold it. */
    if (source->unconfirmed_count && source->spec->scan.time_column != NO_COLUMN)
        return false;
    const struct lane *lane = &source->lanes[subtask];
    return lane->in_flight_bytes < source->lane_limit_bytes && lane->in_ring_count < LANE_SLOTS;
}

bool source_split_has_room(const struct source *source, struct split *split)
{
    return source_has_room(source, split->subtask) && !split_of(split)->service.is_held &&
           !aligner_is_ahead(subtask_at(source, split->subtask)->emitter.aligner,
                             split_of(split)->service.watermark_ms);
}

size_t source_in_flight_bytes(const struct source *source, uint32_t subtask)
{
    return source->lanes[subtask].in_flight_bytes;
}

struct source_split *service_new_split(struct source *source, struct slice name, uint16_t group,
                                       const struct split_position *position, uint64_t weight)
{
    struct source_split *split = memory_zalloc(sizeof *split + name.size + 1);
    const struct stage *stage = source->stage;
    split->public = (struct split){
        .name = memcpy(split + 1, name.data, name.size),
        .subtask = routing_owner(group, stage->group_count, stage->parallelism),
        .start = *position,
    };
    size_t serial_at = MIN(strlen(split->public.name) + 1, name.size);
    split->public.serial = (struct slice){split->public.name + serial_at, name.size - serial_at};
    split->key_size = name.size;
    split->group = group;
    split->service.watermark_ms = position->watermark_ms;
    split->read.position = *position;
    list_insert_before(&source->splits, &split->service.link);
    source->lanes[split->public.subtask].split_count++;
    source->lanes[split->public.subtask].weight += weight;
    return split;
}

void service_free_split(struct source_split *split)
{
    list_remove(&split->service.link);
    bytes_free(&split->extras);
    bytes_free(&split->read.memo);
    bytes_free(&split->read.tail);
    free(split);
}

/* A subtask's splits take its groups in the order 0, 1/2, 1/4, 3/4..., so that they are still
 * spread evenly after a rescale. */
static uint16_t choose_group(const struct source *source)
{
    if (source->spec->request.is_ordered)
        return 0;
    uint32_t parallelism = source->stage->parallelism, groups = source->stage->group_count;
    uint32_t best = 0;
    for (uint32_t i = 1; i < parallelism; i++) {
        if (source->lanes[i].weight < source->lanes[best].weight)
            best = i;
    }
    uint32_t first = routing_first_group(best, groups, parallelism);
    uint32_t width = routing_first_group(best + 1, groups, parallelism) - first;
    uint32_t fraction = 0;
    for (int bit = 0; bit < 16; bit++)
        fraction = fraction << 1 | (source->lanes[best].split_count >> bit & 1);
    return (uint16_t)(first + MIN((fraction * width + 0xffff) >> 16, width - 1));
}

static struct split *add_split(struct source *source, struct slice key, uint64_t offset,
                               uint64_t tag, uint64_t weight)
{
    struct split_position position = {.offset = offset, .watermark_ms = TIME_MIN, .tag = tag};
    struct source_split *split =
        service_new_split(source, key, choose_group(source), &position, weight + 1);
    if (source->is_running) {
        source->live_count++;
        source->unconfirmed_count++;
        source->lanes[split->public.subtask].unconfirmed_count++;
        service_signal(source, &split->public, (struct chunk){.kind = CHUNK_ADD});
    } else {
        subtask_adopt(subtask_at(source, split->public.subtask), split);
    }
    return &split->public;
}

struct split *source_add_split(struct source *source, const char *name, uint64_t offset,
                               uint64_t tag, uint64_t weight)
{
    return add_split(source, slice_of(name), offset, tag, weight);
}

struct split *source_add_namesake(struct source *source, const char *name, struct slice serial,
                                  uint64_t tag, uint64_t weight)
{
    struct bytes key = {0};
    bytes_append(&key, name, strlen(name) + (serial.size > 0));
    bytes_append(&key, serial.data, serial.size);
    struct split *split = add_split(source, bytes_slice(&key), 0, tag, weight);
    bytes_free(&key);
    return split;
}

void source_set_tag(struct source *source, struct split *split, uint64_t tag)
{
    service_signal(source, split, (struct chunk){.kind = CHUNK_TAG, .tag = tag});
}

void source_set_origin(struct source *source, struct split *split, struct fingerprint origin)
{
    service_signal(source, split, (struct chunk){.kind = CHUNK_ORIGIN, .origin = origin});
}

void source_limit_watermark(struct source *source, int64_t limit_ms)
{
    source->wanted_limit_ms = limit_ms;
}

void service_publish_limit(struct source *source)
{
    if (!source->unconfirmed_count &&
        source->wanted_limit_ms != (int64_t)counter_get(&source->limit_ms))
        counter_set(&source->limit_ms, (uint64_t)source->wanted_limit_ms);
}

void source_seal(struct source *source)
{
    source->is_sealed = true;
    for (uint32_t i = 0; i < source->stage->parallelism; i++)
        signal_subtask(source, i, CHUNK_SEAL);
}

/* Without a split, all subtasks would be idle, and other tables would take the watermark past the
 * rows of the next one. */
bool service_begins_to_await(struct source *source, uint32_t subtask)
{
    if (source->live_count || source->is_sealed || source->is_awaiting ||
        source->spec->scan.time_column == NO_COLUMN)
        return false;
    source->stand_in = subtask;
    source->awaited_since_ns = clock_now_ns();
    return source->is_awaiting = true;
}

static void stop_awaiting_if_due(struct source *source)
{
    int64_t timeout_ns = source->spec->settings.idle_timeout_ms * NS_PER_MS;
    if (source->live_count)
        source->awaited_since_ns = clock_now_ns();
    bool has_timed_out = timeout_ns && clock_now_ns() - source->awaited_since_ns >= timeout_ns;
    if (source->unconfirmed_count || !(source->live_count || has_timed_out))
        return;
    source->is_awaiting = false;
    signal_subtask(source, source->stand_in, CHUNK_AWAITED);
}

void source_end_split(struct source *source, struct split *split)
{
    source->live_count -= source->is_running;
    if (source->is_running && service_begins_to_await(source, split->subtask))
        signal_subtask(source, split->subtask, CHUNK_AWAIT);
    split_of(split)->service.is_ended = true;
    service_signal(source, split, (struct chunk){.kind = CHUNK_END});
}

void source_report_quiet(struct source *source, struct split *split)
{
    struct source_split *own = split_of(split);
    int64_t timeout_ns = source->spec->settings.idle_timeout_ms * NS_PER_MS;
    if (!timeout_ns || own->service.is_idle || own->service.is_held)
        return;
    int64_t now_ns = clock_now_ns();
    if (!own->service.quiet_since_ns)
        own->service.quiet_since_ns = now_ns;
    if (now_ns - own->service.quiet_since_ns >= timeout_ns) {
        own->service.is_idle = true;
        service_signal(source, split, (struct chunk){.kind = CHUNK_IDLE});
    }
}

void source_report_unreachable(struct source *source UNUSED, struct split *split)
{
    split_of(split)->service.quiet_since_ns = 0;
}

void source_report_progress(struct source *source, uint64_t done, uint64_t total)
{
    struct operator_counters *counters = &source->stage->operators[0]->counters;
    counter_set(&counters->progress_total, total);
    counter_set(&counters->progress_done, done);
}

static void append_extras(const struct source *source, struct bytes *out,
                          const struct value *extras)
{
    struct shape shape = source->spec->extras;
    for (uint32_t i = 0; i < shape.count; i++)
        field_append(out, shape.layouts[i], extras[i]);
}

void source_set_extras(struct source *source, struct split *split, const struct value *extras)
{
    append_extras(source, &split_of(split)->extras, extras);
}

static void address(const struct source *source, struct chunk *chunk, struct source_split *split)
{
    chunk->split = split;
    chunk->due_ns = source->spec->request.reader->is_live ? clock_now_ns() : 0;
    idlers_set_deep(false);
    split->service.quiet_since_ns = 0;
    split->service.is_idle = false;
}

struct bytes *source_block_buffer(struct source *source)
{
    if (!source->buffer)
        source->buffer = data_chunk(source, CHUNK_BYTES);
    source->buffer->data.size = 0;
    return &source->buffer->data;
}

char *source_buffer(struct source *source)
{
    struct bytes *data = source_block_buffer(source);
    if (data->capacity < STREAM_CHUNK_CAPACITY) {
        bytes_free(data);
        *data = (struct bytes){memory_alloc(STREAM_CHUNK_CAPACITY), 0, STREAM_CHUNK_CAPACITY};
    }
    return data->data + CHUNK_HEADROOM_BYTES;
}

static void send_buffer(struct source *source, struct split *split)
{
    struct chunk *chunk = source->buffer;
    source->buffer = NULL;
    memset(bytes_reserve(&chunk->data, DECODE_PADDING_BYTES), 0, DECODE_PADDING_BYTES);
    chunk->block.data = bytes_slice(&chunk->data);
    address(source, chunk, split_of(split));
    service_send(source, chunk);
}

void source_send_bytes(struct source *source, struct split *split, size_t size)
{
    assert(source->buffer && size <= SOURCE_CHUNK_BYTES);
    source->buffer->data.size = CHUNK_HEADROOM_BYTES + size;
    send_buffer(source, split);
}

void source_send_block(struct source *source, struct split *split, struct container_block block,
                       uint64_t next_offset)
{
    source->buffer->kind = CHUNK_BLOCK;
    source->buffer->block = block;
    source->buffer->next_offset = next_offset;
    send_buffer(source, split);
}

struct chunk *service_filling_chunk(struct source *source, struct source_split *split,
                                    enum chunk_kind kind)
{
    if (!split->service.filling) {
        split->service.filling = data_chunk(source, kind);
        address(source, split->service.filling, split);
        list_insert_before(&source->filling_chunks, &split->service.filling->link);
    }
    return split->service.filling;
}

static void append_optional(struct bytes *out, struct slice bytes)
{
    field_append(out, LAYOUT_BYTES, (struct value){.bytes = bytes, .null = !bytes.data});
}

static struct slice with_terminator(const char *text)
{
    return (struct slice){text, text ? strlen(text) + 1 : 0};
}

void source_send_message(struct source *source, struct split *split,
                         const struct source_message *message)
{
    struct chunk *chunk = service_filling_chunk(source, split_of(split), CHUNK_MESSAGES);
    size_t size_before = chunk->data.size;
    field_append(&chunk->data, LAYOUT_WORD, (struct value){.i64 = (int64_t)message->offset});
    const struct slice parts[] = {message->key, message->value, message->id,
                                  with_terminator(message->fault)};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        append_optional(&chunk->data, parts[i]);
    append_extras(source, &chunk->data, message->extras);
    chunk->is_backlog = message->is_backlog;
    source->lanes[split->subtask].in_flight_bytes += chunk->data.size - size_before;
    if (++chunk->message_count == CHUNK_MESSAGE_LIMIT || chunk->data.size >= SOURCE_CHUNK_BYTES / 2)
        service_send_filling(source, chunk->split);
}

void source_send_row(struct source *source, struct split *split, const struct source_row *row)
{
    struct chunk *chunk = service_filling_chunk(source, split_of(split), CHUNK_ROWS);
    size_t size_before = chunk->data.size;
    struct row_prefix prefix = {row->offset, (uint32_t)row->memo.size, row->kind,
                                .is_bad = row->fault != NULL, .has_values = row->extras != NULL};
    bytes_append(&chunk->data, &prefix, sizeof prefix);
    bytes_append(&chunk->data, row->memo.data, row->memo.size);
    if (row->fault) {
        append_optional(&chunk->data, with_terminator(row->fault));
        append_optional(&chunk->data, row->record);
    } else if (row->extras) {
        append_extras(source, &chunk->data, row->extras);
    }
    chunk->message_count++;
    source->lanes[split->subtask].in_flight_bytes += chunk->data.size - size_before;
    if (chunk->data.size >= SOURCE_CHUNK_BYTES / 2 && row->kind != ROW_UPDATE_BEFORE)
        service_send_filling(source, chunk->split);
}

static void note_coverage(struct source *source, const struct chunk *chunk)
{
    struct coverage *coverage = chunk->split->service.coverage;
    if (!coverage || coverage->after_checkpoint != chunk->after_checkpoint) {
        coverage = chunk->split->service.coverage = NEW(struct coverage, 1);
        /* Subtasks snapshot at different moments, so the list's order takes a short search. */
        struct link *place = &source->coverages;
        while (place->previous != &source->coverages &&
               CONTAINER_OF(place->previous, struct coverage, link)->after_checkpoint >
                   chunk->after_checkpoint)
            place = place->previous;
        list_insert_before(place, &coverage->link);
    }
    *coverage =
        (struct coverage){coverage->link, chunk->split, chunk->offset, chunk->after_checkpoint};
}

void coverage_drop(struct coverage *coverage)
{
    if (coverage->split->service.coverage == coverage)
        coverage->split->service.coverage = NULL;
    list_remove(&coverage->link);
    free(coverage);
}

/* Once the source is spent, a checkpoint also covers rows that were dropped. */
static bool acknowledge_covered(struct source *source)
{
    uint64_t completed = stage_completed_checkpoint(source->stage);
    bool any = false;
    while (!list_is_empty(&source->coverages) && !stage_is_spent(source->stage)) {
        struct coverage *oldest = CONTAINER_OF(source->coverages.next, struct coverage, link);
        if (oldest->after_checkpoint >= completed)
            break;
        source->spec->request.reader->acknowledge(source->reader, &oldest->split->public,
                                                  oldest->offset);
        coverage_drop(oldest);
        any = true;
    }
    return any;
}

static void forget_split(struct source *source, struct source_split *split)
{
    for (struct link *link = source->coverages.next, *next; link != &source->coverages;
         link = next) {
        next = link->next;
        if (CONTAINER_OF(link, struct coverage, link)->split == split)
            coverage_drop(CONTAINER_OF(link, struct coverage, link));
    }
    pthread_mutex_lock(&source->names_lock);
    service_free_split(split);
    pthread_mutex_unlock(&source->names_lock);
}

static void take_back(struct source *source, struct chunk *chunk)
{
    const struct reader_class *class = source->spec->request.reader;
    struct source_split *split = chunk->split;
    bool has_data = chunk_has_data(chunk);
    if (has_data && !(class->is_transient && split->service.is_ended)) {
        if (class->consumed)
            class->consumed(source->reader, &split->public, chunk->offset, chunk->watermark_ms);
        if (class->acknowledge)
            note_coverage(source, chunk);
    }
    if (has_data)
        split->service.watermark_ms = chunk->watermark_ms;
    if (chunk->kind == CHUNK_ADD) {
        source->unconfirmed_count--;
        source->lanes[split->public.subtask].unconfirmed_count--;
    }
    if (chunk->kind == CHUNK_END && class->is_transient)
        forget_split(source, split);
    if (has_data && chunk->data.capacity <= 2 * STREAM_CHUNK_CAPACITY)
        list_insert_before(source->spare_chunks.next, &chunk->link);
    else
        chunk_free(chunk);
}

static bool collect_returns(struct source *source)
{
    bool any = false;
    for (uint32_t i = 0; i < source->stage->parallelism; i++) {
        struct lane *lane = &source->lanes[i];
        for (struct chunk *chunk; (chunk = ring_pop(lane->returns)); any = true) {
            lane->in_ring_count--;
            lane->in_flight_bytes -= chunk_weight(chunk);
            lane->queued_bytes -= chunk->queued_bytes;
            take_back(source, chunk);
        }
        fill_ring(lane);
    }
    return acknowledge_covered(source) || any;
}

bool service_step(void *context)
{
    struct source *source = context;
    if (source->has_failed)
        return false;
    struct error error;
    error_clear(&error);
    bool busy = collect_returns(source);
    busy |= source->spec->request.reader->step(source->reader, &error);
    while (!list_is_empty(&source->filling_chunks))
        service_send_filling(source,
                             CONTAINER_OF(source->filling_chunks.next, struct chunk, link)->split);
    if (!list_is_empty(&source->held_chunks) && !error_is_set(&error))
        busy |= fetch_step(source, &error);
    if (source->is_awaiting)
        stop_awaiting_if_due(source);
    service_publish_limit(source);
    if (error_is_set(&error)) {
        source->has_failed = true;
        stage_fail(source->stage, &error);
    }
    return busy;
}

/* Each waking takes microseconds from a worker that shares the CPU. An empty lane counts only if a
 * row could come due for it meanwhile. */
int64_t service_rest_ns(void *context)
{
    const struct source *source = context;
    size_t least_bytes = SIZE_MAX;
    for (const struct lane *lane = source->lanes; lane < source->lanes + source->stage->parallelism;
         lane++) {
        if (lane->queued_bytes || source->spec->request.reader->is_live)
            least_bytes = MIN(least_bytes, lane->queued_bytes);
    }
    return least_bytes == SIZE_MAX ? 0 : (int64_t)(least_bytes / FASTEST_BYTES_PER_NS);
}

void service_stop(void *context)
{
    struct source *source = context;
    if (!source->has_failed)
        collect_returns(source);
    if (source->spec->request.reader->stop)
        source->spec->request.reader->stop(source->reader);
}
