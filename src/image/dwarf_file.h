/*
 * libdw's view of a binary. Left to itself, libdw would change the binary, open other files, trust
 * strings to end, and exit when memory runs out. So it never sees the binary, but an ELF file that
 * consists of headers, whose sections are then pointed at ours. For one thread at a time.
 */
#ifndef PTSCOPE_IMAGE_DWARF_FILE_H
#define PTSCOPE_IMAGE_DWARF_FILE_H

#include <elfutils/libdw.h>

#include "base/vec.h"
#include "image/dwarf_sections.h"

struct dwarf_view {
    struct dwarf_headers *headers;
    Elf *elf;
    Dwarf *dwarf;
};

/* All zeros has no DWARF. */
struct dwarf_file {
    struct binary binary; /* a handle of its own, from which the lines are loaded later */
    struct dwarf_sections sections;
    struct dwarf_sections supplement_sections;
    struct dwarf_view main;
    struct dwarf_view supplement;
    VEC(struct dwarf_view) split_units;
    bool has_tried_lines;
    bool is_abandoned; /* libdw ran out of memory */
};

/*
 * `supplement` holds what dwz moved out of the binary, and may be closed. Both must outlive the
 * result, which must be deinitialised even after an error.
 */
MUST_USE struct error *dwarf_file_init(const struct binary *binary, const struct binary *supplement,
                                       struct dwarf_file *file);

/* Calls `read`, which alone may call libdw on the file, and which is cut off if memory runs out. */
MUST_USE struct error *dwarf_file_read(struct dwarf_file *file,
                                       struct error *(*read)(void *context), void *context);

void dwarf_file_deinit(struct dwarf_file *file);

/* libdw finds no lines until this has been called. Only the first call does anything. */
MUST_USE struct error *dwarf_file_load_lines(struct dwarf_file *file);

/* Returns the line programs in memory that may be changed, or NULL if memory ran out. */
uint8_t *dwarf_file_edit_lines(struct dwarf_file *file);

/* Gives libdw the sections of one unit of a .dwp file. Their bytes must outlive the file. */
MUST_USE struct error *dwarf_file_add_split_unit(struct dwarf_file *file,
                                                 const struct dwarf_sections *sections,
                                                 Dwarf **split);

/* Checks a .dwo file that libdw has opened by itself, and guards it as the main file is guarded. */
MUST_USE struct error *dwarf_file_adopt(Dwarf *split);

#endif
