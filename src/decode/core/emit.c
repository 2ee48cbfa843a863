/*
 * Turns what the decoder has just followed into output. A plain branch only adds its block to the
 * flow. Anything more has been described in `decoder->step`, which is written here.
 */
#include "decode/core/state.h"

static void start_step(struct decoder *decoder)
{
    decoder->step = (struct step){.from_guest = decoder->state.mode.guest};
    decoder->step_ran_in_transaction = false;
}

/* Whether a change of the core's frequency is yet to be reported. */
static bool has_unreported_ratio(const struct decoder_state *state)
{
    return state->noticed_ratio != clock_ratio(&state->timing.clock) ||
           (state->reported_ratio != state->noticed_ratio && !state->is_muted);
}

/* Whether the flow can say all that there is to say of the branch. */
static bool is_plain(const struct decoder *decoder)
{
    const struct decode_setup *setup = decoder->setup;
    const struct decoder_state *state = &decoder->state;
    bool is_implied = setup->every_instruction && (state->unsampled == 1 || state->is_muted);
    return !setup->options.steps_only && !state->mode.guest && !decoder->step.from_guest &&
           decoder->step.kinds == (is_implied ? STEP_INSTRUCTION : 0U) &&
           !has_unreported_ratio(state);
}

/* Whether more branches would change nothing but the address and the time. */
static bool is_steady(const struct decoder *decoder)
{
    const struct decoder_state *state = &decoder->state;
    return packet_use_of(state) != PACKET_UNUSED && !state->in_transaction &&
           !state->pending.kinds && state->schedule.state != SWITCH_NOT_TRACING &&
           !(skips_switches(decoder) && (state->schedule.state == SWITCH_RECORD_DUE ||
                                         state->schedule.state == SWITCH_BRANCH_DUE)) &&
           state->merge_time >= state->timing.shown && !has_unreported_ratio(state) &&
           memcmp(&state->mode, &state->next_mode, sizeof(state->mode)) == 0;
}

/* A branch that is not taken is no step, so a new time waits for the next one that is. */
static void emit_fall_through(struct decoder *decoder, const struct flow_run *run)
{
    struct decoder_state *state = &decoder->state;
    if (run->block->kind == INSN_CONDITIONAL) {
        state->timing.cycles.is_exact = false;
        if (clock_applies(false, packet_use_of(state)))
            timing_apply(&state->timing);
        decoder->lacks_only_time = !decoder->setup->every_instruction && !state->is_muted &&
                                   is_plain(decoder) && is_steady(decoder);
    }
    output_flow(decoder, run);
}

/* Emits the instruction that ends a block, whether it is taken or not. */
void emit_branch(struct decoder *decoder, const struct flow_run *run)
{
    struct decoder_state *state = &decoder->state;
    if (!run->taken && !decoder->step.kinds) {
        emit_fall_through(decoder, run);
        return;
    }

    uint64_t to = run->taken ? run->next : 0;
    if (!is_plain(decoder) || (unlikely(state->is_muted) && windows_may_open(decoder))) {
        emit_step(decoder, run->taken ? STEP_BRANCH : 0, run->ip, to);
        return;
    }

    uint32_t flags = flow_flags_of(run->block->kind);
    dating_step(decoder, 0, run->ip, to, flags);
    output_flow(decoder, run);
    if (run->taken)
        dating_follow_switch(decoder, to, flags);
    decoder->step.kinds = 0;
    decoder->step_ran_in_transaction = false;
    decoder->is_settled = is_steady(decoder) && state->timing.shown >= state->timing.applied;
}

static uint32_t async_flags(const struct step *step)
{
    if (step->flags & FLOW_ABORT)
        return FLOW_BRANCH;
    if (!step->to)
        return FLOW_BRANCH | FLOW_TRACE_END;
    return FLOW_BRANCH | FLOW_CALL |
           (step->from_guest && !step->to_guest ? FLOW_VM_EXIT : FLOW_INTERRUPT);
}

