/* What comes before the records of a new perf.data, for the writer. `out` starts empty. */
#ifndef PTSCOPE_PERFDATA_PREAMBLE_H
#define PTSCOPE_PERFDATA_PREAMBLE_H

#include "perfdata/description.h"

enum {
    /* For some fifty binaries. Any others are told apart by their inodes. */
    SPARE_BUILD_ID_ROOM = 8 << 10
};

/* The build ids among the spare features, which grow while the recording does. */
struct spare_build_ids {
    struct perf_section section;
    uint64_t entry; /* where the table holds that section; 0 if there are no spare features */
};

/* The header, each event's ids, and the attrs. The size of the data stays 0 until the end. */
void preamble_of_file(struct text *out, const struct perf_description *description,
                      struct perf_file_header *header);

/* Appends to the above, and moves the start of the data past them. */
struct spare_build_ids preamble_add_spare_features(struct text *out,
                                                   const struct feature_set *features,
                                                   struct perf_file_header *header);

/* The short header, and the records that carry the events and the features. */
void preamble_of_pipe(struct text *out, const struct perf_description *description,
                      const struct feature_set *features);

#endif
