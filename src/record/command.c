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
    struct error *refusal = NULL;
    do {
        int length = (int)strcspn(folders, ":");
        int cause =
            check_program(path_format(path, "%.*s%s%s", length, folders, length ? "/" : "", name));
        if (!cause) {
            error_destroy(refusal);
            return NULL;
        }
        /* As in a shell, a file that may not be run is blamed only if no later one may. */
        if (!refusal && cause == EACCES && access(path->text, F_OK) == 0)
            refusal = error_from_errno(cause, "cannot run %s", path->text);
        folders += length;
    } while (*folders++);
    return refusal ?: error_from_errno(ENOENT, "cannot run %s, which is not in PATH", name);
}
