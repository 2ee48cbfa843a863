/*
 * Generated code in the form that any reader of perf.data knows: a small ELF file for each
 * function, and an MMAP2 record for each time that it is loaded or moved.
 */
#ifndef PTSCOPE_REWRITE_INJECT_JIT_FILES_H
#define PTSCOPE_REWRITE_INJECT_JIT_FILES_H

#include "machine/jit.h"
#include "perfdata/build.h"

/* All zeros is a set that replaces nothing. */
struct jitted_files {
    struct map markers; /* by pid: the timed record that announced its dump */
};

/* Writes the files. Deinitialise the set even if this fails. */
MUST_USE struct error *jitted_files_init(const struct recording *recording,
                                         struct jitted_files *files);

void jitted_files_deinit(struct jitted_files *files);

/* True for a dump's announcement, and for later anonymous mappings, which would hide the files. */
bool jitted_files_replace(const struct jitted_files *files, const struct timed_record *record);

/* For a record of type RECORD_JIT_CODE. */
void build_jitted_mmap(struct text *out, const struct perf_record *record,
                       const struct perf_event *event);

#endif
