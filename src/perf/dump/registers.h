/* perf's names for the bits of a sample's register mask, on each architecture. */
#ifndef PTSCOPE_PERF_DUMP_REGISTERS_H
#define PTSCOPE_PERF_DUMP_REGISTERS_H

#include "perfdata/file.h"

struct register_names {
    char of[64][sizeof("unknown")];
};

/* A file that names no architecture is taken for x86. */
bool file_is_of_x86(const struct perf_file *file);

void register_names_init(const struct perf_file *file, struct register_names *names);

#endif
