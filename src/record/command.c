#include "record/command.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* 0, or why the file cannot be run. */
static int check_program(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return errno;
    if (S_ISDIR(status.st_mode))
        return EISDIR;
    return access(path, X_OK) == 0 ? 0 : errno;
}

struct error *command_find(const char *name, struct path *path)
{
    if (strchr(name, '/')) {
        int cause = check_program(path_format(path, "%s", name));
        return cause ? error_from_errno(cause, "cannot run %s", name) : NULL;
    }

    const char *folders = getenv("PATH");
    if (!folders)
        folders = "/bin:/usr/bin";
    do {
        int length = (int)strcspn(folders, ":");
        if (!check_program(path_format(path, "%.*s%s%s", length, folders, length ? "/" : "", name)))
            return NULL;
        folders += length;
    } while (*folders++);
    return error_from_errno(ENOENT, "cannot run %s, which is not in PATH", name);
}
