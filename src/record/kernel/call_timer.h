/*
 * --longer-than: times the calls of a function from the hits of breakpoints.
 *
 * One breakpoint is on the function's entry, and its sample has the stack pointer and the return
 * address. The others are on the return addresses that were seen last. A call has ended when its
 * return address is reached with the stack as the call left it, so recursion and tail calls need no
 * rule, and a coroutine may end on another thread. Unlike a uretprobe, this needs no privilege and
 * changes no return address, which would break exceptions and Go's runtime.
 *
 * A return address gets its breakpoint only once the recorder has woken, so the first call from
 * there may be missed. It is then too short to matter.
 */
#ifndef PTSCOPE_RECORD_KERNEL_CALL_TIMER_H
#define PTSCOPE_RECORD_KERNEL_CALL_TIMER_H

#include <stdbool.h>
#include <stdint.h>

enum {
    RETURN_BREAKPOINTS = 3, /* x86 has four debug registers. */
    OPEN_CALL_SLOTS = 1 << 12,
};

struct breakpoint_hit {
    uint64_t ip;
    uint64_t time;
    uint64_t stack_pointer;
    uint64_t top_of_stack;
    int32_t pid;
    int32_t tid;
    int32_t cpu;
};

struct timed_call {
    struct breakpoint_hit entry;
    uint64_t nanoseconds; /* 0 if there is no call */
    int32_t last_cpu;
};

/* Start with `entry_address` set, and the rest as zeros. */
struct call_timer {
    uint64_t entry_address;
    uint64_t return_addresses[RETURN_BREAKPOINTS]; /* where the breakpoints should be, or 0 */
    uint64_t last_entries[RETURN_BREAKPOINTS];     /* when each was last called from */
    struct breakpoint_hit open[OPEN_CALL_SLOTS];   /* by a hash of the process and the stack */
    bool has_dropped_call; /* one that had run long lost its breakpoint or its slot */
};

/* Takes the hits in order of time. Returns the call that this one ends, if there is any. */
struct timed_call call_timer_take(struct call_timer *timer, const struct breakpoint_hit *hit,
                                  uint64_t longer_than);

/* After a loss of hits, a return might be paired with the entry of an earlier call. */
void call_timer_forget(struct call_timer *timer);

#endif
