/*
 * The rules for events that work with the PT event's buffer: aux-output writes PEBS records into
 * the trace, aux-sample-size copies trace into samples, and aux-action pauses and resumes it.
 *
 * The kernel wants each such event in a group that the PT event leads, and says only EINVAL. Here
 * a broken rule is named, with an event string that keeps it.
 */
#ifndef PTSCOPE_EVENT_AUX_H
#define PTSCOPE_EVENT_AUX_H

#include "base/error.h"
#include "event/event.h"

/* This example works with either source, on any CPU that has aux-output at all. */
#define AUX_OUTPUT_EXAMPLE "{intel_pt//u,instructions/aux-output,period=10000/uppp}"

/*
 * Groups such events with a PT event before them, as perf does without braces, checks the rules,
 * and moves the PT event's group to the front. `sample_size` is that of --aux-sample, or 0.
 */
MUST_USE struct error *aux_events_arrange(struct event_list *list, uint32_t sample_size);

/* Returns the largest aux-sample-size, or 0 if no event samples the trace. */
uint32_t aux_largest_sample(const struct event_list *list);

#endif
