/* The layout is that of the Intel SDM, volume 3, "PEBS output to Intel Processor Trace". */
#include "samples/sample.h"

#include "decode/setup.h"

enum block_type {
    BLOCK_REGISTERS = 1,
    BLOCK_BASIC = 4,
    BLOCK_MEMORY = 5,
    BLOCK_FIRST_LBR = 8,
    BLOCK_LAST_LBR = 10,
    BLOCK_XMM = 16,
};

enum {
    BASIC_IP,
    BASIC_COUNTERS,
    BASIC_TIME
};
enum {
    MEMORY_ADDRESS,
    MEMORY_SOURCE,
    MEMORY_LATENCY,
    MEMORY_TSX
};
enum {
    REGISTER_IP = 1,
    REGISTER_AX = 2
};

enum {
    LBR_ITEMS = 3,
    FIRST_XMM_BIT = 32,
    EVENT_MEM_LOADS = 0x5d0,
    EVENT_MEM_STORES = 0x6d0,
};

void pebs_record_init(const struct step *step, struct pebs_record *record)
{
    memset(record->present, 0, sizeof(record->present));
    record->has_32_bit_registers = false;
    for (size_t i = 0; i < step->item_count; i++) {
        const struct pebs_item *item = &step->items[i];
        if (item->is_start && item->block_type == BLOCK_REGISTERS) {
            record->has_32_bit_registers = item->value == sizeof(uint32_t);
        } else if (!item->is_start && item->block_type < PEBS_BLOCK_TYPES) {
            record->present[item->block_type] |= 1U << item->id;
            record->items[item->block_type][item->id] = item->value;
        }
    }
}

/* Leaves `value` alone if the record lacks the item. */
static bool get(const struct pebs_record *record, unsigned block, unsigned id, uint64_t *value)
{
    bool is_present = record->present[block] >> id & 1;
    if (is_present)
        *value = record->items[block][id];
    return is_present;
}

/* Returns the first event with aux_output, or NULL. It takes the records of no known counter. */
static const struct perf_event *pebs_default_event(const struct perf_file *file)
{
    for (size_t i = 0; i < file->event_count; i++) {
        if (file->events[i].attr.aux_output)
            return &file->events[i];
    }
    return NULL;
}

size_t pebs_events(const struct recording *recording, const struct pebs_record *record,
                   int32_t ring, uint32_t epoch,
                   const struct perf_event *events[static PEBS_MAX_COUNTERS])
{
    uint64_t counters = 0;
    get(record, BLOCK_BASIC, BASIC_COUNTERS, &counters);

    size_t count = 0;
    for (; counters; counters &= counters - 1) {
        uint64_t id = machine_counter_id(recording->machine, ring,
                                         (unsigned)__builtin_ctzll(counters), epoch);
        const struct perf_id *known = id ? perf_file_find_id(recording->file, id) : NULL;
        if (!known)
            break;
        events[count++] = known->event;
    }
    if (counters || count == 0) {
        events[count] = pebs_default_event(recording->file);
        count += events[count] != NULL;
    }
    return count;
}

static void fill_registers(const struct pebs_record *record, uint64_t wanted,
                           struct sample_list *list, struct perf_registers *registers)
{
    /* For each of perf's register numbers, the item that holds it. Segments are not recorded. */
    enum {
        NONE = 31
    };
    static const uint8_t item_of[] = {2,    5,    3,    4,    8,  9,  7,  6,  1,  0,  NONE, NONE,
                                      NONE, NONE, NONE, NONE, 10, 11, 12, 13, 14, 15, 16,   17};
    if (!record->present[BLOCK_REGISTERS] && !record->present[BLOCK_XMM])
        return;
    uint64_t *values = sample_list_alloc(list, 64 * sizeof(*values));
    if (!values)
        return;

    size_t count = 0;
    for (; wanted; wanted &= wanted - 1) {
        unsigned bit = (unsigned)__builtin_ctzll(wanted);
        bool found = bit >= FIRST_XMM_BIT
                         ? get(record, BLOCK_XMM, bit - FIRST_XMM_BIT, &values[count])
                         : bit < ARRAY_SIZE(item_of) && item_of[bit] != NONE &&
                               get(record, BLOCK_REGISTERS, item_of[bit], &values[count]);
        registers->mask |= (uint64_t)found << bit;
        count += found;
    }
    registers->abi =
        record->has_32_bit_registers ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64;
    registers->values = (struct perf_array){(const uint8_t *)values, count};
}

