#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/monotonic.h"
#include "base/path.h"
#include "record/software/procfs.h"
#include "record/software/sandbox.h"
#include "record/software/session.h"

enum {
    USER_CODE_SEGMENT = 0x33,
    MOST_DEPARTED_THREADS = 64,
    LEAST_CACHE_SPACE = 80 << 20,
    /* A process that has not mapped its segment by then was killed first. */
    MOST_START_MS = 5000,
    /* How long threads get to leave a tracer, whether ours or that of a recorder that was killed.
     */
    MOST_LEAVING_MS = 1000,
};

static uint64_t now_ms(void)
{
    return monotonic_ns() / 1000000;
}

/* Waits twice as long as the last time, from 100 us up to about 50 ms. */
static void back_off(long *wait_ns)
{
    *wait_ns = *wait_ns ? MIN(2 * *wait_ns, 50000000) : 100000;
    nanosleep(&(struct timespec){.tv_nsec = *wait_ns}, NULL);
}

static struct error *leave_slot(struct session *session, struct traced_thread *thread)
{
    struct space *space = thread->space;
    if (!space)
        return NULL;
    TRY(logs_cut(session, thread));
    TRY(jit_file_flush(&space->jit));
    space->threads.items[thread->slot] = NULL;
    thread->space = NULL;
    return NULL;
}

static struct error *keep_for_snapshot(struct session *session, struct traced_thread *thread)
{
    if (session->departed.count == MOST_DEPARTED_THREADS) {
        thread_destroy(session->departed.items[0]);
        memmove(session->departed.items, session->departed.items + 1,
                --session->departed.count * sizeof(void *));
    }
    if (vec_push(&session->departed, thread))
        return NULL;
    thread_destroy(thread);
    return error_no_memory();
}

static struct error *end_thread(struct session *session, struct traced_thread *thread,
                                uint64_t time)
{
    TRY(leave_slot(session, thread));
    int status = session->command_status;
    if (thread->task.tid == session->command && session->command_has_ended && WIFSIGNALED(status) &&
        !thread->reader.has_marked_end)
        flow_add_mark(&thread->reader.flow, SOFTWARE_MARK_KILLED, (uint64_t)WTERMSIG(status));
    transcript_end_thread(&session->transcript, thread, time);
    session_remove_thread(session, thread);
    if (session->settings.overwrites && thread->is_recorded)
        return keep_for_snapshot(session, thread);
    struct error *error = transcript_write_trace(&session->transcript, thread, true);
    thread_destroy(thread);
    return error;
}

/* The parent of a vfork reports the end of a child that has only gone on to another program. */
struct error *lifecycle_end(struct session *session, struct traced_thread *thread, uint64_t time)
{
    return thread->awaits_exec ? leave_slot(session, thread) : end_thread(session, thread, time);
}

/* The parent may have ended before its child was heard from. */
static struct lineage *find_lineage(const struct session *session, int32_t tid)
{
    const struct traced_thread *thread = session_find_thread(session, tid);
    for (size_t i = session->departed.count; !thread && i-- > 0;)
        thread = session->departed.items[i]->task.tid == tid ? session->departed.items[i] : NULL;
    return thread ? thread->lineage : NULL;
}

static struct error *join_lineage(const struct session *session, struct traced_thread *thread)
{
    struct lineage *parent = find_lineage(session, thread->task.parent_tid);
    bool is_process = thread->task.tid == thread->task.pid;
    thread->lineage = is_process ? lineage_create(parent) : lineage_share(parent);
    return is_process && !thread->lineage ? error_no_memory() : NULL;
}

static struct error *begin_thread(struct session *session, struct perf_task task, uint64_t time,
                                  bool is_recorded, bool is_born, struct traced_thread **thread)
{
    /* One that was killed had no chance to say so, and its id has come round again. */
    struct traced_thread *namesake = session_find_thread(session, task.tid);
    if (namesake)
        TRY(end_thread(session, namesake, 0));
    TRY(session_add_thread(session, task, thread));
    (*thread)->birth_time = time;
    (*thread)->is_recorded = is_recorded;
    if (is_born && session->settings.overwrites)
        TRY(join_lineage(session, *thread));
    transcript_begin_thread(&session->transcript, *thread, is_born);
    return NULL;
}

