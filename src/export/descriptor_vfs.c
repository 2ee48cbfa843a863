#include "export/descriptor_vfs.h"

#if HAVE_SQLITE
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct open_file {
    sqlite3_file file;
    struct descriptor_vfs *vfs;
};

static struct descriptor_vfs *vfs_of(sqlite3_file *file)
{
    return ((struct open_file *)file)->vfs;
}

static int failure(sqlite3_file *file, int status)
{
    vfs_of(file)->error_number = errno;
    return status;
}

/* A regular file gives less only at its end. */
static int read_file(sqlite3_file *file, void *data, int size, sqlite3_int64 offset)
{
    ssize_t count = pread(vfs_of(file)->fd, data, (size_t)size, offset);
    if (count < 0)
        return failure(file, SQLITE_IOERR_READ);
    memset((char *)data + count, 0, (size_t)(size - count));
    return count < size ? SQLITE_IOERR_SHORT_READ : SQLITE_OK;
}

static int write_file(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset)
{
    for (ssize_t done = 0, count; done < size; done += count) {
        count = pwrite(vfs_of(file)->fd, (const char *)data + done, (size_t)(size - done),
                       offset + done);
        if (count <= 0)
            return failure(file, SQLITE_IOERR_WRITE);
    }
    return SQLITE_OK;
}

static int truncate_file(sqlite3_file *file, sqlite3_int64 size)
{
    return ftruncate(vfs_of(file)->fd, size) ? failure(file, SQLITE_IOERR_TRUNCATE) : SQLITE_OK;
}

static int measure_file(sqlite3_file *file, sqlite3_int64 *size)
{
    struct stat status;
    if (fstat(vfs_of(file)->fd, &status) != 0)
        return failure(file, SQLITE_IOERR_FSTAT);
    *size = status.st_size;
    return SQLITE_OK;
}

/* Closing is the caller's. As an answer, 0 asks for SQLite's defaults. */
static int leave_alone(sqlite3_file *file)
{
    (void)file;
    return 0;
}

/* Nobody else can see the file, so it needs no lock and no sync. */
static int grant(sqlite3_file *file, int request)
{
    (void)file, (void)request;
    return SQLITE_OK;
}

static int report_no_lock(sqlite3_file *file, int *is_locked)
{
    (void)file;
    *is_locked = false;
    return SQLITE_OK;
}

static int decline_control(sqlite3_file *file, int operation, void *argument)
{
    (void)file, (void)operation, (void)argument;
    return SQLITE_NOTFOUND;
}

static int open_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags,
                     int *granted)
{
    static const sqlite3_io_methods methods = {
        .iVersion = 1,
        .xClose = leave_alone,
        .xRead = read_file,
        .xWrite = write_file,
        .xTruncate = truncate_file,
        .xSync = grant,
        .xFileSize = measure_file,
        .xLock = grant,
        .xUnlock = grant,
        .xCheckReservedLock = report_no_lock,
        .xFileControl = decline_control,
        .xSectorSize = leave_alone,
        .xDeviceCharacteristics = leave_alone,
    };
    (void)name;
    bool is_database = flags & SQLITE_OPEN_MAIN_DB;
    *(struct open_file *)file = (struct open_file){{is_database ? &methods : NULL}, vfs->pAppData};
    if (granted)
        *granted = flags;
    return is_database ? SQLITE_OK : SQLITE_CANTOPEN;
}

/* So SQLite finds no journal, and deletes none. */
static int report_no_file(sqlite3_vfs *vfs, const char *name, int flags, int *exists)
{
    (void)vfs, (void)name, (void)flags;
    *exists = false;
    return SQLITE_OK;
}

int descriptor_vfs_open(int fd, struct descriptor_vfs *vfs, sqlite3 **handle)
{
    const sqlite3_vfs *usual = sqlite3_vfs_find(NULL);
    *handle = NULL;
    if (!usual)
        return SQLITE_NOMEM;
    *vfs = (struct descriptor_vfs){*usual, .fd = fd};
    snprintf(vfs->name, sizeof(vfs->name), "ptscope-%d", fd);
    vfs->vfs.zName = vfs->name;
    vfs->vfs.szOsFile = sizeof(struct open_file);
    vfs->vfs.pAppData = vfs;
    vfs->vfs.xOpen = open_file;
    vfs->vfs.xAccess = report_no_file;
    return sqlite3_vfs_register(&vfs->vfs, false)
               ?: sqlite3_open_v2("/unnamed", handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX,
                                  vfs->name);
}

void descriptor_vfs_deinit(struct descriptor_vfs *vfs)
{
    if (vfs->vfs.zName)
        sqlite3_vfs_unregister(&vfs->vfs);
}

#endif
