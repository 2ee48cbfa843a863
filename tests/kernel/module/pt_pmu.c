// SPDX-License-Identifier: GPL-2.0-only
/*
 * The intel_pt PMU. It keeps to what a recorder sees of the real one: the head moves only at a
 * watermark or when the event stops, a full ring cuts the trace at any byte and stops the event, a
 * ring that overwrites gives only its head's offset, and an event's trace starts with a PSB.
 */
#include <linux/module.h>
#include <linux/slab.h>

#include "pmus.h"

static bool hides_ratios, has_gaps;
module_param(hides_ratios, bool, 0644);
module_param(has_gaps, bool, 0644);

struct ring {
    void **pages;
    unsigned long size;
    bool overwrites;
};

struct tracer {
    struct perf_output_handle handle;
    struct ring *ring;     /* NULL while nothing is traced */
    unsigned long written; /* since the handle was taken */
    unsigned long since_psb;
    u32 ratio;
    bool has_met_stop; /* a TraceStop range, which holds until the event is next started */
};

static DEFINE_PER_CPU(struct tracer, tracers) = {.ratio = NONTURBO_RATIO};

static void take_ring(struct tracer *tracer, struct perf_event *event)
{
    tracer->ring = perf_aux_output_begin(&tracer->handle, event);
    tracer->written = 0;
    event->hw.state = tracer->ring ? 0 : PERF_HES_STOPPED;
}

static unsigned long head_of(const struct tracer *tracer)
{
    return (tracer->handle.head + tracer->written) % tracer->ring->size;
}

static void give_ring_back(struct tracer *tracer)
{
    struct ring *ring = tracer->ring;

    tracer->handle.event->hw.state = PERF_HES_STOPPED;
    if (ring->overwrites)
        tracer->handle.head = head_of(tracer);
    if (has_gaps && tracer->written)
        perf_aux_output_flag(&tracer->handle, PERF_AUX_FLAG_PARTIAL);
    tracer->ring = NULL;
    perf_aux_output_end(&tracer->handle, ring->overwrites ? ring->size : tracer->written);
}

/* Returns whether all of the packets fitted. */
static bool write_packets(struct tracer *tracer, const struct packets *packets)
{
    struct perf_output_handle *handle = &tracer->handle;
    struct perf_event *event = handle->event;
    struct ring *ring = tracer->ring;
    unsigned long room = ring->overwrites ? ULONG_MAX : handle->size - tracer->written;

    for (unsigned i = 0; i < packets->size && i < room; i++, tracer->written++) {
        unsigned long head = head_of(tracer);

        ((u8 *)ring->pages[head / PAGE_SIZE])[head % PAGE_SIZE] = packets->bytes[i];
    }
    tracer->since_psb += packets->size;
    if (packets->size >= room) {
        perf_aux_output_flag(handle, PERF_AUX_FLAG_TRUNCATED);
        give_ring_back(tracer);
    } else if (!ring->overwrites && handle->head + tracer->written >= handle->wakeup) {
        give_ring_back(tracer);
        take_ring(tracer, event);
    }
    return packets->size <= room;
}

static void start(struct perf_event *event, int flags)
{
    struct tracer *tracer = this_cpu_ptr(&tracers);
    struct packets packets = {.config = event->attr.config, .tsc = rdtsc()};

    take_ring(tracer, event);
    tracer->has_met_stop = false;
    if (!tracer->ring || (event->attach_state & PERF_ATTACH_ITRACE))
        return;
    event->attach_state |= PERF_ATTACH_ITRACE;
    tracer->since_psb = 0;
    packets_add_psb(&packets, tracer->ratio);
    write_packets(tracer, &packets);
}

static void stop(struct perf_event *event, int flags)
{
    struct tracer *tracer = this_cpu_ptr(&tracers);

    if (tracer->ring && tracer->handle.event == event)
        give_ring_back(tracer);
}

static int add(struct perf_event *event, int flags)
{
    if (this_cpu_ptr(&tracers)->ring)
        return -EBUSY;
    event->hw.state = PERF_HES_STOPPED;
    if (!(flags & PERF_EF_START))
        return 0;
    start(event, 0);
    return event->hw.state ? -EINVAL : 0;
}

static void do_nothing(struct perf_event *event)
{
}

/* The kernel has turned each filter's file and offset into the addresses of the current task. */
static bool passes_filters(struct tracer *tracer, u64 ip)
{
    struct perf_event *event = tracer->handle.event;
    const struct perf_addr_filter_range *range = event->addr_filter_ranges;
    const struct perf_addr_filter *filter;
    bool is_limited = false, is_inside = false;

    list_for_each_entry(filter, &perf_event_addr_filters(event)->list, entry)
    {
        bool holds = range->start && ip - range->start < range->size;

        if (filter->action == PERF_ADDR_FILTER_ACTION_STOP) {
            tracer->has_met_stop |= holds;
        } else {
            is_limited = true;
            is_inside |= holds;
        }
        range++;
    }
    return !tracer->has_met_stop && (is_inside || !is_limited);
}

