/*
 * Which programs Valgrind cannot run. The recorder asks about its command, and the tracer, which
 * has no C library, about each exec.
 */
#ifndef PTSCOPE_RECORD_SOFTWARE_OBSTACLE_H
#define PTSCOPE_RECORD_SOFTWARE_OBSTACLE_H

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>

enum program_obstacle {
    OBSTACLE_NONE,
    OBSTACLE_PRIVILEGED,
    OBSTACLE_32_BIT,
    OBSTACLE_OTHER_MACHINE,
};

#define PROGRAM_CAPABILITIES_ATTRIBUTE "security.capability"

struct program_file {
    Elf64_Ehdr header; /* the file's first bytes, filled up with zeros */
    uint32_t mode;
    bool has_capabilities;
};

static inline bool program_is_elf(const struct program_file *file)
{
    const unsigned char *magic = file->header.e_ident;
    return magic[EI_MAG0] == ELFMAG0 && magic[EI_MAG1] == ELFMAG1 && magic[EI_MAG2] == ELFMAG2 &&
           magic[EI_MAG3] == ELFMAG3;
}

static inline enum program_obstacle program_obstacle(const struct program_file *file)
{
    const uint32_t set_user_or_group = 06000;
    if (file->mode & set_user_or_group || file->has_capabilities)
        return OBSTACLE_PRIVILEGED;
    if (!program_is_elf(file))
        return OBSTACLE_NONE;
    if (file->header.e_ident[EI_CLASS] == ELFCLASS32)
        return OBSTACLE_32_BIT;
    return file->header.e_machine == EM_X86_64 ? OBSTACLE_NONE : OBSTACLE_OTHER_MACHINE;
}

#endif
