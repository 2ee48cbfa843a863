/* Takes the branch that ends a block, by the code, the last packet and the return stack. */
#include "decode/core/state.h"

static void push_return(struct decoder *decoder, const struct block *call, uint64_t ip)
{
    if (decoder->returns.count == MAX_RETURNS)
        decoder->returns.count = decoder->stale_returns = 0;
    if (!vec_push(&decoder->returns, (struct return_address){ip, call}))
        decoder->failure = error_no_memory();
}

/* Returns zeros if the stack is empty. */
static struct return_address pop_return(struct decoder *decoder)
{
    if (decoder->returns.count == 0)
        return (struct return_address){0};
    assert(decoder->stale_returns <= decoder->returns.count);
    struct return_address top = decoder->returns.items[--decoder->returns.count];
    if (decoder->returns.count < decoder->stale_returns) {
        decoder->stale_returns = decoder->returns.count;
        top.call = NULL;
    }
    return top;
}

static bool take_tnt_bit(struct decoder_state *state)
{
    bool taken = state->tnt >> 63;
    state->tnt <<= 1;
    phase_enter(state, state->tnt == NO_TNT ? PHASE_READ : PHASE_IN_TNT);
    return taken;
}

static bool is_filtered_out(const struct decoder *decoder, uint64_t ip)
{
    const struct filter_regions *filters = &decoder->setup->filters;
    if (filters->list.count == 0)
        return false;
    if (is_kernel_address(ip))
        return filter_regions_exclude(filters, NULL, ip);
    const struct mapping *mapping = locate_mapping(decoder, ip);
    return mapping &&
           filter_regions_exclude(filters, dso_path(mapping->dso), mapping_offset(mapping, ip));
}

static bool is_disable_target(const struct decoder *decoder, uint64_t ip)
{
    return decoder->state.has_target && decoder->state.target == ip;
}

static void end_trace(struct decoder *decoder, uint64_t from, uint64_t to)
{
    phase_enter(&decoder->state, PHASE_READ);
    decoder->state.direct_branches = 0;
    packets_stop_tracing(decoder);
    decoder->step.flags |= FLOW_TRACE_END;
    emit_step(decoder, STEP_BRANCH, from, to);
}

static void take_edge(struct decoder *decoder, struct flow_run *run, enum block_edge edge)
{
    run->taken = edge == EDGE_TAKEN;
    run->next = run->end + (run->taken ? (uint64_t)run->block->displacement : 0);
    locate_leave(decoder, run->block, edge, run->next);
}

/* A write to CR3 is no branch, but can end tracing by leaving the process that is traced. */
static void pass_cr3_write(struct decoder *decoder, struct flow_run *run)
{
    struct decoder_state *state = &decoder->state;
    bool ends_trace = state->phase == PHASE_TO_PGD && !state->has_target && !state->saw_pip;
    state->saw_pip = false;
    take_edge(decoder, run, EDGE_NEXT);
    if (ends_trace)
        end_trace(decoder, run->ip, 0);
    else
        emit_branch(decoder, run);
}

static void take_direct(struct decoder *decoder, struct flow_run *run)
{
    struct decoder_state *state = &decoder->state;
    take_edge(decoder, run, EDGE_TAKEN);
    if (loop_guard_trips(&state->loop, state->direct_branches++, run->next,
                         decoder->setup->max_loops)) {
        sync_lose(decoder, TRACE_ERROR_ENDLESS_LOOP);
    } else if (state->phase == PHASE_TO_PGD &&
               (is_disable_target(decoder, run->next) || is_filtered_out(decoder, run->next))) {
        packets_apply_mode(decoder);
        end_trace(decoder, run->ip, run->next);
    } else {
        emit_branch(decoder, run);
        if (run->block->skips_ptwrite_signature && state->tnt != NO_TNT)
            events_emulated_ptwrite(decoder);
    }
}