static void describe_flow(struct decoder *decoder)
{
    const struct decoder_state *state = &decoder->state;
    struct step *step = &decoder->step;
    if (step->flags & (FLOW_ASYNC | FLOW_ABORT)) {
        step->flags |= async_flags(step);
    } else {
        step->flags |=
            step->from ? flow_flags_of(state->last_kind) : FLOW_BRANCH | FLOW_TRACE_BEGIN;
        step->flags |= decoder->step_ran_in_transaction ? FLOW_IN_TRANSACTION : 0U;
        step->code = state->last_code;
        step->code_size = state->last_size;
    }
    if (!(step->kinds & STEP_IFLAG))
        step->flags |= output_standing_flags(decoder) & FLOW_INTERRUPTS_OFF;
    step->interrupts_enabled = state->shown_interrupts_enabled;
}

static void describe_cycles(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    struct cycle_count *cycles = &state->timing.cycles;
    struct step *step = &decoder->step;
    bool is_approximate = decoder->setup->options.approximate_cycles;

    step->has_exact_cycles = is_approximate || !state->timing.clock.has_cyc;
    if (clock_applies(true, packet_use_of(state)) && cycles->is_exact) {
        cycles->at_exact = cycles->total;
        cycles->is_exact = false;
        step->has_exact_cycles = true;
    }
    step->cycles = is_approximate ? cycles->applied : cycles->at_exact;
    step->instructions = state->instructions;
}

/* Completes the step that has been described so far. */
void emit_step(struct decoder *decoder, uint32_t kinds, uint64_t from, uint64_t to)
{
    struct decoder_state *state = &decoder->state;
    struct step *step = &decoder->step;
    step->kinds |= kinds;
    step->from = from;
    step->to = to;
    step->to_guest = state->mode.guest;
    step->cbr = state->timing.clock.cbr;
    state->noticed_ratio = clock_ratio(&state->timing.clock);
    describe_flow(decoder);
    dating_step(decoder, step->kinds, from, to, step->flags);
    stamps_follow_step(decoder);
    if (decoder->setup->options.count_cycles)
        describe_cycles(decoder);

    if (state->has_started && !state->is_muted) {
        if (state->reported_ratio != state->noticed_ratio)
            step->kinds |= STEP_CBR;
        state->reported_ratio = state->noticed_ratio;
        if (step->kinds & STEP_INSTRUCTION) {
            step->period = state->unsampled;
            state->unsampled = 0;
        }
        output_step(decoder, state->timing.shown);
    }
    if (state->has_started && step->kinds & STEP_BRANCH)
        dating_follow_switch(decoder, to, step->flags);
    start_step(decoder);
    decoder->is_settled = false;
}

/* After an error in the kernel, perf never again pairs a switch with its branch. */
static void interrupt_pairing(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    if (decoder->setup->pairs_every_switch)
        schedule_lose_flow(&state->schedule);
    else if (is_kernel_address(state->ip))
        schedule_unpair(&state->schedule);
    else
        return;
    output_refresh_context(decoder);
}

/* Emits an error in place of the step that has been described so far. */
void emit_error(struct decoder *decoder, enum trace_error error)
{
    struct decoder_state *state = &decoder->state;
    const struct dso *missing = decoder->step.missing;
    decoder->step =
        (struct step){.kinds = STEP_ERROR, .from = state->ip, .error = error, .missing = missing};
    if (state->schedule.state != SWITCH_UNPAIRED && state->has_started)
        interrupt_pairing(decoder);

    decoder->batch->has_dropped = true;
    stamps_lose_flow(decoder);
    timing_apply(&state->timing);
    state->timing.cycles.at_exact = state->timing.cycles.total;
    packets_apply_mode(decoder);
    uint64_t time =
        decoder->setup->is_timed ? timing_estimate(&state->timing, &decoder->setup->rates) : 0;
    /* Most errors for a missing binary are never shown, so they leave the time alone. */
    if (!missing && state->has_started)
        state->timing.shown = time;
    if (state->has_started)
        output_step(decoder, time);
    decoder->needs_mark = true;
    start_step(decoder);
    decoder->is_settled = false;
}
