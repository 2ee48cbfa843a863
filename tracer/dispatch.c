#include "dispatch.h"

#include "actions.h"
#include "deferral.h"
#include "leave.h"
#include "log.h"
#include "mappings.h"
#include "paths.h"
#include "pebs.h"
#include "signals.h"
#include "system_calls.h"
#include "trigger.h"

void dispatch_resume(struct thread *thread, const uint8_t *target)
{
    log_hand_over(thread);
    thread->target = (uint64_t)target;
    thread->has_deferred_signal = false; /* stub_resume lets it through */
    stub_resume();
}

void dispatch_stop_inside(struct thread *thread, const struct block *block, uint32_t retired)
{
    pebs_undo(thread, block, retired);
    thread->context.ip = block_address_of(block, retired);
    log_event(thread, TRACER_EVENT_STOP_INSIDE, retired,
              (uint64_t[]){log_now(thread), block->described.first_edge}, 2);
    thread->is_in_kernel = true;
}

void dispatch_stop_at_branch(struct thread *thread, const struct block *block)
{
    uint32_t last = block->described.count - 1U;
    pebs_undo(thread, block, last);
    thread->context.ip = block_address_of(block, last);
    log_event(thread, TRACER_EVENT_STOP_AT_BRANCH, 0, (uint64_t[]){log_now(thread)}, 1);
    thread->is_in_kernel = true;
}

void dispatch_enter_kernel(struct thread *thread, const struct edge *edge)
{
    pebs_finish_step(thread);
    log_prevent_pause(thread); /* a system call can be withdrawn only until one is logged */
    log_edge(thread, edge->id);
    log_time(thread);
    thread->is_in_kernel = true;
}

/*
 * The processor runs the instruction at its own address, and then traps. If it faults instead, the
 * program gets exactly the signal that it would have. signals.c takes over in both cases.
 */
static _Noreturn void step(struct thread *thread, const struct edge *edge)
{
    if (!edge)
        log_stop(thread);
    log_hand_over(thread);
    signals_allow_only_faults(thread);
    actions_begin_step(thread->actions);
    thread->stepped_edge = edge;
    thread->is_stepping = true;
    stub_step();
}

static bool needs_lock(const struct block *block, struct arrival arrival, uint64_t address)
{
    if (!block)
        return true;
    return (arrival.edge || (arrival.is_indirect && !block->pad_code)) &&
           trigger_allows_link(address, arrival.edge);
}

static struct block *translate(struct thread *thread, struct arrival arrival)
{
    log_begin_pause(thread);
    for (bool has_asked = false;; has_asked = true) {
        struct block *block;
        lock_acquire(&process.lock);
        enum cache_status status = cache_get(thread, arrival, &block);
        lock_release(&process.lock);

        if (status == CACHE_READY)
            return block;
        if (status == CACHE_USES_GS)
            leave_with_all(thread, OBSTACLE_GS);
        if (status == CACHE_FULL)
            leave_with_all(thread, OBSTACLE_FULL_CACHE);
        if (status == CACHE_NO_MEMORY)
            leave_with_all(thread, OBSTACLE_MEMORY);
        if (status == CACHE_MUST_STEP || has_asked)
            step(thread, NULL);
        mappings_find(thread, thread->context.ip);
        leave_if_due(thread);
    }
}

static _Noreturn void run(struct thread *thread, struct arrival arrival)
{
    leave_if_due(thread);
    log_resume(thread);
    paths_sample(thread);
    struct block *block = cache_find(thread->context.ip, arrival.is_alone);
    if (needs_lock(block, arrival, thread->context.ip))
        block = translate(thread, arrival);

    log_hand_over(thread);
    leave_if_due(thread); /* the log or the block may have been lost with the channel */
    if (arrival.is_alone)
        pebs_begin_step(thread, block);
    dispatch_resume(thread, block->entry);
}

void dispatch_continue(struct thread *thread)
{
    run(thread, (struct arrival){0});
}

/* The thread has taken an edge, which is in its log. */
static _Noreturn void arrive(struct thread *thread, struct arrival arrival)
{
    if (thread->counted_step.block)
        arrival = (struct arrival){0}; /* the edges of a step are never linked */
    pebs_finish_step(thread);
    trigger_arrive(thread, arrival.edge);
    run(thread, arrival);
}

static bool is_canonical(uint64_t address)
{
    const unsigned address_bits = 48;
    uint64_t top = (uint64_t)((int64_t)address >> (address_bits - 1));
    /* With five levels of page tables, user addresses are longer. */
    return top + 1 <= 1 || memory_is_readable(address, 1);
}

