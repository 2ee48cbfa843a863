/*
 * Most packets come again and again at the same block. So the fast path remembers the path of each
 * such pair, and then takes the whole packet in one move. path.c makes paths, and path_loop.c takes
 * them. Where there is no path, the caller goes block by block.
 */
#ifndef PTSCOPE_DECODE_FAST_PATH_H
#define PTSCOPE_DECODE_FAST_PATH_H

#include "decode/fast/round.h"

enum {
    PATH_PAUSE_BYTES = 2048,
};

/*
 * Returns where the path of a block and a packet's first byte lies. Each lookup waits for the one
 * before, so the block's address takes only an addition. No two bytes at one block share a slot, so
 * a slot need not say which it is for.
 */
static ALWAYS_INLINE size_t path_position(const struct block *block, uint8_t packet)
{
    uint32_t key = packet * (uint32_t)(0x9e3779b1 * sizeof(struct path_summary));
    static_assert(2 * sizeof(*block) == sizeof(struct path_summary), "neighbours get two slots");
    return (2 * (uint32_t)(uintptr_t)block + key) &
           (PATH_CACHE_SIZE - 1) * sizeof(struct path_summary);
}

/* Returns where a path goes when another takes its slot. That slot does not say the byte either. */
static ALWAYS_INLINE size_t path_displaced(size_t position)
{
    return PATH_CACHE_SIZE * sizeof(struct path_summary) +
           position % (DISPLACED_PATHS * sizeof(struct path_summary));
}

static ALWAYS_INLINE struct path_summary *path_summary_at(struct path_cache *cache, size_t position)
{
    return (struct path_summary *)((char *)cache->summaries + position);
}

static ALWAYS_INLINE struct path_details *path_details_of(const struct path_summary *path)
{
    static_assert(sizeof(struct path_details) == sizeof(*path), "the two lie equally far apart");
    return (struct path_details *)((char *)path + offsetof(struct path_cache, details) -
                                   offsetof(struct path_cache, summaries));
}

/* Stores the path from the current block, if there is one yet. `packet` is a TNT's or TIP's first
 * byte. */
void path_learn(const struct fast_state *fast, uint8_t packet);

/* Makes a displaced path change places with the one that has its slot. */
void path_promote(struct path_cache *cache, const struct path_summary *path);

/*
 * Takes TNT and TIP packets by their paths. With a round, it also takes the CYC before each.
 * Returns the limit below which the caller is to take packets block by block before it calls again,
 * or NULL if there are none to take. It may also stop inside a TNT, as the decoder's phase then
 * says.
 */
const uint8_t *path_loop_run(struct fast_state *fast, struct round *round, enum fast_output output);

/* Returns how far before `limit` paths are not to be tried, or NULL if they are. */
static ALWAYS_INLINE const uint8_t *path_pause_end(const struct fast_state *fast,
                                                   const uint8_t *limit)
{
    uintptr_t left = fast->cache->paths.paused_until - (uintptr_t)fast->next;
    if (likely(left - 1 >= PATH_PAUSE_BYTES))
        return NULL;
    return limit - fast->next < (ptrdiff_t)left ? limit : fast->next + left;
}

#endif
