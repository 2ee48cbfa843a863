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

/*
 * What changes with most packets, for the compiler to keep in registers. There are no more of
 * those, so all else is read from the shared state when it is needed.
 */
struct path_loop {
    const struct fast_state *fast;
    struct block_cache *cache;
    const struct block *block; /* these five are as in `fast` */
    const uint8_t *next;
    uint64_t ip;
    uint32_t *out;
    struct return_address *top;
    int32_t room;            /* the progress above that at the floor */
    uint32_t cycles;         /* as in the round */
    struct reading *reading; /* the end of the round's readings */
};

/* Returns the path of a packet at a block, or NULL. */
static ALWAYS_INLINE const struct path_summary *find_path(struct path_cache *cache,
                                                          const struct block *block, uint8_t packet)
{
    size_t position = path_position(block, packet);
    const struct path_summary *path = path_summary_at(cache, position);
    if (unlikely(path->first != block)) {
        path = path_summary_at(cache, path_displaced(position));
        if (path->first != block)
            return NULL;
    }
    return path;
}

/* Whether a path leads from an address where it did when it was made. */
static ALWAYS_INLINE bool holds_at(const struct path_summary *path, uint64_t code_key, uint64_t ip)
{
    const struct path_details *details = path_details_of(path);
    return likely(!(path->effects & PATH_CROSSES)) ||
           (details->code_key == code_key && details->ip == ip);
}

/* Moves to the end of a path that is sure to be taken, or to its last block if that is indirect. */
static ALWAYS_INLINE void move(struct path_loop *loop, const struct path_summary *path,
                               enum fast_output output)
{
    if (has_only_calls(output) && path->effects & PATH_CALLS) {
        const struct path_details *details = path_details_of(path);
        uint64_t start = loop->ip + (uint64_t)details->to_return - details->call->size;
        loop->out = entry_put_address(entry_put(loop->out, details->call, ENTRY_AFTER_GAP), start);
    }
    if (has_every_block(output) || has_only_addresses(output))
        loop->out += path->words;
    loop->ip += (uint64_t)path->distance;
}

/* Takes a path whose last branch is indirect, given where that leads. */
static ALWAYS_INLINE void jump(struct path_loop *loop, const struct path_summary *path,
                               uint64_t target, bool calls_or_returns, enum fast_output output)
{
    move(loop, path, output);
    if (has_only_calls(output) && calls_or_returns) {
        *loop->out = path->entries[path->words - 1] | ENTRY_AFTER_GAP;
        loop->out = entry_put_address(loop->out + 1, loop->ip);
    }
    if (has_every_block(output) || (has_only_calls(output) && calls_or_returns))
        loop->out = entry_put_address(loop->out, target);
    if (has_only_addresses(output))
        entry_put_address(loop->out - ENTRY_ADDRESS_WORDS, target);
    loop->ip = target;
}

/* This and the next change nothing if they return false. */
static ALWAYS_INLINE bool take_return(struct path_loop *loop, const struct path_summary *path,
                                      enum fast_output output)
{
    if (unlikely(loop->top == loop->fast->first_return))
        return false;
    const struct return_address *to = loop->top - 1;
    const struct block *block = fast_follow(loop->fast, to->call, EDGE_NEXT, to->ip);
    if (unlikely(!block || is_kernel_address(to->ip ^ loop->ip)))
        return false;
    loop->block = block;
    loop->top--;
    jump(loop, path, to->ip, true, output);
    return true;
}

