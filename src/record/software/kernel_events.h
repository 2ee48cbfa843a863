/*
 * The page faults and context switches of the traced threads, and the names that they give each
 * other, from the kernel's software events. Those work in virtual machines, and for any user where
 * perf_event_paranoid is 2 or less.
 */
#ifndef PTSCOPE_RECORD_SOFTWARE_KERNEL_EVENTS_H
#define PTSCOPE_RECORD_SOFTWARE_KERNEL_EVENTS_H

#include "record/kernel/counters.h"
#include "record/software/procfs.h"
#include "record/software/tsc.h"

struct kernel_event {
    uint64_t time; /* in ticks */
    union {
        uint64_t address; /* of the code that took a page fault, which is in the tracer's cache */
        char name[TASK_NAME_SIZE];
    };
    int32_t tid;
    int32_t cpu;
    uint16_t misc;    /* of a switch's record */
    uint8_t type;     /* PERF_RECORD_SAMPLE for a fault, PERF_RECORD_SWITCH or PERF_RECORD_COMM */
    bool is_left_out; /* it fell inside a pause, or outside the trace */
};

typedef VEC(struct kernel_event) kernel_event_list;

/* All zeros has no events. */
struct kernel_events {
    struct event_list list;
    struct counters counters;
    struct text records;
    uint64_t lost;
};

/* For the threads and their descendants. Deinitialise them even if this fails. */
MUST_USE struct error *kernel_events_open(const int_list *threads, bool with_switches,
                                          struct kernel_events *events);

/* Appends those that are new, in the order of their times. */
MUST_USE struct error *kernel_events_take(struct kernel_events *events, struct tsc *tsc,
                                          kernel_event_list *taken);

void kernel_events_deinit(struct kernel_events *events);

/* One thread's events of one kind, in the order of their times. All zeros is empty. */
struct event_queue {
    kernel_event_list events;
    size_t first;
};

static inline size_t event_queue_count(const struct event_queue *queue)
{
    return queue->events.count - queue->first;
}

static inline struct kernel_event *event_queue_at(const struct event_queue *queue, size_t index)
{
    return &queue->events.items[queue->first + index];
}

/* Drops the oldest. */
static inline void event_queue_drop(struct event_queue *queue, size_t count)
{
    queue->first += count;
}

MUST_USE bool event_queue_add(struct event_queue *queue, const struct kernel_event *event);

static inline void event_queue_deinit(struct event_queue *queue)
{
    vec_deinit(&queue->events);
    queue->first = 0;
}

#endif
