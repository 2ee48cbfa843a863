/*
 * Builds records. Each function appends to a buffer, and sets its `failed` if memory runs out or
 * the record would be too long, so a caller checks once: perf_writer_add() does.
 *
 * The kernel's records take an `origin`, whose event says which of its id, stream_id, pid, tid,
 * time and cpu end the record. A record about the state before recording began has time 0. A
 * reader takes id 0 to mean the file's first event.
 */
#ifndef PTSCOPE_PERFDATA_BUILD_H
#define PTSCOPE_PERFDATA_BUILD_H

#include "base/text.h"
#include "perfdata/format.h"
#include "perfdata/pt_info.h"
#include "perfdata/sample.h"

struct perf_mmap {
    uint16_t misc; /* PERF_RECORD_MISC_USER or _KERNEL, and perhaps _MMAP_DATA */
    int32_t pid;   /* -1 for the kernel */
    int32_t tid;
    uint64_t start;
    uint64_t size;
    uint64_t offset;
    const char *path;
    /* The rest is for MMAP2 alone. A build id takes the place of the device and the inode. */
    uint32_t protection; /* PROT_ */
    uint32_t flags;      /* MAP_ */
    uint32_t major;
    uint32_t minor;
    uint64_t inode;
    uint64_t inode_generation;
    struct build_id build_id;
};

struct perf_task {
    int32_t pid;
    int32_t parent_pid;
    int32_t tid;
    int32_t parent_tid;
};

/* These build the kernel's records. */

void build_mmap(struct text *out, const struct perf_sample *origin, const struct perf_mmap *map);
void build_mmap2(struct text *out, const struct perf_sample *origin, const struct perf_mmap *map);

/* Names the origin's thread. The name is cut to the kernel's 15 characters. */
void build_comm(struct text *out, const struct perf_sample *origin, const char *comm, bool is_exec);

void build_fork(struct text *out, const struct perf_sample *origin, const struct perf_task *task);
void build_exit(struct text *out, const struct perf_sample *origin, const struct perf_task *task);

/* Says that tracing starts in the origin's thread. */
void build_itrace_start(struct text *out, const struct perf_sample *origin);

/* `flags` are PERF_AUX_FLAG_. */
void build_aux(struct text *out, const struct perf_sample *origin, uint64_t offset, uint64_t size,
               uint64_t flags);
void build_aux_output_hw_id(struct text *out, const struct perf_sample *origin, uint64_t hw_id);

/* Builds what perf_sample_parse() would parse to this sample. `misc` holds the CPU mode. */
void build_sample(struct text *out, const struct perf_sample *sample, uint16_t misc);

/* These build the records that the perf tool adds. */

void build_time_conv(struct text *out, const struct time_conversion *clock);
void build_pt_info(struct text *out, const struct pt_info *info);

/* Builds as many records as the entries need. */
void build_id_index(struct text *out, const struct perf_id_entry *entries, size_t count);

/* No reader relies on the map, so threads beyond the 2,729 that a record holds are left out. */
void build_thread_map(struct text *out, const struct perf_thread_entry *entries, size_t count);

/* A list of only the CPU -1 stands for any CPU. */
void build_cpu_map(struct text *out, const int32_t *cpus, size_t count);

void build_finished_round(struct text *out);
void build_finished_init(struct text *out);

/* `type` is PERF_RECORD_HEADER_BUILD_ID, or 0 for an entry of the feature. */
void build_build_id(struct text *out, uint32_t type, const struct perf_build_id *build_id);
void build_file_version(struct text *out, uint32_t type, const struct perf_file_version *version);
void build_damage(struct text *out, uint32_t type, const struct perf_damage *damage);
void build_file_piece(struct text *out, uint32_t type, const struct perf_embedded_file *file,
                      size_t offset, uint16_t count);
void build_command_end(struct text *out, uint32_t type, struct perf_command_end end);

/* To build any other record, put its fields between record_begin() and record_end(). */

size_t record_begin(struct text *out, uint32_t type, uint16_t misc);

/* Pads the record, appends the origin unless it is NULL, and sets the size. */
void record_end(struct text *out, size_t start, const struct perf_sample *origin);

static inline void put_u16(struct text *out, uint16_t value)
{
    text_add(out, &value, sizeof(value));
}

static inline void put_u32(struct text *out, uint32_t value)
{
    text_add(out, &value, sizeof(value));
}

static inline void put_u64(struct text *out, uint64_t value)
{
    text_add(out, &value, sizeof(value));
}

static inline void put_pair(struct text *out, int32_t first, int32_t second)
{
    put_u32(out, (uint32_t)first);
    put_u32(out, (uint32_t)second);
}

/* Appends a string with its terminator. */
static inline void put_string(struct text *out, const char *string)
{
    text_add(out, string, strlen(string) + 1);
}

/* Pads what was added since offset `start` with zeros, to a whole number of words. */
static inline void put_padding(struct text *out, size_t start)
{
    text_fill(out, 0, (start - out->size) % PERF_RECORD_ALIGNMENT);
}

#endif
