#include "record/software/program.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/file.h"

enum {
    /* The kernel's limits on a #! line, and on scripts that are run by scripts. */
    INTERPRETER_LINE_SIZE = 256,
    MOST_INTERPRETERS = 5,
};

bool program_is_privileged(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           (status.st_mode & (S_ISUID | S_ISGID) ||
            getxattr(path, "security.capability", NULL, 0) >= 0);
}

bool program_has_rseq(const char *path)
{
    int fd = is_regular_file(path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    size_t names = 0;
    bool found = false;
    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL; !found && (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        found = name && strcmp(name, "__rseq_cs") == 0 && header.sh_size;
    }
    elf_end(elf);
    close(fd);
    return found;
}

/* `line` gets the file's first bytes, with a terminator. */
static struct error *read_start(const char *path, char line[INTERPRETER_LINE_SIZE])
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return error_from_errno(errno, "the software source cannot read %s to run it", path);
    int number = read(fd, line, INTERPRETER_LINE_SIZE - 1) < 0 ? errno : 0;
    close(fd);
    return number ? error_from_errno(number, "cannot read %s", path) : NULL;
}

static enum software_obstacle find_obstacle(const char *path, const char *start)
{
    Elf64_Ehdr header;
    memcpy(&header, start, sizeof(header));
    if (program_is_privileged(path))
        return OBSTACLE_PRIVILEGED;
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return OBSTACLE_NONE;
    if (header.e_ident[EI_CLASS] == ELFCLASS32)
        return OBSTACLE_32_BIT;
    return header.e_machine == EM_X86_64 ? OBSTACLE_NONE : OBSTACLE_OTHER_MACHINE;
}

/* Checks a file. `interpreter` gets what its #! line names, or else is emptied. */
static struct error *check(const char *path, char interpreter[INTERPRETER_LINE_SIZE])
{
    char line[INTERPRETER_LINE_SIZE] = "";
    TRY(read_start(path, line));
    enum software_obstacle obstacle = find_obstacle(path, line);
    if (obstacle != OBSTACLE_NONE)
        return error_create("%s %s", path, software_obstacle_text(obstacle));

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
