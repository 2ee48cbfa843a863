/*
 * The sources of a kernel image. Each fills in an image that has a fresh dso and no regions. One
 * that fails may leave the image half done.
 */
#ifndef PTSCOPE_IMAGE_KERNEL_SOURCES_H
#define PTSCOPE_IMAGE_KERNEL_SOURCES_H

#include "image/dso_source.h"
#include "image/kernel_image.h"

struct kernel_load {
    struct catalog *catalog;
    const struct kernel_facts *facts;
    struct kernel_image *image;
};

/* Returns a kernel dso for the caller to fill in, or NULL if memory ran out. */
struct dso *kernel_dso_create(struct catalog *catalog, const char *name);

MUST_USE struct error *kernel_image_add(struct kernel_image *image, struct kernel_region region);

MUST_USE struct error *vmlinux_load(const struct kernel_load *load, const char *path);

/* Takes the code from the kcore beside the file. `needs_kcore` makes its absence an error. */
MUST_USE struct error *kallsyms_load(const struct kernel_load *load, const char *path,
                                     bool needs_kcore);

/* Adds the regions and the code. `symbols` say which parts of a live kernel are worth reading. */
MUST_USE struct error *kcore_load(const struct kernel_load *load, const char *folder,
                                  const struct symbol_table *symbols);

/* Adds the core file of a kernel whose code came from one. */
MUST_USE struct error *kcore_pack(const struct dso *dso, struct packer *packer);

/* Indexes the recorded modules by their short names. Returns false if memory ran out. */
MUST_USE bool modules_index(const struct kernel_facts *facts, struct map *index);

const struct kernel_region *modules_find(const struct map *index, const char *short_name);

#endif
