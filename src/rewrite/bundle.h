/* Packs a recording with every file that reading it takes. See bundle/bundle.h. */
#ifndef PTSCOPE_REWRITE_BUNDLE_H
#define PTSCOPE_REWRITE_BUNDLE_H

#include "base/output_file.h"
#include "bundle/tar.h"
#include "config/config.h"
#include "machine/recording.h"

struct bundle_options {
    struct pt_settings settings; /* its ratios describe the recorded machine, so they go along */
    bool omits_sources;
    bool keeps_arguments; /* of the traced command */
};

/* These totals tell the user what private data a bundle may hold. */
struct bundle_totals {
    size_t files;
    uint64_t bytes;
    size_t binaries;
    size_t source_files;
    bool has_generated_code;
    bool has_kernel_addresses;
    bool has_sampled_memory; /* samples hold stacks, registers or the payloads of tracepoints */
    bool had_arguments;      /* the recording has the traced command's arguments */
};

MUST_USE struct error *bundle_write(const struct recording *recording,
                                    const struct bundle_options *options, struct output_file *file,
                                    struct bundle_totals *totals);

/* The changes that take the traced command's arguments out of the main part of a recording. */
struct redaction {
    bool has_arguments;
    uint32_t word_count; /* what the patches write, in the file's byte order */
    tar_patch_list patches;
};

/* The patches point into `redaction`, and must be deinitialised even if this fails. */
MUST_USE struct error *redact_arguments(const struct perf_file *file, struct redaction *redaction);

#endif
