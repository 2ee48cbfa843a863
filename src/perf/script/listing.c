/* The brstackinsn field: the instructions that ran from the oldest of the last branches on. */
#include "perf/dump/dump.h"
#include "perf/script/printer.h"

enum {
    /* perf reads this far past a block's last address, and gives up on longer blocks. */
    LOOKAHEAD = 16,
    LONGEST_BLOCK = 16384 - LOOKAHEAD,
    /* perf walks this far towards a sample that lies before the last branch's target. */
    BLIND_WALK = 128,
    BRANCH_TEXT_WIDTH = 30,
};

struct listing {
    struct printer *printer;
    const struct sample *sample;
    field_set fields;
    const struct symbol *symbol; /* That of the last label. */
    unsigned cycles;
};

static const struct space *space_at(const struct listing *listing, uint64_t address)
{
    return origin_space(listing->sample->origin, is_kernel_address(address));
}

static bool changes_ring(uint64_t first, uint64_t last)
{
    return first && last && is_kernel_address(first) != is_kernel_address(last);
}

/* Returns the mapping of the code from `first` to `last`, or NULL if that cannot be listed. */
static const struct mapping *find_code(const struct listing *listing, uint64_t first, uint64_t last)
{
    if (!first || !last || changes_ring(first, last) || last - first > LONGEST_BLOCK ||
        !listing->printer->layout->is_x86)
        return NULL;
    const struct mapping *mapping = space_find(space_at(listing, first), first);
    return mapping && mapping_code(mapping, first).size ? mapping : NULL;
}

static void print_label(struct listing *listing, uint64_t address)
{
    struct printer *printer = listing->printer;
    const struct place *place =
        places_get(&printer->places, space_at(listing, address), address, FIELD(SYM));
    if (!place->symbol)
        return;
    /* As in perf, the offsets decide, although they may be another binary's. */
    uint64_t offset = mapping_offset(place->mapping, address);
    if (listing->symbol && offset >= listing->symbol->start && offset < listing->symbol->end)
        return;

    struct text *out = printer->out;
    int32_t distance = (int32_t)place_symbol_offset(place);
    listing->symbol = place->symbol;
    text_add_char(out, '\t');
    text_add_string(out, place->symbol->name);
    if (distance)
        text_printf(out, "%+d", distance);
    text_add_char(out, ':');
    if (listing->fields & FIELD(SRCLINE))
        write_source_line(out, "\t", place, printer->layout->options->shows_source_paths);
    text_add_char(out, '\n');
}

/* Starts the line of an instruction, whose text is padded to `width`. */
static struct instruction print_code(struct listing *listing, const struct mapping *mapping,
                                     uint64_t address, int width)
{
    struct text *out = listing->printer->out;
    struct instruction instruction = instruction_at(mapping, address);
    text_add_char(out, '\t');
    text_fill(out, '0', (size_t)__builtin_clzll(address | 1) / 4);
    text_add_hex(out, address, 0);
    text_add_char(out, '\t');

    size_t start = out->size;
    if (!instruction.code.size) {
        text_add_string(out, "<bad>");
    } else if (listing->printer->layout->options->disassembles) {
        write_disassembly(out, space_at(listing, address), address, instruction);
    } else {
        text_add_string(out, "insn:");
        dump_bytes(out, instruction.code.data, instruction.code.size, 0);
        text_add_char(out, ' ');
    }
    text_pad(out, start, -width);
    if (listing->fields & FIELD(BRSTACKINSNLEN)) {
        text_add_string(out, "\tilen: ");
        text_add_unsigned(out, instruction.code.size, 0);
    }
    return instruction;
}

static void print_source(struct listing *listing, uint64_t address)
{
    if (listing->fields & FIELD(SRCCODE))
        print_source_code(listing->printer, listing->sample, space_at(listing, address), address);
}

