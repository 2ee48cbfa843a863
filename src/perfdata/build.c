#include "perfdata/build.h"

enum {
    HOST_MACHINE_PID = -1,
    /* A record has this much room for entries after its header and their count. */
    LIST_CAPACITY = PERF_RECORD_MAX_SIZE - sizeof(struct perf_event_header) - sizeof(uint64_t),
};

size_t record_begin(struct text *out, uint32_t type, uint16_t misc)
{
    size_t start = out->size;
    struct perf_event_header header = {.type = type, .misc = misc};
    text_add(out, &header, sizeof(header));
    return start;
}

static void put_origin(struct text *out, const struct perf_sample *origin)
{
    uint64_t type = origin->event->attr.sample_type;
    if (type & PERF_SAMPLE_TID)
        put_pair(out, origin->pid, origin->tid);
    if (type & PERF_SAMPLE_TIME)
        put_u64(out, origin->time);
    if (type & PERF_SAMPLE_ID)
        put_u64(out, origin->id);
    if (type & PERF_SAMPLE_STREAM_ID)
        put_u64(out, origin->stream_id);
    if (type & PERF_SAMPLE_CPU)
        put_pair(out, origin->cpu, 0);
    if (type & PERF_SAMPLE_IDENTIFIER)
        put_u64(out, origin->id);
}

void record_end(struct text *out, size_t start, const struct perf_sample *origin)
{
    put_padding(out, start);
    if (origin && origin->event->attr.sample_id_all)
        put_origin(out, origin);
    if (out->size - start > PERF_RECORD_MAX_SIZE)
        out->failed = true;
    if (out->failed)
        return;
    uint16_t size = (uint16_t)(out->size - start);
    memcpy(out->data + start + offsetof(struct perf_event_header, size), &size, sizeof(size));
}

static void put_mapped_range(struct text *out, const struct perf_mmap *map)
{
    put_pair(out, map->pid, map->tid);
    put_u64(out, map->start);
    put_u64(out, map->size);
    put_u64(out, map->offset);
}

void build_mmap(struct text *out, const struct perf_sample *origin, const struct perf_mmap *map)
{
    size_t start = record_begin(out, PERF_RECORD_MMAP, map->misc);
    put_mapped_range(out, map);
    put_string(out, map->path);
    record_end(out, start, origin);
}

void build_mmap2(struct text *out, const struct perf_sample *origin, const struct perf_mmap *map)
{
    uint16_t misc = map->build_id.size ? map->misc | PERF_RECORD_MISC_MMAP_BUILD_ID : map->misc;
    size_t start = record_begin(out, PERF_RECORD_MMAP2, misc);
    put_mapped_range(out, map);
    if (map->build_id.size) {
        put_u32(out, map->build_id.size);
        text_add(out, map->build_id.bytes, BUILD_ID_MAX_SIZE);
    } else {
        put_u32(out, map->major);
        put_u32(out, map->minor);
        put_u64(out, map->inode);
        put_u64(out, map->inode_generation);
    }
    put_u32(out, map->protection);
    put_u32(out, map->flags);
    put_string(out, map->path);
    record_end(out, start, origin);
}

void build_comm(struct text *out, const struct perf_sample *origin, const char *comm, bool is_exec)
{
    size_t start = record_begin(out, PERF_RECORD_COMM, is_exec ? PERF_RECORD_MISC_COMM_EXEC : 0);
    put_pair(out, origin->pid, origin->tid);
    text_add(out, comm, strnlen(comm, PERF_COMM_SIZE - 1));
    text_add_char(out, '\0');
    record_end(out, start, origin);
}

static void build_task(struct text *out, uint32_t type, const struct perf_sample *origin,
                       const struct perf_task *task)
{
    size_t start = record_begin(out, type, 0);
    put_pair(out, task->pid, task->parent_pid);
    put_pair(out, task->tid, task->parent_tid);
    put_u64(out, origin->time);
    record_end(out, start, origin);
}

void build_fork(struct text *out, const struct perf_sample *origin, const struct perf_task *task)
{
    build_task(out, PERF_RECORD_FORK, origin, task);
}

