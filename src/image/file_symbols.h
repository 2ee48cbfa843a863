/* Where there is no DWARF, addr2line gives the source file that the symbol table names. */
#ifndef PTSCOPE_IMAGE_FILE_SYMBOLS_H
#define PTSCOPE_IMAGE_FILE_SYMBOLS_H

#include "base/vec.h"
#include "image/binary.h"

struct filed_function {
    uint64_t start;
    uint64_t size;
    uint64_t section_end;
    int index;
    const char *file;
};

/* This index is all zeros until the first search, which loads it. */
struct file_symbols {
    bool is_loaded;
    VEC(struct filed_function) functions;
};

/* Returns the source file of a linked address, or NULL if the address is in no function. */
const char *file_symbols_find(struct file_symbols *index, const struct binary *binary,
                              uint64_t address);

void file_symbols_deinit(struct file_symbols *index);

#endif
