/*
 * The source lines of one ELF file, with the answers of addr2line, which is what perf asks.
 *
 * A unit's DWARF line program is copied into a sorted array when an address first falls in it.
 * Where there is none, the symbol table may still name the file. Any thread may search.
 */
#ifndef PTSCOPE_IMAGE_SOURCE_TABLE_H
#define PTSCOPE_IMAGE_SOURCE_TABLE_H

#include "image/binary.h"

struct source_table;

/* Any of these files may be closed. */
struct dwarf_files {
    struct binary main;       /* if the file with the symbols has no DWARF of its own */
    struct binary supplement; /* what dwz moved out, to share it with other binaries */
    struct binary package;    /* the .dwp file, which has the units of split DWARF */
};

bool binary_has_dwarf(const struct binary *binary);

/* Every argument must outlive the table. `name` is for notes. Returns NULL if memory ran out. */
struct source_table *source_table_create(const struct binary *symbols,
                                         const struct dwarf_files *files, const char *name,
                                         const struct notes *notes);

/* Accepts NULL. */
void source_table_destroy(struct source_table *table);

/* Returns the line of an address as the file was linked. */
struct source_line source_table_find(struct source_table *table, uint64_t address);

/* Works as dso_find_inlined() does, for linked addresses. */
const struct inlined_call *source_table_find_inlined(struct source_table *table, uint64_t address,
                                                     uint64_t *until);

/* Returns the line that made one of the table's calls, or zeros. */
struct source_line source_table_find_call_line(struct source_table *table,
                                               const struct inlined_call *call);

/* Visits the lines in order of address. The visitor may search the table. */
bool source_table_visit(struct source_table *table, line_visitor *visit, void *context);

#endif