static struct instruction print_plain(struct listing *listing, const struct mapping *mapping,
                                      uint64_t address)
{
    struct instruction instruction = print_code(listing, mapping, address, 0);
    text_add_char(listing->printer->out, '\n');
    return instruction;
}

/* `count` is the number of instructions since the branch before, or 0 if that is unknown. */
static void print_taken(struct listing *listing, const struct mapping *mapping,
                        const struct perf_branch_entry *branch, unsigned count)
{
    struct text *out = listing->printer->out;
    print_code(listing, mapping, branch->from, BRANCH_TEXT_WIDTH);
    text_add_string(out, branch->predicted ? "\t# PRED" : "\t#");
    text_add_string(out, branch->mispred ? " MISPRED" : "");
    text_add_string(out, branch->in_tx ? " INTX" : "");
    text_add_string(out, branch->abort ? " ABORT" : "");
    unsigned cycles = branch->cycles;
    listing->cycles += cycles;
    if (cycles)
        text_printf(out, " %u cycles [%u]", cycles, listing->cycles);
    if (cycles && count)
        text_printf(out, " %.2f IPC", (double)((float)count / (float)cycles));
    text_add_char(out, '\n');
    print_source(listing, branch->from);
}

static void print_block(struct listing *listing, uint64_t first,
                        const struct perf_branch_entry *branch)
{
    const struct mapping *mapping = find_code(listing, first, branch->from);
    if (!mapping)
        return;
    uint64_t address = first;
    for (unsigned count = 1; address - first < branch->from - first + LOOKAHEAD; count++) {
        print_label(listing, address);
        if (address == branch->from) {
            print_taken(listing, mapping, branch, count);
            return;
        }
        size_t size = print_plain(listing, mapping, address).code.size;
        if (!size)
            break;
        print_source(listing, address);
        address += size;
    }
    text_add_string(listing->printer->out, "\tmismatch of LBR data and executable\n");
}

/* The newest branches may be missing, so this stops at any branch on the way. */
static void print_way_to_sample(struct listing *listing, uint64_t first)
{
    uint64_t ip = listing->sample->ip;
    uint64_t last = ip < first ? first + BLIND_WALK : ip;
    const struct mapping *mapping = find_code(listing, first, last);
    print_label(listing, first);
    if (!mapping) {
        mapping = find_code(listing, ip, ip);
        if (mapping) {
            print_plain(listing, mapping, ip);
            print_source(listing, ip);
        }
        return;
    }
    for (uint64_t address = first; address - first <= last - first;) {
        struct instruction instruction = print_plain(listing, mapping, address);
        if (!instruction.code.size)
            return;
        if (instruction.is_branch && address != ip) {
            text_add_string(listing->printer->out, "\t... not reaching sample ...\n");
            return;
        }
        print_source(listing, address);
        address += instruction.code.size;
    }
}

void print_listing(struct printer *printer, const struct sample *sample, field_set fields)
{
    const struct perf_array *branches = &sample->detail->fields.branches;
    size_t limit = printer->layout->options->max_blocks;
    if (!branches->count)
        return;
    struct listing listing = {printer, sample, .fields = fields};
    text_add_char(printer->out, '\n');

    size_t index = limit ? MIN(branches->count - 1, limit) : branches->count - 1;
    struct perf_branch_entry branch = perf_branch_at(branches, index);
    const struct mapping *mapping = find_code(&listing, branch.from, branch.from);
    if (mapping) {
        print_label(&listing, branch.from);
        print_taken(&listing, mapping, &branch, 0);
    }
    while (index > 0) {
        uint64_t first = branch.to;
        branch = perf_branch_at(branches, --index);
        /*
         * A filter by privilege level hides the entry into the kernel, but not the return from it.
         */
        if (changes_ring(first, branch.from) && index > 0)
            branch = perf_branch_at(branches, --index);
        print_block(&listing, first, &branch);
    }
    if (branch.from != sample->ip && !branch.abort)
        print_way_to_sample(&listing, branch.to);
}
