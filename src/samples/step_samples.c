/* The samples of one step, in perf's order. */
#include "perfdata/software.h"
#include "samples/sample.h"
#include "samples/sampling.h"

/* A CBR report waits until this few samples are left to skip, so that it comes first. */
enum {
    CBR_SKIP_MARGIN = 4
};

static struct stream_history *history_of(const struct sampling *sampling)
{
    return &sampling->sampler->streams[sampling->stream];
}

static bool skips(struct sampling *sampling)
{
    if (sampling->sampler->skipped >= sampling->itrace->skip)
        return false;
    sampling->sampler->skipped++;
    return true;
}

/* Like perf, hides what a guest ran where the addresses would be taken for the host's. */
static bool is_shown(const struct sampling *sampling, const struct step *step, uint64_t ip)
{
    return sampling->is_selected &&
           !(sampling->origin->kernel && (ip ? step->from_guest : step->to_guest));
}

static void take_ipc(struct sampling *sampling, enum sample_kind kind, struct sample_detail *detail)
{
    const struct step *step = detail->step;
    struct ipc_baseline *baseline = &history_of(sampling)->ipc[kind];
    if (!step->has_exact_cycles || step->cycles == baseline->cycles)
        return;
    detail->cycles = step->cycles - baseline->cycles;
    detail->instructions = step->instructions - baseline->instructions;
    *baseline = (struct ipc_baseline){step->instructions, step->cycles};
}

/* Adds a sample. Returns its detail, which may still be added to, or NULL if memory ran out. */
static ALWAYS_INLINE struct sample_detail *add(struct sampling *sampling, const struct step *step,
                                               struct sample sample)
{
    struct sample_detail *detail = sampling_detail(sampling, step);
    if (!detail || !is_shown(sampling, step, sample.ip))
        return detail;
    if (sample.kind != SAMPLE_BRANCH) {
        sample.depth = sampling_depth(sampling);
        sampling_add_stacks(sampling, sample.ip, detail);
    }
    sample.detail = detail;
    sampling_push(sampling, sample);
    return detail;
}

static struct sample sample_of(const struct step *step, enum sample_kind kind)
{
    return (struct sample){(uint8_t)kind, .flags = (uint16_t)step->flags, .ip = step->from,
                           .addr = step->to};
}

static void add_event(struct sampling *sampling, const struct step *step, enum sample_kind kind)
{
    struct sample sample = sample_of(step, kind);
    /* These kinds may lack an address for other reasons than that the trace begins. */
    if (kind == SAMPLE_PSB || (!sample.ip && kind != SAMPLE_IFLAG && kind != SAMPLE_TRANSACTION))
        sample.flags = 0;
    if (kind == SAMPLE_IFLAG && !(step->kinds & STEP_BRANCH))
        sample.addr = 0;
    add(sampling, step, sample);
}

static void add_events(struct sampling *sampling, const struct step *step, uint32_t step_kind,
                       enum sample_kind kind)
{
    if (step->kinds & step_kind && !skips(sampling))
        add_event(sampling, step, kind);
}

static void add_cbr(struct sampling *sampling, const struct step *step)
{
    bool is_due = step->kinds & STEP_CBR;
    if (sampling->itrace->skip) {
        struct stream_history *history = history_of(sampling);
        is_due |= history->owes_cbr;
        history->owes_cbr =
            is_due && sampling->sampler->skipped + CBR_SKIP_MARGIN < sampling->itrace->skip;
        is_due &= !history->owes_cbr;
    }
    if (is_due)
        add_event(sampling, step, SAMPLE_CBR);
}

static void add_instruction(struct sampling *sampling, const struct step *step)
{
    struct stream_history *history = history_of(sampling);
    if (skips(sampling)) {
        history->skipped_period += step->period;
        return;
    }
    struct sample_detail *detail = add(sampling, step, sample_of(step, SAMPLE_INSTRUCTION));
    if (!detail)
        return;
    if (!sampling->itrace->quick)
        detail->fields.period = step->period + history->skipped_period;
    if (history->skipped_period)
        history->skipped_period = 0;
    take_ipc(sampling, SAMPLE_INSTRUCTION, detail);
}

static void add_cycles(struct sampling *sampling, const struct step *step)
{
    if (!step->has_exact_cycles ||
        step->cycles == history_of(sampling)->ipc[SAMPLE_CYCLES].cycles || skips(sampling))
        return;
    struct sample_detail *detail = add(sampling, step, sample_of(step, SAMPLE_CYCLES));
    if (detail) {
        take_ipc(sampling, SAMPLE_CYCLES, detail);
        detail->fields.period = detail->cycles;
    }
}

static void add_branch(struct sampling *sampling, const struct step *step, uint64_t from,
                       uint64_t to, uint32_t depth)
{
    if (skips(sampling))
        return;
    struct sample sample = {SAMPLE_BRANCH, .flags = (uint16_t)step->flags, .depth = depth,
                            .ip = from, .addr = to};
    struct sample_detail *detail = add(sampling, step, sample);
    if (detail)
        take_ipc(sampling, SAMPLE_BRANCH, detail);
}

