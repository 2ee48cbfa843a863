#include "machine/machine.h"

#include <stdio.h>

#include "base/mapping_guard.h"
#include "base/order.h"
#include "machine/jit.h"
#include "machine/timelines.h"

enum {
    MOST_FILES_TRIED = 16
};

struct machine {
    record_list records;
    struct catalog catalog;
    struct jit jit;
    struct tasks tasks;
    struct cpus cpus;
    struct kernel kernel;
};

/* At the end of each round perf delivers what is no later than all of the round before. */
struct rounds {
    uint64_t latest;
    uint64_t due;
    uint64_t delivered;
};

/* perf acts on its own records as it reads them, so they follow what it has delivered by then. */
static bool take_tool_record(const struct perf_record *record, bool lists_rounds,
                             struct rounds *rounds, record_list *records)
{
    bool ends_round = record->type == PERF_RECORD_FINISHED_ROUND;
    if (ends_round)
        *rounds = (struct rounds){rounds->latest, rounds->latest, rounds->due};
    bool is_listed = ends_round ? lists_rounds : record->type == PERF_RECORD_AUXTRACE_ERROR;
    return !is_listed || vec_push(records, (struct timed_record){rounds->delivered, record});
}

/* Merges two sorted ranges that lie side by side. It moves only the records where they overlap. */
static bool merge_ranges(struct timed_record *first, struct timed_record *middle,
                         const struct timed_record *end, record_list *spare)
{
    if (middle[-1].time <= middle->time)
        return true;
    first += PARTITION_POINT(i, (size_t)(middle - first), first[i].time <= middle->time);
    size_t count = (size_t)(middle - first);
    if (!vec_reserve(spare, count))
        return false;
    const struct timed_record *earlier = memcpy(spare->items, first, count * sizeof(*first));
    while (earlier < spare->items + count)
        *first++ = middle < end && middle->time < earlier->time ? *middle++ : *earlier++;
    return true;
}

/*
 * Sorts by time, and keeps equal times in the file's order. Records are out of order only within a
 * round or two, so this takes about linear time, where qsort() would be much of a file's opening.
 */
static struct error *sort_records(record_list *records)
{
    record_list spare = {0};
    struct timed_record *items = records->items;
    bool has_room = true;
    for (size_t width = 1; width < records->count; width *= 2) {
        for (size_t middle = width; middle < records->count && has_room; middle += 2 * width) {
            has_room = merge_ranges(items + middle - width, items + middle,
                                    items + MIN(middle + width, records->count), &spare);
        }
    }
    vec_deinit(&spare);
    return has_room ? NULL : error_no_memory();
}

static struct error *order_records(const struct perf_file *file, bool keep_file_order,
                                   record_list *records)
{
    /* Where only samples have times, sorting would take them away from their mappings. */
    bool has_times = !keep_file_order && file->event_count && file->events[0].attr.sample_id_all;
    struct rounds rounds = {0};
    TRY_ALLOC(vec_reserve(records, file->record_count));
    for (size_t i = 0; i < file->record_count; i++) {
        const struct perf_record *record = &file->records[i];
        if (record->type >= PERF_RECORD_USER_TYPE_START) {
            TRY_ALLOC(take_tool_record(record, keep_file_order, &rounds, records));
            continue;
        }
        uint64_t time = has_times && record->time != UINT64_MAX ? record->time : 0;
        rounds.latest = MAX(rounds.latest, time);
        TRY_ALLOC(vec_push(records, (struct timed_record){time, record}));
    }
    return sort_records(records);
}

/* A killed perf does not record its kernel, but one of its first mappings may show which it was. */
static struct provenance find_provenance(const struct perf_file *file)
{
    struct provenance provenance = provenance_of(file);
    int tries = file->features.os_release ? 0 : MOST_FILES_TRIED;
    for (size_t i = 0; i < file->record_count && tries > 0 && !provenance.is_this_boot; i++) {
        struct mmap_record map;
        if (mmap_record_parse(&file->records[i], &map) && map.identity.inode) {
            provenance.is_this_boot =
                provenance_shows_this_boot(&provenance, map.path, &map.identity);
            tries--;
        }
    }
    return provenance;
}

/* Most samples say nothing of the machine but that their thread exists. */
static bool needs_parsing(const struct machine *machine, const struct perf_record *record)
{
    return record->type != PERF_RECORD_SAMPLE || machine->cpus.switch_event;
}

static struct error *apply(struct machine *machine, const struct perf_file *file,
                           const struct perf_record *record, uint32_t epoch)
{
    if (record->type == RECORD_JIT_CODE)
        return jit_apply(&machine->tasks, record, epoch);
    if (record->type >= PERF_RECORD_USER_TYPE_START || record_is_guest(record))
        return NULL;

    if (!needs_parsing(machine, record))
        return tasks_meet(&machine->tasks, record->pid, record->tid, epoch);

    struct sideband sideband = {.record = record, .epoch = epoch};
    TRY(perf_sample_parse(file, record, &sideband.sample));
    TRY(cpus_apply(&machine->cpus, &sideband));
    TRY(tasks_apply(&machine->tasks, &sideband));
    return kernel_apply(&machine->kernel, &sideband);
}

