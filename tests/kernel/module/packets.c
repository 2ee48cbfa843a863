// SPDX-License-Identifier: GPL-2.0-only
/* Encodes packets as the chapter on Intel PT in volume 3 of Intel's manual defines them. */
#include "pmus.h"

static void add(struct packets *packets, u64 value, unsigned size)
{
    memcpy(packets->bytes + packets->size, &value, size);
    packets->size += size;
}

static u64 crystal_ticks(const struct packets *packets)
{
    return packets->tsc / TSC_TICKS_PER_CRYSTAL_TICK;
}

static void add_time(struct packets *packets)
{
    if (!(packets->config & PT_TSC))
        return;
    add(packets, packets->tsc << 8 | 0x19, 8);
    if (!(packets->config & PT_MTC))
        return;
    add(packets, 0x7302, 2); /* TMA */
    add(packets, crystal_ticks(packets) & 0xffff, 3);
    add(packets, packets->tsc % TSC_TICKS_PER_CRYSTAL_TICK, 2);
}

void packets_add_ratio(struct packets *packets, u32 ratio)
{
    add(packets, (ratio & 0xff) << 16 | 0x0302, 4);
}

void packets_add_psb(struct packets *packets, u32 ratio)
{
    add(packets, 0x8202820282028202, 8);
    add(packets, 0x8202820282028202, 8);
    add_time(packets);
    packets_add_ratio(packets, ratio);
    add(packets, 0x2302, 2); /* PSBEND */
}

/* The MTC is the one after the round's start, so each round seems to last up to one MTC period. */
void packets_add_flow(struct packets *packets, const struct feed_round *round)
{
    add_time(packets);
    add(packets, 0x0199, 2); /* MODE.Exec, for 64 bits */
    add(packets, 0xd1, 1);   /* TIP.PGE, with a whole address */
    add(packets, round->start, 8);
    for (int shift = 28; shift >= 0; shift -= 4)
        add(packets, (0x10 | (round->outcomes >> shift & 0xf)) << 1, 1); /* TNT */
    if (packets->config & PT_MTC) {
        unsigned period = packets->config >> PT_MTC_PERIOD_SHIFT & 0xf;

        add(packets, (((crystal_ticks(packets) >> period) + 1) & 0xff) << 8 | 0x59, 2);
    }
}

void packets_add_pebs(struct packets *packets, unsigned counter, u64 ip, u64 data_address)
{
    const u64 items[] = {ip, 1ULL << counter, packets->tsc};

    add(packets, 0x046302, 3); /* BBP of the basic group, with items of 8 bytes */
    for (unsigned id = 0; id < ARRAY_SIZE(items); id++) {
        add(packets, id << 3 | 4, 1); /* BIP */
        add(packets, items[id], 8);
    }
    add(packets, 0x056302, 3); /* BBP of the memory group */
    add(packets, 4, 1);
    add(packets, data_address, 8);
    add(packets, 0x3302, 2); /* BEP */
}

void packets_add_disable(struct packets *packets)
{
    add(packets, 0x01, 1); /* TIP.PGD, with no address */
}
