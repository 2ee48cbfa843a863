/* The kernel that is running here, which may or may not be the one that was recorded. */
#ifndef PTSCOPE_IMAGE_HOST_H
#define PTSCOPE_IMAGE_HOST_H

#include "image/dso.h"
#include "perfdata/file.h"

#define VDSO_NAME "[vdso]"

/* Empty if it cannot be read. */
struct build_id host_kernel_id(void);

/* By the kernel's build id; where none was recorded, by its release and architecture. */
bool host_runs_kernel(const struct perf_features *features, const struct build_id *kernel_id);

/* This process's vdso; none if it has none. */
struct code_bytes host_vdso(void);

#endif
