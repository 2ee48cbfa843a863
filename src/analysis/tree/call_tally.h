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

#endif
