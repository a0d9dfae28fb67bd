/* Whole blocks, mostly through the system's libraries. */
#pragma once

#include "dataplane/bytes.h"

/* The most that a block or a page of a file may unpack to. */
#define BLOCK_LIMIT_BYTES ((size_t)256 << 20)
#define BLOCK_TOO_LARGE "a block unpacks to over 256 MB"

enum compression {
    COMPRESSION_NONE,
    COMPRESSION_SNAPPY,
    COMPRESSION_ZSTD,
    COMPRESSION_GZIP,
    COMPRESSION_LZ4,
    COMPRESSION_DEFLATE,
    COMPRESSION_BZIP2,
    COMPRESSION_XZ,
    /* These are only read. */
    COMPRESSION_BROTLI,
    COMPRESSION_HADOOP_LZ4,
};

void compress_append(enum compression compression, struct slice in, struct bytes *out);
/* Replaces `buffer`. It needs DECODE_PADDING_BYTES after `in`, and leaves as many after that.
 * Memory grows only with what the data really holds. Returns a flaw (wire.h), or NULL. */
const char *decompress(enum compression compression, struct slice in, size_t most_bytes,
                       struct bytes *buffer);
uint32_t crc32_of(struct slice bytes);
