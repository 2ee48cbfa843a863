/*
 * A stack set owns all the stacks of a pass. A stack is either running on a thread or parked, as
 * when a coroutine yields. A parked stack is recognised again by the return addresses of its top
 * frames. A forked child starts on a copy of its parent's stack.
 */
#ifndef PTSCOPE_ANALYSIS_STACKS_STACK_SET_H
#define PTSCOPE_ANALYSIS_STACKS_STACK_SET_H

#include "analysis/stacks/stack.h"
#include "base/map.h"

enum {
    MAX_PARKED_STACKS = 1 << 16,
    PARKED_FRAMES = 8, /* So many top frames can identify a parked stack. */
};

struct parking {
    TAILQ_HEAD(parked_stacks, parked_stack) stacks; /* The oldest comes first. */
    size_t count;
    struct map queues;
    struct arena arena;
};

void parking_init(struct parking *parking);

/* Frees the lists, but not the stacks in them. */
void parking_deinit(struct parking *parking);

/* Returns false if memory ran out. */
MUST_USE bool parking_add(struct parking *parking, int32_t pid, struct stack *stack);

/* Takes the last stack that a thread has parked, if its top frame returns to that address. */
struct stack *parking_take_own_by_top(struct parking *parking, const struct traced_thread *thread,
                                      uint64_t return_address);

/* Takes the stack that a thread parked last, if the top frame's caller has that name. */
struct stack *parking_take_last_of(struct parking *parking, const struct traced_thread *thread,
                                   const char *caller);

/* Each of these removes the matching stack that has waited longest, or returns NULL. */
struct stack *parking_take_oldest(struct parking *parking);
struct stack *parking_take_by_top(struct parking *parking, int32_t pid, uint64_t return_address);

/* Matches a frame of that function below the top. `depth` counts it and the frames below it. */
struct stack *parking_take_by_inner(struct parking *parking, int32_t pid,
                                    const struct function *function, uint64_t return_address,
                                    size_t *depth);

struct stack_set {
    TAILQ_HEAD(, stack) stacks; /* The oldest comes first. */
    struct parking parking;
    uint32_t last_serial;
    uint32_t last_root;
    uint64_t last_parking;
    struct stack_log *log; /* The log of the batch being resolved. */
};

/* A thread, and the stack that it is on. */
struct stack_owner {
    struct stack *stack; /* NULL until the thread first runs. */
    const struct traced_thread *thread;
};

void stack_set_init(struct stack_set *set);
void stack_set_deinit(struct stack_set *set);

/* Adds an empty stack with no root. If memory runs out, fails the log and returns NULL. */
struct stack *stack_set_add(struct stack_set *set, const struct traced_thread *thread,
                            struct cost moment);

/* Like stack_set_add(), for a stack that an earlier pass saw. Parks it if it was parked. */
struct stack *stack_set_restore(struct stack_set *set, const struct traced_thread *thread,
                                const struct known_stack *known);

/* Leaves every frame unfinished, and starts again with a root if `is_deep`. */
void stack_set_restart(struct stack_set *set, struct stack *stack, bool is_deep);

/* Leaves every frame unfinished, and frees the stack. It must not be parked or have an owner. */
void stack_set_close(struct stack_set *set, struct stack *stack);

/* Parks the owner's stack, or closes it if it is empty, and puts the owner on `next`. */
void stack_set_switch(struct stack_set *set, struct stack_owner *owner, struct stack *next);

/* Copies of stacks as they stood at a fork, which wait for the child. All zeros is empty. */
struct fork_stacks {
    struct map by_child;
    size_t frame_count; /* Their frames are limited, since a child may never be traced. */
    struct arena arena;
};

void fork_stacks_deinit(struct fork_stacks *fork_stacks);

/* Saves the parent's stack for the thread with the key `child`, unless one was saved before. Both
 * threads will go on at `address`. Returns false if memory ran out. */
MUST_USE bool fork_stacks_add(struct fork_stacks *fork_stacks, uint64_t child,
                              const struct stack *stack, uint64_t address);

/* Copies the saved frames to the owner's stack. Returns false if none fit thread and address. */
bool fork_stacks_claim(struct fork_stacks *fork_stacks, struct stack_set *set,
                       const struct stack_owner *owner, uint64_t address);

#endif
