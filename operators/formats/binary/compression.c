#include "operators/formats/binary/compression.h"

#include <brotli/decode.h>
#include <bzlib.h>
#include <libdeflate.h>
#include <lz4.h>
#include <lzma.h>
#include <zstd.h>
#define ZLIB_CONST
#include <zlib.h>

#include "dataplane/memory.h"
#include "operators/formats/binary/snappy.h"
#include "operators/formats/binary/wire.h"
#include "operators/formats/format.h"

#define BROKEN "its compressed data is broken"
#define GZIP_WINDOW (16 + MAX_WBITS)
#define DEFLATE_LEVEL 6
#define XZ_PRESET 1
/* No byte of their input stands for more. */
#define SNAPPY_MOST_GROWTH 32
#define LZ4_MOST_GROWTH 256

uint32_t crc32_of(struct slice bytes)
{
    return libdeflate_crc32(0, bytes.data, bytes.size);
}

static bool run_deflate(bool is_gzip, struct slice in, char *room, size_t *size)
{
    struct libdeflate_compressor *state = libdeflate_alloc_compressor(DEFLATE_LEVEL);
    *size = state ? (is_gzip ? libdeflate_gzip_compress
                             : libdeflate_deflate_compress)(state, in.data, in.size, room, *size)
                  : 0;
    libdeflate_free_compressor(state);
    return *size > 0;
}

static bool compress_into(enum compression compression, struct slice in, char *room, size_t *size)
{
    size_t room_bytes = *size;
    switch (compression) {
    case COMPRESSION_SNAPPY:
        *size = (size_t)(snappy_pack(in, room) - room);
        return true;
    case COMPRESSION_ZSTD:
        *size = ZSTD_compress(room, room_bytes, in.data, in.size, ZSTD_CLEVEL_DEFAULT);
        return !ZSTD_isError(*size);
    case COMPRESSION_GZIP:
    case COMPRESSION_DEFLATE:
        return run_deflate(compression == COMPRESSION_GZIP, in, room, size);
    case COMPRESSION_LZ4:
        *size = (size_t)LZ4_compress_default(in.data, room, (int)in.size, (int)room_bytes);
        return *size > 0;
    case COMPRESSION_BZIP2: {
        unsigned used = (unsigned)room_bytes;
        int status =
            BZ2_bzBuffToBuffCompress(room, &used, (char *)in.data, (unsigned)in.size, 1, 0, 0);
        *size = used;
        return status == BZ_OK;
    }
    case COMPRESSION_XZ:
        *size = 0;
        return lzma_easy_buffer_encode(XZ_PRESET, LZMA_CHECK_CRC64, NULL, (const uint8_t *)in.data,
                                       in.size, (uint8_t *)room, size, room_bytes) == LZMA_OK;
    default:
        memcpy(room, in.data, *size = in.size);
        return true;
    }
}

void compress_append(enum compression compression, struct slice in, struct bytes *out)
{
    size_t size = in.size + in.size / 4 + 1024; /* above the bound of each */
    in.data = in.size ? in.data : "";
    if (!compress_into(compression, in, bytes_reserve(out, size), &size))
        memory_exhausted();
    out->size += size;
}

enum turn { TURN_GOES_ON, TURN_ENDED, TURN_BROKEN };

/* What is left of the input and of the room. */
struct flow {
    const uint8_t *in;
    size_t in_bytes;
    uint8_t *out;
    size_t out_bytes;
};

static enum turn turn_of(bool has_ended, bool is_sound)
{
    return has_ended ? TURN_ENDED : is_sound ? TURN_GOES_ON : TURN_BROKEN;
}

static enum turn turn_deflate(void *state, struct flow *flow)
{
    z_stream *stream = state;
    stream->next_in = flow->in;
    stream->avail_in = (uInt)flow->in_bytes;
    stream->next_out = flow->out;
    stream->avail_out = (uInt)flow->out_bytes;
    int status = inflate(stream, Z_NO_FLUSH);
    *flow = (struct flow){stream->next_in, stream->avail_in, stream->next_out, stream->avail_out};
    return turn_of(status == Z_STREAM_END, status == Z_OK);
}

