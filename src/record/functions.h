/*
 * The functions of a file or of the running kernel, to look up by name. Unlike the decoder's
 * symbol table, it keeps every alias of an address, since the user may know any of them.
 */
#ifndef PTSCOPE_RECORD_FUNCTIONS_H
#define PTSCOPE_RECORD_FUNCTIONS_H

#include "base/arena.h"
#include "base/error.h"
#include "base/vec.h"

#include <stdint.h>

struct function {
    const char *name;
    uint64_t offset; /* in the file; for the kernel, the address */
    uint64_t size;
    bool is_global;
    bool is_ifunc; /* the code is only its resolver */
};

/* All zeros is an empty list. */
struct function_list {
    const char *path;
    VEC(struct function) functions; /* by offset */
    struct arena names;
};

/* Which of several functions of one name. From 1 up, it is the Nth by offset. */
enum {
    FUNCTION_ONLY = -1,
    FUNCTION_GLOBAL = 0,
};

/* A NULL path is the kernel. Deinitialise the list even if this fails. */
MUST_USE struct error *function_list_load(const char *path, struct function_list *list);

/*
 * `name` is as in the file, or demangled. The error's number is ENOENT if no function has it, or if
 * it is that of an IFUNC and no choice is given.
 */
MUST_USE struct error *function_list_find(const struct function_list *list, const char *name,
                                          int choice, struct function *function);

void function_list_deinit(struct function_list *list);

#endif
