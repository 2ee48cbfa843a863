/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Plays the part of the processor's trace unit: told where the running thread goes, it decides
 * which packets say so.
 *
 * Translated code takes one of two paths. On the fast one it shifts branch outcomes into the
 * encoder and pushes return addresses by itself, even while nothing is being traced, and calls in
 * only for returns, indirect branches and flow_catch_up(). With address filters or CYC packets,
 * every branch goes to flow_branch().
 */
#ifndef PTSCOPE_TRACER_FLOW_H
#define PTSCOPE_TRACER_FLOW_H

#include "encoder.h"
#include "instruction.h"

enum {
    RETURN_STACK_DEPTH = 64
};

/* A ring, as in the processor: a deeper call overwrites the oldest entry. */
extern struct return_stack {
    uint64_t top; /* in bytes */
    Addr entries[RETURN_STACK_DEPTH];
} return_stack;

/* One for each thread. Zeros and the stream's tid are a new one. */
struct flow {
    struct stream stream;
    bool has_stopped; /* for good, by a filter */
};

/* The thread before must be in the kernel. NULL selects none. */
void flow_select(struct flow *thread);

bool flow_is_in_user_mode(void);

/* These do nothing for a thread that is already on that side. */
void flow_resume(Addr ip);
void flow_interrupt(Addr next_ip);

/* Adds blocks about the instruction before `next_ip`, and ends them, if the event is enabled. */
void flow_add_record(const struct packet *packets, size_t count, Addr next_ip);

bool flow_has_fast_path(void);

/* Whether a branch puts `next` on the return stack. A direct call to `next` itself does not. */
bool flow_call_pushes(enum branch_kind kind, Addr to, Addr next);

/* The rest is called by translated code, once the branch at `from` can no longer fault. */

void flow_enter_kernel(Addr from);

/* For the fast path, before a conditional branch, if `tnt` is full or the deadline has passed. */
void flow_catch_up(Addr from);
void flow_return(Addr from, Addr to);
void flow_indirect(Addr from, Addr to);

/* `kind` is an enum branch_kind, and `next` the address after the instruction. */
void flow_branch(UWord kind, Addr from, Addr to, Addr next, UWord taken);

#endif
