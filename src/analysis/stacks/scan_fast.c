/*
 * The hot loop of a scan, which keeps its state in registers. It takes hops, plain calls, their
 * returns and jumps through tables. It stops before anything else, and leaves the scanner as the
 * general loop in scan_flow.c would have left it.
 */
#include "analysis/stacks/scanner.h"

enum {
    MAX_FRESH_CALLS = 64
};

/* A call that this loop has opened. Most return soon, so the pairing is told only of the rest. */
struct fresh_call {
    const struct stack_op *op;
    const struct function *caller;
};

struct fast_scan {
    const uint32_t *next; /* The entry that the flow has arrived at. */
    const struct site *site;
    uint64_t ip;
    uint32_t position;
    struct stack_op *op;      /* Where the next op is written. */
    struct fresh_call *fresh; /* Likewise. */

    /* These seldom change. */
    struct scanner *scanner;
    const struct site *sites;
    const uint8_t *hops;
    const uint32_t *last;     /* No entry from here on is taken, so a branch has its successor. */
    const uint32_t *span_end; /* That of the scanner's mark. */
    const struct stack_op *end_of_ops;
    struct fresh_call *first_fresh;
    struct fresh_call *deepest; /* The list's nesting allows for the calls below this. */
    uint16_t flags;             /* Those that every op has. */
};

static ALWAYS_INLINE const struct site *site_of(const struct fast_scan *fast, uint32_t entry)
{
    return &fast->sites[entry >> ENTRY_TAG_BITS];
}

static ALWAYS_INLINE void take_hops(struct fast_scan *fast)
{
    for (unsigned count; fast->next < fast->last && (count = fast->hops[*fast->next]); fast->next++)
        fast->position += count;
    fast->ip -= fast->site->position;
    fast->site = site_of(fast, *fast->next);
    fast->ip += fast->site->position;
}

/* Makes the scanner's mark that of an entry, and returns the end of its span. */
static const uint32_t *enter_span(struct scanner *scanner, const uint32_t *entry)
{
    const struct batch *batch = scanner->view->batch;
    scanner->mark = mark_of_entry(batch, scanner->mark, entry);
    return batch->flow.items + batch->marks.items[scanner->mark + 1].position;
}

/* Adds the op of the current block's branch, whose last word is `branch`. */
static ALWAYS_INLINE void add_op(struct fast_scan *fast, enum op_kind kind, const struct site *to,
                                 uint64_t address, const uint32_t *branch, const uint32_t *next)
{
    if (unlikely(branch >= fast->span_end))
        fast->span_end = enter_span(fast->scanner, branch);
    *fast->op++ = (struct stack_op){
        .function = to->function,
        .address = address,
        .position = fast->position + fast->site->count,
        .mark = fast->scanner->mark,
        .kind = (uint8_t)kind,
        .flags = fast->flags | (to->is_entry ? OP_TO_ENTRY : 0),
        .call_scope = kind == OP_CALL ? fast->site->call_scope : NULL,
        .entry = next,
    };
}

/* Returns how many calls may be fresh before the list's nesting must be looked at again. */
static size_t known_depth(const struct pairing *pairing)
{
    return MIN(pairing->list->nesting - pairing->open.count, (size_t)MAX_FRESH_CALLS);
}

static ALWAYS_INLINE bool open_call(struct fast_scan *fast)
{
    if (unlikely(fast->fresh == fast->deepest)) {
        struct pairing *pairing = &fast->scanner->pairing;
        size_t depth = (size_t)(fast->fresh - fast->first_fresh);
        if (depth == MAX_FRESH_CALLS)
            return false;
        pairing->list->nesting =
            MAX(pairing->list->nesting, (uint32_t)(pairing->open.count + depth + 1));
        fast->deepest = fast->first_fresh + known_depth(pairing);
    }
    *fast->fresh++ = (struct fresh_call){fast->op, fast->site->function};
    return true;
}

static ALWAYS_INLINE bool close_call(struct fast_scan *fast, const struct site *to, uint64_t target)
{
    if (unlikely(fast->fresh == fast->first_fresh))
        return pairing_close_call(&fast->scanner->pairing, target, to->function);
    if (unlikely(fast->fresh[-1].op->address != target || fast->fresh[-1].caller != to->function))
        return false;
    fast->fresh--;
    return true;
}

