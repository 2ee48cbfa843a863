/*
 * Rewrites a recording for tools that cannot decode a trace or read a jitdump.
 *
 * The new file has the tool's own records first, then the kernel's records and the synthesized
 * samples in the order that `script` would show them. Its bytes do not depend on the workers.
 */
#ifndef PTSCOPE_REWRITE_INJECT_INJECT_H
#define PTSCOPE_REWRITE_INJECT_INJECT_H

#include "samples/replay.h"

struct inject_options {
    const char *path;     /* "-" is standard output */
    struct itrace itrace; /* if it is set, samples take the place of the trace */
    struct pipeline_options pipeline;
    struct pt_settings settings;
    bool strips;       /* keeps no event but those that come from the trace */
    bool converts_jit; /* writes an ELF file beside the jitdump for each function, and maps it */
};

/* After a failure there is no new recording, and an old one is still in its place. */
MUST_USE struct error *inject_write(const struct recording *recording,
                                    const struct inject_options *options, const struct notes *notes,
                                    struct seam_counts *counts);

#endif
