/* PSB+, which restates the processor's state and is where one decoder can hand over to another. */
#include "decode/state.h"

/* How far after PSBEND perf looks for the TIP.PGE of erratum BDM70. */
enum {
    BDM70_LOOK_AHEAD = 6
};

/* Inside PSB+, and while the address is unknown, a mode packet is a statement of the present. */
bool psb_take_status(struct decoder *decoder, const struct packet *packet, bool in_psb)
{
    struct decoder_state *state = &decoder->state;
    if (packet_is_timing(packet)) {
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

/* `ip` becomes the FUP's address, or 0. False if it ends early; a stray packet is left unread. */
static bool read_psb(struct decoder *decoder, uint64_t *ip)
{
    struct decoder_state *state = &decoder->state;
    state->last_ip = *ip = 0;
    state->has_last_ip = true;
    decoder->returns.count = decoder->stale_returns = 0;
    sync_drop_goal(decoder);
    decoder->items.count = 0;

    for (struct packet packet;;) {
        struct reader before = state->reader;
        if (!packets_next(decoder, &packet))
            return false;
        if (packet.type == PACKET_PSBEND)
            return true;
        if (packet.type == PACKET_OVF) {
            overflow_take(decoder);
            return false;
        }
        if (packet.type == PACKET_FUP) {
            state->is_tracing = true;
            if (packets_take_ip(decoder, &packet))
                *ip = state->last_ip;
        } else if (!psb_take_status(decoder, &packet, true)) {
            state->reader = before;
            clock_lose_crystal(&state->clock);
            return false;
        }
    }
}

static void note_psb(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    state->psb_offset = state->shown_psb_offset = reader_offset(&state->reader) - PACKET_PSB_SIZE;
}

/* Clears the counts that nothing will read, so that a guess need not match them. */
static void reach_seam(struct decoder *decoder)
{
    const struct decode_setup *setup = decoder->setup;
    struct decoder_state *state = &decoder->state;
    if (!setup->expects_cyc && !state->clock.has_cyc)
        state->clock.cycle_origin = 0;
    if (!state->clock.cycle_origin)
        state->clock.cycles = 0;
    if (!setup->is_timed && setup->period.unit != PERIOD_TICKS)
        state->since_clock = state->since_step_time = 0;
    if (setup->period.unit != PERIOD_INSTRUCTIONS)
        state->period.instructions = 0;
    if (setup->period.unit == PERIOD_NONE)
        state->unsampled = 0;
    if (!setup->options.count_cycles)
        state->instructions = 0;
    decoder->block = NULL;
    decoder->at_seam = true;
}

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
    /* perf's stale offset: the first PSB after a gap shows that of an earlier one. */
    state->psb_offset = reader_offset(reader) - PACKET_PSB_SIZE;
    state->phase = PHASE_DECODE;

    uint64_t ip;
    bool is_whole = read_psb(decoder, &ip);
    if (ip && !state->after_overflow && state->phase == PHASE_DECODE)
        jump_to(decoder, ip);
    if (!is_whole)
        return;
    emit_step(decoder, STEP_PSB, ip, 0);
    if (ip)
        quick_sample_ip(decoder);
    reach_seam(decoder);
}

void psb_resume(struct decoder *decoder)
{
    note_psb(decoder);
    uint64_t ip;
    if (!read_psb(decoder, &ip))
        return;
    if (ip)
        jump_to(decoder, ip);
    if (decoder->state.ip)
        sync_resume(decoder, STEP_PSB);
    else
        emit_step(decoder, STEP_PSB, 0, 0);
    reach_seam(decoder);
}

/* Under erratum BDM70 the FUP in PSB+ is premature, which the TIP.PGE after it shows. */
static bool is_enabled_ahead(struct reader ahead)
{
    struct packet packet;
    for (int i = 0; i < BDM70_LOOK_AHEAD && reader_read(&ahead, &packet) == READ_PACKET; i++) {
        switch (packet.type) {
        case PACKET_TIP_PGE:
            return true;
        case PACKET_TNT:
        case PACKET_TIP:
        case PACKET_TIP_PGD:
        case PACKET_FUP:
        case PACKET_OVF:
        case PACKET_PSB:
        case PACKET_TRACESTOP:
            return false;
        default:
            break;
        }
    }
    return false;
}

/* Looks into PSB+ for the address at which the PSB was written. */
static bool find_psb_ip(struct reader ahead, uint64_t *ip)
{
    bool found = false;
    for (struct packet packet; reader_read(&ahead, &packet) == READ_PACKET;) {
        if (packet.type == PACKET_PSBEND)
            return found && !is_enabled_ahead(ahead);
        if (packet.type == PACKET_FUP && !found && packet.ip.form != IP_SUPPRESSED) {
            *ip = packet_ip_expand(packet.ip, 0);
            found = true;
        } else if (!packet_is_timing(&packet) && packet.type != PACKET_MODE_EXEC &&
                   packet.type != PACKET_MODE_TSX && packet.type != PACKET_PIP &&
                   packet.type != PACKET_VMCS) {
            break;
        }
    }
    return found;
}

/* The code before a PSB runs on, under the old time and return stack, up to its address. */
void psb_start(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    note_psb(decoder);
    uint64_t ip;
    if (decoder->setup->has_branches && decoder->setup->options.depth == DECODE_ALL &&
        find_psb_ip(state->reader, &ip) && ip != state->ip) {
        if (state->is_tracing) {
            state->goal = GOAL_PSB;
            state->target = ip;
            return;
        }
        /* Tracing has begun without a word, as under erratum SKD010. */
        state->after_overflow = false;
        psb_resume(decoder);
        return;
    }
    psb_finish(decoder);
}

void psb_finish(struct decoder *decoder)
{
    uint64_t ip;
    if (!read_psb(decoder, &ip))
        return;
    uint32_t kinds = STEP_PSB;
    if (ip && decoder->setup->options.depth != DECODE_ALL) {
        jump_to(decoder, ip);
        kinds |= STEP_INSTRUCTION;
    }
    emit_step(decoder, kinds, ip, 0);
    reach_seam(decoder);
}
