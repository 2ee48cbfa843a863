/*
 * Finds the processes that a recording has cut off. A recording of one process ends with it, so
 * what its descendants did afterwards is missing. One that was ended on purpose, or that is of
 * whole CPUs, cuts nothing off.
 */
#include "analysis/pass/missing.h"
#include "machine/sideband.h"

struct process {
    int32_t pid;
    const struct process *ancestor; /* The one that began before the recording. It may be itself. */
    int64_t threads;                /* How many have begun, less those that have ended. */
    uint32_t last_exit;             /* The epoch of the last EXIT among its threads. */
    bool is_traced;
};

struct family {
    struct map by_pid;
    VEC(struct process *) forked;
    struct map streams; /* Keyed by tid. */
    struct arena arena;
};

/* Returns NULL if memory ran out. */
static struct process *add_process(struct family *family, int32_t pid, const struct process *parent)
{
    struct process *process = arena_alloc(&family->arena, sizeof(*process));
    if (!process || !map_put(&family->by_pid, (uint32_t)pid, process) ||
        (parent && !vec_push(&family->forked, process)))
        return NULL;
    *process = (struct process){pid, parent ? parent->ancestor : process, .threads = 1};
    return process;
}

static struct process *find_process(struct family *family, int32_t pid)
{
    return map_get(&family->by_pid, (uint32_t)pid) ?: add_process(family, pid, NULL);
}

static struct error *take_record(struct family *family, const struct recording *recording,
                                 uint32_t epoch)
{
    const struct perf_record *record = recording->records[epoch].record;
    if (record->type != PERF_RECORD_FORK && record->type != PERF_RECORD_EXIT)
        return NULL;
    struct perf_task task = task_record_parse(record);
    /* The recorder makes up a record with this flag for each task that it finds. */
    bool is_born = record->type == PERF_RECORD_FORK && task.pid == task.tid &&
                   !(record->misc & PERF_RECORD_MISC_FORK_EXEC);
    struct process *process = find_process(family, is_born ? task.parent_pid : task.pid);
    if (process && is_born)
        process = add_process(family, task.pid, process);
    TRY_ALLOC(process);

    if (record->type == PERF_RECORD_EXIT) {
        process->threads--;
        process->last_exit = epoch;
    } else if (is_born) {
        process->is_traced = recording->pt.per_cpu
                                 ? recording->pt_event->attr.inherit
                                 : !!map_get(&family->streams, (uint32_t)task.tid);
    } else {
        process->threads += task.pid != task.tid;
    }
    return NULL;
}

static struct error *find(struct family *family, struct missing_trace *missing)
{
    const struct recording *recording = missing->recording;
    for (size_t i = 0; i < recording->stream_count; i++) {
        const struct stream *stream = &recording->streams[i];
        if (stream->tid == -1)
            return NULL;
        TRY_ALLOC(map_put(&family->streams, (uint32_t)stream->tid, (void *)stream));
    }
    for (uint32_t epoch = 0; epoch < recording->record_count; epoch++)
        TRY(take_record(family, recording, epoch));

    vec_for_each (each, &family->forked) {
        const struct process *process = *each;
        if (!process->is_traced || process->threads <= 0 || process->ancestor->threads > 0)
            continue;
        struct origin origin = {
            .time = recording->records[process->ancestor->last_exit].time,
            .cpu = -1,
            .thread = machine_thread(recording->machine, process->pid, process->pid,
                                     recording->record_count),
        };
        TRY_ALLOC(vec_push(&missing->gaps, (struct missing_gap){MISSING_CUT_OFF, origin}));
    }
    return NULL;
}

struct error *missing_trace_find_cut_off(struct missing_trace *missing)
{
    struct family family = {0};
    struct error *error = find(&family, missing);
    map_deinit(&family.by_pid);
    vec_deinit(&family.forked);
    map_deinit(&family.streams);
    arena_deinit(&family.arena);
    return error;
}
