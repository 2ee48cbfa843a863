#include "api/events.h"

#include "replay/synthesized.h"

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

enum {
    POWER_KINDS = PTSCOPE_EVENT_FREQUENCY | PTSCOPE_EVENT_MWAIT | PTSCOPE_EVENT_PWRE |
                  PTSCOPE_EVENT_EXSTOP | PTSCOPE_EVENT_PWRX
};

struct packer {
    const struct decode_setup *setup;
    struct spaces *spaces;
    const struct ptscope_space *space; /* the last event's, which spares most of them a lock */
    char *end;
};

struct itrace itrace_for_events(uint32_t kinds)
{
    return (struct itrace){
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
}

/* 0 for a sample that makes no event. */
static uint32_t kind_of(const struct sample *sample)
{
    static const uint32_t kinds[SAMPLE_SIDEBAND + 1] = {
        [SAMPLE_BRANCH] = PTSCOPE_EVENT_FLOW,     [SAMPLE_INSTRUCTION] = PTSCOPE_EVENT_FLOW,
        [SAMPLE_ERROR] = PTSCOPE_EVENT_ERROR,     [SAMPLE_RECORDED] = PTSCOPE_EVENT_SAMPLE,
        [SAMPLE_PTWRITE] = PTSCOPE_EVENT_PTWRITE, [SAMPLE_CBR] = PTSCOPE_EVENT_FREQUENCY,
        [SAMPLE_MWAIT] = PTSCOPE_EVENT_MWAIT,     [SAMPLE_PWRE] = PTSCOPE_EVENT_PWRE,
        [SAMPLE_EXSTOP] = PTSCOPE_EVENT_EXSTOP,   [SAMPLE_PWRX] = PTSCOPE_EVENT_PWRX,
    };
    return kinds[sample->kind];
}

/* NULL if memory ran out. */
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
        event->value = (step->cbr & UINT8_MAX) * setup->khz_per_ratio;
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

/* Without a branch: that is a sample of its own. */
static struct ptscope_run run_of_instructions(const struct block_store *blocks,
                                              const struct sample *sample)
{
    struct ptscope_run run = {
        .first = sample->ip,
        .last = sample->ip,
        .flags = sample->flags & FLOW_IN_TRANSACTION,
    };
    const struct block *block = sample->block;
    if (!sample->count) {
        run.sizes = &sample->detail->step->code_size;
        run.count = 1;
        return run;
    }

    run.sizes = block_source(blocks, block)->sizes + sample->first;
    run.count = sample->count;
    if (likely(run.count == block->count)) {
        run.last += (unsigned)block->size - block->last_size;
    } else {
        for (unsigned i = 0; i + 1 < run.count; i++)
            run.last += run.sizes[i];
    }
    return run;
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
    struct ptscope_run *runs = (void *)packer->end;
    size_t count = 0;
    for (; sample < end && sample->origin == origin; sample++) {
        if (sample->kind == SAMPLE_INSTRUCTION) {
            runs[count++] = run_of_instructions(packer->setup->blocks, sample);
        } else if (sample->kind == SAMPLE_BRANCH) {
            if (!count || !ends_in(&runs[count - 1], sample))
                runs[count++] = (struct ptscope_run){.first = sample->ip, .last = sample->ip};
            runs[count - 1].target = sample->addr;
            runs[count - 1].flags = sample->flags | FLOW_BRANCH;
        } else {
            break;
        }
    }
    event->runs = runs;
    event->run_count = count;
    packer->end += count * sizeof(*runs);
    return sample;
}

struct error *events_pack(const struct decode_setup *setup, uint32_t kinds, struct spaces *spaces,
                          struct parcel *parcel)
{
    size_t count = parcel->list.samples.count;
    if (!count)
        return NULL;
    /* Room for the worst case, since an event points at its runs and cannot move. */
    size_t room = count * (sizeof(struct ptscope_event) + sizeof(struct ptscope_run));
    struct packer packer = {setup, spaces, .end = text_reserve(&parcel->output, room)};
    if (!packer.end)
        return error_no_memory();

    const struct sample *sample = parcel->list.samples.items;
    for (const struct sample *end = sample + count; sample < end;) {
        if (!(kind_of(sample) & kinds)) {
            sample++;
            continue;
        }
        struct ptscope_event *event = begin_event(&packer, sample);
        if (!event)
            return error_no_memory();
        if (event->kind == PTSCOPE_EVENT_FLOW)
            sample = add_runs(&packer, sample, end, event);
        else
            describe(setup, sample++, event);
    }
    parcel->output.size = (size_t)(packer.end - parcel->output.data);
    return NULL;
}
