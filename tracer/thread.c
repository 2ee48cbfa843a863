#include "thread.h"

#include <asm/prctl.h>
#include <sys/mman.h>

#include "channel.h"
#include "log.h"

struct segment {
    uint8_t *start;
    size_t size;
};

struct process process;

static struct segment segments[TRACER_MAX_SEGMENTS];
static _Atomic uint32_t segment_count;

/* The slots of the newest segment that have never had a thread, and the memory for those. */
static struct {
    uint8_t *slot;
    uint32_t index;
    uint32_t count;
    struct thread_memory memory;
} unused;

/* The oldest is the first that the recorder will have finished with. */
static struct thread *oldest_ended;
static struct thread *newest_ended;

static size_t slot_size(void)
{
    return tracer_slot_size(&process.settings);
}

static uint8_t *map_segment(int32_t id)
{
    long address = system_call(SYS_shmat, id, NULL, 0);
    return is_error(address) ? NULL : pointer_to((uint64_t)address);
}

static void add_segment(uint8_t *start, size_t size)
{
    system_call(SYS_madvise, start, size, MADV_DONTFORK);
    system_call(SYS_madvise, start, size, MADV_DONTDUMP);
    segments[segment_count] = (struct segment){start, size};
    segment_count++;
}

static void add_first_segment(uint8_t *start, uint32_t count)
{
    add_segment(start, sizeof(struct tracer_header) + count * slot_size());
    channel_open((struct tracer_header *)start);
    unused.index = count;
    unused.count = 0;
}

bool threads_attach(int32_t segment, uint32_t count)
{
    uint8_t *start = map_segment(segment);
    if (start)
        add_first_segment(start, count);
    return start;
}

static struct thread *set_up(uint8_t *slot, uint32_t index, struct thread_memory memory)
{
    struct thread *thread = (struct thread *)slot;
    memset(thread, 0, offsetof(struct thread, own_actions));
    thread->slot.magic = TRACER_MAGIC;
    thread->slot.system_call_return = (uint64_t)stub_system_call_return;
    thread->self = thread;
    thread->stack_top = memory.stack + TRACER_STACK_SIZE;
    thread->enter_stub = (uint64_t)stub_enter;
    thread->tick_stub = (uint64_t)stub_tick;
    thread->call_begins_stub = (uint64_t)stub_call_begins;
    thread->call_ends_stub = (uint64_t)stub_call_ends;
    thread->longer_than = process.settings.longer_than;
    thread->return_watch = 1ULL << 63;
    for (uint32_t i = 0; i < process.settings.counter_count; i++)
        thread->counts_left[i] = (int64_t)process.settings.counters[i].period;
    thread->index = index;
    thread->memory = memory;
    thread->is_in_kernel = true;
    log_init(thread);
    return thread;
}

struct thread *thread_at_start(uint32_t index, struct thread_memory memory)
{
    uint8_t *slots = segments[0].start + sizeof(struct tracer_header);
    return set_up(slots + index * slot_size(), index, memory);
}

static bool add_slots(struct thread *asker)
{
    const struct tracer_reply *reply =
        segment_count < TRACER_MAX_SEGMENTS
            ? channel_ask(asker, &(struct tracer_message){.type = TRACER_MORE_SLOTS}, NULL, 0)
            : NULL;
    uint8_t *start = reply && reply->id >= 0 ? map_segment(reply->id) : NULL;
    if (!start)
        return false;
    size_t count = reply->count;
    add_segment(start, count * slot_size());
    unused.slot = start;
    unused.memory.stack = memory_map(0, count * TRACER_STACK_SIZE, PROT_READ | PROT_WRITE);
    unused.memory.exit_code =
        memory_map(0, count * TRACER_EXIT_CODE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC);
    unused.count = unused.memory.stack && unused.memory.exit_code ? reply->count : 0;
    return unused.count;
}

struct thread *thread_create(struct thread *parent)
{
    struct thread *thread = oldest_ended;
    if (thread && thread->slot.is_free) {
        oldest_ended = thread->next_ended;
        return set_up((uint8_t *)thread, thread->index, thread->memory);
    }
    if (!unused.count && !add_slots(parent))
        return NULL;

    thread = set_up(unused.slot, unused.index++, unused.memory);
    unused.count--;
    unused.slot += slot_size();
    unused.memory.stack += TRACER_STACK_SIZE;
    unused.memory.exit_code += TRACER_EXIT_CODE_SIZE;
    return thread;
}

void thread_retire(struct thread *thread)
{
    *(oldest_ended ? &newest_ended->next_ended : &oldest_ended) = thread;
    newest_ended = thread;
}

/* After the tracer has left, the program may have a GS base of its own. */
struct thread *thread_current(void)
{
    uint8_t *base = NULL;
    if (segment_count) /* afterwards another tracer may be here, which would object */
        system_call(SYS_arch_prctl, ARCH_GET_GS, &base);
    for (uint32_t i = 0; i < segment_count; i++) {
        if ((uintptr_t)base - (uintptr_t)segments[i].start < segments[i].size)
            return (struct thread *)base;
    }
    return NULL;
}

void thread_set_current(struct thread *thread)
{
    system_call(SYS_arch_prctl, ARCH_SET_GS, thread);
}

static uint8_t *first_segment_of(struct thread *only_thread)
{
    return (uint8_t *)only_thread - sizeof(struct tracer_header);
}

struct thread *thread_create_for_fork(struct thread *parent)
{
    const struct tracer_reply *reply =
        channel_ask(parent, &(struct tracer_message){.type = TRACER_FORK}, NULL, 0);
    uint8_t *start = reply && reply->id >= 0 ? map_segment(reply->id) : NULL;
    if (!start)
        return NULL;
    ((struct tracer_header *)start)->is_attached = true;
    return set_up(start + sizeof(struct tracer_header), 0, parent->memory);
}

void threads_after_fork_in_parent(struct thread *child)
{
    system_call(SYS_shmdt, first_segment_of(child));
}

static void release_unused_stacks(void)
{
    if (unused.count)
        memory_unmap(unused.memory.stack, (size_t)unused.count * TRACER_STACK_SIZE);
    unused.count = 0;
}

void threads_after_fork_in_child(struct thread *child)
{
    release_unused_stacks();
    oldest_ended = NULL;
    segment_count = 0;
    process.thread_count = 1;
    add_first_segment(first_segment_of(child), 1);
}

void threads_release(void)
{
    release_unused_stacks();
    for (; oldest_ended; oldest_ended = oldest_ended->next_ended)
        memory_unmap(oldest_ended->memory.stack, TRACER_STACK_SIZE);
    while (segment_count)
        system_call(SYS_shmdt, segments[--segment_count].start);
}
