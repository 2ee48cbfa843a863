#include "image/dso.h"

#include "base/mapping_guard.h"
#include "base/order.h"
#include "image/dso_source.h"
#include "image/elf_symbols.h"
#include "image/routine_table.h"

const char *dso_name(const struct dso *dso)
{
    return dso->name;
}

const char *dso_path(const struct dso *dso)
{
    return dso->path;
}

const char *dso_short_name(const struct dso *dso)
{
    const char *slash = strrchr(dso->name, '/');
    return slash ? slash + 1 : dso->name;
}

const char *dso_long_name(const struct dso *dso)
{
    return dso->long_name;
}

void dso_allow_running(struct dso *dso)
{
    dso->may_run = true;
}

bool dso_is_kernel(const struct dso *dso)
{
    return dso->source->is_kernel;
}

void dso_clear(struct dso *dso)
{
    routine_table_destroy(dso->routines);
    dso->routines = NULL;
    source_table_destroy(dso->lines);
    dso->lines = NULL;
    free(dso->loaded);
    dso->loaded = NULL;
    binary_close(&dso->dwarf_files.main);
    binary_close(&dso->dwarf_files.supplement);
    binary_close(&dso->dwarf_files.package);
    error_destroy(dso->missing);
    dso->missing = NULL;
    vec_deinit(&dso->segments);
    binary_close(&dso->code_file);
    symbol_table_clear(&dso->symbols);
    binary_close(&dso->symbol_files.full);
    binary_close(&dso->symbol_files.dynamic);
    text_deinit(&dso->symbol_text);
    free(dso->symbol_text_path);
    dso->symbol_text_path = NULL;
    free(dso->found);
    dso->found = NULL;
    map_deinit(&dso->stale_sources);
}

struct error *dso_check_files(struct dso *dso)
{
    const struct binary *files[] = {
        &dso->code_file,        &dso->symbol_files.full,      &dso->symbol_files.dynamic,
        &dso->dwarf_files.main, &dso->dwarf_files.supplement, &dso->dwarf_files.package};
    struct error *error = NULL;
    pthread_mutex_lock(&dso->lock);
    for (size_t i = 0; !error && i < ARRAY_SIZE(files); i++)
        error = mapping_guard_check(files[i]->mapping.data);
    pthread_mutex_unlock(&dso->lock);
    return error;
}

struct error *dso_set_long_name(struct catalog *catalog, struct dso *dso, const char *path)
{
    const char *name = catalog_escape(catalog, path);
    TRY_ALLOC(name);
    dso->long_name = name;
    return NULL;
}

struct error *dso_add_code(struct dso *dso, uint64_t offset, struct code_bytes bytes)
{
    if (bytes.size && !vec_push(&dso->segments, (struct code_segment){offset, bytes}))
        return error_no_memory();
    return NULL;
}

struct error *dso_use_code_file(struct dso *dso)
{
    dso->is_32_bit = gelf_getclass(dso->code_file.elf) == ELFCLASS32;
    return dso_add_code(dso, 0, dso->code_file.bytes);
}

struct error *dso_open_code(const struct dso *dso, struct binary *binary)
{
    return dso->bundle ? bundled_code(dso, binary)
                       : search_code(&dso->catalog->search, dso->path, dso_trusted_id(dso), binary);
}

struct error *dso_read_symbol_text(struct dso *dso, enum bundle_kind kind, const char *path)
{
    TRY(bundled_read(dso->bundle, kind, path, &dso->symbol_text));
    dso->symbol_text_path = strdup(path);
    return dso->symbol_text_path ? NULL : error_no_memory();
}

static void run_once(struct dso *dso, atomic_bool *done, void (*load)(struct dso *))
{
    if (likely(atomic_load_explicit(done, memory_order_acquire)))
        return;
    pthread_mutex_lock(&dso->lock);
    if (!*done)
        load(dso);
    *done = true;
    pthread_mutex_unlock(&dso->lock);
}

static void load_code(struct dso *dso)
{
    if (dso->source->load_code)
        dso->missing = dso->source->load_code(dso);
}

static void load_symbols(struct dso *dso)
{
    if (dso->source->load_symbols && !dso->source->load_symbols(dso))
        notes_add(dso->catalog->notes, "out of memory for the symbols of %s", dso->name);
}

static void note_missing(struct dso *dso)
{
    struct text cause = {0};
    text_add_escaped(&cause, error_message(dso->missing));
    notes_add(dso->catalog->notes, "no code for %s: %s", dso->name, text_string(&cause));
    text_deinit(&cause);
}

