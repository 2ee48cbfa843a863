#include "machine/machine.h"

#include <stdio.h>

#include "base/mapping_guard.h"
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

static struct error *apply_all(struct machine *machine, const struct recording *recording,
                               const record_indexes *sideband)
{
    for (size_t i = 0; i < sideband->count; i++) {
        if (sideband->count - i > RECORD_PREFETCH_LEAD) {
            const struct perf_record *ahead =
                recording->records[sideband->items[i + RECORD_PREFETCH_LEAD]].record;
            if (needs_parsing(machine, ahead))
                perf_record_prefetch(ahead);
        }
        uint32_t index = (uint32_t)sideband->items[i];
        TRY(apply(machine, recording->file, recording->records[index].record, index + 1));
    }
    return NULL;
}

static struct error *build_timelines(struct recording *recording,
                                     const struct recording_options *options,
                                     const struct notes *notes, record_indexes *sideband)
{
    struct machine *machine = recording->machine;
    bool samples_switch = recording->pt.switches == PT_SWITCH_TRACEPOINT;
    TRY(order_records(recording->file, options, &machine->records));
    TRY(list_sideband(&machine->records, samples_switch, options->file, sideband));
    TRY(jit_init(recording, sideband, &machine->catalog, &machine->records, &machine->jit));
    if (machine->jit.codes.count)
        TRY(list_sideband(&machine->records, samples_switch, options->file, sideband));
    if (machine->records.count >= UINT32_MAX)
        return error_create("%s has more than 4 billion records", recording->file->path);
    recording->records = machine->records.items;
    recording->record_count = (uint32_t)machine->records.count;

    TRY(tasks_init(&machine->catalog, &machine->tasks));
    TRY(kernel_init(recording, sideband, options, &machine->catalog, &machine->kernel));
    cpus_init(recording, &machine->tasks, notes, &machine->cpus);
    return apply_all(machine, recording, sideband);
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
    record_indexes sideband = {0};
    struct error *error = build_timelines(recording, options, notes, &sideband);
    vec_deinit(&sideband);
    return error;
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

void machine_hold_notes(struct machine *machine)
{
    catalog_hold_notes(&machine->catalog);
}

void machine_release_notes(struct machine *machine)
{
    catalog_release_notes(&machine->catalog);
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
