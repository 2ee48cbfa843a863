/*
 * The tracer runs a program's own instructions from a code cache, with a few more that log each
 * edge that is taken. docs/contributors/tracer.md has the design.
 *
 * A thread is in one of three places: in the cache, in the tracer's C code on a stack of its own,
 * or in a system call, which it makes from a stub with the program's registers and stack. Its state
 * is a `struct thread`, at its GS base. While it is in the C code, `context` holds the program's
 * general registers. The others are never touched, except around calls of Zydis.
 */
#ifndef PTSCOPE_TRACER_THREAD_H
#define PTSCOPE_TRACER_THREAD_H

#include "offsets.h"
#include "record/software/protocol.h"
#include "system.h"

enum {
    SIGNAL_COUNT = 64,
    MOST_OPEN_CALLS = 32,
    MOST_OVERTAKEN_SIGNALS = 4,
    FLAG_ZERO = 1 << 6,
    FLAG_TRAP = 1 << 8,
    FLAG_DIRECTION = 1 << 10,
    FLAG_RESUME = 1 << 16,
    FLAG_ALIGNMENT = 1 << 18,
};

/* The kernel's struct sigaction, which is not the C library's. */
struct action {
    uint64_t handler;
    uint64_t flags;
    uint64_t restorer;
    uint64_t mask;
};

/* What the program believes that it has installed, from signal 1. */
struct actions {
    struct action entries[SIGNAL_COUNT];
    uint32_t stepping_threads;
};

/* The part of a siginfo that the kernel keeps. */
struct signal_details {
    int32_t signal; /* 0 for none */
    int32_t rest[11];
};

/* A real-time signal that was deferred, and that later ones of its number may overtake. */
struct overtaken_signal {
    struct signal_details details;
    bool has_end_mark;
};

/* The program's memory that a thread needs besides its slot. */
struct thread_memory {
    uint8_t *stack;     /* TRACER_STACK_SIZE bytes */
    uint8_t *exit_code; /* TRACER_EXIT_CODE_SIZE bytes, which outlast the tracer */
};

/* A call of the function of --longer-than that has yet to end. */
struct open_call {
    uint64_t stack_pointer;
    uint64_t return_address;
    uint64_t start; /* less the thread's pauses until then */
    uint64_t position;
};

/* One instruction that runs alone, because a PEBS counter is about to overflow. */
struct counted_step {
    const struct block *block; /* NULL if there is none */
    uint64_t load;             /* the addresses that it accesses last */
    uint64_t store;
    uint64_t iterations;          /* of a string instruction, that this step may run */
    uint64_t withheld_iterations; /* taken out of RCX meanwhile */
    bool repeats_while_equal;
    bool repeats_while_unequal;
    bool is_string;
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): stubs.S needs round offsets */
struct thread {
    struct tracer_slot slot;

    /* Translated code and stubs.S use these. */
    _Alignas(0x100) uint64_t checkpoint; /* the cursor at which to enter the tracer */
    uint64_t saved_rax;                  /* or another borrowed register */
    uint64_t saved_rcx;
    uint64_t tick_rax;
    uint64_t tick_rdx;
    uint64_t tick_flags;
    uint64_t target; /* where to go on leaving the tracer, or after reading the TSC */
    uint64_t reason;
    struct thread *self;
    uint8_t *stack_top;
    volatile uint64_t holds_signals; /* they are blocked until it leaves the C code */
    volatile uint64_t signal_mask;   /* the program's, meanwhile */
    uint64_t on_signal_stack;        /* the program's RSP may be on its alternate stack */
    uint64_t entry_mask;             /* if so, the mask that was in force on entry */
    struct tracer_context context;
    uint64_t return_watch; /* negative when added to RSP, until an open call ends */
    uint64_t usual_return; /* the stubs may time a call that returns here; 0 for none */
    uint64_t longer_than;
    uint64_t paused;           /* the sum of the pauses that have ended */
    uint64_t position_of_zero; /* added to the cursor, it gives the position in the log */
    uint64_t open_call_count;
    struct open_call open_calls[MOST_OPEN_CALLS];
    uint64_t enter_stub;
    uint64_t tick_stub;
    uint64_t call_begins_stub;
    uint64_t call_ends_stub;
    int64_t counts_left[TRACER_MAX_COUNTERS];

