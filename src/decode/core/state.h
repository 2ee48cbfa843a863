/*
 * The inside of the decoder. It alternates between reading packets and following code. phases.c has
 * the state machine that does so, and is the place to start reading. Either side describes what has
 * happened in `step`, and emit.c then turns that into output.
 */
#ifndef PTSCOPE_DECODE_CORE_STATE_H
#define PTSCOPE_DECODE_CORE_STATE_H

#include <assert.h>

#include "decode/core/schedule.h"
#include "decode/decoder.h"
#include "decode/time/timing.h"

enum {
    MAX_EVENT_DATA = 64,
    MAX_RETURNS = 1 << 20, /* a deeper return stack is dropped; the processor's own holds 64 */
    /* A span ends after about so many, or after a run of the fast path, so work can be shared. */
    SPAN_INSTRUCTIONS = 2048,
};

/* The states of the machine. phases.c explains each, and has the transitions. */
enum phase {
    PHASE_FIND_PSB,
    PHASE_FIND_IP,
    PHASE_READ,
    PHASE_TO_TNT,
    PHASE_IN_TNT,
    PHASE_TO_TIP,
    PHASE_TO_PGD,
    PHASE_TO_ASYNC,
    PHASE_TO_EVENT,
    PHASE_TO_PSB,
    PHASE_FINISHED,
};

/* These sets are the phases that end at the address `target`, and those that have TNT bits left. */
#define PHASE_BIT(name) (1U << PHASE_##name)
#define PHASES_TO_TARGET (PHASE_BIT(TO_ASYNC) | PHASE_BIT(TO_EVENT) | PHASE_BIT(TO_PSB))
#define PHASES_WITH_TNT (PHASE_BIT(TO_TNT) | PHASE_BIT(IN_TNT))

/* TNT bits are kept with the oldest at the top and a 1 after the last, so this stands for none. */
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
 * 0, so the fast path may skip that call. Nor does it if the result is true, so the core may ask
 * again about a branch at which the fast path has stopped.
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

/* The events that wait for a FUP to give their address. */
struct pending_events {
    uint32_t kinds;          /* which there are, as enum step_kind */
    bool fup_is_for_events;  /* the next FUP starts no asynchronous branch */
    bool fup_is_for_trig;    /* the next FUP belongs to a TRIG, and is ignored */
    bool event_has_fup;      /* the CFE packet announced a FUP */
    bool enters_transaction; /* from the MODE.TSX packet */
    bool aborts_transaction; /* likewise */
    uint8_t event_type;      /* from the CFE packet */
    uint8_t event_vector;    /* likewise */
    uint8_t datum_count;     /* the entries of `data` that are in use; the rest are zeros */
    uint64_t ptwrite;        /* the payload of the PTWRITE packet */
    uint64_t mwait;          /* the payload of the MWAIT packet */
    struct event_datum data[MAX_EVENT_DATA]; /* the EVD packets */
};

/* What MODE.Exec and PIP say. It takes effect at the next branch that has a packet of its own. */
struct cpu_mode {
    uint8_t exec;            /* as enum exec_mode */
    bool has_exec;           /* `exec` is known, from a packet or from the first binary's class */
    bool interrupts_enabled; /* only traces with Event Trace have this flag */
    bool guest;              /* a virtual machine is running */
};

/*
 * All that the output from here on depends on, but for the return stack, which a PSB empties. At a
 * seam two of these are compared byte for byte, so a field that is out of use must be cleared.
 */
struct decoder_state {
    enum phase phase;          /* changed only by phase_enter() */
    struct reader reader;      /* the next packet */
    uint64_t segment;          /* numbers the place where the trace last started afresh */
    uint64_t psb_offset;       /* the offset of the last PSB */
    uint64_t shown_psb_offset; /* the offset that perf shows for it, which lags after a gap */

