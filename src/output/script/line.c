/* A sample's line, field by field. */
#include "output/dump_parts.h"
#include "output/script/printer.h"

enum {
    VALUE_WIDTH = 16,
    INDENT = 4,
    /* The call column grows in steps, and shrinks once a line falls this far short of it. */
    CALL_WIDTH_STEP = 32,
    CALL_WIDTH_SLACK = 52,
};

/* What the samples of the flow have, which is nothing. */
static const struct sample_detail no_detail;

static const struct sample_detail *detail_of(const struct sample *sample)
{
    return sample->detail ? sample->detail : &no_detail;
}

static const struct text *cached_head(struct printer *printer, const struct sample *sample)
{
    struct line_head *head = &printer->heads[sample->kind];
    uint64_t period = sample->detail ? sample->detail->fields.period : 1;
    if (unlikely(head->origin != sample->origin || head->period != period)) {
        head->origin = sample->origin;
        head->period = period;
        head->text.size = 0;
        write_head(&head->text, printer->layout, sample);
        printer->out->failed |= head->text.failed;
    }
    return &head->text;
}

static void print_head(struct printer *printer, const struct sample *sample)
{
    if (sample->kind < ARRAY_SIZE(printer->heads)) {
        const struct text *head = cached_head(printer, sample);
        text_add(printer->out, head->data, head->size);
    } else {
        write_head(printer->out, printer->layout, sample);
    }
    if (printer->layout->options->fields.flags)
        print_flags(printer, sample->flags);
}

static ALWAYS_INLINE void print_ip(struct printer *printer, const struct event_layout *event,
                                   const struct sample *sample)
{
    if (event->shows_call_chain && detail_of(sample)->fields.callchain.data) {
        print_call_chain(printer, sample, event->fields);
        return;
    }
    text_add_char(printer->out, ' ');
    places_write(&printer->places, place_of_ip(printer, sample, event->fields), printer->out);
}

static ALWAYS_INLINE void print_addr(struct printer *printer, const struct event_layout *event,
                                     const struct sample *sample)
{
    if (event->addr_is_code)
        places_write(&printer->places, place_near(printer, sample, sample->addr, event->fields),
                     printer->out);
    else
        text_add_hex(printer->out, sample->addr, VALUE_WIDTH);
}

/* Where the trace has not supplied the instruction, perf looks it up. */
static struct code_bytes instruction_of(struct printer *printer, const struct sample *sample)
{
    const struct block_store *blocks = printer->layout->setup->blocks;
    if (sample->block && sample->kind == SAMPLE_BRANCH)
        return (struct code_bytes){block_last_code(blocks, sample->block),
                                   sample->block->last_size};
    if (sample->block) {
        const struct block_source *source = block_source(blocks, sample->block);
        const uint8_t *code = source->code;
        for (unsigned i = 0; i < sample->first; i++)
            code += source->sizes[i];
        return (struct code_bytes){code, source->sizes[sample->first]};
    }
    const struct step *step = sample->detail->step;
    if (step && step->code_size)
        return (struct code_bytes){step->code, step->code_size};

    const struct mapping *mapping = sample->ip ? place_of_ip(printer, sample, 0)->mapping : NULL;
    struct code_bytes code = mapping ? mapping_code(mapping, sample->ip) : (struct code_bytes){0};
    struct insn insn;
    bool is_known =
        mapping &&
        insn_decode(code, dso_is_32_bit(mapping->dso) ? EXEC_MODE_32 : EXEC_MODE_64, &insn);
    return (struct code_bytes){code.data, is_known ? insn.size : 0};
}

static void print_instruction(struct printer *printer, const struct sample *sample,
                              field_set fields)
{
    struct text *out = printer->out;
    struct code_bytes code = instruction_of(printer, sample);
    if (fields & FIELD(INSNLEN)) {
        text_add_string(out, " ilen: ");
        text_add_unsigned(out, code.size, 0);
    }
    if (fields & FIELD(INSN) && code.size) {
        text_add_string(out, " insn:");
        dump_bytes(out, code.data, code.size, 0);
    }
}

