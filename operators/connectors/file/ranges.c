#include "operators/connectors/file/ranges.h"

#include "dataplane/hash.h"
#include "dataplane/memory.h"
#include "operators/text/text.h"

struct file_range range_of(const struct split *split)
{
    struct file_range range;
    memcpy(&range, split->serial.data, sizeof range);
    return range;
}

/* The input's own messages start with the path already. */
bool ranges_blame(const struct file_input *input, struct error *error)
{
    struct slice text = slice_of(error->text);
    bool is_named = text_take(&text, input->path) && text_take(&text, ": ");
    return !is_named && error_prefix(error, "%s: ", input->path);
}

static const void *open_layout(const struct known_files *known, struct file_input *input,
                               struct arena *arena, struct container_splits *splits,
                               struct error *error)
{
    return known->config->container->open(source_value_plan(known->source),
                                          file_input_container(input), arena, splits, error);
}

static bool take_fingerprint(struct file_input *input, bool is_last, struct fingerprint *taken,
                             struct error *error)
{
    const struct container_file *file = file_input_container(input);
    uint64_t size = MIN(file->size_bytes, FILE_HASHED_BYTES);
    struct bytes bytes = {0};
    bool ok = file->read(file, is_last ? file->size_bytes - size : 0, size, &bytes, error);
    *taken = (struct fingerprint){size, hash_bytes(bytes.data, bytes.size)};
    bytes_free(&bytes);
    return ok;
}

static struct split *add_range(struct known_files *known, const char *name, struct file_range range,
                               uint64_t tag)
{
    return source_add_namesake(known->source, name, (struct slice){(char *)&range, sizeof range},
                               tag, range.end - range.start);
}

struct file *ranges_add(struct known_files *known, const struct listed_file *listed, uint64_t stamp,
                        struct error *error)
{
    const struct file_source_config *config = known->config;
    struct file_input input = {known->disk, listed->path, .status = listed->status};
    struct file_range range = {stamp, listed->status.size_bytes};
    struct container_splits splits = {0};
    struct arena arena = {0};
    struct file *file = NULL;
    /* Each split would hold the watermark back until it is begun. */
    bool is_one_split = config->interleaves || config->is_ordered;
    if ((open_layout(known, &input, &arena, is_one_split ? NULL : &splits, error) &&
         take_fingerprint(&input, false, &range.first, error) &&
         take_fingerprint(&input, true, &range.last, error)) ||
        ranges_blame(&input, error)) {
        uint64_t tag = config->monitor_interval_ns ? stamp : range.size_bytes;
        for (size_t i = 0; i <= splits.count; i++, range.start = range.end) {
            range.end = i < splits.count ? splits.offsets[i] : range.size_bytes;
            file = known_file_add(known, file, add_range(known, listed->path, range, tag));
        }
    }
    file_input_close(&input);
    arena_free(&arena);
    return file;
}

static int by_file(const struct split *a, const struct split *b)
{
    int order = strcmp(a->name, b->name);
    return order ? order
                 : memcmp(a->serial.data, b->serial.data, offsetof(struct file_range, start));
}

static int by_file_and_start(const void *left, const void *right)
{
    const struct split *a = *(struct split *const *)left, *b = *(struct split *const *)right;
    int order = by_file(a, b);
    return order ? order : COMPARE(range_of(a).start, range_of(b).start);
}

void ranges_restore(struct known_files *known, struct split *const *restored, size_t count)
{
    struct split **splits = memory_copy(restored, count * sizeof *splits);
    qsort(splits, count, sizeof *splits, by_file_and_start);
    for (size_t i = 0; i < count;) {
        const struct split *head = splits[i];
        struct file_range gap = range_of(head);
        struct file *file = NULL;
        for (gap.start = 0; !file || gap.start < gap.size_bytes;) {
            bool has_next = i < count && by_file(head, splits[i]) == 0;
            gap.end = has_next ? range_of(splits[i]).start : gap.size_bytes;
            struct split *split = gap.start == gap.end
                                      ? splits[i++]
                                      : add_range(known, head->name, gap, head->start.tag);
            file = known_file_add(known, file, split);
            gap.start = range_of(split).end;
        }
    }
    free(splits);
}

enum stream_status ranges_send_block(struct known_files *known, struct file_split *split,
                                     struct error *error)
{
    struct file *file = split->file;
    if (split->offset >= range_of(split->split).end)
        return STREAM_END;
    if (!file->layout)
        file->layout = open_layout(known, &file->input, &file->layout_arena, NULL, error);
    struct container_block block = {file->layout, split->offset};
    struct bytes *data = source_block_buffer(known->source);
    if (!file->layout ||
        !known->config->container->read_block(file->layout, file_input_container(&file->input),
                                              &split->offset, data, error)) {
        ranges_blame(&file->input, error);
        return STREAM_FAILED;
    }
    assert(split->offset > block.offset);
    file->read_bytes += split->offset - block.offset;
    if (data->size) {
        source_send_block(known->source, split->split, block, split->offset);
        file->lent_count++;
    }
    return STREAM_MORE;
}

void ranges_drop_layout(struct file *file)
{
    if (file->input.file || file->lent_count)
        return;
    arena_free(&file->layout_arena);
    file->layout = NULL;
}
