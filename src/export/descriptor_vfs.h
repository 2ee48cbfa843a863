/*
 * Has SQLite keep a database in a file that is already open. By itself it needs a file with a name,
 * which an interrupted export would leave behind.
 */
#ifndef PTSCOPE_EXPORT_DESCRIPTOR_VFS_H
#define PTSCOPE_EXPORT_DESCRIPTOR_VFS_H

#include "base/optional.h"

#if HAVE_SQLITE
#include <sqlite3.h>

/* It must not move. All zeros may be deinitialised. */
struct descriptor_vfs {
    sqlite3_vfs vfs;
    char name[sizeof("ptscope--2147483648")];
    int fd;
    int error_number; /* of the last failure */
};

/*
 * Opens the descriptor, which stays the caller's, and returns SQLite's status. Close the handle
 * after a failure too. The database can have no journal and no temporary file.
 */
int descriptor_vfs_open(int fd, struct descriptor_vfs *vfs, sqlite3 **handle);

/* After the handle is closed. */
void descriptor_vfs_deinit(struct descriptor_vfs *vfs);

#endif
#endif
