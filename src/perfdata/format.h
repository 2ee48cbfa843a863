/*
 * The layout of perf.data.
 *
 * The file form is a header, the events, the records, and a table with one section for each
 * feature bit. The pipe form is the header's first two fields and then records alone, some of
 * which carry the events and the features.
 */
#ifndef PTSCOPE_PERFDATA_FORMAT_H
#define PTSCOPE_PERFDATA_FORMAT_H

#include <linux/perf_event.h>
#include <stdint.h>

#define PERF_MAGIC 0x32454c4946524550ULL         /* "PERFILE2" */
#define PERF_OLD_MAGIC 0x454c494646524550ULL     /* "PERFFILE", before Linux 3.4 */
#define PERF_SPARE_MAGIC 0x3145524150535450ULL   /* "PTSPARE1" */
#define PERF_VERSION_MAGIC 0x31454c4946535450ULL /* "PTSFILE1" */
#define PERF_DAMAGE_MAGIC 0x3153534f4c535450ULL  /* "PTSLOSS1" */
#define PERF_PART_MAGIC 0x3154524150535450ULL    /* "PTSPART1" */
#define PERF_EXIT_MAGIC 0x3154495845535450ULL    /* "PTSEXIT1" */
#define PERF_ANONYMOUS_GROUP "{anon_group}"

enum {
    PERF_PIPE_HEADER_SIZE = 16,
    PERF_RECORD_MAX_SIZE = UINT16_MAX,
    PERF_RECORD_ALIGNMENT = 8,
    PERF_COMM_SIZE = 16,
    PERF_MISC_BUILD_ID_SIZE = 1 << 15, /* the byte after a build id is its size */
    PERF_AUXTRACE_INTEL_PT = 1,
    PERF_COMPRESSION_ZSTD = 1,
    PERF_DIRECTORY_VERSION = 1,
};

enum perf_event_update_type {
    PERF_EVENT_UPDATE_UNIT,
    PERF_EVENT_UPDATE_SCALE,
    PERF_EVENT_UPDATE_NAME,
    PERF_EVENT_UPDATE_CPUS,
};

enum perf_cpu_map_type {
    PERF_CPU_MAP_LIST,
    PERF_CPU_MAP_MASK,
    PERF_CPU_MAP_RANGE,
};

enum perf_feature_id {
    PERF_FEATURE_TRACING_DATA = 1,
    PERF_FEATURE_BUILD_ID = 2,
    PERF_FEATURE_HOSTNAME = 3,
    PERF_FEATURE_OS_RELEASE = 4,
    PERF_FEATURE_VERSION = 5,
    PERF_FEATURE_ARCH = 6,
    PERF_FEATURE_CPU_COUNTS = 7,
    PERF_FEATURE_CPU_DESCRIPTION = 8,
    PERF_FEATURE_CPUID = 9,
    PERF_FEATURE_COMMAND_LINE = 11,
    PERF_FEATURE_EVENT_DESC = 12,
    PERF_FEATURE_BRANCH_STACK = 15,
    PERF_FEATURE_PMU_MAPPINGS = 16,
    PERF_FEATURE_GROUP_DESC = 17,
    PERF_FEATURE_AUXTRACE = 18,
    PERF_FEATURE_SAMPLE_TIME = 21,
    PERF_FEATURE_DIR_FORMAT = 24,
    PERF_FEATURE_BPF_TYPES = 26,
    PERF_FEATURE_COMPRESSED = 27,
    PERF_FEATURE_CLOCK_DATA = 29,
    PERF_FEATURE_END = 32, /* the first that perf 6.1 lacks; it ends the features of a pipe */
    PERF_FEATURE_BITS = 256,
};

struct perf_section {
    uint64_t offset;
    uint64_t size;
};

struct perf_file_header {
    uint64_t magic;
    uint64_t size;
    uint64_t attr_size; /* of an attr and the section of its ids */
    struct perf_section attrs;
    struct perf_section data;
    struct perf_section event_types; /* unused since Linux 3.11 */
    uint64_t features[PERF_FEATURE_BITS / 64];
};

/*
 * ptscope's recorder writes its features twice, so that a killed or cut recording has them too. The
 * spare copy lies between the attrs and the data, where other readers do not look. It is this
 * struct, a table, and the bodies. A reader ignores a copy whose magic it does not know.
 */
struct perf_spare_features {
    uint64_t magic;
    uint64_t present; /* a bit for each id */
};

/* These fields follow the header of an AUXTRACE record. */
struct perf_auxtrace {
    uint64_t size;      /* of the bytes that follow the record */
    uint64_t offset;    /* of those bytes in all that the ring ever held */
    uint64_t reference; /* a TSC value from shortly after their end */
    int32_t ring;
    int32_t tid; /* -1 for any */
    int32_t cpu; /* -1 for any */
    uint32_t reserved;
};

/* This is an entry of an ID_INDEX record. `cpu` and `tid` are -1 for any. */
struct perf_id_entry {
    uint64_t id;
    int64_t ring;
    int64_t cpu;
    int64_t tid;
};

/* An entry of a THREAD_MAP record. */
struct perf_thread_entry {
    int64_t tid;
    char comm[PERF_COMM_SIZE];
};

#endif
