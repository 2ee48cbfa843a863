/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "flow.h"

#include "channel.h"
#include "clock.h"
#include "filters.h"

/* An entry that no return can match, since the address is not canonical. */
#define NO_RETURN ((Addr)1 << 63)

enum {
    /* While the event is disabled, the most instructions between two looks at it. */
    DISABLED_POLL_PERIOD = 1024
};

struct return_stack return_stack;

static struct {
    struct flow *thread;
    bool is_in_user_mode;
    bool is_in_range; /* of the address filters */
    bool is_active;   /* both of those, and enabled: time is being written, and perhaps branches */
} unit;

static bool is_enabled(void)
{
    return session->enabled && !unit.thread->has_stopped;
}

static bool traces_branches(void)
{
    return unit.is_active && settings->terms.branch;
}

static Addr *top_return(void)
{
    return &return_stack.entries[return_stack.top / sizeof(Addr)];
}

/* Decoders differ in what they keep across surprises. Compressing nothing suits them all. */
static void forget_returns(void)
{
    for (size_t i = 0; i < RETURN_STACK_DEPTH; i++)
        return_stack.entries[i] = NO_RETURN;
}

static void push_return(Addr address)
{
    return_stack.top = (return_stack.top + sizeof(Addr)) % sizeof(return_stack.entries);
    *top_return() = address;
}

/* Returns whether the return can be compressed. */
static ALWAYS_INLINE bool pop_return(Addr to)
{
    Addr expected = *top_return();
    if (unlikely(expected != to || expected == NO_RETURN)) {
        if (expected != NO_RETURN)
            forget_returns();
        return false;
    }
    *top_return() = NO_RETURN;
    return_stack.top = (return_stack.top - sizeof(Addr)) % sizeof(return_stack.entries);
    return true;
}

/* Writes what is due before the instruction at `ip`. Only while active. */
static void write_due_packets(Addr ip)
{
    if (!settings->terms.branch)
        encoder.tnt = TNT_EMPTY;
    if (encoder_catch_up(settings->terms.branch ? &ip : NULL))
        forget_returns();
}

/* Prepares for packets after a gap, in which translated code may have left outcomes. */
static void restart(void)
{
    encoder.tnt = TNT_EMPTY;
    if (encoder_restart())
        forget_returns();
}

static void activate(Addr ip)
{
    unit.is_active = true;
    restart();
    if (settings->terms.branch)
        encoder_add_ip(PACKET_TIP_PGE, ip);
}

static void deactivate(void)
{
    unit.is_active = false;
    encoder.limit = NULL;
}

/* Ends the trace where no address can be given: at an interrupt, or else at the branch at `ip`. */
static void leave(Addr ip, bool is_interrupt)
{
    if (!unit.is_active)
        return;
    write_due_packets(ip);
    if (settings->terms.branch) {
        if (is_interrupt)
            encoder_add_ip(PACKET_FUP, ip);
        encoder_add(&(struct packet){.type = PACKET_TIP_PGD});
    }
    deactivate();
}

/* Applies the filters to the address that the thread has gone to. */
static void arrive(Addr ip)
{
    enum filter_verdict verdict = filters_judge(ip);
    bool stops = verdict == FILTER_STOPS && is_enabled();
    unit.is_in_range = verdict == FILTER_ADMITS;
    if (unit.is_active && !unit.is_in_range) {
        if (settings->terms.branch)
            encoder_add_ip(PACKET_TIP_PGD, ip);
        deactivate();
    }
    if (stops) {
        restart();
        encoder_add(&(struct packet){.type = PACKET_TRACESTOP});
        unit.thread->has_stopped = true;
    }
    if (!unit.is_active && unit.is_in_range && is_enabled())
        activate(ip);
    else if (!unit.is_active)
        forget_returns();
}

void flow_select(struct flow *thread)
{
    tl_assert(!unit.is_in_user_mode);
    encoder_select(thread ? &thread->stream : NULL);
    unit.thread = thread;
    forget_returns();
}

bool flow_is_in_user_mode(void)
{
    return unit.is_in_user_mode;
}

void flow_resume(Addr ip)
{
    if (unit.is_in_user_mode)
        return;
    unit.is_in_user_mode = true;
    clock_synchronize();
    arrive(ip);
}

static void switch_to_kernel(Addr ip, bool is_interrupt)
{
    /* Calls that were not traced must not be there when the thread comes back. */
    if (unit.is_in_user_mode && !unit.is_active)
        forget_returns();
    leave(ip, is_interrupt);
    unit.is_in_user_mode = false;
}

void flow_interrupt(Addr next_ip)
{
    switch_to_kernel(next_ip, true);
}

void flow_enter_kernel(Addr from)
{
    switch_to_kernel(from, false);
}

void flow_add_record(const struct packet *packets, size_t count, Addr next_ip)
{
    if (!is_enabled())
        return;
    if (unit.is_active)
        write_due_packets(next_ip);
    else
        restart();
    for (size_t i = 0; i < count; i++)
        encoder_add(&packets[i]);
    encoder_add(&(struct packet){.type = PACKET_BEP, .has_fup = traces_branches()});
    if (traces_branches())
        encoder_add_ip(PACKET_FUP, next_ip);
}

bool flow_has_fast_path(void)
{
    return !settings->terms.cyc && !settings->filter_count;
}

void flow_catch_up(Addr from)
{
    if (unit.is_active && !is_enabled()) {
        leave(from, true);
    } else if (!unit.is_active && unit.is_in_range && is_enabled()) {
        forget_returns();
        activate(from);
    }

    if (unit.is_active) {
        write_due_packets(from);
    } else {
        encoder.tnt = TNT_EMPTY;
        clock_set_deadline(clock_now() + DISABLED_POLL_PERIOD);
    }
}

/* Returns whether the branch at `from` is to be traced. */
static ALWAYS_INLINE bool prepare(Addr from)
{
    if (unlikely(((int64_t)encoder.tnt | model_clock.left) < 0 || encoder.end >= encoder.limit))
        flow_catch_up(from);
    return traces_branches();
}

void flow_return(Addr from, Addr to)
{
    if (!prepare(from))
        return;
    if (pop_return(to))
        encoder.tnt = encoder.tnt << 1 | 1;
    else
        encoder_add_tip(to);
}

void flow_indirect(Addr from, Addr to)
{
    if (prepare(from))
        encoder_add_tip(to);
}

void flow_branch(UWord kind, Addr from, Addr to, Addr next, UWord taken)
{
    bool is_traced = prepare(from);
    /* As in the processor, only a taken branch can cross the edge of a filter. */
    if (taken && filters_judge(to) != (unit.is_in_range ? FILTER_ADMITS : FILTER_REJECTS)) {
        arrive(to);
        return;
    }
    if (!is_traced)
        return;

    if (kind == BRANCH_CONDITIONAL)
        encoder_add_outcome(taken);
    else if (kind == BRANCH_RETURN && pop_return(to))
        encoder_add_outcome(true);
    else if (kind != BRANCH_JUMP && kind != BRANCH_CALL)
        encoder_add_ip(PACKET_TIP, to);

    if (flow_call_pushes((enum branch_kind)kind, to, next))
        push_return(next);
}

bool flow_call_pushes(enum branch_kind kind, Addr to, Addr next)
{
    bool is_call = kind == BRANCH_INDIRECT_CALL || (kind == BRANCH_CALL && to != next);
    return is_call && settings->terms.branch && !settings->terms.noretcomp;
}
