/* Snappy's raw blocks. Debian 12's library calls memmove for each short copy, which made it two
 * fifths of the time to read a file. Here a short copy moves 16 bytes, whatever its length.
 *
 * A block is its size as a varint, and then literals and copies of earlier output. */
#pragma once

#include "dataplane/base.h"

/* So many bytes after the input are read, and after the output written. */
#define SNAPPY_SLACK_BYTES 64

/* `body` follows the size. False unless it gives exactly `size` bytes. */
bool snappy_unpack(struct slice body, char *start, size_t size);
/* It reads no slack, and needs room for a fifth more than the input and the slack. Returns the end.
 */
char *snappy_pack(struct slice in, char *out);
