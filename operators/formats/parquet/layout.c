#include "operators/formats/parquet/layout.h"

#define MAGIC_BYTES 4
#define TAIL_BYTES 8
#define FOOTER_LIMIT_BYTES ((uint64_t)256 << 20)
#define MOST_SPLITS 64
#define MOST_GROUP_ROWS UINT32_MAX

struct footer {
    struct bytes bytes;
    struct thrift fields;
    const struct parquet_node *root;
    uint32_t chunk_count;
};

static bool refuse_footer(const char *flaw, struct error *error)
{
    return error_set(error, "the file's footer cannot be read: %s; get a whole copy of the file",
                     flaw);
}

static bool refuse_encrypted(struct error *error)
{
    return error_set(error, "the file is encrypted; write it again without that");
}

static bool read_footer(const struct container_file *file, struct arena *arena,
                        struct footer *footer, struct error *error)
{
    struct bytes *bytes = &footer->bytes;
    if (!file->read(file, 0, MIN(MAGIC_BYTES, file->size_bytes), bytes, error))
        return false;
    if (text_is(bytes_slice(bytes), "PARE"))
        return refuse_encrypted(error);
    if (!text_is(bytes_slice(bytes), PARQUET_MAGIC))
        return error_set(error,
                         "this is no Parquet file; move it, or set 'source.path.regex-pattern'");
    bytes->size = 0;
    if (!file->read(file, file->size_bytes - TAIL_BYTES, TAIL_BYTES, bytes, error))
        return false;
    struct wire in = wire_of(bytes_slice(bytes));
    uint64_t size = wire_number(&in, TAIL_BYTES - MAGIC_BYTES);
    if (!text_is(wire_take(&in, MAGIC_BYTES), PARQUET_MAGIC))
        return refuse_footer("the file is cut short, or was never finished", error);
    if (size > FOOTER_LIMIT_BYTES)
        return refuse_footer("its size is damaged, or over 256 MB", error);
    bytes->size = 0;
    if (!file->read(file, file->size_bytes - TAIL_BYTES - size, size, bytes, error))
        return false;
    in = wire_of(bytes_slice(bytes));
    footer->fields = thrift_read(&in);
    if (in.flaw || !thrift_has(&footer->fields, FOOTER_GROUPS))
        return refuse_footer(in.flaw ? in.flaw : "it lists no row groups", error);
    if (thrift_has(&footer->fields, FOOTER_ENCRYPTION))
        return refuse_encrypted(error);
    return (footer->root =
                parquet_schema_read(arena, &footer->fields, &footer->chunk_count, error));
}

const struct type *parquet_file_type(const struct container_file *file, struct arena *arena,
                                     struct error *error)
{
    struct footer footer = {0};
    const struct type *row =
        read_footer(file, arena, &footer, error) ? parquet_type_of(arena, footer.root) : NULL;
    bytes_free(&footer.bytes);
    if (!row)
        error_set(error, "the file has no column");
    return row;
}

static bool place_chunk(const struct thrift *meta, const struct parquet_node *leaf,
                        uint64_t row_count, struct parquet_chunk *chunk, struct error *error)
{
    static const int CODECS[] = PARQUET_CODECS;
    uint64_t codec = (uint64_t)thrift_number(meta, META_CODEC);
    if (codec >= COUNT_OF(CODECS) || CODECS[codec] < 0)
        return error_set(error, "the file is compressed with LZO or an unknown codec; write it "
                                "again with snappy or zstd");
    uint64_t data = (uint64_t)thrift_number(meta, META_DATA_OFFSET);
    uint64_t dictionary = (uint64_t)thrift_number(meta, META_DICTIONARY_OFFSET);
    *chunk = (struct parquet_chunk){dictionary && dictionary < data ? dictionary : data,
                                    (uint64_t)thrift_number(meta, META_STORED_BYTES),
                                    (uint64_t)thrift_number(meta, META_VALUES), CODECS[codec]};
    return (thrift_number(meta, META_PHYSICAL) == leaf->physical &&
            (leaf->repeated ? chunk->value_count >= row_count : chunk->value_count == row_count)) ||
           refuse_footer("a column does not match its row group", error);
}

