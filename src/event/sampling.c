#include "event/sampling.h"

#include <string.h>

#include "base/suggest.h"
#include "event/sysfs.h"

enum {
    DEFAULT_FREQUENCY = 4000,
    DEFAULT_STACK_DUMP = 8192,
    /* These are x86-64's, less the four segment registers that the kernel refuses to sample. */
    GENERAL_REGISTERS = 0xff0fff,
    BRANCH_PRIVILEGES = PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_KERNEL | PERF_SAMPLE_BRANCH_HV,
    /* In a sample, the first four come before PERF_SAMPLE_ID. In other records the rest follow. */
    FIELDS_AROUND_ID = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR |
                       PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU,
};

static void set_fields(struct perf_event_attr *attr, uint64_t fields, bool wanted)
{
    attr->sample_type = wanted ? attr->sample_type | fields : attr->sample_type & ~fields;
}

static void set_rate(struct event *event, const struct sampling *sampling)
{
    struct perf_event_attr *attr = &event->attr;
    struct sample_rate rate = {DEFAULT_FREQUENCY, true};
    bool is_replaced = event->own.rate_is_default && sampling->rate.value &&
                       sampling->rate.is_frequency == event->own.rate.is_frequency;
    bool is_own = event->own.rate.value && !is_replaced;
    if (is_own)
        rate = event->own.rate;
    else if (sampling->rate.value)
        rate = sampling->rate;
    else if (attr->sample_period)
        rate = (struct sample_rate){attr->sample_period, false};

    attr->sample_period = rate.value;
    attr->freq = rate.is_frequency;
    /* A fixed period is in the attr, so the samples need not repeat it. */
    if (rate.is_frequency || is_own)
        set_fields(attr, PERF_SAMPLE_PERIOD, rate.is_frequency);
    if (sampling->period)
        set_fields(attr, PERF_SAMPLE_PERIOD, sampling->period == CHOICE_YES);
}

static struct call_graph choose_call_graph(struct call_graph own, struct call_graph common)
{
    if (!own.method)
        own.method = common.method   ? common.method
                     : own.max_depth ? CALL_GRAPH_FP
                                     : CALL_GRAPH_NONE;
    if (!own.stack_size)
        own.stack_size = common.stack_size ? common.stack_size : DEFAULT_STACK_DUMP;
    if (!own.max_depth)
        own.max_depth = common.max_depth;
    return own;
}

static void set_call_graph(struct perf_event_attr *attr, struct call_graph graph)
{
    if (graph.method == CALL_GRAPH_NONE)
        return;
    attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
    attr->sample_max_stack = graph.max_depth;

    if (graph.method == CALL_GRAPH_DWARF) {
        attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER | PERF_SAMPLE_ADDR |
                             PERF_SAMPLE_DATA_SRC;
        attr->sample_regs_user |= GENERAL_REGISTERS;
        attr->sample_stack_user = ROUND_UP(graph.stack_size, 8);
        attr->exclude_callchain_user = 1;
    } else if (graph.method == CALL_GRAPH_LBR && !attr->branch_sample_type) {
        attr->sample_type |= PERF_SAMPLE_BRANCH_STACK;
        attr->branch_sample_type = PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_CALL_STACK |
                                   PERF_SAMPLE_BRANCH_NO_FLAGS | PERF_SAMPLE_BRANCH_NO_CYCLES |
                                   PERF_SAMPLE_BRANCH_HW_INDEX;
    }
}

