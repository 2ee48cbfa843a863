#include "trigger.h"

#include "cache.h"
#include "channel.h"
#include "log.h"

enum {
    MOST_PARKED_CALLS = 1024,
    MOST_RETURN_SITES = 256,
    /* If RSP rises further than this, it has surely gone to another stack. */
    LONGEST_UNWINDING = 1 << 20,
};

static struct trigger {
    struct tracer_trigger function;
    enum {
        LANGUAGE_UNKNOWN,
        LANGUAGE_GO,
        LANGUAGE_OTHER,
    } language;
} triggers[TRACER_MAX_TRIGGERS];
static _Atomic uint32_t trigger_count;

/* Calls whose thread has gone to another stack, as for a coroutine that waits. */
static struct parked_call {
    struct open_call call;
    const struct thread *thread; /* whose log and pauses the call's members refer to */
    uint64_t pauses;             /* that thread's, when the call was parked */
    uint64_t goroutine;          /* or 0. Go moves stacks, so this identifies its calls */
} parked[MOST_PARKED_CALLS];
static uint32_t parked_count;

static struct return_site {
    uint64_t address;
    bool has_parked_calls;
} return_sites[MOST_RETURN_SITES];
static _Atomic uint32_t return_site_count;

static struct trigger *find_trigger(uint64_t address)
{
    for (uint32_t i = 0; i < trigger_count; i++) {
        if (triggers[i].function.address == address)
            return &triggers[i];
    }
    return NULL;
}

static struct return_site *find_site(uint64_t address)
{
    for (uint32_t i = 0; i < return_site_count; i++) {
        if (return_sites[i].address == address)
            return &return_sites[i];
    }
    return NULL;
}

static bool has_parked_calls(uint64_t address)
{
    const struct return_site *site = find_site(address);
    return site && site->has_parked_calls;
}

/* Whether the edge is a jump from inside the function, and so only closes a loop. */
static bool is_loop(const struct edge *edge, const struct trigger *trigger)
{
    const struct block *block = edge->block;
    uint32_t index = 0, edges_before = edge->id - block->described.first_edge;
    while (index + 1U < block->described.count &&
           !(tracer_has_edge(&block->instructions[index]) && edges_before-- == 0))
        index++;
    const struct tracer_instruction *branch = &block->instructions[index];
    return !tracer_is_call(branch) &&
           block_address_of(block, index) - trigger->function.address < trigger->function.size;
}

bool trigger_is_at(uint64_t address)
{
    return find_trigger(address) || find_site(address);
}

bool trigger_times_call_at(uint64_t address)
{
    return process.settings.longer_than && find_trigger(address);
}

bool trigger_allows_link(uint64_t address, const struct edge *edge)
{
    const struct trigger *trigger = find_trigger(address);
    if (trigger && (!process.settings.longer_than || (edge && is_loop(edge, trigger))))
        return false;
    return !has_parked_calls(address);
}

void triggers_add(const struct tracer_triggers *found)
{
    for (uint32_t i = 0; i < MIN(found->count, TRACER_MAX_TRIGGERS); i++) {
        if (trigger_count < TRACER_MAX_TRIGGERS && !find_trigger(found->functions[i].address)) {
            triggers[trigger_count] = (struct trigger){.function = found->functions[i]};
            trigger_count++;
        }
    }
}

void triggers_remove(uint64_t start, uint64_t end)
{
    for (uint32_t i = trigger_count; i-- > 0;) {
        if (triggers[i].function.address >= start && triggers[i].function.address < end) {
            triggers[i] = triggers[trigger_count - 1];
            trigger_count--;
        }
    }
}

static void take_snapshot(struct thread *thread, uint64_t call_position, uint64_t call_duration)
{
    log_stop(thread);
    log_mark(thread, SOFTWARE_MARK_TRIGGER, call_duration);
    log_ask_for_copy(thread, TRACER_SNAPSHOT, call_position, call_duration);
}

/* The time, without the tracer's pauses. */
static uint64_t own_time(const struct thread *thread)
{
    return (thread->pause_start ? thread->pause_start : thread->entry_time) - thread->paused;
}

