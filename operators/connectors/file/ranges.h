/* The splits of a file in a container format (operators/formats/container.h).
 *
 * 1. They are ranges of bytes that cover the file. Each has a struct file_range for its serial, so
 *    its entry alone says what it is part of.
 * 2. Their workers hear of them one by one, so a checkpoint may lack some. None of those gave a row
 *    before it, and a restore fills the gaps.
 * 3. The first one's tag is the file's. */
#pragma once

#include "operators/connectors/file/known_files.h"

/* It is part of the stored format. */
struct file_range {
    uint64_t stamp, size_bytes; /* the file's, when it was found */
    struct fingerprint first, last;
    uint64_t start, end;
};

struct file_range range_of(const struct split *split);
/* Has a container's error start with the path. Returns false. */
bool ranges_blame(const struct file_input *input, struct error *error);
/* Adds the splits of a new file, and returns that or NULL. */
struct file *ranges_add(struct known_files *known, const struct listed_file *listed, uint64_t stamp,
                        struct error *error);
void ranges_restore(struct known_files *known, struct split *const *restored, size_t count);
/* Sends the split's next block, unless the container skips it. Returns STREAM_END after the last.
 */
enum stream_status ranges_send_block(struct known_files *known, struct file_split *split,
                                     struct error *error);
/* Frees the file's layout, if it is closed and no worker has a block of it. */
void ranges_drop_layout(struct file *file);