static ALWAYS_INLINE bool take_tip(struct path_loop *loop, const struct path_summary *path,
                                   enum fast_output output)
{
    const struct fast_state *fast = loop->fast;
    struct decoder_state *state = &fast->decoder->state;
    uint64_t target = peek_tip(loop->next, state->last_ip);
    const struct cached_block *slot = block_cache_slot(loop->cache, target);
    if (!cached_block_is(slot, fast->code_key, target))
        return false;
    if (path->effects & PATH_TIP_CALLS) {
        const struct block *call = path_details_of(path)->last;
        if (unlikely(loop->top == fast->returns_end))
            return false;
        *loop->top++ =
            (struct return_address){loop->ip + (uint64_t)path->distance + call->size, call};
    } else if (path->effects & PATH_TIP_RETURNS) {
        if (loop->top != fast->first_return)
            loop->top--;
        else if (loop->top != fast->decoder->returns.items)
            return false;
    }
    loop->block = slot->block;
    loop->next += peek_flow_size(*loop->next);
    state->last_ip = target;
    state->has_last_ip = state->has_target = true;
    jump(loop, path, target, path->effects & (PATH_TIP_CALLS | PATH_TIP_RETURNS), output);
    return true;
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

/* Takes a path that does more than move. */
static ALWAYS_INLINE enum path_result
take_effects(struct path_loop *loop, const struct path_summary *path, enum fast_output output)
{
    if (unlikely(path->effects & PATH_CROSSES) && !holds_at(path, loop->fast->code_key, loop->ip))
        return PATH_NOT_TAKEN;
    if (path->effects & PATH_CALLS) {
        if (unlikely(loop->top == loop->fast->returns_end))
            return PATH_NOT_TAKEN;
        const struct path_details *details = path_details_of(path);
        *loop->top++ =
            (struct return_address){loop->ip + (uint64_t)details->to_return, details->call};
    }
    bool is_taken = true;
    if (path->effects & PATH_TAKES_TIP) {
        if (likely(is_taken = take_tip(loop, path, output)))
            return PACKET_TAKEN;
    } else if (path->effects & PATH_RETURNS) {
        is_taken = take_return(loop, path, output);
    } else {
        move(loop, path, output);
        loop->block = path->next;
    }
    if (unlikely(!is_taken)) {
        loop->top -= (path->effects & PATH_CALLS) != 0;
        return PATH_NOT_TAKEN;
    }
    if (path->effects & PATH_LEAVES_BITS)
        return BITS_LEFT;
    loop->next++;
    return PACKET_TAKEN;
}

static ALWAYS_INLINE enum path_result
take_path(struct path_loop *loop, const struct path_summary *path, enum fast_output output)
{
    if (unlikely(loop->room < path->cost))
        return PATH_NOT_TAKEN;
    if (has_only_addresses(output))
        put_addresses(loop->out, path, loop->ip);
    if (has_every_block(output))
        memcpy(loop->out, path->entries, sizeof(path->entries));
    enum path_result result = PACKET_TAKEN;
    if (!path->effects) {
        move(loop, path, output);
        loop->block = path->next;
        loop->next++;
    } else if (unlikely((result = take_effects(loop, path, output)) == PATH_NOT_TAKEN)) {
        return result;
    }
    loop->room -= path->cost;
    loop->cache->paths.taken = path;
    return result;
}

static ALWAYS_INLINE int32_t least_progress(const struct fast_state *fast)
{
    return progress_make(fast->floor + 1, 0);
}

/* Returns the path of the packet after the CYC at hand, and takes that CYC unless there is none. */
static ALWAYS_INLINE const struct path_summary *
read_cyc(struct path_loop *loop, const struct round *round, int32_t least, enum fast_output output)
{
    uint32_t cycles = loop->cycles;
    unsigned size = round_read_cyc(loop->next, round->most_cycles, &cycles);
    const struct path_summary *path =
        likely(size) ? find_path(&loop->cache->paths, loop->block, loop->next[size]) : NULL;
    if (unlikely(!path))
        return NULL;
    loop->next += size;
    struct reading *reading = loop->reading++;
    reading->cycles = loop->cycles = cycles;
    reading->progress = least + loop->room;
    reading->lead = path->lead;
    if (!has_time_marks(output))
        return path;
    reading->position = reading_position(round->flow, loop->out, output);
    reading->ip = loop->ip;
    if (path->lead.instructions) {
        reading->ip += (uint64_t)path_details_of(path)->lead_distance;
        reading->position += has_flow(output) ? path->lead_words : 0;
    }
    return path;
}

static ALWAYS_INLINE void take_packets(struct path_loop *loop, const struct round *round,
                                       enum cyc_use cyc, enum fast_output output)
{
    struct path_cache *paths = &loop->cache->paths;
    const int32_t least = least_progress(loop->fast);
    while (likely(loop->next < (cyc == READS_CYC ? round->limit : loop->fast->limit))) {
        const struct path_summary *path;
        if (cyc == READS_CYC && peek_is_cyc(*loop->next)) {
            path = read_cyc(loop, round, least, output);
        } else {
            /* An erratum may spoil the count, but the check at the seam then finds that. */
            if (cyc == SKIPS_CYC && peek_is_cyc(*loop->next))
                loop->next += peek_cyc_before_flow(loop->next, &(uint64_t){0});
            path = find_path(paths, loop->block, *loop->next);
        }
        for (enum path_result result;; path = find_path(paths, loop->block, path->rest)) {
            if (unlikely(!path || (result = take_path(loop, path, output)) == PATH_NOT_TAKEN))
                return;
            if (result == PACKET_TAKEN)
                break;
        }
    }
}

static ALWAYS_INLINE void run(struct fast_state *fast, struct round *round, enum cyc_use cyc,
                              enum fast_output output)
{
    bool has_round = cyc == READS_CYC;
    struct path_loop loop = {
        .fast = fast,
        .cache = fast->cache,
        .block = fast->block,
        .next = fast->next,
        .ip = fast->ip,
        .out = fast->out,
        .top = fast->top,
        .room =
            progress_make(fast->budget, has_round ? round->steps : NO_STEPS) - least_progress(fast),
        .cycles = has_round ? round->cycles : 0,
        .reading = has_round ? round->end : NULL,
    };
    take_packets(&loop, round, cyc, output);
    int32_t progress = least_progress(fast) + loop.room;
    fast->block = loop.block;
    fast->next = loop.next;
    fast->ip = loop.ip;
    fast->out = loop.out;
    fast->top = loop.top;
    fast->budget = progress_budget(progress);
    if (has_round) {
        round->cycles = loop.cycles;
        round->end = loop.reading;
        round->steps = progress_steps(progress);
    }
}

/* Each copy of the loop is a function of its own, so that it gets all the registers. */
#define DEFINE_LOOP(function, cyc, output)                                                         \
    static NEVER_INLINE void function(struct fast_state *fast, struct round *round)                \
    {                                                                                              \
        run(fast, round, cyc, output);                                                             \
    }
#define DEFINE_LOOPS(name, output)                                                                 \
    DEFINE_LOOP(paths_for_##name, STOPS_AT_CYC, output)                                            \
    DEFINE_LOOP(cyc_paths_for_##name, READS_CYC, output)
DEFINE_LOOP(paths_for_counts, SKIPS_CYC, COUNTS_ONLY)
FOR_EACH_OUTPUT(DEFINE_LOOPS)

/* The second index says whether there is a round. */
#define LIST_LOOPS(name, output) [output] = {paths_for_##name, cyc_paths_for_##name},
static void (*const loops[][2])(struct fast_state *, struct round *) = {
    [COUNTS_ONLY] = {paths_for_counts}, FOR_EACH_OUTPUT(LIST_LOOPS)};

/* If a loop has stopped because a path is missing, makes that path and charges for it. */
static void learn(const struct fast_state *fast, uint8_t packet)
{
    struct path_cache *cache = &fast->cache->paths;
    const struct path_summary *path = find_path(cache, fast->block, packet);
    if (path && holds_at(path, fast->code_key, fast->ip))
        return;
    path_learn(fast, packet);
    cache->debt += MISS_COST;
    if (cache->debt > MOST_DEBT) {
        cache->debt = MOST_DEBT - FORGIVEN_BY_PAUSE;
        cache->paused_until = (uintptr_t)fast->next + PATH_PAUSE_BYTES;
    }
}

/* Hands the bits that the last path has left to the decoder. */
static void stop_inside_tnt(struct fast_state *fast, uint8_t rest)
{
    struct decoder_state *state = &fast->decoder->state;
    state->tnt = peek_tnt(rest);
    phase_enter(state, PHASE_TO_TNT);
    phase_enter(state, PHASE_IN_TNT);
    fast->next++;
    learn(fast, rest);
}

const uint8_t *path_loop_run(struct fast_state *fast, struct round *round, enum fast_output output)
{
    struct path_cache *cache = &fast->cache->paths;
    const uint8_t *start = fast->next;
    cache->taken = NULL;
    loops[output][round != NULL](fast, round);
    const struct path_summary *last = cache->taken;
    fast->last = last ? path_details_of(last)->last : fast->last;
    cache->debt = MAX(cache->debt - (fast->next - start), 0);
    uint8_t rest = last && last->effects & PATH_LEAVES_BITS ? last->rest : 0;
    /* The last path of each loop is a sample of those in use, so the busiest mostly come first. */
    if (last && last >= cache->summaries + PATH_CACHE_SIZE)
        path_promote(cache, last);
    if (rest) {
        stop_inside_tnt(fast, rest);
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
