/*
 * The `synth` field: what a power, PTWRITE or Event Trace sample carries. It is read from the
 * sample's payload, so that a file which `inject` wrote prints as its trace does.
 */
#include "perf/script/printer.h"

enum {
    SYNTH_WIDTH = 34
};

static void write_decimal(struct text *out, const char *label, uint64_t value, int width)
{
    text_add_string(out, label);
    text_add_unsigned(out, value, width);
}

/* Writes a label, and a number as printf's %#x would. */
static void write_hex(struct text *out, const char *label, uint64_t value)
{
    text_add_string(out, label);
    text_add_string(out, value ? "0x" : "");
    text_add_hex(out, value, 0);
}

static void write_ptwrite(struct text *out, uint32_t flags, uint64_t value)
{
    write_decimal(out, " IP: ", flags & 1, 0);
    write_hex(out, " payload: ", value);
    text_add_char(out, ' ');

    /* A payload that is all printable is shown as text too. */
    size_t start = out->size;
    for (uint64_t rest = value; rest; rest >>= 8) {
        char character = (char)rest;
        if (character < ' ' || character > '~') {
            out->size = start;
            break;
        }
        text_add_char(out, character);
    }
    text_add_char(out, ' ');
}

static void write_cbr(struct text *out, uint32_t ratios, uint32_t khz)
{
    unsigned ratio = ratios & 0xff;
    unsigned nominal = ratios >> 16 & 0xff;
    write_decimal(out, " cbr: ", ratio, 2);
    write_decimal(out, " freq: ", (khz + 500) / 1000, 4);
    text_add_string(out, " MHz ");
    if (nominal) {
        write_decimal(out, "(", (1000 * ratio / nominal + 5) / 10, 3);
        text_add_string(out, "%) ");
    }
}

static void write_event(struct text *out, uint32_t word, struct cursor *rest)
{
    /* perf 6.1 shows the later types as numbers. */
    static const char *const events[] = {NULL,     "INTR",        "IRET",    "SMI",
                                         "RSM",    "SIPI",        "INIT",    "VMENTRY",
                                         "VMEXIT", "VMEXIT_INTR", "SHUTDOWN"};
    static const char *const data[] = {" PFA", " VMXQ", " VMXR"};

    unsigned type = word & 0x1f;
    text_add_string(out, " cfe: ");
    if (type < ARRAY_SIZE(events) && events[type])
        text_add_string(out, events[type]);
    else
        text_add_unsigned(out, type, 0);
    write_decimal(out, " IP: ", word >> 7 & 1, 0);
    write_decimal(out, " vector: ", word >> 8 & 0xff, 0);

    for (unsigned left = word >> 16; left > 0 && !rest->overrun; left--) {
        type = cursor_u64(rest) & 0x3f;
        if (type < ARRAY_SIZE(data))
            text_add_string(out, data[type]);
        else
            write_decimal(out, " EVD_", type, 0);
        write_hex(out, ": ", cursor_u64(rest));
    }
}

static void write_power(struct text *out, enum sample_kind kind, uint64_t value)
{
    if (kind == SAMPLE_MWAIT) {
        write_hex(out, " hints: ", value & 0xff);
        write_hex(out, " extensions: ", value >> 32 & 3);
    } else if (kind == SAMPLE_PWRE) {
        write_decimal(out, " hw: ", value >> 7 & 1, 0);
        write_decimal(out, " cstate: ", value >> 12 & 0xf, 0);
        write_decimal(out, " sub-cstate: ", value >> 8 & 0xf, 0);
    } else if (kind == SAMPLE_EXSTOP) {
        write_decimal(out, " IP: ", value & 1, 0);
    } else {
        write_decimal(out, " deepest cstate: ", value & 0xf, 0);
        write_decimal(out, " last cstate: ", value >> 4 & 0xf, 0);
        write_hex(out, " wake reason: ", value >> 8 & 0xf);
    }
    text_add_char(out, ' ');
}

static void write_payload(struct text *out, enum sample_kind kind, struct cursor *payload)
{
    uint32_t word = cursor_u32(payload);
    switch (kind) {
    case SAMPLE_PTWRITE:
        write_ptwrite(out, word, cursor_u64(payload));
        break;
    case SAMPLE_CBR:
        write_cbr(out, word, cursor_u32(payload));
        break;
    case SAMPLE_PSB:
        write_hex(out, " psb offs: ", cursor_u64(payload));
        break;
    case SAMPLE_EVENT:
        write_event(out, word, payload);
        break;
    case SAMPLE_IFLAG:
        text_add_string(out, word & 1 ? " IFLAG: 0->1" : " IFLAG: 1->0");
        text_add_string(out, word & 2 ? " via branch" : " non branch");
        break;
    default:
        write_power(out, kind, kind == SAMPLE_EXSTOP ? word : cursor_u64(payload));
        break;
    }
}

/* As in a record, a synthesized payload follows a 32-bit size, which aligns its later fields. */
struct perf_array sample_payload(struct printer *printer, const struct sample *sample)
{
    struct text *made = &printer->payload;
    if (sample->kind < SAMPLE_PTWRITE || sample->kind == SAMPLE_RECORDED)
        return detail_of(sample)->fields.raw;
    made->size = 0;
    text_fill(made, 0, sizeof(uint32_t));
    put_synthesized_payload(made, printer->layout->setup, sample);
    printer->out->failed |= made->failed;
    if (made->failed)
        return (struct perf_array){0};
    return (struct perf_array){(uint8_t *)made->data + sizeof(uint32_t),
                               made->size - sizeof(uint32_t)};
}

void print_synth(struct printer *printer, const struct sample *sample)
{
    enum sample_kind kind = synthesized_kind_of(&layout_of(printer->layout, sample)->event->attr);
    if (kind == SAMPLE_RECORDED)
        return;
    struct text *out = printer->out;
    struct perf_array raw = sample_payload(printer, sample);
    struct cursor payload = cursor_over(raw.data, raw.count);
    size_t start = out->size;
    write_payload(out, kind, &payload);
    text_pad(out, start, -SYNTH_WIDTH);
    if (payload.overrun)
        out->size = start;
}
