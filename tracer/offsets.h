/* The parts of `struct thread` that stubs.S knows. thread.h checks them. */
#ifndef PTSCOPE_TRACER_OFFSETS_H
#define PTSCOPE_TRACER_OFFSETS_H

#define THREAD_CURSOR 0x20
#define THREAD_CHECKPOINT 0x500
#define THREAD_SAVED_RAX 0x508
#define THREAD_SAVED_RCX 0x510
#define THREAD_TICK_RAX 0x518
#define THREAD_TICK_RDX 0x520
#define THREAD_TICK_FLAGS 0x528
#define THREAD_TARGET 0x530
#define THREAD_REASON 0x538
#define THREAD_SELF 0x540
#define THREAD_STACK_TOP 0x548
#define THREAD_HOLDS_SIGNALS 0x550
#define THREAD_SIGNAL_MASK 0x558
#define THREAD_ON_SIGNAL_STACK 0x560
#define THREAD_ENTRY_MASK 0x568
#define THREAD_CONTEXT 0x570

#define THREAD_RETURN_WATCH 0x600
#define THREAD_USUAL_RETURN 0x608
#define THREAD_LONGER_THAN 0x610
#define THREAD_PAUSED 0x618
#define THREAD_POSITION_OF_ZERO 0x620
#define THREAD_OPEN_CALL_COUNT 0x628
#define THREAD_OPEN_CALLS 0x630

#define CALL_STACK_POINTER 0x00
#define CALL_RETURN_ADDRESS 0x08
#define CALL_START 0x10
#define CALL_POSITION 0x18

#define CONTEXT_IP 0x80
#define CONTEXT_FLAGS 0x88

/* Why a thread enters the tracer, if not for an edge, whose number is then the reason. */
#define REASON_CHECKPOINT 1     /* it has logged an edge, and has reached its checkpoint */
#define REASON_LOOKUP 2         /* it has logged an indirect branch, whose target is in RAX */
#define REASON_SYSTEM_CALL 3    /* a system call has returned */
#define REASON_SIGNAL_RETURN 4  /* the kernel has restored a signal frame */
#define REASON_GUARD 0x40000000 /* plus a block's first edge: its guard has failed */
#define REASON_CALL                                                                                \
    0x20000000 /* likewise: a call begins there, and stub_call_begins has declined */

#endif
