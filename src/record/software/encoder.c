#include "record/software/encoder.h"

enum {
    SHORTEST_PSB_PERIOD = 2048,
    MTC_BITS = 8,
    TMA_CRYSTAL_BITS = 16,
};

/* The packets lie in a word from the last, in its lowest byte, to the first. */
#define TNT_SIZE(count) (((count) + PACKET_SHORT_TNT_BITS - 1) / PACKET_SHORT_TNT_BITS)
#define FULL_TNTS(count) ((count) ? TNT_SIZE(count) - 1 : 0)
#define TNT_LAYOUT(count)                                                                          \
    {                                                                                              \
        .mask = (1ULL << (count)) - 1,                                                             \
        .stop_bits = (0x8080808080808080 & ((1ULL << 8 * FULL_TNTS(count)) - 1)) |                 \
                     2ULL << ((count) + 2 * FULL_TNTS(count)),                                     \
        .size = TNT_SIZE(count), .unused_bits = 56 - 8 * FULL_TNTS(count),                         \
    }
#define TNT_LAYOUTS(first)                                                                         \
    TNT_LAYOUT(first), TNT_LAYOUT((first) + 1), TNT_LAYOUT((first) + 2), TNT_LAYOUT((first) + 3),  \
        TNT_LAYOUT((first) + 4), TNT_LAYOUT((first) + 5)

const struct tnt_layout tnt_layouts[MOST_WAITING_OUTCOMES + 1] = {
    TNT_LAYOUT(0),   TNT_LAYOUTS(1),  TNT_LAYOUTS(7),  TNT_LAYOUTS(13),
    TNT_LAYOUTS(19), TNT_LAYOUTS(25), TNT_LAYOUTS(31),
};

/* If memory runs out, the text remembers that, and the bytes go to `spare`. */
static uint8_t *reserve(struct encoder *encoder, uint8_t spare[ENCODER_SPARE_BYTES])
{
    char *end = text_reserve(&encoder->backlog.bytes, ENCODER_SPARE_BYTES);
    return end ? (uint8_t *)end : spare;
}

static void commit(struct encoder *encoder, const uint8_t *end)
{
    struct text *bytes = &encoder->backlog.bytes;
    if (!bytes->failed)
        bytes->size = (size_t)((const char *)end - bytes->data);
}

static void put(struct encoder *encoder, const struct packet *packet)
{
    uint8_t spare[ENCODER_SPARE_BYTES];
    uint8_t *out = reserve(encoder, spare);
    commit(encoder, out + packet_encode(packet, out));
}

static void put_value(struct encoder *encoder, enum packet_type type, uint64_t value)
{
    put(encoder, &(struct packet){.type = type, .value = value});
}

void encoder_flush_outcomes(struct encoder *encoder)
{
    uint8_t spare[ENCODER_SPARE_BYTES];
    commit(encoder, put_last_outcomes(reserve(encoder, spare), &encoder->outcomes));
}

void encoder_add_outcome(struct encoder *encoder, bool is_taken)
{
    uint8_t spare[ENCODER_SPARE_BYTES];
    commit(encoder, put_outcomes(reserve(encoder, spare), &encoder->outcomes, is_taken, 1));
}

static void flush_all_but_last_outcome(struct encoder *encoder)
{
    struct outcomes last = {encoder->outcomes.bits, MIN(encoder->outcomes.count, 1)};
    encoder->outcomes = (struct outcomes){last.bits >> 1, encoder->outcomes.count - last.count};
    encoder_flush_outcomes(encoder);
    encoder->outcomes = last;
}

/* The fewest cycles that a CYC may count. */
static uint64_t cyc_threshold(const struct encoder_terms *terms)
{
    return terms->cyc_threshold ? 1ULL << (terms->cyc_threshold - 1) : 1;
}

static bool cyc_is_due(const struct encoder *encoder, uint64_t time)
{
    return encoder->terms->cyc && time >= encoder->last_cyc + cyc_threshold(encoder->terms);
}

static void put_cyc(struct encoder *encoder, uint64_t time)
{
    if (!cyc_is_due(encoder, time))
        return;
    put_value(encoder, PACKET_CYC, time - encoder->last_cyc);
    encoder->last_cyc = time;
}

static uint64_t mtc_interval(const struct encoder_terms *terms)
{
    return (uint64_t)terms->ticks_per_crystal_tick << terms->mtc_period;
}

/* Says how much of a step in the decoder's time was the tracer's. */
static void show_time(struct encoder *encoder, uint64_t time)
{
    uint64_t step = encoder->shown && time > encoder->shown ? time - encoder->shown : 0;
    uint64_t pause = MIN(step, encoder->owed_pause);
    encoder->owed_pause = encoder->shown ? encoder->owed_pause - pause : 0;
    encoder->shown = MAX(encoder->shown, time);
    if (pause && encoder->terms->tsc)
        put_value(encoder, PACKET_MNT, software_mark(SOFTWARE_MARK_PAUSE, pause));
}

