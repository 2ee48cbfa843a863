/*
 * Finds the inlined calls that an address is in. A function's entries are read when an address
 * first falls in it, and their nested ranges become spans that do not overlap.
 */
#include <dwarf.h>

#include "base/order.h"
#include "image/dwarf_units.h"

struct call_range {
    uint64_t start;
    uint64_t end;
    size_t order; /* its place in the file, where a call comes after those that it is in */
    struct call_entry *call;
};

struct call_search {
    struct unit *unit;
    uint64_t address;
    uint64_t until;
    const struct inlined_call *found;

    struct call_entry *outer; /* the call that the walk through the entries is in */
    unsigned depth;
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

static struct call_entry *add_call(struct call_search *search, Dwarf_Die *die)
{
    struct call_entry like = {.outer = search->outer, .die = *die};
    struct call_entry *call = arena_copy(&search->unit->table->arena, &like, sizeof(like));
    search->failed |= !call;
    struct die_ranges ranges = {.die = die, .unit_base = search->unit->entries.base};
    for (struct address_range code; call && die_ranges_next(&ranges, &code);) {
        struct call_range range = {code.start, code.end, search->ranges.count, call};
        search->failed |= code.start < code.end && !vec_push(&search->ranges, range);
    }
    return call;
}

static const void *add_calls(void *context, Dwarf_Die *die)
{
    struct call_search *search = context;
    int tag = dwarf_tag(die);
    bool is_call = tag == DW_TAG_inlined_subroutine;
    bool is_block =
        tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
    if (!(is_call || is_block) || search->depth == MAX_DIE_DEPTH)
        return NULL;
    struct call_entry *outer = search->outer;
    search->outer = is_call ? add_call(search, die) : outer;
    search->depth++;
    const void *end = visit_children(die, add_calls, search);
    search->depth--;
    search->outer = outer;
    return end;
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
    struct call_entry *call = search->open.count ? (*vec_last(&search->open))->call : NULL;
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
    visit_children(&function->die, add_calls, search);
    vec_sort(&search->ranges, compare_ranges);
    bool has_room = !search->failed;
    vec_for_each (range, &search->ranges) {
        has_room = has_room && close_ranges(search, function, range->start) &&
                   vec_push(&search->open, range) && begin_span(search, function, range->start);
    }
    return has_room && close_ranges(search, function, UINT64_MAX);
}

/* Gives NULL if the index has no function at the address. */
static struct error *find_function(struct call_search *search, enum index_depth depth,
                                   struct compiled_function **function)
{
    *function = NULL;
    const struct scopes *scopes =
        scopes_of(search->unit->table, &search->unit->entries.root, depth);
    TRY_ALLOC(scopes);
    const struct function_range *ranges = scopes->functions.items;
    size_t count = scopes->functions.count;
    size_t after = PARTITION_POINT(i, count, ranges[i].start <= search->address);
    if (after < count)
        search->until = MIN(search->until, ranges[after].start);
    if (after && search->address < ranges[after - 1].end) {
        search->until = MIN(search->until, ranges[after - 1].end);
        *function = ranges[after - 1].function;
    }
    return NULL;
}

/* Fills in a call and those that it is in. Other threads may be reading any that was done before.
 */
static struct error *complete_calls(struct unit *unit, struct call_entry *innermost)
{
    for (struct call_entry *entry = innermost; entry; entry = entry->outer) {
        if (entry->call.function)
            continue;
        entry->call =
            (struct inlined_call){.function = source_function_of(unit->table, &entry->die),
                                  .outer = entry->outer ? &entry->outer->call : NULL,
                                  .unit = unit,
                                  .file = number_of(&entry->die, DW_AT_call_file),
                                  .line = number_of(&entry->die, DW_AT_call_line)};
        TRY_ALLOC(entry->call.function);
    }
    return NULL;
}

static struct error *search_unit(void *context)
{
    struct call_search *search = context;
    struct unit *unit = search->unit;
    if (!unit->entries.root.addr) {
        unit->entries = unit_find_entries(unit);
        TRY_ALLOC(map_put(&unit->table->entry_owners, (uintptr_t)unit->entries.root.cu, unit));
    }
    struct compiled_function *function;
    TRY(find_function(search, INDEX_NAMESPACES, &function));
    if (!function)
        TRY(find_function(search, INDEX_EVERYTHING, &function));
    if (!function)
        return NULL;

    TRY_ALLOC(function->is_loaded || load_function(search, function));
    const struct inlined_span *spans = function->spans.items;
    size_t after = PARTITION_POINT(i, function->spans.count, spans[i].start <= search->address);
    if (after < function->spans.count)
        search->until = MIN(search->until, spans[after].start);
    struct call_entry *call = after ? spans[after - 1].call : NULL;
    TRY(complete_calls(unit, call));
    search->found = call ? &call->call : NULL;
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
