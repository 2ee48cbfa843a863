/*
 * Generated code, straight from the jitdump files that the recording's processes mapped.
 *
 * Each load or move becomes a record of its own, so that it has an epoch. A named function gets
 * the dso that `perf inject --jit` would make for it. Code with no name only supplies the bytes of
 * whatever is mapped there.
 */
#ifndef PTSCOPE_MACHINE_JIT_H
#define PTSCOPE_MACHINE_JIT_H

#include "image/bundled.h"
#include "image/jitdump.h"
#include "machine/record_order.h"
#include "machine/tasks.h"

struct jit_dump {
    const char *path;       /* for a new recording to name it by */
    const char *found_path; /* on this machine */
    uint16_t machine;       /* ELF's number for it */
};

struct jit_code {
    struct perf_record record; /* first, so that a pointer to it leads here */
    uint64_t time;
    size_t marker; /* the place among the records of the MMAP that announced the dump */
    size_t sequence;
    int32_t pid;
    uint64_t address;
    struct code_bytes bytes;
    struct dso *dso; /* NULL for code with no name */
    const struct jit_dump *dump;
    struct jitdump_code load; /* for a move, that of the code which it moves */
    bool is_move;

    bool only_lends_name; /* see JITDUMP_NAMES_SUFFIX */
    struct dso *named_by; /* the function that nameless code is a part of, or NULL */
    uint64_t named_offset;
};

/* Returns NULL unless the record's type is RECORD_JIT_CODE. */
static inline const struct jit_code *jit_code_of(const struct perf_record *record)
{
    return record->type == RECORD_JIT_CODE ? (const struct jit_code *)record : NULL;
}

/* Returns the path of the ELF file that `perf inject --jit` makes for a function of a dump. */
const char *jitted_path(const char *dump, const struct jitdump_code *load, struct path *path);

struct jit_file {
    const char *path; /* as recorded */
    struct binary contents;
};

struct jit {
    VEC(struct jit_code) codes;
    VEC(struct jit_file) files;
};

/* Merges the dumps into `records`, which are in order. Call jit_deinit() even after an error. */
MUST_USE struct error *jit_init(const struct recording *recording, const record_indexes *sideband,
                                struct catalog *catalog, record_list *records, struct jit *jit);

void jit_deinit(struct jit *jit);

MUST_USE struct error *jit_pack(const struct jit *jit, struct packer *packer);

/*
 * Names each nameless block after the function around it, from a dump that only supplies names, and
 * then drops that dump's functions.
 */
MUST_USE struct error *jit_lend_names(struct jit *jit);

/* Applies a record of the type RECORD_JIT_CODE. */
MUST_USE struct error *jit_apply(struct tasks *tasks, const struct perf_record *record,
                                 uint32_t epoch);

#endif