static void write_ipc(struct text *out, const struct sample_detail *detail)
{
    if (!detail->cycles || !detail->instructions)
        return;
    uint32_t hundredths = (uint32_t)(detail->instructions * 100 / detail->cycles);
    text_add_string(out, " \t IPC: ");
    text_add_unsigned(out, hundredths / 100, 0);
    text_add_char(out, '.');
    text_add_zero_padded(out, hundredths % 100, 2);
    text_add_string(out, " (");
    text_add_unsigned(out, detail->instructions, 0);
    text_add_char(out, '/');
    text_add_unsigned(out, detail->cycles, 0);
    text_add_string(out, ") ");
}

/* The function that a branch enters or leaves, indented by its depth. */
struct call_label {
    const char *name;
    uint64_t address; /* stands in for a name */
    size_t indent;
    size_t size; /* with the indent; 0 if there is nothing to show */
};

/* Also widens or narrows the column. */
static struct call_label fit_call_label(struct printer *printer, const struct sample *sample)
{
    const struct place *place = NULL;
    if (sample->flags & (FLOW_CALL | FLOW_TRACE_BEGIN))
        place = place_near(printer, sample, sample->addr, FIELD(SYM));
    else if (sample->flags & (FLOW_RETURN | FLOW_TRACE_END))
        place = place_of_ip(printer, sample, FIELD(SYM));
    if (!place || (!place->symbol && !place->address))
        return (struct call_label){0};

    /* A return has been popped already, and lines up with its call. */
    struct call_label label = {place->symbol ? place->symbol->name : NULL, place->address,
                               INDENT * (sample->depth + (size_t) !!(sample->flags & FLOW_RETURN)),
                               0};
    label.size = label.indent + (label.name ? place->name_size : VALUE_WIDTH);
    size_t *width = &printer->widths.call;
    if (label.size > *width || (label.size && label.size + CALL_WIDTH_SLACK < *width))
        *width = ROUND_UP(label.size + INDENT, CALL_WIDTH_STEP);
    return label;
}

static void print_call_indent(struct printer *printer, const struct sample *sample,
                              field_set fields)
{
    struct text *out = printer->out;
    if (fields & FIELD(DSO) && !(fields & (FIELD(IP) | FIELD(ADDR)))) {
        const struct place *place = place_of_ip(printer, sample, FIELD(DSO));
        size_t skip = MIN(place->text_size, VALUE_WIDTH + 1U);
        text_add(out, printer->places.texts.data + place->text_start + skip,
                 place->text_size - skip);
        text_add_char(out, '\t');
    }

    struct call_label label = fit_call_label(printer, sample);
    text_fill(out, ' ', label.indent);
    if (label.name)
        text_add(out, label.name, label.size - label.indent);
    else if (label.size)
        text_add_hex(out, label.address, VALUE_WIDTH);
    text_fill(out, ' ', printer->widths.call - label.size);
}

static void print_branch(struct printer *printer, const struct event_layout *event,
                         const struct sample *sample)
{
    field_set fields = event->fields;
    if (fields & FIELD(CALLINDENT))
        print_call_indent(printer, sample, fields);
    if (fields & FIELD(IP))
        print_ip(printer, event, sample);
    if (event->shows_target) {
        text_add_string(printer->out, " => ");
        print_addr(printer, event, sample);
    }
    if (fields & FIELD(IPC))
        write_ipc(printer->out, detail_of(sample));
    if (fields & (FIELD(INSN) | FIELD(INSNLEN)))
        print_instruction(printer, sample, fields);
}

static void print_data_source(struct printer *printer, const struct sample *sample)
{
    struct text *out = printer->out;
    size_t start = out->size;
    write_data_source(out, detail_of(sample)->fields.data_source);
    printer->widths.data_source = MAX(printer->widths.data_source, out->size - start);
    text_pad(out, start, -(int)printer->widths.data_source);
}

