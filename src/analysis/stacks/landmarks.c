#include "analysis/stacks/landmarks.h"

#include "base/order.h"
#include "machine/sideband.h"

static int compare_landmarks(const void *left, const void *right)
{
    const struct landmark *a = left;
    const struct landmark *b = right;
    return a->owner != b->owner ? COMPARE(a->owner, b->owner) : COMPARE(a->epoch, b->epoch);
}

static struct error *add_fork(const struct recording *recording, uint32_t epoch,
                              struct landmarks *landmarks)
{
    struct perf_task task = task_record_parse(recording->records[epoch].record);
    if (task.pid == task.parent_pid)
        return NULL;
    struct thread_view parent =
        machine_thread(recording->machine, task.parent_pid, task.parent_tid, epoch + 1);
    struct thread_view child = machine_thread(recording->machine, task.pid, task.tid, epoch + 1);
    bool fits =
        vec_push(&landmarks->forks, (struct landmark){parent.tid, epoch, thread_key(&child)}) &&
        vec_push(&landmarks->births, (struct landmark){child.tid, epoch, thread_key(&parent)});
    return fits ? NULL : error_no_memory();
}

static struct error *add_record(const struct recording *recording, uint32_t epoch,
                                struct landmarks *landmarks)
{
    const struct perf_record *record = recording->records[epoch].record;
    if (record->type == PERF_RECORD_FORK)
        return add_fork(recording, epoch, landmarks);
    if (record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC) {
        struct cursor body = perf_record_body(record);
        int32_t pid = (int32_t)cursor_u32(&body);
        if (!vec_push(&landmarks->execs, (struct landmark){pid, epoch, 0}))
            return error_no_memory();
    } else if (record_reports_lost_trace(record)) {
        struct perf_sample sample;
        TRY(perf_sample_parse(recording->file, record, &sample));
        int32_t owner = recording->pt.per_cpu ? sample.cpu : sample.tid;
        if (!vec_push(&landmarks->losses, (struct landmark){owner, epoch, 0}))
            return error_no_memory();
    }
    return NULL;
}

struct error *landmarks_init(const struct recording *recording, struct landmarks *landmarks)
{
    *landmarks = (struct landmarks){0};
    for (uint32_t epoch = 0; epoch < recording->record_count; epoch++)
        TRY(add_record(recording, epoch, landmarks));
    vec_sort(&landmarks->execs, compare_landmarks);
    vec_sort(&landmarks->forks, compare_landmarks);
    vec_sort(&landmarks->births, compare_landmarks);
    vec_sort(&landmarks->losses, compare_landmarks);
    return NULL;
}

void landmarks_deinit(struct landmarks *landmarks)
{
    vec_deinit(&landmarks->execs);
    vec_deinit(&landmarks->forks);
    vec_deinit(&landmarks->births);
    vec_deinit(&landmarks->losses);
}

static size_t rank(const struct landmark *sorted, size_t count, struct landmark key)
{
    return PARTITION_POINT(i, count, compare_landmarks(&sorted[i], &key) < 0);
}

static uint32_t count_before(const struct landmark *sorted, size_t count, struct landmark key)
{
    return (uint32_t)(rank(sorted, count, key) -
                      rank(sorted, count, (struct landmark){.owner = key.owner}));
}

static uint64_t last_kin_before(const struct landmark *sorted, size_t count, struct landmark key)
{
    size_t after = rank(sorted, count, key);
    return after && sorted[after - 1].owner == key.owner ? sorted[after - 1].kin : 0;
}

static int32_t owner_of(const struct recording *recording, const struct stream *stream)
{
    return recording->pt.per_cpu ? stream->cpu : stream->tid;
}

uint64_t landmarks_count_losses(const struct landmarks *landmarks, const struct piece *piece,
                                const struct stream *stream)
{
    const struct landmark *losses = landmarks->losses.items;
    struct landmark first = {.owner = owner_of(piece->setup->recording, stream)};
    uint64_t count = 0;
    for (size_t i = rank(losses, landmarks->losses.count, first);
         i < landmarks->losses.count && losses[i].owner == first.owner; i++) {
        struct mark moment = {.horizon = piece->setup->record_horizons[losses[i].epoch]};
        count += piece_selects_time(piece, &moment);
    }
    return count;
}

struct setting landmarks_setting(const struct landmarks *landmarks, const struct piece *piece,
                                 const struct mark *mark, struct thread_name *name)
{
    const struct recording *recording = piece->setup->recording;
    const struct trace_context *context = mark->context;
    const struct thread_view *thread = &context->thread;
    const struct stream *stream = piece->stream;
    struct landmark process = {thread->pid, context->epoch, 0};
    struct landmark task = {thread->tid, context->epoch, 0};
    struct landmark ring = {owner_of(recording, stream), context->epoch, 0};
    return (struct setting){
        .thread = piece_thread(piece, mark, name),
        .execs = count_before(landmarks->execs.items, landmarks->execs.count, process),
        .losses = count_before(landmarks->losses.items, landmarks->losses.count, ring),
        .stretch = context->segment * (piece->setup->window_count + 1) + piece_window(piece, mark),
        .parent = last_kin_before(landmarks->births.items, landmarks->births.count, task),
        .last_child = last_kin_before(landmarks->forks.items, landmarks->forks.count, task),
    };
}

struct call_sites landmarks_throwers(const struct mark *mark, uint64_t landing_pad)
{
    const struct mapping *mapping = space_find(mark_space(mark, landing_pad), landing_pad);
    if (!mapping)
        return (struct call_sites){0};
    uint64_t offset = mapping_offset(mapping, landing_pad);
    struct call_sites sites = dso_find_call_sites(mapping->dso, offset);
    uint64_t bias = sites.end ? landing_pad - offset : 0;
    return (struct call_sites){sites.start + bias, sites.end + bias};
}
