/*
 * The hot loop of a scan, which keeps its state in registers. It takes hops, plain calls, their
 * returns and jumps through tables. It stops before anything else, and leaves the scanner as the
 * general loop in scan_flow.c would have left it.
 */
#include "analysis/stacks/scanner.h"

struct fast_scan {
    const struct site_table *table;
    const struct batch *batch;
    const uint32_t *next; /* The entry that the flow has arrived at. */
    const uint32_t *end;
    const struct site *site;
    uint64_t ip;
    uint32_t position;
    uint32_t mark; /* The mark of that entry, or an earlier one. */

    struct pairing *pairing;
    struct stack_op *op; /* These three point to where the next item is written. */
    uint32_t *unpaired;
    struct open_call *open;
    const struct stack_op *end_of_room; /* When `op` gets here, one of the three may be full. */
};

static ALWAYS_INLINE const struct site *site_of(const struct fast_scan *fast, uint32_t entry)
{
    return &fast->table->sites.items[entry >> ENTRY_TAG_BITS];
}

/* Skips hops, but never the last word, since an entry must be left to tell the new address. */
static ALWAYS_INLINE void take_hops(struct fast_scan *fast)
{
    const uint8_t *hops = fast->table->hops.items;
    const uint32_t *last = fast->end - 1;
    for (unsigned count; fast->next < last && (count = hops[*fast->next]); fast->next++)
        fast->position += count;
    fast->ip -= fast->site->position;
    fast->site = site_of(fast, *fast->next);
    fast->ip += fast->site->position;
}

static ALWAYS_INLINE void add_op(struct fast_scan *fast, enum op_kind kind, const struct site *to,
                                 uint64_t address, const uint32_t *branch, const uint32_t *next)
{
    unsigned flags =
        (to->is_entry ? OP_TO_ENTRY : 0U) | (is_kernel_address(fast->ip) ? OP_TO_KERNEL : 0U);
    uint32_t position = fast->position + fast->site->count;
    fast->mark = mark_of_entry(fast->batch, fast->mark, branch);
    *fast->op++ = (struct stack_op){
        to->function,           address, position, 0, fast->mark, (uint8_t)kind, (uint16_t)flags,
        fast->site->call_scope, next};
}

static ALWAYS_INLINE void open_call(struct fast_scan *fast, uint64_t return_address)
{
    struct op_list *list = fast->pairing->list;
    *fast->open++ = (struct open_call){return_address, fast->site->function,
                                       (size_t)(fast->unpaired - list->unpaired.items)};
    list->nesting = MAX(list->nesting, (uint32_t)(fast->open - fast->pairing->open.items));
    *fast->unpaired++ = (uint32_t)(fast->op - list->ops.items);
}

static ALWAYS_INLINE bool close_call(struct fast_scan *fast, const struct site *to, uint64_t target)
{
    if (unlikely(fast->open == fast->pairing->open.items ||
                 fast->open[-1].return_address != target || fast->open[-1].caller != to->function))
        return false;
    fast->unpaired = fast->pairing->list->unpaired.items + (--fast->open)->unpaired;
    return true;
}

/* Takes the branch of the current block, whose entry ends before `next`. Returns false, and changes
 * nothing, unless both ends of the branch are plain sites. */
static ALWAYS_INLINE bool take_transfer(struct fast_scan *fast, const uint32_t *next)
{
    const struct site *site = fast->site;
    if (unlikely(!site->is_plain || site->transfer == TRANSFER_DIRECT ||
                 fast->end - next <= ENTRY_ADDRESS_WORDS || fast->op == fast->end_of_room))
        return false;

    const uint32_t *branch = next - 1;
    uint64_t after = fast->ip + site->size;
    uint64_t target = after + (uint64_t)site->displacement;
    if (site->transfer != TRANSFER_CALL) {
        memcpy(&target, next, sizeof(target));
        next += ENTRY_ADDRESS_WORDS;
    }
    const struct site *to = site_of(fast, *next);
    if (unlikely(!to->is_plain || is_kernel_address(target ^ fast->ip)))
        return false;
    if (is_call(site->transfer)) {
        open_call(fast, after);
        add_op(fast, OP_CALL, to, after, branch, next);
    } else if (site->transfer == TRANSFER_RETURN) {
        if (!close_call(fast, to, target))
            return false;
        add_op(fast, OP_RETURN, to, target, branch, next);
    } else if (to->function != site->function || to->is_entry) {
        return false;
    }

    fast->position += site->count;
    fast->next = next;
    fast->site = to;
    fast->ip = target;
    return true;
}

/* Takes a block that a timestamp has split in two just before its branch. */
static ALWAYS_INLINE bool take_split_block(struct fast_scan *fast)
{
    const uint32_t *branch = fast->next + ENTRY_PART_WORDS;
    struct entry_part before = entry_part_at(fast->next);
    if (fast->end - branch <= ENTRY_PART_WORDS || *branch != *fast->next || before.first != 0 ||
        before.count + 1U != fast->site->count)
        return false;

    uint32_t entry = entry_of_whole(branch);
    if (!fast->table->hops.items[entry])
        return entry & ENTRY_TAKEN && take_transfer(fast, branch + ENTRY_PART_WORDS);
    fast->position += fast->site->count;
    fast->next = branch + ENTRY_PART_WORDS;
    return true;
}

/* Takes an entry that is no hop. Returns false, and changes nothing, if it is not a plain case. */
static ALWAYS_INLINE bool take_entry(struct fast_scan *fast)
{
    if (*fast->next & ENTRY_PART)
        return take_split_block(fast);
    return *fast->next & ENTRY_TAKEN && take_transfer(fast, fast->next + 1);
}

const uint32_t *scan_fast(struct scanner *scanner, const uint32_t *next, const uint32_t *end)
{
    struct pairing *pairing = &scanner->pairing;
    struct op_list *list = pairing->list;
    size_t room = MIN(vec_room(&list->unpaired), vec_room(&pairing->open));
    struct fast_scan fast = {
        .table = scanner->sites,
        .batch = scanner->view->batch,
        .next = next,
        .end = end,
        .ip = scanner->ip,
        .position = scanner->position,
        .mark = scanner->mark,
        .pairing = pairing,
        .op = list->ops.items + list->ops.count,
        .unpaired = list->unpaired.items + list->unpaired.count,
        .open = pairing->open.items + pairing->open.count,
    };
    fast.site = site_of(&fast, *next);
    fast.end_of_room = fast.op + MIN(room, vec_room(&list->ops));
    do
        take_hops(&fast);
    while (likely(take_entry(&fast)));

    scanner->function = fast.site->function;
    scanner->mark = mark_of_entry(fast.batch, fast.mark, fast.next);
    scanner->ip = fast.ip;
    scanner->position = fast.position;
    list->ops.count = (size_t)(fast.op - list->ops.items);
    list->unpaired.count = (size_t)(fast.unpaired - list->unpaired.items);
    pairing->open.count = (size_t)(fast.open - pairing->open.items);
    return fast.next;
}
