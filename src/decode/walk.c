/* The walk through the code towards a goal, one block at a time. This defines what is right. */
#include "decode/errata.h"
#include "decode/state.h"

enum {
    MAX_ABORT_PROBE_BLOCKS = 4096
};

/*
 * A guest's addresses are not the host's. But a recording that has no kernel, as of a raw trace,
 * has only one image, which is meant for whatever ran.
 */
static const struct mapping *find_mapping(const struct decoder *decoder, uint64_t ip)
{
    if (decoder->state.mode.guest && decoder->context.kernel)
        return NULL;
    return space_find(space_of(decoder, ip), ip);
}

static const struct block *find_block(struct decoder *decoder, uint64_t ip)
{
    struct decoder_state *state = &decoder->state;
    const struct block *block = NULL;
    if (state->mode.has_exec && !state->mode.guest)
        block = block_cache_get(decoder->cache, space_of(decoder, ip), ip, state->mode.exec);
    const struct mapping *mapping = block ? NULL : find_mapping(decoder, ip);
    if (!mapping)
        return block;

    if (!state->mode.has_exec) {
        state->mode.exec = dso_is_32_bit(mapping->dso) ? EXEC_MODE_32 : EXEC_MODE_64;
        state->mode.has_exec = true;
        if (!state->next_mode.has_exec)
            state->next_mode = state->mode;
    }
    struct error *error = block_cache_load(decoder->cache, decoder->setup->blocks, mapping, ip,
                                           state->mode.exec, &block);
    if (error)
        decoder->failure = error;
    return block;
}

/* Finds the block at the current address, and leaves shortcuts to it for the sprint. */
static bool enter_block(struct decoder *decoder)
{
    const struct decode_setup *setup = decoder->setup;
    uint64_t ip = decoder->state.ip;
    const struct block *block = find_block(decoder, ip);
    const struct block *source = decoder->source;
    decoder->block = block;
    decoder->done = decoder->done_size = 0;
    decoder->source = NULL;

    /* The sprint must not pass the branches that the schedule waits for. */
    if (block && ip != setup->switch_address && ip != setup->switch_report_address) {
        block_cache_put(decoder->cache, space_of(decoder, ip), ip, block);
        if (source && !source->skips_ptwrite_signature)
            block_link(setup->blocks, source, decoder->source_edge, block);
    }
    return block;
}

static void lose_code(struct decoder *decoder)
{
    const struct mapping *mapping = find_mapping(decoder, decoder->state.ip);
    if (mapping && !mapping->patch.data && !dso_has_code(mapping->dso))
        decoder->step.missing = mapping->dso;
    sync_lose(decoder, TRACE_ERROR_NO_INSTRUCTION);
}

/* Moves to `ip`, which lies along an edge of `from`; or anywhere, if that is NULL. */
static void leave_by(struct decoder *decoder, const struct block *from, enum block_edge edge,
                     uint64_t ip)
{
    decoder->state.ip = ip;
    decoder->block = from ? block_follow(from, edge) : NULL;
    decoder->done = decoder->done_size = 0;
    decoder->source = decoder->block ? NULL : from;
    decoder->source_edge = edge;
}

static uint64_t period_clock(const struct decoder *decoder)
{
    return decoder->state.clock.time + decoder->state.since_clock;
}

static void take_sample(struct decoder *decoder)
{
    period_take_sample(&decoder->setup->period, &decoder->state.period, period_clock(decoder));
    decoder->step.kinds |= STEP_INSTRUCTION;
}

static void note_instruction(struct decoder *decoder, const uint8_t *code, uint8_t size,
                             enum insn_kind kind)
{
    decoder->state.last_code = code;
    decoder->state.last_size = size;
    decoder->state.last_kind = (uint8_t)kind;
    decoder->step_walked_in_transaction |= decoder->state.in_transaction;
}

/* Passes instructions that do not branch. */
static struct flow_run pass_instructions(struct decoder *decoder, unsigned count)
{
    const struct block *block = decoder->block;
    const struct block_source *source = block_source(decoder->setup->blocks, block);
    struct flow_run run = {block, decoder->state.ip, .first = decoder->done, .count = count};

