/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pebs.h"

#include "channel.h"
#include "clock.h"
#include "flow.h"
#include "ir.h"

/* From the Intel SDM, volume 3, "Block Begin Packet" and "Block Item Packet". */
enum {
    BLOCK_REGISTERS = 0x01, /* RFLAGS, RIP, and the general registers in the order of their codes */
    BLOCK_BASIC = 0x04,     /* the instruction's address, the counters that fired, the time */
    BLOCK_MEMORY = 0x05,    /* the data's address, then what only hardware knows */
    BLOCK_XMM = 0x10,       /* two items for each register */

    ITEM_SIZE = 8,
    REGISTER_COUNT = 16,
    MOST_PACKETS = 4 + 3 + 1 + (2 + REGISTER_COUNT) + 2 * REGISTER_COUNT,
};

/* The bit that is always set, and the interrupt flag. Valgrind keeps neither. */
#define USER_MODE_FLAGS 0x202

struct pebs_counters pebs_counters;

struct record {
    struct packet packets[MOST_PACKETS];
    size_t count;
    uint8_t next_item;
};

static void begin_block(struct record *record, uint8_t type)
{
    record->packets[record->count++] =
        (struct packet){.type = PACKET_BBP, .bbp = {.type = type, .item_size = ITEM_SIZE}};
    record->next_item = 0;
}

static void add_item(struct record *record, uint64_t value)
{
    record->packets[record->count++] = (struct packet){
        .type = PACKET_BIP, .bip = {.value = value, .id = record->next_item++, .size = ITEM_SIZE}};
}

/* `offset` is into the processor's state. */
static void add_register(struct record *record, const VexGuestAMD64State *state, size_t offset)
{
    uint64_t value;
    __builtin_memcpy(&value, (const uint8_t *)state + offset, sizeof(value));
    add_item(record, value);
}

/* As in the processor, the registers are those after the instruction. */
static void pebs_record(UWord index, Addr ip, Addr next_ip, Addr data,
                        const VexGuestAMD64State *state)
{
    const struct tracer_counter *counter = &settings->counters[index];
    pebs_counters.left[index] = counter->period;
    if (session->counter_is_disabled[index])
        return;

    struct record record;
    record.count = 0;
    begin_block(&record, BLOCK_BASIC);
    add_item(&record, ip);
    add_item(&record, 1ULL << index);
    add_item(&record, clock_now());
    if (counter->saves_address) {
        begin_block(&record, BLOCK_MEMORY);
        add_item(&record, data);
    }
    if (counter->saves_registers) {
        begin_block(&record, BLOCK_REGISTERS);
        add_item(&record, LibVEX_GuestAMD64_get_rflags(state) | USER_MODE_FLAGS);
        add_item(&record, next_ip);
        for (size_t i = 0; i < REGISTER_COUNT; i++)
            add_register(&record, state, offsetof(VexGuestAMD64State, guest_RAX) + i * ITEM_SIZE);
    }
    if (counter->saves_xmm) {
        begin_block(&record, BLOCK_XMM);
        for (size_t i = 0; i < REGISTER_COUNT; i++) {
            size_t offset = offsetof(VexGuestAMD64State, guest_YMM0) + i * sizeof(U256);
            add_register(&record, state, offset);
            add_register(&record, state, offset + ITEM_SIZE);
        }
    }
    flow_add_record(record.packets, record.count, next_ip);
}

struct pebs_counters pebs_new_counters(void)
{
    struct pebs_counters counters = {0};
    for (size_t i = 0; i < settings->counter_count; i++)
        counters.left[i] = settings->counters[i].period;
    return counters;
}

void pebs_instrument(IRSB *block, const struct occurrence occurrences[TRACER_EVENT_COUNT],
                     IRExpr *condition, Addr ip, IRExpr *next_ip)
{
    for (size_t i = 0; i < settings->counter_count; i++) {
        const struct occurrence *event = &occurrences[settings->counters[i].event];
        if (!event->is_possible)
            continue;
        IRExpr *count = ir_binary(block, Iop_And64, ir_widen(block, condition),
                                  ir_widen(block, event->condition));
        IRExpr *left = ir_decrease(block, &pebs_counters.left[i], count);
        IRDirty *call = ir_call(
            block, ir_binary(block, Iop_CmpEQ64, left, ir_constant(0)), pebs_record,
            mkIRExprVec_5(ir_constant(i), ir_constant(ip), next_ip,
                          event->address ? event->address : ir_constant(0), IRExpr_GSPTR()));
        call->nFxState = 1;
        VG_(memset)(call->fxState, 0, sizeof(call->fxState));
        call->fxState[0].fx = Ifx_Read;
        call->fxState[0].size = sizeof(VexGuestAMD64State);
    }
}
