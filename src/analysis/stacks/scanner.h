/*
 * What the files of a scan share. A branch becomes an op only when the flow arrives at its target,
 * because the next block then says at no cost which function that is.
 *
 *   scan.c        the spans, their steps, and where the flow starts and ends
 *   scan_flow.c   the blocks of spans
 *   scan_fast.c   the commonest of those blocks, quickly
 *   scan_stubs.c  transfers that pass through a stub
 *   scan_pauses.c pauses that the flow goes on from
 *   scan_times.c  the times of the ops
 */
#ifndef PTSCOPE_ANALYSIS_STACKS_SCANNER_H
#define PTSCOPE_ANALYSIS_STACKS_SCANNER_H

#include "analysis/stacks/scan.h"

/* A pairing writes the ops, and pairs each call with its return. */

struct open_call {
    uint64_t return_address;
    const struct function *caller;
    size_t unpaired; /* How many unpaired ops there were before the call. */
};

struct pairing {
    struct op_list *list;
    VEC(struct open_call) open; /* The calls since the last barrier that have not returned. */
    bool failed;
};

/* Notes a call whose op is the next to be listed as unpaired. */
static ALWAYS_INLINE void pairing_open_call(struct pairing *pairing, uint64_t return_address,
                                            const struct function *caller)
{
    struct op_list *list = pairing->list;
    pairing->failed |=
        !vec_push(&pairing->open, (struct open_call){return_address, caller, list->unpaired.count});
    list->nesting = MAX(list->nesting, (uint32_t)pairing->open.count);
}

/* Pairs the last open call with a return, if that goes where the call would return to. */
static ALWAYS_INLINE bool pairing_close_call(struct pairing *pairing, uint64_t target,
                                             const struct function *caller)
{
    const struct open_call *call = pairing->open.count ? vec_last(&pairing->open) : NULL;
    if (unlikely(!call || call->return_address != target || call->caller != caller))
        return false;
    pairing->list->unpaired.count = call->unpaired;
    pairing->open.count--;
    return true;
}

/* Adds a barrier: an op whose effect on the stack is unknown here, so that no pair may span it. */
static ALWAYS_INLINE void pairing_add_barrier(struct pairing *pairing, struct stack_op op)
{
    struct op_list *list = pairing->list;
    pairing->failed |=
        !vec_push(&list->unpaired, (uint32_t)list->ops.count) || !vec_push(&list->ops, op);
    pairing->open.count = 0;
}

/* Adds a tail call, which is paired if the enclosing call is. One to setjmp is a barrier, since the
 * resolver must learn where setjmp returns to. */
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
    if (unlikely(caller->role == ROLE_YIELDS)) {
        pairing_add_barrier(pairing, op);
        return;
    }
    pairing_open_call(pairing, op.address, caller);
    pairing_add_tail_call(pairing, op);
}

static ALWAYS_INLINE void pairing_add_return(struct pairing *pairing, struct stack_op op,
                                             const struct function *callee)
{
    if (likely(callee->role != ROLE_SWITCHES &&
               pairing_close_call(pairing, op.address, op.function)))
        pairing->failed |= !vec_push(&pairing->list->ops, op);
    else
        pairing_add_barrier(pairing, op);
}

/* How the flow came into the stub that it is in. */
struct stub_visit {
    enum {
        STUB_NONE,
        STUB_CALLED,
        STUB_JUMPED_TO,
        STUB_FOUND
    } kind;
    const struct function *from;
    uint64_t return_address;
    uint32_t position;
    const struct function *call_scope;
};

/* Spans that are scanned one after another, from this mark on. */
struct selected_run {
    uint32_t mark;
    uint32_t skipped; /* How many of the batch's instructions before them were not scanned. */
};

/* How things stood before the last OP_PAUSE. */
struct last_pause {
    size_t op;
    size_t open_calls;
    const struct function *function;
};

struct scanner {
    const struct batch_view *view;
    struct site_table *sites;
    struct pairing pairing;

    const struct function *function; /* That of the last instruction, or NULL without flow. */
    uint32_t mark;                   /* The mark of the last instruction. */
    uint32_t position;
    uint64_t ip;
    /* How the last instruction left. That becomes an op once the function at `ip` is known. */
    enum transfer transfer;
    uint64_t return_address; /* The address after the last instruction, even if it is no call. */
    const struct function *call_scope; /* The scope of that instruction, if it is a call. */
    const uint32_t *entry;             /* As in an op. */
    struct stub_visit stub;
    VEC(struct selected_run) runs; /* The first is all zeros. */

    bool pairs_pauses;
    struct last_pause last_pause;
    VEC(uint32_t) paired_starts; /* Indexes of ops. */
};

/* Call this before a mark's span is scanned, unless it goes on from the span before. */
void scan_note_selected(struct scanner *scanner, uint32_t index);

/* Whether the flow at `mark` cannot simply go on from that at `last`. */
bool scan_breaks_flow(const struct batch_view *view, const struct mark *last,
                      const struct mark *mark);

/* These add an OP_PAUSE, and an OP_START that has a function. */
void scan_add_pause(struct scanner *scanner, struct stack_op op);
void scan_add_start(struct scanner *scanner, struct stack_op op);

