/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Makes the registers exact wherever an instruction can fault, and no more often than that.
 *
 * The translator is told to keep every update of a register. Its own pruning would also remove a
 * load or a division whose result is not used, and with it a fault that the program may count on.
 */
#ifndef PTSCOPE_TRACER_REGISTERS_H
#define PTSCOPE_TRACER_REGISTERS_H

#include "valgrind_core.h"

/*
 * Moves an instruction's updates behind its memory access. PUSH and REP change a register first,
 * so after a signal handler had mended their fault they would change it twice.
 */
void delay_register_updates(IRSB *block);

/* Removes the updates that nothing can see. An instruction that can fault is kept whole. */
void prune_register_updates(IRSB *block);

/*
 * Returns the statement, or for an update of part of a register, an update of all of it; what that
 * needs is added to the block. A narrow store would stall the next load of the whole register.
 */
IRStmt *widen_register_update(IRSB *block, IRStmt *statement);

#endif