struct error *lifecycle_begin(struct session *session, struct space *space,
                              const struct tracer_message *message, struct tracer_reply *reply)
{
    const struct tracer_task *told = &message->task;
    int32_t tid = message->wants_reply ? procfs_find_task(told->parent_pid, told->parent_tid,
                                                          told->is_process, told->id)
                                       : told->id;
    struct perf_task task = {.pid = told->is_process ? tid : told->parent_pid,
                             .parent_pid = told->parent_pid,
                             .tid = tid,
                             .parent_tid = told->parent_tid};
    struct traced_thread *thread = space_thread(space, message->slot);
    if (thread)
        TRY(end_thread(session, thread, 0));
    reply->id = tid;
    space->pid = space->pid ? space->pid : task.pid;
    TRY(begin_thread(session, task, told->time, session->request->target.inherit, true, &thread));
    return space_set_thread(space, message->slot, thread);
}

/* Whether the tracer may still be on its way to mapping the space's link. */
static bool may_yet_start(const struct session *session, const struct space *space)
{
    return !space->link.header->is_attached && now_ms() - space->birth_ms < MOST_START_MS &&
           !(space->pid == session->command && session->command_has_ended);
}

bool lifecycle_is_over(const struct session *session, struct space *space)
{
    bool is_command = space->pid == session->command;
    if (may_yet_start(session, space) || link_is_mapped(&space->link))
        return false;
    vec_for_each (thread, &space->threads) {
        if (*thread && (*thread)->awaits_exec)
            return false;
    }
    /*
     * The command's status comes a little after its memory has gone, and is worth waiting for. If
     * it has not said that it exits, it may only have left the tracer, so the wait lasts for one
     * look.
     */
    bool is_sure = !is_command || session->command_has_ended || space->seems_gone;
    space->seems_gone = !space->is_exiting;
    return is_sure;
}

struct error *lifecycle_end_space(struct session *session, struct space *space)
{
    if (space->link.header->has_lost_patience)
        notices_add_obstacle(&session->notices, space->pid, NULL, OBSTACLE_SLOW_RECORDER);
    uint64_t now = space->is_exiting ? 0 : tsc_now();
    vec_for_each (thread, &space->threads) {
        if (*thread)
            TRY(lifecycle_end(session, *thread, now));
    }
    TRY(jit_file_flush(&space->jit));
    session_remove_space(session, space);
    return NULL;
}

/* What is known of a process while the tracer is being put into it. */
struct newcomer {
    int32_t pid;
    tracee_list tracees;
    struct text listing; /* of its mappings */
    struct space *space; /* NULL unless that has succeeded */
    enum software_obstacle obstacle;
};

static enum software_obstacle find_obstacle(const tracee_list *tracees, bool may_have_sandbox)
{
    vec_for_each (tracee, tracees) {
        enum software_obstacle obstacle = tracee->registers.cs != USER_CODE_SEGMENT
                                              ? OBSTACLE_32_BIT
                                          : tracee->registers.gs_base ? OBSTACLE_GS
                                          : may_have_sandbox ? sandbox_find_obstacle(tracee->tid)
                                                             : OBSTACLE_NONE;
        if (obstacle)
            return obstacle;
    }
    return OBSTACLE_NONE;
}

static struct error *inject(struct session *session, struct newcomer *newcomer)
{
    int tid = newcomer->tracees.items[0].tid;
    struct injection injection = {
        .image = &session->image, .boot.settings = session->settings, .pid = newcomer->pid};
    struct space *space = NULL;
    struct error *error =
        maps_read(session, tid, &newcomer->listing, &injection, &newcomer->obstacle);
    if (!error && !newcomer->obstacle)
        error = session_add_space(session, tid, (uint32_t)newcomer->tracees.count, &space);
    if (!error && !newcomer->obstacle) {
        space->pid = newcomer->pid;
        session->has_trigger |= injection.boot.triggers.count != 0;
        injection.boot.segment = space->link.id;
        newcomer->obstacle = injection_perform(&injection, &newcomer->tracees);
        if (newcomer->obstacle)
            session_remove_space(session, space);
        else
            newcomer->space = space;
    }
    vec_deinit(&injection.ranges);
    return error;
}

