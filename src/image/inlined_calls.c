/*
 * Finds the inlined calls that an address is in. A function's entries are read when an address
 * first falls in it, and their nested ranges become spans that do not overlap.
 */
#include <dwarf.h>
#include <sys/stat.h>

#include "base/order.h"
#include "base/path.h"
#include "image/dwarf_units.h"

struct call_range {
    uint64_t start;
    uint64_t end;
    size_t order; /* its place in the file, where a call comes after those that it is in */
    const struct inlined_call *call;
};

struct call_search {
    struct unit *unit;
    uint64_t address;
    uint64_t until;
    const struct inlined_call *found;

    VEC(struct call_range) ranges;
    VEC(const struct call_range *) open;
    bool failed;
};

static unsigned number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? (unsigned)number : 0;
}

static const struct inlined_call *add_call(struct call_search *search, Dwarf_Die *die,
                                           const struct inlined_call *outer)
{
    struct source_table *table = search->unit->table;
    struct inlined_call like = {.function = source_function_of(table, die),
                                .outer = outer,
                                .unit = search->unit,
                                .file = number_of(die, DW_AT_call_file),
                                .line = number_of(die, DW_AT_call_line)};
    const struct inlined_call *call =
        like.function ? arena_copy(&table->arena, &like, sizeof(like)) : NULL;
    search->failed |= !call;

    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; call && (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
        struct call_range range = {start, end, search->ranges.count, call};
        search->failed |= start < end && !vec_push(&search->ranges, range);
    }
    return call;
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_DIE_DEPTH bounds it */
static void add_calls_in(struct call_search *search, Dwarf_Die *parent,
                         const struct inlined_call *outer, unsigned depth)
{
    Dwarf_Die die;
    if (depth == MAX_DIE_DEPTH || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_inlined_subroutine)
            add_calls_in(search, &die, add_call(search, &die, outer), depth + 1);
        else if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
                 tag == DW_TAG_catch_block)
            add_calls_in(search, &die, outer, depth + 1);
    } while (!search->failed && dwarf_siblingof(&die, &die) == 0);
}

static int compare_ranges(const void *first, const void *second)
{
    const struct call_range *a = first, *b = second;
    return COMPARE(a->start, b->start) ?: COMPARE(a->order, b->order);
}

/* Gives the code from `start` on to the range that was opened last. */
static bool begin_span(const struct call_search *search, struct compiled_function *function,
                       uint64_t start)
{
    const struct inlined_call *call = search->open.count ? (*vec_last(&search->open))->call : NULL;
    if (function->spans.count && vec_last(&function->spans)->start == start)
        function->spans.count--;
    return vec_push(&function->spans, (struct inlined_span){start, call});
}

static bool close_ranges(struct call_search *search, struct compiled_function *function,
                         uint64_t position)
{
    while (search->open.count && (*vec_last(&search->open))->end <= position) {
        uint64_t end = (*vec_last(&search->open))->end;
        while (search->open.count && (*vec_last(&search->open))->end <= end)
            search->open.count--;
        if (!begin_span(search, function, end))
            return false;
    }
    return true;
}

static bool load_function(struct call_search *search, struct compiled_function *function)
{
    function->is_loaded = true;
    add_calls_in(search, &function->die, NULL, 0);
    vec_sort(&search->ranges, compare_ranges);
    bool has_room = !search->failed;
    vec_for_each (range, &search->ranges) {
        has_room = has_room && close_ranges(search, function, range->start) &&
                   vec_push(&search->open, range) && begin_span(search, function, range->start);
    }
    return has_room && close_ranges(search, function, UINT64_MAX);
}

/* Under -gsplit-dwarf the entries are in a .dwo file. libdw would open even a FIFO at its path. */
static bool find_split_unit(struct unit *unit, Dwarf_Die *split)
{
    Dwarf_Attribute attribute;
    const char *folder = dwarf_formstring(dwarf_attr(&unit->die, DW_AT_comp_dir, &attribute));
    const char *name =
        dwarf_formstring(dwarf_attr(&unit->die, DW_AT_dwo_name, &attribute)
                             ?: dwarf_attr(&unit->die, DW_AT_GNU_dwo_name, &attribute));
    if (!name)
        return false;
    struct path path;
    struct stat status;
    bool is_relative = name[0] != '/' && folder;
    path_format(&path, "%s%s%s", is_relative ? folder : "", is_relative ? "/" : "", name);
    struct source_table *table = unit->table;
    struct error *error = NULL;
    if (stat(path.text, &status) == 0 && S_ISREG(status.st_mode) &&
        dwarf_cu_info(unit->die.cu, NULL, NULL, NULL, split, NULL, NULL, NULL) == 0 &&
        split->addr && !(error = dwarf_file_adopt(dwarf_cu_getdwarf(split->cu))))
        return true;

    if (!table->lacks_split_unit) {
        notes_add(table->notes, "some inlined functions of %s are not known: cannot read %s",
                  table->name, path.text);
    }
    table->lacks_split_unit = true;
    error_destroy(error);
    return false;
}

static struct error *search_unit(void *context)
{
    struct call_search *search = context;
    struct unit *unit = search->unit;
    Dwarf_Die split;
    if (!unit->scopes)
        unit->scopes = scopes_of(unit->table, find_split_unit(unit, &split) ? &split : &unit->die);
    TRY_ALLOC(unit->scopes);

    const struct function_range *ranges = unit->scopes->functions.items;
    size_t count = unit->scopes->functions.count;
    size_t after = PARTITION_POINT(i, count, ranges[i].start <= search->address);
    if (after < count)
        search->until = MIN(search->until, ranges[after].start);
    if (!after || search->address >= ranges[after - 1].end)
        return NULL;
    search->until = MIN(search->until, ranges[after - 1].end);

    struct compiled_function *function = ranges[after - 1].function;
    TRY_ALLOC(function->is_loaded || load_function(search, function));
    const struct inlined_span *spans = function->spans.items;
    after = PARTITION_POINT(i, function->spans.count, spans[i].start <= search->address);
    if (after < function->spans.count)
        search->until = MIN(search->until, spans[after].start);
    search->found = after ? spans[after - 1].call : NULL;
    return NULL;
}

const struct inlined_call *source_table_find_inlined(struct source_table *table, uint64_t address,
                                                     uint64_t *until)
{
    struct call_search search = {.address = address};
    search.unit = source_table_find_unit(table, address, &search.until);
    if (search.unit) {
        pthread_mutex_lock(&table->lock);
        source_table_note_failure(table, dwarf_file_read(&table->file, search_unit, &search));
        pthread_mutex_unlock(&table->lock);
    }
    vec_deinit(&search.ranges);
    vec_deinit(&search.open);
    *until = search.until;
    return search.found;
}