struct error *machine_create(struct recording *recording, const struct recording_options *options,
                             const struct notes *notes)
{
    const struct perf_file *file = recording->file;
    struct machine *machine = recording->machine = calloc(1, sizeof(*machine));
    TRY_ALLOC(machine);

    if (file->bundle && options->symfs)
        notes_add(notes, "ignoring --symfs, since a bundle holds its own binaries");
    struct search search = {file->bundle ? NULL : options->symfs, options->build_id_cache};
    TRY(catalog_init(&file->features, search, !options->keep_mangled_names, notes,
                     &machine->catalog));
    machine->catalog.bundle = file->bundle;
    if (!file->bundle)
        machine->catalog.provenance = find_provenance(file);
    TRY(order_records(file, options->keep_file_order, &machine->records));
    TRY(jit_init(recording, &machine->catalog, &machine->records, &machine->jit));
    if (machine->records.count >= UINT32_MAX)
        return error_create("%s has more than 4 billion records", file->path);
    recording->records = machine->records.items;
    recording->record_count = (uint32_t)machine->records.count;

    TRY(tasks_init(&machine->catalog, &machine->tasks));
    TRY(kernel_init(recording, options, &machine->catalog, &machine->kernel));
    cpus_init(recording, &machine->tasks, notes, &machine->cpus);
    for (uint32_t i = 0; i < recording->record_count; i++) {
        if (recording->record_count - i > RECORD_PREFETCH_LEAD &&
            needs_parsing(machine, recording->records[i + RECORD_PREFETCH_LEAD].record))
            perf_record_prefetch(recording->records[i + RECORD_PREFETCH_LEAD].record);
        TRY(apply(machine, file, recording->records[i].record, i + 1));
    }
    return NULL;
}

struct error *machine_add_code(struct machine *machine, int32_t pid, uint64_t address,
                               const struct generated_function *code)
{
    uint32_t epoch = (uint32_t)machine->records.count;
    struct process *process = tasks_process(&machine->tasks, pid, pid, epoch);
    struct dso *dso = catalog_generated(&machine->catalog, "[memory]", code);
    TRY_ALLOC(process && dso);
    return space_history_overlay(code->is_kernel ? &machine->kernel.history : &process->history,
                                 epoch, &machine->tasks.arena,
                                 (struct mapping){address, address + code->size, 0, dso, {0}});
}

struct error *machine_check_files(const struct machine *machine)
{
    vec_for_each (file, &machine->jit.files)
        TRY(mapping_guard_check(file->contents.mapping.data));
    return catalog_check_files(&machine->catalog);
}

void machine_destroy(struct machine *machine)
{
    if (!machine)
        return;
    cpus_deinit(&machine->cpus);
    kernel_deinit(&machine->kernel);
    tasks_deinit(&machine->tasks);
    catalog_deinit(&machine->catalog);
    jit_deinit(&machine->jit);
    vec_deinit(&machine->records);
    free(machine);
}

struct error *machine_pack(const struct machine *machine, bool with_sources, struct packer *packer)
{
    TRY(jit_pack(&machine->jit, packer));
    return catalog_pack(&machine->catalog, with_sources, packer);
}

struct thread_view machine_thread(const struct machine *machine, int32_t pid, int32_t tid,
                                  uint32_t epoch)
{
    return tasks_view(&machine->tasks, pid, tid, epoch);
}

const char *thread_name(const struct thread_view *thread, struct thread_name *buffer)
{
    if (thread->comm)
        return thread->comm;
    snprintf(buffer->text, sizeof(buffer->text), ":%d", thread->tid);
    return buffer->text;
}

const struct space *machine_kernel_space(const struct machine *machine, uint32_t epoch)
{
    return space_history_at(&machine->kernel.history, epoch);
}

uint64_t machine_kernel_symbol(const struct machine *machine, const char *name)
{
    struct dso *dso = machine->kernel.dso;
    const struct symbol *symbol = dso ? dso_find_symbol_named(dso, name) : NULL;
    return symbol ? symbol->start : 0;
}

const struct cpu_change *machine_cpu_changes(const struct machine *machine, int32_t cpu,
                                             size_t *count)
{
    return cpus_changes(&machine->cpus, cpu, count);
}

uint64_t machine_counter_id(const struct machine *machine, int32_t ring, unsigned counter,
                            uint32_t epoch)
{
    return cpus_counter_id(&machine->cpus, ring, counter, epoch);
}