static void release(struct newcomer *newcomer)
{
    vec_for_each (tracee, &newcomer->tracees)
        tracee_release(tracee);
    vec_deinit(&newcomer->tracees);
    text_deinit(&newcomer->listing);
}

/* The thread that called exec has taken on the id of its process, and the others are gone. */
static struct error *end_old_program(struct session *session, int pid, int former_tid,
                                     bool *is_recorded)
{
    struct traced_thread *caller = session_find_thread(session, former_tid);
    struct space *space = caller ? caller->space : NULL;
    *is_recorded = !caller || caller->is_recorded;
    if (space)
        TRY(messages_take(session, space));
    caller = session_find_thread(session, former_tid);
    struct traced_thread *leader = session_find_thread(session, pid);
    if (leader)
        leader->awaits_exec = true;
    if (caller && caller != leader)
        TRY(end_thread(session, caller, 0));
    if (space && space->pid == pid) {
        space->is_exiting = true;
        TRY(lifecycle_end_space(session, space));
    }
    return leader ? leave_slot(session, leader) : NULL;
}

static struct error *start_program(struct session *session, struct newcomer *newcomer,
                                   int former_tid)
{
    int pid = newcomer->pid;
    bool is_recorded;
    TRY(end_old_program(session, pid, former_tid, &is_recorded));
    uint64_t time = tsc_now();
    struct traced_thread *thread = session_find_thread(session, pid);
    if (!thread) {
        int parent = (int)procfs_number(pid, "PPid", 0, 0);
        TRY(begin_thread(session, (struct perf_task){pid, parent, pid, parent}, time, is_recorded,
                         false, &thread));
    }
    char name[TASK_NAME_SIZE];
    procfs_name(pid, name);
    thread->awaits_exec = thread->reader.has_marked_end = false;
    transcript_name_thread(&session->transcript, thread, time, name, true);

    newcomer->obstacle = find_obstacle(&newcomer->tracees, false);
    struct error *error = newcomer->obstacle ? NULL : inject(session, newcomer);
    if (newcomer->space) {
        TRY(space_set_thread(newcomer->space, 0, thread));
        return maps_announce_all(session, thread, &newcomer->listing, tsc_now());
    }
    /* The first program is the reason for the recording. Any other may as well run untraced. */
    if (error && !thread->reader.flow.encoder.now && pid == session->command)
        return error;
    newcomer->obstacle = newcomer->obstacle ? newcomer->obstacle : OBSTACLE_MEMORY;
    if (error)
        notices_add_failure(&session->notices, pid, name, error);
    else
        notices_add_obstacle(&session->notices, pid, name, newcomer->obstacle);
    error_destroy(error);
    flow_add_mark(&thread->reader.flow, SOFTWARE_MARK_UNTRACED, newcomer->obstacle);
    return end_thread(session, thread, tsc_now());
}

struct error *lifecycle_take_status(struct session *session, int tid, int status)
{
    struct newcomer newcomer = {.pid = tid};
    struct tracee tracee;
    int former_tid;
    if (!WIFSTOPPED(status)) {
        struct traced_thread *thread = session_find_thread(session, tid);
        if (thread)
            thread->awaits_exec = false;
        return thread && !thread->space ? end_thread(session, thread, tsc_now()) : NULL;
    }
    if (!tracee_take_stop(tid, status, &tracee, &former_tid))
        return NULL;
    if (!vec_push(&newcomer.tracees, tracee)) {
        tracee_release(&tracee);
        return error_no_memory();
    }
    struct error *error = start_program(session, &newcomer, former_tid);
    release(&newcomer);
    return error;
}

/* A recorder that was killed has left its tracer behind in the threads that were waiting. */
static struct error *stop_outside_tracer(struct newcomer *newcomer)
{
    long wait_ns = 0;
    for (uint64_t deadline = now_ms() + MOST_LEAVING_MS;; back_off(&wait_ns)) {
        bool has_tracer = false;
        TRY(tracees_stop(newcomer->pid, &newcomer->tracees));
        vec_for_each (tracee, &newcomer->tracees)
            has_tracer |= injection_find_earlier(tracee);
        if (!has_tracer)
            return NULL;
        release(newcomer);
        if (now_ms() > deadline)
            return error_create("process %d is being recorded already", newcomer->pid);
    }
}

