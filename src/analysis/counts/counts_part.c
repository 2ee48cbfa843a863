#include "analysis/counts/counts.h"

static void put_difference(struct text *out, uint64_t value, uint64_t base)
{
    wire_put_signed(out, (int64_t)(value - base));
}

static uint64_t get_difference(struct wire *wire, uint64_t base)
{
    return base + (uint64_t)wire_get_signed(wire);
}

/* Writes a row as differences from the last one. A file's name is written only when it changes. */
static void write_row(struct text *out, const struct instruction_count *row,
                      const struct instruction_count *last)
{
    wire_put_function(out, row->function);
    wire_put_function(out, row->inlined);
    put_difference(out, row->offset, last->offset);
    put_difference(out, row->address - row->offset, last->address - last->offset);
    wire_put(out, row->size);
    wire_put(out, row->kind);
    wire_put(out, row->count);
    wire_put(out, row->taken);
    wire_put(out, row->busy);
    wire_put(out, row->line);
    wire_put(out, row->file != last->file);
    if (row->file != last->file)
        wire_put_string(out, row->file ?: "");
}

/* Reads the row after the one that `row` holds. Returns false if memory ran out. */
static bool read_row(struct wire *wire, struct counts *counts, struct instruction_count *row)
{
    uint64_t distance = row->address - row->offset;
    row->function = wire_get_function(wire);
    row->inlined = wire->names->version >= 2 ? wire_get_function(wire) : NULL;
    row->offset = get_difference(wire, row->offset);
    row->address = row->offset + get_difference(wire, distance);
    row->size = (uint8_t)wire_get_below(wire, INSN_MAX_SIZE + 1);
    row->kind = (uint8_t)wire_get_below(wire, INSN_VM_ENTRY + 1);
    row->count = wire_get(wire);
    row->taken = wire_get(wire);
    row->busy = wire_get(wire);
    row->line = (uint32_t)wire_get_below(wire, UINT32_MAX + 1ULL);
    if (wire_get(wire)) {
        const char *file = wire_get_string(wire);
        row->file = *file ? counts_keep_file(counts, file) : NULL;
        if (*file && !row->file)
            return false;
    }
    bool is_sound = row->function && row->taken <= row->count && !row->file == !row->line;
    return !wire_expect(wire, is_sound) || vec_push(&counts->instructions, *row);
}

static void write_transfers(struct text *out, const struct transfer_counts *transfers)
{
    uint64_t last = 0;
    wire_put(out, transfers->list.count);
    vec_for_each (transfer, &transfers->list) {
        wire_put_module(out, transfer->from.module);
        put_difference(out, transfer->from.address, last);
        wire_put_module(out, transfer->to.module);
        put_difference(out, transfer->to.address, last = transfer->from.address);
        wire_put(out, transfer->count);
    }
}

static bool read_transfers(struct wire *wire, struct transfer_counts *transfers)
{
    struct transfer_count transfer = {0};
    for (size_t count = wire_get_count(wire); count-- && !wire_is_bad(wire);) {
        transfer.from.module = wire_get_module(wire);
        transfer.from.address = get_difference(wire, transfer.from.address);
        transfer.to.module = wire_get_module(wire);
        transfer.to.address = get_difference(wire, transfer.from.address);
        transfer.count = wire_get(wire);
        if (wire_expect(wire, transfer.from.module && transfer.to.module) &&
            !vec_push(&transfers->list, transfer))
            return false;
    }
    return true;
}

void counts_part_write(struct counts *counts, struct text *out)
{
    struct text block = {0};
    wire_put(&block, counts->modules.count);
    vec_for_each (counted, &counts->modules) {
        wire_put_module(&block, counted->module);
        wire_put(&block, counted->load_base);
        wire_put(&block, counted->instructions);
    }
    const struct instruction_count *last = &(struct instruction_count){0};
    wire_put(&block, counts->instructions.count);
    vec_for_each (row, &counts->instructions) {
        write_row(&block, row, last);
        last = row;
    }
    write_transfers(&block, &counts->branches);
    write_transfers(&block, &counts->ranges);

    wire_put_block(out, &block);
    text_deinit(&block);
    counts_deinit(counts);
    *counts = (struct counts){0};
}

static bool read_modules(struct wire *wire, struct counts *counts)
{
    for (size_t count = wire_get_count(wire); count-- && !wire_is_bad(wire);) {
        struct counted_module counted = {.module = wire_get_module(wire)};
        counted.load_base = wire_get(wire);
        counted.instructions = wire_get(wire);
        if (wire_expect(wire, counted.module) && !vec_push(&counts->modules, counted))
            return false;
    }
    return true;
}

static bool read_rows(struct wire *wire, struct counts *counts)
{
    struct instruction_count row = {0};
    for (size_t count = wire_get_count(wire); count-- && !wire_is_bad(wire);) {
        if (!read_row(wire, counts, &row))
            return false;
    }
    return true;
}

struct error *counts_part_merge(struct wire *shards, size_t count, struct counts *counts)
{
    for (size_t i = 0, settled = counts->instructions.count; i < count; i++) {
        struct wire wire = wire_get_block(&shards[i]);
        TRY_ALLOC(read_modules(&wire, counts) && read_rows(&wire, counts) &&
                  read_transfers(&wire, &counts->branches) &&
                  read_transfers(&wire, &counts->ranges));
        TRY(wire_check(&wire));
        /*
         * Shards mostly run the same code, so adding up after each keeps the rows to twice the
         * result's.
         */
        if (i + 1 == count || counts->instructions.count > 2 * settled) {
            counts_settle(counts);
            settled = counts->instructions.count;
        }
    }
    return NULL;
}
