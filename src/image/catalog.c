#include "image/catalog.h"

#include "base/text.h"
#include "image/dso_source.h"
#include "image/kernel_image.h"

struct recorded_id {
    const char *name;
    const struct perf_build_id *entry;
};

const char *module_short_name(const char *path, struct path *name)
{
    const char *slash = strrchr(path, '/');
    const char *base = slash ? slash + 1 : path;
    if (base[0] == '[') {
        bool is_other = has_prefix(base, KERNEL_NAME) || has_prefix(base, "[guest.kernel") ||
                        has_prefix(base, "[vdso");
        return is_other ? NULL : path_format(name, "%s", base);
    }

    const char *extension = strstr(base, ".ko");
    if (!extension)
        return NULL;
    path_format(name, "[%.*s]", (int)(extension - base), base);
    for (char *dash = name->text; (dash = strchr(dash, '-'));)
        *dash = '_';
    return name->text;
}

/* Returns the name's key, or the free one that it would take. Collisions take the next key. */
static uint64_t recorded_id_key(const struct catalog *catalog, const char *name)
{
    uint64_t key = hash_bytes(name, strlen(name));
    for (const struct recorded_id *other;
         (other = map_get(&catalog->recorded_ids, key)) && strcmp(other->name, name) != 0;)
        key++;
    return key;
}

const struct perf_build_id *catalog_recorded_id(const struct catalog *catalog, const char *name)
{
    const struct recorded_id *id = map_get(&catalog->recorded_ids, recorded_id_key(catalog, name));
    return id ? id->entry : NULL;
}

bool catalog_is_of_host(const struct catalog *catalog, const struct build_id *kernel_id)
{
    return host_runs_kernel(catalog->features, kernel_id) ||
           (!kernel_id->size && catalog->provenance.is_this_boot);
}

static bool index_recorded_id(struct catalog *catalog, const struct perf_build_id *entry)
{
    struct path buffer;
    const char *module = entry->is_kernel ? module_short_name(entry->path, &buffer) : NULL;
    if (entry->is_kernel && !module && !catalog->kernel.is_kernel)
        catalog->kernel = *entry;

    struct recorded_id id = {
        .name = module ? arena_strndup(&catalog->arena, module, PATH_MAX) : entry->path,
        .entry = entry,
    };
    void *copy = arena_copy(&catalog->arena, &id, sizeof(id));
    return id.name && copy &&
           map_put(&catalog->recorded_ids, recorded_id_key(catalog, id.name), copy);
}

static uint64_t version_key(const char *path, uint16_t number)
{
    return hash_bytes(path, strlen(path)) + hash_u64(number);
}

const struct perf_file_version *catalog_version(const struct catalog *catalog, const char *path,
                                                uint16_t number)
{
    const struct perf_file_version *version =
        map_get(&catalog->versions, version_key(path, number));
    return version && version->number == number && strcmp(version->path, path) == 0 ? version
                                                                                    : NULL;
}

static uint64_t build_key(const struct perf_file_version *version)
{
    const struct build_id *id = &version->build_id;
    return id->size ? hash_bytes(id->bytes, id->size) : version_key(version->path, 0);
}

bool catalog_has_other_build(const struct catalog *catalog, const struct perf_file_version *version)
{
    const struct perf_file_version *first = map_get(&catalog->first_builds, build_key(version));
    return first && fingerprints_conflict(first->fingerprint, version->fingerprint);
}

static bool index_version(struct catalog *catalog, const struct perf_file_version *version)
{
    uint64_t build = build_key(version);
    bool is_first = version->contents.size && !map_get(&catalog->first_builds, build);
    return map_put(&catalog->versions, version_key(version->path, version->number),
                   (void *)version) &&
           (!is_first || map_put(&catalog->first_builds, build, (void *)version));
}

static const char *choose_cache(struct search search, struct path *path)
{
    if (search.symfs && search.symfs[0])
        return path_format(path, "%s/.debug", search.symfs);
    return search.cache ? search.cache : search_default_cache(path);
}

