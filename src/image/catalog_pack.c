/* Adds the files of each dso to a bundle. */
#include "image/kernel_sources.h"

struct packing {
    struct packer *packer;
    const struct bundle *bundle; /* if a bundle is being packed again */
    bool with_sources;
    struct dso *dso;         /* whose sources are being packed */
    struct map seen_sources; /* by the hash of a path */
    struct error *source_error;
};

static struct error *pack_binary(struct packer *packer, const struct dso *dso,
                                 enum bundle_kind kind, const struct binary *binary)
{
    struct path id;
    struct code_bytes bytes = binary->bytes;
    return bytes.data ? packer_add(packer, dso_bundle_key(dso, kind, &id), bytes.data, bytes.size)
                      : NULL;
}

/* Adds a text file, unless it cannot be read. */
static struct error *pack_text(const struct packing *packing, const struct bundle *source,
                               struct bundle_key key, const char *path)
{
    struct text contents = {0};
    struct error *unread = bundled_read(source, key.kind, path, &contents);
    struct error *error = unread ? NULL : packer_add_text(packing->packer, key, &contents);
    error_destroy(unread);
    text_deinit(&contents);
    return error;
}

static bool pack_source(void *context, uint64_t start, uint64_t end, struct source_line line)
{
    (void)start, (void)end;
    struct packing *packing = context;
    uint64_t hash = hash_bytes(line.file, strlen(line.file));
    if (map_get(&packing->seen_sources, hash))
        return true;
    struct bundle_key key = {BUNDLE_SOURCE, line.file, ""};
    if (!map_put(&packing->seen_sources, hash, packing))
        packing->source_error = error_no_memory();
    else if (!dso_predates_source(packing->dso, line.file))
        packing->source_error = pack_text(packing, packing->bundle, key, line.file);
    return !packing->source_error;
}

static struct error *pack_debug_info(struct packing *packing, struct dso *dso)
{
    struct packer *packer = packing->packer;
    dso_load_lines(dso);
    TRY(pack_binary(packer, dso, BUNDLE_SYMBOLS, &dso->symbol_files.full));
    TRY(pack_binary(packer, dso, BUNDLE_DYNAMIC_SYMBOLS, &dso->symbol_files.dynamic));
    TRY(pack_binary(packer, dso, BUNDLE_DWARF, &dso->dwarf_files.main));
    TRY(pack_binary(packer, dso, BUNDLE_DWARF_SUPPLEMENT, &dso->dwarf_files.supplement));
    packing->dso = dso;
    if (packing->with_sources && dso->lines)
        source_table_visit(dso->lines, pack_source, packing);
    return packing->source_error;
}

static struct error *pack_reason(struct packer *packer, const struct dso *dso)
{
    struct path id;
    if (!dso->missing)
        return NULL;
    enum bundle_kind kind =
        error_errno(dso->missing) == BINARY_CHANGED ? BUNDLE_CHANGED : BUNDLE_MISSING;
    return manifest_add(&packer->manifest, dso_bundle_key(dso, kind, &id),
                        error_message(dso->missing));
}

/* A file that was mapped only as data may be private, so it is left out unless it is a binary. */
static struct error *pack_mapped_file(struct packing *packing, struct dso *dso)
{
    if (!dso->may_run && dso_is_kernel(dso))
        return NULL;
    bool has_code = dso->may_run && !dso_is_kernel(dso) ? dso_has_code(dso) : dso_holds_code(dso);
    if (has_code && (dso->may_run || dso->code_file.elf))
        TRY(pack_binary(packing->packer, dso, BUNDLE_CODE, &dso->code_file));
    TRY(pack_reason(packing->packer, dso));
    return pack_debug_info(packing, dso);
}

static struct error *pack_perf_map(struct packing *packing, struct dso *dso)
{
    dso_load_lines(dso);
    struct bundle_key key = {BUNDLE_PERF_MAP, dso->path, ""};
    return dso->symbol_text_path ? pack_text(packing, dso->bundle, key, dso->symbol_text_path)
                                 : NULL;
}

static struct error *pack_kcore(const struct packing *packing, const struct dso *dso)
{
    struct path path;
    int folder_length = (int)(basename(dso->symbol_text_path) - dso->symbol_text_path);
    path_format(&path, "%.*smodules", folder_length, dso->symbol_text_path);
    TRY(pack_text(packing, dso->bundle, (struct bundle_key){BUNDLE_MODULES, path.text, ""},
                  path.text));
    return kcore_pack(dso, packing->packer);
}

static struct error *pack_kernel(struct packing *packing, struct dso *dso)
{
    struct code_bytes code = dso->code_file.bytes;
    if (dso->may_run)
        dso_has_code(dso);
    if (dso->symbol_text_path) {
        struct bundle_key key = {BUNDLE_KALLSYMS, dso->symbol_text_path, ""};
        TRY(pack_text(packing, dso->bundle, key, dso->symbol_text_path));
        if (!dso->missing)
            TRY(pack_kcore(packing, dso));
    } else if (code.data) {
        TRY(packer_add(packing->packer, (struct bundle_key){BUNDLE_VMLINUX, dso->long_name, ""},
                       code.data, code.size));
    }
    TRY(pack_reason(packing->packer, dso));
    return pack_debug_info(packing, dso);
}

static struct error *pack_dso(struct packing *packing, struct dso *dso)
{
    switch (dso->source->home) {
    case HOME_MAPPED_FILE:
        return pack_mapped_file(packing, dso);
    case HOME_PERF_MAP:
        return pack_perf_map(packing, dso);
    case HOME_KERNEL_IMAGE:
        return pack_kernel(packing, dso);
    default:
        return NULL;
    }
}

struct error *catalog_pack(const struct catalog *catalog, bool with_sources, struct packer *packer)
{
    struct packing packing = {packer, catalog->bundle, .with_sources = with_sources};
    struct error *error = NULL;
    for (size_t i = 0; !error && i < catalog->dsos.count; i++)
        error = pack_dso(&packing, catalog->dsos.items[i]);
    map_deinit(&packing.seen_sources);
    return error;
}
