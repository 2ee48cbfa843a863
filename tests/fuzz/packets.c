/* The input is a trace. Whatever decodes as a packet must survive a round trip. */
#include "fuzz.h"
#include "packet/packet.h"

static void check_round_trip(const struct packet *packet, uint8_t item_size)
{
    uint8_t first[PACKET_MAX_SIZE], second[PACKET_MAX_SIZE];
    struct packet again;
    size_t size = packet_encode(packet, first);
    REQUIRE(packet_decode(first, size, item_size, &again) == PACKET_OK);
    REQUIRE(again.type == packet->type && again.size == size && size <= packet->size);
    REQUIRE(packet_encode(&again, second) == size && memcmp(first, second, size) == 0);
    REQUIRE(packet_decode(first, size - 1, item_size, &again) == PACKET_TRUNCATED);
}

static void check_psb_search(struct cursor trace)
{
    uint8_t psb[PACKET_MAX_SIZE];
    size_t size = packet_encode(&(struct packet){.type = PACKET_PSB}, psb);
    const uint8_t *found = packet_find_psb(trace.data, trace.size);
    REQUIRE(!found == !memmem(trace.data, trace.size, psb, size));
    REQUIRE(!found || memcmp(found, psb, size) == 0);
}

void fuzz_packets(struct cursor input)
{
    check_psb_search(input);
    struct packet packet;
    for (struct packet_iterator packets = packet_iterate(input.data, input.size);
         packet_next(&packets, &packet);) {
        REQUIRE(packet.size > 0 && packets.next <= packets.end);
        check_round_trip(&packet, packet.type == PACKET_BIP ? packet.bip.size : 0);
    }
}
