/*
 * The program's signal actions. Wherever it has a handler, the kernel has stub_signal in its place,
 * with the same flags. So has each signal that a fault can raise, while its action is the default,
 * so that a crash is traced to its last instruction. The caller holds the process's lock.
 */
#ifndef PTSCOPE_TRACER_ACTIONS_H
#define PTSCOPE_TRACER_ACTIONS_H

#include <signal.h>

#include "thread.h"

#define SIGNAL_BIT(signal) (1ULL << ((signal)-1))
#define FAULT_SIGNALS                                                                              \
    (SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) |          \
     SIGNAL_BIT(SIGSEGV))

/* Those of the process that the tracer started in. They outlast the tracer's other memory. */
extern struct actions process_actions;

static inline bool action_has_handler(const struct action *action)
{
    return action->handler != (uint64_t)SIG_DFL && action->handler != (uint64_t)SIG_IGN;
}

/* Reads the kernel's actions into the table, and takes them over. */
void actions_take_over(struct actions *actions);

/* Gives the kernel the program's own actions again, or that of one signal. */
void actions_give_back(const struct actions *actions);
void actions_give_back_one(const struct actions *actions, int signal);

/* The action for a signal that is being delivered, which may also reset it. */
struct action actions_deliver(struct actions *actions, int signal);

/* The program's rt_sigaction(). This one takes the lock by itself. */
long actions_change(struct thread *thread);

/* A single step ends with SIGTRAP, which must not be ignored meanwhile. These take the lock. */
void actions_begin_step(struct actions *actions);
void actions_end_step(struct actions *actions);

#endif
