/*
 * Decides what each event's samples hold. The results are perf's, so that both tools read the
 * same things in each other's files.
 */
#ifndef PTSCOPE_EVENT_SAMPLING_H
#define PTSCOPE_EVENT_SAMPLING_H

#include "base/error.h"
#include "event/event.h"

enum {
    LARGEST_STACK_DUMP = 65528,     /* a record's size has 16 bits */
    LARGEST_AUX_SAMPLE = 60 * 1024, /* likewise, with room for the other fields */
};

/* This is what a command line says about all events. */
struct sampling {
    struct sample_rate rate;
    struct call_graph call_graph;
    uint64_t fields; /* PERF_SAMPLE bits to add */
    uint64_t branch_types;
    uint64_t interrupt_registers;
    uint64_t user_registers;
    enum choice time;
    enum choice period;
    bool all_user;
    bool all_kernel;
    bool inherit;
};

/* Fills in the attr of one event of the list, but for its sideband and its start. */
void event_configure(struct event_list *list, size_t index, const struct sampling *sampling);

/* Under :S, one event of a group takes the samples, and reads the counts of the others. */
void event_list_share_samples(struct event_list *list);

/*
 * Makes sure that a reader can tell which event any record is from. PERF_SAMPLE_IDENTIFIER has a
 * fixed place, so it serves any mix of sample types. PERF_SAMPLE_ID serves only if the fields
 * around it are the same for all, so on a kernel without the former they are made so. `always`
 * asks for the identifier even where the events are alike.
 */
void event_list_identify(struct event_list *list, bool always, bool kernel_has_identifier);

/* These parse the values of --call-graph, --branch-filter and --intr-regs. NULL is all registers.
 */
MUST_USE struct error *call_graph_parse(const char *text, struct call_graph *graph);
MUST_USE struct error *branch_types_parse(const char *text, uint64_t *types);
MUST_USE struct error *registers_parse(const char *text, uint64_t *mask);

#endif
