#include "export/timeline.h"

#include <stdio.h>

/* Ids from here on are above any that Linux gives. */
enum {
    MADE_UP_IDS = 1 << 30
};

/* `size` is that of the structure which begins with the track. */
static void *add_track(struct tracks *tracks, struct track like, size_t size)
{
    struct track *track = arena_alloc(&tracks->arena, size);
    like.name = arena_strndup(&tracks->arena, clean_name(&tracks->scratch, like.name), SIZE_MAX);
    if (!track || !like.name || tracks->scratch.failed)
        return NULL;
    *track = like;
    track->number = ++tracks->count;
    if (track->id <= 0)
        track->id = (int32_t)(MADE_UP_IDS + track->number);
    tracks->writer->track(tracks->writer->context, track);
    return track;
}

/* Finds or adds a process's track, which is named after its main thread if that has a name. */
static const struct track *process_of(struct tracks *tracks, int32_t pid, const char *name)
{
    struct track *process = map_get(&tracks->processes, (uint32_t)pid);
    if (process)
        return process;
    const struct recording *recording = tracks->recording;
    if (pid > 0)
        name = machine_thread(recording->machine, pid, pid, recording->record_count).comm ?: name;
    process =
        add_track(tracks, (struct track){TRACK_PROCESS, .id = pid, .name = name}, sizeof(*process));
    return process && map_put(&tracks->processes, (uint32_t)pid, process) ? process : NULL;
}

struct thread_track *tracks_of_thread(struct tracks *tracks, const struct traced_thread *thread)
{
    struct thread_track *track = map_get(&tracks->by_key, thread->key);
    if (likely(track))
        return track;
    bool is_taken = map_get(&tracks->tids, (uint32_t)thread->tid);
    struct track like = {TRACK_THREAD, .process = process_of(tracks, thread->pid, thread->name),
                         .id = is_taken ? 0 : thread->tid, .name = thread->name};
    track = like.process ? add_track(tracks, like, sizeof(*track)) : NULL;
    bool is_kept = track && vec_push(&tracks->threads, track) &&
                   map_put(&tracks->tids, (uint32_t)thread->tid, track) &&
                   map_put(&tracks->by_key, thread->key, track);
    return is_kept ? track : NULL;
}

struct track *tracks_of_gauge(struct tracks *tracks, const struct stream *stream, enum gauge gauge)
{
    static const struct {
        const char *name;
        const char *unit;
    } kinds[GAUGES] = {{"frequency", "MHz"}, {"C-state", "C"}};
    enum {
        PID_OF_COUNTERS = -2
    };

    struct track *track = map_get(&tracks->gauges, (uintptr_t)stream + gauge);
    if (track)
        return track;
    char name[64];
    snprintf(name, sizeof(name), "%s %d %s", stream->cpu >= 0 ? "CPU" : "thread",
             stream->cpu >= 0 ? stream->cpu : stream->tid, kinds[gauge].name);
    struct track like = {TRACK_COUNTER, .process = process_of(tracks, PID_OF_COUNTERS, "power"),
                         .name = name, .unit = kinds[gauge].unit};
    track = like.process ? add_track(tracks, like, sizeof(*track)) : NULL;
    return track && map_put(&tracks->gauges, (uintptr_t)stream + gauge, track) ? track : NULL;
}

void tracks_deinit(struct tracks *tracks)
{
    vec_for_each (thread, &tracks->threads) {
        vec_deinit(&(*thread)->slices);
        vec_deinit(&(*thread)->unplaced);
    }
    vec_deinit(&tracks->threads);
    map_deinit(&tracks->processes);
    map_deinit(&tracks->by_key);
    map_deinit(&tracks->tids);
    map_deinit(&tracks->gauges);
    arena_deinit(&tracks->arena);
    text_deinit(&tracks->scratch);
}
