#include <inttypes.h>

#include "render/tail/words.h"

const char *ending_key(enum ending_kind kind)
{
    static const char *const keys[] = {
        [ENDING_RUNNING] = "running",
        [ENDING_GAP] = "gap",
        [ENDING_SYSTEM_CALL] = "system_call",
        [ENDING_INTERRUPTED] = "interrupted",
        [ENDING_EXIT] = "exit",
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
        [ENDING_EXIT] = "exited",
        [ENDING_FAULT] = "faulted, unless it was killed from outside",
        [ENDING_TRAP] = "hit a breakpoint",
    };
    const char *through = ending->through ? ending->through->name : "";
    switch (ending->kind) {
    case ENDING_SIGNAL:
        text_printf(out, "faulted or got a signal, and did not get past its handler %s", through);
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