    unsigned size = block->size - decoder->done_size - block->last_size;
    uint8_t last_size = source->sizes[run.first + count - 1];
    if (run.first + count + 1 != block->count) {
        size = 0;
        for (unsigned i = 0; i < count; i++)
            size += source->sizes[run.first + i];
    }
    run.next = run.end = decoder->state.ip += size;
    decoder->done += count;
    decoder->done_size += size;
    note_instruction(decoder, source->code + decoder->done_size - last_size, last_size, INSN_OTHER);
    count_instructions(decoder, count);
    if (decoder->done == block->count)
        leave_by(decoder, block, EDGE_NEXT, run.end);
    return run;
}

/* The next instruction, which does not branch, is a sample. */
static void sample_instruction(struct decoder *decoder)
{
    uint64_t ip = pass_instructions(decoder, 1).ip;
    take_sample(decoder);
    emit_step(decoder, 0, ip, 0);
}

/* How many instructions come before the branch, or before the goal's address if that is nearer. */
static unsigned straight_length(const struct decoder *decoder)
{
    const struct decoder_state *state = &decoder->state;
    const struct block *block = decoder->block;
    unsigned length = block->count - decoder->done - (block->kind != INSN_OTHER);
    uint64_t distance = state->target - state->ip;
    if (state->goal < GOAL_ASYNC || distance >= block->size - decoder->done_size)
        return length;

    const uint8_t *sizes = block_source(decoder->setup->blocks, block)->sizes + decoder->done;
    for (unsigned count = 0, size = 0; count < length; size += sizes[count++]) {
        if (size == distance)
            return count;
    }
    return length;
}

/* Whether the flow itself can say that each instruction is a sample. */
static bool flow_implies_samples(const struct decoder *decoder)
{
    const struct decoder_state *state = &decoder->state;
    return decoder->setup->every_instruction && decoder->setup->wants_flow && !state->mode.guest &&
           (state->unsampled == 0 || state->is_muted);
}

/* Returns true if it got to the block's last instruction with nothing to report. */
static bool walk_straight(struct decoder *decoder, uint64_t *to_sample)
{
    unsigned length = straight_length(decoder);
    if (length == 0)
        return true;
    if (decoder->setup->every_instruction && !decoder->is_settled)
        emit_settle(decoder);
    if (!decoder->block)
        return false;

    bool is_implied = flow_implies_samples(decoder);
    bool ends_in_sample = !is_implied && *to_sample <= length;
    unsigned quiet = ends_in_sample ? (unsigned)*to_sample - 1 : length;
    const struct block *block = decoder->block;
    if (quiet) {
        struct flow_run run = pass_instructions(decoder, quiet);
        emit_flow(decoder, &run);
    }
    if (ends_in_sample) {
        sample_instruction(decoder);
        return false;
    }
    if (!is_implied)
        *to_sample -= length;
    return decoder->block == block && decoder->done == block->count - 1U &&
           block->kind != INSN_OTHER &&
           (decoder->state.goal < GOAL_ASYNC || decoder->state.ip != decoder->state.target);
}

/* Erratum SKD022: the VM entry at this FUP did run, and ended tracing. */
static bool is_final_vm_entry(struct decoder *decoder)
{
    struct reader ahead = decoder->state.reader;
    struct packet packet;
    if (!has_erratum(decoder, ERRATUM_SKD022) || decoder->state.pending.kinds ||
        !reader_read_untimed(&ahead, &packet) || packet.type != PACKET_TIP_PGD)
        return false;
    const struct mapping *mapping = find_mapping(decoder, decoder->state.ip);
    struct insn insn;
    return mapping &&
           insn_decode(mapping_code(mapping, decoder->state.ip), decoder->state.mode.exec, &insn) &&
           insn.kind == INSN_VM_ENTRY;
}

/* Whether the next packet has the flow leave before the instruction at hand. */
static bool is_interrupted_here(const struct decoder *decoder)
{
    struct reader ahead = decoder->state.reader;
    struct packet packet;
    return reader_read_untimed(&ahead, &packet) && packet.type == PACKET_FUP &&
           packet.ip.form != IP_SUPPRESSED &&
           packet_ip_expand(packet.ip, decoder->state.last_ip) == decoder->state.ip;
}

