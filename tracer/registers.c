/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "registers.h"

#include "instruction.h"
#include "ir.h"

/* A set of the 64-bit registers: the general ones, the four parts of the flags, and RIP. */
#define REGISTER(name) (1U << offsetof(VexGuestAMD64State, guest_##name) / sizeof(ULong))

/* How Valgrind says which kind of operation last set the flags, each in four sizes. */
enum {
    FLAGS_OF_ADD = 1,
    FLAGS_OF_ADC = 9, /* ADD and SUB lie before it */
    FLAGS_OF_LOGIC = 17,
    FLAGS_OF_INC = 21,
};

/* None for what lies behind RIP: a vector register is read and written in overlapping parts. */
static uint32_t register_at(Int offset)
{
    size_t index = (size_t)offset / sizeof(ULong);
    return index <= offsetof(VexGuestAMD64State, guest_RIP) / sizeof(ULong) ? 1U << index : 0;
}

static bool is_division(IROp operation)
{
    return operation >= Iop_DivU32 && operation <= Iop_DivModU32to32;
}

static bool may_fault(const IRStmt *statement)
{
    switch (statement->tag) {
    case Ist_WrTmp: {
        const IRExpr *value = statement->Ist.WrTmp.data;
        return value->tag == Iex_Load ||
               (value->tag == Iex_Binop && is_division(value->Iex.Binop.op));
    }
    case Ist_Store:
    case Ist_LoadG:
    case Ist_StoreG:
    case Ist_CAS:
    case Ist_Dirty:
        return true;
    default:
        return false;
    }
}

/* Whether an update of `target` may move behind the statement. */
static bool may_pass(const IRStmt *statement, uint32_t target)
{
    switch (statement->tag) {
    case Ist_WrTmp: {
        const IRExpr *value = statement->Ist.WrTmp.data;
        return value->tag != Iex_Get || register_at(value->Iex.Get.offset) != target;
    }
    case Ist_Put:
        return register_at(statement->Ist.Put.offset) != target;
    case Ist_Store:
    case Ist_NoOp:
        return true;
    default:
        return false;
    }
}

/*
 * For BT and its kin on registers, Valgrind lowers RSP and works in memory above that. It grows the
 * stack only for a fault near RSP, so this update must come first.
 */
static bool borrows_stack(const IRSB *block, Int index)
{
    while (index > 0 && block->stmts[index]->tag != Ist_IMark)
        index--;
    const IRStmt *mark = block->stmts[index];
    return mark->tag == Ist_IMark &&
           instruction_at(mark->Ist.IMark.addr, mark->Ist.IMark.len).has_false_access;
}

void delay_register_updates(IRSB *block)
{
    IRStmt **statements = block->stmts;
    for (Int i = block->stmts_used - 1; i >= 0; i--) {
        IRStmt *update = statements[i];
        uint32_t target = update->tag == Ist_Put ? register_at(update->Ist.Put.offset) : 0;
        if (!target || target == REGISTER(RIP) ||
            (target == REGISTER(RSP) && borrows_stack(block, i)))
            continue;
        Int last_fault = i;
        for (Int k = i + 1; k < block->stmts_used && may_pass(statements[k], target); k++) {
            if (may_fault(statements[k]))
                last_fault = k;
        }
        for (Int k = i; k < last_fault; k++)
            statements[k] = statements[k + 1];
        statements[last_fault] = update;
    }
}

/* The parts of the flags that are set only to please Memcheck, given the kind of operation. */
static uint32_t unused_flags(const IRExpr *kind)
{
    uint64_t value = kind->tag == Iex_Const ? kind->Iex.Const.con->Ico.U64 : 0;
    if (value >= FLAGS_OF_ADD && value < FLAGS_OF_ADC)
        return REGISTER(CC_NDEP);
    if (value >= FLAGS_OF_LOGIC && value < FLAGS_OF_INC)
        return REGISTER(CC_DEP2) | REGISTER(CC_NDEP);
    return 0;
}

/*
 * Prunes one instruction. `dead` holds the registers that are overwritten after it before anything
 * can see them; returns those for which that holds before it.
 */
static uint32_t prune_instruction(IRSB *block, Int first, Int end, uint32_t dead)
{
    uint32_t unused = 0;
    Int first_fault = end;
    for (Int i = end - 1; i >= first; i--) {
        const IRStmt *statement = block->stmts[i];
        if (may_fault(statement))
            first_fault = i;
        if (statement->tag == Ist_Put && register_at(statement->Ist.Put.offset) == REGISTER(CC_OP))
            unused = unused_flags(statement->Ist.Put.data);
    }

    for (Int i = end - 1; i >= first; i--) {
        const IRStmt *statement = block->stmts[i];
        if (may_fault(statement)) {
            dead = 0;
        } else if (statement->tag == Ist_Exit) {
            dead &= REGISTER(RIP);
        } else if (statement->tag == Ist_WrTmp && statement->Ist.WrTmp.data->tag == Iex_Get) {
            dead &= ~register_at(statement->Ist.WrTmp.data->Iex.Get.offset);
        } else if (statement->tag == Ist_Put) {
            const IRExpr *value = statement->Ist.Put.data;
            uint32_t target = register_at(statement->Ist.Put.offset);
            bool holds_a_fault = i > first_fault && value->tag != Iex_Const;
            if (target & (dead | unused) && !holds_a_fault)
                block->stmts[i] = IRStmt_NoOp();
            else if (typeOfIRExpr(block->tyenv, value) == Ity_I64)
                dead |= target;
        }
    }
    return dead;
}

void prune_register_updates(IRSB *block)
{
    uint32_t dead = REGISTER(RIP); /* every way out of a block sets it */
    for (Int end = block->stmts_used, i = end - 1; i >= 0; i--) {
        if (block->stmts[i]->tag == Ist_IMark) {
            dead = prune_instruction(block, i, end, dead);
            end = i;
        }
    }
}

IRStmt *widen_register_update(IRSB *block, IRStmt *statement)
{
    if (statement->tag != Ist_Put)
        return statement;
    Int offset = statement->Ist.Put.offset;
    IRExpr *value = statement->Ist.Put.data;
    IRType type = typeOfIRExpr(block->tyenv, value);
    if ((type != Ity_I8 && type != Ity_I16) || !register_at(offset) || offset % 8)
        return statement;

    IRExpr *kept = ir_binary(block, Iop_And64, ir_compute(block, IRExpr_Get(offset, Ity_I64)),
                             ir_constant(UINT64_MAX << 8 * sizeofIRType(type)));
    value = ir_compute(block, IRExpr_Unop(type == Ity_I8 ? Iop_8Uto64 : Iop_16Uto64, value));
    return IRStmt_Put(offset, ir_binary(block, Iop_Or64, kept, value));
}