/* It is the branch that faults on such a target, so undo it and let the processor try. */
static _Noreturn void fault_at_branch(struct thread *thread)
{
    const struct block *block = cache_edge(log_last_edge(thread))->block;
    uint32_t last = block->described.count - 1U;
    if (block->instructions[last].kind == TRACER_RETURN)
        REGISTER(thread, RSP) -= sizeof(uint64_t) + block->popped;
    else if (block->instructions[last].kind == TRACER_INDIRECT_CALL)
        REGISTER(thread, RSP) += sizeof(uint64_t);
    dispatch_stop_at_branch(thread, block);
    step(thread, NULL);
}

static _Noreturn void take_indirect_edge(struct thread *thread)
{
    thread->context.ip = REGISTER(thread, RAX);
    REGISTER(thread, RAX) = thread->saved_rax;
    REGISTER(thread, RCX) = thread->saved_rcx;
    if (!is_canonical(thread->context.ip))
        fault_at_branch(thread);
    if (thread->reason == REASON_CHECKPOINT)
        log_time(thread);
    arrive(thread, (struct arrival){.is_indirect = true});
}

static _Noreturn void pass_checkpoint(struct thread *thread)
{
    const uint32_t *cursor = pointer_to(thread->slot.cursor);
    const struct edge *edge = cache_edge(cursor[-1] >> 1);
    if (edge->kind == EDGE_INDIRECT)
        take_indirect_edge(thread);
    thread->context.ip = edge->target;
    REGISTER(thread, RCX) = thread->saved_rcx;
    log_time(thread);
    arrive(thread, (struct arrival){0});
}

static _Noreturn void emulate_ptwrite(struct thread *thread, struct edge *edge, size_t size)
{
    lock_acquire(&process.lock);
    struct accesses accesses = decode_accesses(&thread->context, size);
    lock_release(&process.lock);
    uint64_t payload = 0;
    process.has_emulated_ptwrite = true;
    if (!accesses.is_in_memory)
        memcpy(&payload, &accesses.first_operand, accesses.size);
    else if (memory_is_readable(accesses.first_operand, accesses.size))
        memcpy(&payload, pointer_to(accesses.first_operand), accesses.size);
    else
        step(thread, edge);

    log_edge(thread, edge->id);
    log_time(thread);
    log_event(thread, TRACER_EVENT_PTWRITE, accesses.size, (uint64_t[]){edge->target, payload}, 2);
    thread->context.ip += size;
    arrive(thread, (struct arrival){0});
}

static _Noreturn void take_edge(struct thread *thread, struct edge *edge)
{
    const struct block *block = edge->block;
    const struct tracer_instruction *last = &block->instructions[block->described.count - 1];
    thread->context.ip = edge->target;
    if (edge->kind == EDGE_EMULATED && last->kind == TRACER_SYSTEM_CALL)
        system_call_begin(thread, edge);
    if (edge->kind == EDGE_EMULATED && last->kind == TRACER_PTWRITE)
        emulate_ptwrite(thread, edge, last->size);
    if (edge->kind == EDGE_EMULATED)
        step(thread, edge);

    if (pebs_repeats_step(thread))
        dispatch_continue(thread);
    if (edge->kind == EDGE_DIRECT)
        log_edge(thread, edge->id);
    arrive(thread, (struct arrival){.edge = edge});
}

static _Noreturn void fail_guard(struct thread *thread, struct block *block)
{
    thread->context.ip = block->described.address;
    pebs_cancel_step(thread);
    /* Without counters, the bytes did differ, even if another thread has put them back since. */
    if (process.settings.counter_count && !block_has_changed(block))
        run(thread, (struct arrival){.is_alone = true});
    log_begin_pause(thread);
    lock_acquire(&process.lock);
    cache_discard(block);
    lock_release(&process.lock);
    dispatch_continue(thread);
}

static _Noreturn void begin_call(struct thread *thread, const struct block *block)
{
    thread->context.ip = block->described.address;
    REGISTER(thread, RCX) = thread->saved_rcx;
    arrive(thread, (struct arrival){0});
}

void dispatch(struct thread *thread)
{
    thread->entry_time = read_tsc();
    if (thread->on_signal_stack)
        signals_note_entry(thread);
    if (thread->late_signal.signal)
        signal_queue_late(thread);
    /* A vfork's child that died here might hold a lock that its parent needs. */
    if (thread->actions == &thread->own_actions)
        signals_hold(thread);

    uint32_t reason = (uint32_t)thread->reason;
    switch (reason) {
    case REASON_CHECKPOINT:
        pass_checkpoint(thread);
    case REASON_LOOKUP:
        take_indirect_edge(thread);
    case REASON_SYSTEM_CALL:
        system_call_end(thread);
        dispatch_continue(thread);
    case REASON_SIGNAL_RETURN:
        dispatch_continue(thread);
    default:
        if (reason & REASON_GUARD)
            fail_guard(thread, cache_edge(reason & ~(uint32_t)REASON_GUARD)->block);
        if (reason & REASON_CALL)
            begin_call(thread, cache_edge(reason & ~(uint32_t)REASON_CALL)->block);
        take_edge(thread, cache_edge(reason));
    }
}
