/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "instrument.h"

#include "channel.h"
#include "clock.h"
#include "filters.h"
#include "flow.h"
#include "generated.h"
#include "ir.h"
#include "pebs.h"
#include "registers.h"
#include "threads.h"
#include "witness.h"

enum {
    MOST_INSTRUCTION_BYTES = 15
};

struct builder {
    IRSB *block;
    uint64_t unclocked; /* instructions that have retired since the clock was last advanced */
    struct instruction instruction;
    bool has_ended;
    IRExpr *tnt; /* as last stored */
    struct occurrence events[TRACER_EVENT_COUNT];
};

/* Returns the time left until the clock's deadline. */
static IRExpr *advance_clock(struct builder *builder)
{
    uint64_t count = builder->unclocked;
    builder->unclocked = 0;
    return count ? ir_decrease(builder->block, &model_clock.left, ir_constant(count)) : NULL;
}

static void add_outcome(struct builder *builder, IRExpr *time_left, IRExpr *taken)
{
    IRSB *block = builder->block;
    IRExpr *signs = ir_binary(block, Iop_Or64, ir_load(block, &encoder.tnt), time_left);
    ir_call(block, ir_binary(block, Iop_CmpLT64S, signs, ir_constant(0)), flow_catch_up,
            mkIRExprVec_1(ir_constant(builder->instruction.address)));
    IRExpr *tnt = ir_load(block, &encoder.tnt);
    builder->tnt = ir_binary(block, Iop_Add64, ir_binary(block, Iop_Add64, tnt, tnt), taken);
    ir_store(block, &encoder.tnt, builder->tnt);
}

static void push_return(IRSB *block, Addr address)
{
    IRExpr *top = ir_load(block, &return_stack.top);
    top = ir_binary(block, Iop_Add64, top, ir_constant(sizeof(Addr)));
    top = ir_binary(block, Iop_And64, top, ir_constant(sizeof(return_stack.entries) - 1));
    ir_store(block, &return_stack.top, top);
    IRExpr *entry = ir_binary(block, Iop_Add64, top, ir_constant((Addr)return_stack.entries));
    addStmtToIRSB(block, IRStmt_Store(Iend_LE, entry, ir_constant(address)));
}

static void trace_branch(struct builder *builder, IRExpr *to, IRExpr *taken)
{
    IRSB *block = builder->block;
    const struct instruction *branch = &builder->instruction;
    IRExpr *from = ir_constant(branch->address);
    IRExpr *time_left = advance_clock(builder);

    if (branch->branch == BRANCH_TO_KERNEL) {
        ir_call(block, NULL, flow_enter_kernel, mkIRExprVec_1(from));
        return;
    }
    if (!flow_has_fast_path()) {
        ir_call(
            block, NULL, flow_branch,
            mkIRExprVec_5(ir_constant(branch->branch), from, to, ir_constant(branch->next), taken));
        return;
    }

    if (branch->branch == BRANCH_CONDITIONAL)
        add_outcome(builder, time_left, taken);
    else if (branch->branch == BRANCH_RETURN)
        ir_call(block, NULL, flow_return, mkIRExprVec_2(from, to));
    else if (branch->branch == BRANCH_INDIRECT_JUMP || branch->branch == BRANCH_INDIRECT_CALL)
        ir_call(block, NULL, flow_indirect, mkIRExprVec_2(from, to));
    if (flow_call_pushes(branch->branch, branch->target, branch->next))
        push_return(block, branch->next);
}

static void count_events(struct builder *builder, IRExpr *condition, bool retires, IRExpr *to)
{
    if (!settings->counter_count)
        return;
    advance_clock(builder);
    builder->events[TRACER_EVENT_INSTRUCTIONS].is_possible = retires;
    builder->events[TRACER_EVENT_BRANCHES].is_possible = builder->instruction.branch != BRANCH_NONE;
    pebs_instrument(builder->block, builder->events, condition, builder->instruction.address, to);
}

