/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Follows the program's mappings: announces them, and knows whose bytes are a file's for sure. */
#ifndef PTSCOPE_TRACER_MEMORY_H
#define PTSCOPE_TRACER_MEMORY_H

#include "valgrind_core.h"

void memory_init(void);

/* Whether the range is a private mapping of a named file, and has never been writable. */
bool memory_is_stable(Addr start, size_t size);

/* Whether the range holds what a decoder would read from the file that is mapped there. */
bool memory_equals_file(Addr start, size_t size);

/* The flags of the mmap() in progress, which Valgrind does not pass on; 0 outside one. */
void memory_expect_mapping(UWord flags);

#endif
