/*
 * The loops that take packets by their paths.
 *
 * In code that seldom repeats, to look for paths and to make them takes longer than going block by
 * block. So each missing path adds to a debt, and each byte that is taken by a path pays some of it
 * off. When the debt is too great, paths are not tried for a while.
 */
#include "decode/fast/path.h"

enum {
    MISS_COST = 64,
    MOST_DEBT = 256 * MISS_COST,
    FORGIVEN_BY_PAUSE = 2 * MISS_COST,
};

/* What a loop does with CYC packets. Like the output, it is always a constant. */
enum cyc_use {
    STOPS_AT_CYC,
    SKIPS_CYC,
    READS_CYC,
};

/* The loop's own variables, for the compiler to keep in registers. */
struct path_loop {
    struct fast_state fast;
    int32_t progress;                 /* stands for the budget */
    int32_t least_progress;           /* stands for its floor */
    uint32_t cycles;                  /* as in the round */
    uint32_t most_cycles;             /* likewise */
    struct reading *reading;          /* the end of the round's readings */
    const uint32_t *flow;             /* as in the round */
    const struct path_summary *taken; /* the last path, or NULL */
};

/* Returns the path of a packet at the current block, or NULL. */
static ALWAYS_INLINE const struct path_summary *find_path(const struct fast_state *fast,
                                                          uint8_t packet)
{
    struct path_cache *cache = &fast->cache->paths;
    size_t position = path_position(fast->block, packet);
    const struct path_summary *path = path_summary_at(cache, position);
    if (likely(path->first == fast->block))
        return path;
    path = path_summary_at(cache, path_displaced(position));
    return path->first == fast->block ? path : NULL;
}

static ALWAYS_INLINE const struct path_details *details_of(const struct fast_state *fast,
                                                           const struct path_summary *path)
{
    return path_details_of(&fast->cache->paths, path);
}

/* Whether a path leads where it did when it was made, if it now starts at `ip`. */
static ALWAYS_INLINE bool holds_at(const struct fast_state *fast, const struct path_summary *path,
                                   uint64_t ip)
{
    if (likely(!(path->effects & PATH_CROSSES)))
        return true;
    const struct path_place *place = path_place_of(&fast->cache->paths, path);
    return place->space == fast->space && place->ip == ip;
}

/* Takes the path's last branch, which is indirect, to a block that has been found. */
static ALWAYS_INLINE void jump(struct fast_state *fast, const struct path_summary *path,
                               uint64_t target, bool calls_or_returns, enum fast_output output)
{
    if (has_only_calls(output) && calls_or_returns) {
        *fast->out = path->entries[path->words - 1] | ENTRY_AFTER_GAP;
        fast->out = entry_put_address(fast->out + 1, fast->ip);
    }
    if (has_every_block(output) || (has_only_calls(output) && calls_or_returns))
        fast->out = entry_put_address(fast->out, target);
    if (has_only_addresses(output))
        entry_put_address(fast->out - ENTRY_ADDRESS_WORDS, target);
    fast->ip = target;
}

/* This and the next change only the block if they return false. */
static ALWAYS_INLINE bool take_return(struct fast_state *fast, const struct path_summary *path,
                                      enum fast_output output)
{
    if (unlikely(fast->top == fast->first_return))
        return false;
    struct return_address top = fast->top[-1];
    fast->block = fast_follow(fast, top.call, EDGE_NEXT, top.ip);
    if (unlikely(!fast->block || is_kernel_address(top.ip ^ fast->ip)))
        return false;
    fast->top--;
    jump(fast, path, top.ip, true, output);
    return true;
}

static ALWAYS_INLINE bool take_tip(struct fast_state *fast, const struct path_summary *path,
                                   enum fast_output output)
{
    struct decoder *decoder = fast->decoder;
    const uint8_t *tip = fast->next - 1;
    uint64_t target = peek_tip(tip, decoder->state.last_ip);
    fast->block = block_cache_get(fast->cache, fast->space, target, fast->mode);
    if (unlikely(!fast->block || is_kernel_address(target ^ fast->ip)))
        return false;
    if (path->effects & PATH_TIP_CALLS) {
        const struct block *call = details_of(fast, path)->last;
        if (unlikely(fast->top == fast->returns_end))
            return false;
        *fast->top++ = (struct return_address){fast->ip + call->size, call};
        jump(fast, path, target, true, output);
    } else if (path->effects & PATH_TIP_RETURNS) {
        if (fast->top != fast->first_return)
            fast->top--;
        else if (fast->top != decoder->returns.items)
            return false;
        jump(fast, path, target, true, output);
    } else {
        jump(fast, path, target, false, output);
    }
    fast->next = tip + peek_flow_size(*tip);
    decoder->state.last_ip = target;
    decoder->state.has_last_ip = decoder->state.has_target = true;
    return true;
}

