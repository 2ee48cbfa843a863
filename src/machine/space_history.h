/*
 * An address space through time. A change makes a new version, which shares all but a logarithmic
 * number of its nodes with the one before, so every version stays and a fork copies a pointer.
 */
#ifndef PTSCOPE_MACHINE_SPACE_HISTORY_H
#define PTSCOPE_MACHINE_SPACE_HISTORY_H

#include "base/arena.h"
#include "base/error.h"
#include "base/vec.h"
#include "machine/space.h"

/*
 * Replaces `*space` with a version that has `mapping`, and what is left of the mappings under it.
 * A mapping with no dso unmaps its range.
 */
MUST_USE struct error *space_overlay(struct arena *arena, struct mapping mapping,
                                     const struct space **space);

/* Returns the lowest mapping, or NULL. */
const struct mapping *space_first(const struct space *space);

struct space_version {
    uint32_t epoch; /* the first in which it is in force */
    const struct space *space;
};

/* All zeros is a space that has always been empty. Changes come in order of epoch. */
struct space_history {
    VEC(struct space_version) versions;
};

MUST_USE struct error *space_history_set(struct space_history *history, uint32_t epoch,
                                         const struct space *space);
MUST_USE struct error *space_history_overlay(struct space_history *history, uint32_t epoch,
                                             struct arena *arena, struct mapping mapping);

const struct space *space_history_at(const struct space_history *history, uint32_t epoch);
const struct space *space_history_latest(const struct space_history *history);

void space_history_deinit(struct space_history *history);

#endif
