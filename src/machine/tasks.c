#include "machine/tasks.h"

#include "base/limits.h"
#include "base/order.h"

struct thread_state {
    uint32_t epoch; /* the first in which it is in force */
    uint32_t serial;
    int32_t pid;
    int32_t cpu;
    const char *comm;
    struct process *process;
};

/* This lists every thread that has had one tid, in turn. */
struct thread {
    VEC(struct thread_state) states;
};

static struct thread *get_thread(const struct tasks *tasks, int32_t tid)
{
    return map_get(&tasks->threads, (uint32_t)tid);
}

/* Returns NULL if the tid has no owner yet. */
static const struct thread_state *state_at(const struct tasks *tasks, int32_t tid, uint32_t epoch)
{
    const struct thread *thread = get_thread(tasks, tid);
    if (!thread)
        return NULL;
    const struct thread_state *states = thread->states.items;
    size_t after = PARTITION_POINT(i, thread->states.count, states[i].epoch <= epoch);
    return after ? &states[after - 1] : NULL;
}

static struct error *set_state(struct tasks *tasks, int32_t tid, uint32_t epoch,
                               struct thread_state state)
{
    struct thread *thread = get_thread(tasks, tid);
    if (!thread) {
        thread = arena_alloc(&tasks->arena, sizeof(*thread));
        TRY_ALLOC(thread && map_put(&tasks->threads, (uint32_t)tid, thread));
    }
    if (thread->states.count && vec_last(&thread->states)->epoch == epoch)
        thread->states.count--;
    state.epoch = epoch;
    return vec_push(&thread->states, state) ? NULL : error_no_memory();
}

/* Creates a thread that is alone in a new process. */
static struct error *create_state(struct tasks *tasks, struct thread_state *state)
{
    /* The idle thread is the first, and does not count. */
    TRY(limit_check("the recording", tasks->last_serial, MAX_THREADS, "threads"));
    struct process *process = arena_alloc(&tasks->arena, sizeof(*process));
    *state = (struct thread_state){
        .serial = ++tasks->last_serial, .pid = -1, .cpu = -1, .process = process};
    return process && vec_push(&tasks->processes, process) ? NULL : error_no_memory();
}

static struct error *get_or_create_state(struct tasks *tasks, int32_t tid, uint32_t epoch,
                                         struct thread_state *state)
{
    const struct thread_state *known = state_at(tasks, tid, epoch);
    if (!known)
        return create_state(tasks, state);
    *state = *known;
    return NULL;
}

/* A thread that learns its pid joins the process of the thread with that tid, its leader. */
static struct error *set_pid(struct tasks *tasks, int32_t pid, int32_t tid, uint32_t epoch,
                             struct thread_state *state)
{
    state->pid = pid;
    if (pid != tid && pid != -1) {
        struct thread_state leader;
        TRY(get_or_create_state(tasks, pid, epoch, &leader));
        if (leader.pid == -1) {
            leader.pid = pid;
            TRY(set_state(tasks, pid, epoch, leader));
        }
        state->process = leader.process;
    }
    return set_state(tasks, tid, epoch, *state);
}

static struct error *find_thread(struct tasks *tasks, int32_t pid, int32_t tid, uint32_t epoch,
                                 struct thread_state *state)
{
    bool is_new = !get_thread(tasks, tid);
    TRY(get_or_create_state(tasks, tid, epoch, state));
    if (is_new || (state->pid == -1 && pid != -1))
        return set_pid(tasks, pid, tid, epoch, state);
    return NULL;
}

static struct error *replace_thread(struct tasks *tasks, int32_t pid, int32_t tid, uint32_t epoch,
                                    struct thread_state *state)
{
    TRY(create_state(tasks, state));
    return set_pid(tasks, pid, tid, epoch, state);
}

static struct error *set_comm(struct tasks *tasks, int32_t pid, int32_t tid, uint32_t epoch,
                              const char *comm)
{
    struct thread_state state;
    TRY(find_thread(tasks, pid, tid, epoch, &state));
    state.comm = catalog_escape(tasks->catalog, comm);
    return state.comm ? set_state(tasks, tid, epoch, state) : error_no_memory();
}

static struct error *apply_comm(struct tasks *tasks, const struct sideband *sideband)
{
    struct cursor body = perf_record_body(sideband->record);
    int32_t pid = (int32_t)cursor_u32(&body);
    int32_t tid = (int32_t)cursor_u32(&body);
    const char *comm = cursor_string(&body);
    return comm ? set_comm(tasks, pid, tid, sideband->epoch, comm) : NULL;
}

static struct error *apply_fork(struct tasks *tasks, const struct sideband *sideband)
{
    struct perf_task task = task_record_parse(sideband->record);

