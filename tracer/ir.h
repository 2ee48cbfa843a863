/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Adds flat IR to a block. Each value returned is a constant or a temporary, and 64 bits wide. */
#ifndef PTSCOPE_TRACER_IR_H
#define PTSCOPE_TRACER_IR_H

#include "valgrind_core.h"

static inline IRExpr *ir_constant(uint64_t value)
{
    return IRExpr_Const(IRConst_U64(value));
}

/* A temporary of the expression's own type. */
static inline IRExpr *ir_compute(IRSB *block, IRExpr *expression)
{
    IRTemp temporary = newIRTemp(block->tyenv, typeOfIRExpr(block->tyenv, expression));
    addStmtToIRSB(block, IRStmt_WrTmp(temporary, expression));
    return IRExpr_RdTmp(temporary);
}

static inline IRExpr *ir_binary(IRSB *block, IROp operation, IRExpr *left, IRExpr *right)
{
    return ir_compute(block, IRExpr_Binop(operation, left, right));
}

/* 1 or 0 for a one-bit condition. NULL stands for true, here and in ir_call(). */
static inline IRExpr *ir_widen(IRSB *block, IRExpr *condition)
{
    return condition ? ir_compute(block, IRExpr_Unop(Iop_1Uto64, condition)) : ir_constant(1);
}

/*
 * The translator spends an instruction of ten bytes on every constant address, but nothing on a
 * displacement. So the tracer's variables are addressed from a zero that it cannot see through,
 * which is read from the unused shadow registers by the first statement of each block.
 */
static inline IRSB *ir_begin_block(const IRSB *original)
{
    IRSB *block = deepCopyIRSBExceptStmts(original);
    ir_compute(block, IRExpr_Get(sizeof(VexGuestAMD64State), Ity_I64));
    return block;
}

static inline IRExpr *ir_address(IRSB *block, const void *variable)
{
    IRExpr *zero = IRExpr_RdTmp(block->stmts[0]->Ist.WrTmp.tmp);
    return ir_binary(block, Iop_Add64, zero, ir_constant((Addr)variable));
}

static inline IRExpr *ir_load(IRSB *block, const void *variable)
{
    return ir_compute(block, IRExpr_Load(Iend_LE, Ity_I64, ir_address(block, variable)));
}

static inline void ir_store(IRSB *block, void *variable, IRExpr *value)
{
    addStmtToIRSB(block, IRStmt_Store(Iend_LE, ir_address(block, variable), value));
}

/* Subtracts from a variable, and returns what is left. */
static inline IRExpr *ir_decrease(IRSB *block, void *variable, IRExpr *amount)
{
    IRExpr *left = ir_binary(block, Iop_Sub64, ir_load(block, variable), amount);
    ir_store(block, variable, left);
    return left;
}

static inline IRDirty *ir_call_named(IRSB *block, IRExpr *condition, const char *name,
                                     void *function, IRExpr **arguments)
{
    IRDirty *call = unsafeIRDirty_0_N(0, name, function, arguments);
    if (condition)
        call->guard = condition;
    /* Any function may change the tracer's variables, so no load may move across the call. */
    call->mFx = Ifx_Modify;
    call->mAddr = ir_constant(0);
    call->mSize = 1;
    addStmtToIRSB(block, IRStmt_Dirty(call));
    return call;
}

#define ir_call(block, condition, function, arguments)                                             \
    ir_call_named(block, condition, #function, (void *)(function), arguments)

#endif
