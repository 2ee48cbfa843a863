/*
 * The kernel's address space through time. The kernel and its modules are there from the start;
 * KSYMBOL records add and remove generated functions, and TEXT_POKE records patch any of them.
 */
#ifndef PTSCOPE_MACHINE_KERNEL_H
#define PTSCOPE_MACHINE_KERNEL_H

#include "image/catalog.h"
#include "machine/recording.h"
#include "machine/sideband.h"
#include "machine/space_history.h"

struct kernel {
    struct catalog *catalog;
    struct dso *dso; /* NULL if the recording does not map the kernel */
    bool is_kcore;
    struct space_history history;
    struct map generated; /* the latest dso that KSYMBOL put at an address */
    const uint8_t *zeros;
    struct arena arena;
};

/* Call kernel_deinit() even after an error. */
MUST_USE struct error *kernel_init(const struct recording *recording,
                                   const struct recording_options *options, struct catalog *catalog,
                                   struct kernel *kernel);

void kernel_deinit(struct kernel *kernel);

/* Ignores all records but KSYMBOL and TEXT_POKE. */
MUST_USE struct error *kernel_apply(struct kernel *kernel, const struct sideband *sideband);

#endif