/* Sets the bulky fields, which only an event that takes samples has use for. */
static void set_context(struct event *event, const struct sampling *sampling)
{
    struct perf_event_attr *attr = &event->attr;
    if (event->own.branches)
        attr->branch_sample_type = event->own.branches == CHOICE_YES ? event->own.branch_types : 0;
    else
        attr->branch_sample_type = sampling->branch_types;
    if (event_is_dummy(event)) {
        attr->branch_sample_type = 0; /* the kernel refuses these for it */
    } else {
        attr->sample_regs_intr = sampling->interrupt_registers;
        attr->sample_regs_user = sampling->user_registers;
    }
    set_fields(attr, PERF_SAMPLE_BRANCH_STACK, attr->branch_sample_type);
    set_fields(attr, PERF_SAMPLE_REGS_INTR, attr->sample_regs_intr);
    set_fields(attr, PERF_SAMPLE_REGS_USER, attr->sample_regs_user);
    set_fields(attr, PERF_SAMPLE_AUX, attr->aux_sample_size);
    if (sampling->fields & PERF_SAMPLE_RAW)
        attr->sample_type |= PERF_SAMPLE_RAW | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;
    set_call_graph(attr, choose_call_graph(event->own.call_graph, sampling->call_graph));
}

void event_configure(struct event_list *list, size_t index, const struct sampling *sampling)
{
    struct event *event = &list->events.items[index];
    struct perf_event_attr *attr = &event->attr;
    attr->sample_id_all = 1;
    attr->read_format = PERF_FORMAT_ID | PERF_FORMAT_LOST;
    attr->sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_TID;
    attr->sample_type |= sampling->fields & ~(uint64_t)(PERF_SAMPLE_RAW | PERF_SAMPLE_IDENTIFIER);
    if (sampling->time == CHOICE_YES)
        attr->sample_type |= PERF_SAMPLE_TIME;
    attr->inherit = sampling->inherit;

    if (event->own.sample_read) {
        attr->sample_type |= PERF_SAMPLE_READ | PERF_SAMPLE_ID;
        if (event_list_group_size(list, event->leader) > 1) {
            attr->read_format |= PERF_FORMAT_GROUP;
            attr->inherit = 0; /* the kernel cannot read a group that is inherited */
        }
    }
    if (sampling->all_user || sampling->all_kernel) {
        attr->exclude_kernel = sampling->all_user;
        attr->exclude_user = sampling->all_kernel;
        event->own.has_privilege = true;
    }

    set_rate(event, sampling);
    if (!event->is_pt && !event->is_sideband)
        set_context(event, sampling);
    if (event->own.time)
        set_fields(attr, PERF_SAMPLE_TIME, event->own.time == CHOICE_YES);
    if (event->own.inherit)
        attr->inherit = event->own.inherit == CHOICE_YES;
}

void event_list_share_samples(struct event_list *list)
{
    struct event *events = list->events.items;
    vec_for_each (event, &list->events) {
        const struct event *leader = &events[event->leader];
        /* The PT event takes no samples, so the group's next event samples for it. */
        bool skip = leader->is_pt && event_list_group_size(list, event->leader) > 1;
        const struct event *sampler = leader + skip;
        if (!leader->own.sample_read || event == sampler)
            continue;
        if (!event->own.rate.value) {
            event->attr.sample_period = 0;
            event->attr.freq = 0;
        }
        /* A reader makes this event's samples from the counts in those of the sampling event. */
        event->attr.sample_type = sampler->attr.sample_type | leader->attr.sample_type;
    }
}

void event_list_identify(struct event_list *list, bool always, bool kernel_has_identifier)
{
    uint64_t in_any = 0;
    uint64_t in_all = UINT64_MAX;
    vec_for_each (event, &list->events) {
        in_any |= event->attr.sample_type;
        in_all &= event->attr.sample_type;
    }
    if (list->events.count == 1 && !always)
        return;

    bool use_identifier = (always || in_any != in_all) && kernel_has_identifier;
    vec_for_each (event, &list->events) {
        set_fields(&event->attr, PERF_SAMPLE_IDENTIFIER, use_identifier);
        set_fields(&event->attr, PERF_SAMPLE_ID, !use_identifier);
        if (!use_identifier)
            event->attr.sample_type |= in_any & FIELDS_AROUND_ID;
    }
}