/* Returns the description of each leaf's chunk, or NULL. */
static const struct thrift *describe_chunks(const struct footer *footer,
                                            const struct parquet_layout *layout,
                                            const struct thrift *group, struct arena *scratch,
                                            struct error *error)
{
    struct wire in;
    if (thrift_structs(group, GROUP_CHUNKS, &in) != footer->chunk_count) {
        refuse_footer("a row group does not match the schema", error);
        return NULL;
    }
    struct wire *starts = arena_alloc(scratch, footer->chunk_count * sizeof *starts);
    for (uint32_t i = 0; i < footer->chunk_count; i++) {
        starts[i] = in;
        struct thrift chunk = thrift_read(&in);
        if (thrift_bytes(&chunk, CHUNK_PATH).size)
            error_set(error, "the file only points to others; read those");
        if (i == 0) {
            struct thrift meta = thrift_struct(&chunk, CHUNK_META);
            if (thrift_number(&meta, META_VALUES) < thrift_number(group, GROUP_ROWS))
                refuse_footer("a row group counts more rows than it has", error);
        }
    }
    struct thrift *metas = arena_alloc(scratch, layout->leaf_count * sizeof *metas);
    for (uint32_t i = 0; i < layout->leaf_count; i++) {
        struct thrift chunk = thrift_read(&starts[layout->leaves[i].node->chunk]);
        metas[i] = thrift_struct(&chunk, CHUNK_META);
    }
    return error_is_set(error) ? NULL : metas;
}

static bool place_groups(const struct parquet_plan *plan, const struct footer *footer,
                         struct arena *arena, struct parquet_layout *layout, struct error *error)
{
    struct wire in;
    struct arena scratch = {0};
    uint64_t first_row = 0;
    for (size_t left = thrift_structs(&footer->fields, FOOTER_GROUPS, &in);
         left && !error_is_set(error); left--) {
        arena_reset(&scratch);
        struct thrift fields = thrift_read(&in);
        struct parquet_group group = {first_row, (uint64_t)thrift_number(&fields, GROUP_ROWS)};
        const struct thrift *metas = describe_chunks(footer, layout, &fields, &scratch, error);
        if (group.row_count > (footer->chunk_count ? MOST_GROUP_ROWS : 0))
            refuse_footer("a row group counts over 4 billion rows", error);
        if (metas && group.row_count &&
            parquet_may_match(plan, layout, metas, thrift_has(&footer->fields, FOOTER_ORDERS),
                              &scratch))
            group.chunks = ARENA_NEW(arena, struct parquet_chunk, layout->leaf_count);
        for (uint32_t i = 0; group.chunks && i < layout->leaf_count; i++)
            place_chunk(&metas[i], layout->leaves[i].node, group.row_count, &group.chunks[i],
                        error);
        *ARENA_APPEND(arena, layout->groups, layout->group_count) = group;
        first_row += group.row_count;
    }
    arena_free(&scratch);
    return !error_is_set(error);
}

const void *parquet_open(const struct decode_plan *common, const struct container_file *file,
                         struct arena *arena, struct container_splits *splits, struct error *error)
{
    const struct parquet_plan *plan = (const struct parquet_plan *)common;
    struct parquet_layout *layout = ARENA_NEW(arena, struct parquet_layout, 1);
    struct footer footer = {0};
    bool ok = read_footer(file, arena, &footer, error) &&
              parquet_compile(arena, plan, footer.root, layout, error) &&
              place_groups(plan, &footer, arena, layout, error);
    bytes_free(&footer.bytes);
    layout->stride_bytes = file->size_bytes / MAX(layout->group_count, 1);
    size_t each = (layout->group_count + MOST_SPLITS - 1) / MOST_SPLITS;
    for (size_t group = each; ok && splits && group < layout->group_count; group += each)
        *ARENA_APPEND(arena, splits->offsets, splits->count) = group * layout->stride_bytes;
    return ok ? layout : NULL;
}

bool parquet_read_block(const void *context, const struct container_file *file, uint64_t *offset,
                        struct bytes *block, struct error *error)
{
    const struct parquet_layout *layout = context;
    size_t number = *offset / layout->stride_bytes;
    *offset =
        number + 1 < layout->group_count ? (number + 1) * layout->stride_bytes : file->size_bytes;
    const struct parquet_chunk *chunks =
        number < layout->group_count ? layout->groups[number].chunks : NULL;
    if (!chunks)
        return true;
    uint64_t size = 0;
    for (uint32_t i = 0; i < layout->leaf_count; i++)
        size += MIN(chunks[i].size_bytes, file->size_bytes);
    if (size >= file->size_bytes)
        return refuse_footer("a row group is larger than the file", error);
    bytes_reserve(block, size + 1 + DECODE_PADDING_BYTES);
    for (uint32_t i = 0; i < layout->leaf_count; i++) {
        if (!file->read(file, chunks[i].offset, chunks[i].size_bytes, block, error))
            return false;
    }
    bytes_append_char(block, 0);
    return true;
}
