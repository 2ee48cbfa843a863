/* The lines of /proc/kallsyms: "ADDRESS TYPE NAME", and then "\t[MODULE]" in a module. */
#ifndef PTSCOPE_IMAGE_KALLSYMS_H
#define PTSCOPE_IMAGE_KALLSYMS_H

#include <stdbool.h>
#include <stdint.h>

struct kallsyms_line {
    uint64_t address;
    char type;        /* as nm prints it */
    const char *name; /* the rest of the line */
};

/* Returns false if the line has another form. */
bool kallsyms_parse_line(const char *text, struct kallsyms_line *line);

#endif
