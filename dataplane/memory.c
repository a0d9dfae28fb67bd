#include "dataplane/memory.h"

#include <stdio.h>
#include <unistd.h>

#include "dataplane/printf.h"

#define ADVICE "; the last checkpoint is intact, so run the job again with more memory\n"

void memory_exhausted(void)
{
    fputs("weir: out of memory" ADVICE, stderr);
    _exit(1);
}

static void *checked(void *block, size_t size)
{
    if (block)
        return block;
    fprintf(stderr, "weir: out of memory while asking for %zu bytes" ADVICE, size);
    _exit(1);
}

void *memory_alloc(size_t size)
{
    return checked(malloc(size ? size : 1), size);
}

void *memory_zalloc(size_t size)
{
    return checked(calloc(1, size ? size : 1), size);
}

void *memory_alloc_aligned(size_t alignment, size_t size)
{
    return checked(aligned_alloc(alignment, align_up(size ? size : 1, alignment)), size);
}

void *memory_zalloc_aligned(size_t alignment, size_t size)
{
    if (alignment <= _Alignof(max_align_t))
        return memory_zalloc(size);
    return memset(memory_alloc_aligned(alignment, size), 0, size);
}

void *memory_resize(void *block, size_t size)
{
    return checked(realloc(block, size ? size : 1), size);
}

void *memory_copy(const void *data, size_t size)
{
    return memcpy(memory_alloc(size), data, size);
}

char *memory_strdup(const char *text)
{
    return memory_copy(text, strlen(text) + 1);
}

char *memory_printf(const char *format, ...)
{
    size_t size = FORMAT_INTO(NULL, 0, format) + 1;
    char *text = memory_alloc(size);
    FORMAT_INTO(text, size, format);
    return text;
}

void *memory_grow(void *array, size_t count, size_t element_size)
{
    bool full = (count & (count - 1)) == 0;
    return full ? memory_resize(array, (count ? count * 2 : 1) * element_size) : array;
}
