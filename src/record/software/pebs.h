/* Writes an emulated PEBS record, as the packets of PEBS via PT. */
#ifndef PTSCOPE_RECORD_SOFTWARE_PEBS_H
#define PTSCOPE_RECORD_SOFTWARE_PEBS_H

#include "record/software/flow.h"

enum {
    PEBS_VECTOR_WORDS = 32
};

/* What the log gives before a sample, if its counter saves that. */
struct pebs_registers {
    struct tracer_context general;
    uint64_t vectors[PEBS_VECTOR_WORDS];
};

struct pebs_sample {
    uint64_t time;
    uint64_t ip;
    uint64_t next_ip;
    uint64_t data;
};

void pebs_add_record(struct flow *flow, const struct tracer_counter *counter, unsigned index,
                     const struct pebs_sample *sample, const struct pebs_registers *registers);

#endif
