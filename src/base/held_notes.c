#include "base/held_notes.h"

#include <string.h>

#include "base/order.h"

static void hold(void *context, const char *message)
{
    struct held_notes *held = context;
    char *copy = held->is_holding ? strdup(message) : NULL;
    pthread_mutex_lock(&held->lock);
    bool is_held = copy && vec_push(&held->messages, copy);
    pthread_mutex_unlock(&held->lock);
    if (is_held)
        return;
    /* This is also for when memory ran out, since a note out of order is better than none. */
    free(copy);
    notes_add(held->destination, "%s", message);
}

void held_notes_init(const struct notes *destination, struct held_notes *held)
{
    *held = (struct held_notes){{hold, held}, destination, .lock = PTHREAD_MUTEX_INITIALIZER};
}

static int compare_messages(const void *first, const void *second)
{
    return strcmp(*(char *const *)first, *(char *const *)second);
}

void held_notes_release(struct held_notes *held)
{
    held->is_holding = false;
    vec_sort(&held->messages, compare_messages);
    vec_for_each (message, &held->messages) {
        notes_add(held->destination, "%s", *message);
        free(*message);
    }
    vec_deinit(&held->messages);
}
