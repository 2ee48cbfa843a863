// SPDX-License-Identifier: GPL-2.0-only
/*
 * A core PMU in which every event counts the traced rounds. It samples only into a trace, and
 * gives its count as the address of the data.
 */
#include <linux/module.h>

#include "pmus.h"

enum {
    MOST_PRECISE = 2
};

static bool lacks_aux_output;
module_param(lacks_aux_output, bool, 0644);

struct counters {
    struct perf_event *events[COUNTERS];
};

static DEFINE_PER_CPU(struct counters, counters);

static int init_event(struct perf_event *event)
{
    if (event->attr.type != PERF_TYPE_HARDWARE && event->attr.type != PERF_TYPE_RAW)
        return -ENOENT;
    if (event->attr.precise_ip > MOST_PRECISE || has_branch_stack(event))
        return -EOPNOTSUPP;
    if (event->group_leader != event && event->group_leader->nr_siblings + 1 >= COUNTERS)
        return -EINVAL;
    return event->attr.aux_output && !event->attr.precise_ip ? -EINVAL : 0;
}

static void start(struct perf_event *event, int flags)
{
    event->hw.state = 0;
}

static void stop(struct perf_event *event, int flags)
{
    event->hw.state = PERF_HES_STOPPED;
}

/* Counters are given out from the top, so that a decoder cannot take their order for the events'.
 */
static int add(struct perf_event *event, int flags)
{
    void (*report_id)(struct perf_event *, u64) = (void *)report_id_address;
    struct perf_event **events = this_cpu_ptr(&counters)->events;
    int counter = COUNTERS - 1;

    while (counter >= 0 && events[counter])
        counter--;
    if (counter < 0)
        return -EAGAIN;
    events[counter] = event;
    event->hw.idx = counter;
    event->hw.state = flags & PERF_EF_START ? 0 : PERF_HES_STOPPED;
    if (event->attr.aux_output)
        report_id(event, counter);
    return 0;
}

static void del(struct perf_event *event, int flags)
{
    this_cpu_ptr(&counters)->events[event->hw.idx] = NULL;
}

static void read_count(struct perf_event *event)
{
}

static int can_output_to(struct perf_event *trace)
{
    return trace->pmu == &pt_pmu && !lacks_aux_output;
}

void core_pmu_take_round(const struct feed_round *round, struct perf_event *trace,
                         struct packets *packets)
{
    for (unsigned counter = 0; counter < COUNTERS; counter++) {
        struct perf_event *event = this_cpu_ptr(&counters)->events[counter];
        u64 count;

        if (!event || event->hw.state)
            continue;
        count = local64_inc_return(&event->count);
        if (event->attr.aux_output && event->aux_event == trace && event->hw.sample_period &&
            count % event->hw.sample_period == 0)
            packets_add_pebs(packets, counter, round->start, count);
    }
}

PMU_FORMAT_ATTR(event, "config:0-7");
PMU_FORMAT_ATTR(umask, "config:8-15");

static struct attribute *formats[] = {&format_attr_event.attr, &format_attr_umask.attr, NULL};
static const struct attribute_group format_group = {.name = "format", .attrs = formats};
static const struct attribute_group *groups[] = {&format_group, NULL};

struct pmu core_pmu = {
    .module = THIS_MODULE,
    .attr_groups = groups,
    .task_ctx_nr = perf_hw_context,
    .capabilities = PERF_PMU_CAP_AUX_OUTPUT | PERF_PMU_CAP_EXTENDED_HW_TYPE,
    .event_init = init_event,
    .add = add,
    .del = del,
    .start = start,
    .stop = stop,
    .read = read_count,
    .aux_output_match = can_output_to,
};