static void put_timestamp(struct encoder *encoder)
{
    const struct encoder_terms *terms = encoder->terms;
    uint64_t now = encoder->now;
    encoder->next_mtc = ROUND_UP(now + 1, mtc_interval(terms));
    if (!terms->tsc)
        return;
    put_cyc(encoder, now);
    put_value(encoder, PACKET_TSC, now);
    if (terms->mtc) {
        put(encoder,
            &(struct packet){.type = PACKET_TMA,
                             .tma.ctc = (uint16_t)(now / terms->ticks_per_crystal_tick),
                             .tma.fast_counter = (uint16_t)(now % terms->ticks_per_crystal_tick)});
    }
}

/* Returns the time that it shows. */
static uint64_t put_mtc(struct encoder *encoder)
{
    const struct encoder_terms *terms = encoder->terms;
    uint64_t interval = mtc_interval(terms);
    /* An MTC has 8 bits of the clock, and the TMA that it follows on from has the lowest 16. */
    uint64_t most_skipped = (1U << MIN(MTC_BITS, TMA_CRYSTAL_BITS - terms->mtc_period)) - 1;
    if (terms->tsc && encoder->now - encoder->next_mtc >= most_skipped * interval) {
        put_timestamp(encoder);
        return encoder->now;
    }
    uint64_t period = encoder->now / interval;
    put_cyc(encoder, period * interval);
    const uint8_t packet[] = {OPCODE_MTC, (uint8_t)period}; /* too frequent for packet_encode() */
    text_add(&encoder->backlog.bytes, packet, sizeof(packet));
    encoder->next_mtc = (period + 1) * interval;
    return period * interval;
}

void encoder_advance(struct encoder *encoder, uint64_t time, bool dates_last_branch)
{
    encoder->now = MAX(encoder->now, time);
    bool mtc_is_due = encoder->terms->mtc && encoder->now >= encoder->next_mtc;
    if (!mtc_is_due && !cyc_is_due(encoder, encoder->now))
        return;
    if (dates_last_branch)
        flush_all_but_last_outcome(encoder);
    else
        encoder_flush_outcomes(encoder);
    uint64_t shown = mtc_is_due ? put_mtc(encoder) : 0;
    put_cyc(encoder, encoder->now);
    show_time(encoder, MAX(shown, encoder->last_cyc));
}

static void put_mode(struct encoder *encoder)
{
    put(encoder, &(struct packet){.type = PACKET_MODE_EXEC, .exec.mode = EXEC_MODE_64});
    encoder->has_mode = true;
}

void encoder_add_psb(struct encoder *encoder, const uint64_t *ip)
{
    const struct encoder_terms *terms = encoder->terms;
    encoder_flush_outcomes(encoder);
    encoder->next_psb =
        backlog_end(&encoder->backlog) + ((uint64_t)SHORTEST_PSB_PERIOD << terms->psb_period);
    encoder->last_ip = 0;
    encoder->has_mode = false;

    put_value(encoder, PACKET_PSB, 0);
    put_timestamp(encoder);
    /* The core's frequency is unknown. But a decoder needs a CBR to turn cycles into time. */
    if (terms->cyc)
        put_value(encoder, PACKET_CBR, terms->bus_ratio);
    if (ip) {
        put_mode(encoder);
        /* Never compressed: perf would expand it against the address from before the PSB. */
        put(encoder, &(struct packet){.type = PACKET_FUP, .ip = packet_ip_compress(*ip, ~*ip)});
        encoder->last_ip = *ip;
    }
    put_value(encoder, PACKET_PSBEND, 0);
    show_time(encoder, encoder->now);
}

bool encoder_restart(struct encoder *encoder)
{
    /* A CYC just before the first TSC tells a decoder what the later ones count from. */
    if (!encoder->shown)
        encoder->last_cyc = encoder->now - cyc_threshold(encoder->terms);
    bool needs_psb = encoder_psb_is_due(encoder);
    /* A decoder takes the time at the PSB, so a pause in the gap must be marked before that. */
    if (!needs_psb || (encoder->shown && encoder->owed_pause)) {
        put_timestamp(encoder);
        show_time(encoder, encoder->now);
    }
    if (needs_psb)
        encoder_add_psb(encoder, NULL);
    return needs_psb;
}

void encoder_add(struct encoder *encoder, const struct packet *packet)
{
    encoder_flush_outcomes(encoder);
    if (packet->type == PACKET_TIP_PGE && !encoder->has_mode)
        put_mode(encoder);
    put(encoder, packet);
}

void encoder_add_ip(struct encoder *encoder, enum packet_type type, uint64_t ip)
{
    struct packet packet = {.type = type, .ip = packet_ip_compress(ip, encoder->last_ip)};
    encoder->last_ip = ip;
    encoder_add(encoder, &packet);
}

void encoder_add_mark(struct encoder *encoder, enum software_mark_type type, uint64_t value)
{
    encoder_add(encoder, &(struct packet){.type = PACKET_MNT, .value = software_mark(type, value)});
}

void encoder_break(struct encoder *encoder)
{
    backlog_mark_saved(&encoder->backlog, false);
    /* A gap in the offsets tells a reader that what follows does not go on from what was saved. */
    encoder->backlog.saved = encoder->backlog.offset += SHORTEST_PSB_PERIOD;
    encoder->outcomes.count = 0;
    encoder->next_psb = 0;
    encoder->shown = 0;
}