/* Members may follow one another. */
static enum turn turn_gzip(void *state, struct flow *flow)
{
    enum turn turn = turn_deflate(state, flow);
    return turn == TURN_ENDED && flow->in_bytes ? turn_of(false, inflateReset(state) == Z_OK)
                                                : turn;
}

static enum turn turn_zstd(void *state, struct flow *flow)
{
    ZSTD_inBuffer in = {flow->in, flow->in_bytes, 0};
    ZSTD_outBuffer out = {flow->out, flow->out_bytes, 0};
    size_t status = ZSTD_decompressStream(state, &out, &in);
    *flow =
        (struct flow){flow->in + in.pos, in.size - in.pos, flow->out + out.pos, out.size - out.pos};
    return turn_of(status == 0 && !flow->in_bytes, !ZSTD_isError(status));
}

static enum turn turn_bzip2(void *state, struct flow *flow)
{
    bz_stream *stream = state;
    stream->next_in = (char *)flow->in;
    stream->avail_in = (unsigned)flow->in_bytes;
    stream->next_out = (char *)flow->out;
    stream->avail_out = (unsigned)flow->out_bytes;
    int status = BZ2_bzDecompress(stream);
    *flow = (struct flow){(uint8_t *)stream->next_in, stream->avail_in, (uint8_t *)stream->next_out,
                          stream->avail_out};
    return turn_of(status == BZ_STREAM_END, status == BZ_OK);
}

static enum turn turn_xz(void *state, struct flow *flow)
{
    lzma_stream *stream = state;
    stream->next_in = flow->in;
    stream->avail_in = flow->in_bytes;
    stream->next_out = flow->out;
    stream->avail_out = flow->out_bytes;
    lzma_ret status = lzma_code(stream, LZMA_RUN);
    *flow = (struct flow){stream->next_in, stream->avail_in, stream->next_out, stream->avail_out};
    return turn_of(status == LZMA_STREAM_END, status == LZMA_OK);
}

static enum turn turn_brotli(void *state, struct flow *flow)
{
    BrotliDecoderResult status = BrotliDecoderDecompressStream(state, &flow->in_bytes, &flow->in,
                                                               &flow->out_bytes, &flow->out, NULL);
    return turn_of(status == BROTLI_DECODER_RESULT_SUCCESS, status != BROTLI_DECODER_RESULT_ERROR);
}

static char *room_for(struct bytes *buffer, size_t size)
{
    return bytes_reserve(buffer, size + DECODE_PADDING_BYTES);
}

static const char *excess(size_t most_bytes)
{
    return most_bytes < BLOCK_LIMIT_BYTES ? BROKEN : BLOCK_TOO_LARGE;
}

static const char *run_stream(enum turn (*take_turn)(void *, struct flow *), void *state,
                              struct slice in, size_t most_bytes, struct bytes *buffer)
{
    if (!state)
        memory_exhausted();
    struct flow flow = {(const uint8_t *)in.data, in.size};
    for (enum turn turn = TURN_GOES_ON; turn != TURN_ENDED;) {
        size_t size = MAX(16 * in.size, buffer->size) + 4096, left_before = flow.in_bytes;
        flow.out_bytes = size = MIN(size, most_bytes + 1 - buffer->size);
        flow.out = (uint8_t *)room_for(buffer, size);
        turn = take_turn(state, &flow);
        buffer->size += size - flow.out_bytes;
        bool is_stuck = size == flow.out_bytes && left_before == flow.in_bytes;
        if (turn == TURN_BROKEN || (turn == TURN_GOES_ON && is_stuck))
            return BROKEN;
        if (buffer->size > most_bytes)
            return excess(most_bytes);
    }
    return NULL;
}

static const char *run_snappy(struct slice in, size_t most_bytes, struct bytes *buffer)
{
    struct wire body = wire_of(in);
    uint64_t size = wire_varint(&body);
    if (body.flaw || size > SNAPPY_MOST_GROWTH * in.size)
        return BROKEN;
    if (size > most_bytes)
        return excess(most_bytes);
    static_assert(SNAPPY_SLACK_BYTES <= DECODE_PADDING_BYTES, "both sides are padded");
    if (!snappy_unpack(slice_between(body.at, body.end), room_for(buffer, size), size))
        return BROKEN;
    buffer->size = size;
    return NULL;
}

