#include "record/import_maps.h"

#include "packet/packet.h"

enum {
    MTC_PERIOD_COUNT = 16,
    USUAL_MTC_PERIOD = 3,
    /* An MTC can be dropped, or slip past a TMA, so one mismatch rules nothing out. */
    MISMATCH_PENALTY = 2,
    CONVINCING_LEAD = 3,
};

struct scan {
    struct import_facts *facts;
    const struct import_maps *maps;
    uint64_t psb_count;
    bool in_psb;
    uint64_t last_ip;
    struct packet last_clock; /* the last TMA or MTC */
    int64_t period_scores[MTC_PERIOD_COUNT];
};

static uint64_t config_needed_for(const struct packet *packet, bool in_psb)
{
    switch (packet->type) {
    case PACKET_TNT:
    case PACKET_TIP:
    case PACKET_TIP_PGE:
    case PACKET_TIP_PGD:
        return PT_CONFIG_BRANCH;
    case PACKET_FUP:
        return in_psb ? PT_CONFIG_BRANCH : 0;
    case PACKET_TSC:
        return PT_CONFIG_TSC;
    case PACKET_MTC:
        return PT_CONFIG_MTC;
    case PACKET_CYC:
        return PT_CONFIG_CYC;
    case PACKET_PTWRITE:
        return packet->has_fup ? PT_CONFIG_PTW | PT_CONFIG_FUP_ON_PTW : PT_CONFIG_PTW;
    case PACKET_MWAIT:
    case PACKET_PWRE:
    case PACKET_EXSTOP:
    case PACKET_PWRX:
        return PT_CONFIG_POWER_EVENTS;
    case PACKET_CFE:
    case PACKET_EVD:
        return PT_CONFIG_EVENT_TRACE;
    default:
        return 0;
    }
}

/*
 * With period N, an MTC holds the crystal clock's bits N + 7 to N, and a TMA its bits 15 to 0.
 * Where neighbours agree, each bit that they share is evidence for N.
 */
static void score_periods(struct scan *scan, unsigned crystal, unsigned mtc)
{
    for (unsigned period = 0; period < MTC_PERIOD_COUNT; period++) {
        unsigned bits = MIN(8, 16 - period);
        bool agrees = ((crystal >> period ^ mtc) & ((1U << bits) - 1)) == 0;
        scan->period_scores[period] += agrees ? (int)bits : -MISMATCH_PENALTY;
    }
}

static void take_clock(struct scan *scan, const struct packet *packet)
{
    const struct packet *last = &scan->last_clock;
    if (packet->type == PACKET_MTC && last->type == PACKET_TMA)
        score_periods(scan, last->tma.ctc, (unsigned)packet->value - 1);
    else if (packet->type == PACKET_TMA && last->type == PACKET_MTC)
        score_periods(scan, packet->tma.ctc, (unsigned)last->value);
    scan->last_clock = *packet;
}

static void take_ip(struct scan *scan, struct packet_ip ip)
{
    if (ip.form == IP_SUPPRESSED)
        return;
    struct import_facts *facts = scan->facts;
    scan->last_ip = packet_ip_expand(ip, scan->last_ip);
    facts->first_ip = facts->first_ip ? facts->first_ip : scan->last_ip;
    facts->has_kernel_ip |= is_kernel_half(scan->last_ip);
    if (!facts->has_mapped_ip)
        facts->has_mapped_ip = import_maps_contain(scan->maps, scan->last_ip);
}

static void take_packet(struct scan *scan, const struct packet *packet)
{
    struct import_facts *facts = scan->facts;
    facts->config |= config_needed_for(packet, scan->in_psb);
    switch (packet->type) {
    case PACKET_PSB:
        scan->psb_count++;
        scan->in_psb = true;
        scan->last_ip = 0;
        break;
    case PACKET_PSBEND:
    case PACKET_OVF:
        scan->in_psb = false;
        break;
    case PACKET_TSC:
        facts->starts_timed |= scan->psb_count == 1 && scan->in_psb && packet->value != 0;
        facts->greatest_tsc = MAX(facts->greatest_tsc, packet->value);
        break;
    case PACKET_TMA:
    case PACKET_MTC:
        take_clock(scan, packet);
        break;
    case PACKET_TIP:
    case PACKET_TIP_PGE:
    case PACKET_TIP_PGD:
    case PACKET_FUP:
        take_ip(scan, packet->ip);
        break;
    default:
        break;
    }
}

static void choose_mtc_period(const int64_t *scores, struct import_facts *facts)
{
    unsigned best = USUAL_MTC_PERIOD;
    for (unsigned period = 0; period < MTC_PERIOD_COUNT; period++)
        best = scores[period] > scores[best] ? period : best;

    facts->mtc_period = scores[best] > 0 ? best : USUAL_MTC_PERIOD;
    facts->is_mtc_period_sure = scores[best] > 0;
    for (unsigned period = 0; period < MTC_PERIOD_COUNT; period++) {
        if (period != best && scores[best] - scores[period] < CONVINCING_LEAD)
            facts->is_mtc_period_sure = false;
    }
}

void import_facts_find(const struct mapped_file *trace, const struct import_maps *maps,
                       struct import_facts *facts)
{
    *facts = (struct import_facts){0};
    struct scan scan = {.facts = facts, .maps = maps};
    struct packet_iterator packets = packet_iterate(trace->data, trace->size);
    for (struct packet packet; packet_next(&packets, &packet);)
        take_packet(&scan, &packet);
    choose_mtc_period(scan.period_scores, facts);
}
