/* Tells from a thread's last flow and its stack what its end looks like. */
#include "analysis/tail/collector.h"

#define NOT_FOUND SIZE_MAX

static const char *const protector_names[] = {"__stack_chk_fail", "__stack_chk_fail_local", NULL};
static const char *const abort_names[] = {"abort", NULL};
static const char *const raise_names[] = {"raise", "pthread_kill", "kill", "tgkill", NULL};
static const char *const exit_names[] = {"_exit", "runtime.exit", "runtime.exit.abi0", NULL};

/* Run-time libraries are recognised by these prefixes of their names. */
static const char *const runtime_libraries[] = {
    "libc.so", "libc-",     "libpthread", "ld-",      "libm.so", "libstdc++",  "libc++",
    "libgcc",  "libunwind", "libasan",    "libubsan", "[vdso",   UNKNOWN_NAME, NULL};

/* In a static program, these lie between its own code and its death. */
static const char *const runtime_functions[] = {
    "__",           "_IO_",         "_int_",     "_Unwind_", "std::", "abort",
    "raise",        "pthread_kill", "malloc",    "realloc",  "free",  "calloc",
    "munmap_chunk", "unlink_chunk", "operator ", NULL};

static bool starts_with_any(const char *name, const char *const *prefixes)
{
    while (*prefixes && strncmp(name, *prefixes, strlen(*prefixes)) != 0)
        prefixes++;
    return *prefixes;
}

static bool is_called_any(const struct function *function, const char *const *names)
{
    struct dso *dso = function->entry != NO_ENTRY ? function->module->dso : NULL;
    while (dso && *names && !dso_routine_is_called(dso, function->entry, *names))
        names++;
    return dso && *names;
}

bool location_is_runtime(const struct location *location)
{
    const struct function *function = location->function;
    if (!function || is_kernel_address(location->address) || function->role == ROLE_STUB ||
        starts_with_any(function->module->name, runtime_libraries))
        return true;
    /* A function that has source lines is the program's own, whatever its name. */
    return !location->line.line && starts_with_any(function->name, runtime_functions);
}

static size_t find_outermost(const struct thread_tail *tail, const char *const *names)
{
    for (size_t i = 0; i < tail->stack.count; i++) {
        if (is_called_any(tail->stack.items[i].location.function, names))
            return i;
    }
    return NOT_FOUND;
}

/* Returns the nearest frame of the program's own below `end`, or NOT_FOUND. */
static size_t find_own(const struct thread_tail *tail, size_t end)
{
    while (end && location_is_runtime(&tail->stack.items[end - 1].location))
        end--;
    return end - 1;
}

/* Blames an instruction for the ending. `depth` counts the frames below its own. */
static void blame_instruction(struct thread_tail *tail, enum ending_kind kind,
                              const struct tail_instruction *instruction, size_t depth)
{
    struct ending *ending = &tail->ending;
    ending->kind = kind;
    ending->time = instruction->time;
    ending->location = instruction->location;
    ending->instruction = *instruction;
    size_t own = location_is_runtime(&ending->location) ? find_own(tail, depth) : NOT_FOUND;
    if (own != NOT_FOUND)
        ending->caller = tail->stack.items[own].location;
}

static void blame_caller(struct thread_tail *tail, enum ending_kind kind, size_t frame)
{
    size_t own = kind == ENDING_STACK_PROTECTOR && frame ? frame - 1 : find_own(tail, frame);
    tail->ending.kind = kind;
    tail->ending.location = tail->stack.items[own != NOT_FOUND ? own : frame].location;
    tail->ending.through = tail->stack.items[own != NOT_FOUND ? own + 1 : frame].location.function;
}

static void blame_stray_branch(struct thread_tail *tail, const struct last_flow *flow, size_t depth)
{
    uint32_t flags = flow_flags_of(flow->stray_branch.kind);
    enum ending_kind kind = flags & FLOW_RETURN ? ENDING_BAD_RETURN
                            : flags & FLOW_CALL ? ENDING_BAD_CALL
                                                : ENDING_BAD_JUMP;
    blame_instruction(tail, kind, &flow->stray_branch, depth);
    tail->ending.has_target = true;
    tail->ending.target = flow->stray_target;
}