static const char *run_lz4(struct slice in, size_t most_bytes, struct bytes *buffer)
{
    size_t room_bytes = MIN(most_bytes - buffer->size, LZ4_MOST_GROWTH * in.size);
    int size =
        LZ4_decompress_safe(in.data, room_for(buffer, room_bytes), (int)in.size, (int)room_bytes);
    buffer->size += (size_t)MAX(size, 0);
    return size < 0 ? BROKEN : NULL;
}

/* Hadoop puts two sizes before each block. Other writers have used that codec's number for a bare
 * block. */
static const char *run_hadoop_lz4(struct slice in, size_t most_bytes, struct bytes *buffer)
{
    struct wire frames = wire_of(in);
    while (wire_left(&frames) >= 8) {
        const char *sizes = wire_take(&frames, 8).data;
        size_t end = buffer->size + big_endian_load(sizes);
        wire_fail(&frames,
                  run_lz4(wire_take(&frames, big_endian_load(sizes + 4)), most_bytes, buffer));
        wire_fail(&frames, buffer->size == end ? NULL : BROKEN);
    }
    if (!frames.flaw && !wire_left(&frames))
        return NULL;
    buffer->size = 0;
    return run_lz4(in, most_bytes, buffer);
}

const char *decompress(enum compression compression, struct slice in, size_t most_bytes,
                       struct bytes *buffer)
{
    const char *flaw = NULL;
    buffer->size = 0;
    if (in.size > BLOCK_LIMIT_BYTES || most_bytes > BLOCK_LIMIT_BYTES)
        return BLOCK_TOO_LARGE;
    switch (compression) {
    case COMPRESSION_NONE:
        memcpy(room_for(buffer, in.size), in.data, in.size);
        buffer->size = in.size;
        break;
    case COMPRESSION_SNAPPY:
        return run_snappy(in, most_bytes, buffer);
    case COMPRESSION_LZ4:
        return run_lz4(in, most_bytes, buffer);
    case COMPRESSION_HADOOP_LZ4:
        return run_hadoop_lz4(in, most_bytes, buffer);
    case COMPRESSION_ZSTD: {
        ZSTD_DCtx *context = ZSTD_createDCtx();
        flaw = run_stream(turn_zstd, context, in, most_bytes, buffer);
        ZSTD_freeDCtx(context);
        break;
    }
    case COMPRESSION_GZIP:
    case COMPRESSION_DEFLATE: {
        z_stream stream = {0};
        bool is_gzip = compression == COMPRESSION_GZIP;
        bool ok = inflateInit2(&stream, is_gzip ? GZIP_WINDOW : -MAX_WBITS) == Z_OK;
        flaw = run_stream(is_gzip ? turn_gzip : turn_deflate, ok ? &stream : NULL, in, most_bytes,
                          buffer);
        inflateEnd(&stream);
        break;
    }
    case COMPRESSION_BZIP2: {
        bz_stream stream = {0};
        bool ok = BZ2_bzDecompressInit(&stream, 0, 0) == BZ_OK;
        flaw = run_stream(turn_bzip2, ok ? &stream : NULL, in, most_bytes, buffer);
        BZ2_bzDecompressEnd(&stream);
        break;
    }
    case COMPRESSION_XZ: {
        lzma_stream stream = LZMA_STREAM_INIT;
        bool ok = lzma_stream_decoder(&stream, BLOCK_LIMIT_BYTES, 0) == LZMA_OK;
        flaw = run_stream(turn_xz, ok ? &stream : NULL, in, most_bytes, buffer);
        lzma_end(&stream);
        break;
    }
    case COMPRESSION_BROTLI: {
        BrotliDecoderState *state = BrotliDecoderCreateInstance(NULL, NULL, NULL);
        flaw = run_stream(turn_brotli, state, in, most_bytes, buffer);
        BrotliDecoderDestroyInstance(state);
        break;
    }
    }
    return flaw;
}
