/*
 * The hot loop of a scan, which keeps its state in registers. It takes hops, jumps through tables,
 * and plain calls, tail calls and returns, also by way of a PLT stub. It stops before anything
 * else, and leaves the scanner as the general loop in scan_flow.c would have left it.
 */
#include <assert.h>

#include "analysis/stacks/scanner.h"

enum {
    MAX_FRESH_CALLS = 64,
    MOST_WORDS = 8192,
    END_MARGIN = ENTRY_INDIRECT_WORDS + 1,
};

/* A call that this loop has made an op of. Most return soon, so the pairing is told only of the
 * rest. A tail call has no caller. */
struct fresh_call {
    const struct stack_op *op;
    const struct function *caller;
};

struct fast_scan {
    const uint32_t *next; /* The entry that the flow has arrived at. */
    const struct site *site;
    uint64_t region; /* What is added to a site's position to give its address. */
    uint32_t position;
    struct stack_op *op;      /* Where the next op is written. */
    struct fresh_call *fresh; /* Likewise. */

    /* These seldom change. */
    struct scanner *scanner;
    const struct site *sites;
    const uint8_t *hops;
    const uint32_t *last;     /* No entry from here on is taken, so a branch has its successor. */
    const uint32_t *span_end; /* That of the scanner's mark. */
    struct fresh_call *first_fresh;
    struct fresh_call *deepest; /* The list's nesting allows for the calls below this. */
    uint64_t first_ip;          /* The loop neither enters nor leaves the kernel. */
    uint16_t flags;             /* Those that every op has. */
};

/* Where a branch leads, after any stub. */
struct arrival {
    const uint32_t *branch; /* The last word of the last branch's block. */
    const uint32_t *entry;
    const struct site *site;
    uint64_t ip;
    uint32_t stub_instructions;
};

static ALWAYS_INLINE const struct site *site_of(const struct fast_scan *fast, uint32_t entry)
{
    return &fast->sites[entry >> ENTRY_TAG_BITS];
}

/* Returns false if the entry is no hop. */
static ALWAYS_INLINE bool take_hop(struct fast_scan *fast)
{
    unsigned count = fast->hops[*fast->next];
    if (!count)
        return false;
    fast->position += count;
    fast->next++;
    return true;
}

static ALWAYS_INLINE void take_hops(struct fast_scan *fast)
{
    static_assert(END_MARGIN >= 4, "the hops between two looks at the end stay before it");
    while (likely(fast->next < fast->last) && take_hop(fast) && take_hop(fast) && take_hop(fast) &&
           take_hop(fast))
        continue;
    fast->site = site_of(fast, *fast->next);
}

static ALWAYS_INLINE uint64_t ip_of(const struct fast_scan *fast)
{
    return fast->region + fast->site->position;
}

static ALWAYS_INLINE void move_to(struct fast_scan *fast, const uint32_t *entry,
                                  const struct site *site, uint64_t ip)
{
    fast->next = entry;
    fast->region = ip - site->position;
}

/* Makes the scanner's mark that of an entry, and returns the end of its span. */
static const uint32_t *enter_span(struct scanner *scanner, const uint32_t *entry)
{
    const struct batch *batch = scanner->view->batch;
    scanner->mark = mark_of_entry(batch, scanner->mark, entry);
    return batch->flow.items + batch->marks.items[scanner->mark + 1].position;
}

/* Adds the op of the current block's branch. */
static ALWAYS_INLINE void add_op(struct fast_scan *fast, enum op_kind kind, uint64_t address,
                                 unsigned flags, const struct arrival *to)
{
    if (unlikely(to->branch >= fast->span_end))
        fast->span_end = enter_span(fast->scanner, to->branch);
    *fast->op++ = (struct stack_op){
        .function = to->site->function,
        .address = address,
        .position = fast->position + fast->site->count,
        .stub_instructions = to->stub_instructions,
        .mark = fast->scanner->mark,
        .kind = (uint8_t)kind,
        .flags = (uint16_t)(fast->flags | flags | (to->site->is_entry ? OP_TO_ENTRY : 0)),
        .call_scope = kind == OP_CALL ? fast->site->call_scope : NULL,
        .entry = to->entry,
    };
}