static void take_conditional(struct decoder *decoder, struct flow_run *run)
{
    struct decoder_state *state = &decoder->state;
    if (state->tnt != NO_TNT) {
        take_edge(decoder, run, take_tnt_bit(state) ? EDGE_TAKEN : EDGE_NEXT);
        emit_branch(decoder, run);
        return;
    }

    uint64_t taken = run->end + (uint64_t)run->block->displacement;
    if (state->phase == PHASE_TO_PGD && is_filtered_out(decoder, taken)) {
        /* As in perf, a conditional branch out of a filter shows its target as its source too. */
        jump_to(decoder, taken);
        packets_apply_mode_at_branch(decoder);
        end_trace(decoder, decoder->setup->options.has_true_sources ? run->ip : taken, taken);
    } else if (state->phase == PHASE_TO_PGD &&
               (is_disable_target(decoder, taken) || is_disable_target(decoder, run->end))) {
        jump_to(decoder, state->target);
        packets_apply_mode_at_branch(decoder);
        end_trace(decoder, run->ip, state->target);
    } else {
        sync_lose(decoder, TRACE_ERROR_MISMATCH);
    }
}

static void take_compressed_return(struct decoder *decoder, struct flow_run *run,
                                   struct return_address top)
{
    /* A return's TIP is never deferred, so without compression no TNT bit may be left here. */
    if (!decoder->setup->compresses_returns || !top.ip || !take_tnt_bit(&decoder->state)) {
        sync_lose(decoder, TRACE_ERROR_MISMATCH);
        return;
    }
    run->next = top.ip;
    locate_leave(decoder, top.call, EDGE_NEXT, top.ip);
    emit_branch(decoder, run);
}

static void take_indirect(struct decoder *decoder, struct flow_run *run)
{
    struct decoder_state *state = &decoder->state;
    if (phase_is_in(state, PHASES_TO_TARGET)) {
        if (has_erratum(decoder, ERRATUM_NEXT_IP_IN_FUP) && state->target == run->end)
            follow_arrive(decoder);
        else
            sync_lose(decoder, TRACE_ERROR_MISMATCH);
        return;
    }

    bool is_deferred = state->tnt != NO_TNT;
    if (is_deferred && !packets_take_deferred_tip(decoder)) {
        decoder->batch->has_dropped = true;
        /* After a bad byte the phase goes on, so the branch is tried again and pushes again. */
        if (phase_is_in(state, PHASES_WITH_TNT) && run->block->kind == INSN_INDIRECT_CALL)
            pop_return(decoder);
        return;
    }
    bool has_target = is_deferred || state->has_target;
    locate_leave(decoder, NULL, EDGE_NEXT, has_target ? state->last_ip : run->ip);
    run->next = has_target ? state->ip : 0;
    packets_apply_mode_at_branch(decoder);

    if (state->phase == PHASE_TO_PGD) {
        end_trace(decoder, run->ip, run->next);
        return;
    }
    if (!is_deferred)
        phase_enter(state, PHASE_READ);
    emit_branch(decoder, run);
}

void branch_take(struct decoder *decoder, struct flow_run *run)
{
    struct decoder_state *state = &decoder->state;
    enum insn_kind kind = run->block->kind;
    if (kind == INSN_CALL || kind == INSN_INDIRECT_CALL)
        push_return(decoder, run->block, run->end);
    struct return_address top =
        kind == INSN_RETURN ? pop_return(decoder) : (struct return_address){0};
    if (kind == INSN_CONDITIONAL || insn_is_indirect(kind))
        state->direct_branches = 0;

    if (kind == INSN_WRITE_CR3)
        pass_cr3_write(decoder, run);
    else if (kind == INSN_CONDITIONAL)
        take_conditional(decoder, run);
    else if (!insn_is_indirect(kind))
        take_direct(decoder, run);
    else if (kind == INSN_RETURN && state->tnt != NO_TNT)
        take_compressed_return(decoder, run, top);
    else
        take_indirect(decoder, run);
}
