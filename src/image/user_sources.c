/* The dsos of user space that are ELF files: programs, libraries and the vdso. */
#include "image/dso_source.h"
#include "image/elf_symbols.h"
#include "image/kernel_image.h"

#define VDSO32_NAME "[vdso32]"

enum {
    MOST_NEIGHBOURS_TRIED = 16
};

static bool use_symbol_files(struct dso *dso)
{
    const struct symbol_files *files = &dso->symbol_files;
    return elf_load_program_symbols(files->full.elf ? &files->full : &files->dynamic,
                                    files->dynamic.elf ? &files->dynamic : &files->full,
                                    &dso->symbols);
}

static enum neighbours find_neighbours(const struct dso *dso)
{
    size_t tried = 0;
    vec_for_each (other, &dso->catalog->dsos) {
        const struct file_identity *identity = &(*other)->identity;
        if (!identity->inode || identity->device != dso->identity.device ||
            strcmp((*other)->path, dso->path) == 0)
            continue;
        if (file_has_identity((*other)->path, identity))
            return NEIGHBOURS_HERE;
        if (++tried == MOST_NEIGHBOURS_TRIED)
            break;
    }
    return tried ? NEIGHBOURS_GONE : NEIGHBOURS_NONE;
}

/* Under --symfs every file is a copy, and the user vouches for it. A bundle's were checked. */
static struct error *check_identity(struct dso *dso)
{
    const struct catalog *catalog = dso->catalog;
    if (dso_trusted_id(dso)->size || catalog->search.symfs[0] || dso->bundle ||
        !dso->identity.inode)
        return NULL;
    struct suspicion suspicion =
        identity_suspect(dso->path, &dso->identity, &catalog->provenance, find_neighbours(dso));
    if (!suspicion.evidence)
        return NULL;

    if (dso->was_replaced)
        return error_numbered(BINARY_CHANGED, "%s was replaced during the recording", dso->path);
    if (suspicion.is_certain) {
        return error_numbered(BINARY_CHANGED,
                              "%s has changed: %s, and no build id was recorded; --symfs / would "
                              "use it all the same",
                              dso->path, suspicion.evidence);
    }
    if (!dso->has_been_doubted) {
        notes_add(catalog->notes,
                  "%s may have changed: %s, and no build id was recorded; using it all the same",
                  dso->path, suspicion.evidence);
    }
    dso->has_been_doubted = true;
    return NULL;
}

/* Finds the file that ptscope's recorder saw, or else makes sure of the one at the path. */
static struct error *identify_file(struct dso *dso)
{
    if (dso->is_lost) {
        return error_numbered(BINARY_CHANGED,
                              "%s was overwritten before the recorder could read it", dso->path);
    }
    if (!dso->version)
        return check_identity(dso);
    if (dso->found || dso->bundle)
        return NULL;

    struct found_version found;
    TRY(search_version(&dso->catalog->search, dso->version, &found));
    dso->found = malloc(sizeof(found));
    TRY_ALLOC(dso->found);
    *dso->found = found;
    if (found.has_other_names) {
        notes_add(dso->catalog->notes,
                  "the symbols of %s have changed since it was recorded, so they are not used",
                  dso->path);
    }
    return NULL;
}

static struct error *open_file(struct dso *dso, struct binary *binary)
{
    TRY(identify_file(dso));
    return dso->found ? binary_open(dso->found->path.text, &dso->build_id, binary)
                      : dso_open_code(dso, binary);
}

static struct error *load_file_code(struct dso *dso)
{
    TRY(open_file(dso, &dso->code_file));
    return dso_use_code_file(dso);
}

/* Writes a note only for a file that the recording knew, since "[stack]" and the like have none. */
static void explain_lack_of_symbols(struct dso *dso)
{
    if (dso->missing_reported || dso->path[0] != '/' ||
        !(dso->build_id.size || dso->identity.inode))
        return;
    struct binary binary = {0};
    dso->missing_symbols = open_file(dso, &binary);
    binary_close(&binary);
    /* A file gets one note. While notes are held, that on its code wins, whichever is due first. */
    if (!dso->catalog->held.is_holding)
        dso_report_missing_symbols(dso);
}

static void find_symbol_files(struct dso *dso, const struct build_id *id)
{
    if (dso->bundle) {
        bundled_file(dso, BUNDLE_SYMBOLS, &dso->symbol_files.full);
        bundled_file(dso, BUNDLE_DYNAMIC_SYMBOLS, &dso->symbol_files.dynamic);
    } else {
        search_symbols(&dso->catalog->search, dso->path, id, dso->found, &dso->symbol_files);
    }
}

