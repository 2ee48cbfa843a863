/*
 * Tells whether a file is the one that was mapped, where no build id was recorded.
 *
 * An MMAP2 record has the file's device, inode and generation, and the recording itself has a
 * date. All of that means something only on the file system that was recorded, and there another
 * inode is another file, which is refused. Elsewhere every file is a copy, so it is used, with a
 * warning. The host's name and the recording's other files tell which of the two this is.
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

/* Returns the identity of a regular file, and all zeros for anything else. */
struct file_identity file_identity_of(const char *path);

/* Compares only the inode, since under overlayfs and btrfs stat() gives another device. */
bool file_has_identity(const char *path, const struct file_identity *recorded);

/* Returns whether both are known to be on one device, and to be two files. */
bool file_identities_conflict(const struct file_identity *first,
                              const struct file_identity *second);

/* This says where and when a recording was made, as far as its file shows. */
struct provenance {
    int64_t created_ns; /* both on the real-time clock; 0 if unknown */
    int64_t written_ns;
    bool is_of_other_host;
    bool is_this_boot; /* known only for a recording that does not name its kernel */
};

struct provenance provenance_of(const struct perf_file *file);

/*
 * Returns whether a file that the recording maps shows that it was made here, since the last boot.
 */
bool provenance_shows_this_boot(const struct provenance *provenance, const char *path,
                                const struct file_identity *recorded);

/* This says what has become of the other files that the recording maps from one device. */
enum neighbours {
    NEIGHBOURS_NONE, /* there are none to go by */
    NEIGHBOURS_GONE,
    NEIGHBOURS_HERE, /* one still has its inode, so this is the recorded file system */
};

struct suspicion {
    const char *evidence; /* against the file; NULL if there is none */
    bool is_certain;
};

struct suspicion identity_suspect(const char *path, const struct file_identity *recorded,
                                  const struct provenance *provenance, enum neighbours neighbours);

#endif
