#include <inttypes.h>

#include "perf/dump/dump.h"

static uint64_t word_at(const struct perf_array *array, size_t index)
{
    return load_le(array->data + index * sizeof(uint64_t), sizeof(uint64_t));
}

static void add_frame(struct text *out, size_t depth, uint64_t address)
{
    text_printf(out, "..... %2zu: %016" PRIx64 "\n", depth, address);
}

/* As a call stack, branches give the innermost callee and then each caller. */
static void add_branch_frames(struct text *out, const struct perf_array *branches, size_t depth)
{
    if (branches->count > 0)
        add_frame(out, depth, perf_branch_at(branches, 0).to);
    for (size_t i = 0; i < branches->count; i++)
        add_frame(out, depth + 1 + i, perf_branch_at(branches, i).from);
}

static void add_callchain(struct text *out, const struct perf_sample *sample, bool has_lbr_stack)
{
    const struct perf_array *chain = &sample->callchain;
    size_t user = 0;
    while (user < chain->count && word_at(chain, user) != PERF_CONTEXT_USER)
        user++;
    if (has_lbr_stack && user < chain->count && sample->branches.count > 0) {
        text_printf(out, "... LBR call chain: nr:%" PRIu64 "\n", user + sample->branches.count + 2);
        for (size_t i = 0; i <= user; i++)
            add_frame(out, i, word_at(chain, i));
        add_branch_frames(out, &sample->branches, user + 1);
    }
    text_printf(out, "... FP chain: nr:%" PRIu64 "\n", chain->count);
    for (size_t i = 0; i < chain->count; i++)
        add_frame(out, i, word_at(chain, i));
}

static void add_branches(struct text *out, const struct perf_array *branches, bool has_lbr_stack)
{
    static const char *const types[16] = {
        "",       "COND",      "UNCOND",   "IND",  "CALL", "IND_CALL", "RET",   "SYSCALL",
        "SYSRET", "COND_CALL", "COND_RET", "ERET", "IRQ",  "SERROR",   "NO_TX", "",
    };
    if (has_lbr_stack) {
        text_printf(out, "... branch callstack: nr:%" PRIu64 "\n", branches->count + 1);
        add_branch_frames(out, branches, 0);
        return;
    }
    text_printf(out, "... branch stack: nr:%" PRIu64 "\n", branches->count);
    for (size_t i = 0; i < branches->count; i++) {
        struct perf_branch_entry entry = perf_branch_at(branches, i);
        text_printf(out, "..... %2zu: %016llx -> %016llx %u cycles %c%c%c%c %x %s\n", i, entry.from,
                    entry.to, (unsigned)entry.cycles, entry.mispred ? 'M' : ' ',
                    entry.predicted ? 'P' : ' ', entry.abort ? 'A' : ' ', entry.in_tx ? 'T' : ' ',
                    (unsigned)entry.reserved, types[entry.type]);
    }
}

static void add_registers(struct text *out, const char *kind,
                          const struct perf_registers *registers,
                          const struct register_names *names)
{
    static const char *const abis[] = {"none", "32-bit", "64-bit"};
    if (!registers->values.data)
        return;
    text_printf(out, "... %s regs: mask 0x%" PRIx64 " ABI %s\n", kind, registers->mask,
                registers->abi < ARRAY_SIZE(abis) ? abis[registers->abi] : "unknown");
    size_t index = 0;
    for (uint64_t left = registers->mask; left; left &= left - 1) {
        text_add_string(out, ".... ");
        text_add_padded(out, names->of[__builtin_ctzll(left)], -5);
        text_printf(out, " 0x%016" PRIx64 "\n", word_at(&registers->values, index++));
    }
}

void dump_short_size(struct text *out, uint64_t size)
{
    const char *unit = "BKMG";
    for (; size >= 2048 && unit[1]; unit++)
        size /= 1024;
    text_add_unsigned(out, size, 0);
    text_add_char(out, *unit);
}

