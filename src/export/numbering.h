/* Numbers strings from 1 in the order that they come, for formats that spell each out once. */
#ifndef PTSCOPE_EXPORT_NUMBERING_H
#define PTSCOPE_EXPORT_NUMBERING_H

#include "base/interner.h"
#include "base/text.h"

/* All zeros is empty. */
struct numbering {
    struct interner strings;
    struct text scratch;
    bool failed; /* memory ran out */
};

struct numbered {
    uint64_t number;
    const char *new_text; /* the string as text_add_name() has it, but only the first time */
};

struct numbered numbering_add(struct numbering *numbering, const char *string);

void numbering_deinit(struct numbering *numbering);

#endif