struct error *call_graph_parse(const char *text, struct call_graph *graph)
{
    size_t length = strcspn(text, ",");
    static const char *const names[] = {[CALL_GRAPH_NONE] = "no",
                                        [CALL_GRAPH_FP] = "fp",
                                        [CALL_GRAPH_DWARF] = "dwarf",
                                        [CALL_GRAPH_LBR] = "lbr"};
    graph->method = CALL_GRAPH_UNSET;
    for (unsigned method = CALL_GRAPH_NONE; method < ARRAY_SIZE(names); method++) {
        if (strlen(names[method]) == length && strncmp(text, names[method], length) == 0)
            graph->method = method;
    }
    if (graph->method && !text[length])
        return NULL;

    uint64_t number = 0;
    bool is_number = text[length] && parse_u64(text + length + 1, &number) && number;
    if (is_number && graph->method == CALL_GRAPH_FP && number <= UINT16_MAX)
        graph->max_depth = (uint16_t)number;
    else if (is_number && graph->method == CALL_GRAPH_DWARF && number <= LARGEST_STACK_DUMP)
        graph->stack_size = (uint32_t)number;
    else
        return error_create("a call graph is fp[,DEPTH], dwarf[,BYTES up to %d], lbr or no, "
                            "not '%s'",
                            LARGEST_STACK_DUMP, text);
    return NULL;
}

/* Sets a bit for each word of a list. `names` is indexed by bit, and may have holes. */
static struct error *parse_bits(const char *text, const char *const *names, size_t count,
                                const char *what, uint64_t *bits)
{
    *bits = 0;
    do {
        char word[SUGGESTION_LONGEST] = "";
        size_t length = strcspn(text, ",");
        memcpy(word, text, MIN(length, sizeof(word) - 1));
        text += length;

        struct suggestion nearest = {.typed = word};
        size_t bit = 0;
        for (; bit < count && !(names[bit] && strcasecmp(word, names[bit]) == 0); bit++) {
            if (names[bit])
                suggestion_offer(&nearest, names[bit]);
        }
        if (bit == count)
            return error_create("unknown %s '%s'%s", what, word, nearest.hint);
        *bits |= 1ULL << bit;
    } while (*text++);
    return NULL;
}

struct error *branch_types_parse(const char *text, uint64_t *types)
{
    static const char *const names[] = {"u",         "k",         "hv",       "any",   "any_call",
                                        "any_ret",   "ind_call",  "abort_tx", "in_tx", "no_tx",
                                        "cond",      "stack",     "ind_jmp",  "call",  "no_flags",
                                        "no_cycles", "save_type", "hw_index", "priv"};
    TRY(parse_bits(text, names, ARRAY_SIZE(names), "branch type", types));
    if (!(*types & ~(uint64_t)BRANCH_PRIVILEGES))
        *types |= PERF_SAMPLE_BRANCH_ANY;
    return NULL;
}

struct error *registers_parse(const char *text, uint64_t *mask)
{
    /* Each XMM register takes two bits. */
    static const char *const names[] = {
        "ax",           "bx",           "cx",           "dx",           "si",
        "di",           "bp",           "sp",           "ip",           "flags",
        "cs",           "ss",           [16] = "r8",    "r9",           "r10",
        "r11",          "r12",          "r13",          "r14",          "r15",
        [32] = "xmm0",  [34] = "xmm1",  [36] = "xmm2",  [38] = "xmm3",  [40] = "xmm4",
        [42] = "xmm5",  [44] = "xmm6",  [46] = "xmm7",  [48] = "xmm8",  [50] = "xmm9",
        [52] = "xmm10", [54] = "xmm11", [56] = "xmm12", [58] = "xmm13", [60] = "xmm14",
        [62] = "xmm15"};
    *mask = GENERAL_REGISTERS;
    if (text)
        TRY(parse_bits(text, names, ARRAY_SIZE(names), "register", mask));
    *mask |= *mask >> 32 << 33;
    return NULL;
}
