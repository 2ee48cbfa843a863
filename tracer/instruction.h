/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What kind of branch an instruction is, from its bytes. Valgrind's IR cannot tell: there a REP
 * prefix looks like a loop, and a branch whose outcome is known has been optimised away.
 */
#ifndef PTSCOPE_TRACER_INSTRUCTION_H
#define PTSCOPE_TRACER_INSTRUCTION_H

#include "valgrind_core.h"

enum branch_kind {
    BRANCH_NONE,
    BRANCH_CONDITIONAL,
    BRANCH_JUMP,
    BRANCH_CALL,
    BRANCH_INDIRECT_JUMP, /* far returns too */
    BRANCH_INDIRECT_CALL,
    BRANCH_RETURN,
    BRANCH_TO_KERNEL,
};

struct instruction {
    Addr address;
    Addr next;
    Addr target; /* of a direct branch */
    enum branch_kind branch;
    bool is_negated;       /* the second of a pair such as JZ and JNZ */
    bool is_undefined;     /* UD0, UD1 or UD2, which fault on every processor */
    bool has_false_access; /* Valgrind emulates it through memory that it does not really touch */
};

/* `size` is 0 for an instruction that Valgrind could not decode. */
struct instruction instruction_at(Addr address, size_t size);

#endif
