#include "perf/header/header.h"

#include "base/map.h"
#include "image/binary.h"
#include "image/kernel_image.h"
#include "machine/sideband.h"
#include "samples/sample.h"

struct lister {
    struct text *out;
    const struct recording *recording;
    bool lists_all;
    struct map hit; /* These are sets of the hashes of paths. */
    struct map listed;
};

static uint64_t hash_path(const char *path)
{
    return hash_bytes(path, strlen(path));
}

static void mark_hit(struct lister *lister, uint32_t epoch)
{
    const struct recording *recording = lister->recording;
    const struct perf_record *record = recording->records[epoch].record;
    struct perf_sample sample;
    /* The recording holds only records that parse. */
    error_destroy(perf_sample_parse(recording->file, record, &sample));

    struct origin origin = {
        .thread = machine_thread(recording->machine, sample.pid, sample.tid, epoch),
        .kernel = machine_kernel_space(recording->machine, epoch),
    };
    const struct mapping *mapping =
        space_find(space_in_mode(&origin, record->misc & PERF_RECORD_MISC_CPUMODE_MASK), sample.ip);
    if (mapping)
        lister->out->failed |= !map_put(&lister->hit, hash_path(dso_path(mapping->dso)), lister);
}

static void offer(struct lister *lister, const char *path, const struct build_id *id)
{
    uint64_t key = hash_path(path);
    if (map_get(&lister->listed, key) ||
        !(map_get(&lister->hit, key) || (lister->lists_all && id->size)))
        return;
    lister->out->failed |= !map_put(&lister->listed, key, lister);
    text_add_padded(lister->out, build_id_to_text(id).hex, -2 * BUILD_ID_MAX_SIZE);
    text_add_char(lister->out, ' ');
    text_add_escaped(lister->out, path);
    text_add_char(lister->out, '\n');
}

static void offer_mapped(struct lister *lister)
{
    const struct recording *recording = lister->recording;
    for (uint32_t i = 0; i < recording->record_count; i++) {
        const struct perf_record *record = recording->records[i].record;
        struct mmap_record map;
        if (!mmap_record_parse(record, &map))
            continue;
        /* The name of the kernel's record goes on with that of a symbol. */
        bool is_kernel = record_is_kernel(record) && has_prefix(map.path, KERNEL_NAME);
        offer(lister, is_kernel ? KERNEL_NAME : map.path, &map.id);
    }
}

void build_ids_write(struct text *out, const struct recording *recording, bool only_hits)
{
    const struct perf_features *features = &recording->file->features;
    bool has_table = features->build_id_count > 0;
    struct lister lister = {out, recording,
                            .lists_all = features->has_auxtrace || (has_table && !only_hits)};

    for (uint32_t i = 0; !(has_table && lister.lists_all) && i < recording->record_count; i++) {
        if (recording->records[i].record->type == PERF_RECORD_SAMPLE)
            mark_hit(&lister, i);
    }
    for (size_t i = 0; i < features->build_id_count; i++)
        offer(&lister, features->build_ids[i].path, &features->build_ids[i].id);
    if (!has_table || !lister.lists_all)
        offer_mapped(&lister);
    map_deinit(&lister.hit);
    map_deinit(&lister.listed);
}
