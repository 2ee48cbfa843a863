/*
 * Huge pages for large tables. On a short run, a fault for every 4 KiB costs more than all that is
 * done with the table, and in a virtual machine so do the misses of the TLB.
 */
#ifndef PTSCOPE_BASE_HUGE_H
#define PTSCOPE_BASE_HUGE_H

#include <stddef.h>

enum {
    HUGE_PAGE_SIZE = 2 << 20
};

/* As aligned_alloc(), to a cache line at least, for memory that will all be used. */
void *huge_alloc(size_t size);

/* As calloc(), but every page is written at once, so that a first read does not fault too. */
void *huge_calloc(size_t count, size_t size);

/* Only advice, for any memory. */
void huge_advise(void *memory, size_t size);

#endif
