/*
 * Which of the program's memory holds code, and whether that code can change unseen.
 *
 * The table has the mappings that are executable, that have been, or that are of a file. It follows
 * the program's system calls. It may lack a range, such as a stack that has grown or a mapping that
 * has moved, and the recorder is then asked. The caller holds the process's lock.
 */
#ifndef PTSCOPE_TRACER_RANGES_H
#define PTSCOPE_TRACER_RANGES_H

#include "thread.h"

/* The first range that ends after the address, or NULL. It is valid until the next change. */
const struct tracer_range *ranges_from(uint64_t address);

/* Replaces whatever the table has there. Flags of 0 remove it. False if there is no memory. */
MUST_USE bool ranges_set(struct tracer_range range);

/*
 * The code around an address that one block may be made from. Its flags are 0 if the address is not
 * known to be executable.
 */
struct tracer_range ranges_code_at(uint64_t address);

void ranges_release(void);

#endif
