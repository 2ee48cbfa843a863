/* Where binaries and their debug files are looked for, in perf's order. */
#ifndef PTSCOPE_IMAGE_SEARCH_H
#define PTSCOPE_IMAGE_SEARCH_H

#include "base/path.h"
#include "image/source_table.h"

struct search {
    const char *symfs; /* the root of the recorded machine's files; "" for this machine's */
    const char *cache; /* the build-id cache */
};

/* Formats a path of the recorded machine, and returns where it is on this one. */
const char *search_path(const struct search *search, struct path *path, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* perf's global option --buildid-dir sets it. */
#define BUILD_ID_CACHE_VARIABLE "PERF_BUILDID_DIR"

/* Returns the folder that the variable names, or else ~/.debug. */
const char *search_default_cache(struct path *path);

/* Returns the path of the cache's "elf", "debug" or "vdso" file. The id must not be empty. */
const char *search_cache_path(const struct search *search, const struct build_id *id,
                              const char *kind, struct path *path);

/* Opens the cached copy or else the file. The error tells what was wrong with each. */
MUST_USE struct error *search_code(const struct search *search, const char *name,
                                   const struct build_id *id, struct binary *binary);

/* These are the first files that have .symtab and .dynsym. Either may be closed, or both be one. */
struct symbol_files {
    struct binary full;
    struct binary dynamic;
};

/* Where the file that ran was found. */
struct found_version {
    struct path path;
    bool had_names;       /* the file that ran had a .symtab */
    bool has_other_names; /* it has the recorded code, but its symbols have changed */
};

/*
 * Looks in the cache, at the recorded path and on debuginfod for a file with the version's code,
 * and prefers one that has its names too. The error tells what was wrong at each place.
 */
MUST_USE struct error *search_version(const struct search *search,
                                      const struct perf_file_version *version,
                                      struct found_version *found);

/*
 * If `found` is not NULL, it stands for the binary itself, and neither the file at the recorded
 * path nor the one that is cached under its build id is used.
 */
void search_symbols(const struct search *search, const char *name, const struct build_id *id,
                    const struct found_version *found, struct symbol_files *files);

void search_dwarf(const struct search *search, const char *name, const struct binary *symbols,
                  struct dwarf_files *files);

/*
 * Files from the debuginfod servers that DEBUGINFOD_URLS names. libdebuginfod brings in libcurl and
 * its many libraries, so it is loaded only when there is something to ask.
 */

enum debuginfod_file {
    DEBUGINFOD_EXECUTABLE,
    DEBUGINFOD_DEBUGINFO,
};

/*
 * Gives the path of the library's cached copy. Returns false if no server is named, the id is
 * empty, the library is not installed, or no server has the file. Any thread may call it.
 */
bool debuginfod_fetch(const struct build_id *id, enum debuginfod_file file, struct path *path);

/* Opens the symbols that a binary holds as MiniDebugInfo. Leaves them closed if it has none. */
MUST_USE struct error *search_mini_debuginfo(const struct binary *binary, struct binary *symbols);

#endif
