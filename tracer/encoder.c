/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "encoder.h"

#include "channel.h"
#include "clock.h"

enum {
    /* More than any one event needs: a PSB+, and a PEBS record with every register. */
    EVENT_ROOM = 1024,
    /* Without MTC, the most instructions between two looks at whether tracing is enabled. */
    POLL_PERIOD = 1 << 16,
    SHORTEST_PSB_PERIOD = 2048,
};

static uint8_t buffer[TRACER_MAX_PAYLOAD];
static const uint8_t *const buffer_full = buffer + sizeof(buffer) - EVENT_ROOM;

struct encoder encoder = {.tnt = TNT_EMPTY, .end = buffer};

static uint64_t stream_size(void)
{
    return encoder.stream->sent + (uint64_t)(encoder.end - buffer);
}

void encoder_send(void)
{
    size_t size = (size_t)(encoder.end - buffer);
    if (!size)
        return;
    struct tracer_message message = {
        .type = TRACER_TRACE, .tid = encoder.stream->tid, .time = clock_now()};
    channel_send(message, buffer, size);
    encoder.stream->sent += size;
    encoder.end = buffer;
    encoder.limit = NULL;
}

void encoder_select(struct stream *stream)
{
    encoder_send();
    encoder.stream = stream;
    encoder.limit = NULL;
}

static void make_room(void)
{
    if (encoder.end >= buffer_full)
        encoder_send();
}

static void put(const struct packet *packet)
{
    encoder.end += packet_encode(packet, encoder.end);
}

static void put_value(enum packet_type type, uint64_t value)
{
    put(&(struct packet){.type = type, .value = value});
}

/* The fewest cycles that a CYC may count. */
static uint64_t cyc_threshold(void)
{
    return settings->terms.cyc_threshold ? 1ULL << (settings->terms.cyc_threshold - 1) : 1;
}

static void put_cyc(uint64_t time)
{
    if (!settings->terms.cyc || time - encoder.stream->last_cyc < cyc_threshold())
        return;
    put_value(PACKET_CYC, time - encoder.stream->last_cyc);
    encoder.stream->last_cyc = time;
}

static uint64_t mtc_interval(void)
{
    return (uint64_t)TRACER_TICKS_PER_CRYSTAL_TICK << settings->terms.mtc_period;
}

static void put_due_mtcs(void)
{
    struct stream *stream = encoder.stream;
    for (; stream->next_mtc <= clock_now(); stream->next_mtc += mtc_interval()) {
        encoder_flush_outcomes();
        make_room();
        put_cyc(stream->next_mtc);
        /* Frequent enough to be worth encoding in place. */
        uint64_t crystal = stream->next_mtc / TRACER_TICKS_PER_CRYSTAL_TICK;
        *encoder.end++ = OPCODE_MTC;
        *encoder.end++ = (uint8_t)(crystal >> settings->terms.mtc_period);
    }
}

static void put_timestamp(void)
{
    uint64_t now = clock_now();
    if (!settings->terms.tsc)
        return;
    put_cyc(now);
    put_value(PACKET_TSC, now);
    if (settings->terms.mtc) {
        put(&(struct packet){.type = PACKET_TMA,
                             .tma.ctc = (uint16_t)(now / TRACER_TICKS_PER_CRYSTAL_TICK),
                             .tma.fast_counter = (uint16_t)(now % TRACER_TICKS_PER_CRYSTAL_TICK)});
    }
}

static void put_mode(void)
{
    put(&(struct packet){.type = PACKET_MODE_EXEC, .exec.mode = EXEC_MODE_64});
    encoder.stream->has_mode = true;
}

static bool psb_is_due(void)
{
    return stream_size() >= encoder.stream->next_psb;
}

static void put_psb(const Addr *ip)
{
    struct stream *stream = encoder.stream;
    encoder_flush_outcomes();
    stream->next_psb =
        stream_size() + ((uint64_t)SHORTEST_PSB_PERIOD << settings->terms.psb_period);
    stream->last_ip = 0;
    stream->has_mode = false;

    put_value(PACKET_PSB, 0);
    put_timestamp();
    put_value(PACKET_CBR, TRACER_CORE_TO_BUS_RATIO);
    if (ip) {
        put_mode();
        /* Never compressed: perf would expand it against the address from before the PSB. */
        put(&(struct packet){.type = PACKET_FUP, .ip = packet_ip_compress(*ip, ~*ip)});
        stream->last_ip = *ip;
    }
    put_value(PACKET_PSBEND, 0);
}

bool encoder_restart(void)
{
    struct stream *stream = encoder.stream;
    /* A CYC just before the first TSC tells a decoder what the later ones count from. */
    if (!stream->last_cyc)
        stream->last_cyc = clock_now() - cyc_threshold();
    make_room();
    bool had_psb = psb_is_due();
    if (had_psb)
        put_psb(NULL);
    else
        put_timestamp();
    stream->next_mtc = ROUND_UP(clock_now() + 1, mtc_interval());
    encoder.limit = NULL;
    clock_set_deadline(clock_now());
    return had_psb;
}

bool encoder_catch_up(const Addr *ip)
{
    struct stream *stream = encoder.stream;
    uint64_t deadline = clock_now() + POLL_PERIOD;
    if ((int64_t)encoder.tnt < 0)
        encoder_flush_outcomes();
    if (settings->terms.mtc) {
        put_due_mtcs();
        deadline = MIN(deadline, stream->next_mtc - 1);
    }
    clock_set_deadline(deadline);
    make_room();

    bool had_psb = psb_is_due();
    if (had_psb)
        put_psb(ip);
    encoder.limit = buffer + MIN(stream->next_psb - stream->sent, (size_t)(buffer_full - buffer));
    return had_psb;
}

void encoder_add(const struct packet *packet)
{
    encoder_flush_outcomes();
    if (packet->type == PACKET_TIP_PGE && !encoder.stream->has_mode)
        put_mode();
    if (packet->type != PACKET_FUP)
        put_cyc(clock_now());
    put(packet);
}

void encoder_add_ip(enum packet_type type, Addr ip)
{
    struct packet packet = {.type = type, .ip = packet_ip_compress(ip, encoder.stream->last_ip)};
    encoder.stream->last_ip = ip;
    encoder_add(&packet);
}

void encoder_add_outcome(bool taken)
{
    /* A CYC dates the first branch of the TNT that follows it. */
    if (encoder.tnt == TNT_EMPTY)
        put_cyc(clock_now());
    encoder.tnt = encoder.tnt << 1 | taken;
    if (encoder.tnt >= TNT_EMPTY << PACKET_SHORT_TNT_BITS)
        encoder_flush_outcomes();
}
