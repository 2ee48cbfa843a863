#include "record/history.h"

#include "base/map.h"
#include "base/vec.h"

/* Rings are read in no order, so a thread's end may come before its start. A count allows that. */
struct process {
    int64_t threads; /* started less ended, leaving out the first */
    uint32_t parent;
    bool is_needed;
};

struct history {
    struct text opening;
    struct text tasks; /* in their order; each starts with its process's number */
    struct map processes;
    struct map counters;      /* the AUX_OUTPUT_HW_ID records that `opening` has, as a set */
    VEC(struct text) running; /* for each ring, the last record that named its thread */
};

struct error *history_create(struct history **history)
{
    *history = calloc(1, sizeof(**history));
    return *history ? NULL : error_no_memory();
}

void history_destroy(struct history *history)
{
    if (!history)
        return;
    for (size_t i = 0; i < history->processes.capacity; i++)
        free(history->processes.slots[i].value);
    vec_for_each (record, &history->running)
        text_deinit(record);
    vec_deinit(&history->running);
    map_deinit(&history->processes);
    map_deinit(&history->counters);
    text_deinit(&history->tasks);
    text_deinit(&history->opening);
    free(history);
}

static struct error *keep(struct text *records, const struct perf_record *record)
{
    text_add(records, record->data, record->size);
    return records->failed ? error_no_memory() : NULL;
}

static struct error *note_task(struct history *history, const struct perf_record *record)
{
    struct cursor body = perf_record_body(record);
    uint32_t pid = cursor_u32(&body);
    uint32_t parent = cursor_u32(&body);
    struct process *process = map_get(&history->processes, pid);
    if (!process) {
        process = calloc(1, sizeof(*process));
        if (!process || !map_put(&history->processes, pid, process)) {
            free(process);
            return error_no_memory();
        }
    }

    if (record->type == PERF_RECORD_EXIT) {
        process->threads--;
    } else if (record->type == PERF_RECORD_FORK) {
        /* A second start with a parent means that the number is in use again. */
        process->threads += parent == pid || process->parent;
        process->parent = parent == pid ? process->parent : parent;
    }
    return keep(&history->tasks, record);
}

static struct error *note_running(struct history *history, size_t ring,
                                  const struct perf_record *record)
{
    TRY_ALLOC(vec_extend(&history->running, ring + 1));
    history->running.items[ring].size = 0;
    return keep(&history->running.items[ring], record);
}

/* The kernel repeats these at every context switch. The last word is the event's identifier. */
static struct error *note_counter(struct history *history, const struct perf_record *record)
{
    struct cursor body = perf_record_body(record);
    uint64_t key = hash_u64(cursor_u64(&body)) ^ load_le(record->data + record->size - 8, 8);
    if (map_get(&history->counters, key))
        return NULL;
    return map_put(&history->counters, key, history) ? keep(&history->opening, record)
                                                     : error_no_memory();
}

struct error *history_note(struct history *history, size_t ring, const struct perf_record *record)
{
    switch (record->type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
    case PERF_RECORD_COMM:
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        return note_task(history, record);
    case PERF_RECORD_ITRACE_START:
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        return note_running(history, ring, record);
    case PERF_RECORD_AUX_OUTPUT_HW_ID:
        return note_counter(history, record);
    case PERF_RECORD_KSYMBOL:
    case PERF_RECORD_TEXT_POKE:
    case PERF_RECORD_TIME_CONV:
    case PERF_RECORD_ID_INDEX:
    case PERF_RECORD_AUXTRACE_INFO:
    case PERF_RECORD_THREAD_MAP:
    case PERF_RECORD_CPU_MAP:
        return keep(&history->opening, record);
    default:
        return NULL;
    }
}

/* A live process needs its ancestors too, since it began with their maps. */
static void mark_the_needed(const struct map *all)
{
    for (size_t i = 0; i < all->capacity; i++) {
        struct process *process = all->slots[i].value;
        if (process)
            process->is_needed = false;
    }
    for (size_t i = 0; i < all->capacity; i++) {
        struct process *process = all->slots[i].value;
        if (!process || process->threads < 0)
            continue;
        for (; process && !process->is_needed; process = map_get(all, process->parent))
            process->is_needed = true;
    }
}

static void forget_the_ended(struct history *history)
{
    struct text *tasks = &history->tasks;
    struct perf_event_header header;
    size_t kept = 0;
    mark_the_needed(&history->processes);
    for (size_t at = 0; at < tasks->size; at += header.size) {
        memcpy(&header, tasks->data + at, sizeof(header));
        uint64_t pid = load_le(tasks->data + at + sizeof(header), sizeof(uint32_t));
        const struct process *process = map_get(&history->processes, pid);
        if (process->is_needed) {
            memmove(tasks->data + kept, tasks->data + at, header.size);
            kept += header.size;
        }
    }
    tasks->size = kept;
}

void history_repeat(struct history *history, struct text *records)
{
    text_add(records, history->opening.data, history->opening.size);
    text_add(records, history->tasks.data, history->tasks.size);
    vec_for_each (record, &history->running)
        text_add(records, record->data, record->size);
    forget_the_ended(history);
}
