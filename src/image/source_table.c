#include "image/source_table.h"

#include <dwarf.h>
#include <pthread.h>

#include "base/map.h"
#include "base/order.h"
#include "base/vec.h"
#include "image/dwarf_file.h"
#include "image/elf_symbols.h"

enum {
    MAX_NAMESPACE_DEPTH = 16
};

/* A row holds up to the address of the next. A row with no file ends a sequence. */
struct row {
    uint64_t address;
    struct source_line line;
};

struct unit {
    struct source_table *table;
    Dwarf_Die die;
    bool is_loaded;
    struct row *rows;
    size_t row_count;
};

struct unit_range {
    uint64_t start;
    uint64_t end;
    struct unit *unit;
};

struct source_table {
    pthread_mutex_t lock;  /* libdw is not thread-safe */
    struct binary symbols; /* a handle of its own, since libelf is not either */
    struct dwarf_file file;
    const char *name;
    const struct notes *notes;
    bool has_failed;
    VEC(struct unit_range) ranges;
    struct file_symbols file_symbols;
    struct map paths; /* by the address of libdw's name */
    struct arena arena;
};

bool binary_has_dwarf(const struct binary *binary)
{
    return binary_section(binary, ".debug_line").handle ||
           binary_section(binary, ".zdebug_line").handle;
}

static int compare_ranges(const void *first, const void *second)
{
    const struct unit_range *a = first, *b = second;
    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->end, b->end);
}

static bool add_unit(struct source_table *table, Dwarf_Die *die)
{
    struct unit *unit =
        arena_copy(&table->arena, &(struct unit){table, .die = *die}, sizeof(*unit));
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; unit && (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
        if (start < end && !vec_push(&table->ranges, (struct unit_range){start, end, unit}))
            return false;
    }
    return unit != NULL;
}

static struct error *read_units(void *context)
{
    struct source_table *table = context;
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL;
         dwarf_get_units(table->file.main.dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;) {
        /* libdw clears the DIE of a unit whose version or type it does not know. */
        if (die.addr && !add_unit(table, &die))
            return error_no_memory();
    }
    return NULL;
}

/* Consumes the error, which may be NULL. Only the first gets a note. */
static void note_failure(struct source_table *table, struct error *error)
{
    if (error && !table->has_failed)
        notes_add(table->notes, "no source lines for %s: %s", table->name, error_message(error));
    table->has_failed |= error != NULL;
    error_destroy(error);
}

struct source_table *source_table_create(const struct binary *symbols,
                                         const struct dwarf_files *files, const char *name,
                                         const struct notes *notes)
{
    struct source_table *table = malloc(sizeof(*table));
    if (!table)
        return NULL;
    *table = (struct source_table){.lock = PTHREAD_MUTEX_INITIALIZER, .name = name, .notes = notes};
    binary_init(symbols->bytes, &table->symbols);
    const struct binary *dwarf = files->main.elf ? &files->main : symbols;
    if (binary_has_dwarf(dwarf)) {
        note_failure(table, dwarf_file_init(dwarf, &files->supplement, &table->file)
                                ?: dwarf_file_read(&table->file, read_units, table));
    }
    vec_sort(&table->ranges, compare_ranges);
    return table;
}

void source_table_destroy(struct source_table *table)
{
    if (!table)
        return;
    dwarf_file_deinit(&table->file);
    binary_close(&table->symbols);
    vec_deinit(&table->ranges);
    file_symbols_deinit(&table->file_symbols);
    map_deinit(&table->paths);
    arena_deinit(&table->arena);
    pthread_mutex_destroy(&table->lock);
    free(table);
}

/* A relative name is relative to where the unit was compiled. */
static const char *full_path(struct source_table *table, const char *folder, const char *name)
{
    if (!name || !folder || name[0] == '/')
        return name;
    char *path = map_get(&table->paths, (uintptr_t)name);
    if (path)
        return path;
    path = arena_alloc(&table->arena, strlen(folder) + strlen(name) + sizeof("/"));
    if (!path || !map_put(&table->paths, (uintptr_t)name, path))
        return name;
    stpcpy(stpcpy(stpcpy(path, folder), "/"), name);
    return path;
}

static const char *folder_of(struct unit *unit)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(&unit->die, DW_AT_comp_dir, &attribute));
}

/* libdw gives the rows by address. */
static struct error *read_rows(void *context)
{
    struct unit *unit = context;
    struct source_table *table = unit->table;
    Dwarf_Lines *lines;
    size_t count;
    if (dwarf_getsrclines(&unit->die, &lines, &count) != 0)
        return NULL;
    unit->rows = arena_alloc(&table->arena, count * sizeof(*unit->rows));
    TRY_ALLOC(unit->rows);

    const char *folder = folder_of(unit);
    for (size_t i = 0; i < count; i++) {
        Dwarf_Line *line = dwarf_onesrcline(lines, i);
        Dwarf_Addr address;
        int number;
        bool is_end;
        if (dwarf_lineaddr(line, &address) || dwarf_lineno(line, &number) ||
            dwarf_lineendsequence(line, &is_end))
            continue;
        const char *file =
            is_end ? NULL : full_path(table, folder, dwarf_linesrc(line, NULL, NULL));
        unit->rows[unit->row_count++] = (struct row){address, {file, (unsigned)number}};
    }
    return NULL;
}

