/*
 * libdw's view of a binary. Left to itself, libdw would change the binary, open other files, trust
 * strings to end, and exit when memory runs out. For one thread at a time.
 */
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

/* Checks a .dwo file that libdw has opened by itself, and guards it as the main file is guarded. */
MUST_USE struct error *dwarf_file_adopt(Dwarf *split);

#endif