/* Does what a path does besides moving, once it has moved. Returns false if it cannot. */
static ALWAYS_INLINE bool take_effects(struct fast_state *fast, const struct path_summary *path,
                                       enum fast_output output)
{
    if (!holds_at(fast, path, fast->ip - (uint64_t)path->distance))
        return false;
    if (path->effects & PATH_CALLS) {
        if (unlikely(fast->top == fast->returns_end))
            return false;
        const struct path_details *details = details_of(fast, path);
        uint64_t after = fast->ip + (uint64_t)details->to_return;
        *fast->top++ = (struct return_address){after, details->call};
        if (has_only_calls(output))
            fast->out = entry_put_address(entry_put(fast->out, details->call, ENTRY_AFTER_GAP),
                                          after - details->call->size);
    }
    if (path->effects & PATH_RETURNS
            ? likely(take_return(fast, path, output))
            : !(path->effects & PATH_TAKES_TIP) || likely(take_tip(fast, path, output)))
        return true;
    if (path->effects & PATH_CALLS) {
        fast->top--;
        if (has_only_calls(output))
            fast->out -= 1 + ENTRY_ADDRESS_WORDS;
    }
    return false;
}

/* Writes all of a path's addresses, even those that are out of use, as a few vector moves. */
static ALWAYS_INLINE void put_addresses(uint32_t *out, const struct path_summary *path, uint64_t ip)
{
    uint32_t offsets[PATH_ENTRIES];
    memcpy(offsets, path->entries, sizeof(offsets));
    for (size_t i = 0; i < PATH_ENTRIES; i++)
        out = entry_put_address(out, ip - PATH_OFFSET_BIAS + offsets[i]);
}

enum path_result {
    PATH_NOT_TAKEN,
    PACKET_TAKEN,
    BITS_LEFT,
};

/* Takes a path. It changes the state at once, and in the rare case of failure changes it back. */
static ALWAYS_INLINE enum path_result
take_path(struct path_loop *loop, const struct path_summary *path, enum fast_output output)
{
    struct fast_state *fast = &loop->fast;
    if (unlikely(loop->progress - path->cost < loop->least_progress))
        return PATH_NOT_TAKEN;
    if (has_only_addresses(output))
        put_addresses(fast->out, path, fast->ip);
    fast->block = path->next;
    fast->ip += (uint64_t)path->distance;
    fast->next++;
    if (has_every_block(output))
        memcpy(fast->out, path->entries, sizeof(path->entries));
    bool writes_entries = has_every_block(output) || has_only_addresses(output);
    if (writes_entries)
        fast->out += path->words;
    if (!path->effects) {
        loop->progress -= path->cost;
        loop->taken = path;
        return PACKET_TAKEN;
    }
    if (unlikely(!take_effects(fast, path, output))) {
        fast->block = path->first;
        fast->ip -= (uint64_t)path->distance;
        fast->next--;
        if (writes_entries)
            fast->out -= path->words;
        return PATH_NOT_TAKEN;
    }
    loop->progress -= path->cost;
    loop->taken = path;
    if (!(path->effects & PATH_LEAVES_BITS))
        return PACKET_TAKEN;
    fast->next--;
    return BITS_LEFT;
}

/* Returns the path of the packet after the CYC at hand, and takes that CYC unless there is none. */
static ALWAYS_INLINE const struct path_summary *read_cyc(struct path_loop *loop,
                                                         enum fast_output output)
{
    struct fast_state *fast = &loop->fast;
    uint32_t cycles = loop->cycles;
    unsigned size = round_read_cyc(fast->next, loop->most_cycles, &cycles);
    const struct path_summary *path = likely(size) ? find_path(fast, fast->next[size]) : NULL;
    if (unlikely(!path))
        return NULL;
    fast->next += size;
    struct reading *reading = loop->reading++;
    reading->cycles = loop->cycles = cycles;
    reading->progress = loop->progress;
    reading->lead = path->lead;
    if (!has_time_marks(output))
        return path;
    reading->position = reading_position(loop->flow, fast->out, output);
    reading->ip = fast->ip;
    if (path->lead.instructions) {
        reading->ip += (uint64_t)details_of(fast, path)->lead_distance;
        reading->position += has_flow(output) ? path->lead_words : 0;
    }
    return path;
}

