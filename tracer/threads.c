/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "threads.h"

#include "channel.h"
#include "clock.h"
#include "flow.h"
#include "generated.h"
#include "memory.h"
#include "pebs.h"
#include "system_calls.h"
#include "witness.h"

enum {
    NAME_SIZE = 16,
    FIRST_THREAD = 1,
    /* The longest that a busy thread keeps its packets from the recorder. */
    SEND_PERIOD_NS = 10 * 1000 * 1000,
};

struct thread {
    struct flow flow; /* the tid is 0 until the thread has been announced */
    struct pebs_counters counters;
    struct tracer_parent parent;
    uint64_t birth_time;
    char name[NAME_SIZE];
    bool is_waiting;
    struct wait wait;
};

static struct thread *threads; /* by Valgrind's ThreadId */
static ThreadId current;       /* whose trace is being written; VG_INVALID_THREADID for none */
static uint64_t last_send;     /* in real time */

static int32_t tid_of(ThreadId id)
{
    return threads[id].flow.stream.tid;
}

static void send_trace(void)
{
    if (current == VG_INVALID_THREADID)
        return;
    encoder_send();
    witness_send(tid_of(current));
}

static void interrupt_at(Addr ip)
{
    if (!flow_is_in_user_mode())
        return;
    witness_interrupt(ip);
    flow_interrupt(ip);
}

void threads_interrupt(void)
{
    if (current != VG_INVALID_THREADID)
        interrupt_at(VG_(get_IP)(current));
}

void threads_divert(Addr ip, Addr destination)
{
    interrupt_at(ip);
    flow_resume(destination);
}

void threads_take_snapshot(Addr ip)
{
    /* Each snapshot repeats the one before from its last PSB on, so put one at the very end. */
    interrupt_at(ip);
    threads[current].flow.stream.next_psb = 0;
    flow_resume(ip);
    send_trace();
    channel_send((struct tracer_message){.type = TRACER_SNAPSHOT}, NULL, 0);
}

static void select_thread(ThreadId id)
{
    threads_interrupt();
    send_trace();
    threads[current].counters = pebs_counters;
    current = id;
    pebs_counters = threads[id].counters;
    flow_select(id == VG_INVALID_THREADID ? NULL : &threads[id].flow);
}

/* For the calling thread, which another may have renamed through /proc. */
static void notice_new_name(ThreadId id)
{
    char name[NAME_SIZE] = "";
    VG_(prctl)(VKI_PR_GET_NAME, (Addr)name, 0, 0, 0);
    if (VG_(strcmp)(name, threads[id].name) == 0)
        return;
    VG_(strcpy)(threads[id].name, name);
    channel_send((struct tracer_message){.type = TRACER_RENAME, .time = clock_stamp()}, name,
                 VG_(strlen)(name));
}

static void end_wait(ThreadId id, bool was_timed)
{
    if (!threads[id].is_waiting)
        return;
    /* Another thread that is in the middle of its code must not be charged with this time. */
    threads_interrupt();
    clock_end_wait(threads[id].wait, was_timed);
    threads[id].is_waiting = false;
}

static struct thread offspring(ThreadId parent)
{
    struct thread child = {
        .counters = pebs_new_counters(),
        .parent = {VG_(getpid)(), tid_of(parent)},
        .birth_time = clock_stamp(),
    };
    VG_(strcpy)(child.name, threads[parent].name);
    return child;
}

static void on_create(ThreadId parent, ThreadId child)
{
    if (parent != VG_INVALID_THREADID)
        threads[child] = offspring(parent);
}

static void announce_birth(ThreadId id)
{
    struct thread *thread = &threads[id];
    if (tid_of(id))
        return;
    thread->flow.stream.tid = VG_(gettid)();
    struct tracer_message message = {
        .type = TRACER_FORK, .time = thread->birth_time, .parent = thread->parent};
    channel_send(message, NULL, 0);
}

static void announce_exit(ThreadId id)
{
    if (!tid_of(id))
        return;
    if (id == current)
        select_thread(VG_INVALID_THREADID);
    end_wait(id, false);
    struct tracer_message message = {.type = TRACER_EXIT, .tid = tid_of(id), .time = clock_stamp()};
    channel_send(message, NULL, 0);
    threads[id] = (struct thread){0};
}

static void on_run(ThreadId id, ULong blocks)
{
    (void)blocks;
    end_wait(id, false);
    if (id != current) {
        select_thread(id);
        notice_new_name(id);
    }
    flow_resume(VG_(get_IP)(id));
}

static void on_pause(ThreadId id, ULong blocks)
{
    (void)id, (void)blocks;
    uint64_t now = clock_note_running();
    if (now - last_send > SEND_PERIOD_NS) {
        send_trace();
        last_send = now;
    }
}

static void on_signal(ThreadId id, Int number, Bool has_own_stack)
{
    (void)number, (void)has_own_stack;
    if (id == current)
        threads_interrupt();
    end_wait(id, false);
}

static void before_system_call(ThreadId id, UInt number, UWord *arguments, UInt count)
{
    (void)count;
    if (!system_call_is_brief(number))
        send_trace();
    if (number == __NR_mmap)
        memory_expect_mapping(arguments[3]);
    threads[id].wait = clock_begin_wait();
    threads[id].is_waiting = true;
}

static void after_system_call(ThreadId id, UInt number, UWord *arguments, UInt count, SysRes result)
{
    (void)count;
    end_wait(id, system_call_was_timed(number, result));
    if (number == __NR_mmap)
        memory_expect_mapping(0);
    if (number == __NR_prctl && arguments[0] == VKI_PR_SET_NAME)
        notice_new_name(id);
}

/* The only thread of a new process. It is dated in the parent, whose maps it inherits as of then.
 */
static struct thread forked_thread;

static void before_fork(ThreadId id)
{
    select_thread(VG_INVALID_THREADID);
    forked_thread = offspring(id);
}

static void enter_child(ThreadId id)
{
    channel_enter_child();
    generated_forget();
    for (ThreadId other = 0; other < VG_N_THREADS; other++) {
        if (tid_of(other))
            threads[other] = (struct thread){0};
    }
    threads[id] = forked_thread;
    announce_birth(id);
}

void threads_init(const char *name)
{
    threads = VG_(calloc)("ptscope.threads", VG_N_THREADS, sizeof(*threads));
    struct thread *first = &threads[FIRST_THREAD];
    first->flow.stream.tid = VG_(gettid)();
    first->counters = pebs_new_counters();
    VG_(strncpy)(first->name, name, NAME_SIZE - 1);
    VG_(prctl)(VKI_PR_SET_NAME, (Addr)first->name, 0, 0, 0);

    clock_synchronize();
    struct tracer_message message = {
        .type = TRACER_EXEC, .time = clock_stamp(), .parent = {VG_(getppid)(), VG_(getppid)()}};
    channel_send(message, first->name, VG_(strlen)(first->name));

    VG_(track_pre_thread_ll_create)(on_create);
    VG_(track_pre_thread_first_insn)(announce_birth);
    VG_(track_pre_thread_ll_exit)(announce_exit);
    VG_(track_start_client_code)(on_run);
    VG_(track_stop_client_code)(on_pause);
    VG_(track_pre_deliver_signal)(on_signal);
    VG_(needs_syscall_wrapper)(before_system_call, after_system_call);
    VG_(atfork)(before_fork, NULL, enter_child);
}

void threads_finish(void)
{
    for (ThreadId id = FIRST_THREAD; id < VG_N_THREADS; id++)
        announce_exit(id);
}
