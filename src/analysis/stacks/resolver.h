/*
 * Decides the moves that a scan could not pair, in order of time, and so follows every stack.
 *
 * A lane is one stream. It holds a thread from the moment that the thread's flow appears there
 * until that pauses or another's appears, and so a stack follows its thread from CPU to CPU.
 */
#ifndef PTSCOPE_ANALYSIS_STACKS_RESOLVER_H
#define PTSCOPE_ANALYSIS_STACKS_RESOLVER_H

#include "analysis/stacks/moves.h"
#include "analysis/stacks/stack.h"

/* What the recording says of a move, beside what the scan does. */
struct setting {
    struct traced_thread thread; /* without an index */
    uint32_t execs;              /* that the thread has made */
    uint32_t losses;             /* of trace, that the kernel has reported for the stream */
    uint64_t stretch;            /* changes where the stream leaves some time out */
    uint64_t parent;             /* the key of the thread that forked it as a process, or 0 */
    uint64_t last_child;         /* that of the last process that it has forked, or 0 */
    struct call_sites throwers;  /* if move_may_land(): the addresses that throw to where it goes */
};

struct resolver;

MUST_USE struct error *resolver_create(size_t lane_count, struct resolver **resolver);

/* Accepts NULL. */
void resolver_destroy(struct resolver *resolver);

/* Before the first move. Those that are parked come in the order in which they were. */
MUST_USE struct error *resolver_restore(struct resolver *resolver, const struct known_stack *stacks,
                                        size_t count);

/* Whether resolver_decide() needs the move's setting. */
static inline bool move_needs_setting(const struct move *move)
{
    return move->kind == MOVE_ARRIVE || move->kind == MOVE_GAP || move->flags & MOVE_LEAVES_KERNEL;
}

static inline bool move_may_land(const struct move *move)
{
    return move->kind == MOVE_JUMP && move->flags & MOVE_INDIRECT;
}

/*
 * `moment` is where the move lies in the whole of its lane. Returns what must be added to such
 * moments, from here on, for those of the lane's stack.
 */
struct cost resolver_decide(struct resolver *resolver, size_t lane, const struct move *move,
                            const struct setting *setting, struct cost moment,
                            struct ledger *ledger);

/* What a shard has followed by itself. Its frames' moments count from its beginning. */
struct segment {
    struct segment_id id;
    struct cost length;
    struct cost end;                 /* in the whole of its lane */
    const struct live_frame *frames; /* that it leaves open */
    size_t frame_count;
};

/* False if the lane is running nothing that the segment could be on. */
bool resolver_repeat(struct resolver *resolver, size_t lane, const struct segment *segment,
                     struct ledger *ledger);

/* Of the stack that the lane is running. */
size_t resolver_depth(const struct resolver *resolver, size_t lane);

/* The lane has no more moves. */
void resolver_end_lane(struct resolver *resolver, size_t lane, struct ledger *ledger);

/* After every lane has ended. Leaves the frames of one stack; false if none was left. */
bool resolver_close_stack(struct resolver *resolver, struct ledger *ledger);

#endif