/* As in perf, the instruction at which the interrupt flag changes shares the change's step. */
static bool samples_with_event(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    return decoder->step.kinds & STEP_IFLAG &&
           period_begin_walk(&decoder->setup->period, &state->period, period_clock(decoder)) == 1 &&
           !is_interrupted_here(decoder) && (decoder->block || enter_block(decoder)) &&
           (decoder->done + 1 < decoder->block->count || !insn_is_branch(decoder->block->kind));
}

static void arrive(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    enum goal goal = state->goal;
    state->goal = GOAL_NONE;
    state->direct_branches = 0;
    if (goal == GOAL_ASYNC && is_final_vm_entry(decoder))
        return;
    /* As in perf, a PSB shows the bytes of a branch or a sample that led straight to it. */
    if (goal != GOAL_PSB || (!insn_is_branch(state->last_kind) && state->unsampled))
        note_instruction(decoder, NULL, 0, INSN_OTHER);

    if (goal == GOAL_PSB) {
        sync_finish_psb(decoder);
    } else if (goal == GOAL_ASYNC) {
        if (!events_bind(decoder))
            decoder->step.kinds = STEP_BRANCH;
        packets_finish_async(decoder);
    } else if (events_bind(decoder)) {
        uint64_t ip = state->ip;
        if (samples_with_event(decoder)) {
            pass_instructions(decoder, 1);
            note_instruction(decoder, NULL, 0, INSN_OTHER);
            take_sample(decoder);
        }
        emit_step(decoder, 0, ip, 0);
    }
}

void walk_check_abort(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    if (!has_erratum(decoder, ERRATUM_BDM64) || !state->pending.aborts_transaction)
        return;

    uint64_t ip = state->ip;
    for (int i = 0; i < MAX_ABORT_PROBE_BLOCKS; i++) {
        const struct block *block = find_block(decoder, ip);
        if (ip == state->target || (block && state->target - ip < block->size))
            return;
        if (!block || block->kind == INSN_CONDITIONAL || insn_is_indirect(block->kind))
            break;
        ip += block_distance(block, EDGE_TAKEN);
    }
    jump_to(decoder, state->target);
}

static void push_return(struct decoder *decoder, const struct block *call, uint64_t ip)
{
    if (decoder->returns.count == MAX_RETURNS)
        decoder->returns.count = decoder->stale_returns = 0;
    if (!vec_push(&decoder->returns, (struct return_address){ip, call}))
        decoder->failure = error_no_memory();
}

/* All zeros if the stack is empty. */
static struct return_address pop_return(struct decoder *decoder)
{
    if (decoder->returns.count == 0)
        return (struct return_address){0};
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
    state->goal = state->tnt == NO_TNT ? GOAL_NONE : GOAL_MORE_TNT;
    return taken;
}

static bool is_filtered_out(const struct decoder *decoder, uint64_t ip)
{
    const struct filter_regions *filters = &decoder->setup->filters;
    if (filters->list.count == 0)
        return false;
    if (is_kernel_address(ip))
        return filter_regions_exclude(filters, NULL, ip);
    const struct mapping *mapping = find_mapping(decoder, ip);
    return mapping &&
           filter_regions_exclude(filters, dso_path(mapping->dso), mapping_offset(mapping, ip));
}

static bool is_disable_target(const struct decoder *decoder, uint64_t ip)
{
    return decoder->state.has_target && decoder->state.target == ip;
}

static void end_trace(struct decoder *decoder, uint64_t from, uint64_t to)
{
    decoder->state.goal = GOAL_NONE;
    decoder->state.direct_branches = 0;
    packets_stop_tracing(decoder);
    decoder->step.flags |= FLOW_TRACE_END;
    emit_step(decoder, STEP_BRANCH, from, to);
}

static void take_edge(struct decoder *decoder, struct flow_run *run, enum block_edge edge)
{
    run->taken = edge == EDGE_TAKEN;
    run->next = run->end + (run->taken ? (uint64_t)run->block->displacement : 0);
    leave_by(decoder, run->block, edge, run->next);
}