bool pt_pmu_take_round(const struct feed_round *round)
{
    struct tracer *tracer = this_cpu_ptr(&tracers);
    struct perf_event *event = tracer->handle.event;
    struct packets packets = {.tsc = rdtsc()};

    if (!tracer->ring || event->attr.exclude_user || !passes_filters(tracer, round->start))
        return false;
    packets.config = event->attr.config;
    if (tracer->since_psb >= 2048UL << (packets.config >> PT_PSB_PERIOD_SHIFT & 0xf)) {
        tracer->since_psb = 0;
        packets_add_psb(&packets, round->ratio);
    } else if (round->ratio != tracer->ratio) {
        packets_add_ratio(&packets, round->ratio);
    }
    tracer->ratio = round->ratio;
    packets_add_flow(&packets, round);
    core_pmu_take_round(round, event, &packets);
    packets_add_disable(&packets);
    return write_packets(tracer, &packets);
}

static long copy_to_sample(struct perf_event *event, struct perf_output_handle *sample,
                           unsigned long size)
{
    long (*copy_aux)(struct perf_output_handle *, struct perf_output_handle *, unsigned long,
                     unsigned long) = (void *)copy_aux_address;
    struct tracer *tracer = this_cpu_ptr(&tracers);
    unsigned long end;

    if (!tracer->ring || !tracer->ring->overwrites)
        return 0;
    end = head_of(tracer);
    return copy_aux(&tracer->handle, sample, (end - size) % tracer->ring->size, end);
}

static int check_filters(struct list_head *filters)
{
    const struct perf_addr_filter *filter;
    unsigned count = 0;

    list_for_each_entry(filter, filters, entry)
    {
        if (!filter->size || filter->action == PERF_ADDR_FILTER_ACTION_START ||
            ++count > pt_pmu.nr_addr_filters)
            return -EOPNOTSUPP;
    }
    return 0;
}

static int init_event(struct perf_event *event)
{
    const u64 known_bits = 0x0f03ee01; /* those of the formats below */

    if (event->attr.type != pt_pmu.type)
        return -ENOENT;
    return event->attr.config & ~known_bits ? -EINVAL : 0;
}

static void *create_ring(struct perf_event *event, void **pages, int count, bool overwrites)
{
    struct ring *ring = kmalloc(sizeof(*ring), GFP_KERNEL);

    if (ring)
        *ring = (struct ring){pages, count * PAGE_SIZE, overwrites};
    return ring;
}

static void destroy_ring(void *ring)
{
    kfree(ring);
}

PMU_FORMAT_ATTR(pt, "config:0");
PMU_FORMAT_ATTR(mtc, "config:9");
PMU_FORMAT_ATTR(tsc, "config:10");
PMU_FORMAT_ATTR(noretcomp, "config:11");
PMU_FORMAT_ATTR(branch, "config:13");
PMU_FORMAT_ATTR(mtc_period, "config:14-17");
PMU_FORMAT_ATTR(psb_period, "config:24-27");

static struct attribute *formats[] = {
    &format_attr_pt.attr,         &format_attr_mtc.attr,
    &format_attr_tsc.attr,        &format_attr_noretcomp.attr,
    &format_attr_branch.attr,     &format_attr_mtc_period.attr,
    &format_attr_psb_period.attr, NULL,
};

/* The macro serves for any attribute that is a fixed string. */
PMU_FORMAT_ATTR(mtc_periods, "249");
PMU_FORMAT_ATTR(psb_cyc, "1");
PMU_FORMAT_ATTR(psb_periods, "3f");
PMU_FORMAT_ATTR(ip_filtering, "1");
PMU_FORMAT_ATTR(num_address_ranges, "2");
PMU_FORMAT_ATTR(topa_multiple_entries, "1");
static struct device_attribute has_mtc = __ATTR(mtc, 0444, psb_cyc_show, NULL);

static struct attribute *capabilities[] = {
    &has_mtc.attr,
    &format_attr_mtc_periods.attr,
    &format_attr_psb_cyc.attr,
    &format_attr_psb_periods.attr,
    &format_attr_ip_filtering.attr,
    &format_attr_num_address_ranges.attr,
    &format_attr_topa_multiple_entries.attr,
    NULL,
};

static ssize_t tsc_art_ratio_show(struct device *device, struct device_attribute *attribute,
                                  char *page)
{
    return sysfs_emit(page, "%d:%d\n", hides_ratios ? 0 : TSC_TICKS_PER_CRYSTAL_TICK,
                      !hides_ratios);
}

static ssize_t max_nonturbo_ratio_show(struct device *device, struct device_attribute *attribute,
                                       char *page)
{
    return sysfs_emit(page, "%d\n", hides_ratios ? 0 : NONTURBO_RATIO);
}

static DEVICE_ATTR_RO(tsc_art_ratio);
static DEVICE_ATTR_RO(max_nonturbo_ratio);

static struct attribute *ratios[] = {&dev_attr_tsc_art_ratio.attr,
                                     &dev_attr_max_nonturbo_ratio.attr, NULL};

static const struct attribute_group format_group = {.name = "format", .attrs = formats};
static const struct attribute_group capability_group = {.name = "caps", .attrs = capabilities};
static const struct attribute_group ratio_group = {.attrs = ratios};
static const struct attribute_group *groups[] = {&format_group, &capability_group, &ratio_group,
                                                 NULL};

struct pmu pt_pmu = {
    .module = THIS_MODULE,
    .attr_groups = groups,
    .task_ctx_nr = perf_sw_context,
    .capabilities = PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE,
    .nr_addr_filters = 2,
    .event_init = init_event,
    .add = add,
    .del = stop,
    .start = start,
    .stop = stop,
    .read = do_nothing,
    .snapshot_aux = copy_to_sample,
    .setup_aux = create_ring,
    .free_aux = destroy_ring,
    .addr_filters_validate = check_filters,
    .addr_filters_sync = do_nothing,
};
