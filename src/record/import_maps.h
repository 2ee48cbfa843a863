/* Where the code of an imported trace lies, in the terms of MMAP records. */
#ifndef PTSCOPE_RECORD_IMPORT_MAPS_H
#define PTSCOPE_RECORD_IMPORT_MAPS_H

#include "base/arena.h"
#include "base/file.h"
#include "perfdata/build.h"
#include "record/import.h"

enum {
    IMPORT_THREAD_ID = 1
};

static inline bool is_kernel_half(uint64_t address)
{
    return address >> 63;
}

struct import_maps {
    VEC(struct perf_mmap) maps;
    VEC(struct perf_build_id) build_ids;
    struct text filter; /* as AUXTRACE_INFO holds it */
    struct arena arena;
};

/* Deinitialise the maps even if this fails. */
MUST_USE struct error *import_maps_init(const struct import_request *request,
                                        const struct notes *notes, struct import_maps *maps);

void import_maps_deinit(struct import_maps *maps);

bool import_maps_contain(const struct import_maps *maps, uint64_t address);

/* What the packets of a raw stream say about how it was recorded. */

struct import_facts {
    uint64_t config;       /* the PT_CONFIG_ bits whose packets appear, without the MTC period */
    bool starts_timed;     /* the first PSB has a TSC */
    uint64_t greatest_tsc; /* 0 if there is none */
    unsigned mtc_period;   /* the likeliest */
    bool is_mtc_period_sure;
    uint64_t first_ip; /* 0 if there is none */
    bool has_kernel_ip;
    bool has_mapped_ip;
};

void import_facts_find(const struct mapped_file *trace, const struct import_maps *maps,
                       struct import_facts *facts);

#endif
