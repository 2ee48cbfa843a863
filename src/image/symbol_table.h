/*
 * The symbols of one binary, with perf's answer at every address.
 *
 * perf keeps symbols in a red-black tree by start, and names the first one on the way down that
 * holds the address. Where symbols overlap, the answer depends on the shape of the tree, and so on
 * the order of every insertion and removal. This table makes the same insertions and removals in
 * the same order.
 *
 * One thread fills a table; after that any thread may search it. A name is demangled when it is
 * first found, since a trace visits few of a large program's symbols.
 */
#ifndef PTSCOPE_IMAGE_SYMBOL_TABLE_H
#define PTSCOPE_IMAGE_SYMBOL_TABLE_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/arena.h"
#include "base/text.h"
#include "image/dso.h"
#include "image/rbtree.h"

/* Among symbols at one address, a later binding wins. */
enum symbol_binding {
    BINDING_WEAK,
    BINDING_LOCAL,
    BINDING_GLOBAL,
};

struct symbol_entry {
    struct symbol symbol; /* its name is raw, and must outlive the table, until `name_ready` */
    enum symbol_binding binding;
    bool is_label; /* it was added without a size */
    bool is_plt;   /* the name lacks its "@plt" */
    atomic_bool name_ready;
};

struct symbol_table {
    struct rbtree tree;
    VEC(struct symbol_entry) entries; /* node N is entry N - 1 */
    bool demangle;
    pthread_mutex_t names_lock;
    struct arena names;
};

void symbol_table_init(struct symbol_table *table, bool demangle);

/* Frees everything, and leaves an empty table. */
void symbol_table_clear(struct symbol_table *table);

/* Returns false if memory ran out. */
MUST_USE bool symbol_table_add(struct symbol_table *table, struct symbol symbol,
                               enum symbol_binding binding);
MUST_USE bool symbol_table_add_plt(struct symbol_table *table, struct symbol symbol);

/* Extends each symbol that has no size up to the next, then keeps one symbol for each address. */
void symbol_table_settle(struct symbol_table *table);

/* Returns where perf ends a symbol that has no size and no neighbour. */
static inline uint64_t symbol_guess_end(uint64_t start)
{
    return ROUND_UP(start, 4096) + 4096;
}

/* The symbol must be one that a table has returned. */
static inline enum symbol_binding symbol_binding_of(const struct symbol *symbol)
{
    return ((const struct symbol_entry *)symbol)->binding;
}

const struct symbol *symbol_table_find(struct symbol_table *table, uint64_t offset);

/* Returns the next entry by start, or NULL after the last. Pass NULL to get the first. */
struct symbol_entry *symbol_table_next(const struct symbol_table *table,
                                       const struct symbol_entry *entry);

/* Returns the first symbol of that name, a global one if possible, or NULL, in linear time. */
const struct symbol *symbol_table_find_name(struct symbol_table *table, const char *name);

/* Appends a name as perf shows it: demangled if it is of C++, Rust, OCaml or Java. */
void demangle(const char *name, struct text *out);

#endif
