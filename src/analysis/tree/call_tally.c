#include "analysis/tree/call_tally.h"

static const struct traced_thread *keep_thread(struct call_tally *tally,
                                               const struct traced_thread *thread)
{
    struct traced_thread *kept = map_get(&tally->threads, thread->index);
    if (kept)
        return kept;
    kept = traced_thread_copy(thread, &tally->arena);
    return kept && map_put(&tally->threads, thread->index, kept) ? kept : NULL;
}

uint32_t call_tally_origin(struct call_tally *tally, const struct traced_thread *thread,
                           uint32_t root)
{
    uint64_t key = (uint64_t)thread->index << 32 | root;
    uintptr_t number = (uintptr_t)map_get(&tally->origin_numbers, key);
    if (number)
        return tally->origins.items[number - 1].node;

    struct stack_origin origin = {keep_thread(tally, thread), root,
                                  node_store_add_top(&tally->store)};
    if (!origin.thread || origin.node == NO_NODE || !vec_push(&tally->origins, origin) ||
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): a number, never followed */
        !map_put(&tally->origin_numbers, key, (void *)tally->origins.count))
        return NO_NODE;
    return origin.node;
}

/* Returns the node that a call from a scope goes under. The scope may be NULL. */
static ALWAYS_INLINE uint32_t call_site(struct node_store *store, uint32_t caller,
                                        const struct function *scope)
{
    bool is_inlined =
        scope && caller != NO_NODE && store->nodes.items[caller].function == scope->host;
    return is_inlined ? node_store_child(store, caller, scope) : caller;
}

/* Returns the node of the function that has called a node's. */
static ALWAYS_INLINE uint32_t caller_of(const struct node_store *store, uint32_t node)
{
    uint32_t parent = store->nodes.items[node].parent;
    const struct stored_node *stored = &store->nodes.items[parent];
    return stored->function && stored->function->host ? stored->parent : parent;
}

static ALWAYS_INLINE uint32_t enter(struct node_store *store, uint32_t parent,
                                    const struct function *function, bool is_call)
{
    uint32_t node = likely(parent != NO_NODE) ? node_store_child(store, parent, function) : NO_NODE;
    if (likely(node != NO_NODE))
        store->nodes.items[node].calls += is_call;
    return node;
}

static struct error *find_stack(struct call_tally *tally, const struct call_event *event)
{
    const struct stack_bookmark *left = &tally->bookmarks[event->stack % STACK_BOOKMARKS];
    if (left->stack == event->stack && left->showing + 1 == event->showing &&
        left->root == event->root && left->thread == event->thread) {
        tally->node = left->node;
        return NULL;
    }

    tally->path.count = 0;
    for (const struct frame *frame = event->frame; frame; frame = frame->caller) {
        TRY_ALLOC(vec_push(&tally->path, frame));
    }
    uint32_t node = call_tally_origin(tally, event->thread, event->root);
    for (size_t i = tally->path.count; i-- && node != NO_NODE;) {
        const struct frame *frame = tally->path.items[i];
        node = enter(&tally->store, call_site(&tally->store, node, frame->call_scope),
                     frame->function, false);
    }
    tally->node = node;
    return node == NO_NODE ? error_no_memory() : NULL;
}

static ALWAYS_INLINE bool may_have_inlined(const struct call_tally *tally, uint32_t node)
{
    return function_has_run_inlined(tally->store.nodes.items[node].function);
}

/* A node has no use for the time by stamps, whose place is that of the time of inlined code. */
static ALWAYS_INLINE void charge(struct call_tally *tally, uint32_t node, struct cost spent)
{
    spent.stamped = 0;
    node_store_charge(&tally->store, node, 0, spent);
}

struct error *call_tally_take(struct call_tally *tally, const struct call_event *event)
{
    const struct frame *frame = event->frame;
    if (event->kind == CALL_STEP)
        return NULL;
    if (tally->has_inlined && event->view && event->op) {
        if (event->kind != CALL_SHOW && may_have_inlined(tally, tally->node))
            call_tally_count_inlined(tally, tally->node, event->op);
        if (!tally->passed ||
            op_instructions(tally->list, event->op) > op_instructions(tally->list, tally->passed))
            tally->passed = event->op;
    }
    if (event->inner_root &&
        !vec_push(&tally->links,
                  (struct root_link){event->inner_root, event->root, frame->function}))
        return error_no_memory();
    if (event->kind == CALL_SHOW || event->inner_root)
        return find_stack(tally, event);

    charge(tally, tally->node, event->spent);
    if (event->kind == CALL_LEAVE) {
        tally->node = caller_of(&tally->store, tally->node);
    } else if (event->kind == CALL_HIDE) {
        tally->bookmarks[event->stack % STACK_BOOKMARKS] = (struct stack_bookmark){
            event->thread, event->stack, event->showing, event->root, tally->node};
    } else if (event->kind == CALL_ENTER) {
        bool is_call = !(frame->flags & FRAME_FOUND) && !event->is_repeat;
        tally->node = enter(&tally->store, call_site(&tally->store, tally->node, frame->call_scope),
                            frame->function, is_call);
    }
    return tally->node == NO_NODE ? error_no_memory() : NULL;
}