void dso_report_missing(struct dso *dso)
{
    run_once(dso, &dso->missing_reported, note_missing);
}

void dso_report_missing_symbols(struct dso *dso)
{
    if (!dso->missing_symbols)
        return;
    if (!dso->missing_reported) {
        notes_add(dso->catalog->notes, "no symbols for %s: %s", dso->path,
                  error_message(dso->missing_symbols));
    }
    dso->missing_reported = true;
    error_destroy(dso->missing_symbols);
    dso->missing_symbols = NULL;
}

bool dso_holds_code(struct dso *dso)
{
    run_once(dso, &dso->code_loaded, load_code);
    return !dso->missing;
}

bool dso_has_code(struct dso *dso)
{
    if (likely(dso_holds_code(dso)))
        return true;
    dso_report_missing(dso);
    return false;
}

struct dso_absence dso_absence(struct dso *dso)
{
    if (dso_holds_code(dso))
        return (struct dso_absence){DSO_PRESENT, ""};
    return (struct dso_absence){error_errno(dso->missing) == BINARY_CHANGED ? DSO_CHANGED
                                                                            : DSO_MISSING,
                                error_message(dso->missing)};
}

struct code_bytes dso_code(struct dso *dso, uint64_t offset)
{
    if (!dso_has_code(dso))
        return (struct code_bytes){0};

    size_t after = PARTITION_POINT(i, dso->segments.count, dso->segments.items[i].offset <= offset);
    if (!after)
        return (struct code_bytes){0};
    const struct code_segment *segment = &dso->segments.items[after - 1];
    return code_bytes_skip(segment->bytes, offset - segment->offset);
}

bool dso_is_32_bit(struct dso *dso)
{
    return dso_holds_code(dso) && dso->is_32_bit;
}

/* Gets what routines and lines are made from: the symbol files, or else perf's table. */
static void open_symbols(struct dso *dso)
{
    if (dso->source->open_symbol_files)
        run_once(dso, &dso->symbol_files_opened, dso->source->open_symbol_files);
    else
        run_once(dso, &dso->symbols_loaded, load_symbols);
}

static struct symbol_table *table_of(struct dso *dso)
{
    open_symbols(dso);
    run_once(dso, &dso->symbols_loaded, load_symbols);
    return &dso->symbols;
}

const struct symbol *dso_find_symbol(struct dso *dso, uint64_t offset)
{
    return symbol_table_find(table_of(dso), offset);
}

const struct symbol *dso_find_symbol_named(struct dso *dso, const char *name)
{
    return symbol_table_find_name(table_of(dso), name);
}

static void load_routines(struct dso *dso)
{
    dso->routines = routine_table_create(dso);
    if (!dso->routines)
        notes_add(dso->catalog->notes, "out of memory for the functions of %s", dso->name);
}

struct routine_table *dso_routines(struct dso *dso)
{
    run_once(dso, &dso->code_loaded, load_code);
    open_symbols(dso);
    run_once(dso, &dso->routines_loaded, load_routines);
    return dso->routines;
}

struct fingerprint dso_fingerprint(const struct dso *dso)
{
    return dso->version ? dso->version->fingerprint : (struct fingerprint){0};
}

struct build_id dso_build_id(struct dso *dso)
{
    if (dso->version && catalog_has_other_build(dso->catalog, dso->version))
        return dso->version->contents;
    if (dso_trusted_id(dso)->size || !dso_holds_code(dso))
        return dso->build_id;
    pthread_mutex_lock(&dso->lock);
    struct build_id id = binary_build_id(&dso->code_file);
    pthread_mutex_unlock(&dso->lock);
    return id;
}

bool dso_has_linked_symbols(struct dso *dso)
{
    open_symbols(dso);
    if (dso_is_kernel(dso))
        return dso->symbols.entries.count > 0;
    return dso->symbol_files.full.elf || dso->symbol_files.dynamic.elf;
}

static uint64_t first_segment_address(const struct binary *binary)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(binary->elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD)
            return segment.p_vaddr;
    }
    return 0;
}

/* Returns the file that the symbols came from, or NULL if it is not linked, as a module is not. */
static const struct binary *linked_file(struct dso *dso)
{
    const struct symbol_files *files = &dso->symbol_files;
    GElf_Ehdr header;
    if (dso_is_kernel(dso)) {
        bool is_vmlinux = gelf_getehdr(dso->code_file.elf, &header) && header.e_type == ET_EXEC;
        return is_vmlinux ? &dso->code_file : NULL;
    }
    const struct binary *runtime = files->dynamic.elf ? &files->dynamic : &files->full;
    /* A debug file keeps the addresses of the segments, but not their offsets. */
    dso->loaded = runtime->elf ? malloc(sizeof(*dso->loaded)) : NULL;
    if (dso->loaded)
        load_segments_read(dso->code_file.elf ? &dso->code_file : runtime, dso->loaded);
    return files->full.elf ? &files->full : runtime->elf ? runtime : NULL;
}

