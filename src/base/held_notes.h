/*
 * Holds back notes that threads race to write, and passes them on later in the order of their text,
 * which is the same in every run.
 */
#ifndef PTSCOPE_BASE_HELD_NOTES_H
#define PTSCOPE_BASE_HELD_NOTES_H

#include <pthread.h>

#include "base/error.h"
#include "base/vec.h"

struct held_notes {
    struct notes notes; /* Write to these. */
    const struct notes *destination;
    bool is_holding; /* Until this is set, each note is passed on at once. */
    pthread_mutex_t lock;
    VEC(char *) messages;
};

/* `held` must not move afterwards. */
void held_notes_init(const struct notes *destination, struct held_notes *held);

/* Passes on and frees all that is held, and holds no more. No other thread may be writing. */
void held_notes_release(struct held_notes *held);

#endif
