#include "record/snapshot.h"
#include "record/software/instruction_list.h"
#include "record/software/session.h"
#include "record/software/settings.h"

enum {
    /* A waiting thread gets its room back in such steps, so that it runs while the rest is read. */
    PIECE_SIZE = 256 * 1024,
    BATCH_SIZE = 256 * 1024, /* of trace, that is worth a record of its own */
};

static struct backlog *backlog_of(struct traced_thread *thread)
{
    return &thread->reader.flow.encoder.backlog;
}

static bool is_read(const struct session *session, const struct traced_thread *thread)
{
    return session->is_enabled && thread->is_recorded;
}

static void skip_to(struct traced_thread *thread, uint64_t position)
{
    log_reader_cut(&thread->reader);
    thread->read = position;
    link_set_read(thread_slot(thread), position);
}

static struct error *read_piece(struct traced_thread *thread, const uint8_t *log, size_t size,
                                bool more_follows, bool *is_stuck)
{
    struct log_reader *reader = &thread->reader;
    thread->read += log_reader_read(reader, log, size, more_follows, is_stuck);
    if (reader->lacks_memory)
        return error_no_memory();
    size_t count = reader->listed.count;
    reader->listed.count = 0;
    return count ? instruction_list_add(thread->task.tid, reader->listed.items, count) : NULL;
}

static struct error *write_trace(struct session *session, struct traced_thread *thread,
                                 bool is_last)
{
    if (thread->space)
        TRY(jit_file_flush(&thread->space->jit));
    return transcript_write_trace(&session->transcript, thread, is_last);
}

struct error *logs_read(struct session *session, struct traced_thread *thread, bool is_last)
{
    const struct link *link = &thread->space->link;
    const uint64_t log_size = session->settings.log_size;
    uint64_t head = link_log_head(link, thread_slot(thread));
    if (head == thread->read)
        return NULL;
    bool is_stuck = head - thread->read > log_size;
    TRY(session_take_kernel_events(session));

    while (is_read(session, thread) && !is_stuck && thread->read < head) {
        uint64_t start = thread->read, offset = start & (log_size - 1);
        uint64_t end = MIN((start + PIECE_SIZE) & -(uint64_t)TRACER_WINDOW_SIZE, head);
        end = MIN(end, start - offset + log_size);
        bool more_follows = end % log_size && !(is_last && end == head);
        TRY(read_piece(thread, link_log(thread_slot(thread)) + offset, end - start, more_follows,
                       &is_stuck));
        link_set_read(thread_slot(thread), thread->read);
        if (backlog_of(thread)->bytes.size >= BATCH_SIZE)
            TRY(write_trace(session, thread, false));
        if (thread->read == start)
            break;
    }
    /* A block is described before it runs, so with no message left, the log is damaged. */
    if (!is_read(session, thread) || (is_stuck && !link_has_message(link)))
        skip_to(thread, head);
    session_show_progress(session);
    return NULL;
}

struct error *logs_flush(struct session *session)
{
    vec_for_each (space, &session->spaces) {
        vec_for_each (thread, &(*space)->threads) {
            if (!*thread)
                continue;
            TRY(logs_read(session, *thread, false));
            TRY(write_trace(session, *thread, false));
        }
    }
    return session_flush(session);
}

/* Copies what a snapshot that ends at a position would take, less what is read or kept already. */
static struct error *copy_log(struct session *session, struct traced_thread *thread, uint64_t end,
                              struct log_copy *copy)
{
    const uint64_t log_size = session->settings.log_size;
    const struct tracer_slot *slot = thread_slot(thread);
    end = MIN(end, link_log_head(&thread->space->link, slot)) & -sizeof(uint32_t);
    uint64_t known = thread->kept.count ? vec_last(&thread->kept)->end : thread->read;
    *copy = (struct log_copy){.start = MAX(known, log_copy_earliest(end, log_size)),
                              .end = MAX(end, known)};
    if (is_read(session, thread))
        TRY(log_copy_fill(copy, slot, log_size));
    /* What was kept for an earlier call is of no use with a gap after it. */
    if (copy->start > known)
        log_copies_drop(&thread->kept, UINT64_MAX);
    return NULL;
}

