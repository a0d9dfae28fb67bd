/* Avro's object container files:
 *
 *     "Obj" 1, a map with the schema and the codec, a marker of 16 random bytes
 *     blocks, each a count of records, a size, the records as the codec left them, and the marker
 */
#include <inttypes.h>

#include "dataplane/memory.h"
#include "operators/formats/avro/avro.h"

#define MAGIC "Obj\1"
#define MARKER_BYTES 16
#define CHECKSUM_BYTES 4
#define WINDOW_BYTES ((uint64_t)64 << 10)
#define SPLIT_BYTES ((uint64_t)16 << 20)
#define WRITTEN_BLOCK_BYTES ((size_t)64 << 10)

struct header {
    uint64_t size_bytes;
    enum compression compression;
    char marker[MARKER_BYTES];
    const struct avro_type *schema;
    const struct avro_step *root;
};

static struct slice take_bytes(struct wire *in)
{
    return wire_take(in, (uint64_t)wire_zigzag(in));
}

/* Returns false if the header goes on past `start`. */
static bool parse_header(struct slice start, struct header *header, struct slice *schema,
                         struct slice *codec)
{
    struct wire in = wire_of(start);
    wire_take(&in, strlen(MAGIC));
    for (int64_t count; (count = wire_zigzag(&in));) {
        if (count < 0)
            wire_varint(&in);
        for (; count && !in.flaw; count += count < 0 ? 1 : -1) {
            struct slice key = take_bytes(&in), value = take_bytes(&in);
            *schema = text_is(key, "avro.schema") ? value : *schema;
            *codec = text_is(key, "avro.codec") && value.size ? value : *codec;
        }
    }
    struct slice marker = wire_take(&in, MARKER_BYTES);
    memcpy(header->marker, marker.data, marker.size);
    header->size_bytes = start.size - wire_left(&in);
    return !in.flaw;
}

static bool read_header(const struct container_file *file, struct bytes *start, struct arena *arena,
                        struct header *header, struct error *error)
{
    struct slice schema, codec;
    do {
        if (start->size >= AVRO_SCHEMA_LIMIT_BYTES)
            return error_set(error, "the file's header is damaged, or over 16 MB");
        uint64_t size = MIN(MAX(start->size, WINDOW_BYTES), file->size_bytes - start->size);
        if (!file->read(file, start->size, start->size ? MAX(size, 1) : size, start, error))
            return false;
        if (!text_starts_with(bytes_slice(start), MAGIC))
            return error_set(error, "this is no Avro container file; move it, or set "
                                    "'source.path.regex-pattern'");
        schema = slice_of("");
        codec = slice_of("null");
    } while (!parse_header(bytes_slice(start), header, &schema, &codec));
    int compression = text_index_in(codec, AVRO_CODECS);
    if (compression < 0)
        return error_set(error, "the file has the unknown codec '%s'; write it again with another",
                         excerpt_of(codec).text);
    header->compression = (enum compression)compression;
    return (header->schema = avro_schema_parse(arena, schema, error));
}

static struct header *header_of(const struct container_file *file, struct arena *arena,
                                struct error *error)
{
    struct header *header = ARENA_NEW(arena, struct header, 1);
    struct bytes start = {0};
    bool ok = read_header(file, &start, arena, header, error);
    bytes_free(&start);
    return ok ? header : NULL;
}

const struct avro_type *avro_file_schema(const struct container_file *file, struct arena *arena,
                                         struct error *error)
{
    const struct header *header = header_of(file, arena, error);
    return header ? header->schema : NULL;
}

/* A split starts after the first marker that follows SPLIT_BYTES of the one before. */
static bool find_splits(const struct header *header, const struct container_file *file,
                        struct arena *arena, struct container_splits *splits, struct error *error)
{
    struct bytes window = {0};
    uint64_t at = header->size_bytes + SPLIT_BYTES;
    while (at + WINDOW_BYTES < file->size_bytes &&
           file->read(file, at, WINDOW_BYTES, &window, error)) {
        const char *marker = memmem(window.data, window.size, header->marker, MARKER_BYTES);
        at += marker ? (uint64_t)(marker - window.data) + MARKER_BYTES : window.size - MARKER_BYTES;
        if (marker) {
            *ARENA_APPEND(arena, splits->offsets, splits->count) = at;
            at += SPLIT_BYTES;
        }
        window.size = 0;
    }
    bytes_free(&window);
    return !error_is_set(error);
}

