/*
 * The inside of a source table: its compilation units, and what has been read of each.
 *
 *   source_table.c  the units, and their lines
 *   dropped_lines.c the lines of code that the linker left out
 *   split_units.c   the entries of a unit that are in another file
 *   scopes.c        where a unit's functions and namespaces are
 *   inlined_calls.c the calls that were inlined into a function
 *   dwarf_names.c   the names of those
 *
 * Everything here needs the table's lock, and whatever calls libdw runs under dwarf_file_read().
 */
#ifndef PTSCOPE_IMAGE_DWARF_UNITS_H
#define PTSCOPE_IMAGE_DWARF_UNITS_H

#include <pthread.h>

#include "base/map.h"
#include "base/vec.h"
#include "image/dwarf_file.h"
#include "image/elf_symbols.h"
#include "image/source_table.h"

/* No compiler nests entries this deep. Those below are not read, which bounds the recursion. */
enum {
    MAX_DIE_DEPTH = 512
};

/* A row holds up to the address of the next. A row with no file ends a sequence. */
struct line_row {
    uint64_t address;
    struct source_line line;
};

struct unit_entries {
    Dwarf_Die root;
    uint64_t base; /* that of its range lists, where libdw does not know it; else 0 */
};

struct unit {
    struct source_table *table;
    Dwarf_Die die;
    bool is_loaded;
    struct line_row *rows;
    size_t row_count;
    struct unit_entries entries; /* all zeros until they are needed */
};

struct address_range {
    uint64_t start;
    uint64_t end;
};

struct unit_range {
    uint64_t start;
    uint64_t end;
    struct unit *unit;
};

struct source_table {
    pthread_mutex_t lock;  /* libdw is not thread-safe */
    struct binary symbols; /* a handle of its own, since libelf is not either */
    struct dwarf_file file;
    const struct binary *unread_package; /* the .dwp file, until a unit needs it */
    struct dwarf_sections package;
    const char *name;
    const struct notes *notes;
    bool has_failed;
    bool lacks_split_unit;          /* a note has said so */
    VEC(struct address_range) code; /* the executable sections, by address */
    VEC(struct unit_range) ranges;
    struct file_symbols file_symbols;
    struct map paths;        /* by the address of libdw's name */
    struct map units;        /* those that .debug_aranges lists, by the address of libdw's */
    struct map entry_owners; /* a struct unit, by the address of libdw's unit for its entries */
    struct map scopes;       /* by the address of libdw's unit, plus the depth */
    struct map functions;    /* a struct source_function, by the address of its entry */
    struct arena arena;
};

/* Returns false for an address that a linker gives to code which it has dropped. */
bool source_table_has_code_at(const struct source_table *table, uint64_t address);

/* Returns the unit that has the address, or NULL. `until` is where that answer may change. */
struct unit *source_table_find_unit(const struct source_table *table, uint64_t address,
                                    uint64_t *until);

/* Consumes the error, which may be NULL. Only the first gets a note. */
void source_table_note_failure(struct source_table *table, struct error *error);

/* Moves the rows of dropped code out of the way. Call it before libdw reads the unit's lines. */
MUST_USE struct error *unit_hide_dropped_lines(struct unit *unit);

/* Returns the unit's own entry if it is not split, or, with a note, if the rest is not found. */
struct unit_entries unit_find_entries(struct unit *unit);

/* Goes through the code of an entry. Set the first two members, and leave the rest as zeros. */
struct die_ranges {
    Dwarf_Die *die;
    uint64_t unit_base;
    Dwarf_Addr base;
    ptrdiff_t position;
};

bool die_ranges_next(struct die_ranges *ranges, struct address_range *range);

/* A visitor that has called visit_children() on its entry returns that result, and else NULL. */
typedef const void *die_visitor(void *context, Dwarf_Die *die);

/* Returns the address of the zero that ends the children, or NULL if it was not reached. */
const void *visit_children(Dwarf_Die *parent, die_visitor *visit, void *context);

/* A call gets its function, whose name is costly, only once an address is found to be in it. */
struct call_entry {
    struct inlined_call call;
    struct call_entry *outer;
    Dwarf_Die die;
};

/* A span reaches up to the start of the next one. */
struct inlined_span {
    uint64_t start;
    struct call_entry *call; /* the innermost, or NULL */
};

/* A function that has code of its own. */
struct compiled_function {
    Dwarf_Die die;
    bool is_loaded;
    VEC(struct inlined_span) spans;
};

struct function_range {
    uint64_t start;
    uint64_t end;
    struct compiled_function *function;
};

/* A namespace, a type or a function, which lends its name to the entries up to `end`. */
struct named_scope {
    Dwarf_Die die;
    const void *end;
    size_t outer; /* the number of the scope around it, from 1, or 0 */
};

/* This index is made by one walk through a unit's entries. */
struct scopes {
    VEC(struct function_range) functions; /* by address */
    VEC(struct named_scope) named;        /* in the order of the file */
};

enum index_depth {
    INDEX_NAMESPACES, /* only the functions that are in no type or function, which is nearly all */
    INDEX_EVERYTHING,
};

/* Returns the index of the unit that holds an entry, or NULL if memory ran out. */
struct scopes *scopes_of(struct source_table *table, Dwarf_Die *die, enum index_depth depth);

/* Gives the namespace, type or function that an entry is declared in. Returns false if none. */
bool scopes_find_outer(const struct scopes *scopes, const Dwarf_Die *die, Dwarf_Die *outer);

/* Accepts NULL. */
void scopes_deinit(struct scopes *scopes);

/* Returns the function that an inlined call is of, or NULL if memory ran out. */
const struct source_function *source_function_of(struct source_table *table, Dwarf_Die *call);

#endif
