#include "signals.h"

#include <errno.h>
#include <linux/io_uring.h>

#include "actions.h"
#include "deferral.h"
#include "dispatch.h"
#include "leave.h"
#include "log.h"
#include "mappings.h"
#include "pebs.h"
#include "regions.h"
#include "system_calls.h"
#include "trigger.h"

#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif

enum {
    USER_CODE_SEGMENT = 0x33,
    SYSTEM_CALL_SIZE = 2,
};

static const uint8_t frame_indexes[TRACER_REGISTER_COUNT] = {
    REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
    REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
};

static void read_frame(ucontext_t *frame, struct tracer_context *context)
{
    for (int i = 0; i < TRACER_REGISTER_COUNT; i++)
        context->registers[i] = *frame_register(frame, frame_indexes[i]);
    context->flags = *frame_register(frame, REG_EFL);
}

static void write_frame(const struct tracer_context *context, ucontext_t *frame)
{
    for (int i = 0; i < TRACER_REGISTER_COUNT; i++)
        *frame_register(frame, frame_indexes[i]) = context->registers[i];
    *frame_register(frame, REG_RIP) = context->ip;
    *frame_register(frame, REG_EFL) = context->flags;
}

static uint64_t set_mask(uint64_t mask)
{
    uint64_t old = 0;
    system_call(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &old, sizeof(mask));
    return old;
}

void signals_note_hold(struct thread *thread, uint64_t mask)
{
    if (!thread->holds_signals)
        thread->signal_mask = mask;
    thread->holds_signals = true;
}

void signals_hold(struct thread *thread)
{
    signals_note_hold(thread, set_mask(UINT64_MAX));
}

void signals_release(struct thread *thread)
{
    thread->holds_signals = false;
    set_mask(thread->signal_mask);
}

void signals_allow_only_faults(struct thread *thread)
{
    signals_hold(thread);
    set_mask((thread->signal_mask | ~FAULT_SIGNALS) & ~SIGNAL_BIT(SIGTRAP));
}

static void note_stack_pointer(struct thread *thread, uint64_t stack_pointer)
{
    thread->on_signal_stack = stack_pointer - thread->signal_stack - 1 < thread->signal_stack_size;
    trigger_update_watch(thread);
}

void signals_set_stack(struct thread *thread, const stack_t *stack)
{
    thread->signal_stack = (uint64_t)stack->ss_sp;
    thread->signal_stack_size = stack->ss_flags & SS_DISABLE ? 0 : stack->ss_size;
    note_stack_pointer(thread, REGISTER(thread, RSP));
}

void signals_note_entry(struct thread *thread)
{
    signals_note_hold(thread, thread->entry_mask);
    note_stack_pointer(thread, REGISTER(thread, RSP));
}

/* The kernel restores the frame's vector registers and mask, and the thread enters the tracer. */
void signals_return(struct thread *thread, ucontext_t *frame)
{
    set_mask(UINT64_MAX);
    thread->holds_signals = false;
    thread->has_deferred_signal = false; /* it is queued, and the frame's mask now decides */
    note_stack_pointer(thread, *frame_register(frame, REG_RSP));
    thread->context.ip = *frame_register(frame, REG_RIP);
    thread->reason = REASON_SIGNAL_RETURN;
    *frame_register(frame, REG_RIP) = (uint64_t)stub_enter;
    stub_signal_return(frame);
}

/*
 * Some system calls wait with a mask of their own. A handler that ends the wait runs with that
 * mask, although its frame has the usual one. Returns its address, or 0.
 */
static uint64_t mask_of_wait(long number, ucontext_t *frame)
{
    uint64_t indirect = 0;
    switch (number) {
    case SYS_rt_sigsuspend:
        return *frame_register(frame, REG_RDI);
    case SYS_ppoll:
        return *frame_register(frame, REG_R10);
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
        return *frame_register(frame, REG_R8);
    case SYS_io_uring_enter:
        if (!(*frame_register(frame, REG_R10) & IORING_ENTER_EXT_ARG))
            return *frame_register(frame, REG_R8);
        indirect = *frame_register(frame, REG_R8);
        break;
    case SYS_pselect6:
    case SYS_io_pgetevents:
        indirect = *frame_register(frame, REG_R9);
        break;
    default:
        break;
    }
    return memory_is_readable(indirect, sizeof(uint64_t)) ? *(uint64_t *)pointer_to(indirect) : 0;
}

