#include "decode/time/clock.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#define TSC_RANGE (1ULL << 56)

/* A TSC may be written after a later MTC, and so seem to be this many ticks in the past. */
#define MAX_TSC_SLIP 0x10000

/* A measured rate that is this much slower than CBR says has a stall in it. */
static const double max_slowdown = 1.25;

uint64_t tsc_near(uint64_t tsc, uint64_t reference)
{
    int64_t distance = (int64_t)tsc - (int64_t)(reference % TSC_RANGE);
    uint64_t time = reference + (uint64_t)distance;
    if ((uint64_t)imaxabs(distance) <= TSC_RANGE / 2)
        return time;
    return distance > 0 ? time - TSC_RANGE : time + TSC_RANGE;
}

void clock_lose_crystal(struct clock *clock)
{
    memset(&clock->crystal, 0, sizeof(clock->crystal));
}

void clock_restart(struct clock *clock, uint64_t reference)
{
    clock->time = 0;
    clock->reference = reference;
    clock_lose_crystal(clock);
}

/* Ties the crystal clock to the last TSC by a TMA packet, given that the ratio is known. */
static void crystal_start(struct crystal *crystal, const struct clock_rates *rates,
                          uint64_t last_tsc, const struct packet *tma)
{
    uint64_t since_mtc = tma->tma.ctc % (1U << rates->mtc_period);
    crystal->is_known = true;
    crystal->mtc = (uint8_t)(tma->tma.ctc >> rates->mtc_period);
    crystal->known_bits = (uint8_t)(UINT16_MAX >> rates->mtc_period);
    crystal->fraction = 0;
    crystal->time = last_tsc - tma->tma.fast_counter -
                    since_mtc * rates->ratios.tsc_numerator / rates->ratios.tsc_denominator;
}

/*
 * Moves a known crystal clock on to the MTC with this payload, and returns that MTC's time. An MTC
 * is at least one period after the last, so an equal payload stands for a whole wrap.
 */
static ALWAYS_INLINE uint64_t crystal_advance(struct crystal *crystal,
                                              const struct clock_rates *rates, uint32_t mtc)
{
    assert(crystal->is_known);
    uint64_t periods = ((mtc - crystal->mtc - 1) & crystal->known_bits) + 1;
    uint64_t ticks = (periods << rates->mtc_period) * rates->ratios.tsc_numerator;
    if (rates->ratios.tsc_denominator != 1) {
        ticks += crystal->fraction;
        crystal->fraction = (uint32_t)(ticks % rates->ratios.tsc_denominator);
        ticks /= rates->ratios.tsc_denominator;
    }
    crystal->mtc = (uint8_t)mtc;
    crystal->known_bits = UINT8_MAX;
    return crystal->time += ticks;
}

static void start_counting_cycles(struct clock *clock)
{
    clock->cycle_origin = clock->time;
    clock->cycles = 0;
}

static void drop_calibration(struct clock *clock)
{
    start_counting_cycles(clock);
    clock->is_calibrated = false;
    clock->measured_rate = 0;
}

static void accept_rate(struct clock *clock, const struct clock_rates *rates, uint64_t ticks,
                        uint64_t cycles, unsigned ratio)
{
    if (cycles == 0)
        return;
    double measured = (double)ticks / (double)cycles;
    /* Most rates are far from the limit, which a product shows sooner than two more divisions. */
    bool is_near = measured * ratio > (max_slowdown - 0.01) * rates->ratios.max_nonturbo;
    if (unlikely(is_near) && measured / nominal_rate(rates, ratio) > max_slowdown)
        return;
    clock->measured_rate = measured;
    clock->is_calibrated = true;
}

void clock_calibrate(struct clock *clock, const struct clock_rates *rates, struct reader ahead,
                     bool is_at_mtc, uint64_t cycles)
{
    /* After any of these, time may have passed that no CYC has counted. */
    const uint32_t ends = PACKET_BIT(TSC) | PACKET_BIT(TMA) | PACKET_BIT(TIP_PGD) |
                          PACKET_BIT(TRACESTOP) | PACKET_BIT(OVF) | PACKET_BIT(MWAIT) |
                          PACKET_BIT(PWRE) | PACKET_BIT(EXSTOP) | PACKET_BIT(PWRX);
    struct crystal crystal = clock->crystal;
    uint64_t time = clock->time;
    unsigned ratio = 0;

    /* As in perf, an MTC directly after this one counts as following the CYC too. */
    ahead.last_was_cyc = is_at_mtc;

    for (struct packet packet;;) {
        cycles += reader_skip_flow(&ahead);
        if (reader_read(&ahead, &packet) != READ_PACKET || packet_is_in(&packet, ends))
            return;
        if (packet.type == PACKET_CYC) {
            cycles += packet.value;
        } else if (packet.type == PACKET_CBR) {
            if (ratio && ratio != packet.value)
                return;
            ratio = (unsigned)packet.value;
        } else if (packet.type == PACKET_MTC) {
            uint64_t mtc_time = crystal_advance(&crystal, rates, (uint32_t)packet.value);
            if (mtc_time < time)
                return;
            time = mtc_time;
            if (ahead.follows_cyc) {
                accept_rate(clock, rates, time - clock->time, cycles,
                            ratio ? ratio : clock_ratio(clock));
                return;
            }
        }
    }
}

