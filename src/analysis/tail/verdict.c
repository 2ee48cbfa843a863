/*
 * Decides which threads of a process crashed. A fault, a kill from outside and another thread's
 * exit all leave the same flow: the thread stops before an instruction, and is not seen again. So
 * that is a crash only with other evidence, and without any the verdict says that it is unknown.
 */
#include <signal.h>
#include <sys/wait.h>

#include "analysis/tail/collector.h"
#include "perfdata/software.h"

enum {
    /* The kernel stops a crashed process's other threads within so many nanoseconds. */
    GROUP_EXIT_TIME = 1000000
};

struct evidence {
    struct process_end end;
    bool marks_faults; /* The recording names each thread that has a fault. */
};

static bool is_crash_signal(int signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
           signal == SIGTRAP || signal == SIGABRT || signal == SIGSYS;
}

static bool is_known(struct process_end end)
{
    return end.has_exited || end.signal;
}

static struct process_end find_end(const struct thread_tail *threads, size_t count,
                                   const struct perf_file *file)
{
    struct process_end end = {0};
    bool is_over = false;
    for (const struct thread_tail *thread = threads; thread < threads + count; thread++) {
        if (thread->ending.process.faulter || (!is_known(end) && is_known(thread->ending.process)))
            end = thread->ending.process;
        is_over |= thread->has_exited;
    }
    struct perf_command_end command = file->features.command_end;
    if (is_known(end) || !is_over || !command.pid || command.pid != threads->thread.pid)
        return end;
    if (WIFSIGNALED(command.status))
        return (struct process_end){.signal = (uint8_t)WTERMSIG(command.status)};
    return (struct process_end){.has_exited = true, .status = (uint8_t)WEXITSTATUS(command.status)};
}

/* UD2 and HLT are how compilers and run-time libraries make a program fault. */
static bool always_faults(const struct tail_instruction *instruction)
{
    struct code_bytes code = instruction->code;
    return !is_kernel_address(instruction->location.address) &&
           ((code.size == 2 && code.data[0] == 0x0f && code.data[1] == 0x0b) ||
            (code.size == 1 && code.data[0] == 0xf4));
}

static enum verdict weigh(const struct thread_tail *thread, struct evidence evidence)
{
    const struct ending *ending = &thread->ending;
    struct process_end end = evidence.end;
    enum verdict by_signal = is_crash_signal(end.signal) ? VERDICT_CRASH
                             : is_known(end)             ? VERDICT_NO_CRASH
                                                         : VERDICT_UNKNOWN;
    switch (ending->kind) {
    case ENDING_FAULT:
        if (evidence.marks_faults)
            return end.faulter == thread->thread.tid ? VERDICT_CRASH : VERDICT_NO_CRASH;
        return by_signal && always_faults(&ending->instruction) ? VERDICT_CRASH : by_signal;
    case ENDING_SIGNAL:
        /* A handler that exits may have caught a fault, or a request to stop. */
        if (ending->is_in_fault_handler || always_faults(&ending->instruction))
            return VERDICT_CRASH;
        return end.has_exited && end.status && !evidence.marks_faults ? VERDICT_UNKNOWN : by_signal;
    case ENDING_RAISE:
        return by_signal;
    case ENDING_TRAP:
        return by_signal ? VERDICT_CRASH : VERDICT_NO_CRASH;
    case ENDING_ABORT:
    case ENDING_STACK_PROTECTOR:
    case ENDING_BAD_RETURN:
    case ENDING_BAD_CALL:
    case ENDING_BAD_JUMP:
        return VERDICT_CRASH;
    default:
        return VERDICT_NO_CRASH;
    }
}

/* Leaves a fault only to the thread that most likely had it, and to none if another explains all.
 */
static void choose_fault(struct thread_tail *threads, size_t count, struct process_end end,
                         bool run_one_at_a_time)
{
    bool is_explained = false;
    uint64_t last = 0;
    for (const struct thread_tail *thread = threads; thread < threads + count; thread++) {
        const struct ending *ending = &thread->ending;
        is_explained |= (ending->kind != ENDING_FAULT && ending->verdict) ||
                        (ending->kind == ENDING_EXIT && !end.signal);
        last = MAX(last, ending->time);
    }
    uint64_t earliest = last - (run_one_at_a_time ? 0 : MIN(last, (uint64_t)GROUP_EXIT_TIME));
    uint64_t first_stop = UINT64_MAX;
    for (const struct thread_tail *thread = threads; thread < threads + count; thread++) {
        if (thread->ending.kind == ENDING_FAULT && thread->ending.time >= earliest)
            first_stop = MIN(first_stop, thread->ending.time);
    }
    for (struct thread_tail *thread = threads; thread < threads + count; thread++) {
        struct ending *ending = &thread->ending;
        if (ending->kind == ENDING_FAULT && (is_explained || ending->time != first_stop) &&
            !always_faults(&ending->instruction))
            ending->verdict = VERDICT_NO_CRASH;
    }
}

/* Gives the ending the kind that suits its verdict. */
static void settle_kind(struct ending *ending)
{
    bool is_stop = ending->kind == ENDING_FAULT || ending->kind == ENDING_SIGNAL;
    /* Hardware does not return to an address that is not canonical, but faults at the return. */
    if (is_stop && ending->verdict == VERDICT_CRASH && ending->instruction.kind == INSN_RETURN)
        ending->kind = ENDING_BAD_RETURN;
    if (ending->kind != ENDING_BAD_RETURN && ending->returner.function) {
        ending->location = ending->returner;
        ending->returner = (struct location){0};
    }
    if (ending->verdict != VERDICT_NO_CRASH)
        return;
    if (ending->kind == ENDING_FAULT)
        ending->kind = ENDING_INTERRUPTED;
    else if (ending->kind == ENDING_SIGNAL && ending->process.has_exited)
        ending->kind = ENDING_EXIT;
    else if (ending->kind == ENDING_SIGNAL || ending->kind == ENDING_RAISE ||
             ending->kind == ENDING_TRAP)
        ending->kind = ENDING_SYSTEM_CALL;
}

/* Tells the death of a process that no thread is blamed for, on the thread that stands for it. */
static void tell_signal(struct thread_tail *threads, size_t count, struct process_end end)
{
    struct thread_tail *chosen = NULL;
    for (struct thread_tail *thread = threads; thread < threads + count; thread++) {
        if (thread->ending.verdict)
            return;
        bool is_later = !chosen || thread->last_time > chosen->last_time;
        if (thread->has_exited && (end.faulter ? thread->thread.tid == end.faulter : is_later))
            chosen = thread;
    }
    if (!chosen)
        return;
    chosen->ending.kind = ENDING_KILLED;
    chosen->ending.verdict = end.faulter                   ? VERDICT_CRASH
                             : is_crash_signal(end.signal) ? VERDICT_UNKNOWN
                                                           : VERDICT_NO_CRASH;
}

void endings_conclude(struct thread_tail *threads, size_t count, const struct perf_file *file)
{
    bool is_modelled = recording_time_is_modelled(file);
    struct evidence evidence = {find_end(threads, count, file),
                                recording_is_from_software(file) && !is_modelled};
    for (struct thread_tail *thread = threads; thread < threads + count; thread++) {
        thread->ending.process = evidence.end;
        thread->ending.verdict = weigh(thread, evidence);
    }
    if (!evidence.marks_faults)
        choose_fault(threads, count, evidence.end, is_modelled);
    for (struct thread_tail *thread = threads; thread < threads + count; thread++)
        settle_kind(&thread->ending);
    if (evidence.end.signal)
        tell_signal(threads, count, evidence.end);
}
