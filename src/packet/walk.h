/* Visits the packets of a buffer from its first PSB on. Damage is skipped up to the next PSB. */
#ifndef PTSCOPE_PACKET_WALK_H
#define PTSCOPE_PACKET_WALK_H

#include "packet/packet.h"

struct packet_walk {
    const uint8_t *next; /* NULL at the end */
    const uint8_t *end;
    uint8_t item_size;
};

static inline struct packet_walk packet_walk_over(const uint8_t *data, size_t size)
{
    return (struct packet_walk){packet_find_psb(data, size), data + size, 0};
}

static inline bool packet_walk_next(struct packet_walk *walk, struct packet *packet)
{
    while (walk->next && walk->next < walk->end) {
        size_t left = (size_t)(walk->end - walk->next);
        if (packet_decode(walk->next, left, walk->item_size, packet) == PACKET_OK) {
            walk->next += packet->size;
            walk->item_size = packet_next_item_size(packet, walk->item_size);
            return true;
        }
        *walk = packet_walk_over(walk->next + 1, left - 1);
    }
    return false;
}

#endif
