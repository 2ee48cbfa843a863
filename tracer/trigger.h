/* Asks for a snapshot when the function of --snapshot-at is reached, or has run for too long. */
#ifndef PTSCOPE_TRACER_TRIGGER_H
#define PTSCOPE_TRACER_TRIGGER_H

#include "thread.h"

/* No block goes on through such an address, and no edge is linked to it. */
static inline bool trigger_is_at(uint64_t address)
{
    for (uint32_t i = 0; i < process.triggers.count; i++) {
        if (process.triggers.addresses[i] == address)
            return true;
    }
    return false;
}

/* The thread has come to the context's address by a branch. */
void trigger_arrive(struct thread *thread);

/* Call this when the thread has got on or off its alternate signal stack. */
void trigger_update_watch(struct thread *thread);

/* These follow the mappings. The caller holds the lock. */
void triggers_add(const struct tracer_triggers *found);
void triggers_remove(uint64_t start, uint64_t end);

#endif
