#include "base/arena.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/macros.h"

enum {
    CACHE_LINE = 64
};

void huge_advise(void *memory, size_t size)
{
    /* Advising whole pages keeps a mapping of malloc's in one piece, so it can be remapped. */
    size_t before = (uintptr_t)memory % (size_t)getpagesize();
    madvise((char *)memory - before, before + size, MADV_HUGEPAGE);
}

void *huge_alloc(size_t size)
{
    size_t alignment = size < HUGE_PAGE_SIZE ? CACHE_LINE : HUGE_PAGE_SIZE;
    void *memory =
        size <= SIZE_MAX / 2 ? aligned_alloc(alignment, ROUND_UP(size, alignment)) : NULL;
    if (memory && size >= HUGE_PAGE_SIZE)
        huge_advise(memory, size);
    return memory;
}

void *huge_calloc(size_t count, size_t size)
{
    size_t total;
    void *memory = __builtin_mul_overflow(count, size, &total) ? NULL : huge_alloc(total);
    return memory ? memset(memory, 0, total) : NULL;
}
