/*
 * The `calls` question: what some calls did, as trees in the order in which it happened (see
 * docs/commands/calls.md).
 *
 * A node stands for calls of one function from one caller. A call that repeats the one before it is
 * folded into that one's node. The callees of such a node have no single order, and neither do
 * those of a caller that makes very many calls, so there each function gets one node.
 */
#ifndef PTSCOPE_ANALYSIS_CALLS_CALLS_QUESTION_H
#define PTSCOPE_ANALYSIS_CALLS_CALLS_QUESTION_H

#include "analysis/pass/question.h"

struct folded_call {
    const struct function *function; /* It is NULL at the top of a tree. */
    uint32_t caller;                 /* These four are indexes in the tree, where 0 is the top. */
    uint32_t first_callee;
    uint32_t last_callee;
    uint32_t next;
    uint32_t callee_count;
    uint32_t flags; /* Those of FRAME_INEXACT and FRAME_UNWOUND that any of its frames had. */
    bool is_tail_call;
    uint64_t calls;
    uint64_t longest; /* The length of the longest of them. */
    struct cost total;
};

/* All that one thread did, or one call, or all the calls of the function on one thread. */
struct folded_tree {
    VEC(struct folded_call) nodes;
    struct map latest; /* Maps a caller and a function to the last node for them. */
    uint32_t sealed;   /* The last node at the top when the tree was sealed, or 0. */
    struct traced_thread thread;
    struct cost begin; /* The moment at which its first call began. */
};

/* A frame that is open, and the node that it is folded into. */
struct open_node {
    uint32_t node;
    int32_t level;
    struct cost begin;
    bool is_nested; /* A frame further down has the same node, and so counts the time. */
    bool is_folded; /* The node, or one above it, stands for several calls. */
};

/* Each of these returns false if memory ran out. A tree starts as zeros. */

/* Opens a call under `caller`, which is NULL for the top, and fills in `open`. */
MUST_USE bool folded_tree_enter(struct folded_tree *tree, const struct open_node *caller,
                                const struct function *function, struct open_node *open);

/* Keeps the calls that are at the top apart from later ones. */
void folded_tree_seal(struct folded_tree *tree);

/* Makes a function that has been found the caller of all that is at the top and is not sealed. */
MUST_USE bool folded_tree_add_caller(struct folded_tree *tree, const struct function *function,
                                     struct open_node *open);

/* Gives each function one node wherever the order of the calls is not the same every time. */
MUST_USE bool folded_tree_settle(struct folded_tree *tree);

void folded_tree_deinit(struct folded_tree *tree);

struct calls_options {
    const char *name; /* The function as typed, or NULL for everything. */
    uint64_t slowest; /* If not 0, so many calls are kept, each as a tree of its own. */
    uint64_t depth;   /* The levels of callees to show, or UINT64_MAX. */
    uint64_t least_length;
    bool has_limits; /* One of the last two has been given, so nothing else is left out. */
};

struct calls_question {
    struct calls_options options;
    VEC(struct folded_tree) trees; /* The slowest first, or else in order of thread. */
    uint64_t call_count;           /* How many outermost calls of the function there were. */
    bool has_time;
    struct arena arena;
};

extern const struct question_ops calls_question_ops;

/* Returns a call's length: its time or, in a trace without time, its instructions. */
static inline uint64_t calls_length(const struct calls_question *question, struct cost cost)
{
    return question->has_time ? cost.time : cost.instructions;
}

#endif