    uint64_t tnt;        /* the bits that are left of the last TNT */
    uint64_t target;     /* the address in the TIP, TIP.PGD or FUP that is being followed */
    uint64_t ip;         /* the next instruction, or 0 if that is unknown */
    uint64_t last_ip;    /* the address that the next IP packet is compressed against */
    bool has_target;     /* the TIP or TIP.PGD had an address */
    bool has_last_ip;    /* `last_ip` can be trusted after an error */
    bool is_tracing;     /* the processor's PacketEn */
    bool after_overflow; /* an OVF has come, and the trace has not resumed */
    bool in_transaction; /* a TSX transaction is open */
    bool saw_pip;        /* a PIP has come since the last write to CR3 */
    bool shown_interrupts_enabled; /* the interrupt flag as of the last step that reported it */
    struct cpu_mode mode;          /* that of the code at `ip` */
    struct cpu_mode next_mode;     /* that of the packets read so far */
    uint32_t direct_branches;      /* how many have been taken since a packet was last used */
    struct loop_guard loop;        /* tells whether they form a loop */

    const uint8_t *last_code; /* the last instruction that ran, or NULL */
    uint8_t last_size;        /* its bytes */
    uint8_t last_kind;        /* as enum insn_kind */

    struct timing timing;     /* the clock, and the time of the last step */
    uint64_t merge_time;      /* the latest time that any step has had */
    bool has_started;         /* a step has had a time, or the trace has none */
    bool is_muted;            /* the time is outside the windows, so only errors are written */
    bool has_sought_window;   /* the reader has skipped as near to the next window as it can */
    uint32_t window;          /* the index of the window that is open, or that opens next */
    struct schedule schedule; /* the thread, and the records that have passed */

    struct delay_report delays; /* what has been reported since the last stamp */

    struct period_state period; /* finds the next instruction to sample */
    uint64_t unsampled;         /* the instructions since the last sample that was not muted */
    uint64_t instructions;      /* all so far, under `count_cycles` */

    uint32_t noticed_ratio;        /* the core's frequency at the last step */
    uint32_t reported_ratio;       /* that of the last STEP_CBR */
    uint64_t last_pwre;            /* the payload of the last PWRE that followed an MWAIT */
    struct pending_events pending; /* the events that wait for a FUP */
};

struct return_address {
    uint64_t ip;
    const struct block *call; /* its EDGE_NEXT leads to the block at `ip` */
};

struct psb_totals {
    bool is_known;
    uint64_t offset;
    struct decoder_totals totals;
};

struct decoder {
    const struct decode_setup *setup;
    const struct stream *stream;
    struct decoder_state state;
    struct decoder_state *guessed;      /* the state after the warm-up, if this is a guess */
    struct psb_totals assumed;          /* what a guess is to take over at its first PSB */
    struct psb_totals last_psbs[2];     /* the totals at the last PSB, and at the one before */
    VEC(struct return_address) returns; /* the calls whose returns may be compressed */
    VEC(struct pebs_item) items;        /* the PEBS record that is being read */
    struct step step;                   /* the step that is being described */
    struct event_datum step_data[MAX_EVENT_DATA]; /* its EVD packets */
    bool step_ran_in_transaction;                 /* an instruction of it was in a transaction */
    bool is_far_from_stamp;      /* the last stamp is in an earlier batch; never so at a seam */
    bool is_resting;             /* see decoder_allow_rests() */
    size_t resting_size;         /* likewise */
    uint64_t maintenance_offset; /* the end of the last MNT that was written */

    /* These follow from the state, or only save work, so a seam does not compare them. */
    const struct block *block;   /* holds `ip`; NULL if it must be looked up */
    unsigned done;               /* its instructions before `ip` */
    unsigned done_size;          /* their bytes */
    const struct block *source;  /* the block before, if it has no link to this one yet */
    enum block_edge source_edge; /* the link that it lacks */
    size_t stale_returns;        /* how many `returns` predate a change of mappings or mode */
    bool is_settled;      /* more branches would change only the address, as the fast path needs */
    bool lacks_only_time; /* the last advance has left it so, but for a time that is yet to show */
    bool needs_branch;    /* `only_calls` has yet to write this context's first branch */
    uint64_t searched_from;       /* an offset from which the next PSB has been looked for */
    uint64_t next_psb;            /* where that was found */
    struct trace_context context; /* the thread and its code, as of the schedule's epoch */

