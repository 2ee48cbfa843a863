#include "mappings.h"

#include <errno.h>
#include <sys/mman.h>

#include "cache.h"
#include "channel.h"
#include "leave.h"
#include "log.h"
#include "ranges.h"
#include "system_calls.h"
#include "trigger.h"

#define GENERATED (TRACER_RANGE_EXECUTABLE | TRACER_RANGE_ANNOUNCED)

static struct tracer_range range_of(uint64_t start, uint64_t size, uint32_t flags)
{
    return (struct tracer_range){start, start + ROUND_UP(size, TRACER_PAGE_SIZE), flags};
}

/* The part of `whole` from `start` that has the same flags throughout; 0 if it is in no range. */
static struct tracer_range piece_from(uint64_t start, struct tracer_range whole)
{
    const struct tracer_range *range = ranges_from(start);
    if (range && range->start <= start)
        return (struct tracer_range){start, MIN(range->end, whole.end), range->flags};
    return (struct tracer_range){start, range ? MIN(range->start, whole.end) : whole.end, 0};
}

static void discard_code(struct thread *thread, struct tracer_range piece)
{
    if (piece.flags & TRACER_RANGE_EXECUTABLE) {
        log_begin_pause(thread);
        cache_discard_range(piece.start, piece.end);
    }
}

static void replace(struct thread *thread, struct tracer_range range,
                    const struct tracer_triggers *triggers)
{
    if (range.start % TRACER_PAGE_SIZE || range.end <= range.start)
        return; /* the kernel refuses these */
    lock_acquire(&process.lock);
    for (struct tracer_range piece = {.end = range.start}; piece.end < range.end;) {
        piece = piece_from(piece.end, range);
        discard_code(thread, piece);
    }
    triggers_remove(range.start, range.end);
    if (triggers)
        triggers_add(triggers);
    bool is_set = ranges_set(range);
    lock_release(&process.lock);
    if (!is_set)
        leave_soon(thread, OBSTACLE_MEMORY);
}

static void take_reply(struct thread *thread, const struct tracer_reply *reply)
{
    if (!reply)
        return;
    enum software_obstacle obstacle = reply->obstacle;
    replace(thread, reply->range, &reply->triggers);
    if (obstacle)
        leave_soon(thread, obstacle);
}

void mappings_find(struct thread *thread, uint64_t address)
{
    struct tracer_message message = {.type = TRACER_FIND, .address = address};
    take_reply(thread, channel_ask(thread, &message, NULL, 0));
}

static void announce_anonymous(struct thread *thread, struct tracer_range range,
                               uint64_t protection)
{
    struct tracer_message message = {
        .type = TRACER_MAP,
        .map = {range.start, range.end - range.start, .fd = -1, .protection = (uint32_t)protection},
    };
    channel_send(thread, &message, NULL, 0);
}

void mappings_note_execution(struct thread *thread, uint64_t address)
{
    const uint64_t vsyscall_page = 0xffffffffff600000; /* whose calls the kernel emulates */
    struct tracer_range page = range_of(address & -(uint64_t)TRACER_PAGE_SIZE, 1, GENERATED);
    if (page.start == vsyscall_page)
        return;
    if (!memory_is_readable(address, 1)) {
        leave_soon(thread, OBSTACLE_UNREADABLE_CODE);
        return;
    }
    lock_acquire(&process.lock);
    bool is_known = ranges_code_at(address).flags;
    lock_release(&process.lock);
    if (!is_known) {
        announce_anonymous(thread, page, PROT_READ | PROT_EXEC);
        replace(thread, page, NULL);
    }
}

long mappings_map(struct thread *thread)
{
    long result = system_call_make(thread);
    if (is_error(result))
        return result;
    uint64_t protection = REGISTER(thread, RDX), flags = REGISTER(thread, R10);
    bool is_code = protection & PROT_EXEC, is_file = !(flags & MAP_ANONYMOUS);
    struct tracer_range range = range_of((uint64_t)result, REGISTER(thread, RSI),
                                         is_file   ? TRACER_RANGE_FILE
                                         : is_code ? GENERATED
                                                   : 0);
    bool is_announced = is_code || process.settings.announces_data;
    if (is_announced && !is_file)
        announce_anonymous(thread, range, protection);
    replace(thread, range, NULL);
    if (is_announced && is_file) {
        /* The recorder opens the file through the descriptor, so that must still be open. */
        struct tracer_message message = {
            .type = TRACER_MAP,
            .map = {range.start, range.end - range.start, REGISTER(thread, R9),
                    (int32_t)REGISTER(thread, R8), (uint32_t)protection, flags & MAP_SHARED},
        };
        take_reply(thread, channel_ask(thread, &message, NULL, 0));
    }
    return result;
}

/* The table changes first, since another thread may get the addresses as soon as they are free. */
long mappings_unmap(struct thread *thread)
{
    replace(thread, range_of(REGISTER(thread, RDI), REGISTER(thread, RSI), 0), NULL);
    return system_call_make(thread);
}

/* Any code that has moved is found again when it runs. */
long mappings_remap(struct thread *thread)
{
    long result = mappings_unmap(thread);
    if (!is_error(result))
        replace(thread, range_of((uint64_t)result, REGISTER(thread, RDX), 0), NULL);
    return result;
}

static uint32_t flags_after(struct tracer_range piece, uint64_t protection)
{
    uint32_t flags = piece.flags & ~(uint32_t)TRACER_RANGE_EXECUTABLE;
    if ((protection & PROT_WRITE) || !(protection & PROT_READ))
        flags &= ~(uint32_t)TRACER_RANGE_STABLE;
    /* A file that has not been announced is found when its code runs. */
    bool is_unknown_file = flags == TRACER_RANGE_FILE;
    return protection & PROT_EXEC && !is_unknown_file ? flags | GENERATED : flags;
}

long mappings_protect(struct thread *thread)
{
    long result = system_call_make(thread);
    struct tracer_range whole = range_of(REGISTER(thread, RDI), REGISTER(thread, RSI), 0);
    /* It may have changed a part before it failed. Any code there is found again when it runs. */
    if (is_error(result) && result != -EINVAL)
        replace(thread, whole, NULL);
    if (is_error(result))
        return result;
    uint64_t protection = REGISTER(thread, RDX);
    bool is_set = true;
    lock_acquire(&process.lock);
    for (struct tracer_range piece = {.end = whole.start}; piece.end < whole.end;) {
        piece = piece_from(piece.end, whole);
        uint32_t flags = flags_after(piece, protection);
        if (flags == piece.flags)
            continue;
        discard_code(thread, piece);
        if (!piece.flags)
            announce_anonymous(thread, piece, protection);
        is_set &= ranges_set((struct tracer_range){piece.start, piece.end, flags});
    }
    lock_release(&process.lock);
    if (!is_set)
        leave_soon(thread, OBSTACLE_MEMORY);
    return result;
}