/* Returns how many calls may be fresh before the list's nesting must be looked at again. */
static size_t known_depth(const struct pairing *pairing)
{
    return MIN(pairing->list->nesting - pairing->open.count, (size_t)MAX_FRESH_CALLS);
}

static ALWAYS_INLINE bool open_call(struct fast_scan *fast, const struct function *caller)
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
    *fast->fresh++ = (struct fresh_call){fast->op, caller};
    return true;
}

static ALWAYS_INLINE bool close_call(struct fast_scan *fast, const struct arrival *to)
{
    for (struct fresh_call *call = fast->fresh; likely(call > fast->first_fresh);) {
        if (likely((--call)->caller == to->site->function && call->op->address == to->ip)) {
            fast->fresh = call;
            return true;
        }
        if (call->caller)
            return false;
    }
    if (!pairing_close_call(&fast->scanner->pairing, to->ip, to->site->function))
        return false;
    fast->fresh = fast->first_fresh;
    return true;
}

static ALWAYS_INLINE struct arrival arrival_by_target(const struct fast_scan *fast,
                                                      const uint32_t *branch)
{
    struct arrival to = {branch, branch + ENTRY_INDIRECT_WORDS,
                         site_of(fast, branch[ENTRY_INDIRECT_WORDS]), .ip = 0};
    memcpy(&to.ip, branch + 1, sizeof(to.ip));
    return to;
}

/* Moves an arrival on through a stub of one block. Returns false if it is not at one. */
static ALWAYS_INLINE bool pass_stub(const struct fast_scan *fast, struct arrival *to)
{
    const struct site *stub = to->site;
    if (!stub->is_short_stub || to->entry >= fast->last ||
        (*to->entry & ENTRY_AFTER_GAP) != ENTRY_TAKEN)
        return false;
    *to = arrival_by_target(fast, to->entry);
    to->stub_instructions = stub->count;
    return to->site->is_plain;
}

/* Makes what op a branch needs. This and all below change nothing if they return false. */
static ALWAYS_INLINE bool take_arrival(struct fast_scan *fast, enum transfer transfer,
                                       const struct arrival *to, bool through_stub)
{
    const struct site *site = fast->site;
    unsigned flags = through_stub ? OP_INDIRECT : 0;
    if (unlikely(is_kernel_address(to->ip ^ fast->first_ip)))
        return false;
    if (transfer == TRANSFER_RETURN) {
        if (through_stub || !close_call(fast, to))
            return false;
        add_op(fast, OP_RETURN, to->ip, 0, to);
    } else if (is_call(transfer)) {
        if (!open_call(fast, site->function))
            return false;
        add_op(fast, OP_CALL, ip_of(fast) + site->size, flags, to);
    } else if (to->site->is_entry) {
        flags |= transfer == TRANSFER_INDIRECT_JUMP ? OP_INDIRECT : 0;
        if ((!flags && to->site->function == site->function) || !open_call(fast, NULL))
            return false;
        add_op(fast, OP_TAIL_CALL, to->ip, flags, to);
    } else if (through_stub || transfer == TRANSFER_DIRECT ||
               to->site->function != site->function) {
        return false; /* The general loop learns that a direct jump in a function is a hop. */
    }

    fast->position += site->count + to->stub_instructions;
    move_to(fast, to->entry, to->site, to->ip);
    return true;
}

static ALWAYS_INLINE bool take_branch(struct fast_scan *fast, enum transfer transfer,
                                      const uint32_t *branch)
{
    const struct site *site = fast->site;
    struct arrival to =
        transfer > TRANSFER_CALL
            ? arrival_by_target(fast, branch)
            : (struct arrival){branch, branch + 1, site_of(fast, branch[1]),
                               .ip = ip_of(fast) + site->size + (uint64_t)site->displacement};
    if (likely(to.site->is_plain))
        return take_arrival(fast, transfer, &to, false);
    return transfer != TRANSFER_RETURN && pass_stub(fast, &to) &&
           take_arrival(fast, transfer, &to, true);
}

