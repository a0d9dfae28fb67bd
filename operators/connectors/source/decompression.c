/* The stage of a byte stream that undoes gzip and zstd. */
#include <errno.h>
#include <zstd.h>
#include <zstd_errors.h>
#define ZLIB_CONST
#include <zlib.h>

#include "dataplane/memory.h"
#include "operators/connectors/source/byte_stream.h"

enum { GZIP, ZSTD, PZSTD, ARCHIVES, TABLES = ARCHIVES + 4 };

static const struct signature SIGNATURES[] = {
    [GZIP] = {"\x1f\x8b", 2},
    [ZSTD] = {"\x28\xb5\x2f\xfd", 4},
    [PZSTD] = {"\x50\x2a\x4d\x18", 4}, /* a skippable frame */
    [ARCHIVES] = {"\xfd\x37zXZ", 5, "xz"},
    {"BZh91AY&SY", 10, "bzip2"},
    {"PK\x03\x04", 4, "zip"},
    {"\x04\x22\x4d\x18", 4, "lz4"},
    [TABLES] = {"PAR1\x15", 5, "Parquet"},
    {"Obj\x01", 4, "Avro"},
    {"\xd0\xcf\x11\xe0", 4, "Microsoft Office"},
    {0},
};

bool decompression_fail(const struct stream_stage *stage, const char *reason, struct error *error)
{
    return error_set(error, "%s: the compressed data cannot be read (%s); get a whole copy of it",
                     stage->name, reason);
}

static bool run_gzip(struct stream_stage *stage, char *data, size_t *size, struct error *error)
{
    struct slice *in = &stage->input;
    /* Members may follow one another, and tapes pad the last with zeros. */
    while (!stage->is_mid_frame && in->size && in->data[0] == '\0')
        *in = (struct slice){in->data + 1, in->size - 1};
    if (!stage->is_mid_frame && in->size == 0) {
        *size = 0;
        return true;
    }
    z_stream *gzip = stage->state;
    gzip->next_in = (const Bytef *)in->data;
    gzip->avail_in = (uInt)in->size;
    gzip->next_out = (Bytef *)data;
    gzip->avail_out = (uInt)*size;
    int status = inflate(gzip, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
        return decompression_fail(stage, gzip->msg ? gzip->msg : zError(status), error);
    *in = (struct slice){(const char *)gzip->next_in, gzip->avail_in};
    *size -= gzip->avail_out;
    stage->is_mid_frame = status != Z_STREAM_END;
    if (status == Z_STREAM_END)
        inflateReset(gzip);
    return true;
}

static void close_gzip(void *state)
{
    inflateEnd(state);
    free(state);
}

static bool run_zstd(struct stream_stage *stage, char *data, size_t *size, struct error *error)
{
    ZSTD_inBuffer in = {stage->input.data, stage->input.size, 0};
    ZSTD_outBuffer out = {data, *size, 0};
    *size = 0;
    if (in.size == 0 && (!stage->is_mid_frame || stage->is_hungry))
        return true; /* the library takes repeated calls without progress for an error */
    size_t status = ZSTD_decompressStream(stage->state, &out, &in);
    if (ZSTD_getErrorCode(status) == ZSTD_error_frameParameter_windowTooLarge)
        return error_set(error,
                         "%s: the zstd data needs a window of over 128 MB; unpack it, or compress "
                         "it again without --long",
                         stage->name);
    if (ZSTD_isError(status))
        return decompression_fail(stage, ZSTD_getErrorName(status), error);
    stage->input = (struct slice){stage->input.data + in.pos, in.size - in.pos};
    *size = out.pos;
    stage->is_mid_frame = status != 0;
    return true;
}

static void close_zstd(void *state)
{
    ZSTD_freeDCtx(state);
}

bool decompression_start(struct stream_stage *stage, struct error *error)
{
    const struct signature *found = stage_find_signature(stage, SIGNATURES);
    if (!found)
        return true;
    if (found >= &SIGNATURES[TABLES])
        return error_set(error, "%s: this is %s data; %s", stage->name, found->name,
                         found->bytes[0] == 'P'   ? "read the file with the format 'parquet'"
                         : found->bytes[0] == 'O' ? "read the file with the format 'avro'"
                                                  : "convert it to CSV or JSON");
    if (found >= &SIGNATURES[ARCHIVES])
        return error_set(
            error, "%s: this is %s data; unpack it, or compress it with gzip or zstd%s",
            stage->name, found->name, found->bytes[0] == 'P' ? ". Save a spreadsheet as CSV" : "");
    bool is_gzip = found == &SIGNATURES[GZIP];
    stage->run = is_gzip ? run_gzip : run_zstd;
    stage->close = is_gzip ? close_gzip : close_zstd;
    stage->state = is_gzip ? (void *)NEW(z_stream, 1) : ZSTD_createDCtx();
    return (is_gzip ? inflateInit2(stage->state, 16 + MAX_WBITS) == Z_OK : stage->state != NULL) ||
           error_set_errno(error, ENOMEM, "%s: cannot start to decompress", stage->name);
}
