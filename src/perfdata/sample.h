/* The fields of a sample, and those that sample_id_all appends to the kernel's other records. */
#ifndef PTSCOPE_PERFDATA_SAMPLE_H
#define PTSCOPE_PERFDATA_SAMPLE_H

#include "perfdata/file.h"

/* Since Linux 6.8, a word of counters for each branch can follow the branches. */
#define BRANCH_SAMPLE_COUNTERS (1ULL << 19)

/* The items are little-endian and may be unaligned, so read them with load_le(). NULL is absent. */
struct perf_array {
    const uint8_t *data;
    uint64_t count;
};

static inline struct perf_branch_entry perf_branch_at(const struct perf_array *branches,
                                                      size_t index)
{
    struct perf_branch_entry entry;
    memcpy(&entry, branches->data + index * sizeof(entry), sizeof(entry));
    return entry;
}

struct perf_registers {
    uint64_t abi;
    uint64_t mask;
    struct perf_array values; /* 8 bytes for each bit of the mask */
};

/* A field that the event lacks is 0, except pid, tid and cpu (-1) and period (the attr's). */
struct perf_sample {
    const struct perf_event *event;
    uint64_t id;
    uint64_t stream_id;
    uint64_t ip;
    int32_t pid;
    int32_t tid;
    int32_t cpu;
    uint64_t time;
    uint64_t addr;
    uint64_t period;
    struct perf_array read;            /* bytes, laid out by read_format */
    struct perf_array callchain;       /* 8 bytes each */
    struct perf_array raw;             /* bytes */
    struct perf_array branches;        /* struct perf_branch_entry */
    struct perf_array branch_counters; /* 8 bytes each */
    uint64_t branch_hw_index;
    struct perf_registers user_registers;
    struct perf_array user_stack; /* bytes */
    uint64_t weight;
    uint16_t instruction_latency;
    uint64_t data_source;
    uint64_t transaction;
    struct perf_registers interrupt_registers;
    uint64_t physical_address;
    uint64_t cgroup;
    uint64_t data_page_size;
    uint64_t code_page_size;
    struct perf_array aux; /* bytes */
};

/* Parses any record whose type is below PERF_RECORD_USER_TYPE_START. */
MUST_USE struct error *perf_sample_parse(const struct perf_file *file,
                                         const struct perf_record *record,
                                         struct perf_sample *sample);

/* Returns the size of the sample_id_all fields that end the event's records other than samples. */
size_t perf_origin_size(const struct perf_event *event);

#endif
