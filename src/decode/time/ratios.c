/*
 * Finds the timing ratios, and infers that of the TSC to the crystal clock if it is missing.
 *
 * A TSC packet and the TMA after it read both clocks at once: the TSC, less the fast counter, is
 * the time of the last crystal tick, and the TMA holds that tick's number modulo 2^16. Two such
 * readings make an interval. Dividing would need the number of wraps in it, so instead every
 * plausible fraction is tried: the true one predicts each interval's crystal ticks exactly.
 */
#include <stdlib.h>

#include "base/order.h"
#include "decode/time/clock.h"

enum {
    MAX_READINGS = 64,
    MAX_SCANNED_BYTES = 32 << 20,
    MAX_RATIO = 512, /* the fast counter has 9 bits */
    MAX_DENOMINATOR = 32,
    USUAL_DENOMINATOR = 3, /* the largest that processors are known to report */
    /* A fractional ratio rounds both ends of an interval, and some TSCs count in twos. */
    TOLERANCE_TICKS = 2,
};

struct reading {
    uint64_t tsc;         /* the time of a crystal tick */
    uint16_t crystal;     /* that tick's number */
    size_t stream;        /* the index of the stream that has it */
    uint64_t mtc_periods; /* from the first MTC to the last since the reading before */
};

struct readings {
    struct reading items[MAX_READINGS];
    size_t count;       /* of the readings */
    size_t budget;      /* how many more bytes of trace may be scanned */
    unsigned mtc_shift; /* the event's mtc_period */
    bool has_mtc;       /* the trace has an MTC, and so needs the ratio */
};

struct candidate {
    uint32_t numerator;
    uint32_t denominator;
    size_t fits;      /* the intervals that this fraction predicts */
    size_t misses;    /* those that it does not */
    size_t confirmed; /* the fits whose MTC packets show the same number of wraps */
};

static bool is_complete(const struct readings *readings)
{
    return readings->budget == 0 || (readings->count == MAX_READINGS && readings->has_mtc);
}

struct scan {
    struct reading next; /* the reading that is being put together */
    bool has_tsc;        /* it has its TSC, and waits for the TMA */
    bool has_mtc;        /* there has been an MTC since the last reading */
    uint8_t mtc;         /* the payload of the last one */
};

static void take_packet(struct readings *readings, struct scan *scan, const struct packet *packet)
{
    if (packet->type == PACKET_TSC) {
        scan->next.tsc = packet->value;
        scan->has_tsc = true;
    } else if (packet->type == PACKET_TMA && scan->has_tsc && readings->count < MAX_READINGS) {
        scan->next.tsc -= packet->tma.fast_counter;
        scan->next.crystal = packet->tma.ctc;
        readings->items[readings->count++] = scan->next;
        *scan = (struct scan){.next.stream = scan->next.stream};
    } else if (packet->type == PACKET_MTC) {
        if (scan->has_mtc)
            scan->next.mtc_periods += (uint8_t)(packet->value - scan->mtc - 1) + 1U;
        scan->mtc = (uint8_t)packet->value;
        scan->has_mtc = readings->has_mtc = true;
    }
}

static void gather_from_buffer(struct readings *readings, size_t stream,
                               const struct stream_buffer *buffer)
{
    size_t size = MIN(buffer->size, readings->budget);
    struct packet_iterator packets = packet_iterate(buffer->data, size);
    struct scan scan = {.next.stream = stream};
    struct packet packet;
    while (!is_complete(readings) && packet_next(&packets, &packet))
        take_packet(readings, &scan, &packet);
    readings->budget -= size;
}

static void gather_readings(const struct recording *recording, struct readings *readings)
{
    for (size_t i = 0; i < recording->stream_count; i++) {
        const struct stream *stream = &recording->streams[i];
        for (size_t j = 0; j < stream->buffer_count && !is_complete(readings); j++)
            gather_from_buffer(readings, i, &stream->buffers[j]);
    }
}

static void score_interval(const struct reading *start, const struct reading *end,
                           unsigned mtc_shift, struct candidate *candidate)
{
    uint64_t scaled = (end->tsc - start->tsc) * candidate->denominator;
    uint64_t ticks = (scaled + candidate->numerator / 2) / candidate->numerator;
    uint64_t slack = TOLERANCE_TICKS * (uint64_t)candidate->denominator;
    if ((uint16_t)(start->crystal + ticks) != end->crystal ||
        ticks * candidate->numerator - scaled + slack > 2 * slack) {
        candidate->misses++;
        return;
    }
    candidate->fits++;
    /* The MTCs leave up to a period uncounted at each end, and one can slip past the TSC. */
    candidate->confirmed += (ticks >> mtc_shift) + 1 - end->mtc_periods <= 4;
}

/* Counts a candidate's fits and misses. It gives up after more than `max_misses`. */
static void score(const struct readings *readings, size_t max_misses, struct candidate *candidate)
{
    for (size_t i = 1; i < readings->count && candidate->misses <= max_misses; i++) {
        const struct reading *start = &readings->items[i - 1];
        const struct reading *end = &readings->items[i];
        if (start->stream == end->stream && start->tsc < end->tsc)
            score_interval(start, end, readings->mtc_shift, candidate);
    }
}

