/* A sample's line, field by field. */
#include "perf/script/printer.h"

enum {
    VALUE_WIDTH = 16,
};

const struct sample_detail *detail_of(const struct sample *sample)
{
    static const struct sample_detail no_detail;
    return sample->detail ? sample->detail : &no_detail;
}

static void print_head(struct printer *printer, const struct sample *sample)
{
    if (sample->kind < ARRAY_SIZE(printer->heads[0])) {
        const struct text *head = &cached_head(printer, sample)->text;
        text_add(printer->out, head->data, head->size);
    } else {
        write_head(printer, sample, printer->out);
    }
    if (printer->layout->options->fields.flags)
        print_flags(printer, sample->flags);
}

static bool shows_chain(const struct event_layout *event, const struct sample *sample)
{
    return event->shows_call_chain && sample->detail && sample->detail->fields.callchain.data;
}

/* `fields` are those of a lone address. */
static ALWAYS_INLINE void print_ip(struct printer *printer, const struct event_layout *event,
                                   const struct sample *sample, field_set fields)
{
    if (shows_chain(event, sample)) {
        print_call_chain(printer, sample, event->fields);
        return;
    }
    text_add_char(printer->out, ' ');
    places_write(&printer->places, place_of_ip(printer, sample, fields), printer->out);
}

static ALWAYS_INLINE void print_addr(struct printer *printer, const struct event_layout *event,
                                     const struct sample *sample)
{
    if (event->addr_is_code)
        places_write(&printer->places,
                     place_near(printer, sample, sample->addr, event->fields & ~FIELD(SRCLINE)),
                     printer->out);
    else
        text_add_hex(printer->out, sample->addr, VALUE_WIDTH);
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

const struct place *place_of_call(struct printer *printer, const struct sample *sample)
{
    if (sample->flags & (FLOW_CALL | FLOW_TRACE_BEGIN))
        return sample->kind == SAMPLE_BRANCH ? place_near(printer, sample, sample->addr, FIELD(SYM))
                                             : NULL;
    return sample->flags & (FLOW_RETURN | FLOW_TRACE_END) ? place_of_ip(printer, sample, FIELD(SYM))
                                                          : NULL;
}

void print_call_dso(struct printer *printer, const struct sample *sample, field_set fields)
{
    if (!(fields & FIELD(DSO)) || fields & (FIELD(IP) | FIELD(ADDR)))
        return;
    const struct place *place = place_of_ip(printer, sample, FIELD(DSO));
    size_t skip = MIN(place->text_size, VALUE_WIDTH + 1U);
    text_add(printer->out, printer->places.texts.data + place->text_start + skip,
             place->text_size - skip);
    text_add_char(printer->out, '\t');
}

void print_call_label(struct printer *printer, const struct sample *sample)
{
    const struct place *place = place_of_call(printer, sample);
    if (place && place->symbol)
        text_add(printer->out, place->symbol->name, place->name_size);
    else if (place && place->address)
        text_add_hex(printer->out, place->address, VALUE_WIDTH);
}

static void print_call_column(struct printer *printer, const struct sample *sample)
{
    struct text *out = printer->out;
    size_t start = out->size;
    print_call_label(printer, sample);
    size_t label = out->size - start;
    size_t indent = fit_call_column(&printer->history, sample, label);
    text_pad(out, start, (int)(indent + label));
    text_pad(out, start, -(int)printer->history.call_width);
}

void print_branch_ends(struct printer *printer, const struct event_layout *event,
                       const struct sample *sample)
{
    field_set fields = event->fields;
    if (fields & FIELD(IP))
        print_ip(printer, event, sample, fields & ~FIELD(SRCLINE));
    if (event->shows_target) {
        text_add_string(printer->out, " => ");
        print_addr(printer, event, sample);
    }
    if (fields & FIELD(IPC))
        write_ipc(printer->out, detail_of(sample));
    if (fields & FIELD(SRCLINE) && !shows_chain(event, sample))
        places_write_names(&printer->places, place_of_ip(printer, sample, FIELD(SRCLINE)),
                           printer->out);
    if (fields & INSTRUCTION_FIELDS)
        print_instruction(printer, sample, fields);
}

static void print_data_source(struct printer *printer, const struct sample *sample)
{
    struct text *out = printer->out;
    size_t start = out->size;
    write_data_source(out, detail_of(sample)->fields.data_source);
    printer->history.data_source_width = MAX(printer->history.data_source_width, out->size - start);
    text_pad(out, start, -(int)printer->history.data_source_width);
}

void print_event(struct printer *printer, const struct event_layout *event,
                 const struct sample *sample)
{
    struct text *out = printer->out;
    const struct script_layout *layout = printer->layout;
    const struct perf_sample *values = &detail_of(sample)->fields;
    field_set fields = event->fields;

    if (fields & FIELD(TRACE))
        tracepoints_write(layout->tracepoints, values, sample->origin->kernel, out);
    if (fields & FIELD(SYNTH))
        print_synth(printer, sample);
    if (fields & FIELD(ADDR))
        print_addr(printer, event, sample);
    if (fields & FIELD(DATA_SRC))
        print_data_source(printer, sample);
    if (fields & FIELD(WEIGHT))
        text_add_unsigned(out, values->weight, VALUE_WIDTH);
    if (fields & FIELD(INS_LAT))
        text_add_unsigned(out, values->instruction_latency, VALUE_WIDTH);
    if (fields & FIELD(IP))
        print_ip(printer, event, sample, fields);
    if (fields & FIELD(IREGS))
        write_registers(out, &values->interrupt_registers, &layout->registers);
    if (fields & FIELD(UREGS))
        write_registers(out, &values->user_registers, &layout->registers);
    if (fields & BRANCH_STACK_FIELDS && sample->detail)
        print_branch_stack(printer, sample, fields);
    if (fields & FIELD(BPF_OUTPUT))
        write_bpf_output(out, &values->raw);
    if (fields & INSTRUCTION_FIELDS)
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

void print_source_code(struct printer *printer, const struct sample *sample,
                       const struct space *space, uint64_t address)
{
    const struct mapping *mapping = space_find(space, address);
    source_code_write(&printer->source_code, printer->layout->setup->recording,
                      &sample->origin->thread, mapping ? mapping->dso : NULL,
                      place_source_line(places_get(&printer->places, space, address, 0)),
                      printer->out);
}

static ALWAYS_INLINE void print_line(struct printer *printer, const struct event_layout *event,
                                     const struct sample *sample)
{
    print_head(printer, sample);
    if (event->is_branch && event->fields & FIELD(CALLINDENT)) {
        print_call_dso(printer, sample, event->fields);
        print_call_column(printer, sample);
    }
    if (event->is_branch)
        print_branch_ends(printer, event, sample);
    else
        print_event(printer, event, sample);
    text_add_char(printer->out, '\n');
    if (unlikely(event->fields & FIELD(SRCCODE)))
        print_source_code(printer, sample, sample_space(sample), sample->ip);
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

void print_sample(struct printer *printer, const struct sample *sample)
{
    if (unlikely(sample->kind > SAMPLE_RECORDED)) {
        if (sample->kind == SAMPLE_ERROR)
            write_error(printer->out, sample);
        else
            print_sideband(printer, sample);
        return;
    }
    const struct event_layout *event = layout_of(printer->layout, sample);
    if (!event->is_shown)
        return;
    if (sample->count)
        print_each_instruction(printer, event, sample);
    else
        print_line(printer, event, sample);
}
