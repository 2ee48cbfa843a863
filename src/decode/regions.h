/*
 * The address filters that a trace was recorded with. A TIP.PGD does not say which branch left
 * the traced regions, so the decoder asks of each direct branch on the way.
 */
#ifndef PTSCOPE_DECODE_REGIONS_H
#define PTSCOPE_DECODE_REGIONS_H

#include "base/error.h"
#include "base/vec.h"

#include <stdint.h>

struct filter_region {
    const char *path; /* NULL for the kernel */
    uint64_t start;   /* a file offset, or a kernel address */
    uint64_t size;
    bool stops; /* tracing stops inside it; otherwise it runs only inside such regions */
};

struct filter_regions {
    VEC(struct filter_region) list;
    char *text;
};

/* `filter` is the recorded string, such as "filter 0x1000/0x80@/bin/ls", or NULL. */
MUST_USE struct error *filter_regions_init(const char *filter, struct filter_regions *regions);

void filter_regions_deinit(struct filter_regions *regions);

bool filter_regions_exclude(const struct filter_regions *regions, const char *path,
                            uint64_t offset);

#endif
