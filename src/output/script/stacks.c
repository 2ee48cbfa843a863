/* Call chains, and stacks of last branches. */
#include "output/script/printer.h"

/* 0 for a marker that perf does not know, which makes it drop the chain. */
static uint16_t mode_of_marker(uint64_t marker)
{
    if (marker == (uint64_t)PERF_CONTEXT_KERNEL)
        return PERF_RECORD_MISC_KERNEL;
    if (marker == (uint64_t)PERF_CONTEXT_USER)
        return PERF_RECORD_MISC_USER;
    return marker == (uint64_t)PERF_CONTEXT_HV ? PERF_RECORD_MISC_HYPERVISOR : 0;
}

/* A frame in user space shows its offset in the file. */
static void print_frame(struct printer *printer, const struct place *place)
{
    enum {
        ADDRESS_WIDTH = 16
    };
    bool is_in_file = place->mapping && !dso_is_kernel(place->mapping->dso);
    text_add_char(printer->out, '\t');
    text_add_hex(printer->out,
                 is_in_file ? mapping_offset(place->mapping, place->address) : place->address,
                 ADDRESS_WIDTH);
    if (place->text_size > ADDRESS_WIDTH) {
        text_add(printer->out, printer->places.texts.data + place->text_start + ADDRESS_WIDTH,
                 place->text_size - ADDRESS_WIDTH);
    }
    text_add_char(printer->out, '\n');
}

void print_call_chain(struct printer *printer, const struct sample *sample, field_set fields)
{
    struct perf_array chain = sample->detail->fields.callchain;
    text_add_char(printer->out, '\n');
    size_t start = printer->out->size;

    uint16_t mode = PERF_RECORD_MISC_USER;
    for (size_t i = 0, frames = 0; i < chain.count && frames < printer->layout->max_stack; i++) {
        uint64_t address = load_le(chain.data + i * sizeof(address), sizeof(address));
        if (address < (uint64_t)PERF_CONTEXT_MAX) {
            const struct space *space = space_in_mode(sample->origin, mode);
            print_frame(printer, places_get(&printer->places, space, address, fields));
            frames++;
        } else if (!(mode = mode_of_marker(address))) {
            printer->out->size = start;
            return;
        }
    }
}

static void print_branch_end(struct printer *printer, const struct sample *sample, uint64_t address,
                             field_set fields)
{
    struct text *out = printer->out;
    bool as_number = fields & FIELD(BRSTACK);
    const struct place *place = NULL;
    if (!as_number || fields & FIELD(DSO))
        place = place_near(printer, sample, address, as_number ? 0 : FIELD(SYM));

    if (as_number) {
        text_add_string(out, "0x");
        text_add_hex(out, address, 0);
    } else {
        write_symbol(out, place, true);
    }
    if (fields & FIELD(DSO))
        write_dso(out, place->mapping, printer->places.dso_width);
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
    struct perf_array branches = sample->detail->fields.branches;
    for (size_t i = 0; i < branches.count; i++) {
        struct perf_branch_entry branch;
        memcpy(&branch, branches.data + i * sizeof(branch), sizeof(branch));

        text_add_string(out, fields & FIELD(BRSTACK) ? " " : "");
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
