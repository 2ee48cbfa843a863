/*
 * Under -gsplit-dwarf a binary has only the skeleton of each unit. The entries are in a .dwo file,
 * or in a package of those, a .dwp file. libdw reads packages only since 0.191, and only beside a
 * binary that it has opened itself, so a unit's parts are cut out of the package here.
 */
#include <dwarf.h>

#include "base/cursor.h"
#include "base/path.h"
#include "image/dwarf_units.h"

/* The index of a package, in the layout that DWARF 5 and GNU's version 2 share. */
struct package_index {
    bool is_gnu;
    uint32_t columns;
    uint32_t rows;
    uint32_t slots;
    const uint8_t *ids;         /* for each slot, of 8 bytes; every other entry has 4 */
    const uint8_t *row_numbers; /* for each slot, from 1 */
    const uint8_t *kinds;       /* for each column */
    const uint8_t *offsets;     /* for each row and column */
    const uint8_t *sizes;       /* likewise */
};

static uint32_t entry_at(const uint8_t *array, size_t index)
{
    return (uint32_t)load_le(array + index * sizeof(uint32_t), sizeof(uint32_t));
}

static bool read_index(struct code_bytes bytes, struct package_index *index)
{
    struct cursor cursor = cursor_over(bytes.data, bytes.size);
    uint32_t version = cursor_u32(&cursor);
    index->is_gnu = version == 2;
    index->columns = cursor_u32(&cursor);
    index->rows = cursor_u32(&cursor);
    index->slots = cursor_u32(&cursor);
    uint64_t cells = (uint64_t)index->rows * index->columns;
    index->ids = cursor_array(&cursor, index->slots, sizeof(uint64_t));
    index->row_numbers = cursor_array(&cursor, index->slots, sizeof(uint32_t));
    index->kinds = cursor_array(&cursor, index->columns, sizeof(uint32_t));
    index->offsets = cursor_array(&cursor, cells, sizeof(uint32_t));
    index->sizes = cursor_array(&cursor, cells, sizeof(uint32_t));
    return !cursor.overrun && (index->is_gnu || version == 5);
}

/* Returns the number of a unit's row, from 1, or 0. The id's halves give the probes. */
static uint32_t find_row(const struct package_index *index, uint64_t id)
{
    uint64_t mask = index->slots - 1U, step = (id >> 32 & mask) | 1;
    for (uint64_t probe = 0; probe < index->slots; probe++) {
        uint64_t slot = (id + probe * step) & mask;
        uint32_t row = entry_at(index->row_numbers, slot);
        if (!row || load_le(index->ids + slot * sizeof(id), sizeof(id)) == id)
            return row <= index->rows ? row : 0;
    }
    return 0;
}

/* Returns DWARF_SECTION_COUNT for a column that is not needed. */
static enum dwarf_section section_of_column(const struct package_index *index, uint32_t column)
{
    switch (entry_at(index->kinds, column)) {
    case DW_SECT_INFO:
        return DWARF_INFO;
    case DW_SECT_ABBREV:
        return DWARF_ABBREV;
    case DW_SECT_STR_OFFSETS:
        return DWARF_STR_OFFSETS;
    case DW_SECT_RNGLISTS:
        return index->is_gnu ? DWARF_SECTION_COUNT : DWARF_RNGLISTS;
    default:
        return DWARF_SECTION_COUNT;
    }
}

/* Returns false if the package lacks the unit. */
static bool cut_out(const struct dwarf_sections *package, uint64_t id, struct dwarf_sections *parts)
{
    struct package_index index;
    uint32_t row = read_index(package->of[DWARF_CU_INDEX], &index) ? find_row(&index, id) : 0;
    *parts = (struct dwarf_sections){.of[DWARF_STR] = package->of[DWARF_STR]};
    for (uint32_t column = 0; row && column < index.columns; column++) {
        enum dwarf_section section = section_of_column(&index, column);
        if (section == DWARF_SECTION_COUNT)
            continue;
        size_t cell = (size_t)(row - 1) * index.columns + column;
        struct code_bytes *part = &parts->of[section];
        *part = code_bytes_skip(package->of[section], entry_at(index.offsets, cell));
        part->size = MIN(part->size, (size_t)entry_at(index.sizes, cell));
    }
    return parts->of[DWARF_INFO].size != 0;
}

