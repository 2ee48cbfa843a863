/* The `synth` field: what a power, PTWRITE or Event Trace sample carries. */
#include "output/script/printer.h"

enum {
    SYNTH_WIDTH = 34
};

static void write_decimal(struct text *out, const char *label, uint64_t value, int width)
{
    text_add_string(out, label);
    text_add_unsigned(out, value, width);
}

/* As printf's %#x. */
static void write_hex(struct text *out, const char *label, uint64_t value)
{
    text_add_string(out, label);
    text_add_string(out, value ? "0x" : "");
    text_add_hex(out, value, 0);
}

static void write_ptwrite(struct text *out, const struct step *step)
{
    write_decimal(out, " IP: ", step->has_exact_ip, 0);
    write_hex(out, " payload: ", step->ptwrite);
    text_add_char(out, ' ');

    /* A payload that is all printable is shown as text too. */
    size_t start = out->size;
    for (uint64_t rest = step->ptwrite; rest; rest >>= 8) {
        char character = (char)rest;
        if (character < ' ' || character > '~') {
            out->size = start;
            break;
        }
        text_add_char(out, character);
    }
    text_add_char(out, ' ');
}

static void write_cbr(struct text *out, const struct decode_setup *setup, const struct step *step)
{
    unsigned ratio = step->cbr & 0xffU;
    unsigned nominal = setup->rates.ratios.max_nonturbo & 0xff;
    uint32_t khz = (uint32_t)(ratio * setup->khz_per_ratio);
    write_decimal(out, " cbr: ", ratio, 2);
    write_decimal(out, " freq: ", (khz + 500) / 1000, 4);
    text_add_string(out, " MHz ");
    if (nominal) {
        write_decimal(out, "(", (1000 * ratio / nominal + 5) / 10, 3);
        text_add_string(out, "%) ");
    }
}

static void write_event(struct text *out, const struct step *step)
{
    /* perf 6.1 shows the later types as numbers. */
    static const char *const events[] = {NULL,     "INTR",        "IRET",    "SMI",
                                         "RSM",    "SIPI",        "INIT",    "VMENTRY",
                                         "VMEXIT", "VMEXIT_INTR", "SHUTDOWN"};
    static const char *const data[] = {" PFA", " VMXQ", " VMXR"};

    text_add_string(out, " cfe: ");
    if (step->event_type < ARRAY_SIZE(events) && events[step->event_type])
        text_add_string(out, events[step->event_type]);
    else
        text_add_unsigned(out, step->event_type, 0);
    write_decimal(out, " IP: ", step->has_exact_ip, 0);
    write_decimal(out, " vector: ", step->event_vector, 0);

    for (size_t i = 0; i < step->datum_count; i++) {
        if (step->data[i].type < ARRAY_SIZE(data))
            text_add_string(out, data[step->data[i].type]);
        else
            write_decimal(out, " EVD_", step->data[i].type, 0);
        write_hex(out, ": ", step->data[i].payload);
    }
}

static void write_power(struct text *out, enum sample_kind kind, const struct step *step)
{
    if (kind == SAMPLE_MWAIT) {
        write_hex(out, " hints: ", step->mwait & 0xff);
        write_hex(out, " extensions: ", step->mwait >> 32 & 3);
    } else if (kind == SAMPLE_PWRE) {
        write_decimal(out, " hw: ", step->pwre >> 7 & 1, 0);
        write_decimal(out, " cstate: ", step->pwre >> 12 & 0xf, 0);
        write_decimal(out, " sub-cstate: ", step->pwre >> 8 & 0xf, 0);
    } else if (kind == SAMPLE_EXSTOP) {
        write_decimal(out, " IP: ", step->has_exact_ip, 0);
    } else {
        write_decimal(out, " deepest cstate: ", step->pwrx & 0xf, 0);
        write_decimal(out, " last cstate: ", step->pwrx >> 4 & 0xf, 0);
        write_hex(out, " wake reason: ", step->pwrx >> 8 & 0xf);
    }
    text_add_char(out, ' ');
}

void write_synth(struct text *out, const struct decode_setup *setup, const struct sample *sample)
{
    const struct step *step = sample->detail->step;
    size_t start = out->size;
    switch (sample->kind) {
    case SAMPLE_PTWRITE:
        write_ptwrite(out, step);
        break;
    case SAMPLE_CBR:
        write_cbr(out, setup, step);
        break;
    case SAMPLE_PSB:
        write_hex(out, " psb offs: ", step->psb_offset);
        break;
    case SAMPLE_EVENT:
        write_event(out, step);
        break;
    case SAMPLE_IFLAG:
        text_add_string(out, step->interrupts_enabled ? " IFLAG: 0->1" : " IFLAG: 1->0");
        text_add_string(out, step->kinds & STEP_BRANCH ? " via branch" : " non branch");
        break;
    default:
        write_power(out, sample->kind, step);
        break;
    }
    text_pad(out, start, -SYNTH_WIDTH);
}
