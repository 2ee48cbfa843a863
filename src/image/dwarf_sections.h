/*
 * The sections of DWARF that are ever read, taken from a binary and decompressed. libdw would
 * decompress every section that it knows, and with zlib, which takes most of a short analysis.
 */
#ifndef PTSCOPE_IMAGE_DWARF_SECTIONS_H
#define PTSCOPE_IMAGE_DWARF_SECTIONS_H

#include "image/binary.h"

enum dwarf_section {
    DWARF_INFO,
    DWARF_TYPES,
    DWARF_ABBREV,
    DWARF_STR,
    DWARF_LINE_STR,
    DWARF_STR_OFFSETS,
    DWARF_ADDR,
    DWARF_RANGES,
    DWARF_RNGLISTS,
    DWARF_ARANGES,
    DWARF_LINE,
    DWARF_CU_INDEX,
    DWARF_SECTION_COUNT
};

/* All zeros has no sections. One that is missing, or has not been loaded, is empty. */
struct dwarf_sections {
    struct code_bytes of[DWARF_SECTION_COUNT];
    void *copies[DWARF_SECTION_COUNT];
    bool is_big_endian;
};

/* Returns a name such as ".debug_info". */
const char *dwarf_section_name(enum dwarf_section section);

/*
 * Loads all but the line programs, which most analyses do not need. The binary may be closed, and
 * must outlive the result, which must be deinitialised even after an error.
 */
MUST_USE struct error *dwarf_sections_init(const struct binary *binary,
                                           struct dwarf_sections *sections);

MUST_USE struct error *dwarf_sections_load(const struct binary *binary, enum dwarf_section section,
                                           struct dwarf_sections *sections);

void dwarf_sections_deinit(struct dwarf_sections *sections);

#endif
