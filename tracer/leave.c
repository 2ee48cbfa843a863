#include "leave.h"

#include <sys/prctl.h>
#include <time.h>

#include "actions.h"
#include "assembler.h"
#include "cache.h"
#include "channel.h"
#include "log.h"
#include "ranges.h"
#include "signals.h"

enum {
    MOST_WAIT_MS = 1000
};

static void *library;
static size_t library_size;

void leave_set_library(void *memory, size_t size)
{
    library = memory;
    library_size = size;
}

bool leave_is_due(const struct thread *thread)
{
    return process.obstacle || thread->log_is_closed || !channel_is_open();
}

/* The thread's state is gone once this returns, and its signals are blocked. */
static void give_up_state(struct thread *thread)
{
    log_stop(thread);
    log_mark(thread, SOFTWARE_MARK_UNTRACED, process.obstacle);
    if (channel_is_open())
        channel_send(thread, &(struct tracer_message){.type = TRACER_END}, NULL, 0);
    if (thread->forbids_tsc)
        system_call(SYS_prctl, PR_SET_TSC, PR_TSC_SIGSEGV);
    thread_set_current(NULL);

    lock_acquire(&process.lock);
    thread->has_left = true;
    bool is_last = --process.thread_count == 0;
    if (is_last || thread->actions == &thread->own_actions)
        actions_give_back(thread->actions);
    if (is_last) {
        cache_release();
        ranges_release();
        threads_release();
        memory_unmap(library, library_size);
    }
    lock_release(&process.lock);
}

static void put_system_call(uint8_t **at, uint32_t number, const uint64_t arguments[4])
{
    static const uint8_t registers[] = {TRACER_RDI, TRACER_RSI, TRACER_RDX, TRACER_R10};
    for (size_t i = 0; i < ARRAY_SIZE(registers); i++)
        put_move(at, registers[i], arguments[i]);
    PUT(at, "\xb8"); /* mov $number, %eax */
    put_32(at, number);
    PUT(at, "\x0f\x05");
}

static void put_registers(uint8_t **at, const struct tracer_context *context, unsigned chosen)
{
    for (unsigned i = 0; i < TRACER_REGISTER_COUNT; i++) {
        if (chosen >> i & 1)
            put_move(at, i, context->registers[i]);
    }
}

/*
 * Code that unmaps the stack, sets the signal mask and loads the context, using no memory but its
 * own TRACER_EXIT_CODE_SIZE bytes. It is called with the flags to restore.
 */
static void write_exit_code(struct thread_memory memory, const struct tracer_context *context,
                            uint64_t signal_mask)
{
    uint8_t *mask = memory.exit_code + TRACER_EXIT_CODE_SIZE - sizeof(signal_mask);
    uint8_t *at = memory.exit_code;
    __builtin_memcpy(mask, &signal_mask, sizeof(signal_mask));
    PUT(&at, "\x57\x9d"); /* push %rdi; popf */
    /* A handler may run as soon as the mask is set, so all that can be is loaded before that. */
    const unsigned used = 1 << TRACER_RAX | 1 << TRACER_RCX | 1 << TRACER_RDX | 1 << TRACER_RSI |
                          1 << TRACER_RDI | 1 << TRACER_R10 | 1 << TRACER_R11;
    put_registers(&at, context, ~used);
    put_system_call(&at, SYS_munmap, (uint64_t[4]){(uint64_t)memory.stack, TRACER_STACK_SIZE});
    put_system_call(&at, SYS_rt_sigprocmask,
                    (uint64_t[4]){SIG_SETMASK, (uint64_t)mask, 0, sizeof(signal_mask)});
    put_registers(&at, context, used);
    emit_jump(&(struct emitter){.hot = at}, pointer_to(context->ip));
}

static _Noreturn void run_exit_code(struct thread_memory memory, uint64_t flags)
{
    ((void (*)(uint64_t))memory.exit_code)(flags);
    __builtin_unreachable();
}

static _Noreturn void leave(struct thread *thread)
{
    struct thread_memory memory = thread->memory;
    uint64_t flags = thread->context.flags;
    signals_hold(thread);
    write_exit_code(memory, &thread->context, thread->signal_mask);
    give_up_state(thread);
    run_exit_code(memory, flags);
}

void leave_if_due(struct thread *thread)
{
    if (leave_is_due(thread))
        leave(thread);
}

void leave_soon(struct thread *thread, enum software_obstacle obstacle)
{
    uint32_t none = OBSTACLE_NONE;
    if (channel_is_open() && atomic_compare_exchange_strong(&process.obstacle, &none, obstacle)) {
        struct tracer_message message = {.type = TRACER_MEETS_OBSTACLE, .obstacle = obstacle};
        channel_ask(thread, &message, NULL, 0);
    }
}

/* A seccomp filter may apply to all threads, and forbid what they need in order to leave. */
void leave_with_all(struct thread *thread, enum software_obstacle obstacle)
{
    leave_soon(thread, obstacle);
    for (int waited = 0; obstacle == OBSTACLE_SECCOMP && waited < MOST_WAIT_MS; waited++) {
        if (process.thread_count == 1 || thread->actions == &thread->own_actions)
            break;
        system_call(SYS_nanosleep, &(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    leave(thread);
}

void leave_through_frame(struct thread *thread, enum software_obstacle obstacle, void *frame)
{
    leave_soon(thread, obstacle);
    give_up_state(thread);
    stub_signal_return(frame);
}

void leave_at_start(struct thread_memory memory, const struct tracer_context *context,
                    uint64_t signal_mask)
{
    write_exit_code(memory, context, signal_mask);
    run_exit_code(memory, context->flags);
}
