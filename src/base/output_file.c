#include "base/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/monotonic.h"
#include "base/path.h"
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

/* Returns the path of `name` in the folder that holds `path`, or NULL if memory ran out. */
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

/*
 * Follows symbolic links, also to a file that is not there yet. Leaves no target if the path names
 * something that cannot be replaced.
 */
static struct error *find_target(struct output_file *file)
{
    bool is_recording = file->policy.type == FILE_RECORDING;
    size_t length = strlen(file->name);
    while (is_recording && length > 1 && file->name[length - 1] == '/')
        length--;
    file->target = strndup(file->name, length);
    for (int links = 0; file->target && links < MAX_LINKS; links++) {
        struct stat status;
        if (lstat(file->target, &status) != 0)
            return errno == ENOENT && file->target[0] ? NULL : cannot_create(file, errno);
        if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))
            return NULL;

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
    TRY_ALLOC(path);
    file->fd = mkostemp(path, O_CLOEXEC);
    if (file->fd < 0) {
        struct error *error = cannot_create(file, errno);
        free(path);
        return error;
    }
    file->temporary = path;
    return NULL;
}

/* A file that has no name can be given one only through /proc. */
static bool open_nameless(struct output_file *file)
{
    char *folder = path_beside(file->target, ".");
    if (folder && access(OWN_DESCRIPTORS, X_OK) == 0)
        file->fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, PRIVATE_MODE);
    free(folder);
    return file->fd >= 0;
}

/*
 * Whoever made an empty file for a recording may have given it an owner, mounted it into a
 * container, or kept it open. Nothing is lost by writing into it.
 */
static bool open_if_empty(struct output_file *file)
{
    struct stat status;
    if (!file->policy.fills_empty_file || stat(file->target, &status) != 0 ||
        !S_ISREG(status.st_mode) || status.st_size > 0)
        return false;
    file->fd = open(file->target, O_WRONLY | O_CLOEXEC);
    if (file->fd < 0)
        return false;
    fchmod(file->fd, PRIVATE_MODE); /* Some file systems have no modes. */
    free(file->target);
    file->target = NULL;
    return true;
}

static struct error *open_for_target(struct output_file *file)
{
    TRY(output_rule_check(file, file->target));
    /* A recording only renames the file in its way, so that file need not be writable. */
    if (file->policy.type != FILE_RECORDING && access(file->target, W_OK) != 0 && errno != ENOENT)
        return cannot_create(file, errno);
    file->can_seek = true;
    return open_if_empty(file) || open_nameless(file) ? NULL : open_named(file);
}

static struct error *open_in_place(struct output_file *file, bool is_standard_output)
{
    const char *path = is_standard_output ? OWN_DESCRIPTORS "/1" : file->name;
    file->name = is_standard_output ? "standard output" : path;
    TRY(output_rule_check(file, path));
    file->fd = is_standard_output ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)
                                  : open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    if (file->fd < 0)
        return error_from_errno(errno, "cannot write %s", file->name);
    file->can_seek = !is_standard_output && lseek(file->fd, 0, SEEK_END) == 0;
    return NULL;
}

struct error *output_file_init_as(const char *path, struct output_policy policy,
                                  struct output_file *file)
{
    *file = (struct output_file){.fd = -1, .name = path, .policy = policy};
    /* As in perf, a recording to /dev/stdout has the file form if that is a file. */
    if (strcmp(path, "-") == 0 ||
        (strcmp(path, "/dev/stdout") == 0 && policy.type != FILE_RECORDING))
        return open_in_place(file, true);
    TRY(find_target(file));
    return file->target ? open_for_target(file) : open_in_place(file, false);
}

struct error *output_file_init(const char *path, struct output_file *file)
{
    return output_file_init_as(path, (struct output_policy){.type = FILE_ORDINARY}, file);
}

struct error *output_file_write(struct output_file *file, const void *data, size_t size)
{
    return write_all(file->fd, data, size, file->name);
}

/* A network file system may report a full disk only when a descriptor is closed. */
static struct error *check_writes(const struct output_file *file)
{
    if (close(dup(file->fd)) != 0 && errno != EINTR && errno != EBADF)
        return error_from_errno(errno, "cannot write %s", file->name);
    return NULL;
}

