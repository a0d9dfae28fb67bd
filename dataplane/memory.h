/* Allocation that does not fail: running out of memory ends the process with a message.
 * Release with free(). On a worker these draw from pre-faulted memory (see dataplane/heap.h). */
#pragma once

#include <stdlib.h>

#include "dataplane/base.h"

#define ALLOCATES __attribute__((malloc, returns_nonnull, warn_unused_result))

void *memory_alloc(size_t size) ALLOCATES;
void *memory_zalloc(size_t size) ALLOCATES;
void *memory_alloc_aligned(size_t alignment, size_t size) ALLOCATES;
void *memory_zalloc_aligned(size_t alignment, size_t size) ALLOCATES;
void *memory_resize(void *block, size_t size) __attribute__((returns_nonnull, warn_unused_result));
void *memory_copy(const void *data, size_t size) ALLOCATES;
char *memory_strdup(const char *text) ALLOCATES;
char *memory_printf(const char *format, ...) PRINTF_LIKE(1, 2) ALLOCATES;
/* For when a library has run out. */
_Noreturn void memory_exhausted(void);

/* `count` zeroed objects. */
#define NEW(type, count) ((type *)memory_zalloc_aligned(_Alignof(type), sizeof(type) * (count)))

/* Makes room for one more element in a heap array that has only ever grown this way, and yields
 * it: `*APPEND(files, file_count) = file`. It copies when it doubles, so it is not for state. */
#define APPEND(array, count)                                                                       \
    ((array) = memory_grow((array), (count), sizeof *(array)), &(array)[(count)++])
void *memory_grow(void *array, size_t count, size_t element_size);
