#include "system_calls.h"

#include <asm/prctl.h>
#include <errno.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "actions.h"
#include "channel.h"
#include "dispatch.h"
#include "leave.h"
#include "log.h"
#include "mappings.h"
#include "signals.h"
#include "tasks.h"

enum {
    INSTRUCTION_SIZE = 2,
    OPCODE_INT = 0xcd,
    ENABLE_SHADOW_STACK = 0x5001,   /* ARCH_SHSTK_ENABLE, of Linux 6.6 */
    SET_SYSCALL_USER_DISPATCH = 59, /* of Linux 5.11 */
    NAME_SIZE = 16,
    NO_SYSTEM_CALL = -1,
};

/* The call's own time is the program's, so it must be part of no pause. */
long system_call_make(struct thread *thread)
{
    if (thread->pause_start)
        log_now(thread);
    long result = system_call((long)REGISTER(thread, RAX), REGISTER(thread, RDI),
                              REGISTER(thread, RSI), REGISTER(thread, RDX), REGISTER(thread, R10),
                              REGISTER(thread, R8), REGISTER(thread, R9));
    thread->entry_time = read_tsc();
    return result;
}

void system_call_rewind(struct thread *thread)
{
    int64_t result = (int64_t)REGISTER(thread, RAX);
    thread->restart = 0;
    if (thread->system_call == NO_SYSTEM_CALL || !tracer_is_restart(result))
        return;
    thread->restart = result;
    thread->context.ip -= INSTRUCTION_SIZE;
    REGISTER(thread, RAX) =
        result == -TRACER_RESTART_BY_BLOCK ? SYS_restart_syscall : (uint64_t)thread->system_call;
}

