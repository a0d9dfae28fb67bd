#include "checkpoint/storage/manifest.h"

#include "dataplane/hash.h"

static const char MAGIC[8] = "weir-chk";
#define GROUP_LIMIT 32768

/* One walk over the fields both writes and reads them, so the two cannot differ. */
struct codec {
    struct bytes *out; /* NULL when reading */
    struct slice in;
    struct arena *arena;
    bool is_broken;
};

static void code_bytes(struct codec *codec, void *field, size_t size)
{
    if (codec->out) {
        bytes_append(codec->out, field, size);
    } else if (size > codec->in.size) {
        codec->is_broken = true;
        memset(field, 0, size);
    } else {
        memcpy(field, codec->in.data, size);
        codec->in = (struct slice){codec->in.data + size, codec->in.size - size};
    }
}

#define CODE(codec, field) code_bytes((codec), (void *)&(field), sizeof(field))

/* Codes an array's length. When reading, also makes the array. */
static void code_length(struct codec *codec, uint32_t *count, void *array_field, size_t item_size)
{
    CODE(codec, *count);
    if (codec->out)
        return;
    if (*count > codec->in.size) { /* an item takes a byte at least */
        codec->is_broken = true;
        *count = 0;
    }
    void *array = arena_zalloc(codec->arena, *count * item_size + 1);
    memcpy(array_field, &array, sizeof array);
}

#define CODE_EACH(codec, index, array, count)                                                      \
    code_length((codec), &(count), (void *)&(array), sizeof *(array));                             \
    for (uint32_t(index) = 0; (index) < (count) && !(codec)->is_broken; (index)++)

static void code_slice(struct codec *codec, struct slice *slice)
{
    uint32_t size = (uint32_t)slice->size;
    code_length(codec, &size, (void *)&slice->data, 1);
    code_bytes(codec, (void *)slice->data, size);
    if (!codec->out)
        slice->size = size;
}

static void code_text(struct codec *codec, const char *const *text)
{
    struct slice slice = slice_of(*text ? *text : "");
    code_slice(codec, &slice);
    if (!codec->out)
        *(const char **)text = slice.data;
}

static void code_identity(struct codec *codec, struct identity *identity)
{
    code_text(codec, &identity->meaning);
    CODE_EACH(codec, i, identity->sources.names, identity->sources.count)
        code_text(codec, &identity->sources.names[i]);
    CODE_EACH(codec, i, identity->sinks.names, identity->sinks.count)
        code_text(codec, &identity->sinks.names[i]);
    code_text(codec, &identity->filter);
    CODE_EACH(codec, i, identity->widths, identity->width_count)
        CODE(codec, identity->widths[i]);
}

static void code_parts(struct codec *codec, struct part_list *parts)
{
    CODE_EACH(codec, i, parts->items, parts->count) {
        struct outline_part *part = &parts->items[i];
        code_text(codec, &part->name);
        code_text(codec, &part->types);
        CODE_EACH(codec, w, part->widths, part->width_count)
            CODE(codec, part->widths[w]);
        CODE(codec, part->layout);
        CODE(codec, part->kin);
        code_text(codec, &part->recipe);
        codec->is_broken |= part->layout > LAYOUT_BYTES;
    }
}

static void code_outline(struct codec *codec, struct outline *outline)
{
    code_text(codec, &outline->meaning);
    code_text(codec, &outline->premises);
    CODE_EACH(codec, i, outline->widths, outline->width_count)
        CODE(codec, outline->widths[i]);
    code_parts(codec, &outline->calls);
    code_parts(codec, &outline->columns);
    code_text(codec, &outline->routing);
}

static void code_node(struct codec *codec, struct manifest_node *node)
{
    code_text(codec, &node->name);
    code_identity(codec, &node->identity);
    CODE_EACH(codec, i, node->tables, node->table_count) {
        code_text(codec, &node->tables[i].name);
        CODE(codec, node->tables[i].stream);
        CODE(codec, node->tables[i].entry_count);
    }
    CODE_EACH(codec, i, node->inputs, node->input_count) {
        code_text(codec, &node->inputs[i].signature);
        CODE(codec, node->inputs[i].in_flight_rows);
    }
    CODE(codec, node->in_flight_stream);
    CODE_EACH(codec, i, node->floors, node->floor_count) {
        CODE(codec, node->floors[i].first_group);
        CODE(codec, node->floors[i].last_group);
        CODE(codec, node->floors[i].watermark_ms);
    }
    code_text(codec, &node->writer_id);
    CODE_EACH(codec, i, node->receipts, node->receipt_count) {
        CODE(codec, node->receipts[i].id);
        code_slice(codec, &node->receipts[i].bytes);
    }
}

