/* Gives each step its time and its thread, and writes the batch. */
#include "decode/state.h"

static void *keep(struct decoder *decoder, const void *data, size_t size)
{
    void *copy = arena_copy(&decoder->batch->arena, data, size);
    decoder->batch->arena_size += size;
    if (!copy)
        decoder->failure = error_no_memory();
    return copy;
}

static void change_context(struct decoder *decoder)
{
    decoder->batch_context = NULL;
    decoder->needs_mark = true;
}

void emit_refresh_context(struct decoder *decoder)
{
    const struct machine *machine = decoder->setup->recording->machine;
    const struct decoder_state *state = &decoder->state;
    struct trace_context *context = &decoder->context;
    uint32_t epoch = state->schedule.epoch;

    struct thread_view thread = {.pid = -1, .tid = -1};
    if (state->schedule.tid != -1) {
        int32_t pid = decoder->setup->is_timed ? -1 : state->reader.buffer->sample_pid;
        thread = machine_thread(machine, pid, state->schedule.tid, epoch);
    }
    const struct space *kernel = machine_kernel_space(machine, epoch);
    if (thread.space != context->thread.space || kernel != context->kernel) {
        decoder->block = NULL;
        decoder->stale_returns = decoder->returns.count;
    }
    *context = (struct trace_context){thread, kernel, state->segment, epoch, context->flags};
    change_context(decoder);
}

static bool is_superseded(const struct mark *last, const struct mark *next)
{
    return !last->step && !last->awaited_epoch && last->position == next->position &&
           last->horizon == next->horizon;
}

static void add_mark(struct decoder *decoder, uint64_t ip, uint64_t time, struct step *step)
{
    struct batch *batch = decoder->batch;
    if (!decoder->batch_context)
        decoder->batch_context = keep(decoder, &decoder->context, sizeof(decoder->context));
    struct mark mark = {
        .position = (uint32_t)batch->flow.count,
        .instructions = decoder->batch_instructions,
        .ip = ip,
        .time = time,
        .horizon = decoder->state.horizon,
        .context = decoder->batch_context,
        .step = step,
    };

    if (batch->marks.count && is_superseded(vec_last(&batch->marks), &mark))
        *vec_last(&batch->marks) = mark;
    else if (!vec_push(&batch->marks, mark))
        decoder->failure = error_no_memory();
    decoder->flow_ip = ip;
    decoder->needs_mark = time != decoder->state.time;
}

static uint64_t estimated_time(const struct decoder *decoder)
{
    const struct decoder_state *state = &decoder->state;
    return clock_estimate(&state->clock, &decoder->setup->rates, state->step_time,
                          state->since_step_time);
}

static void take_step_time(struct decoder_state *state)
{
    state->step_time = state->clock.time;
    state->since_step_time = state->since_clock;
    state->cycles.at_step = state->cycles.total;
}

/* Moves the stream's time, and with it the sideband and the place among other streams. */
static void set_time(struct decoder *decoder, uint64_t time)
{
    const struct decode_setup *setup = decoder->setup;
    struct decoder_state *state = &decoder->state;
    if (!setup->is_timed)
        return;
    decoder->needs_mark |= time != state->time;
    state->time = time;
    if (unlikely(setup->window_count)) {
        windows_follow_time(decoder);
        /* Past the last window, the stream gives up its place among the others at once. */
        if (state->window == setup->window_count && state->has_started)
            return;
    }
    state->has_started |= time != 0;

    if (time > state->horizon) {
        state->horizon = time;
        if (time >= setup->record_horizons[state->schedule.epoch]) {
            schedule_advance(&state->schedule, setup, decoder->stream, time);
            emit_refresh_context(decoder);
        }
        if (setup->marks_every_time && !decoder->is_warming_up)
            add_mark(decoder, state->ip, time, NULL);
    }
}

/* For a step that is only an instruction. */
void emit_settle(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    if (state->goal <= GOAL_MORE_TNT)
        take_step_time(state);
    set_time(decoder, MAX(state->time, state->step_time));
}

/* No packet times the way back from the kernel, so perf estimates it. */
static void settle_step(struct decoder *decoder, uint32_t kinds, uint64_t from, uint64_t to,
                        uint32_t flags)
{
    struct decoder_state *state = &decoder->state;
    if (state->goal <= GOAL_MORE_TNT)
        take_step_time(state);
    if (kinds & STEP_PSB && state->clock.last_tsc)
        state->step_time = state->clock.last_tsc;

    bool enters_user = to && !is_kernel_address(to) && (!from || is_kernel_address(from));
    bool is_estimated =
        state->has_started &&
        (enters_user || schedule_is_unsure_switch(&state->schedule, decoder->setup, to, flags));
    set_time(decoder, is_estimated ? estimated_time(decoder) : MAX(state->time, state->step_time));
}

