#include "image/bundled.h"

#include <inttypes.h>

#include "base/file.h"
#include "image/dso_source.h"

/* A bundle has one kernel, so the kernel's files are found by their kind alone. */
static const struct tar_member *find_by_path(const struct bundle *bundle, enum bundle_kind kind,
                                             const char *path)
{
    return bundle_member(bundle,
                         (struct bundle_key){kind, kind >= BUNDLE_VMLINUX ? NULL : path, ""});
}

static void init_from(const struct tar_member *member, struct binary *binary)
{
    binary_init(member ? (struct code_bytes){member->data, member->size} : (struct code_bytes){0},
                binary);
}

struct error *bundled_open(const struct bundle *bundle, enum bundle_kind kind, const char *path,
                           const struct build_id *id, struct binary *binary)
{
    if (!bundle)
        return binary_open(path, id, binary);
    const struct tar_member *member = find_by_path(bundle, kind, path);
    init_from(member, binary);
    return member ? binary_check(binary, path, id) : error_create("%s is not in the bundle", path);
}

struct error *bundled_read(const struct bundle *bundle, enum bundle_kind kind, const char *path,
                           struct text *contents)
{
    if (!bundle)
        return lines_read(path, contents);
    const struct tar_member *member = find_by_path(bundle, kind, path);
    contents->size = 0;
    if (!member)
        return error_create("%s is not in the bundle", path);
    text_add(contents, member->data, member->size);
    text_string(contents);
    return contents->failed ? error_no_memory() : NULL;
}

static const char *namesake_id(uint64_t inode, struct path *id)
{
    return path_format(id, "inode-%" PRIu64, inode);
}

bool bundled_has_namesake(const struct dso *first, uint64_t inode)
{
    static const enum bundle_kind kinds[] = {BUNDLE_CODE, BUNDLE_CHANGED, BUNDLE_MISSING};
    struct path id;
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        if (bundle_find(first->bundle,
                        (struct bundle_key){kinds[i], first->path, namesake_id(inode, &id)}))
            return true;
    }
    return false;
}

struct bundle_key dso_bundle_key(const struct dso *dso, enum bundle_kind kind, struct path *id)
{
    if (dso->is_lost)
        return (struct bundle_key){kind, dso->path, "lost"};
    if (dso->version && dso->version->number)
        return (struct bundle_key){
            kind, dso->path, path_format(id, "%s", build_id_to_text(&dso->version->contents).hex)};
    if (dso->is_namesake)
        return (struct bundle_key){kind, dso->path, namesake_id(dso->identity.inode, id)};
    return (struct bundle_key){kind, dso->path,
                               path_format(id, "%s", build_id_to_text(&dso->build_id).hex)};
}

/* A bundle may have been edited, so its files must have the recorded build id like any other. */
static struct error *open_file(const struct dso *dso, enum bundle_kind kind, struct binary *binary)
{
    struct path id;
    const struct tar_member *member = bundle_member(dso->bundle, dso_bundle_key(dso, kind, &id));
    init_from(member, binary);
    if (!member)
        return bundled_missing(dso);
    return kind == BUNDLE_DWARF_SUPPLEMENT
               ? NULL
               : binary_check(binary, member->name, dso_trusted_id(dso));
}

void bundled_file(const struct dso *dso, enum bundle_kind kind, struct binary *binary)
{
    error_destroy(open_file(dso, kind, binary));
}

struct error *bundled_code(const struct dso *dso, struct binary *binary)
{
    TRY(open_file(dso, BUNDLE_CODE, binary));
    if (dso->version && binary_fingerprint(binary).code != dso->version->fingerprint.code)
        return error_numbered(BINARY_CHANGED, "its copy in the bundle has other code than ran");
    return NULL;
}

struct error *bundled_missing(const struct dso *dso)
{
    struct path id;
    const struct manifest_entry *reason =
        bundle_find(dso->bundle, dso_bundle_key(dso, BUNDLE_CHANGED, &id));
    if (reason)
        return error_numbered(BINARY_CHANGED, "%s", reason->value);
    reason = bundle_find(dso->bundle, dso_bundle_key(dso, BUNDLE_MISSING, &id));
    return error_create("%s", reason ? reason->value : "it is not in the bundle");
}
