/*
 * A linker that drops a function keeps its sequence of line rows, and starts it at address 0, from
 * where it can reach into live code. libdw sorts all rows of a unit together, after which they
 * cannot be told apart. So such a sequence gets an address that no code has, before libdw reads it.
 */
#include <dwarf.h>

#include "base/cursor.h"
#include "image/dwarf_units.h"

#define NO_CODE_64 0xdead000000000000
#define NO_CODE_32 0xf0000000

/* Leaves the cursor on the opcodes. Returns how many operands each standard opcode has. */
static const uint8_t *read_header(struct cursor *program, uint8_t *opcode_base)
{
    uint64_t length = cursor_u32(program);
    size_t offset_size = length == DWARF3_LENGTH_64_BIT ? 8 : 4;
    if (offset_size == 8)
        length = cursor_u64(program);
    program->size = program->position + MIN(length, cursor_left(program));
    uint16_t version = cursor_u16(program);
    cursor_bytes(program, version >= 5 ? 2 : 0);
    uint64_t header_length = cursor_value(program, offset_size);

    struct cursor header = *program;
    cursor_bytes(program, header_length);
    cursor_bytes(&header, version >= 4 ? 5 : 4);
    *opcode_base = cursor_u8(&header);
    return *opcode_base ? cursor_bytes(&header, *opcode_base - 1U) : NULL;
}

/* Returns the size of the operand of the next DW_LNE_set_address, and stops there; or returns 0. */
static size_t find_address(struct cursor *program, const uint8_t *operands, uint8_t opcode_base)
{
    while (cursor_left(program) && !program->overrun) {
        uint8_t opcode = cursor_u8(program);
        if (opcode >= opcode_base)
            continue;
        if (opcode == DW_LNS_fixed_advance_pc) {
            cursor_u16(program);
        } else if (opcode) {
            for (unsigned i = 0; i < operands[opcode - 1]; i++)
                cursor_leb128(program);
        } else {
            uint64_t size = cursor_leb128(program) - 1;
            bool sets_address = cursor_u8(program) == DW_LNE_set_address;
            if (sets_address && (size == 4 || size == 8) && size <= cursor_left(program))
                return size;
            cursor_bytes(program, size);
        }
    }
    return 0;
}

struct error *unit_hide_dropped_lines(struct unit *unit)
{
    struct source_table *table = unit->table;
    struct code_bytes lines = table->file.sections.of[DWARF_LINE];
    Dwarf_Attribute attribute;
    Dwarf_Word offset;
    if (dwarf_formudata(dwarf_attr(&unit->die, DW_AT_stmt_list, &attribute), &offset) != 0)
        return NULL;
    struct cursor program = cursor_over(lines.data, lines.size);
    cursor_bytes(&program, offset);
    uint8_t opcode_base;
    const uint8_t *operands = read_header(&program, &opcode_base);

    for (size_t size; operands && (size = find_address(&program, operands, opcode_base));) {
        size_t position = program.position;
        uint64_t address = cursor_value(&program, size);
        if (table->code.count == 0 || address >= table->code.items[0].start)
            continue;
        uint8_t *copy = dwarf_file_edit_lines(&table->file);
        TRY_ALLOC(copy);
        address = size == 8 ? NO_CODE_64 : NO_CODE_32;
        memcpy(copy + position, &address, size);
    }
    return NULL;
}
