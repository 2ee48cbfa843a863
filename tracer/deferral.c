#include "deferral.h"

#include "actions.h"
#include "signals.h"
#include "system_calls.h"

enum {
    FIRST_QUEUED_SIGNAL = 32, /* the kernel's SIGRTMIN */
    END_MARK = 0x7074,        /* in si_errno, which Linux does not use */
};

bool signal_queue(int signal, const siginfo_t *info)
{
    return system_call(SYS_rt_tgsigqueueinfo, system_call(SYS_getpid), system_call(SYS_gettid),
                       signal, info) == 0;
}

/* At RLIMIT_SIGPENDING, Linux still raises a signal that seems to be from kill(), without details.
 */
static void queue_end_mark(struct overtaken_signal *kept)
{
    siginfo_t mark = {.si_signo = kept->details.signal, .si_errno = END_MARK, .si_code = SI_QUEUE};
    kept->has_end_mark = signal_queue(mark.si_signo, &mark);
    mark.si_code = SI_USER;
    if (!kept->has_end_mark)
        signal_queue(mark.si_signo, &mark);
}

/*
 * A real-time signal goes to the back of the thread's queue, behind any later ones of its number.
 * To keep their order, the copy that is queued only marks the end of them. Until it arrives, each
 * that does is exchanged for the one before it.
 */
static void queue_again(struct thread *thread, const siginfo_t *info)
{
    for (size_t i = 0; info->si_signo >= FIRST_QUEUED_SIGNAL && i < MOST_OVERTAKEN_SIGNALS; i++) {
        struct overtaken_signal *kept = &thread->overtaken[i];
        if (!kept->details.signal) {
            memcpy(&kept->details, info, sizeof(kept->details));
            queue_end_mark(kept);
            return;
        }
    }
    signal_queue(info->si_signo, info);
}

void signal_restore_order(struct thread *thread, siginfo_t *info)
{
    for (size_t i = 0; i < MOST_OVERTAKEN_SIGNALS; i++) {
        struct overtaken_signal *kept = &thread->overtaken[i];
        struct signal_details earlier = kept->details;
        if (earlier.signal != info->si_signo)
            continue;
        memcpy(&kept->details, info, sizeof(earlier));
        if (info->si_errno == END_MARK ||
            (!kept->has_end_mark && info->si_code == SI_USER && !info->si_pid))
            kept->details.signal = 0;
        else if (!kept->has_end_mark)
            queue_end_mark(kept);
        memcpy(info, &earlier, sizeof(earlier));
        return;
    }
}

void signal_queue_late(struct thread *thread)
{
    siginfo_t info = {0};
    signals_hold(thread);
    memcpy(&info, &thread->late_signal, sizeof(thread->late_signal));
    thread->late_signal.signal = 0;
    signal_queue(info.si_signo, &info);
}

/*
 * Faults stay unblocked, since the kernel kills a thread that has blocked the one it raises. So if
 * such a signal was only sent, it is queued again once the thread has left the cache.
 */
_Noreturn void signal_defer(struct thread *thread, const siginfo_t *info, ucontext_t *frame)
{
    uint64_t stack_pointer = *frame_register(frame, REG_RSP);
    bool is_in_tracer = stack_pointer - (uint64_t)thread->memory.stack <= TRACER_STACK_SIZE;
    signals_note_hold(thread, *frame_mask(frame));
    *frame_mask(frame) |= ~FAULT_SIGNALS;
    thread->has_deferred_signal = true;
    thread->checkpoint = 0;
    if (thread->is_finishing_transfer)
        system_call_cut_transfer(frame);

    bool may_wait = !thread->late_signal.signal || thread->late_signal.signal == info->si_signo;
    if (SIGNAL_BIT(info->si_signo) & FAULT_SIGNALS && !is_in_tracer && may_wait) {
        memcpy(&thread->late_signal, info, sizeof(thread->late_signal));
    } else {
        *frame_mask(frame) |= SIGNAL_BIT(info->si_signo);
        queue_again(thread, info);
    }
    stub_signal_return(frame);
}
