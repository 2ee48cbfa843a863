/*
 * Asks for a snapshot when the function of --snapshot-at is reached, or has run for too long.
 *
 * A call ends when RSP rises above its return address, which indirect jumps and returns test for.
 * That covers tail calls, exceptions and longjmp. But RSP says nothing once the thread has gone
 * to another stack. Such a call is parked, and ends when any thread comes to its return address.
 */
#ifndef PTSCOPE_TRACER_TRIGGER_H
#define PTSCOPE_TRACER_TRIGGER_H

#include "emit.h"

/* These three need no lock. No block goes on through an address at which calls begin or end. */
bool trigger_is_at(uint64_t address);

/* Whether the address is an entry of the function of --longer-than. */
bool trigger_times_call_at(uint64_t address);

/* Whether an edge, or with NULL any indirect branch, may go there without entering the tracer. */
bool trigger_allows_link(uint64_t address, const struct edge *edge);

/* The thread has come to the context's address by the last edge of its log, which may be given. */
void trigger_arrive(struct thread *thread, const struct edge *edge);

/* It is about to start a signal handler there. */
void trigger_enter_handler(struct thread *thread);

/* The position in the log of the oldest call under way, from `earliest` on; or UINT64_MAX. */
uint64_t trigger_oldest_call(struct thread *thread, uint64_t earliest);

/* Call this when the thread has got on or off its alternate signal stack. */
void trigger_update_watch(struct thread *thread);

/* These follow the mappings. The caller holds the lock. */
void triggers_add(const struct tracer_triggers *found);
void triggers_remove(uint64_t start, uint64_t end);

#endif
