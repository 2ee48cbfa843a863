#include "bundle/bundle.h"

#include <limits.h>
#include <stdio.h>

struct bundle {
    struct tar tar;
    struct manifest manifest;
    const char *root; /* a member's name that starts with the manifest's folder */
    int root_length;
};

static const struct tar_member *member_of(const struct bundle *bundle,
                                          const struct manifest_entry *entry)
{
    char name[PATH_MAX];
    snprintf(name, sizeof(name), "%.*s%s", bundle->root_length, bundle->root, entry->value);
    const struct tar_member *member = tar_find(&bundle->tar, name);
    return member && (!member->is_cut || entry->key.kind == BUNDLE_RECORDING) ? member : NULL;
}

/* The manifest may be in any folder, since the user may have unpacked and repacked the bundle. */
static struct error *read_manifest(struct bundle *bundle)
{
    const struct tar_member *manifest = NULL;
    vec_for_each (member, &bundle->tar.members) {
        if (strcmp(basename(member->name), MANIFEST_NAME) != 0)
            continue;
        if (manifest)
            return error_create("it holds both %s and %s", manifest->name, member->name);
        manifest = member;
    }
    if (!manifest || manifest->is_cut)
        return error_create(manifest ? "it ends within its manifest" : "it has no " MANIFEST_NAME);

    bundle->root = manifest->name;
    bundle->root_length = (int)(strlen(manifest->name) - strlen(MANIFEST_NAME));
    return manifest_parse(manifest->data, manifest->size, &bundle->manifest);
}

static void report_losses(const struct bundle *bundle, const char *name, const struct notes *notes)
{
    vec_for_each (entry, &bundle->manifest.entries) {
        if (bundle_kind_has_member(entry->key.kind) && !member_of(bundle, entry)) {
            notes_add(notes,
                      "%s is cut short or damaged, and lacks %s at least; using what is intact",
                      name, entry->value);
            return;
        }
    }
}

struct error *bundle_open(struct mapped_file archive, const char *name, const struct notes *notes,
                          struct bundle **bundle)
{
    *bundle = NULL;
    struct bundle *opened = calloc(1, sizeof(*opened));
    TRY_ALLOC(opened);

    struct error *error = tar_init(archive, &opened->tar);
    if (!error)
        error = read_manifest(opened);
    if (error) {
        bundle_destroy(opened);
        return error_wrap(error, "cannot read %s as a bundle", name);
    }
    report_losses(opened, name, notes);
    *bundle = opened;
    return NULL;
}

void bundle_destroy(struct bundle *bundle)
{
    if (!bundle)
        return;
    manifest_deinit(&bundle->manifest);
    tar_deinit(&bundle->tar);
    free(bundle);
}

const struct manifest_entry *bundle_find(const struct bundle *bundle, struct bundle_key key)
{
    return manifest_find(&bundle->manifest, key);
}

const struct tar_member *bundle_member(const struct bundle *bundle, struct bundle_key key)
{
    const struct manifest_entry *entry = bundle_find(bundle, key);
    return entry ? member_of(bundle, entry) : NULL;
}

const char *bundle_fact(const struct bundle *bundle, const char *name)
{
    const struct manifest_entry *entry =
        bundle_find(bundle, (struct bundle_key){BUNDLE_FACT, name, ""});
    return entry ? entry->value : "";
}
