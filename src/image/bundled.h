/*
 * Binaries in bundles: what is packed of each dso, and how a dso gets it back.
 *
 * Where a function takes a bundle that may be NULL, NULL means this machine's file of that name.
 */
#ifndef PTSCOPE_IMAGE_BUNDLED_H
#define PTSCOPE_IMAGE_BUNDLED_H

#include "bundle/bundle.h"
#include "bundle/packer.h"
#include "image/catalog.h"

MUST_USE struct error *bundled_open(const struct bundle *bundle, enum bundle_kind kind,
                                    const char *path, const struct build_id *id,
                                    struct binary *binary);

/* Reads a text file, as lines_read() does. */
MUST_USE struct error *bundled_read(const struct bundle *bundle, enum bundle_kind kind,
                                    const char *path, struct text *contents);

/* Returns the key of one of a dso's files. `id` is storage for the key. */
struct bundle_key dso_bundle_key(const struct dso *dso, enum bundle_kind kind, struct path *id);

/* Returns whether the dso's bundle knows of a later file at its path. */
bool bundled_has_namesake(const struct dso *first, uint64_t inode);

/* Opens one of a dso's files from its bundle. Leaves the binary closed if there is none. */
void bundled_file(const struct dso *dso, enum bundle_kind kind, struct binary *binary);

/* Opens a dso's code from its bundle, and fails if there is none. */
MUST_USE struct error *bundled_code(const struct dso *dso, struct binary *binary);

/* Returns why a dso's bundle has no code for it, as it was given at the time of packing. */
RETURNS_ERROR struct error *bundled_missing(const struct dso *dso);

/*
 * Loads every dso and adds its files, which stay the catalog's. Each binary that may have run and
 * cannot be found gets its note.
 */
MUST_USE struct error *catalog_pack(const struct catalog *catalog, bool with_sources,
                                    struct packer *packer);

#endif
