#include "image/search.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/optional.h"
#include "base/text.h"
#include "image/elf_symbols.h"

#define DEBUG_ROOT "/usr/lib/debug"

const char *search_path(const struct search *search, struct path *path, const char *format, ...)
{
    struct path inner;
    va_list arguments;
    va_start(arguments, format);
    path_format_list(&inner, format, arguments);
    va_end(arguments);
    const char *separator = search->symfs[0] && inner.text[0] != '/' ? "/" : "";
    return path_format(path, "%s%s%s", search->symfs, separator, inner.text);
}

const char *search_default_cache(struct path *path)
{
    const char *chosen = getenv(BUILD_ID_CACHE_VARIABLE);
    if (chosen && *chosen)
        return path_format(path, "%s", chosen);
    const char *home = getenv("HOME");
    return path_format(path, "%s/.debug", home ? home : ".");
}

const char *search_cache_path(const struct search *search, const struct build_id *id,
                              const char *kind, struct path *path)
{
    struct build_id_text text = build_id_to_text(id);
    struct path entry;
    path_format(&entry, "%s/.build-id/%.2s/%s", search->cache, text.hex, text.hex + 2);
    /* Before perf 4.8 an entry was the file itself, and not a folder. */
    return is_regular_file(entry.text) ? path_format(path, "%s", entry.text)
                                       : path_format(path, "%s/%s", entry.text, kind);
}

static bool open_from_debuginfod(const struct build_id *id, struct binary *binary)
{
    struct path path;
    if (debuginfod_fetch(id, DEBUGINFOD_EXECUTABLE, &path))
        error_destroy(binary_open(path.text, id, binary));
    return binary->elf;
}

/* Consumes both errors, of which the second may be NULL, and gives the first one's number. */
static struct error *join_errors(struct error *first, struct error *second)
{
    if (!second)
        return first;
    struct error *both =
        error_numbered(error_errno(first), "%s; %s", error_message(first), error_message(second));
    error_destroy(first);
    error_destroy(second);
    return both;
}

static struct error *explain_absence(struct error *error, const struct build_id *id)
{
    if (!HAVE_DEBUGINFOD && id->size && getenv("DEBUGINFOD_URLS"))
        return error_wrap(error, "this ptscope was built without debuginfod");
    return error;
}

struct error *search_code(const struct search *search, const char *name, const struct build_id *id,
                          struct binary *binary)
{
    struct path path;
    struct error *not_cached =
        id->size ? binary_open(search_cache_path(search, id, "elf", &path), id, binary) : NULL;
    if (id->size && !not_cached)
        return NULL;

    struct error *error = binary_open(search_path(search, &path, "%s", name), id, binary);
    if (error && !open_from_debuginfod(id, binary))
        return explain_absence(join_errors(error, not_cached), id);
    error_destroy(error);
    error_destroy(not_cached);
    return NULL;
}

/* Sets `has_names` to whether the file has exactly the symbols that were recorded. */
static struct error *try_version(const struct perf_file_version *version, const char *path,
                                 struct found_version *found, bool *has_names)
{
    struct binary binary;
    TRY(binary_open(path, &version->build_id, &binary));
    struct fingerprint actual = binary_fingerprint(&binary), recorded = version->fingerprint;
    binary_close(&binary);
    if (actual.code != recorded.code)
        return error_numbered(BINARY_CHANGED, "%s has changed: its code is not what ran", path);

    /* A file that was stripped when it ran takes its names from any file with its code. */
    *has_names = actual.names == recorded.names || (!recorded.names && !found->path.text[0]);
    if (*has_names || !found->path.text[0]) {
        path_format(&found->path, "%s", path);
        found->has_other_names = !*has_names && actual.names;
    }
    return NULL;
}

