#include "record/software/procfs.h"

#include <stdio.h>

#include "event/sysfs.h"
#include "record/kernel/census.h"

void procfs_name(int tid, char name[TASK_NAME_SIZE])
{
    struct arena arena = {0};
    const char *comm = sysfs_string(&arena, "/proc/%d/comm", tid);
    snprintf(name, TASK_NAME_SIZE, "%s", comm ? comm : "");
    arena_deinit(&arena);
}

bool procfs_has_ended(int tid)
{
    struct text status = {0};
    bool has_ended = strchr("ZX", *procfs_status(tid, "State", &status));
    text_deinit(&status);
    return has_ended;
}

/* The file holds the call's number and arguments, RSP and RIP; or else "running". */
bool procfs_is_stopped(int tid)
{
    struct text status = {0};
    bool is_stopped = *procfs_status(tid, "State", &status) == 'T';
    text_deinit(&status);
    return is_stopped;
}

static uint64_t take_number(char **text)
{
    return *text ? strtoull(*text, text, 0) : 0;
}

struct procfs_wait procfs_wait_of(int tid)
{
    struct arena arena = {0};
    char *line = (char *)sysfs_string(&arena, "/proc/%d/syscall", tid);
    struct procfs_wait wait = {.number = take_number(&line)};
    for (size_t i = 0; i < ARRAY_SIZE(wait.arguments); i++)
        wait.arguments[i] = take_number(&line);
    wait.stack_pointer = take_number(&line);
    wait.address = take_number(&line);
    arena_deinit(&arena);
    return wait;
}

static void list_children(int pid, int tid, int_list *children)
{
    struct arena arena = {0};
    const char *rest = sysfs_string(&arena, "/proc/%d/task/%d/children", pid, tid);
    for (char *end; rest; rest = end) {
        long child = strtol(rest, &end, 10);
        if (end == rest || !vec_push(children, (int)child))
            break;
    }
    arena_deinit(&arena);
}

int procfs_find_task(int pid, int tid, bool is_process, int own_id)
{
    int_list candidates = {0};
    if (is_process)
        list_children(pid, tid, &candidates);
    else
        error_destroy(census_threads(pid, &candidates));

    /* The newest is the likeliest, and so the search is short. */
    int found = own_id;
    for (size_t i = candidates.count; i-- > 0;) {
        if (procfs_number(candidates.items[i], "NSpid", -1, 0) == own_id) {
            found = candidates.items[i];
            break;
        }
    }
    vec_deinit(&candidates);
    return found;
}