/* Takes the paired pauses out of the busy time, once the ops have been placed. */
MUST_USE struct error *scan_time_pauses(const struct scanner *scanner);

/* Gives the list its clock, and its ops' times. */
MUST_USE struct error *scan_place_in_time(const struct scanner *scanner);

/* Scans the blocks of some spans. The flow must be at the first's start, and unbroken after it. */
void scan_flow(struct scanner *scanner, uint32_t mark, uint32_t end_mark);

/* Scans on from an entry that the flow has arrived at. Returns the first that it left undone. */
const uint32_t *scan_fast(struct scanner *scanner, const uint32_t *next, const uint32_t *end);

/* Makes the op that was put off when the flow went into a stub. */
void scan_leave_stub(struct scanner *scanner, struct place to, unsigned flags);

/* If the flow is in a stub, adds an OP_STUB_ENTER, so that the resolver completes the transfer. */
void scan_hold_stub(struct scanner *scanner);

/* Follows a transfer from or to a stub. Returns true if nothing more is to be done for it. */
bool scan_pass_stub(struct scanner *scanner, struct place to);

static inline const struct mark *mark_at(const struct scanner *scanner, uint32_t index)
{
    return &scanner->view->batch->marks.items[index];
}

/* Returns the mark of the span that holds the entry, searching from `mark` on. */
static ALWAYS_INLINE uint32_t mark_of_entry(const struct batch *batch, uint32_t mark,
                                            const uint32_t *entry)
{
    return (uint32_t)(mark_holding(batch, batch->marks.items + mark, entry) - batch->marks.items);
}

/* Looks up the function at an address. Returns false if memory ran out. */
static inline bool find_place(struct scanner *scanner, uint32_t mark, uint64_t address,
                              struct place *place)
{
    *place =
        site_table_find_place(scanner->sites, mark_space(mark_at(scanner, mark), address), address);
    scanner->pairing.failed |= !place->function;
    return place->function;
}

static ALWAYS_INLINE struct stack_op op_of(const struct scanner *scanner, enum op_kind kind,
                                           struct place to, unsigned flags)
{
    flags |=
        (to.is_entry ? OP_TO_ENTRY : 0U) | (is_kernel_address(scanner->ip) ? OP_TO_KERNEL : 0U);
    return (struct stack_op){to.function,   scanner->ip,   scanner->position, 0,
                             scanner->mark, (uint8_t)kind, (uint16_t)flags,   NULL,
                             scanner->entry};
}

static ALWAYS_INLINE void add_jump(struct scanner *scanner, struct stack_op op,
                                   const struct function *from)
{
    /* The edge of a stay in inlined code is crossed by no tail call and no longjmp. */
    if (unlikely(op.function != from && function_host(op.function) == function_host(from)))
        op.flags &= (uint16_t) ~(OP_TO_ENTRY | OP_INDIRECT);
    bool is_indirect = op.flags & OP_INDIRECT;
    bool switches = is_indirect && (from->role == ROLE_SWITCHES || from->role == ROLE_SCHEDULES);
    if (op.flags & OP_TO_ENTRY && !switches && (is_indirect || op.function != from)) {
        op.kind = OP_TAIL_CALL;
        pairing_add_tail_call(&scanner->pairing, op);
    } else if (op.function != from) {
        pairing_add_barrier(&scanner->pairing, op);
    }
}

/* Sets the current function where the flow appears or returns, which may be inside a stub. */
static ALWAYS_INLINE void land(struct scanner *scanner, const struct function *function)
{
    scanner->function = function;
    scanner->transfer = TRANSFER_DIRECT;
    if (unlikely(function->role == ROLE_STUB))
        scanner->stub = (struct stub_visit){STUB_FOUND, .position = scanner->position};
}

/* Completes the last instruction's transfer. */
static ALWAYS_INLINE void arrive(struct scanner *scanner, struct place to)
{
    const struct function *from = scanner->function;
    enum transfer transfer = scanner->transfer;
    if (unlikely(scanner->stub.kind != STUB_NONE || to.function->role == ROLE_STUB) &&
        scan_pass_stub(scanner, to)) {
        /* The op is put off until the flow leaves the stub. */
    } else if (is_call(transfer)) {
        struct stack_op op = op_of(scanner, OP_CALL, to, 0);
        op.address = transfer_return_address(transfer, scanner->return_address);
        op.call_scope = scanner->call_scope;
        pairing_add_call(&scanner->pairing, op, from);
    } else if (transfer == TRANSFER_RETURN) {
        bool leaves_kernel =
            is_kernel_address(scanner->return_address) && !is_kernel_address(scanner->ip);
        struct stack_op op = op_of(scanner, OP_RETURN, to, leaves_kernel ? OP_LEAVES_KERNEL : 0);
        pairing_add_return(&scanner->pairing, op, from);
        land(scanner, to.function);
    } else if (to.function != from || to.is_entry) {
        unsigned flags = transfer == TRANSFER_INDIRECT_JUMP ? OP_INDIRECT : 0;
        add_jump(scanner, op_of(scanner, OP_JUMP, to, flags), from);
    }
    scanner->function = to.function;
    scanner->transfer = TRANSFER_DIRECT;
}

#endif
