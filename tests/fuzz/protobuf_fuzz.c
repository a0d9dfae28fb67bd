/* An input is a descriptor set with its size before it, and then a message of the type `M`. */
#include "operators/formats/protobuf/read.h"
#include "operators/formats/protobuf/write.h"
#include "tests/support/binary_fuzz.h"

static struct batch *decode(struct arena *arena, const struct proto_plan *plan,
                            struct slice message)
{
    struct decoder *decoder = decoder_new(format_find("protobuf", NULL), &plan->common);
    struct decode_target target = fuzz_target(arena, plan->common.request.schema);
    decoder_read_message(decoder, arena_copy_slice(arena, message), &target);
    decoder_free(decoder);
    return target.batch;
}

static void try_message(struct arena *arena, const struct proto_type *type, struct slice message)
{
    struct error error = {0};
    const struct type *row = proto_columns_of(arena, type, &error);
    if (!row)
        return;
    struct format_request request = fuzz_request(arena, row);
    struct proto_plan plan = {
        decode_plan_of(arena, &request, format_find("protobuf", NULL)->options), type,
        .reads_defaults = message.size % 2, .checks_index = true};
    const struct proto_writing *writing =
        proto_plan_writing(arena, &request, type, slice_of(""), &error);
    if (!writing || !proto_compile(arena, &plan, &error))
        return;
    struct batch *batch = decode(arena, &plan, message);
    struct bytes written = {0}, shown = {0};
    fuzz_show_rows(&shown, row, batch);
    if (batch->rows && proto_write(writing, batch, 0, &written, &error))
        fuzz_show_rows(&shown, row, decode(arena, &plan, bytes_slice(&written)));
    bytes_free(&written);
    bytes_free(&shown);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct wire in = wire_of((struct slice){(const char *)data, size});
    struct proto_set set = {0};
    struct error error = {0};
    const struct proto_type *type =
        proto_set_read(&arena, wire_take(&in, wire_number(&in, 2)), &set, &error)
            ? proto_set_find(&set, "M", &error)
            : NULL;
    if (type)
        try_message(&arena, type, slice_between(in.at, in.end));
    arena_free(&arena);
    return 0;
}
