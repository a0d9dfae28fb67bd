#include "tests/support/binary_fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_container("parquet", data, size);
    return 0;
}