/* Takes the branch of the current block, whose last word is `branch`. Returns false, and changes
 * nothing, unless both ends of the branch are plain sites. */
static ALWAYS_INLINE bool take_transfer(struct fast_scan *fast, const uint32_t *branch)
{
    const struct site *site = fast->site;
    if (unlikely(!site->is_plain || site->transfer == TRANSFER_DIRECT || branch >= fast->last ||
                 fast->op == fast->end_of_ops))
        return false;

    const uint32_t *next = branch + 1;
    uint64_t after = fast->ip + site->size;
    uint64_t target = after + (uint64_t)site->displacement;
    if (site->transfer != TRANSFER_CALL) {
        memcpy(&target, next, sizeof(target));
        next += ENTRY_ADDRESS_WORDS;
    }
    const struct site *to = site_of(fast, *next);
    if (unlikely(!to->is_plain || is_kernel_address(target ^ fast->ip)))
        return false;
    if (site->transfer == TRANSFER_INDIRECT_JUMP) {
        if (unlikely(to->function != site->function || to->is_entry))
            return false;
    } else if (site->transfer == TRANSFER_RETURN) {
        if (!close_call(fast, to, target))
            return false;
        add_op(fast, OP_RETURN, to, target, branch, next);
    } else {
        if (!open_call(fast))
            return false;
        add_op(fast, OP_CALL, to, after, branch, next);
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
    if (branch >= fast->last || *branch != *fast->next || before.first != 0 ||
        before.count + 1U != fast->site->count)
        return false;

    uint32_t entry = entry_of_whole(branch);
    if (!fast->hops[entry])
        return entry & ENTRY_TAKEN && take_transfer(fast, branch + ENTRY_PART_WORDS - 1);
    fast->position += fast->site->count;
    fast->next = branch + ENTRY_PART_WORDS;
    return true;
}

/* Takes an entry that is no hop. Returns false, and changes nothing, if it is not a plain case. */
static ALWAYS_INLINE bool take_entry(struct fast_scan *fast)
{
    uint32_t tag = *fast->next & (ENTRY_PART | ENTRY_TAKEN);
    if (likely(tag == ENTRY_TAKEN))
        return take_transfer(fast, fast->next);
    return tag == ENTRY_PART && take_split_block(fast);
}

const uint32_t *scan_fast(struct scanner *scanner, const uint32_t *next, const uint32_t *end)
{
    if (end - next <= 1 + ENTRY_ADDRESS_WORDS)
        return next;
    struct pairing *pairing = &scanner->pairing;
    struct op_list *list = pairing->list;
    struct fresh_call fresh[MAX_FRESH_CALLS];
    struct fast_scan fast = {
        .next = next,
        .ip = scanner->ip,
        .position = scanner->position,
        .op = list->ops.items + list->ops.count,
        .fresh = fresh,
        .scanner = scanner,
        .sites = scanner->sites->sites.items,
        .hops = scanner->sites->hops.items,
        .last = end - (1 + ENTRY_ADDRESS_WORDS),
        .span_end = next,
        .end_of_ops = list->ops.items + list->ops.capacity,
        .first_fresh = fresh,
        .deepest = fresh + known_depth(pairing),
        .flags = is_kernel_address(scanner->ip) ? OP_TO_KERNEL : 0,
    };
    fast.site = site_of(&fast, *next);
    do
        take_hops(&fast);
    while (likely(take_entry(&fast)));

    enter_span(scanner, fast.next);
    scanner->function = fast.site->function;
    scanner->ip = fast.ip;
    scanner->position = fast.position;
    list->ops.count = (size_t)(fast.op - list->ops.items);
    for (const struct fresh_call *call = fresh; call < fast.fresh; call++) {
        pairing_open_call(pairing, call->op->address, call->caller);
        pairing->failed |= !vec_push(&list->unpaired, (uint32_t)(call->op - list->ops.items));
    }
    return fast.next;
}
