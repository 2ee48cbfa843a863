/* Call chains, and stacks of last branches. */
#include "perf/script/printer.h"
#include "samples/frames.h"

/* A frame in user space shows its offset in the file. */
static void print_frame(struct printer *printer, const struct place *place)
{
    bool is_in_file = place->mapping && !dso_is_kernel(place->mapping->dso);
    text_add_char(printer->out, '\t');
    text_add_hex(printer->out,
                 is_in_file ? mapping_offset(place->mapping, place->address) : place->address,
                 ADDRESS_WIDTH);
    places_write_names(&printer->places, place, printer->out);
    text_add_char(printer->out, '\n');
}

void print_call_chain(struct printer *printer, const struct sample *sample, field_set fields)
{
    const struct name_list *last_frames = &printer->layout->options->last_frames;
    struct frames frames = frames_of(sample, printer->layout->max_stack);
    text_add_char(printer->out, '\n');
    for (struct frame frame; frames_next(&frames, &frame);) {
        print_frame(printer, places_get(&printer->places, frame.space, frame.address, fields));
        if (!last_frames->names.count)
            continue;
        const struct place *place =
            places_get(&printer->places, frame.space, frame.address, FIELD(SYM));
        if (place->symbol && name_list_holds(last_frames, place->symbol->name))
            return;
    }
}

/* perf's brstackoff leaves an address alone if it has read the binary's own symbols. */
static uint64_t branch_offset(const struct place *place)
{
    const struct mapping *mapping = place->mapping;
    if (!mapping || dso_has_linked_symbols(mapping->dso))
        return place->address;
    return dso_is_kernel(mapping->dso) ? place->address - mapping->start
                                       : mapping_offset(mapping, place->address);
}

static void write_number(struct text *out, uint64_t number)
{
    text_add_string(out, "0x");
    text_add_hex(out, number, 0);
}

/* `fields` has one of the three forms, and perhaps the dso. */
static void print_branch_end(struct printer *printer, const struct sample *sample, uint64_t address,
                             field_set fields)
{
    struct text *out = printer->out;
    if (fields == FIELD(BRSTACK)) {
        write_number(out, address);
        return;
    }

    const struct place *place =
        place_near(printer, sample, address, fields & FIELD(BRSTACKSYM) ? FIELD(SYM) : 0);
    if (fields & FIELD(BRSTACKSYM))
        write_symbol(out, place, true);
    else
        write_number(out, fields & FIELD(BRSTACKOFF) ? branch_offset(place) : address);
    if (fields & FIELD(DSO))
        write_dso(out, place->mapping, printer->places.dso_style);
}

static const char *branch_type_name(const struct perf_branch_entry *branch)
{
    static const char *const types[] = {"",         "COND", "UNCOND",  "IND",    "CALL",
                                        "IND_CALL", "RET",  "SYSCALL", "SYSRET", "COND_CALL",
                                        "COND_RET", "ERET", "IRQ",     "SERROR", "NO_TX"};
    static const char *const new_types[] = {"FAULT_ALGN", "FAULT_DATA", "FAULT_INST", "ARCH_1",
                                            "ARCH_2",     "ARCH_3",     "ARCH_4",     "ARCH_5"};
    if (branch->type < ARRAY_SIZE(types))
        return types[branch->type];
    return branch->new_type < ARRAY_SIZE(new_types) ? new_types[branch->new_type] : "";
}

void print_branch_stack(struct printer *printer, const struct sample *sample, field_set fields)
{
    struct text *out = printer->out;
    const struct perf_array *branches = &sample->detail->fields.branches;
    field_set forms = fields & BRANCH_STACK_FIELDS;
    fields = (fields & FIELD(DSO)) | (forms & -forms);
    for (size_t i = 0; i < branches->count; i++) {
        struct perf_branch_entry branch = perf_branch_at(branches, i);
        text_add_string(out, fields & FIELD(BRSTACKSYM) ? "" : " ");
        print_branch_end(printer, sample, branch.from, fields);
        text_add_char(out, '/');
        print_branch_end(printer, sample, branch.to, fields);
        text_add_string(out, branch.predicted ? "/P" : branch.mispred ? "/M" : "/-");
        text_add_string(out, branch.in_tx ? "/X" : "/-");
        text_add_string(out, branch.abort ? "/A/" : "/-/");
        text_add_unsigned(out, branch.cycles, 0);
        text_add_char(out, '/');
        text_add_string(out, branch_type_name(&branch));
        text_add_char(out, ' ');
    }
}