/* Returns the part of one of the binary's own sections that a skeleton's attribute points to. */
static struct code_bytes part_of_binary(struct unit *unit, enum dwarf_section section,
                                        unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word start;
    if (dwarf_formudata(dwarf_attr(&unit->die, name, &attribute), &start) != 0)
        start = 0;
    return code_bytes_skip(unit->table->file.sections.of[section], start);
}

static struct error *find_in_package(struct unit *unit, Dwarf_Die *split)
{
    struct source_table *table = unit->table;
    if (table->unread_package) {
        const struct binary *package = table->unread_package;
        table->unread_package = NULL;
        TRY(dwarf_sections_init(package, &table->package));
    }
    Dwarf_Half version;
    uint64_t id;
    struct dwarf_sections parts;
    if (dwarf_cu_info(unit->die.cu, &version, NULL, NULL, NULL, &id, NULL, NULL) != 0 ||
        !cut_out(&table->package, id, &parts))
        return NULL;
    parts.of[DWARF_ADDR] =
        part_of_binary(unit, DWARF_ADDR, version < 5 ? DW_AT_GNU_addr_base : DW_AT_addr_base);
    if (version < 5)
        parts.of[DWARF_RANGES] = part_of_binary(unit, DWARF_RANGES, DW_AT_GNU_ranges_base);

    Dwarf *dwarf;
    Dwarf_CU *first;
    uint64_t own_id;
    Dwarf_Die die;
    TRY(dwarf_file_add_split_unit(&table->file, &parts, &dwarf));
    if (dwarf_get_units(dwarf, NULL, &first, NULL, NULL, &die, NULL) == 0 &&
        dwarf_cu_info(first, NULL, NULL, NULL, NULL, &own_id, NULL, NULL) == 0 && own_id == id)
        *split = die;
    return NULL;
}

/* libdw would open even a FIFO at the path. It does check the unit's id. */
static struct error *find_in_own_file(struct unit *unit, const char *path, Dwarf_Die *split)
{
    Dwarf_Die die;
    if (!is_regular_file(path) ||
        dwarf_cu_info(unit->die.cu, NULL, NULL, NULL, &die, NULL, NULL, NULL) != 0 || !die.addr)
        return NULL;
    TRY(dwarf_file_adopt(dwarf_cu_getdwarf(die.cu)));
    *split = die;
    return NULL;
}

/* Returns false if the unit is no skeleton. */
static bool find_own_path(struct unit *unit, struct path *path)
{
    Dwarf_Attribute attribute;
    const char *folder = dwarf_formstring(dwarf_attr(&unit->die, DW_AT_comp_dir, &attribute));
    const char *name =
        dwarf_formstring(dwarf_attr(&unit->die, DW_AT_dwo_name, &attribute)
                             ?: dwarf_attr(&unit->die, DW_AT_GNU_dwo_name, &attribute));
    if (!name)
        return false;
    bool is_relative = name[0] != '/' && folder;
    path_format(path, "%s%s%s", is_relative ? folder : "", is_relative ? "/" : "", name);
    return true;
}

struct unit_entries unit_find_entries(struct unit *unit)
{
    struct path path;
    struct unit_entries entries = {0};
    if (!find_own_path(unit, &path))
        return (struct unit_entries){unit->die, 0};

    error_destroy(find_in_package(unit, &entries.root));
    if (!entries.root.addr)
        error_destroy(find_in_own_file(unit, path.text, &entries.root));
    else if (dwarf_lowpc(&unit->die, &entries.base) != 0)
        entries.base = 0;
    if (entries.root.addr)
        return entries;

    struct source_table *table = unit->table;
    if (!table->lacks_split_unit) {
        notes_add(
            table->notes,
            "some inlined functions of %s are not known: they are neither in %s nor in %s.dwp",
            table->name, path.text, table->name);
    }
    table->lacks_split_unit = true;
    return (struct unit_entries){unit->die, 0};
}
