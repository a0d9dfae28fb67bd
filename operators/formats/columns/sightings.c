#include "operators/formats/columns/sightings.h"

#include "operators/expression/nested.h"
/* Enough for most optional keys to have come, and few enough for a slow stream to get there. */
#define EARLY_ROWS 100

#define NO_FLAG UINT32_MAX

struct sought {
    const char *name; /* NULL for a ROW's own objects */
    uint32_t row;     /* the flag for the objects of its ROW, or NO_FLAG */
};

struct sightings {
    uint32_t column_count, decoder_count;
    struct sought *columns;
    bool *is_seen;
    uint64_t row_count; /* until each decoder has seen it reach EARLY_ROWS */
    struct lookalikes lookalikes;
};

static void seek(struct arena *arena, struct sightings *sightings, const char *name, uint32_t row)
{
    *ARENA_APPEND(arena, sightings->columns, sightings->column_count) = (struct sought){name, row};
}

static void seek_within(struct arena *arena, struct sightings *sightings, const struct type *type,
                        const char *name)
{
    uint32_t row = sightings->column_count;
    bool is_row = type->kind == TYPE_ROW;
    if (is_row)
        seek(arena, sightings, NULL, NO_FLAG);
    for (uint32_t i = 0; i < type->field_count; i++) {
        const struct field *field = &type->fields[i];
        const char *inner = nested_name(arena, type, name, i);
        if (is_row)
            seek(arena, sightings, inner, row);
        seek_within(arena, sightings, field->type, inner);
    }
}

struct sightings *sightings_new(struct arena *arena, const struct format_request *request)
{
    struct sightings *sightings = ARENA_NEW(arena, struct sightings, 1);
    const struct type **types = ARENA_NEW(arena, const struct type *, request->path_count);
    for (uint32_t i = 0; i < request->path_count; i++) {
        const struct type *row = request->schema;
        const char *name = "";
        for (uint32_t level = 0; level < request->paths[i].depth; level++) {
            const struct field *field = &row->fields[request->paths[i].indexes[level]];
            name = arena_printf(arena, "%s%s%s", name, level ? "." : "", field->name);
            row = field->type;
        }
        seek(arena, sightings, name, NO_FLAG);
        types[i] = row;
    }
    for (uint32_t i = 0; i < request->path_count; i++)
        seek_within(arena, sightings, types[i], sightings->columns[i].name);
    sightings->is_seen = ARENA_NEW(arena, bool, sightings->column_count);
    return sightings;
}

uint32_t sightings_lookalike_count(const struct sightings *sightings)
{
    return lookalikes_count(&sightings->lookalikes);
}

struct sighter sighter_open(struct sightings *sightings, const struct notes *notes)
{
    bool is_tentative = notes->has_doubts != NULL;
    __atomic_add_fetch(&sightings->decoder_count, !is_tentative, __ATOMIC_RELAXED);
    return (struct sighter){sightings, sightings->is_seen, &sightings->lookalikes, is_tentative};
}

static void report(const struct sightings *sightings, const struct notes *notes)
{
    struct bytes names = {0};
    uint32_t count = 0;
    for (uint32_t i = 0; i < sightings->column_count; i++) {
        struct sought column = sightings->columns[i];
        if (column.name && !__atomic_load_n(&sightings->is_seen[i], __ATOMIC_RELAXED) &&
            (column.row == NO_FLAG ||
             __atomic_load_n(&sightings->is_seen[column.row], __ATOMIC_RELAXED)))
            bytes_printf(&names, "%s'%s'", count++ ? ", " : "", column.name);
    }
    if (count)
        note_give(&(struct notes){notes->table, NULL, notes->given}, NOTE_UNSEEN_COLUMN,
                  "no record so far has had column%s %s, so %s NULL in every row; check the "
                  "spelling against the data",
                  count > 1 ? "s" : "", bytes_text(&names), count > 1 ? "they are" : "it is");
    bytes_free(&names);
}

void sighter_count(struct sighter *sighter, uint32_t rows, const struct notes *notes)
{
    if (LIKELY(sighter->has_counted))
        return;
    sighter->has_counted =
        __atomic_add_fetch(&sighter->shared->row_count, rows, __ATOMIC_ACQ_REL) >= EARLY_ROWS;
    if (sighter->has_counted && !sighter->is_tentative)
        report(sighter->shared, notes);
}

void sighter_close(struct sighter *sighter, const struct notes *notes)
{
    struct sightings *sightings = sighter->shared;
    if (!sighter->is_tentative &&
        __atomic_sub_fetch(&sightings->decoder_count, 1, __ATOMIC_ACQ_REL) == 0 &&
        __atomic_load_n(&sightings->row_count, __ATOMIC_RELAXED))
        report(sightings, notes);
}
