#include "tasks.h"

#include <fcntl.h>
#include <linux/sched.h>

#include "actions.h"
#include "cache.h"
#include "channel.h"
#include "dispatch.h"
#include "leave.h"
#include "log.h"
#include "signals.h"
#include "system_calls.h"

struct clone_request {
    uint64_t flags;
    uint64_t stack_top; /* 0 to keep the parent's */
};

static struct clone_request read_request(const struct thread *thread)
{
    const struct clone_args *arguments = pointer_to(REGISTER(thread, RDI));
    switch (thread->system_call) {
    case SYS_vfork:
        return (struct clone_request){.flags = CLONE_VM | CLONE_VFORK};
    case SYS_clone:
        return (struct clone_request){(uint32_t)REGISTER(thread, RDI), REGISTER(thread, RSI)};
    case SYS_clone3:
        if (!memory_is_readable((uint64_t)arguments, CLONE_ARGS_SIZE_VER0))
            return (struct clone_request){.flags = CLONE_VM}; /* the kernel will refuse it */
        return (struct clone_request){arguments->flags, arguments->stack + arguments->stack_size};
    default:
        return (struct clone_request){0};
    }
}

static void inherit(struct thread *child, const struct thread *parent, struct clone_request request)
{
    child->clone_flags = request.flags;
    child->pid = parent->pid;
    child->tid = parent->tid;
    child->system_call = parent->system_call;
    child->context = parent->context;
    REGISTER(child, RAX) = 0;
    if (request.stack_top)
        REGISTER(child, RSP) = request.stack_top;
    system_call_end(child);

    child->holds_signals = true;
    child->signal_mask = parent->signal_mask;
    child->actions = parent->actions;
    if (!(request.flags & CLONE_SIGHAND)) {
        child->own_actions = *parent->actions;
        child->own_actions.stepping_threads = 0;
        child->actions = &child->own_actions;
    }
}

/* The lock is held throughout, so that the child's copy of the cache is whole. */
static long fork_process(struct thread *parent, struct clone_request request)
{
    struct thread *child = thread_create_for_fork(parent);
    if (!child) {
        lock_release(&process.lock);
        leave_with_all(parent, OBSTACLE_MEMORY);
    }
    inherit(child, parent, request);
    child->clone_time = log_now(parent);
    long result = stub_clone(parent, child);
    parent->entry_time = read_tsc();
    threads_after_fork_in_parent(child);
    lock_release(&process.lock);
    return result;
}

static long clone_in_same_memory(struct thread *parent, struct clone_request request)
{
    struct thread *child = thread_create(parent);
    if (child) {
        inherit(child, parent, request);
        process.thread_count++;
    }
    lock_release(&process.lock);
    if (!child)
        leave_with_all(parent, OBSTACLE_MEMORY);

    child->clone_time = log_now(parent);
    long result = stub_clone(parent, child);
    /* After a vfork, the child has run another program or has died, and so cannot do this. */
    if (is_error(result) || (request.flags & CLONE_VFORK)) {
        lock_acquire(&process.lock);
        if (!child->has_left) {
            process.thread_count--;
            channel_send(child, &(struct tracer_message){.type = TRACER_END}, NULL, 0);
            thread_retire(child);
        }
        lock_release(&process.lock);
    }
    return result;
}

long task_clone(struct thread *parent)
{
    struct clone_request request = read_request(parent);
    signals_hold(parent); /* the child starts with its parent's GS base */
    log_begin_pause(parent);
    lock_acquire(&process.lock);
    return request.flags & CLONE_VM ? clone_in_same_memory(parent, request)
                                    : fork_process(parent, request);
}

/* In another PID namespace than the recorder's, a thread must ask what it is called there. */
static void announce(struct thread *thread)
{
    bool is_process = !(thread->clone_flags & CLONE_THREAD);
    struct tracer_message message = {
        .type = TRACER_BEGIN,
        .task = {(int32_t)system_call(SYS_gettid), thread->pid, thread->tid, thread->clone_time,
                 is_process},
    };
    thread->tid = message.task.id;
    if (system_call(is_process ? SYS_getppid : SYS_getpid) == thread->pid) {
        channel_send(thread, &message, NULL, 0);
    } else {
        const struct tracer_reply *reply = channel_ask(thread, &message, NULL, 0);
        thread->tid = reply ? reply->id : thread->tid;
    }
    if (is_process)
        thread->pid = thread->tid;
}

void task_begin(struct thread *thread)
{
    thread->entry_time = read_tsc();
    thread_set_current(thread);
    if (!(thread->clone_flags & CLONE_VM)) {
        process.lock = (struct lock){0};
        threads_after_fork_in_child(thread);
        cache_discard_generated();
        process_actions = thread->own_actions;
        thread->actions = &process_actions;
    }
    if (thread->clone_flags & CLONE_CLEAR_SIGHAND)
        actions_take_over(thread->actions);

    stack_t stack = {0};
    system_call(SYS_sigaltstack, NULL, &stack);
    signals_set_stack(thread, &stack);
    announce(thread);
    dispatch_continue(thread);
}

void task_exit(struct thread *thread)
{
    long status = (long)REGISTER(thread, RDI);
    lock_acquire(&process.lock);
    /* Threads that have left may outlive this one, and must get their handlers back. */
    if (process.thread_count == 1 && leave_is_due(thread)) {
        lock_release(&process.lock);
        leave_if_due(thread);
    }
    channel_send(thread, &(struct tracer_message){.type = TRACER_END}, NULL, 0);
    thread->has_left = true;
    process.thread_count--;
    thread_retire(thread);
    stub_exit(&process.lock, status);
}

/* The bytes of a string that can be read, without its terminator, up to `most`. */
static size_t readable_length(uint64_t address, size_t most)
{
    const volatile char *string = pointer_to(address);
    size_t length = 0;
    for (; length < most; length++) {
        bool is_new_page = !length || (address + length) % TRACER_PAGE_SIZE == 0;
        if ((is_new_page && !memory_is_readable(address + length, 1)) || !string[length])
            break;
    }
    return length;
}

enum software_obstacle task_prepare_exec(struct thread *thread)
{
    bool has_folder = thread->system_call == SYS_execveat;
    uint64_t path = has_folder ? REGISTER(thread, RSI) : REGISTER(thread, RDI);
    struct tracer_message message = {
        .type = TRACER_EXEC, .folder = has_folder ? (int32_t)REGISTER(thread, RDI) : AT_FDCWD};
    const struct tracer_reply *reply =
        channel_ask(thread, &message, pointer_to(path), readable_length(path, TRACER_MAX_PAYLOAD));
    return reply ? reply->obstacle : OBSTACLE_NONE;
}

void task_fail_exec(struct thread *thread)
{
    channel_ask(thread, &(struct tracer_message){.type = TRACER_EXEC_FAILED}, NULL, 0);
}
