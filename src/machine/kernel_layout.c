/* The kernel's first address space, from the MMAP records that perf makes up for it. */
#include <unistd.h>

#include "image/kernel_image.h"
#include "machine/timelines.h"

struct kernel_maps {
    bool has_kernel;
    struct kernel_facts facts;
    VEC(struct mapping) trampolines;
};

static void take_kernel_map(struct kernel_maps *maps, const struct mmap_record *map)
{
    struct kernel_facts *facts = &maps->facts;
    maps->has_kernel = true;
    facts->start = map->start;
    facts->end = map->start || map->end ? map->end : UINT64_MAX;
    if (map->id.size)
        facts->id = map->id;

    /* The path is the kernel's name and then a symbol's. Its address is 0 if it was hidden. */
    const char *name_end = strchr(map->path, ']');
    bool has_reference = map->offset && name_end && name_end[1];
    facts->reference = has_reference ? name_end + 1 : NULL;
    facts->reference_address = has_reference ? map->offset : 0;
}

static bool take_mmap(struct kernel_maps *maps, struct catalog *catalog,
                      const struct mmap_record *map)
{
    /* Old versions of perf left out the closing bracket. */
    if (strncmp(map->path, KERNEL_NAME, strlen(KERNEL_NAME) - 1) == 0) {
        take_kernel_map(maps, map);
    } else if (map->path[0] == '/' || map->path[0] == '[') {
        struct dso *dso = catalog_module(catalog, map->path, &map->id);
        return dso &&
               vec_push(&maps->facts.modules, (struct kernel_region){map->start, map->end, dso});
    } else if (strcmp(map->path, ENTRY_TRAMPOLINE_NAME) == 0) {
        struct mapping mapping = {.start = map->start, .end = map->end, .offset = map->offset};
        return vec_push(&maps->trampolines, mapping);
    }
    return true;
}

static bool watches_kernel(const struct perf_event_attr *attr)
{
    bool is_dummy = attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_DUMMY;
    return !attr->exclude_kernel && !is_dummy;
}

static struct error *find_kernel_maps(struct kernel_maps *maps, const struct recording *recording,
                                      const record_indexes *sideband, struct catalog *catalog)
{
    bool *worth_searching = &maps->facts.worth_searching;
    for (size_t i = 0; i < recording->file->event_count; i++)
        *worth_searching |= watches_kernel(&recording->file->events[i].attr);

    vec_for_each (index, sideband) {
        const struct perf_record *record = recording->records[*index].record;
        struct mmap_record map;
        if (!record_is_kernel(record))
            continue;
        /* Skid can carry a sample of a user-space event into the kernel. */
        *worth_searching |= record->type == PERF_RECORD_SAMPLE;
        if (mmap_record_parse(record, &map) && !take_mmap(maps, catalog, &map))
            return error_no_memory();
    }
    return NULL;
}

static struct error *add(struct kernel *kernel, const struct kernel_region *region, uint64_t offset)
{
    struct mapping mapping = {region->start, region->end, offset, region->dso, {0}};
    return space_history_overlay(&kernel->history, 0, &kernel->arena, mapping);
}

static struct error *lay_out(struct kernel *kernel, const struct kernel_maps *maps,
                             const struct kernel_image *image)
{
    kernel->dso = image->dso;
    kernel->is_kcore = image->is_kcore;
    vec_for_each (region, &image->regions)
        TRY(add(kernel, region, region->start));
    if (image->is_kcore)
        return NULL;

    vec_for_each (module, &maps->facts.modules)
        TRY(add(kernel, module, 0));
    vec_for_each (page, &maps->trampolines)
        TRY(add(kernel, &(struct kernel_region){page->start, page->end, image->dso}, page->offset));
    return NULL;
}

/* `perf record --kcore` makes a directory that holds the kernel beside the data. */
static const char *find_kallsyms(const struct perf_file *file,
                                 const struct recording_options *options, struct path *path)
{
    if (options->kallsyms || options->vmlinux || !file->directory)
        return options->kallsyms;
    path_format(path, "%s/kcore_dir/kallsyms", file->directory);
    return access(path->text, F_OK) == 0 ? path->text : NULL;
}

struct error *kernel_init(const struct recording *recording, const record_indexes *sideband,
                          const struct recording_options *options, struct catalog *catalog,
                          struct kernel *kernel)
{
    *kernel = (struct kernel){.catalog = catalog};
    struct path kallsyms;
    struct kernel_maps maps = {
        .facts.id = catalog->kernel.id,
        .facts.vmlinux = options->vmlinux,
        .facts.kallsyms = find_kallsyms(recording->file, options, &kallsyms),
    };
    struct kernel_image image = {0};

    struct error *error = find_kernel_maps(&maps, recording, sideband, catalog);
    catalog->kernel.id = maps.facts.id;
    if (!error && maps.has_kernel)
        error = kernel_image_init(catalog, &maps.facts, &image);
    if (!error)
        error = lay_out(kernel, &maps, &image);

    kernel_image_deinit(&image);
    vec_deinit(&maps.facts.modules);
    vec_deinit(&maps.trampolines);
    return error;
}

void kernel_deinit(struct kernel *kernel)
{
    space_history_deinit(&kernel->history);
    map_deinit(&kernel->generated);
    arena_deinit(&kernel->arena);
}
