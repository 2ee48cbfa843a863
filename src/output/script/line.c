/* A sample's line, field by field. */
#include "output/script/printer.h"

enum {
    VALUE_WIDTH = 16,
    INDENT = 4,
    /* The call column grows in steps, and shrinks once a line falls this far short of it. */
    CALL_WIDTH_STEP = 32,
    CALL_WIDTH_SLACK = 52,
};

const struct sample_detail *detail_of(const struct sample *sample)
{
    static const struct sample_detail no_detail;
    return sample->detail ? sample->detail : &no_detail;
}

static const struct text *cached_head(struct printer *printer, const struct sample *sample)
{
    struct line_head *head = &printer->heads[sample->kind];
    uint64_t period = sample_period(sample);
    if (unlikely(head->origin != sample->origin || head->period != period)) {
        head->origin = sample->origin;
        head->period = period;
        head->text.size = 0;
        write_head(printer, sample, &head->text);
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

/* The function that a branch enters or leaves, indented by its depth. */
struct call_label {
    const char *name;
    uint64_t address; /* stands in for a name */
    size_t indent;
    size_t size; /* with the indent; 0 if there is nothing to show */
};

const struct place *place_of_call(struct printer *printer, const struct sample *sample)
{
    if (sample->flags & (FLOW_CALL | FLOW_TRACE_BEGIN))
        return sample->kind == SAMPLE_BRANCH ? place_near(printer, sample, sample->addr, FIELD(SYM))
                                             : NULL;
    return sample->flags & (FLOW_RETURN | FLOW_TRACE_END) ? place_of_ip(printer, sample, FIELD(SYM))
                                                          : NULL;
}

/* Also widens or narrows the column. */
static struct call_label fit_call_label(struct printer *printer, const struct sample *sample)
{
    const struct place *place = place_of_call(printer, sample);
    if (!place || (!place->symbol && !place->address))
        return (struct call_label){0};

    /* A return has been popped already, and lines up with its call, if the thread has a stack. */
    bool is_popped = sample->flags & FLOW_RETURN && sample->origin->thread.tid != -1;
    struct call_label label = {place->symbol ? place->symbol->name : NULL, place->address,
                               INDENT * (sample->depth + (size_t)is_popped), 0};
    label.size = label.indent + (label.name ? place->name_size : VALUE_WIDTH);
    size_t *width = &printer->history.call_width;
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
    text_fill(out, ' ', printer->history.call_width - label.size);
}

static void print_branch(struct printer *printer, const struct event_layout *event,
                         const struct sample *sample)
{
    field_set fields = event->fields;
    if (fields & FIELD(CALLINDENT))
        print_call_indent(printer, sample, fields);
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

static void print_event(struct printer *printer, const struct event_layout *event,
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
    source_code_write(
        &printer->source_code, printer->layout->setup->recording, &sample->origin->thread,
        place_source_line(places_get(&printer->places, space, address, 0)), printer->out);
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

/* Appends each of a run's lines without its head, but after its size in 32 bits. */
static void write_tails(struct printer *printer, const struct event_layout *event,
                        const struct sample *run)
{
    struct text *out = printer->out;
    const uint8_t *sizes = block_source(printer->layout->setup->blocks, run->block)->sizes;
    for (struct sample rest = *run; rest.count && !out->failed;) {
        struct sample sample = sample_run_take(&rest, sizes);
        size_t start = out->size;
        text_fill(out, 0, sizeof(uint32_t));
        print_event(printer, event, &sample);
        text_add_char(out, '\n');
        uint32_t size = (uint32_t)(out->size - start - sizeof(size));
        if (!out->failed)
            memcpy(out->data + start, &size, sizeof(size));
    }
}

static void print_with_heads(struct printer *printer, const struct sample *run,
                             const struct place *tails)
{
    const struct text *head = cached_head(printer, run);
    char *next = text_reserve(printer->out, tails->text_size + run->count * head->size);
    if (!next || printer->out->failed || printer->places.texts.failed)
        return;
    const char *tail = printer->places.texts.data + tails->text_start;
    for (unsigned i = 0; i < run->count; i++) {
        size_t size = load_le(tail, sizeof(uint32_t));
        next = mempcpy(mempcpy(next, head->data, head->size), tail + sizeof(uint32_t), size);
        tail += sizeof(uint32_t) + size;
    }
    printer->out->size = (size_t)(next - printer->out->data);
}

/* But for their heads, lines that show only the code are the same each time the block runs. */
static void print_run(struct printer *printer, const struct event_layout *event,
                      const struct sample *run)
{
    struct text *out = printer->out;
    if (!event->shows_only_code || run->detail || run->block->mode != EXEC_MODE_64) {
        print_each_instruction(printer, event, run);
        return;
    }

    bool has_heads = event->fields & HEAD_FIELDS;
    const struct space *space = sample_space(run);
    uint32_t style = place_style(event->fields, run->count);
    const struct place *lines = places_slot(&printer->places, run->ip, style);
    if (unlikely(!place_is(lines, space, run->ip, style))) {
        size_t start = out->size;
        (has_heads ? write_tails : print_each_instruction)(printer, event, run);
        lines = places_put(&printer->places, space, run->ip, style, out->data + start,
                           out->size - start);
        out->size = start;
    }
    if (has_heads)
        print_with_heads(printer, run, lines);
    else
        places_write(&printer->places, lines, out);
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
        print_run(printer, event, sample);
    else
        print_line(printer, event, sample);
}

void measure_sample(struct printer *printer, const struct sample *sample)
{
    size_t size = printer->out->size;
    const struct event_layout *event =
        sample->kind <= SAMPLE_RECORDED ? layout_of(printer->layout, sample) : NULL;
    if (sample->kind == SAMPLE_SIDEBAND)
        print_sideband(printer, sample);
    if (event && event->fields & FIELD(TIME))
        take_time(printer, sample->origin->time);
    if (event && event->is_branch && event->fields & FIELD(CALLINDENT))
        fit_call_label(printer, sample);
    if (event && !event->is_branch && event->fields & FIELD(DATA_SRC))
        print_data_source(printer, sample);
    printer->out->size = size;
}
