/* A sample's own instruction: its size, its bytes and its disassembly. */
#include "perf/dump/dump.h"
#include "perf/script/printer.h"

struct instruction instruction_at(const struct mapping *mapping, uint64_t address)
{
    struct code_bytes code = mapping_code(mapping, address);
    enum exec_mode mode = dso_is_32_bit(mapping->dso) ? EXEC_MODE_32 : EXEC_MODE_64;
    struct insn insn;
    if (!insn_decode(code, mode, &insn))
        return (struct instruction){.mode = mode};
    return (struct instruction){{code.data, insn.size}, mode, insn_is_branch(insn.kind)};
}

static struct code_bytes code_in_block(const struct block_store *blocks,
                                       const struct sample *sample)
{
    if (sample->kind == SAMPLE_BRANCH)
        return (struct code_bytes){block_last_code(blocks, sample->block),
                                   sample->block->last_size};
    const struct block_source *source = block_source(blocks, sample->block);
    const uint8_t *code = source->code;
    for (unsigned i = 0; i < sample->first; i++)
        code += source->sizes[i];
    return (struct code_bytes){code, source->sizes[sample->first]};
}

/* Where the trace has not supplied the instruction, perf looks it up. */
struct code_bytes sample_code(struct printer *printer, const struct sample *sample)
{
    if (sample->block)
        return code_in_block(printer->layout->setup->blocks, sample);
    const struct step *step = sample->detail->step;
    if (step && step->code_size)
        return (struct code_bytes){step->code, step->code_size};
    if (!sample->ip || !printer->layout->is_x86)
        return (struct code_bytes){0};
    const struct mapping *mapping = place_of_ip(printer, sample, 0)->mapping;
    return mapping ? instruction_at(mapping, sample->ip).code : (struct code_bytes){0};
}

void write_disassembly(struct text *out, const struct space *space, uint64_t address,
                       struct instruction instruction)
{
    insn_disassemble(instruction.code, instruction.mode, address, out);
    struct insn insn;
    if (!insn_decode(instruction.code, instruction.mode, &insn) || !insn_is_branch(insn.kind) ||
        insn_is_indirect(insn.kind))
        return;

    struct place target = place_find(space, address + insn.size + (uint64_t)insn.displacement);
    if (target.symbol) {
        text_add_string(out, " <");
        write_symbol(out, &target, true);
        text_add_char(out, '>');
    }
}

static enum exec_mode mode_of(struct printer *printer, const struct sample *sample)
{
    if (sample->block)
        return sample->block->mode;
    const struct mapping *mapping = place_of_ip(printer, sample, 0)->mapping;
    return mapping && dso_is_32_bit(mapping->dso) ? EXEC_MODE_32 : EXEC_MODE_64;
}

/* Disassembles, and caches the text only for a block, whose code is sure to be that at the
 * address. */
static void print_disassembly(struct printer *printer, const struct sample *sample,
                              struct code_bytes code)
{
    struct text *out = printer->out;
    const struct space *space = sample_space(sample);
    enum exec_mode mode = mode_of(printer, sample);
    uint32_t style = place_style(0, PLACE_VARIANT_DISASSEMBLY + mode);
    const struct place *cached = places_slot(&printer->places, sample->ip, style);
    if (likely(sample->block && place_is(cached, space, sample->ip, style))) {
        places_write(&printer->places, cached, out);
        return;
    }
    size_t start = out->size;
    text_add_string(out, "\t\t");
    write_disassembly(out, space, sample->ip, (struct instruction){code, mode, false});
    if (sample->block)
        places_put(&printer->places, space, sample->ip, style, out->data + start,
                   out->size - start);
}

void print_instruction(struct printer *printer, const struct sample *sample, field_set fields)
{
    struct text *out = printer->out;
    if (fields & (FIELD(INSNLEN) | FIELD(INSN) | FIELD(DISASM))) {
        struct code_bytes code = sample_code(printer, sample);
        if (fields & FIELD(INSNLEN)) {
            text_add_string(out, " ilen: ");
            text_add_unsigned(out, code.size, 0);
        }
        if (fields & FIELD(INSN) && code.size) {
            text_add_string(out, " insn:");
            dump_bytes(out, code.data, code.size, 0);
        }
        if (fields & FIELD(DISASM) && code.size)
            print_disassembly(printer, sample, code);
    }
    if (fields & LISTING_FIELDS && sample->detail)
        print_listing(printer, sample, fields);
}
