/* One file that is being written: it holds each leaf's entries until they make a row group. */
#include "dataplane/memory.h"
#include "dataplane/version.h"
#include "operators/formats/parquet/write.h"

struct contents {
    uint64_t size_bytes, row_count, group_count;
    struct bytes groups; /* as the items of Thrift's list */
};

struct parquet_writer {
    const struct parquet_write_plan *plan;
    struct contents written;
    uint64_t held_count;
    size_t held_bytes;
    struct bytes *held; /* for each leaf */
};

void *parquet_writer_open(const void *plan, struct bytes *out)
{
    struct parquet_writer *writer = NEW(struct parquet_writer, 1);
    writer->plan = plan;
    writer->held = NEW(struct bytes, writer->plan->leaf_count);
    writer->written.size_bytes = strlen(PARQUET_MAGIC);
    bytes_append_text(out, PARQUET_MAGIC);
    return writer;
}

static void add_group(const struct parquet_writer *writer, struct contents *contents,
                      struct bytes *out)
{
    const struct parquet_write_plan *plan = writer->plan;
    if (!writer->held_count)
        return;
    struct thrift_writer group = {&contents->groups};
    uint64_t unpacked_bytes = 0;
    thrift_add_list(&group, GROUP_CHUNKS, THRIFT_STRUCT, plan->leaf_count);
    for (uint32_t i = 0; i < plan->leaf_count; i++) {
        size_t start = out->size;
        unpacked_bytes += parquet_write_chunk(plan, &plan->leaves[i], bytes_slice(&writer->held[i]),
                                              contents->size_bytes, out, &contents->groups);
        contents->size_bytes += out->size - start;
    }
    thrift_add_i64(&group, GROUP_UNPACKED_BYTES, unpacked_bytes);
    thrift_add_i64(&group, GROUP_ROWS, writer->held_count);
    thrift_end(&group);
    contents->row_count += writer->held_count;
    contents->group_count++;
}

static void drop_held(struct parquet_writer *writer, bool keeps_room)
{
    for (uint32_t i = 0; i < writer->plan->leaf_count; i++) {
        writer->held[i].size = 0;
        if (!keeps_room)
            bytes_free(&writer->held[i]);
    }
    writer->held_count = writer->held_bytes = 0;
}

void parquet_writer_flush(void *context, struct bytes *out)
{
    struct parquet_writer *writer = context;
    add_group(writer, &writer->written, out);
    drop_held(writer, false);
}

size_t parquet_writer_write(void *context, struct slice pieces, struct bytes *out)
{
    struct parquet_writer *writer = context;
    for (struct wire in = wire_of(pieces); wire_left(&in);) {
        writer->held_count += wire_number(&in, sizeof(uint64_t));
        for (uint32_t i = 0; i < writer->plan->leaf_count; i++) {
            struct slice entries = wire_take(&in, wire_number(&in, sizeof(uint64_t)));
            bytes_reserve(&writer->held[i], entries.size + sizeof(uint64_t)); /* for word_load */
            bytes_append(&writer->held[i], entries.data, entries.size);
            writer->held_bytes += entries.size;
        }
        if (writer->held_bytes >= writer->plan->group_bytes) {
            add_group(writer, &writer->written, out);
            drop_held(writer, true);
        }
    }
    return writer->held_bytes;
}

static void add_footer(const struct parquet_write_plan *plan, const struct contents *contents,
                       struct bytes *out)
{
    size_t start = out->size;
    struct thrift_writer footer = {out};
    thrift_add_i32(&footer, FOOTER_VERSION, 1);
    thrift_add_list(&footer, FOOTER_SCHEMA, THRIFT_STRUCT, plan->element_count);
    bytes_append(out, plan->elements.data, plan->elements.size);
    thrift_add_i64(&footer, FOOTER_ROWS, contents->row_count);
    thrift_add_list(&footer, FOOTER_GROUPS, THRIFT_STRUCT, contents->group_count);
    bytes_append(out, contents->groups.data, contents->groups.size);
    /* parquet-java trusts no statistics of strings unless it can parse this. */
    thrift_add_bytes(&footer, FOOTER_WRITER, slice_of("weir version " WEIR_VERSION));
    thrift_add_list(&footer, FOOTER_ORDERS, THRIFT_STRUCT, plan->leaf_count);
    for (uint32_t i = 0; i < plan->leaf_count; i++) {
        struct thrift_writer order = {out};
        thrift_add_mark(&order, 1); /* that of the column's type */
        thrift_end(&order);
    }
    thrift_end(&footer);
    number_append(out, out->size - start, sizeof(uint32_t));
    bytes_append_text(out, PARQUET_MAGIC);
}

void parquet_writer_ending(void *context, struct bytes *ending)
{
    struct parquet_writer *writer = context;
    struct contents whole = writer->written;
    whole.groups = (struct bytes){0};
    bytes_append(&whole.groups, writer->written.groups.data, writer->written.groups.size);
    add_group(writer, &whole, ending);
    add_footer(writer->plan, &whole, ending);
    bytes_free(&whole.groups);
}

void parquet_writer_close(void *context)
{
    struct parquet_writer *writer = context;
    drop_held(writer, false);
    bytes_free(&writer->written.groups);
    free(writer->held);
    free(writer);
}
