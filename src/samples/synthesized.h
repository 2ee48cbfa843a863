/* The events that perf makes up for the samples of a trace, and what those samples carry. */
#ifndef PTSCOPE_SAMPLES_SYNTHESIZED_H
#define PTSCOPE_SAMPLES_SYNTHESIZED_H

#include "base/text.h"
#include "perfdata/file.h"
#include "samples/itrace.h"
#include "samples/sample.h"

/* The attr.type of the events whose samples have a payload. */
#define PERF_TYPE_SYNTH (1U << 31)

/* The events by kind, with zeros for one that is not made. It points into itself, so cannot
 * move. */
struct synthesized_events {
    struct perf_event events[SAMPLE_SYNTHESIZED_KINDS];
    uint64_t ids[SAMPLE_SYNTHESIZED_KINDS];
    char names[SAMPLE_SYNTHESIZED_KINDS][PERF_EVENT_NAME_SIZE];
};

void synthesized_events_init(const struct decode_setup *setup, const struct itrace *itrace,
                             struct synthesized_events *made);

/* Returns the kind of an event of PERF_TYPE_SYNTH, and SAMPLE_RECORDED for any other. */
enum sample_kind synthesized_kind_of(const struct perf_event_attr *attr);

/* Appends the PERF_SAMPLE_RAW bytes of a sample of PERF_TYPE_SYNTH. */
void put_synthesized_payload(struct text *out, const struct decode_setup *setup,
                             const struct sample *sample);

/* Returns perf's own words for an error, since tools match them. */
const char *trace_error_message(enum trace_error error);

#endif
