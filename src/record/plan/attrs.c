#include "record/plan/attrs.h"

#include <inttypes.h>

#include "event/event.h"
#include "record/kernel/features.h"

struct planner {
    const struct record_options *options;
    unsigned features;
    struct record_request *request;
    size_t tracker; /* the event that carries maps and tasks */
    bool tracker_has_switches;
    bool has_text_poke;
};

/* A sideband event is only there for its records, and the user's options leave it alone. */
static struct error *add_dummy(struct event_list *list, bool is_sideband)
{
    struct event event = {
        .attr = {.type = PERF_TYPE_SOFTWARE,
                 .size = PERF_ATTR_SIZE_VER7,
                 .config = PERF_COUNT_SW_DUMMY,
                 .sample_period = 1,
                 .exclude_kernel = is_sideband,
                 .exclude_hv = is_sideband,
                 .exclude_guest = is_sideband},
        .name = is_sideband ? "dummy:u" : "dummy:HG",
        .text = "dummy",
        .leader = list->events.count,
        .is_sideband = is_sideband,
    };
    return vec_push(&list->events, event) ? NULL : error_no_memory();
}

/* With a buffer for each CPU, only context switches tell whose trace is whose. */
static struct error *plan_switches(struct planner *planner)
{
    struct record_request *request = planner->request;
    if (!request->target.cpus.count || planner->options->switch_events == CHOICE_NO)
        return NULL;
    if (!(planner->features & FEATURE_SWITCHES)) {
        return error_create("this kernel cannot record context switches, which a trace for each "
                            "CPU needs (Linux 4.3 can); use --per-thread");
    }

    bool watches_cpus = request->target.kind == TARGET_CPUS;
    bool may_watch_cpus = planner->features & FEATURE_SEES_CPUS;
    request->trace_info.switches =
        watches_cpus || may_watch_cpus ? PT_SWITCH_CPU_WIDE : PT_SWITCH_PER_TASK;
    planner->tracker_has_switches = watches_cpus || !may_watch_cpus;
    if (planner->tracker_has_switches)
        return NULL;

    TRY(add_dummy(&request->list, true));
    struct event *switches = vec_last(&request->list.events);
    switches->on_all_cpus = true;
    switches->attr.context_switch = 1;
    switches->attr.sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;
    return NULL;
}

static struct error *add_trace_sideband(struct planner *planner, struct event *pt)
{
    struct record_request *request = planner->request;
    bool per_cpu = request->target.cpus.count;
    pt->attr.sample_period = 1;
    pt->attr.sample_type |= per_cpu ? PERF_SAMPLE_CPU : 0;
    if (!request->snapshot.enabled && !aux_largest_sample(&request->list))
        pt->attr.aux_watermark =
            (uint32_t)MIN(request->aux_pages * RECORD_PAGE_SIZE / 4, INT32_MAX);

    struct perf_event_attr traced = pt->attr; /* `pt` moves as the list grows */
    if (traced.config & PT_CONFIG_TSC)
        TRY(plan_switches(planner));

    /* The PT event is off during a snapshot or after a loss, but maps must never be missed. */
    planner->tracker = request->list.events.count;
    TRY(add_dummy(&request->list, true));
    struct event *dummy = vec_last(&request->list.events);
    dummy->attr.sample_type = per_cpu ? PERF_SAMPLE_TIME | PERF_SAMPLE_CPU : 0;
    /* perf cannot decode a trace whose switch records have no CPU. */
    if (request->source == RECORD_SOURCE_SOFTWARE && planner->options->switch_events != CHOICE_NO) {
        planner->tracker_has_switches = true;
        dummy->attr.sample_type |= PERF_SAMPLE_CPU;
    }
    /* A task may map its code on a CPU that is not traced. */
    dummy->on_all_cpus = planner->options->cpus && !traced.exclude_user;

    unsigned needed = FEATURE_TEXT_POKE | FEATURE_SEES_CPUS;
    planner->has_text_poke = (traced.config & PT_CONFIG_TSC) && !traced.exclude_kernel && per_cpu &&
                             (planner->features & needed) == needed;
    if (planner->has_text_poke) {
        TRY(add_dummy(&request->list, true));
        dummy = vec_last(&request->list.events);
        dummy->on_all_cpus = true;
        dummy->attr.text_poke = dummy->attr.ksymbol = 1;
        dummy->attr.sample_type = PERF_SAMPLE_TIME;
    }
    return NULL;
}

/* The first event can carry the sideband, unless that must come from when or where it does not. */
static struct error *add_plain_sideband(struct planner *planner)
{
    struct record_request *request = planner->request;
    const struct event *first = &request->list.events.items[0];
    bool is_partial = request->control.start_disabled || request->control.channel ||
                      request->target.kind == TARGET_CPUS || first->attr.write_backward ||
                      first->own.inherit == CHOICE_NO || (first->pmu && first->pmu->cpus.count);
    if (!is_partial || event_is_dummy(first))
        return NULL;
    planner->tracker = request->list.events.count;
    return add_dummy(&request->list, false);
}

