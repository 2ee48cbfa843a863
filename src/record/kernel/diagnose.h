/* These turn the kernel's bare errno into an error that names the cause and what to do. */
#ifndef PTSCOPE_RECORD_KERNEL_DIAGNOSE_H
#define PTSCOPE_RECORD_KERNEL_DIAGNOSE_H

#include "base/error.h"
#include "event/event.h"

/* `tid` is -1 for an event on a whole CPU. */
RETURNS_ERROR struct error *diagnose_open(const struct event *event, int tid, int cause);

/* `size` is that of all the buffers together. */
RETURNS_ERROR struct error *diagnose_map(uint64_t size, int cause);

#endif