static ALWAYS_INLINE void take_packets(struct path_loop *loop, enum cyc_use cyc,
                                       enum fast_output output)
{
    struct fast_state *fast = &loop->fast;
    while (likely(fast->next < fast->limit)) {
        const struct path_summary *path;
        if (cyc == READS_CYC && peek_is_cyc(*fast->next)) {
            path = read_cyc(loop, output);
        } else {
            /* An erratum may spoil the count, but the check at the seam then finds that. */
            if (cyc == SKIPS_CYC && peek_is_cyc(*fast->next))
                fast->next += peek_cyc_before_flow(fast->next, &(uint64_t){0});
            path = find_path(fast, *fast->next);
        }
        for (enum path_result result;; path = find_path(fast, path->rest)) {
            if (unlikely(!path || (result = take_path(loop, path, output)) == PATH_NOT_TAKEN))
                return;
            if (result == PACKET_TAKEN)
                break;
        }
    }
}

/* Returns the last path that it has taken, or NULL. */
static ALWAYS_INLINE const struct path_summary *run(struct fast_state *fast, struct round *round,
                                                    enum cyc_use cyc, enum fast_output output)
{
    struct path_loop loop = {
        .fast = *fast,
        .progress = progress_make(fast->budget, cyc == READS_CYC ? round->steps : NO_STEPS),
        .least_progress = progress_make(fast->floor + 1, 0),
    };
    if (cyc == READS_CYC) {
        loop.fast.limit = round->limit;
        loop.cycles = round->cycles;
        loop.most_cycles = round->most_cycles;
        loop.reading = round->end;
        loop.flow = round->flow;
    }
    take_packets(&loop, cyc, output);
    loop.fast.budget = progress_budget(loop.progress);
    loop.fast.last = loop.taken ? details_of(&loop.fast, loop.taken)->last : fast->last;
    fast_copy_place(fast, &loop.fast);
    if (cyc == READS_CYC) {
        round->cycles = loop.cycles;
        round->end = loop.reading;
        round->steps = progress_steps(loop.progress);
    }
    return loop.taken;
}

/* Each copy of the loop is a function of its own, so that it gets all the registers. */
#define DEFINE_LOOP(function, cyc, output)                                                         \
    static NEVER_INLINE const struct path_summary *function(struct fast_state *fast,               \
                                                            struct round *round)                   \
    {                                                                                              \
        return run(fast, round, cyc, output);                                                      \
    }
#define DEFINE_LOOPS(name, output)                                                                 \
    DEFINE_LOOP(paths_for_##name, STOPS_AT_CYC, output)                                            \
    DEFINE_LOOP(cyc_paths_for_##name, READS_CYC, output)
DEFINE_LOOP(paths_for_counts, SKIPS_CYC, COUNTS_ONLY)
FOR_EACH_OUTPUT(DEFINE_LOOPS)

/* The second index says whether there is a round. */
#define LIST_LOOPS(name, output) [output] = {paths_for_##name, cyc_paths_for_##name},
static const struct path_summary *(*const loops[][2])(struct fast_state *, struct round *) = {
    [COUNTS_ONLY] = {paths_for_counts}, FOR_EACH_OUTPUT(LIST_LOOPS)};

/* If a loop has stopped because a path is missing, makes that path and charges for it. */
static void learn(const struct fast_state *fast, uint8_t packet)
{
    struct path_cache *cache = &fast->cache->paths;
    const struct path_summary *path = find_path(fast, packet);
    if (path && holds_at(fast, path, fast->ip))
        return;
    path_learn(fast, packet);
    cache->debt += MISS_COST;
    if (cache->debt > MOST_DEBT) {
        cache->debt = MOST_DEBT - FORGIVEN_BY_PAUSE;
        cache->paused_until = (uintptr_t)fast->next + PATH_PAUSE_BYTES;
    }
}

/* Hands the bits that the last path has left to the decoder. */
static void stop_inside_tnt(struct fast_state *fast, const struct path_summary *last)
{
    struct decoder_state *state = &fast->decoder->state;
    state->tnt = peek_tnt(last->rest);
    phase_enter(state, PHASE_TO_TNT);
    phase_enter(state, PHASE_IN_TNT);
    fast->next++;
    learn(fast, last->rest);
}

const uint8_t *path_loop_run(struct fast_state *fast, struct round *round, enum fast_output output)
{
    struct path_cache *cache = &fast->cache->paths;
    const uint8_t *start = fast->next;
    const struct path_summary *last = loops[output][round != NULL](fast, round);
    cache->debt = MAX(cache->debt - (fast->next - start), 0);
    if (last && last->effects & PATH_LEAVES_BITS) {
        stop_inside_tnt(fast, last);
        return NULL;
    }
    bool is_after_cyc = round && round_is_at_reading(round, fast->budget);
    if (!is_after_cyc && fast->next >= (round ? round->limit : fast->limit))
        return NULL;
    uint8_t packet = fast->next[round ? peek_cyc(fast->next, &(uint64_t){0}) : 0];
    if (!peek_flow_size(packet))
        return NULL;
    learn(fast, packet);
    return fast->next + 1;
}
