#include "analysis/core/batch_view.h"

#include "base/order.h"

size_t mark_window(const struct batch_view *view, const struct mark *mark)
{
    const struct decode_setup *setup = view->setup;
    return PARTITION_POINT(i, setup->window_count, setup->windows[i].end < mark->merge_time);
}

bool mark_time_is_selected(const struct batch_view *view, const struct mark *mark)
{
    const struct decode_setup *setup = view->setup;
    if (!mark_is_in_shard(view, mark))
        return false;
    if (setup->window_count == 0)
        return true;
    size_t window = mark_window(view, mark);
    return window < setup->window_count && mark->merge_time >= setup->windows[window].start;
}

bool mark_is_selected(const struct batch_view *view, const struct mark *mark)
{
    bool is_slow_enough =
        !view->highest_ratio || (mark->ratio && mark->ratio <= view->highest_ratio);
    return is_slow_enough && mark_time_is_selected(view, mark) &&
           selection_holds_thread(view->selection, &mark->context->thread);
}

uint64_t mark_last_time(const struct batch_view *view, const struct mark *mark)
{
    const struct batch *batch = view->batch;
    uint32_t end = mark_end(mark);
    size_t count = view->setup->options.times_in_stamps ? batch->stamps.count : 0;
    size_t after = PARTITION_POINT(i, count, batch->stamps.items[i].instructions <= end);
    struct mark last = *mark;
    for (; after && batch->stamps.items[after - 1].instructions > mark->instructions; after--) {
        if (batch->stamps.items[after - 1].lacks_mark) {
            last.merge_time = MAX(last.merge_time, batch->stamps.items[after - 1].time);
            break;
        }
    }
    return mark_time(view, &last);
}

struct traced_thread mark_thread(const struct batch_view *view, const struct mark *mark,
                                 struct thread_name *name)
{
    const struct recording *recording = view->setup->recording;
    const struct thread_view *thread = &mark->context->thread;
    struct thread_view last =
        machine_thread(recording->machine, thread->pid, thread->tid, recording->record_count);
    return (struct traced_thread){thread->pid, thread->tid,
                                  thread_name(last.serial == thread->serial ? &last : thread, name),
                                  .key = mark_thread_key(view, mark)};
}
