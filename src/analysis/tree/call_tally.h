/*
 * What one worker has seen of the call stacks, and what each cost. All zeros is an empty tally.
 *
 * The callers below a root may come to light much later, and on another worker. So the stacks
 * are kept apart by root, and joined at the end.
 */
#ifndef PTSCOPE_ANALYSIS_TREE_CALL_TALLY_H
#define PTSCOPE_ANALYSIS_TREE_CALL_TALLY_H

#include "analysis/tree/node_store.h"
#include "base/map.h"

/* So that two workers never write to one cache line. */
enum {
    TALLY_ALIGNMENT = 64
};

/* The top of the stacks that one thread ran on one root. */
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

enum {
    STACK_BOOKMARKS = 256
};

struct call_tally {
    _Alignas(TALLY_ALIGNMENT) struct node_store store;
    uint32_t node; /* of the stack that is shown */
    VEC(struct stack_origin) origins;
    struct map origin_numbers; /* by thread and root; one more than the index */
    VEC(struct root_link) links;
    VEC(const struct frame *) path;
    struct stack_bookmark bookmarks[STACK_BOOKMARKS];
    struct map threads; /* copies, by index */
    struct arena arena;
};

/* As a visitor's `event` and `pairs`. */
MUST_USE struct error *call_tally_take(struct call_tally *tally, const struct call_event *event);
MUST_USE struct error *call_tally_take_pairs(struct call_tally *tally, struct paired_ops *ops);

/* The top of a thread's stacks on a root, added if it is new. NO_NODE if memory ran out. */
uint32_t call_tally_origin(struct call_tally *tally, const struct traced_thread *thread,
                           uint32_t root);

/* Replaces the tree with one that has a top for each origin, in order. False if memory ran out. */
MUST_USE bool call_tally_lay_out(const struct call_tally *tally, struct call_tree *tree);

/* Drops the stacks, but keeps the threads and the links. No stack may be shown. */
void call_tally_drop_stacks(struct call_tally *tally);

/* Leaves an empty tally. */
void call_tally_deinit(struct call_tally *tally);

/* An array of them, or NULL. Free it after deinitialising each. */
struct call_tally *call_tallies_create(unsigned count);

/*
 * The call stacks with the most instructions, in bounded memory.
 *
 * Up to its limit of stacks, it is exact. Beyond that, the lighter half are dropped from time to
 * time, and their costs go to their callers. One that comes back has lost at most the weight at
 * which stacks were last dropped, and is credited with that when the next are chosen. So no heavy
 * stack is missed for having begun late: this is Manku and Motwani's lossy counting. What is
 * dropped depends on the order in which tallies are added.
 */

struct heavy_stacks;

MUST_USE struct error *heavy_stacks_create(size_t limit, struct heavy_stacks **stacks);

/* Accepts NULL. */
void heavy_stacks_destroy(struct heavy_stacks *stacks);

/* Any thread may call this. False if memory ran out, as for the next. */
MUST_USE bool heavy_stacks_add(struct heavy_stacks *stacks, const struct call_tally *tally);

/* Once for each tally, after the pass. */
MUST_USE bool heavy_stacks_add_links(struct heavy_stacks *stacks, const struct call_tally *tally);

/* How many instructions a node's total may lack, for each root of its thread. 0 if it is exact. */
uint64_t heavy_stacks_shortfall(const struct heavy_stacks *stacks);

/* As tree_fold_finish(). Each thread's total and greatest depth are exact. */
MUST_USE struct error *heavy_stacks_finish(struct heavy_stacks *stacks, struct call_tree *tree);

#endif