    uint32_t index; /* of the slot */
    int32_t pid;    /* these two as the recorder knows them */
    int32_t tid;
    struct thread_memory memory;
    struct thread *next_ended;
    uint64_t clone_flags; /* that it was made with */
    uint64_t clone_time;
    bool has_left; /* or has ended, and no longer counts among the threads */

    uint64_t entry_time; /* when it last entered the C code */
    bool is_in_kernel;   /* as the log has it */
    bool log_is_closed;
    uint64_t chunk_end;
    uint64_t announced_position;
    uint64_t sampled_position;
    uint64_t pause_start; /* 0 unless a pause is under way */
    uint64_t first_unread_snapshot;
    uint64_t last_snapshot;
    struct open_call adopted_call; /* the last that another thread began and this one has run */

    int64_t system_call; /* the number of the last that it made */
    int64_t restart;     /* the kernel's code for one that it is about to make again, or 0 */
    const struct edge *unmade_call; /* one that is logged, and that the stub is about to make */
    uint64_t unmade_call_position;
    volatile bool has_deferred_signal;
    struct overtaken_signal overtaken[MOST_OVERTAKEN_SIGNALS];
    struct signal_details late_signal;   /* deferred, and not yet queued again */
    volatile bool is_finishing_transfer; /* see system_call_finish_transfer() */
    bool forbids_tsc;                    /* it did so before it was attached to */
    bool is_stepping;                    /* it runs one instruction at its own address */
    const struct edge *stepped_edge;     /* that this instruction ends, if any */
    uint64_t signal_stack;
    uint64_t signal_stack_size;

    struct counted_step counted_step;
    struct actions *actions;
    struct actions own_actions; /* for a child that shares memory but not handlers */
};

#define ASSERT_OFFSET(member, offset)                                                              \
    _Static_assert(offsetof(struct thread, member) == (offset), "")
ASSERT_OFFSET(slot.cursor, THREAD_CURSOR);
ASSERT_OFFSET(slot.stack_canary, 0x28);
ASSERT_OFFSET(checkpoint, THREAD_CHECKPOINT);
ASSERT_OFFSET(saved_rax, THREAD_SAVED_RAX);
ASSERT_OFFSET(saved_rcx, THREAD_SAVED_RCX);
ASSERT_OFFSET(tick_rax, THREAD_TICK_RAX);
ASSERT_OFFSET(tick_rdx, THREAD_TICK_RDX);
ASSERT_OFFSET(tick_flags, THREAD_TICK_FLAGS);
ASSERT_OFFSET(target, THREAD_TARGET);
ASSERT_OFFSET(reason, THREAD_REASON);
ASSERT_OFFSET(self, THREAD_SELF);
ASSERT_OFFSET(stack_top, THREAD_STACK_TOP);
ASSERT_OFFSET(holds_signals, THREAD_HOLDS_SIGNALS);
ASSERT_OFFSET(signal_mask, THREAD_SIGNAL_MASK);
ASSERT_OFFSET(on_signal_stack, THREAD_ON_SIGNAL_STACK);
ASSERT_OFFSET(entry_mask, THREAD_ENTRY_MASK);
ASSERT_OFFSET(context, THREAD_CONTEXT);
ASSERT_OFFSET(context.ip, THREAD_CONTEXT + CONTEXT_IP);
ASSERT_OFFSET(context.flags, THREAD_CONTEXT + CONTEXT_FLAGS);
ASSERT_OFFSET(return_watch, THREAD_RETURN_WATCH);
ASSERT_OFFSET(usual_return, THREAD_USUAL_RETURN);
ASSERT_OFFSET(longer_than, THREAD_LONGER_THAN);
ASSERT_OFFSET(paused, THREAD_PAUSED);
ASSERT_OFFSET(position_of_zero, THREAD_POSITION_OF_ZERO);
ASSERT_OFFSET(open_call_count, THREAD_OPEN_CALL_COUNT);
ASSERT_OFFSET(open_calls[0].stack_pointer, THREAD_OPEN_CALLS + CALL_STACK_POINTER);
ASSERT_OFFSET(open_calls[0].return_address, THREAD_OPEN_CALLS + CALL_RETURN_ADDRESS);
ASSERT_OFFSET(open_calls[0].start, THREAD_OPEN_CALLS + CALL_START);
ASSERT_OFFSET(open_calls[0].position, THREAD_OPEN_CALLS + CALL_POSITION);
_Static_assert(sizeof(struct thread) <= TRACER_THREAD_SIZE, "a slot has no more room for it");

