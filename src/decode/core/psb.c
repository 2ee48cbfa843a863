/* Takes PSB+, which restates the processor's state, so that another decoder can take over there. */
#include "decode/core/state.h"

/* How far after PSBEND perf looks for the TIP.PGE of erratum BDM70. */
#define BDM70_LOOK_AHEAD 6

/*
 * Takes a timing or mode packet, and returns false for any other. Inside PSB+, and while the
 * address is unknown, a mode does not wait for a branch but is current at once.
 */
bool psb_take_status(struct decoder *decoder, const struct packet *packet, bool in_psb)
{
    struct decoder_state *state = &decoder->state;
    if (packet_is_in(packet, PACKETS_TIMING)) {
        packets_take_timing(decoder, packet, in_psb);
        return true;
    }
    if (!packets_take_mode(decoder, packet))
        return false;
    if (packet->type == PACKET_MODE_EXEC)
        state->mode.interrupts_enabled = state->shown_interrupts_enabled =
            packet->exec.interrupts_enabled;
    packets_apply_mode(decoder);
    decoder->step.from_guest = state->mode.guest;
    return true;
}

enum psb_ending {
    PSB_WHOLE,
    PSB_AT_GAP,          /* an overflow, a bad byte or the buffer's end, which has been handled */
    PSB_AT_STRAY_PACKET, /* one that has no place in PSB+, and that is left unread */
};

/* Reads up to PSBEND, and sets `ip` to the FUP's address or 0. */
static enum psb_ending read_psb(struct decoder *decoder, uint64_t *ip)
{
    struct decoder_state *state = &decoder->state;
    state->last_ip = *ip = 0;
    state->has_last_ip = true;
    decoder->returns.count = decoder->stale_returns = 0;
    sync_forget_flow(decoder);
    decoder->items.count = 0;

    for (struct packet packet;;) {
        struct reader before = state->reader;
        if (!packets_next(decoder, &packet))
            return PSB_AT_GAP;
        if (packet.type == PACKET_PSBEND)
            return PSB_WHOLE;
        if (packet.type == PACKET_OVF) {
            sync_take_overflow(decoder);
            return PSB_AT_GAP;
        }
        if (packet.type == PACKET_FUP) {
            state->is_tracing = true;
            if (packets_take_ip(decoder, &packet))
                *ip = state->last_ip;
        } else if (!psb_take_status(decoder, &packet, true)) {
            state->reader = before;
            clock_lose_crystal(&state->timing.clock);
            /* As in perf, under a threshold a CYC inside PSB+ makes no later count exact. */
            state->timing.cycles.is_exact &= !decoder->setup->has_cyc_threshold;
            return PSB_AT_STRAY_PACKET;
        }
    }
}

static void note_psb(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    state->psb_offset = state->shown_psb_offset = reader_offset(&state->reader) - PACKET_PSB_SIZE;
}

/* Gives a guess the totals that it was told, and keeps them for those who count on from here. */
static void exchange_totals(struct decoder *decoder)
{
    const struct period *period = &decoder->setup->period;
    struct decoder_state *state = &decoder->state;
    if (decoder->assumed.is_known) {
        const struct decoder_totals *totals = &decoder->assumed.totals;
        state->period.instructions = period->length ? totals->in_period % period->length : 0;
        state->instructions = totals->instructions;
        cycle_count_copy(&state->timing.cycles, &totals->cycles);
        decoder->assumed.is_known = false;
    }
    decoder->last_psbs[1] = decoder->last_psbs[0];
    decoder->last_psbs[0] = (struct psb_totals){
        .is_known = true,
        .offset = state->psb_offset,
        .totals = {state->period.instructions, state->instructions, state->timing.cycles},
    };
}

/* Any PSB+ may be a seam. This clears the counts that nothing reads, so guesses need not match. */
static void prepare_seam(struct decoder *decoder)
{
    const struct decode_setup *setup = decoder->setup;
    struct decoder_state *state = &decoder->state;
    exchange_totals(decoder);
    if (state->timing.clock.has_cyc)
        state->timing.cycles.origin = state->timing.cycles.origin_time = 0;
    /* An analysis may start at any PSB, so it lets no stray CYC count from before that. */
    if (setup->options.reports_all_gaps && has_no_cyc(decoder))
        state->timing.clock.cycle_origin = 0;
    if (!state->timing.clock.cycle_origin)
        state->timing.clock.cycles = 0;
    if (!setup->is_timed && setup->period.unit != PERIOD_TICKS)
        state->timing.since_clock = state->timing.since_applied = 0;
    if (setup->period.unit != PERIOD_INSTRUCTIONS)
        state->period.instructions = 0;
    if (setup->period.unit == PERIOD_NONE)
        state->unsampled = 0;
    if (!setup->options.count_cycles)
        state->instructions = 0;
    if (!state->direct_branches)
        state->loop = (struct loop_guard){0};
    decoder->block = NULL;
    decoder->at_seam = true;
}