static uint64_t handler_mask(const struct action *action, int signal, uint64_t mask)
{
    return mask | action->mask | (action->flags & SA_NODEFER ? 0 : SIGNAL_BIT(signal));
}

/* The siginfo follows the kernel's ucontext. */
static siginfo_t *frame_info(ucontext_t *frame)
{
    return (siginfo_t *)(frame_mask(frame) + 1);
}

static bool is_fault(const siginfo_t *info)
{
    return (SIGNAL_BIT(info->si_signo) & FAULT_SIGNALS) && info->si_code > 0;
}

/* The process dies of the signal in its own code, so that a core file shows that. */
static _Noreturn void die(struct thread *thread, ucontext_t *frame)
{
    siginfo_t *info = frame_info(frame);
    log_mark(thread, is_fault(info) ? SOFTWARE_MARK_FATAL_FAULT : SOFTWARE_MARK_KILLED,
             (uint64_t)info->si_signo);
    actions_give_back_one(thread->actions, info->si_signo);
    signal_queue(info->si_signo, info);
    thread_set_current(NULL);
    stub_signal_return(frame);
}

/* The kernel fails a system call that it was about to restart, if a handler comes first. */
static void interrupt_restart(struct thread *thread, const struct action *action)
{
    bool fails = thread->restart == -TRACER_RESTART_IF_ASKED
                     ? !(action->flags & SA_RESTART)
                     : thread->restart && thread->restart != -TRACER_RESTART_ALWAYS;
    if (fails) {
        thread->context.ip += SYSTEM_CALL_SIZE;
        REGISTER(thread, RAX) = (uint64_t)-EINTR;
    }
    thread->restart = 0;
}

/* The context is the program's at the signal, and `mask` is the one that was in force. */
static _Noreturn void deliver(struct thread *thread, ucontext_t *frame, uint64_t mask)
{
    siginfo_t *info = frame_info(frame);
    int signal = info->si_signo;
    signal_restore_order(thread, info);
    log_stop(thread);
    lock_acquire(&process.lock);
    struct action action = actions_deliver(thread->actions, signal);
    lock_release(&process.lock);

    if (action_has_handler(&action))
        interrupt_restart(thread, &action);
    write_frame(&thread->context, frame);
    if (action.handler == (uint64_t)SIG_DFL && (SIGNAL_BIT(signal) & FAULT_SIGNALS))
        die(thread, frame);
    if (!action_has_handler(&action)) {
        signal_queue(signal, info); /* another thread has just changed the action */
        signals_return(thread, frame);
    }

    if (is_fault(info))
        log_mark(thread, SOFTWARE_MARK_CAUGHT_FAULT, (uint64_t)signal);
    uint64_t *return_address = (uint64_t *)frame - 1;
    *return_address = action.restorer;
    thread->context.ip = action.handler;
    thread->context.flags &= ~(uint64_t)(FLAG_TRAP | FLAG_DIRECTION | FLAG_RESUME);
    REGISTER(thread, RSP) = (uint64_t)return_address;
    REGISTER(thread, RAX) = 0;
    REGISTER(thread, RDI) = (uint64_t)signal;
    REGISTER(thread, RSI) = (uint64_t)info;
    REGISTER(thread, RDX) = (uint64_t)frame;
    thread->signal_mask = handler_mask(&action, signal, mask);
    signals_set_stack(thread, &frame->uc_stack);
    trigger_enter_handler(thread);
    dispatch_continue(thread);
}

/* From here on, every signal is held, and the frame has the program's own mask. */
static void begin_delivery(struct thread *thread, ucontext_t *frame)
{
    thread->entry_time = read_tsc();
    signals_note_hold(thread, *frame_mask(frame));
    *frame_mask(frame) = thread->signal_mask;
    if (thread->late_signal.signal)
        signal_queue_late(thread);
}

