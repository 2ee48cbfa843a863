/*
 * The inside of routine.h.
 *
 * Symbols, PLT slots and unwind entries each *claim* that a function starts somewhere. The claims
 * at one offset make a *part*, and the parts cut the dso into spans that do not overlap. A part is
 * named, and joined to its function if it is a cold one, when it is first found: a trace visits
 * few of them.
 */
#ifndef PTSCOPE_IMAGE_ROUTINE_TABLE_H
#define PTSCOPE_IMAGE_ROUTINE_TABLE_H

#include "base/map.h"
#include "base/vec.h"
#include "image/binary.h"
#include "image/symbol_table.h"

/* An earlier kind gives a better name. */
enum claim_kind {
    CLAIM_STUB,
    CLAIM_SYMBOL,
    CLAIM_LABEL, /* a symbol without a size; its `end` is only a limit */
    CLAIM_UNWIND,
};

struct claim {
    uint64_t start;
    uint64_t end;
    const char *name;       /* raw. For a stub its target's, or NULL; NULL for an unwind entry */
    uint64_t address;       /* as linked, for an unwind entry */
    uint64_t landing_table; /* the offset of an unwind entry's table of landing pads, or 0 */
    /* This is the offset of a stub's IFUNC resolver, of the previous unwind entry's code, or 0. */
    uint64_t related;
    enum claim_kind kind;
    enum symbol_binding binding;
    bool is_exported;
    bool is_ifunc;    /* the code is only its resolver */
    bool is_obsolete; /* a version that only old programs are linked to */
};

typedef VEC(struct claim) claim_list;

/* A resolver that may choose a part as the body of its IFUNC. */
struct ifunc_link {
    const struct part *resolver;
    const struct ifunc_link *next;
};

struct part {
    const struct ifunc_link *ifuncs;
    const struct claim *claims; /* the best name first */
    size_t claim_count;
    uint64_t start;
    uint64_t end;

    atomic_bool is_ready;
    const char *name;
    const char *signature;
    uint64_t entry;
};

/* A span reaches up to the start of the next one. */
struct part_span {
    uint64_t start;
    struct part *part; /* NULL where nothing is known */
};

struct routine_table {
    struct binary mini_debuginfo;
    claim_list claims;
    VEC(struct part) parts;
    VEC(struct part_span) spans;

    pthread_mutex_t lock; /* for the rest, and for making a part ready */
    bool has_namesakes;
    struct map namesakes; /* these two are cold_parts.c's */
    struct insn_memo *memo;
    struct arena arena;
};

/* Needs the dso's lock, and its code and symbols loaded. Returns NULL if memory ran out. */
struct routine_table *routine_table_create(struct dso *dso);

/* Accepts NULL. */
void routine_table_destroy(struct routine_table *table);

/* Returns the part at an offset, or NULL, and gives the end of its span. */
struct part *routine_table_find(const struct routine_table *table, uint64_t offset,
                                uint64_t *until);

/* These add what a linked file's PLT and .eh_frame say. Returns false if memory ran out. */
MUST_USE bool claim_stubs(const struct binary *binary, claim_list *claims);
MUST_USE bool claim_unwind_entries(const struct binary *binary, claim_list *claims);

/* Finds the calls of a landing pad, in a claim that has a table of them. */
struct call_sites claim_call_sites(struct dso *dso, const struct claim *claim,
                                   uint64_t landing_pad);

/* Returns the function that the compiler split a part off from, or NULL. Needs the table's lock. */
struct part *cold_part_owner(struct dso *dso, struct routine_table *table, const struct part *part);

/* Notes in each body of an IFUNC which resolvers choose it. Returns false if memory ran out. */
MUST_USE bool link_ifuncs(struct dso *dso, struct routine_table *table);

/* Returns the best claim of an IFUNC that the part is the resolver of, or NULL. */
const struct claim *part_ifunc(const struct part *part);

#endif
