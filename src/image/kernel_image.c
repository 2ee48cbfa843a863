#include "image/kernel_image.h"

#include <dirent.h>
#include <unistd.h>

#include "image/kernel_sources.h"

#define HOST_KALLSYMS "/proc/kallsyms"

struct dso *kernel_dso_create(struct catalog *catalog, const char *name)
{
    static const struct dso_source filled_in = {.is_kernel = true, .home = HOME_KERNEL_IMAGE};
    return dso_create(catalog, &filled_in, name, NULL);
}

struct error *kernel_image_add(struct kernel_image *image, struct kernel_region region)
{
    return vec_push(&image->regions, region) ? NULL : error_no_memory();
}

/* Drops what a source has left in the image after it failed. */
static void reset(const struct kernel_load *load)
{
    struct kernel_image *image = load->image;
    dso_clear(image->dso);
    image->regions.count = 0;
    image->is_kcore = false;
}

static bool succeeded(const struct kernel_load *load, struct error *error)
{
    if (!error)
        return true;
    error_destroy(error);
    reset(load);
    return false;
}

static bool find_vmlinux(const struct kernel_load *load, bool is_host)
{
    /* The recorded release goes between the two parts. */
    static const char *const places[][2] = {
        {"/boot/vmlinux-", ""},
        {"/usr/lib/debug/boot/vmlinux-", ""},
        {"/lib/modules/", "/build/vmlinux"},
        {"/usr/lib/debug/lib/modules/", "/vmlinux"},
        {"/usr/lib/debug/boot/vmlinux-", ".debug"},
    };
    const struct search *search = &load->catalog->search;
    const struct build_id *id = &load->facts->id;
    struct path path;
    if (id->size &&
        succeeded(load, vmlinux_load(load, search_cache_path(search, id, "elf", &path))))
        return true;
    if (succeeded(load, vmlinux_load(load, search_path(search, &path, "vmlinux"))))
        return true;
    if ((id->size || is_host) && succeeded(load, vmlinux_load(load, "/boot/vmlinux")))
        return true;

    const char *release = load->catalog->features->os_release;
    for (size_t i = 0; release && i < ARRAY_SIZE(places); i++) {
        search_path(search, &path, "%s%s%s", places[i][0], release, places[i][1]);
        if (succeeded(load, vmlinux_load(load, path.text)))
            return true;
    }
    return false;
}

/* `perf buildid-cache --kcore` makes a dated folder for each boot. */
static bool find_cached_kcore(const struct kernel_load *load)
{
    struct path folder, path;
    path_format(&folder, "%s/[kernel.kcore]/%s", load->catalog->search.cache,
                build_id_to_text(&load->facts->id).hex);
    struct dirent **entries;
    int count = scandir(folder.text, &entries, NULL, alphasort);
    if (count < 0)
        return false;

    bool found = false;
    for (int i = 0; i < count; i++) {
        path_format(&path, "%s/%s/kallsyms", folder.text, entries[i]->d_name);
        if (!found && entries[i]->d_name[0] != '.')
            found = succeeded(load, kallsyms_load(load, path.text, true));
        free(entries[i]);
    }
    free(entries);
    return found;
}

static bool find_kallsyms(const struct kernel_load *load, bool is_host)
{
    const struct build_id *id = &load->facts->id;
    if (is_host && access("/proc/kcore", R_OK) == 0 &&
        succeeded(load, kallsyms_load(load, HOST_KALLSYMS, true)))
        return true;
    if (id->size && find_cached_kcore(load))
        return true;
    if (is_host && succeeded(load, kallsyms_load(load, HOST_KALLSYMS, false)))
        return true;
    if (!id->size)
        return false;

    /* Before perf 4.8 the entry was the file itself. */
    struct path entry, path;
    path_format(&entry, "%s/" KERNEL_NAME "/%s", load->catalog->search.cache,
                build_id_to_text(id).hex);
    path_format(&path, "%s/kallsyms", entry.text);
    return succeeded(load, kallsyms_load(load, path.text, false)) ||
           succeeded(load, kallsyms_load(load, entry.text, false));
}

