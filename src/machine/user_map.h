#ifndef PTSCOPE_MACHINE_USER_MAP_H
#define PTSCOPE_MACHINE_USER_MAP_H

#include "image/catalog.h"
#include "machine/sideband.h"
#include "machine/space.h"

/* Finds the dso that a user-space MMAP record stands for. `space` is what `pid` has so far. */
MUST_USE struct error *user_map_resolve(struct catalog *catalog, const struct mmap_record *map,
                                        int32_t pid, const struct space *space,
                                        struct mapping *mapping);

/* Returns whether the memory is of a kind that JIT compilers write their code into. */
bool user_map_is_jit_memory(const struct mmap_record *map);

/* Returns whether the memory is no file, so that its names come from a perf map. */
bool user_map_is_anonymous(const struct mmap_record *map);

#endif
