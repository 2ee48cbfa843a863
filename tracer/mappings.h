/* Follows the program's mappings: for the table of ranges, the cache, and the recording. */
#ifndef PTSCOPE_TRACER_MAPPINGS_H
#define PTSCOPE_TRACER_MAPPINGS_H

#include "thread.h"

/* Each makes the system call in the thread's context, and returns its result. */
long mappings_map(struct thread *thread);
long mappings_unmap(struct thread *thread);
long mappings_remap(struct thread *thread);
long mappings_protect(struct thread *thread);

/* Asks the recorder about an address at which no code is known. */
void mappings_find(struct thread *thread, uint64_t address);

/* An instruction has run at such an address after all. */
void mappings_note_execution(struct thread *thread, uint64_t address);

#endif
