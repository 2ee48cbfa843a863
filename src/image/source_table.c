#include "image/source_table.h"

#include <dwarf.h>

#include "base/order.h"
#include "image/dwarf_units.h"

bool binary_has_dwarf(const struct binary *binary)
{
    return binary_section(binary, ".debug_line").handle ||
           binary_section(binary, ".zdebug_line").handle;
}

/* Of several units with one function, the linker kept the first. It sorts last, and so wins. */
static int compare_ranges(const void *first, const void *second)
{
    const struct unit_range *a = first, *b = second;
    return COMPARE(a->start, b->start) ?: COMPARE(b->unit->die.addr, a->unit->die.addr);
}

static int compare_code(const void *a, const void *b)
{
    return COMPARE(((const struct address_range *)a)->start,
                   ((const struct address_range *)b)->start);
}

static struct error *find_code(struct source_table *table)
{
    struct section section;
    for (size_t i = 1; (section = binary_section_at(&table->symbols, i)).handle; i++) {
        const GElf_Shdr *header = &section.header;
        struct address_range range = {header->sh_addr, header->sh_addr + header->sh_size};
        if (header->sh_flags & SHF_EXECINSTR && header->sh_size)
            TRY_ALLOC(vec_push(&table->code, range));
    }
    vec_sort(&table->code, compare_code);
    return NULL;
}

bool source_table_has_code_at(const struct source_table *table, uint64_t address)
{
    const struct address_range *code = table->code.items;
    size_t after = PARTITION_POINT(i, table->code.count, code[i].start <= address);
    return after && address < code[after - 1].end;
}

static bool add_range(struct source_table *table, struct unit *unit, uint64_t start, uint64_t end)
{
    return start >= end || !source_table_has_code_at(table, start) ||
           vec_push(&table->ranges, (struct unit_range){start, end, unit});
}

static struct unit *create_unit(struct source_table *table, const Dwarf_Die *die)
{
    return arena_copy(&table->arena, &(struct unit){.table = table, .die = *die},
                      sizeof(struct unit));
}

/* Adds the units that .debug_aranges lists, which takes no look at their entries. */
static struct error *read_listed_units(struct source_table *table)
{
    Dwarf *dwarf = table->file.main.dwarf;
    Dwarf_Aranges *list;
    size_t count;
    if (dwarf_getaranges(dwarf, &list, &count) != 0)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Addr start;
        Dwarf_Word size;
        Dwarf_Off offset;
        Dwarf_Die die;
        if (dwarf_getarangeinfo(dwarf_onearange(list, i), &start, &size, &offset) != 0 ||
            !dwarf_offdie(dwarf, offset, &die))
            continue;
        struct unit *unit = map_get(&table->units, (uintptr_t)die.cu) ?: create_unit(table, &die);
        TRY_ALLOC(unit && map_put(&table->units, (uintptr_t)die.cu, unit) &&
                  add_range(table, unit, start, start + size));
    }
    return NULL;
}

static struct error *read_unlisted_unit(struct source_table *table, Dwarf_Die *die)
{
    struct unit *unit = create_unit(table, die);
    TRY_ALLOC(unit);
    struct die_ranges ranges = {.die = die};
    for (struct address_range range; die_ranges_next(&ranges, &range);)
        TRY_ALLOC(add_range(table, unit, range.start, range.end));
    return NULL;
}

static struct error *read_units(void *context)
{
    struct source_table *table = context;
    TRY(find_code(table));
    TRY(read_listed_units(table));
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL;
         dwarf_get_units(table->file.main.dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;) {
        /* libdw clears the DIE of a unit whose version or type it does not know. */
        if (die.addr && !map_get(&table->units, (uintptr_t)unit))
            TRY(read_unlisted_unit(table, &die));
    }
    return NULL;
}

void source_table_note_failure(struct source_table *table, struct error *error)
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
    *table = (struct source_table){.lock = PTHREAD_MUTEX_INITIALIZER,
                                   .unread_package = &files->package,
                                   .name = name,
                                   .notes = notes};
    binary_init(symbols->bytes, &table->symbols);
    const struct binary *dwarf = files->main.elf ? &files->main : symbols;
    if (binary_has_dwarf(dwarf)) {
        source_table_note_failure(table, dwarf_file_init(dwarf, &files->supplement, &table->file)
                                             ?: dwarf_file_read(&table->file, read_units, table));
    }
    vec_sort(&table->ranges, compare_ranges);
    return table;
}

void source_table_destroy(struct source_table *table)
{
    if (!table)
        return;
    for (size_t i = 0; i < table->scopes.capacity; i++)
        scopes_deinit(table->scopes.slots[i].value);
    map_deinit(&table->scopes);
    map_deinit(&table->units);
    map_deinit(&table->entry_owners);
    map_deinit(&table->functions);
    vec_deinit(&table->code);
    dwarf_file_deinit(&table->file);
    dwarf_sections_deinit(&table->package);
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
    TRY(dwarf_file_load_lines(&table->file));
    TRY(unit_hide_dropped_lines(unit));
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
        unit->rows[unit->row_count++] = (struct line_row){address, {file, (unsigned)number}};
    }
    return NULL;
}

static void load_unit(struct source_table *table, struct unit *unit)
{
    if (!unit->is_loaded)
        source_table_note_failure(table, dwarf_file_read(&table->file, read_rows, unit));
    unit->is_loaded = true;
}

struct unit *source_table_find_unit(const struct source_table *table, uint64_t address,
                                    uint64_t *until)
{
    const struct unit_range *ranges = table->ranges.items;
    size_t after = PARTITION_POINT(i, table->ranges.count, ranges[i].start <= address);
    *until = after < table->ranges.count ? ranges[after].start : UINT64_MAX;
    if (!after || address >= ranges[after - 1].end)
        return NULL;
    *until = MIN(*until, ranges[after - 1].end);
    return ranges[after - 1].unit;
}

static struct source_line find_in_units(struct source_table *table, uint64_t address)
{
    uint64_t until;
    struct unit *unit = source_table_find_unit(table, address, &until);
    if (!unit)
        return (struct source_line){0};
    load_unit(table, unit);
    size_t after = PARTITION_POINT(i, unit->row_count, unit->rows[i].address <= address);
    return after ? unit->rows[after - 1].line : (struct source_line){0};
}

struct call_line_search {
    const struct inlined_call *call;
    const char *file;
};

static struct error *find_call_file(void *context)
{
    struct call_line_search *search = context;
    struct unit *unit = search->call->unit;
    /* libdw reads the rows along with the files, so the dropped ones must be hidden by then. */
    if (!unit->is_loaded)
        source_table_note_failure(unit->table, read_rows(unit));
    unit->is_loaded = true;
    Dwarf_Files *files;
    if (dwarf_getsrcfiles(&unit->die, &files, NULL) == 0) {
        search->file = full_path(unit->table, folder_of(unit),
                                 dwarf_filesrc(files, search->call->file, NULL, NULL));
    }
    return NULL;
}

struct source_line source_table_find_call_line(struct source_table *table,
                                               const struct inlined_call *call)
{
    struct call_line_search search = {.call = call};
    pthread_mutex_lock(&table->lock);
    source_table_note_failure(table, dwarf_file_read(&table->file, find_call_file, &search));
    pthread_mutex_unlock(&table->lock);
    return (struct source_line){search.file, search.file ? call->line : 0};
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
    const struct line_row *rows = range->unit->rows;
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
    const struct unit_range *ranges = table->ranges.items;
    size_t count = table->ranges.count;
    for (size_t next = 0; next < count;) {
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
