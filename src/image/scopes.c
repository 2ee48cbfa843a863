/* libdw can neither go from an address to its function nor from an entry to its parent quickly. */
#include <dwarf.h>

#include "base/order.h"
#include "image/dwarf_units.h"

bool die_ranges_next(struct die_ranges *ranges, struct address_range *range)
{
    Dwarf_Addr start, end;
    ranges->position = dwarf_ranges(ranges->die, ranges->position, &ranges->base, &start, &end);
    if (ranges->position <= 0)
        return false;
    bool lacks_base =
        ranges->unit_base && !ranges->base && dwarf_hasattr(ranges->die, DW_AT_ranges);
    uint64_t base = lacks_base ? ranges->unit_base : 0;
    *range = (struct address_range){base + start, base + end};
    return true;
}

const void *visit_children(Dwarf_Die *parent, die_visitor *visit, void *context)
{
    Dwarf_Die die;
    if (dwarf_child(parent, &die) != 0)
        return NULL;
    for (;;) {
        const uint8_t *end = visit(context, &die);
        Dwarf_Die next = {0};
        /* dwarf_siblingof() would go through all the children again. */
        if (end && dwarf_die_addr_die(dwarf_cu_getdwarf(die.cu), (void *)(end + 1), &next) &&
            next.cu == die.cu) {
            if (!end[1])
                return end + 1;
        } else {
            int status = dwarf_siblingof(&die, &next);
            if (status != 0)
                return status > 0 ? next.addr : NULL;
        }
        if (next.addr <= die.addr)
            return NULL;
        die = next;
    }
}

struct indexer {
    struct source_table *table;
    struct scopes *scopes;
    enum index_depth wanted;
    uint64_t unit_base;
    size_t outer; /* the number of the named scope that the walk is in */
    unsigned depth;
    bool failed;
};

static void add_function(struct indexer *indexer, Dwarf_Die *die)
{
    struct source_table *table = indexer->table;
    struct compiled_function *function = NULL;
    struct die_ranges ranges = {.die = die, .unit_base = indexer->unit_base};
    for (struct address_range range; die_ranges_next(&ranges, &range);) {
        if (range.start >= range.end || !source_table_has_code_at(table, range.start))
            continue;
        if (!function) {
            function = arena_copy(&table->arena, &(struct compiled_function){.die = *die},
                                  sizeof(*function));
        }
        indexer->failed |=
            !function || !vec_push(&indexer->scopes->functions,
                                   (struct function_range){range.start, range.end, function});
    }
}

static bool is_namespace(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_module;
}

static bool lends_name(int tag)
{
    return is_namespace(tag) || tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
           tag == DW_TAG_union_type || tag == DW_TAG_subprogram;
}

static die_visitor index_entry;

static const void *index_children(struct indexer *indexer, Dwarf_Die *parent, size_t number)
{
    if (indexer->depth == MAX_DIE_DEPTH)
        return NULL;
    size_t outer = indexer->outer;
    indexer->outer = number;
    indexer->depth++;
    const void *end = visit_children(parent, index_entry, indexer);
    indexer->depth--;
    indexer->outer = outer;
    return end;
}

static const void *index_entry(void *context, Dwarf_Die *die)
{
    struct indexer *indexer = context;
    int tag = dwarf_tag(die);
    if (tag == DW_TAG_subprogram &&
        (dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges)))
        add_function(indexer, die);
    if (indexer->wanted == INDEX_NAMESPACES)
        return is_namespace(tag) ? index_children(indexer, die, 0) : NULL;
    if (tag == DW_TAG_lexical_block)
        return index_children(indexer, die, indexer->outer);
    if (!lends_name(tag) || dwarf_haschildren(die) <= 0)
        return NULL;

    struct scopes *scopes = indexer->scopes;
    if (!vec_push(&scopes->named, (struct named_scope){.die = *die, .outer = indexer->outer})) {
        indexer->failed = true;
        return NULL;
    }
    size_t number = scopes->named.count;
    const void *end = index_children(indexer, die, number);
    scopes->named.items[number - 1].end = end;
    return end;
}

/* Where a linker has folded equal functions, the first in the file must come last, and so win. */
static int compare_ranges(const void *first, const void *second)
{
    const struct function_range *a = first, *b = second;
    return COMPARE(a->start, b->start) ?: COMPARE(b->function->die.addr, a->function->die.addr);
}

struct scopes *scopes_of(struct source_table *table, Dwarf_Die *die, enum index_depth depth)
{
    uint64_t key = (uintptr_t)die->cu + depth;
    struct scopes *scopes = map_get(&table->scopes, key);
    if (scopes)
        return scopes;
    scopes = map_get_or_add(&table->scopes, key, &table->arena, sizeof(*scopes));
    const struct unit *unit = map_get(&table->entry_owners, (uintptr_t)die->cu);
    struct indexer indexer = {.table = table,
                              .scopes = scopes,
                              .wanted = depth,
                              .unit_base = unit ? unit->entries.base : 0};
    Dwarf_Die root;
    if (scopes && dwarf_diecu(die, &root, NULL, NULL)) {
        index_children(&indexer, &root, 0);
        vec_sort(&scopes->functions, compare_ranges);
    }
    return indexer.failed ? NULL : scopes;
}

bool scopes_find_outer(const struct scopes *scopes, const Dwarf_Die *die, Dwarf_Die *outer)
{
    const struct named_scope *named = scopes->named.items;
    size_t number = PARTITION_POINT(i, scopes->named.count, named[i].die.addr < die->addr);
    while (number && named[number - 1].end < (const void *)die->addr)
        number = named[number - 1].outer;
    if (number)
        *outer = named[number - 1].die;
    return number != 0;
}

void scopes_deinit(struct scopes *scopes)
{
    if (!scopes)
        return;
    vec_for_each (range, &scopes->functions)
        vec_deinit(&range->function->spans);
    vec_deinit(&scopes->functions);
    vec_deinit(&scopes->named);
}