static void deliver_on_resume(struct thread *thread, void *frame)
{
    begin_delivery(thread, frame);
    pebs_cancel_step(thread);
    system_call_withdraw(thread);
    deliver(thread, frame, thread->signal_mask);
}

/* The kernel has just restored another frame, whose address the context has. */
static void deliver_on_return(struct thread *thread, void *frame)
{
    begin_delivery(thread, frame);
    read_frame(frame, &thread->context);
    deliver(thread, frame, thread->signal_mask);
}

/* The thread was about to make a system call, or the kernel has set it back to make it again. */
static void deliver_before_system_call(struct thread *thread, void *frame)
{
    begin_delivery(thread, frame);
    read_frame(frame, &thread->context);
    if (REGISTER(thread, RCX) == (uint64_t)stub_system_call_return) {
        REGISTER(thread, RCX) = thread->context.ip + SYSTEM_CALL_SIZE;
        thread->restart = 0;
        thread->unmade_call = NULL;
    }
    system_call_withdraw(thread);
    deliver(thread, frame, thread->signal_mask);
}

static void deliver_after_system_call(struct thread *thread, void *frame)
{
    begin_delivery(thread, frame);
    read_frame(frame, &thread->context);
    uint64_t mask = thread->signal_mask;
    uint64_t waiting_mask =
        REGISTER(thread, RAX) == (uint64_t)-EINTR ? mask_of_wait(thread->system_call, frame) : 0;
    if (memory_is_readable(waiting_mask, sizeof(mask)))
        mask = *(uint64_t *)pointer_to(waiting_mask);
    system_call_end(thread);
    deliver(thread, frame, mask);
}

/* Finds the instruction whose translation holds `code`, and puts back any register it borrowed. */
static uint32_t find_instruction(struct thread *thread, const struct block *block, uint64_t code)
{
    uint64_t start = block->described.code;
    uint32_t index = 0;
    for (; index + 1U < block->described.count &&
           code >= start + block->instructions[index].code_size;
         index++)
        start += block->instructions[index].code_size;
    if (code > start && block->instructions[index].borrowed != TRACER_RSP)
        thread->context.registers[block->instructions[index].borrowed] = thread->saved_rax;
    return index;
}

static void deliver_fault(struct thread *thread, void *frame)
{
    siginfo_t *info = frame_info(frame);
    uint64_t code = *frame_register(frame, REG_RIP);
    begin_delivery(thread, frame);
    read_frame(frame, &thread->context);
    lock_acquire(&process.lock);
    const struct block *block = cache_block_at(code);
    if (code < block->described.code)
        cache_discard((struct block *)block);
    lock_release(&process.lock);

    if (code < block->described.code) {
        /* The guard could not read the code, so see what happens when the thread goes there. */
        thread->context.ip = block->described.address;
        REGISTER(thread, RAX) = thread->saved_rax;
        REGISTER(thread, RCX) = thread->saved_rcx;
        pebs_cancel_step(thread);
        write_frame(&thread->context, frame);
        signals_return(thread, frame);
    }
    dispatch_stop_inside(thread, block, find_instruction(thread, block, code));
    if ((uint64_t)info->si_addr == code)
        info->si_addr = pointer_to(thread->context.ip);
    if (thread->context.flags & FLAG_TRAP)
        leave_soon(thread, OBSTACLE_SINGLE_STEP);
    deliver(thread, frame, thread->signal_mask);
}