static struct error *begin_attached_threads(struct session *session, struct newcomer *newcomer,
                                            const int_list *chosen)
{
    int32_t pid = newcomer->pid;
    struct traced_thread *thread = NULL;
    uint64_t time = tsc_now();
    for (uint32_t i = 0; i < newcomer->tracees.count; i++) {
        int32_t tid = newcomer->tracees.items[i].tid;
        char name[TASK_NAME_SIZE];
        procfs_name(tid, name);
        TRY(begin_thread(session, (struct perf_task){pid, pid, tid, pid}, time,
                         !chosen || int_list_has(chosen, tid), tid != pid, &thread));
        transcript_name_thread(&session->transcript, thread, tsc_now(), name, false);
        TRY(space_set_thread(newcomer->space, i, thread));
    }
    return maps_announce_all(session, newcomer->space->threads.items[0], &newcomer->listing,
                             tsc_now());
}

static bool has_address_space(const struct session *session, const struct newcomer *newcomer)
{
    struct rlimit limit;
    uint64_t used = (uint64_t)procfs_number(newcomer->tracees.items[0].tid, "VmSize", 0, 0) << 10;
    uint64_t logs = newcomer->tracees.count * tracer_slot_size(&session->settings);
    return prlimit(newcomer->pid, RLIMIT_AS, NULL, &limit) != 0 ||
           limit.rlim_cur >= used + logs + LEAST_CACHE_SPACE;
}

struct error *lifecycle_attach(struct session *session, int pid, const int_list *threads)
{
    struct newcomer newcomer = {.pid = pid};
    TRY(maps_foresee_all(session, pid));
    TRY(stop_outside_tracer(&newcomer));
    newcomer.obstacle = find_obstacle(&newcomer.tracees, true);
    if (!newcomer.obstacle && !has_address_space(session, &newcomer))
        newcomer.obstacle = OBSTACLE_MEMORY;
    struct error *error = newcomer.obstacle ? NULL : inject(session, &newcomer);
    if (newcomer.obstacle)
        error = error_create("process %d %s", pid, software_obstacle_text(newcomer.obstacle));
    if (!error) {
        uint64_t start = newcomer.tracees.items[0].registers.rip - session->image.entry;
        sweeper_add(&session->sweeper, pid, start, session->image.library);
    }
    if (!error)
        error = begin_attached_threads(session, &newcomer, threads);
    release(&newcomer);
    return error;
}

void lifecycle_end_waits(const struct space *space, const struct traced_thread *except)
{
    int proven = 0; /* a task that has the segment, as its other threads then do */
    vec_for_each (thread, &space->threads) {
        if (!*thread || *thread == except || (*thread)->awaits_exec)
            continue;
        struct path path;
        int tid = (*thread)->task.tid;
        if (access(path_format(&path, "/proc/%d/task/%d", proven, tid), F_OK) != 0) {
            if (!link_is_mapped_by(&space->link, tid))
                continue;
            proven = tid;
        }
        thread_end_wait(tid, thread_slot(*thread)->system_call_return);
    }
}

struct error *lifecycle_cut_all(struct session *session)
{
    vec_for_each (space, &session->spaces) {
        vec_for_each (each, &(*space)->threads) {
            struct traced_thread *thread = *each;
            if (!thread)
                continue;
            TRY(logs_cut(session, thread));
            if (!thread->reader.has_marked_end)
                flow_add_mark(&thread->reader.flow, SOFTWARE_MARK_UNTRACED, OBSTACLE_NONE);
        }
    }
    session->is_enabled = false;
    return NULL;
}

void lifecycle_let_go(struct session *session)
{
    long wait_ns = 0;
    vec_for_each (space, &session->spaces)
        link_close(&(*space)->link);
    for (uint64_t deadline = now_ms() + MOST_LEAVING_MS; now_ms() < deadline; back_off(&wait_ns)) {
        bool have_all_left = true;
        vec_for_each (space, &session->spaces) {
            /* Without its link, a tracer could not finish a write that the attach has cut short. */
            have_all_left &= !may_yet_start(session, *space);
            if (link_is_mapped(&(*space)->link)) {
                have_all_left = false;
                lifecycle_end_waits(*space, NULL);
            }
        }
        if (have_all_left)
            break;
    }
}
