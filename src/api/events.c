#include "api/recording.h"

#include "perfdata/software.h"
#include "samples/synthesized.h"

#define SAME_FLAG(name) _Static_assert((int)PTSCOPE_RUN_##name == FLOW_##name, "it is public")
SAME_FLAG(BRANCH);
SAME_FLAG(CALL);
SAME_FLAG(RETURN);
SAME_FLAG(CONDITIONAL);
SAME_FLAG(SYSTEM);
SAME_FLAG(ASYNC);
SAME_FLAG(INTERRUPT);
SAME_FLAG(ABORT);
SAME_FLAG(TRACE_BEGIN);
SAME_FLAG(TRACE_END);
SAME_FLAG(IN_TRANSACTION);

#define SAME_CODE(gap, error)                                                                      \
    _Static_assert((int)PTSCOPE_GAP_##gap == TRACE_ERROR_##error, "it is public")
SAME_CODE(BAD_PACKET, BAD_PACKET);
SAME_CODE(NO_CODE, NO_INSTRUCTION);
SAME_CODE(MISMATCH, MISMATCH);
SAME_CODE(OVERFLOW, OVERFLOW);
SAME_CODE(LOST, LOST);
SAME_CODE(ENDLESS_LOOP, ENDLESS_LOOP);

enum {
    POWER_KINDS = PTSCOPE_EVENT_FREQUENCY | PTSCOPE_EVENT_MWAIT | PTSCOPE_EVENT_PWRE |
                  PTSCOPE_EVENT_EXSTOP | PTSCOPE_EVENT_PWRX
};

struct packer {
    const struct decode_setup *setup;
    struct spaces *spaces;
    /* This is the last event's space. Most events share it, and so need no lock to look it up. */
    const struct ptscope_space *space;
    char *end;
};

struct sample_options samples_for_events(uint32_t kinds)
{
    struct itrace itrace = {
        .is_set = true,
        .instructions = kinds & PTSCOPE_EVENT_FLOW,
        .period = 1,
        .period_unit = UNIT_INSTRUCTIONS,
        .branches = kinds & PTSCOPE_EVENT_FLOW,
        .errors = kinds & PTSCOPE_EVENT_ERROR,
        .pebs = kinds & PTSCOPE_EVENT_SAMPLE,
        .ptwrites = kinds & PTSCOPE_EVENT_PTWRITE,
        .power = kinds & POWER_KINDS,
    };
    return (struct sample_options){.itrace = itrace,
                                   .wants_whole_flow = true,
                                   .wants_pauses = kinds & PTSCOPE_EVENT_TRACER_PAUSE};
}

/* Returns the kind of a sample's event, or 0 if it makes none. */
static uint32_t kind_of(const struct sample *sample)
{
    static const uint32_t kinds[SAMPLE_PAUSE + 1] = {
        [SAMPLE_FLOW] = PTSCOPE_EVENT_FLOW,        [SAMPLE_BRANCH] = PTSCOPE_EVENT_FLOW,
        [SAMPLE_INSTRUCTION] = PTSCOPE_EVENT_FLOW, [SAMPLE_ERROR] = PTSCOPE_EVENT_ERROR,
        [SAMPLE_RECORDED] = PTSCOPE_EVENT_SAMPLE,  [SAMPLE_PTWRITE] = PTSCOPE_EVENT_PTWRITE,
        [SAMPLE_CBR] = PTSCOPE_EVENT_FREQUENCY,    [SAMPLE_MWAIT] = PTSCOPE_EVENT_MWAIT,
        [SAMPLE_PWRE] = PTSCOPE_EVENT_PWRE,        [SAMPLE_EXSTOP] = PTSCOPE_EVENT_EXSTOP,
        [SAMPLE_PWRX] = PTSCOPE_EVENT_PWRX,        [SAMPLE_PAUSE] = PTSCOPE_EVENT_TRACER_PAUSE,
    };
    return kinds[sample->kind];
}

/* Returns NULL if memory ran out. */
static struct ptscope_event *begin_event(struct packer *packer, const struct sample *sample)
{
    const struct origin *origin = sample->origin;
    struct ptscope_space pair = {origin->thread.space, origin->kernel};
    if (!packer->space || !is_same_space(packer->space, pair))
        packer->space = spaces_intern(packer->spaces, pair);

    struct ptscope_event *event = (void *)packer->end;
    packer->end += sizeof(*event);
    *event = (struct ptscope_event){
        .size = sizeof(*event),
        .kind = kind_of(sample),
        .cpu = origin->cpu,
        .pid = origin->thread.pid,
        .tid = origin->thread.tid,
        .comm = origin->thread.comm,
        .time = origin->time,
        .space = packer->space,
    };
    return packer->space ? event : NULL;
}

static void describe(const struct decode_setup *setup, const struct sample *sample,
                     struct ptscope_event *event)
{
    const struct step *step = sample->detail->step;
    event->address = sample->ip;
    switch (sample->kind) {
    case SAMPLE_ERROR:
        event->value = step->error;
        event->name = trace_error_message(step->error);
        break;
    case SAMPLE_RECORDED:
        event->value = sample->detail->fields.period;
        event->name = sample->detail->fields.event->name;
        break;
    case SAMPLE_PTWRITE:
        event->value = step->ptwrite;
        break;
    case SAMPLE_CBR:
        /* The software source's CBR is only the rate of its TSC. */
        event->value = setup->is_from_software ? 0 : (step->cbr & UINT8_MAX) * setup->khz_per_ratio;
        break;
    case SAMPLE_PAUSE:
        event->value = ticks_to_time(&setup->conversion, software_mark_value(step->maintenance)) -
                       setup->conversion.zero;
        break;
    case SAMPLE_MWAIT:
        event->value = step->mwait;
        break;
    case SAMPLE_PWRE:
        event->value = step->pwre;
        break;
    case SAMPLE_PWRX:
        event->value = step->pwrx;
        break;
    default:
        break;
    }
}

static uint64_t last_address(const struct flow_run *run, const uint8_t *sizes)
{
    return run->end - (likely(run->count == run->block->count) ? run->block->last_size
                                                               : sizes[run->count - 1]);
}

/* Converts a span's flow to runs, and returns their end. This is the hot loop. */
static struct ptscope_run *add_flow(struct flow_cursor flow, uint32_t standing_flags,
                                    struct ptscope_run *out)
{
    for (struct flow_run run; flow_next(&flow, &run); out++) {
        const uint8_t *sizes = block_source(flow.blocks, run.block)->sizes + run.first;
        uint64_t if_taken = -(uint64_t)run.taken;
        out->first = run.ip;
        out->last = last_address(&run, sizes);
        out->target = run.next & if_taken;
        out->sizes = sizes;
        out->count = run.count;
        out->flags = (flow_flags_of(run.block->kind) & (uint32_t)if_taken) | standing_flags;
    }
    return out;
}

/* A step's branch is a sample of its own, which comes next. */
static struct ptscope_run run_of_step(const struct sample *instruction)
{
    return (struct ptscope_run){
        .first = instruction->ip,
        .last = instruction->ip,
        .sizes = &instruction->detail->step->code_size,
        .count = 1,
        .flags = instruction->flags & FLOW_IN_TRANSACTION,
    };
}

static bool ends_in(const struct ptscope_run *run, const struct sample *branch)
{
    return run->last == branch->ip && !(run->flags & FLOW_BRANCH) && !(branch->flags & FLOW_ASYNC);
}

/* Takes the flow that shares the first sample's origin. Returns the sample after it. */
static const struct sample *add_runs(struct packer *packer, const struct sample *sample,
                                     const struct sample *end, struct ptscope_event *event)
{
    const struct origin *origin = sample->origin;
    struct ptscope_run *runs = (void *)packer->end, *out = runs;
    for (; sample < end && sample->origin == origin; sample++) {
        if (sample->kind == SAMPLE_FLOW) {
            out = add_flow(*sample->flow, sample->flags, out);
        } else if (sample->kind == SAMPLE_INSTRUCTION) {
            *out++ = run_of_step(sample);
        } else if (sample->kind == SAMPLE_BRANCH) {
            if (out == runs || !ends_in(&out[-1], sample))
                *out++ = (struct ptscope_run){.first = sample->ip, .last = sample->ip};
            out[-1].target = sample->addr;
            out[-1].flags = sample->flags | FLOW_BRANCH;
        } else {
            break;
        }
    }
    event->runs = runs;
    event->run_count = (size_t)(out - runs);
    packer->end = (char *)out;
    return sample;
}

/*
 * Returns the most bytes that the samples can need. The output must not be reallocated, since each
 * event points at its runs.
 */
static size_t room_for(const struct sample_list *list)
{
    size_t runs = 0;
    vec_for_each (sample, &list->samples)
        runs += sample->kind == SAMPLE_FLOW ? (size_t)(sample->flow->end - sample->flow->next) : 1;
    return list->samples.count * sizeof(struct ptscope_event) + runs * sizeof(struct ptscope_run);
}

struct error *events_pack(const struct decode_setup *setup, uint32_t kinds, struct spaces *spaces,
                          struct sample_buffer *buffer)
{
    size_t count = buffer->list.samples.count;
    if (!count)
        return NULL;
    struct packer packer = {setup, spaces,
                            .end = text_reserve(&buffer->output, room_for(&buffer->list))};
    TRY_ALLOC(packer.end);

    const struct sample *sample = buffer->list.samples.items;
    for (const struct sample *end = sample + count; sample < end;) {
        if (!(kind_of(sample) & kinds)) {
            sample++;
            continue;
        }
        struct ptscope_event *event = begin_event(&packer, sample);
        TRY_ALLOC(event);
        if (event->kind == PTSCOPE_EVENT_FLOW)
            sample = add_runs(&packer, sample, end, event);
        else
            describe(setup, sample++, event);
    }
    buffer->output.size = (size_t)(packer.end - buffer->output.data);
    return NULL;
}