/* Takes the branch of the current block, whose last word is `branch`, between two plain sites. */
static ALWAYS_INLINE bool take_transfer(struct fast_scan *fast, const uint32_t *branch)
{
    if (unlikely(!fast->site->is_plain) || unlikely(branch >= fast->last))
        return false;
    /* With a constant for the transfer, the compiler makes short code for each common one. */
    enum transfer transfer = fast->site->transfer;
    if (transfer == TRANSFER_RETURN)
        return take_branch(fast, TRANSFER_RETURN, branch);
    if (transfer == TRANSFER_CALL)
        return take_branch(fast, TRANSFER_CALL, branch);
    if (transfer == TRANSFER_INDIRECT_JUMP)
        return take_branch(fast, TRANSFER_INDIRECT_JUMP, branch);
    return take_branch(fast, transfer, branch);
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

/* Takes an entry that is no hop. */
static ALWAYS_INLINE bool take_entry(struct fast_scan *fast)
{
    uint32_t tag = *fast->next & (ENTRY_PART | ENTRY_TAKEN);
    if (likely(tag == ENTRY_TAKEN))
        return take_transfer(fast, fast->next);
    return tag == ENTRY_PART && take_split_block(fast);
}

/* Takes an entry that would be a hop, if it did not lead to another region. */
static ALWAYS_INLINE bool take_outer_edge(struct fast_scan *fast)
{
    const struct site *site = fast->site;
    uint32_t taken = *fast->next & ENTRY_TAKEN;
    if (!(site->outer_edges >> taken & 1) || *fast->next & ENTRY_PART || !site->is_plain ||
        (taken && site->transfer != TRANSFER_DIRECT) || fast->next >= fast->last)
        return false;
    const struct site *to = site_of(fast, fast->next[1]);
    if (to->function != site->function)
        return false;
    fast->position += site->count;
    move_to(fast, fast->next + 1, to,
            ip_of(fast) + site->size + (taken ? (uint64_t)site->displacement : 0));
    return true;
}

const uint32_t *scan_fast(struct scanner *scanner, const uint32_t *next, const uint32_t *end)
{
    if (end - next <= END_MARGIN)
        return next;
    struct pairing *pairing = &scanner->pairing;
    struct op_list *list = pairing->list;
    /* Each op takes a word of the flow, so the loop need not look whether it has room. */
    size_t words = MIN((size_t)(end - next) - END_MARGIN, (size_t)MOST_WORDS);
    if (!vec_reserve(&list->ops, words)) {
        pairing->failed = true;
        return next;
    }
    struct fresh_call fresh[MAX_FRESH_CALLS];
    struct fast_scan fast = {
        .next = next,
        .position = scanner->position,
        .op = list->ops.items + list->ops.count,
        .fresh = fresh,
        .scanner = scanner,
        .sites = scanner->sites->sites.items,
        .hops = scanner->sites->hops.items,
        .last = next + words,
        .span_end = next,
        .first_ip = scanner->ip,
        .first_fresh = fresh,
        .deepest = fresh + known_depth(pairing),
        .flags = is_kernel_address(scanner->ip) ? OP_TO_KERNEL : 0,
    };
    move_to(&fast, next, site_of(&fast, *next), scanner->ip);
    do
        take_hops(&fast);
    while (likely(take_entry(&fast)) || take_outer_edge(&fast));

    enter_span(scanner, fast.next);
    scanner->function = fast.site->function;
    scanner->ip = ip_of(&fast);
    scanner->position = fast.position;
    list->ops.count = (size_t)(fast.op - list->ops.items);
    for (const struct fresh_call *call = fresh; call < fast.fresh; call++) {
        if (call->caller)
            pairing_open_call(pairing, call->op->address, call->caller);
        pairing->failed |= !vec_push(&list->unpaired, (uint32_t)(call->op - list->ops.items));
    }
    return fast.next;
}
