/* This describes one damaged place of a recording that can still be read. */
#ifndef PTSCOPE_PERFDATA_DAMAGE_H
#define PTSCOPE_PERFDATA_DAMAGE_H

#include "base/error.h"
#include "base/text.h"

#define CUT_SHORT "cut short"
#define DAMAGED "damaged"
#define DAMAGED_EVENTS "damaged in its events"
#define DAMAGED_FEATURES "damaged in its features"
#define DAMAGED_TRACE "damaged in its trace"

struct perf_damage {
    const char *what; /* what the file is, such as CUT_SHORT */
    const char *file; /* its name; a directory has several */
    uint64_t offset;
    uint64_t size;     /* of the bytes there that were skipped */
    uint64_t missing;  /* from the file's end, as far as its header tells */
    bool took_end;     /* the records stop there, and more may have followed */
    bool is_inherited; /* it was done to an earlier file, of which this one is a copy */
};

/* Appends "WHAT at offset 0x1000 (8 bytes skipped)". */
void perf_damage_describe(const struct perf_damage *damage, struct text *out);

/* Puts the places in order, and sums them up in one note if there are any. */
void perf_damage_report(struct perf_damage *places, size_t count, const struct notes *notes);

#endif
