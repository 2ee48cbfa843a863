/*
 * A `record` command line as it was typed, and the planning that turns it into a request.
 *
 * Planning chooses the source, looks up every name, adds the events that the recorder needs for
 * itself, and refuses whatever cannot work. It opens no event that records anything.
 */
#ifndef PTSCOPE_RECORD_OPTIONS_H
#define PTSCOPE_RECORD_OPTIONS_H

#include "event/sampling.h"
#include "event/syntax.h"
#include "record/request.h"

/* An -e, or a --filter for the one before it. */
struct event_option {
    const char *text;
    bool is_filter;
};

/* All zeros gives the defaults. */
struct record_options {
    enum record_source source;
    VEC(struct event_option) events;
    struct sampling sampling; /* planning decides `inherit`, and `time` if it is unset */
    enum choice switch_events;
    uint32_t aux_sample_size;

    const char *processes; /* the values of -p, -t and -C */
    const char *threads;
    const char *cpus;
    bool all_cpus;
    bool per_thread;
    bool no_inherit;
    char *const *command;

    uint64_t data_pages;
    uint64_t aux_pages;
    struct snapshot_options snapshot;
    struct output_options output;
    struct control_options control;
    bool dry_run; /* assume a current kernel in place of probing it */
};

/* The request points into the syntax, and into the options' strings. */
struct record_plan {
    struct record_request request;
    struct syntax syntax;
};

/* The smallest power of two of pages that holds so many bytes. */
uint64_t record_pages_for(uint64_t bytes);

/* Deinitialise the plan even if this fails. */
MUST_USE struct error *record_plan_init(const struct record_options *options,
                                        const struct notes *notes, struct record_plan *plan);

void record_plan_deinit(struct record_plan *plan);

/* Records with the request's source. */
MUST_USE struct error *record_run(struct record_request *request, struct record_result *result);

#endif
