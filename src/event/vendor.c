#include "event/pmu.h"

#include "base/optional.h"

#if HAVE_LIBPFM4

#include <ctype.h>
#include <perfmon/pfmlib_perf_event.h>
#include <stdio.h>

#define LIBPFM_FUNCTIONS(X)                                                                        \
    X(pfm_, initialize)                                                                            \
    X(pfm_, terminate)                                                                             \
    X(pfm_, get_os_event_encoding)                                                                 \
    X(pfm_, get_pmu_info)                                                                          \
    X(pfm_, get_event_next)                                                                        \
    X(pfm_, get_event_info)                                                                        \
    X(pfm_, get_event_attr_info)

OPTIONAL_LIBRARY(libpfm, "libpfm.so.4", LIBPFM_FUNCTIONS)

struct visitor {
    void (*visit)(void *context, const char *name, const char *description);
    void *context;
};

/* Without the library, a vendor's name is simply an unknown event. */
static bool libpfm_init(struct libpfm *pfm)
{
    struct error *error = libpfm_load(pfm);
    bool is_ready = !error && pfm->initialize() == PFM_SUCCESS;
    error_destroy(error);
    return is_ready;
}

/* libpfm4 has names of its own for the kernel's generic events and tracepoints. */
static bool is_vendors(const struct libpfm *pfm, pfm_pmu_t pmu, pfm_pmu_info_t *info)
{
    *info = (pfm_pmu_info_t){.size = sizeof(*info)};
    return pfm->get_pmu_info(pmu, info) == PFM_SUCCESS && info->is_present &&
           info->type != PFM_PMU_TYPE_OS_GENERIC;
}

bool vendor_event_find(const char *name, struct perf_event_attr *attr)
{
    struct libpfm pfm;
    if (!libpfm_init(&pfm))
        return false;

    struct perf_event_attr encoded = {.size = sizeof(encoded)};
    pfm_perf_encode_arg_t argument = {.attr = &encoded, .size = sizeof(argument)};
    pfm_event_info_t event = {.size = sizeof(event)};
    pfm_pmu_info_t pmu;
    bool found = pfm.get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT,
                                           &argument) == PFM_SUCCESS &&
                 pfm.get_event_info(argument.idx, PFM_OS_NONE, &event) == PFM_SUCCESS &&
                 is_vendors(&pfm, event.pmu, &pmu);
    pfm.terminate();
    if (found) {
        attr->type = encoded.type;
        attr->config = encoded.config;
        attr->config1 = encoded.config1;
        attr->config2 = encoded.config2;
    }
    return found;
}

static void visit_name(struct visitor visitor, const char *event, const char *mask,
                       const char *description)
{
    char name[256];
    snprintf(name, sizeof(name), "%s%s%s", event, *mask ? "." : "", mask);
    for (char *letter = name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    visitor.visit(visitor.context, name, description ? description : "");
}

static void visit_event(const struct libpfm *pfm, int index, struct visitor visitor)
{
    pfm_event_info_t event = {.size = sizeof(event)};
    if (pfm->get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS)
        return;

    bool has_masks = false;
    for (int i = 0; i < event.nattrs; i++) {
        pfm_event_attr_info_t mask = {.size = sizeof(mask)};
        if (pfm->get_event_attr_info(index, i, PFM_OS_NONE, &mask) == PFM_SUCCESS &&
            mask.type == PFM_ATTR_UMASK) {
            visit_name(visitor, event.name, mask.name, mask.desc);
            has_masks = true;
        }
    }
    if (!has_masks)
        visit_name(visitor, event.name, "", event.desc);
}

void vendor_events_visit(void (*visit)(void *context, const char *name, const char *description),
                         void *context)
{
    struct libpfm pfm;
    if (!libpfm_init(&pfm))
        return;
    for (pfm_pmu_t pmu = PFM_PMU_NONE; pmu < PFM_PMU_MAX; pmu++) {
        pfm_pmu_info_t info;
        if (!is_vendors(&pfm, pmu, &info))
            continue;
        for (int index = info.first_event; index >= 0; index = pfm.get_event_next(index))
            visit_event(&pfm, index, (struct visitor){visit, context});
    }
    pfm.terminate();
}

#else

bool vendor_event_find(const char *name, struct perf_event_attr *attr)
{
    (void)name, (void)attr;
    return false;
}

void vendor_events_visit(void (*visit)(void *context, const char *name, const char *description),
                         void *context)
{
    (void)visit, (void)context;
}

#endif