    /* A parent in another process is an earlier owner of the tid: the FORK between was lost. */
    uint32_t epoch = sideband->epoch;
    struct thread_state parent, child;
    TRY(find_thread(tasks, task.parent_pid, task.parent_tid, epoch, &parent));
    if (parent.pid != task.parent_pid)
        TRY(replace_thread(tasks, task.parent_pid, task.parent_tid, epoch, &parent));
    TRY(replace_thread(tasks, task.pid, task.tid, epoch, &child));
    child.comm = parent.comm;
    TRY(set_state(tasks, task.tid, epoch, child));

    /* perf flags the FORK that it makes up for a running process, whose own mappings follow. */
    if (task.pid == task.parent_pid || child.process->mapped ||
        (sideband->record->misc & PERF_RECORD_MISC_FORK_EXEC))
        return NULL;
    child.process->mapped = parent.process->mapped;
    child.process->jit_start = parent.process->jit_start;
    child.process->jit_end = parent.process->jit_end;
    return space_history_set(&child.process->history, epoch,
                             space_history_latest(&parent.process->history));
}

static struct error *apply_mmap(struct tasks *tasks, const struct sideband *sideband)
{
    struct mmap_record map;
    if (record_is_kernel(sideband->record) || !mmap_record_parse(sideband->record, &map))
        return NULL;
    struct thread_state state;
    TRY(find_thread(tasks, map.pid, map.tid, sideband->epoch, &state));
    struct process *process = state.process;
    struct mapping mapping;
    TRY(user_map_resolve(tasks->catalog, &map, state.pid, process->mapped, &mapping));

    bool has_jit_code = process->mapped != space_history_latest(&process->history);
    TRY(space_overlay(&tasks->arena, mapping, &process->mapped));
    if (!has_jit_code)
        return space_history_set(&process->history, sideband->epoch, process->mapped);
    /* The kernel reports a whole area again when part of it changes, but the code in it stays. */
    if (user_map_is_jit_memory(&map) && map.start < process->jit_end &&
        map.end > process->jit_start)
        return NULL;
    return space_history_overlay(&process->history, sideband->epoch, &tasks->arena, mapping);
}

struct error *tasks_meet(struct tasks *tasks, int32_t pid, int32_t tid, uint32_t epoch)
{
    const struct thread *thread = get_thread(tasks, tid);
    if (likely(thread && thread->states.count && vec_last(&thread->states)->pid != -1))
        return NULL;
    return find_thread(tasks, pid, tid, epoch, &(struct thread_state){0});
}

struct error *tasks_apply(struct tasks *tasks, const struct sideband *sideband)
{
    switch (sideband->record->type) {
    case PERF_RECORD_COMM:
        return apply_comm(tasks, sideband);
    case PERF_RECORD_FORK:
        return apply_fork(tasks, sideband);
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        return apply_mmap(tasks, sideband);
    case PERF_RECORD_SAMPLE:
        return tasks_meet(tasks, sideband->sample.pid, sideband->sample.tid, sideband->epoch);
    default:
        return NULL;
    }
}

struct error *tasks_set_cpu(struct tasks *tasks, int32_t pid, int32_t tid, int32_t cpu,
                            uint32_t epoch)
{
    struct thread_state state;
    TRY(find_thread(tasks, pid, tid, epoch, &state));
    if (state.cpu == cpu)
        return NULL;
    state.cpu = cpu;
    return set_state(tasks, tid, epoch, state);
}

struct process *tasks_process(struct tasks *tasks, int32_t pid, int32_t tid, uint32_t epoch)
{
    struct thread_state state;
    struct error *error = find_thread(tasks, pid, tid, epoch, &state);
    error_destroy(error);
    return error ? NULL : state.process;
}

struct thread_view tasks_view(const struct tasks *tasks, int32_t pid, int32_t tid, uint32_t epoch)
{
    struct thread_view view = {.pid = pid, .tid = tid, .cpu = -1};
    const struct thread_state *state = state_at(tasks, tid, epoch);
    if (state) {
        view.serial = state->serial;
        view.cpu = state->cpu;
        view.comm = state->comm;
    }
    if (state && (state->pid != -1 || pid == -1))
        view.pid = state->pid;
    else if (pid != -1)
        state = state_at(tasks, pid, epoch);
    view.space = state ? space_history_at(&state->process->history, epoch) : NULL;
    return view;
}

struct error *tasks_init(struct catalog *catalog, struct tasks *tasks)
{
    *tasks = (struct tasks){.catalog = catalog};
    return set_comm(tasks, 0, 0, 0, "swapper");
}

void tasks_deinit(struct tasks *tasks)
{
    for (size_t i = 0; i < tasks->threads.capacity; i++) {
        struct thread *thread = tasks->threads.slots[i].value;
        if (thread)
            vec_deinit(&thread->states);
    }
    vec_for_each (process, &tasks->processes)
        space_history_deinit(&(*process)->history);
    map_deinit(&tasks->threads);
    vec_deinit(&tasks->processes);
    arena_deinit(&tasks->arena);
}
