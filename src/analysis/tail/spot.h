/* Spots: the function and the source line at an address, as a person wants them named. */
#ifndef PTSCOPE_ANALYSIS_TAIL_SPOT_H
#define PTSCOPE_ANALYSIS_TAIL_SPOT_H

#include "analysis/core/function.h"
#include "base/map.h"

/* All zeros is nowhere. */
struct spot {
    const struct function *function;
    uint64_t address;
    uint64_t offset;         /* in the function's binary, of the byte that has the line */
    struct source_line line; /* all zeros unless it has a number */
};

/*
 * The line is that of the byte `back` before, so that a return address gives its call's. There is
 * no function if memory ran out.
 */
struct spot spot_at(struct function_table *functions, const struct space *space, uint64_t address,
                    unsigned back);

/*
 * For code that was inlined from a system header, takes the program's line that called it. `done`
 * starts as zeros, and points to the spots that have been through this. False if memory ran out.
 */
MUST_USE bool spot_leave_system_headers(struct spot *spot, struct map *done);

/* A binary that is missing may well have code there. */
bool address_has_no_code(const struct space *space, uint64_t address);

#endif
