#include "analysis/annotate/annotation.h"
#include "base/order.h"
#include "machine/jit.h"

struct lister {
    struct listing *listing;
    const struct counts *counts;
    const sample_counts *samples;
    struct dso *dso;
    const struct space *generated; /* The space that holds the code, if no file does. */
};

/* Finds the space in which generated code was last loaded. Its dso's offsets are addresses. */
static const struct space *find_generated(const struct recording *recording, const struct dso *dso,
                                          uint64_t start, uint64_t end)
{
    for (uint32_t epoch = recording->record_count; epoch > 0; epoch--) {
        const struct jit_code *code = jit_code_of(recording->records[epoch - 1].record);
        if (!code || code->address < start || code->address >= end)
            continue;
        const struct space *space =
            machine_thread(recording->machine, code->pid, code->pid, epoch).space;
        const struct mapping *mapping = space_find(space, code->address);
        if (mapping && mapping->dso == dso)
            return space;
    }
    return NULL;
}

static struct code_bytes code_at(const struct lister *lister, uint64_t offset)
{
    const struct mapping *mapping = space_find(lister->generated, offset);
    if (mapping && mapping->patch.size)
        return mapping_code(mapping, offset);
    return dso_holds_code(lister->dso) ? dso_code(lister->dso, offset) : (struct code_bytes){0};
}

/* Returns the function's first row of counts at or after an offset, or NULL. */
static const struct instruction_count *next_row(const struct lister *lister, uint64_t offset,
                                                uint64_t end)
{
    const struct module *module = lister->listing->function->module;
    size_t index = counts_find(lister->counts, module, offset);
    if (index == lister->counts->instructions.count)
        return NULL;
    const struct instruction_count *row = &lister->counts->instructions.items[index];
    return row->function->module == module && row->offset < end ? row : NULL;
}

static void add_counts(const struct lister *lister, struct listed_instruction *instruction)
{
    const struct function *function = lister->listing->function;
    const struct instruction_count *rows = lister->counts->instructions.items;
    for (size_t i = counts_find(lister->counts, function->module, instruction->offset);
         i < lister->counts->instructions.count && rows[i].function == function &&
         rows[i].offset == instruction->offset;
         i++) {
        instruction->count += rows[i].count;
        instruction->taken += rows[i].taken;
        instruction->busy += rows[i].busy;
    }
    lister->listing->executed += instruction->count;

    const struct sample_count *samples = lister->samples->items;
    size_t count = lister->samples->count;
    size_t first = PARTITION_POINT(i, count,
                                   (function_compare(samples[i].function, function)
                                        ?: COMPARE(samples[i].offset, instruction->offset)) < 0);
    for (size_t i = first;
         i < count && samples[i].function == function && samples[i].offset == instruction->offset;
         i++) {
        instruction->samples = &samples[first];
        instruction->sample_count++;
    }
}

static void describe(const struct lister *lister, struct code_bytes code, struct insn insn,
                     struct listed_instruction *instruction)
{
    instruction->code = (struct code_bytes){code.data, insn.size};
    instruction->kind = insn.kind;
    if (!insn_is_branch(insn.kind) || insn_is_indirect(insn.kind))
        return;
    uint64_t target = instruction->offset + insn.size + (uint64_t)(int64_t)insn.displacement;
    struct routine routine = dso_find_routine(lister->dso, target);
    bool is_elsewhere =
        routine.entry != lister->listing->function->entry || target == routine.entry;
    instruction->target = is_elsewhere ? routine.name : NULL;
}

static struct error *list_part(const struct lister *lister, uint64_t start, uint64_t end,
                               bool is_cold)
{
    for (uint64_t offset = start; offset < end;) {
        struct listed_instruction instruction = {offset, dso_linked_address(lister->dso, offset),
                                                 .is_cold = is_cold};
        struct code_bytes code = code_at(lister, offset);
        struct insn insn;
        if (insn_decode(code, lister->listing->mode, &insn))
            describe(lister, code, insn, &instruction);
        struct source_line line = dso_find_source_line(lister->dso, offset);
        instruction.line = line.line ? line : instruction.line;
        add_counts(lister, &instruction);
        if ((instruction.code.size || instruction.count) &&
            !vec_push(&lister->listing->instructions, instruction))
            return error_no_memory();

        /* What cannot be disassembled is skipped, up to the next instruction that ran. */
        const struct instruction_count *next = next_row(lister, offset + 1, end);
        uint64_t after = instruction.code.size ? offset + instruction.code.size : end;
        offset = next ? MIN(next->offset, after) : after;
    }
    return NULL;
}

struct error *listing_fill(struct listing *listing, const struct recording *recording,
                           const struct counts *counts, const sample_counts *samples)
{
    uint64_t entry = listing->function->entry;
    struct dso *dso = listing->function->module->dso;
    uint64_t end = dso_find_routine(dso, entry).until;
    struct lister lister = {listing, counts, samples, dso,
                            dso_is_anonymous(dso) ? find_generated(recording, dso, entry, end)
                                                  : NULL};
    listing->mode = dso_is_32_bit(dso) ? EXEC_MODE_32 : EXEC_MODE_64;
    TRY(list_part(&lister, entry, end, false));

    for (uint64_t offset = 0; offset != UINT64_MAX;) {
        struct routine routine = dso_find_routine(dso, offset);
        if (routine.name && routine.entry == entry && offset != entry)
            TRY(list_part(&lister, offset, routine.until, true));
        offset = routine.until;
    }
    return NULL;
}
