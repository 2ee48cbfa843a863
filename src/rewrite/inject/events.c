#include "rewrite/inject/events.h"

static struct perf_event *add(struct injected_events *events, const struct perf_event *event)
{
    events->events[events->count] = *event;
    return &events->events[events->count++];
}

static bool comes_from_trace(const struct perf_event *event, const struct itrace *itrace)
{
    return event->attr.aux_output && itrace->pebs;
}

/* --itrace=G and L give stacks to the samples of ordinary events. */
static void add_late_stacks(struct perf_event_attr *attr, const struct recording *recording,
                            const struct itrace *itrace)
{
    bool is_dummy = attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_DUMMY;
    if (!recording->pt_event || attr->type == recording->pt.pmu_type || is_dummy)
        return;
    attr->sample_type |= (itrace->add_call_chains ? PERF_SAMPLE_CALLCHAIN : 0U) |
                         (itrace->add_branch_stacks ? PERF_SAMPLE_BRANCH_STACK : 0U);
}

static struct error *identify(struct injected_events *events, const struct perf_file *old)
{
    uint64_t unused = 0;
    for (struct perf_event *event = events->events; event < events->events + events->count;
         event++) {
        event->attr.sample_type |= PERF_SAMPLE_IDENTIFIER;
        if (event->id_count)
            continue;
        /* The ids of the synthesized events are far higher. */
        do
            unused++;
        while (perf_file_find_id(old, unused));
        event->ids = arena_copy(&events->arena, &unused, sizeof(unused));
        event->id_count = 1;
        TRY_ALLOC(event->ids);
    }
    return NULL;
}

struct error *injected_events_init(const struct decode_setup *setup,
                                   const struct inject_options *options,
                                   struct injected_events *events)
{
    const struct perf_file *old = setup->recording->file;
    *events = (struct injected_events){0};
    synthesized_events_init(setup, &options->itrace, &events->made);
    events->recorded = arena_alloc(&events->arena, old->event_count * sizeof(struct perf_event *));
    events->events = arena_alloc(&events->arena, (old->event_count + SAMPLE_SYNTHESIZED_KINDS) *
                                                     sizeof(*events->events));
    TRY_ALLOC(events->recorded && events->events);

    for (size_t i = 0; i < old->event_count; i++) {
        if (options->strips && !comes_from_trace(&old->events[i], &options->itrace))
            continue;
        events->recorded[i] = add(events, &old->events[i]);
        add_late_stacks(&events->recorded[i]->attr, setup->recording, &options->itrace);
    }
    for (size_t kind = 0; kind < SAMPLE_SYNTHESIZED_KINDS; kind++) {
        if (!events->made.events[kind].name)
            continue;
        events->synthesized[kind] = add(events, &events->made.events[kind]);
        /* A trace has no hardware index to give, and AutoFDO's reader does not know the field. */
        if (options->strips)
            events->synthesized[kind]->attr.branch_sample_type = 0;
    }
    /* A file needs an event, if only to give its other records a form. */
    if (events->count == 0)
        add(events, &old->events[0]);

    bool is_changed = false;
    for (size_t i = 0; i < events->count; i++) {
        is_changed |= i >= old->event_count ||
                      events->events[i].attr.sample_type != old->events[i].attr.sample_type;
    }
    return is_changed && events->count > 1 ? identify(events, old) : NULL;
}

void injected_events_deinit(struct injected_events *events)
{
    arena_deinit(&events->arena);
}

struct error *injected_file_create(const struct perf_file *old,
                                   const struct injected_events *events,
                                   const struct inject_options *options, struct derived_file *file)
{
    struct perf_description description = {
        .events = events->events,
        .event_count = events->count,
        .groups = old->features.groups,
        .group_count = options->strips ? 0 : old->features.group_count,
        .has_auxtrace = old->features.has_auxtrace && options->itrace.is_off,
    };
    struct derived_file_options file_options = {
        .path = options->path,
        .may_displace_input = true,
        .omits_kernel_copy = options->strips,
    };
    return derived_file_init(old, file_options, description, file);
}
