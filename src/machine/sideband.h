/* What the timelines need from the kernel's records. */
#ifndef PTSCOPE_MACHINE_SIDEBAND_H
#define PTSCOPE_MACHINE_SIDEBAND_H

#include "image/identity.h"
#include "perfdata/build.h"
#include "perfdata/sample.h"

/* This is a record that is being applied. What it changes is in force from `epoch` on. */
struct sideband {
    const struct perf_record *record;
    struct perf_sample sample;
    uint32_t epoch;
};

struct mmap_record {
    int32_t pid;
    int32_t tid;
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    struct build_id id;
    struct file_identity identity; /* a record has this or the id */
    uint16_t version; /* the number of a struct perf_file_version, if ptscope recorded it */
    uint64_t time;    /* 0 if unknown */
    bool is_executable;
    bool is_huge; /* MAP_HUGETLB */
    const char *path;
};

/* Returns false for any record but a whole MMAP or MMAP2. */
bool mmap_record_parse(const struct perf_record *record, struct mmap_record *map);

/*
 * Marks a whole MMAP2 record as being of a later file at its path. If that has a build id, the id
 * takes the place of the inode, as the kernel can write it, so that perf tells the files apart too.
 */
void mmap_record_set_version(uint8_t *record, uint16_t version, const struct build_id *id);

/* Parses a FORK or an EXIT, which the reader has found to be whole. */
struct perf_task task_record_parse(const struct perf_record *record);

static inline bool record_is_kernel(const struct perf_record *record)
{
    return (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
}

static inline bool record_is_guest(const struct perf_record *record)
{
    unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    return mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER;
}

/* Returns the flags of an AUX record, or 0 for any other. */
static inline uint64_t record_aux_flags(const struct perf_record *record)
{
    struct cursor body = perf_record_body(record);
    cursor_array(&body, 2, sizeof(uint64_t));
    return record->type == PERF_RECORD_AUX ? cursor_u64(&body) : 0;
}

/* Whether the kernel says that its buffer had no room, or that it could not trace for a while. */
static inline bool record_reports_lost_trace(const struct perf_record *record)
{
    return record_aux_flags(record) & (PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL);
}

/* A file with no ID_INDEX has one ring. */
static inline int32_t ring_of_id(const struct perf_id *id)
{
    return MAX(id->ring, 0);
}

/* Returns the end of a range, which stops at the top of the address space. */
static inline uint64_t range_end(uint64_t start, uint64_t size)
{
    return size > UINT64_MAX - start ? UINT64_MAX : start + size;
}

#endif
