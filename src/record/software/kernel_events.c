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
                 .comm = 1,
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

/* Every record ends with the thread that ran, the time and the CPU. False for one of no use. */
static bool parse(const struct perf_event_header *header, struct cursor *body,
                  const struct tsc *tsc, struct kernel_event *event)
{
    const size_t ending_size = 3 * sizeof(uint64_t);
    int32_t renamed = 0;
    *event = (struct kernel_event){.misc = header->misc, .type = (uint8_t)header->type};
    if (header->type == PERF_RECORD_SAMPLE) {
        event->address = cursor_u64(body);
    } else if (header->type == PERF_RECORD_COMM &&
               cursor_left(body) > ending_size + sizeof(uint64_t)) {
        renamed = (int32_t)(cursor_u64(body) >> 32);
        size_t size = cursor_left(body) - ending_size;
        memcpy(event->name, cursor_bytes(body, size), MIN(size, sizeof(event->name) - 1));
    } else if (header->type != PERF_RECORD_SWITCH) {
        return false;
    }
    int32_t running = (int32_t)(cursor_u64(body) >> 32);
    event->tid = renamed ? renamed : running;
    event->time = tsc_from_monotonic(tsc, cursor_u64(body));
    event->cpu = (int32_t)cursor_u32(body);
    return renamed != running; /* the tracer reports a thread that names itself */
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
        struct kernel_event event;
        if (header.type == PERF_RECORD_LOST) {
            cursor_u64(&body); /* the event's id */
            events->lost += cursor_u64(&body);
        } else if (parse(&header, &body, tsc, &event) && !vec_push(taken, event)) {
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
