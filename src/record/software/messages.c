#include <fcntl.h>

#include "base/path.h"
#include "record/software/procfs.h"
#include "record/software/program.h"
#include "record/software/session.h"

enum {
    /* In snapshot mode generated code is written with a snapshot, or when there is this much. */
    MOST_UNWRITTEN_CODE = 16 << 20
};

static struct error *add_block(struct session *session, struct space *space,
                               const struct tracer_message *message)
{
    const struct traced_thread *thread = space_thread(space, message->slot);
    struct generated_code code = {
        .pid = space->pid,
        .tid = thread && !thread->holds_records ? thread->task.tid : space->pid,
        .time = message->time,
        .address = message->block.address,
        .size = message->block.generated_size,
    };
    TRY(blocks_add(&space->blocks, message, !session->terms.noretcomp, &code.bytes));
    if (code.bytes)
        TRY(transcript_add_code(&session->transcript, &space->jit, &code));
    return space->jit.unwritten.size > MOST_UNWRITTEN_CODE ? jit_file_flush(&space->jit) : NULL;
}

/* A failure here only leaves the process untraced. */
static struct error *prepare_fork(struct session *session, const struct traced_thread *parent,
                                  struct tracer_reply *reply)
{
    struct space *child;
    struct error *error = session_add_space(session, parent->task.tid, 1, &child);
    if (error) {
        error_destroy(error);
        return NULL;
    }
    reply->id = child->link.id;
    child->filters = parent->space->filters;
    return blocks_copy(&parent->space->blocks, &child->blocks);
}

static const char *program_path(int tid, int folder, const char *name, struct path *path)
{
    if (*name == '/')
        return path_format(path, "/proc/%d/root%s", tid, name);
    if (folder == AT_FDCWD)
        return path_format(path, "/proc/%d/cwd/%s", tid, name);
    return path_format(path, "/proc/%d/fd/%d%s%s", tid, folder, *name ? "/" : "", name);
}

static enum software_obstacle prepare_exec(struct session *session, struct traced_thread *thread,
                                           int folder, const char *name)
{
    struct path path;
    int tid = thread->task.tid;
    if (thread->awaits_exec || !thread->is_recorded)
        return OBSTACLE_NONE;
    enum software_obstacle obstacle = OBSTACLE_PRIVILEGED;
    if (!link_is_mapped_by(&thread->space->link, tid)) {
        obstacle = OBSTACLE_PTRACE;
    } else if (!program_is_privileged(program_path(tid, folder, name, &path))) {
        struct error *error = tracee_watch_exec(tid);
        obstacle = error ? OBSTACLE_PTRACE : OBSTACLE_NONE;
        error_destroy(error);
    }
    thread->awaits_exec = !obstacle;
    if (obstacle)
        notices_add_obstacle(&session->notices, thread->task.pid, name, obstacle);
    return obstacle;
}

static void meet_obstacle(struct session *session, const struct traced_thread *thread,
                          enum software_obstacle obstacle)
{
    char name[TASK_NAME_SIZE];
    procfs_name(thread->task.pid, name);
    thread->space->is_full = obstacle == OBSTACLE_FULL_CACHE;
    if (!thread->space->is_full)
        notices_add_obstacle(&session->notices, thread->task.pid, name, obstacle);
    lifecycle_end_waits(thread->space, thread);
}

static struct error *take_snapshot(struct session *session, struct traced_thread *thread,
                                   const struct tracer_snapshot *asked)
{
    uint64_t most = session->request->snapshot.most;
    if (session->is_enabled && thread->is_recorded && (!most || session->snapshot_count < most))
        return logs_take_snapshot(session, thread, asked);
    link_set_read(thread_slot(thread), asked->position);
    return NULL;
}

static struct error *take_from_thread(struct session *session, struct traced_thread *thread,
                                      const struct tracer_message *message,
                                      struct tracer_reply *reply)
{
    const char *text = (const char *)(message + 1);
    switch (message->type) {
    case TRACER_LOG_FILLS:
        return session->settings.overwrites ? NULL : logs_read(session, thread, false);
    case TRACER_END:
        return lifecycle_end(session, thread, message->time);
    case TRACER_END_ALL:
        thread->space->is_exiting |= thread->task.pid == thread->space->pid;
        return NULL;
    case TRACER_RENAME:
        transcript_name_thread(&session->transcript, thread, message->time, text, false);
        return NULL;
    case TRACER_MAP:
        return maps_add(session, thread, message, reply);
    case TRACER_FIND:
        return maps_find(session, thread, message, reply);
    case TRACER_MORE_SLOTS:
        *reply = link_add_slots(&thread->space->link, thread->task.tid);
        return NULL;
    case TRACER_FORK:
        return prepare_fork(session, thread, reply);
    case TRACER_EXEC:
        reply->obstacle = prepare_exec(session, thread, message->folder, text);
        return NULL;
    case TRACER_EXEC_FAILED:
        if (thread->awaits_exec)
            tracee_cancel_exec(thread->task.tid);
        thread->awaits_exec = false;
        return NULL;
    case TRACER_SNAPSHOT:
        return session->settings.overwrites ? take_snapshot(session, thread, &message->snapshot)
                                            : NULL;
    case TRACER_KEEP_CALL:
        return session->settings.keeps_calls ? logs_keep_call(session, thread, &message->snapshot)
                                             : NULL;
    case TRACER_MEETS_OBSTACLE:
        meet_obstacle(session, thread, message->obstacle);
        return NULL;
    default:
        return NULL;
    }
}

static struct error *take(struct session *session, struct space *space,
                          const struct tracer_message *message)
{
    struct tracer_slot *slot = space->link.slots.items[message->slot];
    struct traced_thread *thread = space_thread(space, message->slot);
    struct tracer_reply reply = {.id = -1};
    if (message->type == TRACER_BLOCK)
        return add_block(session, space, message);
    if (message->type == TRACER_BEGIN)
        TRY(lifecycle_begin(session, space, message, &reply));
    else if (thread)
        TRY(take_from_thread(session, thread, message, &reply));

    if (message->type == TRACER_END)
        slot->is_free = true;
    if (message->wants_reply)
        link_reply(slot, &reply);
    return NULL;
}

/* Later messages wait for the next call, so that no flood keeps other work waiting. */
static struct error *take_waiting(struct session *session, struct space *space,
                                  bool leaves_snapshot)
{
    union link_message copy;
    uint64_t start = space->link.tail;
    uint64_t size = MIN(space->link.header->head - start, TRACER_QUEUE_SIZE);
    while (space->link.tail - start < size && link_receive(&space->link, leaves_snapshot, &copy))
        TRY(take(session, space, &copy.message));
    return NULL;
}

struct error *messages_take(struct session *session, struct space *space)
{
    return take_waiting(session, space, false);
}

/*
 * A snapshot needs the threads and the blocks that other address spaces have announced, so those
 * come first. Answering one address space may add another, but removes none.
 */
struct error *messages_take_all(struct session *session)
{
    for (size_t i = 0; i < session->spaces.count; i++)
        TRY(take_waiting(session, session->spaces.items[i], session->settings.overwrites));
    for (size_t i = 0; session->settings.overwrites && i < session->spaces.count; i++)
        TRY(take_waiting(session, session->spaces.items[i], false));
    return NULL;
}
