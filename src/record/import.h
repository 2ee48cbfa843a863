/*
 * Wraps a raw Intel PT stream into a perf.data that looks like the recording of one thread.
 *
 * The stream is copied as it is. What a recorder would have known comes from the request, or else
 * from the packets (import_facts.c). The code stays in its files, which are named by their
 * absolute paths (import_maps.h).
 */
#ifndef PTSCOPE_RECORD_IMPORT_H
#define PTSCOPE_RECORD_IMPORT_H

#include "base/file.h"
#include "base/vec.h"
#include "perfdata/pt_info.h"

struct import_code {
    const char *path;
    bool is_elf;      /* else the whole file is one block of memory */
    bool has_address; /* an ELF file without one is where it was linked */
    uint64_t address; /* of an ELF file's lowest segment */
};

/* A range of addresses in which the hardware traced, or stopped for good. */
struct import_filter {
    uint64_t start;
    uint64_t size;
    bool stops;
};

struct import_cpu {
    uint32_t family; /* 0 if the CPU is unknown */
    uint32_t model;
    uint32_t stepping;
};

/* Numbers are 0 where they are unknown. */
struct import_request {
    const char *trace_path;
    const char *output_path;
    VEC(struct import_code) code;
    VEC(struct import_filter) filters;
    struct import_cpu cpu;
    struct time_conversion clock;
    uint32_t tsc_ratio_numerator;
    uint32_t tsc_ratio_denominator;
    uint32_t max_nonturbo_ratio;
    bool has_mtc_period;
    unsigned mtc_period;
    bool no_return_compression;
};

/* On failure, the output is as it was before. */
MUST_USE struct error *import_trace(const struct import_request *request,
                                    const struct notes *notes);

/* Imports from memory to memory, without notes. The request's paths are only names. */
MUST_USE struct error *import_in_memory(const struct import_request *request,
                                        const struct mapped_file *trace, struct perf_file **file);

#endif