void build_exit(struct text *out, const struct perf_sample *origin, const struct perf_task *task)
{
    build_task(out, PERF_RECORD_EXIT, origin, task);
}

void build_itrace_start(struct text *out, const struct perf_sample *origin)
{
    size_t start = record_begin(out, PERF_RECORD_ITRACE_START, 0);
    put_pair(out, origin->pid, origin->tid);
    record_end(out, start, origin);
}

void build_aux(struct text *out, const struct perf_sample *origin, uint64_t offset, uint64_t size,
               uint64_t flags)
{
    size_t start = record_begin(out, PERF_RECORD_AUX, 0);
    put_u64(out, offset);
    put_u64(out, size);
    put_u64(out, flags);
    record_end(out, start, origin);
}

void build_aux_output_hw_id(struct text *out, const struct perf_sample *origin, uint64_t hw_id)
{
    size_t start = record_begin(out, PERF_RECORD_AUX_OUTPUT_HW_ID, 0);
    put_u64(out, hw_id);
    record_end(out, start, origin);
}

void build_time_conv(struct text *out, const struct time_conversion *clock)
{
    size_t start = record_begin(out, PERF_RECORD_TIME_CONV, 0);
    put_u64(out, clock->shift);
    put_u64(out, clock->multiplier);
    put_u64(out, clock->zero);
    put_u64(out, 0); /* these two describe a counter of under 64 bits, which the TSC is not */
    put_u64(out, 0);
    text_add_char(out, true); /* `zero` is valid */
    record_end(out, start, NULL);
}

void build_pt_info(struct text *out, const struct pt_info *info)
{
    size_t filter_length = info->filter ? strlen(info->filter) : 0;
    uint64_t fields[PT_INFO_FIELD_COUNT] = {
        [PT_INFO_PMU_TYPE] = info->pmu_type,
        [PT_INFO_TIME_SHIFT] = info->clock.shift,
        [PT_INFO_TIME_MULTIPLIER] = info->clock.multiplier,
        [PT_INFO_TIME_ZERO] = info->clock.zero,
        [PT_INFO_HAS_TIME_ZERO] = info->has_time_zero,
        [PT_INFO_TSC_BIT] = info->tsc_bit,
        [PT_INFO_NORETCOMP_BIT] = info->noretcomp_bit,
        [PT_INFO_SWITCHES] = info->switches,
        [PT_INFO_SNAPSHOT] = info->snapshot,
        [PT_INFO_PER_CPU] = info->per_cpu,
        [PT_INFO_MTC_BIT] = info->mtc_bit,
        [PT_INFO_MTC_PERIOD_MASK] = info->mtc_period_mask,
        [PT_INFO_TSC_RATIO_NUMERATOR] = info->tsc_ratio_numerator,
        [PT_INFO_TSC_RATIO_DENOMINATOR] = info->tsc_ratio_denominator,
        [PT_INFO_CYC_BIT] = info->cyc_bit,
        [PT_INFO_MAX_NONTURBO_RATIO] = info->max_nonturbo_ratio,
        [PT_INFO_FILTER_LENGTH] = filter_length,
    };
    size_t start = record_begin(out, PERF_RECORD_AUXTRACE_INFO, 0);
    put_pair(out, PERF_AUXTRACE_INTEL_PT, 0);
    text_add(out, fields, sizeof(fields));
    if (filter_length)
        put_string(out, info->filter);
    put_padding(out, start);
    put_u64(out, info->has_event_trace);
    record_end(out, start, NULL);
}

/* Returns how many of the entries fitted. */
static size_t build_list(struct text *out, uint32_t type, const void *entries, size_t count,
                         size_t entry_size)
{
    count = MIN(count, LIST_CAPACITY / entry_size);
    size_t start = record_begin(out, type, 0);
    put_u64(out, count);
    text_add(out, entries, count * entry_size);
    record_end(out, start, NULL);
    return count;
}

