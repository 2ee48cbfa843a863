/* `script`: every sample as a line of text, byte for byte as `perf script` prints it. */
#ifndef PTSCOPE_PERF_SCRIPT_SCRIPT_H
#define PTSCOPE_PERF_SCRIPT_SCRIPT_H

#include <stdio.h>

#include "perf/script/fields.h"
#include "samples/replay.h"

enum time_style {
    TIME_ABSOLUTE,
    TIME_SINCE_FIRST,
    TIME_SINCE_PREVIOUS,
};

struct dso_style {
    unsigned width; /* Names are cut or padded to this, unless it is 0. */
    bool shows_kernel_path;
};

/* The filters that depend on the samples before. NULL or empty lets all samples pass. */
struct filter_options {
    struct name_list graph_functions;
    const char *switch_on; /* An event's name. */
    const char *switch_off;
    bool shows_switching_events;
    const char *dlfilter;
    char **dlfilter_arguments;
    int dlfilter_argument_count;
};

struct script_options {
    struct sample_options samples;
    struct pipeline_options pipeline;
    struct pt_settings settings;
    struct field_choice fields;
    struct filter_options filters;
    uint64_t shown_records; /* It has a bit for each of the kernel's types of record. */
    enum time_style time_style;
    struct dso_style dso_style;
    bool nanoseconds;
    bool is_latency_format;
    bool disassembles; /* Disassemble wherever perf would show an instruction's bytes. */
    bool shows_source_paths;
    bool hides_call_chains;
    struct name_list last_frames; /* A call chain stops at these symbols. */
    unsigned max_stack;
    unsigned max_blocks; /* The limit for brstackinsn, or 0 for none. */
};

/* Sets perf's defaults, except in the parts that every command shares. */
void script_options_init(struct script_options *options);

/* `out` is the stream of standard output. A dlfilter prints to it too, and the two keep in order.
 */
MUST_USE struct error *script_write(const struct recording *recording,
                                    const struct script_options *options, const struct notes *notes,
                                    FILE *out, struct seam_counts *counts);

#endif
