/*
 * The ranges of code that .eh_frame describes, which stripping leaves in place. libdw splits the
 * table into entries, but leaves their addresses encoded as the Linux Standard Base defines.
 */
#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/cursor.h"
#include "image/elf_symbols.h"
#include "image/routine_table.h"

enum {
    FORMAT_MASK = 0x0f,
    BASE_MASK = 0x70,
};

struct unwind_table {
    const unsigned char *identity; /* e_ident */
    bool is_32_bit;
    struct load_segments segments;
    Elf_Data data;
    uint64_t address;
};

/* Sets `overrun` for a format that linkers do not use. */
static uint64_t read_value(bool is_32_bit, struct cursor *cursor, uint8_t encoding)
{
    switch (encoding & FORMAT_MASK) {
    case DW_EH_PE_absptr:
        return cursor_value(cursor, is_32_bit ? 4 : 8);
    case DW_EH_PE_uleb128:
        return cursor_leb128(cursor);
    case DW_EH_PE_udata4:
        return cursor_u32(cursor);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)cursor_u32(cursor);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_u64(cursor);
    default:
        cursor->overrun = true;
        return 0;
    }
}

/* `address` is that of the cursor's first byte. */
static uint64_t read_pointer(const struct unwind_table *table, struct cursor *cursor,
                             uint8_t encoding, uint64_t address)
{
    uint64_t base = (encoding & BASE_MASK) == DW_EH_PE_pcrel ? address + cursor->position : 0;
    return base + read_value(table->is_32_bit, cursor, encoding);
}

/* Without section headers, the segment of .eh_frame_hdr leads to the table. */
static struct code_bytes locate_by_segment(const struct binary *binary, struct unwind_table *table)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(binary->elf, i, &segment); i++) {
        if (segment.p_type != PT_GNU_EH_FRAME)
            continue;
        struct code_bytes bytes = code_bytes_skip(binary->bytes, segment.p_offset);
        struct cursor header = cursor_over(bytes.data, bytes.size);
        uint8_t encoding = (uint8_t)(cursor_u32(&header) >> 8);
        table->address = read_pointer(table, &header, encoding, segment.p_vaddr);
        uint64_t offset;
        if (!header.overrun && load_segments_find(&table->segments, table->address, &offset))
            return code_bytes_skip(binary->bytes, offset);
    }
    return (struct code_bytes){0};
}

static struct code_bytes locate(const struct binary *binary, struct unwind_table *table)
{
    struct section section = binary_section(binary, ".eh_frame");
    table->address = section.header.sh_addr;
    return section.handle ? binary_section_bytes(binary, &section)
                          : locate_by_segment(binary, table);
}

/* This says how the FDEs of a CIE encode their addresses. */
struct encodings {
    uint8_t code;
    uint8_t landing_table;
};

static struct encodings read_encodings(struct unwind_table *table, Dwarf_Off offset)
{
    struct encodings encodings = {DW_EH_PE_absptr, DW_EH_PE_omit};
    Dwarf_CFI_Entry entry;
    Dwarf_Off next;
    if (dwarf_next_cfi(table->identity, &table->data, true, offset, &next, &entry) != 0 ||
        !dwarf_cfi_cie_p(&entry))
        return (struct encodings){DW_EH_PE_omit, DW_EH_PE_omit};
    if (entry.cie.augmentation[0] != 'z')
        return encodings;

    struct cursor data = cursor_over(entry.cie.augmentation_data, entry.cie.augmentation_data_size);
    for (const char *letter = entry.cie.augmentation + 1; *letter && cursor_left(&data); letter++) {
        if (*letter == 'R')
            encodings.code = cursor_u8(&data);
        else if (*letter == 'L')
            encodings.landing_table = cursor_u8(&data);
        else if (*letter == 'P')
            read_value(table->is_32_bit, &data, cursor_u8(&data));
    }
    return encodings;
}

static bool read_range(struct unwind_table *table, const Dwarf_FDE *fde, struct claim *claim)
{
    struct encodings encodings = read_encodings(table, fde->CIE_pointer);
    uint64_t address = table->address + (uint64_t)(fde->start - (const uint8_t *)table->data.d_buf);
    struct cursor fields = cursor_over(fde->start, (size_t)(fde->end - fde->start));
    claim->address = read_pointer(table, &fields, encodings.code, address);
    uint64_t size = read_value(table->is_32_bit, &fields, encodings.code);
    if (fields.overrun || !size ||
        !load_segments_find(&table->segments, claim->address, &claim->start))
        return false;
    claim->end = claim->start + size;

    if (encodings.landing_table != DW_EH_PE_omit && cursor_leb128(&fields)) {
        uint64_t landing_table = read_pointer(table, &fields, encodings.landing_table, address);
        if (fields.overrun ||
            !load_segments_find(&table->segments, landing_table, &claim->landing_table))
            claim->landing_table = 0;
    }
    return true;
}

bool claim_unwind_entries(const struct binary *binary, claim_list *claims)
{
    struct unwind_table table = {.identity = binary->bytes.data,
                                 .is_32_bit = gelf_getclass(binary->elf) == ELFCLASS32};
    load_segments_read(binary, &table.segments);
    struct code_bytes bytes = locate(binary, &table);
    table.data = (Elf_Data){.d_buf = (void *)bytes.data, .d_size = bytes.size};

    uint64_t previous = 0;
    /* libdw moves `next` past an entry that it does not understand, if it can. */
    for (Dwarf_Off offset = 0, next = 0;
         offset<bytes.size; offset = next> offset ? next : bytes.size) {
        Dwarf_CFI_Entry entry;
        struct claim claim = {.kind = CLAIM_UNWIND, .related = previous};
        if (dwarf_next_cfi(table.identity, &table.data, true, offset, &next, &entry) != 0 ||
            dwarf_cfi_cie_p(&entry) || !read_range(&table, &entry.fde, &claim))
            continue;
        if (!vec_push(claims, claim))
            return false;
        previous = claim.start;
    }
    return true;
}

/* The table is the Itanium C++ ABI's "language-specific data area". */
struct call_sites claim_call_sites(struct dso *dso, const struct claim *claim, uint64_t landing_pad)
{
    struct code_bytes bytes = dso_code(dso, claim->landing_table);
    struct cursor header = cursor_over(bytes.data, bytes.size);
    bool has_own_base = cursor_u8(&header) != DW_EH_PE_omit;
    if (cursor_u8(&header) != DW_EH_PE_omit)
        cursor_leb128(&header); /* where the types are */
    uint8_t encoding = cursor_u8(&header);
    uint64_t size = cursor_leb128(&header);
    const uint8_t *rows = cursor_bytes(&header, size);
    struct call_sites sites = {0};
    if (header.overrun || has_own_base)
        return sites;

    for (struct cursor row = cursor_over(rows, size); cursor_left(&row) && !row.overrun;) {
        uint64_t start = claim->start + read_value(dso_is_32_bit(dso), &row, encoding);
        uint64_t end = start + read_value(dso_is_32_bit(dso), &row, encoding);
        uint64_t pad = read_value(dso_is_32_bit(dso), &row, encoding);
        cursor_leb128(&row); /* the action */
        if (pad && claim->start + pad == landing_pad)
            sites = (struct call_sites){sites.end ? sites.start : start, end};
    }
    return sites;
}
