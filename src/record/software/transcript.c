#include "record/software/transcript.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "base/path.h"
#include "image/identity.h"
#include "image/jitdump.h"

enum {
    BATCH_SIZE = 256 * 1024,
    MOST_DEPARTED_THREADS = 64,
};

static struct perf_sample sideband_origin(const struct transcript *transcript,
                                          const struct tracer_message *message)
{
    return layout_origin(transcript->layout->tracking, message->pid, message->tid, message->time);
}

/* The trace must not reach the file before the maps and the code that it needs. */
static struct error *write_sideband(struct transcript *transcript)
{
    vec_for_each (process, &transcript->processes)
        TRY(jit_file_flush(&process->jit));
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
        thread->ring = transcript->ring_count++;
        return layout_write_ring_start(layout, thread->ring, &thread->task, thread->birth_time + 1,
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

static struct error *write_backlog(struct transcript *transcript,
                                   const struct traced_thread *thread)
{
    const struct backlog *backlog = &thread->backlog;
    if (!transcript->request->snapshot.enabled) {
        struct perf_sample origin = layout_origin(transcript->layout->pt, thread->task.pid,
                                                  thread->task.tid, thread->trace_time);
        build_aux(&transcript->records, &origin, backlog->offset, backlog->bytes.size, 0);
    }
    TRY(write_sideband(transcript));
    struct perf_auxtrace auxtrace = {.offset = backlog->offset,
                                     .reference = thread->trace_time,
                                     .ring = thread->ring,
                                     .tid = thread->task.tid,
                                     .cpu = -1};
    struct iovec piece = {backlog->bytes.data, backlog->bytes.size};
    return output_add_trace(transcript->output, &auxtrace, &piece, 1);
}

static struct error *write_trace(struct transcript *transcript, struct traced_thread *thread)
{
    struct backlog *backlog = &thread->backlog;
    if (backlog->bytes.failed)
        return error_no_memory();
    if (!backlog_has_news(backlog) || !backlog->bytes.size)
        return NULL;
    if (thread->ring < 0)
        TRY(start_ring(transcript, thread));
    if (thread->ring >= 0)
        TRY(write_backlog(transcript, thread));
    backlog_mark_saved(backlog, transcript->request->snapshot.enabled);
    return NULL;
}

static struct traced_thread *find_thread(const struct transcript *transcript, int32_t tid)
{
    vec_for_each (thread, &transcript->living) {
        if (thread->task.tid == tid)
            return thread;
    }
    return NULL;
}

bool transcript_has_process(const struct transcript *transcript, int32_t pid)
{
    vec_for_each (thread, &transcript->living) {
        if (thread->task.pid == pid)
            return true;
    }
    return false;
}

static struct traced_process *find_process(const struct transcript *transcript, int32_t pid)
{
    vec_for_each (process, &transcript->processes) {
        if (process->pid == pid)
            return process;
    }
    return NULL;
}

static struct error *close_jit_file(struct transcript *transcript, int32_t pid)
{
    struct traced_process *process = find_process(transcript, pid);
    if (!process)
        return NULL;
    TRY(jit_file_flush(&process->jit));
    jit_file_deinit(&process->jit);
    *process = transcript->processes.items[--transcript->processes.count];
    return NULL;
}

/* Takes over the thread's backlog. */
static struct error *keep_for_snapshot(traced_threads *departed, struct traced_thread *thread)
{
    if (departed->count == MOST_DEPARTED_THREADS) {
        backlog_deinit(&departed->items[0].backlog);
        memmove(departed->items, departed->items + 1, --departed->count * sizeof(*thread));
    }
    return vec_push(departed, *thread) ? NULL : error_no_memory();
}

/* Moves another of the living threads into its place. */
static struct error *end_thread(struct transcript *transcript, struct traced_thread *thread,
                                uint64_t time)
{
    struct perf_task task = thread->task;
    if (transcript->request->snapshot.enabled) {
        TRY(keep_for_snapshot(&transcript->departed, thread));
    } else {
        TRY(write_trace(transcript, thread));
        backlog_deinit(&thread->backlog);
    }
    *thread = transcript->living.items[--transcript->living.count];

    struct perf_sample origin =
        layout_origin(transcript->layout->tracking, task.pid, task.tid, time);
    build_exit(&transcript->records, &origin, &task);
    return transcript_has_process(transcript, task.pid) ? NULL
                                                        : close_jit_file(transcript, task.pid);
}

static struct error *begin_thread(struct transcript *transcript,
                                  const struct tracer_message *message)
{
    struct traced_thread thread = {
        .task = {.pid = message->pid,
                 .parent_pid = message->parent.pid,
                 .tid = message->tid,
                 .parent_tid = message->parent.tid},
        .ring = -1,
        .birth_time = message->time,
    };
    return vec_push(&transcript->living, thread) ? NULL : error_no_memory();
}

static struct error *add_fork(struct transcript *transcript, const struct tracer_message *message)
{
    /* One that was killed had no chance to say so, and its id has come round again. */
    struct traced_thread *namesake = find_thread(transcript, message->tid);
    if (namesake)
        TRY(end_thread(transcript, namesake, namesake->trace_time + 1));
    TRY(begin_thread(transcript, message));

    struct perf_sample origin = layout_origin(transcript->layout->tracking, message->parent.pid,
                                              message->parent.tid, message->time);
    build_fork(&transcript->records, &origin, &vec_last(&transcript->living)->task);
    return NULL;
}

static struct error *add_exec(struct transcript *transcript, const struct tracer_message *message,
                              const char *name)
{
    /* A thread that calls exec takes on the id of its process, and the old one goes unreported. */
    for (size_t i = transcript->living.count; i-- > 0;) {
        struct traced_thread *thread = &transcript->living.items[i];
        if (thread->task.pid == message->pid && thread->task.tid != message->tid)
            TRY(end_thread(transcript, thread, message->time - 1));
    }
    TRY(close_jit_file(transcript, message->pid));
    if (!find_thread(transcript, message->tid))
        TRY(begin_thread(transcript, message));

    struct perf_sample origin = sideband_origin(transcript, message);
    build_comm(&transcript->records, &origin, name, true);
    return NULL;
}

static void add_map(struct transcript *transcript, const struct tracer_message *message,
                    const struct tracer_map *map, const char *path)
{
    struct perf_mmap record = {
        .misc =
            PERF_RECORD_MISC_USER | (map->protection & PROT_EXEC ? 0 : PERF_RECORD_MISC_MMAP_DATA),
        .pid = message->pid,
        .tid = message->tid,
        .start = map->start,
        .size = map->size,
        .offset = map->offset,
        .path = *path ? path : "//anon",
        .protection = map->protection,
        .flags = map->is_shared ? MAP_SHARED : MAP_PRIVATE,
        .major = major(map->device),
        .minor = minor(map->device),
        .inode = map->inode,
    };
    struct file_identity now = map->inode ? file_identity_of(path) : (struct file_identity){0};
    record.inode_generation = now.inode == map->inode ? now.generation : 0;
    struct perf_sample origin = sideband_origin(transcript, message);
    build_mmap2(&transcript->records, &origin, &record);
}

/* The program's own jitdump is dated by the real clock, and ours has all of its code. */
static void add_program_map(struct transcript *transcript, const struct tracer_message *message,
                            const char *path)
{
    struct path marked;
    struct tracer_map map = message->map;
    if (jitdump_is_named(path)) {
        path = path_format(&marked, "%s" JITDUMP_NAMES_SUFFIX, path);
        map.protection = PROT_READ;
    }
    add_map(transcript, message, &map, path);
}

static struct error *add_code(struct transcript *transcript, const struct tracer_datagram *datagram)
{
    const struct tracer_message *message = &datagram->message;
    struct traced_process *process = find_process(transcript, message->pid);
    if (!process) {
        if (!vec_push(&transcript->processes, (struct traced_process){.pid = message->pid}))
            return error_no_memory();
        process = vec_last(&transcript->processes);
        TRY(jit_file_create(&transcript->jit_folder, message, &process->jit));
        /* A dump is announced by mapping it. No program can have anything in this page. */
        struct tracer_map marker = {.start = (1ULL << 47) - RECORD_PAGE_SIZE,
                                    .size = RECORD_PAGE_SIZE,
                                    .protection = PROT_READ | PROT_EXEC};
        add_map(transcript, message, &marker, process->jit.path);
    }
    jit_file_add(&process->jit, message, datagram->payload, datagram->size);
    return NULL;
}

static struct error *add_trace(struct transcript *transcript, struct traced_thread *thread,
                               const struct tracer_datagram *datagram)
{
    const struct snapshot_options *snapshot = &transcript->request->snapshot;
    thread->trace_time = datagram->message.time;
    backlog_add(&thread->backlog, datagram->payload, datagram->size,
                snapshot->enabled ? snapshot->size : 0);
    if (snapshot->enabled || thread->backlog.bytes.size < BATCH_SIZE)
        return NULL;
    return write_trace(transcript, thread);
}

struct error *transcript_add(struct transcript *transcript, const struct tracer_datagram *datagram)
{
    const struct tracer_message *message = &datagram->message;
    const char *text = (const char *)datagram->payload;
    struct traced_thread *thread = find_thread(transcript, message->tid);
    struct perf_sample origin = sideband_origin(transcript, message);
    transcript->latest_time = MAX(transcript->latest_time, message->time);

    switch (message->type) {
    case TRACER_TRACE:
        return thread ? add_trace(transcript, thread, datagram) : NULL;
    case TRACER_FORK:
        return add_fork(transcript, message);
    case TRACER_EXEC:
        return add_exec(transcript, message, text);
    case TRACER_RENAME:
        build_comm(&transcript->records, &origin, text, false);
        return NULL;
    case TRACER_EXIT:
        return thread ? end_thread(transcript, thread, message->time) : NULL;
    case TRACER_MAP:
        add_program_map(transcript, message, text);
        return NULL;
    case TRACER_CODE:
        return add_code(transcript, datagram);
    case TRACER_SNAPSHOT:
        return transcript_take_snapshot(transcript);
    default:
        return error_create("the tracer sent a message of unknown type %u; build ptscope again",
                            message->type);
    }
}

struct error *transcript_flush(struct transcript *transcript)
{
    if (!transcript->request->snapshot.enabled) {
        vec_for_each (thread, &transcript->living)
            TRY(write_trace(transcript, thread));
    }
    return write_sideband(transcript);
}

static struct error *write_rings(struct transcript *transcript, traced_threads *threads)
{
    vec_for_each (thread, threads) {
        backlog_cut_to_snapshot(&thread->backlog, transcript->request->snapshot.size);
        TRY(write_trace(transcript, thread));
    }
    return NULL;
}

static void forget_threads(traced_threads *threads)
{
    vec_for_each (thread, threads)
        backlog_deinit(&thread->backlog);
    vec_deinit(threads);
}

struct error *transcript_take_snapshot(struct transcript *transcript)
{
    transcript->snapshot_count++;
    TRY(write_rings(transcript, &transcript->departed));
    forget_threads(&transcript->departed);
    return write_rings(transcript, &transcript->living);
}

struct error *transcript_finish(struct transcript *transcript)
{
    while (transcript->living.count)
        TRY(end_thread(transcript, vec_last(&transcript->living), ++transcript->latest_time));
    return transcript_flush(transcript);
}

void transcript_deinit(struct transcript *transcript)
{
    forget_threads(&transcript->living);
    forget_threads(&transcript->departed);
    vec_for_each (process, &transcript->processes)
        jit_file_deinit(&process->jit);
    vec_deinit(&transcript->processes);
    jit_folder_deinit(&transcript->jit_folder);
    text_deinit(&transcript->records);
}