static void add_page_size(struct text *out, const char *kind, uint64_t size)
{
    text_printf(out, " .. %s page size: %s", kind, size ? "" : "N/A");
    if (size)
        dump_short_size(out, size);
    text_add_char(out, '\n');
}

static void add_read_values(struct text *out, const struct perf_array *read, uint64_t format)
{
    struct cursor words = cursor_over(read->data, read->count);
    bool is_group = format & PERF_FORMAT_GROUP;
    uint64_t first = cursor_u64(&words); /* A group's size, or the only value. */
    text_add_string(out, "... sample_read:\n");
    if (format & PERF_FORMAT_TOTAL_TIME_ENABLED)
        text_printf(out, "...... time enabled %016" PRIx64 "\n", cursor_u64(&words));
    if (format & PERF_FORMAT_TOTAL_TIME_RUNNING)
        text_printf(out, "...... time running %016" PRIx64 "\n", cursor_u64(&words));
    if (is_group)
        text_printf(out, ".... group nr %" PRIu64 "\n", first);
    for (uint64_t left = is_group ? first : 1; left > 0; left--) {
        uint64_t value = is_group ? cursor_u64(&words) : first;
        uint64_t id = format & PERF_FORMAT_ID ? cursor_u64(&words) : 0;
        text_printf(out, "..... id %016" PRIx64 ", value %016" PRIx64, id, value);
        if (format & PERF_FORMAT_LOST)
            text_printf(out, ", lost %" PRIu64, cursor_u64(&words));
        text_add_char(out, '\n');
    }
}

static void add_memory_fields(struct text *out, const struct perf_sample *sample, uint64_t type)
{
    if (type & PERF_SAMPLE_WEIGHT)
        text_printf(out, "... weight: %" PRIu64 "\n", sample->weight);
    else if (type & PERF_SAMPLE_WEIGHT_STRUCT)
        text_printf(out, "... weight: %" PRIu64 ",0x%x,0x0\n", sample->weight,
                    sample->instruction_latency);
    if (type & PERF_SAMPLE_DATA_SRC)
        text_printf(out, " . data_src: 0x%" PRIx64 "\n", sample->data_source);
    if (type & PERF_SAMPLE_PHYS_ADDR)
        text_printf(out, " .. phys_addr: 0x%" PRIx64 "\n", sample->physical_address);
    if (type & PERF_SAMPLE_DATA_PAGE_SIZE)
        add_page_size(out, "data", sample->data_page_size);
    if (type & PERF_SAMPLE_CODE_PAGE_SIZE)
        add_page_size(out, "code", sample->code_page_size);
    if (type & PERF_SAMPLE_TRANSACTION)
        text_printf(out, "... transaction: %" PRIx64 "\n", sample->transaction);
}

void dump_sample(struct text *out, const struct perf_record *record,
                 const struct perf_sample *sample, const struct register_names *registers)
{
    const struct perf_event_attr *attr = &sample->event->attr;
    uint64_t type = attr->sample_type;
    bool has_lbr_stack = attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK;
    text_printf(out, "(IP, 0x%x): %d/%d: %#" PRIx64 " period: %" PRIu64 " addr: %#" PRIx64 "\n",
                record->misc, sample->pid, sample->tid, sample->ip, sample->period, sample->addr);
    if (type & PERF_SAMPLE_CALLCHAIN)
        add_callchain(out, sample, has_lbr_stack);
    if (type & PERF_SAMPLE_BRANCH_STACK)
        add_branches(out, &sample->branches, has_lbr_stack);
    add_registers(out, "user", &sample->user_registers, registers);
    add_registers(out, "intr", &sample->interrupt_registers, registers);
    if (sample->user_stack.data) {
        text_printf(out, "... ustack: size %" PRIu64 ", offset 0x%zx\n", sample->user_stack.count,
                    (size_t)(sample->user_stack.data - record->data) - sizeof(uint64_t));
    }
    add_memory_fields(out, sample, type);
    if (type & PERF_SAMPLE_READ)
        add_read_values(out, &sample->read, attr->read_format);
}
