/*
 * The hot loop of a scan. It takes hops, plain calls, their returns and jumps through tables, with
 * its state in registers. It stops before anything else, and leaves what arrive() would have left.
 */
#include "analysis/stacks/scanner.h"

struct dash {
    const struct site_table *table;
    const struct batch *batch;
    const uint32_t *next; /* an entry that the flow has arrived at */
    const uint32_t *end;
    const struct site *site;
    uint64_t ip;
    uint32_t position;
    uint32_t mark; /* no later than the entry's */

    struct pairing *pairing;
    struct move *move; /* these three are where the next is written */
    uint32_t *unpaired;
    struct open_call *open;
    const struct move *end_of_room; /* for any of them */
};

static ALWAYS_INLINE const struct site *site_of(const struct dash *dash, uint32_t entry)
{
    return &dash->table->sites.items[entry >> ENTRY_TAG_BITS];
}

/* Never of the last word, so that an entry is left to tell the address. */
static ALWAYS_INLINE void take_hops(struct dash *dash)
{
    const uint8_t *hops = dash->table->hops.items;
    const uint32_t *last = dash->end - 1;
    for (unsigned count; dash->next < last && (count = hops[*dash->next]); dash->next++)
        dash->position += count;
    dash->ip -= dash->site->position;
    dash->site = site_of(dash, *dash->next);
    dash->ip += dash->site->position;
}

static ALWAYS_INLINE void add_move(struct dash *dash, enum move_kind kind, const struct site *to,
                                   uint64_t address, const uint32_t *branch)
{
    unsigned flags =
        (to->is_entry ? MOVE_TO_ENTRY : 0U) | (is_kernel_address(dash->ip) ? MOVE_TO_KERNEL : 0U);
    uint32_t position = dash->position + dash->site->count;
    dash->mark = mark_of_entry(dash->batch, dash->mark, branch);
    *dash->move++ = (struct move){to->function, address,       position,       0,
                                  dash->mark,   (uint8_t)kind, (uint16_t)flags};
}

static ALWAYS_INLINE void open_call(struct dash *dash, uint64_t return_address)
{
    struct move_list *list = dash->pairing->list;
    *dash->open++ = (struct open_call){return_address, dash->site->function,
                                       (size_t)(dash->unpaired - list->unpaired.items)};
    list->nesting = MAX(list->nesting, (uint32_t)(dash->open - dash->pairing->open.items));
    *dash->unpaired++ = (uint32_t)(dash->move - list->moves.items);
}

static ALWAYS_INLINE bool close_call(struct dash *dash, const struct site *to, uint64_t target)
{
    if (unlikely(dash->open == dash->pairing->open.items ||
                 dash->open[-1].return_address != target || dash->open[-1].caller != to->function))
        return false;
    dash->unpaired = dash->pairing->list->unpaired.items + (--dash->open)->unpaired;
    return true;
}

/* Of the block at hand, whose entry ends before `next`. Only between plain sites. */
static ALWAYS_INLINE bool take_transfer(struct dash *dash, const uint32_t *next)
{
    const struct site *site = dash->site;
    if (unlikely(!site->is_plain || site->transfer == TRANSFER_DIRECT ||
                 dash->end - next <= ENTRY_ADDRESS_WORDS || dash->move == dash->end_of_room))
        return false;

    const uint32_t *branch = next - 1;
    uint64_t after = dash->ip + site->size;
    uint64_t target = after + (uint64_t)site->displacement;
    if (site->transfer != TRANSFER_CALL) {
        memcpy(&target, next, sizeof(target));
        next += ENTRY_ADDRESS_WORDS;
    }
    const struct site *to = site_of(dash, *next);
    if (unlikely(!to->is_plain || is_kernel_address(target ^ dash->ip)))
        return false;
    if (is_call(site->transfer)) {
        open_call(dash, after);
        add_move(dash, MOVE_CALL, to, after, branch);
    } else if (site->transfer == TRANSFER_RETURN) {
        if (!close_call(dash, to, target))
            return false;
        add_move(dash, MOVE_RETURN, to, target, branch);
    } else if (to->function != site->function || to->is_entry) {
        return false;
    }

    dash->position += site->count;
    dash->next = next;
    dash->site = to;
    dash->ip = target;
    return true;
}

/* A new time splits a block before its branch. */
static ALWAYS_INLINE bool take_split_block(struct dash *dash)
{
    const uint32_t *branch = dash->next + ENTRY_PART_WORDS;
    struct entry_part before = entry_part_at(dash->next);
    if (dash->end - branch <= ENTRY_PART_WORDS || *branch != *dash->next || before.first != 0 ||
        before.count + 1U != dash->site->count)
        return false;

    uint32_t entry = entry_of_whole(branch);
    if (!dash->table->hops.items[entry])
        return entry & ENTRY_TAKEN && take_transfer(dash, branch + ENTRY_PART_WORDS);
    dash->position += dash->site->count;
    dash->next = branch + ENTRY_PART_WORDS;
    return true;
}

/* Leaves the entry alone if it returns false. */
static ALWAYS_INLINE bool take_entry(struct dash *dash)
{
    if (*dash->next & ENTRY_PART)
        return take_split_block(dash);
    return *dash->next & ENTRY_TAKEN && take_transfer(dash, dash->next + 1);
}

const uint32_t *scan_dash(struct scanner *scanner, const uint32_t *next, const uint32_t *end)
{
    struct pairing *pairing = &scanner->pairing;
    struct move_list *list = pairing->list;
    size_t room = MIN(vec_room(&list->unpaired), vec_room(&pairing->open));
    struct dash dash = {
        .table = scanner->sites,
        .batch = scanner->piece->batch,
        .next = next,
        .end = end,
        .ip = scanner->ip,
        .position = scanner->position,
        .mark = scanner->mark,
        .pairing = pairing,
        .move = list->moves.items + list->moves.count,
        .unpaired = list->unpaired.items + list->unpaired.count,
        .open = pairing->open.items + pairing->open.count,
    };
    dash.site = site_of(&dash, *next);
    dash.end_of_room = dash.move + MIN(room, vec_room(&list->moves));
    do
        take_hops(&dash);
    while (likely(take_entry(&dash)));

    scanner->function = dash.site->function;
    scanner->mark = mark_of_entry(dash.batch, dash.mark, dash.next);
    scanner->ip = dash.ip;
    scanner->position = dash.position;
    list->moves.count = (size_t)(dash.move - list->moves.items);
    list->unpaired.count = (size_t)(dash.unpaired - list->unpaired.items);
    pairing->open.count = (size_t)(dash.open - pairing->open.items);
    return dash.next;
}
