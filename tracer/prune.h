/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Removes the updates of registers that nothing can see.
 *
 * The translator is told to keep every update. Its own pruning would also remove a load or a
 * division whose result is not used, and with it a fault that the program may count on. This one
 * keeps the registers exact wherever an instruction can fault, and keeps that instruction whole.
 */
#ifndef PTSCOPE_TRACER_PRUNE_H
#define PTSCOPE_TRACER_PRUNE_H

#include "valgrind_core.h"

void prune_register_updates(IRSB *block);

#endif
