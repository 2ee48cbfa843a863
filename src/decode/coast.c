/*
 * A CYC before every packet would have the sprint spend most of its time on the clock. Where no
 * time is written, it coasts instead: it only notes how many cycles had passed at the moments that
 * matter, and works out their times at the next MTC, which also tells it the cycles' rate.
 */
#include "decode/runner.h"

/* In place of cycles: the step's time is still that in the decoder's state. */
#define AS_BEFORE (NEVER - 1)

/* A moment, as the counts at the timing packet before it. */
struct tick {
    uint64_t cycles;
    int64_t budget;
};

/* What the decoder's clock lags behind. */
struct lag {
    struct tick read;
    struct tick applied; /* to a branch */
    uint64_t shown;      /* by a step; NEVER if there was none */
};

static ALWAYS_INLINE struct lag no_lag(const struct runner *runner)
{
    const struct decoder_state *state = &runner->track.decoder->state;
    int64_t budget = runner->track.first_budget + (int64_t)state->since_clock;
    return (struct lag){{state->clock.cycles, budget}, {.cycles = AS_BEFORE}, NEVER};
}

static ALWAYS_INLINE uint64_t advance_clock(struct decoder *decoder, uint64_t cycles)
{
    struct clock *clock = &decoder->state.clock;
    if (cycles != clock->cycles)
        clock_take_cyc(clock, &decoder->setup->rates, cycles - clock->cycles);
    return clock->time;
}

static ALWAYS_INLINE void catch_up(const struct runner *runner, struct lag lag)
{
    struct decoder *decoder = runner->track.decoder;
    struct decoder_state *state = &decoder->state;
    if (lag.shown != NEVER)
        decoder->unshown_time =
            lag.shown == AS_BEFORE ? state->step_time : advance_clock(decoder, lag.shown);
    if (lag.applied.cycles != AS_BEFORE) {
        advance_clock(decoder, lag.applied.cycles);
        state->since_clock = (uint64_t)(lag.applied.budget - runner->track.first_budget);
        timing_take_clock(state);
    }
    advance_clock(decoder, lag.read.cycles);
    state->since_clock = (uint64_t)(lag.read.budget - runner->track.first_budget);
}

/* Notes what retime_packet() would do for a whole packet. */
static ALWAYS_INLINE void note_packet(const struct runner *runner, uint64_t tnt, struct lag *lag)
{
    bool jumps_only_first = runner->tnt_at_jump == tnt;
    bool jumps_later = runner->tnt_at_jump != NEVER && !jumps_only_first;
    bool takes_any = !has_only_falls(tnt);
    uint64_t shown = jumps_only_first ? lag->applied.cycles : lag->shown;
    lag->shown = (takes_any | jumps_later) ? lag->read.cycles : shown;
    lag->applied = lag->read;
}

/* Stops before the CYC of an MTC, or of any other packet, or with `unfinished` filled in. */
static ALWAYS_INLINE void take_packets(struct runner *runner, uint64_t most_cycles, struct lag *lag,
                                       struct timed_packet *unfinished)
{
    while (likely(runner->next < runner->track.limit)) {
        uint64_t cycles = 0;
        unsigned size = glance_cyc(runner->next, &cycles);
        if (unlikely(!glance_flow_size(runner->next[size]) ||
                     lag->read.cycles + cycles >= most_cycles || (size && !cycles)))
            return;
        if (likely(size))
            lag->read = (struct tick){lag->read.cycles + cycles, runner->budget};
        runner->next += size;

        const struct block *block = runner->block;
        int64_t budget = runner->budget;
        uint64_t tnt = glance_tnt(*runner->next);
        runner->tnt_at_jump = NEVER;
        if (unlikely(!runner_take_packet(runner, tnt, PACE_SILENT))) {
            *unfinished =
                (struct timed_packet){block, .tnt = tnt, .instructions = budget - runner->budget};
            return;
        }
        note_packet(runner, tnt, lag);
    }
}

/* Steps over a CYC and the MTC after it, if those are at hand. */
static ALWAYS_INLINE bool pass_mtc(struct runner *runner, uint64_t most_cycles, struct lag *lag)
{
    uint64_t cycles = 0;
    unsigned size = runner->next < runner->track.limit ? glance_cyc(runner->next, &cycles) : 0;
    if (!cycles || runner->next[size] != OPCODE_MTC || lag->read.cycles + cycles >= most_cycles)
        return false;
    lag->read = (struct tick){lag->read.cycles + cycles, runner->budget};
    runner->next += size + 2;
    return true;
}

bool coast(struct runner *shared)
{
    struct runner runner = *shared;
    struct decoder *decoder = runner.track.decoder;
    struct decoder_state *state = &decoder->state;
    struct clock *clock = &state->clock;
    const struct clock_rates *rates = &decoder->setup->rates;
    if (!clock->cycle_origin || !clock_ratio(clock))
        return true;

    struct timed_packet unfinished = {0};
    uint64_t most_cycles =
        clock_cycles_before(clock, clock_cycle_rate(clock, rates), runner.track.deadline);
    for (bool has_rate = true;; has_rate = false) {
        struct lag lag = no_lag(&runner);
        take_packets(&runner, most_cycles, &lag, &unfinished);
        bool at_mtc =
            !unfinished.block && clock->crystal.is_known && pass_mtc(&runner, most_cycles, &lag);
        if (!has_rate && at_mtc)
            clock_calibrate_to(clock, rates, lag.read.cycles, runner.next[-1]);
        else if (!has_rate)
            clock_calibrate(clock, rates, state->reader);
        catch_up(&runner, lag);
        if (!at_mtc)
            break;

        state->reader.next = runner.next;
        state->since_clock = (uint64_t)(runner.budget - runner.track.first_budget);
        clock_restart_cycles(clock, rates, runner.next[-1]);
        most_cycles = clock_cycles_before(clock, clock_highest_rate(rates), runner.track.deadline);
    }
    decoder->is_settled = false;
    if (unfinished.block)
        retime_packet(decoder, &unfinished, NULL);
    *shared = runner;
    return !unfinished.block && clock->time < runner.track.deadline;
}
