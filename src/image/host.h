/* The kernel that is running here, which may or may not be the one that was recorded. */
#ifndef PTSCOPE_IMAGE_HOST_H
#define PTSCOPE_IMAGE_HOST_H

#include "image/dso.h"
#include "perfdata/file.h"

#define VDSO_NAME "[vdso]"

/* Returns the running kernel's build id, which is empty if it cannot be read. */
struct build_id host_kernel_id(void);

/* Compares the kernel's build id or, where none was recorded, its release and architecture. */
bool host_runs_kernel(const struct perf_features *features, const struct build_id *kernel_id);

/* Returns this process's vdso, which is empty if it has none. */
struct code_bytes host_vdso(void);

#endif