/* The size that a call would not have returned short of, had nothing stopped its thread; or 0. */
static uint64_t whole_transfer(const struct thread *thread)
{
    bool is_whole = thread->system_call == SYS_write || thread->system_call == SYS_sendto ||
                    (thread->system_call == SYS_recvfrom &&
                     (REGISTER(thread, R10) & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL);
    return is_whole ? REGISTER(thread, RDX) : 0;
}

void system_call_finish_transfer(struct thread *thread)
{
    uint64_t done = REGISTER(thread, RAX), size = whole_transfer(thread);
    if ((int64_t)done <= 0 || done >= size)
        return;
    thread->is_finishing_transfer = true;
    signals_release(thread);
    long more = thread->has_deferred_signal
                    ? 0
                    : system_call(thread->system_call, REGISTER(thread, RDI),
                                  REGISTER(thread, RSI) + done, size - done, REGISTER(thread, R10),
                                  REGISTER(thread, R8), REGISTER(thread, R9));
    thread->is_finishing_transfer = false;
    signals_hold(thread);
    thread->entry_time = read_tsc();
    REGISTER(thread, RAX) += is_error(more) ? 0 : (uint64_t)more;
}

void system_call_cut_transfer(ucontext_t *frame)
{
    greg_t *registers = frame->uc_mcontext.gregs;
    const uint8_t *next = pointer_to((uint64_t)registers[REG_RIP]);
    greg_t number = registers[REG_RAX];
    if (next[0] == 0x0f && next[1] == 0x05 &&
        (number == SYS_write || number == SYS_sendto || number == SYS_recvfrom)) {
        registers[REG_RIP] += INSTRUCTION_SIZE;
        registers[REG_RAX] = -EINTR;
    }
}

/* Once anything else has been logged, the call can only look like one that was restarted. */
void system_call_withdraw(struct thread *thread)
{
    const struct edge *edge = thread->unmade_call;
    thread->unmade_call = NULL;
    if (edge && log_position(thread) == thread->unmade_call_position)
        dispatch_stop_at_branch(thread, edge->block);
}

static bool is_exec(const struct thread *thread)
{
    return thread->system_call == SYS_execve || thread->system_call == SYS_execveat;
}

void system_call_end(struct thread *thread)
{
    thread->unmade_call = NULL;
    thread->context.ip += INSTRUCTION_SIZE;
    if (thread->system_call != NO_SYSTEM_CALL) {
        REGISTER(thread, RCX) = thread->context.ip;
        REGISTER(thread, R11) = thread->context.flags;
    }
    if (is_exec(thread))
        task_fail_exec(thread);
    /* The recorder ends a wait with such a result when it wants the thread to leave. */
    system_call_rewind(thread);
}

/* What the call would do that the tracer cannot live with. */
static enum software_obstacle find_obstacle(const struct thread *thread)
{
    uint64_t operation = (uint32_t)REGISTER(thread, RDI), argument = REGISTER(thread, RSI);
    switch (thread->system_call) {
    case SYS_arch_prctl:
        return operation == ENABLE_SHADOW_STACK                       ? OBSTACLE_SHADOW_STACK
               : operation == ARCH_SET_GS || operation == ARCH_GET_GS ? OBSTACLE_GS
                                                                      : OBSTACLE_NONE;
    case SYS_prctl:
        if (operation == PR_SET_TSC && argument == PR_TSC_SIGSEGV)
            return OBSTACLE_NO_TSC;
        if (operation == SET_SYSCALL_USER_DISPATCH && argument)
            return OBSTACLE_SECCOMP;
        /* Without a filter, as here and below, a program is only asking what the kernel has. */
        return operation == PR_SET_SECCOMP &&
                       (argument == SECCOMP_MODE_STRICT || REGISTER(thread, RDX))
                   ? OBSTACLE_SECCOMP
                   : OBSTACLE_NONE;
    case SYS_seccomp:
        return (operation == SECCOMP_SET_MODE_STRICT && !argument) ||
                       (operation == SECCOMP_SET_MODE_FILTER && REGISTER(thread, RDX))
                   ? OBSTACLE_SECCOMP
                   : OBSTACLE_NONE;
    case SYS_rt_sigreturn: {
        const ucontext_t *frame = pointer_to(REGISTER(thread, RSP));
        return memory_is_readable((uint64_t)frame, offsetof(ucontext_t, uc_sigmask)) &&
                       (frame->uc_mcontext.gregs[REG_EFL] & FLAG_TRAP)
                   ? OBSTACLE_SINGLE_STEP
                   : OBSTACLE_NONE;
    }
    default:
        return OBSTACLE_NONE;
    }
}

static long rename_thread(struct thread *thread)
{
    char name[NAME_SIZE] = "";
    long result = system_call_make(thread);
    if (!result && !system_call(SYS_prctl, PR_GET_NAME, name))
        channel_send(thread, &(struct tracer_message){.type = TRACER_RENAME}, name, sizeof(name));
    return result;
}

static _Noreturn void finish(struct thread *thread, long result)
{
    REGISTER(thread, RAX) = (uint64_t)result;
    system_call_end(thread);
    dispatch_continue(thread);
}

/* The stub would let signals through, and a handler must not run once the exit has been told. */
static long exit_process(struct thread *thread)
{
    log_mark(thread, SOFTWARE_MARK_EXIT, (uint8_t)REGISTER(thread, RDI));
    channel_send(thread, &(struct tracer_message){.type = TRACER_END_ALL}, NULL, 0);
    log_hand_over(thread);
    return system_call(SYS_exit_group, REGISTER(thread, RDI));
}

/* Returns if the call is to be made from the stub. */
static void intercept(struct thread *thread)
{
    switch (thread->system_call) {
    case SYS_mmap:
        finish(thread, mappings_map(thread));
    case SYS_munmap:
        finish(thread, mappings_unmap(thread));
    case SYS_mremap:
        finish(thread, mappings_remap(thread));
    case SYS_mprotect:
    case SYS_pkey_mprotect:
        finish(thread, mappings_protect(thread));
    case SYS_rt_sigaction:
        finish(thread, actions_change(thread));
    case SYS_fork:
    case SYS_vfork:
    case SYS_clone:
    case SYS_clone3:
        finish(thread, task_clone(thread));
    case SYS_exit:
        task_exit(thread);
    case SYS_exit_group:
        finish(thread, exit_process(thread));
    case SYS_rt_sigreturn:
        if (memory_is_readable(REGISTER(thread, RSP), offsetof(ucontext_t, uc_sigmask)))
            signals_return(thread, pointer_to(REGISTER(thread, RSP)));
        break;
    case SYS_prctl:
        if ((int)REGISTER(thread, RDI) == PR_SET_NAME)
            finish(thread, rename_thread(thread));
        break;
    default:
        break;
    }
}

/* The thread comes back to the call after its signal, or makes it by itself once it has left. */
static _Noreturn void stop_before_call(struct thread *thread, const struct block *block,
                                       enum software_obstacle obstacle)
{
    dispatch_stop_inside(thread, block, block->described.count - 1U);
    if (obstacle)
        leave_with_all(thread, obstacle);
    dispatch_continue(thread);
}

void system_call_begin(struct thread *thread, const struct edge *edge)
{
    /* Any prefixes are skipped, as they are when the kernel restarts a call. */
    const struct block *block = edge->block;
    thread->context.ip +=
        block->instructions[block->described.count - 1].size - (size_t)INSTRUCTION_SIZE;
    /* The 32-bit interface has other numbers, and no 64-bit program manages itself through it. */
    bool is_old = *(const uint8_t *)pointer_to(thread->context.ip) == OPCODE_INT;
    thread->system_call = is_old ? NO_SYSTEM_CALL : (int32_t)REGISTER(thread, RAX);
    if (thread->system_call == SYS_exit || thread->system_call == SYS_exit_group)
        signals_hold(thread); /* one that was deferred now would be lost with the thread */

    enum software_obstacle obstacle = find_obstacle(thread);
    if (obstacle || thread->has_deferred_signal || leave_is_due(thread))
        stop_before_call(thread, block, obstacle);
    /* Waiting for the recorder logs a pause, after which the call could not be withdrawn. */
    enum software_obstacle of_exec = is_exec(thread) ? task_prepare_exec(thread) : OBSTACLE_NONE;
    if (thread->has_deferred_signal)
        stop_before_call(thread, block, OBSTACLE_NONE);

    dispatch_enter_kernel(thread, edge);
    if (of_exec)
        log_event(thread, TRACER_EVENT_UNTRACED_EXEC, 0, (uint64_t[]){of_exec}, 1);
    thread->unmade_call_position = log_position(thread);
    intercept(thread);
    thread->unmade_call = edge;
    dispatch_resume(thread, is_old ? stub_old_system_call : stub_system_call);
}
