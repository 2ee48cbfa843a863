/* Threads that the recorder holds with ptrace, which it only ever does for a moment. */
#ifndef PTSCOPE_RECORD_SOFTWARE_TRACEE_H
#define PTSCOPE_RECORD_SOFTWARE_TRACEE_H

#include <stdint.h>
#include <sys/user.h>

#include "base/error.h"
#include "base/vec.h"

/* A thread that is stopped. */
struct tracee {
    int tid;
    struct user_regs_struct registers;
};

typedef VEC(struct tracee) tracee_list;

/* Has the thread stop at its next exec. Pass what waitpid() then reports to the next function. */
MUST_USE struct error *tracee_watch_exec(int tid);

/*
 * Returns true if the thread has run a new program, and is stopped before its first instruction.
 * `former_tid` is then the thread that called exec. At any other stop the thread goes on.
 */
bool tracee_take_stop(int tid, int status, struct tracee *tracee, int *former_tid);

/* Lets go of such a thread at any stop. */
void tracee_release_at_stop(int tid, int status);

/* Lets go of a thread whose exec has failed. */
void tracee_cancel_exec(int tid);

/* Stops every thread of a process. On failure, none is left stopped. */
MUST_USE struct error *tracees_stop(int pid, tracee_list *tracees);

/* Sets its registers, and lets it go. A system call that it was in goes on as if never stopped. */
void tracee_release(const struct tracee *tracee);

/* Lets a stopped thread run to the end of its next system call. False if it has died. */
MUST_USE bool tracee_run_system_call(int tid, long *result);

/* These return false on failure. */
bool tracee_set_registers(int tid, const struct user_regs_struct *registers);
bool tracee_get_mask(const struct tracee *tracee, uint64_t *mask);
bool tracee_set_mask(const struct tracee *tracee, uint64_t mask);

/*
 * If the thread waits in the tracer's system call that returns to `address`, has that return with
 * the kernel's code for a restart. The thread can then leave, and make the call again by itself.
 */
void tracee_end_wait(struct tracee *tracee, uint64_t address);

/* The same for a thread that is not yet stopped. */
void thread_end_wait(int tid, uint64_t address);

#endif
