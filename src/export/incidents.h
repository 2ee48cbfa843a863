/* An incident is what happens at one moment beside the calls: a sample, a power event, a gap. */
#ifndef PTSCOPE_EXPORT_INCIDENTS_H
#define PTSCOPE_EXPORT_INCIDENTS_H

#include "analysis/power/power.h"
#include "export/export.h"

enum {
    /* A pass's visitor must ask for these kinds of step to get the incidents. */
    INCIDENT_STEPS = STEP_PTWRITE | STEP_PEBS | (STEP_POWER & ~STEP_PSB)
};

enum incident_kind {
    INCIDENT_SAMPLE,
    INCIDENT_GAP,
    INCIDENT_CBR,
    INCIDENT_MWAIT,
    INCIDENT_PWRE,
    INCIDENT_EXSTOP,
    INCIDENT_PWRX,
    INCIDENT_PTWRITE,
};

struct incident {
    enum incident_kind kind;
    const char *name;            /* A sample's event, a gap's cause, or the kind. Untrusted. */
    uint64_t time;               /* It is 0 if unknown. */
    int32_t cpu;                 /* It is -1 if unknown. */
    struct traced_thread thread; /* Its `index` is not set. */
    uint64_t ip;
    const struct function *function;  /* NULL where no code is mapped. */
    const struct stream *stream;      /* NULL unless it comes from the trace. */
    const struct step *step;          /* NULL unless it comes from the trace. */
    const struct perf_sample *fields; /* Only a sample has these. */
    uint32_t megahertz;               /* The core's frequency, or 0 if unknown. */
};

struct incident_visitor {
    void *context;
    struct error *(*visit)(void *context, const struct incident *incident);
};

/* Visits the incidents of a CALL_STEP. */
MUST_USE struct error *incidents_of_step(const struct streamed *source,
                                         const struct call_event *event,
                                         const struct incident_visitor *visitor);

/* Visits, in order, the selected samples of the file itself and the kernel's losses of trace.
 * The gaps that no record tells of come last. */
MUST_USE struct error *incidents_of_records(const struct streamed *source,
                                            const struct incident_visitor *visitor);

/* Returns what an MWAIT, a PWRE or a PWRX says, or all zeros for any other incident. */
struct sleep_state incident_sleep_state(const struct incident *incident);

#endif
