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

static const struct dso *dso_at(const struct space *user, const struct space *kernel, uint64_t ip)
{
    const struct mapping *mapping = space_find(is_kernel_address(ip) ? kernel : user, ip);
    return mapping ? mapping->dso : NULL;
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
    const struct dso *dso =
        dso_at(machine_thread(recording->machine, sample.pid, sample.tid, epoch).space,
               machine_kernel_space(recording->machine, epoch), sample.ip);
    return dso ? add(&missing->opened, dso) : NULL;
}

static struct error *filter_mark(struct missing_code *missing, uint32_t stream, struct mark *mark)
{
    const struct step *step = mark->step;
    const struct dso *dso =
        step->missing ?: dso_at(mark->context->thread.space, mark->context->kernel, step->from);
    if (!dso)
        return NULL;
    if (missing->order)
        TRY(order_check_missing(missing->order, dso, stream, mark));
    if (!step->missing)
        return add(&missing->opened, dso);
    if (holds(&missing->reported, dso)) {
        mark->step = NULL;
        return NULL;
    }
    return add(holds(&missing->opened, dso) ? &missing->reported : &missing->opened, dso);
}

bool missing_code_is_filtered(const struct decode_setup *setup)
{
    return setup->options.wanted & STEP_ERROR && setup->has_branches;
}

/* A batch's attachment: the marks whose steps have no code, of which `next` have been filtered. */
struct marks_without_code {
    VEC(uint32_t) indexes;
    size_t next;
};

struct error *missing_code_scan(const struct decode_setup *setup, struct shared_batch *batch)
{
    if (!batch->attachment)
        TRY_ALLOC(batch->attachment = calloc(1, sizeof(struct marks_without_code)));
    struct marks_without_code *found = batch->attachment;
    found->indexes.count = found->next = 0;
    uint32_t sampled = setup->options.wanted & ~(uint32_t)STEP_ERROR;
    for (uint32_t i = 0; batch->batch.lacks_code && i < batch->batch.marks.count; i++) {
        const struct step *step = batch->batch.marks.items[i].step;
        if (step && (step->missing || (step->kinds & sampled && step->from && !step->code_size)))
            TRY_ALLOC(vec_push(&found->indexes, i));
    }
    return NULL;
}

void missing_code_destroy_attachment(void *attachment)
{
    struct marks_without_code *found = attachment;
    vec_deinit(&found->indexes);
    free(found);
}

static bool has_mark_to_filter(const struct slice *slice)
{
    const struct marks_without_code *found = slice->batch->attachment;
    return found->next < found->indexes.count && found->indexes.items[found->next] < slice->end;
}

static struct error *filter_slice(struct missing_code *missing, const struct decode_setup *setup,
                                  const struct slice *slice)
{
    if (!slice->batch) {
        for (uint32_t i = slice->first; i < slice->end; i++)
            TRY(note_record(missing, setup->recording, i));
        return NULL;
    }
    struct marks_without_code *found = slice->batch->attachment;
    while (has_mark_to_filter(slice)) {
        uint32_t index = found->indexes.items[found->next++];
        TRY(filter_mark(missing, slice->stream, &slice->batch->batch.marks.items[index]));
    }
    return NULL;
}

struct error *missing_code_filter(struct missing_code *missing, const struct decode_setup *setup,
                                  const struct slice_list *list)
{
    bool lacks_code = false;
    vec_for_each (spans, &list->batches)
        lacks_code |= has_mark_to_filter(spans);
    if (!lacks_code)
        return filter_slice(missing, setup, &list->records);
    vec_for_each (slice, &list->slices)
        TRY(filter_slice(missing, setup, slice));
    return NULL;
}

void missing_code_deinit(struct missing_code *missing)
{
    map_deinit(&missing->opened);
    map_deinit(&missing->reported);
}
