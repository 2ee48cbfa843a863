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

/* Allocates memory that will all be used, aligned to a cache line at least. free() frees it. */
void *huge_alloc(size_t size);

/* Works as calloc() does, but writes every page now, so that a first read does not fault too. */
void *huge_calloc(size_t count, size_t size);

/* Asks the kernel to back any memory with huge pages. The kernel may ignore that. */
void huge_advise(void *memory, size_t size);

#endif
