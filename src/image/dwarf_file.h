/* libdw's view of a binary, which neither changes the binary nor opens any file by itself. */
#ifndef PTSCOPE_IMAGE_DWARF_FILE_H
#define PTSCOPE_IMAGE_DWARF_FILE_H

#include <elfutils/libdw.h>

#include "image/binary.h"

struct dwarf_view {
    void *copy;
    Elf *elf;
    Dwarf *dwarf; /* NULL if libdw cannot read it */
};

/* All zeros has no DWARF. */
struct dwarf_file {
    struct dwarf_view main;
    struct dwarf_view supplement;
};

/*
 * `supplement` holds what dwz moved out of the binary, and may be closed. Both must outlive the
 * result, which must be deinitialised even if this returns false for lack of memory.
 */
MUST_USE bool dwarf_file_init(const struct binary *binary, const struct binary *supplement,
                              struct dwarf_file *file);

void dwarf_file_deinit(struct dwarf_file *file);

#endif
