#include "analysis/counts/fold.h"

#include "analysis/core/code_range.h"

enum {
    FIRST_CAPACITY = 1 << 12,
    MAX_CAPACITY = 1 << 19,
};

/* An empty slot has no count. */
struct range_count {
    uint64_t count;
    uint64_t first;
    uint64_t last;
    uint64_t target;
    const struct space *space;
    const struct space *target_space;
};

struct counting {
    struct transfer_fold *fold;
    const struct mark *mark;
};

/* Names an address by its module, which is NULL if nothing is mapped there. */
static struct code_place place_of(struct transfer_fold *fold, const struct space *space,
                                  uint64_t address)
{
    const struct mapping *mapping = address ? space_find(space, address) : NULL;
    if (!mapping)
        return (struct code_place){0};
    struct code_place place = {function_table_module_of(fold->functions, mapping->dso),
                               dso_linked_address(mapping->dso, mapping_offset(mapping, address))};
    fold->failed |= !place.module;
    return place;
}

static void list_range(struct transfer_fold *fold, const struct range_count *slot)
{
    struct code_place first = place_of(fold, slot->space, slot->first);
    struct code_place last = place_of(fold, slot->space, slot->last);
    struct code_place target = place_of(fold, slot->target_space, slot->target);
    if (last.module && first.module == last.module)
        fold->failed |=
            !vec_push(&fold->ranges.list, (struct transfer_count){first, last, slot->count});
    if (last.module && target.module)
        fold->failed |=
            !vec_push(&fold->branches.list, (struct transfer_count){last, target, slot->count});
}

static void empty_table(struct transfer_fold *fold)
{
    for (size_t i = 0; i < fold->capacity; i++) {
        if (fold->slots[i].count)
            list_range(fold, &fold->slots[i]);
        fold->slots[i].count = 0;
    }
    fold->used = 0;
    if (fold->branches.list.count + fold->ranges.list.count > 2 * fold->settled + MAX_CAPACITY) {
        transfer_counts_settle(&fold->branches);
        transfer_counts_settle(&fold->ranges);
        fold->settled = fold->branches.list.count + fold->ranges.list.count;
    }
}

/* Empties the table, and replaces it by a larger one if the limit and the memory allow. */
static void make_room(struct transfer_fold *fold)
{
    empty_table(fold);
    size_t capacity = fold->capacity ? 4 * fold->capacity : FIRST_CAPACITY;
    struct range_count *slots =
        capacity <= MAX_CAPACITY ? huge_calloc(capacity, sizeof(*slots)) : NULL;
    if (slots) {
        free(fold->slots);
        fold->slots = slots;
        fold->capacity = capacity;
    }
}

static ALWAYS_INLINE void count_range(void *context, const struct code_range *range,
                                      uint64_t target)
{
    const struct counting *counting = context;
    struct transfer_fold *fold = counting->fold;
    const struct space *target_space = mark_space(counting->mark, target);
    uint64_t hash =
        hash_u64((range->first << 16) + (range->last << 32) + target + (uintptr_t)range->space);
    for (;; hash++) {
        struct range_count *slot = &fold->slots[hash & (fold->capacity - 1)];
        if (unlikely(!slot->count)) {
            *slot = (struct range_count){1,      range->first, range->last,
                                         target, range->space, target_space};
            if (++fold->used > fold->capacity / 2)
                make_room(fold);
            return;
        }
        if (likely(slot->first == range->first && slot->last == range->last &&
                   slot->target == target && slot->space == range->space &&
                   slot->target_space == target_space)) {
            slot->count++;
            return;
        }
    }
}

struct error *transfer_fold_batch(struct transfer_fold *fold, const struct batch_view *view)
{
    if (!fold->capacity)
        make_room(fold);
    TRY_ALLOC(fold->capacity);

    struct code_range range = view->lead_in.range;
    for (size_t i = 0; i + 1 < view->batch->marks.count; i++) {
        const struct mark *mark = &view->batch->marks.items[i];
        if (mark_is_selected(view, mark))
            code_range_follow(&range, view, mark, count_range, &(struct counting){fold, mark});
        else
            code_range_follow(&range, view, mark, NULL, NULL);
    }
    return fold->failed ? error_no_memory() : NULL;
}

static bool move_list(struct transfer_counts *from, struct transfer_counts *to)
{
    vec_for_each (transfer, &from->list) {
        if (!vec_push(&to->list, *transfer))
            return false;
    }
    vec_deinit(&from->list);
    return true;
}

struct error *transfer_fold_finish(struct transfer_fold *fold, struct counts *counts)
{
    empty_table(fold);
    fold->settled = 0;
    if (fold->failed || !move_list(&fold->branches, &counts->branches) ||
        !move_list(&fold->ranges, &counts->ranges))
        return error_no_memory();
    return NULL;
}

void transfer_fold_deinit(struct transfer_fold *fold)
{
    free(fold->slots);
    vec_deinit(&fold->branches.list);
    vec_deinit(&fold->ranges.list);
}