static void set_tracking(const struct planner *planner, struct event *event)
{
    struct perf_event_attr *attr = &event->attr;
    event->is_tracking = true;
    attr->mmap = attr->comm = attr->task = 1;
    attr->mmap_data = !!(attr->sample_type & PERF_SAMPLE_ADDR);
    /* A kernel that is too old for sample identifiers lacks these two as well. */
    attr->mmap2 = attr->comm_exec = !!(planner->features & FEATURE_IDENTIFIER);
    attr->bpf_event = !!(planner->features & FEATURE_KSYMBOL);
    attr->ksymbol = attr->bpf_event && !planner->has_text_poke;
    attr->context_switch = planner->tracker_has_switches;
}

/* A group's members wait for its leader. Sideband starts no later than what it explains. */
static void set_start(const struct planner *planner, struct event *event, size_t index)
{
    const struct record_request *request = planner->request;
    bool explains = event->is_tracking && event_is_dummy(event);
    bool at_once = event->on_all_cpus || (explains && request->target.kind == TARGET_CPUS) ||
                   (explains && request->trace_info.switches == PT_SWITCH_PER_TASK);
    event->attr.disabled = event->leader == index && !at_once;
    event->attr.enable_on_exec = event->attr.disabled && request->target.kind == TARGET_COMMAND &&
                                 (explains || !request->control.start_disabled);
}

/* As in perf, an event that does not say otherwise covers as much as this user may see. */
static struct error *limit_to_user_space(const struct planner *planner)
{
    struct event_list *list = &planner->request->list;
    bool noted = false;
    vec_for_each (event, &list->events) {
        if (event->own.has_privilege || event->attr.exclude_kernel)
            continue;
        event->attr.exclude_kernel = event->attr.exclude_hv = 1;
        if (event_is_dummy(event))
            continue; /* it counts nothing, so nothing is missed */
        bool takes_letters = !event->tracepoint && strpbrk(event->name, "/:");
        event->name = event_list_format(list, "%s%su", event->name, takes_letters ? "" : ":");
        if (!event->name)
            return error_no_memory();
        if (!noted) {
            notes_add(planner->request->notes, "recording user space only; to see the kernel too, "
                                               "run as root or set " PARANOID_PATH " to 1");
        }
        noted = true;
    }
    return NULL;
}

static void limit_frequency(const struct planner *planner, struct event *event)
{
    uint64_t highest = (uint64_t)sysfs_number(SAMPLE_RATE_PATH, INT64_MAX);
    if (event->attr.sample_freq <= highest)
        return;
    notes_add(planner->request->notes,
              "%s: sampling at %" PRIu64 " Hz, the most that " SAMPLE_RATE_PATH " allows",
              event->name, highest);
    event->attr.sample_freq = highest;
}

static struct sampling common_sampling(const struct planner *planner)
{
    const struct record_request *request = planner->request;
    struct sampling sampling = planner->options->sampling;
    bool per_cpu = request->target.cpus.count;
    /* The kernel cannot map the buffer of an event that is inherited and tied to no CPU. */
    sampling.inherit = per_cpu && request->target.inherit;
    if (request->target.kind == TARGET_CPUS)
        sampling.fields |= PERF_SAMPLE_CPU;
    if (sampling.call_graph.method == CALL_GRAPH_DWARF)
        sampling.fields |= PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC;
    /* One buffer is in order by itself, but the threads of the software source share maps. */
    if (request->source == RECORD_SOURCE_SOFTWARE || (!sampling.time && per_cpu))
        sampling.time = CHOICE_YES;
    return sampling;
}

struct error *record_plan_attrs(const struct record_options *options, unsigned features,
                                struct record_request *request)
{
    struct event_list *list = &request->list;
    struct planner planner = {
        .options = options,
        .features = features,
        .request = request,
        .tracker_has_switches = options->switch_events == CHOICE_YES,
    };
    if (planner.tracker_has_switches && !(features & FEATURE_SWITCHES))
        return error_create("--switch-events needs Linux 4.3 or later");
    struct event *pt = event_list_pt(list);
    bool has_trace = pt;
    TRY(pt ? add_trace_sideband(&planner, pt) : add_plain_sideband(&planner));

    struct sampling sampling = common_sampling(&planner);
    for (size_t i = 0; i < list->events.count; i++) {
        struct event *event = &list->events.items[i];
        event_configure(list, i, &sampling);
        if (i == planner.tracker)
            set_tracking(&planner, event);
        set_start(&planner, event, i);
        if (event->attr.freq)
            limit_frequency(&planner, event);
        if (!(features & FEATURE_LOST_COUNT))
            event->attr.read_format &= ~(uint64_t)PERF_FORMAT_LOST;
        if (event->attr.inherit && !request->target.cpus.count)
            return error_create("%s: with --per-thread nothing can be inherited", event->name);
    }
    event_list_share_samples(list);
    event_list_identify(list, has_trace || (sampling.fields & PERF_SAMPLE_IDENTIFIER),
                        features & FEATURE_IDENTIFIER);
    return features & FEATURE_SEES_KERNEL ? NULL : limit_to_user_space(&planner);
}
