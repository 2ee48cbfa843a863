/* The stacks that no thread is on, by the return addresses of their top frames. */
#ifndef PTSCOPE_ANALYSIS_STACKS_PARKING_H
#define PTSCOPE_ANALYSIS_STACKS_PARKING_H

#include "analysis/stacks/stack.h"
#include "base/map.h"

enum {
    MAX_PARKED_STACKS = 1 << 16,
    PARKED_FRAMES = 8, /* how far down a parked stack is recognised */
};

struct parking {
    TAILQ_HEAD(, parked_stack) stacks; /* the oldest first */
    size_t count;
    struct map queues;
    struct arena arena;
};

void parking_init(struct parking *parking);

/* Leaves the stacks themselves alone. */
void parking_deinit(struct parking *parking);

/* False if memory ran out. */
MUST_USE bool parking_add(struct parking *parking, int32_t pid, struct stack *stack);

/* Each takes out the stack that has waited longest, or returns NULL. */
struct stack *parking_take_oldest(struct parking *parking);
struct stack *parking_take_by_top(struct parking *parking, int32_t pid, uint64_t return_address);

/* By a frame of that function below the top. `depth` counts it and the frames below it. */
struct stack *parking_take_by_inner(struct parking *parking, int32_t pid,
                                    const struct function *function, uint64_t return_address,
                                    size_t *depth);

#endif
