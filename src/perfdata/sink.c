#include "perfdata/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PRIVATE_MODE = S_IRUSR | S_IWUSR
};

/* Moves what a symbolic link points to, and not the link, which could be /dev/stdout. */
static struct error *back_up(const char *path, struct perf_sink *sink)
{
    char *target = realpath(path, NULL);
    if (!target)
        return error_from_errno(errno, "cannot replace %s", path);

    struct error *error = NULL;
    char *backup;
    if (asprintf(&backup, "%s.old", target) < 0) {
        error = error_no_memory();
    } else if (rename(target, backup) != 0) {
        error = error_from_errno(errno, "cannot move %s to %s", path, backup);
        free(backup);
    } else {
        sink->backup = backup;
        sink->created = target;
        return NULL;
    }
    free(target);
    return error;
}

static struct error *open_path(const char *path, struct perf_sink *sink)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    bool is_regular = !exists || S_ISREG(status.st_mode);
    if (exists && is_regular && status.st_size > 0)
        TRY(back_up(path, sink));

    sink->fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY, PRIVATE_MODE);
    if (sink->fd < 0)
        return error_from_errno(errno, "cannot create %s", path);
    if (!exists)
        sink->created = realpath(path, NULL);
    /* An empty file that was there keeps its mode otherwise. Some file systems have no modes. */
    if (is_regular)
        fchmod(sink->fd, PRIVATE_MODE);
    sink->can_seek = lseek(sink->fd, 0, SEEK_CUR) == 0;
    return NULL;
}

static struct error *duplicate(int fd, const char *name, struct perf_sink *sink)
{
    *sink = (struct perf_sink){.fd = -1, .name = strdup(name)};
    if (!sink->name)
        return error_no_memory();
    sink->fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return sink->fd < 0 ? error_from_errno(errno, "cannot write %s", name) : NULL;
}

struct error *perf_sink_init(const char *path, struct perf_sink *sink)
{
    if (strcmp(path, "-") == 0)
        return duplicate(STDOUT_FILENO, "standard output", sink);
    *sink = (struct perf_sink){.fd = -1, .name = strdup(path)};
    return sink->name ? open_path(path, sink) : error_no_memory();
}

struct error *perf_sink_init_on(int fd, const char *name, struct perf_sink *sink)
{
    TRY(duplicate(fd, name, sink));
    sink->can_seek = true;
    return NULL;
}

void perf_sink_remove(const struct perf_sink *sink)
{
    if (sink->backup)
        rename(sink->backup, sink->created);
    else if (sink->created)
        unlink(sink->created);
}

void perf_sink_deinit(struct perf_sink *sink)
{
    if (sink->fd >= 0)
        close(sink->fd);
    free(sink->name);
    free(sink->created);
    free(sink->backup);
}
