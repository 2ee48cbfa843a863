#include "perf/header/header.h"

#include <inttypes.h>

struct bit_name {
    uint64_t bit;
    const char *name;
};

/* clang-format off */
#define SAMPLE(name) {PERF_SAMPLE_##name, #name}
#define FORMAT(name) {PERF_FORMAT_##name, #name}
#define BRANCH(name) {PERF_SAMPLE_BRANCH_##name, #name}
/* clang-format on */

/* These are in perf's order, which is not quite that of the bits. */
static const struct bit_name sample_fields[] = {SAMPLE(IP),
                                                SAMPLE(TID),
                                                SAMPLE(TIME),
                                                SAMPLE(ADDR),
                                                SAMPLE(READ),
                                                SAMPLE(CALLCHAIN),
                                                SAMPLE(ID),
                                                SAMPLE(CPU),
                                                SAMPLE(PERIOD),
                                                SAMPLE(STREAM_ID),
                                                SAMPLE(RAW),
                                                SAMPLE(BRANCH_STACK),
                                                SAMPLE(REGS_USER),
                                                SAMPLE(STACK_USER),
                                                SAMPLE(IDENTIFIER),
                                                SAMPLE(REGS_INTR),
                                                SAMPLE(DATA_SRC),
                                                SAMPLE(WEIGHT),
                                                SAMPLE(PHYS_ADDR),
                                                SAMPLE(AUX),
                                                SAMPLE(CGROUP),
                                                SAMPLE(DATA_PAGE_SIZE),
                                                SAMPLE(CODE_PAGE_SIZE),
                                                SAMPLE(WEIGHT_STRUCT),
                                                {0}};

static const struct bit_name read_fields[] = {FORMAT(TOTAL_TIME_ENABLED),
                                              FORMAT(TOTAL_TIME_RUNNING),
                                              FORMAT(ID),
                                              FORMAT(GROUP),
                                              FORMAT(LOST),
                                              {0}};

static const struct bit_name branch_types[] = {
    BRANCH(USER),       BRANCH(KERNEL),     BRANCH(HV),       BRANCH(ANY),       BRANCH(ANY_CALL),
    BRANCH(ANY_RETURN), BRANCH(IND_CALL),   BRANCH(ABORT_TX), BRANCH(IN_TX),     BRANCH(NO_TX),
    BRANCH(COND),       BRANCH(CALL_STACK), BRANCH(IND_JUMP), BRANCH(CALL),      BRANCH(NO_FLAGS),
    BRANCH(NO_CYCLES),  BRANCH(TYPE_SAVE),  BRANCH(HW_INDEX), BRANCH(PRIV_SAVE), {0}};

struct line {
    struct text *text;
    const char *before;
    const char *between;
};

static bool start_field(struct line *line, const char *name, uint64_t value)
{
    if (value) {
        text_printf(line->text, "%s%s%s", line->before, name, line->between);
        line->before = ", ";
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

static void add_bits(struct line *line, const char *name, uint64_t bits,
                     const struct bit_name *names)
{
    if (!start_field(line, name, bits))
        return;
    for (const char *separator = ""; names->name; names++) {
        if (bits & names->bit) {
            text_printf(line->text, "%s%s", separator, names->name);
            separator = "|";
        }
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
    ADD(inherit_stat);
    ADD(enable_on_exec);
    ADD(task);
    ADD(watermark);
    ADD(precise_ip);
    ADD(mmap_data);
    ADD(sample_id_all);
    ADD(exclude_host);
    ADD(exclude_guest);
    ADD(exclude_callchain_kernel);
    ADD(exclude_callchain_user);
    ADD(mmap2);
    ADD(comm_exec);
    ADD(use_clockid);
    ADD(context_switch);
    ADD(write_backward);
    ADD(namespaces);
    ADD(ksymbol);
    ADD(bpf_event);
    ADD(aux_output);
    ADD(cgroup);
    ADD(text_poke);
    ADD(build_id);
    ADD(inherit_thread);
    ADD(remove_on_exec);
    ADD(sigtrap);
}

void attr_text_write(struct text *out, const struct perf_event_attr *attr, const char *before,
                     const char *between)
{
    struct line *line = &(struct line){out, before, between};
    ADD(type);
    ADD(size);
    add_hex(line, "config", attr->config);
    add_decimal(line, "{ sample_period, sample_freq }", attr->sample_period);
    add_bits(line, "sample_type", attr->sample_type, sample_fields);
    add_bits(line, "read_format", attr->read_format, read_fields);
    add_flags(line, attr);
    add_decimal(line, "{ wakeup_events, wakeup_watermark }", attr->wakeup_events);
    ADD(bp_type);
    add_hex(line, "{ bp_addr, config1 }", attr->config1);
    add_hex(line, "{ bp_len, config2 }", attr->config2);
    add_bits(line, "branch_sample_type", attr->branch_sample_type, branch_types);
    add_hex(line, "sample_regs_user", attr->sample_regs_user);
    ADD(sample_stack_user);
    if (start_field(line, "clockid", attr->clockid != 0))
        text_add_signed(out, attr->clockid, 0);
    add_hex(line, "sample_regs_intr", attr->sample_regs_intr);
    ADD(aux_watermark);
    ADD(sample_max_stack);
    ADD(aux_sample_size);
    ADD(sig_data);
}
