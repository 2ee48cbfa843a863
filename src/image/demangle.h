/* Symbol names as perf shows them: C++ and Rust without parameters, OCaml, and Java. */
#ifndef PTSCOPE_IMAGE_DEMANGLE_H
#define PTSCOPE_IMAGE_DEMANGLE_H

#include "base/text.h"

/* Appends the demangled name, or `name` itself if it is not a mangled one. */
void demangle(const char *name, struct text *out);

#endif
