/* Packs a recording with every file that reading it takes. See bundle/bundle.h. */
#ifndef PTSCOPE_REWRITE_BUNDLE_H
#define PTSCOPE_REWRITE_BUNDLE_H

#include "base/output_file.h"
#include "config/pt_config.h"
#include "machine/recording.h"

struct bundle_options {
    struct pt_settings settings; /* its ratios describe the recorded machine, so they go along */
    bool omits_sources;
};

struct bundle_totals {
    size_t files;
    size_t source_files; /* among them */
    uint64_t bytes;
};

MUST_USE struct error *bundle_write(const struct recording *recording,
                                    const struct bundle_options *options, struct output_file *file,
                                    struct bundle_totals *totals);

#endif