static void pass_cr3_write(struct decoder *decoder, struct flow_run *run)
{
    struct decoder_state *state = &decoder->state;
    bool ends_trace = state->goal == GOAL_DISABLE && !state->has_target && !state->saw_pip;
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
    } else if (state->goal == GOAL_DISABLE &&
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
    if (state->goal == GOAL_DISABLE && is_filtered_out(decoder, taken)) {
        /* perf's filtered conditional: it shows the target as the source too. */
        jump_to(decoder, taken);
        packets_cross(decoder);
        end_trace(decoder, taken, taken);
    } else if (state->goal == GOAL_DISABLE &&
               (is_disable_target(decoder, taken) || is_disable_target(decoder, run->end))) {
        jump_to(decoder, state->target);
        packets_cross(decoder);
        end_trace(decoder, run->ip, state->target);
    } else {
        sync_lose(decoder, TRACE_ERROR_MISMATCH);
    }
}

static void take_compressed_return(struct decoder *decoder, struct flow_run *run,
                                   struct return_address top)
{
    if (!top.ip || !take_tnt_bit(&decoder->state)) {
        sync_lose(decoder, TRACE_ERROR_MISMATCH);
        return;
    }
    run->next = top.ip;
    leave_by(decoder, top.call, EDGE_NEXT, top.ip);
    emit_branch(decoder, run);
}

static void take_indirect(struct decoder *decoder, struct flow_run *run)
{
    struct decoder_state *state = &decoder->state;
    if (state->goal >= GOAL_ASYNC) {
        if (has_erratum(decoder, ERRATUM_NEXT_IP_IN_FUP) && state->target == run->end)
            arrive(decoder);
        else
            sync_lose(decoder, TRACE_ERROR_MISMATCH);
        return;
    }

    bool is_deferred = state->tnt != NO_TNT;
    if (is_deferred && !packets_take_deferred_tip(decoder)) {
        if (state->phase == PHASE_DECODE && state->goal != GOAL_NONE)
            sync_lose(decoder, TRACE_ERROR_MISMATCH);
        return;
    }
    bool has_target = is_deferred || state->has_target;
    leave_by(decoder, NULL, EDGE_NEXT, has_target ? state->last_ip : run->ip);
    run->next = has_target ? state->ip : 0;
    packets_cross(decoder);

    if (state->goal == GOAL_DISABLE) {
        end_trace(decoder, run->ip, run->next);
        return;
    }
    if (!is_deferred)
        state->goal = GOAL_NONE;
    emit_branch(decoder, run);
}

static void walk_last_instruction(struct decoder *decoder, bool is_sample)
{
    struct decoder_state *state = &decoder->state;
    const struct block *block = decoder->block;
    enum insn_kind kind = block->kind;
    struct flow_run run = {
        block,      state->ip,    state->ip + block->last_size, .first = decoder->done,
        .count = 1, .taken = true};
    note_instruction(decoder, block_last_code(decoder->setup->blocks, block), block->last_size,
                     kind);
    count_instructions(decoder, 1);
    if (is_sample)
        take_sample(decoder);

    if (kind == INSN_CALL || kind == INSN_INDIRECT_CALL)
        push_return(decoder, block, run.end);
    struct return_address top =
        kind == INSN_RETURN ? pop_return(decoder) : (struct return_address){0};
    if (kind == INSN_CONDITIONAL || insn_is_indirect(kind))
        state->direct_branches = 0;

    if (kind == INSN_WRITE_CR3)
        pass_cr3_write(decoder, &run);
    else if (kind == INSN_CONDITIONAL)
        take_conditional(decoder, &run);
    else if (!insn_is_indirect(kind))
        take_direct(decoder, &run);
    else if (kind == INSN_RETURN && state->tnt != NO_TNT && decoder->setup->compresses_returns)
        take_compressed_return(decoder, &run, top);
    else
        take_indirect(decoder, &run);
}

void walk_block(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    uint64_t to_sample =
        period_begin_walk(&decoder->setup->period, &state->period, period_clock(decoder));

    if (state->goal >= GOAL_ASYNC && state->ip == state->target)
        arrive(decoder);
    else if (!decoder->block && !enter_block(decoder))
        lose_code(decoder);
    else if (walk_straight(decoder, &to_sample))
        walk_last_instruction(decoder, to_sample == 1);
}
