/* Finds a time in a stream by the TSC that each PSB+ restates. */
#include "decode/time/clock.h"

uint64_t stream_psb_time(const struct stream *stream, unsigned errata, uint64_t offset)
{
    struct reader reader = {.errata = (uint16_t)errata};
    reader_seek(&reader, stream, offset);
    for (struct packet packet;
         reader_read(&reader, &packet) == READ_PACKET && packet.type != PACKET_PSBEND;) {
        if (packet.type == PACKET_TSC)
            return tsc_near(packet.value, reader.buffer->reference);
    }
    return NEVER;
}

static bool is_before(const struct stream *stream, unsigned errata, uint64_t psb, uint64_t ticks)
{
    return psb != NO_OFFSET && stream_psb_time(stream, errata, psb) < ticks;
}

/*
 * A damaged TSC that is too early must not lead the search past trace that is wanted. So it bisects
 * by pairs of PSBs that are both early enough, and then goes on for as long as the next one is.
 */
uint64_t stream_find_psb_before(const struct stream *stream, unsigned errata, uint64_t offset,
                                uint64_t ticks)
{
    uint64_t best = NO_OFFSET;
    for (uint64_t low = offset, high = stream->size; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        uint64_t psb = stream_find_psb(stream, middle);
        if (psb < high && is_before(stream, errata, psb, ticks) &&
            is_before(stream, errata, stream_find_psb(stream, psb + PACKET_PSB_SIZE), ticks)) {
            best = psb;
            low = psb + PACKET_PSB_SIZE;
        } else {
            high = middle;
        }
    }
    uint64_t next = stream_find_psb(stream, best == NO_OFFSET ? offset : best + PACKET_PSB_SIZE);
    for (; is_before(stream, errata, next, ticks);
         next = stream_find_psb(stream, next + PACKET_PSB_SIZE))
        best = next;
    return best;
}
