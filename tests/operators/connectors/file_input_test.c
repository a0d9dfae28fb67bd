#include "operators/connectors/file/input.h"

#include "tests/support/fake_disk.h"
#include "tests/support/test.h"

#define PIECE_BYTES 4096
#define FILE_BYTES (10 * PIECE_BYTES)

/* Reads three pieces, and the rest after a suspension in which the file became `after`. */
static void read_across(struct slice before, struct slice after, struct bytes *out,
                        struct error *error)
{
    struct fake_disk *fake = fake_disk_new(1);
    fake_disk_put(fake, "/data/in", before);
    struct file_input input = {&fake->disk, "/data/in", .start = &(struct split_position){0}};
    bool was_suspended = false;
    for (enum text_status status = TEXT_MORE; status == TEXT_MORE;) {
        size_t size = PIECE_BYTES;
        status = file_input_read(&input, bytes_reserve(out, size), &size, error);
        out->size += status == TEXT_MORE ? size : 0;
        if (!was_suspended && out->size >= 3 * PIECE_BYTES) {
            file_input_suspend(&input);
            fake_disk_put(fake, "/data/in", after);
            was_suspended = true;
        }
    }
    file_input_close(&input);
    fake_disk_free(fake);
}

TEST(a_suspended_file_is_read_on_only_if_it_is_the_same)
{
    static char before[FILE_BYTES], after[2 * FILE_BYTES];
    static const struct {
        size_t size, changed_from, changed_to;
        const char *refusal;
    } CASES[] = {
        {FILE_BYTES},
        {2 * FILE_BYTES},
        {FILE_BYTES, FILE_BYTES - 1, FILE_BYTES},
        {FILE_BYTES, 0, PIECE_BYTES, "/data/in: the file was replaced or changed"},
        {FILE_BYTES, 2 * PIECE_BYTES, FILE_BYTES, "/data/in: the file was replaced or changed"},
        {2 * PIECE_BYTES, 0, 0, "/data/in: the file was shortened"},
    };
    memset(before, 'a', sizeof before);
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        memset(after, 'a', sizeof after);
        memset(after + CASES[i].changed_from, 'b', CASES[i].changed_to - CASES[i].changed_from);
        struct slice replacement = {after, CASES[i].size};
        struct bytes text = {0};
        struct error error = {0};
        read_across((struct slice){before, sizeof before}, replacement, &text, &error);
        if (CASES[i].refusal)
            CHECK_CONTAINS(error.text, CASES[i].refusal);
        else
            CHECK(!error_is_set(&error) && slice_equal(bytes_slice(&text), replacement));
        bytes_free(&text);
    }
}