static void follow_switch(struct decoder *decoder, uint64_t to, uint32_t flags)
{
    struct decoder_state *state = &decoder->state;
    if (state->schedule.state == SWITCH_UNPAIRED || state->is_muted)
        return;
    int32_t tid = state->schedule.tid;
    uint64_t time =
        schedule_take_branch(&state->schedule, decoder->setup, decoder->stream, to, flags);
    if (time || tid != state->schedule.tid)
        emit_refresh_context(decoder);
    if (!time)
        return;
    size_t marks = decoder->batch->marks.count;
    uint32_t epoch = state->schedule.epoch;
    set_time(decoder, time);
    if (decoder->batch->marks.count > marks)
        vec_last(&decoder->batch->marks)->awaited_epoch = epoch;
}

static uint32_t standing_flags(const struct decoder *decoder)
{
    bool interrupts_off =
        decoder->setup->recording->pt.has_event_trace && !decoder->state.shown_interrupts_enabled;
    return (decoder->state.in_transaction ? FLOW_IN_TRANSACTION : 0U) |
           (interrupts_off ? FLOW_INTERRUPTS_OFF : 0U);
}

/* Makes the batch ready for flow that starts at `ip`. */
void emit_flow_mark(struct decoder *decoder, uint64_t ip)
{
    uint32_t flags = standing_flags(decoder);
    if (flags != decoder->context.flags) {
        decoder->context.flags = flags;
        change_context(decoder);
    }
    if (decoder->needs_mark || decoder->flow_ip != ip ||
        decoder->batch_instructions - vec_last(&decoder->batch->marks)->instructions >=
            SPAN_INSTRUCTIONS)
        add_mark(decoder, ip, decoder->state.time, NULL);
}

void emit_flow(struct decoder *decoder, const struct flow_run *run)
{
    if (decoder->setup->every_instruction && !decoder->state.is_muted)
        decoder->state.unsampled = decoder->state.period.instructions = 0;
    if (!writes_flow(decoder))
        return;
    struct batch *batch = decoder->batch;
    emit_flow_mark(decoder, run->ip);
    if (!vec_reserve(&batch->flow, ENTRY_MAX_WORDS)) {
        decoder->failure = error_no_memory();
        return;
    }

    struct entry_part part = {(uint8_t)run->first, (uint8_t)run->count,
                              (run->end - run->ip) & 0x7fff, run->taken};
    uint32_t *out = entry_put(batch->flow.items + batch->flow.count, run->block, ENTRY_PART);
    memcpy(out++, &part, sizeof(part));
    if (run->taken && insn_is_indirect(run->block->kind))
        out = entry_put_target(out, run->next);
    batch->flow.count = (size_t)(out - batch->flow.items);
    decoder->flow_ip = run->next;
}

static void start_step(struct decoder *decoder)
{
    decoder->step = (struct step){.from_guest = decoder->state.mode.guest};
    decoder->step_walked_in_transaction = false;
}

static bool has_ratio_news(const struct decoder_state *state)
{
    return state->noticed_ratio != clock_ratio(&state->clock) ||
           (state->reported_ratio != state->noticed_ratio && !state->is_muted);
}

/* Whether the flow can say all that there is to say of the branch. */
static bool is_plain(const struct decoder *decoder)
{
    const struct decode_setup *setup = decoder->setup;
    const struct decoder_state *state = &decoder->state;
    bool is_implied = setup->every_instruction && (state->unsampled == 1 || state->is_muted);
    return !setup->options.steps_only && !state->mode.guest && !decoder->step.from_guest &&
           decoder->step.kinds == (is_implied ? STEP_INSTRUCTION : 0U) && !has_ratio_news(state);
}

static bool is_settled(const struct decoder *decoder)
{
    const struct decoder_state *state = &decoder->state;
    return state->goal <= GOAL_MORE_TNT && !state->in_transaction && !state->pending.kinds &&
           state->schedule.state != SWITCH_NOT_TRACING &&
           !(state->is_muted && state->schedule.state > SWITCH_UNSURE) &&
           state->time >= state->step_time && state->horizon >= state->time &&
           !has_ratio_news(state) &&
           memcmp(&state->mode, &state->next_mode, sizeof(state->mode)) == 0;
}

/* A branch that is not taken is no step, so a new time waits for the next one that is. */
static void emit_fall_through(struct decoder *decoder, const struct flow_run *run)
{
    struct decoder_state *state = &decoder->state;
    if (run->block->kind == INSN_CONDITIONAL) {
        state->cycles.is_exact = false;
        if (state->goal == GOAL_NONE)
            take_step_time(state);
    }
    emit_flow(decoder, run);
}

/* The instruction that ends a block, taken or not. */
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
    settle_step(decoder, 0, run->ip, to, flags);
    emit_flow(decoder, run);
    if (run->taken)
        follow_switch(decoder, to, flags);
    decoder->step.kinds = 0;
    decoder->step_walked_in_transaction = false;
    decoder->is_settled = is_settled(decoder);
}

