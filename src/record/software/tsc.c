#include "record/software/tsc.h"

#include <math.h>
#include <time.h>

#include "base/monotonic.h"

enum {
    /* A reading is good to some 20 ns, so this gives the rate to about 5 parts in a million. */
    CALIBRATION_NS = 4000000,
    TRIES = 5,
    CONVERSION_SHIFT = 28,
    CRYSTAL_PERIOD_NS = 40,
    BUS_PERIOD_NS = 10,
};

/* The try that took least time is the one that was not interrupted. */
static struct tsc_reading read_both(void)
{
    struct tsc_reading best = {0};
    uint64_t shortest = UINT64_MAX;
    for (int i = 0; i < TRIES; i++) {
        uint64_t before = tsc_now();
        uint64_t nanoseconds = monotonic_ns();
        uint64_t length = tsc_now() - before;
        if (length < shortest) {
            shortest = length;
            best = (struct tsc_reading){before + length / 2, nanoseconds};
        }
    }
    return best;
}

static double ticks_per_nanosecond(const struct tsc *tsc)
{
    return (double)(tsc->latest.ticks - tsc->first.ticks) /
           (double)(tsc->latest.nanoseconds - tsc->first.nanoseconds);
}

void tsc_begin_calibration(struct tsc *tsc)
{
    *tsc = (struct tsc){.first = read_both()};
}

void tsc_finish_calibration(struct tsc *tsc)
{
    for (uint64_t passed; (passed = monotonic_ns() - tsc->first.nanoseconds) < CALIBRATION_NS;)
        nanosleep(&(struct timespec){.tv_nsec = (long)(CALIBRATION_NS - passed)}, NULL);
    tsc_update(tsc);

    double rate = ticks_per_nanosecond(tsc);
    tsc->conversion.shift = CONVERSION_SHIFT;
    tsc->conversion.multiplier = (uint32_t)lround((1 << CONVERSION_SHIFT) / rate);
    tsc->conversion.zero =
        tsc->latest.nanoseconds - ticks_to_time(&tsc->conversion, tsc->latest.ticks);
    tsc->ticks_per_crystal_tick = (uint32_t)MAX(lround(rate * CRYSTAL_PERIOD_NS), 1);
    tsc->bus_ratio = (uint8_t)MAX(lround(rate * BUS_PERIOD_NS), 1);
}

void tsc_update(struct tsc *tsc)
{
    tsc->latest = read_both();
}

uint64_t tsc_from_monotonic(const struct tsc *tsc, uint64_t nanoseconds)
{
    double distance = (double)(int64_t)(nanoseconds - tsc->latest.nanoseconds);
    return tsc->latest.ticks + (uint64_t)llround(distance * ticks_per_nanosecond(tsc));
}