static void open_file_symbols(struct dso *dso)
{
    struct symbol_files *files = &dso->symbol_files;
    struct error *changed = identify_file(dso);
    /* Of a binary that is gone, and not changed, a debug file may still be found by its build id.
     */
    if (!changed || (dso->version && dso->build_id.size && error_errno(changed) != BINARY_CHANGED))
        find_symbol_files(dso, dso_trusted_id(dso));
    error_destroy(changed);
    if (!files->full.elf && !files->dynamic.elf)
        explain_lack_of_symbols(dso);
}

static const struct build_id *choose_id(const struct catalog *catalog, const char *path,
                                        const struct build_id *id)
{
    const struct perf_build_id *entry = catalog_recorded_id(catalog, path);
    return entry && !id->size ? &entry->id : id;
}

/* Only on the recorded file system can two files of one path be told apart. */
static bool can_tell_apart(const struct dso *first, const struct file_identity *identity)
{
    if (first->bundle)
        return bundled_has_namesake(first, identity->inode);
    return !first->catalog->search.symfs[0] &&
           file_identity_of(first->path).device == identity->device;
}

/* A generation is not always recorded, so it takes no part in the key. */
static struct dso *find_namesake(struct catalog *catalog, struct dso *first,
                                 const struct file_identity *identity)
{
    uint64_t key = hash_u64((uintptr_t)first) ^ identity->inode;
    struct dso *dso = map_get(&catalog->namesakes, key);
    if (dso && !file_identities_conflict(&dso->identity, identity))
        return dso;
    if (!can_tell_apart(first, identity))
        return first;

    dso = dso_create(catalog, first->source, first->path, NULL);
    if (!dso || !map_put(&catalog->namesakes, key, dso))
        return NULL;
    dso->identity = *identity;
    dso->is_namesake = true;
    first->was_replaced = dso->was_replaced = true;
    return dso;
}

/* Versions of one path that have the same contents share a dso, and so do those that are lost. */
static struct dso *intern_version(struct catalog *catalog, const struct dso_source *source,
                                  const char *path, const struct perf_file_version *version)
{
    const struct build_id *contents = version ? &version->contents : &(struct build_id){0};
    uint64_t key = ~hash_bytes(path, strlen(path)) ^ hash_bytes(contents->bytes, contents->size);
    struct dso *dso = map_get(&catalog->namesakes, key);
    if (dso)
        return dso;
    dso = dso_create(catalog, source, path, version ? &version->build_id : NULL);
    if (!dso || !map_put(&catalog->namesakes, key, dso))
        return NULL;
    dso->version = version;
    dso->is_lost = !version;
    return dso;
}

struct dso *catalog_file(struct catalog *catalog, const struct mapped_name *name)
{
    static const struct dso_source source = {.load_code = load_file_code,
                                             .open_symbol_files = open_file_symbols,
                                             .load_symbols = use_symbol_files,
                                             .home = HOME_MAPPED_FILE};
    const struct perf_file_version *version = catalog_version(catalog, name->path, name->version);
    struct dso *dso;
    if (version) {
        /* A mapping without a time was made before the recording began. */
        bool is_lost = !version->contents.size || (name->time && name->time < version->valid_from);
        dso = intern_version(catalog, &source, name->path, is_lost ? NULL : version);
    } else if (name->version && !name->id.size) {
        /* The table of build ids knows only the first file at the path. */
        dso = intern_version(catalog, &source, name->path, NULL);
    } else {
        dso = dso_intern(catalog, &source, name->path, choose_id(catalog, name->path, &name->id));
    }
    if (dso && !dso->identity.inode)
        dso->identity = name->identity;
    if (!dso || dso->version || dso->is_lost ||
        !file_identities_conflict(&dso->identity, &name->identity))
        return dso;
    return find_namesake(catalog, dso, &name->identity);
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
            catalog_is_of_host(catalog, &catalog->kernel.id))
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

static void open_vdso_symbols(struct dso *dso)
{
    struct binary vdso;
    error_destroy(open_vdso(dso, &vdso));
    struct build_id id = binary_build_id(&vdso);
    if (id.size)
        find_symbol_files(dso, &id);
    binary_close(&dso->symbol_files.dynamic);
    dso->symbol_files.dynamic = vdso;
}

struct dso *catalog_vdso(struct catalog *catalog, bool is_32_bit, const struct build_id *id)
{
    static const struct dso_source source = {.load_code = load_vdso_code,
                                             .open_symbol_files = open_vdso_symbols,
                                             .load_symbols = use_symbol_files,
                                             .home = HOME_MAPPED_FILE};
    const char *name = is_32_bit ? VDSO32_NAME : VDSO_NAME;
    return dso_intern(catalog, &source, name, choose_id(catalog, name, id));
}
