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

/* The part of a log that a snapshot has saved from being overwritten. */
struct log_copy {
    struct traced_thread *thread;
    uint8_t *bytes; /* from the start of a window */
    uint64_t base;  /* the position of the first of them */
    uint64_t start;
    uint64_t end;
};

static uint64_t window_from(uint64_t end, uint64_t size)
{
    return end > size ? ROUND_UP(end - size, TRACER_WINDOW_SIZE) : 0;
}

/* The thread runs on meanwhile, so what it may have overwritten by the end is left out. */
static struct error *copy_log(struct session *session, struct traced_thread *thread, uint64_t end,
                              struct log_copy *copy)
{
    const uint64_t log_size = session->settings.log_size;
    const struct tracer_slot *slot = thread_slot(thread);
    end = MIN(end, link_log_head(&thread->space->link, slot)) & -sizeof(uint32_t);
    uint64_t start = MAX(thread->read, window_from(end, log_size / 4 * 3));
    *copy = (struct log_copy){thread, NULL, start & -(uint64_t)TRACER_WINDOW_SIZE, start, end};
    if (start >= end || !is_read(session, thread))
        return NULL;

    size_t size = ROUND_UP(end - copy->base, TRACER_WINDOW_SIZE);
    size_t offset = copy->base & (log_size - 1), first_size = MIN(size, log_size - offset);
    copy->bytes = aligned_alloc(TRACER_WINDOW_SIZE, size);
    if (!copy->bytes)
        return error_no_memory();
    memcpy(copy->bytes, link_log(slot) + offset, first_size);
    memcpy(copy->bytes + first_size, link_log(slot), size - first_size);
    atomic_thread_fence(memory_order_seq_cst);
    copy->start = MIN(MAX(start, window_from(slot->position + TRACER_CHUNK_SIZE, log_size)), end);
    return NULL;
}

/* Reads the copy up to a position, from where the thread's reading has got to. */
static struct error *read_copy(struct session *session, const struct log_copy *copy, uint64_t end)
{
    struct traced_thread *thread = copy->thread;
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

struct error *logs_cut(struct session *session, struct traced_thread *thread)
{
    if (session->settings.overwrites) {
        struct log_copy copy;
        TRY(session_take_kernel_events(session));
        TRY(copy_log(session, thread, UINT64_MAX, &copy));
        struct error *error = read_copy(session, &copy, copy.end);
        free(copy.bytes);
        TRY(error);
        backlog_cut_to_snapshot(backlog_of(thread), session->request->snapshot.size);
    } else {
        TRY(logs_read(session, thread, true));
    }
    skip_to(thread, link_log_head(&thread->space->link, thread_slot(thread)));
    return NULL;
}

static struct error *write_ring(struct session *session, struct traced_thread *thread)
{
    encoder_flush_outcomes(&thread->reader.flow.encoder);
    backlog_cut_to_snapshot(backlog_of(thread), session->request->snapshot.size);
    return write_trace(session, thread, true);
}

/* Reads the asker's log, and tells the user of the call. */
static struct error *read_long_call(struct session *session, const struct log_copy *copy,
                                    const struct tracer_snapshot *asked)
{
    struct traced_thread *thread = copy->thread;
    struct backlog *backlog = backlog_of(thread);
    uint64_t call_start = MIN(asked->call_position & -sizeof(uint32_t), copy->end);
    bool is_in_log = call_start >= copy->start || thread->read >= copy->start;
    TRY(read_copy(session, copy, call_start));
    uint64_t offset = backlog_end(backlog);
    TRY(read_copy(session, copy, copy->end));
    uint64_t trace_size = backlog_end(backlog) - offset;
    backlog_cut_to_snapshot(backlog, session->request->snapshot.size);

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

typedef VEC(struct log_copy) log_copies;

/* Every log is copied before any is read, so that all hold the same period. */
static struct error *copy_logs(struct session *session, const struct traced_thread *asker,
                               const struct tracer_snapshot *asked, log_copies *copies)
{
    vec_for_each (space, &session->spaces) {
        vec_for_each (thread, &(*space)->threads) {
            if (!*thread)
                continue;
            if (!vec_push(copies, (struct log_copy){0}))
                return error_no_memory();
            TRY(copy_log(session, *thread, *thread == asker ? asked->position : UINT64_MAX,
                         vec_last(copies)));
            link_set_read(thread_slot(*thread), MAX(vec_last(copies)->end, (*thread)->read));
        }
    }
    return session_take_kernel_events(session);
}

struct error *logs_take_snapshot(struct session *session, struct traced_thread *asker,
                                 const struct tracer_snapshot *asked)
{
    log_copies copies = {0};
    struct error *error = copy_logs(session, asker, asked, &copies);
    session->snapshot_count++;
    vec_for_each (thread, &session->departed) {
        error = error ? error : write_ring(session, *thread);
        thread_destroy(*thread);
    }
    session->departed.count = 0;

    vec_for_each (copy, &copies) {
        if (!error && copy->thread == asker && asked->call_duration)
            error = read_long_call(session, copy, asked);
        error = error ? error : read_copy(session, copy, copy->end);
        error = error ? error : write_ring(session, copy->thread);
        free(copy->bytes);
    }
    vec_deinit(&copies);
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
