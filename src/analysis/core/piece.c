#include "analysis/core/piece.h"

#include "base/order.h"

size_t piece_window(const struct piece *piece, const struct mark *mark)
{
    const struct decode_setup *setup = piece->setup;
    return PARTITION_POINT(i, setup->window_count, setup->windows[i].end < mark->horizon);
}

bool piece_selects_time(const struct piece *piece, const struct mark *mark)
{
    const struct decode_setup *setup = piece->setup;
    if (!piece_shard_holds(piece, mark))
        return false;
    if (setup->window_count == 0)
        return true;
    size_t window = piece_window(piece, mark);
    return window < setup->window_count && mark->horizon >= setup->windows[window].start;
}

bool piece_selects(const struct piece *piece, const struct mark *mark)
{
    bool is_slow_enough =
        !piece->highest_ratio || (mark->ratio && mark->ratio <= piece->highest_ratio);
    return is_slow_enough && piece_selects_time(piece, mark) &&
           selection_holds_thread(piece->selection, &mark->context->thread);
}

struct traced_thread piece_thread(const struct piece *piece, const struct mark *mark,
                                  struct thread_name *name)
{
    const struct recording *recording = piece->setup->recording;
    const struct thread_view *thread = &mark->context->thread;
    struct thread_view last =
        machine_thread(recording->machine, thread->pid, thread->tid, recording->record_count);
    return (struct traced_thread){thread->pid, thread->tid,
                                  thread_name(last.serial == thread->serial ? &last : thread, name),
                                  .key = piece_thread_key(piece, mark)};
}