/* Reads the copy up to a position, from where the thread's reading has got to. */
static struct error *read_copy(struct session *session, struct traced_thread *thread,
                               const struct log_copy *copy, uint64_t end)
{
    bool is_stuck = false;
    if (!copy->bytes) {
        thread->read = MAX(thread->read, copy->end);
        return NULL;
    }
    if (thread->read < copy->start) {
        log_reader_cut(&thread->reader);
        encoder_break(&thread->reader.flow.encoder);
        thread->read = copy->start;
    }
    if (thread->read < end) {
        TRY(read_piece(thread, copy->bytes + (thread->read - copy->base), end - thread->read, false,
                       &is_stuck));
    }
    session_show_progress(session);
    return NULL;
}

/* Reads up to a position: first what was kept for a long call, and then a copy that follows it. */
static struct error *read_up_to(struct session *session, struct traced_thread *thread,
                                const struct log_copy *copy, uint64_t end)
{
    while (thread->kept.count && thread->kept.items->end <= end) {
        uint64_t first_end = thread->kept.items->end;
        TRY(read_copy(session, thread, thread->kept.items, first_end));
        log_copies_drop(&thread->kept, first_end);
    }
    return read_copy(session, thread, thread->kept.count ? thread->kept.items : copy, end);
}

struct error *logs_cut(struct session *session, struct traced_thread *thread)
{
    if (session->settings.overwrites) {
        struct log_copy copy;
        log_copies_drop(&thread->kept, UINT64_MAX);
        TRY(session_take_kernel_events(session));
        TRY(copy_log(session, thread, UINT64_MAX, &copy));
        struct error *error = read_copy(session, thread, &copy, copy.end);
        free(copy.bytes);
        TRY(error);
        backlog_cut_to_snapshot(backlog_of(thread), session->request->snapshot.size);
    } else {
        TRY(logs_read(session, thread, true));
    }
    skip_to(thread, link_log_head(&thread->space->link, thread_slot(thread)));
    return NULL;
}

/* Drops what threads have kept, the oldest first, until all of it is within the limit. */
static void limit_kept_logs(struct session *session)
{
    for (;;) {
        uint64_t size = 0;
        struct traced_thread *oldest = NULL;
        vec_for_each (space, &session->spaces) {
            vec_for_each (thread, &(*space)->threads) {
                if (!*thread || !(*thread)->kept.count)
                    continue;
                size += log_copies_size(&(*thread)->kept);
                oldest = !oldest || (*thread)->keep_number < oldest->keep_number ? *thread : oldest;
            }
        }
        if (!oldest || size <= TRACER_MOST_KEPT)
            return;
        log_copies_drop(&oldest->kept, UINT64_MAX);
    }
}

struct error *logs_keep_call(struct session *session, struct traced_thread *thread,
                             const struct tracer_snapshot *asked)
{
    uint64_t lead_in = MIN(asked->call_position, session->settings.log_size / 4);
    log_copies_drop(&thread->kept, asked->call_position - lead_in);
    struct log_copy copy;
    TRY(copy_log(session, thread, asked->position, &copy));
    link_set_read(thread_slot(thread), MAX(asked->position, copy.end));

    bool has_start = thread->kept.count || copy.start <= MAX(asked->call_position, thread->read);
    bool is_wanted = copy.bytes && has_start;
    if (!is_wanted || !vec_push(&thread->kept, copy)) {
        free(copy.bytes);
        return is_wanted ? error_no_memory() : NULL;
    }
    thread->keep_number = ++session->keep_count;
    limit_kept_logs(session);
    return NULL;
}

/* Without a limit from the user, the log's size is the only one, so a call loses no part of it. */
static void cut_ring(const struct session *session, struct traced_thread *thread)
{
    backlog_cut_to_snapshot(backlog_of(thread), session->settings.keeps_calls
                                                    ? UINT64_MAX
                                                    : session->request->snapshot.size);
}

