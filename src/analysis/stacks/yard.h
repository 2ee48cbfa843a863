/* All the stacks of a survey: how they come into being, change hands and end. */
#ifndef PTSCOPE_ANALYSIS_STACKS_YARD_H
#define PTSCOPE_ANALYSIS_STACKS_YARD_H

#include "analysis/stacks/parking.h"

struct yard {
    TAILQ_HEAD(, stack) stacks; /* the oldest first */
    struct parking parking;
    uint32_t last_serial;
    uint32_t last_root;
    uint64_t last_parking;
    struct ledger *ledger; /* of the piece at hand */
};

/* A thread's hold on a stack. */
struct seat {
    struct stack *stack; /* NULL until it first runs */
    const struct traced_thread *thread;
};

void yard_init(struct yard *yard);
void yard_deinit(struct yard *yard);

/* An empty stack, with no root. NULL if memory ran out, which the ledger notes. */
struct stack *yard_create_stack(struct yard *yard, const struct traced_thread *thread,
                                uint64_t time);

/* Parks it if it was. NULL likewise. */
struct stack *yard_restore_stack(struct yard *yard, const struct traced_thread *thread,
                                 const struct known_stack *known);

/* Leaves every frame unfinished, and starts again with a root if `is_deep`. */
void yard_restart_stack(struct yard *yard, struct stack *stack, bool is_deep);

/* Leaves every frame unfinished, and frees the stack. It must not be parked or have a seat. */
void yard_close_stack(struct yard *yard, struct stack *stack);

/* Parks the seat's stack, or closes it if it is empty, and goes on with `next`. */
void yard_switch(struct yard *yard, struct seat *seat, struct stack *next);

#endif