/* A whole block that the sprint has taken while a new time was waiting for its step. */
void emit_timed_block(struct decoder *decoder, const struct block *block, uint64_t ip, bool taken,
                      uint64_t next)
{
    struct decoder_state *state = &decoder->state;
    struct flow_run run = {block, ip, ip + block->size, next, 0, block->count, taken};
    bool with_flow = writes_flow(decoder);
    bool every_instruction = decoder->setup->every_instruction;

    if (with_flow && every_instruction && block->count > 1) {
        uint64_t branch = run.end - block->last_size;
        emit_flow(decoder, &(struct flow_run){block, ip, branch, branch, 0, run.count - 1, false});
        run = (struct flow_run){block, branch, run.end, next, run.count - 1, 1, taken};
    }
    if (taken || every_instruction) {
        emit_settle(decoder);
        decoder->is_settled = state->goal <= GOAL_MORE_TNT;
    } else if (state->goal == GOAL_NONE) {
        take_step_time(state);
    }
    if (with_flow)
        emit_flow(decoder, &run);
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
        step->flags |= decoder->step_walked_in_transaction ? FLOW_IN_TRANSACTION : 0U;
        step->code = state->last_code;
        step->code_size = state->last_size;
    }
    if (!(step->kinds & STEP_IFLAG))
        step->flags |= standing_flags(decoder) & FLOW_INTERRUPTS_OFF;
    step->interrupts_enabled = state->shown_interrupts_enabled;
}

static void describe_cycles(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    struct cycle_count *cycles = &state->cycles;
    struct step *step = &decoder->step;
    bool is_approximate = decoder->setup->options.approximate_cycles;

    step->has_exact_cycles = is_approximate || !state->clock.has_cyc;
    if (state->goal <= GOAL_MORE_TNT && cycles->is_exact) {
        cycles->at_exact = cycles->total;
        cycles->is_exact = false;
        step->has_exact_cycles = true;
    }
    step->cycles = is_approximate ? cycles->at_step : cycles->at_exact;
    step->instructions = state->instructions;
}

static void write_step(struct decoder *decoder, uint64_t time)
{
    const struct decode_options *options = &decoder->setup->options;
    struct step *step = &decoder->step;
    if (decoder->is_warming_up || (!(step->kinds & options->wanted) && !options->steps_only))
        return;

    step->psb_offset = decoder->state.shown_psb_offset;
    step->offset = reader_offset(&decoder->state.reader);
    if (step->kinds & STEP_PEBS) {
        step->item_count = (uint16_t)decoder->items.count;
        step->items = keep(decoder, decoder->items.items, step->item_count * sizeof(*step->items));
    }
    if (step->datum_count)
        step->data = keep(decoder, decoder->step_data, step->datum_count * sizeof(*step->data));
    add_mark(decoder, decoder->state.ip, time, keep(decoder, step, sizeof(*step)));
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
    step->cbr = state->clock.cbr;
    state->noticed_ratio = clock_ratio(&state->clock);
    describe_flow(decoder);
    settle_step(decoder, step->kinds, from, to, step->flags);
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
        write_step(decoder, state->time);
        if (step->kinds & STEP_BRANCH)
            follow_switch(decoder, to, step->flags);
    }
    start_step(decoder);
    decoder->is_settled = false;
}

/* Drops the step that has been described so far. */
void emit_error(struct decoder *decoder, enum trace_error error)
{
    struct decoder_state *state = &decoder->state;
    const struct dso *missing = decoder->step.missing;
    decoder->step =
        (struct step){.kinds = STEP_ERROR, .from = state->ip, .error = error, .missing = missing};
    if (state->schedule.state != SWITCH_UNPAIRED && is_kernel_address(state->ip) &&
        state->has_started) {
        schedule_unpair(&state->schedule);
        emit_refresh_context(decoder);
    }

    take_step_time(state);
    state->cycles.at_exact = state->cycles.total;
    packets_apply_mode(decoder);
    uint64_t time = decoder->setup->is_timed ? estimated_time(decoder) : 0;
    /* Most errors for a missing binary are never shown, so they leave the time alone. */
    if (!missing && state->has_started)
        state->time = time;
    if (state->has_started)
        write_step(decoder, time);
    decoder->needs_mark = true;
    start_step(decoder);
    decoder->is_settled = false;
}

void emit_end(struct decoder *decoder)
{
    struct batch *batch = decoder->batch;
    if (decoder->is_warming_up)
        return;
    /* Tells the other streams how far this one has come, even if it had nothing to report. */
    if (decoder->state.has_started)
        add_mark(decoder, decoder->state.ip, decoder->state.time, NULL);
    struct mark end = {
        .position = (uint32_t)batch->flow.count,
        .instructions = decoder->batch_instructions,
    };
    if (!vec_push(&batch->marks, end))
        decoder->failure = error_no_memory();
}
