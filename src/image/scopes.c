/* libdw can neither go from an address to its function nor from an entry to its parent quickly. */
#include <dwarf.h>

#include "base/order.h"
#include "image/dwarf_units.h"

struct indexer {
    struct source_table *table;
    struct scopes *scopes;
    bool failed;
};

static void add_function(struct indexer *indexer, Dwarf_Die *die)
{
    struct source_table *table = indexer->table;
    struct compiled_function *function = NULL;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
        if (start >= end || !source_table_has_code_at(table, start))
            continue;
        if (!function) {
            function = arena_copy(&table->arena, &(struct compiled_function){.die = *die},
                                  sizeof(*function));
        }
        indexer->failed |= !function || !vec_push(&indexer->scopes->functions,
                                                  (struct function_range){start, end, function});
    }
}

static bool lends_name(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
           tag == DW_TAG_union_type || tag == DW_TAG_subprogram || tag == DW_TAG_module;
}

static const void *walk_children(struct indexer *indexer, Dwarf_Die *parent, size_t outer,
                                 unsigned depth);

/* Indexes an entry. If that took a walk through its children, returns where they end. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_DIE_DEPTH bounds it */
static const void *walk_entry(struct indexer *indexer, Dwarf_Die *die, size_t outer, unsigned depth)
{
    int tag = dwarf_tag(die);
    if (tag == DW_TAG_subprogram &&
        (dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges)))
        add_function(indexer, die);
    if (tag == DW_TAG_lexical_block)
        return walk_children(indexer, die, outer, depth);
    if (!lends_name(tag) || dwarf_haschildren(die) <= 0)
        return NULL;

    struct scopes *scopes = indexer->scopes;
    if (!vec_push(&scopes->named, (struct named_scope){.die = *die, .outer = outer})) {
        indexer->failed = true;
        return NULL;
    }
    size_t number = scopes->named.count;
    const void *end = walk_children(indexer, die, number, depth);
    scopes->named.items[number - 1].end = end;
    return end;
}

/* Returns the address of the zero that ends the children, or NULL if it was not reached. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_DIE_DEPTH bounds it */
static const void *walk_children(struct indexer *indexer, Dwarf_Die *parent, size_t outer,
                                 unsigned depth)
{
    Dwarf_Die die;
    if (depth == MAX_DIE_DEPTH || dwarf_child(parent, &die) != 0)
        return NULL;
    while (!indexer->failed) {
        const uint8_t *end = walk_entry(indexer, &die, outer, depth + 1);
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
            break;
        die = next;
    }
    return NULL;
}

/* Where a linker has folded equal functions, the first in the file must come last, and so win. */
static int compare_ranges(const void *first, const void *second)
{
    const struct function_range *a = first, *b = second;
    return COMPARE(a->start, b->start) ?: COMPARE(b->function->die.addr, a->function->die.addr);
}

struct scopes *scopes_of(struct source_table *table, Dwarf_Die *die)
{
    struct scopes *scopes = map_get(&table->scopes, (uintptr_t)die->cu);
    if (scopes)
        return scopes;
    scopes = map_get_or_add(&table->scopes, (uintptr_t)die->cu, &table->arena, sizeof(*scopes));
    struct indexer indexer = {.table = table, .scopes = scopes};
    Dwarf_Die unit;
    if (scopes && dwarf_diecu(die, &unit, NULL, NULL)) {
        walk_children(&indexer, &unit, 0, 0);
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
