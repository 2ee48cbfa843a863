/* A guard enters the tracer if its block's bytes have changed, or if a counter ends in the block.
 */
#ifndef PTSCOPE_TRACER_GUARD_H
#define PTSCOPE_TRACER_GUARD_H

#include "emit.h"

/* It writes nothing for a block that needs none. */
void put_guard(struct emitter *out, const struct draft *draft, uint32_t first_edge);

#endif