static void end_call(struct thread *thread, struct open_call call)
{
    int64_t duration = (int64_t)(own_time(thread) - call.start);
    if (duration >= (int64_t)process.settings.longer_than)
        take_snapshot(thread, call.position, (uint64_t)duration);
}

/* The newest call on a stack, or of a goroutine. The caller holds the lock. */
static struct parked_call *find_parked(uint64_t stack_pointer, uint64_t return_address,
                                       uint64_t goroutine)
{
    for (uint32_t i = parked_count; i-- > 0;) {
        struct parked_call *each = &parked[i];
        if (each->call.return_address == return_address &&
            (each->goroutine ? each->goroutine == goroutine
                             : each->call.stack_pointer == stack_pointer))
            return each;
    }
    return NULL;
}

static void remove_parked(struct parked_call *call)
{
    parked_count--;
    for (; call < parked + parked_count; call++)
        call[0] = call[1];
}

/* Keeps blocks from going on through an address, and for a parked call from being linked to it. */
static void watch_site(uint64_t address, bool is_for_parked_call)
{
    struct return_site *site = find_site(address);
    if (site ? site->has_parked_calls || !is_for_parked_call
             : return_site_count == MOST_RETURN_SITES)
        return;
    lock_acquire(&process.lock);
    if (!find_site(address) && return_site_count < MOST_RETURN_SITES) {
        return_sites[return_site_count].address = address;
        return_site_count++;
    }
    site = find_site(address);
    if (site)
        site->has_parked_calls |= is_for_parked_call;
    cache_discard_range(address, address + 1);
    lock_release(&process.lock);
}

/* A call that was in fact unwound is never heard of again, so the oldest make room. */
static void park(struct thread *thread, struct open_call call, uint64_t goroutine)
{
    uint64_t site = call.return_address;
    watch_site(site, true);
    thread->usual_return = 0;
    lock_acquire(&process.lock);
    struct parked_call *stale = goroutine ? NULL : find_parked(call.stack_pointer, site, 0);
    if (stale || parked_count == MOST_PARKED_CALLS)
        remove_parked(stale ? stale : parked);
    parked[parked_count++] = (struct parked_call){call, thread, thread->paused, goroutine};
    lock_release(&process.lock);
}

static void end_parked_call(struct thread *thread)
{
    lock_acquire(&process.lock);
    struct parked_call *found = find_parked(REGISTER(thread, RSP) - sizeof(uint64_t),
                                            thread->context.ip, REGISTER(thread, R14));
    struct parked_call ended = found ? *found : (struct parked_call){0};
    if (found)
        remove_parked(found);
    lock_release(&process.lock);

    if (found && ended.thread != thread) {
        ended.call.start += ended.pauses - thread->paused;
        ended.call.position = log_position(thread);
    }
    if (found)
        end_call(thread, ended.call);
}

static struct open_call *newest_call(struct thread *thread)
{
    return thread->open_call_count ? &thread->open_calls[thread->open_call_count - 1] : NULL;
}

/* An alternate stack may lie anywhere, so its addresses say nothing of the calls on another. */
void trigger_update_watch(struct thread *thread)
{
    const struct open_call *call = thread->on_signal_stack ? NULL : newest_call(thread);
    thread->return_watch = call ? -(call->stack_pointer + 1) : 1ULL << 63;
    if (thread->on_signal_stack)
        thread->usual_return = 0;
}

/* Returns whether one has returned. Unwinding looks like a switch of stacks, so it gets both. */
static bool end_open_calls(struct thread *thread)
{
    uint64_t stack_pointer = REGISTER(thread, RSP);
    uint64_t count = thread->open_call_count;
    while (newest_call(thread) && newest_call(thread)->stack_pointer < stack_pointer)
        thread->open_call_count--;
    if (thread->open_call_count == count)
        return false;

    const struct open_call *outermost = &thread->open_calls[thread->open_call_count];
    uint64_t rise = stack_pointer - outermost->stack_pointer;
    for (uint64_t i = thread->open_call_count; rise != sizeof(uint64_t) && i < count; i++)
        park(thread, thread->open_calls[i], 0);
    if (rise <= LONGEST_UNWINDING) {
        watch_site(thread->context.ip, false);
        end_call(thread, *outermost);
    }
    return rise == sizeof(uint64_t);
}