static bool judge_by_stack(struct thread_tail *tail, const struct last_flow *flow)
{
    size_t protector = find_outermost(tail, protector_names);
    size_t abort = MIN(protector, find_outermost(tail, abort_names));
    size_t handler = flow->handler ? flow->handler : NOT_FOUND;
    if (abort < handler) {
        blame_caller(tail, abort == protector ? ENDING_STACK_PROTECTOR : ENDING_ABORT, abort);
        return true;
    }
    if (handler == NOT_FOUND || !flow->has_exited)
        return false;

    bool is_in_kernel = is_kernel_address(tail->stack.items[handler].location.address);
    if (!is_in_kernel && flow->stop.location.function)
        return false;
    blame_instruction(tail, is_in_kernel ? ENDING_FAULT : ENDING_SIGNAL, &flow->interrupted,
                      handler - 1);
    tail->ending.through = is_in_kernel ? NULL : flow->first_handler;
    return true;
}

static void judge_by_last_branch(struct thread_tail *tail, const struct last_flow *flow)
{
    size_t depth = tail->stack.count - 1;
    size_t raise = find_outermost(tail, raise_names);
    if (flow->ends_in_gap) {
        tail->ending.kind = ENDING_GAP;
    } else if (tail->ending.process.has_exited || find_outermost(tail, exit_names) != NOT_FOUND) {
        tail->ending.kind = ENDING_EXIT;
    } else if (flow->has_exited && raise != NOT_FOUND) {
        blame_caller(tail, ENDING_RAISE, raise);
    } else if (flow->stop.location.function) {
        blame_instruction(tail, flow->has_exited ? ENDING_FAULT : ENDING_INTERRUPTED, &flow->stop,
                          depth);
    } else if (flow->last.kind == INSN_INTERRUPT && flow->last.code.size == 1 && flow->has_exited) {
        blame_instruction(tail, ENDING_TRAP, &flow->last, depth);
    } else if (flow->last.kind == INSN_SYSCALL || flow->last.kind == INSN_INTERRUPT) {
        tail->ending.kind = ENDING_SYSTEM_CALL;
    }
}

/* Blames the function that had the frame, if a return is to blame and that is another. */
static void blame_frame_owner(struct thread_tail *tail, const struct collected_thread *thread,
                              size_t depth)
{
    struct ending *ending = &tail->ending;
    const struct frame *frame = tail->stack.items[depth].collected;
    if (!frame || ending->instruction.kind != INSN_RETURN)
        return;
    struct location owner = find_frame_owner(thread, frame, ending->location.function);
    if (!owner.function)
        return;
    ending->returner = ending->location;
    ending->location = owner;
    if (!location_is_runtime(&owner))
        ending->caller = (struct location){0};
}

void ending_judge(struct thread_tail *tail, const struct collected_thread *thread,
                  const struct last_flow *flow)
{
    struct ending *ending = &tail->ending;
    *ending = (struct ending){.process = thread->end,
                              .obstacle = flow->obstacle,
                              .time = tail->last_time,
                              .location = vec_last(&tail->stack)->location,
                              .stray_return = thread->stray_return};
    if (thread->stray_return.function && thread->stray_owner.function) {
        ending->stray_returner = thread->stray_return;
        ending->stray_return = thread->stray_owner;
    }
    vec_for_each (kept, &thread->stack) {
        ending->is_in_fault_handler |= thread->has_caught_fault &&
                                       kept->frame.level == thread->fault_level &&
                                       kept->frame.flags & FRAME_INTERRUPTS;
    }
    bool was_caught_astray = flow->handler && flow->stray_branch.location.function &&
                             flow->interrupted.location.address == flow->stray_target;
    size_t depth = tail->stack.count - 1;
    if (flow->obstacle) {
        ending->kind = ENDING_UNTRACED;
    } else if (flow->ends_astray) {
        blame_stray_branch(tail, flow, depth);
    } else if (was_caught_astray) {
        depth = flow->handler - 1;
        blame_stray_branch(tail, flow, depth);
    } else if (judge_by_stack(tail, flow)) {
        depth = flow->handler ? flow->handler - 1 : depth;
    } else {
        judge_by_last_branch(tail, flow);
    }
    blame_frame_owner(tail, thread, depth);
}

bool ending_lacks_culprit(const struct ending *ending)
{
    return ending->verdict != VERDICT_NO_CRASH && ending->kind != ENDING_KILLED &&
           !ending->caller.function && location_is_runtime(&ending->location);
}