#define REGISTER(thread, name) ((thread)->context.registers[TRACER_##name])

/* What all threads of the address space share. */
extern struct process {
    struct lock lock; /* guards the cache, the ranges, the actions and the threads' memory */
    struct tracer_settings settings;
    _Atomic uint32_t obstacle; /* once it is set, every thread leaves */
    _Atomic uint32_t thread_count;
    bool has_emulated_ptwrite; /* so SIGILL stays with the tracer, which skips any later one */
} process;

/* Takes the first segment, which has `count` slots. False if it cannot be mapped. */
MUST_USE bool threads_attach(int32_t segment, uint32_t count);

/* Sets up a slot of the first segment. The rest of the thread is zeros. */
struct thread *thread_at_start(uint32_t index, struct thread_memory memory);

/* Another, for a child of `parent`. NULL if there is no memory. The caller holds the lock. */
struct thread *thread_create(struct thread *parent);

/* Puts it up for reuse once the recorder has read its log. The caller holds the lock. */
void thread_retire(struct thread *thread);

/* The calling thread, or NULL if it is not traced. It makes a system call. */
struct thread *thread_current(void);
void thread_set_current(struct thread *thread);

/*
 * A forked child needs a segment of its own. The parent maps it and sets up its one thread, and
 * after the fork each calls its own function. NULL on failure. The caller holds the lock.
 */
struct thread *thread_create_for_fork(struct thread *parent);
void threads_after_fork_in_parent(struct thread *child);
void threads_after_fork_in_child(struct thread *child);

/* Unmaps the segments, and the stacks that no thread has. */
void threads_release(void);

/* In stubs.S. */

/* Goes to `target`, with the registers of `context`, after unblocking any signals that it holds. */
_Noreturn void stub_resume(void);

/* Runs one instruction at the context's own address, with the trap flag. */
_Noreturn void stub_step(void);

/* Calls the function on an empty stack of the thread's own. */
_Noreturn void stub_call(struct thread *thread, void *argument,
                         void (*function)(struct thread *, void *));

/* Makes the system call in the thread's context. The child goes to task_begin(). */
long stub_clone(const struct thread *thread, struct thread *child);

/* Releases the lock and ends the calling thread, and uses no stack meanwhile. */
_Noreturn void stub_exit(struct lock *lock, long status);

_Noreturn void stub_signal_return(void *frame);

/* Addresses in the stubs. From stub_resume_ready on, stub_resume() is on the program's stack. */
#define STUB_LABEL extern const uint8_t __attribute__((visibility("hidden")))
STUB_LABEL stub_enter[], stub_tick[], stub_lookup[], stub_signal[], stub_no_handler[];
STUB_LABEL stub_call_begins[], stub_call_ends[];
STUB_LABEL stub_resume_ready[], stub_resume_end[], stub_restorer[];
STUB_LABEL stub_system_call[], stub_system_call_return[];
STUB_LABEL stub_old_system_call[], stub_old_system_call_return[];

#endif