static void add_branches(struct sampling *sampling, const struct step *step)
{
    struct taken_branch branch = branch_of_step(step);
    uint32_t depth = sampling_follow_branch(sampling, &branch);
    if (!sampling_wants_branch(sampling, step->flags))
        return;

    /* A sample is of one machine, so a branch between host and guest makes two. */
    if (step->from_guest != step->to_guest && step->from && step->to) {
        add_branch(sampling, step, step->from, 0, depth);
        add_branch(sampling, step, 0, step->to, depth);
    } else {
        add_branch(sampling, step, step->from, step->to, depth);
    }
}

static void add_pebs_sample(struct sampling sampling, const struct step *step,
                            const struct pebs_record *record, const struct perf_event *event)
{
    struct sample_detail *detail = sampling_detail(&sampling, step);
    if (!detail)
        return;
    struct perf_sample *fields = &detail->fields;
    struct origin origin = *sampling.origin;
    fields->ip = step->from;
    fields->time = origin.time;
    pebs_fill_sample(sampling.sampler->setup, record, event, sampling.list, fields);
    detail->misc = is_kernel_address(fields->ip) ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;

    origin.time = fields->time;
    if (!sampling_move_to(&sampling, origin) || !is_shown(&sampling, step, fields->ip))
        return;
    const struct itrace *itrace = sampling.itrace;
    if (event->attr.sample_type & PERF_SAMPLE_CALLCHAIN && itrace->call_chains)
        sampling_add_call_chain(&sampling, fields->ip, itrace->call_chain_size, false, fields);
    if (event->attr.sample_type & PERF_SAMPLE_BRANCH_STACK && itrace->branch_stacks &&
        !fields->branches.data)
        sampling_add_branches(&sampling, fields->ip, false, fields);
    sampling_push(&sampling,
                  (struct sample){SAMPLE_RECORDED, .depth = sampling_depth(&sampling),
                                  .ip = fields->ip, .addr = fields->addr, .detail = detail});
}

static void add_pebs(struct sampling *sampling, const struct step *step)
{
    const struct recording *recording = sampling->sampler->setup->recording;
    struct pebs_record record;
    pebs_record_init(step, &record);

    const struct perf_event *events[PEBS_MAX_COUNTERS];
    size_t count = pebs_events(recording, &record, recording->streams[sampling->stream].ring,
                               sampling->context->epoch, events);
    for (size_t i = 0; i < count; i++) {
        if (!skips(sampling))
            add_pebs_sample(*sampling, step, &record, events[i]);
    }
}

static void add_power(struct sampling *sampling, const struct step *step)
{
    add_events(sampling, step, STEP_PSB, SAMPLE_PSB);
    add_cbr(sampling, step);
    add_events(sampling, step, STEP_MWAIT, SAMPLE_MWAIT);
    add_events(sampling, step, STEP_PWRE, SAMPLE_PWRE);
    add_events(sampling, step, STEP_EXSTOP, SAMPLE_EXSTOP);
    add_events(sampling, step, STEP_PWRX, SAMPLE_PWRX);
}

static void add_pause(struct sampling *sampling, const struct step *step)
{
    const struct sampler *sampler = sampling->sampler;
    if (sampler->options->wants_pauses && sampler->setup->is_from_software &&
        software_mark_type(step->maintenance) == SOFTWARE_MARK_PAUSE)
        add_event(sampling, step, SAMPLE_PAUSE);
}

/* Errors and the log are shown whatever is selected. */
static void add_message(struct sampling *sampling, const struct step *step, enum sample_kind kind)
{
    struct sample sample = sample_of(step, kind);
    sample.detail = sampling_detail(sampling, step);
    if (sample.detail)
        sampling_push(sampling, sample);
}

void sample_step(struct sampling *sampling, const struct step *step)
{
    const struct itrace *itrace = sampling->itrace;
    if (itrace->log)
        add_message(sampling, step, SAMPLE_LOG);
    if (step->kinds & STEP_ERROR) {
        if (itrace->errors && !(itrace->hide_overflows && step->error == TRACE_ERROR_OVERFLOW))
            add_message(sampling, step, SAMPLE_ERROR);
        return;
    }

    if (itrace->pebs && step->kinds & STEP_PEBS)
        add_pebs(sampling, step);
    if (itrace->events)
        add_events(sampling, step, STEP_EVENT, SAMPLE_EVENT);
    if (itrace->events && sampling->sampler->setup->recording->pt.has_event_trace)
        add_events(sampling, step, STEP_IFLAG, SAMPLE_IFLAG);
    if (itrace->power)
        add_power(sampling, step);
    if (step->kinds & STEP_MAINTENANCE)
        add_pause(sampling, step);
    if (itrace->instructions && step->kinds & STEP_INSTRUCTION)
        add_instruction(sampling, step);
    if (itrace->cycles && step->kinds & STEP_INSTRUCTION)
        add_cycles(sampling, step);
    if (itrace->transactions)
        add_events(sampling, step, STEP_TRANSACTION, SAMPLE_TRANSACTION);
    if (itrace->ptwrites)
        add_events(sampling, step, STEP_PTWRITE, SAMPLE_PTWRITE);
    if (step->kinds & STEP_BRANCH)
        add_branches(sampling, step);
}
