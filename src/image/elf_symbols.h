/* The symbols of an ELF file that perf uses. Their names point into the binaries. */
#ifndef PTSCOPE_IMAGE_ELF_SYMBOLS_H
#define PTSCOPE_IMAGE_ELF_SYMBOLS_H

#include "base/vec.h"
#include "image/binary.h"
#include "image/symbol_table.h"

struct elf_symbol {
    const char *name;
    uint64_t address;
    uint64_t size;
    enum symbol_binding binding;
    bool is_ifunc;
    size_t section_index;
    struct section section;
};

/* Visits the functions, objects and labels of one symbol table, in the file's order. */
struct elf_symbol_reader {
    const struct binary *binary;
    const struct binary *runtime;
    Elf_Data *symbols;
    struct string_table names;
    int next;
    struct elf_symbol symbol;
};

/* Linkers make a handful of segments. Every symbol is compared with each, so more are ignored. */
enum {
    MAX_LOAD_SEGMENTS = 64
};

struct load_segments {
    GElf_Phdr items[MAX_LOAD_SEGMENTS];
    size_t count;
};

void load_segments_read(const struct binary *binary, struct load_segments *segments);

/* Gives the file offset of a linked address. Returns false, and sets nothing, if it has none. */
bool load_segments_find(const struct load_segments *segments, uint64_t address, uint64_t *offset);

/* Returns the linked address of a file offset. Each segment may lie at a distance of its own. */
uint64_t load_segments_address(const struct load_segments *segments, uint64_t offset);

uint64_t elf_symbol_offset(const struct load_segments *segments, const struct elf_symbol *symbol);

/* Reads a relocation, with or without an addend. Returns false past the last one. */
bool elf_read_relocation(Elf_Data *relocations, int index, GElf_Rela *relocation);

/* `type` is SHT_SYMTAB or SHT_DYNSYM. */
bool elf_has_symbols(const struct binary *binary, unsigned type);

/* `runtime` is the file that was run, which has the sections that a debug file leaves out. */
struct elf_symbol_reader elf_symbol_reader_over(const struct binary *binary,
                                                const struct binary *runtime, unsigned type);

/* Returns the next symbol, which is valid until the next call, or NULL after the last. */
const struct elf_symbol *elf_symbol_next(struct elf_symbol_reader *reader);

/* Returns the address of any symbol of that name in .symtab, or 0. */
uint64_t elf_symbol_address(const struct binary *binary, const char *name);

/*
 * Adds a user program's symbols and its PLT, by offset in `runtime`. Returns false if memory ran
 * out.
 */
MUST_USE bool elf_load_program_symbols(const struct binary *binary, const struct binary *runtime,
                                       struct symbol_table *table);

/* Where there is no DWARF, addr2line gives the source file that the symbol table names. */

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
