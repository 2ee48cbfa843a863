#include "machine/timelines.h"

#include "base/limits.h"
#include "base/order.h"

#define SWITCH_EVENT_NAME "sched:sched_switch"

struct counter_owner {
    uint32_t epoch;
    uint64_t id;
};

typedef VEC(struct cpu_change) change_list;
typedef VEC(struct counter_owner) owner_list;

/* Steps past the next occurrence of a string. */
static void skip_past(struct cursor *text, const char *string)
{
    size_t left = cursor_left(text);
    const uint8_t *start = left ? text->data + text->position : NULL;
    const uint8_t *found = start ? memmem(start, left, string, strlen(string)) : NULL;
    cursor_bytes(text, found ? (size_t)(found - start) + strlen(string) : left + 1);
}

/* The tracing data holds the event's format as text: "field:pid_t next_pid;\toffset:56;". */
static size_t find_next_pid_offset(const struct perf_features *features)
{
    struct cursor text = cursor_over(features->tracing_data, features->tracing_data_size);
    skip_past(&text, "name: sched_switch\n");
    skip_past(&text, " next_pid;");
    skip_past(&text, "offset:");
    size_t offset = 0;
    for (uint8_t digit; (digit = cursor_u8(&text)) >= '0' && digit <= '9';)
        offset = offset * 10 + (size_t)(digit - '0');
    return offset;
}

void cpus_init(const struct recording *recording, struct tasks *tasks, const struct notes *notes,
               struct cpus *cpus)
{
    *cpus = (struct cpus){.recording = recording, .tasks = tasks};
    if (recording->pt.switches != PT_SWITCH_TRACEPOINT)
        return;

    const struct perf_file *file = recording->file;
    cpus->next_pid_offset = find_next_pid_offset(&file->features);
    for (size_t i = 0; cpus->next_pid_offset && i < file->event_count; i++) {
        if (strcmp(file->events[i].name, SWITCH_EVENT_NAME) == 0)
            cpus->switch_event = &file->events[i];
    }
    if (!cpus->switch_event)
        notes_add(notes, "the recording lacks " SWITCH_EVENT_NAME " or its format, so switches "
                         "between threads are not followed");
}

void cpus_deinit(struct cpus *cpus)
{
    for (size_t i = 0; i < cpus->changes.capacity; i++) {
        change_list *changes = cpus->changes.slots[i].value;
        if (changes)
            vec_deinit(changes);
    }
    for (size_t i = 0; i < cpus->counters.capacity; i++) {
        owner_list *owners = cpus->counters.slots[i].value;
        if (owners)
            vec_deinit(owners);
    }
    map_deinit(&cpus->changes);
    map_deinit(&cpus->counters);
    arena_deinit(&cpus->arena);
}

static struct error *add_change(struct cpus *cpus, const struct sideband *sideband,
                                enum cpu_change_kind kind, int32_t pid, int32_t tid)
{
    int32_t cpu = sideband->sample.cpu;
    if (cpu < 0)
        return NULL;
    change_list *changes =
        map_get_or_add(&cpus->changes, (uint32_t)cpu, &cpus->arena, sizeof(*changes));
    TRY_ALLOC(changes && vec_push(changes, (struct cpu_change){sideband->epoch, tid, kind}));
    TRY(limit_check("the recording", cpus->changes.count, MAX_CPUS, "CPUs"));
    return tasks_set_cpu(cpus->tasks, pid, tid, cpu, sideband->epoch);
}

/* Takes an ITRACE_START or a SWITCH_CPU_WIDE record, which both start with a pid and a tid. */
static struct error *add_change_from_body(struct cpus *cpus, const struct sideband *sideband,
                                          enum cpu_change_kind kind)
{
    struct cursor body = perf_record_body(sideband->record);
    int32_t pid = (int32_t)cursor_u32(&body);
    int32_t tid = (int32_t)cursor_u32(&body);
    return body.overrun ? NULL : add_change(cpus, sideband, kind, pid, tid);
}

static struct error *apply_switch(struct cpus *cpus, const struct sideband *sideband)
{
    bool is_cpu_wide = cpus->recording->pt.switches == PT_SWITCH_CPU_WIDE;
    if (!(sideband->record->misc & PERF_RECORD_MISC_SWITCH_OUT))
        return add_change(cpus, sideband, is_cpu_wide ? CPU_SWITCHED_IN : CPU_SWITCH,
                          sideband->sample.pid, sideband->sample.tid);
    if (is_cpu_wide && sideband->record->type == PERF_RECORD_SWITCH_CPU_WIDE)
        return add_change_from_body(cpus, sideband, CPU_SWITCH);
    return NULL;
}

static struct error *apply_switch_sample(struct cpus *cpus, const struct sideband *sideband)
{
    struct cursor raw = cursor_over(sideband->sample.raw.data, sideband->sample.raw.count);
    cursor_bytes(&raw, cpus->next_pid_offset);
    int32_t tid = (int32_t)cursor_u32(&raw);
    return raw.overrun ? NULL : add_change(cpus, sideband, CPU_SWITCH, -1, tid);
}

static uint64_t counter_key(int32_t ring, uint32_t counter)
{
    return (uint64_t)(uint32_t)ring << 32 | counter;
}

static struct error *apply_counter(struct cpus *cpus, const struct sideband *sideband)
{
    struct cursor body = perf_record_body(sideband->record);
    uint64_t counter = cursor_u64(&body);
    const struct perf_id *id = perf_file_find_id(cpus->recording->file, sideband->sample.id);
    if (body.overrun || counter > UINT32_MAX || !id)
        return NULL;

    uint64_t key = counter_key(ring_of_id(id), (uint32_t)counter);
    owner_list *owners = map_get_or_add(&cpus->counters, key, &cpus->arena, sizeof(*owners));
    TRY_ALLOC(owners &&
              vec_push(owners, (struct counter_owner){sideband->epoch, sideband->sample.id}));
    return NULL;
}

struct error *cpus_apply(struct cpus *cpus, const struct sideband *sideband)
{
    if (!cpus->recording->pt_event)
        return NULL;
    switch (sideband->record->type) {
    case PERF_RECORD_ITRACE_START:
        return cpus->recording->pt.per_cpu ? add_change_from_body(cpus, sideband, CPU_TRACE_START)
                                           : NULL;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        return apply_switch(cpus, sideband);
    case PERF_RECORD_SAMPLE:
        return sideband->sample.event == cpus->switch_event ? apply_switch_sample(cpus, sideband)
                                                            : NULL;
    case PERF_RECORD_AUX_OUTPUT_HW_ID:
        return apply_counter(cpus, sideband);
    default:
        return NULL;
    }
}

const struct cpu_change *cpus_changes(const struct cpus *cpus, int32_t cpu, size_t *count)
{
    const change_list *changes = map_get(&cpus->changes, (uint32_t)cpu);
    *count = changes ? changes->count : 0;
    return changes ? changes->items : NULL;
}

uint64_t cpus_counter_id(const struct cpus *cpus, int32_t ring, unsigned counter, uint32_t epoch)
{
    const owner_list *owners = map_get(&cpus->counters, counter_key(ring, counter));
    size_t after = owners ? PARTITION_POINT(i, owners->count, owners->items[i].epoch <= epoch) : 0;
    return after ? owners->items[after - 1].id : 0;
}
