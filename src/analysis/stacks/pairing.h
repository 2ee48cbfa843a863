/* The inside of a scan: writes ops, and pairs the calls with their returns. */
#ifndef PTSCOPE_ANALYSIS_STACKS_PAIRING_H
#define PTSCOPE_ANALYSIS_STACKS_PAIRING_H

#include "analysis/stacks/stack_op.h"

struct open_call {
    uint64_t return_address;
    const struct function *caller;
    size_t unpaired; /* how many there were before it */
};

struct pairing {
    struct op_list *list;
    VEC(struct open_call) open; /* the calls since the last op that only the resolver knows */
    bool failed;
};

/* The fast loop points into all three vectors, and stops whenever it might have filled one. */
static inline bool pairing_prepare(struct pairing *pairing)
{
    enum {
        FIRST_ROOM = 64
    };
    return vec_reserve(&pairing->list->ops, FIRST_ROOM) &&
           vec_reserve(&pairing->list->unpaired, FIRST_ROOM) &&
           vec_reserve(&pairing->open, FIRST_ROOM);
}

/* An op whose effect on the stack is not known here, so that no pair may span it. */
static ALWAYS_INLINE void pairing_add_barrier(struct pairing *pairing, struct stack_op op)
{
    struct op_list *list = pairing->list;
    pairing->failed |=
        !vec_push(&list->unpaired, (uint32_t)list->ops.count) || !vec_push(&list->ops, op);
    pairing->open.count = 0;
}

/* It is paired if the call that it is in is. The resolver must learn where a setjmp returns. */
static ALWAYS_INLINE void pairing_add_tail_call(struct pairing *pairing, struct stack_op op)
{
    size_t open = pairing->open.count;
    pairing_add_barrier(pairing, op);
    if (likely(op.function->role != ROLE_SETS_JUMP))
        pairing->open.count = open;
}

static ALWAYS_INLINE void pairing_add_call(struct pairing *pairing, struct stack_op op,
                                           const struct function *caller)
{
    struct op_list *list = pairing->list;
    if (unlikely(caller->role == ROLE_YIELDS)) {
        pairing_add_barrier(pairing, op);
        return;
    }
    pairing->failed |=
        !vec_push(&pairing->open, (struct open_call){op.address, caller, list->unpaired.count});
    list->nesting = MAX(list->nesting, (uint32_t)pairing->open.count);
    pairing_add_tail_call(pairing, op);
}

static ALWAYS_INLINE void pairing_add_return(struct pairing *pairing, struct stack_op op,
                                             const struct function *callee)
{
    const struct open_call *call = pairing->open.count ? vec_last(&pairing->open) : NULL;
    if (unlikely(!call || call->return_address != op.address || call->caller != op.function ||
                 callee->role == ROLE_SWITCHES)) {
        pairing_add_barrier(pairing, op);
        return;
    }
    pairing->list->unpaired.count = call->unpaired;
    pairing->open.count--;
    pairing->failed |= !vec_push(&pairing->list->ops, op);
}

#endif
