/*
 * The functions of a binary as a programmer thinks of them, for everything but perf's own views.
 *
 * Symbols say less: a function's cold part has a symbol of its own, most PLT stubs have none, and
 * neither has anything in a stripped file. docs/binaries.md has the rules. Any thread may ask.
 */
#ifndef PTSCOPE_IMAGE_ROUTINE_H
#define PTSCOPE_IMAGE_ROUTINE_H

#include "image/dso.h"

/* Where nothing is known of the code, every member but `until` is zero. */
struct routine {
    const char *name; /* safe to print, and lives as long as the dso */
    uint64_t entry;   /* the offset at which it is called, also for its cold parts */
    uint64_t until;   /* the answer is the same from the offset that was asked for up to here */
    bool is_stub;     /* in a PLT */
};

struct routine dso_find_routine(struct dso *dso, uint64_t offset);

/*
 * Returns whether the routine at `entry` goes by that name, or has it as an alias, mangled or not.
 */
bool dso_routine_is_called(struct dso *dso, uint64_t entry, const char *name);

/* This range runs from the first call to the end of the last. It is all zeros if there are none. */
struct call_sites {
    uint64_t start;
    uint64_t end;
};

/* Returns the calls whose exceptions land at an offset. */
struct call_sites dso_find_call_sites(struct dso *dso, uint64_t landing_pad);

#endif