static void load_lines(struct dso *dso)
{
    const struct binary *symbols = linked_file(dso);
    if (!symbols)
        return;
    dso->load_base = first_segment_address(symbols);
    struct dwarf_files *files = &dso->dwarf_files;
    if (dso->bundle) {
        bundled_file(dso, BUNDLE_DWARF, &files->main);
        bundled_file(dso, BUNDLE_DWARF_SUPPLEMENT, &files->supplement);
    } else {
        search_dwarf(&dso->catalog->search, dso->path, symbols, files);
    }
    dso->lines = source_table_create(symbols, files, dso->name, dso->catalog->notes);
    if (!dso->lines)
        notes_add(dso->catalog->notes, "out of memory for the source lines of %s", dso->name);
}

void dso_load_lines(struct dso *dso)
{
    open_symbols(dso);
    if (dso->symbol_files.full.elf || dso->symbol_files.dynamic.elf)
        run_once(dso, &dso->code_loaded, load_code);
    run_once(dso, &dso->lines_loaded, load_lines);
}

uint64_t dso_linked_address(struct dso *dso, uint64_t offset)
{
    dso_load_lines(dso);
    return dso->loaded ? load_segments_address(dso->loaded, offset) : offset + dso->link_distance;
}

uint64_t dso_offset_of_linked(struct dso *dso, uint64_t address)
{
    dso_load_lines(dso);
    uint64_t offset = address - dso->link_distance;
    if (dso->loaded)
        load_segments_find(dso->loaded, address, &offset);
    return offset;
}

uint64_t dso_load_base(struct dso *dso)
{
    dso_load_lines(dso);
    return dso->load_base;
}

bool dso_visit_source_lines(struct dso *dso, line_visitor *visit, void *context)
{
    dso_load_lines(dso);
    return !dso->lines || source_table_visit(dso->lines, visit, context);
}

struct source_line dso_find_source_line(struct dso *dso, uint64_t offset)
{
    uint64_t address = dso_linked_address(dso, offset);
    return dso->lines ? source_table_find(dso->lines, address) : (struct source_line){0};
}

const struct inlined_call *dso_find_inlined(struct dso *dso, uint64_t offset, uint64_t *until)
{
    uint64_t address = dso_linked_address(dso, offset), end = UINT64_MAX;
    const struct inlined_call *call =
        dso->lines ? source_table_find_inlined(dso->lines, address, &end) : NULL;
    *until = offset + MIN(end - address, UINT64_MAX - offset);
    return call;
}

struct source_line dso_find_call_line(struct dso *dso, const struct inlined_call *call)
{
    return source_table_find_call_line(dso->lines, call);
}

/* Returns the latest time at which the binary can have been built, or 0 if nothing shows it. */
static int64_t build_time(struct dso *dso)
{
    /* Reproducible builds and packages date their files 1970 or 1980. */
    const int64_t earliest_true_date = 316000000LL * 1000000000;
    const struct symbol_files *files = &dso->symbol_files;
    int64_t time = dso->version         ? dso->version->time_ns
                   : dso_is_kernel(dso) ? dso->code_file.modified_ns
                   : files->full.elf    ? files->full.modified_ns
                                        : files->dynamic.modified_ns;
    return time > earliest_true_date ? time : 0;
}

bool dso_predates_source(struct dso *dso, const char *path)
{
    /* A bundle's files were checked when it was packed. Under --symfs the user vouches for them. */
    if (dso->bundle || dso->catalog->search.symfs[0])
        return false;
    dso_load_lines(dso);
    int64_t built = build_time(dso);
    if (!built || file_modified_ns(path) <= built)
        return false;

    uint64_t key = hash_bytes(path, strlen(path));
    pthread_mutex_lock(&dso->lock);
    if (!map_get(&dso->stale_sources, key) && map_put(&dso->stale_sources, key, dso)) {
        notes_add(dso->catalog->notes,
                  "%s was written after %s was built, so its text is left out; --symfs / would use "
                  "it all the same",
                  path, dso->name);
    }
    pthread_mutex_unlock(&dso->lock);
    return true;
}
