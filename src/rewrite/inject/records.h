/* Turns what the replay delivers into the records of the new file. Any worker may do so. */
#ifndef PTSCOPE_REWRITE_INJECT_RECORDS_H
#define PTSCOPE_REWRITE_INJECT_RECORDS_H

#include "rewrite/inject/events.h"
#include "rewrite/inject/jit_files.h"

struct injection {
    struct inject_options options;
    struct decode_setup setup;
    struct injected_events events;
    struct jitted_files jitted;
};

void build_injected(struct text *out, const struct injection *injection,
                    const struct sample *sample);

#endif
