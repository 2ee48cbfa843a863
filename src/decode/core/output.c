/* Writes the batch: its flow, its marks and what they point to. */
#include "decode/core/state.h"
#include "perfdata/software.h"

/* Returns a copy that lasts as long as the batch. */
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

/* Looks up the thread and its code again, after the schedule or the segment has changed. */
void output_refresh_context(struct decoder *decoder)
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
    decoder->needs_branch = decoder->setup->options.only_calls;
}

/* Whether the last mark says nothing that the next will not. */
static bool is_superseded(const struct decoder *decoder)
{
    const struct decode_setup *setup = decoder->setup;
    const struct mark *last = vec_last(&decoder->batch->marks);
    return last->position == decoder->batch->flow.count && !last->step && !last->awaited_epoch &&
           (last->merge_time == decoder->state.merge_time ||
            (setup->options.only_calls && !setup->marks_every_time));
}

/* Opens a span, with a step or without. */
void output_mark(struct decoder *decoder, uint64_t ip, uint64_t time, struct step *step)
{
    struct batch *batch = decoder->batch;
    if (!decoder->batch_context)
        decoder->batch_context = keep(decoder, &decoder->context, sizeof(decoder->context));
    if (!vec_reserve(&batch->marks, 1)) {
        decoder->failure = error_no_memory();
        return;
    }
    batch->marks.count += !batch->marks.count || !is_superseded(decoder);

    /* It is filled in place, since copying a struct just after writing its fields would stall. */
    struct mark *mark = vec_last(&batch->marks);
    mark->position = (uint32_t)batch->flow.count;
    mark->instructions = decoder->batch_instructions;
    mark->ip = ip;
    mark->time = time;
    mark->merge_time = decoder->state.merge_time;
    mark->context = decoder->batch_context;
    mark->step = step;
    mark->awaited_epoch = 0;
    mark->ratio = (uint8_t)decoder->state.noticed_ratio;
    mark->continues = false;
    decoder->flow_ip = ip;
    decoder->needs_mark = time != decoder->state.timing.shown;
}

/* Returns the flow flags that hold for every instruction until some packet changes them. */
uint32_t output_standing_flags(const struct decoder *decoder)
{
    bool interrupts_off =
        decoder->setup->recording->pt.has_event_trace && !decoder->state.shown_interrupts_enabled;
    return (decoder->state.in_transaction ? FLOW_IN_TRANSACTION : 0U) |
           (interrupts_off ? FLOW_INTERRUPTS_OFF : 0U);
}

/* Makes the batch ready for flow that starts at `ip`. */
void output_flow_mark(struct decoder *decoder, uint64_t ip)
{
    uint32_t flags = output_standing_flags(decoder);
    if (flags != decoder->context.flags) {
        decoder->context.flags = flags;
        change_context(decoder);
    }
    if (decoder->needs_mark || decoder->flow_ip != ip ||
        decoder->batch_instructions - vec_last(&decoder->batch->marks)->instructions >=
            SPAN_INSTRUCTIONS)
        output_mark(decoder, ip, decoder->state.timing.shown, NULL);
}

/* Instructions are counted before they are written, so a new mark must leave out `count`. */
void output_count_ahead(struct decoder *decoder, uint32_t count)
{
    struct batch *batch = decoder->batch;
    if (batch->marks.count && vec_last(&batch->marks)->position == batch->flow.count)
        vec_last(&batch->marks)->instructions = decoder->batch_instructions - count;
}

void output_flow(struct decoder *decoder, const struct flow_run *run)
{
    if (decoder->setup->every_instruction && !decoder->state.is_muted)
        decoder->state.unsampled = decoder->state.period.instructions = 0;
    if (!writes_flow(decoder))
        return;
    struct batch *batch = decoder->batch;
    output_flow_mark(decoder, run->ip);
    output_count_ahead(decoder, run->count);
    if (!vec_reserve(&batch->flow, ENTRY_MAX_WORDS)) {
        decoder->failure = error_no_memory();
        return;
    }

    uint32_t *out = batch->flow.items + batch->flow.count;
    if (!decoder->setup->options.only_addresses)
        out = entry_put_run(out, run);
    else if (run->taken)
        out = flow_put_ends(out, run->end - run->block->last_size, run->next);
    batch->flow.count = (size_t)(out - batch->flow.items);
    decoder->flow_ip = run->next;
    decoder->needs_branch &= !run->taken;
}

void output_step(struct decoder *decoder, uint64_t time)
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
    decoder->batch->lacks_code |= step->missing || (step->from && !step->code_size);
    struct step *kept = keep(decoder, step, sizeof(*step));
    if (!decoder->first_sample && step->kinds & STEP_INSTRUCTION)
        decoder->first_sample = kept;
    output_mark(decoder, decoder->state.ip, time, kept);
}

/* Returns why the software source stopped tracing a thread, if an MNT packet says that it did. */
static uint64_t obstacle_in(const struct decoder *decoder, uint64_t payload)
{
    bool says_so = software_mark_type(payload) == SOFTWARE_MARK_UNTRACED &&
                   recording_is_from_software(decoder->setup->recording->file);
    return says_so ? software_mark_value(payload) : OBSTACLE_NONE;
}

/* Writes the step of an MNT packet. It leaves the state alone, and so changes no other output. */
void output_maintenance(struct decoder *decoder, uint64_t payload)
{
    const struct decoder_state *state = &decoder->state;
    uint64_t offset = reader_offset(&state->reader);
    /* After an error, the reader may go back over a few packets. */
    bool is_new = offset > decoder->maintenance_offset;
    if (!is_new || state->is_muted || decoder->is_warming_up ||
        !(state->has_started || state->timing.clock.time))
        return;

    struct step step = {
        .kinds = STEP_MAINTENANCE, .from = state->ip, .offset = offset, .maintenance = payload};
    uint64_t obstacle = obstacle_in(decoder, payload);
    if (obstacle)
        hole_log_add_obstacle(decoder->setup->recording->holes, obstacle);
    if (obstacle && decoder->setup->options.reports_all_gaps) {
        step.kinds = STEP_ERROR;
        step.error = TRACE_ERROR_UNTRACED;
    }
    if (!(decoder->setup->options.wanted & step.kinds))
        return;
    decoder->maintenance_offset = offset;
    decoder->batch->lacks_code = true;
    output_mark(decoder, state->ip, decoder->setup->is_timed ? state->timing.clock.time : 0,
                keep(decoder, &step, sizeof(step)));
}

/* Closes the batch. */
void output_end(struct decoder *decoder)
{
    struct batch *batch = decoder->batch;
    if (decoder->is_warming_up)
        return;
    stamps_end(decoder);
    /* This mark tells the other streams how far this one has come. */
    if (decoder->state.has_started)
        output_mark(decoder, decoder->state.ip, decoder->state.timing.shown, NULL);
    struct mark end = {
        .position = (uint32_t)batch->flow.count,
        .instructions = decoder->batch_instructions,
    };
    /* Readers point into the flow even if it is empty. */
    if (!vec_reserve(&batch->flow, 1) || !vec_push(&batch->marks, end))
        decoder->failure = error_no_memory();
}