static void fill_branches(const struct pebs_record *record, struct sample_list *list,
                          struct perf_array *array)
{
    enum {
        PER_BLOCK = PEBS_BLOCK_ITEMS / LBR_ITEMS
    };
    if (!(record->present[BLOCK_FIRST_LBR] | record->present[BLOCK_FIRST_LBR + 1] |
          record->present[BLOCK_LAST_LBR]))
        return;
    struct perf_branch_entry *branches = sample_list_alloc(
        list, (BLOCK_LAST_LBR - BLOCK_FIRST_LBR + 1) * PER_BLOCK * sizeof(*branches));
    if (!branches)
        return;

    size_t count = 0;
    for (unsigned block = BLOCK_FIRST_LBR; block <= BLOCK_LAST_LBR; block++) {
        for (unsigned id = 0; id < PER_BLOCK * LBR_ITEMS; id += LBR_ITEMS) {
            if ((record->present[block] >> id & 7) != 7)
                continue;
            const uint64_t *items = &record->items[block][id];
            branches[count++] = (struct perf_branch_entry){
                .from = items[0],
                .to = items[1],
                .mispred = items[2] >> 63 != 0,
                .predicted = !(items[2] >> 63),
                .in_tx = items[2] >> 62 & 1,
                .abort = items[2] >> 61 & 1,
                .cycles = (uint16_t)items[2],
            };
        }
    }
    *array = (struct perf_array){(const uint8_t *)branches, count};
}

static void fill_weight(const struct pebs_record *record, struct perf_sample *sample)
{
    /* Newer processors put the cache's latency in bits 47:32, and the instruction's in 15:0. */
    uint64_t latency = 0;
    get(record, BLOCK_MEMORY, MEMORY_LATENCY, &latency);
    sample->weight = latency >> 32 ? (uint16_t)(latency >> 32) : latency;
    sample->instruction_latency = latency >> 32 ? (uint16_t)latency : 0;

    uint64_t tsx = 0;
    if (!sample->weight && get(record, BLOCK_MEMORY, MEMORY_TSX, &tsx))
        sample->weight = (uint32_t)tsx;
}

static uint64_t transaction_of(const struct pebs_record *record)
{
    uint64_t tsx = 0;
    uint64_t ax = 0;
    get(record, BLOCK_MEMORY, MEMORY_TSX, &tsx);
    get(record, BLOCK_REGISTERS, REGISTER_AX, &ax);
    uint64_t flags = (uint8_t)(tsx >> 32);
    bool by_xabort = flags & PERF_TXN_TRANSACTION && ax & 1;
    return flags | (by_xabort ? (uint64_t)(uint8_t)(ax >> 24) << PERF_TXN_ABORT_SHIFT : 0);
}

/* Returns where a load was served from, given its data source encoding. */
static union perf_mem_data_src locate_data(unsigned encoding, bool is_crestmont)
{
    enum {
        FORWARD = 0x100,
        NONE = PERF_MEM_SNOOP_NONE,
        HIT = PERF_MEM_SNOOP_HIT
    };
    enum {
        MISS = PERF_MEM_SNOOP_MISS,
        MODIFIED = PERF_MEM_SNOOP_HITM
    };
    static const struct {
        uint16_t level;
        uint8_t number;
        bool is_remote;
        uint16_t snoop[2]; /* The first is for Gracemont, the second for Crestmont. */
    } sources[16] = {
        {0, PERF_MEM_LVLNUM_L3, false, {PERF_MEM_SNOOP_NA, PERF_MEM_SNOOP_NA}},
        {PERF_MEM_LVL_L1, PERF_MEM_LVLNUM_L1, false, {NONE, NONE}},
        {PERF_MEM_LVL_LFB, PERF_MEM_LVLNUM_LFB, false, {NONE, NONE}},
        {PERF_MEM_LVL_L2, PERF_MEM_LVLNUM_L2, false, {NONE, NONE}},
        {PERF_MEM_LVL_L3, PERF_MEM_LVLNUM_L3, false, {NONE, NONE}},
        {PERF_MEM_LVL_L3, PERF_MEM_LVLNUM_L3, false, {HIT, MISS}},
        {PERF_MEM_LVL_L3, PERF_MEM_LVLNUM_L3, false, {MODIFIED, HIT}},
        {PERF_MEM_LVL_L3, PERF_MEM_LVLNUM_L3, false, {MODIFIED, FORWARD}},
        {PERF_MEM_LVL_L3, PERF_MEM_LVLNUM_L3, false, {FORWARD, MODIFIED}},
        {PERF_MEM_LVL_REM_CCE1, PERF_MEM_LVLNUM_L3, true, {MODIFIED, MODIFIED}},
        {PERF_MEM_LVL_LOC_RAM, PERF_MEM_LVLNUM_RAM, false, {HIT, NONE}},
        {PERF_MEM_LVL_REM_RAM1, PERF_MEM_LVLNUM_L3, true, {HIT, NONE}},
        {PERF_MEM_LVL_LOC_RAM, PERF_MEM_LVLNUM_RAM, false, {NONE | MISS, FORWARD}},
        {PERF_MEM_LVL_REM_RAM1, PERF_MEM_LVLNUM_RAM, true, {NONE | MISS, MODIFIED}},
        {PERF_MEM_LVL_IO, PERF_MEM_LVLNUM_NA, false, {NONE, NONE}},
        {PERF_MEM_LVL_UNC, PERF_MEM_LVLNUM_NA, false, {NONE, NONE}},
    };
    bool is_remote_memory = is_crestmont && encoding >= 11 && encoding <= 13;
    unsigned level = is_remote_memory ? 0 : sources[encoding].level;
    unsigned snoop = sources[encoding].snoop[is_crestmont];
    return (union perf_mem_data_src){
        .mem_op = PERF_MEM_OP_LOAD,
        .mem_lvl = (level | (encoding ? PERF_MEM_LVL_HIT : PERF_MEM_LVL_MISS)) & 0x3fff,
        .mem_lvl_num = is_remote_memory ? PERF_MEM_LVLNUM_RAM : sources[encoding].number & 0xfU,
        .mem_remote = is_remote_memory || sources[encoding].is_remote,
        .mem_snoop = snoop & 0x1f,
        .mem_snoopx = snoop == FORWARD ? PERF_MEM_SNOOPX_FWD : 0,
    };
}

