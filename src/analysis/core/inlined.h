/*
 * Says which inlined calls the instructions of a batch are in.
 *
 * An inlined function gets no frame on the stacks that the resolver keeps, since optimised code
 * goes in and out of one every few instructions. A frame only notes the scope of its call. A
 * visitor that wants more follows the flow beside its events, with a walk.
 */
#ifndef PTSCOPE_ANALYSIS_CORE_INLINED_H
#define PTSCOPE_ANALYSIS_CORE_INLINED_H

#include "analysis/core/batch_clock.h"

/* Consecutive instructions of a block that are in one scope. */
struct scope_run {
    const struct function *scope;
    uint8_t first;
    uint8_t count;
};

/* The runs of a block's inlined code, in order. They outlive the block. */
struct block_scopes {
    size_t count;
    struct scope_run runs[];
};

struct walked_block {
    const struct block_scopes *scopes; /* NULL if it has no inlined code. */
    uint8_t count;                     /* 0 until the block has been looked at. */
    bool is_indirect;
};

/* Instructions of one block that ran one after another, at one pace. */
struct inlined_piece {
    const struct block_scopes *scopes;
    const struct interval *interval;
    uint32_t instructions; /* How many of the batch's come before it. */
    uint32_t block;        /* With the next two, this identifies the code. */
    uint8_t first;
    uint8_t count;
};

/* One worker's. Start with `functions` set, and the rest as zeros. */
struct inlined_walk {
    struct function_table *functions;
    VEC(struct walked_block) blocks; /* Indexed by id. */
    struct map steps; /* What stands for the block of a step's instruction, by its scope. */
    struct scope_cache step_scopes;
    struct arena arena;
    bool failed;

    const struct batch_view *view;
    const struct interval *interval;
    const struct mark *next_mark;
    const uint32_t *next; /* The next entry of the flow, and the end of its span. */
    const uint32_t *end;
    uint32_t instructions;     /* How many of the batch's have been passed. */
    struct inlined_piece rest; /* What is left of the entry before `next`. */
};

void inlined_walk_deinit(struct inlined_walk *walk);

void inlined_walk_begin(struct inlined_walk *walk, const struct batch_view *view,
                        const struct batch_clock *clock);

/* Returns what is known of a block's inlined code. */
struct walked_block inlined_walk_block(struct inlined_walk *walk, uint32_t id);

/* Passes over the instructions up to the batch's `end`th without a look at them. */
void inlined_walk_skip(struct inlined_walk *walk, uint32_t end);

/* Does the same at once, given the entry that runs next, and a mark and an interval not after it.
 */
void inlined_walk_jump(struct inlined_walk *walk, uint32_t end, const uint32_t *entry,
                       const struct mark *mark, const struct interval *interval);

/* Takes the next piece before `end`, whose `scopes` may be NULL. There must be one. */
struct inlined_piece inlined_walk_take(struct inlined_walk *walk, uint32_t end);

/*
 * Returns the number of the instruction, at most `end`, up to which the entries from `next` on are
 * in one span and at one pace. That is the walk's own number if it is not at the start of an entry.
 */
static inline uint32_t inlined_walk_limit(struct inlined_walk *walk, uint32_t end)
{
    if (walk->rest.count || walk->next == walk->end)
        return walk->instructions;
    while (walk->interval[1].first <= walk->instructions)
        walk->interval++;
    return MIN(MIN(end, walk->interval[1].first), mark_end(walk->next_mark - 1));
}

/* Returns the entry after one that is a whole block. */
static ALWAYS_INLINE const uint32_t *entry_after_whole(const uint32_t *entry, bool is_indirect)
{
    if (likely(!is_indirect))
        return entry + 1;
    /* As a conditional move, this would make each entry wait for the block before it. */
    __asm__("");
    return entry + 1 + (*entry & ENTRY_TAKEN) * ENTRY_ADDRESS_WORDS;
}

/*
 * These four serve caches that count code by its host, which is any number for where it ran. No key
 * is 0. A whole block's has its entry as if it were not taken, so that no other entry matches.
 */
static ALWAYS_INLINE uint64_t whole_block_key(uint32_t host, uint32_t entry)
{
    return (host + 1ULL) << 32 | (entry & ~(uint32_t)ENTRY_TAKEN);
}

/* The blocks of a function have close ids, and so get close slots. */
static ALWAYS_INLINE size_t whole_block_hash(uint32_t host, uint32_t entry)
{
    return (host * 0x9e3779b9U >> 16) + (entry >> ENTRY_TAG_BITS);
}

/* A piece's `first` and `count` must be compared too. */
static inline uint64_t piece_key(uint32_t host, const struct inlined_piece *piece)
{
    return (host + 1ULL) << 32 | piece->block;
}

static inline size_t piece_hash(uint64_t key, const struct inlined_piece *piece)
{
    return hash_u64(key ^ (uint64_t)(piece->first * 256U + piece->count) << 48);
}

/* Cuts a run down to what a piece has of it. Its count is then 0 if that is nothing. */
static inline struct scope_run scope_run_within(struct scope_run run, unsigned first,
                                                unsigned count)
{
    unsigned start = MAX((unsigned)run.first, first);
    unsigned end = MIN((unsigned)run.first + run.count, first + count);
    return (struct scope_run){run.scope, (uint8_t)start, (uint8_t)(end > start ? end - start : 0)};
}

#endif
