#include "machine/hole_log.h"

#include "perfdata/software.h"

enum {
    OBSTACLE_BITS = 64
};

void hole_log_init(const struct perf_file *file, const struct notes *notes, struct hole_log *log)
{
    *log = (struct hole_log){.file = file, .notes = notes, .lock = PTHREAD_MUTEX_INITIALIZER};
}

void hole_log_deinit(struct hole_log *log)
{
    map_deinit(&log->met);
    vec_deinit(&log->unreported);
}

bool hole_log_add(struct hole_log *log, const uint8_t *hole, size_t size)
{
    struct perf_damage damage = perf_file_damage_at(log->file, DAMAGED_TRACE, hole, size);
    pthread_mutex_lock(&log->lock);
    bool is_logged =
        map_get(&log->met, (uintptr_t)hole) ||
        (map_put(&log->met, (uintptr_t)hole, log) && vec_push(&log->unreported, damage));
    pthread_mutex_unlock(&log->lock);
    return is_logged;
}

void hole_log_add_obstacle(struct hole_log *log, uint64_t obstacle)
{
    pthread_mutex_lock(&log->lock);
    log->obstacles |= 1ULL << MIN(obstacle, (uint64_t)OBSTACLE_BITS - 1);
    pthread_mutex_unlock(&log->lock);
}

void hole_log_report(struct hole_log *log)
{
    pthread_mutex_lock(&log->lock);
    perf_damage_report(log->unreported.items, log->unreported.count, log->notes);
    log->unreported.count = 0;
    for (unsigned i = 0; i < OBSTACLE_BITS; i++) {
        if ((log->obstacles & ~log->reported_obstacles) >> i & 1)
            notes_add(log->notes, "a thread went on untraced, since its program %s",
                      software_obstacle_text(i));
    }
    log->reported_obstacles = log->obstacles;
    pthread_mutex_unlock(&log->lock);
}
