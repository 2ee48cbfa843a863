/* All the stacks of a pass: how they come into being, change hands and end. */
#ifndef PTSCOPE_ANALYSIS_STACKS_STACK_SET_H
#define PTSCOPE_ANALYSIS_STACKS_STACK_SET_H

#include "analysis/stacks/stack.h"
#include "base/map.h"

/* The stacks that no thread is on, by the return addresses of their top frames. */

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

struct stack_set {
    TAILQ_HEAD(, stack) stacks; /* the oldest first */
    struct parking parking;
    uint32_t last_serial;
    uint32_t last_root;
    uint64_t last_parking;
    struct stack_log *log; /* of the batch at hand */
};

/* A thread's hold on a stack. */
struct stack_owner {
    struct stack *stack; /* NULL until it first runs */
    const struct traced_thread *thread;
};

void stack_set_init(struct stack_set *set);
void stack_set_deinit(struct stack_set *set);

/* An empty stack, with no root. NULL if memory ran out, which the log notes. */
struct stack *stack_set_add(struct stack_set *set, const struct traced_thread *thread,
                            uint64_t time);

/* Parks it if it was. NULL likewise. */
struct stack *stack_set_restore(struct stack_set *set, const struct traced_thread *thread,
                                const struct known_stack *known);

/* Leaves every frame unfinished, and starts again with a root if `is_deep`. */
void stack_set_restart(struct stack_set *set, struct stack *stack, bool is_deep);

/* Leaves every frame unfinished, and frees the stack. It must not be parked or have a seat. */
void stack_set_close(struct stack_set *set, struct stack *stack);

/* Parks the seat's stack, or closes it if it is empty, and goes on with `next`. */
void stack_set_switch(struct stack_set *set, struct stack_owner *owner, struct stack *next);

/* Copies of stacks as they stood at a fork, which wait for the child to begin. */

/* All zeros is none. */
struct fork_stacks {
    struct map by_child;
    size_t frame_count; /* of those that wait; bounded, since a child may never be traced */
    struct arena arena;
};

void fork_stacks_deinit(struct fork_stacks *fork_stacks);

/*
 * For the thread with the key `child`, unless it has had one. The parent is on `stack`, and both
 * will go on at `address`. False if memory ran out.
 */
MUST_USE bool fork_stacks_add(struct fork_stacks *fork_stacks, uint64_t child,
                              const struct stack *stack, uint64_t address);

/* Puts its frames on the seat's empty stack. False if none waits for that thread and address. */
bool fork_stacks_claim(struct fork_stacks *fork_stacks, struct stack_set *set,
                       const struct stack_owner *owner, uint64_t address);

#endif
