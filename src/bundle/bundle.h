/*
 * An open bundle: a tar archive of a recording and of all the files that reading it takes.
 *
 * A bundle holds the results of the searches that were made when it was packed, such as "this is
 * the code of that binary". Its reader repeats no search, and so takes nothing from its own
 * machine. A name in a bundle is a key to look up, and never a path to open. It is immutable once
 * open.
 */
#ifndef PTSCOPE_BUNDLE_BUNDLE_H
#define PTSCOPE_BUNDLE_BUNDLE_H

#include "bundle/manifest.h"
#include "bundle/tar.h"

struct bundle;

/* `archive` must outlive the bundle. `name` is for messages. Files that it has lost get a note. */
MUST_USE struct error *bundle_open(struct mapped_file archive, const char *name,
                                   const struct notes *notes, struct bundle **bundle);

/* Accepts NULL. */
void bundle_destroy(struct bundle *bundle);

/* Looks up an entry of the manifest, as manifest_find() does. */
const struct manifest_entry *bundle_find(const struct bundle *bundle, struct bundle_key key);

/* Returns an entry's member, or NULL if it is absent or lost. Only a recording may be cut short. */
const struct tar_member *bundle_member(const struct bundle *bundle, struct bundle_key key);

/* Returns the value of a fact, which is empty if the bundle does not have it. */
const char *bundle_fact(const struct bundle *bundle, const char *name);

#endif
