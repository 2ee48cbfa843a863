/*
 * A bundle's table of contents, as docs/commands/bundle.md describes it: a line that gives the
 * version, then one line for each entry, with its four fields between tabs.
 */
#ifndef PTSCOPE_BUNDLE_MANIFEST_H
#define PTSCOPE_BUNDLE_MANIFEST_H

#include "base/arena.h"
#include "base/error.h"
#include "base/text.h"
#include "base/vec.h"

#define MANIFEST_NAME "manifest.txt"

/* These name the facts, which are the entries that describe the recording itself. */
#define FACT_ORIGIN "origin"
#define FACT_MODIFIED "modified"
#define FACT_TSC_RATIO "tsc-art-ratio"
#define FACT_MAX_NONTURBO_RATIO "max-nonturbo-ratio"

/*
 * The first three kinds have text as their value, and the others the name of a member. The kinds
 * that belong to the kernel come last.
 */
enum bundle_kind {
    BUNDLE_FACT,
    BUNDLE_MISSING, /* why a binary had no code */
    BUNDLE_CHANGED, /* the same, where another file had taken its place */
    BUNDLE_RECORDING,
    BUNDLE_CODE,
    BUNDLE_SYMBOLS,
    BUNDLE_DYNAMIC_SYMBOLS,
    BUNDLE_DWARF,
    BUNDLE_DWARF_SUPPLEMENT,
    BUNDLE_SOURCE,
    BUNDLE_JITDUMP,
    BUNDLE_PERF_MAP,
    BUNDLE_VMLINUX,
    BUNDLE_KALLSYMS,
    BUNDLE_KCORE,
    BUNDLE_MODULES,
};

struct bundle_key {
    enum bundle_kind kind;
    const char *name; /* untrusted, like the id */
    const char *id;   /* tells apart the binaries of one name; may be empty */
};

struct manifest_entry {
    struct bundle_key key;
    const char *value;
};

/* All zeros is an empty manifest. */
struct manifest {
    VEC(struct manifest_entry) entries;
    struct arena strings;
};

static inline bool bundle_kind_has_member(enum bundle_kind kind)
{
    return kind >= BUNDLE_RECORDING;
}

/* Adds an entry, with copies of its strings. */
MUST_USE struct error *manifest_add(struct manifest *manifest, struct bundle_key key,
                                    const char *value);

/* Sorts the entries. Those that are given twice are written once. */
MUST_USE struct error *manifest_format(struct manifest *manifest, struct text *out);

/* Entries of an unknown kind are skipped, so that a new kind needs no new version. */
MUST_USE struct error *manifest_parse(const uint8_t *data, size_t size, struct manifest *manifest);

/* Searches a parsed manifest, or returns NULL. A NULL name and id find the first of the kind. */
const struct manifest_entry *manifest_find(const struct manifest *manifest, struct bundle_key key);

void manifest_deinit(struct manifest *manifest);

#endif