/* Returns the node that a paired call or tail call leads to. */
static NEVER_INLINE uint32_t find_callee(struct call_tally *tally, uint32_t node,
                                         const struct stack_op *op, struct known_call *known)
{
    struct node_store *store = &tally->store;
    const struct stored_node *top = &store->nodes.items[node];
    bool is_tail_call = op->kind == OP_TAIL_CALL;
    bool is_call = is_tail_call || !(flags_of_call(op, top->function) & FRAME_FOUND);
    uint32_t callee =
        enter(store, is_tail_call ? top->parent : call_site(store, node, op->call_scope),
              op->function, is_call);
    if (is_call && callee != NO_NODE)
        *known =
            (struct known_call){op->function, op->call_scope, node, callee, op->flags, op->kind};
    return callee;
}

/* Where the paired ops have come to. */
struct pair_cursor {
    const struct stack_op *op; /* The next to be taken. */
    uint32_t node;
    struct stored_node *nodes; /* Those of the store, which move when it grows. */
    uint32_t *callers;         /* The end of the nodes that the open calls return to. */
};

/* Moves on past a paired op. Returns false if memory ran out. */
static ALWAYS_INLINE bool follow_pair(struct call_tally *tally, struct pair_cursor *at)
{
    const struct stack_op *op = at->op++;
    if (op->kind == OP_RETURN) {
        at->node = *--at->callers;
        return true;
    }
    if (likely(op->kind != OP_TAIL_CALL))
        *at->callers++ = at->node;
    struct known_call *known = &tally->known_calls[op_hash(op, at->node) % KNOWN_CALLS];
    if (likely(known->caller == at->node && known->function == op->function &&
               known->scope == op->call_scope && known->flags == op->flags &&
               known->kind == op->kind)) {
        at->node = known->callee;
        at->nodes[at->node].calls++;
        return true;
    }
    at->node = find_callee(tally, at->node, op, known);
    at->nodes = tally->store.nodes.items;
    return at->node != NO_NODE;
}

/*
 * Takes the ops after one that has been taken, for as long as they have its clock_base. The
 * difference of their moments is then only in instructions and busy time.
 */
static NEVER_INLINE void take_plain_pairs(struct call_tally *tally, const struct op_list *list,
                                          struct pair_cursor *cursor, const struct stack_op *end)
{
    struct pair_cursor at = *cursor;
    const struct op_time *time = &list->times.items[at.op - list->ops.items];
    const struct clock_base base = *interval_base(&list->clock, op_interval(list, at.op - 1));
    for (; at.op < end && op_is_paired_transfer(at.op) && time->interval < base.end; time++) {
        if (unlikely(function_has_run_inlined(at.op[-1].function)) && tally->has_inlined) {
            call_tally_count_inlined_between(tally, at.node, at.op, time);
            at.nodes = tally->store.nodes.items;
        }
        struct cost *self = &at.nodes[at.node].self;
        uint64_t busy = time->time - time[-1].time;
        self->instructions += (uint64_t)at.op->position - at.op[-1].position;
        self->busy += busy;
        self->millicycles += busy * base.megahertz;
        self->time += busy;
        if (unlikely(!follow_pair(tally, &at)))
            break;
    }
    *cursor = at;
}

struct error *call_tally_take_pairs(struct call_tally *tally, struct paired_ops *ops)
{
    const struct op_list *list = ops->list;
    const struct stack_op *end = list->ops.items + ops->end;
    TRY_ALLOC(vec_reserve(&tally->callers, list->nesting + 1UL));
    struct pair_cursor at = {list->ops.items + ops->first, tally->node,
                             .callers = tally->callers.items};
    while (at.op < end && at.node != NO_NODE) {
        if (!op_is_paired_transfer(at.op)) {
            at.op++;
            continue;
        }
        if (tally->has_inlined && may_have_inlined(tally, at.node))
            call_tally_count_inlined(tally, at.node, at.op);
        charge(tally, at.node, cost_minus(op_moment(list, at.op), ops->reached));
        at.nodes = tally->store.nodes.items;
        if (follow_pair(tally, &at))
            take_plain_pairs(tally, list, &at, end);
        tally->passed = at.op - 1;
        ops->reached = op_moment(list, at.op - 1);
    }
    return at.node == NO_NODE ? error_no_memory() : NULL;
}

bool call_tally_lay_out(const struct call_tally *tally, struct call_tree *tree)
{
    uint32_t *tops = calloc(tally->origins.count + 1, sizeof(*tops));
    for (size_t i = 0; tops && i < tally->origins.count; i++)
        tops[i] = tally->origins.items[i].node;
    bool has_room =
        tops && node_store_lay_out(&tally->store, tops, tally->origins.count, false, tree);
    free(tops);
    return has_room;
}

void call_tally_drop_stacks(struct call_tally *tally)
{
    node_store_clear(&tally->store);
    tally->origins.count = 0;
    memset(tally->known_calls, 0, sizeof(tally->known_calls));
    memset(tally->bookmarks, 0, sizeof(tally->bookmarks));
    map_deinit(&tally->origin_numbers);
}

void call_tally_deinit(struct call_tally *tally)
{
    free(tally->inlined);
    node_store_deinit(&tally->store);
    vec_deinit(&tally->origins);
    map_deinit(&tally->origin_numbers);
    vec_deinit(&tally->links);
    vec_deinit(&tally->path);
    inlined_walk_deinit(&tally->walk);
    vec_deinit(&tally->callers);
    map_deinit(&tally->threads);
    arena_deinit(&tally->arena);
    *tally = (struct call_tally){0};
}

struct call_tally *call_tallies_create(unsigned count)
{
    struct call_tally *tallies = aligned_alloc(TALLY_ALIGNMENT, count * sizeof(*tallies));
    for (unsigned i = 0; tallies && i < count; i++)
        tallies[i] = (struct call_tally){0};
    return tallies;
}
