/*
 * The values that partial results are made of. docs/integrators/formats.md has the encoding.
 *
 * A reader's input is untrusted. After anything wrong it gives zeros and stays bad, so a caller
 * checks once, or before it follows a pointer.
 */
#ifndef PTSCOPE_ANALYSIS_CORE_WIRE_H
#define PTSCOPE_ANALYSIS_CORE_WIRE_H

#include "analysis/core/calls.h"
#include "base/cursor.h"
#include "base/text.h"

void wire_put(struct text *out, uint64_t number);
void wire_put_signed(struct text *out, int64_t number);
void wire_put_string(struct text *out, const char *string);
void wire_put_cost(struct text *out, struct cost cost);
void wire_put_thread(struct text *out, const struct traced_thread *thread);

/* Writes a block with its size. If the block has failed, so does `out`. */
void wire_put_block(struct text *out, const struct text *block);

/* Both accept NULL. Anything else must be from the table that the partial is written with. */
void wire_put_function(struct text *out, const struct function *function);
void wire_put_module(struct text *out, const struct module *module);

/* One file's version, and what the numbers of its modules and functions stand for. */
struct wire_names {
    unsigned version;
    VEC(const struct module *) modules;
    VEC(const struct function *) functions;
};

struct wire {
    struct cursor cursor;
    const struct wire_names *names;
    const char *path; /* It is used only in errors. */
};

static inline bool wire_is_bad(const struct wire *wire)
{
    return wire->cursor.overrun;
}

/* Makes the wire bad unless the condition holds. Returns whether it is still good. */
static inline bool wire_expect(struct wire *wire, bool condition)
{
    wire->cursor.overrun |= !condition;
    return !wire->cursor.overrun;
}

/* Returns an error if the wire is bad. */
MUST_USE struct error *wire_check(const struct wire *wire);

uint64_t wire_get(struct wire *wire);
uint64_t wire_get_below(struct wire *wire, uint64_t limit);
int64_t wire_get_signed(struct wire *wire);
struct cost wire_get_cost(struct wire *wire);
struct wire wire_get_block(struct wire *wire);

/* Reads a number that files have from that version on. For an older file it returns 0. */
uint64_t wire_get_since(struct wire *wire, unsigned version);

/* Reads a count of items that take at least a byte each, so it is safe to allocate for them. */
size_t wire_get_count(struct wire *wire);

/* These point into the input. A name, such as a thread's, must also be safe to print. */
const char *wire_get_string(struct wire *wire);
const char *wire_get_name(struct wire *wire);
struct traced_thread wire_get_thread(struct wire *wire);

/* These return NULL if NULL was written, or if the wire is bad. */
const struct function *wire_get_function(struct wire *wire);
const struct module *wire_get_module(struct wire *wire);

#endif
