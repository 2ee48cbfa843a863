/*
 * The recorded kernel's code and symbols, from vmlinux or from kallsyms with or without kcore.
 * The source also decides how the kernel's addresses divide into dsos, so it is loaded at once.
 */
#ifndef PTSCOPE_IMAGE_KERNEL_IMAGE_H
#define PTSCOPE_IMAGE_KERNEL_IMAGE_H

#include <stdbool.h>
#include <stdint.h>

#include "image/catalog.h"
#include "image/dso.h"
#include "perfdata/file.h"

#define KERNEL_NAME "[kernel.kallsyms]"
/* Linux 4.15 to 4.19 maps this page of its text once for each CPU. */
#define ENTRY_TRAMPOLINE_NAME "__entry_SYSCALL_64_trampoline"

struct kernel_region {
    uint64_t start;
    uint64_t end;
    struct dso *dso;
};

/* This is what the recording and the user say about the kernel. */
struct kernel_facts {
    uint64_t start;
    uint64_t end;
    struct build_id id;
    const char *reference; /* a symbol whose address tells the relocation; may be NULL */
    uint64_t reference_address;
    VEC(struct kernel_region) modules;
    const char *vmlinux;  /* NULL to search */
    const char *kallsyms; /* NULL to search */
    bool worth_searching; /* false if nothing was recorded in the kernel */
};

struct kernel_image {
    struct dso *dso;
    VEC(struct kernel_region) regions; /* their dsos take addresses as offsets */
    bool is_kcore;                     /* the regions then cover the modules too */
};

/* Fails only for lack of memory. A kernel that is not found has no code, and says why when asked.
 */
MUST_USE struct error *kernel_image_init(struct catalog *catalog, const struct kernel_facts *facts,
                                         struct kernel_image *image);

void kernel_image_deinit(struct kernel_image *image);

/* The kernel that is running here, which may or may not be the one that was recorded. */

#define VDSO_NAME "[vdso]"

/* Returns the running kernel's build id, which is empty if it cannot be read. */
struct build_id host_kernel_id(void);

/* Compares the kernel's build id or, where none was recorded, its release and architecture. */
bool host_runs_kernel(const struct perf_features *features, const struct build_id *kernel_id);

/* Returns this process's vdso, which is empty if it has none. */
struct code_bytes host_vdso(void);

/* The lines of /proc/kallsyms: "ADDRESS TYPE NAME", and then "\t[MODULE]" in a module. */

struct kallsyms_line {
    uint64_t address;
    char type;        /* as nm prints it */
    const char *name; /* the rest of the line */
};

/* Returns false if the line has another form. */
bool kallsyms_parse_line(const char *text, struct kallsyms_line *line);

#endif
