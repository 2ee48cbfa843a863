#include "record/software/transcript.h"

#include <sys/mman.h>

#include "base/path.h"
#include "image/jitdump.h"

enum {
    MOST_HELD_BYTES = 1 << 20
};

static struct perf_sample origin_of(const struct transcript *transcript,
                                    const struct perf_event *event, int32_t pid, int32_t tid,
                                    uint64_t time)
{
    return layout_origin(event, pid, tid, ticks_to_time(&transcript->tsc->conversion, time));
}

static struct perf_sample thread_origin(const struct transcript *transcript,
                                        const struct traced_thread *thread, uint64_t time)
{
    return origin_of(transcript, transcript->layout->tracking, thread->task.pid, thread->task.tid,
                     time);
}

static struct text *records_of_process(struct transcript *transcript, struct traced_thread *thread)
{
    return thread->lineage ? &thread->lineage->records : &transcript->records;
}

static struct text *records_of(struct transcript *transcript, struct traced_thread *thread)
{
    return thread->holds_records ? &thread->held_records : records_of_process(transcript, thread);
}

void transcript_begin_thread(struct transcript *transcript, struct traced_thread *thread,
                             bool is_born)
{
    const struct perf_task *task = &thread->task;
    thread->ring = -1;
    thread->holds_records =
        task->tid != task->pid && (transcript->request->snapshot.enabled || !thread->is_recorded);
    struct perf_sample origin = origin_of(transcript, transcript->layout->tracking,
                                          task->parent_pid, task->parent_tid, thread->birth_time);
    if (is_born)
        build_fork(records_of(transcript, thread), &origin, task);
}

void transcript_name_thread(struct transcript *transcript, struct traced_thread *thread,
                            uint64_t time, const char *name, bool is_exec)
{
    struct perf_sample origin = thread_origin(transcript, thread, time);
    build_comm(records_of(transcript, thread), &origin, name, is_exec);
}

void transcript_end_thread(struct transcript *transcript, struct traced_thread *thread,
                           uint64_t time)
{
    /* A decoder must be done with the thread's trace by then, and compares nanoseconds. */
    const uint64_t margin = 16;
    uint64_t latest = MAX(thread->reader.flow.encoder.now, thread->birth_time) + margin;
    struct perf_sample origin = thread_origin(transcript, thread, MAX(time, latest));
    build_exit(records_of(transcript, thread), &origin, &thread->task);
}

static void add_map(const struct transcript *transcript, uint64_t time, struct perf_mmap map,
                    struct text *out)
{
    map.misc =
        PERF_RECORD_MISC_USER | (map.protection & PROT_EXEC ? 0 : PERF_RECORD_MISC_MMAP_DATA);
    struct perf_sample origin =
        origin_of(transcript, transcript->layout->tracking, map.pid, map.tid, time);
    build_mmap2(out, &origin, &map);
}

static struct error *write_lineage(struct transcript *transcript, struct lineage *lineage)
{
    struct text records = {0};
    lineage_take_records(lineage, &records);
    struct error *error = records.failed ? error_no_memory()
                          : records.size
                              ? output_add_foreseen(transcript->output, records.data, records.size)
                              : NULL;
    text_deinit(&records);
    return error;
}

struct error *transcript_foresee_map(struct transcript *transcript, struct perf_mmap map)
{
    struct text record = {0};
    add_map(transcript, 0, map, &record);
    struct error *error =
        record.failed ? error_no_memory() : output_foresee(transcript->output, record.data);
    text_deinit(&record);
    return error;
}

struct error *transcript_add_map(struct transcript *transcript, struct traced_thread *thread,
                                 uint64_t time, struct perf_mmap map)
{
    struct path marked;
    /* Ours has all of the code that ran, so the program's own jitdump is only there for names. */
    if (jitdump_is_named(map.path)) {
        map.path = path_format(&marked, "%s" JITDUMP_NAMES_SUFFIX, map.path);
        map.protection = PROT_READ;
    }
    map.pid = thread->task.pid;
    map.tid = thread->holds_records ? thread->task.pid : thread->task.tid;
    struct text *out = records_of_process(transcript, thread);
    size_t start = out->size;
    add_map(transcript, time, map, out);
    if (out->failed)
        return error_no_memory();
    if (!thread->lineage)
        return map.inode ? transcript_flush(transcript) : NULL;
    TRY(output_foresee(transcript->output, out->data + start));
    return out->size > MOST_HELD_BYTES ? write_lineage(transcript, thread->lineage) : NULL;
}