static void load_unit(struct source_table *table, struct unit *unit)
{
    if (!unit->is_loaded)
        note_failure(table, dwarf_file_read(&table->file, read_rows, unit));
    unit->is_loaded = true;
}

static struct unit *find_unit(const struct source_table *table, uint64_t address)
{
    const struct unit_range *ranges = table->ranges.items;
    size_t after = PARTITION_POINT(i, table->ranges.count, ranges[i].start <= address);
    return after && address < ranges[after - 1].end ? ranges[after - 1].unit : NULL;
}

static struct source_line find_in_units(struct source_table *table, uint64_t address)
{
    struct unit *unit = find_unit(table, address);
    if (!unit)
        return (struct source_line){0};
    load_unit(table, unit);
    size_t after = PARTITION_POINT(i, unit->row_count, unit->rows[i].address <= address);
    return after ? unit->rows[after - 1].line : (struct source_line){0};
}

/* Returns the line of an inlined call, and all zeros for any other scope. */
static struct source_line line_of_call(struct unit *unit, Dwarf_Die *scope)
{
    Dwarf_Attribute attribute;
    Dwarf_Word file, line;
    Dwarf_Files *files;
    if (dwarf_tag(scope) != DW_TAG_inlined_subroutine ||
        dwarf_formudata(dwarf_attr(scope, DW_AT_call_file, &attribute), &file) ||
        dwarf_formudata(dwarf_attr(scope, DW_AT_call_line, &attribute), &line) ||
        dwarf_getsrcfiles(&unit->die, &files, NULL))
        return (struct source_line){0};
    const char *path =
        full_path(unit->table, folder_of(unit), dwarf_filesrc(files, file, NULL, NULL));
    return (struct source_line){path, path ? (unsigned)line : 0};
}

struct call_search {
    struct unit *unit;
    uint64_t address;
    line_test *is_wanted;
    struct source_line found;
};

/* Goes down through the scopes that hold the address, so the last call found is innermost. */
static struct error *search_scopes(void *context)
{
    struct call_search *search = context;
    Dwarf_Die scope = search->unit->die;
    Dwarf_Die namespaces[MAX_NAMESPACE_DEPTH];
    size_t depth = 0;
    for (bool has_next = dwarf_child(&scope, &scope) == 0; has_next || depth;) {
        if (!has_next) {
            has_next = dwarf_siblingof(&namespaces[--depth], &scope) == 0;
        } else if (dwarf_haspc(&scope, search->address) > 0) {
            struct source_line line = line_of_call(search->unit, &scope);
            if (line.line && search->is_wanted(line))
                search->found = line;
            depth = 0;
            has_next = dwarf_child(&scope, &scope) == 0;
        } else if (dwarf_tag(&scope) == DW_TAG_namespace && depth < MAX_NAMESPACE_DEPTH) {
            namespaces[depth++] = scope;
            has_next = dwarf_child(&scope, &scope) == 0;
        } else {
            has_next = dwarf_siblingof(&scope, &scope) == 0;
        }
    }
    return NULL;
}

struct source_line source_table_find_inlined_call(struct source_table *table, uint64_t address,
                                                  line_test *is_wanted)
{
    struct call_search search = {find_unit(table, address), address, .is_wanted = is_wanted};
    pthread_mutex_lock(&table->lock);
    if (search.unit)
        note_failure(table, dwarf_file_read(&table->file, search_scopes, &search));
    pthread_mutex_unlock(&table->lock);
    return search.found;
}

struct source_line source_table_find(struct source_table *table, uint64_t address)
{
    pthread_mutex_lock(&table->lock);
    struct source_line line = find_in_units(table, address);
    if (!line.file)
        line = (struct source_line){
            file_symbols_find(&table->file_symbols, &table->symbols, address), 0};
    pthread_mutex_unlock(&table->lock);
    return line;
}

static bool visit_range(const struct unit_range *range, uint64_t limit, line_visitor *visit,
                        void *context)
{
    const struct row *rows = range->unit->rows;
    size_t count = range->unit->row_count;
    size_t after = PARTITION_POINT(i, count, rows[i].address <= range->start);
    for (size_t i = after ? after - 1 : 0; i < count && rows[i].address < limit; i++) {
        uint64_t start = MAX(rows[i].address, range->start);
        uint64_t end = i + 1 < count ? MIN(rows[i + 1].address, limit) : limit;
        if (start < end && rows[i].line.file && rows[i].line.line &&
            !visit(context, start, end, rows[i].line))
            return false;
    }
    return true;
}

bool source_table_visit(struct source_table *table, line_visitor *visit, void *context)
{
    /* A linker leaves the ranges of the code that it discards at 0 or 1. */
    const struct unit_range *ranges = table->ranges.items;
    size_t count = table->ranges.count;
    for (size_t next = PARTITION_POINT(i, count, ranges[i].start <= 1); next < count;) {
        const struct unit_range *range = &ranges[next++];
        pthread_mutex_lock(&table->lock);
        load_unit(table, range->unit);
        pthread_mutex_unlock(&table->lock);

        uint64_t limit = next < count ? MIN(range->end, ranges[next].start) : range->end;
        if (!visit_range(range, limit, visit, context))
            return false;
    }
    return true;
}
