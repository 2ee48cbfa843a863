#ifndef PTSCOPE_IMAGE_DEMANGLE_H
#define PTSCOPE_IMAGE_DEMANGLE_H

#include "base/text.h"

/* Appends a name as perf shows it: demangled if it is of C++, Rust, OCaml or Java. */
void demangle(const char *name, struct text *out);

#endif