static const void *open_file(const struct decode_plan *plan, const struct container_file *file,
                             struct arena *arena, struct container_splits *splits,
                             struct error *error)
{
    struct header *header = header_of(file, arena, error);
    if (header)
        header->root = avro_compile(arena, (const struct avro_plan *)plan, header->schema, error);
    return header && header->root && (!splits || find_splits(header, file, arena, splits, error))
               ? header
               : NULL;
}

static bool refuse_block(uint64_t offset, const char *flaw, struct error *error)
{
    return error_set(
        error, "the block at byte %" PRIu64 " cannot be read: %s; get a whole copy of the file",
        offset, flaw);
}

/* The header counts as a block without records. */
static bool read_block(const void *layout, const struct container_file *file, uint64_t *offset,
                       struct bytes *block, struct error *error)
{
    const struct header *header = layout;
    if (*offset == 0) {
        *offset = header->size_bytes;
        return true;
    }
    /* No block is shorter. */
    if (!file->read(file, *offset, 2 + MARKER_BYTES, block, error))
        return false;
    struct wire in = wire_of(bytes_slice(block));
    wire_varint(&in);
    uint64_t size = (uint64_t)wire_zigzag(&in), left = wire_left(&in);
    if (in.flaw || size > BLOCK_LIMIT_BYTES)
        return refuse_block(*offset, "its size is damaged, or over 256 MB", error);
    if (!file->read(file, *offset + block->size, size + MARKER_BYTES - left, block, error))
        return false;
    if (memcmp(block->data + block->size - MARKER_BYTES, header->marker, MARKER_BYTES) != 0)
        return refuse_block(*offset, "it does not end with the file's marker", error);
    *offset += block->size;
    return true;
}

static void open_block(struct avro_decoder *decoder, const struct header *header,
                       struct slice block)
{
    struct wire in = wire_of(block);
    decoder->record_count = (uint64_t)wire_zigzag(&in);
    struct slice data = take_bytes(&in);
    if (header->compression != COMPRESSION_NONE) {
        bool has_checksum =
            header->compression == COMPRESSION_SNAPPY && data.size >= CHECKSUM_BYTES;
        data.size -= has_checksum ? CHECKSUM_BYTES : 0;
        wire_fail(&in,
                  decompress(header->compression, data, BLOCK_LIMIT_BYTES, &decoder->unpacked));
        if (has_checksum && !in.flaw &&
            big_endian_load(data.data + data.size) != crc32_of(bytes_slice(&decoder->unpacked)))
            wire_fail(&in, "its checksum is wrong");
        data = bytes_slice(&decoder->unpacked);
    }
    if (decoder->record_count > data.size + AVRO_MOST_EMPTY_ITEMS)
        wire_fail(&in, "it counts more records than it has bytes");
    decoder->records = wire_of(data);
    wire_fail(&decoder->records, in.flaw);
}

static enum decode_status decode(struct decoder *common, struct container_block *block,
                                 struct decode_target *target, struct error *error)
{
    struct avro_decoder *decoder = (struct avro_decoder *)common;
    const struct header *header = block->layout;
    struct avro_reader *reader = &decoder->reader;
    struct wire *in = &decoder->records;
    struct batch *batch = target->batch;
    size_t limit_bytes = common->plan->request.record_limit_bytes, built_bytes = 0;
    if (block->taken == 0)
        open_block(decoder, header, block->data);
    uint64_t end = MIN(block->taken + target->capacity, decoder->record_count);
    while (block->taken < end && built_bytes < NEST_BATCH_BYTES && !in->flaw) {
        const char *start = in->at;
        bool has_row = avro_read_record(reader, header->root, in, target, limit_bytes);
        struct slice record = slice_between(start, in->at);
        built_bytes += reader->nest.spent_bytes;
        block->taken++;
        if (UNLIKELY(record.size > limit_bytes))
            reader->problem = "the record is over 'limits.record-size'; raise that if it is sound";
        if (UNLIKELY(reader->problem) && !in->flaw) {
            const char *reason =
                arena_printf(target->scratch, "in the block at byte %" PRIu64 ", %s", block->offset,
                             reader->problem);
            if (!target->reject(target->context, record, block->taken, 1, reason))
                return DECODE_STOPPED;
        } else if (has_row && !in->flaw) {
            target->lines[batch->rows] = block->taken;
            batch->kinds[batch->rows++] = ROW_INSERT;
        }
    }
    bool is_done = block->taken == decoder->record_count;
    wire_fail(in, is_done && wire_left(in) ? "bytes are left after its records" : NULL);
    if (in->flaw)
        refuse_block(block->offset, in->flaw, error);
    return in->flaw ? DECODE_STOPPED : is_done ? DECODE_STARVED : DECODE_FULL;
}

