#include "leave.h"

#include <sys/prctl.h>
#include <time.h>

#include "actions.h"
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
    emit_exit_code(memory, &thread->context, thread->signal_mask);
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
    emit_exit_code(memory, context, signal_mask);
    run_exit_code(memory, context->flags);
}