static void code_manifest(struct codec *codec, struct manifest *manifest)
{
    CODE(codec, manifest->id);
    CODE(codec, manifest->epoch);
    code_text(codec, &manifest->job_id);
    code_text(codec, &manifest->job_name);
    CODE(codec, manifest->flags);
    CODE(codec, manifest->group_count);
    CODE(codec, manifest->parallelism);
    CODE(codec, manifest->task_count);
    CODE(codec, manifest->next_stream);
    CODE(codec, manifest->triggered_ms);
    CODE(codec, manifest->duration_ms);
    CODE(codec, manifest->written_bytes);
    CODE(codec, manifest->state_bytes);
    CODE(codec, manifest->processed_bytes);
    CODE(codec, manifest->in_flight_bytes);
    CODE_EACH(codec, i, manifest->files, manifest->file_count) {
        CODE(codec, manifest->files[i].number);
        CODE(codec, manifest->files[i].size_bytes);
        CODE(codec, manifest->files[i].last_epoch);
    }
    CODE_EACH(codec, i, manifest->nodes, manifest->node_count)
        code_node(codec, &manifest->nodes[i]);
    if (manifest->flags & MANIFEST_FIXED_NOW)
        CODE(codec, manifest->fixed_now_ms);
    for (uint32_t i = 0; (manifest->flags & MANIFEST_OUTLINES) && i < manifest->node_count; i++)
        code_outline(codec, &manifest->nodes[i].identity.outline);
    if (codec->out ? manifest->origin.path != NULL : codec->in.size > 0) {
        code_text(codec, &manifest->origin.path);
        code_text(codec, &manifest->origin.checkpoint);
    }
}

void manifest_encode(const struct manifest *manifest, struct bytes *out)
{
    struct codec codec = {.out = out};
    uint32_t version = CHECKPOINT_FORMAT_VERSION;
    size_t start = out->size;
    CODE(&codec, MAGIC);
    CODE(&codec, version);
    code_manifest(&codec, (struct manifest *)manifest);
    uint64_t checksum = hash_bytes(out->data + start, out->size - start);
    CODE(&codec, checksum);
}

static bool is_hex(const char *text, size_t size)
{
    return strlen(text) == size && strspn(text, "0123456789abcdef") == size;
}

/* The two ids end up in file names, and the groups index arrays. */
static bool is_plausible(const struct manifest *manifest)
{
    for (uint32_t i = 0; i < manifest->node_count; i++) {
        if (*manifest->nodes[i].writer_id && !is_hex(manifest->nodes[i].writer_id, 16))
            return false;
    }
    return is_hex(manifest->job_id, 32) && manifest->group_count >= 1 &&
           manifest->group_count <= GROUP_LIMIT && manifest->epoch <= manifest->id &&
           manifest->id < INT64_MAX;
}

bool manifest_decode(struct arena *arena, struct slice bytes, struct manifest *manifest,
                     struct error *error)
{
    uint32_t version;
    uint64_t checksum;
    if (bytes.size < sizeof MAGIC + sizeof version + sizeof checksum ||
        memcmp(bytes.data, MAGIC, sizeof MAGIC) != 0)
        return error_set(error, "it is damaged, or is not a weir manifest");
    bytes.size -= sizeof checksum;
    memcpy(&checksum, bytes.data + bytes.size, sizeof checksum);
    if (checksum != hash_bytes(bytes.data, bytes.size))
        return error_set(error, "it is damaged (its checksum does not match)");

    struct codec codec = {.in = {bytes.data + sizeof MAGIC, bytes.size - sizeof MAGIC},
                          .arena = arena};
    CODE(&codec, version);
    if (version != CHECKPOINT_FORMAT_VERSION)
        return error_set(error,
                         "it has format version %u, and this weir reads up to version %d; use the "
                         "weir that wrote it, or a later one",
                         version, CHECKPOINT_FORMAT_VERSION);
    *manifest = (struct manifest){0};
    code_manifest(&codec, manifest);
    if (codec.is_broken || codec.in.size || !is_plausible(manifest))
        return error_set(error, "it is damaged (its fields do not add up)");
    return true;
}

uint64_t manifest_node_in_flight_rows(const struct manifest_node *node)
{
    uint64_t rows = 0;
    for (uint32_t i = 0; i < node->input_count; i++)
        rows += node->inputs[i].in_flight_rows;
    return rows;
}

uint64_t manifest_in_flight_rows(const struct manifest *manifest)
{
    uint64_t rows = 0;
    for (uint32_t n = 0; n < manifest->node_count; n++)
        rows += manifest_node_in_flight_rows(&manifest->nodes[n]);
    return rows;
}
