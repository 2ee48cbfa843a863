/* A traced program does one of several things, named by its first argument. */
#ifndef PTSCOPE_TESTS_TRACED_MODES_H
#define PTSCOPE_TESTS_TRACED_MODES_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"

struct mode {
    const char *name;
    void (*run)(void);
};

#define MODE(function) ((struct mode){#function, function})

#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), exit(99)))

static inline int run_mode(int argc, char **argv, const struct mode *modes, size_t count)
{
    setvbuf(stdout, NULL, _IONBF, 0);
    for (size_t i = 0; argc > 1 && i < count; i++) {
        if (strcmp(argv[1], modes[i].name) == 0) {
            modes[i].run();
            return 0;
        }
    }
    return 98;
}

#endif
