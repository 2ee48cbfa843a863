/* These build what comes before the records of a new perf.data. `out` must start empty. */
#ifndef PTSCOPE_PERFDATA_PREAMBLE_H
#define PTSCOPE_PERFDATA_PREAMBLE_H

#include "perfdata/description.h"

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