/* Returns a positive number if `a` explains the trace better. */
static int compare_candidates(const struct candidate *a, const struct candidate *b)
{
    return COMPARE(a->fits, b->fits) ?: COMPARE(a->confirmed, b->confirmed);
}

/*
 * The simplest fraction that fits best is the answer, provided that it fits most intervals (a
 * guest's TSC or a suspend spoils some), and that no other likely fraction fits as well.
 */
static bool find_ratio(const struct readings *readings, struct candidate *best)
{
    bool has_tie = false;
    *best = (struct candidate){.misses = readings->count / 2};
    for (uint32_t denominator = 1; denominator <= MAX_DENOMINATOR; denominator++) {
        for (uint32_t numerator = denominator; numerator <= MAX_RATIO * denominator; numerator++) {
            struct candidate candidate = {.numerator = numerator, .denominator = denominator};
            score(readings, best->misses, &candidate);
            int order = compare_candidates(&candidate, best);
            if (order > 0 && candidate.misses <= best->misses) {
                *best = candidate;
                has_tie = false;
            } else if (order == 0 && denominator <= MAX(best->denominator, USUAL_DENOMINATOR)) {
                has_tie |= numerator * best->denominator != best->numerator * denominator;
            }
        }
    }
    /* Among so many unusual fractions, one can fit a single interval by chance. */
    bool could_be_chance =
        best->fits + best->confirmed < 2 && best->denominator > USUAL_DENOMINATOR;
    return best->fits > best->misses && !has_tie && !could_be_chance;
}

static int compare_readings(const void *left, const void *right)
{
    return COMPARE(((const struct reading *)left)->tsc, ((const struct reading *)right)->tsc);
}

/* The CPUs of one package share both clocks, which helps when each stream has few readings. */
static void merge_streams(struct readings *readings)
{
    qsort(readings->items, readings->count, sizeof(*readings->items), compare_readings);
    for (size_t i = 0; i < readings->count; i++)
        readings->items[i].stream = readings->items[i].mtc_periods = 0;
}

static void infer_tsc_ratio(const struct recording *recording, const struct notes *notes,
                            struct timing_ratios *ratios)
{
    uint64_t config = recording->pt_event ? recording->pt_event->attr.config : 0;
    if (!recording->pt.has_time_zero || !(config & PT_CONFIG_TSC) || !(config & PT_CONFIG_MTC))
        return;

    struct readings readings = {
        .budget = MAX_SCANNED_BYTES,
        .mtc_shift = pt_config_field(config, PT_CONFIG_MTC_PERIOD),
    };
    gather_readings(recording, &readings);
    if (!readings.has_mtc)
        return;

    struct candidate ratio;
    bool found = find_ratio(&readings, &ratio);
    if (!found && recording->stream_count > 1) {
        merge_streams(&readings);
        found = find_ratio(&readings, &ratio);
    }
    if (!found) {
        notes_add(notes, "times are coarse: the recording has no TSC to crystal clock ratio, and "
                         "the trace does not settle it; set " PT_TSC_RATIO_VARIABLE);
        return;
    }
    ratios->tsc_numerator = ratio.numerator;
    ratios->tsc_denominator = ratio.denominator;
    notes_add(notes,
              "the recording has no TSC to crystal clock ratio; inferred %u:%u from the trace "
              "(to give it yourself, set " PT_TSC_RATIO_VARIABLE ")",
              ratio.numerator, ratio.denominator);
}

static uint32_t nonturbo_ratio_of(const struct time_conversion *clock)
{
    uint64_t hertz = clock->multiplier ? duration_to_ticks(clock, NANOSECONDS_PER_SECOND) : 0;
    uint64_t ratio = (hertz + BUS_CLOCK_HERTZ / 2) / BUS_CLOCK_HERTZ;
    return (uint32_t)MIN(MAX(ratio, 1), UINT32_MAX);
}

void timing_ratios_resolve(const struct recording *recording, const struct pt_settings *settings,
                           const struct notes *notes, struct timing_ratios *ratios)
{
    const struct pt_info *pt = &recording->pt;
    *ratios = (struct timing_ratios){0};
    if (pt->tsc_ratio_numerator && pt->tsc_ratio_denominator) {
        ratios->tsc_numerator = pt->tsc_ratio_numerator;
        ratios->tsc_denominator = pt->tsc_ratio_denominator;
    } else if (settings->tsc_ratio_denominator) {
        ratios->tsc_numerator = settings->tsc_ratio_numerator;
        ratios->tsc_denominator = settings->tsc_ratio_denominator;
    } else {
        infer_tsc_ratio(recording, notes, ratios);
    }

    if (pt->max_nonturbo_ratio)
        ratios->max_nonturbo = pt->max_nonturbo_ratio;
    else if (settings->max_nonturbo_ratio)
        ratios->max_nonturbo = settings->max_nonturbo_ratio;
    else
        ratios->max_nonturbo = nonturbo_ratio_of(&pt->clock);
}
