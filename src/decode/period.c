#include "decode/period.h"

static uint64_t slot_of(const struct period *period, uint64_t time)
{
    return time & ~(period->length - 1);
}

uint64_t period_quiet_length(const struct period *period, const struct period_phase *phase,
                             uint64_t now)
{
    if (period->unit == PERIOD_NONE)
        return NEVER;
    if (period->unit == PERIOD_INSTRUCTIONS)
        return period->length > phase->instructions ? period->length - phase->instructions : 1;

    uint64_t time = now + !phase->is_running;
    uint64_t slot = slot_of(period, time);
    if (slot > phase->slot)
        return 1;
    return slot < phase->slot ? period->length : period->length - (time - slot);
}

uint64_t period_begin_walk(const struct period *period, struct period_phase *phase, uint64_t now)
{
    if (period->unit != PERIOD_TICKS || phase->is_running ||
        slot_of(period, now + 1) <= phase->slot)
        return period_quiet_length(period, phase, now);

    phase->slot = slot_of(period, now + 1);
    phase->is_running = true;
    return period->length - (now + 1 - phase->slot);
}

void period_take_sample(const struct period *period, struct period_phase *phase, uint64_t now)
{
    phase->instructions = 0;
    if (period->unit == PERIOD_TICKS) {
        uint64_t slot = slot_of(period, now);
        phase->slot = slot > phase->slot ? slot : phase->slot + period->length;
    }
}