/* Go keeps the goroutine in R14, and that begins with the bounds of its stack. */
static bool runs_goroutine(const struct thread *thread)
{
    const uint64_t *bounds = pointer_to(REGISTER(thread, R14));
    if (!memory_is_readable((uint64_t)bounds, 2 * sizeof(*bounds)))
        return false;
    uint64_t size = bounds[1] - bounds[0];
    return REGISTER(thread, RSP) - bounds[0] < size && !(size & (size - 1));
}

/* The deepest calls of a recursion go untimed, since those around them take longer. */
static void begin_call(struct thread *thread, struct trigger *trigger)
{
    if (trigger->language == LANGUAGE_UNKNOWN)
        trigger->language = runs_goroutine(thread) ? LANGUAGE_GO : LANGUAGE_OTHER;
    uint64_t stack_pointer = REGISTER(thread, RSP);
    const struct open_call *newest = newest_call(thread);
    /* A tail call back into the function ends one call, and begins another. */
    if (newest && newest->stack_pointer == stack_pointer)
        end_call(thread, thread->open_calls[--thread->open_call_count]);

    uint64_t start = own_time(thread);
    struct open_call call = {stack_pointer, *(const uint64_t *)pointer_to(stack_pointer), start,
                             log_position(thread)};
    watch_site(call.return_address, false);
    thread->usual_return = has_parked_calls(call.return_address) ? 0 : call.return_address;
    if (trigger->language == LANGUAGE_GO || thread->on_signal_stack)
        park(thread, call, trigger->language == LANGUAGE_GO ? REGISTER(thread, R14) : 0);
    else if (thread->open_call_count < MOST_OPEN_CALLS)
        thread->open_calls[thread->open_call_count++] = call;
}

static void enter(struct thread *thread, struct trigger *trigger)
{
    if (process.settings.longer_than)
        begin_call(thread, trigger);
    else
        take_snapshot(thread, 0, 0);
}

void trigger_arrive(struct thread *thread, const struct edge *edge)
{
    bool has_returned = !thread->on_signal_stack && end_open_calls(thread);
    if (!has_returned && has_parked_calls(thread->context.ip))
        end_parked_call(thread);
    struct trigger *trigger = find_trigger(thread->context.ip);
    if (trigger && !is_loop(edge ? edge : cache_edge(log_last_edge(thread)), trigger))
        enter(thread, trigger);
    trigger_update_watch(thread);
}

/* Returns where a goroutine's call begins in a thread's log, or UINT64_MAX if it is not there. */
static uint64_t position_of_goroutine(struct thread *thread, const struct parked_call *each)
{
    if (each->thread == thread)
        return each->call.position;
    if (each->call.start != thread->adopted_call.start &&
        each->goroutine == REGISTER(thread, R14)) {
        /* It has come from another thread, at most one step of keep_long_call() ago. */
        thread->adopted_call = each->call;
        thread->adopted_call.position = log_position(thread);
    }
    return each->call.start == thread->adopted_call.start ? thread->adopted_call.position
                                                          : UINT64_MAX;
}

/*
 * Parked calls count only in Go, as others may have been unwound and would then count for ever.
 * This takes no lock, as the caller may hold it, and a wrong answer only makes the recorder keep
 * more or less of the log.
 */
uint64_t trigger_oldest_call(struct thread *thread, uint64_t earliest)
{
    uint64_t oldest = UINT64_MAX;
    for (uint64_t i = 0; i < thread->open_call_count; i++) {
        if (thread->open_calls[i].position >= earliest)
            oldest = MIN(oldest, thread->open_calls[i].position);
    }
    for (uint32_t i = 0; i < parked_count; i++) {
        uint64_t position =
            parked[i].goroutine ? position_of_goroutine(thread, &parked[i]) : UINT64_MAX;
        if (position >= earliest)
            oldest = MIN(oldest, position);
    }
    return oldest;
}

void trigger_enter_handler(struct thread *thread)
{
    struct trigger *trigger = find_trigger(thread->context.ip);
    if (trigger)
        enter(thread, trigger);
    trigger_update_watch(thread);
}