struct error *catalog_init(const struct perf_features *features, struct search search,
                           bool demangle, const struct notes *notes, struct catalog *catalog)
{
    *catalog = (struct catalog){
        .demangle = demangle,
        .notes = &catalog->held.notes,
        .features = features,
        .kernel.path = KERNEL_NAME,
    };
    held_notes_init(notes, &catalog->held);

    struct path path;
    catalog->search = (struct search){
        .symfs = arena_strndup(&catalog->arena, search.symfs ? search.symfs : "", PATH_MAX),
        .cache = arena_strndup(&catalog->arena, choose_cache(search, &path), PATH_MAX),
    };
    bool ok = catalog->search.symfs && catalog->search.cache;
    for (size_t i = 0; ok && i < features->build_id_count; i++)
        ok = index_recorded_id(catalog, &features->build_ids[i]);
    for (size_t i = 0; ok && i < features->version_count; i++)
        ok = index_version(catalog, &features->versions[i]);
    return ok ? NULL : error_no_memory();
}

void catalog_hold_notes(struct catalog *catalog)
{
    catalog->held.is_holding = true;
}

void catalog_release_notes(struct catalog *catalog)
{
    vec_for_each (dso, &catalog->dsos)
        dso_report_missing_symbols(*dso);
    held_notes_release(&catalog->held);
}

void catalog_deinit(struct catalog *catalog)
{
    catalog_release_notes(catalog);
    vec_for_each (dso, &catalog->dsos)
        dso_clear(*dso);
    vec_deinit(&catalog->dsos);
    map_deinit(&catalog->versions);
    map_deinit(&catalog->first_builds);
    map_deinit(&catalog->interned);
    map_deinit(&catalog->namesakes);
    map_deinit(&catalog->recorded_ids);
    arena_deinit(&catalog->arena);
}

struct error *catalog_check_files(const struct catalog *catalog)
{
    vec_for_each (dso, &catalog->dsos)
        TRY(dso_check_files(*dso));
    return NULL;
}

const char *catalog_escape(struct catalog *catalog, const char *string)
{
    struct text escaped = {0};
    text_add_escaped(&escaped, string);
    const char *copy = arena_strndup(&catalog->arena, text_string(&escaped), escaped.size);
    if (escaped.failed)
        copy = NULL;
    text_deinit(&escaped);
    return copy;
}

struct dso *dso_create(struct catalog *catalog, const struct dso_source *source, const char *path,
                       const struct build_id *id)
{
    const char *name = catalog_escape(catalog, path);
    if (!name)
        return NULL;
    path = strcmp(name, path) == 0 ? name : arena_strndup(&catalog->arena, path, SIZE_MAX);
    struct dso *dso = arena_alloc(&catalog->arena, sizeof(*dso));
    if (!path || !dso || !vec_push(&catalog->dsos, dso))
        return NULL;

    *dso = (struct dso){
        .catalog = catalog,
        .bundle = catalog->bundle,
        .source = source,
        .name = name,
        .path = path,
        .long_name = name,
        .build_id = id ? *id : (struct build_id){0},
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    symbol_table_init(&dso->symbols, catalog->demangle && !source->is_kernel);
    return dso;
}

struct dso *dso_intern(struct catalog *catalog, const struct dso_source *source, const char *path,
                       const struct build_id *id)
{
    uint8_t id_size = id ? id->size : 0;
    uint64_t key = hash_bytes(path, strlen(path)) ^ (id_size ? hash_bytes(id->bytes, id_size) : 0);
    struct dso *dso;
    for (; (dso = map_get(&catalog->interned, key)); key++) {
        bool same_id = id_size ? build_id_matches(id, &dso->build_id) : !dso->build_id.size;
        if (dso->source == source && same_id && strcmp(dso->path, path) == 0)
            return dso;
    }
    dso = dso_create(catalog, source, path, id);
    return dso && map_put(&catalog->interned, key, dso) ? dso : NULL;
}
