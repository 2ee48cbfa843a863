#include "machine/hole_log.h"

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

void hole_log_report(struct hole_log *log)
{
    pthread_mutex_lock(&log->lock);
    perf_damage_report(log->unreported.items, log->unreported.count, log->notes);
    log->unreported.count = 0;
    pthread_mutex_unlock(&log->lock);
}