/* Of the processors that write PEBS to the trace, only these two cores tell the source. */
static uint64_t data_source_of(const struct decode_setup *setup, const struct pebs_record *record,
                               const struct perf_event_attr *attr)
{
    unsigned cpu = intel_cpu_of(setup->recording->file->features.cpuid);
    bool is_gracemont = cpu == INTEL_CPU(6, 190);
    bool is_crestmont = cpu == INTEL_CPU(6, 175) || cpu == INTEL_CPU(6, 182);
    uint16_t code = (uint16_t)attr->config;
    uint64_t status = 0;
    if (!(is_gracemont || is_crestmont) || attr->type != PERF_TYPE_RAW ||
        (code != EVENT_MEM_LOADS && code != EVENT_MEM_STORES) ||
        !get(record, BLOCK_MEMORY, MEMORY_SOURCE, &status)) {
        return PERF_MEM_S(OP, NA) | PERF_MEM_S(LVL, NA) | PERF_MEM_S(SNOOP, NA) |
               PERF_MEM_S(LOCK, NA) | PERF_MEM_S(TLB, NA) | PERF_MEM_S(LVLNUM, NA);
    }

    union perf_mem_data_src source = locate_data(status & 0xf, is_crestmont);
    uint64_t flags = status >> (is_crestmont ? 5 : 4);
    if (flags & 1)
        source.mem_lock = PERF_MEM_LOCK_LOCKED;
    source.mem_dtlb = flags & 2 ? PERF_MEM_TLB_L2 | PERF_MEM_TLB_MISS
                                : PERF_MEM_TLB_L1 | PERF_MEM_TLB_L2 | PERF_MEM_TLB_HIT;
    source.mem_blk = flags & 4 ? PERF_MEM_BLK_DATA : PERF_MEM_BLK_NA;
    return source.val;
}

void pebs_fill_sample(const struct decode_setup *setup, const struct pebs_record *record,
                      const struct perf_event *event, struct sample_list *list,
                      struct perf_sample *sample)
{
    const struct perf_event_attr *attr = &event->attr;
    uint64_t type = attr->sample_type;
    sample->event = event;
    sample->period = attr->freq ? 0 : attr->sample_period;
    if (!get(record, BLOCK_BASIC, BASIC_IP, &sample->ip))
        get(record, BLOCK_REGISTERS, REGISTER_IP, &sample->ip);

    uint64_t ticks = 0;
    if (!(type & PERF_SAMPLE_TIME))
        sample->time = 0;
    else if (get(record, BLOCK_BASIC, BASIC_TIME, &ticks))
        sample->time = ticks ? ticks_to_time(&setup->conversion, ticks) : 0;

    if (type & PERF_SAMPLE_ADDR)
        get(record, BLOCK_MEMORY, MEMORY_ADDRESS, &sample->addr);
    if (type & PERF_SAMPLE_REGS_INTR)
        fill_registers(record, attr->sample_regs_intr, list, &sample->interrupt_registers);
    if (type & PERF_SAMPLE_BRANCH_STACK)
        fill_branches(record, list, &sample->branches);
    if (type & PERF_SAMPLE_WEIGHT_TYPE)
        fill_weight(record, sample);
    if (type & PERF_SAMPLE_DATA_SRC)
        sample->data_source = data_source_of(setup, record, attr);
    if (type & PERF_SAMPLE_TRANSACTION)
        sample->transaction = transaction_of(record);
}
