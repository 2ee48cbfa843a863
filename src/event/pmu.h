/*
 * The PMUs of a machine, as sysfs describes them.
 *
 * A PMU is little more than the files of its folder: `format/` says where each term goes in the
 * attr, `events/` holds aliases for lists of terms, and `caps/` says what the hardware can do.
 * The software source describes its two PMUs in the same form, so one parser serves both.
 */
#ifndef PTSCOPE_EVENT_PMU_H
#define PTSCOPE_EVENT_PMU_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#include "event/event.h"
#include "event/sysfs.h"

#define PT_PMU_NAME "intel_pt"

enum pmu_folder {
    PMU_TOP,
    PMU_FORMAT,
    PMU_EVENTS,
    PMU_CAPS,
};

struct pmu_file {
    enum pmu_folder folder;
    const char *name;
    const char *value;
};

struct pmu {
    const char *name;
    uint32_t type;
    bool is_core;     /* it has the CPU's own counters */
    bool is_hybrid;   /* it is for one kind of core among several */
    bool is_emulated; /* by the software source */
    int_list cpus;    /* where its events can be opened; empty for anywhere */
    const struct pmu_file *files;
    size_t file_count;
};

/* All zeros is an empty catalog. */
struct pmu_catalog {
    VEC(struct pmu) pmus;
    struct arena arena;
};

/* A field is the bits that a term sets, which need not be next to each other. */
struct pmu_field {
    unsigned word; /* 0 for config, 1 for config1, 2 for config2 */
    uint64_t mask;
};

MUST_USE struct error *pmu_catalog_load(struct pmu_catalog *catalog);

/* Puts the software source's PMUs in place of the machine's trace and core PMUs. */
MUST_USE struct error *pmu_catalog_emulate(struct pmu_catalog *catalog);

void pmu_catalog_deinit(struct pmu_catalog *catalog);

/* These return NULL for what is not there. An alias matches in any case, as in perf. */
const struct pmu *pmu_catalog_find(const struct pmu_catalog *catalog, const char *name);
const char *pmu_value(const struct pmu *pmu, enum pmu_folder folder, const char *name);

/* Returns the number in a file of caps/, which intel_pt writes in hexadecimal, or 0 without one. */
uint64_t pmu_capability(const struct pmu *pmu, const char *name);

/* Returns false if the PMU has no such term, or describes it in a way that we do not know. */
bool pmu_find_field(const struct pmu *pmu, const char *term, struct pmu_field *field);

/* Returns what the software source would count for an event that was parsed with its PMUs. */
enum emulated_event pmu_emulated_event(const struct perf_event_attr *attr);

/*
 * The config word of the Intel PT event: perf's defaults, and what a PMU can do.
 *
 * The kernel answers any request that it cannot meet with a bare EINVAL, so each of its rules is
 * checked here first, where the reason is known.
 */

uint64_t pt_default_config(const struct pmu *pmu);

MUST_USE struct error *pt_check_config(const struct event *event);

/* Returns the most bytes of trace between two points where decoding can start. */
uint64_t pt_psb_period(const struct event *event);

/* Appends a line for each term: what it does, and the values that the PMU takes. */
void pt_describe(const struct pmu *pmu, struct text *text);

/* The events that the kernel knows by number on any machine: hardware, software and cache. */

struct generic_event {
    const char *name;
    const char *synonym; /* NULL if there is none */
    uint32_t type;
    uint64_t config;
};

/* These set the attr's type and config. A raw event is rNNNN, in hexadecimal. */
bool generic_event_find(const char *name, struct perf_event_attr *attr);
bool raw_event_parse(const char *name, struct perf_event_attr *attr);

/* Visits each event under its usual name, which is valid during the call. */
void generic_events_visit(void (*visit)(void *context, const struct generic_event *event),
                          void *context);

/*
 * The CPU vendor's event names, such as INST_RETIRED.ANY_P, through libpfm4.
 *
 * Its tables take milliseconds to relocate, which every command would pay at start-up, so it is
 * loaded only for a name that nothing else knows. Without it there are no such names.
 */

/* Sets the attr's type and its three config words. */
bool vendor_event_find(const char *name, struct perf_event_attr *attr);

/* Visits this CPU's events, in lower case. The strings are valid during the call. */
void vendor_events_visit(void (*visit)(void *context, const char *name, const char *description),
                         void *context);

struct tracepoint {
    const char *system;
    const char *name;
    uint64_t id;
};

typedef VEC(struct tracepoint) tracepoint_list;

/* Appends the tracepoints that match two patterns, in order. Fails if tracefs is unreadable. */
MUST_USE struct error *tracepoints_find(const char *systems, const char *names, struct arena *arena,
                                        tracepoint_list *found);

/*
 * Appends perf's "tracing data", which a reader needs to parse the samples of a list's tracepoints.
 * Nothing is added for a list without any.
 */
MUST_USE struct error *tracepoints_describe(const struct event_list *list, struct text *data);

#endif
