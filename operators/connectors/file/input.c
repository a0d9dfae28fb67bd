#include "operators/connectors/file/input.h"

#include <inttypes.h>

#include "dataplane/hash.h"

/* Up to here, decompressing again costs less than keeping a decompressor. */
#define CHEAP_RESTART_BYTES ((uint64_t)64 * 1024)
#define LANDMARK_BYTES ((size_t)1024)

static enum text_status refuse(const struct file_input *input, const char *what,
                               struct error *error)
{
    error_set(error,
              "%s: the file was %s after its first %" PRIu64 " bytes were read; put the original "
              "back, or start over with --fresh",
              input->path, what, input->offset);
    return TEXT_FAILED;
}

static struct landmark landmark_of(struct slice stored, uint64_t offset)
{
    size_t size = MIN(stored.size, LANDMARK_BYTES), before = stored.size - size;
    return (struct landmark){offset + before, {size, hash_bytes(stored.data + before, size)}};
}

static bool check_landmark(struct file_input *input, struct landmark landmark, struct error *error)
{
    char stored[LANDMARK_BYTES];
    size_t wanted = landmark.fingerprint.size_bytes;
    for (size_t done = 0, size; done < wanted; done += size) {
        size = wanted - done;
        if (!input->disk->read(input->file, stored + done, &size, landmark.offset + done, error))
            return false;
        if (size == 0) {
            refuse(input, "shortened", error);
            return false;
        }
    }
    if (wanted && hash_bytes(stored, wanted) != landmark.fingerprint.hash)
        refuse(input, "replaced or changed", error);
    return !error_is_set(error);
}

static bool open_stored(struct file_input *input, struct error *error)
{
    input->file = input->disk->open(input->disk, input->path, DISK_READ, error);
    return input->file && check_landmark(input, input->earliest, error) &&
           check_landmark(input, input->latest, error);
}

static enum text_status read_stored(void *context, char *data, size_t *size, uint64_t offset,
                                    struct error *error)
{
    struct file_input *input = context;
    if ((!input->file && !open_stored(input, error)) ||
        !input->disk->read(input->file, data, size, offset, error))
        return TEXT_FAILED;
    if (*size == 0)
        return TEXT_END;
    if (offset + *size > input->latest.offset + input->latest.fingerprint.size_bytes)
        input->latest = landmark_of((struct slice){data, *size}, offset);
    if (!input->earliest.fingerprint.size_bytes)
        input->earliest = input->latest;
    return TEXT_MORE;
}

/* Appends the part of `text`, which lies at `at`, that is within [from, to). */
static void keep_overlap(struct bytes *out, struct slice text, uint64_t at, uint64_t from,
                         uint64_t to)
{
    uint64_t first = MAX(at, from), end = MIN(at + text.size, to);
    if (first < end)
        bytes_append(out, text.data + (first - at), end - first);
}

static bool agrees(const struct bytes *text, struct fingerprint fingerprint)
{
    return text->size == fingerprint.size_bytes &&
           (text->size == 0 || hash_bytes(text->data, text->size) == fingerprint.hash);
}

/* One step towards `offset`. What it reads past that place, it gives. */
static enum text_status catch_up(struct file_input *input, char *data, size_t *size,
                                 struct error *error)
{
    const struct split_position *start = input->start;
    uint64_t last_from = start->offset - start->last.size_bytes;
    /* A suspended file reads its last byte again, to see that it is still there. */
    uint64_t wanted = input->is_checked ? input->offset - 1 : last_from;
    uint64_t at = text_stream_offset(input->text);
    if (at < wanted && (input->is_checked || at >= start->first.size_bytes) &&
        text_skip_to(input->text, wanted))
        at = wanted;
    enum text_status status = text_read(input->text, data, size, error);
    if (status != TEXT_MORE)
        return status == TEXT_END ? refuse(input, "shortened", error) : status;
    struct slice text = {data, *size};
    *size = 0;
    if (!input->is_checked) {
        keep_overlap(&input->first, text, at, 0, start->first.size_bytes);
        keep_overlap(&input->last, text, at, last_from, start->offset);
    }
    if (at + text.size < input->offset)
        return TEXT_MORE;
    if (!input->is_checked &&
        !(agrees(&input->first, start->first) && agrees(&input->last, start->last)))
        return refuse(input, "replaced or changed", error);
    input->is_checked = true;
    *size = at + text.size - input->offset;
    memmove(data, data + (text.size - *size), *size);
    return TEXT_MORE;
}

enum text_status file_input_read(struct file_input *input, char *data, size_t *size,
                                 struct error *error)
{
    if (!input->text)
        input->text = text_open(input->path, input->encoding, read_stored, input);
    input->is_checked |= input->start->offset == 0;
    enum text_status status = text_stream_offset(input->text) < input->offset
                                  ? catch_up(input, data, size, error)
                                  : text_read(input->text, data, size, error);
    if (status == TEXT_MORE)
        input->offset += *size;
    return status;
}

void file_input_suspend(struct file_input *input)
{
    if (input->file)
        input->disk->close(input->file);
    input->file = NULL;
    bool is_plain = input->text && text_skip_to(input->text, text_stream_offset(input->text));
    if (!is_plain && input->is_checked && input->offset <= CHEAP_RESTART_BYTES) {
        text_close(input->text);
        input->text = NULL;
    }
}

void file_input_close(struct file_input *input)
{
    file_input_suspend(input);
    text_close(input->text);
    input->text = NULL;
    bytes_free(&input->first);
    bytes_free(&input->last);
}