static struct error *write_ring(struct session *session, struct traced_thread *thread)
{
    encoder_flush_outcomes(&thread->reader.flow.encoder);
    cut_ring(session, thread);
    return write_trace(session, thread, true);
}

/* Reads the asker's log, and tells the user of the call. */
static struct error *read_long_call(struct session *session, struct traced_thread *thread,
                                    const struct log_copy *copy,
                                    const struct tracer_snapshot *asked)
{
    struct backlog *backlog = backlog_of(thread);
    uint64_t call_start = MIN(asked->call_position & -sizeof(uint32_t), copy->end);
    uint64_t log_start = thread->kept.count ? thread->kept.items->start : copy->start;
    bool is_in_log = call_start >= log_start || thread->read >= log_start;
    TRY(read_up_to(session, thread, copy, call_start));
    uint64_t offset = backlog_end(backlog);
    TRY(read_up_to(session, thread, copy, copy->end));
    uint64_t trace_size = backlog_end(backlog) - offset;
    cut_ring(session, thread);

    /* Twice the call, so that there is room for others to compare it with. */
    uint64_t needed = 2 * MAX(trace_size, (copy->end - call_start) / LOG_BYTES_PER_TRACE_BYTE * 2);
    bool is_whole = is_in_log && backlog->offset <= MAX(offset, backlog->saved);
    const struct time_conversion duration = {.multiplier = session->tsc.conversion.multiplier,
                                             .shift = session->tsc.conversion.shift};
    snapshot_tell_of_call(session->request, session->snapshot_count, thread->task.tid,
                          ticks_to_time(&duration, asked->call_duration),
                          is_whole ? 0 : MAX(needed, 2 * session->request->snapshot.size));
    return NULL;
}

struct copied_log {
    struct traced_thread *thread;
    struct log_copy copy;
};

typedef VEC(struct copied_log) copied_logs;

/* Every log is copied before any is read, so that all hold the same period. */
static struct error *copy_logs(struct session *session, const struct traced_thread *asker,
                               const struct tracer_snapshot *asked, copied_logs *logs)
{
    vec_for_each (space, &session->spaces) {
        vec_for_each (thread, &(*space)->threads) {
            if (!*thread)
                continue;
            TRY_ALLOC(vec_push(logs, (struct copied_log){.thread = *thread}));
            struct log_copy *copy = &vec_last(logs)->copy;
            TRY(copy_log(session, *thread, *thread == asker ? asked->position : UINT64_MAX, copy));
            link_set_read(thread_slot(*thread), copy->end);
        }
    }
    return session_take_kernel_events(session);
}

struct error *logs_take_snapshot(struct session *session, struct traced_thread *asker,
                                 const struct tracer_snapshot *asked)
{
    copied_logs logs = {0};
    struct error *error = copy_logs(session, asker, asked, &logs);
    session->snapshot_count++;
    vec_for_each (thread, &session->departed) {
        error = error ? error : write_ring(session, *thread);
        thread_destroy(*thread);
    }
    session->departed.count = 0;

    vec_for_each (log, &logs) {
        if (!error && log->thread == asker && asked->call_duration)
            error = read_long_call(session, asker, &log->copy, asked);
        error = error ? error : read_up_to(session, log->thread, &log->copy, log->copy.end);
        error = error ? error : write_ring(session, log->thread);
        free(log->copy.bytes);
    }
    vec_deinit(&logs);
    return error ? error : session_flush(session);
}

struct error *logs_set_enabled(struct session *session, bool is_enabled)
{
    for (size_t i = 0; is_enabled != session->is_enabled && i < session->spaces.count; i++) {
        vec_for_each (thread, &session->spaces.items[i]->threads) {
            if (*thread)
                TRY(logs_cut(session, *thread));
        }
    }
    session->is_enabled = is_enabled;
    return NULL;
}
