#include "record/software/kernel_events.h"

#include <time.h>

#include "base/cursor.h"
#include "base/order.h"

enum {
    /* For each CPU. It fits in the memory that any user may lock. */
    RING_SIZE = 512 * 1024
};

struct error *kernel_events_open(const int_list *threads, bool with_switches,
                                 struct kernel_events *events)
{
    struct event faults = {
        .attr = {.type = PERF_TYPE_SOFTWARE,
                 .size = PERF_ATTR_SIZE_VER7,
                 .config = PERF_COUNT_SW_PAGE_FAULTS,
                 .sample_period = 1,
                 .sample_type =
                     PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU,
                 .read_format = PERF_FORMAT_ID,
                 .inherit = 1,
                 .exclude_kernel = 1,
                 .exclude_hv = 1,
                 .sample_id_all = 1,
                 .context_switch = with_switches,
                 .use_clockid = 1,
                 .clockid = CLOCK_MONOTONIC,
                 .watermark = 1,
                 .wakeup_watermark = RING_SIZE / 4},
        .name = "page-faults",
    };
    if (!vec_push(&events->list.events, faults))
        return error_no_memory();
    int_list cpus = {0};
    struct counter_layout layout = {.cpus = &cpus, .threads = threads, .data_size = RING_SIZE};
    struct error *error = sysfs_online_cpus(&cpus);
    if (!error)
        error = counters_open(&events->list, &layout, &events->counters);
    vec_deinit(&cpus);
    return error;
}

/* A sample and a switch end alike, with the thread, the time and the CPU. */
static struct kernel_event parse(const struct perf_event_header *header, struct cursor *body,
                                 const struct tsc *tsc)
{
    struct kernel_event event = {.misc = header->misc,
                                 .is_switch = header->type == PERF_RECORD_SWITCH};
    event.address = event.is_switch ? 0 : cursor_u64(body);
    cursor_u32(body); /* the process */
    event.tid = (int32_t)cursor_u32(body);
    event.time = tsc_from_monotonic(tsc, cursor_u64(body));
    event.cpu = (int32_t)cursor_u32(body);
    return event;
}

static struct error *parse_all(struct kernel_events *events, const struct tsc *tsc,
                               kernel_event_list *taken)
{
    struct cursor records = cursor_over(events->records.data, events->records.size);
    struct perf_event_header header;
    for (const uint8_t *bytes; (bytes = cursor_bytes(&records, sizeof(header)));) {
        memcpy(&header, bytes, sizeof(header));
        size_t size = MIN(header.size - sizeof(header), cursor_left(&records));
        struct cursor body = cursor_over(cursor_bytes(&records, size), size);
        if (header.type == PERF_RECORD_LOST) {
            cursor_u64(&body); /* the event's id */
            events->lost += cursor_u64(&body);
        } else if (header.type == PERF_RECORD_SAMPLE || header.type == PERF_RECORD_SWITCH) {
            if (!vec_push(taken, parse(&header, &body, tsc)))
                return error_no_memory();
        }
    }
    return NULL;
}

static int compare_times(const void *first, const void *second)
{
    const struct kernel_event *a = first, *b = second;
    return COMPARE(a->time, b->time);
}

struct error *kernel_events_take(struct kernel_events *events, struct tsc *tsc,
                                 kernel_event_list *taken)
{
    size_t count = taken->count;
    vec_for_each (ring, &events->counters.rings) {
        TRY(ring_take_records(ring, &events->records));
        if (events->records.size && taken->count == count)
            tsc_update(tsc);
        TRY(parse_all(events, tsc, taken));
    }
    if (taken->count > count)
        qsort(taken->items + count, taken->count - count, sizeof(*taken->items), compare_times);
    return NULL;
}

void kernel_events_deinit(struct kernel_events *events)
{
    counters_deinit(&events->counters);
    event_list_deinit(&events->list);
    text_deinit(&events->records);
    *events = (struct kernel_events){0};
}

bool event_queue_add(struct event_queue *queue, const struct kernel_event *event)
{
    kernel_event_list *events = &queue->events;
    if (queue->first > events->count / 2) {
        events->count -= queue->first;
        memmove(events->items, events->items + queue->first, events->count * sizeof(*event));
        queue->first = 0;
    }
    if (!vec_reserve(events, 1))
        return false;
    /* The CPUs' rings are read one after another, so an event may be a little late. */
    size_t at = events->count++;
    for (; at > queue->first && events->items[at - 1].time > event->time; at--)
        events->items[at] = events->items[at - 1];
    events->items[at] = *event;
    return true;
}