/* `taken` is 0 or 1. */
static void end_branch(struct builder *builder, IRExpr *to, IRExpr *taken)
{
    if (settings->lists_instructions)
        witness_instrument_branch(builder->block);
    builder->unclocked++;
    trace_branch(builder, to, taken);
    count_events(builder, NULL, true, to);
    builder->has_ended = true;
}

/* Adds the exit too, which may stand for either outcome. */
static void end_conditional_branch(struct builder *builder, IRStmt *exit)
{
    IRSB *block = builder->block;
    const struct instruction *branch = &builder->instruction;
    bool exits_if_taken = branch->target == branch->next
                              ? !branch->is_negated
                              : exit->Ist.Exit.dst->Ico.U64 == branch->target;
    if (flow_has_fast_path() && !settings->counter_count) {
        /* Assuming the exit and correcting afterwards is cheaper than making a bit of a flag. */
        end_branch(builder, NULL, ir_constant(exits_if_taken));
        addStmtToIRSB(block, exit);
        ir_store(block, &encoder.tnt, ir_binary(block, Iop_Xor64, builder->tnt, ir_constant(1)));
        return;
    }

    IRExpr *condition = exit->Ist.Exit.guard;
    if (!exits_if_taken)
        condition = ir_compute(block, IRExpr_Unop(Iop_Not1, condition));
    IRExpr *to = ir_compute(
        block, IRExpr_ITE(condition, ir_constant(branch->target), ir_constant(branch->next)));
    end_branch(builder, to, ir_widen(block, condition));
    addStmtToIRSB(block, exit);
}

static void report_bad_instruction(Addr address)
{
    size_t size = MIN(MOST_INSTRUCTION_BYTES, VG_PGROUNDUP(address + 1) - address);
    channel_send((struct tracer_message){.type = TRACER_BAD_INSTRUCTION, .address = address},
                 program_memory(address), size);
}

/* Ends the instruction, if `condition` holds. Only what is not a branch may have a condition. */
static void end_instruction(struct builder *builder, IRExpr *condition, IRExpr *to, IRJumpKind how)
{
    const struct instruction *instruction = &builder->instruction;
    Addr known = to->tag == Iex_Const ? to->Iex.Const.con->Ico.U64 : 0;
    if (how == Ijk_NoDecode && !instruction->is_undefined) {
        ir_call(builder->block, condition, report_bad_instruction,
                mkIRExprVec_1(ir_constant(instruction->address)));
    }

    if (instruction->branch != BRANCH_NONE && !condition) {
        bool falls = instruction->branch == BRANCH_CONDITIONAL && known == instruction->next;
        end_branch(builder, to, ir_constant(!falls));
    } else if (known == instruction->address) {
        if (how == Ijk_Boring)
            count_events(builder, condition, false, to);
    } else if (known != instruction->next) {
        /* XBEGIN, which Valgrind always aborts, or a request to Valgrind itself. */
        ir_call(builder->block, condition, threads_divert,
                mkIRExprVec_2(ir_constant(instruction->address), to));
    } else {
        if (condition)
            ir_decrease(builder->block, &model_clock.left, ir_widen(builder->block, condition));
        else
            builder->unclocked++;
        count_events(builder, condition, true, to);
    }
}

static void begin_instruction(struct builder *builder, const IRStmt *mark)
{
    builder->instruction = instruction_at(mark->Ist.IMark.addr, mark->Ist.IMark.len);
    builder->has_ended = false;
    VG_(memset)(builder->events, 0, sizeof(builder->events));
    if (filters_trigger_snapshot(builder->instruction.address)) {
        advance_clock(builder);
        ir_call(builder->block, NULL, threads_take_snapshot,
                mkIRExprVec_1(ir_constant(builder->instruction.address)));
    }
    if (settings->lists_instructions)
        witness_instrument_start(builder->block, builder->instruction.address);
}

/* An instruction counts as one load and one store at most, however Valgrind splits it up. */
static void note_access(struct builder *builder, enum tracer_event event, IRExpr *address,
                        IRExpr *condition)
{
    if (!builder->events[event].is_possible && !builder->instruction.has_false_access)
        builder->events[event] = (struct occurrence){true, condition, address};
}

