#include "samples/synthesized.h"

#include <stdio.h>

#include "perfdata/build.h"

enum {
    /* perf numbers its events from this far above the trace's own id. */
    ID_DISTANCE = 1000000000,
    /* The fields that are taken over from the trace's event. */
    INHERITED_FIELDS = PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU |
                       PERF_SAMPLE_IDENTIFIER,
};

static const struct {
    const char *name;
    uint32_t type;
    uint64_t config;
} kinds[SAMPLE_SYNTHESIZED_KINDS] = {
    [SAMPLE_BRANCH] = {"branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS},
    [SAMPLE_INSTRUCTION] = {"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
    [SAMPLE_CYCLES] = {"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    [SAMPLE_TRANSACTION] = {"transactions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
    [SAMPLE_PTWRITE] = {"ptwrite", PERF_TYPE_SYNTH, 0},
    [SAMPLE_MWAIT] = {"mwait", PERF_TYPE_SYNTH, 1},
    [SAMPLE_PWRE] = {"pwre", PERF_TYPE_SYNTH, 2},
    [SAMPLE_EXSTOP] = {"exstop", PERF_TYPE_SYNTH, 3},
    [SAMPLE_PWRX] = {"pwrx", PERF_TYPE_SYNTH, 4},
    [SAMPLE_CBR] = {"cbr", PERF_TYPE_SYNTH, 5},
    [SAMPLE_PSB] = {"psb", PERF_TYPE_SYNTH, 6},
    [SAMPLE_EVENT] = {"evt", PERF_TYPE_SYNTH, 7},
    [SAMPLE_IFLAG] = {"iflag", PERF_TYPE_SYNTH, 8},
};

static bool is_made(const struct recording *recording, const struct itrace *itrace,
                    enum sample_kind kind)
{
    uint64_t config = recording->pt_event->attr.config;
    switch (kind) {
    case SAMPLE_BRANCH:
        return itrace->branches;
    case SAMPLE_INSTRUCTION:
        return itrace->instructions;
    case SAMPLE_CYCLES:
        return itrace->cycles;
    case SAMPLE_TRANSACTION:
        return itrace->transactions;
    case SAMPLE_PTWRITE:
        return itrace->ptwrites;
    case SAMPLE_CBR:
    case SAMPLE_PSB:
        return itrace->power;
    case SAMPLE_EVENT:
        return itrace->events && config & PT_CONFIG_EVENT_TRACE;
    case SAMPLE_IFLAG:
        return itrace->events && recording->pt.has_event_trace;
    default:
        return itrace->power && config & PT_CONFIG_POWER_EVENTS;
    }
}

static uint64_t sample_type_of(const struct decode_setup *setup, const struct itrace *itrace,
                               enum sample_kind kind)
{
    const struct recording *recording = setup->recording;
    uint64_t type = recording->pt_event->attr.sample_type & INHERITED_FIELDS;
    type &= recording->pt.per_cpu ? type : ~(uint64_t)PERF_SAMPLE_CPU;
    type |= PERF_SAMPLE_IP | PERF_SAMPLE_TID | (setup->is_timed ? PERF_SAMPLE_TIME : 0U) |
            (kind < SAMPLE_TRANSACTION ? PERF_SAMPLE_PERIOD : 0U);
    if (kind == SAMPLE_BRANCH)
        return type | PERF_SAMPLE_ADDR;
    return type | (itrace->call_chains ? PERF_SAMPLE_CALLCHAIN : 0U) |
           (itrace->branch_stacks ? PERF_SAMPLE_BRANCH_STACK : 0U) |
           (kinds[kind].type == PERF_TYPE_SYNTH ? PERF_SAMPLE_RAW : 0U);
}

static struct perf_event_attr attr_of(const struct decode_setup *setup, const struct itrace *itrace,
                                      enum sample_kind kind)
{
    const struct perf_event_attr *pt = &setup->recording->pt_event->attr;
    struct perf_event_attr attr = {
        .type = kinds[kind].type,
        .size = PERF_ATTR_SIZE_VER7,
        .config = kinds[kind].config,
        .sample_period = 1,
        .sample_type = sample_type_of(setup, itrace, kind),
        .read_format = pt->read_format,
        .exclude_user = pt->exclude_user,
        .exclude_kernel = pt->exclude_kernel,
        .exclude_hv = pt->exclude_hv,
        .exclude_host = pt->exclude_host,
        .exclude_guest = pt->exclude_guest,
        .sample_id_all = pt->sample_id_all,
    };
    if (kind == SAMPLE_INSTRUCTION || kind == SAMPLE_CYCLES) {
        attr.sample_period = itrace->period_unit == UNIT_NANOSECONDS
                                 ? duration_to_ticks(&setup->conversion, itrace->period)
                                 : itrace->period;
    }
    if (attr.sample_type & PERF_SAMPLE_BRANCH_STACK)
        attr.branch_sample_type = PERF_SAMPLE_BRANCH_HW_INDEX;
    return attr;
}

void synthesized_events_init(const struct decode_setup *setup, const struct itrace *itrace,
                             struct synthesized_events *made)
{
    const struct recording *recording = setup->recording;
    *made = (struct synthesized_events){0};
    if (!recording->pt_event || itrace->is_off)
        return;

    uint64_t id = ID_DISTANCE + (recording->pt_event->id_count ? recording->pt_event->ids[0] : 0);
    for (enum sample_kind kind = 0; kind < SAMPLE_SYNTHESIZED_KINDS; kind++) {
        if (!is_made(recording, itrace, kind))
            continue;
        while (!id || perf_file_find_id(recording->file, id))
            id++;
        made->ids[kind] = id++;

        struct perf_event *event = &made->events[kind];
        *event = (struct perf_event){attr_of(setup, itrace, kind), made->names[kind],
                                     &made->ids[kind], 1};
        char modifiers[16];
        snprintf(made->names[kind], sizeof(made->names[kind]), "%s%s", kinds[kind].name,
                 kind < SAMPLE_TRANSACTION ? perf_event_modifiers(&event->attr, modifiers) : "");
    }
}

enum sample_kind synthesized_kind_of(const struct perf_event_attr *attr)
{
    for (enum sample_kind kind = SAMPLE_PTWRITE; kind < SAMPLE_SYNTHESIZED_KINDS; kind++) {
        if (attr->type == kinds[kind].type && attr->config == kinds[kind].config)
            return kind;
    }
    return SAMPLE_RECORDED;
}

static void put_word_and_payload(struct text *out, uint32_t word, uint64_t payload)
{
    put_u32(out, word);
    put_u64(out, payload);
}

static void put_cbr(struct text *out, const struct decode_setup *setup, const struct step *step)
{
    put_u16(out, step->cbr);
    put_u16(out, (uint16_t)setup->rates.ratios.max_nonturbo);
    put_u32(out, (uint32_t)((step->cbr & UINT8_MAX) * setup->khz_per_ratio));
    put_u32(out, 0);
}

static void put_event(struct text *out, const struct step *step)
{
    text_add_char(out, (char)(step->event_type | step->has_exact_ip << 7));
    text_add_char(out, (char)step->event_vector);
    put_u16(out, step->datum_count);
    for (size_t i = 0; i < step->datum_count; i++) {
        put_u64(out, step->data[i].type);
        put_u64(out, step->data[i].payload);
    }
}

void put_synthesized_payload(struct text *out, const struct decode_setup *setup,
                             const struct sample *sample)
{
    const struct step *step = sample->detail->step;
    bool is_branch = step->kinds & STEP_BRANCH;
    switch (sample->kind) {
    case SAMPLE_PTWRITE:
        put_word_and_payload(out, step->has_exact_ip, step->ptwrite);
        break;
    case SAMPLE_CBR:
        put_cbr(out, setup, step);
        break;
    case SAMPLE_PSB:
        put_word_and_payload(out, 0, step->psb_offset);
        break;
    case SAMPLE_MWAIT:
        put_word_and_payload(out, 0, step->mwait);
        break;
    case SAMPLE_PWRE:
        put_word_and_payload(out, 0, step->pwre);
        break;
    case SAMPLE_PWRX:
        put_word_and_payload(out, 0, step->pwrx);
        break;
    case SAMPLE_EXSTOP:
        put_u32(out, step->has_exact_ip);
        break;
    case SAMPLE_EVENT:
        put_event(out, step);
        break;
    default:
        put_word_and_payload(out, (is_branch ? 2U : 0U) | step->interrupts_enabled,
                             is_branch ? step->to : 0);
        break;
    }
}

const char *trace_error_message(enum trace_error error)
{
    static const char *const messages[] = {
        [TRACE_ERROR_INTERNAL] = "Internal error",
        [TRACE_ERROR_BAD_PACKET] = "Bad packet",
        [TRACE_ERROR_NO_INSTRUCTION] = "Failed to get instruction",
        [TRACE_ERROR_MISMATCH] = "Trace doesn't match instruction",
        [TRACE_ERROR_OVERFLOW] = "Overflow packet",
        [TRACE_ERROR_LOST] = "Lost trace data",
        [TRACE_ERROR_ENDLESS_LOOP] = "Never-ending loop (refer perf config intel-pt.max-loops)",
        [TRACE_ERROR_EMULATED_PTWRITE] = "Broken emulated ptwrite",
        [TRACE_ERROR_HOLE] = "Damaged file",
        [TRACE_ERROR_DAMAGE] = "Damaged file",
        [TRACE_ERROR_PAUSE] = "Tracing was off",
        [TRACE_ERROR_UNTRACED] = "Went on untraced",
    };
    return messages[error];
}
