/*
 * A thread leaves the tracer by itself, but one that sleeps in a system call does so only when that
 * returns, and until then the tracer's memory and handlers stay. The recorder ends such waits. In
 * case it is killed, a child process stands by to do that in the processes that it attached to.
 */
#ifndef PTSCOPE_RECORD_SOFTWARE_SWEEPER_H
#define PTSCOPE_RECORD_SOFTWARE_SWEEPER_H

#include <stdint.h>

/* All zeros has no process, as does one that could not be started. */
struct sweeper {
    int pid;
    int socket;
};

/* Call this before there are other threads or shared memory. */
void sweeper_start(struct sweeper *sweeper);

/* The process has the tracer's code at these addresses. */
void sweeper_add(const struct sweeper *sweeper, int pid, uint64_t start, uint64_t size);

/* Ends it, with nothing done. */
void sweeper_stop(struct sweeper *sweeper);

#endif