struct error *search_version(const struct search *search, const struct perf_file_version *version,
                             struct found_version *found)
{
    *found = (struct found_version){.had_names = version->fingerprint.names != 0};
    struct path path;
    bool has_names = false;
    const struct build_id *id = &version->build_id;
    struct error *not_cached = try_version(
        version, search_cache_path(search, &version->contents, "elf", &path), found, &has_names);
    if (!has_names && id->size) {
        error_destroy(not_cached);
        not_cached =
            try_version(version, search_cache_path(search, id, "elf", &path), found, &has_names);
    }
    struct error *error =
        has_names ? NULL
                  : try_version(version, search_path(search, &path, "%s", version->path), found,
                                &has_names);
    if (!found->path.text[0] && debuginfod_fetch(id, DEBUGINFOD_EXECUTABLE, &path))
        error_destroy(try_version(version, path.text, found, &has_names));
    if (!found->path.text[0])
        return explain_absence(join_errors(error, not_cached), id);

    /* Under --symfs the user has chosen the file, which may well have more symbols. */
    found->has_other_names &= !search->symfs[0];
    error_destroy(error);
    error_destroy(not_cached);
    return NULL;
}

/* Keeps the file in `slot` if that is free and the file has the kind of symbol table. */
static void fill_slot(struct binary *slot, unsigned type, const char *path,
                      const struct build_id *id)
{
    if (slot->elf)
        return;
    error_destroy(binary_open(path, id, slot));
    if (!elf_has_symbols(slot, type))
        binary_close(slot);
}

static void offer(struct symbol_files *files, const char *path, const struct build_id *id)
{
    if (is_regular_file(path)) {
        fill_slot(&files->full, SHT_SYMTAB, path, id);
        fill_slot(&files->dynamic, SHT_DYNSYM, path, id);
    }
}

static int folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) : 0;
}

/* The section holds a name, and after it, on a boundary of four bytes, that file's checksum. */
static bool debuglink_matches(struct code_bytes section, const char *path)
{
    struct cursor fields = cursor_over(section.data, section.size);
    cursor_string(&fields);
    cursor_bytes(&fields, -fields.position % sizeof(uint32_t));
    struct binary file;
    error_destroy(binary_open(path, &(struct build_id){0}, &file));
    bool matches = file.elf && crc32_z(0, file.bytes.data, file.bytes.size) == cursor_u32(&fields);
    binary_close(&file);
    return matches;
}

/* The first file that exists under the name in a .gnu_debuglink section. */
static const char *follow_debuglink(struct code_bytes bytes, const char *program_path,
                                    struct path *path)
{
    if (!bytes.size || !memchr(bytes.data, '\0', bytes.size))
        return "";

    const char *link = (const char *)bytes.data;
    int length = folder_length(program_path);
    if (is_regular_file(path_format(path, "%s", link)) ||
        is_regular_file(path_format(path, "%.*s/%s", length, program_path, link)) ||
        is_regular_file(path_format(path, "%.*s/.debug/%s", length, program_path, link)))
        return path->text;
    return path_format(path, DEBUG_ROOT "%.*s/%s", length, program_path, link);
}

static const char *installed_debug_path(const struct search *search, const struct build_id *id,
                                        struct path *path)
{
    struct build_id_text text = build_id_to_text(id);
    return search_path(search, path, DEBUG_ROOT "/.build-id/%.2s/%s.debug", text.hex, text.hex + 2);
}

/* The section holds a path and a build id. A relative path starts at the debug file's folder. */
static void search_supplement(const struct search *search, const char *name,
                              const struct binary *dwarf, struct binary *supplement)
{
    struct section section = binary_section(dwarf, ".gnu_debugaltlink");
    struct code_bytes bytes = binary_section_bytes(dwarf, &section);
    struct cursor cursor = cursor_over(bytes.data, bytes.size);
    const char *link = cursor_string(&cursor);
    struct build_id id = {.size = (uint8_t)MIN(cursor_left(&cursor), BUILD_ID_MAX_SIZE)};
    if (!link || !id.size)
        return;
    memcpy(id.bytes, cursor_bytes(&cursor, id.size), id.size);

    struct path places[3];
    int length = link[0] == '/' ? 0 : folder_length(name);
    const char *slash = link[0] == '/' ? "" : "/";
    installed_debug_path(search, &id, &places[0]);
    search_path(search, &places[1], "%.*s%s%s", length, name, slash, link);
    search_path(search, &places[2], DEBUG_ROOT "%.*s%s%s", length, name, slash, link);
    for (size_t i = 0; !supplement->elf && i < ARRAY_SIZE(places); i++)
        error_destroy(binary_open(places[i].text, &id, supplement));
    if (!supplement->elf && debuginfod_fetch(&id, DEBUGINFOD_DEBUGINFO, &places[0]))
        error_destroy(binary_open(places[0].text, &id, supplement));
}

