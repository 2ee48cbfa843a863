#include "analysis/stacks/resolver.h"

#include "base/order.h"
#include "machine/sideband.h"

static int compare_records(const void *left, const void *right)
{
    const struct indexed_record *a = left;
    const struct indexed_record *b = right;
    return a->owner != b->owner ? COMPARE(a->owner, b->owner) : COMPARE(a->epoch, b->epoch);
}

static struct error *add_fork(const struct recording *recording, uint32_t epoch,
                              struct record_index *records)
{
    struct perf_task task = task_record_parse(recording->records[epoch].record);
    if (task.pid == task.parent_pid)
        return NULL;
    struct thread_view parent =
        machine_thread(recording->machine, task.parent_pid, task.parent_tid, epoch + 1);
    struct thread_view child = machine_thread(recording->machine, task.pid, task.tid, epoch + 1);
    bool fits =
        vec_push(&records->forks, (struct indexed_record){parent.tid, epoch, thread_key(&child)}) &&
        vec_push(&records->births, (struct indexed_record){child.tid, epoch, thread_key(&parent)});
    return fits ? NULL : error_no_memory();
}

static struct error *add_record(const struct recording *recording, uint32_t epoch,
                                struct record_index *records)
{
    const struct perf_record *record = recording->records[epoch].record;
    if (record->type == PERF_RECORD_FORK)
        return add_fork(recording, epoch, records);
    if (record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC) {
        struct cursor body = perf_record_body(record);
        int32_t pid = (int32_t)cursor_u32(&body);
        TRY_ALLOC(vec_push(&records->execs, (struct indexed_record){pid, epoch, 0}));
    } else if (record_reports_lost_trace(record)) {
        struct perf_sample sample;
        TRY(perf_sample_parse(recording->file, record, &sample));
        int32_t owner = recording->pt.per_cpu ? sample.cpu : sample.tid;
        TRY_ALLOC(vec_push(&records->losses, (struct indexed_record){owner, epoch, 0}));
    }
    return NULL;
}

struct error *record_index_init(const struct recording *recording, struct record_index *records)
{
    *records = (struct record_index){0};
    for (uint32_t epoch = 0; epoch < recording->record_count; epoch++)
        TRY(add_record(recording, epoch, records));
    vec_sort(&records->execs, compare_records);
    vec_sort(&records->forks, compare_records);
    vec_sort(&records->births, compare_records);
    vec_sort(&records->losses, compare_records);
    return NULL;
}

void record_index_deinit(struct record_index *records)
{
    vec_deinit(&records->execs);
    vec_deinit(&records->forks);
    vec_deinit(&records->births);
    vec_deinit(&records->losses);
}

static size_t rank(const struct indexed_record *sorted, size_t count, struct indexed_record key)
{
    return PARTITION_POINT(i, count, compare_records(&sorted[i], &key) < 0);
}

static uint32_t count_before(const struct indexed_record *sorted, size_t count,
                             struct indexed_record key)
{
    return (uint32_t)(rank(sorted, count, key) -
                      rank(sorted, count, (struct indexed_record){.owner = key.owner}));
}

static uint64_t last_other_thread(const struct indexed_record *sorted, size_t count,
                                  struct indexed_record key)
{
    size_t after = rank(sorted, count, key);
    return after && sorted[after - 1].owner == key.owner ? sorted[after - 1].other_thread : 0;
}

bool record_index_has_forks_or_losses(const struct record_index *records, int32_t tid)
{
    struct indexed_record end = {tid, UINT32_MAX, 0};
    return count_before(records->forks.items, records->forks.count, end) ||
           count_before(records->losses.items, records->losses.count, end);
}

static int32_t owner_of(const struct recording *recording, const struct stream *stream)
{
    return recording->pt.per_cpu ? stream->cpu : stream->tid;
}

uint64_t record_index_count_losses(const struct record_index *records,
                                   const struct batch_view *view, const struct stream *stream)
{
    const struct indexed_record *losses = records->losses.items;
    struct indexed_record first = {.owner = owner_of(view->setup->recording, stream)};
    uint64_t count = 0;
    for (size_t i = rank(losses, records->losses.count, first);
         i < records->losses.count && losses[i].owner == first.owner; i++) {
        struct mark moment = {.merge_time = view->setup->record_merge_times[losses[i].epoch]};
        count += mark_time_is_selected(view, &moment);
    }
    return count;
}

struct op_context record_index_context(const struct record_index *records,
                                       const struct batch_view *view, const struct mark *mark,
                                       struct thread_name *name)
{
    const struct recording *recording = view->setup->recording;
    const struct trace_context *context = mark->context;
    const struct thread_view *thread = &context->thread;
    const struct stream *stream = view->stream;
    struct indexed_record process = {thread->pid, context->epoch, 0};
    struct indexed_record task = {thread->tid, context->epoch, 0};
    struct indexed_record ring = {owner_of(recording, stream), context->epoch, 0};
    return (struct op_context){
        .thread = mark_thread(view, mark, name),
        .execs = count_before(records->execs.items, records->execs.count, process),
        .losses = count_before(records->losses.items, records->losses.count, ring),
        .interval = context->segment * (view->setup->window_count + 1) + mark_window(view, mark),
        .parent = last_other_thread(records->births.items, records->births.count, task),
        .last_child = last_other_thread(records->forks.items, records->forks.count, task),
    };
}

struct call_sites find_throwers(const struct mark *mark, uint64_t landing_pad)
{
    const struct mapping *mapping = space_find(mark_space(mark, landing_pad), landing_pad);
    if (!mapping)
        return (struct call_sites){0};
    uint64_t offset = mapping_offset(mapping, landing_pad);
    struct call_sites sites = dso_find_call_sites(mapping->dso, offset);
    uint64_t bias = sites.end ? landing_pad - offset : 0;
    return (struct call_sites){sites.start + bias, sites.end + bias};
}
