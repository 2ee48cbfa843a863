/*
 * The binaries that a recording maps, so that its trace decodes with the bytes and names that ran,
 * whatever happens to the files afterwards.
 *
 * Each file is opened when its first MMAP record is seen. The recording gets its build id, and a
 * struct perf_file_version with hashes of it. The build-id cache gets a copy (binary_cache.c). A
 * path whose file is replaced or overwritten during the recording has several versions, and each
 * MMAP record is marked with the number of its own.
 */
#ifndef PTSCOPE_RECORD_BINARIES_H
#define PTSCOPE_RECORD_BINARIES_H

#include "image/binary.h"
#include "perfdata/writer.h"
#include "record/request.h"

struct binaries;

MUST_USE struct error *binaries_create(const struct record_request *request,
                                       struct binaries **binaries);

/* Takes an MMAP, MMAP2, FORK or EXIT record, and its bytes, which it may change. */
MUST_USE struct error *binaries_note(struct binaries *binaries, const struct perf_record *record,
                                     uint8_t *bytes);

/* Writes what has become known since the last call. */
MUST_USE struct error *binaries_write_ids(struct binaries *binaries, struct perf_writer *writer);

/* Copies each process's perf map into the recording, since a later process may overwrite it. */
MUST_USE struct error *binaries_embed_perf_maps(struct binaries *binaries,
                                                struct perf_writer *writer);

/* Waits until every file that was noted has been read and cached. */
void binaries_wait(struct binaries *binaries);

/* Makes the next binaries_write_ids() write everything again, for a new file. */
void binaries_rewind(struct binaries *binaries);

/* Accepts NULL. */
void binaries_destroy(struct binaries *binaries);

/* These save a file in the build-id cache at `cache`, unless it is there already. */
MUST_USE struct error *cache_save_binary(const char *cache, const struct perf_file_version *version,
                                         const struct binary *binary);
MUST_USE struct error *cache_save_vdso(const char *cache, const struct build_id *id);
MUST_USE struct error *cache_save_kallsyms(const char *cache, const struct build_id *id);

#endif
