/* Moves what the kernel has put in the rings into the output, and turns events on and off. */
#ifndef PTSCOPE_RECORD_KERNEL_COLLECTOR_H
#define PTSCOPE_RECORD_KERNEL_COLLECTOR_H

#include "record/kernel/call_timer.h"
#include "record/kernel/counters.h"
#include "record/output.h"

struct collector {
    const struct record_request *request;
    struct record_result *result;
    struct counters counters;
    id_list *ids; /* for each event */
    struct output *output;
    const struct event *pt; /* NULL without a trace */
    bool pt_is_wanted;      /* the user has it on, whatever the kernel did to it */
    bool is_full_trace;
    struct text records;
    int_list online;     /* the CPUs, as they were last seen */
    uint64_t checked_ns; /* when that was */
};

/* Opens the events, then the output. Deinitialise the collector even if this fails. */
MUST_USE struct error *collector_init(struct record_request *request, const int_list *threads,
                                      struct record_result *result, struct collector *collector);

void collector_deinit(struct collector *collector);

/* NULL is every event of the user's. Those that follow maps and tasks stay on. */
void collector_enable(struct collector *collector, const struct event *event, bool enable);

/* Rings that overwrite are read only at the end of a file. */
MUST_USE struct error *collector_drain(struct collector *collector, bool ends_file);

/* `call` is the long one that the snapshot is for, or NULL. */
MUST_USE struct error *collector_snapshot(struct collector *collector,
                                          const struct timed_call *call);

/* Turns every event off, and saves the rest. */
MUST_USE struct error *collector_finish(struct collector *collector, bool takes_snapshot);

#endif