/* The instruction has run at its own address and trapped, or else it has raised a signal. */
static void finish_step(struct thread *thread, void *frame)
{
    const siginfo_t *info = frame_info(frame);
    const struct edge *edge = thread->stepped_edge;
    uint64_t address = thread->context.ip, next = *frame_register(frame, REG_RIP);
    bool is_ours = info->si_signo == SIGTRAP && info->si_code == TRAP_TRACE;
    bool has_retired = is_ours || next != address;
    thread->is_stepping = false;
    begin_delivery(thread, frame);
    actions_end_step(thread->actions);
    log_begin_pause(thread);
    if (edge && has_retired)
        dispatch_enter_kernel(thread, edge);
    else if (edge)
        dispatch_stop_inside(thread, edge->block, edge->block->described.count - 1U);
    else if (has_retired)
        mappings_note_execution(thread, address);

    read_frame(frame, &thread->context);
    thread->context.ip = next;
    thread->context.flags &= ~(uint64_t)FLAG_TRAP;
    /* The kernel would have killed the process for a trap that it ignores or blocks. */
    bool is_refused = thread->signal_mask & SIGNAL_BIT(SIGTRAP) ||
                      thread->actions->entries[SIGTRAP - 1].handler == (uint64_t)SIG_IGN;
    if (!is_ours && info->si_signo == SIGTRAP && is_refused) {
        thread->actions->entries[SIGTRAP - 1] = (struct action){0};
        system_call(SYS_rt_sigaction, SIGTRAP, &(struct action){0}, NULL, sizeof(uint64_t));
        *frame_mask(frame) &= ~SIGNAL_BIT(SIGTRAP);
    }
    if (!is_ours)
        deliver(thread, frame, thread->signal_mask);
    write_frame(&thread->context, frame);
    if ((uint16_t)*frame_register(frame, REG_CSGSFS) != USER_CODE_SEGMENT)
        leave_through_frame(thread, OBSTACLE_32_BIT, frame);
    signals_return(thread, frame);
}

/* For a thread that has left. */
static const void *pass_on(int signal, const siginfo_t *info, ucontext_t *frame)
{
    uint64_t *ip = frame_register(frame, REG_RIP);
    size_t skipped = signal == SIGILL && is_fault(info) && process.has_emulated_ptwrite
                         ? decode_ptwrite_size(pointer_to(*ip))
                         : 0;
    *ip += skipped;
    if (skipped)
        return stub_no_handler;
    const struct action *action = &process_actions.entries[signal - 1];
    if (!action_has_handler(action) || (action->flags & SA_RESETHAND)) {
        actions_give_back_one(&process_actions, signal);
        signal_queue(signal, info);
        return stub_no_handler;
    }
    set_mask(handler_mask(action, signal, *frame_mask(frame)));
    return pointer_to(action->handler);
}

static bool is_between(uint64_t address, const uint8_t *start, const uint8_t *end)
{
    return address >= (uint64_t)start && address < (uint64_t)end;
}

const void *signal_arrive(int signal, siginfo_t *info, ucontext_t *frame)
{
    struct thread *thread = thread_current();
    if (!thread)
        return pass_on(signal, info, frame);

    uint64_t code = *frame_register(frame, REG_RIP);
    if (is_between(code, stub_resume_ready, stub_resume_end))
        stub_call(thread, frame, deliver_on_resume);
    if (code == (uint64_t)stub_enter && thread->reason == REASON_SIGNAL_RETURN)
        stub_call(thread, frame, deliver_on_return);
    if (code == (uint64_t)stub_system_call || code == (uint64_t)stub_old_system_call)
        stub_call(thread, frame, deliver_before_system_call);
    if (code == (uint64_t)stub_system_call_return || code == (uint64_t)stub_old_system_call_return)
        stub_call(thread, frame, deliver_after_system_call);
    if (is_fault(info) && thread->is_stepping)
        stub_call(thread, frame, finish_step);

    /* Other traps are those of breakpoint events, which may come at any instruction. */
    bool is_exact = is_fault(info) && (signal != SIGTRAP || info->si_code == TRAP_TRACE);
    if (is_exact && regions_find(code))
        stub_call(thread, frame, deliver_fault);
    if (!is_exact)
        signal_defer(thread, info, frame);

    /* The tracer itself has faulted, as when a file of code has been cut short. */
    system_call(SYS_rt_sigaction, signal, &(struct action){0}, NULL, sizeof(uint64_t));
    stub_signal_return(frame);
}
