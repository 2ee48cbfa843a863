/*
 * The inside of the decoder.
 *
 * It alternates between reading packets and walking code. A packet that depends on the code sets
 * a goal; the walk follows blocks until the goal is met. Either side describes what happened in
 * `step`, and hands it to the emitter.
 *
 *   reading    packets.c, events.c, psb.c and overflow.c; quick.c where no code is read
 *   finding    sync.c after a gap or an error; windows.c for the ranges of time that are wanted
 *   walking    locate.c, walk.c and branch.c take one block at a time, with every case;
 *              sprint.c takes many, with the common cases only, by the moves in runner.h;
 *              retime.c dates them afterwards, and coast.c is its loop for CYC packets
 *   emitting   emit.c completes a step, timing.c dates it, and output.c writes the batch
 */
#ifndef PTSCOPE_DECODE_STATE_H
#define PTSCOPE_DECODE_STATE_H

#include "decode/cycles.h"
#include "decode/decoder.h"
#include "decode/schedule.h"

enum phase {
    PHASE_FIND_PSB,
    PHASE_FIND_IP,
    PHASE_DECODE,
    PHASE_FINISHED,
};

/* A packet's time applies from the instruction that consumes it: only under the first two. */
enum goal {
    GOAL_NONE,
    GOAL_MORE_TNT,
    GOAL_TNT,
    GOAL_TIP,
    GOAL_DISABLE,
    GOAL_ASYNC, /* these three end at `target` */
    GOAL_EVENT,
    GOAL_PSB,
};

/* TNT bits, the oldest at the top, with a 1 after the last. */
#define NO_TNT (1ULL << 63)

/*
 * Finds endless loops of direct branches, which use no packet. It keeps the target of one branch as
 * a checkpoint, and has found a loop when a later branch goes there again. The checkpoint moves
 * after 1, 2, 3... branches, so it comes to lie in any loop for a whole round. That series decides
 * where the error is reported, which must be where perf reports it.
 */
struct loop_guard {
    uint64_t checkpoint;
    uint64_t checkpoint_count; /* how many there have been since a packet was last used */
};

/*
 * Takes a direct branch to `to` that follows `before` others since a packet was last used, and
 * returns true if it is to be reported as an endless loop. The guard does not change if `before` is
 * 0 or the result is true, so the fast path may leave out the one call and repeat the other.
 */
static inline bool loop_guard_trips(struct loop_guard *guard, uint32_t before, uint64_t to,
                                    uint32_t max_loops)
{
    if (before == 0)
        return false;
    if (before > max_loops || (before > 1 && to == guard->checkpoint))
        return true;
    uint64_t count = before == 1 ? 0 : guard->checkpoint_count;
    if (before == 1 + count * (count + 1) / 2)
        *guard = (struct loop_guard){.checkpoint = to, .checkpoint_count = count + 1};
    return false;
}

enum {
    MAX_EVENT_DATA = 64
};

/* Events that wait for a FUP. */
struct pending_events {
    uint32_t kinds;
    bool fup_is_theirs; /* the next FUP starts no asynchronous branch */
    bool fup_is_anchor; /* the next FUP belongs to a TRIG */
    bool event_has_fup;
    bool enters_transaction;
    bool aborts_transaction;
    uint8_t event_type;
    uint8_t event_vector;
    uint8_t datum_count;
    uint64_t ptwrite;
    uint64_t mwait;
    struct event_datum data[MAX_EVENT_DATA];
};

/* What MODE and PIP say. It takes effect at the next branch that has a packet of its own. */
struct cpu_mode {
    uint8_t exec;
    bool has_exec;
    bool interrupts_enabled;
    bool guest;
};

/* All that the output from here on depends on, but for the return stack, which a PSB empties. */
struct decoder_state {
    struct reader reader;
    uint64_t segment;
    uint64_t psb_offset;
    uint64_t shown_psb_offset;
    enum phase phase;

    enum goal goal;
    uint64_t tnt;
    uint64_t target;
    bool has_target;

