/* The frames of a sample's call chain, innermost first, as perf resolves them. */
#ifndef PTSCOPE_SAMPLES_FRAMES_H
#define PTSCOPE_SAMPLES_FRAMES_H

#include "samples/sample.h"

struct frame {
    uint64_t address;
    const struct space *space;
};

struct frames {
    const struct origin *origin;
    uint16_t mode;
    struct cursor chain;
    struct cursor calls; /* Last branches that stand for the chain's user part. */
    bool owes_callee;
};

/* `max_count` does not limit the part that comes from last branches. */
struct frames frames_of(const struct sample *sample, size_t max_count);

bool frames_next(struct frames *frames, struct frame *frame);

/* Adds a note if the user part of some call chains is in later records, which are not read. */
void frames_note_deferred(const struct perf_file *file, const struct notes *notes);

#define NO_UNWINDING_NOTE                                                                          \
    "DWARF stack unwinding is unsupported: call chains show only the frames that the kernel "      \
    "recorded"

/* Whether such samples hold a stack, from which perf would unwind the rest of their chains. */
static inline bool needs_unwinding(uint64_t sample_type)
{
    return sample_type & PERF_SAMPLE_REGS_USER && sample_type & PERF_SAMPLE_STACK_USER;
}

#endif
