#include "record/software/tracee.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/map.h"
#include "base/monotonic.h"
#include "record/kernel/census.h"
#include "record/software/procfs.h"
#include "record/software/protocol.h"

enum {
    SYSTEM_CALL_STOP = SIGTRAP | 0x80,
    /* While one thread cannot be stopped, as on a slow disk, the others stand still. */
    MOST_STOP_WAIT_NS = 1000000000,
    STOP_POLL_NS = 20000,
    POLLS_PER_LOOK = 100,
    EVENT_SHIFT = 8, /* in the status that waitid() gives */
};

#define YAMA_PATH "/proc/sys/kernel/yama/ptrace_scope"

static struct error *cannot_seize(int tid, int cause)
{
    long tracer = procfs_number(tid, "TracerPid", 0, 0);
    int64_t scope = sysfs_number(YAMA_PATH, 0);
    if (cause == ESRCH)
        return error_numbered(cause, "there is no task %d", tid);
    if (tracer)
        return error_create("task %d is being traced by process %ld; detach that first", tid,
                            tracer);
    if (scope >= 3)
        return error_create("the software source needs ptrace, which " YAMA_PATH " has turned off "
                            "until the next boot");
    if (geteuid() != 0 && procfs_number(tid, "Uid", 0, -1) != geteuid())
        return error_create("task %d belongs to another user; run as that user, or as root", tid);
    if (geteuid() != 0 && scope)
        return error_create(
            "ptrace may not attach to task %d; run as root, or set " YAMA_PATH " to 0", tid);
    return error_from_errno(cause,
                            "the software source needs ptrace for a moment; run as root, "
                            "and in a container add the capability SYS_PTRACE: task %d",
                            tid);
}

static int seize(int tid, long options)
{
    return ptrace(PTRACE_SEIZE, tid, 0L, options | PTRACE_O_TRACESYSGOOD) == 0 ? 0 : errno;
}

/*
 * Returns the status of the thread's next stop, or 0 if it has died or the deadline has passed. A
 * death or an exec is left for the recorder's main loop. The kernel reports nothing of a dead
 * leader while its other threads wait to be reaped, so this polls.
 */
static int wait_for_stop(int tid, uint64_t deadline)
{
    siginfo_t info = {0};
    const int options = WEXITED | WSTOPPED | __WALL | WNOWAIT | WNOHANG;
    for (int polls = 1; waitid(P_PID, (id_t)tid, &info, options) == 0 && !info.si_pid; polls++) {
        if (monotonic_ns() > deadline || (polls % POLLS_PER_LOOK == 0 && procfs_has_ended(tid)))
            return 0;
        nanosleep(&(struct timespec){.tv_nsec = STOP_POLL_NS}, NULL);
    }
    if (!info.si_pid || info.si_code != CLD_TRAPPED ||
        info.si_status >> EVENT_SHIFT == PTRACE_EVENT_EXEC)
        return 0;
    waitid(P_PID, (id_t)tid, &info, WSTOPPED | __WALL | WNOHANG);
    return info.si_status;
}

/* The signal that a stop is about to deliver, or 0. */
static long signal_of(int status)
{
    return status >> EVENT_SHIFT || status == SYSTEM_CALL_STOP ? 0 : status;
}

static bool run_to_system_call_stop(int tid)
{
    int status = SYSTEM_CALL_STOP;
    do {
        ptrace(PTRACE_SYSCALL, tid, 0L, signal_of(status));
        status = wait_for_stop(tid, UINT64_MAX);
    } while (status && status != SYSTEM_CALL_STOP);
    return status;
}

static bool read_registers(int tid, struct tracee *tracee)
{
    tracee->tid = tid;
    return ptrace(PTRACE_GETREGS, tid, 0L, &tracee->registers) == 0;
}

/* Waits for the stop that PTRACE_INTERRUPT brings. Signals that come first are passed on. */
static bool finish_interrupt(int tid, uint64_t deadline, struct tracee *tracee)
{
    int status;
    while ((status = wait_for_stop(tid, deadline)) && signal_of(status)) {
        ptrace(PTRACE_INTERRUPT, tid, 0L, 0L); /* any stop uses up the request */
        ptrace(PTRACE_CONT, tid, 0L, signal_of(status));
    }
    if (!status || !read_registers(tid, tracee))
        return false;

    /* Some calls, such as epoll_wait, fail at any stop. The program should not see that. */
    struct user_regs_struct *registers = &tracee->registers;
    int64_t number = (int64_t)registers->orig_rax;
    if (number >= 0 && number != SYS_close && (int64_t)registers->rax == -EINTR) {
        registers->rax = (uint64_t)-TRACER_RESTART_IF_UNHANDLED;
        tracee_set_registers(tid, registers);
    }
    return true;
}

struct error *tracee_watch_exec(int tid)
{
    int cause = seize(tid, PTRACE_O_TRACEEXEC);
    return cause ? cannot_seize(tid, cause) : NULL;
}

bool tracee_take_stop(int tid, int status, struct tracee *tracee, int *former_tid)
{
    int stop = status >> 8, event = stop >> EVENT_SHIFT;
    unsigned long former = 0;
    if (event == PTRACE_EVENT_EXEC) {
        ptrace(PTRACE_GETEVENTMSG, tid, 0L, &former);
        *former_tid = (int)former;
        return run_to_system_call_stop(tid) && read_registers(tid, tracee);
    }
    if (event == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP)
        ptrace(PTRACE_LISTEN, tid, 0L, 0L); /* job control has stopped it */
    else
        ptrace(PTRACE_CONT, tid, 0L, signal_of(stop));
    return false;
}

