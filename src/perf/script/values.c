/* Registers, what a sample says of a memory access, and the output of BPF programs. */
#include <ctype.h>

#include "perf/dump/dump.h"
#include "perf/script/printer.h"

enum {
    REGISTER_NAME_WIDTH = 5,
    BPF_BYTES_PER_LINE = 8,
    BPF_LABEL_WIDTH = 17,
};

void write_registers(struct text *out, const struct perf_registers *registers,
                     const struct register_names *names)
{
    if (!registers->values.data)
        return;
    text_add_string(out, " ABI:");
    text_add_unsigned(out, registers->abi, 0);
    text_add_char(out, ' ');

    uint64_t mask = registers->mask;
    for (size_t i = 0; i < registers->values.count && mask; i++, mask &= mask - 1) {
        text_add_padded(out, names->of[__builtin_ctzll(mask)], REGISTER_NAME_WIDTH);
        text_add_string(out, ":0x");
        text_add_hex(out, load_le(registers->values.data + i * sizeof(uint64_t), sizeof(uint64_t)),
                     0);
        text_add_char(out, ' ');
    }
}

/* A list of alternatives that has grown in `out` since `start`. */
struct choices {
    struct text *out;
    size_t start;
};

static struct choices begin_choices(struct text *out, const char *label)
{
    text_add_string(out, label);
    return (struct choices){out, out->size};
}

static void add_choice(struct choices choices, const char *name)
{
    text_add_string(choices.out, choices.out->size > choices.start ? " or " : "");
    text_add_string(choices.out, name);
}

static void add_choices(struct choices choices, const char *const *names, size_t count,
                        uint64_t bits)
{
    for (size_t i = 0; i < count; i++) {
        if (bits >> i & 1 && names[i])
            add_choice(choices, names[i]);
    }
}

/* The levels and the TLB share the values of these two bits. */
static void end_choices(struct choices choices, uint64_t outcome)
{
    text_add_string(choices.out, choices.out->size == choices.start ? "N/A" : "");
    text_add_string(choices.out, outcome & PERF_MEM_LVL_HIT ? " hit" : "");
    text_add_string(choices.out, outcome & PERF_MEM_LVL_MISS ? " miss" : "");
}

static void write_level(struct text *out, union perf_mem_data_src source)
{
    static const char *const levels[] = {"N/A",
                                         NULL,
                                         NULL,
                                         "L1",
                                         "LFB/MAB",
                                         "L2",
                                         "L3",
                                         "Local RAM",
                                         "Remote RAM (1 hop)",
                                         "Remote RAM (2 hops)",
                                         "Remote Cache (1 hop)",
                                         "Remote Cache (2 hops)",
                                         "I/O",
                                         "Uncached"};
    static const char *const numbered[16] = {NULL,      "L1",  "L2",   "L3",  "L4",  "L5",
                                             "L6",      "L7",  "L8",   "CXL", "I/O", "Any cache",
                                             "LFB/MAB", "RAM", "PMEM", "N/A"};
    static const char *const hops[8] = {
        "", "core, same node ", "node, same socket ", "socket, same board ", "board ", "", "", ""};

    struct choices whole = begin_choices(out, "|LVL ");
    text_add_string(out, source.mem_remote ? "Remote " : "");
    struct choices list = begin_choices(out, hops[source.mem_hops]);
    add_choices(list, levels, ARRAY_SIZE(levels), source.mem_hops ? 0 : source.mem_lvl);
    if (source.mem_lvl_num)
        add_choice(list, numbered[source.mem_lvl_num]);
    end_choices(whole, source.mem_lvl);
}

void write_data_source(struct text *out, uint64_t value)
{
    /* perf cuts the whole at this length. */
    enum {
        MAX_SIZE = 99
    };
    static const char *const operations[] = {"N/A", "LOAD", "STORE", "PFETCH", "EXEC", "No"};
    static const char *const snoops[] = {"N/A", "None", "Hit", "Miss", "HitM", "Fwd", "Peer"};
    static const char *const tlbs[] = {"N/A", NULL, NULL, "L1", "L2", "Walker", "Fault"};
    static const char *const locks[] = {"No", "N/A", "Yes", "N/A"};
    static const char *const blocks[] = {" N/A", " Data", " Addr", " Data Addr"};
    union perf_mem_data_src source = {.val = value};

    size_t start = out->size;
    text_add_hex(out, value, 16);
    text_add_string(out, " |OP ");
    text_add_string(out, operations[__builtin_ctz(source.mem_op | 1U << 5)]);
    write_level(out, source);

    struct choices choices = begin_choices(out, "|SNP ");
    add_choices(choices, snoops, ARRAY_SIZE(snoops),
                source.mem_snoop | (uint64_t)source.mem_snoopx << 5);
    end_choices(choices, 0);
    choices = begin_choices(out, "|TLB ");
    add_choices(choices, tlbs, ARRAY_SIZE(tlbs), source.mem_dtlb);
    end_choices(choices, source.mem_dtlb);

    text_add_string(out, "|LCK ");
    text_add_string(out, locks[source.mem_lock]);
    text_add_string(out, "|BLK ");
    text_add_string(out, blocks[source.mem_blk & PERF_MEM_BLK_NA ? 0 : source.mem_blk >> 1]);
    out->size = MIN(out->size, start + MAX_SIZE);
}

void write_page_size(struct text *out, uint64_t size)
{
    text_add_string(out, size ? " " : " N/A");
    if (size)
        dump_short_size(out, size);
}

/* Whether the data is printable characters followed by nothing but at least one zero. */
static bool is_padded_string(const struct perf_array *raw)
{
    size_t length = 0;
    while (length < raw->count && isprint(raw->data[length]))
        length++;
    size_t end = length;
    while (end < raw->count && !raw->data[end])
        end++;
    return length < end && end == raw->count;
}

void write_bpf_output(struct text *out, const struct perf_array *raw)
{
    text_add_char(out, '\n');
    for (size_t done = 0; done < raw->count; done += BPF_BYTES_PER_LINE) {
        size_t size = MIN(raw->count - done, BPF_BYTES_PER_LINE);
        text_printf(out, "%*s %04zx:", BPF_LABEL_WIDTH, done ? "" : "BPF output:", done);
        dump_bytes(out, raw->data + done, size, BPF_BYTES_PER_LINE);
        text_add_string(out, "  ");
        for (size_t i = done; i < done + size; i++)
            text_add_char(out, isprint(raw->data[i]) ? (char)raw->data[i] : '.');
        text_fill(out, ' ', BPF_BYTES_PER_LINE - size);
        text_add_char(out, '\n');
    }
    if (is_padded_string(raw))
        text_printf(out, "%*s \"%s\"\n", BPF_LABEL_WIDTH, "BPF string:", (const char *)raw->data);
}
