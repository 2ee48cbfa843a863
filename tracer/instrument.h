/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Adds the tracing to a block of Valgrind's IR.
 *
 * An instruction is accounted for where it ends: at a side exit, at the next instruction's mark,
 * or at the end of the block. One that faults never gets there, and one that goes back to its own
 * start, as a REP prefix does, has not retired.
 */
#ifndef PTSCOPE_TRACER_INSTRUMENT_H
#define PTSCOPE_TRACER_INSTRUMENT_H

#include "valgrind_core.h"

IRSB *instrument(VgCallbackClosure *closure, IRSB *original, const VexGuestLayout *layout,
                 const VexGuestExtents *extents, const VexArchInfo *host, IRType guest_word,
                 IRType host_word);

#endif
