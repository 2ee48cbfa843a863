/*
 * Does for one thread what a processor's trace unit does: decides, branch by branch, which packets
 * there are. It starts and stops the trace at the kernel and at filters, and compresses returns.
 */
#ifndef PTSCOPE_RECORD_SOFTWARE_FLOW_H
#define PTSCOPE_RECORD_SOFTWARE_FLOW_H

#include "record/software/blocks.h"
#include "record/software/encoder.h"
#include "record/software/placed_filters.h"

enum {
    MOST_COMPRESSED_RETURNS = 64,
    RETURN_RING_SIZE = MOST_COMPRESSED_RETURNS,
};

/* The calls that a decoder is sure to remember. */
struct return_stack {
    uint32_t top; /* the next free entry, before it is wrapped */
    uint32_t depth;
    uint64_t entries[RETURN_RING_SIZE];
};

/* The owner sets the encoder's terms, and leaves the rest as zeros. */
struct flow {
    struct encoder encoder;
    const struct blocks *blocks;
    const struct placed_filters *filters;
    uint32_t epoch; /* the latest that began before the trace last started */

    bool is_in_user_mode;
    bool is_in_range;         /* of the address filters */
    bool is_active;           /* both of those: time is being written, and perhaps branches */
    bool has_stopped;         /* for good, by a filter */
    enum edge_ending pending; /* an indirect branch whose target the log has yet to show */
    struct return_stack returns;
};

/* The thread is in the kernel, and goes on in this address space. */
void flow_set_space(struct flow *flow, const struct blocks *blocks,
                    const struct placed_filters *filters);

static inline bool flow_traces_branches(const struct flow *flow)
{
    return flow->is_active && flow->encoder.terms->branch;
}

/* See encoder_advance(). */
void flow_advance(struct flow *flow, uint64_t time, bool dates_last_branch);
void flow_pause(struct flow *flow, uint64_t start, uint64_t end, bool dates_last_branch);

/* The thread is at `ip`, from the kernel or as the target of a pending branch. */
void flow_arrive(struct flow *flow, uint64_t ip);

/* It is about to run a block that it has arrived at. Writes any PSB that is due. */
void flow_enter_block(struct flow *flow, const struct known_block *block);

/* One instruction has run. `is_taken` is for a conditional branch. */
void flow_retire(struct flow *flow, const struct tracer_instruction *instruction, uint64_t ip,
                 bool is_taken);

/* The thread goes into the kernel before `ip`. Any pending branch has not run after all. */
void flow_interrupt(struct flow *flow, uint64_t ip);

/* Ends the trace at a pending branch or a system call, with no word of where it goes. */
void flow_leave(struct flow *flow);

/* Packets that need not be inside the trace. If `ip` is not NULL, a FUP binds them to it. */
void flow_add_packets(struct flow *flow, struct packet *packets, size_t count, const uint64_t *ip);
void flow_add_mark(struct flow *flow, enum software_mark_type type, uint64_t value);

/*
 * Takes edges from a log for as long as they need no more than their summaries. It does only sooner
 * what the functions above would. Returns where it stopped, and sets `last` to the last one taken.
 */
const uint32_t *flow_take_edges(struct flow *flow, const uint32_t *words, const uint32_t *end,
                                uint32_t *last);

#endif
