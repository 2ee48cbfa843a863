/*
 * The names of functions as a programmer writes them, and the one matcher for a name that a user
 * has typed. docs/users/names.md has the rules.
 *
 * A function has a name, such as Stack<int>::push, and a signature, which tells it from others of
 * that name: Stack<int>::push(int const&). Where the language has no more to say, they are equal.
 */
#ifndef PTSCOPE_IMAGE_NAMES_H
#define PTSCOPE_IMAGE_NAMES_H

#include "base/text.h"

/* These append what a symbol stands for, safe to print. Unlike perf, they read long names too. */
void spell_name(const char *symbol, struct text *out);
void spell_signature(const char *symbol, struct text *out);

/* Partial results store these values. */
enum name_fit {
    FIT_NONE,
    FIT_LOOSE, /* what was typed lacks outer scopes, generic arguments or a symbol version */
    FIT_EXACT, /* it lacks only the parameters, or what a compiler adds to a clone */
};

enum name_fit name_fit(const char *name, const char *signature, const char *typed);

/* Returns whether the symbol is of a part that GCC or LLVM split off, and enters by a call. */
bool symbol_is_outlined_part(const char *symbol);

enum {
    NEAREST_NAME_COUNT = 5
};

/* The names that a user may have meant. Start with `typed` set, and the rest as zeros. */
struct nearest_names {
    const char *typed;
    struct near_name {
        char *name;
        size_t distance;
    } names[NEAREST_NAME_COUNT];
};

void nearest_names_offer(struct nearest_names *nearest, const char *name, const char *signature);

/* Appends "did you mean 'a' or 'b'?", or nothing if no name was near, and frees the names. */
void nearest_names_finish(struct nearest_names *nearest, struct text *out);

#endif
