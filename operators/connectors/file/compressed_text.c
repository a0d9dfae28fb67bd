/* A file of text as a run of gzip members or zstd frames, so that it is whole after each. */
#include "dataplane/memory.h"
#include "operators/connectors/file/filesystem.h"

#define MEMBER_BYTES ((size_t)1 << 20)

struct text_packer {
    enum compression compression;
    struct bytes held;
};

static void *open_text(const void *plan, struct bytes *out UNUSED)
{
    const struct file_sink_spec *spec = plan;
    struct text_packer *packer = NEW(struct text_packer, 1);
    packer->compression = spec->compression;
    bytes_append(&packer->held, spec->encoder.preamble.data, spec->encoder.preamble.size);
    return packer;
}

static void flush_text(void *context, struct bytes *out)
{
    struct text_packer *packer = context;
    if (packer->held.size)
        compress_append(packer->compression, bytes_slice(&packer->held), out);
    bytes_free(&packer->held);
}

static size_t write_text(void *context, struct slice text, struct bytes *out)
{
    struct text_packer *packer = context;
    bytes_append(&packer->held, text.data, text.size);
    if (packer->held.size >= MEMBER_BYTES)
        flush_text(packer, out);
    return packer->held.size;
}

static void close_text(void *context)
{
    bytes_free(&((struct text_packer *)context)->held);
    free(context);
}

const struct container_writer COMPRESSED_TEXT_WRITER = {open_text, write_text, flush_text,
                                                        .close = close_text};