static void print_event(struct printer *printer, const struct event_layout *event,
                        const struct sample *sample)
{
    struct text *out = printer->out;
    const struct perf_sample *values = &detail_of(sample)->fields;
    field_set fields = event->fields;

    if (fields & FIELD(SYNTH) && sample->kind >= SAMPLE_PTWRITE && sample->kind != SAMPLE_RECORDED)
        write_synth(out, printer->layout->setup, sample);
    if (fields & FIELD(ADDR))
        print_addr(printer, event, sample);
    if (fields & FIELD(DATA_SRC))
        print_data_source(printer, sample);
    if (fields & FIELD(WEIGHT))
        text_add_unsigned(out, values->weight, VALUE_WIDTH);
    if (fields & FIELD(INS_LAT))
        text_add_unsigned(out, values->instruction_latency, VALUE_WIDTH);
    if (fields & FIELD(IP))
        print_ip(printer, event, sample);
    if (fields & FIELD(IREGS))
        write_registers(out, &values->interrupt_registers);
    if (fields & FIELD(UREGS))
        write_registers(out, &values->user_registers);
    if (fields & (FIELD(BRSTACK) | FIELD(BRSTACKSYM)) && sample->detail)
        print_branch_stack(printer, sample, fields);
    if (fields & (FIELD(INSN) | FIELD(INSNLEN)))
        print_instruction(printer, sample, fields);
    if (fields & FIELD(PHYS_ADDR))
        text_add_hex(out, values->physical_address, VALUE_WIDTH);
    if (fields & FIELD(DATA_PAGE_SIZE))
        write_page_size(out, values->data_page_size);
    if (fields & FIELD(CODE_PAGE_SIZE))
        write_page_size(out, values->code_page_size);
    if (fields & FIELD(IPC))
        write_ipc(out, detail_of(sample));
}

static ALWAYS_INLINE void print_line(struct printer *printer, const struct event_layout *event,
                                     const struct sample *sample)
{
    print_head(printer, sample);
    if (event->is_branch)
        print_branch(printer, event, sample);
    else
        print_event(printer, event, sample);
    text_add_char(printer->out, '\n');
}

static void print_each_instruction(struct printer *printer, const struct event_layout *event,
                                   const struct sample *run)
{
    const uint8_t *sizes = block_source(printer->layout->setup->blocks, run->block)->sizes;
    for (struct sample rest = *run; rest.count;) {
        struct sample sample = sample_run_take(&rest, sizes);
        print_line(printer, event, &sample);
    }
}

/* Lines that show nothing but a place are the same each time the block runs. */
static void print_run(struct printer *printer, const struct event_layout *event,
                      const struct sample *run)
{
    struct text *out = printer->out;
    if (event->fields & ~(FIELD(IP) | PLACE_FIELDS) || printer->layout->options->fields.flags ||
        run->detail || run->block->mode != EXEC_MODE_64) {
        print_each_instruction(printer, event, run);
        return;
    }

    const struct space *space = sample_space(run);
    uint32_t style = place_style(event->fields, run->count);
    const struct place *lines = places_slot(&printer->places, run->ip, style);
    if (likely(place_is(lines, space, run->ip, style))) {
        places_write(&printer->places, lines, out);
        return;
    }
    size_t start = out->size;
    print_each_instruction(printer, event, run);
    places_put(&printer->places, space, run->ip, style, out->data + start, out->size - start);
}

void print_sample(struct printer *printer, const struct sample *sample)
{
    if (unlikely(sample->kind == SAMPLE_ERROR)) {
        write_error(printer->out, sample);
        return;
    }
    const struct event_layout *event = layout_of(printer->layout, sample);
    if (!event->fields)
        return;
    if (sample->count)
        print_run(printer, event, sample);
    else
        print_line(printer, event, sample);
}

void measure_sample(struct printer *printer, const struct sample *sample)
{
    if (sample->kind == SAMPLE_ERROR)
        return;
    const struct event_layout *event = layout_of(printer->layout, sample);
    if (event->is_branch && event->fields & FIELD(CALLINDENT)) {
        fit_call_label(printer, sample);
    } else if (!event->is_branch && event->fields & FIELD(DATA_SRC)) {
        size_t size = printer->out->size;
        print_data_source(printer, sample);
        printer->out->size = size;
    }
}
