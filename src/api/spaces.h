/*
 * A public address space is a thread's and the kernel's together. There is one for each pair that
 * was ever delivered, so a caller may compare them, and keep them as long as the recording.
 */
#ifndef PTSCOPE_API_SPACES_H
#define PTSCOPE_API_SPACES_H

#include <pthread.h>

#include "api/boundary.h"
#include "base/interner.h"
#include "machine/space.h"

struct ptscope_space {
    const struct space *user;
    const struct space *kernel;
};

struct spaces {
    pthread_mutex_t lock;
    struct interner pairs;
};

void spaces_init(struct spaces *spaces);
void spaces_deinit(struct spaces *spaces);

/* From any thread. NULL if memory ran out. */
const struct ptscope_space *spaces_intern(struct spaces *spaces, struct ptscope_space pair);

static inline bool is_same_space(const struct ptscope_space *space, struct ptscope_space pair)
{
    return space->user == pair.user && space->kernel == pair.kernel;
}

#endif
