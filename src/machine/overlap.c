#include "machine/stream.h"

#include <stdlib.h>

#include "base/cursor.h"
#include "packet/opcodes.h"
#include "packet/packet.h"

enum {
    MAX_PADDING = 7, /* perf pads each buffer with zeros to a multiple of 8 */
    TSC_BITS = 56,
};

/* Returns the position of the first PSB at or after `from`, else `size`. */
static size_t next_psb(const uint8_t *data, size_t size, size_t from)
{
    const uint8_t *psb = from < size ? packet_find_psb(data + from, size - from) : NULL;
    return psb ? (size_t)(psb - data) : size;
}

/* Returns the position of the last PSB, else `size`. */
static size_t last_psb(const uint8_t *data, size_t size)
{
    for (size_t end = size; end >= PACKET_PSB_SIZE; end--) {
        if (load_le(data + end - 8, 8) == PSB_HALF && load_le(data + end - 16, 8) == PSB_HALF)
            return end - PACKET_PSB_SIZE;
    }
    return size;
}

/* Moves `*position` from a PSB to the TSC of its PSB+, or to the packet that shows it has none. */
static bool find_tsc(const uint8_t *data, size_t size, size_t *position, uint64_t *tsc)
{
    struct packet packet;
    while (*position < size &&
           packet_decode(data + *position, size - *position, 0, &packet) == PACKET_OK &&
           packet.type != PACKET_PSBEND) {
        if (packet.type == PACKET_TSC) {
            *tsc = packet.value;
            return true;
        }
        *position += packet.size;
    }
    return false;
}

struct overlap_base overlap_base_over(const uint8_t *data, size_t size, bool by_tsc)
{
    struct overlap_base base = {.data = data, .size = size, .by_tsc = by_tsc};
    /* Only the very last PSB+ can be cut short. */
    for (int attempt = 0; by_tsc && attempt < 2 && !base.has_anchor; attempt++) {
        size_t psb = base.tsc_position = last_psb(data, base.size);
        base.has_anchor = find_tsc(data, base.size, &base.tsc_position, &base.tsc);
        if (!base.has_anchor)
            base.size = psb;
    }
    return base;
}

/* The counter wraps, so a TSC is later if it is less than half of the range ahead. */
static bool tsc_is_later(uint64_t tsc, uint64_t other)
{
    return (int64_t)((tsc - other) << (64 - TSC_BITS)) > 0;
}

/* `end` is where the earlier buffer ends in the later one, if it has no padding. */
static size_t without_padding(const struct overlap_base *base, const uint8_t *data, size_t end)
{
    size_t back = MAX_PADDING;
    while (back > 0 && data[end - back] == base->data[base->size - back])
        back--;
    return end - back;
}

static struct overlap match_tsc(const struct overlap_base *base, const uint8_t *data, size_t size,
                                size_t psb)
{
    if (!base->has_anchor)
        return (struct overlap){psb, false};

    size_t tail = base->size - base->tsc_position;
    while (psb < size) {
        size_t position = psb;
        uint64_t tsc;
        if (find_tsc(data, size, &position, &tsc)) {
            if (tsc == base->tsc && size - position >= tail)
                return (struct overlap){without_padding(base, data, position + tail), true};
            if (tsc_is_later(tsc, base->tsc))
                break;
        }
        psb = next_psb(data, size, MAX(position, psb + 1));
    }
    return (struct overlap){psb, false};
}

/* Returns how much of the pattern matches after another byte, by Knuth, Morris and Pratt. */
static size_t extend_match(const uint8_t *pattern, const size_t *borders, size_t matched,
                           uint8_t byte)
{
    while (matched > 0 && pattern[matched] != byte)
        matched = borders[matched - 1];
    return matched + (pattern[matched] == byte);
}

/* Finds the longest end of the earlier buffer that the later one repeats from its first PSB on. */
static struct error *match_bytes(const struct overlap_base *base, const uint8_t *data, size_t size,
                                 size_t psb, struct overlap *overlap)
{
    const uint8_t *pattern = data + psb;
    size_t length = MIN(size - psb, base->size);
    *overlap = (struct overlap){psb, false};
    if (length < PACKET_PSB_SIZE)
        return NULL;

    size_t *borders = calloc(length, sizeof(*borders));
    TRY_ALLOC(borders);
    for (size_t i = 1; i < length; i++)
        borders[i] = extend_match(pattern, borders, borders[i - 1], pattern[i]);
    size_t matched = 0;
    for (size_t i = base->size - length; i < base->size; i++)
        matched = extend_match(pattern, borders, matched, base->data[i]);
    free(borders);

    if (matched >= PACKET_PSB_SIZE)
        *overlap = (struct overlap){psb + matched, true};
    return NULL;
}

struct error *overlap_find(const struct overlap_base *base, const uint8_t *data, size_t size,
                           struct overlap *overlap)
{
    size_t psb = next_psb(data, size, 0);
    if (!base->by_tsc)
        return match_bytes(base, data, size, psb, overlap);
    *overlap = match_tsc(base, data, size, psb);
    return NULL;
}
