/*
 * A catalog holds all the dsos of one recording, and what is needed to find their files. One thread
 * makes the dsos, and that loads no file. The functions that return a dso return NULL if memory ran
 * out.
 */
#ifndef PTSCOPE_IMAGE_CATALOG_H
#define PTSCOPE_IMAGE_CATALOG_H

#include "base/arena.h"
#include "base/held_notes.h"
#include "base/map.h"
#include "base/vec.h"
#include "image/identity.h"
#include "image/search.h"

struct catalog {
    struct search search;
    const struct bundle *bundle; /* if there is one, it takes the place of the search */
    bool demangle;
    const struct notes *notes; /* those of `held` */
    struct held_notes held;
    const struct perf_features *features;
    struct provenance provenance;
    struct perf_build_id kernel; /* its path is never NULL */

    struct map recorded_ids; /* by path; a module's by its short name */
    struct map versions;     /* the recording's struct perf_file_version, by path and number */
    struct map first_builds; /* the first version with each build id, or without one each path */
    struct map interned;
    struct map namesakes; /* the later files of a path, by the first and their inode */
    VEC(struct dso *) dsos;
    struct arena arena;
};

/* NULL in `search` takes perf's default. Call catalog_deinit() even after an error. */
MUST_USE struct error *catalog_init(const struct perf_features *features, struct search search,
                                    bool demangle, const struct notes *notes,
                                    struct catalog *catalog);

void catalog_deinit(struct catalog *catalog);

/*
 * A binary is loaded by whichever thread needs it first, so the notes on binaries come in no fixed
 * order. Between these two calls they are held, and the second writes them in order, as
 * catalog_deinit() also does. No other thread may be at work during either call.
 */
void catalog_hold_notes(struct catalog *catalog);
void catalog_release_notes(struct catalog *catalog);

/* Returns an error if a dso's file has shrunk while it was mapped. Any thread may call it. */
MUST_USE struct error *catalog_check_files(const struct catalog *catalog);

/* Returns a copy that is safe to print and lasts as long as the catalog, or NULL without memory. */
const char *catalog_escape(struct catalog *catalog, const char *string);

/* Returns a name's entry in the recording's table of build ids, or NULL. */
const struct perf_build_id *catalog_recorded_id(const struct catalog *catalog, const char *name);

/* Returns whether this machine runs the recorded kernel, by its build id, release or boot. */
bool catalog_is_of_host(const struct catalog *catalog, const struct build_id *kernel_id);

/* Returns "[snd_hda]" for /lib/snd-hda.ko.xz or for itself, and NULL if the path is no module's. */
const char *module_short_name(const char *path, struct path *name);

/* What an MMAP record says of its file. */
struct mapped_name {
    const char *path;
    struct build_id id; /* if it is empty, the recording's table of build ids is used */
    struct file_identity identity;
    uint16_t version;
    uint64_t time;
};

/* Returns the entry that ptscope's recorder wrote for a file, or NULL. */
const struct perf_file_version *catalog_version(const struct catalog *catalog, const char *path,
                                                uint16_t number);

/*
 * Returns whether an earlier version has other code or names, though its build id, or else path, is
 * equal.
 */
bool catalog_has_other_build(const struct catalog *catalog,
                             const struct perf_file_version *version);

struct dso *catalog_file(struct catalog *catalog, const struct mapped_name *name);

/* With an empty `id`, these two look in the recording's table. */
struct dso *catalog_module(struct catalog *catalog, const char *path, const struct build_id *id);
struct dso *catalog_vdso(struct catalog *catalog, bool is_32_bit, const struct build_id *id);

#define PERF_MAP_PATH "/tmp/perf-%d.map"

/* Returns the dso of a process's anonymous memory, which has only the names of its perf map. */
struct dso *catalog_anonymous(struct catalog *catalog, int32_t pid);

/* This is a function that was made at run time. Its name and its code must outlive the catalog. */
struct generated_function {
    const char *name; /* NULL for no symbol */
    uint64_t size;
    struct code_bytes code; /* may be none */
    bool is_kernel;
};

struct dso *catalog_generated(struct catalog *catalog, const char *path,
                              const struct generated_function *function);

#endif