    /* These are valid during decoder_run(). */
    struct block_cache *cache;                 /* that of the worker */
    struct batch *batch;                       /* the output */
    size_t size_limit;                         /* about how large the batch may get */
    const struct trace_context *batch_context; /* its copy of `context`, or NULL if it has none */
    uint64_t flow_ip;                          /* the address at which its flow ends */
    uint32_t batch_instructions;               /* how many instructions it covers */
    bool needs_mark;                           /* its last mark is out of date for more flow */
    bool awaits_stamp;                         /* it is full, and ends at the next stamp */
    bool is_warming_up;                        /* nothing is written */
    bool at_seam;                              /* a PSB+ has just ended */
    struct step *first_sample;                 /* the batch's first STEP_INSTRUCTION, or NULL */
    uint64_t unshown_time; /* what a fast loop without output has yet to show, or 0 */
    struct error *failure; /* ends the run; a trace error is no failure */
};

/* Each phase has a function that makes some progress, and the phases that may come next. */
struct phase_rule {
    void (*advance)(struct decoder *decoder);
    uint32_t successors;
};

/* phases.c */
extern const struct phase_rule phase_rules[];
void phase_advance(struct decoder *decoder);
void phase_take_packet(struct decoder *decoder, const struct packet *packet);

static inline bool phase_can_follow(enum phase from, enum phase to)
{
    uint32_t allowed = phase_rules[from].successors | PHASE_BIT(FIND_PSB) | PHASE_BIT(FINISHED);
    return to == from || allowed >> to & 1;
}

static inline void phase_enter(struct decoder_state *state, enum phase phase)
{
    assert(phase_can_follow(state->phase, phase));
    state->phase = phase;
}

static inline bool phase_is_in(const struct decoder_state *state, uint32_t phases)
{
    return phases >> state->phase & 1;
}

static inline enum packet_use packet_use_of(const struct decoder_state *state)
{
    const uint32_t unused =
        PHASE_BIT(TO_TNT) | PHASE_BIT(TO_TIP) | PHASE_BIT(TO_PGD) | PHASES_TO_TARGET;
    if (phase_is_in(state, unused))
        return PACKET_UNUSED;
    return state->phase == PHASE_IN_TNT ? PACKET_PARTLY_USED : PACKET_USED_UP;
}

static inline bool has_erratum(const struct decoder *decoder, unsigned erratum)
{
    return decoder->setup->errata & erratum;
}

/* Whether CYC packets are off, and no damage has looked like one so far. */
static inline bool has_no_cyc(const struct decoder *decoder)
{
    return !decoder->setup->expects_cyc && !decoder->state.timing.clock.has_cyc;
}

static inline bool writes_flow(const struct decoder *decoder)
{
    return decoder->setup->wants_flow && !decoder->state.is_muted && !decoder->is_warming_up;
}

/* Like perf, a muted decoder need not pair the kernel's switches with their records. */
static inline bool skips_switches(const struct decoder *decoder)
{
    return decoder->state.is_muted && !decoder->setup->pairs_every_switch;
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
    state->timing.since_clock += count;
    state->timing.since_applied += count;
    state->period.instructions += count;
    state->unsampled += count;
    state->instructions += count;
    decoder->batch_instructions += count;
}

/* Each function below is explained where it is defined. Its first word names that file. */

void sync_forget_flow(struct decoder *decoder);
void sync_start_segment(struct decoder *decoder, uint64_t offset);
void sync_pass_hole(struct decoder *decoder);
void sync_restart_at(struct decoder *decoder, uint64_t offset);
void sync_skip_to(struct decoder *decoder, uint64_t offset);
bool sync_next_buffer(struct decoder *decoder);
void sync_lose(struct decoder *decoder, enum trace_error error);
void sync_resume(struct decoder *decoder, uint32_t kinds);
void sync_resume_at(struct decoder *decoder, const struct packet *packet);
void sync_take_overflow(struct decoder *decoder);
bool sync_take_overflow_erratum(struct decoder *decoder, const struct packet *packet);

