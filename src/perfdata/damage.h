/* What is wrong with a recording that can still be read. */
#ifndef PTSCOPE_PERFDATA_DAMAGE_H
#define PTSCOPE_PERFDATA_DAMAGE_H

#include "base/text.h"

struct perf_damage {
    const char *what; /* what the file is, such as "cut short" */
    const char *file; /* its name; a directory has several */
    uint64_t offset;
    uint64_t size;    /* of the bytes there that were skipped */
    uint64_t missing; /* from the file's end, as far as its header tells */
};

/* Appends "WHAT at offset 0x1000 (8 bytes skipped)". */
void perf_damage_describe(const struct perf_damage *damage, struct text *out);

#endif
