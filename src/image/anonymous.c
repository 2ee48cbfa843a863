/* The dso of a process's anonymous memory: no code, and the names in its perf map. */
#include "base/file.h"
#include "image/dso_source.h"

enum {
    PERF_MAP_SHORTEST_NAME = 3 /* perf takes a line with a shorter one for a broken line */
};

static struct error *load_anonymous_code(struct dso *dso)
{
    (void)dso;
    return error_create("it stands for anonymous memory, whose code only a jitdump file can hold");
}

/* A map that was last written before the process started is of an earlier one with its number. */
static struct error *read_perf_map(struct dso *dso, const char *path)
{
    const struct perf_embedded_file *copy =
        perf_features_find_file(dso->catalog->features, dso->path);
    if (copy) {
        dso->symbol_text.size = 0;
        text_add(&dso->symbol_text, copy->data, copy->size);
        text_string(&dso->symbol_text);
        return dso->symbol_text.failed ? error_no_memory() : NULL;
    }
    /* Files are dated by a coarse clock, and on some file systems only to two seconds. */
    const int64_t second = 1000000000;
    int64_t written = dso->bundle ? 0 : file_modified_ns(path);
    int64_t slack = written % second ? second / 50 : 2 * second;
    const struct perf_file_version *process = catalog_version(dso->catalog, dso->path, 0);
    if (!process || !written || written >= MAX(process->time_ns, 0) - slack)
        return dso_read_symbol_text(dso, BUNDLE_PERF_MAP, path);
    notes_add(dso->catalog->notes, "%s is older than its process, so its names are not used", path);
    return NULL;
}

/* Each line is "START SIZE NAME", in hexadecimal, and ends with LF, CR or both. */
static bool load_perf_map(struct dso *dso)
{
    struct path path;
    struct error *error =
        read_perf_map(dso, search_path(&dso->catalog->search, &path, "%s", dso->path));
    if (error && dso->catalog->search.symfs[0])
        error_destroy(read_perf_map(dso, dso->path));
    error_destroy(error);

    dso->symbols.demangle = false;
    for (size_t i = 0; i < dso->symbol_text.size; i++) {
        if (dso->symbol_text.data[i] == '\r')
            dso->symbol_text.data[i] = '\n';
    }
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

bool dso_is_anonymous(const struct dso *dso)
{
    return dso->source->load_code == load_anonymous_code;
}

struct dso *catalog_anonymous(struct catalog *catalog, int32_t pid)
{
    static const struct dso_source source = {
        .load_code = load_anonymous_code, .load_symbols = load_perf_map, .home = HOME_PERF_MAP};
    struct path path;
    return dso_intern(catalog, &source, path_format(&path, PERF_MAP_PATH, pid), NULL);
}
