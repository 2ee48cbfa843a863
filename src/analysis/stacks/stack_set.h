/* All the stacks of a pass: how they come into being, change hands and end. */
#ifndef PTSCOPE_ANALYSIS_STACKS_STACK_SET_H
#define PTSCOPE_ANALYSIS_STACKS_STACK_SET_H

#include "analysis/stacks/parking.h"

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

#endif
