#include "perfdata/build.h"

static void put_array(struct text *out, const struct perf_array *array, size_t item_size)
{
    text_add(out, array->data, array->count * item_size);
}

/* Branches that were made from a trace have no counters, and get zeros. */
static void put_branch_counters(struct text *out, const struct perf_sample *sample)
{
    const struct perf_array *counters = &sample->branch_counters;
    for (uint64_t i = 0; i < sample->branches.count; i++)
        put_u64(out, i < counters->count ? load_le(counters->data + 8 * i, 8) : 0);
}

/* Appends the padded size of the bytes, and then the bytes padded to whole words. */
static void put_block(struct text *out, const struct perf_array *bytes)
{
    put_u64(out, ROUND_UP(bytes->count, PERF_RECORD_ALIGNMENT));
    size_t start = out->size;
    put_array(out, bytes, 1);
    put_padding(out, start);
}

static void put_raw(struct text *out, const struct perf_array *raw)
{
    size_t start = out->size;
    uint64_t padded = ROUND_UP(sizeof(uint32_t) + raw->count, PERF_RECORD_ALIGNMENT);
    put_u32(out, (uint32_t)(padded - sizeof(uint32_t)));
    put_array(out, raw, 1);
    put_padding(out, start);
}

static void put_registers(struct text *out, const struct perf_registers *registers)
{
    put_u64(out, registers->abi);
    if (registers->abi != PERF_SAMPLE_REGS_ABI_NONE)
        put_array(out, &registers->values, sizeof(uint64_t));
}

static void put_leading_fields(struct text *out, const struct perf_sample *sample, uint64_t type)
{
    if (type & PERF_SAMPLE_IDENTIFIER)
        put_u64(out, sample->id);
    if (type & PERF_SAMPLE_IP)
        put_u64(out, sample->ip);
    if (type & PERF_SAMPLE_TID)
        put_pair(out, sample->pid, sample->tid);
    if (type & PERF_SAMPLE_TIME)
        put_u64(out, sample->time);
    if (type & PERF_SAMPLE_ADDR)
        put_u64(out, sample->addr);
    if (type & PERF_SAMPLE_ID)
        put_u64(out, sample->id);
    if (type & PERF_SAMPLE_STREAM_ID)
        put_u64(out, sample->stream_id);
    if (type & PERF_SAMPLE_CPU)
        put_pair(out, sample->cpu, 0);
    if (type & PERF_SAMPLE_PERIOD)
        put_u64(out, sample->period);
}

static void put_arrays(struct text *out, const struct perf_sample *sample, uint64_t type)
{
    if (type & PERF_SAMPLE_READ)
        put_array(out, &sample->read, 1);
    if (type & PERF_SAMPLE_CALLCHAIN) {
        put_u64(out, sample->callchain.count);
        put_array(out, &sample->callchain, sizeof(uint64_t));
    }
    if (type & PERF_SAMPLE_RAW)
        put_raw(out, &sample->raw);
    if (type & PERF_SAMPLE_BRANCH_STACK) {
        put_u64(out, sample->branches.count);
        if (sample->event->attr.branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX)
            put_u64(out, sample->branch_hw_index);
        put_array(out, &sample->branches, sizeof(struct perf_branch_entry));
        if (sample->event->attr.branch_sample_type & BRANCH_SAMPLE_COUNTERS)
            put_branch_counters(out, sample);
    }
    if (type & PERF_SAMPLE_REGS_USER)
        put_registers(out, &sample->user_registers);
    if (type & PERF_SAMPLE_STACK_USER) {
        put_block(out, &sample->user_stack);
        if (sample->user_stack.count)
            put_u64(out, sample->user_stack.count);
    }
}

static void put_trailing_fields(struct text *out, const struct perf_sample *sample, uint64_t type)
{
    if (type & PERF_SAMPLE_WEIGHT)
        put_u64(out, sample->weight);
    else if (type & PERF_SAMPLE_WEIGHT_STRUCT)
        put_u64(out, (uint32_t)sample->weight | (uint64_t)sample->instruction_latency << 32);
    if (type & PERF_SAMPLE_DATA_SRC)
        put_u64(out, sample->data_source);
    if (type & PERF_SAMPLE_TRANSACTION)
        put_u64(out, sample->transaction);
    if (type & PERF_SAMPLE_REGS_INTR)
        put_registers(out, &sample->interrupt_registers);
    if (type & PERF_SAMPLE_PHYS_ADDR)
        put_u64(out, sample->physical_address);
    if (type & PERF_SAMPLE_CGROUP)
        put_u64(out, sample->cgroup);
    if (type & PERF_SAMPLE_DATA_PAGE_SIZE)
        put_u64(out, sample->data_page_size);
    if (type & PERF_SAMPLE_CODE_PAGE_SIZE)
        put_u64(out, sample->code_page_size);
    if (type & PERF_SAMPLE_AUX)
        put_block(out, &sample->aux);
}

void build_sample(struct text *out, const struct perf_sample *sample, uint16_t misc)
{
    uint64_t type = sample->event->attr.sample_type;
    size_t start = record_begin(out, PERF_RECORD_SAMPLE, misc);
    put_leading_fields(out, sample, type);
    put_arrays(out, sample, type);
    put_trailing_fields(out, sample, type);
    record_end(out, start, NULL);
}
