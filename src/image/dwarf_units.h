/*
 * The inside of a source table: its compilation units, and what has been read of each.
 *
 *   source_table.c  the units, and their lines
 *   dropped_lines.c the lines of code that the linker left out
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

struct unit {
    struct source_table *table;
    Dwarf_Die die;
    size_t number;
    bool is_loaded;
    struct line_row *rows;
    size_t row_count;
    struct scopes *scopes; /* NULL until they are needed */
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
    const char *name;
    const struct notes *notes;
    bool has_failed;
    bool lacks_split_unit;          /* a note has said so */
    VEC(struct address_range) code; /* the executable sections, by address */
    VEC(struct unit_range) ranges;
    struct file_symbols file_symbols;
    struct map paths;     /* by the address of libdw's name */
    struct map scopes;    /* by the address of libdw's unit */
    struct map functions; /* a struct source_function, by the address of its entry */
    void *line_programs;  /* a copy of .debug_line, if it had to be changed */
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

/* A span reaches up to the start of the next one. */
struct inlined_span {
    uint64_t start;
    const struct inlined_call *call; /* the innermost, or NULL */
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

/* Returns the index of the unit that holds an entry, or NULL if memory ran out. */
struct scopes *scopes_of(struct source_table *table, Dwarf_Die *die);

/* Gives the namespace, type or function that an entry is declared in. Returns false if none. */
bool scopes_find_outer(const struct scopes *scopes, const Dwarf_Die *die, Dwarf_Die *outer);

/* Accepts NULL. */
void scopes_deinit(struct scopes *scopes);

/* Returns the function that an inlined call is of, or NULL if memory ran out. */
const struct source_function *source_function_of(struct source_table *table, Dwarf_Die *call);

#endif
