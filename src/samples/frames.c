#include "samples/frames.h"

/* Linux 6.19 has these, and older headers do not. */
#define CONTEXT_USER_DEFERRED ((uint64_t)-640)
#define DEFER_CALLCHAIN_FLAG (UINT64_C(1) << 38)

static bool is_marker(uint64_t entry)
{
    return entry >= (uint64_t)PERF_CONTEXT_MAX;
}

/* Returns a context marker's mode, or 0 for an unknown one, for which perf drops the chain. */
static uint16_t mode_of_marker(uint64_t marker)
{
    if (marker == (uint64_t)PERF_CONTEXT_KERNEL)
        return PERF_RECORD_MISC_KERNEL;
    if (marker == (uint64_t)PERF_CONTEXT_USER)
        return PERF_RECORD_MISC_USER;
    return marker == (uint64_t)PERF_CONTEXT_HV ? PERF_RECORD_MISC_HYPERVISOR : 0;
}

struct frames frames_of(const struct sample *sample, size_t max_count)
{
    const struct perf_sample *fields = &sample->detail->fields;
    struct frames frames = {sample->origin, .mode = PERF_RECORD_MISC_USER};
    bool has_calls =
        fields->event && fields->event->attr.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK;

    struct cursor chain =
        cursor_over(fields->callchain.data, fields->callchain.count * sizeof(uint64_t));
    for (size_t count = 0; cursor_left(&chain) && count < max_count;) {
        uint64_t entry = cursor_u64(&chain);
        if (entry == CONTEXT_USER_DEFERRED) {
            frames.chain = cursor_over(chain.data, chain.position - sizeof(entry));
            return frames;
        }
        if (is_marker(entry) && !mode_of_marker(entry))
            return frames;
        count += !is_marker(entry);
        if (has_calls && entry == (uint64_t)PERF_CONTEXT_USER &&
            chain.position <= max_count * sizeof(entry)) {
            frames.calls = cursor_over(fields->branches.data,
                                       fields->branches.count * sizeof(struct perf_branch_entry));
            frames.owes_callee = true;
            break;
        }
    }
    frames.chain = cursor_over(chain.data, chain.position);
    return frames;
}

bool frames_next(struct frames *frames, struct frame *frame)
{
    while (cursor_left(&frames->chain)) {
        uint64_t entry = cursor_u64(&frames->chain);
        if (!is_marker(entry)) {
            *frame = (struct frame){entry, space_in_mode(frames->origin, frames->mode)};
            return true;
        }
        frames->mode = mode_of_marker(entry);
    }
    if (!cursor_left(&frames->calls))
        return false;

    /* The last call gives two frames: where it went, and where it came from. */
    struct perf_branch_entry call;
    memcpy(&call, frames->calls.data + frames->calls.position, sizeof(call));
    *frame =
        (struct frame){frames->owes_callee ? call.to : call.from, frames->origin->thread.space};
    cursor_bytes(&frames->calls, frames->owes_callee ? 0 : sizeof(call));
    frames->owes_callee = false;
    return true;
}

void frames_note_deferred(const struct perf_file *file, const struct notes *notes)
{
    for (size_t i = 0; i < file->event_count; i++) {
        /* The bit fields follow `read_format`. */
        uint64_t flags;
        memcpy(&flags,
               (const char *)&file->events[i].attr + offsetof(struct perf_event_attr, read_format) +
                   sizeof(flags),
               sizeof(flags));
        if (flags & DEFER_CALLCHAIN_FLAG) {
            notes_add(notes, "deferred call chains are unsupported: they show only their kernel "
                             "part; record without `defer`");
            return;
        }
    }
}