/* Skips to the next PSB, or as far as the next hole or buffer, and starts decoding there. */
void psb_find(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    struct reader *reader = &state->reader;
    enum read_result found = reader_find_psb(reader);
    if (found == READ_HOLE)
        sync_pass_hole(decoder);
    else if (found == READ_BUFFER_END)
        sync_next_buffer(decoder);
    if (found != READ_PACKET)
        return;
    reader_enter(reader, reader->buffer,
                 (size_t)(reader->next - reader->buffer->data) + PACKET_PSB_SIZE);
    reader->item_size = 0;
    reader->last_was_cyc = false;
    /* `shown_psb_offset` stays, since in perf the first PSB after a gap shows an earlier offset. */
    state->psb_offset = reader_offset(reader) - PACKET_PSB_SIZE;
    phase_enter(state, PHASE_READ);

    uint64_t ip;
    enum psb_ending ending = read_psb(decoder, &ip);
    if (ip && !state->after_overflow && state->phase == PHASE_READ)
        jump_to(decoder, ip);
    /* Whether tracing is on is then unknown, unless the packet is a PSB that will say so. */
    if (ending == PSB_AT_STRAY_PACKET && !ip &&
        !reader_sees_next(*reader, PACKET_PSB, &(struct packet){0}))
        sync_lose(decoder, TRACE_ERROR_MISMATCH);
    if (ending != PSB_WHOLE)
        return;
    emit_step(decoder, STEP_PSB, ip, 0);
    if (ip)
        addresses_sample_ip(decoder);
    prepare_seam(decoder);
}

/* Takes a PSB+ while the address is unknown. */
void psb_resume(struct decoder *decoder)
{
    note_psb(decoder);
    uint64_t ip;
    if (read_psb(decoder, &ip) != PSB_WHOLE)
        return;
    if (ip)
        jump_to(decoder, ip);
    if (decoder->state.ip)
        sync_resume(decoder, STEP_PSB);
    else
        emit_step(decoder, STEP_PSB, 0, 0);
    prepare_seam(decoder);
}

/* Looks into PSB+ for the address at which the PSB was written. */
static bool find_psb_ip(struct reader ahead, uint64_t *ip)
{
    /* Under erratum BDM70 the FUP is premature, which a TIP.PGE before any of these shows. */
    const uint32_t flow = PACKET_BIT(TNT) | PACKETS_TIP | PACKET_BIT(FUP) | PACKET_BIT(OVF) |
                          PACKET_BIT(PSB) | PACKET_BIT(TRACESTOP);
    bool found = false;
    for (struct packet packet; reader_read(&ahead, &packet) == READ_PACKET;) {
        if (packet.type == PACKET_PSBEND)
            return found && !reader_sees(ahead, PACKET_BIT(TIP_PGE), flow, BDM70_LOOK_AHEAD);
        if (packet.type == PACKET_FUP && !found && packet.ip.form != IP_SUPPRESSED) {
            *ip = packet_ip_expand(packet.ip, 0);
            found = true;
        } else if (!packet_is_in(&packet, PACKETS_TIMING | PACKETS_MODE)) {
            break;
        }
    }
    return found;
}

/* Takes a PSB. The code first runs on to its address, under the old time and return stack. */
void psb_start(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    note_psb(decoder);
    uint64_t ip;
    if (decoder->setup->has_branches && decoder->setup->options.depth == DECODE_ALL &&
        find_psb_ip(state->reader, &ip) && ip != state->ip) {
        if (state->is_tracing) {
            phase_enter(state, PHASE_TO_PSB);
            state->target = ip;
            return;
        }
        /* Tracing has begun with no packet to say so, as under erratum SKD010. */
        state->after_overflow = false;
        psb_resume(decoder);
        return;
    }
    psb_finish(decoder);
}

/* Takes the rest of a PSB+ once the code has reached its address. */
void psb_finish(struct decoder *decoder)
{
    uint64_t ip;
    if (read_psb(decoder, &ip) != PSB_WHOLE)
        return;
    uint32_t kinds = STEP_PSB;
    if (ip && decoder->setup->options.depth != DECODE_ALL) {
        jump_to(decoder, ip);
        kinds |= STEP_INSTRUCTION;
    }
    emit_step(decoder, kinds, ip, 0);
    prepare_seam(decoder);
}
