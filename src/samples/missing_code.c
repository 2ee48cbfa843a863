#include "samples/sampler.h"

#include "image/kernel_image.h"
#include "machine/sideband.h"

static bool holds(const struct map *set, const struct dso *dso)
{
    return map_get(set, (uintptr_t)dso);
}

static struct error *add(struct map *set, const struct dso *dso)
{
    return map_put(set, (uintptr_t)dso, set) ? NULL : error_no_memory();
}

static struct error *note_sample(struct missing_code *missing, const struct space *user,
                                 const struct space *kernel, uint64_t ip)
{
    const struct mapping *mapping = space_find(is_kernel_address(ip) ? kernel : user, ip);
    return mapping ? add(&missing->opened, mapping->dso) : NULL;
}

static struct error *note_vdso(struct missing_code *missing, const struct space *space)
{
    for (const struct mapping *mapping = space_find_next(space, 0); mapping;
         mapping = space_find_next(space, mapping->end)) {
        if (dso_path(mapping->dso)[0] != '/')
            continue;
        if (dso_holds_code(mapping->dso))
            break;
        TRY(add(&missing->opened, mapping->dso));
    }
    return NULL;
}

static struct error *note_record(struct missing_code *missing, const struct recording *recording,
                                 uint32_t epoch)
{
    const struct perf_record *record = recording->records[epoch].record;
    struct mmap_record map;
    if (mmap_record_parse(record, &map) && strcmp(map.path, VDSO_NAME) == 0)
        return note_vdso(missing,
                         machine_thread(recording->machine, map.pid, map.tid, epoch).space);
    if (record->type != PERF_RECORD_SAMPLE)
        return NULL;
    struct perf_sample sample;
    TRY(perf_sample_parse(recording->file, record, &sample));
    return note_sample(missing,
                       machine_thread(recording->machine, sample.pid, sample.tid, epoch).space,
                       machine_kernel_space(recording->machine, epoch), sample.ip);
}

static struct error *filter_mark(struct missing_code *missing, uint32_t wanted, struct mark *mark)
{
    const struct step *step = mark->step;
    if (!step)
        return NULL;
    if (step->missing && holds(&missing->reported, step->missing)) {
        mark->step = NULL;
        return NULL;
    }
    if (step->missing)
        return add(holds(&missing->opened, step->missing) ? &missing->reported : &missing->opened,
                   step->missing);
    if (step->kinds & wanted & ~(uint32_t)STEP_ERROR && step->from && !step->code_size)
        return note_sample(missing, mark->context->thread.space, mark->context->kernel, step->from);
    return NULL;
}

struct error *missing_code_filter(struct missing_code *missing, const struct decode_setup *setup,
                                  const struct slice *slice)
{
    if (!(setup->options.wanted & STEP_ERROR) || !setup->has_branches)
        return NULL;
    for (uint32_t i = slice->first; i < slice->end; i++) {
        TRY(slice->batch
                ? filter_mark(missing, setup->options.wanted, &slice->batch->batch.marks.items[i])
                : note_record(missing, setup->recording, i));
    }
    return NULL;
}

void missing_code_deinit(struct missing_code *missing)
{
    map_deinit(&missing->opened);
    map_deinit(&missing->reported);
}