/* A piece is this, and the records. */
struct piece {
    uint64_t record_count, size_bytes;
};

static bool encode(const void *plan, const struct batch *batch, uint32_t first, uint32_t end,
                   struct bytes *out, struct error *error)
{
    size_t start = out->size;
    struct piece piece = {end - first};
    bytes_append(out, &piece, sizeof piece);
    for (uint32_t row = first; row < end; row++) {
        if (!avro_write_record(plan, batch, row, out, error))
            return false;
    }
    piece.size_bytes = out->size - start - sizeof piece;
    memcpy(out->data + start, &piece, sizeof piece);
    return true;
}

struct file_writer {
    const struct avro_writer *plan;
    char marker[MARKER_BYTES];
    struct bytes held;
    uint64_t held_count;
};

static void append_text(struct bytes *out, struct slice text)
{
    zigzag_append(out, (int64_t)text.size);
    bytes_append(out, text.data, text.size);
}

static struct slice codec_name(enum compression compression)
{
    const char *name = AVRO_CODECS;
    for (unsigned i = 0; i < compression; i++)
        name += strcspn(name, "|") + 1;
    return (struct slice){name, strcspn(name, "|")};
}

static void *writer_new(const void *plan, struct bytes *out)
{
    struct file_writer *writer = NEW(struct file_writer, 1);
    writer->plan = plan;
    arc4random_buf(writer->marker, MARKER_BYTES);
    bytes_append_text(out, MAGIC);
    zigzag_append(out, 2);
    append_text(out, slice_of("avro.schema"));
    append_text(out, slice_of(writer->plan->schema));
    append_text(out, slice_of("avro.codec"));
    append_text(out, codec_name(writer->plan->compression));
    zigzag_append(out, 0);
    bytes_append(out, writer->marker, MARKER_BYTES);
    return writer;
}

static void flush(void *context, struct bytes *out)
{
    struct file_writer *writer = context;
    if (!writer->held_count)
        return;
    struct bytes packed = {0};
    compress_append(writer->plan->compression, bytes_slice(&writer->held), &packed);
    if (writer->plan->compression == COMPRESSION_SNAPPY)
        big_endian_append(&packed, crc32_of(bytes_slice(&writer->held)), CHECKSUM_BYTES);
    zigzag_append(out, (int64_t)writer->held_count);
    append_text(out, bytes_slice(&packed));
    bytes_append(out, writer->marker, MARKER_BYTES);
    bytes_free(&packed);
    bytes_free(&writer->held);
    writer->held_count = 0;
}

static size_t write_pieces(void *context, struct slice pieces, struct bytes *out)
{
    struct file_writer *writer = context;
    for (struct wire in = wire_of(pieces); wire_left(&in);) {
        struct piece piece;
        memcpy(&piece, wire_take(&in, sizeof piece).data, sizeof piece);
        bytes_append(&writer->held, wire_take(&in, piece.size_bytes).data, piece.size_bytes);
        writer->held_count += piece.record_count;
        if (writer->held.size >= WRITTEN_BLOCK_BYTES ||
            writer->held_count >= WRITTEN_BLOCK_BYTES / 2)
            flush(writer, out);
    }
    return writer->held.size;
}

static void writer_free(void *context)
{
    bytes_free(&((struct file_writer *)context)->held);
    free(context);
}

const struct container AVRO_CONTAINER = {
    .open = open_file,
    .read_block = read_block,
    .decode = decode,
    .encode = encode,
    .writer = {.open = writer_new, .write = write_pieces, .flush = flush, .close = writer_free},
};
