#include "tests/support/format_fuzz.h"

#define SCHEMA "id INT, s STRING, t TIMESTAMP, r ROW<x INT, a ARRAY<INT>>"

static const struct trial TRIALS[] = {
    {"canal-json", SCHEMA},
    {"maxwell-json", SCHEMA, .has_key = true},
    {"canal-json", SCHEMA, "table.include=t.*&ignore-parse-errors=true", "3.0 0"},
    {"maxwell-json", SCHEMA, "database.include=d&skip-truncate=true", "1", .limit_bytes = 300},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_format(TRIALS, COUNT_OF(TRIALS), data, size);
    return 0;
}
