/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "clock.h"

#include "channel.h"

struct clock model_clock;

static void advance_to(uint64_t time)
{
    if (time > clock_now())
        model_clock.left = (int64_t)(model_clock.deadline - time);
}

/* Raises a shared value to at least `value`, and returns what it was before. */
static uint64_t raise_shared(_Atomic uint64_t *shared, uint64_t value)
{
    uint64_t old = *shared;
    while (old < value && !atomic_compare_exchange_weak(shared, &old, value))
        ;
    return old;
}

static uint64_t real_time(void)
{
    struct vki_timespec now;
    VG_(clock_gettime)(&now, VKI_CLOCK_MONOTONIC);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void clock_synchronize(void)
{
    advance_to(raise_shared(&session->time, clock_now()));
}

uint64_t clock_stamp(void)
{
    uint64_t time = clock_now() + 1;
    advance_to(time + 1);
    raise_shared(&session->time, time + 1);
    return time;
}

uint64_t clock_note_running(void)
{
    uint64_t now = real_time();
    raise_shared(&session->time, clock_now());
    raise_shared(&session->last_run, now);
    return now;
}

struct wait clock_begin_wait(void)
{
    return (struct wait){.time = clock_now(), .real_time = clock_note_running()};
}

void clock_end_wait(struct wait wait, bool was_timed)
{
    uint64_t now = real_time();
    uint64_t last_run = raise_shared(&session->last_run, now);
    clock_synchronize();
    if (now > last_run)
        advance_to(clock_now() + (now - last_run));
    if (was_timed)
        advance_to(wait.time + (now - wait.real_time));
    clock_synchronize();
}
