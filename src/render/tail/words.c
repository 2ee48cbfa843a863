#include <inttypes.h>
#include <string.h>

#include "perfdata/software.h"
#include "render/tail/words.h"

const char *ending_key(enum ending_kind kind)
{
    static const char *const keys[] = {
        [ENDING_RUNNING] = "running",
        [ENDING_GAP] = "gap",
        [ENDING_SYSTEM_CALL] = "system_call",
        [ENDING_INTERRUPTED] = "interrupted",
        [ENDING_UNTRACED] = "untraced",
        [ENDING_EXIT] = "exit",
        [ENDING_KILLED] = "killed",
        [ENDING_FAULT] = "fault",
        [ENDING_SIGNAL] = "signal",
        [ENDING_TRAP] = "trap",
        [ENDING_RAISE] = "raise",
        [ENDING_ABORT] = "abort",
        [ENDING_STACK_PROTECTOR] = "stack_protector",
        [ENDING_BAD_RETURN] = "bad_return",
        [ENDING_BAD_CALL] = "bad_call",
        [ENDING_BAD_JUMP] = "bad_jump",
    };
    return keys[kind];
}

const char *verdict_key(enum verdict verdict)
{
    static const char *const keys[] = {
        [VERDICT_NO_CRASH] = "no_crash", [VERDICT_UNKNOWN] = "unknown", [VERDICT_CRASH] = "crash"};
    return keys[verdict];
}

void signal_describe(int signal, struct text *out)
{
    const char *name = sigabbrev_np(signal);
    if (name)
        text_printf(out, "SIG%s", name);
    else
        text_printf(out, "signal %d", signal);
}

static void describe_killing(const struct ending *ending, struct text *out)
{
    text_add_string(out, "was killed by ");
    signal_describe(ending->process.signal, out);
    if (ending->verdict == VERDICT_CRASH)
        text_add_string(out, ", after a fault in code that is not traced");
    else if (ending->verdict == VERDICT_UNKNOWN)
        text_add_string(out, "; the trace shows no fault, so another process may have sent it");
}

static void describe_fault(const struct ending *ending, struct text *out)
{
    if (ending->verdict != VERDICT_CRASH) {
        text_add_string(out, "stopped here, by a fault or by a kill from outside; the recording "
                             "does not say which");
        return;
    }
    text_add_string(out, ending->process.signal ? "faulted, and died of " : "faulted");
    if (ending->process.signal)
        signal_describe(ending->process.signal, out);
}

static void describe_handler(const struct ending *ending, const char *handler, struct text *out)
{
    text_printf(out, "faulted%s, and did not get past its handler %s",
                ending->is_in_fault_handler ? "" : " or got a signal", handler);
    if (ending->verdict != VERDICT_CRASH)
        text_add_string(out, "; the recording does not say which signal it was");
}

static void describe_branch(const struct ending *ending, const char *verb, struct text *out)
{
    if (ending->target)
        text_printf(out, "%s %#" PRIx64 ", where there is no code", verb, ending->target);
    else
        text_printf(out, "%s NULL", verb);
}

static void describe_return(const struct ending *ending, struct text *out)
{
    if (ending->has_target)
        describe_branch(ending, "returned to", out);
    else
        text_add_string(out, "stopped at a return");
    text_printf(out, ": its return address was %soverwritten",
                ending->has_target ? "" : "probably ");
}

void ending_describe(const struct ending *ending, struct text *out)
{
    static const char *const phrases[] = {
        [ENDING_RUNNING] = "was still running",
        [ENDING_GAP] = "was last seen before a gap",
        [ENDING_SYSTEM_CALL] = "was last seen entering the kernel",
        [ENDING_INTERRUPTED] = "was interrupted, and not seen again",
        [ENDING_TRAP] = "hit a breakpoint",
    };
    const char *through = ending->through ? ending->through->name : "";
    switch (ending->kind) {
    case ENDING_UNTRACED:
        text_printf(out, "went on untraced, since its program %s",
                    software_obstacle_text(ending->obstacle));
        break;
    case ENDING_EXIT:
        text_add_string(out, "exited");
        if (ending->process.has_exited)
            text_printf(out, " with status %u", ending->process.status);
        break;
    case ENDING_KILLED:
        describe_killing(ending, out);
        break;
    case ENDING_FAULT:
        describe_fault(ending, out);
        break;
    case ENDING_SIGNAL:
        describe_handler(ending, through, out);
        break;
    case ENDING_RAISE:
        text_printf(out, "sent a signal with %s, and ran no more", through);
        break;
    case ENDING_ABORT:
        text_printf(out, "aborted, by calling %s", through);
        break;
    case ENDING_STACK_PROTECTOR:
        text_add_string(out, "was stopped by the stack protector: its frame was overwritten");
        break;
    case ENDING_BAD_RETURN:
        describe_return(ending, out);
        break;
    case ENDING_BAD_CALL:
        describe_branch(ending, "called", out);
        break;
    case ENDING_BAD_JUMP:
        describe_branch(ending, "jumped to", out);
        break;
    default:
        text_add_string(out, phrases[ending->kind]);
    }
}

bool stack_is_partial(const struct thread_tail *thread)
{
    bool spans_gap = false;
    vec_for_each (frame, &thread->stack)
        spans_gap |= frame->flags & FRAME_SPANS_GAP;
    return spans_gap || !thread->has_bottom;
}