void build_id_index(struct text *out, const struct perf_id_entry *entries, size_t count)
{
    for (size_t done = 0; done < count;) {
        done +=
            build_list(out, PERF_RECORD_ID_INDEX, entries + done, count - done, sizeof(*entries));
    }
}

void build_thread_map(struct text *out, const struct perf_thread_entry *entries, size_t count)
{
    build_list(out, PERF_RECORD_THREAD_MAP, entries, count, sizeof(*entries));
}

void build_cpu_map(struct text *out, const int32_t *cpus, size_t count)
{
    size_t start = record_begin(out, PERF_RECORD_CPU_MAP, 0);
    put_u16(out, PERF_CPU_MAP_LIST);
    put_u16(out, (uint16_t)count);
    for (size_t i = 0; i < count; i++)
        put_u16(out, (uint16_t)cpus[i]);
    record_end(out, start, NULL);
}

void build_finished_round(struct text *out)
{
    record_end(out, record_begin(out, PERF_RECORD_FINISHED_ROUND, 0), NULL);
}

void build_finished_init(struct text *out)
{
    record_end(out, record_begin(out, PERF_RECORD_FINISHED_INIT, 0), NULL);
}

static void put_padded_id(struct text *out, const struct build_id *id)
{
    text_add(out, id->bytes, id->size);
    text_fill(out, 0, BUILD_ID_MAX_SIZE - (size_t)id->size);
}

static size_t begin_build_id(struct text *out, uint32_t type, uint16_t mode,
                             const struct build_id *id, const char *path)
{
    size_t start = record_begin(out, type, mode | PERF_MISC_BUILD_ID_SIZE);
    put_u32(out, (uint32_t)HOST_MACHINE_PID);
    put_padded_id(out, id);
    put_u32(out, id->size);
    put_string(out, path);
    return start;
}

void build_build_id(struct text *out, uint32_t type, const struct perf_build_id *build_id)
{
    uint16_t mode = build_id->is_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
    record_end(out, begin_build_id(out, type, mode, &build_id->id, build_id->path), NULL);
}

void build_damage(struct text *out, uint32_t type, const struct perf_damage *damage)
{
    size_t start = begin_build_id(out, type, PERF_RECORD_MISC_CPUMODE_UNKNOWN,
                                  &(struct build_id){0}, damage->what);
    put_u64(out, PERF_DAMAGE_MAGIC);
    put_u64(out, damage->offset);
    put_u64(out, damage->size);
    put_u64(out, damage->missing);
    text_add_char(out, (char)damage->took_end);
    record_end(out, start, NULL);
}

void build_file_piece(struct text *out, uint32_t type, const struct perf_embedded_file *file,
                      size_t offset, uint16_t count)
{
    size_t start = begin_build_id(out, type, PERF_RECORD_MISC_CPUMODE_UNKNOWN,
                                  &(struct build_id){0}, offset ? "" : file->path);
    put_u64(out, PERF_PART_MAGIC);
    put_u64(out, file->size);
    put_u64(out, offset);
    put_u16(out, count);
    text_add(out, file->data + offset, count);
    record_end(out, start, NULL);
}

void build_command_end(struct text *out, uint32_t type, struct perf_command_end end)
{
    size_t start =
        begin_build_id(out, type, PERF_RECORD_MISC_CPUMODE_UNKNOWN, &(struct build_id){0}, "");
    put_u64(out, PERF_EXIT_MAGIC);
    put_pair(out, end.pid, end.status);
    record_end(out, start, NULL);
}

void build_file_version(struct text *out, uint32_t type, const struct perf_file_version *version)
{
    size_t start = begin_build_id(out, type, PERF_RECORD_MISC_CPUMODE_UNKNOWN, &version->build_id,
                                  version->path);
    put_u64(out, PERF_VERSION_MAGIC);
    put_u16(out, version->number);
    text_add(out, &version->contents.size, 1);
    put_padded_id(out, &version->contents);
    put_u64(out, version->fingerprint.code);
    put_u64(out, version->fingerprint.names);
    put_u64(out, (uint64_t)version->time_ns);
    put_u64(out, version->valid_from);
    record_end(out, start, NULL);
}