static bool link_nameless(const struct output_file *file, const char *path)
{
    struct path source;
    return linkat(AT_FDCWD, path_format(&source, OWN_DESCRIPTORS "/%d", file->fd), AT_FDCWD, path,
                  AT_SYMLINK_FOLLOW) == 0;
}

static struct error *give_temporary_name(struct output_file *file)
{
    if (file->temporary)
        return NULL;
    char name[64];
    snprintf(name, sizeof(name), ".ptscope-%d-%jx", getpid(), (uintmax_t)monotonic_ns());
    char *path = path_beside(file->target, name);
    TRY_ALLOC(path);
    if (!link_nameless(file, path)) {
        struct error *error = cannot_create(file, errno);
        free(path);
        return error;
    }
    file->temporary = path;
    return NULL;
}

/* SIGKILL would leave a temporary name behind, so only a file that replaces another gets one. */
struct error *output_file_take_target(struct output_file *file)
{
    if (!file->temporary && link_nameless(file, file->target))
        return NULL;
    TRY(give_temporary_name(file));
    return rename(file->temporary, file->target) == 0 ? NULL : cannot_create(file, errno);
}

/* Puts a temporary folder in the place of the temporary file, with that file and the members. */
static struct error *make_folder(struct output_file *file)
{
    struct path path;
    TRY(give_temporary_name(file));
    char *folder = format_string("%s.d", file->temporary);
    TRY_ALLOC(folder);
    if (mkdir(folder, S_IRWXU) != 0 ||
        rename(file->temporary, path_format(&path, "%s/data", folder)) != 0) {
        struct error *error = cannot_create(file, errno);
        rmdir(folder);
        free(folder);
        return error;
    }
    free(file->temporary);
    file->temporary = folder;

    for (size_t i = 0; i < file->member_count; i++) {
        const struct output_member *member = &file->members[i];
        int length = (int)(basename(member->name) - member->name);
        TRY(folder_create(path_format(&path, "%s/%.*s", folder, length, member->name)));
        TRY(output_file_replace(path_format(&path, "%s/%s", folder, member->name), member->data,
                                member->size));
    }
    return NULL;
}

static struct error *move_into_place(struct output_file *file)
{
    TRY(check_writes(file));
    if (file->member_count)
        TRY(make_folder(file));
    return output_rule_apply(file);
}

/* Removes the temporary file if there is one, after which the output will never be published. */
static void drop_target(struct output_file *file)
{
    if (file->temporary)
        remove_output(file->temporary);
    free(file->target);
    free(file->temporary);
    file->target = file->temporary = NULL;
}

struct error *output_file_publish(struct output_file *file)
{
    if (!file->target)
        return NULL;
    /* A signal must not end the process while a file has a temporary name. */
    sigset_t endings, previous;
    sigfillset(&endings);
    sigdelset(&endings, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &endings, &previous);
    struct error *error = move_into_place(file);
    drop_target(file);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return error;
}

struct error *output_file_finish(struct output_file *file, struct error *error)
{
    if (!error)
        error = output_file_publish(file);
    if (file->fd >= 0 && close(file->fd) != 0 && errno != EINTR && !error)
        error = error_from_errno(errno, "cannot write %s", file->name);
    file->fd = -1;
    drop_target(file);
    return error;
}

void output_file_abandon(struct output_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    file->fd = -1;
    drop_target(file);
}

struct error *output_file_save(const char *path, const void *data, size_t size)
{
    struct output_file file;
    struct error *error = output_file_init(path, &file);
    return output_file_finish(&file, error ? error : output_file_write(&file, data, size));
}

static struct error *write_and_rename(struct output_file *file, const void *data, size_t size)
{
    if (!open_nameless(file))
        TRY(open_named(file));
    TRY(output_file_write(file, data, size));
    TRY(check_writes(file));
    return output_file_take_target(file);
}

struct error *output_file_replace(const char *path, const void *data, size_t size)
{
    struct output_file file = {.fd = -1, .name = path, .target = strdup(path)};
    struct error *error = file.target ? write_and_rename(&file, data, size) : error_no_memory();
    output_file_abandon(&file);
    return error;
}
