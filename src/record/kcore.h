/*
 * A copy of the running kernel's code, for --kcore. The kernel patches its own code, so only a copy
 * of its memory decodes a trace of it. The recording is then a folder that holds `data`, and beside
 * it kcore_dir/ with `kallsyms`, `modules` and `kcore`.
 */
#ifndef PTSCOPE_RECORD_KCORE_H
#define PTSCOPE_RECORD_KCORE_H

#include "base/output_file.h"
#include "perfdata/file.h"

/* All zeros is an empty copy. */
struct kernel_copy {
    struct text kallsyms;
    struct text modules;
    struct text kcore;
    struct output_member members[PERF_KERNEL_PART_COUNT]; /* the above, under their names */
};

/* The copy must be deinitialised even if this fails. */
MUST_USE struct error *kernel_copy_init(struct kernel_copy *copy);

void kernel_copy_deinit(struct kernel_copy *copy);

#endif
