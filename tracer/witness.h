/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Lists every instruction that runs, to check the packets against. So as not to share their
 * faults, it is told of each instruction as it starts, and never of where one goes.
 */
#ifndef PTSCOPE_TRACER_WITNESS_H
#define PTSCOPE_TRACER_WITNESS_H

#include "valgrind_core.h"

void witness_instrument_start(IRSB *block, Addr ip);

/* For the end of a branch, which may go to its own address and so run a second time. */
void witness_instrument_branch(IRSB *block);

/* The thread stops before the instruction at `ip`, which does not count if it had begun. */
void witness_interrupt(Addr ip);

/* Sends the list so far, but for an instruction that may not have finished. */
void witness_send(int32_t tid);

#endif
