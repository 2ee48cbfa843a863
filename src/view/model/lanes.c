#include "view/model/sketch.h"

#include <assert.h>
#include <stdio.h>

/* This takes the place of a tid in the key of a CPU's lane. */
#define NO_THREAD ((uint32_t)INT32_MIN)

const char *track_name(enum track track)
{
    static const char *const names[TRACK_COUNT] = {
        [TRACK_THREAD] = "thread", [TRACK_SWITCHES] = "switches", [TRACK_FREQUENCY] = "frequency",
        [TRACK_SLEEP] = "sleep",   [TRACK_PEBS] = "pebs",         [TRACK_PTWRITE] = "ptwrite",
        [TRACK_FAULTS] = "faults", [TRACK_PAUSES] = "pauses",     [TRACK_SNAPSHOTS] = "snapshots",
        [TRACK_GAPS] = "gaps",     [TRACK_RUNNING] = "running",
    };
    return names[track];
}

void lanes_deinit(struct lanes *lanes)
{
    vec_deinit(&lanes->all);
    map_deinit(&lanes->by_key);
    arena_deinit(&lanes->arena);
}

static struct timeline_lane *add(struct lanes *lanes, const struct timeline_lane *like)
{
    struct timeline_lane *lane = arena_copy(&lanes->arena, like, sizeof(*like));
    if (!lane)
        return NULL;
    lane->name = arena_strndup(&lanes->arena, like->name, SIZE_MAX);
    bool is_added =
        lane->name && vec_push(&lanes->all, lane) && map_put(&lanes->by_key, lane->key, lane);
    return is_added ? lane : NULL;
}

static struct error *find_or_add(struct lanes *lanes, const struct timeline_lane *like,
                                 struct timeline_lane **lane)
{
    pthread_mutex_lock(&lanes->lock);
    *lane = map_get(&lanes->by_key, like->key);
    if (!*lane && !lanes->is_closed)
        *lane = add(lanes, like);
    pthread_mutex_unlock(&lanes->lock);
    return *lane || lanes->is_closed ? NULL : error_no_memory();
}

struct error *lanes_of_thread(struct lanes *lanes, const struct traced_thread *thread,
                              struct timeline_lane **lane)
{
    struct timeline_lane like = {.key = thread->key,
                                 .cpu = -1,
                                 .pid = thread->pid,
                                 .tid = thread->tid,
                                 .name = thread->name};
    return find_or_add(lanes, &like, lane);
}

struct error *lanes_of_cpu(struct lanes *lanes, int32_t cpu, struct timeline_lane **lane)
{
    char name[sizeof("CPU -2147483648")];
    snprintf(name, sizeof(name), "CPU %d", cpu);
    struct timeline_lane like = {.key = (uint64_t)cpu << 32 | NO_THREAD, .cpu = cpu, .name = name};
    return find_or_add(lanes, &like, lane);
}

struct timeline_lane *lanes_find(struct lanes *lanes, uint64_t thread_key)
{
    pthread_mutex_lock(&lanes->lock);
    struct timeline_lane *lane = map_get(&lanes->by_key, thread_key);
    pthread_mutex_unlock(&lanes->lock);
    return lane;
}

/* Orders lanes. Threads have the CPU -1, so come first, and an unknown pid sorts last among
 * them. */
static int compare_lanes(const void *left, const void *right)
{
    const struct timeline_lane *a = *(struct timeline_lane *const *)left;
    const struct timeline_lane *b = *(struct timeline_lane *const *)right;
    if (a->cpu != b->cpu)
        return COMPARE(a->cpu, b->cpu);
    if (a->pid != b->pid)
        return COMPARE((uint32_t)a->pid, (uint32_t)b->pid);
    return a->tid != b->tid ? COMPARE(a->tid, b->tid) : COMPARE(a->key, b->key);
}

void lanes_close(struct lanes *lanes)
{
    assert(!lanes->is_closed);
    vec_sort(&lanes->all, compare_lanes);
    for (size_t i = 0; i < lanes->all.count; i++)
        lanes->all.items[i]->index = (uint32_t)i;
    lanes->is_closed = true;
}