    uint64_t ip;
    uint64_t last_ip;
    bool has_last_ip;
    bool is_tracing;
    bool after_overflow;
    bool in_transaction;
    bool saw_pip;
    bool shown_interrupts_enabled;
    struct cpu_mode mode;
    struct cpu_mode next_mode;
    uint32_t direct_branches;
    struct loop_guard loop;

    const uint8_t *last_code; /* the last instruction walked */
    uint8_t last_size;
    uint8_t last_kind;

    struct clock clock;
    uint64_t since_clock; /* instructions */
    uint64_t step_time;   /* the clock, when last it applied to a step */
    uint64_t since_step_time;
    uint64_t time; /* what steps show: that, or an estimate */
    uint64_t horizon;
    bool has_started;
    uint32_t window;
    bool is_muted; /* outside the windows */
    bool has_sought_window;
    struct schedule schedule;

    struct period_phase period;
    uint64_t unsampled; /* instructions since the last sample that was not muted */
    uint64_t instructions;
    struct cycle_count cycles;

    uint32_t noticed_ratio;
    uint32_t reported_ratio;
    uint64_t last_pwre;
    struct pending_events pending;
};

struct return_address {
    uint64_t ip;
    const struct block *call;
};

struct decoder {
    const struct decode_setup *setup;
    const struct stream *stream;
    struct decoder_state state;
    struct decoder_state *guessed; /* the state after the warm-up */
    VEC(struct return_address) returns;
    VEC(struct pebs_item) items;
    struct step step;
    struct event_datum step_data[MAX_EVENT_DATA];
    bool step_walked_in_transaction;
    uint64_t maintenance_offset; /* the end of the last MNT that was written */

    /* Shortcuts, which can be dropped at any time. */
    const struct block *block;  /* holds `ip` */
    unsigned done;              /* its instructions before `ip` */
    unsigned done_size;         /* their bytes */
    const struct block *source; /* lacks a link to the next block */
    enum block_edge source_edge;
    size_t stale_returns; /* so many entries are from other code than is mapped now */
    bool is_settled;      /* a branch would change nothing but the address */
    bool owes_branch;     /* the first in a context is written even under `only_calls` */
    struct trace_context context;

    /* For the length of a run. */
    struct block_cache *cache;
    struct batch *batch;
    size_t size_limit;
    const struct trace_context *batch_context; /* NULL if `context` has changed since */
    uint64_t flow_ip;                          /* where a reader of the flow would be */
    uint32_t batch_instructions;
    uint64_t unshown_time; /* that a silent sprint has reached */
    bool needs_mark;
    bool is_warming_up;
    bool at_seam;
    struct error *failure;
};

/* The instructions between two marks, at most, so that a batch can be dealt out evenly. */
enum {
    SPAN_INSTRUCTIONS = 2048
};

/* Deeper than this, the return stack is dropped. The processor's own holds 64. */
enum {
    MAX_RETURNS = 1 << 20
};

static inline bool has_erratum(const struct decoder *decoder, unsigned erratum)
{
    return decoder->setup->errata & erratum;
}

static inline bool writes_flow(const struct decoder *decoder)
{
    return decoder->setup->wants_flow && !decoder->state.is_muted && !decoder->is_warming_up;
}

static inline const struct space *space_of(const struct decoder *decoder, uint64_t ip)
{
    return is_kernel_address(ip) ? decoder->context.kernel : decoder->context.thread.space;
}

static inline void jump_to(struct decoder *decoder, uint64_t ip)
{
    decoder->state.ip = ip;
    decoder->block = NULL;
}

static inline void count_instructions(struct decoder *decoder, uint32_t count)
{
    struct decoder_state *state = &decoder->state;
    state->since_clock += count;
    state->since_step_time += count;
    state->period.instructions += count;
    state->unsampled += count;
    state->instructions += count;
    decoder->batch_instructions += count;
}

static inline void timing_take_clock(struct decoder_state *state)
{
    state->step_time = state->clock.time;
    state->since_step_time = state->since_clock;
    state->cycles.at_step = state->cycles.total;
}