void tracee_release_at_stop(int tid, int status)
{
    ptrace(PTRACE_DETACH, tid, 0L, signal_of(status >> 8));
}

void tracee_cancel_exec(int tid)
{
    struct tracee tracee;
    if (ptrace(PTRACE_INTERRUPT, tid, 0L, 0L) == 0 && finish_interrupt(tid, UINT64_MAX, &tracee))
        ptrace(PTRACE_DETACH, tid, 0L, 0L);
}

void tracee_release(const struct tracee *tracee)
{
    tracee_set_registers(tracee->tid, &tracee->registers);
    ptrace(PTRACE_DETACH, tracee->tid, 0L, 0L);
}

/* The kernel's io_uring workers are listed as threads, but run none of the program. */
static bool runs_no_code(int tid)
{
    char name[TASK_NAME_SIZE];
    procfs_name(tid, name);
    return strncmp(name, "iou-", strlen("iou-")) == 0 || procfs_has_ended(tid);
}

/* The sweeper of a recorder that was killed may hold the thread for a moment. */
static int seize_patiently(int tid)
{
    int cause = seize(tid, 0);
    for (int tries = 0; cause == EPERM && tries < 20; tries++) {
        nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
        cause = seize(tid, 0);
    }
    return cause;
}

/* Stops the threads that are not in `seen`, and adds them to it. */
static struct error *stop_new_threads(int pid, struct map *seen, tracee_list *tracees)
{
    int_list threads = {0};
    struct error *error = census_threads(pid, &threads);
    size_t interrupted = 0;
    for (size_t i = 0; !error && i < threads.count; i++) {
        int tid = threads.items[i];
        if (map_get(seen, (uint64_t)tid))
            continue;
        if (!map_put(seen, (uint64_t)tid, seen) || !vec_reserve(tracees, interrupted + 1)) {
            error = error_no_memory();
            break;
        }
        int cause = seize_patiently(tid);
        if (!cause && ptrace(PTRACE_INTERRUPT, tid, 0L, 0L) == 0)
            threads.items[interrupted++] = tid;
        else if (cause && !runs_no_code(tid))
            error = cannot_seize(tid, cause);
    }

    uint64_t deadline = monotonic_ns() + MOST_STOP_WAIT_NS;
    for (size_t i = 0; i < interrupted; i++) {
        int tid = threads.items[i];
        if (finish_interrupt(tid, deadline, &tracees->items[tracees->count]))
            tracees->count++;
        else if (!error && !procfs_has_ended(tid))
            error =
                error_create("thread %d is in a wait that cannot be interrupted; try again", tid);
    }
    vec_deinit(&threads);
    return error;
}

struct error *tracees_stop(int pid, tracee_list *tracees)
{
    struct map seen = {0};
    struct error *error = NULL;
    for (size_t known = SIZE_MAX; !error && seen.count != known;) {
        known = seen.count;
        error = stop_new_threads(pid, &seen, tracees);
    }
    map_deinit(&seen);
    if (!error && !tracees->count)
        error = cannot_seize(pid, ESRCH);
    while (error && tracees->count)
        tracee_release(&tracees->items[--tracees->count]);
    return error;
}

bool tracee_set_registers(int tid, const struct user_regs_struct *registers)
{
    return ptrace(PTRACE_SETREGS, tid, 0L, registers) == 0;
}

bool tracee_run_system_call(int tid, long *result)
{
    struct tracee returned;
    for (int stop = 0; stop < 2; stop++) { /* its entry, and its exit */
        if (!run_to_system_call_stop(tid))
            return false;
    }
    if (!read_registers(tid, &returned))
        return false;
    *result = (long)returned.registers.rax;
    return true;
}

bool tracee_get_mask(const struct tracee *tracee, uint64_t *mask)
{
    return ptrace(PTRACE_GETSIGMASK, tracee->tid, sizeof(*mask), mask) == 0;
}

bool tracee_set_mask(const struct tracee *tracee, uint64_t mask)
{
    return ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof(mask), &mask) == 0;
}

void tracee_end_wait(struct tracee *tracee, uint64_t address)
{
    if (tracee->registers.rip == address && tracer_is_restart((int64_t)tracee->registers.rax))
        tracee->registers.orig_rax = UINT64_MAX;
}

/* A stop would make such a call return with a part of its work done. */
static bool is_transfer(const struct procfs_wait *wait)
{
    bool waits_for_all = (wait->number == SYS_recvfrom && wait->arguments[3] & MSG_WAITALL) ||
                         (wait->number == SYS_recvmsg && wait->arguments[2] & MSG_WAITALL);
    return waits_for_all || wait->number == SYS_write || wait->number == SYS_writev ||
           wait->number == SYS_sendto || wait->number == SYS_sendmsg ||
           wait->number == SYS_sendfile;
}

void thread_end_wait(int tid, uint64_t address)
{
    struct tracee tracee;
    struct procfs_wait wait = procfs_wait_of(tid);
    if (wait.address != address || is_transfer(&wait) || seize(tid, 0) != 0)
        return;
    ptrace(PTRACE_INTERRUPT, tid, 0L, 0L);
    if (finish_interrupt(tid, monotonic_ns() + MOST_STOP_WAIT_NS, &tracee)) {
        tracee_end_wait(&tracee, address);
        tracee_release(&tracee);
    }
}