static void note_accesses(struct builder *builder, const IRStmt *statement)
{
    if (statement->tag == Ist_WrTmp && statement->Ist.WrTmp.data->tag == Iex_Load) {
        note_access(builder, TRACER_EVENT_LOADS, statement->Ist.WrTmp.data->Iex.Load.addr, NULL);
    } else if (statement->tag == Ist_Store) {
        note_access(builder, TRACER_EVENT_STORES, statement->Ist.Store.addr, NULL);
    } else if (statement->tag == Ist_LoadG) {
        const IRLoadG *load = statement->Ist.LoadG.details;
        note_access(builder, TRACER_EVENT_LOADS, load->addr, load->guard);
    } else if (statement->tag == Ist_StoreG) {
        const IRStoreG *store = statement->Ist.StoreG.details;
        note_access(builder, TRACER_EVENT_STORES, store->addr, store->guard);
    } else if (statement->tag == Ist_CAS) {
        note_access(builder, TRACER_EVENT_LOADS, statement->Ist.CAS.details->addr, NULL);
        note_access(builder, TRACER_EVENT_STORES, statement->Ist.CAS.details->addr, NULL);
    } else if (statement->tag == Ist_Dirty) {
        const IRDirty *call = statement->Ist.Dirty.details;
        if (call->mFx == Ifx_Read || call->mFx == Ifx_Modify)
            note_access(builder, TRACER_EVENT_LOADS, call->mAddr, call->guard);
        if (call->mFx == Ifx_Write || call->mFx == Ifx_Modify)
            note_access(builder, TRACER_EVENT_STORES, call->mAddr, call->guard);
    }
}

static void add_statement(struct builder *builder, IRStmt *statement)
{
    bool is_exit = statement->tag == Ist_Exit && !builder->has_ended;
    if (is_exit && builder->instruction.branch == BRANCH_CONDITIONAL) {
        end_conditional_branch(builder, statement);
        return;
    }
    if (is_exit) {
        advance_clock(builder);
        end_instruction(builder, statement->Ist.Exit.guard, IRExpr_Const(statement->Ist.Exit.dst),
                        statement->Ist.Exit.jk);
    } else if (statement->tag == Ist_IMark) {
        if (!builder->has_ended)
            end_instruction(builder, NULL, ir_constant(statement->Ist.IMark.addr), Ijk_Boring);
        begin_instruction(builder, statement);
    } else if (settings->counter_count) {
        note_accesses(builder, statement);
    }
    addStmtToIRSB(builder->block, widen_register_update(builder->block, statement));
}

IRSB *instrument(VgCallbackClosure *closure, IRSB *original, const VexGuestLayout *layout,
                 const VexGuestExtents *extents, const VexArchInfo *host, IRType guest_word,
                 IRType host_word)
{
    (void)layout, (void)host, (void)guest_word, (void)host_word;
    generated_save(extents->base[0], extents->len[0]);
    delay_register_updates(original);
    if (!settings->counter_count)
        prune_register_updates(original);

    /* Until the first mark there is only Valgrind's check for changed code. */
    struct builder builder = {.block = ir_begin_block(original), .has_ended = true};
    bool is_redirected = closure->nraddr != closure->readdr;
    for (Int i = 0; i < original->stmts_used; i++) {
        IRStmt *statement = original->stmts[i];
        if (is_redirected && statement->tag == Ist_IMark) {
            /* Valgrind runs its own code in place of the kernel's vsyscall page. */
            ir_call(builder.block, NULL, threads_divert,
                    mkIRExprVec_2(ir_constant(closure->nraddr), ir_constant(closure->readdr)));
            is_redirected = false;
        }
        if (statement->tag != Ist_NoOp)
            add_statement(&builder, statement);
    }
    if (!builder.has_ended)
        end_instruction(&builder, NULL, original->next, original->jumpkind);
    advance_clock(&builder);
    return builder.block;
}