void clock_calibrate_to(struct clock *clock, const struct clock_rates *rates, uint64_t cycles,
                        uint32_t mtc)
{
    struct crystal crystal = clock->crystal;
    uint64_t time = crystal_advance(&crystal, rates, mtc);
    if (time >= clock->time)
        accept_rate(clock, rates, time - clock->time, cycles, clock_ratio(clock));
}

/* A TSC that lies in the past has either wrapped, or else leaves the time as it is. */
static void continue_with_tsc(struct clock *clock, uint64_t tsc, uint64_t buffer_reference)
{
    uint64_t time = (clock->time & ~(TSC_RANGE - 1)) | tsc;
    if (time < clock->time && clock->time - time >= MAX_TSC_SLIP &&
        (!buffer_reference || time + TSC_RANGE < buffer_reference))
        time += TSC_RANGE;
    clock->last_tsc = time;
    clock->time = MAX(clock->time, time);
}

static bool take_tsc(struct clock *clock, const struct reader *reader, uint64_t tsc)
{
    /* As in perf, a clock with neither a reference nor a time ignores the TSC. */
    bool tells_time = clock->reference || clock->time;
    clock_lose_crystal(clock);
    if (clock->reference)
        clock->time = clock->last_tsc = tsc_near(tsc, clock->reference);
    else if (clock->time)
        continue_with_tsc(clock, tsc, reader->buffer->reference);
    clock->reference = 0;

    if (reader->follows_cyc)
        drop_calibration(clock);
    return tells_time;
}

static void follow_crystal(struct clock *clock, const struct clock_rates *rates, uint32_t mtc)
{
    uint64_t time = crystal_advance(&clock->crystal, rates, mtc);
    clock->time = MAX(clock->time, time);
}

void clock_restart_cycles(struct clock *clock, const struct clock_rates *rates, uint32_t mtc)
{
    follow_crystal(clock, rates, mtc);
    drop_calibration(clock);
}

bool clock_take_mtc(struct clock *clock, const struct clock_rates *rates,
                    const struct reader *reader, uint32_t mtc)
{
    if (!clock->crystal.is_known)
        return false;
    if (reader->follows_cyc) {
        clock_restart_cycles(clock, rates, mtc);
        clock_calibrate(clock, rates, *reader, true, 0);
    } else {
        follow_crystal(clock, rates, mtc);
    }
    return true;
}

bool clock_take(struct clock *clock, const struct clock_rates *rates, const struct reader *reader,
                const struct packet *packet)
{
    switch (packet->type) {
    case PACKET_CYC:
        return clock_take_cyc(clock, rates, packet->value);
    case PACKET_MTC:
        return clock_take_mtc(clock, rates, reader, (uint32_t)packet->value);
    case PACKET_TSC:
        return take_tsc(clock, reader, packet->value);
    case PACKET_TMA:
        if (rates->ratios.tsc_numerator && rates->ratios.tsc_denominator)
            crystal_start(&clock->crystal, rates, clock->last_tsc, packet);
        return false;
    case PACKET_CBR:
        if (clock_ratio(clock) != (packet->value & 0xff))
            start_counting_cycles(clock);
        clock->cbr = (uint16_t)packet->value;
        return false;
    default:
        return false;
    }
}

uint64_t clock_cycles_before(const struct clock *clock, const struct clock_rates *rates,
                             uint64_t time, bool awaits_calibration)
{
    assert(clock_ratio(clock));
    /* This is several times what rounding to the 53 bits of a double can add. */
    uint64_t slack = (time >> 49) + 2;
    if (time <= clock->cycle_origin || time - clock->cycle_origin <= slack)
        return 0;
    uint64_t ticks = time - clock->cycle_origin - slack;
    if (awaits_calibration) {
        /* No ratio is below 1, so accept_rate() takes fewer ticks per cycle than a power of two
         * that is over twice max_nonturbo. This runs at every MTC, and a shift saves a division. */
        return ticks >> (33 - __builtin_clz(rates->ratios.max_nonturbo));
    }
    double cycles = (double)ticks / clock_cycle_rate(clock, rates);
    return cycles < 0x1p62 ? (uint64_t)(int64_t)cycles : 1ULL << 62;
}

uint64_t clock_next_time(const struct clock *clock, const struct clock_rates *rates,
                         struct reader ahead)
{
    const unsigned most_packets = 4096;
    struct clock later = *clock;
    struct packet packet;
    for (unsigned i = 0; i < most_packets && reader_read(&ahead, &packet) == READ_PACKET; i++) {
        if (packet.type != PACKET_CYC && clock_take(&later, rates, &ahead, &packet))
            return later.time;
    }
    return NEVER;
}

uint64_t clock_estimate(const struct clock *clock, const struct clock_rates *rates, uint64_t time,
                        uint64_t instructions)
{
    uint64_t cycles = 2 * instructions;
    if (!clock_ratio(clock) || !rates->ratios.max_nonturbo)
        return time + cycles;
    return time + cycles * rates->ratios.max_nonturbo / clock_ratio(clock);
}
