/*
 * Gathers the entries of a new bundle. Contents that are given twice are stored once. A member is
 * named here, with a number and a few safe characters, so no recorded name becomes a path.
 */
#ifndef PTSCOPE_BUNDLE_PACKER_H
#define PTSCOPE_BUNDLE_PACKER_H

#include "base/map.h"
#include "bundle/manifest.h"
#include "bundle/tar.h"

struct packer {
    struct manifest manifest;
    VEC(struct tar_member) members; /* the first is the manifest */
    struct map by_contents;
    struct arena arena;
    struct text manifest_text;
};

/* The packer must be deinitialised even if this fails. */
MUST_USE struct error *packer_init(struct packer *packer);

void packer_deinit(struct packer *packer);

/* Adds a file, whose bytes must outlive the packer. */
MUST_USE struct error *packer_add(struct packer *packer, struct bundle_key key, const void *data,
                                  size_t size);

/* Adds a file with a copy of the text. */
MUST_USE struct error *packer_add_text(struct packer *packer, struct bundle_key key,
                                       const struct text *text);

/* Adds a part of the recording, by its name in the folder form. It unpacks under `perf.data`. */
MUST_USE struct error *packer_add_recording(struct packer *packer, const char *part, bool is_alone,
                                            const void *data, size_t size);

MUST_USE struct error *packer_add_fact(struct packer *packer, const char *name, const char *format,
                                       ...) PRINTF_LIKE(3, 4);

/* Makes the manifest, after which `members` are what the archive must hold. */
MUST_USE struct error *packer_finish(struct packer *packer);

#endif
