#include "operators/connectors/file/partition.h"

#include "operators/text/ascii.h"
#include "operators/text/text.h"

static bool is_plain(char c)
{
    return (uint8_t)c >= ' ' && !strchr("\"#%'*/:=?\\\x7f{}[]^", c);
}

void partition_escape(struct bytes *out, struct slice text)
{
    char *end = percent_write(bytes_reserve(out, 3 * text.size), text, is_plain);
    out->size = (size_t)(end - out->data);
}

struct slice partition_column(struct arena *arena, struct slice folder)
{
    const char *equals = memchr(folder.data, '=', folder.size);
    struct slice name = {0};
    if (equals)
        percent_parse(arena, slice_between(folder.data, equals), '+', &name);
    return name;
}

bool partition_find(struct arena *arena, const char *path, const char *column, struct slice *value)
{
    bool found = false;
    for (const char *end; (end = strchr(path, '/')); path = end + 1) {
        if (*column && text_is(partition_column(arena, slice_between(path, end)), column)) {
            percent_parse(arena, slice_between(strchr(path, '=') + 1, end), '+', value);
            found = true;
        }
    }
    return found;
}

struct slice partition_timestamp(struct arena *arena, struct slice value)
{
    size_t date_size = strlen("2024-03-01");
    if (value.size <= date_size || value.data[date_size] != 'T')
        return value;
    struct slice time = {value.data + date_size + 1, value.size - date_size - 1};
    return slice_of(arena_printf(arena, "%.*s %.*s%s", (int)date_size, value.data, SLICE_ARGS(time),
                                 time.size == strlen("10:00") ? ":00" : ""));
}
