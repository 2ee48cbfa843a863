/* Finds in the kernel's records how each thread began and ended. */
#include "analysis/pass/missing.h"
#include "analysis/tail/collector.h"
#include "machine/sideband.h"

struct lifetime_finder {
    const struct recording *recording;
    const struct selection *selection;
    struct map *lifetimes;
    struct arena *arena;
};

static struct lifetime *lifetime_of(const struct lifetime_finder *finder, int32_t tid)
{
    return map_get_or_add(finder->lifetimes, (uint32_t)tid, finder->arena, sizeof(struct lifetime));
}

static struct error *take_task(const struct lifetime_finder *finder, uint32_t epoch)
{
    const struct recording *recording = finder->recording;
    const struct perf_record *record = recording->records[epoch].record;
    struct perf_task task = task_record_parse(record);
    struct lifetime *lifetime = lifetime_of(finder, task.tid);
    TRY_ALLOC(lifetime);

    /* With AUX samples or filters, the trace can end long before the thread does. */
    bool is_patchy = recording->aux_samples || recording->pt.filter;
    if (record->type == PERF_RECORD_FORK) {
        /* The recorder makes up such a record, with this flag, for a thread that it finds. */
        bool is_traced = !(record->misc & PERF_RECORD_MISC_FORK_EXEC) && !recording->pt.snapshot &&
                         !is_patchy && !finder->selection->times.count;
        *lifetime = (struct lifetime){.was_created = task.pid != task.tid && is_traced,
                                      .was_forked = task.pid == task.tid && is_traced};
        return NULL;
    }
    struct perf_sample sample;
    TRY(perf_sample_parse(recording->file, record, &sample));
    struct origin origin = {sample.time, sample.cpu,
                            machine_thread(recording->machine, task.pid, task.tid, epoch), NULL};
    lifetime->has_exited = !is_patchy && selection_holds(finder->selection, &origin);
    lifetime->exit_time = sample.time;
    return NULL;
}

static struct error *note_breaks(const struct lifetime_finder *finder)
{
    struct missing_trace missing;
    struct error *error = missing_trace_init(finder->recording, &missing);
    vec_for_each (run, &missing.runs) {
        struct lifetime *lifetime = map_get(finder->lifetimes, (uint32_t)run->thread.tid);
        uint64_t time = ticks_to_ordered_time(&finder->recording->pt.clock, run->ticks);
        if (lifetime && time < lifetime->exit_time)
            lifetime->last_break = MAX(lifetime->last_break, time);
    }
    missing_trace_deinit(&missing);
    return error;
}

/* A thread's own stream can end before the thread does: at a snapshot, or where a file is cut. */
static void note_early_end(const struct lifetime_finder *finder, const struct stream *stream)
{
    const struct recording *recording = finder->recording;
    const struct stream_buffer *last = &stream->buffers[stream->buffer_count - 1];
    struct lifetime *lifetime = map_get(finder->lifetimes, (uint32_t)stream->tid);
    if (!lifetime || !(recording->pt.snapshot || recording->file->lacks_end))
        return;
    bool is_saved_earlier =
        last->reference && recording_is_timed(recording)
            ? ticks_to_ordered_time(&recording->pt.clock, last->reference) < lifetime->exit_time
            : recording->file->lacks_end;
    lifetime->has_exited &= !last->is_torn && !is_saved_earlier;
}

static struct error *note_loss(const struct lifetime_finder *finder,
                               const struct perf_record *record)
{
    struct perf_sample sample;
    TRY(perf_sample_parse(finder->recording->file, record, &sample));
    struct lifetime *lifetime = lifetime_of(finder, sample.tid);
    TRY_ALLOC(lifetime);
    lifetime->last_break = sample.time;
    return NULL;
}

struct error *lifetimes_find(const struct recording *recording, const struct selection *selection,
                             struct map *lifetimes, struct arena *arena)
{
    const struct lifetime_finder finder = {recording, selection, lifetimes, arena};
    for (uint32_t epoch = 0; epoch < recording->record_count; epoch++) {
        const struct perf_record *record = recording->records[epoch].record;
        if (record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_EXIT)
            TRY(take_task(&finder, epoch));
        else if (record_reports_lost_trace(record) && !recording->pt.per_cpu)
            TRY(note_loss(&finder, record));
    }
    for (size_t i = 0; !recording->pt.per_cpu && i < recording->stream_count; i++)
        note_early_end(&finder, &recording->streams[i]);
    return note_breaks(&finder);
}
