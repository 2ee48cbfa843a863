#include "image/identity.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/monotonic.h"

static int64_t statx_ns(struct statx_timestamp time)
{
    return timespec_ns((struct timespec){.tv_sec = time.tv_sec, .tv_nsec = time.tv_nsec});
}

static struct file_identity inspect(const char *path, struct stat *status)
{
    int fd;
    struct file_identity identity = {0};
    error_destroy(open_regular_file(path, &fd));
    if (fd < 0)
        return identity;
    if (fstat(fd, status) == 0)
        identity = (struct file_identity){status->st_dev, status->st_ino, 0};
    /* The request is declared with a long, and file systems write an int. Many have none. */
    long generation = 0;
    if (ioctl(fd, FS_IOC_GETVERSION, &generation) == 0)
        identity.generation = (uint32_t)generation;
    close(fd);
    return identity;
}

struct file_identity file_identity_of(const char *path)
{
    struct stat status;
    return inspect(path, &status);
}

static bool have_one_inode(const struct file_identity *first, const struct file_identity *second)
{
    return first->inode && first->inode == second->inode &&
           (!first->generation || !second->generation || first->generation == second->generation);
}

bool file_has_identity(const char *path, const struct file_identity *recorded)
{
    struct file_identity actual = file_identity_of(path);
    return have_one_inode(&actual, recorded);
}

bool file_identities_conflict(const struct file_identity *first, const struct file_identity *second)
{
    return first->inode && second->inode && first->device == second->device &&
           !have_one_inode(first, second);
}

static bool is_from_other_host(const struct perf_file *file)
{
    struct cursor body = file->features.bodies[PERF_FEATURE_HOSTNAME];
    const char *name = perf_feature_string(&body, file->is_swapped);
    struct utsname host;
    return name && uname(&host) == 0 && strcmp(name, host.nodename) != 0;
}

struct provenance provenance_of(const struct perf_file *file)
{
    struct provenance provenance = {.is_of_other_host = is_from_other_host(file)};
    bool is_stdin = strcmp(file->path, "-") == 0;
    int folder = file->directory ? open(file->directory, O_PATH | O_CLOEXEC) : AT_FDCWD;
    const char *name = file->directory ? PERF_MAIN_PART : file->path;
    struct statx status;
    int result = statx(is_stdin ? STDIN_FILENO : folder, is_stdin ? "" : name, AT_EMPTY_PATH,
                       STATX_TYPE | STATX_MTIME | STATX_BTIME, &status);
    if (folder >= 0)
        close(folder);
    if (result != 0 || !S_ISREG(status.stx_mode))
        return provenance;

    provenance.written_ns = statx_ns(status.stx_mtime);
    provenance.created_ns =
        status.stx_mask & STATX_BTIME ? statx_ns(status.stx_btime) : provenance.written_ns;
    return provenance;
}

bool provenance_shows_this_boot(const struct provenance *provenance, const char *path,
                                const struct file_identity *recorded)
{
    return file_has_identity(path, recorded) &&
           provenance->written_ns > clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME);
}

/* A date in the future comes from a wrong clock, and so is no evidence. */
static bool is_after(struct timespec time, int64_t other)
{
    return other && timespec_ns(time) > other && timespec_ns(time) <= clock_ns(CLOCK_REALTIME);
}

/* Many machines have a disk with the same device number, and a killed perf does not name its host.
 */
static bool is_recorded_file_system(const struct stat *status, const struct file_identity *recorded,
                                    const struct provenance *provenance, enum neighbours neighbours)
{
    if (provenance->is_of_other_host)
        return false;
    if (neighbours == NEIGHBOURS_HERE)
        return true;
    /* A copy that keeps its date was written before it was created. */
    bool came_later = provenance->created_ns <= provenance->written_ns &&
                      is_after(status->st_ctim, provenance->created_ns);
    return status->st_dev == recorded->device && (neighbours == NEIGHBOURS_NONE || came_later);
}

struct suspicion identity_suspect(const char *path, const struct file_identity *recorded,
                                  const struct provenance *provenance, enum neighbours neighbours)
{
    struct stat status = {0};
    struct file_identity actual = inspect(path, &status);
    if (!actual.inode)
        return (struct suspicion){0};
    if (!have_one_inode(&actual, recorded)) {
        return (struct suspicion){
            "its inode is not the recorded one",
            is_recorded_file_system(&status, recorded, provenance, neighbours)};
    }
    if (is_after(status.st_mtim, provenance->written_ns))
        return (struct suspicion){"it was written after the recording", true};
    return (struct suspicion){0};
}
