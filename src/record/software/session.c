#include "record/software/session.h"

#include <search.h>
#include <unistd.h>

#include "base/monotonic.h"
#include "base/order.h"

enum {
    /* A thread's log is read only for a snapshot, and so its events must not pile up meanwhile. */
    MOST_QUEUED_EVENTS = 1 << 15,
    MOST_UNCLAIMED_NS = 200000000,
    CREDIT_PER_TURN = 256,
};

static int compare_tids(const void *first, const void *second)
{
    const struct traced_thread *a = first, *b = second;
    return COMPARE(a->task.tid, b->task.tid);
}

struct traced_thread *session_find_thread(const struct session *session, int32_t tid)
{
    struct traced_thread key;
    key.task.tid = tid;
    struct traced_thread **found = tfind(&key, &session->threads_by_tid, compare_tids);
    return found ? *found : NULL;
}

struct error *session_add_thread(struct session *session, struct perf_task task,
                                 struct traced_thread **thread)
{
    *thread = calloc(1, sizeof(**thread));
    if (!*thread)
        return error_no_memory();
    (*thread)->task = task;
    (*thread)->reader.start_time = tsc_now();
    (*thread)->reader.options = &session->log_options;
    (*thread)->reader.flow.encoder.terms = &session->terms;
    if (!tsearch(*thread, &session->threads_by_tid, compare_tids)) {
        free(*thread);
        return error_no_memory();
    }
    return NULL;
}

void session_remove_thread(struct session *session, struct traced_thread *thread)
{
    tdelete(thread, &session->threads_by_tid, compare_tids);
}

void thread_destroy(struct traced_thread *thread)
{
    log_reader_deinit(&thread->reader);
    log_copies_drop(&thread->kept, UINT64_MAX);
    text_deinit(&thread->held_records);
    lineage_release(thread->lineage);
    free(thread);
}

static void space_destroy(struct space *space)
{
    link_deinit(&space->link);
    vec_deinit(&space->threads);
    blocks_deinit(&space->blocks);
    jit_file_deinit(&space->jit);
    free(space);
}

struct error *session_add_space(struct session *session, int tid, uint32_t slot_count,
                                struct space **space)
{
    *space = calloc(1, sizeof(**space));
    if (!*space)
        return error_no_memory();
    (*space)->birth_ms = monotonic_ns() / 1000000;
    placed_filters_init(session->request, &(*space)->filters);
    struct error *error =
        link_init(&(*space)->link, &session->settings, tid, slot_count, session->event);
    if (!error && !vec_push(&session->spaces, *space))
        error = error_no_memory();
    if (error)
        space_destroy(*space);
    return error;
}

void session_remove_space(struct session *session, struct space *space)
{
    vec_for_each (each, &session->spaces) {
        if (*each == space) {
            *each = session->spaces.items[--session->spaces.count];
            break;
        }
    }
    space_destroy(space);
}

struct error *space_set_thread(struct space *space, uint32_t slot, struct traced_thread *thread)
{
    TRY_ALLOC(vec_extend(&space->threads, slot + 1UL));
    space->threads.items[slot] = thread;
    thread->space = space;
    thread->slot = slot;
    thread->read = 0;
    log_copies_drop(&thread->kept, UINT64_MAX);
    flow_set_space(&thread->reader.flow, &space->blocks, &space->filters);
    return NULL;
}

static bool queue_event(struct log_reader *reader, const struct kernel_event *event)
{
    bool is_switch = event->type == PERF_RECORD_SWITCH;
    struct event_queue *queue = is_switch ? &reader->switches : &reader->faults;
    if (reader->options->tracer->overwrites && event_queue_count(queue) == MOST_QUEUED_EVENTS) {
        event_queue_drop(queue, 1);
        reader->passed_switches -= is_switch && reader->passed_switches;
    }
    return event_queue_add(queue, event);
}

/* Hands out the events from `first` on. Those of unknown threads stay, unless they are too old. */
static struct error *hand_out_events(struct session *session, size_t first)
{
    kernel_event_list *events = &session->unclaimed;
    uint64_t oldest = tsc_now() - duration_to_ticks(&session->tsc.conversion, MOST_UNCLAIMED_NS);
    size_t kept = first;
    for (size_t i = first; i < events->count; i++) {
        const struct kernel_event *event = &events->items[i];
        struct traced_thread *thread = session_find_thread(session, event->tid);
        if (!thread && event->time > oldest)
            events->items[kept++] = *event;
        if (thread && event->type == PERF_RECORD_COMM)
            transcript_name_thread(&session->transcript, thread, event->time, event->name, false);
        else if (thread && thread->is_recorded && session->is_enabled &&
                 event->time > thread->birth_time && !queue_event(&thread->reader, event))
            return error_no_memory();
    }
    events->count = kept;
    return NULL;
}

/* Looking at all of the unclaimed ones each time would be quadratic in a burst of new threads. */
struct error *session_take_kernel_events(struct session *session)
{
    size_t old_count = session->unclaimed.count;
    TRY(kernel_events_take(&session->kernel, &session->tsc, &session->unclaimed));
    session->unclaimed_credit += CREDIT_PER_TURN + session->unclaimed.count - old_count;
    if (session->unclaimed_credit < old_count)
        return hand_out_events(session, old_count);
    session->unclaimed_credit = 0;
    return hand_out_events(session, 0);
}

void session_show_progress(const struct session *session)
{
    for (size_t i = 0; session->settings.patience_ms && i < session->spaces.count; i++)
        session->spaces.items[i]->link.header->progress++;
}

struct error *session_flush(struct session *session)
{
    vec_for_each (space, &session->spaces)
        TRY(jit_file_flush(&(*space)->jit));
    return transcript_flush(&session->transcript);
}

static void destroy_node(void *thread)
{
    thread_destroy(thread);
}

void session_deinit(struct session *session)
{
    tdestroy(session->threads_by_tid, destroy_node);
    vec_for_each (thread, &session->departed)
        thread_destroy(*thread);
    vec_deinit(&session->departed);
    vec_for_each (space, &session->spaces)
        space_destroy(*space);
    vec_deinit(&session->spaces);
    kernel_events_deinit(&session->kernel);
    vec_deinit(&session->unclaimed);
    transcript_deinit(&session->transcript);
    tracer_image_deinit(&session->image);
    sweeper_stop(&session->sweeper);
    if (session->event >= 0)
        close(session->event);
}
