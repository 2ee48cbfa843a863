#include "record/software/program.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

enum {
    /* The kernel's limits on a #! line, and on scripts that are run by scripts. */
    INTERPRETER_LINE_SIZE = 256,
    MOST_INTERPRETERS = 5,
};

const char *program_obstacle_text(enum program_obstacle obstacle)
{
    switch (obstacle) {
    case OBSTACLE_PRIVILEGED:
        return "is setuid, setgid or has capabilities, which the software source cannot grant; "
               "trace a copy without them";
    case OBSTACLE_32_BIT:
        return "is a 32-bit program, which the software source cannot trace; use a 64-bit build, "
               "or PT hardware";
    default:
        return "is not an x86-64 program, so the software source cannot trace it";
    }
}

/* `line` gets the file's first bytes, with a terminator. */
static struct error *examine(const char *path, char line[INTERPRETER_LINE_SIZE],
                             struct program_file *file)
{
    int number = 0;
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return error_from_errno(errno, "the software source cannot read %s to run it", path);
    struct stat status;
    memset(line, 0, INTERPRETER_LINE_SIZE);
    if (fstat(fd, &status) != 0 || read(fd, line, INTERPRETER_LINE_SIZE - 1) < 0) {
        number = errno;
    } else {
        memcpy(&file->header, line, sizeof(file->header));
        file->mode = status.st_mode;
        file->has_capabilities = fgetxattr(fd, PROGRAM_CAPABILITIES_ATTRIBUTE, NULL, 0) >= 0;
    }
    close(fd);
    return number ? error_from_errno(number, "cannot read %s", path) : NULL;
}

/* Checks a file. `interpreter` gets what its #! line names, or else is emptied. */
static struct error *check(const char *path, char interpreter[INTERPRETER_LINE_SIZE])
{
    char line[INTERPRETER_LINE_SIZE];
    struct program_file file = {0};
    TRY(examine(path, line, &file));
    enum program_obstacle obstacle = program_obstacle(&file);
    if (obstacle != OBSTACLE_NONE)
        return error_create("%s %s", path, program_obstacle_text(obstacle));

    const char *name = strncmp(line, "#!", 2) == 0 ? line + 2 + strspn(line + 2, " \t") : "";
    *(char *)mempcpy(interpreter, name, strcspn(name, " \t\n")) = '\0';
    return NULL;
}

struct error *program_check(const char *path)
{
    char interpreter[INTERPRETER_LINE_SIZE] = "";
    TRY(check(path, interpreter));
    for (int depth = 0; interpreter[0]; depth++) {
        struct error *error = depth < MOST_INTERPRETERS ? check(interpreter, interpreter)
                                                        : error_create("too many levels of them");
        if (error)
            return error_wrap(error, "%s has a bad interpreter", path);
    }
    return NULL;
}
