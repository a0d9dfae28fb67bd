/* A value in MySQL's binlog: a byte picks its column, and two more say how it is stored. */
#include "operators/connectors/cdc/mysql/binlog.h"

static const struct kind {
    const char *type, *full_type, *charset;
    uint8_t stored;
    enum type_kind declared;
} KINDS[] = {
    {"json", "json", "", 245},
    {"decimal", "decimal", "", 246, TYPE_DECIMAL},
    {"bigint", "bigint unsigned", "", 8, TYPE_BIGINT},
    {"double", "double", "", 5},
    {"bit", "bit", "", 16},
    {"date", "date", "", 10},
    {"time", "time", "", 19},
    {"datetime", "datetime", "", 18, TYPE_TIMESTAMP},
    {"timestamp", "timestamp", "", 17, TYPE_TIMESTAMP},
    {"varchar", "varchar", "latin1", 15},
    {"text", "text", "utf16", 252},
    {"inet6", "inet6", "", 254},
    {"set", "set('a','b''')", "utf8mb4", 254},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct cursor in = cursor_of((struct slice){(const char *)data, size});
    const struct kind *kind = &KINDS[take_little(&in, 1) % COUNT_OF(KINDS)];
    struct cell_format format = cell_format_take(&in, kind->stored);
    struct jdbc_column column = {
        .type = kind->type,
        .full_type = kind->full_type,
        .charset = kind->charset,
        .key_type = arena_printf(&arena, "DECIMAL(%d,%d)", format.meta & 0xff, format.meta >> 8)};
    struct cell_reader *reader = cell_reader_new(&arena, &column, format, type_of(kind->declared));
    struct slice cell = cell_take(&in, format);
    struct value value;
    if (reader && !in.is_short) {
        cell_value(reader, cell, NULL, &value);
        cell_text(reader, cell, &arena);
    }
    arena_free(&arena);
    return 0;
}
