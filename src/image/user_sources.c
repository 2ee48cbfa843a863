/* The dsos of user space: files, the vdso and anonymous memory. */
#include <inttypes.h>

#include "image/dso_source.h"
#include "image/elf_symbols.h"
#include "image/host.h"
#include "image/lines.h"

#define VDSO32_NAME "[vdso32]"

enum {
    PERF_MAP_SHORTEST_NAME = 3 /* perf takes a line with a shorter one for a broken line */
};

static bool use_symbol_files(struct dso *dso)
{
    const struct symbol_files *files = &dso->symbol_files;
    return elf_load_program_symbols(files->full.elf ? &files->full : &files->dynamic,
                                    files->dynamic.elf ? &files->dynamic : &files->full,
                                    &dso->symbols);
}

static struct error *load_file_code(struct dso *dso)
{
    TRY(dso_open_code(dso, &dso->code_file));
    return dso_use_code_file(dso);
}

static void find_symbol_files(struct dso *dso, const struct build_id *id)
{
    if (dso->bundle) {
        bundled_file(dso, BUNDLE_SYMBOLS, &dso->symbol_files.full);
        bundled_file(dso, BUNDLE_DYNAMIC_SYMBOLS, &dso->symbol_files.dynamic);
    } else {
        search_symbols(&dso->catalog->search, dso->path, id, &dso->symbol_files);
    }
}

static bool load_file_symbols(struct dso *dso)
{
    find_symbol_files(dso, &dso->build_id);
    return use_symbol_files(dso);
}

static const struct build_id *choose_id(const struct catalog *catalog, const char *path,
                                        const struct build_id *id)
{
    const struct perf_build_id *entry = catalog_recorded_id(catalog, path);
    return entry && !id->size ? &entry->id : id;
}

struct dso *catalog_file(struct catalog *catalog, const char *path, const struct build_id *id)
{
    static const struct dso_source source = {load_file_code, load_file_symbols, false,
                                             HOME_MAPPED_FILE};
    return dso_intern(catalog, &source, path, choose_id(catalog, path, id));
}

static struct error *open_vdso(const struct dso *dso, struct binary *binary)
{
    if (dso->bundle)
        return bundled_code(dso, binary);

    const struct catalog *catalog = dso->catalog;
    binary_init(host_vdso(), binary);
    struct build_id host_id = binary_build_id(binary);
    if (!dso->build_id.size) {
        if (binary->elf && strcmp(dso->path, VDSO_NAME) == 0 &&
            host_runs_kernel(catalog->features, &catalog->kernel.id))
            return NULL;
        binary_close(binary);
        return error_create("it has no recorded build id, and nothing shows that it is this "
                            "machine's");
    }

    /* The cached copy comes first: the kernel patches its vdso to suit the CPU. */
    struct binary cached;
    struct path path;
    search_cache_path(&catalog->search, &dso->build_id, "vdso", &path);
    struct error *error = binary_open(path.text, &dso->build_id, &cached);
    if (error && build_id_matches(&host_id, &dso->build_id)) {
        error_destroy(error);
        return NULL;
    }
    binary_close(binary);
    *binary = cached;
    return error ? error_wrap(error, "this machine's is another") : NULL;
}

static struct error *load_vdso_code(struct dso *dso)
{
    TRY(open_vdso(dso, &dso->code_file));
    return dso_use_code_file(dso);
}

static bool load_vdso_symbols(struct dso *dso)
{
    struct binary vdso;
    error_destroy(open_vdso(dso, &vdso));
    struct build_id id = binary_build_id(&vdso);
    if (id.size)
        find_symbol_files(dso, &id);
    binary_close(&dso->symbol_files.dynamic);
    dso->symbol_files.dynamic = vdso;
    return use_symbol_files(dso);
}

struct dso *catalog_vdso(struct catalog *catalog, bool is_32_bit, const struct build_id *id)
{
    static const struct dso_source source = {load_vdso_code, load_vdso_symbols, false,
                                             HOME_MAPPED_FILE};
    const char *name = is_32_bit ? VDSO32_NAME : VDSO_NAME;
    return dso_intern(catalog, &source, name, choose_id(catalog, name, id));
}

static struct error *load_anonymous_code(struct dso *dso)
{
    (void)dso;
    return error_create("it stands for anonymous memory, whose code only a jitdump file can hold");
}

/* Each line is "START SIZE NAME", in hexadecimal. */
static bool load_perf_map(struct dso *dso)
{
    struct path path;
    struct error *error = dso_read_symbol_text(
        dso, BUNDLE_PERF_MAP, search_path(&dso->catalog->search, &path, "%s", dso->path));
    if (error && dso->catalog->search.symfs[0])
        error_destroy(dso_read_symbol_text(dso, BUNDLE_PERF_MAP, dso->path));
    error_destroy(error);

    dso->symbols.demangle = false;
    size_t position = 0;
    for (char *next; (next = lines_next(&dso->symbol_text, &position));) {
        uint64_t start = strtoull(next, &next, 16);
        if (!*next)
            continue;
        uint64_t size = strtoull(next + 1, &next, 16);
        if (*next && strlen(next + 1) >= PERF_MAP_SHORTEST_NAME &&
            !symbol_table_add(&dso->symbols, (struct symbol){start, start + size, next + 1},
                              BINDING_GLOBAL))
            return false;
    }
    return true;
}

struct dso *catalog_anonymous(struct catalog *catalog, int32_t pid)
{
    static const struct dso_source source = {load_anonymous_code, load_perf_map, false,
                                             HOME_PERF_MAP};
    struct path path;
    return dso_intern(catalog, &source, path_format(&path, "/tmp/perf-%" PRId32 ".map", pid), NULL);
}
