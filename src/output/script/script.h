/* `script`: every sample as a line of text, byte for byte as `perf script` prints it. */
#ifndef PTSCOPE_OUTPUT_SCRIPT_SCRIPT_H
#define PTSCOPE_OUTPUT_SCRIPT_SCRIPT_H

#include "output/script/fields.h"
#include "replay/replay.h"

struct script_options {
    struct sample_options samples;
    struct replay_options replay;
    struct pt_settings settings;
    struct field_choice fields;
    bool nanoseconds;
    bool hides_call_chains;
    unsigned max_stack; /* 0 for perf's default */
    unsigned dso_width; /* names are cut or padded to it; 0 leaves them alone */
};

MUST_USE struct error *script_write(const struct recording *recording,
                                    const struct script_options *options, const struct notes *notes,
                                    int fd, struct feed_counts *counts);

#endif
