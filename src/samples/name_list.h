/* A set of names from the command line. All zeros is an empty set. */
#ifndef PTSCOPE_SAMPLES_NAME_LIST_H
#define PTSCOPE_SAMPLES_NAME_LIST_H

#include <stdint.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/vec.h"

struct name_list {
    VEC(const char *) names; /* They are sorted. */
    VEC(uint64_t) addresses; /* The values of the names that are also hexadecimal numbers. */
    struct arena arena;
};

/* Adds "NAME,...". An item "file://PATH" adds each line of that file. */
MUST_USE struct error *name_list_parse(const char *text, struct name_list *list);

bool name_list_holds(const struct name_list *list, const char *name);

void name_list_deinit(struct name_list *list);

#endif
