/* What a new perf.data says about itself, and the encoding of that as features. */
#ifndef PTSCOPE_PERFDATA_DESCRIPTION_H
#define PTSCOPE_PERFDATA_DESCRIPTION_H

#include "base/text.h"
#include "perfdata/file.h"
#include "perfdata/format.h"

enum {
    PERF_HOST_STRING_SIZE = 128
};

/* An empty string, or no CPUs, leaves that feature out. */
struct perf_host {
    char name[PERF_HOST_STRING_SIZE];
    char os_release[PERF_HOST_STRING_SIZE];
    char arch[PERF_HOST_STRING_SIZE];
    char cpu_description[PERF_HOST_STRING_SIZE];
    char cpuid[PERF_HOST_STRING_SIZE]; /* VENDOR,FAMILY,MODEL,STEPPING in decimal */
    uint32_t cpus_available;
    uint32_t cpus_online;
};

struct perf_pmu_name {
    uint32_t type;
    const char *name;
};

/* A feature that is already encoded. `id` is below PERF_FEATURE_END. */
struct perf_raw_feature {
    uint32_t id;
    const void *data;
    size_t size;
};

/* Only the events are required. Each attr's size is set for it. */
struct perf_description {
    const struct perf_event *events;
    size_t event_count;
    const struct perf_group *groups;
    size_t group_count;
    const struct perf_pmu_name *pmus;
    size_t pmu_count;
    struct perf_host host;
    const char *const *command_line; /* ends with NULL */
    const void *tracing_data;
    size_t tracing_data_size;
    const struct perf_raw_feature *raw_features; /* these replace any that the rest gives */
    size_t raw_feature_count;
    bool has_auxtrace;       /* needed for AUXTRACE records, and for AUX data in samples */
    bool has_spare_features; /* for a recording that may be killed; see format.h */
    int compression_level;   /* zstd's, from 1 to 22; 0 for none */
};

/* Describes this machine. */
void perf_host_describe(struct perf_host *host);

/* The rest of this header is for writer.c. */

enum {
    /* A compressed record holds at most this much, since perf expands it into a fixed buffer. */
    PERF_COMPRESSION_BLOCK_SIZE = 60 * 1024
};

/* All zeros is an empty set. */
struct feature_set {
    uint64_t present; /* a bit for each id; a feature can be present and empty */
    struct text bodies[PERF_FEATURE_END];
};

/* Marks a feature as present, and returns its body. */
struct text *feature_set_add(struct feature_set *set, uint32_t id);

void feature_set_describe(struct feature_set *set, const struct perf_description *description);

void feature_set_deinit(struct feature_set *set);

/* Appends PERF_ATTR_SIZE_VER7 bytes: perf refuses an attr that is longer than its own. */
void put_attr(struct text *out, const struct perf_event_attr *attr);

/* These build what comes before the records of a new perf.data. `out` must start empty. */

enum {
    /* This is room for about 35 binaries. Any others are told apart by their inodes. */
    SPARE_BUILD_ID_ROOM = 8 << 10
};

/* This locates the build ids among the spare features. They grow while the recording does. */
struct spare_build_ids {
    struct perf_section section;
    uint64_t entry; /* where the table holds that section; 0 if there are no spare features */
};

/* Builds the header, each event's ids, and the attrs. The data's size stays 0 until the end. */
void preamble_of_file(struct text *out, const struct perf_description *description,
                      struct perf_file_header *header);

/* Appends the spare features to that, and moves the start of the data past them. */
struct spare_build_ids preamble_add_spare_features(struct text *out,
                                                   const struct feature_set *features,
                                                   struct perf_file_header *header);

/* Builds the short header, and the records that carry the events and the features. */
void preamble_of_pipe(struct text *out, const struct perf_description *description,
                      const struct feature_set *features);

#endif
