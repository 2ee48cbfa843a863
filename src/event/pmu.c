#include "event/pmu.h"

#include <limits.h>
#include <stdio.h>

#include "base/order.h"

typedef VEC(struct pmu_file) file_list;

static const char *const folder_names[] = {
    [PMU_TOP] = ".", [PMU_FORMAT] = "format", [PMU_EVENTS] = "events", [PMU_CAPS] = "caps"};

static const char *const top_files[] = {"type", "cpus", "cpumask", "tsc_art_ratio",
                                        "max_nonturbo_ratio"};

/* Beside an alias NAME may lie NAME.unit and the like, which only matter for counting. */
static bool describes_alias(const char *name)
{
    static const char *const endings[] = {".unit", ".scale", ".per-pkg", ".snapshot"};
    const char *dot = strrchr(name, '.');
    for (size_t i = 0; dot && i < ARRAY_SIZE(endings); i++) {
        if (strcmp(dot, endings[i]) == 0)
            return true;
    }
    return false;
}

/* A file that cannot be read is left out. Returns false if memory ran out. */
static bool add_file(struct arena *arena, const char *path, enum pmu_folder folder,
                     const char *name, file_list *files)
{
    const char *value = sysfs_string(arena, "%s/%s/%s", path, folder_names[folder], name);
    return !value || describes_alias(name) ||
           vec_push(files, (struct pmu_file){folder, name, value});
}

static struct error *read_files(struct arena *arena, const char *path, struct pmu *pmu)
{
    file_list files = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < ARRAY_SIZE(top_files); i++)
        ok = add_file(arena, path, PMU_TOP, top_files[i], &files);

    for (enum pmu_folder folder = PMU_FORMAT; folder <= PMU_CAPS; folder++) {
        name_list names = {0};
        sysfs_list(arena, &names, "%s/%s", path, folder_names[folder]);
        vec_for_each (name, &names)
            ok = ok && add_file(arena, path, folder, *name, &files);
        vec_deinit(&names);
    }

    pmu->files = arena_copy(arena, files.items, files.count * sizeof(*files.items));
    pmu->file_count = files.count;
    vec_deinit(&files);
    return ok && pmu->files ? NULL : error_no_memory();
}

static struct error *load_pmu(struct pmu_catalog *catalog, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/bus/event_source/devices/%s", sysfs_root(), name);
    struct pmu pmu = {.name = name};
    TRY(read_files(&catalog->arena, path, &pmu));

    uint64_t type;
    const char *type_text = pmu_value(&pmu, PMU_TOP, "type");
    if (!type_text || !parse_u64(type_text, &type) || type > UINT32_MAX)
        return NULL;
    pmu.type = (uint32_t)type;

    const char *cpus = pmu_value(&pmu, PMU_TOP, "cpus");
    if (cpus && !*cpus)
        return NULL; /* all the cores of this kind are offline */
    pmu.is_hybrid = cpus && strncmp(name, "cpu_", 4) == 0;
    pmu.is_core = pmu.is_hybrid || strcmp(name, "cpu") == 0;
    TRY_ALLOC(vec_push(&catalog->pmus, pmu));

    if (!cpus)
        cpus = pmu_value(&pmu, PMU_TOP, "cpumask");
    if (!cpus || !*cpus)
        return NULL;
    struct error *error = int_list_parse(cpus, HIGHEST_CPU, &vec_last(&catalog->pmus)->cpus);
    return error ? error_wrap(error, "%s", path) : NULL;
}

/* The kernel's first core PMU, which has the big cores, has the type of raw events. */
static int compare_pmus(const void *a, const void *b)
{
    const struct pmu *left = a;
    const struct pmu *right = b;
    if (left->is_core != right->is_core)
        return left->is_core ? -1 : 1;
    if (left->is_core)
        return COMPARE(left->type, right->type);
    return strverscmp(left->name, right->name);
}

struct error *pmu_catalog_load(struct pmu_catalog *catalog)
{
    name_list names = {0};
    struct error *error = NULL;
    sysfs_list(&catalog->arena, &names, "%s/bus/event_source/devices", sysfs_root());
    for (size_t i = 0; !error && i < names.count; i++)
        error = load_pmu(catalog, names.items[i]);
    vec_deinit(&names);
    vec_sort(&catalog->pmus, compare_pmus);
    return error;
}

void pmu_catalog_deinit(struct pmu_catalog *catalog)
{
    vec_for_each (pmu, &catalog->pmus)
        vec_deinit(&pmu->cpus);
    vec_deinit(&catalog->pmus);
    arena_deinit(&catalog->arena);
}

const struct pmu *pmu_catalog_find(const struct pmu_catalog *catalog, const char *name)
{
    vec_for_each (pmu, &catalog->pmus) {
        if (strcmp(pmu->name, name) == 0)
            return pmu;
    }
    return NULL;
}

const char *pmu_value(const struct pmu *pmu, enum pmu_folder folder, const char *name)
{
    int (*compare)(const char *, const char *) = folder == PMU_EVENTS ? strcasecmp : strcmp;
    for (size_t i = 0; i < pmu->file_count; i++) {
        if (pmu->files[i].folder == folder && compare(pmu->files[i].name, name) == 0)
            return pmu->files[i].value;
    }
    return NULL;
}

uint64_t pmu_capability(const struct pmu *pmu, const char *name)
{
    const char *value = pmu_value(pmu, PMU_CAPS, name);
    return value ? strtoull(value, NULL, 16) : 0;
}

bool pmu_find_field(const struct pmu *pmu, const char *term, struct pmu_field *field)
{
    static const char *const words[] = {"config:", "config1:", "config2:"};
    const char *format = pmu_value(pmu, PMU_FORMAT, term);
    for (unsigned word = 0; format && word < ARRAY_SIZE(words); word++) {
        size_t length = strlen(words[word]);
        if (strncmp(format, words[word], length) != 0)
            continue;

        int_list bits = {0};
        struct error *error = int_list_parse(format + length, 63, &bits);
        *field = (struct pmu_field){.word = word};
        vec_for_each (bit, &bits)
            field->mask |= 1ULL << *bit;
        vec_deinit(&bits);
        bool understood = !error;
        error_destroy(error);
        return understood;
    }
    return false;
}