bool psb_take_status(struct decoder *decoder, const struct packet *packet, bool in_psb);
void psb_find(struct decoder *decoder);
void psb_resume(struct decoder *decoder);
void psb_start(struct decoder *decoder);
void psb_finish(struct decoder *decoder);

bool packets_next(struct decoder *decoder, struct packet *packet);
bool packets_take_ip(struct decoder *decoder, const struct packet *packet);
void packets_take_timing(struct decoder *decoder, const struct packet *packet, bool in_psb);
bool packets_take_mode(struct decoder *decoder, const struct packet *packet);
void packets_apply_mode(struct decoder *decoder);
void packets_apply_mode_at_branch(struct decoder *decoder);
void packets_stop_tracing(struct decoder *decoder);
void packets_take_enable(struct decoder *decoder, const struct packet *packet);
uint64_t packets_finish_async(struct decoder *decoder);
bool packets_take_deferred_tip(struct decoder *decoder);

void events_take(struct decoder *decoder, const struct packet *packet);
bool events_bind(struct decoder *decoder);
void events_emit(struct decoder *decoder);
void events_show_interrupt_flag(struct decoder *decoder);
void events_drop(struct decoder *decoder);
void events_emulated_ptwrite(struct decoder *decoder);

void addresses_take(struct decoder *decoder, const struct packet *packet);
void addresses_sample_ip(struct decoder *decoder);

const struct mapping *locate_mapping(const struct decoder *decoder, uint64_t ip);
const struct block *locate_block(struct decoder *decoder, uint64_t ip);
bool locate_enter(struct decoder *decoder);
void locate_fail(struct decoder *decoder);
void locate_leave(struct decoder *decoder, const struct block *from, enum block_edge edge,
                  uint64_t ip);

void follow_arrive(struct decoder *decoder);
void follow_check_abort(struct decoder *decoder);
void follow_block(struct decoder *decoder);

void branch_take(struct decoder *decoder, struct flow_run *run);

void emit_branch(struct decoder *decoder, const struct flow_run *run);
void emit_step(struct decoder *decoder, uint32_t kinds, uint64_t from, uint64_t to);
void emit_error(struct decoder *decoder, enum trace_error error);

void dating_show(struct decoder *decoder, uint64_t time);
void dating_show_unmarked(struct decoder *decoder, uint64_t time);
void dating_show_by_stamp(struct decoder *decoder, uint64_t time);
void dating_instruction(struct decoder *decoder);
void dating_step(struct decoder *decoder, uint32_t kinds, uint64_t from, uint64_t to,
                 uint32_t flags);
void dating_follow_switch(struct decoder *decoder, uint64_t to, uint32_t flags);

void output_refresh_context(struct decoder *decoder);
void output_mark(struct decoder *decoder, uint64_t ip, uint64_t time, struct step *step);
uint32_t output_standing_flags(const struct decoder *decoder);
void output_flow_mark(struct decoder *decoder, uint64_t ip);
void output_count_ahead(struct decoder *decoder, uint32_t count);
void output_flow(struct decoder *decoder, const struct flow_run *run);
void output_step(struct decoder *decoder, uint64_t time);
void output_maintenance(struct decoder *decoder, uint64_t payload);
void output_end(struct decoder *decoder);

void stamps_begin(struct decoder *decoder);
void stamps_take_delay(struct decoder *decoder, uint64_t payload);
bool stamps_have_delays(const struct decoder *decoder);
struct stamp stamps_make(const struct decoder *decoder, uint32_t instructions, uint64_t time);
void stamps_add(struct decoder *decoder, uint64_t time, bool was_muted);
void stamps_lose_flow(struct decoder *decoder);
void stamps_follow_step(struct decoder *decoder);
bool stamps_allow_end(const struct decoder *decoder);
void stamps_end(struct decoder *decoder);

void windows_follow_time(struct decoder *decoder);
bool windows_may_open(const struct decoder *decoder);
void windows_seek(struct decoder *decoder);

#endif
