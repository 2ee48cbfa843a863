#include "base/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/monotonic.h"
#include "base/text.h"

#define OWN_DESCRIPTORS "/proc/self/fd"

enum {
    MAX_LINKS = 40, /* as in the kernel */
    PRIVATE_MODE = S_IRUSR | S_IWUSR,
};

static struct error *cannot_create(const struct output_file *file, int number)
{
    return error_from_errno(number, "cannot create %s", file->name);
}

/* A path in the folder of another. NULL if memory ran out. */
static char *path_beside(const char *path, const char *name)
{
    const char *slash = strrchr(path, '/');
    int length = slash && name[0] != '/' ? (int)(slash + 1 - path) : 0;
    return format_string("%.*s%s", length, path, name);
}

/* The links in /proc stand for open files, and what they read is not a path to rely on. */
static bool is_in_proc(const struct stat *link)
{
    struct stat proc;
    return stat(OWN_DESCRIPTORS, &proc) == 0 && proc.st_dev == link->st_dev;
}

/* Follows links, also to a file that is not there yet. Leaves no target if none can be replaced. */
static struct error *find_target(struct output_file *file)
{
    file->target = strdup(file->name);
    for (int links = 0; file->target && links < MAX_LINKS; links++) {
        struct stat status;
        if (lstat(file->target, &status) != 0)
            return errno == ENOENT && file->target[0] ? NULL : cannot_create(file, errno);
        if (S_ISREG(status.st_mode))
            return access(file->target, W_OK) == 0 ? NULL : cannot_create(file, errno);

        char *link = file->target;
        char text[PATH_MAX] = "";
        bool follows = S_ISLNK(status.st_mode) && !is_in_proc(&status) &&
                       readlink(link, text, sizeof(text) - 1) > 0;
        file->target = follows ? path_beside(link, text) : NULL;
        free(link);
        if (!follows)
            return NULL;
    }
    return file->target ? cannot_create(file, ELOOP) : error_no_memory();
}

static struct error *open_named(struct output_file *file)
{
    char *path = path_beside(file->target, ".ptscope-XXXXXX");
    if (!path)
        return error_no_memory();
    file->fd = mkostemp(path, O_CLOEXEC);
    if (file->fd < 0) {
        struct error *error = cannot_create(file, errno);
        free(path);
        return error;
    }
    file->temporary = path;
    return NULL;
}

/* Such a file can be given a name only through /proc. */
static bool open_nameless(struct output_file *file)
{
    char *folder = path_beside(file->target, ".");
    if (folder && access(OWN_DESCRIPTORS, X_OK) == 0)
        file->fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, PRIVATE_MODE);
    free(folder);
    return file->fd >= 0;
}

struct error *output_file_init(const char *path, struct output_file *file)
{
    *file = (struct output_file){.fd = -1, .name = path};
    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0) {
        file->name = "standard output";
        file->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    } else {
        TRY(find_target(file));
        if (file->target)
            return open_nameless(file) ? NULL : open_named(file);
        file->fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
    }
    return file->fd < 0 ? error_from_errno(errno, "cannot write %s", file->name) : NULL;
}

struct error *output_file_write(struct output_file *file, const void *data, size_t size)
{
    return write_all(file->fd, data, size, file->name);
}

/* A link cannot replace a file, so it takes a name of its own first. */
static struct error *give_name(struct output_file *file)
{
    char source[sizeof(OWN_DESCRIPTORS) + 16];
    char name[64];
    snprintf(source, sizeof(source), OWN_DESCRIPTORS "/%d", file->fd);
    snprintf(name, sizeof(name), ".ptscope-%d-%jx", getpid(), (uintmax_t)monotonic_ns());
    char *path = path_beside(file->target, name);
    if (!path)
        return error_no_memory();
    if (linkat(AT_FDCWD, source, AT_FDCWD, path, AT_SYMLINK_FOLLOW) != 0) {
        struct error *error = cannot_create(file, errno);
        free(path);
        return error;
    }
    file->temporary = path;
    return NULL;
}

struct error *output_file_finish(struct output_file *file, struct error *error)
{
    if (!error && file->target && !file->temporary)
        error = give_name(file);
    /* A network file system may report a full disk only now. */
    if (file->fd >= 0 && close(file->fd) != 0 && errno != EINTR && !error)
        error = error_from_errno(errno, "cannot write %s", file->name);
    if (!error && file->temporary && rename(file->temporary, file->target) != 0)
        error = cannot_create(file, errno);
    if (error && file->temporary)
        unlink(file->temporary);

    free(file->target);
    free(file->temporary);
    *file = (struct output_file){.fd = -1};
    return error;
}

struct error *output_file_save(const char *path, const void *data, size_t size)
{
    struct output_file file;
    struct error *error = output_file_init(path, &file);
    return output_file_finish(&file, error ? error : output_file_write(&file, data, size));
}

struct error *output_file_replace(const char *path, const void *data, size_t size)
{
    struct output_file file = {.fd = -1, .name = path, .target = strdup(path)};
    if (!file.target)
        return error_no_memory();
    struct error *error = open_nameless(&file) ? NULL : open_named(&file);
    return output_file_finish(&file, error ? error : output_file_write(&file, data, size));
}

static bool identify(const char *path, int standard_fd, struct stat *status)
{
    return (strcmp(path, "-") == 0 ? fstat(standard_fd, status) : stat(path, status)) == 0;
}

struct error *output_file_spare_input(const char *path, const char *input)
{
    struct stat written, read;
    if (!identify(path, STDOUT_FILENO, &written) || !identify(input, STDIN_FILENO, &read))
        return NULL;
    if (S_ISDIR(read.st_mode)) {
        char *member = format_string("%s/data", input);
        bool exists = member && stat(member, &read) == 0;
        free(member);
        if (!exists)
            return NULL;
    }
    if (S_ISREG(read.st_mode) && written.st_dev == read.st_dev && written.st_ino == read.st_ino)
        return error_create("%s is the input; name another output", path);
    return NULL;
}
