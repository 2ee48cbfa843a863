/* The inside of a scan: writes moves, and pairs the calls with their returns. */
#ifndef PTSCOPE_ANALYSIS_STACKS_PAIRING_H
#define PTSCOPE_ANALYSIS_STACKS_PAIRING_H

#include "analysis/stacks/moves.h"

struct open_call {
    uint64_t return_address;
    const struct function *caller;
    size_t unpaired; /* how many there were before it */
};

struct pairing {
    struct move_list *list;
    VEC(struct open_call) open; /* the calls since the last move that only the resolver knows */
    bool failed;
};

/* The dash points into all three vectors, and stops whenever it might have filled one. */
static inline bool pairing_prepare(struct pairing *pairing)
{
    enum {
        FIRST_ROOM = 64
    };
    return vec_reserve(&pairing->list->moves, FIRST_ROOM) &&
           vec_reserve(&pairing->list->unpaired, FIRST_ROOM) &&
           vec_reserve(&pairing->open, FIRST_ROOM);
}

/* A move whose effect on the stack is not known here, so that no pair may span it. */
static ALWAYS_INLINE void pairing_add_barrier(struct pairing *pairing, struct move move)
{
    struct move_list *list = pairing->list;
    pairing->failed |=
        !vec_push(&list->unpaired, (uint32_t)list->moves.count) || !vec_push(&list->moves, move);
    pairing->open.count = 0;
}

/* It is paired if the call that it is in is. The resolver must learn where a setjmp returns. */
static ALWAYS_INLINE void pairing_add_tail_call(struct pairing *pairing, struct move move)
{
    size_t open = pairing->open.count;
    pairing_add_barrier(pairing, move);
    if (likely(move.function->role != ROLE_SETS_JUMP))
        pairing->open.count = open;
}

static ALWAYS_INLINE void pairing_add_call(struct pairing *pairing, struct move move,
                                           const struct function *caller)
{
    struct move_list *list = pairing->list;
    if (unlikely(caller->role == ROLE_YIELDS)) {
        pairing_add_barrier(pairing, move);
        return;
    }
    pairing->failed |=
        !vec_push(&pairing->open, (struct open_call){move.address, caller, list->unpaired.count});
    list->nesting = MAX(list->nesting, (uint32_t)pairing->open.count);
    pairing_add_tail_call(pairing, move);
}

static ALWAYS_INLINE void pairing_add_return(struct pairing *pairing, struct move move,
                                             const struct function *callee)
{
    const struct open_call *call = pairing->open.count ? vec_last(&pairing->open) : NULL;
    if (unlikely(!call || call->return_address != move.address || call->caller != move.function ||
                 callee->role == ROLE_SWITCHES)) {
        pairing_add_barrier(pairing, move);
        return;
    }
    pairing->list->unpaired.count = call->unpaired;
    pairing->open.count--;
    pairing->failed |= !vec_push(&pairing->list->moves, move);
}

#endif
