#include "tests/support/binary_fuzz.h"

#include "operators/expression/value.h"
#include "operators/formats/container.h"

/* A few bytes can hold billions of rows. */
#define MOST_CALLS 40
#define CAPACITY 100

struct format_request fuzz_request(struct arena *arena, const struct type *row)
{
    uint32_t *indexes = ARENA_NEW(arena, uint32_t, row->field_count);
    struct field_path *paths = ARENA_NEW(arena, struct field_path, row->field_count);
    for (uint32_t i = 0; i < row->field_count; i++) {
        indexes[i] = i;
        paths[i] = (struct field_path){1, &indexes[i]};
    }
    return (struct format_request){"t",
                                   row,
                                   .prefix = "f.",
                                   .path_count = row->field_count,
                                   paths,
                                   .record_limit_bytes = 4096,
                                   .is_for_files = true};
}

static bool go_on(void *context UNUSED, struct slice record UNUSED, uint64_t line UNUSED,
                  uint64_t column UNUSED, const char *reason)
{
    return strlen(reason) > 0;
}

struct decode_target fuzz_target(struct arena *arena, const struct type *row)
{
    return (struct decode_target){arena, batch_new(arena, type_shape(arena, row), CAPACITY),
                                  CAPACITY, ARENA_NEW(arena, uint64_t, CAPACITY), go_on};
}

void fuzz_show_rows(struct bytes *out, const struct type *row, const struct batch *batch)
{
    for (uint32_t r = 0; r < batch->rows; r++) {
        for (uint32_t c = 0; c < batch->column_count; c++) {
            value_write(out, row->fields[c].type, column_get(&batch->columns[c], r), NULL);
            bytes_append_char(out, c + 1 < batch->column_count ? '|' : '\n');
        }
    }
}

struct memory_file {
    struct container_file public;
    const char *data;
};

static bool read_memory(const struct container_file *file, uint64_t offset, uint64_t size,
                        struct bytes *out, struct error *error)
{
    if (offset > file->size_bytes || size > file->size_bytes - offset)
        return error_set(error, "cut short");
    bytes_reserve(out, size + DECODE_PADDING_BYTES);
    bytes_append(out, ((const struct memory_file *)file)->data + offset, size);
    return true;
}

struct reading {
    const struct format *format;
    struct format_request request;
    struct arena *arena;
    uint32_t calls_left;
    const void *writer_plan; /* NULL once a row could not be written */
    struct bytes shown, pieces;
    struct error error;
};

static void read_block(struct reading *self, struct decoder *decoder, struct container_block *block)
{
    const struct container *container = self->format->container;
    struct arena scratch = {0};
    for (enum decode_status status = DECODE_FULL; status == DECODE_FULL && self->calls_left;
         self->calls_left--) {
        struct decode_target target = fuzz_target(&scratch, self->request.schema);
        status = container->decode(decoder, block, &target, &self->error);
        uint32_t count = target.batch->rows = status == DECODE_STOPPED ? 0 : target.batch->rows;
        fuzz_show_rows(&self->shown, self->request.schema, target.batch);
        if (self->writer_plan && count &&
            !container->encode(self->writer_plan, target.batch, 0, count, &self->pieces,
                               &(struct error){0}))
            self->writer_plan = NULL;
        arena_free(&scratch);
    }
}

static void read_file(struct reading *self, const struct container_file *file)
{
    const struct container *container = self->format->container;
    const struct decode_plan *plan =
        self->format->plan_decoder(self->arena, &self->request, &self->error);
    const void *layout =
        container->open(plan, file, self->arena, &(struct container_splits){0}, &self->error);
    struct decoder *decoder = decoder_new(self->format, plan);
    for (uint64_t offset = 0; offset < file->size_bytes && !error_is_set(&self->error);) {
        struct container_block block = {layout, offset};
        struct bytes data = {0};
        if (container->read_block(layout, file, &offset, &data, &self->error) && data.size) {
            block.data = bytes_slice(&data);
            read_block(self, decoder, &block);
        }
        bytes_free(&data);
    }
    decoder_free(decoder);
}

static void require_round_trip(struct reading *first)
{
    const struct container_writer *class = &first->format->container->writer;
    struct bytes file = {0};
    void *writer = class->open(first->writer_plan, &file);
    class->write(writer, bytes_slice(&first->pieces), &file);
    (class->ending ? class->ending : class->flush)(writer, &file);
    class->close(writer);
    struct reading again = {first->format, first->request, first->arena, UINT32_MAX};
    again.request.record_limit_bytes = (size_t)1 << 30;
    read_file(&again, &(struct memory_file){{file.size, read_memory}, file.data}.public);
    fuzz_require_same(again.error.text, "");
    fuzz_require_same(bytes_text(&first->shown), bytes_text(&again.shown));
    bytes_free(&again.shown);
    bytes_free(&file);
}

static bool infer(struct reading *self, const char *format_name, const struct container_file *file)
{
    struct inferred inferred = {"value"};
    self->format = format_find(format_name, &self->error);
    if (!self->format->infer(self->arena, &(struct format_request){.prefix = "f."}, file, &inferred,
                             &self->error))
        return false;
    self->request = fuzz_request(self->arena, inferred.row);
    return true;
}

bool fuzz_read_file(const char *format_name, struct slice contents, struct bytes *out,
                    struct error *error)
{
    struct arena arena = {0};
    struct reading self = {.arena = &arena, UINT32_MAX, .shown = *out};
    struct memory_file file = {{contents.size, read_memory}, contents.data};
    if (infer(&self, format_name, &file.public))
        read_file(&self, &file.public);
    *out = self.shown;
    arena_free(&arena);
    return !error_is_set(&self.error) || error_set(error, "%s", self.error.text);
}

void fuzz_container(const char *format_name, const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct reading self = {.arena = &arena, MOST_CALLS};
    struct memory_file file = {{size, read_memory}, (const char *)data};
    if (infer(&self, format_name, &file.public)) {
        self.writer_plan = self.format->plan_encoder(&arena, &self.request, &(struct error){0});
        read_file(&self, &file.public);
    }
    if (self.writer_plan && self.pieces.size)
        require_round_trip(&self);
    bytes_free(&self.shown);
    bytes_free(&self.pieces);
    arena_free(&arena);
}