static struct error *search_kernel(const struct kernel_load *load)
{
    const struct catalog *catalog = load->catalog;
    if (!load->facts->worth_searching)
        return error_create("the recording's events exclude the kernel");

    bool is_host = !catalog->search.symfs[0] && catalog_is_of_host(catalog, &load->facts->id);
    if (find_vmlinux(load, is_host) || (find_kallsyms(load, is_host) && load->image->is_kcore))
        return NULL;
    return error_create("no kcore or vmlinux of the recorded kernel is in %s or the usual places; "
                        "record with --kcore, or give --vmlinux",
                        catalog->search.cache);
}

/* A file that the user named, or that came with the recording, is the only one tried. */
static struct error *load_named(const struct kernel_load *load)
{
    const struct kernel_facts *facts = load->facts;
    struct path path;
    struct error *error;
    if (facts->kallsyms)
        error = kallsyms_load(load, facts->kallsyms, false);
    else if (facts->vmlinux[0] == '/')
        error = vmlinux_load(load, facts->vmlinux);
    else
        error =
            vmlinux_load(load, search_path(&load->catalog->search, &path, "%s", facts->vmlinux));
    if (error)
        reset(load);
    return error;
}

static const char *bundled_name(const struct bundle *bundle, enum bundle_kind kind)
{
    const struct manifest_entry *entry = bundle_find(bundle, (struct bundle_key){.kind = kind});
    return entry ? entry->key.name : NULL;
}

static struct error *load_bundled(const struct kernel_load *load)
{
    const struct dso *dso = load->image->dso;
    const char *kallsyms = bundled_name(dso->bundle, BUNDLE_KALLSYMS);
    const char *vmlinux = bundled_name(dso->bundle, BUNDLE_VMLINUX);
    struct error *error = kallsyms  ? kallsyms_load(load, kallsyms, false)
                          : vmlinux ? vmlinux_load(load, vmlinux)
                                    : NULL;
    if (error)
        reset(load);
    return error || (dso->code_file.elf && !dso->missing) ? error : bundled_missing(dso);
}

/* A file that the user names wins over a bundle, unless it is the one that was packed. */
static bool prefers_bundle(const struct bundle *bundle, const struct kernel_facts *facts)
{
    const char *named = facts->kallsyms ?: facts->vmlinux;
    const char *packed = bundled_name(bundle, facts->kallsyms ? BUNDLE_KALLSYMS : BUNDLE_VMLINUX);
    return !named || (packed && strcmp(named, packed) == 0);
}

struct error *kernel_image_init(struct catalog *catalog, const struct kernel_facts *facts,
                                struct kernel_image *image)
{
    struct dso *dso = kernel_dso_create(catalog, catalog->kernel.path);
    *image = (struct kernel_image){.dso = dso};
    TRY_ALLOC(dso);

    const struct kernel_load load = {catalog, facts, image};
    bool is_named = facts->kallsyms || facts->vmlinux;
    if (dso->bundle && !prefers_bundle(dso->bundle, facts))
        dso->bundle = NULL;
    struct error *error = dso->bundle ? load_bundled(&load)
                          : is_named  ? load_named(&load)
                                      : search_kernel(&load);
    if (error) {
        error_destroy(dso->missing);
        dso->missing = error;
        if (is_named)
            dso_report_missing(dso);
    }
    dso->may_run = facts->worth_searching;
    vec_for_each (module, &facts->modules)
        module->dso->may_run = facts->worth_searching && !image->is_kcore;
    if (image->regions.count)
        return NULL;
    return kernel_image_add(image, (struct kernel_region){facts->start, facts->end, dso});
}

void kernel_image_deinit(struct kernel_image *image)
{
    vec_deinit(&image->regions);
}
