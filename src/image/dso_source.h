/*
 * The inside of a dso, for the files that say where each kind gets its code and its symbols.
 * A source's functions run at most once each, under the dso's lock.
 */
#ifndef PTSCOPE_IMAGE_DSO_SOURCE_H
#define PTSCOPE_IMAGE_DSO_SOURCE_H

#include "image/bundled.h"
#include "image/source_table.h"
#include "image/symbol_table.h"

/* This says what a bundle must hold for a dso. */
enum dso_home {
    HOME_RECORDING, /* nothing */
    HOME_MAPPED_FILE,
    HOME_PERF_MAP,
    HOME_KERNEL_IMAGE,
};

/* A function is NULL where the dso's creator has filled that part in. */
struct dso_source {
    struct error *(*load_code)(struct dso *dso);
    bool (*load_symbols)(struct dso *dso); /* false if memory ran out */
    bool is_kernel;
    enum dso_home home;
    /* If set, this fills `symbol_files` first. Routines and lines then need no table of perf's. */
    void (*open_symbol_files)(struct dso *dso);
};

struct code_segment {
    uint64_t offset;
    struct code_bytes bytes;
};

struct dso {
    const struct catalog *catalog;
    const struct bundle *bundle; /* has its files; NULL if this machine does */
    const struct dso_source *source;
    const char *name;
    const char *path;
    const char *long_name;
    struct build_id build_id;
    struct file_identity identity;
    bool may_run;      /* it was mapped as code */
    bool was_replaced; /* the recording maps another file under the same path */
    bool is_namesake;  /* that other file came first */
    bool has_been_doubted;
    const struct perf_file_version *version; /* NULL unless ptscope's recorder has read the file */
    bool is_lost;                            /* it was overwritten before the recorder could */
    struct found_version *found;             /* NULL until the version has been found */
    struct map stale_sources;                /* the set of those that have had their note */
    pthread_mutex_t lock;

    atomic_bool code_loaded;
    atomic_bool missing_reported;
    bool is_32_bit;
    bool is_live_kcore;                /* then `code_file` has only the headers */
    struct error *missing;             /* why there is no code */
    struct error *missing_symbols;     /* why there are no symbols, until that is reported */
    VEC(struct code_segment) segments; /* by offset */
    struct binary code_file;

    atomic_bool symbol_files_opened;
    atomic_bool symbols_loaded;
    atomic_bool routines_loaded;
    struct symbol_table symbols;
    struct symbol_files symbol_files;
    struct text symbol_text;
    char *symbol_text_path;
    struct symbol sole_symbol; /* of generated code */
    struct routine_table *routines;

    atomic_bool lines_loaded;
    struct load_segments *loaded; /* these give an offset its address in the ELF file */
    uint64_t link_distance;       /* without them, as for the kernel, this does */
    uint64_t load_base;
    struct dwarf_files dwarf_files;
    struct source_table *lines;
};

/* The recording's table has one id for a path, and does not say which of two files had it. */
static inline const struct build_id *dso_trusted_id(const struct dso *dso)
{
    static const struct build_id none;
    return dso->was_replaced ? &none : &dso->build_id;
}

/* Returns a new dso that the catalog owns, or NULL if memory ran out. `id` may be NULL. */
struct dso *dso_create(struct catalog *catalog, const struct dso_source *source, const char *path,
                       const struct build_id *id);

/* Works as dso_create() does, but returns the same dso for the same arguments. */
struct dso *dso_intern(struct catalog *catalog, const struct dso_source *source, const char *path,
                       const struct build_id *id);

/* Frees the code and the symbols, and leaves the dso as it was created. */
void dso_clear(struct dso *dso);

MUST_USE struct error *dso_set_long_name(struct catalog *catalog, struct dso *dso,
                                         const char *path);

/* Adds a segment of code. Segments must be added in order of offset. */
MUST_USE struct error *dso_add_code(struct dso *dso, uint64_t offset, struct code_bytes bytes);

/* Makes all of `code_file` the code, from offset 0. */
MUST_USE struct error *dso_use_code_file(struct dso *dso);

/* Returns the dso's functions, which are loaded on first use, or NULL if memory ran out. */
struct routine_table *dso_routines(struct dso *dso);

/* Opens the file of a program, a library or a module. */
MUST_USE struct error *dso_open_code(const struct dso *dso, struct binary *binary);

/* Fills `symbol_text` from a kallsyms or a perf map. */
MUST_USE struct error *dso_read_symbol_text(struct dso *dso, enum bundle_kind kind,
                                            const char *path);

/* Loads the source lines, and with them the symbols, unless that has been done. */
void dso_load_lines(struct dso *dso);

/* Returns an error if one of the dso's files has shrunk while it was mapped. */
MUST_USE struct error *dso_check_files(struct dso *dso);

/* Writes any note on missing symbols that is due, unless one on missing code has said as much. */
void dso_report_missing_symbols(struct dso *dso);

#endif
