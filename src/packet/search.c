/* Finds the packets in a buffer, which can be read only from a PSB on. */
#include "base/cursor.h"
#include "packet/opcodes.h"
#include "packet/packet.h"

static bool is_psb_pair(const uint8_t *data)
{
    return data[0] == OPCODE_EXTENDED && data[1] == EXTENDED_PSB;
}

/* A PSB has 16 bytes, so it covers one of the buffer's 8-byte words, and only those are tested. */
const uint8_t *packet_find_psb(const uint8_t *data, size_t size)
{
    for (size_t word = 0; word + 8 <= size; word += 8) {
        uint64_t value = load_le(data + word, 8);
        if (value != PSB_HALF && value != (PSB_HALF << 8 | EXTENDED_PSB))
            continue;

        size_t start = word + (value != PSB_HALF);
        size_t end = start;
        while (start >= 2 && is_psb_pair(data + start - 2))
            start -= 2;
        while (end + 2 <= size && is_psb_pair(data + end))
            end += 2;

        /* A payload that ends in 02 82 lengthens the pattern, but only at its front. */
        if (end - start >= PACKET_PSB_SIZE)
            return data + end - PACKET_PSB_SIZE;
    }
    return NULL;
}

struct packet_iterator packet_iterate(const uint8_t *data, size_t size)
{
    return (struct packet_iterator){.next = packet_find_psb(data, size), .end = data + size};
}

bool packet_next(struct packet_iterator *iterator, struct packet *packet)
{
    while (iterator->next && iterator->next < iterator->end) {
        size_t left = (size_t)(iterator->end - iterator->next);
        if (packet_decode(iterator->next, left, iterator->item_size, packet) == PACKET_OK) {
            iterator->next += packet->size;
            iterator->item_size = packet_next_item_size(packet, iterator->item_size);
            return true;
        }
        *iterator = packet_iterate(iterator->next + 1, left - 1);
    }
    return false;
}