/* sync.c */
void sync_drop_goal(struct decoder *decoder);
void sync_start_segment(struct decoder *decoder, uint64_t offset);
void sync_pass_hole(struct decoder *decoder);
void sync_restart_at(struct decoder *decoder, uint64_t offset);
bool sync_next_buffer(struct decoder *decoder);
void sync_lose(struct decoder *decoder, enum trace_error error);
void sync_resume(struct decoder *decoder, uint32_t kinds);
void sync_find_ip(struct decoder *decoder);

/* psb.c */
bool psb_take_status(struct decoder *decoder, const struct packet *packet, bool in_psb);
void psb_find(struct decoder *decoder);
void psb_resume(struct decoder *decoder);
void psb_start(struct decoder *decoder);
void psb_finish(struct decoder *decoder);

/* overflow.c */
void overflow_take(struct decoder *decoder);
bool overflow_mend(struct decoder *decoder, const struct packet *packet);

/* packets.c */
bool packets_next(struct decoder *decoder, struct packet *packet);
bool packets_take_ip(struct decoder *decoder, const struct packet *packet);
void packets_take_timing(struct decoder *decoder, const struct packet *packet, bool in_psb);
bool packets_take_mode(struct decoder *decoder, const struct packet *packet);
void packets_apply_mode(struct decoder *decoder);
void packets_cross(struct decoder *decoder);
void packets_stop_tracing(struct decoder *decoder);
void packets_take(struct decoder *decoder, const struct packet *packet);
uint64_t packets_finish_async(struct decoder *decoder);
bool packets_take_deferred_tip(struct decoder *decoder);

/* events.c */
void events_take(struct decoder *decoder, const struct packet *packet);
bool events_bind(struct decoder *decoder);
void events_emit(struct decoder *decoder);
void events_show_interrupt_flag(struct decoder *decoder);
void events_drop(struct decoder *decoder);
void events_emulated_ptwrite(struct decoder *decoder);

/* quick.c */
void quick_take(struct decoder *decoder, const struct packet *packet);
void quick_sample_ip(struct decoder *decoder);

/* locate.c */
const struct mapping *locate_mapping(const struct decoder *decoder, uint64_t ip);
const struct block *locate_block(struct decoder *decoder, uint64_t ip);
bool locate_enter(struct decoder *decoder);
void locate_fail(struct decoder *decoder);
void locate_leave(struct decoder *decoder, const struct block *from, enum block_edge edge,
                  uint64_t ip);

/* walk.c */
void walk_arrive(struct decoder *decoder);
void walk_check_abort(struct decoder *decoder);
void walk_block(struct decoder *decoder);

/* branch.c */
void branch_take(struct decoder *decoder, struct flow_run *run);

/* sprint.c */
/* True if it has only paused, and may be called again. */
bool sprint(struct decoder *decoder);

/* emit.c */
void emit_branch(struct decoder *decoder, const struct flow_run *run);
void emit_step(struct decoder *decoder, uint32_t kinds, uint64_t from, uint64_t to);
void emit_error(struct decoder *decoder, enum trace_error error);

/* timing.c */
uint64_t timing_estimate(const struct decoder *decoder);
void timing_show(struct decoder *decoder, uint64_t step_time);
void timing_settle(struct decoder *decoder);
void timing_settle_step(struct decoder *decoder, uint32_t kinds, uint64_t from, uint64_t to,
                        uint32_t flags);
void timing_follow_switch(struct decoder *decoder, uint64_t to, uint32_t flags);

/* output.c */
void output_refresh_context(struct decoder *decoder);
void output_mark(struct decoder *decoder, uint64_t ip, uint64_t time, struct step *step);
uint32_t output_standing_flags(const struct decoder *decoder);
void output_flow_mark(struct decoder *decoder, uint64_t ip);
void output_flow(struct decoder *decoder, const struct flow_run *run);
void output_step(struct decoder *decoder, uint64_t time);
void output_maintenance(struct decoder *decoder, uint64_t payload);
void output_end(struct decoder *decoder);

/* windows.c */
void windows_follow_time(struct decoder *decoder);
bool windows_may_open(const struct decoder *decoder);
void windows_seek(struct decoder *decoder);

#endif
