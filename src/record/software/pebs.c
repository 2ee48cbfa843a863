#include "record/software/pebs.h"

/* From the Intel SDM, volume 3, "Block Begin Packet" and "Block Item Packet". */
enum {
    BLOCK_REGISTERS = 0x01, /* RFLAGS, RIP, and the general registers in the order of their codes */
    BLOCK_BASIC = 0x04,     /* the instruction's address, the counters that fired, the time */
    BLOCK_MEMORY = 0x05,    /* the data's address, then what only hardware knows */
    BLOCK_XMM = 0x10,       /* two items for each register */

    ITEM_SIZE = 8,
    MOST_PACKETS = 4 + 3 + 1 + 2 + TRACER_REGISTER_COUNT + PEBS_VECTOR_WORDS + 1,
};

struct record {
    struct packet packets[MOST_PACKETS];
    size_t count;
    uint8_t next_item;
};

static void add_items(struct record *record, const uint64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        record->packets[record->count++] = (struct packet){
            .type = PACKET_BIP,
            .bip = {.value = values[i], .id = record->next_item++, .size = ITEM_SIZE}};
    }
}

static void add_block(struct record *record, uint8_t type, const uint64_t *values, size_t count)
{
    record->packets[record->count++] =
        (struct packet){.type = PACKET_BBP, .bbp = {.type = type, .item_size = ITEM_SIZE}};
    record->next_item = 0;
    add_items(record, values, count);
}

void pebs_add_record(struct flow *flow, const struct tracer_counter *counter, unsigned index,
                     const struct pebs_sample *sample, const struct pebs_registers *registers)
{
    struct record record;
    record.count = 0;
    add_block(&record, BLOCK_BASIC, (uint64_t[]){sample->ip, 1ULL << index, sample->time}, 3);
    if (counter->saves_address)
        add_block(&record, BLOCK_MEMORY, &sample->data, 1);
    if (counter->saves_registers) {
        const struct tracer_context *general = &registers->general;
        add_block(&record, BLOCK_REGISTERS, (uint64_t[]){general->flags, general->ip}, 2);
        add_items(&record, general->registers, TRACER_REGISTER_COUNT);
    }
    if (counter->saves_xmm)
        add_block(&record, BLOCK_XMM, registers->vectors, PEBS_VECTOR_WORDS);
    record.packets[record.count++] = (struct packet){.type = PACKET_BEP};
    flow_add_packets(flow, record.packets, record.count, &sample->next_ip);
}
