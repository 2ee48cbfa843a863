/*
 * Fits hot blocks to the paths that the program takes, so that it logs fewer edges.
 *
 * A new block follows guesses about its branches. Now and then a thread counts a sample of the
 * edges in its log. If most runs of a block leave it by one edge, the block is made again, as that
 * path joined to the usual paths of the blocks after it.
 */
#ifndef PTSCOPE_TRACER_PATHS_H
#define PTSCOPE_TRACER_PATHS_H

#include "thread.h"

/* Takes a sample if one is due. The caller does not hold the lock. */
void paths_sample(struct thread *thread);

#endif
