/*
 * Tells whether a file is the one that was mapped, where no build id was recorded.
 *
 * An MMAP2 record has the file's device, inode and generation, and the recording itself has a
 * date. All of that means something only on the file system that was recorded: elsewhere, every
 * file is a copy. So a file is refused only on evidence that it changed here since.
 * Where the evidence could also come from copying, the file is used, with a warning.
 */
#ifndef PTSCOPE_IMAGE_IDENTITY_H
#define PTSCOPE_IMAGE_IDENTITY_H

#include "perfdata/file.h"

/* A member is 0 where it is unknown. */
struct file_identity {
    uint64_t device;
    uint64_t inode;
    uint32_t generation; /* tells apart the files that have had one inode */
};

/* Of a regular file; else all zeros. */
struct file_identity file_identity_of(const char *path);

/* Whether both are known to be on one device, and to be two files. */
bool file_identities_conflict(const struct file_identity *first,
                              const struct file_identity *second);

/* Where and when a recording was made, as far as its file shows. */
struct provenance {
    int64_t created_ns; /* both on the real-time clock; 0 if unknown */
    int64_t written_ns;
    bool is_original;  /* neither a later copy with the old date, nor from another host */
    bool is_this_boot; /* known only for a recording that does not name its kernel */
};

struct provenance provenance_of(const struct perf_file *file);

/* Whether a file that the recording maps shows that it was made here, since the last boot. */
bool provenance_shows_this_boot(const struct provenance *provenance, const char *path,
                                const struct file_identity *recorded);

/*
 * NULL if nothing speaks against the file at `path`. Otherwise the error says what does, and
 * `is_certain` whether the file must be refused.
 */
MUST_USE struct error *identity_check(const char *path, const struct file_identity *recorded,
                                      const struct provenance *provenance, bool *is_certain);

#endif
