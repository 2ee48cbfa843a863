/*
 * The binaries that a recording maps. Their build ids go into the file, and the binaries themselves
 * into perf's build-id cache, so that the trace still decodes after they are rebuilt or removed.
 */
#ifndef PTSCOPE_RECORD_BINARIES_H
#define PTSCOPE_RECORD_BINARIES_H

#include "base/arena.h"
#include "base/map.h"
#include "base/vec.h"
#include "image/identity.h"
#include "perfdata/writer.h"

struct recorded_binary {
    struct perf_build_id entry;
    struct file_identity identity;
    int fd;           /* keeps hold of the file that ran, whatever happens to its path; or -1 */
    bool is_namesake; /* another file had the path before, so its id goes into its records */
    bool is_read;
    bool is_saved;
};

/* All zeros is an empty set. */
struct binaries {
    VEC(struct recorded_binary *) files;
    struct map by_key; /* the hash of a path; for a namesake, with that of its inode */
    struct arena arena;
    size_t written; /* how many of the files the current output has been given */
};

/*
 * Takes an MMAP or MMAP2 record, and its bytes to change. It reads no file yet, since buffers may
 * be filling meanwhile, unless the file has replaced another.
 */
MUST_USE struct error *binaries_note(struct binaries *binaries, const struct perf_record *record,
                                     uint8_t *bytes);

/* Those of the files that were noted since the last call. */
MUST_USE struct error *binaries_write_ids(struct binaries *binaries, struct perf_writer *writer);

/*
 * Copies those whose ids were written to `cache`, or to the default cache if that is NULL. The
 * recording is whole without them, so a failure is a note.
 */
void binaries_save(struct binaries *binaries, const char *cache, const struct notes *notes);

void binaries_deinit(struct binaries *binaries);

#endif
