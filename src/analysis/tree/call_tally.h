/*
 * What one worker has seen of the call stacks, and what each cost. All zeros is an empty tally.
 *
 * The callers below a root may come to light much later, and on another worker. So the stacks
 * are kept apart by root, and joined at the end.
 */
#ifndef PTSCOPE_ANALYSIS_TREE_CALL_TALLY_H
#define PTSCOPE_ANALYSIS_TREE_CALL_TALLY_H

#include "analysis/core/inlined.h"
#include "analysis/tree/node_store.h"

/* Tallies are aligned so that two workers never write to one cache line. */
enum {
    TALLY_ALIGNMENT = 64
};

/* The node under which lie all the stacks that one thread ran on one root. */
struct stack_origin {
    const struct traced_thread *thread;
    uint32_t root;
    uint32_t node;
};

/* `caller`, on the root `outer`, is what called everything on the root `inner`. */
struct root_link {
    uint32_t inner;
    uint32_t outer;
    const struct function *caller;
};

/* Where a stack was left, so that showing it again need not go through all its frames. */
struct stack_bookmark {
    const struct traced_thread *thread;
    uint32_t stack;
    uint32_t showing;
    uint32_t root;
    uint32_t node;
};

/* The node that an op has led to from another. The other members are the op's. */
struct known_call {
    const struct function *function;
    const struct function *scope;
    uint32_t caller;
    uint32_t callee;
    uint16_t flags;
    uint8_t kind;
};

enum {
    STACK_BOOKMARKS = 256,
    KNOWN_CALLS = 2048,
};

struct call_tally {
    _Alignas(TALLY_ALIGNMENT) struct node_store store;
    uint32_t node; /* The node of the stack that is shown. */
    VEC(struct stack_origin) origins;
    struct map origin_numbers; /* Maps thread and root to an index of `origins`, plus 1. */
    VEC(struct root_link) links;
    VEC(const struct frame *) path;
    struct stack_bookmark bookmarks[STACK_BOOKMARKS];
    struct known_call known_calls[KNOWN_CALLS];
    struct map threads; /* Maps a thread's index to a copy of the thread. */
    struct arena arena;

    struct inlined_tally *inlined; /* NULL until a batch has inlined code. */
    struct inlined_walk walk;
    VEC(uint32_t) callers;      /* The nodes that the open paired calls return to. */
    const struct op_list *list; /* These three are about the batch that is being visited. */
    const struct stack_op
        *passed; /* The inlined code up to this op is done with. It may be NULL. */
    bool has_inlined;
};

/*
 * Where the table follows inlined functions, a tally must get each batch before its events. Below a
 * function's node is then one for each of its scopes, with that code's cost and its callees.
 */
MUST_USE struct error *call_tally_begin_batch(struct call_tally *tally,
                                              struct function_table *functions,
                                              const struct batch_view *view);

/* Call this before the nodes are read. Returns false if memory ran out. */
MUST_USE bool call_tally_settle_inlined(struct call_tally *tally);

/* Counts for a node the inlined code from `passed` up to an op. */
void call_tally_count_inlined(struct call_tally *tally, uint32_t node, const struct stack_op *op);

/* Does the same from the op just before this one, whose place on the clock is given. */
void call_tally_count_inlined_between(struct call_tally *tally, uint32_t node,
                                      const struct stack_op *op, const struct op_time *time);

/* These take what a visitor's `event` and `pairs` get. */
MUST_USE struct error *call_tally_take(struct call_tally *tally, const struct call_event *event);
MUST_USE struct error *call_tally_take_pairs(struct call_tally *tally, struct paired_ops *ops);

/* Finds or adds the origin of a thread and a root. Returns its node, or NO_NODE without memory. */
uint32_t call_tally_origin(struct call_tally *tally, const struct traced_thread *thread,
                           uint32_t root);

/* Replaces the tree with one that has a top for each origin. Returns false if memory ran out. */
MUST_USE bool call_tally_lay_out(const struct call_tally *tally, struct call_tree *tree);

/* Drops the stacks, but keeps the threads and the links. No stack may be shown. */
void call_tally_drop_stacks(struct call_tally *tally);

/* Leaves an empty tally. */
void call_tally_deinit(struct call_tally *tally);

/* Returns an array of empty tallies, or NULL. Free it after deinitialising each. */
struct call_tally *call_tallies_create(unsigned count);

/*
 * The call stacks with the most instructions, in bounded memory.
 *
 * Up to its limit of stacks, one pass keeps them all. Beyond that, the first pass only adds each
 * stack's total to a count-min sketch (Cormode and Muthukrishnan), whose estimates are never too
 * low. A second pass then counts exactly the stacks whose estimates are highest, and gives the cost
 * of the others to their callers. Both passes only add, so the result does not depend on how the
 * work is divided among the tallies, or on their order.
 */

struct heavy_stacks;

MUST_USE struct error *heavy_stacks_create(size_t limit, struct heavy_stacks **stacks);

void heavy_stacks_destroy(struct heavy_stacks *stacks);

/* These return false if memory ran out. Any thread may add a tally. */
MUST_USE bool heavy_stacks_add(struct heavy_stacks *stacks, const struct call_tally *tally);

/* Call this once for each tally, after the pass. */
MUST_USE bool heavy_stacks_add_links(struct heavy_stacks *stacks, const struct call_tally *tally);

/* Call this after the first pass. If it returns true, all must be added once more. */
bool heavy_stacks_start_second_pass(struct heavy_stacks *stacks);

/* Returns how many instructions a node's total may lack for each root of its thread, or 0. */
uint64_t heavy_stacks_shortfall(const struct heavy_stacks *stacks);

/* Works like tree_fold_finish(). Each thread's total and greatest depth are exact. */
MUST_USE struct error *heavy_stacks_finish(struct heavy_stacks *stacks, struct call_tree *tree);

#endif
