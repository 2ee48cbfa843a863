/* The tracer's entry point, at which the recorder sets each thread of a process going. */
#include <sys/prctl.h>

#include "actions.h"
#include "cache.h"
#include "dispatch.h"
#include "leave.h"
#include "ranges.h"
#include "signals.h"
#include "system_calls.h"
#include "trigger.h"

static enum {
    NOT_STARTED,
    STARTED,
    CANNOT_ATTACH,
} state;

static bool lacks_memory;

/* The first thread to get here does this for all, before any of them runs the program. */
static void start_process(const struct tracer_boot *boot)
{
    process.settings = boot->settings;
    triggers_add(&boot->triggers);
    process.thread_count = boot->thread_count;
    leave_set_library(pointer_to(boot->library), boot->library_size);
    state = threads_attach(boot->segment, boot->thread_count) ? STARTED : CANNOT_ATTACH;
}

/* Zydis needs a GS base, so this comes once the first thread has one. */
static bool start_translation(const struct tracer_boot *boot)
{
    const struct tracer_range *ranges = pointer_to(boot->ranges);
    bool has_memory = cache_init();
    for (uint64_t i = boot->range_count; has_memory && i-- > 0;)
        has_memory = ranges_set(ranges[i]);
    decode_init();
    actions_take_over(&process_actions);
    return has_memory;
}

static void start_thread(struct thread *thread, const struct tracer_start *start)
{
    int tsc_mode = PR_TSC_ENABLE;
    system_call(SYS_prctl, PR_GET_TSC, &tsc_mode);
    thread->forbids_tsc = tsc_mode != PR_TSC_ENABLE;
    if (thread->forbids_tsc)
        system_call(SYS_prctl, PR_SET_TSC, PR_TSC_ENABLE);
    thread->entry_time = read_tsc();
    thread->pid = start->pid;
    thread->tid = start->tid;
    thread->context = start->context;
    thread->system_call = start->system_call;
    thread->holds_signals = true;
    thread->signal_mask = start->signal_mask;
    thread->actions = &process_actions;
    system_call_rewind(thread);

    stack_t stack = {0};
    system_call(SYS_sigaltstack, NULL, &stack);
    signals_set_stack(thread, &stack);
}

static _Noreturn void fail(const struct tracer_start *start, struct thread_memory memory)
{
    struct thread thread = {.context = start->context, .system_call = start->system_call};
    system_call_rewind(&thread);
    leave_at_start(memory, &thread.context, start->signal_mask);
}

__attribute__((visibility("default"))) _Noreturn void
tracer_start(const struct tracer_start *start);

void tracer_start(const struct tracer_start *start)
{
    const struct tracer_boot *boot = pointer_to(start->boot);
    struct thread_memory memory = {pointer_to(start->stack), pointer_to(start->exit_code)};
    lock_acquire(&process.lock);
    bool is_first = state == NOT_STARTED;
    if (is_first)
        start_process(boot);
    if (state == CANNOT_ATTACH) {
        lock_release(&process.lock);
        fail(start, memory);
    }

    struct thread *thread = thread_at_start(start->slot, memory);
    thread_set_current(thread);
    if (is_first)
        lacks_memory = !start_translation(boot);
    lock_release(&process.lock);

    start_thread(thread, start);
    if (lacks_memory)
        leave_with_all(thread, OBSTACLE_MEMORY);
    if (thread->forbids_tsc)
        leave_with_all(thread, OBSTACLE_NO_TSC);
    if (!thread->restart && !thread->on_signal_stack)
        system_call_finish_transfer(thread);
    dispatch_continue(thread);
}
