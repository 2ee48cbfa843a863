#include "base/cursor.h"
#include "packet/opcodes.h"
#include "packet/packet.h"

static bool is_psb_pair(const uint8_t *data)
{
    return data[0] == OPCODE_EXTENDED && data[1] == EXTENDED_PSB;
}

/* A PSB covers a whole one of any run of 8-byte words, so only those words need a look. */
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
