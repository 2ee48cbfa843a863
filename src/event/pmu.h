/*
 * The PMUs of a machine, as sysfs describes them.
 *
 * A PMU is little more than the files of its folder: `format/` says where each term goes in the
 * attr, `events/` holds aliases for lists of terms, and `caps/` says what the hardware can do.
 * The software source describes its two PMUs in the same form, so one parser serves both.
 */
#ifndef PTSCOPE_EVENT_PMU_H
#define PTSCOPE_EVENT_PMU_H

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
    bool is_hybrid;   /* ...for one kind of core among several */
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

#endif