struct error *transcript_add_code(struct transcript *transcript, struct jit_file *file,
                                  const struct generated_code *code)
{
    if (!file->path) {
        TRY(jit_file_create(&transcript->jit_folder, code, file));
        TRY(output_add_dump(transcript->output, file->path));
        /* A dump is announced by mapping it. No program can have anything in this page. */
        add_map(transcript, code->time,
                (struct perf_mmap){.pid = code->pid,
                                   .tid = code->tid,
                                   .start = (1ULL << 47) - RECORD_PAGE_SIZE,
                                   .size = RECORD_PAGE_SIZE,
                                   .path = file->path,
                                   .protection = PROT_READ | PROT_EXEC,
                                   .flags = MAP_PRIVATE},
                &transcript->records);
    }
    jit_file_add(file, code);
    return NULL;
}

struct error *transcript_flush(struct transcript *transcript)
{
    struct text *records = &transcript->records;
    if (records->failed)
        return error_no_memory();
    size_t size = records->size;
    records->size = 0;
    if (size)
        TRY(output_add_ring(transcript->output, 0, records->data, size));
    return output_add_build_ids(transcript->output);
}

/* perf refuses a counter's id for a ring that has no trace, so a ring starts with its first. */
static struct error *start_ring(struct transcript *transcript, struct traced_thread *thread)
{
    const struct layout *layout = transcript->layout;
    if (!layout->ring_limit || (size_t)transcript->ring_count < layout->ring_limit) {
        uint64_t time = ticks_to_time(&transcript->tsc->conversion, thread->birth_time) + 1;
        thread->ring = transcript->ring_count++;
        return layout_write_ring_start(layout, thread->ring, &thread->task, time,
                                       transcript->output);
    }
    if (!transcript->has_refused_ring) {
        notes_add(transcript->request->notes,
                  "with several aux-output events, only the first %zu threads are recorded",
                  layout->ring_limit);
    }
    transcript->has_refused_ring = true;
    return NULL;
}

static void add_switches(struct transcript *transcript, struct traced_thread *thread, bool is_last)
{
    struct log_reader *reader = &thread->reader;
    size_t count = is_last ? event_queue_count(&reader->switches) : reader->passed_switches;
    for (size_t i = 0; i < count; i++) {
        const struct kernel_event *event = event_queue_at(&reader->switches, i);
        struct perf_sample origin = thread_origin(transcript, thread, event->time);
        struct text *out = &transcript->records;
        origin.cpu = event->cpu;
        if (!event->is_left_out)
            record_end(out, record_begin(out, PERF_RECORD_SWITCH, event->misc), &origin);
    }
    event_queue_drop(&reader->switches, count);
    reader->passed_switches = 0;
}

static struct error *write_backlog(struct transcript *transcript, struct traced_thread *thread)
{
    const struct encoder *encoder = &thread->reader.flow.encoder;
    const struct backlog *backlog = &encoder->backlog;
    if (!transcript->request->snapshot.enabled) {
        struct perf_sample origin = origin_of(transcript, transcript->layout->pt, thread->task.pid,
                                              thread->task.tid, encoder->now);
        build_aux(&transcript->records, &origin, backlog->offset, backlog->bytes.size, 0);
    }
    TRY(transcript_flush(transcript));
    struct perf_auxtrace auxtrace = {.offset = backlog->offset,
                                     .reference = encoder->now,
                                     .ring = thread->ring,
                                     .tid = thread->task.tid,
                                     .cpu = -1};
    struct iovec piece = {backlog->bytes.data, backlog->bytes.size};
    return output_add_trace(transcript->output, &auxtrace, &piece, 1);
}

struct error *transcript_write_trace(struct transcript *transcript, struct traced_thread *thread,
                                     bool is_last)
{
    struct backlog *backlog = &thread->reader.flow.encoder.backlog;
    struct text *held = &thread->held_records;
    if (backlog->bytes.failed || held->failed)
        return error_no_memory();
    bool has_news = backlog_has_news(backlog) && backlog->bytes.size;
    if (has_news && thread->ring < 0)
        TRY(start_ring(transcript, thread));
    if (thread->ring >= 0) {
        TRY(write_lineage(transcript, thread->lineage));
        text_add(&transcript->records, held->data, held->size);
        text_deinit(held);
        thread->holds_records = false;
        add_switches(transcript, thread, is_last);
    }
    if (has_news && thread->ring >= 0)
        TRY(write_backlog(transcript, thread));
    if (has_news)
        backlog_mark_saved(backlog, transcript->request->snapshot.enabled);
    return NULL;
}

void transcript_deinit(struct transcript *transcript)
{
    jit_folder_deinit(&transcript->jit_folder);
    text_deinit(&transcript->records);
}
