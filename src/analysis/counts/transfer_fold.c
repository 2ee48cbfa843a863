#include "analysis/counts/transfer_fold.h"

#include "analysis/core/stretch.h"

enum {
    FIRST_CAPACITY = 1 << 12,
    MAX_CAPACITY = 1 << 19,
};

/* An empty slot has no count. */
struct stretch_count {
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

/* It has no module if nothing is mapped there. */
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

static void list_stretch(struct transfer_fold *fold, const struct stretch_count *slot)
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
            list_stretch(fold, &fold->slots[i]);
        fold->slots[i].count = 0;
    }
    fold->used = 0;
    if (fold->branches.list.count + fold->ranges.list.count > 2 * fold->settled + MAX_CAPACITY) {
        transfer_counts_settle(&fold->branches);
        transfer_counts_settle(&fold->ranges);
        fold->settled = fold->branches.list.count + fold->ranges.list.count;
    }
}

/* Leaves an empty table, which is a larger one if that is allowed and can be had. */
static void make_room(struct transfer_fold *fold)
{
    empty_table(fold);
    size_t capacity = fold->capacity ? 4 * fold->capacity : FIRST_CAPACITY;
    struct stretch_count *slots =
        capacity <= MAX_CAPACITY ? calloc(capacity, sizeof(*slots)) : NULL;
    if (slots) {
        free(fold->slots);
        fold->slots = slots;
        fold->capacity = capacity;
    }
}

static ALWAYS_INLINE void count_stretch(void *context, const struct stretch *stretch,
                                        uint64_t target)
{
    const struct counting *counting = context;
    struct transfer_fold *fold = counting->fold;
    const struct space *target_space = mark_space(counting->mark, target);
    uint64_t hash = hash_u64((stretch->first << 16) + (stretch->last << 32) + target +
                             (uintptr_t)stretch->space);
    for (;; hash++) {
        struct stretch_count *slot = &fold->slots[hash & (fold->capacity - 1)];
        if (unlikely(!slot->count)) {
            *slot = (struct stretch_count){1,      stretch->first, stretch->last,
                                           target, stretch->space, target_space};
            if (++fold->used > fold->capacity / 2)
                make_room(fold);
            return;
        }
        if (likely(slot->first == stretch->first && slot->last == stretch->last &&
                   slot->target == target && slot->space == stretch->space &&
                   slot->target_space == target_space)) {
            slot->count++;
            return;
        }
    }
}

struct error *transfer_fold_piece(struct transfer_fold *fold, const struct piece *piece)
{
    if (!fold->capacity)
        make_room(fold);
    if (!fold->capacity)
        return error_no_memory();

    struct stretch stretch = piece->lead_in.stretch;
    for (size_t i = 0; i + 1 < piece->batch->marks.count; i++) {
        const struct mark *mark = &piece->batch->marks.items[i];
        if (piece_selects(piece, mark))
            stretch_follow(&stretch, piece, mark, count_stretch, &(struct counting){fold, mark});
        else
            stretch_follow(&stretch, piece, mark, NULL, NULL);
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
