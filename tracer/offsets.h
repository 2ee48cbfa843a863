/* The parts of `struct thread` that stubs.S knows. thread.h checks them. */
#ifndef PTSCOPE_TRACER_OFFSETS_H
#define PTSCOPE_TRACER_OFFSETS_H

#define THREAD_CURSOR 0x20
#define THREAD_CHECKPOINT 0x100
#define THREAD_SAVED_RAX 0x108
#define THREAD_SAVED_RCX 0x110
#define THREAD_TICK_RAX 0x118
#define THREAD_TICK_RDX 0x120
#define THREAD_TICK_FLAGS 0x128
#define THREAD_TARGET 0x130
#define THREAD_REASON 0x138
#define THREAD_SELF 0x140
#define THREAD_STACK_TOP 0x148
#define THREAD_HOLDS_SIGNALS 0x150
#define THREAD_SIGNAL_MASK 0x158
#define THREAD_ON_SIGNAL_STACK 0x160
#define THREAD_ENTRY_MASK 0x168
#define THREAD_CONTEXT 0x170

#define CONTEXT_IP 0x80
#define CONTEXT_FLAGS 0x88

/* Why a thread enters the tracer, if not for an edge, whose number is then the reason. */
#define REASON_CHECKPOINT 1     /* it has logged an edge, and has reached its checkpoint */
#define REASON_LOOKUP 2         /* it has logged an indirect branch, whose target is in RAX */
#define REASON_SYSTEM_CALL 3    /* a system call has returned */
#define REASON_SIGNAL_RETURN 4  /* the kernel has restored a signal frame */
#define REASON_GUARD 0x40000000 /* plus a block's first edge: its guard has failed */

#endif