static bool open_dwarf(const char *path, const struct build_id *id, struct binary *binary)
{
    error_destroy(binary_open(path, id, binary));
    if (!binary_has_dwarf(binary))
        binary_close(binary);
    return binary->elf;
}

/* A package has no build id. Each of its units has an id, which is checked when that is read. */
static void search_package(const struct search *search, const char *name, struct binary *package)
{
    struct path places[2];
    search_path(search, &places[0], "%s.dwp", name);
    search_path(search, &places[1], DEBUG_ROOT "%s.dwp", name);
    for (size_t i = 0; !package->elf && i < ARRAY_SIZE(places); i++) {
        binary_close(package);
        error_destroy(binary_open(places[i].text, &(struct build_id){0}, package));
    }
}

void search_dwarf(const struct search *search, const char *name, const struct binary *symbols,
                  struct dwarf_files *files)
{
    struct build_id id = binary_build_id(symbols);
    struct path path;
    *files = (struct dwarf_files){0};
    if (id.size && !binary_has_dwarf(symbols) &&
        !open_dwarf(installed_debug_path(search, &id, &path), &id, &files->main) &&
        !open_dwarf(search_cache_path(search, &id, "debug", &path), &id, &files->main) &&
        debuginfod_fetch(&id, DEBUGINFOD_DEBUGINFO, &path))
        open_dwarf(path.text, &id, &files->main);
    search_supplement(search, name, files->main.elf ? &files->main : symbols, &files->supplement);
    search_package(search, name, &files->package);
}

void search_symbols(const struct search *search, const char *name, const struct build_id *id,
                    const struct found_version *found, struct symbol_files *files)
{
    *files = (struct symbol_files){0};
    struct path own_path, path;
    struct binary own;
    search_path(search, &own_path, "%s", name);
    const char *own_file = found ? found->path.text : own_path.text;
    error_destroy(binary_open(own_file, id, &own));
    struct build_id own_id = binary_build_id(&own);
    if (!id->size)
        id = &own_id;
    struct section section = binary_section(&own, ".gnu_debuglink");
    struct code_bytes link = binary_section_bytes(&own, &section);
    const char *linked = follow_debuglink(link, own_path.text, &path);
    if (id->size || debuglink_matches(link, linked))
        offer(files, linked, id);
    binary_close(&own);

    bool uses_own = !found || !found->has_other_names;
    if (found && uses_own && strcmp(own_file, own_path.text) != 0)
        offer(files, own_file, id);
    else if (!found && id->size)
        offer(files, search_cache_path(search, id, "elf", &path), id);
    if (id->size)
        offer(files, search_cache_path(search, id, "debug", &path), id);
    offer(files, search_path(search, &path, DEBUG_ROOT "%s.debug", name), id);
    offer(files, search_path(search, &path, DEBUG_ROOT "%s", name), id);
    if (id->size)
        offer(files, installed_debug_path(search, id, &path), id);
    if (uses_own)
        offer(files, own_file, id);
    /* A file that ran stripped may have been replaced by the same build with its symbols. */
    if (found && !found->had_names && id->size)
        offer(files, own_path.text, id);

    /* OpenEmbedded's layout, and Ubuntu's from before /lib moved into /usr. */
    int length = folder_length(name);
    offer(files, search_path(search, &path, "%.*s/.debug%s", length, name, name + length), id);
    if (has_prefix(name, "/usr/lib/"))
        offer(files, search_path(search, &path, DEBUG_ROOT "%s", name + strlen("/usr")), id);

    if (!files->full.elf && debuginfod_fetch(id, DEBUGINFOD_DEBUGINFO, &path))
        offer(files, path.text, id);
    /* A file that is here has been offered already. */
    if (!own_id.size && !files->dynamic.elf && debuginfod_fetch(id, DEBUGINFOD_EXECUTABLE, &path))
        offer(files, path.text, id);
}
