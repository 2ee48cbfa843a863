#include "event/describe.h"

#include <inttypes.h>

/* Each table is indexed by bit. */
static const char *const sample_fields[] = {"IP",
                                            "TID",
                                            "TIME",
                                            "ADDR",
                                            "READ",
                                            "CALLCHAIN",
                                            "ID",
                                            "CPU",
                                            "PERIOD",
                                            "STREAM_ID",
                                            "RAW",
                                            "BRANCH_STACK",
                                            "REGS_USER",
                                            "STACK_USER",
                                            "WEIGHT",
                                            "DATA_SRC",
                                            "IDENTIFIER",
                                            "TRANSACTION",
                                            "REGS_INTR",
                                            "PHYS_ADDR",
                                            "AUX",
                                            "CGROUP",
                                            "DATA_PAGE_SIZE",
                                            "CODE_PAGE_SIZE",
                                            "WEIGHT_STRUCT"};

/* perf prints these before WEIGHT and DATA_SRC, whose bits are lower. */
static const uint64_t early_fields =
    (PERF_SAMPLE_WEIGHT - 1) | PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_REGS_INTR;

static const char *const read_fields[] = {"TOTAL_TIME_ENABLED", "TOTAL_TIME_RUNNING", "ID", "GROUP",
                                          "LOST"};

static const char *const branch_types[] = {
    "USER",     "KERNEL",    "HV",        "ANY",      "ANY_CALL",   "ANY_RETURN", "IND_CALL",
    "ABORT_TX", "IN_TX",     "NO_TX",     "COND",     "CALL_STACK", "IND_JUMP",   "CALL",
    "NO_FLAGS", "NO_CYCLES", "TYPE_SAVE", "HW_INDEX", "PRIV_SAVE"};

struct line {
    struct text *text;
    const char *separator;
};

static bool start_field(struct line *line, const char *name, uint64_t value)
{
    if (value) {
        text_printf(line->text, "%s%s: ", line->separator, name);
        line->separator = ", ";
    }
    return value;
}

static void add_decimal(struct line *line, const char *name, uint64_t value)
{
    if (start_field(line, name, value))
        text_add_unsigned(line->text, value, 0);
}

static void add_hex(struct line *line, const char *name, uint64_t value)
{
    if (start_field(line, name, value))
        text_printf(line->text, "%#" PRIx64, value);
}

/* The bits of `early` go first. */
static void add_bits(struct line *line, const char *name, uint64_t bits, uint64_t early,
                     const char *const *names)
{
    if (!start_field(line, name, bits))
        return;
    for (const char *separator = ""; bits; separator = "|") {
        int bit = __builtin_ctzll(bits & early ? bits & early : bits);
        text_printf(line->text, "%s%s", separator, names[bit]);
        bits &= ~(1ULL << bit);
    }
}

#define ADD(field) add_decimal(line, #field, attr->field)

static void add_flags(struct line *line, const struct perf_event_attr *attr)
{
    ADD(disabled);
    ADD(inherit);
    ADD(pinned);
    ADD(exclusive);
    ADD(exclude_user);
    ADD(exclude_kernel);
    ADD(exclude_hv);
    ADD(exclude_idle);
    ADD(mmap);
    ADD(comm);
    ADD(freq);
    ADD(enable_on_exec);
    ADD(task);
    ADD(precise_ip);
    ADD(mmap_data);
    ADD(sample_id_all);
    ADD(exclude_host);
    ADD(exclude_guest);
    ADD(exclude_callchain_user);
    ADD(mmap2);
    ADD(comm_exec);
    ADD(context_switch);
    ADD(write_backward);
    ADD(ksymbol);
    ADD(bpf_event);
    ADD(aux_output);
    ADD(text_poke);
}

void event_describe(const struct event *event, struct text *text)
{
    const struct perf_event_attr *attr = &event->attr;
    struct line *line = &(struct line){text, ": "};
    text_add_escaped(text, event->name);
    ADD(type);
    ADD(size);
    add_hex(line, "config", attr->config);
    add_decimal(line, "{ sample_period, sample_freq }", attr->sample_period);
    add_bits(line, "sample_type", attr->sample_type, early_fields, sample_fields);
    add_bits(line, "read_format", attr->read_format, 0, read_fields);
    add_flags(line, attr);
    ADD(bp_type);
    add_hex(line, "{ bp_addr, config1 }", attr->config1);
    add_hex(line, "{ bp_len, config2 }", attr->config2);
    add_bits(line, "branch_sample_type", attr->branch_sample_type, 0, branch_types);
    add_hex(line, "sample_regs_user", attr->sample_regs_user);
    ADD(sample_stack_user);
    add_hex(line, "sample_regs_intr", attr->sample_regs_intr);
    ADD(aux_watermark);
    ADD(sample_max_stack);
    ADD(aux_sample_size);

    uint32_t action = attr_aux_action(attr);
    add_decimal(line, "aux_start_paused", !!(action & AUX_ACTION_START_PAUSED));
    add_decimal(line, "aux_pause", !!(action & AUX_ACTION_PAUSE));
    add_decimal(line, "aux_resume", !!(action & AUX_ACTION_RESUME));
    text_add_char(text, '\n');
}
